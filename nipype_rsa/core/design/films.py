"""The rows and folds of films and stories, where each volume is a trial."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from nipype_rsa.core.design.folds import grouped_runs
from nipype_rsa.core.design.rows import StimulusRows, Trials
from nipype_rsa.core.design.schedule import Schedule
from nipype_rsa.core.design.splitter import Splitter
from nipype_rsa.core.errors import InputError
from nipype_rsa.core.labels import N_STIMULUS_GROUPS, Labels, as_labels, group_means, in_order_seen, stimulus_groups
from nipype_rsa.core.options.steps import FoldOptions

#: Between training and test within a run, in seconds, beyond the longest lag: about the length of a response.
GAP_SECONDS = 30.0
CONTIGUOUS_FOLDS = 5
_MANY_FILMS = 8
# To exchange clips at all, and in each set that is exchanged.
_ENOUGH_CLIPS, _FEW_CLIPS = 6, 4
#: Removing drift makes volumes depend on each other over about this many seconds.
DRIFT_SECONDS = 128.0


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
        codes = as_labels(runs[self.row_of_trial.first_rows], len(self), "runs").codes
        return Schedule(self.units.codes, codes, self.t_r * np.arange(len(self)))

    @cached_property
    def groups(self) -> np.ndarray:
        """Whole films, or stretches of them if there are few."""
        films = as_labels(self.films, len(self), "films")
        stretches = 0 if self.n_films >= N_STIMULUS_GROUPS else (self.times // GAP_SECONDS).astype(np.int64)
        return (stimulus_groups(films) + stretches) % N_STIMULUS_GROUPS

    @cached_property
    def n_films(self) -> int:
        return len(np.unique(self.films))

    @cached_property
    def has_clips(self) -> bool:
        """Whether a run shows several films."""
        runs = self.trials.runs
        return len(set(zip(runs.codes, self._film_of_trial, strict=True))) > runs.n_distinct

    @cached_property
    def clip_families(self) -> np.ndarray:
        """For each film in order of showing, a code that it shares with those that draws exchange it with.

        Those are the clips nearest in length, if there are enough of up to twice its own.
        """
        lengths = np.bincount(in_order_seen(self.films).codes)
        families, left = np.arange(len(lengths)), np.argsort(lengths, kind="stable")
        while len(left) and self.has_clips:
            alike = left[lengths[left] <= 2 * lengths[left[0]]]
            alike = alike if len(alike) >= _ENOUGH_CLIPS else left[:1]
            left = left[len(alike) :]
            while len(alike):
                size = int(np.count_nonzero(lengths[alike] <= lengths[alike[:_FEW_CLIPS]].max()))
                size = size if len(alike) - size >= _FEW_CLIPS else len(alike)
                families[alike[:size]], alike = alike[0], alike[size:]
        return families

    def describe(self) -> dict[str, np.ndarray]:
        return super().describe() | {"stimuli": self.films, "onsets": self.times}

    def normalized(self, values: np.ndarray) -> np.ndarray:
        """After run normalisation, without the response that all films share at each time from their start."""
        normalized = super().normalized(values)
        if self.n_films == 1:
            return normalized
        return normalized - group_means(normalized, self._stages)[:, self._stages.codes]

    def showings(self, values: np.ndarray) -> np.ndarray:
        return self.from_trials(values)

    def runs_that_share_films(self) -> Labels:
        """For each row, its group of runs. No film is in two groups."""
        runs, films = self.trials.runs, as_labels(self._film_of_trial, len(self.trials.runs.codes), "films")
        n_nodes = runs.n_distinct + films.n_distinct
        links = coo_array((np.ones(len(runs.codes)), (runs.codes, runs.n_distinct + films.codes)), (n_nodes, n_nodes))
        _, group_of = connected_components(links, directed=False)
        return as_labels(1 + group_of[runs.codes[self.row_of_trial.first_rows]], len(self), "runs")

    @cached_property
    def _stages(self) -> Labels:
        """Each trial's step into its film, or one last stage for those at which a mean would be mostly signal."""
        steps = np.floor(self.times / self.t_r + 1e-6).astype(np.int64)
        _, codes, n_films = np.unique(steps, return_inverse=True, return_counts=True)
        is_shared = n_films[codes] >= np.where(self.times < GAP_SECONDS, 2, _MANY_FILMS)
        stages = np.where(is_shared, codes, -1)[self.row_of_trial.codes]
        return as_labels(stages, len(stages), "stages")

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
