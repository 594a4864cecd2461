"""The pairs that a model RDM has, and the relabellings that keep to them. ``known`` is a symmetric (n, n) mask."""

from collections.abc import Sequence

import numpy as np

from nipype_rsa.core.labels import equal_rows

# Draws keep to the pairs only if this share of the conditions is in sets of this size, ...
_MOST, _FEW = 0.8, 4
# ... and if no more than this share of a model's variance lies between the sets, where no such draw would test it.
_MOST_HELD = 1 / 3


def strata_of_pairs(known: np.ndarray, matrices: np.ndarray) -> np.ndarray | None:
    """Sets of conditions that lack the same pairs, if there are missing pairs and those sets allow a good test.

    Pairs are often left out because they differ in kind, as those within and between categories do. Draws within these
    sets compare the very pairs that the score does.
    """
    if known.all():
        return None
    sets = _interchangeable(known)
    if np.mean(np.bincount(sets)[sets] >= _FEW) < _MOST:
        return None
    first, second = np.nonzero(known & ~np.eye(len(known), dtype=bool))
    blocks = np.unique(sets[first] * len(sets) + sets[second], return_inverse=True)[1]
    for values in matrices[:, first, second]:
        if (np.bincount(blocks, values) / np.bincount(blocks))[blocks].var() > _MOST_HELD * values.var():
            return None
    return sets


def keeps_pairs(known: np.ndarray, pools: Sequence[np.ndarray]) -> bool:
    """Whether every relabelling within these sets of conditions leaves the same pairs missing."""
    if known.all():
        return True
    sets = _interchangeable(known)
    return not any(np.ptp(sets[pool]) for pool in pools)


def _interchangeable(known: np.ndarray) -> np.ndarray:
    """A code that is equal for conditions which have pairs with the same others, whether or not with each other."""
    diagonal = np.eye(len(known), dtype=bool)
    paired, unpaired = equal_rows(known | diagonal), equal_rows(known & ~diagonal)
    return np.unique(np.where(np.bincount(paired)[paired] > 1, paired, unpaired), return_inverse=True)[1]
