"""Two halves of the trials of each stimulus that repeats. They share its true pattern, and no noise."""

from typing import NamedTuple

import numpy as np

from nipype_rsa.core.design.rows import Trials
from nipype_rsa.core.labels import Labels, as_labels, group_means

_MIN_REPEATED = 4
# Trials of one run share noise unless they are this far apart: in seconds or, without onsets, in trials.
_APART_SECONDS, _APART_TRIALS = 20.0, 8


class Halves(NamedTuple):
    """Each stimulus's showings, dealt alternately."""

    #: The codes of the stimuli that repeat, and their trials.
    stimuli: np.ndarray
    trials: np.ndarray
    #: Of each of those trials: twice its stimulus's place in ``stimuli``, plus its half.
    labels: Labels

    @classmethod
    def across_runs(cls, trials: Trials) -> "Halves | None":
        """A showing is all of a stimulus's trials in one run. None if too few stimuli are in two runs."""
        assert trials.stimuli
        return cls._of_showings(trials.stimuli, trials.runs.codes)

    @classmethod
    def within_runs(cls, trials: Trials) -> "Halves | None":
        """A showing ends when its stimulus has been away for long enough. None if too few stimuli come back."""
        assert trials.stimuli
        n = len(trials.runs.codes)
        times, apart = (np.arange(n), _APART_TRIALS) if trials.onsets is None else (trials.onsets, _APART_SECONDS)
        order = np.lexsort((times, trials.runs.codes, trials.stimuli.codes))
        is_new = (np.diff(times[order]) >= apart) | (np.diff(trials.runs.codes[order]) != 0)
        showings = np.empty(n, np.int64)
        showings[order] = np.append(0, np.cumsum(is_new))
        return cls._of_showings(trials.stimuli, showings)

    @classmethod
    def _of_showings(cls, stimuli: Labels, occasions: np.ndarray) -> "Halves | None":
        n_occasions = occasions.max() + 1
        showings = as_labels(stimuli.codes * n_occasions + occasions, len(occasions), "showings")
        of_stimulus = showings.names // n_occasions
        turn = (np.arange(showings.n_distinct) - np.searchsorted(of_stimulus, of_stimulus))[showings.codes]
        trials = np.flatnonzero(np.bincount(of_stimulus)[stimuli.codes] > 1)
        repeated = np.unique(stimuli.codes[trials])
        if len(repeated) < _MIN_REPEATED:
            return None
        labels = as_labels(2 * stimuli.codes[trials] + turn[trials] % 2, len(trials), "halves")
        return cls(repeated, trials, labels)

    @property
    def first_trials(self) -> np.ndarray:
        """Of each stimulus."""
        return self.trials[self.labels.first_rows].reshape(-1, 2).min(axis=1)

    def means(self, values: np.ndarray) -> np.ndarray:
        """(n_voxels, n_trials) patterns to (2, n_voxels, n_stimuli)."""
        means = group_means(values.take(self.trials, axis=1), self.labels)
        return np.array([means[:, ::2], means[:, 1::2]], order="C")
