"""The participant and group reports: each one file that works offline."""

from collections.abc import Iterable, Sequence
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from nipype_rsa._version import __version__
from nipype_rsa.core.inference.cohort import Cohort
from nipype_rsa.core.inference.p_values import moments
from nipype_rsa.io.derivatives.findings import headline_measures, profiles, warnings_of
from nipype_rsa.io.derivatives.stored import Stored, collect, scored
from nipype_rsa.io.files import without_folders
from nipype_rsa.reports import answers, evidence, quality
from nipype_rsa.reports.card import Card
from nipype_rsa.reports.methods import methods

_LIBRARIES = ("nipype", "nilearn", "numpy", "scipy", "numba")
#: Under each heading, the cards, each with the analysis that it is about, if there is one.
Parts = dict[str, list[tuple[Stored | None, Card]]]


def participant_report(
    output_dir: Path, subject: str, command: str = "", failures: Sequence[str] = (), mesh: Path | None = None
) -> str:
    """Of everything in the participant's folder."""
    stored = collect(output_dir / f"sub-{subject}")
    analyses, parts = scored(stored), _first_parts(stored)
    for one in analyses:
        parts["Results"].append((one, answers.answer(one, analyses, mesh)))
        parts["Evidence"].append((one, evidence.of_participant(one)))
    if runs := [one for one in stored if one.key.kind == "run"]:
        parts["Quality"].append((None, quality.of_runs(runs)))
    fitted = [one for one in analyses if not one.key.is_comparison]
    for atlas in (one for one in stored if one.key.kind == "atlas"):
        own = [one for one in fitted if one.key._replace(kind="atlas", model="") == atlas.key]
        parts["Quality"].append((atlas, quality.of_atlas(atlas, own)))
    return _page(f"sub-{subject}", parts, warnings_of(stored), methods(fitted, profiles(stored)), command, failures)


def group_report(output_dir: Path, command: str = "", failures: Sequence[str] = (), mesh: Path | None = None) -> str:
    """Of everything in the group's folder."""
    own = collect(output_dir / "group")
    analyses, parts, all_members = scored(own), _first_parts(own), []
    subjects = dict.fromkeys(subject for one in analyses for subject in one.metadata["Participants"])
    stored = {subject: collect(output_dir / f"sub-{subject}") for subject in subjects}
    for one in analyses:
        members = _members(one, stored)
        cohort = _cohort(one, members)
        parts["Results"].append((one, answers.answer(one, analyses, mesh, cohort)))
        parts["Evidence"].append((one, evidence.of_group(one, members, cohort)))
        all_members += members
    if stored:
        parts["Quality"].append((None, quality.of_participants(stored)))
    described = methods([one for one in analyses if not one.key.is_comparison], profiles(own), all_members)
    return _page("Group", parts, warnings_of([*analyses, *profiles(own)]), described, command, failures)


def _first_parts(stored: Sequence[Stored]) -> Parts:
    """The profiles lead, as they sum up the cards that follow."""
    return {"Results": [(one, answers.side_by_side(one)) for one in profiles(stored)], "Evidence": [], "Quality": []}


def _members(one: Stored, stored: dict[str, list[Stored]]) -> list[Stored]:
    """The participants' analyses behind a group's. For a comparison, those of the first set come first."""
    kind = "feature" if one.key.kind == "comparison" else one.key.kind
    keys = [one.key._replace(kind=kind, model=model) for model in one.key.models]
    return [
        own for key in keys for subject in one.metadata["Participants"] for own in stored[subject] if own.key == key
    ]


def _cohort(one: Stored, members: list[Stored]) -> Cohort | None:
    """None for maps, and if the participants' files have changed since the group was tested."""
    if not one.places.are_listed or len(members) != len(one.key.models) * len(one.metadata["Participants"]):
        return None
    cohort, measure = Cohort([member.result() for member in members]), headline_measures(one)[0]
    means = moments(answers.participant_scores(one, cohort, measure))[0]
    unchanged = len(means) == len(one.scores) and np.allclose(means, one.scores[measure], equal_nan=True)
    return cohort if unchanged else None


def _page(
    title: str,
    parts: Parts,
    warnings: Iterable[str],
    described: tuple[str, dict[str, str]],
    command: str,
    failures: Sequence[str],
) -> str:
    scopes = list(dict.fromkeys(_scope(one) for one, _ in parts["Results"] if one))
    for one, card in chain(*parts.values()):
        if one and len(scopes) > 1:
            card.title += f" ({_scope(one)})"
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("nipype_rsa", "reports"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["cell"] = _cell
    return environment.get_template("report.html").render(
        title=title,
        scopes=scopes,
        parts={name: [card for _, card in cards if not card.is_empty] for name, cards in parts.items()},
        warnings=list(warnings),
        methods=described,
        versions={"nipype_rsa": __version__} | {name: version(name) for name in _LIBRARIES},
        command=command,
        failures=[without_folders(message) for message in failures],
    )


def _scope(one: Stored) -> str:
    return f"task {one.key.task}, in {one.key.space}"


def _cell(value: Any, column: str) -> str:
    if pd.isna(value):
        return "n/a"
    if isinstance(value, float):
        return f"{value:.1e}" if column.split()[-1] == "p" and value < 0.001 else f"{value:z.3f}"
    return str(value)
