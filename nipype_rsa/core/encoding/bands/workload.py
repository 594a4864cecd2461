"""How to tune banded ridge on some regions: which way each mixture goes, in what chunks, and what that takes."""

from collections.abc import Sequence

import numpy as np

from nipype_rsa.core.encoding.bands.candidates import Candidates, Mixture
from nipype_rsa.core.encoding.bands.grams import n_directions
from nipype_rsa.core.encoding.bands.spectra import KERNEL_BYTES
from nipype_rsa.core.encoding.engine import CHUNK_VALUES, MIN_CHUNK_VOXELS
from nipype_rsa.core.encoding.feature_table import MEMO_BYTES, FeatureTable
from nipype_rsa.core.inference.procedure import FLOPS
from nipype_rsa.core.regions.column_sets import Regions

# In float64 values, for one chunk. Chunks are large, as each may have to decompose every mixture again.
_GRAM_VALUES = 2**25
_LOSS_VALUES = 2**24
_PATTERN_VALUES = 2 * CHUNK_VALUES
# Gram matrices are used if they take less than this many times the arithmetic.
_GRAM_ADVANTAGE = 1.0


class Workload:
    """A mixture's errors come voxel by voxel, or from the regions' Gram matrices. Both give the same numbers."""

    def __init__(
        self, tables: Sequence[FeatureTable], candidates: Candidates, regions: Regions, selector: str, max_entries: int
    ) -> None:
        design = tables[0].design
        self._tables, self._regions, self._max_entries = tables, regions, max_entries
        self._n_rows, self._n_folds = design.n_rows, len(design.folds)
        self._losses_per_region = len(candidates) * self._n_folds
        splits = design.splitter.inner_splits if selector == "blocked" else []
        self._n_splits = len(splits) + self._n_folds
        n_train = max(len(split.train) for split in splits or design.folds)
        n_test = max((len(test) for split in splits for _, test in split.segments), default=0)
        n_tests = max((len(split.segments) for split in splits), default=0)

        widths = np.array([sum(tables[index].n_varying for index in mixture.sets) for mixture in candidates.mixtures])
        n_lambdas = np.array([len(mixture.lambdas) for mixture in candidates.mixtures])
        self._ranks = ranks = np.minimum(widths, n_train).astype(np.float64)
        sides, heights = (np.array([n_directions(width, n) for width in widths], float) for n in (n_train, n_test))
        gram_sizes = sides * (sides / 2 + n_tests * heights)

        self._max_voxels = max(MIN_CHUNK_VOXELS, _PATTERN_VALUES // self._n_rows)
        self._max_regions = max(1, _LOSS_VALUES // self._losses_per_region)
        n_voxels, n_regions = min(len(regions.columns), 3 * regions.n_columns), len(regions)
        n_chunks = max(1.0, n_voxels / self._max_voxels, n_regions / self._max_regions)
        by_voxel = 2 * n_voxels * ranks * (n_train + n_tests * (n_test + ranks + 100))
        hats = np.maximum(n_chunks, n_regions * gram_sizes / _GRAM_VALUES) * heights * sides * (2 * ranks + sides)
        products = n_regions * sides * (sides + 2 * heights)
        # The Gram matrices serve several mixtures.
        by_gram = n_tests * n_lambdas * (hats + products) + len(regions.columns) * gram_sizes
        self._uses_gram = (
            bool(splits) & (by_gram < _GRAM_ADVANTAGE * by_voxel) & (3 * n_lambdas * gram_sizes <= _GRAM_VALUES)
        )
        self._operations = np.where(self._uses_gram, by_gram, by_voxel).sum() * (selector != "fixed")
        self._gram_size = int(gram_sizes[self._uses_gram].max(initial=1))
        self._form_size = int((3 * n_lambdas * gram_sizes)[self._uses_gram].max(initial=0))
        self._max_regions = min(self._max_regions, _GRAM_VALUES // self._gram_size)

        self.by_voxel: list[Mixture] = []
        #: By the sets whose span the Gram matrices are over, with None for all trials.
        self.by_gram: dict[tuple[int, ...] | None, list[Mixture]] = {}
        for mixture, uses_gram, side in zip(candidates.mixtures, self._uses_gram, sides, strict=True):
            span = mixture.sets if side < n_train else None
            (self.by_gram.setdefault(span, []) if uses_gram else self.by_voxel).append(mixture)

    def chunks(self, n_cores: int = 1) -> list[np.ndarray]:
        max_entries = min(self._max_entries, 1 + len(self._regions.columns) // n_cores)
        chunks = self._regions.chunks(self._max_voxels, max_entries)
        return [part for chunk in chunks for part in np.array_split(chunk, -(-len(chunk) // self._max_regions))]

    def seconds(self) -> float:
        """About what tuning takes on one core, beyond the decompositions of the sets alone."""
        decomposing = (2e-4 + (4 * self._n_rows * self._ranks**2 + 6 * self._ranks**3) / FLOPS).sum()
        return float(self._n_splits * (len(self.chunks()) * decomposing + self._operations / FLOPS))

    def peak_bytes(self) -> int:
        """About the most memory that one chunk takes, with the mixtures' decompositions that chunks share."""
        regions, n_rows, rank = self._regions, self._n_rows, self._ranks.max()
        n_voxels = max(regions.sizes.max(), min(self._max_voxels, regions.n_columns, len(regions.columns)))
        n_regions = min(len(regions), self._max_regions)
        by_voxel = 4 * n_voxels * self._ranks[~self._uses_gram].max(initial=0)
        by_gram = n_regions * self._gram_size + self._form_size + n_voxels * rank
        chunk = 2 * n_voxels * n_rows + max(by_voxel, by_gram) + 1.5 * n_regions * self._losses_per_region
        sets = n_rows * sum(min(table.n_varying, n_rows) for table in self._tables)
        kernels = min(KERNEL_BYTES // 8, len(self._tables) * rank**2)
        spectra = min(2 * MEMO_BYTES // 8, self._n_splits * n_rows * self._ranks.sum())
        return int(8 * (chunk + sets + kernels + spectra + 6 * n_rows * rank))
