"""Model RDMs that are made from features."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist, squareform

from nipype_rsa.core.errors import AnalysisWarning, InputError, count, first_few
from nipype_rsa.core.limits import check_limit
from nipype_rsa.core.numeric.angles import angular_distances
from nipype_rsa.core.options.steps import PLAIN_DISTANCES

_WAY_OUT = "use the euclidean distance"
# A correlation over no more values than this loses half or more of what they say.
_FEW_COLUMNS = 4


class FeatureRDM(NamedTuple):
    table: pd.DataFrame
    notes: list[str]


def model_rdm(features: pd.DataFrame, metric: str | None = None) -> pd.DataFrame:
    """A square table of distances from a table of features with a row for each condition.

    ``metric`` is ``"correlation"``, ``"cosine"`` or ``"euclidean"`` (squared, and divided by the number of features).
    The default is correlation, or euclidean for one or two columns. A metric that could give only 0 and 2 is refused.
    """
    table, notes = feature_rdm(features, metric)
    for note in notes:
        warnings.warn(note, AnalysisWarning, stacklevel=2)
    return table


def feature_rdm(features: pd.DataFrame, metric: str | None) -> FeatureRDM:
    """`model_rdm`, with what its user should be told."""
    if metric is not None and metric not in PLAIN_DISTANCES:
        raise InputError(f"metric must be one of {', '.join(PLAIN_DISTANCES)}; got {metric!r}")
    check_limit("conditions in an RDM", len(features))
    values, notes = features.to_numpy(dtype=np.float64), []
    # Their distances would be NaN, and so pass for pairs that were left out on purpose.
    if (is_unknown := ~np.isfinite(values).all(axis=1)).any():
        raise InputError(f"the features of {first_few(features.index[is_unknown])} are missing, NaN or infinite")
    n_columns = values.shape[1]
    if metric is None and n_columns <= 2:
        metric = "euclidean"
        notes.append(f"The distance is euclidean, as a correlation over {count(n_columns, 'feature')} says nothing.")
    if metric == "euclidean":
        distances = pdist(values, "sqeuclidean") / n_columns
    else:
        distances = _angles(values, features.index, metric or "correlation")
        if metric != "cosine" and 2 < n_columns <= _FEW_COLUMNS:
            notes.append(
                f"The correlation distance over only {n_columns} features ignores each stimulus's mean and spread, "
                f"which are much of what they say. For ratings, {_WAY_OUT}."
            )
    return FeatureRDM(pd.DataFrame(squareform(distances, checks=False), features.index, features.index), notes)


def _angles(values: np.ndarray, names: pd.Index, metric: str) -> np.ndarray:
    """Correlation or cosine distances, unless they are undefined or say no more than a sign."""
    centre, n_columns = metric == "correlation", values.shape[1]
    if centre and n_columns == 1:
        raise InputError(f"the correlation distance is undefined over 1 column of features; {_WAY_OUT}")
    distances = angular_distances(values, centre)
    is_narrow = n_columns <= (2 if centre else 1)
    if (is_narrow or len(values) > 2) and _are_only_signs(distances, values):
        cause = (
            f"over {count(n_columns, 'column')} of features" if is_narrow else "between rows that lie along one line"
        )
        raise InputError(f"the {metric} distance {cause} can be only 0 or 2; {_WAY_OUT}")
    if np.isnan(distances).any():
        flat = np.isnan(squareform(distances, checks=False)).sum(axis=1) == len(values) - 1
        raise InputError(
            f"the {metric} distance is undefined for {first_few(names[flat])}, whose features are all "
            f"{'equal' if centre else '0'}; {_WAY_OUT}"
        )
    return distances


def _are_only_signs(distances: np.ndarray, values: np.ndarray) -> bool:
    """Whether all distances are 0 or 2, up to the rounding of a saved table, though the rows are not of two kinds."""
    defined = distances[~np.isnan(distances)]
    if not len(defined) or (np.minimum(defined, 2 - defined) > 1e-6).any():
        return False
    return defined.max() < 1 or len(np.unique(values, axis=0)) > 2
