"""Choosing among candidates from their held-out losses."""

import numpy as np

from nipype_rsa.core.compiled import kernel

_ROOT_EPSILON = float(np.sqrt(np.finfo(np.float64).eps))


class Losses:
    """The running mean and spread over segments of each region's loss for each candidate, simplest first."""

    def __init__(self, n_regions: int, n_candidates: int) -> None:
        self._state = np.zeros((3, n_regions, n_candidates))
        self._n_candidates = n_candidates

    def add(self, losses: np.ndarray) -> None:
        """Count (n_segments, n_regions, n) losses. Candidates past ``n`` are out; a NaN is no evidence."""
        self._n_candidates = min(self._n_candidates, losses.shape[2])
        _update(self._state, losses)

    def choose(self, one_se: bool) -> np.ndarray:
        """The position of each region's candidate."""
        return _choose(self._state, self._n_candidates, one_se)


def best_candidate(mean: np.ndarray) -> np.ndarray:
    """For each row of mean losses, the simplest candidate with the least, up to rounding."""
    return _simplest_within(mean, mean.min(axis=1))


def within_one_se(mean: np.ndarray, best: np.ndarray, standard_error: np.ndarray) -> np.ndarray:
    """The simplest candidate whose mean loss is within one standard error of the best one's."""
    return _simplest_within(mean, mean[np.arange(len(best)), best] + standard_error)


@kernel
def _simplest_within(mean: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    chosen = np.empty(len(mean), np.int64)
    for region in range(len(mean)):
        chosen[region] = _simplest(mean[region], bounds[region])
    return chosen


@kernel
def _simplest(mean: np.ndarray, bound: float) -> int:
    bound += _ROOT_EPSILON * max(1.0, abs(mean.min()))
    for candidate in range(len(mean)):
        if mean[candidate] <= bound:
            return candidate
    return 0


@kernel
def _choose(state: np.ndarray, n_candidates: int, one_se: bool) -> np.ndarray:
    chosen, mean = np.empty(state.shape[1], np.int64), np.empty(n_candidates)
    for region in range(len(chosen)):
        for candidate in range(n_candidates):
            mean[candidate] = state[1, region, candidate] if state[0, region, candidate] else np.inf
        best = _simplest(mean, mean.min())
        n = state[0, region, best]
        if one_se and n > 1:
            best = _simplest(mean, mean[best] + np.sqrt(state[2, region, best] / (n * (n - 1))))
        chosen[region] = best
    return chosen


@kernel
def _update(state: np.ndarray, losses: np.ndarray) -> None:
    for segment in range(len(losses)):
        for region in range(losses.shape[1]):
            n, mean, squares, row = state[0, region], state[1, region], state[2, region], losses[segment, region]
            for candidate in range(len(row)):
                known = not np.isnan(row[candidate])
                loss = row[candidate] if known else mean[candidate]
                n[candidate] += known
                step = loss - mean[candidate]
                mean[candidate] += step / max(n[candidate], 1.0)
                squares[candidate] += step * (loss - mean[candidate])
