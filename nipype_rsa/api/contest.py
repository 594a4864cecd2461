"""Feature sets, or the models of classical RSA, tested against each other in one participant or in a group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nipype_rsa.api.members import LineUp, Member, check_individual, labels_of, note_on_sources
from nipype_rsa.api.result import AnalysisResult
from nipype_rsa.core.errors import InputError, first_few
from nipype_rsa.core.inference.group_level import GENERAL, NO_INFLUENCE, THESE_STIMULI, too_few_note
from nipype_rsa.core.inference.rivals import Profile, Rival, Rivals
from nipype_rsa.core.inference.two_factor import stimulus_factor
from nipype_rsa.core.options.metrics import COMPARED_METRICS, EFFECT_SIZE, GAINS, MAIN_GAIN, METRICS
from nipype_rsa.core.options.pairs import Pair
from nipype_rsa.core.options.steps import GroupOptions, score_columns
from nipype_rsa.core.results import Result
from nipype_rsa.io.derivatives.likeness import (
    check_alike,
    check_paired,
    have_one_baseline,
    shared_settings,
)
from nipype_rsa.io.derivatives.stored import Stored
from nipype_rsa.io.sources import Source


@dataclass(frozen=True, eq=False)
class Contest:
    """Making one refuses results that cannot be compared.

    Each participant has a result for each model, by name. In classical RSA, one result is that of all its models.
    """

    participants: Sequence[Mapping[str, Member]]
    options: GroupOptions
    mesh: Source | None = None
    #: Whether the results should be able to give images of an atlas.
    read_atlases: bool = True

    def __post_init__(self) -> None:
        if len(self.names) < 2:
            raise InputError(f"a comparison needs two or more models; got {first_few(self.names) or 'none'}")
        check_individual(self._everyone)
        if len(self.participants) == 1 and self.options.group_test != "both":
            raise InputError("group_test='participants' needs a group")
        for name in self.names[:1] if self._is_classical else self.names:
            having = [own for own in self.participants if name in own]
            if len(having) > 1:
                check_alike([own[name] for own in having])
            if not self._is_classical:
                check_paired([next(iter(own.values())) for own in having], [own[name] for own in having])

    @cached_property
    def names(self) -> list[str]:
        longest_first = sorted(self.participants, key=len, reverse=True)
        return list(dict.fromkeys(name for own in longest_first for name in own))

    @property
    def lead(self) -> str:
        """The measure that decides which model is best."""
        return next(name for name in (MAIN_GAIN, EFFECT_SIZE, *self.measures) if name in self.measures)

    @cached_property
    def measures(self) -> list[str]:
        if self._is_classical:
            method = self._first.settings["rsa_method"]
            return ["semipartial" if method == "regression" else method.replace("-", "_")]
        return [*METRICS, *(GAINS if all(have_one_baseline(list(own.values())) for own in self.participants) else ())]

    @cached_property
    def line_up(self) -> LineUp:
        results = [_loaded(one, [self._column(self.names[0], self.lead)]) for one in self._firsts]
        return LineUp.of(self._firsts, results, self.mesh, self.read_atlases)

    def profile(self) -> Profile:
        return self._rivals(self.names, [self.lead])[self.lead].profile()

    def differences(self, pairs: Sequence[Pair]) -> dict[str, np.ndarray]:
        """The (n_pairs, n_regions) columns of their tables: ``n``, the means, and each measure's other statistics."""
        by_measure = self._rivals(list(dict.fromkeys(name for pair in pairs for name in pair)), self.measures)
        statistics = {
            name: rivals.tested(pairs, self.line_up.enhance) if self._is_tested(name) else rivals.described(pairs)
            for name, rivals in by_measure.items()
        }
        columns = {"n": np.array([by_measure[self.lead].n_participants(pair) for pair in pairs])}
        columns |= {name: own[""] for name, own in statistics.items()}
        return columns | {prefix + name: values for name, own in statistics.items() for prefix, values in own.items()}

    def results(self, pairs: Sequence[Pair], differences: Mapping[str, np.ndarray]) -> dict[Pair, AnalysisResult]:
        """Each pair's own, from their `differences`."""
        regions, places, results = self.line_up.cohort.regions, self.line_up.places, {}
        settings = self.settings(len(pairs)) | {"difference": True, "compared": self.measures}
        for place, pair in enumerate(pairs):
            columns = pd.DataFrame({name: values[place] for name, values in differences.items()}, regions.index)
            table = pd.concat([regions, columns], axis=1)
            table = table.assign(holds_for=self.holds_for) if places.are_listed else table
            metadata = self.metadata("comparison", " minus ".join(pair), pair)
            results[pair] = AnalysisResult(table, settings, self.notes(), places=places, metadata=metadata)
        return results

    @property
    def holds_for(self) -> str:
        if not self._over_stimuli:
            return THESE_STIMULI
        return GENERAL if len(self.participants) > 1 else "new stimuli, in this participant"

    def settings(self, n_pairs: int) -> dict[str, Any]:
        shared = {name: value for name, value in shared_settings(self._everyone).items() if name != "models"}
        return shared | self.options.settings() | {"tfce": bool(self.line_up.enhance), "n_pairs": n_pairs}

    def metadata(self, what: str, model: str = "", having: Sequence[str] = ()) -> dict[str, Any]:
        """For a sidecar. ``having`` are the models that a participant needs in order to count."""
        key = self._first.key.of_contest(what, model)
        metadata = key.metadata() | {"Sources": [], "HoldsFor": self.holds_for}
        if len(self.participants) > 1:
            labelled = zip(labels_of(self._firsts), self.participants, strict=True)
            metadata["Participants"] = [label for label, own in labelled if all(name in own for name in having)]
        return metadata

    def notes(self) -> list[str]:
        notes = list(self.line_up.notes)
        if self.options.group_test == "both" and not self._over_stimuli:
            notes.append(NO_INFLUENCE.format("the p-values and intervals hold"))
        if self.line_up.enhance or not self._over_stimuli:
            notes += too_few_note(len(self.participants), two_sided=True)
        for name in self.names:
            members = [own[name] for own in self.participants if name in own]
            if len(members) < len(self.participants):
                notes.append(f"Only {len(members)} of the {len(self.participants)} participants have {name}.")
            notes += note_on_sources(members)
        return list(dict.fromkeys(notes))

    @property
    def _first(self) -> Member:
        return self._everyone[0]

    @property
    def _firsts(self) -> list[Member]:
        """A result of each participant."""
        return [next(iter(own.values())) for own in self.participants]

    @cached_property
    def _everyone(self) -> list[Member]:
        return list({id(one): one for own in self.participants for one in own.values()}.values())

    @property
    def _is_classical(self) -> bool:
        return self._first.key.kind != "feature"

    @cached_property
    def _over_stimuli(self) -> bool:
        lacking = [one for one in self._everyone if not one.influence]
        if lacking and len(self.participants) == 1:
            raise InputError(
                f"{lacking[0].owner}: it does not record how far the stimuli moved its scores; run it again"
            )
        return self.options.group_test == "both" and not lacking

    def _is_tested(self, measure: str) -> bool:
        return self._is_classical or measure in (*COMPARED_METRICS, *GAINS)

    def _column(self, model: str, measure: str) -> str:
        return score_columns([model], self._first.settings["rsa_method"])[0] if self._is_classical else measure

    def _rivals(self, names: Sequence[str], measures: Sequence[str]) -> dict[str, Rivals]:
        """By measure. Files are read a model at a time, and only the maps that are needed."""
        models: dict[str, dict[str, Rival]] = {measure: {} for measure in measures}
        for name in names:
            columns = [self._column(name, measure) for measure in measures]
            results = {place: _loaded(own[name], columns) for place, own in enumerate(self.participants) if name in own}
            for measure, column in zip(measures, columns, strict=True):
                models[measure][name] = Rival.of(self.line_up.cohort, results, column)
        seed, settings = self._first.settings["random_seed"], [one.settings for one in self._everyone]
        return {
            measure: Rivals(own, self._over_stimuli, stimulus_factor(settings, measure), seed)
            for measure, own in models.items()
        }


def _loaded(member: Member, columns: Sequence[str]) -> Result:
    return member.narrowed_to(columns).result() if isinstance(member, Stored) else member
