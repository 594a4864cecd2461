"""Relabellings under which neighbouring trials have about as similar features as they really had.

They serve where the order has structure, but no one sequence or set of blocks describes it. A draw is the end of a
chain of swaps. All chains start from one that itself starts from the true labels, which makes those one more draw
(Besag and Clifford, 1989), however slowly the chains mix.
"""

import hashlib
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from nipype_rsa.core.numeric.compiled import kernel

_SWAPS_PER_STIMULUS = 30
#: The width of the window that total similarity stays in, in sd of that under free relabellings.
_WINDOW = 0.25


class MatchedDraws:
    """``similarities`` is (n_models, n_stimuli, n_stimuli), and ``closeness`` says how near in time stimuli were."""

    def __init__(self, similarities: np.ndarray, closeness: csr_array, strata: np.ndarray, seed: int) -> None:
        self._similarities, self._closeness, self._strata, self._seed = similarities, closeness, strata, seed

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """For each stimulus, the one whose features it gets."""
        start, slack, widths = self._hub
        return self._walked(start, slack, widths, rng)[0]

    def digest(self) -> str:
        """Equal for two sets of draws that are alike."""
        parts = self._similarities, self._closeness.indices, self._closeness.data, self._strata
        return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()

    @cached_property
    def _hub(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rng, pairs, n = np.random.default_rng([self._seed, 0, 2]), self._closeness.tocoo(), len(self._strata)
        shuffles = (rng.permutation(n) for _ in range(100))
        totals = [self._similarities[:, labels[pairs.row], labels[pairs.col]] @ pairs.data / 2 for labels in shuffles]
        widths = _WINDOW * np.std(totals, axis=0) + 1e-9
        # The true total is anywhere in the window, and not at its centre, or it would be no draw like the others.
        return *self._walked(np.arange(n), rng.random(len(widths)) * widths, widths, rng), widths

    def _walked(
        self, labels: np.ndarray, slack: np.ndarray, widths: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The labels after a chain of swaps within strata, and how far each total is then into its window."""
        labels, slack, strata, graph = labels.copy(), slack.copy(), self._strata, self._closeness
        by_stratum, sizes = np.argsort(strata, kind="stable"), np.bincount(strata)
        first = rng.integers(len(labels), size=_SWAPS_PER_STIMULUS * len(labels))
        second = by_stratum[(np.cumsum(sizes) - sizes)[strata[first]] + rng.integers(sizes[strata[first]])]
        _swap(labels, first, second, self._similarities, graph.indptr, graph.indices, graph.data, slack, widths)
        return labels, slack


@kernel
def _swap(
    labels: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    similarities: np.ndarray,
    starts: np.ndarray,
    neighbours: np.ndarray,
    closeness: np.ndarray,
    slack: np.ndarray,
    widths: np.ndarray,
) -> None:
    moved = np.empty_like(slack)
    for step in range(len(first)):
        a, b, stays_inside = first[step], second[step], True
        for model in range(len(slack)):
            moved[model] = slack[model]
            for one, other in ((a, b), (b, a)):
                old, new = similarities[model, labels[one]], similarities[model, labels[other]]
                for k in range(starts[one], starts[one + 1]):
                    if neighbours[k] != other:
                        moved[model] += closeness[k] * (new[labels[neighbours[k]]] - old[labels[neighbours[k]]])
            stays_inside &= 0 <= moved[model] <= widths[model]
        if stays_inside:
            labels[a], labels[b] = labels[b], labels[a]
            slack[:] = moved
