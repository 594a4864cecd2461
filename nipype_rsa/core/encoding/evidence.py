"""A predicted RDM beside the observed one, small enough to look at."""

from typing import Any

import numpy as np
from scipy.spatial.distance import squareform

from nipype_rsa.core.encoding.engine import Engine
from nipype_rsa.core.encoding.training import ChunkData, Training
from nipype_rsa.core.numeric.angles import angular_distances
from nipype_rsa.core.numeric.pairs import by_pair
from nipype_rsa.core.rdm.rdms import RDMs
from nipype_rsa.core.regions.column_sets import Regions

_MAX_ROWS = 60


def predicted_and_observed(engine: Engine, patterns: Any, region: Regions, chosen: np.ndarray) -> RDMs:
    """One region's two RDMs over its largest fold, or over all rows if folds are pairs.

    ``chosen`` is the value of the estimator's parameter in each fold.
    """
    folds, chunk = engine.design.folds, engine.load(patterns, region, np.array([0]))
    largest = max((fold.test for fold in folds), key=len)
    rows = (largest if len(largest) > 2 else np.arange(engine.design.n_rows))[:_MAX_ROWS]
    data, voxels = ChunkData(chunk.values, engine.table.observed), chunk.regions.columns
    matrices = np.full((2, len(rows), len(rows)), np.nan)
    for fold, value in zip(folds, chosen, strict=True):
        if len(shown := np.intersect1d(fold.test, rows)) > 1:
            training, places = Training(data, fold.train), np.searchsorted(rows, shown)
            prediction = engine.estimator.fit(training, chunk.regions).predict(shown, np.array([value]))
            sides = prediction.values[prediction.rows], training.held_out(shown)[voxels]
            baseline = training.scaling.mean[voxels] if engine.model.score_on == "raw" else 0
            for matrix, z_scores in zip(matrices, sides, strict=True):
                in_own_units = z_scores.T * training.scaling.sd[voxels] + baseline
                distances = angular_distances(in_own_units, centre=True)
                matrix[np.ix_(places, places)] = squareform(distances, checks=False)
    vectors = np.array([by_pair(matrix) for matrix in matrices])
    return RDMs(vectors, engine.design.rows.units.values[rows], np.array(["predicted", "observed"]), "correlation")
