"""The rows and folds of films and stories, where each volume is a trial."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from nipype_rsa.core.delays import Samples, delayed
from nipype_rsa.core.design import FeatureDesign
from nipype_rsa.core.errors import InputError
from nipype_rsa.core.folds import FoldPlan, grouped_runs
from nipype_rsa.core.labels import Labels, as_labels, group_means, in_order_seen
from nipype_rsa.core.settings import FoldOptions, PermutationOptions

#: Between training and test within a run, in seconds, beyond the longest lag: about the length of a response.
GAP_SECONDS = 30.0
CONTIGUOUS_FOLDS = 5


class FilmDesign(FeatureDesign):
    """Drops from training each moment that was ever shown within a gap of a held-out one."""

    def __init__(self, features: np.ndarray, plan: "FilmPlan") -> None:
        self._plan = plan
        # A moment that was censored in its film's first run is still rotated with its neighbours.
        runs = pd.Series(plan.runs.codes).groupby(plan.films[plan.stimuli.codes]).transform("first").to_numpy()
        super().__init__(features, plan.blocks, plan.stimuli.names, runs=runs[plan.stimuli.first_rows])

    def _apart_from(self, test: np.ndarray, train: np.ndarray) -> np.ndarray:
        plan = self._plan
        places = plan.runs.codes * (plan.volumes.max() + plan.gap + 1) + plan.volumes
        held = np.sort(places[np.isin(plan.stimuli.codes, test)])
        near = np.searchsorted(held, places + plan.gap, "right") > np.searchsorted(held, places - plan.gap)
        return train[~np.isin(train, plan.stimuli.codes[near])]


@dataclass(frozen=True, eq=False, kw_only=True)
class FilmPlan(FoldPlan):
    """A row is one moment of one film, averaged over the runs that show it. So no moment is trained on and tested.

    Films are in order of first showing, and the rows of each in order of time, whichever runs they come from.
    """

    #: Of each row.
    films: np.ndarray
    times: np.ndarray
    #: Of each showing, its place in its run.
    volumes: np.ndarray
    t_r: float
    gap: int

    @property
    def has_clips(self) -> bool:
        """Whether a run shows several films."""
        return len(set(zip(self.runs.codes, self.films[self.stimuli.codes], strict=True))) > self.runs.n_distinct

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"hold_out_stimuli": True, "gap_volumes": self.gap}

    def test_options(self, test: PermutationOptions) -> tuple[PermutationOptions, list[str]]:
        """The test that is valid for these films, and what it leaves out."""
        if test.permutation_scheme not in ("auto", "circular"):
            raise InputError("neighbouring volumes share noise, so time series need the circular scheme")
        test = replace(test, permutation_scheme="circular")
        if not (test.n_permutations and self.has_clips and "rdm_correlation" in test.permutation_metrics):
            return test, []
        cause = "features and patterns both change at the cuts between clips, and a rotation would part them"
        if not (others := tuple(name for name in test.permutation_metrics if name != "rdm_correlation")):
            raise InputError(f"rdm_correlation cannot be tested, as {cause}")
        return replace(test, permutation_metrics=others), [f"rdm_correlation is not tested, as {cause}."]

    def film_design(self, samples: Mapping[str, Samples], hrf: str, lags: Sequence[float] | None) -> FeatureDesign:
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
        return FilmDesign(np.concatenate(parts), self)


def plan_films(
    films: Labels,
    times: np.ndarray,
    runs: Labels,
    volumes: np.ndarray,
    t_r: float,
    lags: Sequence[float] | None,
    options: FoldOptions,
) -> FilmPlan:
    """Folds for volumes that show these films at these times. Runs that share a film are held out together."""
    if options.cv == "stimulus":
        raise InputError("time series are cross-validated by run or in long blocks, not by stimulus")
    starts = pd.Series(times).groupby(films.codes).transform("min").to_numpy()
    # Halves all round up, or a showing that is half a TR out of step would put two volumes into one moment.
    steps = np.floor((times - starts % t_r) / t_r + 0.5 + 1e-6).astype(np.int64)
    film_order = in_order_seen(films.codes).codes
    moments = as_labels(film_order * (np.ptp(steps) + 1) + steps, len(times), "moments")
    first = moments.first_rows
    names = np.array([f"{film}@{step}" for film, step in zip(films.values[first], steps[first], strict=True)])
    n_nodes = runs.n_distinct + films.n_distinct
    links = coo_array((np.ones(len(times)), (runs.codes, runs.n_distinct + films.codes)), (n_nodes, n_nodes))
    n_groups, group_of = connected_components(links, directed=False)
    gap = 0
    if n_groups > 1:
        blocks = grouped_runs(as_labels(1 + group_of[runs.codes[first]], len(first), "runs"), options.n_folds)
        description = f"{len(np.unique(blocks))} folds of whole runs"
    else:
        n_folds = options.n_folds or CONTIGUOUS_FOLDS
        gap = int(np.ceil((GAP_SECONDS + max(map(abs, lags or [0]))) / t_r))
        if len(first) < 2 * gap * n_folds:
            raise InputError(
                f"too few folds: {len(first)} volumes cannot make {n_folds} blocks twice as long as the gap of "
                f"{gap} between training and test. Use a smaller --n-folds"
            )
        blocks = 1 + np.arange(len(first)) * n_folds // len(first)
        description = f"{n_folds} contiguous blocks, {gap} volumes apart from their training sets"
    if len(first) < len(times):
        description += ", with repeats of a film averaged"
    return FilmPlan(
        stimuli=Labels(names, moments.codes),
        runs=runs,
        run_normalization=options.run_normalization,
        kind="time",
        blocks=blocks,
        description=description,
        films=films.values[first],
        times=group_means(times[None], moments)[0],
        volumes=volumes,
        t_r=t_r,
        gap=gap,
    )
