"""The block × condition means behind cross-validated distances."""

import numpy as np

from nipype_rsa.core.labels import Labels, as_labels, group_means
from nipype_rsa.core.numeric.compiled import kernel
from nipype_rsa.core.numeric.pairs import by_pair
from nipype_rsa.core.regions.column_sets import Regions


class RunCells:
    """A pair's distance is the mean, over the blocks that hold both conditions, of their difference in that block
    times their difference over the trials of the other such blocks."""

    def __init__(self, conditions: Labels, blocks: Labels) -> None:
        self._cells = as_labels(blocks.codes * conditions.n_distinct + conditions.codes, len(blocks.codes), "cells")
        self.counts = np.zeros((blocks.n_distinct, conditions.n_distinct))
        self.counts.flat[self._cells.names] = np.bincount(self._cells.codes)
        self.complete = bool(self.counts.all())
        shown = (self.counts > 0).astype(np.float32)
        self.defined = by_pair(shown.T @ shown >= 2)

    def means(self, values: np.ndarray) -> np.ndarray:
        """(n_voxels, n_trials) to (n_voxels, n_blocks, n_conditions), 0 where a block lacks a condition."""
        means = np.zeros((len(values), self.counts.size))
        means[:, self._cells.names] = group_means(values, self._cells)
        return means.reshape(len(values), *self.counts.shape)

    def training_means(self, means: np.ndarray) -> np.ndarray:
        """In a complete design, each condition's mean over the trials of the other blocks."""
        sums = means * self.counts
        return (sums.sum(axis=1, keepdims=True) - sums) / (self.counts.sum(axis=0) - self.counts)

    def products(self, weighted: np.ndarray, means: np.ndarray, regions: Regions) -> np.ndarray:
        """In any design, (n_regions, n_pairs) sums over voxels, with ``weighted`` as the held-out side."""
        return _pair_products(weighted, means, self.counts, regions.starts, regions.columns)


@kernel
def _pair_products(
    weighted: np.ndarray, means: np.ndarray, counts: np.ndarray, starts: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Condition ``i`` is paired with all later ones at once, and ``j`` counts those."""
    n_blocks, n = counts.shape
    vectors = np.zeros((len(starts) - 1, n * (n - 1) // 2))
    own_sums, other_sums = np.empty(n), np.empty(n)
    first_pair = 0
    for i in range(n - 1):
        n_later = n - i - 1
        own_weights, other_weights = _training_weights(counts, i)
        blocks = [block for block in range(n_blocks) if counts[block, i]]
        for region in range(len(vectors)):
            target = vectors[region, first_pair:]
            for voxel in columns[starts[region] : starts[region + 1]]:
                own_sums[:n_later], other_sums[:n_later] = 0.0, 0.0
                for block in blocks:
                    own_sum = counts[block, i] * means[voxel, block, i]
                    sizes, others = counts[block, i + 1 :], means[voxel, block, i + 1 :]
                    for j in range(n_later):
                        own_sums[j] += own_sum if sizes[j] > 0 else 0.0
                        other_sums[j] += sizes[j] * others[j]
                for block in blocks:
                    own_sum = counts[block, i] * means[voxel, block, i]
                    sizes, others = counts[block, i + 1 :], means[voxel, block, i + 1 :]
                    held_out, held_out_others = weighted[voxel, block, i], weighted[voxel, block, i + 1 :]
                    for j in range(n_later):
                        own = (own_sums[j] - own_sum) * own_weights[block, j]
                        other = (other_sums[j] - sizes[j] * others[j]) * other_weights[block, j]
                        target[j] += (held_out - held_out_others[j]) * (own - other)
        first_pair += n_later
    return vectors


@kernel
def _training_weights(counts: np.ndarray, i: int) -> tuple[np.ndarray, np.ndarray]:
    """The weights of the training trials of condition ``i``, and of each later one, for each held-out block.

    Both are (n_blocks, n_later), and 0 where the block lacks either condition.
    """
    n_blocks, n_later = len(counts), counts.shape[1] - i - 1
    own, other = np.zeros((n_blocks, n_later)), np.zeros((n_blocks, n_later))
    for j in range(n_later):
        n_shared = n_own = n_other = 0.0
        for block in range(n_blocks):
            if counts[block, i] and counts[block, i + 1 + j]:
                n_shared += 1
                n_own += counts[block, i]
                n_other += counts[block, i + 1 + j]
        for block in range(n_blocks):
            if n_shared > 1 and counts[block, i] and counts[block, i + 1 + j]:
                own[block, j] = 1 / (n_shared * (n_own - counts[block, i]))
                other[block, j] = 1 / (n_shared * (n_other - counts[block, i + 1 + j]))
    return own, other
