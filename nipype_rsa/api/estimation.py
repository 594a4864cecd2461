"""From all of a participant's BOLD runs to patterns: trial estimates, or the cleaned volumes of films."""

import json
import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nipype_rsa.api.arguments import checked_options, optional_source, texts
from nipype_rsa.api.bold import BoldRun, Showing
from nipype_rsa.core.errors import AnalysisWarning, InputError, count, first_few, repeated
from nipype_rsa.core.numeric.workers import Workers
from nipype_rsa.core.options.steps import TrialModel
from nipype_rsa.io.derivatives.provenance import ESTIMATED_WITH
from nipype_rsa.io.files import json_text
from nipype_rsa.io.images.nilearn_atlases import unpack_mask
from nipype_rsa.io.images.opening import open_grids
from nipype_rsa.io.names import entities
from nipype_rsa.io.patterns.gathering import PatternInput
from nipype_rsa.io.runs.events import Events, read_events, typical_duration
from nipype_rsa.io.runs.selection import checked_rules
from nipype_rsa.io.sources import InMemory, Source, as_sources, path_of
from nipype_rsa.io.stimuli.time_series import ONLY_FILM, film_column, film_lengths, lists_runs
from nipype_rsa.io.tables.text_tables import find_column, read_table


def estimate_trials(
    bold: Any,
    events: Any,
    mask: Any = None,
    confounds_file: Any = None,
    *,
    repetition_time: float | None = None,
    mesh: Any = None,
    stimulus_column: str | Sequence[str] | None = None,
    select: str | Sequence[str] | None = None,
    n_jobs: int = 1,
    progress: bool = True,
    **options: Any,
) -> tuple[list[Any], pd.DataFrame]:
    """Estimate the response to each trial, as the command does. Returns the first two arguments of `analyze`.

    Parameters
    ----------
    bold : 4D image, SurfaceImage, path or (n_volumes, n_voxels) array
        Or a list of those, one for each run.
    events : DataFrame or path
        A BIDS events table for each run.
    mask : image or path
        One for all runs, or one for each. By default it is computed from the data.
    confounds_file : DataFrame or path
        fMRIPrep's confounds table for each run. Without them, no confounds are modelled.
    repetition_time : float
        In seconds; by default from the sidecar beside each run, or from its header.
    mesh : nilearn mesh or path
        The surface of GIFTI files, which the SurfaceImages need, unless they are on fsaverage5.
    stimulus_column, select
        The events columns that name the stimulus, by default ``stimulus``, ``stim_file`` or ``trial_type``; and rules
        such as ``"trial_type!=catch"`` for which rows are trials. Other rows are modelled, and not estimated.
    **options
        Named as the flags are, such as ``trial_model="lsa"`` or ``confounds="simple"``.

    Returns
    -------
    patterns : list
        For each run, an image with a map for each trial and NaN outside the mask; or an array, if the run was one.
    trials : DataFrame
        A row for each map: its ``run`` from 1, its ``stimulus``, its ``onset``, and the events' other columns.

    Examples
    --------
    >>> events = pd.DataFrame({"onset": [10, 30, 50], "duration": 2, "stimulus": ["cat", "dog", "owl"]})
    >>> bold = np.random.default_rng(0).normal(100, 1, size=(40, 20))
    >>> patterns, trials = estimate_trials(bold, events, repetition_time=2, start_time=0)
    >>> patterns[0].shape, list(trials)
    ((3, 20), ['run', 'stimulus', 'onset', 'duration'])
    """
    runs = open_runs(bold, mask, confounds_file, repetition_time, checked_options(options, TrialModel))
    all_events = _read_events(events, len(runs), texts(stimulus_column, "stimulus_column"), texts(select, "select"))
    duration, mesh_source = typical_duration(all_events), optional_source(mesh, "mesh")
    designs, tables = zip(*(run.design(own, duration) for run, own in zip(runs, all_events, strict=True)), strict=True)
    # A missing mesh is found out now, and not after the first run's work.
    runs[0].grid.maps_of(np.zeros((runs[0].mask.sum(), 1)), runs[0].mask, mesh_source)
    patterns: list[Any] = [None] * len(runs)

    def estimate(number: int) -> None:
        run = runs[number]
        patterns[number] = run.grid.maps_of(run.estimate(designs[number]), run.mask, mesh_source)

    Workers(n_jobs, progress).run(estimate, range(len(runs)), "Trial estimates")
    for message in run_notes(runs):
        warnings.warn(message, AnalysisWarning, stacklevel=2)
    return patterns, _with_numbers(_all_runs(tables, runs[0]))


def open_runs(
    bold: Any, mask: Any, confounds: Any, repetition_time: float | None, options: Mapping[str, Any]
) -> list[BoldRun]:
    if not (sources := as_sources(bold, "bold")):
        raise InputError("bold is needed: a run, or a list of them")
    if twice := repeated(filter(None, map(path_of, sources))):
        raise InputError(f"{twice[0]}: it is in bold twice")
    masks = as_sources(unpack_mask(mask), "mask")
    masks_by_run = _for_each_run(masks * len(sources) if len(masks) == 1 else masks, len(sources), "mask")
    tables = _for_each_run(as_sources(confounds, "confounds_file"), len(sources), "confounds_file")
    grids = open_grids(sources, masks_by_run[0])
    return [
        BoldRun(grid, options, own_mask, table, repetition_time=repetition_time)
        for grid, own_mask, table in zip(grids, masks_by_run, tables, strict=True)
    ]


def run_notes(runs: Sequence[BoldRun]) -> list[str]:
    """Each warning once, with the runs that it is about."""
    numbers: dict[str, list[int]] = {}
    for number, run in enumerate(runs, 1):
        for message in run.run.warnings:
            numbers.setdefault(message, []).append(number)
    return [f"Run {first_few(own, 8)}: {message}" for message, own in numbers.items()]


def film_volumes(
    runs: Sequence[BoldRun],
    features: Sequence[Source],
    events: Any,
    films: Sequence[str],
    columns: Sequence[str],
    select: Sequence[str],
) -> list[Showing]:
    """Which moment of which film each run's volumes show."""
    if len(named_by := {film_column(source) for source in features}) != 1:
        raise InputError("the feature tables of a time series must all name their films in the same way")
    columns = columns or list(filter(None, named_by))
    if events is not None and films:
        raise InputError("give events or film, not both")
    if events is not None and columns and not lists_runs(columns):
        all_events = _read_events(events, len(runs), columns, select)
        lengths = film_lengths(features, all_events)
        return [run.showing("", own, lengths) for run, own in zip(runs, all_events, strict=True)]
    if events is not None or select:
        raise InputError("events and select need features whose first column names the film, as a column of the events")
    if not films and lists_runs(columns):
        films = [entities(Path(str(run.grid.source))).get("run", str(number)) for number, run in enumerate(runs, 1)]
        if repeated(films):
            raise InputError("the features are listed by run, but run numbers repeat; say what each shows with film")
    if not films and columns:
        raise InputError(f"the features name their films by {columns[0]}; say which each run shows with events or film")
    films = films or [ONLY_FILM]
    by_run = _for_each_run(list(films) * len(runs) if len(films) == 1 else films, len(runs), "film")
    return [run.showing(film, None, {}) for run, film in zip(runs, by_run, strict=True)]


def cleaned_patterns(runs: Sequence[BoldRun], showings: Sequence[Showing]) -> PatternInput:
    """Each run is cleaned only when its volumes are gathered."""

    def read(run: BoldRun, showing: Showing, mask: np.ndarray) -> Iterator[np.ndarray]:
        yield run.clean(showing)[mask[run.mask]]

    groups, masks = [], []
    for number, (run, showing) in enumerate(zip(runs, showings, strict=True), 1):
        cleaned = run.grid.reading_from(partial(read, run, showing), len(showing.volumes))
        groups.append([InMemory(f"run {number}", cleaned)])
        masks.append(InMemory(f"run {number}", run.grid.holding(run.mask[:, None])))
    volumes = _all_runs([showing.volumes for showing in showings], runs[0])
    return PatternInput(groups, [InMemory("the volumes", volumes)], masks)


def _read_events(events: Any, n_runs: int, columns: Sequence[str], select: Sequence[str]) -> list[Events]:
    if not (sources := as_sources(events, "events")):
        raise InputError("events is needed: a table for each run")
    rules = checked_rules(select, map(read_table, sources))
    return [read_events(source, columns, rules) for source in _for_each_run(sources, n_runs, "events")]


def _for_each_run(values: Sequence[Any], n_runs: int, name: str) -> list[Any]:
    """None for each, if there are none."""
    if values and len(values) != n_runs:
        raise InputError(f"{name} needs one item for each of {count(n_runs, 'run')}; it has {len(values)}")
    return list(values) or [None] * n_runs


def _all_runs(tables: Sequence[pd.DataFrame], first: BoldRun) -> pd.DataFrame:
    """One table, with each row's run first. It carries the trial model, so that a group can compare that."""
    numbered = []
    for number, table in enumerate(tables, 1):
        own = table.rename(columns={find_column(table.columns, "run"): "events_run"})
        own.insert(0, "run", number)
        numbered.append(own)
    table = pd.concat(numbered, ignore_index=True)
    # An image in memory needs its start time, which may well differ between participants.
    table.attrs[ESTIMATED_WITH] = json.loads(json_text(first.run.model.settings() | {"start_time": None}))
    return table


def _with_numbers(trials: pd.DataFrame) -> pd.DataFrame:
    """Events are read as text. Columns of numbers become numbers, but IDs such as 007 stay as they are."""
    for name in trials.columns.drop(["run", "stimulus", "onset"]):
        cells = trials[name].mask(trials[name] == "")
        values = pd.to_numeric(cells, errors="coerce")
        is_numeric = values.notna().equals(cells.notna()) and not cells.dropna().astype(str).str.match(r"0\d").any()
        trials[name] = values if is_numeric else cells
    return trials
