"""The features of each moment of a film, as the cleaned BOLD response to them would be seen."""

from collections.abc import Mapping, Sequence

import numpy as np

from nipype_rsa.core.design.films import GAP_SECONDS, MomentRows
from nipype_rsa.core.errors import InputError
from nipype_rsa.core.labels import group_means, in_order_seen
from nipype_rsa.core.trials.delays import TimedFeatures, delayed


def film_features(
    rows: MomentRows, samples: Mapping[str, TimedFeatures], hrf: str, lags: Sequence[float], nuisance: np.ndarray
) -> np.ndarray:
    """(n_rows, n_features). ``nuisance`` has each volume's row of an orthonormal basis of its run's confounds."""
    films, parts = in_order_seen(rows.films), []
    mean = _mean_over_time(list(samples.values()))
    for film, moments in zip(films.names, films.rows(), strict=True):
        own, times = samples[film], rows.times[moments]
        _check_times(film, own, times)
        if rows.n_films > 1:
            # Otherwise every film's features would rise alike at its start, as does any region that responds to films.
            starts, stops = np.append(own.starts, own.starts[0]), np.append(own.stops, own.stops.max())
            own = TimedFeatures(starts, stops, np.vstack([own.values, -mean]))
        parts.append(delayed(own, times, rows.t_r, hrf, lags))
    features = np.concatenate(parts)
    if nuisance.size:
        by_volume = features[rows.row_of_trial.codes]
        for volumes in rows.trials.runs.rows():
            by_volume[volumes] = _cleaned(by_volume[volumes], nuisance[volumes])
        features = group_means(by_volume.T, rows.row_of_trial).T
    # Of a constant feature, only rounding is left.
    sizes = np.max([np.abs(own.values).max(axis=0) for own in samples.values()], axis=0)
    features[:, np.abs(features).max(axis=0) <= 1e-9 * np.tile(sizes, len(lags) or 1)] = 0
    return features


def _cleaned(features: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """What the confounds explain is replaced by what they explain by chance, of the features half a run later.

    Cleaning makes all volumes of a run depend on each other. Features that were left with no share in the confounds
    would follow that dependence, score above chance on noise, and differ from their draws.
    """
    cleaned = features - basis @ (basis.T @ features)
    by_chance = basis @ (basis.T @ np.roll(cleaned, len(cleaned) // 2, axis=0))
    totals = (cleaned**2).sum(axis=0)
    shares = (by_chance**2).sum(axis=0) / np.where(totals > 0, totals, 1)
    # Scaled to make up that same share of the sum.
    return cleaned + by_chance / np.sqrt(1 - np.minimum(shares, 0.9))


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
