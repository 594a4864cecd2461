"""Comparing many neural RDMs with many model RDMs at once."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve

from nipype_rsa.core.errors import InputError
from nipype_rsa.core.numeric.compiled import kernel
from nipype_rsa.core.numeric.pairs import all_pairs
from nipype_rsa.core.numeric.ranks import centred_ranks, sort_order
from nipype_rsa.core.options.steps import COMPARISONS
from nipype_rsa.core.rdm.model_tables import ModelError

# Distances that differ by less than this share of the largest are tied: they were equal before rounding.
_SAME = 1e-14
#: An RDM of which others leave less than this share of the variance is wholly explained by them.
NOTHING_LEFT = 1e-8
MIN_ENTRIES = 3


class Entries(NamedTuple):
    """What is compared: each entry's place among the neural distances, and its two conditions.

    Entries fall into segments, each compared on its own: one for standard RSA, and one per trial for vector RSA.
    """

    pairs: np.ndarray
    first: np.ndarray
    second: np.ndarray
    starts: np.ndarray

    @classmethod
    def where(cls, defined: np.ndarray) -> "Entries":
        """One segment, of the pairs that have a distance."""
        pairs, n_conditions = np.flatnonzero(defined), round(np.sqrt(2 * len(defined) + 0.25) + 0.5)
        first, second = all_pairs(n_conditions)[:, pairs]
        return cls(pairs, first, second, np.array([0, len(pairs)]))

    def of(self, matrices: np.ndarray, labels: np.ndarray | None = None) -> np.ndarray:
        """(n_matrices, n_entries), with each condition taking the place of its label if there are labels."""
        if labels is None:
            return matrices[:, self.first, self.second]
        return matrices[:, labels[self.first], labels[self.second]]

    def as_mask(self, n_conditions: int) -> np.ndarray:
        """A symmetric matrix that says which conditions are compared."""
        mask = np.zeros((n_conditions, n_conditions), dtype=bool)
        mask[self.first, self.second] = True
        return mask | mask.T


class Comparison:
    """Every method but tau-a is a dot product of the two prepared sides, so all draws are one matrix product."""

    def __init__(self, method: str, entries: Entries, methods: Sequence[str] = COMPARISONS) -> None:
        if method not in methods:
            raise InputError(f"the RSA method must be one of {', '.join(methods)}; got {method!r}")
        self.method, self.entries, self.starts = method, entries, entries.starts

    def among(self, known: np.ndarray) -> tuple["Comparison", np.ndarray]:
        """Over the pairs of conditions that this matrix marks, and the segments that still have enough entries."""
        if known.all():
            return self, np.arange(len(self.starts) - 1)
        pairs, first, second, starts = self.entries
        kept = known[first, second]
        sizes = np.add.reduceat(kept, starts[:-1], dtype=np.int64)
        has_enough = sizes >= MIN_ENTRIES
        kept &= has_enough.repeat(np.diff(starts))
        entries = Entries(pairs[kept], first[kept], second[kept], np.append(0, np.cumsum(sizes[has_enough])))
        return Comparison(self.method, entries), np.flatnonzero(has_enough)

    def compared(self, vectors: np.ndarray) -> np.ndarray:
        """(n_regions, n_pairs) distances to (n_regions, n_entries)."""
        return vectors.take(self.entries.pairs, axis=1)

    def neural(self, vectors: np.ndarray) -> np.ndarray:
        """Prepare (n_regions, n_entries) distances. A segment with a missing distance becomes NaN."""
        ranked, centred = self.method in ("spearman", "tau-a"), "cosine" not in self.method
        prepared = _prepare(np.ascontiguousarray(vectors), self.starts, ranked, centred, self.method != "tau-a")
        if self.method.startswith("whitened"):
            prepared /= np.sqrt((prepared * self.whiten(prepared)).sum(axis=1, keepdims=True))
        return prepared

    def models(self, vectors: np.ndarray) -> np.ndarray:
        """Prepare (n_models, n_entries) distances."""
        prepared = self.neural(vectors)
        if self.method == "regression":
            # A row of the pseudo-inverse is that model with all the others regressed out.
            prepared = np.linalg.pinv(np.nan_to_num(prepared).T)
            return self.neural(prepared)
        return self.whiten(prepared) if self.method.startswith("whitened") else prepared

    def scores(self, neural: np.ndarray, models: np.ndarray) -> np.ndarray:
        """(n_regions, n_models): the mean over the segments in which the model varies."""
        varies = ~np.isnan(models[:, self.starts[:-1]])
        n_segments = np.where(varies.any(axis=1), varies.sum(axis=1), np.nan)
        if self.method == "tau-a":
            return np.where(varies, self.segment_scores(neural, models), 0).sum(axis=2) / n_segments
        return neural @ (models if varies.all() else np.nan_to_num(models)).T / n_segments

    def segment_scores(self, neural: np.ndarray, models: np.ndarray) -> np.ndarray:
        """(n_regions, n_models, n_segments)."""
        if self.method == "tau-a":
            return _tau_a(neural, models, self.starts)
        return np.stack([np.add.reduceat(neural * model, self.starts[:-1], axis=1) for model in models], axis=1)

    def coefficients(self, vectors: np.ndarray, models: np.ndarray) -> np.ndarray:
        """(n_regions, n_models) slopes of the raw distances on all the raw models, with an intercept."""
        centred = models - models.mean(axis=1, keepdims=True)
        lengths = np.linalg.norm(centred, axis=1)
        return (vectors - vectors.mean(axis=1, keepdims=True)) @ np.linalg.pinv(centred / lengths[:, None]) / lengths

    def check(self, models: np.ndarray, names: Sequence[str]) -> None:
        """Refuse models that have no score, by name."""
        prepared = self.neural(models)
        for name, model in zip(names, prepared, strict=True):
            if np.isnan(model).all():
                raise ModelError(f"the model RDM {name} is constant over the pairs that are compared", name)
        if self.method == "regression":
            values, vectors = np.linalg.eigh(prepared @ prepared.T)
            if (involved := (np.abs(vectors[:, values < NOTHING_LEFT]) > 1e-3).any(axis=1)).any():
                listed = ", ".join(np.array(names)[involved])
                raise InputError(f"these model RDMs are collinear, so regression cannot separate them: {listed}")

    def whiten(self, vectors: np.ndarray) -> np.ndarray:
        """Multiply by the inverse of the distances' covariance under independent noise, 2I + BBᵀ, up to a factor."""
        incidence, factor = self._whitener
        return vectors - (incidence @ cho_solve(factor, incidence.T @ vectors.T, check_finite=False)).T

    def with_diagonal(self, whitened: np.ndarray) -> np.ndarray:
        """Add an entry for each condition, so that plain products of whitened vectors are those that are compared."""
        return np.hstack([whitened, (self._whitener[0].T @ whitened.T).T / np.sqrt(2)])

    @cached_property
    def _whitener(self) -> tuple[sparse.csr_array, tuple[np.ndarray, bool]]:
        _, first, second, _ = self.entries
        pairs, conditions = np.tile(np.arange(len(first)), 2), np.concatenate([first, second])
        incidence = sparse.csr_array((np.ones(len(pairs)), (pairs, conditions)))
        return incidence, cho_factor((incidence.T @ incidence).toarray() + 2 * np.eye(incidence.shape[1]))


@kernel
def _prepare(vectors: np.ndarray, starts: np.ndarray, ranked: bool, centred: bool, unit: bool) -> np.ndarray:
    """Rank, centre and scale each segment. One that is constant or holds NaN becomes NaN."""
    prepared = np.empty_like(vectors)
    for row in range(len(vectors)):
        for segment in range(len(starts) - 1):
            start, stop = starts[segment], starts[segment + 1]
            values, target = vectors[row, start:stop], prepared[row, start:stop]
            total = largest = squares = 0.0
            for value in values:
                total += value
                largest = max(largest, abs(value))
            if not np.isfinite(total):
                target[:] = np.nan
                continue
            if ranked:
                values, total, largest = centred_ranks(values, _SAME * largest), 0.0, 0.0
            mean = total / len(values) if centred else 0.0
            for i in range(len(values)):
                target[i] = values[i] - mean
                squares += target[i] * target[i]
            varies = squares > len(values) * (1e-12 * largest) ** 2
            factor = np.nan if not varies else 1 / np.sqrt(squares) if unit else 1.0
            for i in range(len(values)):
                target[i] *= factor
    return prepared


@kernel
def _tau_a(neural: np.ndarray, models: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """From centred ranks. Entries are visited in neural order, and a Fenwick tree counts earlier model ranks."""
    taus = np.full((len(neural), len(models), len(starts) - 1), np.nan)
    for region in range(len(neural)):
        for segment in range(len(starts) - 1):
            start, n = starts[segment], starts[segment + 1] - starts[segment]
            if np.isnan(neural[region, start]):
                continue
            ordered, origin = sort_order(neural[region, start : start + n])
            for model in range(len(models)):
                if np.isnan(models[model, start]):
                    continue
                tree, equal, levels = np.zeros(n + 1, np.int64), np.zeros(n + 1, np.int64), np.empty(n, np.int64)
                balance = n_entered = 0
                for i in range(n):
                    # Entries tied in neural rank enter the tree together, after all of them are counted.
                    while ordered[n_entered] < ordered[i]:
                        node = levels[n_entered]
                        equal[node] += 1
                        while node <= n:
                            tree[node] += 1
                            node += node & -node
                        n_entered += 1
                    levels[i] = int(models[model, start + origin[i]] + (n + 1) / 2)
                    n_below, node = 0, levels[i] - 1
                    while node > 0:
                        n_below += tree[node]
                        node -= node & -node
                    balance += 2 * n_below + equal[levels[i]] - n_entered
                taus[region, model, segment] = balance / (n * (n - 1) / 2)
    return taus
