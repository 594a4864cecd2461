"""Which group test each measure of a cohort gets, and what its p-values hold for."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from nipype_rsa.core.inference import group_statistics as group
from nipype_rsa.core.inference.cohort import Cohort
from nipype_rsa.core.inference.p_values import ALPHA, Enhance
from nipype_rsa.core.options.metrics import MAIN_METRICS, METRICS, chance, direction

GENERAL, THESE_STIMULI = "new participants and stimuli", "these stimuli only"
_NO_DRAWS = (
    "There are no p-values, as the participants have no permutation draws. To add them, run the participant level "
    "again with --n-permutations 1000. For sign flips alone, use --group-test participants."
)
_UNSHARED_DRAWS = (
    "Most participants saw the same stimuli but could not share their draws, as their schemes or their sets of "
    "stimuli differ. So the p-values hold for these stimuli only."
)
_SHUFFLED_PREDICTIONS = "Shuffled predictions are no test over stimuli, so the p-values hold for these stimuli only."

#: A measure's columns by their prefix, with its mean under "".
Statistics = dict[str, np.ndarray]


class GroupTable(NamedTuple):
    table: pd.DataFrame
    holds_for: str | None
    notes: list[str]


@dataclass(frozen=True)
class Tester:
    cohort: Cohort
    over_stimuli: bool
    enhance: Enhance | None = None
    scratch: Path | None = None

    @property
    def seed(self) -> int:
        return self.cohort.members[0].settings["random_seed"]

    def scores(self) -> GroupTable:
        """Each measure against chance."""
        cohort, measures = self.cohort, self.cohort.measures
        statistics = {name: group.describe(cohort.scores(name)) | self._p_values(name) for name in measures}
        table, n = self._table(cohort.scores(measures[0]), statistics), len(cohort.members)
        if not self.over_stimuli:
            return self._result(table, n, THESE_STIMULI)
        if not cohort.has_draws:
            return self._result(table, n, None, _NO_DRAWS)
        if cohort.members[0].settings["permutation_scheme"] == "predictions":
            return self._result(table, n, THESE_STIMULI, _SHUFFLED_PREDICTIONS)
        if not cohort.draws_cover_stimuli():
            return self._result(table, n, THESE_STIMULI, _UNSHARED_DRAWS)
        return self._result(table, n, GENERAL)

    def differences(self) -> GroupTable:
        """The first half of the cohort against the second."""
        cohort, tested = self.cohort, self.cohort.has_draws or not self.over_stimuli
        differences = {name: cohort.differences(name) for name in cohort.measures if name in METRICS}
        statistics = {name: group.describe(values) for name, values in differences.items()}
        for name, values in differences.items():
            if tested and name in MAIN_METRICS:
                statistics[name] |= group.p_over_participants(values, self.seed, self.enhance, two_sided=True)
        table = self._table(differences["pattern_correlation"], statistics)
        return self._result(table, len(cohort.members) // 2, THESE_STIMULI if tested else None, two_sided=True)

    def _p_values(self, name: str) -> Statistics:
        first = self.cohort.members[0]
        level, sign = chance(name, first.scores), direction(name, first.scores)
        scores, draws = self.cohort.scores(name), self.cohort.draws(name)
        if self.over_stimuli:
            return group.p_over_both(scores, draws, sign, self.seed, self.enhance, self.scratch) if draws else {}
        if level is None or (not draws and self._is_lifted(name)):
            return {}
        effects = scores - (group.pool_draws(draws, self.scratch)[1] if draws else level)
        return group.p_over_participants(sign * effects, self.seed, self.enhance)

    def _is_lifted(self, name: str) -> bool:
        """A mean pattern, a mean distance or a repeated stimulus lifts some scores whatever the model is."""
        settings = self.cohort.members[0].settings
        return (
            (name == "pattern_correlation" and settings.get("score_on") == "raw")
            or ("cosine" in settings.get("rsa_method", "") and settings["rdm_metric"] != "crossnobis")
            or any(member.settings.get("stimuli_repeat") for member in self.cohort.members)
        )

    def _table(self, scores: np.ndarray, statistics: dict[str, Statistics]) -> pd.DataFrame:
        """The regions, ``n``, the means, and then each measure's other statistics."""
        columns = {"n": np.count_nonzero(~np.isnan(scores), axis=1)}
        columns |= {name: own[""] for name, own in statistics.items()}
        columns |= {prefix + name: values for name, own in statistics.items() for prefix, values in own.items()}
        return pd.concat([self.cohort.regions, pd.DataFrame(columns, self.cohort.regions.index)], axis=1)

    def _result(
        self, table: pd.DataFrame, n: int, holds_for: str | None, *notes: str, two_sided: bool = False
    ) -> GroupTable:
        result = GroupTable(table, holds_for, list(notes))
        if holds_for and (least := group.least_p(n, two_sided)) > ALPHA:
            result.notes.append(f"With {n} participants, no p-value can be below {least:.3g}.")
        return result
