"""How trials become the rows of feature RSA: as they are, or averaged, after each run is normalised."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nipype_rsa.core.design.schedule import Schedule
from nipype_rsa.core.labels import Labels, as_labels, group_means, stimulus_groups
from nipype_rsa.core.numeric.scaling import standardize
from nipype_rsa.core.regions.chunks import read_columns


class Trials(NamedTuple):
    """Each trial's stimulus, run and onset, in the order shown. Without stimuli, no trial repeats another."""

    stimuli: Labels | None
    runs: Labels
    onsets: np.ndarray | None = None

    def places_in_time(self) -> np.ndarray:
        """Of each trial, run after run."""
        return np.argsort(Schedule(np.arange(len(self.runs.codes)), self.runs.codes, self.onsets).in_time_order)


@dataclass(frozen=True, eq=False)
class Rows:
    """A row for each trial."""

    trials: Trials
    normalization: str = "none"

    def __len__(self) -> int:
        return len(self.trials.runs.codes)

    @property
    def stimuli(self) -> Labels | None:
        """Of each row."""
        return self.trials.stimuli

    @cached_property
    def units(self) -> Labels:
        """What a permutation exchanges: the stimuli, or single rows if there are none."""
        return self.stimuli or Labels(np.arange(len(self)), np.arange(len(self)))

    @cached_property
    def schedule(self) -> Schedule:
        """The order of presentation of the `units`."""
        runs = self.trials.runs
        return Schedule(self.units.codes, as_labels(runs.values, len(self), "runs").codes, self.trials.onsets)

    @cached_property
    def groups(self) -> np.ndarray:
        """Each row's group of stimuli."""
        return stimulus_groups(self.units)

    def describe(self) -> dict[str, np.ndarray]:
        """Each row's ``stimuli``, ``runs`` and ``onsets``, as far as they are known."""
        stimuli, runs, onsets = self.trials
        known = {"stimuli": stimuli and stimuli.values, "runs": runs.values, "onsets": onsets}
        return {name: values for name, values in known.items() if values is not None}

    def normalized(self, values: np.ndarray) -> np.ndarray:
        """(n_voxels, n_trials) patterns after run normalisation."""
        if self.normalization == "none":
            return values
        normalized = np.empty_like(values)
        for trials in self.trials.runs.rows():
            z_scores, scaling = standardize(values, trials)
            normalized[:, trials] = z_scores if self.normalization == "zscore" else z_scores * scaling.sd[:, None]
        normalized[~np.isfinite(values).all(axis=1)] = np.nan
        return normalized

    def showings(self, values: np.ndarray) -> np.ndarray:
        """(n_voxels, n_trials) patterns as those of each presentation in the `schedule`."""
        return self.normalized(values)

    def from_trials(self, values: np.ndarray) -> np.ndarray:
        """(n_voxels, n_trials) patterns to (n_voxels, n_rows)."""
        return self.normalized(values)


class StimulusRows(Rows):
    """A row for each stimulus, in sorted order: the mean of its trials."""

    @property
    def row_of_trial(self) -> Labels:
        assert self.trials.stimuli
        return self.trials.stimuli

    def __len__(self) -> int:
        return self.row_of_trial.n_distinct

    @cached_property
    def stimuli(self) -> Labels:
        return as_labels(self.row_of_trial.names, len(self), "stimuli")

    @cached_property
    def schedule(self) -> Schedule:
        return Schedule(self.row_of_trial.codes, self.trials.runs.codes, self.trials.onsets)

    def describe(self) -> dict[str, np.ndarray]:
        by_row = pd.DataFrame(super().describe()).groupby(self.row_of_trial.codes)
        agreed = by_row.first().where(by_row.nunique() == 1).fillna({"runs": ""})
        return {name: agreed[name].to_numpy() for name in agreed}

    def from_trials(self, values: np.ndarray) -> np.ndarray:
        return group_means(self.normalized(values), self.row_of_trial)


@dataclass(frozen=True)
class RowPatterns:
    """Trial patterns seen as rows, transformed only as their columns are read."""

    patterns: Any
    rows: Rows

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.patterns.shape[1]

    def read_columns(self, columns: np.ndarray) -> np.ndarray:
        return self.rows.from_trials(read_columns(self.patterns, columns))
