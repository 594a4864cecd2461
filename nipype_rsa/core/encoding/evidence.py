"""A predicted RDM beside the observed one, small enough to look at."""

from typing import Any

import numpy as np
from scipy.spatial.distance import squareform

from nipype_rsa.core.encoding.engine import Engine
from nipype_rsa.core.encoding.training import ChunkData, Training
from nipype_rsa.core.numeric.pairs import by_pair, n_pairs
from nipype_rsa.core.rdm.rdms import RDMs
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.core.scoring.matching import match

_MAX_ROWS = 60


def predicted_and_observed(engine: Engine, patterns: Any, region: Regions, chosen: np.ndarray) -> RDMs:
    """One region's two RDMs over its largest fold, or over all rows if folds are pairs, as they were scored.

    ``chosen`` is the value of the estimator's parameter in each fold.
    """
    folds, chunk = engine.design.folds, engine.load(patterns, region, np.array([0]))
    largest = max((fold.test for fold in folds), key=len)
    rows = (largest if len(largest) > 2 else np.arange(engine.design.n_rows))[:_MAX_ROWS]
    data, model = ChunkData(chunk.values, engine.table.observed), engine.model
    matrices = np.full((2, len(rows), len(rows)), np.nan)
    for fold, value in zip(folds, chosen, strict=True):
        shown, in_fold, places = np.intersect1d(fold.test, rows, return_indices=True)
        if len(shown) > 1:
            training = Training(data, fold.train)
            # The whole fold, as centring its RDM takes the rows that are not shown too.
            prediction = engine.estimator.fit(training, chunk.regions).predict(fold.test, np.array([value]))
            compared = training.scale(model.score_on, chunk.regions).compared(prediction, training.held_out(fold.test))
            distances = np.empty((1, 2, n_pairs(len(fold.test))))
            match(compared, ranked=False, distances=distances, centering=model.rdm_centering)
            for matrix, side in zip(matrices, distances[0], strict=True):
                matrix[np.ix_(places, places)] = squareform(side, checks=False)[np.ix_(in_fold, in_fold)]
    vectors = np.array([by_pair(matrix) for matrix in matrices])
    return RDMs(vectors, engine.design.rows.units.values[rows], np.array(["predicted", "observed"]), "correlation")
