"""Scoring neural distances against model RDMs, as those are given or under relabellings."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nipype_rsa.core.design.schedule import Schedule
from nipype_rsa.core.errors import InputError
from nipype_rsa.core.inference.exchangeability import choose_exchange
from nipype_rsa.core.inference.relabelling import Relabelling
from nipype_rsa.core.inference.ties import Similarity
from nipype_rsa.core.labels import N_STIMULUS_GROUPS, Labels, equal_rows, stimulus_groups
from nipype_rsa.core.numeric.memo import Memo
from nipype_rsa.core.options.steps import PermutationOptions, score_columns
from nipype_rsa.core.rdm import influence
from nipype_rsa.core.rdm.comparison import Comparison
from nipype_rsa.core.rdm.distances import BATCH_VALUES
from nipype_rsa.core.rdm.models import aligned_model
from nipype_rsa.core.results import is_reserved, region_table

_DRAWN_BYTES = 2**28


class Neural(NamedTuple):
    """(n_regions, n_entries) distances, as they are and as the comparison takes them."""

    raw: np.ndarray
    prepared: np.ndarray


class ModelSet:
    """Model RDMs, checked against the trials."""

    def __init__(
        self,
        tables: Mapping[str, pd.DataFrame],
        conditions: Labels,
        blocks: Labels | None,
        comparison: Comparison,
        test: PermutationOptions,
        metric: str | None = None,
        onsets: np.ndarray | None = None,
    ) -> None:
        """``metric`` is that between the conditions' mean patterns, unless single trials are compared."""
        if not isinstance(tables, Mapping) or not tables:
            raise InputError("models must be a dict of at least one named, square DataFrame")
        if taken := [name for name in tables if is_reserved(str(name))]:
            raise InputError(f"a model cannot be named {taken[0]}, which is like another column of the scores")
        self.conditions, self.blocks, self.comparison = conditions, blocks, comparison
        self.names = [str(name) for name in tables]
        self.columns = score_columns(self.names, comparison.method)
        self.tested = self.columns[: len(self.names)]
        self._matrices = np.array([aligned_model(name, table, conditions.names) for name, table in tables.items()])
        if (n_entries := len(comparison.entries.pairs)) < 3:
            raise InputError(f"RSA needs at least three distances to compare; there are {n_entries}")
        self._given = self._vectors(np.arange(conditions.n_distinct))
        comparison.check(self._given, self.names)
        self._prepared = comparison.models(self._given)
        self.relabelling = self._relabelling(test, metric, onsets) if test.n_permutations else None
        self._drawn = Memo(_DRAWN_BYTES)
        self._groups = stimulus_groups(Labels(conditions.names, np.arange(conditions.n_distinct)))

    def settings(self) -> dict[str, Any]:
        return {"rsa_method": self.comparison.method, "models": self.names}

    def warnings(self) -> list[str]:
        if self.blocks and self.blocks.n_distinct == 1:
            return ["All pairs of conditions come from one run, so noise that they share can bias the scores."]
        return []

    def peak_bytes(self, n_regions: int, n_draws: int) -> int:
        batch = min(n_regions * self._given.shape[1], 2 * BATCH_VALUES)
        drawn = min(_DRAWN_BYTES, self._given.nbytes * n_draws)
        return drawn + 8 * 3 * batch + 6 * self._given.nbytes + 2 * self._matrices.nbytes

    def prepare(self, vectors: np.ndarray) -> Neural:
        """Some regions' (n_regions, n_pairs) distances, ranked and scaled once for the scores and all the draws."""
        compared = self.comparison.compared(vectors)
        return Neural(compared, self.comparison.neural(compared))

    def scores(self, neural: Neural) -> np.ndarray:
        """(n_regions, n_columns)."""
        scores = self.comparison.scores(neural.prepared, self._prepared)
        if self.comparison.method == "regression":
            return np.hstack([scores, self.comparison.coefficients(neural.raw, self._given)])
        return scores

    def empty_influence(self, n_regions: int) -> dict[str, np.ndarray]:
        return {column: np.full((n_regions, N_STIMULUS_GROUPS), np.nan, np.float32) for column in self.columns}

    def fill_influence(self, by_column: dict[str, np.ndarray], positions: np.ndarray, neural: Neural) -> None:
        """Write these regions' rows of an `empty_influence`."""
        if self.comparison.method == "regression":
            found = influence.of_regression(self.comparison, neural.raw, neural.prepared, self._given, self._groups)
        else:
            found = influence.of_scores(self.comparison, neural.prepared, self._prepared, self._groups)
        for index, values in enumerate(by_column.values()):
            values[positions] = found[:, index]

    def segment_scores(self, neural: Neural) -> np.ndarray:
        """The (n_regions, n_models, n_segments) scores that `scores` are the means of."""
        return self.comparison.segment_scores(neural.prepared, self._prepared)

    def table(self, ids: np.ndarray, sizes: np.ndarray, n_voxels: np.ndarray, scores: np.ndarray) -> pd.DataFrame:
        """A `region_table` of all regions' `scores`."""
        columns = dict(zip(self.columns, scores.T, strict=True))
        return region_table(ids, sizes, n_voxels, columns, np.isnan(scores).all(axis=1))

    def fill_null(self, null: dict[str, np.ndarray], draws: range, positions: np.ndarray, neural: Neural) -> None:
        """Write these regions' rows of each tested column's (n_all_regions, len(draws)) array."""
        step = 1 + BATCH_VALUES // self._given.size
        for start in range(0, len(draws), step):
            some = draws[start : start + step]
            scores = self.comparison.scores(neural.prepared, self._drawn.get(some, partial(self._relabelled, some)))
            for index, values in enumerate(null.values()):
                values[positions, start : start + step] = scores[:, index :: len(null)]

    def _vectors(self, labels: np.ndarray) -> np.ndarray:
        """(n_models, n_entries), with each condition taking the place of its label."""
        entries = self.comparison.entries
        return self._matrices[:, labels[entries.first], labels[entries.second]]

    def _relabelled(self, draws: range) -> np.ndarray:
        assert self.relabelling
        first_rows = self.conditions.first_rows
        drawn = (self._vectors(self.relabelling.draw(draw)[first_rows]) for draw in draws)
        return np.concatenate([self.comparison.models(vectors) for vectors in drawn])

    def _relabelling(self, test: PermutationOptions, metric: str | None, onsets: np.ndarray | None) -> Relabelling:
        if test.permutation_scheme == "predictions":
            raise InputError("the permutation scheme 'predictions' is for feature RSA only")
        conditions, blocks = self.conditions, self.blocks
        schedule = Schedule(conditions.codes, blocks.codes if blocks else np.zeros_like(conditions.codes), onsets)
        similarities = [Similarity.of_matrix(-matrix) for matrix in self._matrices]
        # Without blocks, the rows need not be in the order shown: they may be means, sorted by category.
        asked = "free" if test.permutation_scheme == "auto" and not blocks else test.permutation_scheme
        # The fewer trials a mean is of, the further noise moves it from all others. Only crossnobis undoes that.
        strata = None if metric in (None, "crossnobis") else np.bincount(conditions.codes)
        exchange = choose_exchange(asked, similarities, schedule, strata)
        relabelling = Relabelling(exchange, test.random_seed, conditions, equal_rows(np.hstack(list(self._matrices))))
        relabelling.check()
        return relabelling
