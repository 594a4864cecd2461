"""Standard and vector RSA, as analyses that run on any regions."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from nipype_rsa.core.analysis import FLOPS, Analysis, Cost
from nipype_rsa.core.chunks import Workers
from nipype_rsa.core.design import Schedule
from nipype_rsa.core.errors import InputError
from nipype_rsa.core.exchangeability import Similarity, choose_scheme
from nipype_rsa.core.labels import Labels, equal_rows
from nipype_rsa.core.limits import check_limit
from nipype_rsa.core.memo import Memo
from nipype_rsa.core.metrics import pair_position
from nipype_rsa.core.rdm.comparison import Comparison
from nipype_rsa.core.rdm.distances import BATCH_VALUES, Distances
from nipype_rsa.core.rdm.models import aligned_model
from nipype_rsa.core.regions import Regions
from nipype_rsa.core.relabelling import Relabelling
from nipype_rsa.core.results import RESERVED_COLUMNS, Result, region_table
from nipype_rsa.core.settings import COMPARISONS, VECTOR_COMPARISONS, PermutationOptions

_DRAWN_MODEL_BYTES = 2**28


class StandardRSA(Analysis):
    methods: tuple[str, ...] = COMPARISONS

    def __init__(
        self, distances: Any, models: Mapping[str, pd.DataFrame], method: str, test: PermutationOptions
    ) -> None:
        super().__init__(test)
        self.distances, self.n_trials = distances, distances.n_trials
        if method not in self.methods:
            raise InputError(f"the RSA method must be one of {', '.join(self.methods)}; got {method!r}")
        if not isinstance(models, Mapping) or not models:
            raise InputError("models must be a dict of at least one named, square DataFrame")
        if taken := RESERVED_COLUMNS & set(models):
            raise InputError(f"a model cannot be named {taken.pop()}, which is another column of the scores")
        self.matrices = np.array([aligned_model(name, table, self.conditions.names) for name, table in models.items()])
        self.pairs, *layout = self._entries()
        if len(self.pairs) < 3:
            raise InputError(f"RSA needs at least three distances to compare; there are {len(self.pairs)}")
        self.comparison = Comparison(method, [str(name) for name in models], *layout)
        self.comparison.check(self._model_vectors(None))
        self.tested = tuple(self.comparison.columns[: len(models)])
        if test.n_permutations:
            self.relabelling = self._relabelling()

    @property
    def conditions(self) -> Labels:
        return self.distances.conditions

    def own_settings(self) -> dict[str, Any]:
        return self.distances.settings() | {"rsa_method": self.comparison.method, "models": self.comparison.names}

    def own_warnings(self) -> list[str]:
        blocks = self.distances.blocks
        if blocks and blocks.n_distinct == 1:
            return ["All pairs of conditions come from one run, so noise that they share can bias the scores."]
        return []

    def check(self, regions: Regions) -> None:
        self.distances.check(regions)

    def peak_bytes(self, regions: Regions) -> int:
        n_values = len(self.pairs) * len(self.matrices)
        drawn = min(_DRAWN_MODEL_BYTES, 8 * n_values * self.test.n_permutations)
        batch = min(len(regions) * len(self.pairs), 2 * BATCH_VALUES)
        return self.distances.peak_bytes(regions) + drawn + 8 * (3 * batch + 6 * n_values + 2 * self.matrices.size)

    def cost(self, regions: Regions) -> Cost:
        n_values = len(regions) * len(self.pairs)
        per_pair = 12 if self.distances.metric == "crossnobis" else 2
        observed = 2e-8 * n_values + 2 * per_pair * self.distances.n_pairs * len(regions.columns) / FLOPS
        per_value = 5e-8 if self.comparison.method == "tau-a" else 4 / FLOPS
        return Cost(0.1, observed, len(self.matrices) * (2e-4 + 4e-8 * len(self.pairs) + per_value * n_values))

    def observe(self, patterns: Any, regions: Regions, workers: Workers) -> Result:
        comparison, settings, notes = self.comparison, self.settings(), self.warnings()
        raw_models = self._model_vectors(None)
        models = comparison.models(raw_models)
        scores = np.full((len(comparison.columns), len(regions)), np.nan)
        n_voxels = np.zeros(len(regions), dtype=np.int64)
        by_trial = self._empty_trial_scores(regions)

        def analyse(positions: np.ndarray) -> None:
            chunk = self.distances.load(patterns, regions, positions)
            n_voxels[positions] = chunk.n_voxels
            for places, vectors in self._vectors(chunk):
                neural = comparison.neural(vectors)
                scores[: len(models), places] = comparison.scores(neural, models).T
                if comparison.method == "regression":
                    scores[len(models) :, places] = comparison.coefficients(vectors, raw_models).T
                if by_trial is not None:
                    by_trial[places] = comparison.segment_scores(neural, models)

        workers.run(analyse, self.distances.chunks(regions, workers.n_cores), "RSA")
        columns = dict(zip(comparison.columns, scores, strict=True))
        table = region_table(regions.ids, regions.sizes, n_voxels, columns, np.isnan(scores).all(axis=0))
        return Result(table, settings, notes, trials=None if by_trial is None else self._trial_table(regions, by_trial))

    def fill_null(
        self, null: dict[str, np.ndarray], patterns: Any, regions: Regions, draws: range, workers: Workers
    ) -> None:
        comparison, drawn = self.comparison, Memo(_DRAWN_MODEL_BYTES)
        step = 1 + BATCH_VALUES // (len(self.pairs) * len(self.matrices))

        def models(start: int) -> np.ndarray:
            return np.concatenate(
                [comparison.models(self._model_vectors(draw)) for draw in draws[start : start + step]]
            )

        def analyse(positions: np.ndarray) -> None:
            for places, vectors in self._vectors(self.distances.load(patterns, regions, positions)):
                neural = comparison.neural(vectors)
                for start in range(0, len(draws), step):
                    scores = comparison.scores(neural, drawn.get(start, partial(models, start)))
                    for index, values in enumerate(null.values()):
                        values[places, start : start + step] = scores[:, index :: len(null)]

        workers.run(analyse, self.distances.chunks(regions, workers.n_cores), "Permutations")

    def _entries(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Each entry's place among the distances and its two conditions, and where segments start."""
        pairs = np.flatnonzero(self.distances.defined)
        first, second = np.array(np.triu_indices(self.conditions.n_distinct, 1))[:, pairs]
        return pairs, first, second, np.array([0, len(pairs)])

    def _vectors(self, chunk: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for places, vectors in self.distances.batches(chunk):
            yield places, vectors.take(self.pairs, axis=1)

    def _model_vectors(self, draw: int | None) -> np.ndarray:
        first, second = self.comparison.first, self.comparison.second
        if draw is not None and self.relabelling:
            labels = self.relabelling.draw(draw)[self.conditions.first_rows]
            first, second = labels[first], labels[second]
        return self.matrices[:, first, second]

    def _relabelling(self) -> Relabelling:
        if self.test.permutation_scheme == "predictions":
            raise InputError("the permutation scheme 'predictions' is for feature RSA only")
        conditions, blocks = self.conditions, self.distances.blocks
        schedule = Schedule(conditions.codes, blocks.codes if blocks else np.zeros_like(conditions.codes))
        spanning = (schedule.runs != schedule.runs[conditions.first_rows][conditions.codes]).any()
        no_rotation = "conditions repeat across runs" if spanning else None
        similarities = [Similarity.of_matrix(-matrix) for matrix in self.matrices]
        # Without blocks, the rows need not be in the order shown: they may be means, sorted by category.
        asked = "free" if self.test.permutation_scheme == "auto" and not blocks else self.test.permutation_scheme
        scheme = choose_scheme(asked, similarities, schedule, no_rotation)
        return Relabelling(
            scheme, self.test.random_seed, conditions, schedule, equal_rows(np.hstack(list(self.matrices)))
        )

    def _empty_trial_scores(self, regions: Regions) -> np.ndarray | None:
        return None

    def _trial_table(self, regions: Regions, by_trial: np.ndarray) -> pd.DataFrame:
        n = self.n_trials
        table = {
            "region": np.repeat(regions.ids, n),
            "trial": np.tile(np.arange(n), len(regions)),
            "condition": pd.Categorical.from_codes(np.tile(self.conditions.codes, len(regions)), self.conditions.names),
        }
        return pd.DataFrame(table | {name: by_trial[:, k].ravel() for k, name in enumerate(self.comparison.names)})


class VectorRSA(StandardRSA):
    methods = VECTOR_COMPARISONS

    def __init__(
        self,
        conditions: Labels,
        blocks: Labels | None,
        models: Mapping[str, pd.DataFrame],
        metric: str,
        method: str,
        test: PermutationOptions,
        keep_trials: bool = True,
    ) -> None:
        if blocks is None or blocks.n_distinct < 2:
            raise InputError("vector RSA compares each trial with those of other runs, so it needs at least two")
        if metric not in ("correlation", "cosine", "euclidean"):
            raise InputError(f"the metric of vector RSA must be correlation, cosine or euclidean; got {metric!r}")
        self._conditions, self._keep_trials = conditions, keep_trials
        trials = np.arange(len(conditions.codes))
        super().__init__(Distances(Labels(trials, trials), blocks, metric, None, False), models, method, test)

    @property
    def conditions(self) -> Labels:
        return self._conditions

    def own_settings(self) -> dict[str, Any]:
        return super().own_settings() | {"exclude_same_block": True, "stimuli_repeat": self._stimuli_repeat}

    def own_warnings(self) -> list[str]:
        lifted = (
            "Stimuli repeat, so reliable patterns lift the scores of any model. Compare them with permutations, not "
            "with 0."
        )
        return [lifted] * self._stimuli_repeat

    @property
    def _stimuli_repeat(self) -> bool:
        return self.conditions.n_distinct < self.n_trials

    def check(self, regions: Regions) -> None:
        if self._keep_trials:
            size = len(regions) * self.n_trials * len(self.matrices)
            check_limit("scores of single trials", size, "Use fewer regions at a time")

    def _entries(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        blocks, n = self.distances.blocks.codes, self.n_trials
        trial, other = np.nonzero(blocks[:, None] != blocks)
        pairs = pair_position(np.minimum(trial, other), np.maximum(trial, other), n)
        codes = self.conditions.codes
        return pairs, codes[trial], codes[other], np.searchsorted(trial, np.arange(n + 1))

    def _empty_trial_scores(self, regions: Regions) -> np.ndarray | None:
        return np.full((len(regions), len(self.matrices), self.n_trials), np.nan) if self._keep_trials else None
