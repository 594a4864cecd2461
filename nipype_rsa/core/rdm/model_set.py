"""Scoring neural distances against model RDMs, as those are given or under relabellings."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError, first_few
from nipype_rsa.core.labels import N_STIMULUS_GROUPS, Labels
from nipype_rsa.core.numeric.pairs import by_pair, n_pairs
from nipype_rsa.core.options.steps import PermutationOptions, score_columns
from nipype_rsa.core.rdm.comparison import MIN_ENTRIES, Comparison
from nipype_rsa.core.rdm.distances import BATCH_VALUES
from nipype_rsa.core.rdm.model_draws import DrawChoice
from nipype_rsa.core.rdm.model_group import ModelGroup, Neural
from nipype_rsa.core.rdm.model_tables import aligned_model
from nipype_rsa.core.rdm.partial import PartialGroup
from nipype_rsa.core.results import is_reserved, region_table

_DRAWN_BYTES = 2**28
#: Square tables of distances, by name.
Tables = Mapping[str, pd.DataFrame]


class ModelSet:
    """Model RDMs and their controls, checked against the trials."""

    def __init__(
        self,
        tables: Tables,
        conditions: Labels,
        blocks: Labels | None,
        comparison: Comparison,
        test: PermutationOptions,
        metric: str | None = None,
        onsets: np.ndarray | None = None,
        control: Tables | None = None,
    ) -> None:
        """``metric`` is that between the conditions' mean patterns, unless single trials are compared."""
        if not isinstance(tables, Mapping) or not tables:
            raise InputError("models must be a dict of at least one named, square DataFrame")
        if control is not None and not isinstance(control, Mapping):
            raise InputError("control must be a dict of named, square DataFrames")
        if taken := [name for name in tables if is_reserved(str(name))]:
            raise InputError(f"a model cannot be named {taken[0]}, which is like another column of the scores")
        self.conditions, self.blocks, self.comparison = conditions, blocks, comparison
        self.names, self._n_draws = [str(name) for name in tables], test.n_permutations
        self.columns = score_columns(self.names, comparison.method)
        self.tested = self.columns[: len(self.names)]
        matrices = {str(name): aligned_model(name, table, conditions.names) for name, table in tables.items()}
        controls = {
            str(name): aligned_model(name, table, conditions.names, "control")
            for name, table in (control or {}).items()
        }
        self._control_names = list(controls)
        if (n_entries := len(comparison.entries.pairs)) < MIN_ENTRIES:
            raise InputError(f"RSA needs at least three distances to compare; there are {n_entries}")
        self._groups = self._grouped(matrices, controls)
        for group in self._groups if self._n_draws else ():
            group.choose_draws(DrawChoice(conditions, blocks, test, metric, onsets), _DRAWN_BYTES // len(self._groups))
        self.relabelling = self._groups[0].relabelling if self._n_draws else None

    def settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = {"rsa_method": self.comparison.method, "models": self.names}
        if self._control_names:
            settings["control"] = self._control_names
        if not all(group.known.all() for group in self._groups):
            counts = {name: int(by_pair(group.known).sum()) for group in self._groups for name in group.names}
            settings["model_pairs"] = {name: counts[name] for name in self.names}
        return settings

    def draw_settings(self) -> dict[str, Any]:
        """Models that lack different pairs may be relabelled differently. The ``draws_id`` is then of all the ways."""
        if not self._n_draws:
            return {}
        each = [group.relabelling.settings() for group in self._groups]
        settings = {"n_permutations": self._n_draws} | each[0]
        if len(ids := dict.fromkeys(str(own["draws_id"]) for own in each)) > 1:
            settings["draws_id"] = hashlib.sha256("".join(ids).encode()).hexdigest()[:16]
        return settings

    def warnings(self) -> list[str]:
        notes = [self._missing_note(group) for group in self._groups if not group.known.all()]
        if self.blocks and self.blocks.n_distinct == 1:
            notes.append("All pairs of conditions come from one run, so noise that they share can bias the scores.")
        return notes

    def draw_warnings(self) -> list[str]:
        drawn = self._groups if self._n_draws else ()
        return list(dict.fromkeys(note for group in drawn for note in group.relabelling.warnings(self._n_draws)))

    def peak_bytes(self, n_regions: int) -> int:
        n_entries = len(self.comparison.entries.pairs)
        batch = min(n_regions * n_entries, 2 * BATCH_VALUES) * (len(self._groups) + bool(self._control_names))
        drawn = min(_DRAWN_BYTES, 8 * len(self.names) * n_entries * self._n_draws)
        return drawn + 8 * 3 * batch + sum(group.peak_bytes() for group in self._groups)

    def draw_seconds(self, n_regions: int) -> float:
        return sum(group.draw_seconds(n_regions) for group in self._groups)

    def prepare(self, vectors: np.ndarray) -> list[Neural]:
        """Some regions' (n_regions, n_pairs) distances, as each group of models takes them."""
        return [group.prepare(vectors) for group in self._groups]

    def scores(self, neural: list[Neural]) -> np.ndarray:
        """(n_regions, n_columns)."""
        scores = np.empty((len(neural[0].raw), len(self.columns)))
        for group, own in zip(self._groups, neural, strict=True):
            scores[:, list(map(self.columns.index, group.columns))] = group.scores(own)
        return scores

    def empty_influence(self, n_regions: int) -> dict[str, np.ndarray]:
        return {column: np.full((n_regions, N_STIMULUS_GROUPS), np.nan, np.float32) for column in self.columns}

    def fill_influence(self, by_column: dict[str, np.ndarray], positions: np.ndarray, neural: list[Neural]) -> None:
        """Write these regions' rows of an `empty_influence`."""
        for group, own in zip(self._groups, neural, strict=True):
            found = group.influence(own)
            for index, column in enumerate(group.columns):
                by_column[column][positions] = found[:, index]

    def segment_scores(self, neural: list[Neural]) -> np.ndarray:
        """The (n_regions, n_models, n_segments) scores that `scores` are the means of."""
        scores = np.full((len(neural[0].raw), len(self.names), len(self.comparison.starts) - 1), np.nan)
        for group, own in zip(self._groups, neural, strict=True):
            models = np.array(list(map(self.names.index, group.names)))
            scores[:, models[:, None], group.segments] = group.segment_scores(own)
        return scores

    def table(self, ids: np.ndarray, sizes: np.ndarray, n_voxels: np.ndarray, scores: np.ndarray) -> pd.DataFrame:
        """A `region_table` of all regions' `scores`."""
        columns = dict(zip(self.columns, scores.T, strict=True))
        return region_table(ids, sizes, n_voxels, columns, np.isnan(scores).all(axis=1))

    def fill_null(self, null: dict[str, np.ndarray], draws: range, positions: np.ndarray, neural: list[Neural]) -> None:
        """Write these regions' rows of each tested column's (n_all_regions, len(draws)) array."""
        for group, own in zip(self._groups, neural, strict=True):
            group.fill_null(null, draws, positions, own)

    def _grouped(self, matrices: dict[str, np.ndarray], controls: dict[str, np.ndarray]) -> list[ModelGroup]:
        """A model is compared over the pairs that it has, and that every RDM which it is fitted with has."""
        fitted_with = [*controls.values(), *(matrices.values() if self.comparison.method == "regression" else ())]
        by_pairs: dict[bytes, tuple[dict[str, np.ndarray], np.ndarray]] = {}
        for name, matrix in matrices.items():
            known = ~np.logical_or.reduce([np.isnan(one) for one in (matrix, *fitted_with)])
            by_pairs.setdefault(known.tobytes(), ({}, known))[0][name] = matrix
        if controls:
            return [PartialGroup(*own, self.conditions, self.comparison, controls) for own in by_pairs.values()]
        return [ModelGroup(*own, self.conditions, self.comparison) for own in by_pairs.values()]

    def _missing_note(self, group: ModelGroup) -> str:
        n_missing, total = np.count_nonzero(~by_pair(group.known)), n_pairs(len(group.known))
        note = f"Missing distances leave out {n_missing:,} of the {total:,} pairs for {first_few(group.names)}"
        unpaired = self.conditions.names[~group.known.any(axis=1)]
        return note + (f", with every pair of {first_few(unpaired)}." if len(unpaired) else ".")
