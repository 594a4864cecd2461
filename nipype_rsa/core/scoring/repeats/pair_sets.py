"""Which pairs of patterns are compared, and in which strata. Time grows with the pairs, so large sets are split."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array

from nipype_rsa.core.design.schedule import Schedule
from nipype_rsa.core.numeric.pairs import all_pairs, by_pair, n_pairs

_SET_SIZE = 128
_ENOUGH_FAR = 1 / 3
_MAX_STEPS, _PAIRS_PER_STEP = 16, 10

#: From some rows or stimuli to the strata of their pairs.
Stratify = Callable[[np.ndarray], np.ndarray]


class PairSet(NamedTuple):
    """Some columns, and their pairs stratum by stratum."""

    columns: np.ndarray
    #: (2, n_pairs) places in ``columns``, with the earlier one first, whatever the IDs.
    pairs: np.ndarray
    #: The strata that have pairs, as in `Design.pair_strata`, and where the pairs of each start, and the last end.
    strata: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, columns: np.ndarray, strata: np.ndarray, first_trials: np.ndarray) -> "PairSet":
        """From the stratum of each pair, in pdist order, and the first trial of each column."""
        pairs = all_pairs(len(columns)).take(np.argsort(strata, kind="stable"), axis=1)
        pairs = np.take_along_axis(pairs, np.argsort(first_trials[pairs], axis=0), axis=0).copy()
        present, sizes = np.unique(strata, return_counts=True)
        return cls(columns, pairs.astype(np.uint32), present.astype(np.int64), np.append(0, np.cumsum(sizes)))


def deal(tickets: np.ndarray) -> list[np.ndarray]:
    """Places in sets of about equal size."""
    n_sets, order = -(-len(tickets) // _SET_SIZE), np.argsort(tickets)
    return [np.sort(order[number::n_sets]) for number in range(n_sets)]


class Closeness:
    """How near in time a schedule's units were. Near trials share noise, and hold some of each other's signal."""

    def __init__(self, schedule: Schedule) -> None:
        weights = diags_array(np.bincount(schedule.stimuli) ** -0.5)
        self._closeness = (weights @ schedule.closeness @ weights).tocsr()
        self._unit = self._closeness.max() or 1.0
        self._n_steps = min(_MAX_STEPS, 1 + n_pairs(schedule.n_stimuli) // _PAIRS_PER_STEP)
        self._in_run = csr_array((np.ones(len(schedule.runs)), (schedule.stimuli, schedule.runs)))

    def strata(self, units: np.ndarray) -> np.ndarray:
        """Of the pairs of these units, in pdist order. Those that were never near are in stratum 0."""
        closeness = by_pair(self._closeness[units][:, units].toarray())
        # Rounded, so that the order of a sum does not decide a step.
        return np.ceil(np.round(self._n_steps * closeness / self._unit, 9)).astype(np.int64)

    def never_near(self, units: np.ndarray) -> np.ndarray:
        """Strata in which only those pairs count."""
        return -np.sign(self.strata(units))

    def in_no_run_together(self, units: np.ndarray) -> np.ndarray:
        """Strata in which only those pairs count."""
        return -np.sign(by_pair((self._in_run[units] @ self._in_run[units].T).toarray())).astype(np.int64)

    def strictest(self, sample: np.ndarray) -> Stratify | None:
        """The stricter of those two that leaves enough of these units' pairs, if either does."""
        ways = self.in_no_run_together, self.never_near
        return next((way for way in ways if np.mean(way(sample) == 0) >= _ENOUGH_FAR), None)
