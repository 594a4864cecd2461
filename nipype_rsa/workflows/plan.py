"""Reading and checking a study before any heavy work."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from nipype_rsa.core.errors import InputError, Problems, blame, first_few
from nipype_rsa.core.limits import check_limit
from nipype_rsa.core.numeric.workers import Workers
from nipype_rsa.io.bids.discovery import Dataset, RunFiles, find_derivatives, participants_in
from nipype_rsa.io.derivatives.dataset import check_ours, check_writable
from nipype_rsa.io.folders import files_under, is_there
from nipype_rsa.io.patterns.imported import trial_table_of
from nipype_rsa.io.runs.events import default_stimulus_column
from nipype_rsa.io.runs.selection import match_rules
from nipype_rsa.io.stimuli.features import open_stimulus_table
from nipype_rsa.io.stimuli.time_series import film_column
from nipype_rsa.io.tables.text_tables import header_of, read_table
from nipype_rsa.workflows.jobs import Job, JobPlanner
from nipype_rsa.workflows.nodes import those_set
from nipype_rsa.workflows.sources import PatternPlanner, PlannedPatterns
from nipype_rsa.workflows.study import Study, for_subject


@dataclass(eq=False)
class ParticipantPlan:
    """What would be done for one participant, or the ``problems`` that prevent it."""

    subject: str
    task: str
    space: str
    links: dict[str, Path]
    problems: Problems = field(default_factory=Problems)
    patterns: PlannedPatterns | None = None
    trials: pd.DataFrame = field(default_factory=pd.DataFrame)
    jobs: list[Job] = field(default_factory=list)


def plan_study(study: Study, progress: bool = False) -> list[ParticipantPlan]:
    """Pair the files and run every check, with a progress bar if asked. Writes nothing.

    A problem with the whole study raises `InputError`; one with a participant is in that participant's plan.
    """
    links = _input_datasets(study)
    check_writable(study.output_dir, "output directory", links)
    check_ours(study.output_dir)
    derived, suffix = (links["fmriprep"], "bold") if "fmriprep" in links else (links["estimates"], "betaseries")
    subjects = _subjects(study, derived)
    dataset = Dataset(study.bids_dir, derived, subjects, study.bids_filters, study.task, study.space, suffix)
    study = replace(study, select=_matched_rules(study, dataset, subjects))
    plans = [
        ParticipantPlan(subject, dataset.task, dataset.space, links)
        for subject in subjects
        if study.participant_label or dataset.took_part(subject)
    ]

    def fill(plan: ParticipantPlan) -> None:
        with plan.problems.collect():
            _plan_participant(study, dataset, plan, has_company=len(plans) > 1)

    Workers(progress=progress).run(fill, plans, "Checking participants")
    return plans


def _input_datasets(study: Study) -> dict[str, Path]:
    """By the names that sidecars use for them."""
    links = those_set(raw=study.bids_dir, estimates=study.estimates_dir)
    for folder in links.values():
        if not is_there(folder):
            raise InputError(f"{folder}: no such folder")
    # Only images of estimates carry their own grid and runs.
    if not (study.estimates_dir and _has_images(study.estimates_dir)):
        links["fmriprep"] = find_derivatives(study.bids_dir, study.fmriprep_dir)
    return links


def _has_images(estimates_dir: Path) -> bool:
    for subject in participants_in(estimates_dir):
        # The participant's own plan reports a folder that cannot be read.
        with suppress(InputError):
            if any("_betaseries." in path.name for path in files_under(estimates_dir / f"sub-{subject}")):
                return True
    return False


def _matched_rules(study: Study, dataset: Dataset, subjects: list[str]) -> list[str]:
    """Refuse a value of ``--select`` that nobody has.

    Participants who were not asked for count too, or one who made no errors could not be analysed alone.
    """
    unread = Problems()

    def own_files() -> Iterator[Path]:
        for subject in filter(dataset.took_part, subjects):
            with unread.collect():
                yield from filter(None, (_table_of(study, run) for run in dataset.runs(subject)))

    def tables(paths: Iterator[Path]) -> Iterator[pd.DataFrame]:
        for path in paths:
            with unread.collect():
                yield read_table(path)

    rules, unmatched = match_rules(study.select, tables(own_files()), tables(dataset.events_of_others(subjects)))
    if unmatched:
        raise InputError("\n".join([*unmatched, *(f"Not searched: {problem}" for problem in unread[:3])]))
    return rules


def _table_of(study: Study, run: RunFiles) -> Path | None:
    """The table whose rows are a run's trials: that of its imported estimates, or else its events."""
    listed = trial_table_of(run.images[0])
    return listed if study.estimates_dir and is_there(listed) else run.events


def _subjects(study: Study, derived: Path) -> list[str]:
    present = participants_in(derived)
    known = {*present, *participants_in(study.bids_dir)}
    if unknown := [label for label in study.participant_label if label not in known]:
        raise InputError(
            f"{derived}: it has no participant {first_few(unknown)}; it has {first_few(present) or 'none'}"
        )
    if not (subjects := list(study.participant_label) or participants_in(study.estimates_dir or derived)):
        raise InputError(f"{study.estimates_dir or derived}: it has no sub-* folders")
    return subjects


def _plan_participant(study: Study, dataset: Dataset, plan: ParticipantPlan, has_company: bool) -> None:
    files = dataset.runs(plan.subject)
    columns = dict(_stimulus_columns(study, plan, files))
    if study.time_series and len(set(columns.values())) > 1:
        raise InputError("the feature tables of a time series must all name their films in the same way")
    # The first model's column says which rows are trials. Tables of trials call that column "stimulus".
    first = next(iter(columns.values()), study.stimulus_column)
    primary = ["stimulus"] if ("stimulus",) in columns.values() else list(first)
    plan.patterns = PatternPlanner(study, dataset, files, primary, plan.problems).patterns()
    if plan.patterns:
        plan.trials = plan.patterns.trials([name for own in columns.values() for name in own])
        check_limit("trials", len(plan.trials))
        joined_by = dict.fromkeys(columns, ()) if study.time_series else columns
        scope = plan.subject, plan.task, plan.space
        plan.jobs = JobPlanner(study, *scope, plan.patterns, plan.trials, joined_by, plan.problems, has_company).jobs()


def _stimulus_columns(
    study: Study, plan: ParticipantPlan, files: list[RunFiles]
) -> Iterator[tuple[Path, tuple[str, ...]]]:
    """For each model file that can be opened, the events columns that it is joined by."""
    table = next(filter(None, (_table_of(study, run) for run in files)), None)
    is_listed = table is not None and table.name.endswith("_trials.tsv")
    models = study.features, study.similarity, study.model_rdms, study.control
    for template in (template for own in models for template in own.values()):
        path, columns = for_subject(template, plan.subject), tuple(study.stimulus_column)
        with plan.problems.collect():
            if study.time_series:
                film = film_column(path)
                yield path, columns or ((film,) if film else ())
                continue
            id_name = open_stimulus_table(path, columns).id_name
            if table and not columns:
                with blame(table):
                    columns = default_stimulus_column(header_of(table), id_name, "stimulus" if is_listed else "")
            yield path, columns
