"""One run of BOLD data: its trials' estimates, or its cleaned volumes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError, blame
from nipype_rsa.core.options.steps import TrialModel
from nipype_rsa.core.trials import glm
from nipype_rsa.io.folders import is_there
from nipype_rsa.io.images.grids import Grid
from nipype_rsa.io.images.masks import brain_mask
from nipype_rsa.io.names import beside, check_same_run
from nipype_rsa.io.runs.confounds import read_confounds
from nipype_rsa.io.runs.events import Events
from nipype_rsa.io.runs.run_design import Run, design_trials
from nipype_rsa.io.runs.timing import Timing
from nipype_rsa.io.sources import Source, path_of
from nipype_rsa.io.stimuli.time_series import volume_table, with_confounds

_NO_START_TIME = (
    "An image in memory has no sidecar, so its first volume was taken to be at 0 s. Give start_time: after fMRIPrep's "
    "slice-timing correction, it is about half a TR."
)


class Showing(NamedTuple):
    """A film run's confounds and drift at every volume, and the table of the volumes that are kept."""

    nuisance: np.ndarray
    volumes: pd.DataFrame


@dataclass(eq=False)
class BoldRun:
    """Only `estimate` and `clean` read the voxels. The rest can be checked first."""

    grid: Grid
    #: Those of the trial model that were set, among any others.
    options: Mapping[str, Any]
    mask_source: Source | None = None
    confounds: Source | None = None
    #: JSON files with the timing; by default the one beside the run.
    sidecars: Sequence[str | Path] = ()
    #: Seconds, in place of what the sidecars or the header say.
    repetition_time: float | None = None
    found_start_time: float | None = None

    @property
    def t_r(self) -> float:
        return self.run.t_r

    @cached_property
    def mask(self) -> np.ndarray:
        return brain_mask(self.grid, self.mask_source)

    @cached_property
    def run(self) -> Run:
        """Everything but the events and the voxels."""
        bold, given = self.grid.source, TrialModel.among(self.options)
        model = TrialModel.of(given if self.confounds else {"confounds": "none"} | given)
        t_r, start, notes = self._timing(model)
        if self.confounds:
            check_same_run(str(bold), str(self.confounds))
        confounds = read_confounds(self.confounds, model, self.grid.n_maps)
        with blame(bold):
            run = Run(model, t_r, start, confounds, notes)
        if not self.mask_source and self.grid.has_background:
            run.warnings.append("There is no brain mask for this run, so one was computed from the data.")
        return run

    def design(self, events: Events, default_duration: float) -> tuple[glm.RunDesign, pd.DataFrame]:
        """The regressors, and the table of the trials that can be estimated."""
        check_same_run(str(self.grid.source), str(events.source))
        return design_trials(self.run, events, default_duration)

    def estimate(self, design: glm.RunDesign) -> np.ndarray:
        """(n_masked, n_trials)."""
        return self._usable(glm.estimate_trials(self._series(), design))

    def showing(self, film: str, events: Events | None, lengths: Mapping[str, float]) -> Showing:
        """The events say which film plays when. Without them, the whole run shows this one."""
        run, bold = self.run, self.grid.source
        if events:
            check_same_run(str(bold), str(events.source))
        with blame(events.source if events else bold):
            table = volume_table(run.frame_times, run.confounds.kept, film, events, lengths)
        with blame(bold), run.explaining_censoring():
            regressors, kept = run.nuisance(), run.confounds.kept
            nuisance = np.column_stack(list(regressors.values()))
            glm.check_volumes(nuisance[kept])
        is_drift = np.array([name not in run.confounds.regressors or name.startswith("cosine") for name in regressors])
        basis = glm.confound_basis(nuisance[kept][:, ~is_drift], nuisance[kept][:, is_drift])
        return Showing(nuisance, with_confounds(table, basis, kept))

    def clean(self, showing: Showing) -> np.ndarray:
        """(n_masked, n_volumes) of the volumes in its table."""
        kept = self.run.confounds.kept
        series = glm.remove_nuisance(self._series(), kept, showing.nuisance, self.run.model.signal_scaling)
        return self._usable(series[:, np.isin(np.flatnonzero(kept), showing.volumes["volume"])])

    def _series(self) -> np.ndarray:
        return self.grid.read(self.mask)

    def _timing(self, model: TrialModel) -> tuple[float, float, list[str]]:
        """The TR and the time of the first volume, with what the user should know of how they were found."""
        bold, path = self.grid.source, path_of(self.grid.source)
        beside_it = [beside(path, ".json")] if path else []
        timing = Timing(str(bold), self.sidecars or [path for path in beside_it if is_there(path)])
        if self.repetition_time is not None and not 0 < self.repetition_time < 100:
            raise InputError(f"repetition_time must be in seconds; got {self.repetition_time:g}")
        if not (t_r := self.repetition_time or timing.repetition_time() or self.grid.t_r):
            raise InputError(
                f"{bold}: neither a JSON sidecar nor its header gives its RepetitionTime; give repetition_time"
            )
        start = self.found_start_time if model.start_time is None else model.start_time
        if start is not None:
            return t_r, start, []
        start = timing.start_time()
        return t_r, start, timing.notes if path else [_NO_START_TIME]

    def _usable(self, values: np.ndarray) -> np.ndarray:
        n_unusable = int(np.isnan(values[:, 0]).sum())
        if 2 * n_unusable > len(values):
            raise InputError(
                f"{self.grid.source}: {n_unusable:,} of the {len(values):,} voxels in its mask are constant, "
                "not finite or have a mean near 0. If the data are already centred, use --signal-scaling none"
            )
        if n_unusable:
            self.run.warnings.append(
                f"Dropped {n_unusable:,} of {len(values):,} voxels: constant, not finite or nearly 0."
            )
        return values
