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
from nipype_rsa.core.scoring.half_products import HalfProducts, half_products
from nipype_rsa.core.scoring.repeats import Repeats

# Past this many stimuli or trials, unrelated ones share a probe, with random signs.
_N_PROBES = 256


class Response(NamedTuple):
    """To one source of variance."""

    halves: HalfProducts
    #: The variance of each held-out row about its training mean.
    variances: np.ndarray
    #: The mean covariance of a row with its rivals.
    between: float


class Calibration(NamedTuple):
    signal: Response
    noise: Response
    #: The share of rivals, and of within-fold pairs, that show the same stimulus.
    same_rivals: float
    same_pairs: float

    @classmethod
    def of(cls, repeats: Repeats) -> "Calibration":
        design = repeats.design
        assert design.rows.trials.stimuli
        stimuli = in_order_seen(design.rows.trials.stimuli.codes).codes
        trials = np.argsort(np.argsort(stimuli, kind="stable"))
        return cls(_response(repeats, stimuli), _response(repeats, trials), *_same_stimulus(design))

    def variances(self, ab: np.ndarray, dd: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the stimuli's patterns and of a trial's noise, from these mean products of the halves."""
        effects = np.array([[source.halves.ab[0], source.halves.dd[0]] for source in (self.signal, self.noise)])
        signal, noise = np.linalg.solve(effects.T, np.array([ab, dd]))
        return signal, noise


def _response(repeats: Repeats, sources: np.ndarray) -> Response:
    """To independent sources, given the source of each trial."""
    rows, n_sources = repeats.design.rows, sources.max() + 1
    if rows.normalization == "zscore":
        rows = replace(rows, normalization="center")
    probes = np.zeros((min(n_sources, _N_PROBES), len(sources)))
    probes[sources % _N_PROBES, np.arange(len(sources))] = np.random.default_rng(0).choice([-1, 1], n_sources)[sources]
    # With each probe's opposite, centring over voxels changes nothing.
    probes = np.vstack([probes, -probes]) / np.sqrt(2)
    values = rows.from_trials(probes)
    halves = half_products(repeats, rows.normalized(probes), values, Regions.whole(len(probes)), "centered")
    variances, between = [], []
    for fold in repeats.design.folds:
        held_out = values[:, fold.test] - values[:, fold.train].mean(axis=1, keepdims=True)
        variances.append((held_out**2).sum(axis=0))
        if len(fold.test) > 1:
            between.append((held_out.sum(axis=1) @ held_out - variances[-1]) / (len(fold.test) - 1))
    return Response(halves, np.concatenate(variances), float(np.concatenate(between).mean()) if between else np.nan)


def _same_stimulus(design: Design) -> tuple[float, float]:
    sizes = np.array([len(fold.test) for fold in design.folds])
    counts = [np.bincount(design.rows.units.codes[fold.test]) for fold in design.folds]
    same, paired = np.array([count @ (count - 1) for count in counts]), sizes > 1
    if not paired.any():
        return 0.0, 0.0
    return (same[paired] / (sizes[paired] - 1)).sum() / sizes[paired].sum(), same.sum() / (sizes @ (sizes - 1))
