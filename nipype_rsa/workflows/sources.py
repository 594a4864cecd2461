"""Where a participant's patterns come from: our trial model, cleaned time series, or imported estimates."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError, Problems
from nipype_rsa.core.limits import check_limit
from nipype_rsa.interfaces.trials import CleanTimeSeries, EstimateTrials
from nipype_rsa.io.bids.discovery import Dataset, RunFiles
from nipype_rsa.io.files import check_present
from nipype_rsa.io.folders import is_there
from nipype_rsa.io.images.grids import Grid
from nipype_rsa.io.images.masks import brain_mask, common_mask, data_mask
from nipype_rsa.io.images.opening import open_grid
from nipype_rsa.io.patterns import imported
from nipype_rsa.io.patterns.glmsingle import count_glmsingle, find_glmsingle, model_type
from nipype_rsa.io.patterns.glmsingle_order import glmsingle_order
from nipype_rsa.io.runs.events import Events, read_events, typical_duration
from nipype_rsa.io.runs.timing import Timing
from nipype_rsa.io.stimuli.time_series import ONLY_FILM, film_lengths, lists_runs
from nipype_rsa.workflows.nodes import those_set
from nipype_rsa.workflows.study import Study, for_subject


@dataclass(eq=False)
class PlannedRun:
    files: RunFiles
    trials: pd.DataFrame
    #: The node that makes its patterns, unless they are imported.
    interface: EstimateTrials | CleanTimeSeries | None = None
    n_volumes: int = 0
    t_r: float = 0.0
    warnings: list[str] = field(default_factory=list)


@dataclass(eq=False)
class PlannedPatterns:
    """A participant's runs, their common grid and mask, and the inputs of the node that gathers them."""

    runs: list[PlannedRun]
    grid: Grid
    mask: np.ndarray
    gather: dict[str, Any]
    settings: dict[str, Any]
    warnings: list[str]
    #: Each trial's place among the maps, if the maps are not the trials in turn.
    order: list[int] | None = None
    t_r: float | None = None

    def trials(self, columns: Sequence[str]) -> pd.DataFrame:
        """These columns of all runs' tables, where they exist, with each trial's run."""
        table = pd.concat([run.trials.assign(run=run.files.label) for run in self.runs], ignore_index=True)
        always = "stimulus", "events_stimulus", "run", "onset", "time", "volume"
        wanted = {name.casefold() for name in (*always, *columns)}
        return table[[name for name in table if name.casefold() in wanted]].fillna("")


@dataclass(eq=False)
class PatternPlanner:
    """Reads and checks all of a participant's runs, but no more of their images than headers and masks.

    A bad run goes into ``problems``, and the others go on so that the models and regions are checked too.
    """

    study: Study
    dataset: Dataset
    files: list[RunFiles]
    #: The events columns that name the stimulus. Of a time series, they name the film, and may be ``run`` or none.
    columns: list[str]
    problems: Problems
    warnings: list[str] = field(default_factory=list)

    @cached_property
    def grid(self) -> Grid:
        return open_grid(self.files[0].images[0])

    def patterns(self) -> PlannedPatterns | None:
        if self.study.time_series:
            return self._cleaned()
        if self.dataset.suffix != "bold":
            return self._imported()
        return self._from_glmsingle(self.study.estimates_dir) if self.study.estimates_dir else self._estimated()

    @property
    def _selection(self) -> dict[str, Any]:
        return {"stimulus_column": self.columns, "select": self.study.select}

    def _estimated(self) -> PlannedPatterns | None:
        events, runs = self._events(self.files), []
        duration = typical_duration(list(events.values())) if events else None
        for files, own in events.items():
            inputs = {"events": own.source, "default_duration": duration if own.lacks_durations else None}
            with self.problems.collect():
                runs.append(self._plan_run(files, EstimateTrials, inputs | self._selection))
        return self._from_bold(runs, self.study.trial_model.settings() | self._selection)

    def _cleaned(self) -> PlannedPatterns | None:
        runs, settings = [], self.study.trial_model.settings()
        for files, inputs in self._film_inputs().items():
            with self.problems.collect():
                runs.append(self._plan_run(files, CleanTimeSeries, inputs))
        del settings["trial_model"], settings["noise_model"]
        if patterns := self._from_bold(runs, settings | those_set(select=self.study.select)):
            if len(times := {run.t_r for run in runs}) > 1:
                raise InputError(f"the runs of a time series must have one TR; they have {sorted(times)}")
            patterns.t_r = times.pop()
        return patterns

    def _film_inputs(self) -> dict[RunFiles, dict[str, Any]]:
        """What tells each run's node which film is shown when."""
        if not self.columns:
            return {files: {"film": ONLY_FILM} for files in self.files}
        if not lists_runs(self.columns):
            events, subject = self._events(self.files), self.files[0].entities["sub"]
            features = [
                for_subject(path, subject) for path in (*self.study.features.values(), *self.study.control.values())
            ]
            shared = self._selection | {"film_lengths": film_lengths(features, list(events.values()))}
            return {files: {"events": own.source} | shared for files, own in events.items()}
        if len({files.entities.get("run") for files in self.files}) < len(self.files):
            raise InputError(
                "the features are listed by run, but run numbers repeat across sessions or acquisitions. "
                "Name each run's film in its events, and list the features by that column"
            )
        return {files: {"film": files.entities.get("run", "1")} for files in self.files}

    def _imported(self) -> PlannedPatterns | None:
        unlisted = [files for files in self.files if not is_there(imported.trial_table_of(files.images[0]))]
        events, parts = self._events(unlisted), {}
        for files in self.files:
            if files in events or files not in unlisted:
                with self.problems.collect():
                    open_grid(files.images[0], like=self.grid)
                    part = imported.import_run(files.images, events.get(files), self.columns, self.study.select)
                    if part.trials.empty:
                        self.warnings.append(
                            f"Left out {files.label}: none of its maps has a stimulus and passes --select."
                        )
                    else:
                        parts[files] = part
        if not parts:
            if self.problems:
                return None
            raise InputError(f"no run has trials. {self.warnings[0]}")
        runs = [PlannedRun(files, part.trials) for files, part in parts.items()]
        check_limit("trials", sum(len(run.trials) for run in runs))
        paths, order = _all_maps(list(parts.values()))
        settings = {"trial_model": "imported", "select": self.study.select}
        settings |= those_set(estimated_with=imported.common_settings(paths))
        mask, warnings = data_mask([open_grid(path, like=self.grid) for path in paths])
        return PlannedPatterns(runs, self.grid, mask, {"patterns": paths}, settings, self.warnings + warnings, order)

    def _from_glmsingle(self, folder: Path) -> PlannedPatterns | None:
        """GLMsingle's files name no run, stimulus or space, so those come from the study."""
        subject = f"sub-{self.files[0].entities['sub']}"
        if not (found := find_glmsingle(folder / subject)):
            raise InputError(f"{folder}: {subject} has no *_betaseries images and no GLMsingle output")
        events, parts = self._events(self.files), []
        for session in dict.fromkeys(None if None in found else files.entities.get("ses") for files in events):
            with self.problems.collect():
                if session not in found:
                    raise InputError(f"{folder}: it has no GLMsingle output for session {session}")
                own = {files: run for files, run in events.items() if session in (None, files.entities.get("ses"))}
                parts.append(self._glmsingle_maps(found[session], own))
        runs = [PlannedRun(files, own.trial_table(own.is_trial)) for files, own in events.items()]
        kind = model_type(next(iter(found.values())))
        settings = {"trial_model": "GLMsingle", "glmsingle_type": kind, "select": self.study.select}
        if (patterns := self._from_bold(runs, settings)) and parts:
            patterns.gather["patterns"], patterns.order = _all_maps(parts)
            patterns.gather |= {"reference": self.files[0].images[0], "allow_pickle": self.study.allow_pickle}
        return patterns

    def _glmsingle_maps(self, betas: Path, runs: dict[RunFiles, Events]) -> imported.Imported:
        n_maps, events = count_glmsingle(betas, self.grid, self.study.allow_pickle), list(runs.values())
        order = glmsingle_order(betas, runs, imported.modelled_rows(betas, n_maps, events), self.study.bids_dir)
        if order != sorted(order):
            labels = [files.label for files in runs]
            self.warnings.append(f"GLMsingle's runs are in the order {', '.join(labels[run] for run in order)}.")
        return imported.chronological_maps(betas, n_maps, events, order)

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
        check_limit("trials", sum(int(events.is_trial.sum()) for events in found.values()))
        if runs and not found and not self.problems:
            raise InputError(f"no run has trials, by the column {' and '.join(self.columns)}. {self.warnings[0]}")
        return found

    def _plan_run(
        self, files: RunFiles, node: type[EstimateTrials | CleanTimeSeries], inputs: dict[str, Any]
    ) -> PlannedRun:
        bold, model = files.images[0], self.study.trial_model
        grid = open_grid(bold, like=self.grid)
        if files.confounds is None and (model.confounds != ("none",) or model.fd_threshold is not None):
            raise InputError(f"{bold}: there is no confounds table beside it; to go without, use --confounds none")
        for path in filter(None, (files.confounds, files.mask, *files.sidecars)):
            check_present(path)
        own = {"bold": bold, "confounds_file": files.confounds, "mask": files.mask, "sidecars": list(files.sidecars)}
        inputs = inputs | {"select_is_checked": bool(inputs.get("select"))}
        interface = node(**those_set(**own, **inputs), **self._timing_inputs(files), **self.study.inputs_of(node))
        opened = interface.open_run(grid)
        _, trials = interface.prepare(opened)
        return PlannedRun(files, trials, interface, grid.n_maps, opened.t_r, opened.run.warnings)

    def _timing_inputs(self, files: RunFiles) -> dict[str, float]:
        """As values, since they may come from files that are not inputs of the node."""
        timing = Timing(files.images[0], files.sidecars, files.raw_sidecars)
        if (t_r := timing.repetition_time()) is None:
            raise InputError(f"{files.images[0]}: it has no JSON sidecar to give its RepetitionTime")
        inputs = {"repetition_time": t_r}
        if self.study.trial_model.start_time is None:
            inputs["found_start_time"] = timing.start_time()
        self.warnings += [note for note in timing.notes if note not in self.warnings]
        return inputs

    def _from_bold(self, runs: list[PlannedRun], settings: dict[str, Any]) -> PlannedPatterns | None:
        masks = []
        for run in runs:
            with self.problems.collect():
                bold = self.grid if run.files.mask else open_grid(run.files.images[0], like=self.grid)
                masks.append(brain_mask(bold, run.files.mask))
        if not runs or len(masks) < len(runs):
            return None
        mask, warnings = common_mask(masks, [run.files.label for run in runs])
        gather = those_set(
            mask=[run.files.mask for run in runs if run.files.mask],
            unmasked_runs=[run.files.images[0] for run in runs if not run.files.mask],
        )
        return PlannedPatterns(runs, self.grid, mask, gather, settings, self.warnings + warnings)


def _all_maps(parts: Sequence[imported.Imported]) -> tuple[list[Path], list[int]]:
    """The files, and each trial's place among their maps."""
    offsets = np.cumsum([0, *(part.n_maps for part in parts)])
    order = np.concatenate([offset + part.order for offset, part in zip(offsets, parts, strict=False)])
    return [path for part in parts for path in part.files], order.tolist()
