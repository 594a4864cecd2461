"""Vector RSA: each trial's distances to the trials of other runs, against those of the models."""

from typing import Any

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError
from nipype_rsa.core.labels import Labels
from nipype_rsa.core.limits import check_limit
from nipype_rsa.core.numeric.pairs import pair_position
from nipype_rsa.core.numeric.workers import Workers
from nipype_rsa.core.options.steps import PLAIN_DISTANCES, VECTOR_COMPARISONS, PermutationOptions
from nipype_rsa.core.rdm.comparison import Comparison, Entries
from nipype_rsa.core.rdm.distances import Distances
from nipype_rsa.core.rdm.model_set import ModelSet, Tables
from nipype_rsa.core.rdm.standard import DistanceRSA
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.core.results import Result


class VectorRSA(DistanceRSA):
    def __init__(
        self,
        conditions: Labels,
        blocks: Labels | None,
        tables: Tables,
        metric: str,
        method: str,
        test: PermutationOptions,
        keep_trials: bool = True,
        onsets: np.ndarray | None = None,
        control: Tables | None = None,
    ) -> None:
        if blocks is None or blocks.n_distinct < 2:
            raise InputError("vector RSA compares each trial with those of other runs, so it needs at least two")
        if metric not in PLAIN_DISTANCES:
            raise InputError(f"the metric of vector RSA must be correlation, cosine or euclidean; got {metric!r}")
        trials = np.arange(len(conditions.codes))
        distances = Distances(Labels(trials, trials), blocks, metric, None, False)
        comparison = Comparison(method, _entries(conditions.codes, blocks.codes), VECTOR_COMPARISONS)
        models = ModelSet(tables, conditions, blocks, comparison, test, onsets=onsets, control=control)
        super().__init__(distances, models, test)
        self._keep_trials = keep_trials
        self._stimuli_repeat = conditions.n_distinct < len(trials)

    def own_settings(self) -> dict[str, Any]:
        return super().own_settings() | {"exclude_same_block": True, "stimuli_repeat": self._stimuli_repeat}

    def own_warnings(self) -> list[str]:
        if not self._stimuli_repeat:
            return super().own_warnings()
        return [
            *super().own_warnings(),
            "Stimuli repeat, so reliable patterns lift the scores of any model. "
            "Compare them with permutations, not with 0.",
        ]

    def check(self, regions: Regions) -> None:
        if self._keep_trials:
            size = len(regions) * self.n_trials * len(self.tested)
            check_limit("scores of single trials", size, "Use fewer regions at a time")

    def observe(self, patterns: Any, regions: Regions, draws: range, workers: Workers) -> Result:
        if not self._keep_trials:
            return super().observe(patterns, regions, draws, workers)
        by_trial = np.full((len(regions), len(self.tested), self.n_trials), np.nan)
        result = self._score(patterns, regions, draws, workers, by_trial)
        result.trials = self._trial_table(regions, by_trial)
        return result

    def _trial_table(self, regions: Regions, by_trial: np.ndarray) -> pd.DataFrame:
        conditions = self.models.conditions
        table = {
            "region": np.repeat(regions.ids, self.n_trials),
            "trial": np.tile(np.arange(self.n_trials), len(regions)),
            "condition": pd.Categorical.from_codes(np.tile(conditions.codes, len(regions)), conditions.names),
        }
        return pd.DataFrame(table | {name: by_trial[:, k].ravel() for k, name in enumerate(self.tested)})


def _entries(conditions: np.ndarray, blocks: np.ndarray) -> Entries:
    n = len(blocks)
    trial, other = np.nonzero(blocks[:, None] != blocks)
    pairs = pair_position(np.minimum(trial, other), np.maximum(trial, other), n)
    return Entries(pairs, conditions[trial], conditions[other], np.searchsorted(trial, np.arange(n + 1)))
