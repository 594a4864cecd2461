"""What a design does to signal and noise of unit variance, in its held-out rows and in its halves.

Run centring, averaging and training means are all linear. So patterns with a 1 for a single stimulus, or for a single
trial, show exactly what they do.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nipype_rsa.core.design.feature_design import Design
from nipype_rsa.core.labels import in_order_seen
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.core.scoring.repeats.layout import Layout
from nipype_rsa.core.scoring.repeats.products import HalfProducts, RowProducts, Scaler, half_products, row_products

#: Past this many stimuli or trials, unrelated ones share a probe, with random signs.
N_PROBES = 256


class Response(NamedTuple):
    """To one source of variance."""

    halves: HalfProducts
    rows: RowProducts
    #: The variance of each held-out row about its training mean.
    variances: np.ndarray
    #: The mean covariance of a row with its rivals.
    between: float

    @property
    def variance(self) -> float:
        return self.variances.mean()


class Calibration(NamedTuple):
    signal: Response
    noise: Response
    #: The share of rivals, and of within-fold pairs, that show the same stimulus.
    same_rivals: float
    same_pairs: float

    @classmethod
    def of(cls, layout: Layout) -> "Calibration":
        design = layout.design
        shown, places = design.rows.trials.stimuli, design.rows.trials.places_in_time()
        assert shown
        # Sources are numbered by when they were shown, so that neither IDs nor the order of the rows matter.
        stimuli = in_order_seen(shown.codes[np.argsort(places)]).codes[places]
        trials = np.argsort(np.lexsort((places, stimuli)))
        return cls(_response(layout, stimuli), _response(layout, trials), *_same_stimulus(design))

    def variances(self, ab: np.ndarray, dd: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the stimuli's patterns and of a trial's noise, from these mean products of the halves."""
        signal, noise = self.signal.halves, self.noise.halves
        determinant = signal.ab * noise.dd - noise.ab * signal.dd
        return (ab * noise.dd - dd * noise.ab) / determinant, (dd * signal.ab - ab * signal.dd) / determinant

    def noise_in(self, xx: np.ndarray, signal: np.ndarray) -> np.ndarray:
        """The variance of a trial's noise, from this mean product of the rows and the variance of the signal."""
        return (xx - signal * self.signal.rows.xx) / self.noise.rows.xx


def _response(layout: Layout, sources: np.ndarray) -> Response:
    """To independent sources, given the source of each trial."""
    rows, n_sources = layout.design.rows, sources.max() + 1
    # The probes have no spread to scale by.
    centred = replace(rows, normalization="center")
    probes = np.zeros((min(n_sources, N_PROBES), len(sources)))
    probes[sources % N_PROBES, np.arange(len(sources))] = np.random.default_rng(0).choice([-1, 1], n_sources)[sources]
    # With each probe's opposite, centring over voxels changes nothing.
    probes = np.vstack([probes, -probes]) / np.sqrt(2)
    values = (rows if rows.normalization == "none" else centred).from_trials(probes)
    scaler = Scaler(values, Regions.whole(len(probes)), "centered")
    variances, between = [], []
    for fold in layout.design.folds:
        held_out = values[:, fold.test] - values[:, fold.train].mean(axis=1, keepdims=True)
        variances.append((held_out**2).sum(axis=0))
        if len(fold.test) > 1:
            between.append((held_out.sum(axis=1) @ held_out - variances[-1]) / (len(fold.test) - 1))
    products = half_products(layout, centred.normalized(probes), scaler), row_products(layout, scaler)
    return Response(*products, np.concatenate(variances), np.concatenate(between).mean() if between else np.nan)


def _same_stimulus(design: Design) -> tuple[float, float]:
    sizes = np.array([len(fold.test) for fold in design.folds])
    counts = [np.bincount(design.rows.units.codes[fold.test]) for fold in design.folds]
    same, paired = np.array([count @ (count - 1) for count in counts]), sizes > 1
    if not paired.any():
        return 0.0, 0.0
    return (same[paired] / (sizes[paired] - 1)).sum() / sizes[paired].sum(), same.sum() / (sizes @ (sizes - 1))
