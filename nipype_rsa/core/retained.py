"""Out-of-fold predictions and RDMs, kept so that users can score them in their own way."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nipype_rsa.core.labels import find_region


class RegionPredictions(NamedTuple):
    """One region's (n_rows, n_voxels) patterns, in their own units, and the columns that its voxels are.

    ``baseline`` is the training mean pattern of each row's fold: subtract it from both for centred scoring.
    Standardised scoring then divides both by each voxel's sd over the fold's training rows.
    """

    predicted: np.ndarray
    observed: np.ndarray
    baseline: np.ndarray
    voxels: np.ndarray


@dataclass(frozen=True, eq=False)
class Predictions:
    """Out-of-fold predictions. ``predictions[region]``, by ID or name, gives one region's `RegionPredictions`.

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
    region_names: np.ndarray | None = None

    def __getitem__(self, region: Any) -> RegionPredictions:
        place = find_region(region, self.regions, self.region_names)
        columns = np.arange(self.starts[place], self.starts[place + 1])
        columns = columns[self.voxels[columns] >= 0]
        baseline = self.training_means[:, columns][np.unique(self.folds, return_inverse=True)[1]]
        return RegionPredictions(self.predicted[:, columns], self.observed[:, columns], baseline, self.voxels[columns])


@dataclass(frozen=True, eq=False)
class RDMVectors:
    """(n_regions, n_pairs) correlation distances between the rows, in ``pdist`` order.

    They follow ``score_on`` and ``rdm_centering``, and are NaN across folds and for other pairs that do not count.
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
    region_names: np.ndarray | None = None
