"""Nodes for one run of BOLD data."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from nipype.interfaces.base import File, InputMultiObject, traits

from nipype_rsa.core import glm
from nipype_rsa.core.errors import InputError, blame
from nipype_rsa.core.settings import TrialModel
from nipype_rsa.interfaces.base import Files, Interface
from nipype_rsa.interfaces.inputs import InFile, Inputs, option_inputs, text_list
from nipype_rsa.io.confounds import read_confounds
from nipype_rsa.io.events import Events, read_events, typical_duration
from nipype_rsa.io.folders import is_there
from nipype_rsa.io.grids import Grid, open_grid
from nipype_rsa.io.masks import brain_mask
from nipype_rsa.io.names import beside, check_same_run
from nipype_rsa.io.runs import Run, design_trials
from nipype_rsa.io.selection import match_rules
from nipype_rsa.io.tables import read_table
from nipype_rsa.io.time_series import ONLY_FILM, volume_table
from nipype_rsa.io.timing import Timing

_SOURCES = ("bold", "events", "confounds_file", "mask")


class _RunInputs(Inputs, option_inputs(TrialModel)):
    bold = InFile(mandatory=True, desc="a run as NIfTI or CIFTI, or either hemisphere as GIFTI")
    events = InFile(desc="a BIDS events table")
    confounds_file = InFile(desc="fMRIPrep's confounds table; without one, no confounds are modelled")
    mask = InFile(desc="a brain mask; by default one is computed from the data")
    sidecars = InputMultiObject(InFile(), desc="JSON files with the timing; by default the one beside the run")
    repetition_time = traits.Float(desc="seconds, in place of the sidecar's or the header's")
    found_start_time = traits.Float(desc="seconds: the StartTime that a plan has found, unless start_time is given")
    stimulus_column = text_list(
        "the events columns that name the stimulus; by default stimulus, stim_file or trial_type"
    )
    select = text_list("rules for which rows are trials: COLUMN=VALUE[,VALUE] or COLUMN!=VALUE")
    select_is_checked = traits.Bool(desc="the rules were matched with all runs' events, so take them as they are")


class _RunInterface(Interface):
    def read_run(self, grid: Grid) -> Run:
        """Everything but the events and the voxels."""
        bold, given = self.inputs.bold, self.given(TrialModel)
        if not self.get("confounds_file"):
            given.setdefault("confounds", "none")
        model = TrialModel(**given)
        timing = Timing(bold, self.get("sidecars") or list(filter(is_there, [beside(bold, ".json")])))
        if not 0 < (given_t_r := self.get("repetition_time", 1)) < 100:
            raise InputError(f"repetition_time must be in seconds; got {given_t_r:g}")
        if not (t_r := self.get("repetition_time") or timing.repetition_time() or grid.t_r):
            raise InputError(f"{bold}: neither a JSON sidecar nor its header gives its RepetitionTime")
        if (start := self.get("start_time", self.get("found_start_time"))) is None:
            start = timing.start_time()
        for name in ("events", "confounds_file"):
            check_same_run(bold, self.get(name, ""))
        confounds = read_confounds(self.get("confounds_file"), model, grid.n_maps)
        with blame(bold):
            run = Run(model, t_r, start, confounds, timing.notes)
        if not self.get("mask") and grid.has_background:
            run.warnings.append("There is no brain mask for this run, so one was computed from the data.")
        return run

    def read_events(self, run: Run) -> Events:
        path, select = self.inputs.events, self.get("select", ())
        if select and not self.get("select_is_checked"):
            # One run cannot tell a slip from a value that only other runs have.
            select, unmatched = match_rules(select, [read_table(path)])
            run.warnings += [f"In this run, {message}." for message in unmatched]
        return read_events(path, self.get("stimulus_column", ()), select)

    def _read_voxels(self, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        mask = brain_mask(grid, self.inputs.bold, self.get("mask"))
        return grid.read(self.inputs.bold, mask), mask

    def _count_unusable(self, run: Run, values: np.ndarray) -> None:
        n_unusable = int(np.isnan(values[:, 0]).sum())
        if 2 * n_unusable > len(values):
            raise InputError(
                f"{self.inputs.bold}: {n_unusable:,} of the {len(values):,} voxels in its mask are constant, "
                "not finite or have a mean near 0. If the data are already centred, use --signal-scaling none"
            )
        if n_unusable:
            run.warnings.append(f"Dropped {n_unusable:,} of {len(values):,} voxels: constant, not finite or nearly 0.")


class EstimateTrialsInputs(_RunInputs):
    events = InFile(mandatory=True, desc="a BIDS events table")
    default_duration = traits.Float(desc="seconds, for events with none; by default the median of the run's trials")


class EstimateTrialsOutputs(Files):
    betaseries = File(exists=True, desc="a map for each trial, in onset order")
    trials = File(exists=True, desc="a row for each map: its stimulus, its onset and the events' other columns")


class EstimateTrials(_RunInterface):
    """Estimate the response to each trial of a run, by LSS or LSA."""

    input_spec = EstimateTrialsInputs
    output_spec = EstimateTrialsOutputs

    def prepare(self, grid: Grid) -> tuple[Run, glm.RunDesign, pd.DataFrame]:
        """All that can be read and checked without the voxels."""
        run = self.read_run(grid)
        events = self.read_events(run)
        return run, *design_trials(run, events, self.get("default_duration") or typical_duration([events]))

    def work(self, folder: Path) -> dict[str, Any]:
        grid = open_grid(self.inputs.bold)
        run, design, trials = self.prepare(grid)
        series, mask = self._read_voxels(grid)
        estimates = glm.estimate_trials(series, design)
        del series
        self._count_unusable(run, estimates)
        metadata = run.describe() | {"VarianceInflation": design.inflation.round(2)}
        metadata["Settings"] |= {name: list(self.get(name, ())) for name in ("stimulus_column", "select")}
        outputs, desc = self.outputs_in(folder, metadata, *_SOURCES), f"desc-{run.model.trial_model}"
        names = [f"trial {number}" for number in range(1, len(trials) + 1)] + design.nuisance_names
        outputs.table(
            f"{desc}_design.tsv", pd.DataFrame(np.hstack([design.trials, design.nuisance]).round(6), columns=names)
        )
        return {
            "betaseries": outputs.image(f"{desc}_betaseries", grid, estimates, mask),
            "trials": outputs.table(f"{desc}_trials.tsv", trials),
            "out_files": outputs.files,
        }


class CleanTimeSeriesInputs(_RunInputs):
    film = traits.Str(hash_files=False, desc="what the whole run shows, if no events say which film is shown when")
    film_lengths = traits.Dict(
        hash_files=False, desc="seconds by film, to tell whether consecutive rows that name one are parts or repeats"
    )


class CleanTimeSeriesOutputs(Files):
    denoised = File(exists=True, desc="the volumes that show a film and are not censored")
    volumes = File(exists=True, desc="a row for each of those: its film, and the time into it")


class CleanTimeSeries(_RunInterface):
    """Remove confounds and drift from a run of a film or story."""

    input_spec = CleanTimeSeriesInputs
    output_spec = CleanTimeSeriesOutputs

    def prepare(self, grid: Grid) -> tuple[Run, np.ndarray, pd.DataFrame]:
        """All that can be read and checked without the voxels."""
        run = self.read_run(grid)
        events, kept = self.read_events(run) if self.get("events") else None, run.confounds.kept
        film, lengths = self.get("film", ONLY_FILM), self.get("film_lengths", {})
        with blame(self.get("events", self.inputs.bold)):
            table = volume_table(run.frame_times, kept, film, events, lengths)
        with blame(self.inputs.bold), run.explaining_censoring():
            nuisance = np.column_stack(list(run.nuisance().values()))
            glm.check_volumes(nuisance[kept])
        return run, nuisance, table

    def work(self, folder: Path) -> dict[str, Any]:
        grid = open_grid(self.inputs.bold)
        run, nuisance, table = self.prepare(grid)
        series, mask = self._read_voxels(grid)
        kept = run.confounds.kept
        series = glm.remove_nuisance(series, kept, nuisance, run.model.signal_scaling)
        series = series[:, np.isin(np.flatnonzero(kept), table["volume"])]
        self._count_unusable(run, series)
        outputs = self.outputs_in(folder, run.describe(), *_SOURCES)
        return {
            "denoised": outputs.image("desc-denoised_bold", grid, series, mask),
            "volumes": outputs.table("desc-denoised_volumes.tsv", table),
            "out_files": outputs.files,
        }
