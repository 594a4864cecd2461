"""Group inference. Scores are (n_regions, n_participants), with NaN where a participant lacks a region.

Participants who saw the same stimuli share whatever accidental fit a feature set has to them. So the p-value is the
larger of two, each corrected on its own: one over stimuli, from the draws, and one over participants, by sign flips.
"""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from nipype_rsa.core.inference.p_values import Enhance, empty_null, moments, summarize

#: Signs are flipped in every way if there are no more ways than this, and else this many times.
MAX_FLIPS = 4096
P_VALUES = ("p", "pfwe", "pfdr")
_BLOCK_VALUES = 2**21


class Draws(NamedTuple):
    """One participant's (n_own_regions, n_draws) draws, which may stay on disk, and the row of each region (or -1)."""

    values: Any
    rows: np.ndarray


def describe(scores: np.ndarray) -> dict[str, np.ndarray]:
    """The mean, under "", and its 95% confidence interval."""
    n = np.count_nonzero(~np.isnan(scores), axis=1)
    mean, sd = moments(scores)
    margin = stdtrit(np.maximum(n - 1, 1), 0.975) * sd / np.sqrt(np.maximum(n, 1))
    return {"": mean, "ci_low_": mean - margin, "ci_high_": mean + margin}


def pool_draws(draws: Sequence[Draws], scratch: Path | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The group mean of each draw, (n_regions, n_draws), and each participant's null mean, shaped like the scores."""
    n_regions, n_draws = len(draws[0].rows), draws[0].values.shape[1]
    pooled = empty_null([""], n_regions, n_draws, scratch, draws[0].values.dtype)[""]
    null_means = np.full((n_regions, len(draws)), np.nan)
    step = 1 + _BLOCK_VALUES // n_draws
    for start in range(0, n_regions, step):
        total, n = np.zeros((2, min(step, n_regions - start), n_draws))
        for participant, (values, all_rows) in enumerate(draws):
            if (present := np.flatnonzero(all_rows[start : start + step] >= 0)).size:
                rows = all_rows[start + present]
                own = values[rows.min() : rows.max() + 1][rows - rows.min()]
                total[present] += np.nan_to_num(own)
                n[present] += ~np.isnan(own)
                null_means[start + present, participant] = moments(own)[0]
        pooled[start : start + step] = total / np.where(n > 0, n, np.nan)
    return pooled, null_means


def p_over_both(
    scores: np.ndarray,
    draws: Sequence[Draws],
    sign: int,
    seed: int,
    enhance: Enhance | None = None,
    scratch: Path | None = None,
) -> dict[str, np.ndarray]:
    """One-sided p-values that hold for new stimuli and new participants, and the two that each is the larger of."""
    pooled, null_means = pool_draws(draws, scratch)
    stimuli = summarize(moments(scores)[0], pooled, sign, enhance)
    participants = p_over_participants(sign * (scores - null_means), seed, enhance)
    larger = {f"{name}_": np.maximum(stimuli[name], participants[f"{name}_"]) for name in P_VALUES}
    return larger | {"p_stimuli_": stimuli["p"], "p_participants_": participants["p_"]}


def p_over_participants(
    effects: np.ndarray, seed: int, enhance: Enhance | None = None, two_sided: bool = False
) -> dict[str, np.ndarray]:
    """P-values from sign flips of effects that are 0 by chance."""
    flips = _Flips(effects, seed)
    observed = np.where(np.isnan(effects).all(axis=1), np.nan, flips.unit.sum(axis=1))
    summary = summarize(observed, flips, 1, enhance, two_sided)
    return {f"{name}_": summary[name] for name in P_VALUES}


def least_p(n_participants: int, two_sided: bool = False) -> float:
    """The smallest p-value that sign flips can give."""
    return 0.5 ** (n_participants - two_sided)


def draws_cover_stimuli(stimuli: Sequence[np.ndarray], draw_ids: Sequence[str]) -> bool:
    """False if most participants saw the same stimuli but their draws did not relabel those alike."""
    viewers = Counter(name for shown in stimuli for name in shown)
    in_common = [np.mean([2 * viewers[name] > len(stimuli) for name in shown]) > 0.5 for shown in stimuli]
    return bool(np.mean(in_common) <= 0.5 or max(Counter(draw_ids).values()) >= 0.8 * len(draw_ids))


class _Flips:
    """The statistic Σx/√Σx², which orders flips as t does, under every flip but none. Computed as it is read."""

    dtype = np.dtype(np.float64)

    def __init__(self, effects: np.ndarray, seed: int) -> None:
        effects, n = np.nan_to_num(effects), effects.shape[1]
        lengths = np.linalg.norm(effects, axis=1, keepdims=True)
        self.unit = effects / np.where(lengths > 0, lengths, 1)
        if 2**n <= MAX_FLIPS:
            flipped = np.arange(1, 2**n) >> np.arange(n)[:, None] & 1
        else:
            flipped = np.random.default_rng(seed).integers(0, 2, (n, MAX_FLIPS - 1))
        self._signs = 1.0 - 2 * flipped
        self.shape = len(effects), flipped.shape[1]

    def __getitem__(self, place: slice | tuple[slice, slice]) -> np.ndarray:
        rows, columns = place if isinstance(place, tuple) else (place, slice(None))
        return self.unit[rows] @ self._signs[:, columns]
