"""Choosing a permutation scheme from the features and the trial order, never from the patterns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nipype_rsa.core.design.rows import Schedule
from nipype_rsa.core.errors import InputError
from nipype_rsa.core.inference.relabelling import log_arrangements, run_sets, shuffle_within
from nipype_rsa.core.numeric.compiled import kernel

#: In standard deviations over relabellings.
TIED = 2.6
CLEARLY_TIED = 4.0
_N_RELABELLINGS = 400
_ENOUGH_RELABELLINGS = np.log(100)


class Similarity(NamedTuple):
    """The similarity of stimuli a and b is ``left[a] @ right[b]``."""

    left: np.ndarray
    right: np.ndarray

    @classmethod
    def of_matrix(cls, matrix: np.ndarray) -> "Similarity":
        return cls(np.ascontiguousarray(matrix), np.eye(len(matrix)))

    @classmethod
    def of_features(cls, centred: np.ndarray) -> "Similarity":
        """The cosines between rows."""
        lengths = np.linalg.norm(centred, axis=1, keepdims=True)
        unit = np.ascontiguousarray(centred / np.where(lengths > 0, lengths, 1))
        return cls.of_matrix(unit @ unit.T) if unit.shape[1] > len(unit) else cls(unit, unit)


class Ties(NamedTuple):
    """How unusual the similarity of neighbouring trials is, and that of trials in one run, in standard deviations."""

    order: float
    run: float


def measure_ties(similarities: Sequence[Similarity], schedule: Schedule) -> Ties:
    """Compare the design with its relabellings. Of several models, the most tied one counts."""
    by_run = np.argsort(schedule.runs, kind="stable")
    starts = np.append(0, np.cumsum(np.bincount(schedule.runs)))
    strata = run_sets(schedule)
    keys = np.random.default_rng(0).random((_N_RELABELLINGS, len(strata)))
    keys[0] = np.arange(len(strata)) / len(strata)
    free = shuffle_within(np.zeros_like(strata), keys)
    use_within = strata.any() and log_arrangements(strata, np.arange(len(strata))) >= _ENOUGH_RELABELLINGS
    orders, runs = [], []
    for similarity in similarities:
        shown = *similarity, schedule.stimuli[by_run], starts
        neighbours, same_run = _total_similarities(*shown, free)
        if use_within:
            neighbours = _total_similarities(*shown, shuffle_within(strata, keys))[0]
        orders.append(_standard_score(neighbours))
        runs.append(_standard_score(same_run))
    return Ties(max(orders, key=abs), max(runs, key=abs))


def choose_scheme(asked: str, similarities: Sequence[Similarity], schedule: Schedule, no_rotation: str | None) -> str:
    """Resolve ``"auto"``. ``no_rotation`` is the reason, if any, why rotating runs cannot serve."""
    if asked == "circular" and no_rotation:
        raise InputError(f"the circular permutation scheme cannot serve, as {no_rotation}. Use within or free")
    if asked != "auto":
        return asked
    ties = measure_ties(similarities, schedule)
    if abs(ties.order) > TIED and not no_rotation:
        return "circular"
    if abs(ties.order) > CLEARLY_TIED:
        raise InputError(
            f"the features are tied to the order of trials ({ties.order:+.1f} sd), and neighbouring trials share "
            f"noise. Only rotating each run would give a valid test, and that cannot serve, as {no_rotation}. "
            "Hold out whole runs and leave out repeats, or name a permutation scheme (within or free) to test anyway"
        )
    return "within" if abs(ties.run) > TIED else "free"


def _standard_score(totals: np.ndarray) -> float:
    """The first value against the others; 0 if relabelling changes nothing but rounding."""
    spread = totals[1:].std(ddof=1)
    return float((totals[0] - totals[1:].mean()) / spread) if spread > 1e-9 * np.abs(totals).max() + 1e-12 else 0.0


@kernel
def _total_similarities(
    left: np.ndarray, right: np.ndarray, stimuli: np.ndarray, starts: np.ndarray, relabellings: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each relabelling, the summed similarity of neighbouring trials, and of all trials within runs."""
    neighbours, same_run = np.zeros(len(relabellings)), np.zeros(len(relabellings))
    width = left.shape[1]
    for draw, labels in enumerate(relabellings):
        for run in range(len(starts) - 1):
            left_sum, right_sum = np.zeros(width), np.zeros(width)
            total = 0.0
            for trial in range(starts[run], starts[run + 1]):
                a, b = left[labels[stimuli[trial]]], right[labels[stimuli[trial]]]
                before, weight = right[labels[stimuli[max(trial - 1, 0)]]], 1.0 * (trial > starts[run])
                for k in range(width):
                    left_sum[k] += a[k]
                    right_sum[k] += b[k]
                    total += weight * a[k] * before[k]
            neighbours[draw] += total
            for k in range(width):
                same_run[draw] += left_sum[k] * right_sum[k]
    return neighbours, same_run
