"""Two halves of the trials of each stimulus that repeats. They share its true pattern, and no noise."""

from typing import NamedTuple

import numpy as np

from nipype_rsa.core.design.rows import Trials
from nipype_rsa.core.labels import Labels, as_labels, group_means

_MIN_REPEATED = 4
# Trials of one run share noise unless they are this far apart: in seconds or, without onsets, in trials.
_APART_SECONDS, _APART_TRIALS = 20.0, 8


class Halves(NamedTuple):
    """Each stimulus's showings, dealt into two halves."""

    #: The codes of the stimuli that repeat, and their trials.
    stimuli: np.ndarray
    trials: np.ndarray
    #: Of each of those trials: its stimulus's place in ``stimuli``, and which of its showings it is in, from 0.
    places: np.ndarray
    turns: np.ndarray
    #: From 1 to 7: the bits of a turn whose parity is its half. With 1, showings are dealt alternately.
    dealing: int = 1

    @classmethod
    def of(cls, stimuli: Labels, occasions: np.ndarray) -> "Halves | None":
        """A showing is a stimulus's trials on one occasion, such as a run. None if too few stimuli have two.

        Trials whose occasion is -1 are left out.
        """
        used, n_occasions = np.flatnonzero(occasions >= 0), occasions.max() + 1
        codes = stimuli.codes[used]
        showings = as_labels(codes * n_occasions + occasions[used], len(used), "showings")
        of_stimulus = showings.names // n_occasions
        turns = (np.arange(showings.n_distinct) - np.searchsorted(of_stimulus, of_stimulus))[showings.codes]
        repeats = np.bincount(of_stimulus)[codes] > 1
        repeated, places = np.unique(codes[repeats], return_inverse=True)
        return cls(repeated, used[repeats], places, turns[repeats]) if len(repeated) >= _MIN_REPEATED else None

    @property
    def first_trials(self) -> np.ndarray:
        """Of each stimulus."""
        return self.trials[Labels(self.stimuli, self.places).first_rows]

    def means(self, values: np.ndarray) -> np.ndarray:
        """(n_voxels, n_trials) patterns to (2, n_voxels, n_stimuli)."""
        bits = self.turns & self.dealing
        half = (bits ^ bits >> 1 ^ bits >> 2) & 1
        # A stimulus with too few showings for this dealing is dealt alternately.
        half = np.where(np.bincount(self.places, half)[self.places] > 0, half, self.turns % 2)
        labels = Labels(np.arange(2 * len(self.stimuli)), 2 * self.places + half)
        means = group_means(values.take(self.trials, axis=1), labels)
        return np.array([means[:, ::2], means[:, 1::2]], order="C")


def spells(trials: Trials) -> np.ndarray:
    """Each trial's occasion within runs: a stimulus's trials are one occasion until it has been away long enough."""
    assert trials.stimuli
    n = len(trials.runs.codes)
    times, apart = np.arange(n), float(_APART_TRIALS)
    if trials.onsets is not None and np.isfinite(trials.onsets).all():
        times, apart = trials.onsets, _APART_SECONDS
    order = np.lexsort((times, trials.runs.codes, trials.stimuli.codes))
    is_new = (np.diff(times[order]) >= apart) | (np.diff(trials.runs.codes[order]) != 0)
    return np.append(0, np.cumsum(is_new))[np.argsort(order)]
