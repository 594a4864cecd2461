"""How to tune banded ridge on some regions: which way each mixture goes, in what chunks, and what that takes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nipype_rsa.core.design.splitter import Splitter
from nipype_rsa.core.encoding.bands.candidates import Candidates, Mixture
from nipype_rsa.core.encoding.bands.grams import GramForm, n_directions
from nipype_rsa.core.encoding.bands.spectra import KERNEL_BYTES
from nipype_rsa.core.encoding.engine import CHUNK_VALUES, MIN_CHUNK_VOXELS
from nipype_rsa.core.encoding.feature_table import MEMO_BYTES, FeatureTable
from nipype_rsa.core.inference.procedure import FLOPS
from nipype_rsa.core.regions.column_sets import Regions

# For one chunk. Chunks are large, as each may have to decompose every mixture again.
_GRAM_BYTES = 5 * 2**26
_LOSS_VALUES = 2**24
_PATTERN_VALUES = 2 * CHUNK_VALUES
# Candidates meet the Gram matrices about this many at a time: with few, the time goes on reading those.
_STACKED = 96
# Gram matrices are used if they take less than this many times the arithmetic, and from this side on in float32.
_GRAM_ADVANTAGE = 1.0
_FLOAT32_SIDE = 128


class _SplitSizes(NamedTuple):
    """The most that a split of tuning has: training rows, rows of a held-out set, and such sets."""

    n_train: int
    n_test: int
    n_tests: int

    @classmethod
    def of(cls, splitter: Splitter, selector: str) -> "_SplitSizes":
        if selector != "blocked":
            return cls(max(len(fold.train) for fold in splitter.folds), 0, 0)
        splits = splitter.inner_splits
        n_test = max(len(test) for split in splits for _, test in split.segments)
        return cls(max(len(split.train) for split in splits), n_test, max(len(split.segments) for split in splits))


class _Way(NamedTuple):
    """How one mixture is tuned: by Gram matrices of this form, or with None voxel by voxel."""

    form: GramForm | None
    rank: int
    #: In float64 operations, for one split.
    operations: float
    #: Of one region's Gram matrices, and about as much for each candidate that meets them.
    gram_bytes: int = 0


class Workload:
    """A mixture's errors come voxel by voxel, or from the regions' Gram matrices."""

    def __init__(
        self, tables: Sequence[FeatureTable], candidates: Candidates, regions: Regions, selector: str, max_entries: int
    ) -> None:
        design = tables[0].design
        self._tables, self._regions, self._max_entries, self._n_rows = tables, regions, max_entries, design.n_rows
        self._sizes = _SplitSizes.of(design.splitter, selector)
        self._max_voxels = max(MIN_CHUNK_VOXELS, _PATTERN_VALUES // design.n_rows)
        self._ways = [self._way(mixture) for mixture in candidates.mixtures]
        self._gram_bytes = max(1, *(way.gram_bytes for way in self._ways))
        self._losses_per_region = len(candidates) * len(design.folds)
        self._max_regions = max(1, min(_LOSS_VALUES // self._losses_per_region, _GRAM_BYTES // self._gram_bytes))
        self.by_voxel: list[Mixture] = []
        #: The mixtures of each form, in the stacks that are taken at once.
        self.by_gram: dict[GramForm, list[list[Mixture]]] = {}
        for mixture, way in zip(candidates.mixtures, self._ways, strict=True):
            if way.form is None:
                self.by_voxel.append(mixture)
                continue
            stacks = self.by_gram.setdefault(way.form, [])
            if not stacks or sum(len(one.lambdas) for one in (*stacks[-1], mixture)) > _STACKED:
                stacks.append([])
            stacks[-1].append(mixture)

    def chunks(self, n_cores: int = 1) -> list[np.ndarray]:
        max_entries = min(self._max_entries, 1 + len(self._regions.columns) // n_cores)
        chunks = self._regions.chunks(self._max_voxels, max_entries)
        return [part for chunk in chunks for part in np.array_split(chunk, -(-len(chunk) // self._max_regions))]

    def seconds(self) -> float:
        """About what tuning takes on one core, beyond the decompositions of the sets alone."""
        decomposing = sum(2e-4 + (2 * self._n_rows * way.rank**2 + 4 * way.rank**3) / FLOPS for way in self._ways)
        fitting = sum(way.operations for way in self._ways) / FLOPS
        return self._tables[0].n_splits * (len(self.chunks()) * decomposing + fitting)

    def peak_bytes(self) -> int:
        """About the most memory that one chunk takes, with the mixtures' decompositions that chunks share."""
        regions, n_rows, ranks = self._regions, self._n_rows, [way.rank for way in self._ways]
        n_voxels = max(int(regions.sizes.max()), min(self._max_voxels, regions.n_columns, len(regions.columns)))
        n_regions = min(len(regions), self._max_regions)
        by_voxel = 7 * 8 * n_voxels * max((way.rank for way in self._ways if way.form is None), default=0)
        by_gram = (n_regions + 2 * _STACKED) * self._gram_bytes + 8 * n_voxels * max(ranks)
        chunk = 8 * (2 * n_voxels * n_rows + 2 * n_regions * self._losses_per_region) + max(by_voxel, by_gram)
        sets = 8 * n_rows * sum(min(table.n_varying, n_rows) for table in self._tables)
        kernels = min(KERNEL_BYTES, 8 * len(self._tables) * max(ranks) ** 2)
        spectra = min(2 * MEMO_BYTES, 8 * self._tables[0].n_splits * n_rows * sum(ranks))
        return chunk + sets + kernels + spectra + 6 * 8 * n_rows * max(ranks)

    def _way(self, mixture: Mixture) -> _Way:
        """It depends on no other mixture, and so neither does the rounding."""
        regions, (n_train, n_test, n_tests) = self._regions, self._sizes
        width, n_lambdas = sum(self._tables[index].n_varying for index in mixture.sets), len(mixture.lambdas)
        rank, n_voxels = min(width, n_train), min(len(regions.columns), 3 * regions.n_columns)
        by_voxel = _Way(None, rank, 2.0 * n_voxels * rank * (n_train + n_tests * (n_test + rank + 100)))
        side, height = n_directions(width, n_train), n_directions(width, n_test)
        dtype = np.float32 if side >= _FLOAT32_SIDE else np.float64
        gram_bytes = np.dtype(dtype).itemsize * side * (side // 2 + 16 + n_tests * height)
        # A set alone must choose as plain ridge does, even where the errors differ by less than float32 can tell.
        needs_float64 = len(mixture.sets) == 1 and dtype is np.float32
        if not n_tests or needs_float64 or max(_STACKED, n_lambdas) * gram_bytes > _GRAM_BYTES:
            return by_voxel
        n_chunks = max(1.0, n_voxels / self._max_voxels, len(regions) * gram_bytes / _GRAM_BYTES)
        for_candidate = side * (n_chunks * height * (2 * rank + side) + len(regions) * (side + 2 * height))
        # The Gram matrices themselves serve several mixtures.
        for_regions = len(regions.columns) * gram_bytes / 32
        operations = n_tests * n_lambdas * for_candidate * np.dtype(dtype).itemsize / 8 + for_regions
        by_gram = _Way(GramForm(mixture.sets if side < n_train else None, dtype), rank, operations, gram_bytes)
        return by_gram if by_gram.operations < _GRAM_ADVANTAGE * by_voxel.operations else by_voxel
