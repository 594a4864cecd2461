"""Where a participant's patterns come from: our trial model, cleaned time series, or imported estimates."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError, blame
from nipype_rsa.core.settings import TrialModel
from nipype_rsa.interfaces.trials import CleanTimeSeries, EstimateTrials
from nipype_rsa.io import estimates
from nipype_rsa.io.discovery import Dataset, RunFiles
from nipype_rsa.io.events import Events, read_events, stimulus_ids, typical_duration
from nipype_rsa.io.files import reading
from nipype_rsa.io.grids import Grid, brain_mask, common_mask, data_mask, open_grid
from nipype_rsa.io.tables import read_table
from nipype_rsa.io.time_series import ONLY_FILM
from nipype_rsa.workflows.study import Study


class Problems(list[str]):
    """Collects bad input, so that all of it is reported at once."""

    @contextmanager
    def collect(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if str(error) not in self:
                self.append(str(error))


@dataclass(eq=False)
class PlannedRun:
    files: RunFiles
    trials: pd.DataFrame
    #: The node that makes its patterns, unless they are imported.
    interface: EstimateTrials | CleanTimeSeries | None = None
    n_volumes: int = 0
    warnings: list[str] = field(default_factory=list)


@dataclass(eq=False)
class Patterns:
    """A participant's runs, their common grid and mask, and the inputs of the node that gathers them."""

    runs: list[PlannedRun]
    grid: Grid
    mask: np.ndarray
    gather: dict[str, Any]
    settings: dict[str, Any]
    warnings: list[str]
    t_r: float | None = None

    def trials(self, columns: Sequence[str]) -> pd.DataFrame:
        """These columns of all runs' tables, where they exist, with each trial's run."""
        table = pd.concat([run.trials.assign(run=run.files.label) for run in self.runs], ignore_index=True)
        wanted = {name.casefold() for name in ("stimulus", "events_stimulus", "run", "time", "volume", *columns)}
        return table[[name for name in table if name.casefold() in wanted]].fillna("")


class PatternPlanner:
    """Reads and checks all of a participant's runs, but no more of their images than headers and masks.

    A bad run goes into ``problems``, and the others go on so that the models and regions are checked too.
    """

    def __init__(
        self, study: Study, dataset: Dataset, files: list[RunFiles], columns: Sequence[str], problems: Problems
    ) -> None:
        self.study, self.dataset, self.files, self.columns, self.problems = (
            study,
            dataset,
            files,
            list(columns),
            problems,
        )
        self.grid = open_grid(files[0].images[0])
        self.warnings: list[str] = []

    def estimated(self) -> Patterns | None:
        events, runs = self._events(self.files), []
        duration = typical_duration(list(events.values())) if events else 1.0
        for files, own in events.items():
            inputs = {"events": own.path, "stimulus_column": self.columns, "select": self.study.select}
            inputs |= {"default_duration": duration} if own.lacks_durations else {}
            runs += self._plan_run(files, EstimateTrials, inputs)
        selection = {"stimulus_column": self.columns, "select": self.study.select}
        return self._from_bold(runs, TrialModel(**self.study.given(TrialModel)).settings() | selection)

    def cleaned(self) -> Patterns | None:
        """``columns`` is what names the film: nothing, ``run``, or columns of the events."""
        runs, by_run = [], [name.casefold() for name in self.columns] == ["run"]
        if self.columns and not by_run:
            for files, own in self._events(self.files).items():
                inputs = {"events": own.path, "stimulus_column": self.columns, "select": self.study.select}
                runs += self._plan_run(files, CleanTimeSeries, inputs)
        else:
            if by_run and len({files.entities.get("run") for files in self.files}) < len(self.files):
                raise InputError(
                    "the features are listed by run, but run numbers repeat across sessions or acquisitions. "
                    "Name each run's film in its events, and list the features by that column"
                )
            for files in self.files:
                runs += self._plan_run(
                    files, CleanTimeSeries, {"film": files.entities.get("run", "1") if by_run else ONLY_FILM}
                )
        settings = TrialModel(**self.study.given(TrialModel)).settings()
        patterns = self._from_bold(
            runs, {name: settings[name] for name in settings if name not in ("trial_model", "noise_model")}
        )
        if patterns:
            times = {
                run.interface.read_run(self.grid.require(run.files.images[0])).t_r for run in runs if run.interface
            }
            if len(times) > 1:
                raise InputError(f"the runs of a time series must have one TR; they have {sorted(times)}")
            patterns.t_r = times.pop()
        return patterns

    def imported(self) -> Patterns | None:
        unlisted = [files for files in self.files if not estimates.trial_table_of(files.images[0]).exists()]
        events, parts, runs = self._events(unlisted), [], []
        for files in self.files:
            with self.problems.collect():
                if files not in unlisted or files in events:
                    if (part := self._import_run(files, events.get(files))).trials.empty:
                        self.warnings.append(
                            f"Left out {files.label}: none of its maps has a stimulus and passes --select."
                        )
                    else:
                        parts.append(part)
                        runs.append(PlannedRun(files, part.trials))
        if not runs and not self.problems:
            raise InputError(f"no run has trials. {self.warnings[0]}")
        if not runs:
            return None
        mask, warnings = data_mask(self.grid, [path for part in parts for path in part.files])
        return Patterns(
            runs, self.grid, mask, _gather_inputs(parts), {"trial_model": "imported"}, self.warnings + warnings
        )

    def from_glmsingle(self, found: dict[str | None, Path]) -> Patterns | None:
        """GLMsingle's files say nothing of runs, trials or space, so those come from the study."""
        events, parts = self._events(self.files), []
        for session in dict.fromkeys(None if None in found else files.entities.get("ses") for files in events):
            with self.problems.collect():
                if session not in found:
                    raise InputError(f"{self.study.estimates_dir}: it has no GLMsingle output for session {session}")
                n_maps = estimates.count_glmsingle(found[session], self.grid, self.study.allow_pickle)
                own = [run for files, run in events.items() if session in (None, files.entities.get("ses"))]
                parts.append(estimates.chronological_maps(found[session], n_maps, own))
        runs = [PlannedRun(files, own.trial_table(own.is_trial)) for files, own in events.items()]
        if (patterns := self._from_bold(runs, {"trial_model": "GLMsingle"})) and parts:
            patterns.gather |= _gather_inputs(parts) | {"reference": str(self.files[0].images[0])}
            patterns.gather["allow_pickle"] = self.study.allow_pickle
        return patterns

    def _events(self, runs: Sequence[RunFiles]) -> dict[RunFiles, Events]:
        """Of the runs that have trials."""
        found = {}
        for files in runs:
            with self.problems.collect():
                if files.events is None:
                    raise self.dataset.missing_events(files)
                events = read_events(files.events, self.columns, self.study.select)
                if events.is_trial.any():
                    found[files] = events
                else:
                    why = "has a stimulus and passes --select" if len(events.table) else "follows its header"
                    self.warnings.append(f"Left out {files.label}: no row of {files.events.name} {why}.")
        if runs and not found and not self.problems:
            raise InputError(f"no run has trials, by the column {' and '.join(self.columns)}. {self.warnings[0]}")
        return found

    def _plan_run(
        self, files: RunFiles, node: type[EstimateTrials | CleanTimeSeries], inputs: dict[str, Any]
    ) -> list[PlannedRun]:
        planned = []
        with self.problems.collect():
            bold, model = files.images[0], TrialModel(**self.study.given(TrialModel))
            grid = self.grid.require(bold)
            if not files.sidecars:
                raise InputError(f"{bold}: it has no JSON sidecar to give its RepetitionTime")
            if files.confounds is None and (model.confounds != ("none",) or model.fd_threshold is not None):
                raise InputError(f"{bold}: there is no confounds table beside it; to go without, use --confounds none")
            inputs |= {
                "bold": bold,
                "confounds_file": files.confounds,
                "mask": files.mask,
                "sidecars": list(files.sidecars),
            }
            for path in (files.confounds, files.mask, *files.sidecars):
                with reading(path or bold):
                    pass
            interface = node(**{name: value for name, value in inputs.items() if value}, **self.study.given(TrialModel))
            run, _, trials = interface.prepare(grid)
            planned.append(PlannedRun(files, trials, interface, grid.n_maps, run.warnings))
        return planned

    def _import_run(self, files: RunFiles, events: Events | None) -> estimates.Imported:
        image = files.images[0]
        n_maps = self.grid.require(image).n_maps
        if events and estimates.is_by_trial_type(files.images, events):
            return estimates.maps_by_trial_type(files.images, events)
        if len(files.images) > 1:
            names = ", ".join(path.name for path in files.images)
            raise InputError(
                f"{image.parent}: one run has several images: {names}. Choose a desc with --bids-filter-file"
            )
        if events:
            return estimates.chronological_maps(image, n_maps, [events])
        table = read_table(estimates.trial_table_of(image))
        with blame(estimates.trial_table_of(image)):
            return estimates.listed_maps(image, table, stimulus_ids(table, self.columns, self.study.select))

    def _from_bold(self, runs: list[PlannedRun], settings: dict[str, Any]) -> Patterns | None:
        masks = []
        for run in runs:
            with self.problems.collect():
                masks.append(brain_mask(self.grid, run.files.images[0], run.files.mask))
        if not runs or len(masks) < len(runs):
            return None
        mask, warnings = common_mask(masks, [run.files.label for run in runs])
        gather = {
            "mask": [str(run.files.mask) for run in runs if run.files.mask],
            "unmasked_runs": [str(run.files.images[0]) for run in runs if not run.files.mask],
        }
        return Patterns(
            runs,
            self.grid,
            mask,
            {name: paths for name, paths in gather.items() if paths},
            settings,
            self.warnings + warnings,
        )


def _gather_inputs(parts: Sequence[estimates.Imported]) -> dict[str, Any]:
    offsets = np.cumsum([0, *(part.n_maps for part in parts)])
    order = np.concatenate([offset + part.order for offset, part in zip(offsets, parts, strict=False)])
    return {"patterns": [str(path) for part in parts for path in part.files], "order": order.tolist()}
