"""Noise ceilings across participants, as rsatoolbox defines them."""

from collections.abc import Sequence

import numpy as np

from nipype_rsa.core.errors import InputError
from nipype_rsa.core.numeric.pairs import all_pairs, pair_position
from nipype_rsa.core.numeric.ranks import centred_ranks
from nipype_rsa.core.rdm.comparison import Comparison, Entries
from nipype_rsa.core.rdm.rdms import RDMs


def noise_ceiling(vectors: np.ndarray, method: str = "spearman") -> tuple[float, float]:
    """The lower and upper bound for (n_participants, n_pairs) RDM vectors, over the pairs that all of them have.

    Each is the mean similarity of a participant's RDM to the pooled RDM: of the others, and of everyone.
    """
    comparison = Comparison(method, Entries.where(~np.isnan(vectors).any(axis=0)))
    vectors = comparison.compared(vectors)
    if len(vectors) < 2 or vectors.shape[1] < 3:
        return np.nan, np.nan
    if method in ("spearman", "tau-a"):
        alike = np.array([centred_ranks(vector, 0.0) for vector in vectors])
    else:
        alike = vectors - vectors.mean(axis=1, keepdims=True) * ("cosine" not in method)
        alike /= np.linalg.norm(alike, axis=1, keepdims=True)
    total, neural = alike.sum(axis=0), comparison.neural(vectors)
    lower = [
        comparison.scores(own[None], others[None])
        for own, others in zip(neural, comparison.models(total - alike), strict=True)
    ]
    return float(np.mean(lower)), float(comparison.scores(neural, comparison.models(total[None])).mean())


def region_ceilings(participants: Sequence[RDMs], rows: np.ndarray, method: str) -> np.ndarray:
    """(n_regions, 2) bounds. (n_regions, n_participants) ``rows`` say which of each one's RDMs a region is, or -1."""
    vectors, bounds = _on_common_conditions(participants), np.full((len(rows), 2), np.nan)
    for region, own_rows in enumerate(rows):
        present = [own[row] for own, row in zip(vectors, own_rows, strict=True) if row >= 0]
        if known := [vector for vector in present if not np.isnan(vector).all()]:
            bounds[region] = noise_ceiling(np.array(known), method)
    return bounds


def _on_common_conditions(participants: Sequence[RDMs]) -> list[np.ndarray]:
    """Each participant's (n_regions, n_pairs) vectors, over the conditions that all of them saw."""
    common = np.array(sorted(set.intersection(*(set(rdms.conditions.tolist()) for rdms in participants))))
    if len(common) < 3:
        raise InputError("the participants have fewer than three conditions in common")
    vectors = []
    for rdms in participants:
        i, j = np.searchsorted(rdms.conditions, common)[all_pairs(len(common))]
        vectors.append(rdms.vectors[:, pair_position(i, j, len(rdms.conditions))])
    return vectors
