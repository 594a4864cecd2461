"""What is kept from each fold of feature RSA. To keep something new, write a `Collector`."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np
import pandas as pd

from nipype_rsa.core.design.feature_design import Design
from nipype_rsa.core.encoding.engine import Batch, FoldOutcome
from nipype_rsa.core.encoding.estimators.base import Estimator
from nipype_rsa.core.labels import N_STIMULUS_GROUPS
from nipype_rsa.core.numeric.pairs import all_pairs, n_pairs, pair_position
from nipype_rsa.core.options.metrics import MATCHING_METRICS, METRICS
from nipype_rsa.core.options.model import FeatureModel
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.core.results import Result
from nipype_rsa.core.retained import Predictions, RDMVectors
from nipype_rsa.core.scoring.matching import Matches
from nipype_rsa.core.scoring.scorer import Scorer


class Collector(ABC):
    """Sees every fold of every batch of regions once. Batches come from several threads, and never share a region."""

    def add_fold(self, batch: Batch, number: int, fold: FoldOutcome, matches: Matches) -> None:  # noqa: B027
        """Called with each fold's fit, its predictions and its own matching metrics."""

    def end_batch(self, batch: Batch, scorer: Scorer) -> None:  # noqa: B027
        """Called once the scorer has all the folds of a batch."""

    @abstractmethod
    def add_to(self, result: Result) -> None:
        """Put what was kept into the result."""


class FoldTable(Collector):
    """Each fold's tuning choice and matching metrics, and the estimator's diagnostics that follow from those."""

    def __init__(self, design: Design, estimator: Estimator, regions: Regions) -> None:
        self._names, self._estimator, self._ids = [fold.name for fold in design.folds], estimator, regions.ids
        self._chosen, self._sizes = np.full((2, len(self._names), len(regions)), np.nan)
        self._metrics = np.full((len(regions), len(self._names), len(MATCHING_METRICS)), np.nan)

    def add_fold(self, batch: Batch, number: int, fold: FoldOutcome, matches: Matches) -> None:
        self._chosen[number, batch.positions] = fold.chosen
        self._sizes[number, batch.positions] = fold.prediction.size
        self._metrics[batch.positions, number] = matches.means()

    def diagnostics(self) -> dict[str, np.ndarray]:
        """Columns for the table of scores."""
        fitted = ~np.isnan(self._chosen[0])
        columns = self._estimator.diagnostics(self._chosen, self._sizes)
        return {name: np.where(fitted, values, np.nan) for name, values in columns.items()}

    def add_to(self, result: Result) -> None:
        columns = {
            "region": np.repeat(self._ids, len(self._names)),
            "fold": np.tile(self._names, len(self._ids)),
            self._estimator.parameter: self._chosen.T.ravel(),
        }
        columns |= {name: self._metrics[:, :, place].ravel() for place, name in enumerate(MATCHING_METRICS)}
        result.folds = pd.DataFrame(columns, copy=False)


class Influence(Collector):
    """How far each group of stimuli moved each score."""

    def __init__(self, regions: Regions) -> None:
        self._by_metric = {name: np.full((len(regions), N_STIMULUS_GROUPS), np.nan, np.float32) for name in METRICS}

    def end_batch(self, batch: Batch, scorer: Scorer) -> None:
        for name, values in scorer.influence().items():
            self._by_metric[name][batch.positions] = values

    def add_to(self, result: Result) -> None:
        result.influence = self._by_metric


class _TestedRows:
    """All folds' test rows, in the order of the design's rows."""

    def __init__(self, design: Design) -> None:
        tested = np.concatenate([fold.test for fold in design.folds])
        sizes = [len(fold.test) for fold in design.folds]
        order = np.argsort(tested, kind="stable")
        self.rows = tested[order]
        self.folds = np.repeat([fold.name for fold in design.folds], sizes)[order]
        #: Where each fold's test rows are among all.
        self.places = np.split(np.argsort(order), np.cumsum(sizes)[:-1])
        self.described = {name: values[self.rows] for name, values in design.rows.describe().items()}


class KeptPredictions(Collector):
    """The out-of-fold predictions and observations, in the patterns' own units."""

    def __init__(self, design: Design, regions: Regions) -> None:
        self._tested = tested = _TestedRows(design)
        n_entries = len(regions.columns)
        self._kept = Predictions(
            regions=regions.ids,
            trials=tested.rows,
            folds=tested.folds,
            starts=regions.starts,
            voxels=np.full(n_entries, -1),
            predicted=np.full((len(tested.rows), n_entries), np.nan),
            observed=np.full((len(tested.rows), n_entries), np.nan),
            training_means=np.full((len(design.folds), n_entries), np.nan),
        )

    def add_fold(self, batch: Batch, number: int, fold: FoldOutcome, matches: Matches) -> None:
        kept, regions, places = self._kept, batch.regions, self._tested.places[number]
        voxels = regions.columns
        shifts = kept.starts[batch.positions] - regions.starts[:-1]
        columns = np.repeat(shifts, regions.sizes) + np.arange(len(voxels))
        scaling = fold.fit.training.scaling
        mean, sd = scaling.mean[voxels], scaling.sd[voxels]
        kept.voxels[columns] = batch.chunk.voxels[voxels]
        kept.training_means[number, columns] = mean
        kept.predicted[np.ix_(places, columns)] = fold.prediction.values[fold.prediction.rows].T * sd + mean
        kept.observed[np.ix_(places, columns)] = batch.chunk.values[np.ix_(voxels, kept.trials[places])].T

    def add_to(self, result: Result) -> None:
        result.predictions = replace(self._kept, **self._tested.described)


class KeptDistances(Collector):
    """The predicted and observed distances within each fold, as they were scored."""

    def __init__(self, design: Design, regions: Regions) -> None:
        self._tested = tested = _TestedRows(design)
        n_rows = len(tested.rows)
        predicted, observed = np.full((2, len(regions), n_pairs(n_rows)), np.nan)
        self._kept = RDMVectors(regions.ids, tested.rows, tested.folds, predicted, observed)
        first, second = np.concatenate([places[all_pairs(len(places))] for places in tested.places], axis=1)
        self._pairs = pair_position(first, second, n_rows)

    def end_batch(self, batch: Batch, scorer: Scorer) -> None:
        cells = np.ix_(batch.positions, self._pairs)
        self._kept.predicted[cells] = scorer.distances[:, 0]
        self._kept.observed[cells] = scorer.distances[:, 1]

    def add_to(self, result: Result) -> None:
        result.rdm_vectors = replace(self._kept, **self._tested.described)


def asked_collectors(design: Design, model: FeatureModel, regions: Regions) -> list[Collector]:
    """The influence of stimuli, and what the model's options ask for."""
    collectors: list[Collector] = [Influence(regions)]
    if model.return_predictions:
        collectors.append(KeptPredictions(design, regions))
    if model.return_rdm_vectors:
        collectors.append(KeptDistances(design, regions))
    return collectors


def retained_bytes(design: Design, model: FeatureModel, regions: Regions) -> int:
    """The size of the predictions and RDMs that the model asks to keep."""
    n_rows, n_values = sum(len(fold.test) for fold in design.folds), 0
    if model.return_predictions:
        n_values += (2 * n_rows + len(design.folds)) * len(regions.columns)
    if model.return_rdm_vectors:
        n_values += 2 * n_pairs(n_rows) * len(regions)
    return 8 * n_values
