"""Everything about one run but its image: timing, events and confounds, read and checked."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError, blame, count, first_few
from nipype_rsa.core.limits import check_limit
from nipype_rsa.core.options.steps import TrialModel
from nipype_rsa.core.trials import glm, regressors
from nipype_rsa.io.runs.confounds import Confounds
from nipype_rsa.io.runs.events import Events


@dataclass(eq=False)
class Run:
    """The volumes of a run, and what is regressed out of them."""

    model: TrialModel
    t_r: float
    start_time: float
    confounds: Confounds
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        with self.explaining_censoring():
            if (n_kept := self.confounds.kept.sum()) < 5:
                raise InputError(f"only {n_kept} of its {len(self.confounds.kept)} volumes are left after censoring")

    @contextmanager
    def explaining_censoring(self) -> Iterator[None]:
        """Add what was censored, and why, to a refusal that may come of too few volumes."""
        try:
            yield
        except InputError as error:
            if not self.confounds.censored:
                raise
            causes = " and ".join(self.confounds.censored)
            raise InputError(f"{error}. Of the run's {len(self.confounds.kept)} volumes, {causes}") from None

    @property
    def frame_times(self) -> np.ndarray:
        return self.start_time + self.t_r * np.arange(len(self.confounds.kept))

    def nuisance(self) -> dict[str, np.ndarray]:
        """The confounds and the drift at every volume. fMRIPrep's cosines, if chosen, take the place of ours."""
        high_pass = 0 if self.confounds.has_drift else self.model.high_pass
        return self.confounds.regressors | regressors.drifts(self.frame_times, high_pass)

    def describe(self) -> dict[str, Any]:
        """For the sidecar."""
        displacement = self.confounds.displacement
        return {
            "Settings": self.model.settings(),
            "RepetitionTime": self.t_r,
            "StartTime": self.start_time,
            "Confounds": list(self.confounds.regressors),
            "Drift": "fMRIPrep's cosines" if self.confounds.has_drift else "cosine" if self.model.high_pass else "none",
            "CensoredVolumes": np.flatnonzero(~self.confounds.kept),
            "FramewiseDisplacement": None if displacement is None else displacement.round(3),
            "Warnings": self.warnings,
        }


def design_trials(run: Run, events: Events, default_duration: float) -> tuple[glm.RunDesign, pd.DataFrame]:
    """The regressors and the table of the trials that can be estimated. The others go into the run's warnings."""
    with blame(events.source):
        check_limit("trials", int(events.is_trial.sum()))
    times, kept, onsets = run.frame_times, run.confounds.kept, events.onsets
    durations = np.where(events.durations > 0, events.durations, default_duration)
    usable = events.is_trial & regressors.responds(onsets, durations, times[kept], run.t_r)
    lost = events.is_trial & ~usable
    with blame(events.source):
        _check_trials(run, events, usable)
        kinds = np.where(lost, "trials left out", events.kinds())
        in_scan = ~usable & (onsets + durations > times[0] - 24) & (onsets < times[-1])
        others = {
            f"events: {kind}": regressors.summed_response(onsets[rows], durations[rows], times, run.model.hrf)
            for kind in np.unique(kinds[in_scan])
            for rows in [in_scan & (kinds == kind)]
        }
        nuisance = others | run.nuisance()
        trials = regressors.responses(onsets[usable], durations[usable], times, run.model.hrf)
        matrix = np.column_stack(list(nuisance.values()))
        design = glm.RunDesign(run.model, kept, onsets[usable], trials[kept], matrix[kept], list(nuisance))
        with run.explaining_censoring():
            run.warnings += design.check()
    if lost.any():
        listed = first_few((f"{s} at {t:g} s" for s, t in zip(events.stimuli[lost], onsets[lost], strict=True)), 20)
        run.warnings.append(
            f"Left out {count(int(lost.sum()), 'trial')} with no response in the volumes kept: {listed}."
        )
    if events.untimed:
        run.warnings.append(f"Left out the events with no onset, on lines {first_few(events.untimed)}.")
    if events.repeated:
        run.warnings.append(f"Left out the events that repeat an earlier row, on lines {first_few(events.repeated)}.")
    if events.lacks_durations:
        n_filled = int((~(events.durations > 0)).sum())
        run.warnings.append(f"{count(n_filled, 'event')} with a zero or missing duration got {default_duration:g} s.")
    return design, events.trial_table(usable)


def _check_trials(run: Run, events: Events, usable: np.ndarray) -> None:
    onsets, times = events.onsets[events.is_trial], run.frame_times
    if not onsets.size:
        raise InputError("it has no trials: no row has a stimulus and passes --select")
    if 2 * usable.sum() < len(onsets):
        lost = (
            f"{len(onsets) - usable.sum()} of its {len(onsets)} trials have no response in the volumes kept: "
            f"the onsets run from {onsets[0]:g} to {onsets[-1]:g}, and the scan lasts {times[-1]:g} s"
        )
        if not times[0] - 24 < np.median(onsets) < times[-1]:
            raise InputError(f"{lost}. The onsets may be in milliseconds, not seconds")
        with run.explaining_censoring():
            raise InputError(lost)
    if run.model.trial_model == "lsa" and usable.sum() > len(times):
        raise InputError(f"{usable.sum():,} trials are too many for LSA of {len(times)} volumes. Use --trial-model lss")
    if (longest := np.nanmax(events.durations[usable], initial=0)) > 2 * times[-1]:
        raise InputError(f"a trial lasts {longest:g} s in a scan of {times[-1]:g} s; durations may be in milliseconds")
    onsets, stimuli = events.onsets[usable], events.stimuli[usable]
    if (twins := np.flatnonzero(np.diff(onsets) < 1e-6)).size:
        listed = first_few(f"{stimuli[k]} and {stimuli[k + 1]} at {onsets[k]:g} s" for k in twins)
        raise InputError(f"trials that share an onset cannot be told apart: {listed}. Keep one of each with --select")
