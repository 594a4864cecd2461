"""Out-of-fold predictions and RDMs, kept so that users can score them in their own way."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nipype_rsa.core.chunks import Chunk
from nipype_rsa.core.design import FeatureDesign
from nipype_rsa.core.engine import Batch, FoldOutcome
from nipype_rsa.core.errors import first_few
from nipype_rsa.core.model import FeatureModel
from nipype_rsa.core.pairs import all_pairs, n_pairs, pair_position
from nipype_rsa.core.regions import Regions


class RegionPredictions(NamedTuple):
    """One region's (n_rows, n_voxels) patterns, in their own units, and the columns that its voxels are.

    ``baseline`` is the training mean pattern of each row's fold: subtract it from both for centred scoring.
    """

    predicted: np.ndarray
    observed: np.ndarray
    baseline: np.ndarray
    voxels: np.ndarray


@dataclass(frozen=True, eq=False)
class Predictions:
    """Out-of-fold predictions. ``predictions[region]`` gives one region's `RegionPredictions`.

    Row ``i`` is trial ``trials[i]``, as tested in fold ``folds[i]``. Rows are in trial order. ``stimuli``, ``runs``
    and ``onsets`` say what each row is, where that is known. A mean of several trials has the run "" and the onset NaN,
    unless its trials agree.
    """

    regions: np.ndarray
    trials: np.ndarray
    folds: np.ndarray
    #: Region ``r`` owns columns ``starts[r]:starts[r + 1]`` of the arrays below. A dropped voxel is -1.
    starts: np.ndarray
    voxels: np.ndarray
    predicted: np.ndarray
    observed: np.ndarray
    #: A row for each fold, in sorted order.
    training_means: np.ndarray
    stimuli: np.ndarray | None = None
    runs: np.ndarray | None = None
    onsets: np.ndarray | None = None

    def __getitem__(self, region: Any) -> RegionPredictions:
        if not (found := np.flatnonzero(self.regions == region)).size:
            raise KeyError(f"no region {region!r}; the regions are {first_few(self.regions)}")
        columns = np.arange(self.starts[found[0]], self.starts[found[0] + 1])
        columns = columns[self.voxels[columns] >= 0]
        baseline = self.training_means[:, columns][np.unique(self.folds, return_inverse=True)[1]]
        return RegionPredictions(self.predicted[:, columns], self.observed[:, columns], baseline, self.voxels[columns])


@dataclass(frozen=True, eq=False)
class RDMVectors:
    """(n_regions, n_pairs) correlation distances between the rows, in ``pdist`` order; NaN across folds.

    Rows are described as in `Predictions`.
    """

    regions: np.ndarray
    trials: np.ndarray
    folds: np.ndarray
    predicted: np.ndarray
    observed: np.ndarray
    stimuli: np.ndarray | None = None
    runs: np.ndarray | None = None
    onsets: np.ndarray | None = None


def retained_bytes(design: FeatureDesign, model: FeatureModel, regions: Regions) -> int:
    """The size of what the model asks to keep."""
    n_rows = sum(len(fold.test) for fold in design.folds)
    values = model.return_predictions * (2 * n_rows + len(design.folds)) * len(regions.columns)
    return 8 * (values + model.return_rdm_vectors * 2 * n_pairs(n_rows) * len(regions))


class Retainer:
    """Fills in what the model asks to keep, as batches are scored."""

    def __init__(self, design: FeatureDesign, model: FeatureModel, regions: Regions) -> None:
        trials = np.concatenate([fold.test for fold in design.folds])
        sizes = [len(fold.test) for fold in design.folds]
        folds = np.repeat([fold.name for fold in design.folds], sizes)
        order = np.argsort(trials, kind="stable")
        self._fold_rows = np.split(np.argsort(order), np.cumsum(sizes)[:-1])
        shared = regions.ids, trials[order], folds[order]
        shown = {
            "stimuli": design.stimuli and design.stimuli.values[trials[order]],
            "runs": design.runs.values[trials[order]],
        }
        n, n_entries = len(trials), len(regions.columns)
        self.predictions: Predictions | None = None
        self.rdm_vectors: RDMVectors | None = None
        if model.return_predictions:
            empty = (np.full((rows, n_entries), np.nan) for rows in (n, n, len(sizes)))
            self.predictions = Predictions(*shared, regions.starts, np.full(n_entries, -1), *empty, **shown)
        if model.return_rdm_vectors:
            self.rdm_vectors = RDMVectors(*shared, *np.full((2, len(regions), n_pairs(n)), np.nan), **shown)
            i, j = np.concatenate([rows[all_pairs(len(rows))] for rows in self._fold_rows], axis=1)
            self._pairs = pair_position(i, j, n)

    def keep_fold(self, chunk: Chunk, batch: Batch, index: int, fold: FoldOutcome) -> None:
        if (kept := self.predictions) is None:
            return
        regions, voxels = batch.regions, batch.regions.columns
        columns = np.repeat(kept.starts[batch.positions] - regions.starts[:-1], regions.sizes) + np.arange(len(voxels))
        mean, sd, cells = fold.scaling.mean[voxels], fold.scaling.sd[voxels], np.ix_(self._fold_rows[index], columns)
        kept.voxels[columns] = chunk.voxels[voxels]
        kept.training_means[index, columns] = mean
        kept.predicted[cells] = fold.prediction.values[fold.prediction.rows].T * sd + mean
        kept.observed[cells] = chunk.values[np.ix_(voxels, kept.trials[self._fold_rows[index]])].T

    def keep_distances(self, batch: Batch, distances: np.ndarray) -> None:
        if self.rdm_vectors is not None:
            cells = np.ix_(batch.positions, self._pairs)
            self.rdm_vectors.predicted[cells], self.rdm_vectors.observed[cells] = distances[:, 0], distances[:, 1]
