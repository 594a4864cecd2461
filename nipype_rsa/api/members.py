"""Participants' results, in memory or on disk, as group tests and comparisons take them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from nipype_rsa.api.result import AnalysisResult
from nipype_rsa.core.errors import InputError, first_few
from nipype_rsa.core.inference.cohort import Cohort
from nipype_rsa.core.inference.tfce import TFCE
from nipype_rsa.core.results import Result
from nipype_rsa.io.derivatives.likeness import differing_sources
from nipype_rsa.io.derivatives.stored import Stored
from nipype_rsa.io.images.places import Places
from nipype_rsa.io.sources import Source

_NO_MESH = "Without --mesh there is no TFCE, and family-wise p-values come from the largest z."
Member = AnalysisResult | Stored


class LineUp(NamedTuple):
    """Participants with their regions matched, where those are, and the TFCE of a group's maps."""

    cohort: Cohort
    places: Places
    enhance: TFCE | None
    notes: list[str]

    @classmethod
    def of(
        cls, members: Sequence[Member], results: Sequence[Result], mesh: Source | None, read_atlases: bool
    ) -> "LineUp":
        """Only images of a result need the members' atlases."""
        cohort = Cohort(results)
        drawn = (one.drawn_places() if read_atlases and isinstance(one, Stored) else one.places for one in members)
        places = next(drawn).of_group(cohort.regions, () if members[0].key.is_native else drawn)
        if len(members) == 1:
            return cls(cohort, places, None, [])
        cohort.check_overlap([one.owner for one in members])
        if (edges := places.touching(cohort.regions.index, mesh)) is None:
            return cls(cohort, places, None, [] if places.are_listed else [_NO_MESH])
        return cls(cohort, places, TFCE(edges, len(cohort.regions)), [])


def members_of(results: Any, name: str) -> list[Member]:
    if isinstance(results, Result | str | os.PathLike):
        raise InputError(f"{name} must be a list, with a result for each participant")
    items = results.items() if isinstance(results, Mapping) else enumerate(() if results is None else results)
    return [member_of(result, f"{name}[{place!r}]") for place, result in items]


def member_of(result: Any, owner: str) -> Member:
    if isinstance(result, AnalysisResult):
        return replace(result, owner=result.owner or owner)
    if isinstance(result, str | os.PathLike):
        return Stored.at(Path(result).expanduser())
    if isinstance(result, Mapping):
        raise InputError(
            f"{owner} holds several feature sets; choose one of {first_few(result)} for everyone, or use compare_models"
        )
    raise InputError(f"{owner} must be a result of analyze, or the path of a saved one; got {type(result).__name__}")


def check_individual(members: Sequence[Member]) -> None:
    for one in members:
        if "Participants" in one.metadata or one.key.is_comparison:
            what = "a group" if "Participants" in one.metadata else "a comparison"
            raise InputError(f"{one.owner}: it is the result of {what}, not of a participant")


def labels_of(members: Sequence[Member]) -> list[str]:
    return [one.subject or str(number) for number, one in enumerate(members, 1)]


def note_on_sources(members: Sequence[Member]) -> list[str]:
    differing = first_few(differing_sources(members))
    return [f"Not all participants were analysed with these files: {differing}."] if differing else []
