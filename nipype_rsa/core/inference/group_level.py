"""Which group test each measure of a cohort gets, and what its p-values hold for."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from nipype_rsa.core.inference import group_statistics as group
from nipype_rsa.core.inference import two_factor
from nipype_rsa.core.inference.cohort import Cohort
from nipype_rsa.core.inference.contrasts import above_zero, gain_contrast
from nipype_rsa.core.inference.p_values import ALPHA, Enhance, moments
from nipype_rsa.core.inference.two_factor import Agreement
from nipype_rsa.core.inference.widening import variance_across_teams, widen
from nipype_rsa.core.options.metrics import (
    ALIGNMENT,
    BANDED_COLUMNS,
    GAINS,
    MAIN_GAIN,
    METRICS,
    chance,
    direction,
)
from nipype_rsa.core.scoring.ceilings import ceiling_columns

GENERAL, THESE_STIMULI = "new participants and stimuli", "these stimuli only"
_NO_DRAWS = (
    "There are no p-values, as the participants have no draws. To add them, run the participant level again with {}. "
    "For sign flips alone, use --group-test participants."
)
NO_INFLUENCE = (
    "Some results do not record how far the stimuli moved their scores, as those of earlier versions do not. So {} "
    "for these stimuli only. To mend that, run the participant level again."
)
_SHUFFLED_PREDICTIONS = (
    "Shuffled predictions do not show what the metrics are by chance, so their p-values hold for these stimuli only. "
    "Run the participant level again with --permutation-scheme auto."
)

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
        statistics = {name: self._statistics(name) for name in measures}
        table, n = self._table(cohort.scores(measures[0]), statistics), len(cohort.members)
        table = table.assign(**self._averages())
        if not self.over_stimuli:
            return self._result(table, n, THESE_STIMULI)
        has_influence = all(map(cohort.influence, measures))
        notes = [] if has_influence else [NO_INFLUENCE.format("the intervals hold")]
        if not cohort.has_draws and MAIN_GAIN not in measures:
            is_classical = "models" in cohort.members[0].settings
            flag = "--n-permutations 1000" if is_classical else "--alignment-draws 1000, which is the default"
            return self._result(table, n, None, _NO_DRAWS.format(flag), *notes)
        tested = [name for name in measures if cohort.draws(name)]
        if any(map(self._shuffles_predictions, tested)):
            return self._result(table, n, THESE_STIMULI, _SHUFFLED_PREDICTIONS, *notes)
        if not all(map(cohort.influence, tested)) and not cohort.draws_cover_stimuli():
            return self._result(table, n, THESE_STIMULI, NO_INFLUENCE.format("the p-values and intervals hold"))
        return self._result(table, n, GENERAL, *notes)

    def stimulus_null(self, name: str) -> tuple[np.ndarray, group.Pool]:
        """The group means to test, and their draws over stimuli."""
        cohort, scores, teams = self.cohort, self.cohort.scores(name), self.cohort.teams()
        pool, means = group.pool_draws(cohort.draws(name), self.scratch, teams), moments(scores)[0]
        if not (influence := cohort.influence(name)) or (len(teams) == 1 and not self._shuffles_predictions(name)):
            return means, pool
        if self._shuffles_predictions(name):
            # Such draws vary too little even for one participant.
            agreement = Agreement.of(one.read() for one in influence)
            variance = two_factor.over_both(scores - pool.null_means, agreement)
        else:
            agreement = Agreement.of(Agreement.of(influence[one].read() for one in team).total for team in teams)
            variance = variance_across_teams(pool, agreement)
        return widen(pool, means, variance, agreement, self.seed), pool

    def _shuffles_predictions(self, name: str) -> bool:
        """The alignment test relabels under every scheme."""
        return name != ALIGNMENT and any(member.scheme == "predictions" for member in self.cohort.members)

    def _statistics(self, name: str) -> Statistics:
        cohort, scores = self.cohort, self.cohort.scores(name)
        influence, settings = (
            cohort.influence(name) if self.over_stimuli else [],
            [one.settings for one in cohort.members],
        )
        agreement = Agreement.of(one.read() for one in influence) if influence else None
        if name in GAINS:
            contrast = gain_contrast(name, cohort.scores, agreement, settings)
            return contrast.described() | above_zero(contrast, self.seed, self.enhance)
        if agreement is None:
            variance = two_factor.over_participants(scores)
        else:
            variance = two_factor.over_both(scores, agreement, two_factor.stimulus_factor(settings))
        return group.describe(scores, variance) | self._p_values(name)

    def _averages(self) -> dict[str, np.ndarray]:
        """The columns that have no test. A share of the ceiling is that of the means, of those who have a ceiling."""
        cohort = self.cohort
        columns = {name: moments(cohort.scores(name))[0] for name in BANDED_COLUMNS if cohort.has(name)}
        for name in (name for name in METRICS if cohort.has(f"ceiling_{name}")):
            ceilings = cohort.scores(f"ceiling_{name}")
            score = moments(np.where(np.isnan(ceilings), np.nan, cohort.scores(name)))[0]
            columns |= ceiling_columns(name, score, moments(ceilings)[0], cohort.members[0].settings["score_on"])
        return columns

    def _p_values(self, name: str) -> Statistics:
        first = self.cohort.members[0]
        level, sign = chance(name, first.scores), direction(name, first.scores)
        scores, draws = self.cohort.scores(name), self.cohort.draws(name)
        if self.over_stimuli:
            if not draws:
                return {}
            means, pool = self.stimulus_null(name)
            return group.p_over_both(means, pool.draws, scores - pool.null_means, sign, self.seed, self.enhance)
        # By chance, alignment is what its draws are.
        if draws and (level is not None or name == ALIGNMENT):
            effects = scores - group.pool_draws(draws, self.scratch).null_means
        elif level is None or self._is_lifted(name):
            return {}
        else:
            effects = scores - level
        return group.p_over_participants(sign * effects, self.seed, self.enhance)

    def _is_lifted(self, name: str) -> bool:
        """A mean pattern or distance, a curved relation to a control or a repeated stimulus lifts some scores."""
        settings = self.cohort.members[0].settings
        return (
            (name == "pattern_correlation" and settings.get("score_on") == "raw")
            or ("cosine" in settings.get("rsa_method", "") and settings["rdm_metric"] != "crossnobis")
            or ("control" in settings and "models" in settings)
            or any(member.settings.get("stimuli_repeat") for member in self.cohort.members)
        )

    def _table(self, scores: np.ndarray, statistics: dict[str, Statistics]) -> pd.DataFrame:
        """The regions, ``n``, the means, and then each measure's other statistics."""
        columns = {"n": np.count_nonzero(~np.isnan(scores), axis=1)}
        columns |= {name: own[""] for name, own in statistics.items()}
        columns |= {prefix + name: values for name, own in statistics.items() for prefix, values in own.items()}
        return pd.concat([self.cohort.regions, pd.DataFrame(columns, self.cohort.regions.index)], axis=1)

    def _result(self, table: pd.DataFrame, n: int, holds_for: str | None, *notes: str) -> GroupTable:
        by_t = MAIN_GAIN in self.cohort.measures and self.over_stimuli
        too_few = too_few_note(n, by_t=by_t) if holds_for and (self.enhance or not by_t) else []
        return GroupTable(table, holds_for, [*notes, *too_few])


def too_few_note(n_participants: int, two_sided: bool = False, by_t: bool = False) -> list[str]:
    """In a test by t, only TFCE is held back by the number of sign flips."""
    least, which = group.least_p(n_participants, two_sided), "p-value of TFCE" if by_t else "p-value"
    return [f"With {n_participants} participants, no {which} can be below {least:.3g}."] if least > ALPHA else []
