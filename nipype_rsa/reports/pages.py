"""The participant and group reports: each one file that works offline."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from nipype_rsa._version import __version__
from nipype_rsa.io.collection import Stored, collect, scored
from nipype_rsa.io.findings import warnings_of
from nipype_rsa.reports import sections
from nipype_rsa.reports.methods import methods
from nipype_rsa.reports.sections import Card


def participant_report(
    output_dir: Path, subject: str, command: str = "", failures: Sequence[str] = (), mesh: Path | None = None
) -> str:
    """Of everything in the participant's folder."""
    stored = collect(output_dir / f"sub-{subject}")
    analyses, runs = scored(stored), [one for one in stored if one.key.kind == "run"]
    quality = [sections.run_quality(runs)] if runs else []
    for atlas in (one for one in stored if one.key.kind == "atlas"):
        quality.append(sections.coverage(atlas, [one for one in analyses if _atlas_of(one, [atlas])]))
    answers = [sections.answer(one, (), _atlas_of(one, stored), mesh) for one in analyses]
    parts = {"Results": answers, "Evidence": [sections.evidence(one) for one in analyses], "Quality": quality}
    return _page(f"sub-{subject}", analyses, parts, list(warnings_of(stored)), methods(analyses), command, failures)


def group_report(output_dir: Path, command: str = "", failures: Sequence[str] = (), mesh: Path | None = None) -> str:
    analyses = scored(collect(output_dir / "group"))
    subjects = dict.fromkeys(subject for one in analyses for subject in one.metadata["Participants"])
    stored = {subject: collect(output_dir / f"sub-{subject}") for subject in subjects}
    everyone, answers, all_members = [one for own in stored.values() for one in own], [], []
    for one in analyses:
        models = one.key.model.split(" minus ")
        keys = [one.key._replace(model=model, kind=one.key.kind.replace("comparison", "feature")) for model in models]
        members = [
            own for key in keys for subject in one.metadata["Participants"] for own in stored[subject] if own.key == key
        ]
        complete = len(members) == len(keys) * len(one.metadata["Participants"])
        answers.append(sections.answer(one, members * complete, _atlas_of(one, everyone), mesh))
        all_members += members
    people = Card(
        "Participants", ["Each has a report of their own, with the evidence and quality checks."], table=_people(stored)
    )
    parts = {"Results": answers, "Quality": [people] if stored else []}
    return _page(
        "Group", analyses, parts, list(warnings_of(analyses)), methods(analyses, all_members), command, failures
    )


def _people(stored: dict[str, list[Stored]]) -> pd.DataFrame:
    rows = []
    for subject, own in stored.items():
        runs = [one.metadata for one in own if one.key.kind == "run"]
        motion = pd.Series([value for run in runs for value in run["FramewiseDisplacement"] or ()], dtype=float)
        rows.append(
            {
                "Participant": f"sub-{subject}",
                "Trials": max(one.settings.get("n_trials", 0) for one in own) or None,
                "Permutation scheme": ", ".join(
                    sorted({one.settings.get("permutation_scheme", "") for one in own} - {""})
                )
                or None,
                "Mean displacement, mm": motion.mean(),
                "Warnings": len(list(warnings_of(own))),
            }
        )
    return pd.DataFrame(rows).dropna(axis=1, how="all")


def _atlas_of(analysis: Stored, stored: Sequence[Stored]) -> Stored | None:
    return next((one for one in stored if one.key == analysis.key._replace(kind="atlas", model="")), None)


def _page(
    title: str,
    analyses: Sequence[Stored],
    parts: dict[str, list[Card]],
    warnings: list[str],
    described: tuple[str, dict[str, str]],
    command: str,
    failures: Sequence[str],
) -> str:
    scopes = list(dict.fromkeys(f"task {one.key.task}, in {one.key.space}" for one in analyses))
    for cards in (parts["Results"], parts.get("Evidence", [])) if len(scopes) > 1 else ():
        for card, one in zip(cards, analyses, strict=False):
            card.title += f" (task {one.key.task}, in {one.key.space})"
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("nipype_rsa", "reports"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["cell"] = _cell
    versions = {"nipype_rsa": __version__} | {
        name: version(name) for name in ("nipype", "nilearn", "numpy", "scipy", "numba")
    }
    shown = {
        name: [card for card in cards if card.lines or card.pictures or card.table is not None]
        for name, cards in parts.items()
    }
    return environment.get_template("report.html").render(
        title=title,
        scopes=scopes,
        parts=shown,
        warnings=warnings,
        methods=described,
        versions=versions,
        command=command,
        failures=failures,
    )


def _cell(value: Any, column: str) -> str:
    if pd.isna(value):
        return "n/a"
    if isinstance(value, float):
        return f"{value:.1e}" if column.split()[-1] == "p" and value < 0.001 else f"{value:z.3f}"
    return str(value)
