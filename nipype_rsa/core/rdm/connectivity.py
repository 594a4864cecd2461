"""Representational connectivity: do regions share the geometry that the features predict in them?"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError
from nipype_rsa.core.limits import check_limit
from nipype_rsa.core.rdm.comparison import Comparison, Entries


class Connectivity(NamedTuple):
    """Region × region correlations of predicted RDMs, and of predicted (rows) with observed (columns) RDMs."""

    predicted: pd.DataFrame
    predicted_observed: pd.DataFrame


def rdm_connectivity(result: Any, method: str = "spearman") -> Connectivity:
    """Correlate the regions' RDMs over all within-fold pairs, by ``"spearman"`` or ``"pearson"``.

    ``result`` comes from a model with ``return_rdm_vectors=True``, or is its ``rdm_vectors``.
    """
    kept = getattr(result, "rdm_vectors", result)
    if kept is None:
        raise InputError("the result holds no RDM vectors; use FeatureModel(return_rdm_vectors=True)")
    if method not in ("spearman", "pearson"):
        raise InputError(f"method must be spearman or pearson; got {method!r}")
    check_limit("regions in a connectivity matrix", len(kept.regions))
    scored = ~np.isnan(kept.predicted).all(axis=1)
    entries = Entries.where(~np.isnan(kept.predicted[scored]).any(axis=0))
    if len(entries.pairs) < 3 or not scored.any():
        raise InputError("connectivity needs at least three within-fold pairs that all scored regions have")
    comparison = Comparison(method, entries)
    predicted, observed = (comparison.neural(comparison.compared(side)) for side in (kept.predicted, kept.observed))
    regions = pd.Index(kept.regions, name="region")
    return Connectivity(*(pd.DataFrame(predicted @ other.T, regions, regions) for other in (predicted, observed)))
