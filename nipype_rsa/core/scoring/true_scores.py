"""What true patterns score against noisy copies of themselves, from the moments of signal and noise.

Both are taken to be Gaussian. Arrays have a value for each region, along their last axis.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import ndtr

_NODES, _WEIGHTS = hermegauss(7)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()
# Below this many standard errors, the root of a variance is continued as a straight line.
_LINEAR_BELOW = 0.25


class Geometry(NamedTuple):
    """Of a held-out row's true pattern t and its noise e, about the training mean and centred over voxels."""

    #: The mean of t·t.
    signal: np.ndarray
    #: (n_levels, n_regions): the mean of e·e in equal shares of the rows, which differ in their repeats.
    noise: np.ndarray
    #: Under ``raw``, the squared length of the mean pattern; and its mean product with a held-out row about it.
    baseline: np.ndarray
    tilt: np.ndarray
    #: The mean cosine of t with the true pattern of a rival that shows another stimulus; and the same of e.
    likeness: np.ndarray
    noise_likeness: float
    #: The variance of cosines between two t, of t with e, and between two e. Each is 1 over a number of dimensions.
    signal_spread: np.ndarray
    overlap: np.ndarray
    noise_spread: np.ndarray

    @property
    def strengths(self) -> np.ndarray:
        """(n_nodes, 1, n_regions): t·t at the nodes of its gamma distribution, by Wilson and Hilferty's cube."""
        variance = 2 * self.signal_spread / 9
        cubes = np.maximum(1 - variance + _NODES[:, None] * np.sqrt(variance), 0.01) ** 3
        return (self.signal * cubes / (_WEIGHTS @ cubes))[:, None]


def _mean(values: np.ndarray) -> np.ndarray:
    """Over strengths and levels of noise."""
    return _WEIGHTS @ values.mean(axis=1)


def correlation(geometry: Geometry) -> np.ndarray:
    """The mean correlation of a true pattern with its own row."""
    own, noise = geometry.strengths, geometry.noise
    of_signal = geometry.tilt * own / (geometry.signal + noise)
    true = np.maximum(own + geometry.baseline + 2 * of_signal, own / 2)
    observed = np.maximum(own + noise + geometry.baseline + 2 * geometry.tilt, true)
    cosine = (true + geometry.tilt - of_signal) / np.sqrt(true * observed)
    # To second order, in the noise along the true pattern and in the length of the rest.
    share = noise / observed
    return _mean(cosine * (1 - 1.5 * geometry.overlap * share**2 + 0.75 * geometry.noise_spread * share**2))


def discrimination(geometry: Geometry) -> np.ndarray:
    """The same, less the mean correlation with rows of other stimuli."""
    signal, baseline = geometry.signal, geometry.baseline
    centred = correlation(geometry._replace(tilt=np.zeros_like(signal)))
    return centred * (1 - geometry.likeness) * signal / (signal + baseline)


def rank_percentile(geometry: Geometry) -> np.ndarray:
    """The chance that a true pattern is nearer its own row than a row of another stimulus.

    Rows are compared by their length along the pattern over their length across it, which is nearly Gaussian.
    """
    own, signal, overlap = geometry.strengths, geometry.signal, geometry.overlap
    unshared, spread = 1 - geometry.noise_likeness, geometry.signal_spread
    percentiles = []
    for rival_noise in geometry.noise:
        across = geometry.noise * (1 - overlap) + geometry.baseline
        rival_across = rival_noise * (1 - overlap) + geometry.baseline + signal * (1 - spread)
        margin = np.sqrt(own) * (1 / np.sqrt(across) - geometry.likeness / np.sqrt(rival_across))
        variance = unshared * overlap * (geometry.noise / across + rival_noise / rival_across)
        variance = variance + signal * spread / rival_across
        # Beside a large mean pattern, the longer of two rows is the less correlated, whatever its direction.
        lengths = geometry.noise_spread * (geometry.noise**2 + rival_noise**2) / 2
        lengths = lengths * (geometry.baseline / rival_across) ** 2 / (own * rival_across)
        percentiles.append(_mean(ndtr(margin / np.sqrt(variance + lengths))))
    return np.mean(percentiles, axis=0)


def rdm_correlation(
    geometry: Geometry, spread: np.ndarray, error: np.ndarray, floor: np.ndarray, same_pairs: float
) -> np.ndarray:
    """Spearman's, given the variance of the true cosines that are compared, its standard error, and its least value.

    ``same_pairs`` is the share of the pairs that show one stimulus twice.
    """
    own, noise = geometry.strengths, geometry.noise
    whole = own + noise + geometry.baseline
    of_signal, of_noise = _mean(own / whole), _mean(noise / whole)
    # Weak patterns count as much as strong ones in the true RDM, but less in the observed one.
    evenness = _mean(np.sqrt(own / whole)) ** 2 / of_signal
    rest = 2 * of_signal * of_noise * geometry.overlap + of_noise**2 * geometry.noise_spread
    knee = np.maximum(spread, np.maximum(floor, _LINEAR_BELOW * error))
    total = of_signal**2 * knee + rest
    pearson = of_signal * np.sqrt(knee / total) * (1 + (spread - knee) / knee * rest / (2 * total))
    spearman = 6 / np.pi * np.arcsin(np.clip(evenness * pearson, -1, 1) / 2)
    # Pairs of one stimulus tie for the first rank. How far they stand out in the observed RDM adds to the correlation.
    stand_out = _mean(ndtr(own / whole * (1 - geometry.likeness) / np.sqrt(total + rest))) - 0.5
    others = 1 - same_pairs
    return (others**3 * spearman + 6 * same_pairs * others * stand_out) / np.sqrt(1 - same_pairs**3)
