"""Distances between conditions in each region, scaled as rsatoolbox scales them."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from nipype_rsa.core.errors import InputError
from nipype_rsa.core.labels import Labels, group_means
from nipype_rsa.core.limits import check_limit
from nipype_rsa.core.numeric.angles import region_angles
from nipype_rsa.core.numeric.blas import cross_product
from nipype_rsa.core.numeric.compiled import kernel
from nipype_rsa.core.numeric.pairs import by_pair, n_pairs
from nipype_rsa.core.numeric.workers import Workers
from nipype_rsa.core.options.steps import DISTANCES
from nipype_rsa.core.rdm.crossnobis import RunCells
from nipype_rsa.core.rdm.noise import MIN_FREEDOM, Noise, covariance_from_precision, freedom
from nipype_rsa.core.regions.chunks import Chunk, load_chunk
from nipype_rsa.core.regions.column_sets import Regions

CHUNK_VALUES = 2**23
BATCH_VALUES = 2**21


class Distances:
    """A metric and the layout of the trials, checked against each other and ready for any patterns."""

    def __init__(
        self,
        conditions: Labels,
        blocks: Labels | None,
        metric: str,
        noise: Any,
        exclude_same_block: bool,
        centre_blocks: bool = False,
    ) -> None:
        if metric not in DISTANCES:
            raise InputError(f"metric must be one of {', '.join(DISTANCES)}; got {metric!r}")
        if conditions.n_distinct < 2:
            raise InputError("an RDM needs at least two conditions")
        check_limit("conditions in an RDM", conditions.n_distinct)
        if blocks is None and (metric == "crossnobis" or exclude_same_block):
            raise InputError(f"{'crossnobis' if metric == 'crossnobis' else 'exclude_same_block'} needs blocks")
        self.conditions, self.blocks, self.metric = conditions, blocks, metric
        self._centred = blocks.rows() if blocks and centre_blocks else []
        self.n_trials, self.n_pairs = len(conditions.codes), n_pairs(conditions.n_distinct)
        self.cells = RunCells(conditions, blocks) if blocks and metric == "crossnobis" else None
        self.exclude_same_block = exclude_same_block and not self.cells
        #: Which pairs have a distance, in pdist order.
        self.defined = self.cells.defined if self.cells else np.ones(self.n_pairs, dtype=bool)
        if blocks and self.exclude_same_block:
            self.defined = ~same_block_pairs(conditions, blocks)
        if not self.defined.any():
            cause = "no two conditions are both in two blocks" if self.cells else "all pairs share a block"
            raise InputError(f"no {metric} distance can be computed: {cause}")
        self.noise = "given" if isinstance(noise, np.ndarray) else noise
        self._covariance = covariance_from_precision(noise) if self.noise == "given" else None
        self._check_noise()

    def settings(self) -> dict[str, Any]:
        noise = self.noise or "none"
        settings = {"rdm_metric": self.metric, "rdm_noise": noise, "exclude_same_block": self.exclude_same_block}
        return settings | ({"rdm_centered_runs": True} if self._centred else {})

    def check(self, regions: Regions) -> None:
        if self._covariance is not None and len(self._covariance) != regions.n_columns:
            raise InputError(f"noise is for {len(self._covariance)} voxels, but the patterns have {regions.n_columns}")
        if self.cells:
            size = self.cells.counts.size * int(regions.sizes.max())
            check_limit("run means of conditions in one region", size, "Use the correlation distance")

    def peak_bytes(self, regions: Regions) -> int:
        n_voxels = max(int(regions.sizes.max()), min(self._chunk_voxels, regions.n_columns))
        shared = min(n_voxels * self.n_pairs, 2 * CHUNK_VALUES) if self.cells and regions.overlap else 0
        vectors = min(len(regions) * self.n_pairs, BATCH_VALUES) + 5 * self.n_pairs
        return 8 * (n_voxels * self._values_per_voxel + shared + vectors)

    def each_batch(
        self,
        use: Callable[[np.ndarray, np.ndarray], None],
        patterns: Any,
        regions: Regions,
        workers: Workers,
        label: str,
    ) -> np.ndarray:
        """Give ``use`` the positions of a few regions at a time, and their (n_regions, n_pairs) distances.

        Returns each region's number of usable voxels. One with too few is skipped.
        """
        n_voxels = np.zeros(len(regions), dtype=np.int64)

        def compute(positions: np.ndarray) -> None:
            chunk = load_chunk(patterns, regions, positions, [np.arange(self.n_trials)])
            n_voxels[positions] = chunk.n_voxels
            for trials in self._centred:
                chunk.values[:, trials] -= chunk.values[:, trials].mean(axis=1, keepdims=True)
            for batch in self._batches(chunk):
                use(*batch)

        max_entries = min(2**20, 1 + len(regions.columns) // workers.n_cores)
        workers.run(compute, regions.chunks(self._chunk_voxels, max_entries), label)
        return n_voxels

    def _batches(self, chunk: Chunk) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        if not len(chunk.regions):
            return
        compute = self._angles(chunk) if self.metric in ("correlation", "cosine") else self._squared_distances(chunk)
        max_entries = 2**20 if self.noise in (None, "diagonal") else 1
        for place, regions in chunk.regions.batches(max_entries, 1 + BATCH_VALUES // self.n_pairs):
            vectors = compute(regions)
            vectors[:, ~self.defined] = np.nan
            yield chunk.positions[place], vectors

    def _angles(self, chunk: Chunk) -> Callable[[Regions], np.ndarray]:
        means = group_means(chunk.values, self.conditions)
        return lambda regions: region_angles(means, self.metric == "correlation", regions.starts, regions.columns)

    def _squared_distances(self, chunk: Chunk) -> Callable[[Regions], np.ndarray]:
        """Each is a sum of terms (W·a)ᵀb: one, or under crossnobis one for each held-out block."""
        values, cells = chunk.values - chunk.values.mean(axis=1, keepdims=True), self.cells
        means = cells.means(values) if cells else group_means(values, self.conditions)[:, None]
        estimated = self.noise in ("diagonal", "shrinkage")
        noises = [Noise(values, self.conditions, trials) for trials in self._noise_trials()] if estimated else []
        weighted = means * np.array([n.precision for n in noises]).T[:, :, None] if self.noise == "diagonal" else means
        multivariate = self.noise in ("shrinkage", "given")
        if cells and chunk.regions.overlap and not multivariate and len(means) * self.n_pairs <= 2 * CHUNK_VALUES:
            by_voxel = cells.products(weighted, means, Regions.from_labels(np.arange(1, len(means) + 1)))
            return lambda regions: regions.sums(by_voxel) / regions.sizes[:, None]
        partners = cells.training_means(means) / means.shape[1] if cells and cells.complete else means

        def compute(regions: Regions) -> np.ndarray:
            left, right = weighted, partners
            if multivariate:
                voxels = regions.columns
                left, right = self._solve(chunk, noises, voxels, means[voxels]), partners[voxels]
                regions = Regions.whole(len(voxels))
            if cells and not cells.complete:
                return cells.products(left, right, regions) / regions.sizes[:, None]
            return _squared(left, right, regions.starts, regions.columns)

        return compute

    def _solve(self, chunk: Chunk, noises: list[Noise], voxels: np.ndarray, means: np.ndarray) -> np.ndarray:
        if self._covariance is None:
            return np.stack([noise.shrunk_solve(voxels, means[:, term]) for term, noise in enumerate(noises)], axis=1)
        covariance = self._covariance[np.ix_(chunk.voxels[voxels], chunk.voxels[voxels])]
        return np.linalg.solve(covariance, means.reshape(len(voxels), -1)).reshape(means.shape)

    def _noise_trials(self) -> list[np.ndarray]:
        return noise_trials(self.n_trials, self.blocks if self.cells else None)

    def _check_noise(self) -> None:
        if self.noise is None:
            return
        if self._covariance is None and self.noise not in ("diagonal", "shrinkage"):
            raise InputError(f"noise must be None, 'diagonal', 'shrinkage' or a precision matrix; got {self.noise!r}")
        if self.metric not in ("mahalanobis", "crossnobis"):
            raise InputError(f"noise normalisation is for mahalanobis and crossnobis; the metric is {self.metric}")
        if self._covariance is None and not can_estimate_noise(self.conditions, self.blocks if self.cells else None):
            where = " outside each held-out block" if self.cells else ""
            raise InputError(f"too few trials repeat a condition{where} to estimate the noise; use no normalisation")

    @property
    def _values_per_voxel(self) -> int:
        n_noises = len(self._noise_trials()) if self.noise else 0
        return (4 + n_noises) * self.n_trials + (5 * self.cells.counts.size if self.cells else 0)

    @property
    def _chunk_voxels(self) -> int:
        return 2 * CHUNK_VALUES // self._values_per_voxel


def noise_trials(n_trials: int, held_out: Labels | None) -> list[np.ndarray]:
    """The trials behind each noise estimate. One that saw the held-out block would bias crossnobis upwards."""
    if held_out is None:
        return [np.arange(n_trials)]
    return [np.flatnonzero(held_out.codes != block) for block in range(held_out.n_distinct)]


def can_estimate_noise(conditions: Labels, held_out: Labels | None) -> bool:
    return all(freedom(conditions, trials) >= MIN_FREEDOM for trials in noise_trials(len(conditions.codes), held_out))


def same_block_pairs(conditions: Labels, blocks: Labels) -> np.ndarray:
    """The pairs, in pdist order, where one condition is in a single block and the other is in that block too."""
    shown = np.zeros((conditions.n_distinct, blocks.n_distinct), dtype=bool)
    shown[conditions.codes, blocks.codes] = True
    shared = shown[:, shown.argmax(axis=1)] & (shown.sum(axis=1) == 1)
    return by_pair(shared | shared.T)


@kernel
def _squared(left: np.ndarray, right: np.ndarray, starts: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The mean over voxels, summed over terms, of (left(i) − left(j))·(right(i) − right(j))."""
    _, n_terms, n = left.shape
    vectors, products = np.empty((len(starts) - 1, n * (n - 1) // 2)), np.empty((n, n))
    for region in range(len(vectors)):
        voxels = columns[starts[region] : starts[region + 1]]
        depth = len(voxels) * n_terms
        cross_product(left[voxels].reshape(depth, n), right[voxels].reshape(depth, n), products)
        filled = 0
        for i in range(n):
            for j in range(i + 1, n):
                total = products[i, i] + products[j, j] - products[i, j] - products[j, i]
                vectors[region, filled] = total / len(voxels)
                filled += 1
    return vectors
