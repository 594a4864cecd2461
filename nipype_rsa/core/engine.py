"""Fit, predict and score the regions of one chunk."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from nipype_rsa.core.chunks import Chunk, load_chunk
from nipype_rsa.core.design import FeatureDesign
from nipype_rsa.core.features import MEMO_BYTES, Features, FeatureTable
from nipype_rsa.core.limits import check_limit
from nipype_rsa.core.matching import Prediction
from nipype_rsa.core.model import FeatureModel
from nipype_rsa.core.pairs import n_pairs
from nipype_rsa.core.regions import Regions
from nipype_rsa.core.scaling import Scaling
from nipype_rsa.core.scoring import Scorer
from nipype_rsa.core.training import Sample, Training
from nipype_rsa.core.tuning import check_tunable, tune_by_block

# In float64 values. A chunk is tuned at once, and then predicted and scored in batches that stay in cache.
CHUNK_VALUES = 2**23
BATCH_VALUES = 2**21
CHUNK_ENTRIES = 2**19
# Fewer voxels than this would not repay the work done once per chunk.
MIN_CHUNK_VOXELS = 2048


class FoldOutcome(NamedTuple):
    """One fold of one batch of regions."""

    chosen: np.ndarray
    prediction: Prediction
    observed: np.ndarray
    scaling: Scaling


class Batch(NamedTuple):
    """Some regions of a chunk, their positions among all regions, and their folds, fitted as they are read."""

    regions: Regions
    positions: np.ndarray
    folds: Iterator[FoldOutcome]


class Engine:
    """A design and a model, checked against each other and ready for any patterns."""

    def __init__(self, design: FeatureDesign, model: FeatureModel) -> None:
        self.design = design
        self.model = model
        self.total_pairs = sum(n_pairs(len(fold.test)) for fold in design.folds)
        check_limit("within-fold pairs of trials", self.total_pairs, "Use more, smaller folds")
        if model.selector == "blocked":
            check_tunable(design, model)
        self.table = FeatureTable(design, model)
        self.estimator = model.estimator(model, self.table)
        self._rank = min(*self.table.values.shape, self.table.max_rank or design.n_trials)
        self._chunk_voxels = max(MIN_CHUNK_VOXELS, CHUNK_VALUES // (design.n_trials + len(design.folds) * self._rank))

    def chunks(self, regions: Regions, n_cores: int = 1) -> list[np.ndarray]:
        return regions.chunks(self._chunk_voxels, min(CHUNK_ENTRIES, 1 + len(regions.columns) // n_cores))

    def peak_bytes(self, regions: Regions) -> int:
        """About the most memory that one chunk takes, with the decompositions that chunks share."""
        design, largest = self.design, int(regions.sizes.max())
        n_features, n_rows = self.table.values.shape
        n_voxels = max(largest, min(self._chunk_voxels, regions.n_columns, len(regions.columns)))
        n_test = max(len(fold.test) for fold in design.folds)
        n_entries = max(largest, min(CHUNK_ENTRIES, len(regions.columns)))
        chunk = n_voxels * (3 * design.n_trials + self._rank * (4 + len(design.folds) * (len(regions) > 1)))
        tuning = 10 * n_entries + 150 * len(design.folds) * min(len(regions), n_voxels)
        batch = 3 * max(largest * n_test, min(BATCH_VALUES, n_entries * n_test)) + n_test**2
        pairs = 2 * min(len(regions) * self.total_pairs, BATCH_VALUES) + 8 * self.total_pairs
        bases = min(self.table.n_splits * n_rows * min(n_features, n_rows), MEMO_BYTES // 4)
        decomposing = 5 * n_features * design.n_trials + 4 * min(n_features, n_rows) ** 2
        return 8 * (chunk + tuning + batch + pairs + bases + decomposing)

    def load(self, patterns: Any, regions: Regions, positions: np.ndarray) -> Chunk:
        return load_chunk(patterns, regions, positions, [fold.train for fold in self.design.folds])

    def batches(self, chunk: Chunk, features: Features) -> Iterator[Batch]:
        """Tune the chunk's regions, and then give their predictions a batch at a time."""
        if not len(chunk.regions):
            return
        estimator, folds, sample = self.estimator, self.design.folds, Sample(chunk.values, features)
        blocked = self.model.selector == "blocked"
        chosen = dict(enumerate(tune_by_block(estimator, sample, chunk.regions))) if blocked else {}
        kept: dict[int, tuple[Training, np.ndarray]] = {}

        def outcomes(place: slice, regions: Regions) -> Iterator[FoldOutcome]:
            for index, fold in enumerate(folds):
                training, observed = kept.pop(index, (None, None))
                training = training or Training(sample, fold.train)
                if index not in chosen:
                    chosen[index] = estimator.select(training, chunk.regions)
                prediction = estimator.fit(training, regions).predict(fold.test, chosen[index][place])
                observed = training.held_out(fold.test) if observed is None else observed
                if place.stop < len(chunk.regions):
                    kept[index] = training, observed
                yield FoldOutcome(chosen[index][place], prediction, observed, training.scaling)

        max_entries = BATCH_VALUES // max(len(fold.test) for fold in folds)
        for place, regions in chunk.regions.batches(max_entries, 1 + BATCH_VALUES // (1 + self.total_pairs)):
            yield Batch(regions, chunk.positions[place], outcomes(place, regions))

    def scorer(self, regions: Regions, metrics: Collection[str]) -> Scorer:
        return Scorer(regions, self.total_pairs, metrics, self.model.score_on == "raw")

    def score(self, regions: Regions, folds: Iterable[FoldOutcome], metrics: Collection[str]) -> np.ndarray:
        """(n_metrics, n_regions) scores, and nothing else."""
        scorer = self.scorer(regions, metrics)
        for fold in folds:
            scorer.add(fold.prediction, fold.observed, fold.scaling)
        return scorer.scores()
