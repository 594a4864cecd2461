"""Fit, predict and score the regions of one chunk."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from nipype_rsa.core.design.feature_design import Design
from nipype_rsa.core.design.rows import RowPatterns
from nipype_rsa.core.encoding.estimators import ESTIMATORS
from nipype_rsa.core.encoding.estimators.base import Fit
from nipype_rsa.core.encoding.feature_table import MEMO_BYTES, Assignment, FeatureTable
from nipype_rsa.core.encoding.training import ChunkData, Training
from nipype_rsa.core.encoding.tuning import check_tunable, tune_by_block
from nipype_rsa.core.inference.procedure import FLOPS
from nipype_rsa.core.labels import N_STIMULUS_GROUPS
from nipype_rsa.core.limits import check_limit
from nipype_rsa.core.options.metrics import MEASURES
from nipype_rsa.core.options.model import FeatureModel
from nipype_rsa.core.regions.chunks import Chunk, load_chunk
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.core.scoring.fold_rdms import FoldPairs
from nipype_rsa.core.scoring.matching import Prediction
from nipype_rsa.core.scoring.scales import Scale, max_entries
from nipype_rsa.core.scoring.scorer import Scorer

# In float64 values. A chunk is tuned at once, and then predicted and scored in batches that stay in cache.
CHUNK_VALUES = 2**23
BATCH_VALUES = 2**21
CHUNK_ENTRIES = 2**19
# Fewer voxels than this would not repay the work done once per chunk.
MIN_CHUNK_VOXELS = 2048


class FoldOutcome(NamedTuple):
    """One fold of one batch of regions."""

    fit: Fit
    chosen: np.ndarray
    prediction: Prediction
    #: The test rows' patterns in z units, for the whole chunk, and what takes z units to those that are scored.
    observed: np.ndarray
    scaling: Scale


class Batch(NamedTuple):
    """Some regions of a chunk, their positions among all regions, and their folds, fitted as they are read."""

    chunk: Chunk
    regions: Regions
    positions: np.ndarray
    folds: Iterator[FoldOutcome]
    #: The IDs of the regions in which a fit gave up. It is complete once the folds have been read.
    unconverged: set[Any]


class Engine:
    """A design and a model, checked against each other and ready for any patterns."""

    def __init__(self, design: Design, model: FeatureModel) -> None:
        self.design = design
        self.model = model
        self._sizes = np.array([len(fold.test) for fold in design.folds])
        self.total_pairs = self._pairs.total
        check_limit("within-fold pairs of trials", self.total_pairs, "Use more, smaller folds")
        self._is_blocked = model.tuning().selector == "blocked"
        if self._is_blocked:
            check_tunable(design, model.tuning())
        kind = ESTIMATORS[model.method]
        self.table = FeatureTable(design, model, kind.max_rank(model.estimator_options))
        self.estimator = kind(model.estimator_options, self.table)
        self._rank = min(*self.table.values.shape, self.table.max_rank or design.n_rows)
        self._chunk_voxels = max(MIN_CHUNK_VOXELS, CHUNK_VALUES // (design.n_rows + len(design.folds) * self._rank))

    @property
    def _pairs(self) -> FoldPairs:
        return FoldPairs(self._sizes, self.model.rdm_centering, self.design.pair_strata)

    @property
    def chunk_entries(self) -> int:
        return max_entries(self.model.score_on, self.design.n_rows, CHUNK_ENTRIES)

    def chunks(self, regions: Regions, n_cores: int = 1) -> list[np.ndarray]:
        return regions.chunks(self._chunk_voxels, min(self.chunk_entries, 1 + len(regions.columns) // n_cores))

    def peak_bytes(self, regions: Regions) -> int:
        """About the most memory that one chunk takes, with the decompositions that chunks share."""
        design, largest = self.design, int(regions.sizes.max())
        n_features, n_rows = self.table.values.shape
        n_voxels = max(largest, min(self._chunk_voxels, regions.n_columns, len(regions.columns)))
        n_test = max(len(fold.test) for fold in design.folds)
        n_entries = max(largest, min(self.chunk_entries, len(regions.columns)))
        chunk = n_voxels * (3 * design.n_rows + self._rank * (4 + len(design.folds) * (len(regions) > 1)))
        tuning = 10 * n_entries + 150 * len(design.folds) * min(len(regions), n_voxels)
        batch = 3 * max(largest * n_test, min(BATCH_VALUES, n_entries * n_test)) + n_test**2
        pairs = 2 * min(len(regions) * self.total_pairs, BATCH_VALUES) + 8 * self.total_pairs
        bases = min(self.table.n_splits * n_rows * min(n_features, n_rows), MEMO_BYTES // 4)
        decomposing = 5 * n_features * design.n_rows + 4 * min(n_features, n_rows) ** 2
        side = min(largest, design.n_rows)
        whitening = 2 * n_entries * side + 3 * largest * design.n_rows if self.model.score_on == "whitened" else 0
        influence = 4 * len(MEASURES) * N_STIMULUS_GROUPS * len(regions)
        return 8 * (chunk + tuning + batch + pairs + bases + decomposing + whitening) + influence

    def scoring_seconds(self, regions: Regions) -> tuple[float, float]:
        """About what one core takes to match all folds' patterns, and to rank their distances."""
        return self.total_pairs * 12 * len(regions.columns) / FLOPS, self.total_pairs * 2.5e-8 * len(regions)

    def load(self, patterns: Any, regions: Regions, positions: np.ndarray) -> Chunk:
        """Read the regions at these positions from the trials' patterns, as the design's rows."""
        rows = RowPatterns(patterns, self.design.rows)
        return load_chunk(rows, regions, positions, [fold.train for fold in self.design.folds])

    def batches(self, chunk: Chunk, features: Assignment) -> Iterator[Batch]:
        """Tune the chunk's regions, and then give their predictions a batch at a time."""
        if not len(chunk.regions):
            return
        estimator, data = self.estimator, ChunkData(chunk.values, features)
        chosen: dict[int, np.ndarray] = {}
        if self._is_blocked:
            chosen = dict(enumerate(tune_by_block(estimator, data, chunk.regions, self.model.score_on)))

        def choose(index: int, training: Training) -> np.ndarray:
            if index not in chosen:
                chosen[index] = estimator.select(training, chunk.regions)
            return chosen[index]

        yield from self.fitted_batches(chunk, data, estimator.fit, choose)

    def fitted_batches(
        self,
        chunk: Chunk,
        data: ChunkData,
        make_fit: Callable[[Training, Regions], Fit],
        choose: Callable[[int, Training], np.ndarray],
    ) -> Iterator[Batch]:
        """``choose`` takes a fold's number and training set, and gives each region's value of the parameter."""
        folds = self.design.folds
        kept: dict[int, tuple[Training, np.ndarray]] = {}

        def outcomes(place: slice, regions: Regions) -> Iterator[FoldOutcome]:
            for index, fold in enumerate(folds):
                training, observed = kept.pop(index, (None, None))
                training = training or Training(data, fold.train)
                chosen = choose(index, training)[place]
                fit = make_fit(training, regions)
                prediction = fit.predict(fold.test, chosen)
                observed = training.held_out(fold.test) if observed is None else observed
                if place.stop < len(chunk.regions):
                    kept[index] = training, observed
                scale = training.scale(self.model.score_on, regions)
                yield FoldOutcome(fit, chosen, prediction, observed, scale)

        n_entries = BATCH_VALUES // max(len(fold.test) for fold in folds)
        for place, regions in chunk.regions.batches(n_entries, 1 + BATCH_VALUES // (1 + self.total_pairs)):
            yield Batch(chunk, regions, chunk.positions[place], outcomes(place, regions), data.unconverged)

    def scorer(self, regions: Regions, metrics: Collection[str]) -> Scorer:
        """For the observed analysis: it also gathers the influence of the groups of stimuli."""
        groups = self.design.rows.groups
        return Scorer(regions, self._pairs, metrics, [groups[fold.test] for fold in self.design.folds])

    def score(self, regions: Regions, folds: Iterable[FoldOutcome], metrics: Collection[str]) -> np.ndarray:
        """(n_metrics, n_regions) scores, and nothing else."""
        scorer = Scorer(regions, self._pairs, metrics)
        for fold in folds:
            scorer.add(fold.prediction, fold.observed, fold.scaling)
        return scorer.scores()
