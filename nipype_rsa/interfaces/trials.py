"""Nodes for one run of BOLD data."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from nipype.interfaces.base import File, InputMultiObject, traits

from nipype_rsa.api.bold import BoldRun, Showing
from nipype_rsa.core.options.steps import TrialModel
from nipype_rsa.core.trials import glm
from nipype_rsa.interfaces.base import Files, Interface, log_warnings
from nipype_rsa.interfaces.inputs import InFile, Inputs, option_inputs, text_list
from nipype_rsa.io.derivatives.outputs import Outputs
from nipype_rsa.io.images.grids import Grid
from nipype_rsa.io.images.opening import open_grid
from nipype_rsa.io.runs.events import Events, read_events, typical_duration
from nipype_rsa.io.runs.selection import match_rules
from nipype_rsa.io.stimuli.time_series import ONLY_FILM
from nipype_rsa.io.tables.text_tables import read_table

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
    def open_run(self, grid: Grid) -> BoldRun:
        return BoldRun(
            grid,
            self.options,
            self.path("mask"),
            self.path("confounds_file"),
            self.get("sidecars", ()),
            self.get("repetition_time"),
            self.get("found_start_time"),
        )

    def read_events(self, bold: BoldRun) -> Events:
        path, select = Path(self.inputs.events), self.get("select", ())
        if select and not self.get("select_is_checked"):
            # One run cannot tell a slip from a value that only other runs have.
            select, unmatched = match_rules(select, [read_table(path)])
            bold.run.warnings += [f"In this run, {message}." for message in unmatched]
        return read_events(path, self.get("stimulus_column", ()), select)

    def outputs_in(self, folder: Path, metadata: dict[str, Any]) -> Outputs:
        log_warnings(metadata["Warnings"])
        sources = [path.name for path in map(self.path, _SOURCES) if path]
        return Outputs(folder, {"Sources": sources} | metadata)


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

    def prepare(self, bold: BoldRun) -> tuple[glm.RunDesign, pd.DataFrame]:
        """All that can be read and checked without the voxels."""
        events = self.read_events(bold)
        return bold.design(events, self.get("default_duration") or typical_duration([events]))

    def work(self, folder: Path) -> dict[str, Any]:
        bold = self.open_run(open_grid(Path(self.inputs.bold)))
        design, trials = self.prepare(bold)
        estimates = bold.estimate(design)
        metadata = bold.run.describe() | {"VarianceInflation": design.inflation.round(2)}
        metadata["Settings"] |= {name: list(self.get(name, ())) for name in ("stimulus_column", "select")}
        outputs, desc = self.outputs_in(folder, metadata), f"desc-{bold.run.model.trial_model}"
        names = [f"trial {number}" for number in range(1, len(trials) + 1)] + design.nuisance_names
        outputs.table(
            f"{desc}_design.tsv", pd.DataFrame(np.hstack([design.trials, design.nuisance]).round(6), columns=names)
        )
        return {
            "betaseries": outputs.image(f"{desc}_betaseries", bold.grid, estimates, bold.mask),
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

    def prepare(self, bold: BoldRun) -> Showing:
        """All that can be read and checked without the voxels."""
        events = self.read_events(bold) if self.get("events") else None
        return bold.showing(self.get("film", ONLY_FILM), events, self.get("film_lengths", {}))

    def work(self, folder: Path) -> dict[str, Any]:
        bold = self.open_run(open_grid(Path(self.inputs.bold)))
        showing = self.prepare(bold)
        series = bold.clean(showing)
        outputs = self.outputs_in(folder, bold.run.describe())
        return {
            "denoised": outputs.image("desc-denoised_bold", bold.grid, series, bold.mask),
            "volumes": outputs.table("desc-denoised_volumes.tsv", showing.volumes),
            "out_files": outputs.files,
        }
