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

from nipype_rsa.core.inference.p_values import Enhance, empty_null, moments, region_blocks, summarize
from nipype_rsa.core.inference.two_factor import Variance
from nipype_rsa.core.numeric.compiled import kernel
from nipype_rsa.core.numeric.scaling import unit_rows

#: Signs are flipped in every way if there are no more ways than this, and else this many times.
MAX_FLIPS = 4096
P_VALUES = ("p", "pfwe", "pfdr")


class Draws(NamedTuple):
    """One participant's draws (or influence), which may stay on disk, and the row of each region, or -1."""

    values: Any
    rows: np.ndarray

    def read(self, block: slice = slice(None)) -> np.ndarray:
        """A row for each of these regions, with NaN for those that the participant lacks."""
        rows = self.rows[block]
        present = rows[rows >= 0]
        first, stop = (present.min(), present.max() + 1) if present.size else (0, 1)
        own = np.asarray(self.values[first:stop])[np.maximum(rows - first, 0)]
        own[rows < 0] = np.nan
        return own


class Pool(NamedTuple):
    #: (n_regions, n_draws): the group mean of each draw.
    draws: np.ndarray
    #: (n_regions, n_participants).
    null_means: np.ndarray
    #: (n_regions, n_teams): the sd of each team's part of the group mean.
    team_sds: np.ndarray
    #: The mean skewness of a participant's draws.
    skewness: np.ndarray


def describe(scores: np.ndarray, variance: Variance) -> dict[str, np.ndarray]:
    """The mean, under "", and its 95% confidence interval."""
    mean, margin = moments(scores)[0], stdtrit(variance.freedom, 0.975) * np.sqrt(variance.value)
    return {"": mean, "ci_low_": mean - margin, "ci_high_": mean + margin}


def pool_draws(draws: Sequence[Draws], scratch: Path | None = None, teams: Sequence[Sequence[int]] = ()) -> Pool:
    """``teams`` has the places of each team's participants. By default there is one team."""
    n_regions, n_draws, teams = len(draws[0].rows), draws[0].values.shape[1], teams or [range(len(draws))]
    pooled = empty_null([""], n_regions, n_draws, scratch, draws[0].values.dtype)[""]
    means, skewness = np.empty((2, len(draws), n_regions))
    team_sds = np.empty((n_regions, len(teams)))
    for block in region_blocks(n_regions, n_draws):
        total, counts = np.zeros((2, *pooled[block].shape))
        for number, team in enumerate(teams):
            deviations = np.zeros_like(total)
            for one in team:
                means[one, block], skewness[one, block] = _add(draws[one].read(block), total, counts, deviations)
            team_sds[block, number] = np.sqrt(np.einsum("rd,rd->r", deviations, deviations) / max(n_draws - 1, 1))
        pooled[block] = total / np.where(counts > 0, counts, np.nan)
    n = np.count_nonzero(~np.isnan(means), axis=0)
    return Pool(pooled, means.T, team_sds / np.maximum(n, 1)[:, None], np.nan_to_num(moments(skewness.T)[0]))


def p_over_both(
    means: np.ndarray, null: np.ndarray, effects: np.ndarray, sign: int, seed: int, enhance: Enhance | None = None
) -> dict[str, np.ndarray]:
    """One-sided p-values that hold for new stimuli and new participants, and the two that each is the larger of.

    ``null`` has draws of the group ``means`` over stimuli, and ``effects`` are the scores less their null means.
    """
    stimuli, participants = summarize(means, null, sign, enhance), p_over_participants(sign * effects, seed, enhance)
    larger = {f"{name}_": np.maximum(stimuli[name], participants[f"{name}_"]) for name in P_VALUES}
    return larger | {"p_stimuli_": stimuli["p"], "p_participants_": participants["p_"]}


def p_over_participants(effects: np.ndarray, seed: int, enhance: Enhance | None = None) -> dict[str, np.ndarray]:
    """P-values from sign flips of effects that are 0 by chance."""
    flips = _Flips(effects, seed)
    observed = np.where(np.isnan(effects).all(axis=1), np.nan, flips.unit.sum(axis=1))
    summary = summarize(observed, flips, 1, enhance)
    return {f"{name}_": summary[name] for name in P_VALUES}


def flipped_signs(n: int, seed: int, most: int = MAX_FLIPS) -> np.ndarray:
    """(n, n_flips) signs: every flip but none, or one fewer than ``most`` at random if there are more."""
    if 2**n <= most:
        return 1.0 - 2 * (np.arange(1, 2**n) >> np.arange(n)[:, None] & 1)
    return 1.0 - 2 * np.random.default_rng(seed).integers(0, 2, (n, most - 1))


def least_p(n_participants: int, two_sided: bool = False) -> float:
    """The smallest p-value that sign flips can give."""
    return 0.5 ** (n_participants - two_sided)


def draws_cover_stimuli(stimuli: Sequence[np.ndarray], draw_ids: Sequence[str]) -> bool:
    """Whether pooled draws will do unwidened: not if most participants saw the same stimuli, relabelled otherwise."""
    viewers = Counter(name for shown in stimuli for name in shown)
    in_common = [np.mean([2 * viewers[name] > len(stimuli) for name in shown]) > 0.5 for shown in stimuli]
    return bool(np.mean(in_common) <= 0.5 or max(Counter(draw_ids).values()) >= 0.8 * len(draw_ids))


class _Flips:
    """The statistic Σx/√Σx², which orders flips as t does, under every flip but none. Computed as it is read."""

    dtype = np.dtype(np.float64)

    def __init__(self, effects: np.ndarray, seed: int) -> None:
        self.unit, self._signs = unit_rows(np.nan_to_num(effects)), flipped_signs(effects.shape[1], seed)
        self.shape = len(effects), self._signs.shape[1]

    def __getitem__(self, place: slice | tuple[slice, slice]) -> np.ndarray:
        rows, columns = place if isinstance(place, tuple) else (place, slice(None))
        return self.unit[rows] @ self._signs[:, columns]


@kernel
def _add(draws: np.ndarray, total: np.ndarray, counts: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """Add one participant's draws that are not NaN to the three sums. Returns each row's mean and its skewness."""
    found = np.empty((2, len(draws)))
    for row in range(len(draws)):
        own = draws[row]
        n = mean = squares = cubes = 0.0
        for k in range(len(own)):
            is_known, value = (0.0, 0.0) if np.isnan(own[k]) else (1.0, np.float64(own[k]))
            total[row, k] += value
            counts[row, k] += is_known
            mean += value
            n += is_known
        mean /= n
        for k in range(len(own)):
            deviation = 0.0 if np.isnan(own[k]) else own[k] - mean
            deviations[row, k] += deviation
            squares += deviation**2
            cubes += deviation**3
        found[0, row], found[1, row] = mean, cubes * np.sqrt(n) / squares**1.5
    return found
