"""Labels of trials (blocks, runs, stimuli, conditions) as integer codes."""

import hashlib
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError, first_few

#: Stimuli are dealt into this many groups, whose scores show how much a result depends on the choice of stimuli.
N_STIMULUS_GROUPS = 20


class Labels(NamedTuple):
    """The sorted distinct labels, and each trial's position among them."""

    names: np.ndarray
    codes: np.ndarray

    @property
    def n_distinct(self) -> int:
        return len(self.names)

    @property
    def values(self) -> np.ndarray:
        return self.names[self.codes]

    @property
    def first_rows(self) -> np.ndarray:
        """The first trial with each label."""
        return np.unique(self.codes, return_index=True)[1]

    def rows(self) -> list[np.ndarray]:
        """The trials with each label."""
        return np.split(np.argsort(self.codes, kind="stable"), np.cumsum(np.bincount(self.codes))[:-1])


def as_labels(values: Any, n_trials: int, what: str) -> Labels:
    """Code one label per trial, refusing a wrong length or a missing label."""
    values = np.asarray(values)
    if values.shape != (n_trials,):
        raise InputError(f"{what} must have one label for each of {n_trials} trials; its shape is {values.shape}")
    if (missing := np.flatnonzero(pd.isna(values))).size:
        raise InputError(f"{what} has {missing.size} missing labels, the first in row {missing[0]}")
    if values.dtype == object and not all(isinstance(value, int | float) for value in values):
        values = values.astype(str)
    return Labels(*np.unique(values, return_inverse=True))


def in_order_seen(values: Any) -> Labels:
    """Code labels by first appearance, as runs are."""
    codes, names = pd.factorize(np.asarray(values))
    return Labels(np.asarray(names), codes)


def group_means(values: np.ndarray, labels: Labels) -> np.ndarray:
    """The mean of each label's trials: (n_voxels, n_trials) to (n_voxels, n_labels)."""
    sizes = np.bincount(labels.codes)
    ordered = values.take(np.argsort(labels.codes, kind="stable"), axis=1)
    return ordered if sizes.max() == 1 else np.add.reduceat(ordered, np.cumsum(sizes) - sizes, axis=1) / sizes


def equal_rows(matrix: np.ndarray) -> np.ndarray:
    """For each row, the first row that equals it."""
    first_with: dict[bytes, int] = {}
    digests = (hashlib.sha1((row + 0.0).tobytes()).digest() for row in matrix)
    return np.array([first_with.setdefault(digest, index) for index, digest in enumerate(digests)])


def find_region(region: Any, ids: Any, names: Any = None) -> int:
    """The place of the region that has this ID, or else this name."""
    for known in (ids, names):
        found = [] if known is None else [place for place, own in enumerate(known.tolist()) if own == region]
        if len(found) == 1 or (found and known is ids):
            return found[0]
        if found:
            raise KeyError(f"several regions are called {region!r}; choose by ID: {first_few(ids[found])}")
    raise KeyError(f"no region {region!r}; the regions are {first_few(ids if names is None else names)}")


def id_hashes(names: np.ndarray) -> np.ndarray:
    """A number for each ID that depends on its text alone, and so is the same for every participant."""
    return np.array([int.from_bytes(hashlib.sha256(str(name).encode()).digest()[:7]) for name in names.tolist()])


def stimulus_groups(stimuli: Labels) -> np.ndarray:
    """Each trial's group, below `N_STIMULUS_GROUPS`."""
    return (id_hashes(stimuli.names) % N_STIMULUS_GROUPS)[stimuli.codes]
