"""Fit, predict and score the regions of one chunk."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from nipype_rsa.core.chunks import Chunk, load_chunk
from nipype_rsa.core.design import FeatureDesign
from nipype_rsa.core.estimators import ESTIMATORS
from nipype_rsa.core.features import Features, FeatureTable
from nipype_rsa.core.limits import check_limit
from nipype_rsa.core.matching import Prediction
from nipype_rsa.core.metrics import Scorer, n_pairs
from nipype_rsa.core.model import FeatureModel
from nipype_rsa.core.regions import Regions
from nipype_rsa.core.scaling import Scaling
from nipype_rsa.core.training import Training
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
        self.estimator = ESTIMATORS[model.method](model, self.table)

    @property
    def values_per_voxel(self) -> int:
        """How many numbers a chunk holds for each of its voxels."""
        rank = min(*self.table.values.shape, self.estimator.max_rank or self.design.n_trials)
        return self.design.n_trials + len(self.design.folds) * rank

    def chunks(self, regions: Regions) -> list[np.ndarray]:
        return regions.chunks(max(MIN_CHUNK_VOXELS, CHUNK_VALUES // self.values_per_voxel), CHUNK_ENTRIES)

    def load(self, patterns: Any, regions: Regions, positions: np.ndarray) -> Chunk:
        return load_chunk(patterns, regions, positions, [fold.train for fold in self.design.folds])

    def batches(self, chunk: Chunk, features: Features) -> Iterator[Batch]:
        """Tune the chunk's regions, and then give their predictions a batch at a time."""
        if not len(chunk.regions):
            return
        estimator, folds = self.estimator, self.design.folds
        blocked = self.model.selector == "blocked"
        chosen = dict(enumerate(tune_by_block(estimator, chunk.values, features, chunk.regions))) if blocked else {}
        kept: dict[int, tuple[Training, np.ndarray]] = {}

        def outcomes(place: slice, regions: Regions) -> Iterator[FoldOutcome]:
            for index, fold in enumerate(folds):
                training, observed = kept.pop(index, (None, None))
                training = training or Training(chunk.values, features, fold.train, estimator.max_rank)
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

    def scorer(self, regions: Regions, metrics: Collection[str], keep_distances: bool = False) -> Scorer:
        return Scorer(regions, self.total_pairs, metrics, self.model.score_on == "raw", keep_distances)

    def score(self, regions: Regions, folds: Iterable[FoldOutcome], metrics: Collection[str]) -> np.ndarray:
        """(n_metrics, n_regions) scores, and nothing else."""
        scorer = self.scorer(regions, metrics)
        for fold in folds:
            scorer.add(fold.prediction, fold.observed, fold.scaling)
        return np.array(list(scorer.scores().values()))
