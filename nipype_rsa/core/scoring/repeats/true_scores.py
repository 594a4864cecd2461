"""What true patterns score against noisy copies of themselves, if signal and noise are Gaussian.

A negative estimate of the signal gives the mirror image, about chance, of the score of its size. So pure noise gives
chance on average, as it would not if such estimates were taken as 0.
"""

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import ndtr

from nipype_rsa.core.numeric.scaling import CONSTANT
from nipype_rsa.core.scoring.repeats.geometry import Geometry, RdmGeometry

_NODES, _WEIGHTS = hermegauss(7)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()
# Below this many standard errors, the root of a variance goes on as a straight line, which keeps it nearly unbiased.
_LINEAR_BELOW = 0.6


def pattern_correlation(geometry: Geometry) -> np.ndarray:
    without = _correlation(geometry._replace(signal=CONSTANT**2 * geometry.signal))
    return without + geometry.sign * (_correlation(geometry) - without)


def pattern_discrimination(geometry: Geometry, same_rivals: float) -> np.ndarray:
    """``same_rivals`` is the share of a row's rivals that show its own stimulus."""
    own = _strengths(geometry)
    true, observed, _ = _lengths(own, geometry.noise, geometry.baseline, geometry.tilt)
    margin = _mean(own / np.sqrt(true * observed) * _curvature(geometry, observed))
    return geometry.sign * (1 - same_rivals) * (1 - geometry.likeness) * margin


def pattern_rank_percentile(geometry: Geometry, same_rivals: float) -> np.ndarray:
    """Rows are compared by their length along the true pattern over their length across it, which is near Gaussian."""
    own, signal, overlap = _strengths(geometry), geometry.signal, geometry.overlap
    unshared, spread = 1 - geometry.noise_likeness, geometry.signal_spread
    rival_noise = geometry.noise.mean(axis=0)
    across = geometry.noise * (1 - overlap) + geometry.baseline
    rival_across = rival_noise * (1 - overlap) + geometry.baseline + signal * (1 - spread)
    margin = np.sqrt(own) * (1 / np.sqrt(across) - geometry.likeness / np.sqrt(rival_across))
    of_noise = unshared * overlap * (geometry.noise / across + rival_noise / rival_across)
    # Beside a large mean pattern, the longer of two rows is the less correlated, whatever its direction.
    weight = geometry.baseline / rival_across
    margin = margin + weight * (signal - own) / (2 * np.sqrt(own * rival_across))
    of_lengths = weight**2 * geometry.noise_spread * (geometry.noise**2 + rival_noise**2) / (2 * own * rival_across)
    beaten = _mean(ndtr(margin / np.sqrt(of_noise + signal * spread / rival_across + of_lengths)))
    return 0.5 + geometry.sign * (1 - same_rivals) * (beaten - 0.5)


def rdm_correlation(geometry: Geometry, pairs: RdmGeometry, same_pairs: float) -> np.ndarray:
    """``same_pairs`` is the share of the pairs that show one stimulus twice."""
    own, noise = _strengths(geometry), geometry.noise
    whole = own + noise + geometry.baseline
    of_signal, of_noise = _mean(own / whole), _mean(noise / whole)
    # Weak patterns count as much as strong ones in the true RDM, but less in the observed one.
    evenness = _mean(np.sqrt(own / whole)) ** 2 / of_signal
    evenness = evenness + (1 - evenness) * _mean(geometry.baseline / whole)
    rest = pairs.inflation * (2 * of_signal * of_noise * geometry.overlap + of_noise**2 * geometry.noise_spread)
    # Noise of few dimensions varies in length, and correlations undo that.
    rest = rest / (1 + 1.5 * geometry.noise_spread * (1 - _mean(geometry.baseline / whole))) ** 2
    knee = np.maximum(pairs.spread, np.maximum(pairs.floor, _LINEAR_BELOW * pairs.error))
    total = of_signal**2 * knee + rest
    pearson = of_signal * np.sqrt(knee / total) * (1 + (pairs.spread - knee) / knee * rest / (2 * total))
    pearson = np.clip(evenness * pearson, -1, 1)
    # Cosines are Gaussian in many dimensions. In three they are uniform, and ranking them changes nothing.
    flatness = np.minimum(5 * geometry.signal_spread / (1 + 2 * geometry.signal_spread), 1)
    spearman = pairs.retained * (flatness * pearson + (1 - flatness) * 6 / np.pi * np.arcsin(pearson / 2))
    # Pairs of one stimulus tie for the first rank. How far they stand out in the observed RDM adds to the correlation.
    stand_out = _mean(ndtr(own / whole * (1 - geometry.likeness) / np.sqrt(total + rest))) - 0.5
    others = 1 - same_pairs
    return geometry.sign * (others**3 * spearman + 6 * same_pairs * others * stand_out) / np.sqrt(1 - same_pairs**3)


def r_squared(geometry: Geometry) -> np.ndarray:
    total = geometry.whole_signal + geometry.whole_noise + geometry.baseline + 2 * geometry.tilt
    return 1 - geometry.whole_noise / total


def voxel_correlation(geometry: Geometry) -> np.ndarray:
    signal = np.abs(geometry.whole_signal)
    noise = np.maximum(geometry.whole_noise + np.minimum(geometry.whole_signal, 0), geometry.whole_noise / 4)

    def correlation(own: np.ndarray) -> np.ndarray:
        true, observed, product = _lengths(own, noise, geometry.baseline, geometry.tilt)
        return product / np.sqrt(true * observed)

    without = correlation(CONSTANT**2 * signal)
    return without + np.sign(geometry.whole_signal) * (correlation(signal) - without)


def _lengths(own: np.ndarray, noise: np.ndarray, baseline: np.ndarray, tilt: np.ndarray) -> tuple[np.ndarray, ...]:
    """The squared lengths of a true pattern and of its row as they are scored, and their product."""
    # Signal and noise share the tilt by their sizes.
    of_signal = tilt * own / (own + noise)
    true = np.maximum(own + baseline + 2 * of_signal, own / 2)
    observed = np.maximum(own + noise + baseline + 2 * tilt, true)
    return true, observed, true + tilt - of_signal


def _correlation(geometry: Geometry) -> np.ndarray:
    true, observed, product = _lengths(_strengths(geometry), geometry.noise, geometry.baseline, geometry.tilt)
    return _mean(product / np.sqrt(true * observed) * _curvature(geometry, observed))


def _curvature(geometry: Geometry, observed: np.ndarray) -> np.ndarray:
    """A correlation's factor of second order, in the noise along the true pattern and in the length of the rest."""
    return 1 + (0.75 * geometry.noise_spread - 1.5 * geometry.overlap) * (geometry.noise / observed) ** 2


def _strengths(geometry: Geometry) -> np.ndarray:
    """(n_nodes, 1, n_regions): t·t at the nodes of its gamma distribution, by Wilson and Hilferty's cube."""
    variance = 2 * geometry.signal_spread / 9
    cubes = np.maximum(1 - variance + _NODES[:, None] * np.sqrt(variance), 0.01) ** 3
    return (geometry.signal * cubes / _mean(cubes[:, None]))[:, None]


def _mean(values: np.ndarray) -> np.ndarray:
    """Over strengths and levels of noise."""
    return (_WEIGHTS[:, None] * values.mean(axis=1)).sum(axis=0)
