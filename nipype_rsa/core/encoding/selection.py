"""Choosing among candidates from their held-out losses. Candidates are in order, the simplest first."""

import numpy as np

from nipype_rsa.core.numeric.compiled import kernel

_ROOT_EPSILON = float(np.sqrt(np.finfo(np.float64).eps))


class Losses:
    """The running mean and spread over segments of each region's loss for each candidate."""

    def __init__(self, n_regions: int, n_candidates: int) -> None:
        self._state = np.zeros((3, n_regions, n_candidates))
        self._n_candidates = n_candidates

    def add(self, losses: np.ndarray) -> None:
        """Count (n_segments, n_regions, n) losses. Candidates past ``n`` are out; a NaN is no evidence."""
        self._n_candidates = min(self._n_candidates, losses.shape[2])
        _update(self._state, losses)

    def choose(self, one_se: bool) -> np.ndarray:
        """The position of each region's candidate."""
        counts, means, squares = self._state[:, :, : self._n_candidates]
        means = np.where(counts > 0, means, np.inf)
        best = best_candidate(means)
        if not one_se:
            return best
        at_best = np.arange(len(best)), best
        n_segments = counts[at_best]
        standard_error = np.sqrt(squares[at_best] / np.maximum(n_segments * (n_segments - 1), 1))
        return within_one_se(means, best, standard_error)


def best_candidate(means: np.ndarray) -> np.ndarray:
    """For each row of mean losses, the simplest candidate with the least, up to rounding."""
    return _simplest_within(means, means.min(axis=1))


def within_one_se(means: np.ndarray, best: np.ndarray, standard_error: np.ndarray) -> np.ndarray:
    """The simplest candidate whose mean loss is within one standard error of the best one's."""
    return _simplest_within(means, means[np.arange(len(best)), best] + standard_error)


@kernel
def _simplest_within(means: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    chosen = np.zeros(len(means), np.int64)
    for region, losses in enumerate(means):
        bound = bounds[region] + _ROOT_EPSILON * max(1.0, abs(losses.min()))
        for candidate, loss in enumerate(losses):
            if loss <= bound:
                chosen[region] = candidate
                break
    return chosen


@kernel
def _update(state: np.ndarray, losses: np.ndarray) -> None:
    """Welford's running count, mean and sum of squared deviations."""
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
