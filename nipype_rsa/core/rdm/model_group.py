"""Model RDMs that have the same pairs, and so are scored and relabelled together."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from nipype_rsa.core.inference.procedure import FLOPS
from nipype_rsa.core.inference.relabelling import Relabelling
from nipype_rsa.core.labels import Labels, equal_rows, stimulus_groups
from nipype_rsa.core.numeric.memo import Memo
from nipype_rsa.core.options.steps import score_columns
from nipype_rsa.core.rdm import influence
from nipype_rsa.core.rdm.comparison import MIN_ENTRIES, Comparison
from nipype_rsa.core.rdm.distances import BATCH_VALUES
from nipype_rsa.core.rdm.missing import keeps_pairs, strata_of_pairs
from nipype_rsa.core.rdm.model_draws import DrawChoice
from nipype_rsa.core.rdm.model_tables import ModelError


class Neural(NamedTuple):
    """Some regions' distances: of all pairs; of the entries; and of those as the comparison takes them."""

    vectors: np.ndarray
    raw: np.ndarray
    prepared: np.ndarray


class ModelGroup:
    """``matrices`` are in the order of the conditions, and only their pairs that are ``known`` count."""

    relabelling: Relabelling

    def __init__(
        self, matrices: Mapping[str, np.ndarray], known: np.ndarray, conditions: Labels, comparison: Comparison
    ) -> None:
        self.names, self.known, self.conditions = list(matrices), known, conditions
        self.columns = score_columns(self.names, comparison.method)
        self.tested = self.columns[: len(self.names)]
        self._matrices, self._of_all_pairs = np.array(list(matrices.values())), comparison
        self.comparison, self.segments = comparison.among(known)
        if not len(self.segments):
            raise ModelError(
                f"the model RDM {self.names[0]} is left with fewer than {MIN_ENTRIES} distances to compare: the other "
                "pairs are missing from it, from an RDM that it is fitted with, or from the neural RDMs",
                self.names[0],
            )
        self._given = self.comparison.entries.of(self._matrices)
        self.comparison.check(self._given, self.names)
        self._prepared = self._prepared_models()
        self._groups = stimulus_groups(Labels(conditions.names, np.arange(conditions.n_distinct)))
        self._pairs_move = False

    def choose_draws(self, choice: DrawChoice, kept_bytes: int) -> None:
        """Up to ``kept_bytes`` of the draws are kept for the next batch of regions."""
        kinds = equal_rows(np.hstack([np.where(self.known, matrix, np.inf) for matrix in self._matrices]))
        self.relabelling = choice.relabelling(self._relabelled(), kinds, strata_of_pairs(self.known, self._matrices))
        self._drawn = Memo(kept_bytes)
        self._pairs_move = self._draws_move_pairs()

    def peak_bytes(self) -> int:
        return 6 * self._given.nbytes + 2 * self._matrices.nbytes

    def draw_seconds(self, n_regions: int) -> float:
        n_entries = self._given.shape[1]
        per_value = 5e-8 if self.comparison.method == "tau-a" else 4 / FLOPS
        preparing_again = 2e-8 * n_entries * n_regions if self._pairs_move else 0
        return len(self.names) * (2e-4 + n_entries * (4e-8 + per_value * n_regions)) + preparing_again

    def prepare(self, vectors: np.ndarray) -> Neural:
        """Some regions' (n_regions, n_pairs) distances, ranked and scaled once for the scores and all the draws."""
        compared = self.comparison.compared(vectors)
        return Neural(vectors, compared, self.comparison.neural(compared))

    def scores(self, neural: Neural) -> np.ndarray:
        """(n_regions, n_columns)."""
        scores = self.comparison.scores(neural.prepared, self._prepared)
        if self.comparison.method == "regression":
            slopes = self.comparison.coefficients(neural.raw, self._regressors())
            return np.hstack([scores, slopes[:, : len(self.names)]])
        return scores

    def influence(self, neural: Neural) -> np.ndarray:
        """(n_regions, n_columns, n_groups)."""
        if self.comparison.method == "regression":
            sides = neural.raw, neural.prepared, self._regressors()
            return influence.of_regression(self.comparison, *sides, len(self.names), self._groups)
        return influence.of_scores(self.comparison, neural.prepared, self._prepared, self._groups)

    def segment_scores(self, neural: Neural) -> np.ndarray:
        """(n_regions, n_models, len(segments))."""
        return self.comparison.segment_scores(neural.prepared, self._prepared)

    def fill_null(self, null: dict[str, np.ndarray], draws: range, positions: np.ndarray, neural: Neural) -> None:
        """Write these regions' rows of each tested column's (n_all_regions, len(draws)) array."""
        step = 1 + BATCH_VALUES // self._given.size
        for start in range(0, len(draws), step):
            some = draws[start : start + step]
            if self._pairs_move:
                scores = np.hstack([self._scores_over_moved_pairs(neural.vectors, draw) for draw in some])
            else:
                scores = self.comparison.scores(neural.prepared, self._drawn.get(some, partial(self._draws, some)))
            for index, column in enumerate(self.tested):
                null[column][positions, start : start + step] = scores[:, index :: len(self.tested)]

    def _prepared_models(self) -> np.ndarray:
        return self.comparison.models(self._given)

    def _regressors(self) -> np.ndarray:
        """(n_regressors, n_entries), of which the models are the first."""
        return self._given

    def _relabelled(self) -> list[np.ndarray]:
        """For each model, the complete matrix of what draws move."""
        return [np.where(self.known, matrix, matrix[self.known].mean()) for matrix in self._matrices]

    def _draws_move_pairs(self) -> bool:
        return not keeps_pairs(self.known, self.relabelling.pools)

    def _labels(self, draw: int) -> np.ndarray:
        return self.relabelling.draw(draw)[self.conditions.first_rows]

    def _draws(self, draws: range) -> np.ndarray:
        return np.concatenate([self._draw(self._labels(draw)) for draw in draws])

    def _draw(self, labels: np.ndarray) -> np.ndarray:
        """The prepared models, with each condition taking the place of its label."""
        return self.comparison.models(self.comparison.entries.of(self._matrices, labels))

    def _scores_over_moved_pairs(self, vectors: np.ndarray, draw: int) -> np.ndarray:
        """A missing pair moves with its conditions, so the neural distances are chosen and prepared again."""
        labels = self._labels(draw)
        comparison, segments = self._of_all_pairs.among(self.known[np.ix_(labels, labels)])
        if not len(segments):
            return np.full((len(vectors), len(self.names)), np.nan)
        models = comparison.models(comparison.entries.of(self._matrices, labels))
        return comparison.scores(comparison.neural(comparison.compared(vectors)), models)
