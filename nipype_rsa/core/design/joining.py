"""Giving each trial its row of a DataFrame of features. A wrong pairing would pass for a null result."""

from typing import Any

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError, count, first_few
from nipype_rsa.core.labels import Labels
from nipype_rsa.core.limits import check_limit

_BY_POSITION = "If its rows are the trials, in order, give features.reset_index(drop=True)"


def is_indexed_by_id(features: Any) -> bool:
    """Whether this is a DataFrame whose rows each have a name of their own, and not a number."""
    if not isinstance(features, pd.DataFrame):
        return False
    return features.index.is_unique and (features.index.name is not None or features.index.dtype.kind not in "iu")


def rows_for_trials(features: pd.DataFrame, stimuli: Labels) -> pd.DataFrame:
    """A row for each trial: by ID if the index names stimuli, and as they stand if it only numbers the trials."""
    index, n_trials = features.index, len(stimuli.codes)
    if len(index) == n_trials and index.name is None and index.equals(pd.RangeIndex(n_trials)):
        return features
    ids, shown = _as_text(index), _as_text(stimuli.names)
    if len(ids) == n_trials and (ids == shown[stimuli.codes]).all():
        return features
    missing = shown.difference(ids, sort=False)
    may_number_trials = len(index) == n_trials and index.name is None and index.dtype.kind in "iu"
    if may_number_trials and len(missing):
        return features
    if len(missing):
        raise InputError(
            f"the index of features lacks {count(len(missing), 'stimulus', 'stimuli')}: {first_few(missing)}; "
            f"it has {first_few(ids, 3)}. {_BY_POSITION}"
        )
    if may_number_trials:
        raise InputError(
            "the index of features could number either the stimuli or the trials. If it is the stimuli, give "
            f"features.rename_axis('stimulus'). {_BY_POSITION}"
        )
    if ids.has_duplicates:
        raise InputError(
            f"the index of features repeats {first_few(ids[ids.duplicated()].unique())}, out of the trials' order"
        )
    check_limit("values in the feature matrix", n_trials * features.shape[1])
    return features.iloc[ids.get_indexer(shown)[stimuli.codes]]


def _as_text(labels: pd.Index | np.ndarray) -> pd.Index:
    """So that 7, 7.0 and "7" are one ID."""
    return pd.Index([str(int(label) if isinstance(label, float) and label.is_integer() else label) for label in labels])
