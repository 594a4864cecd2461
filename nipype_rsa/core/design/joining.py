"""Giving each trial its row of a DataFrame of features. A wrong pairing would pass for a null result."""

from typing import Any

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError, count, first_few
from nipype_rsa.core.labels import Labels
from nipype_rsa.core.limits import check_limit

_ID_COLUMNS = ("stimulus", "stimuli", "stim_file", "trial_type", "id", "item", "unnamed: 0")
_BY_POSITION = "If its rows are the trials, in order, give features.reset_index(drop=True)"


def is_indexed_by_id(features: Any) -> bool:
    """Whether this is a DataFrame whose rows each have a name of their own, and not a number."""
    if not isinstance(features, pd.DataFrame):
        return False
    return features.index.is_unique and (features.index.name is not None or features.index.dtype.kind not in "iu")


def rows_for_trials(features: pd.DataFrame, stimuli: Labels) -> pd.DataFrame:
    """A row for each trial: by ID if the index names stimuli, and as they stand if it only numbers the trials."""
    features = _indexed_by_id_column(features, stimuli)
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


def in_order_of(features: pd.DataFrame, labels: Any) -> pd.DataFrame | None:
    """The rows in the order of a Series that has the same index, or None if these labels are no such Series."""
    if not isinstance(labels, pd.Series) or len(labels) != len(features) or not labels.index.is_unique:
        return None
    return features.loc[labels.index] if labels.index.isin(features.index).all() else None


def _indexed_by_id_column(features: pd.DataFrame, stimuli: Labels) -> pd.DataFrame:
    """A table that was read without ``index_col`` has its IDs in a column."""
    for name in () if is_indexed_by_id(features) else features.columns:
        if str(name).casefold() in _ID_COLUMNS and _as_text(stimuli.names).isin(_as_text(features[name])).all():
            return features.set_index(name)
    return features


def _as_text(labels: pd.Index | pd.Series | np.ndarray) -> pd.Index:
    """So that 7, 7.0 and "7" are one ID."""
    return pd.Index([str(int(label) if isinstance(label, float) and label.is_integer() else label) for label in labels])
