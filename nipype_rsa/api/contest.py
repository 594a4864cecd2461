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
from nipype_rsa.core.options.metrics import COMPARED_METRICS, EFFECT_SIZE, GAINS, MAIN_GAIN, METRICS, chance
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

_NEEDS_DRAWS = (
    "The models are not tested against each other, as {}, so that each has its own level of chance. Run the "
    "participant level again with --n-permutations 1000."
)
_CENTRED = "Each model's scores are less the mean of its draws, as {}, so that each has its own level of chance."
_OTHER_PAIRS = "Some models lack pairs, so they are compared on different pairs. Leave out the same pairs of all."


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
        rivals = self._rivals(self.names, [self.lead])[self.lead]
        return rivals.profile() if self.holds_for else rivals.untested_profile()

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
    def holds_for(self) -> str | None:
        """None if there are no p-values."""
        if self._uneven_chance and not all(one.null for one in self._everyone):
            return None
        if not self._over_stimuli:
            return THESE_STIMULI
        return GENERAL if len(self.participants) > 1 else "new stimuli, in this participant"

    def settings(self, n_pairs: int) -> dict[str, Any]:
        shared = {name: value for name, value in shared_settings(self._everyone).items() if name != "models"}
        return shared | self.options.settings() | {"tfce": bool(self.line_up.enhance), "n_pairs": n_pairs}

    def metadata(self, what: str, model: str = "", having: Sequence[str] = ()) -> dict[str, Any]:
        """For a sidecar. ``having`` are the models that a participant needs in order to count."""
        key = self._first.key.of_contest(what, model)
        metadata: dict[str, Any] = key.metadata() | {"Sources": [], "HoldsFor": self.holds_for}
        if len(self.participants) > 1:
            labelled = zip(labels_of(self._firsts), self.participants, strict=True)
            metadata["Participants"] = [label for label, own in labelled if all(name in own for name in having)]
        return metadata

    def notes(self) -> list[str]:
        notes = list(self.line_up.notes)
        if self.options.group_test == "both" and not self._over_stimuli:
            notes.append(NO_INFLUENCE.format("the p-values and intervals hold"))
        if cause := self._uneven_chance:
            notes.append((_CENTRED if self.holds_for else _NEEDS_DRAWS).format(cause))
        if any(_has_uneven_pairs(one.settings) for one in self._everyone):
            notes.append(_OTHER_PAIRS)
        if self.holds_for and (self.line_up.enhance or not self._over_stimuli):
            notes += too_few_note(len(self.participants), two_sided=True, by_t=self._over_stimuli)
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

    @cached_property
    def _uneven_chance(self) -> str | None:
        """Why classical models that explain nothing would still differ in their scores, if they would."""
        if not self._is_classical:
            return None
        if "cosine" in self._first.settings["rsa_method"]:
            return "cosines count the mean distance"
        if "control" in self._first.settings:
            return "distances may follow a control in a curve"
        # What a few participants' orders do to a model shows as variance between participants.
        if np.mean(["models_follow_order" in one.settings for one in self._everyone]) > 0.25:
            return "neighbouring trials share noise and are alike in a model"
        return None

    def _is_tested(self, measure: str) -> bool:
        return bool(self.holds_for) and (self._is_classical or measure in (*COMPARED_METRICS, *GAINS))

    def _column(self, model: str, measure: str) -> str:
        return score_columns([model], self._first.settings["rsa_method"])[0] if self._is_classical else measure

    def _rivals(self, names: Sequence[str], measures: Sequence[str]) -> dict[str, Rivals]:
        """By measure. Files are read a model at a time, and only the maps that are needed."""
        models: dict[str, dict[str, Rival]] = {measure: {} for measure in measures}
        centred, cohort = bool(self._uneven_chance and self.holds_for), self.line_up.cohort
        for name in names:
            columns = [self._column(name, measure) for measure in measures]
            members = {place: own[name] for place, own in enumerate(self.participants) if name in own}
            results = {place: _loaded(one, columns) for place, one in members.items()}
            for measure, column in zip(measures, columns, strict=True):
                models[measure][name] = Rival.of(cohort, results, column, measure, centred)
        seed = self._first.settings["random_seed"]
        return {
            measure: Rivals(own, self._over_stimuli, seed, self._chance(measure)) for measure, own in models.items()
        }

    def _chance(self, measure: str) -> float | None:
        """A negative correlation with a model RDM is a finding, but a prediction below chance is none."""
        return None if self._is_classical else chance(measure, METRICS) or 0.0


def _has_uneven_pairs(settings: Mapping[str, Any]) -> bool:
    counts = settings.get("model_pairs", {})
    return len({counts.get(name) for name in settings.get("models", ())}) > 1


def _loaded(member: Member, columns: Sequence[str]) -> Result:
    return member.narrowed_to(columns).result() if isinstance(member, Stored) else member
