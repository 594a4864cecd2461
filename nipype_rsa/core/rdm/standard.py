"""Standard RSA: each region's RDM against model RDMs."""

from typing import Any

import numpy as np

from nipype_rsa.core.inference.p_values import empty_null
from nipype_rsa.core.inference.procedure import FLOPS, Analysis, Cost
from nipype_rsa.core.numeric.workers import Workers
from nipype_rsa.core.options.steps import PermutationOptions
from nipype_rsa.core.rdm.comparison import Comparison, Entries
from nipype_rsa.core.rdm.distances import Distances
from nipype_rsa.core.rdm.model_set import ModelSet, Tables
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.core.results import Result


class DistanceRSA(Analysis):
    """Distances that are scored as they are computed, so that no more than a batch of RDMs is ever held."""

    def __init__(self, distances: Distances, models: ModelSet, test: PermutationOptions) -> None:
        super().__init__(test)
        self.distances, self.models = distances, models
        self.n_trials, self.tested, self.relabelling = distances.n_trials, models.tested, models.relabelling

    def own_settings(self) -> dict[str, Any]:
        return self.distances.settings() | self.models.settings()

    def own_warnings(self) -> list[str]:
        return self.models.warnings()

    def settings(self) -> dict[str, Any]:
        return self.own_settings() | self.models.draw_settings()

    def warnings(self) -> list[str]:
        return self.own_warnings() + self.models.draw_warnings()

    def check(self, regions: Regions) -> None:
        self.distances.check(regions)

    def peak_bytes(self, regions: Regions) -> int:
        return self.distances.peak_bytes(regions) + self.models.peak_bytes(len(regions))

    def cost(self, regions: Regions) -> Cost:
        n_entries = len(self.models.comparison.entries.pairs)
        per_pair = 12 if self.distances.metric == "crossnobis" else 2
        computing = 2 * per_pair * self.distances.n_pairs * len(regions.columns) / FLOPS
        return Cost(0.1, computing + 2e-8 * len(regions) * n_entries, self.models.draw_seconds(len(regions)))

    def observe(self, patterns: Any, regions: Regions, draws: range, workers: Workers) -> Result:
        return self._score(patterns, regions, draws, workers, by_segment=None)

    def null(self, patterns: Any, regions: Regions, draws: range, workers: Workers) -> dict[str, np.ndarray]:
        # The observed scores cost no more than one draw.
        return self._score(patterns, regions, draws, workers, by_segment=None).null or {}

    def _score(
        self, patterns: Any, regions: Regions, draws: range, workers: Workers, by_segment: np.ndarray | None
    ) -> Result:
        """One pass over the regions gives the scores and the draws, and fills in ``by_segment``."""
        models, scores = self.models, np.full((len(regions), len(self.models.columns)), np.nan)
        null = empty_null(self.tested, len(regions), len(draws), workers.scratch)
        influence = models.empty_influence(len(regions))

        def score(positions: np.ndarray, vectors: np.ndarray) -> None:
            neural = models.prepare(vectors)
            scores[positions] = models.scores(neural)
            models.fill_influence(influence, positions, neural)
            models.fill_null(null, draws, positions, neural)
            if by_segment is not None:
                by_segment[positions] = models.segment_scores(neural)

        n_voxels = self.distances.each_batch(score, patterns, regions, workers, "RSA")
        table = models.table(regions.ids, regions.sizes, n_voxels, scores)
        return Result(table, self.settings(), self.warnings(), null=null if draws else None, influence=influence)


class StandardRSA(DistanceRSA):
    def __init__(
        self,
        distances: Distances,
        tables: Tables,
        method: str,
        test: PermutationOptions,
        onsets: np.ndarray | None = None,
        control: Tables | None = None,
    ) -> None:
        comparison = Comparison(method, Entries.where(distances.defined))
        trials = distances.conditions, distances.blocks
        models = ModelSet(tables, *trials, comparison, test, distances.metric, onsets, control)
        super().__init__(distances, models, test)
