"""Representational connectivity: do regions share the geometry that the features predict in them?"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError
from nipype_rsa.core.limits import check_limit
from nipype_rsa.core.rdm.comparison import Comparison, Entries


class Connectivity(NamedTuple):
    """Region × region tables, with each region's ``rdm_correlation`` on the diagonal.

    ``predicted_observed`` correlates predicted RDMs (rows) with observed ones (columns). ``predicted`` is the predicted
    geometry that two regions share: the weaker of those two directions, or 0 if their signs differ.
    """

    predicted: pd.DataFrame
    predicted_observed: pd.DataFrame


def rdm_connectivity(result: Any, method: str = "spearman") -> Connectivity:
    """Look for each region's predicted RDM in every region's held-out patterns, by ``"spearman"`` or ``"pearson"``.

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
    directed = predicted @ observed.T
    # Even a fit to noise predicts the features' own geometry, so predictions are alike whatever the regions hold, and
    # they match any region that has a code. Only a region's observations can show that it has one, so both must agree.
    shared = np.clip(0, np.minimum(directed, directed.T), np.maximum(directed, directed.T))
    return Connectivity(*(pd.DataFrame(table, regions, regions) for table in (shared, directed)))
