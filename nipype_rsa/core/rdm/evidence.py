"""A predicted RDM beside the observed one, small enough to look at."""

from typing import Any

import numpy as np
from scipy.spatial.distance import squareform

from nipype_rsa.core.engine import Engine
from nipype_rsa.core.rdm.rdms import RDMs
from nipype_rsa.core.regions import Regions

_MAX_ROWS = 60


def predicted_and_observed(engine: Engine, patterns: Any, region: Regions) -> RDMs:
    """One region's two RDMs over its first fold, or over all rows if folds are pairs."""
    folds, chunk = engine.design.folds, engine.load(patterns, region, np.array([0]))
    by_pairs = all(len(fold.test) <= 2 for fold in folds)
    rows = (np.arange(engine.design.n_trials) if by_pairs else max((fold.test for fold in folds), key=len))[:_MAX_ROWS]
    matrices = np.full((2, len(rows), len(rows)), np.nan)
    for batch in engine.batches(chunk, engine.table.observed):
        for fold, outcome in zip(folds, batch.folds, strict=True):
            if (shown := np.isin(fold.test, rows)).sum() > 1:
                voxels, places = batch.regions.columns, np.searchsorted(rows, fold.test[shown])
                baseline = outcome.scaling.mean[voxels] * (engine.model.score_on == "raw")
                sides = outcome.prediction.values[outcome.prediction.rows], outcome.observed[voxels]
                for matrix, z_scores in zip(matrices, sides, strict=True):
                    with np.errstate(invalid="ignore", divide="ignore"):
                        matrix[np.ix_(places, places)] = 1 - np.corrcoef(
                            z_scores.T[shown] * outcome.scaling.sd[voxels] + baseline
                        )
    vectors = np.array([squareform(matrix, checks=False) for matrix in matrices])
    return RDMs(vectors, engine.design.units.values[rows], np.array(["predicted", "observed"]), "correlation")
