"""The rows and folds of films and stories, where each volume is a trial."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from nipype_rsa.core.design.folds import grouped_runs
from nipype_rsa.core.design.rows import Schedule, StimulusRows, Trials
from nipype_rsa.core.design.splitter import Splitter
from nipype_rsa.core.errors import InputError
from nipype_rsa.core.labels import Labels, as_labels, group_means, in_order_seen
from nipype_rsa.core.options.steps import FoldOptions
from nipype_rsa.core.trials.delays import TimedFeatures, delayed

#: Between training and test within a run, in seconds, beyond the longest lag: about the length of a response.
GAP_SECONDS = 30.0
CONTIGUOUS_FOLDS = 5


@dataclass(frozen=True, eq=False, kw_only=True)
class MomentRows(StimulusRows):
    """A row is one moment of one film, averaged over the runs that show it. So no moment is trained on and tested.

    Films are in order of first showing, and the rows of each in order of time, whichever runs they come from.
    The trials are volumes: their stimuli are moments, and their onsets the times into their films.
    """

    #: Of each row.
    films: np.ndarray
    times: np.ndarray
    t_r: float

    @classmethod
    def of_volumes(cls, films: Labels, times: np.ndarray, runs: Labels, t_r: float, normalization: str) -> "MomentRows":
        starts = pd.Series(times).groupby(films.codes).transform("min").to_numpy()
        # Halves all round up, or a showing that is half a TR out of step would put two volumes into one moment.
        steps = np.floor((times - starts % t_r) / t_r + 0.5 + 1e-6).astype(np.int64)
        film_order = in_order_seen(films.codes).codes
        moments = as_labels(film_order * (np.ptp(steps) + 1) + steps, len(times), "moments")
        first = moments.first_rows
        names = np.array([f"{film}@{step}" for film, step in zip(films.values[first], steps[first], strict=True)])
        trials = Trials(Labels(names, moments.codes), runs, times)
        return cls(
            trials, normalization, films=films.values[first], times=group_means(times[None], moments)[0], t_r=t_r
        )

    @cached_property
    def schedule(self) -> Schedule:
        # A moment that was censored in its film's first run is still rotated with its neighbours.
        runs = pd.Series(self.trials.runs.codes).groupby(self._film_of_trial).transform("first").to_numpy()
        return Schedule(self.units.codes, as_labels(runs[self.row_of_trial.first_rows], len(self), "runs").codes)

    @property
    def has_clips(self) -> bool:
        """Whether a run shows several films."""
        runs = self.trials.runs
        return len(set(zip(runs.codes, self._film_of_trial, strict=True))) > runs.n_distinct

    def describe(self) -> dict[str, np.ndarray]:
        return super().describe() | {"stimuli": self.films, "onsets": self.times}

    def features(self, samples: Mapping[str, TimedFeatures], hrf: str, lags: Sequence[float]) -> np.ndarray:
        """Each row's features, as the BOLD response to them would be seen."""
        parts = []
        films = in_order_seen(self.films)
        for film, rows in zip(films.names, films.rows(), strict=True):
            own, times = samples[film], self.times[rows]
            covered = (times >= own.starts[0] - GAP_SECONDS) & (times <= own.stops.max() + GAP_SECONDS)
            if covered.mean() < 0.5 or own.stops.max() > 100 * times.max():
                raise InputError(
                    f"the features of {film} run from {own.starts[0]:g} to {own.stops.max():g} s, but its volumes from "
                    f"{times.min():g} to {times.max():g} s. Times must be in seconds from its start"
                )
            parts.append(delayed(own, times, self.t_r, hrf, lags))
        return np.concatenate(parts)

    def runs_that_share_films(self) -> Labels:
        """For each row, its group of runs. No film is in two groups."""
        runs, films = self.trials.runs, as_labels(self._film_of_trial, len(self.trials.runs.codes), "films")
        n_nodes = runs.n_distinct + films.n_distinct
        links = coo_array((np.ones(len(runs.codes)), (runs.codes, runs.n_distinct + films.codes)), (n_nodes, n_nodes))
        _, group_of = connected_components(links, directed=False)
        return as_labels(1 + group_of[runs.codes[self.row_of_trial.first_rows]], len(self), "runs")

    @property
    def _film_of_trial(self) -> np.ndarray:
        return self.films[self.row_of_trial.codes]


class TimeGap(NamedTuple):
    """Drops each training moment that was ever shown within ``n_volumes`` of a held-out one."""

    rows: MomentRows
    #: Of each trial, its place in its run.
    volumes: np.ndarray
    n_volumes: int

    def __call__(self, test: np.ndarray, train: np.ndarray) -> np.ndarray:
        moments, gap = self.rows.row_of_trial.codes, self.n_volumes
        # One clock for all runs, with more than a gap between them.
        clock = self.rows.trials.runs.codes * (self.volumes.max() + gap + 1) + self.volumes
        held_out = np.sort(clock[np.isin(moments, test)])
        near = np.searchsorted(held_out, clock + gap, "right") > np.searchsorted(held_out, clock - gap)
        return train[~np.isin(train, moments[near])]


def film_splitter(rows: MomentRows, volumes: np.ndarray, lags: Sequence[float], options: FoldOptions) -> Splitter:
    """Runs that share a film are held out together. If all do, the folds are long blocks with a gap around them."""
    if options.cv == "stimulus":
        raise InputError("time series are cross-validated by run or in long blocks, not by stimulus")
    groups, gap = rows.runs_that_share_films(), 0
    if groups.n_distinct > 1:
        blocks = grouped_runs(groups, options.n_folds)
        description = f"{blocks.n_distinct} folds of whole runs"
    else:
        n_folds = options.n_folds or CONTIGUOUS_FOLDS
        gap = int(np.ceil((GAP_SECONDS + max(map(abs, lags), default=0)) / rows.t_r))
        if len(rows) < 2 * gap * n_folds:
            raise InputError(
                f"too few folds: {len(rows)} volumes cannot make {n_folds} blocks twice as long as the gap of "
                f"{gap} between training and test. Use a smaller --n-folds"
            )
        blocks = as_labels(1 + np.arange(len(rows)) * n_folds // len(rows), len(rows), "blocks")
        description = f"{n_folds} contiguous blocks, {gap} volumes apart from their training sets"
    if len(rows) < len(volumes):
        description += ", with repeats of a film averaged"
    return Splitter(rows, blocks, None, TimeGap(rows, volumes, gap), "time", description)
