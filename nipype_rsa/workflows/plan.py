"""Reading and checking a study before any heavy work."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nipype_rsa.core.errors import InputError, blame, first_few
from nipype_rsa.core.limits import check_limit
from nipype_rsa.io.derivatives import check_ours, check_writable
from nipype_rsa.io.discovery import Dataset, RunFiles, find_derivatives, participants_in
from nipype_rsa.io.estimates import find_glmsingle, trial_table_of
from nipype_rsa.io.events import default_stimulus_column
from nipype_rsa.io.features import open_stimulus_table
from nipype_rsa.io.tables import table_rows
from nipype_rsa.io.time_series import film_column
from nipype_rsa.workflows.jobs import Job, JobPlanner
from nipype_rsa.workflows.sources import PatternPlanner, Patterns, Problems
from nipype_rsa.workflows.study import Study, for_subject


@dataclass(eq=False)
class ParticipantPlan:
    """What would be done for one participant, or the ``problems`` that prevent it."""

    subject: str
    task: str
    space: str
    links: dict[str, Path]
    problems: Problems = field(default_factory=Problems)
    patterns: Patterns | None = None
    trials: Any = None
    jobs: list[Job] = field(default_factory=list)


def plan_study(study: Study) -> list[ParticipantPlan]:
    """Pair the files and run every check. Writes nothing.

    A problem with the whole study raises `InputError`; one with a participant is in that participant's plan.
    """
    if not study.bids_dir.is_dir():
        raise InputError(f"{study.bids_dir}: no such folder")
    if study.estimates_dir and not study.estimates_dir.is_dir():
        raise InputError(f"{study.estimates_dir}: no such folder")
    links = {"raw": study.bids_dir} | ({"estimates": study.estimates_dir} if study.estimates_dir else {})
    # Only images of estimates carry their own grid and runs.
    images_imported = study.estimates_dir and next(study.estimates_dir.glob("sub-*/**/*_betaseries.*"), None)
    if not images_imported:
        links["fmriprep"] = find_derivatives(study.bids_dir, study.fmriprep_dir)
    derived = links["estimates" if images_imported else "fmriprep"]
    check_writable(study.output_dir, "output directory", study.bids_dir, list(links.values())[1:])
    check_ours(study.output_dir)
    present = participants_in(derived)
    if unknown := [
        label for label in study.participant_label if label not in {*present, *participants_in(study.bids_dir)}
    ]:
        raise InputError(
            f"{derived}: it has no participant {first_few(unknown)}; it has {first_few(present) or 'none'}"
        )
    subjects = list(study.participant_label or participants_in(links.get("estimates", derived)))
    if not subjects:
        raise InputError(f"{links.get('estimates', derived)}: it has no sub-* folders")
    suffix = "betaseries" if images_imported else "bold"
    dataset = Dataset(study.bids_dir, derived, subjects, study.bids_filters, study.task, study.space, suffix)
    if not study.participant_label:
        subjects = [subject for subject in subjects if dataset.took_part(subject)]
    plans = [ParticipantPlan(subject, dataset.task, dataset.space, links) for subject in subjects]
    for plan in plans:
        with plan.problems.collect():
            _plan_participant(study, dataset, plan)
    return plans


def _plan_participant(study: Study, dataset: Dataset, plan: ParticipantPlan) -> None:
    files = dataset.runs(plan.subject)
    columns = dict(_stimulus_columns(study, plan, files))
    # The first model's column says which rows are trials. Tables of trials call that column "stimulus".
    primary = (
        ("stimulus",)
        if ("stimulus",) in columns.values()
        else next(iter(columns.values()), tuple(study.stimulus_column))
    )
    planner = PatternPlanner(study, dataset, files, primary, plan.problems)
    if study.time_series:
        if len(set(columns.values())) > 1:
            raise InputError("the feature tables of a time series must all name their films in the same way")
        plan.patterns = planner.cleaned()
    elif dataset.suffix != "bold":
        plan.patterns = planner.imported()
    elif study.estimates_dir:
        if not (found := find_glmsingle(study.estimates_dir / f"sub-{plan.subject}")):
            raise InputError(
                f"{study.estimates_dir}: sub-{plan.subject} has no *_betaseries images and no GLMsingle output"
            )
        plan.patterns = planner.from_glmsingle(found)
    else:
        plan.patterns = planner.estimated()
    if plan.patterns:
        plan.trials = plan.patterns.trials([name for own in columns.values() for name in own])
        check_limit("trials", len(plan.trials))
        own_columns = {path: () if study.time_series else own for path, own in columns.items()}
        plan.jobs = JobPlanner(
            study, plan.subject, plan.space, plan.patterns, plan.trials, own_columns, plan.problems
        ).jobs()


def _stimulus_columns(
    study: Study, plan: ParticipantPlan, files: list[RunFiles]
) -> Iterator[tuple[Path, tuple[str, ...]]]:
    """For each model file that can be opened, the events columns that it is joined by."""
    listed = trial_table_of(files[0].images[0])
    table = (
        listed if study.estimates_dir and listed.exists() else next((run.events for run in files if run.events), None)
    )
    for template in (*study.features.values(), *study.similarity.values(), *study.model_rdms.values()):
        path = for_subject(template, plan.subject)
        with plan.problems.collect():
            if study.time_series:
                yield path, tuple(study.stimulus_column) or ((name,) if (name := film_column(path)) else ())
                continue
            id_name = open_stimulus_table(path, study.stimulus_column).id_name
            if study.stimulus_column or table is None:
                yield path, tuple(study.stimulus_column)
            else:
                with blame(table):
                    also = ["stimulus"] * (table == listed)
                    yield path, default_stimulus_column(next(table_rows(table))[1], id_name, *also)
