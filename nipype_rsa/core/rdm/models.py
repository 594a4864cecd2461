"""Model RDMs, always aligned by label."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist, squareform

from nipype_rsa.core.errors import InputError, count, first_few
from nipype_rsa.core.limits import check_limit
from nipype_rsa.core.numeric.angles import angular_distances
from nipype_rsa.core.numeric.similarity import symmetric_matrix
from nipype_rsa.core.options.steps import PLAIN_DISTANCES


def model_rdm(features: pd.DataFrame, metric: str = "correlation") -> pd.DataFrame:
    """A square table of distances from a table of features with a row for each condition.

    ``metric`` is ``"correlation"``, ``"cosine"`` or ``"euclidean"`` (squared, and divided by the number of features).
    """
    if metric not in PLAIN_DISTANCES:
        raise InputError(f"metric must be one of {', '.join(PLAIN_DISTANCES)}; got {metric!r}")
    check_limit("conditions in an RDM", len(features))
    values = features.to_numpy(dtype=np.float64)
    if metric == "euclidean":
        return pd.DataFrame(squareform(pdist(values, "sqeuclidean")) / values.shape[1], features.index, features.index)
    flat = np.ptp(values, axis=1) == 0 if metric == "correlation" else ~values.any(axis=1)
    if flat.any():
        raise InputError(
            f"the {metric} distance is undefined for {first_few(features.index[flat])}, whose features are all "
            f"{'equal' if metric == 'correlation' else '0'}; use the euclidean distance"
        )
    distances = angular_distances(values, centre=metric == "correlation")
    return pd.DataFrame(squareform(distances, checks=False), features.index, features.index)


def aligned_model(name: str, table: Any, conditions: np.ndarray) -> np.ndarray:
    """A model's (n_conditions, n_conditions) distances, in the order of these conditions."""
    what = f"the model RDM {name}"
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"{what} must be a DataFrame with the conditions as its index and columns")
    if table.shape[0] != table.shape[1]:
        raise InputError(f"{what} is not square: it has {table.shape[0]} rows and {table.shape[1]} columns")
    positions = []
    for axis, labels in (("rows", table.index), ("columns", table.columns)):
        if labels.has_duplicates:
            raise InputError(f"{what} has these labels twice in its {axis}: {first_few(labels[labels.duplicated()])}")
        # A table read from text has text for its header, whatever its index is.
        found = labels.get_indexer(conditions)
        found = found if (found >= 0).all() else labels.astype(str).get_indexer(conditions.astype(str))
        if (missing := conditions[found < 0]).size:
            raise InputError(f"{what} lacks {count(len(missing), 'condition')} in its {axis}: {first_few(missing)}")
        positions.append(found)
    matrix = symmetric_matrix(table.iloc[positions[0], positions[1]], what)
    diagonal = matrix.diagonal().copy()
    np.fill_diagonal(matrix, 0)
    if not np.isfinite(matrix).all():
        first, second = conditions[np.argwhere(~np.isfinite(matrix))[0]]
        raise InputError(f"{what} has no distance between {first} and {second}")
    if (diagonal > 0).all() and (diagonal >= matrix.max(axis=1)).all():
        raise InputError(f"{what} is largest on its diagonal, so it holds similarities; give distances")
    return matrix
