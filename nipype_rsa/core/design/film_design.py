"""The features of each moment of a film, as the cleaned BOLD response to them would be seen."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.linalg import svd, svdvals

from nipype_rsa.core.design.feature_design import Design
from nipype_rsa.core.design.films import GAP_SECONDS, MomentRows
from nipype_rsa.core.design.splitter import Fold, Splitter
from nipype_rsa.core.errors import InputError
from nipype_rsa.core.labels import group_means, in_order_seen
from nipype_rsa.core.numeric.pairs import all_pairs
from nipype_rsa.core.numeric.scaling import has_spikes, standardize
from nipype_rsa.core.trials.delays import TimedFeatures, delayed

_N_ROTATIONS = 40
# What is kept of a confound is unrelated to the rest of the feature, unlike a share by chance, and so counts for less.
_MARGIN = 1.5
_RISE_SECONDS = 12.0
_SHORT_CLIP_SECONDS = 8.0


class FilmDesign(Design):
    """``confounds`` has each volume's row of an orthonormal basis of its run's confounds."""

    def __init__(
        self,
        splitter: Splitter,
        samples: Mapping[str, TimedFeatures],
        hrf: str,
        lags: Sequence[float],
        confounds: np.ndarray,
        scale: bool,
    ) -> None:
        rows = splitter.rows
        assert isinstance(rows, MomentRows)
        features = _responses(rows, samples, hrf, lags)
        if confounds.any():
            features = _cleaned(features, rows, confounds)
        # Each step leaves traces of a rare feature where it was absent. Z-scoring those folds would blow them up.
        self.is_scaled = scale and bool(rows.n_films > 1 or confounds.any() or has_spikes(features, len(features) // 2))
        sizes = np.max([np.abs(own.values).max(axis=0) for own in samples.values()], axis=0)
        spreads = features.std(axis=0, ddof=1)
        is_constant = spreads <= 1e-12 * np.tile(sizes, len(lags) or 1)
        if is_constant.all() and rows.n_films > 1:
            raise InputError(
                "no feature changes within a film, and there are too few clips of like length to compare whole films. "
                "Estimate each film as one trial"
            )
        features[:, is_constant] = 0
        super().__init__(features / np.where(is_constant, 1, spreads) if self.is_scaled else features, splitter)
        self.pair_strata = _pair_strata(rows, splitter.folds)
        if rows.has_clips and len(rows) / rows.n_films * rows.t_r < _SHORT_CLIP_SECONDS:
            self.warnings.append(
                "Only the volumes during a clip are used, and these clips end before most of their response. "
                "Estimate each as one trial."
            )


def _responses(rows: MomentRows, samples: Mapping[str, TimedFeatures], hrf: str, lags: Sequence[float]) -> np.ndarray:
    films, parts = in_order_seen(rows.films), []
    is_exchanged = np.bincount(rows.clip_families)[rows.clip_families] > 1
    shared = _mean_over_time([samples[film] for film in films.names[is_exchanged]])
    for film, moments, has_peers in zip(films.names, films.rows(), is_exchanged, strict=True):
        own, times = samples[film], rows.times[moments]
        _check_times(film, own, times)
        if rows.n_films > 1:
            # A mean rises at a film's start, as does any region that responds to films. Only an exchange of whole
            # clips can tell their own means from that.
            mean = shared if has_peers else _mean_over_time([own])
            starts, stops = np.append(own.starts, own.starts[0]), np.append(own.stops, own.stops.max())
            own = TimedFeatures(starts, stops, np.vstack([own.values, -mean]))
        parts.append(delayed(own, times, rows.t_r, hrf, lags))
    return np.concatenate(parts)


def _cleaned(features: np.ndarray, rows: MomentRows, confounds: np.ndarray) -> np.ndarray:
    """Without what the confounds of each run explain beyond chance.

    Cleaning makes all volumes of a run depend on each other. Features that were left with no share in the confounds
    would follow that dependence, score above chance on noise, and differ from their draws.
    """
    by_volume = features[rows.row_of_trial.codes]
    for volumes in rows.trials.runs.rows():
        by_volume[volumes] -= _beyond_chance(by_volume[volumes], confounds[volumes])
    return group_means(by_volume.T, rows.row_of_trial).T


def _beyond_chance(features: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """The part to remove of one run's features.

    It lies along the confounds that they follow more closely than any of their rotations do. Each feature keeps about
    as much of those as the rotations of its remainder have.
    """
    shifts = np.linspace(0.1 * len(basis), 0.9 * len(basis), _N_ROTATIONS).astype(np.int64)
    z_scores, scaling = standardize(np.ascontiguousarray(features.T), np.arange(len(features)))
    by_chance = np.max([svdvals(z_scores @ np.roll(basis, shift, axis=0)) for shift in shifts], axis=0)
    _, sizes, directions = svd(z_scores @ basis, full_matrices=False)
    followed = basis @ directions[sizes > by_chance + 1e-9].T
    loadings = z_scores @ followed
    explained = loadings @ followed.T
    remainder, squares = z_scores - explained, (loadings**2).sum(axis=1)
    kept = np.mean([((remainder @ np.roll(followed, shift, axis=0)) ** 2).sum(axis=1) for shift in shifts], axis=0)
    return explained.T * (1 - np.sqrt(_MARGIN * kept / np.where(squares > 0, squares, 1))) * scaling.sd


def _mean_over_time(films: Sequence[TimedFeatures]) -> np.ndarray:
    total = sum((own.stops - own.starts) @ own.values for own in films)
    return np.asarray(total) / (sum(own.stops.max() - own.starts[0] for own in films) or 1)


def _check_times(film: str, samples: TimedFeatures, times: np.ndarray) -> None:
    start, stop = samples.starts[0], samples.stops.max()
    covered = (times >= start - GAP_SECONDS) & (times <= stop + GAP_SECONDS)
    if covered.mean() < 0.5 or stop > 100 * times.max():
        raise InputError(
            f"the features of {film} run from {start:g} to {stop:g} s, but its volumes from "
            f"{times.min():g} to {times.max():g} s. Times must be in seconds from its start"
        )


def _pair_strata(rows: MomentRows, folds: Sequence[Fold]) -> np.ndarray:
    """Any features, and any patterns, are alike at near moments, and depend on the lag and on being in one film.

    Both also differ while the response rises at a film's start. Near pairs do not count, and the rest is a stratum.
    """
    films, schedule, strata = in_order_seen(rows.films).codes, rows.schedule, []
    n_rising = schedule.trials_within(_RISE_SECONDS)
    stages = np.minimum(rows.times // rows.t_r, n_rising).clip(0).astype(np.int64)
    for fold in folds:
        first, second = fold.test[all_pairs(len(fold.test))]
        lags, reach = second - first, min(schedule.trials_within(GAP_SECONDS), len(fold.test) // 4)
        same_run = schedule.runs[first] == schedule.runs[second]
        # A rotation makes a run's ends neighbours.
        is_near = same_run & (np.minimum(lags, np.bincount(schedule.runs)[schedule.runs[first]] - lags) <= reach)
        own = (2 * lags * same_run + (films[first] == films[second])) * (n_rising + 1)
        strata.append(np.where(is_near, -1, own + np.minimum(stages[first], stages[second])))
    return np.concatenate(strata)
