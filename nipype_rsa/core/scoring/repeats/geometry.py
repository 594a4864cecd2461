"""The sizes and shapes of signal and noise in the held-out rows, from the products that were measured."""

from typing import NamedTuple

import numpy as np

from nipype_rsa.core.numeric.scaling import CONSTANT
from nipype_rsa.core.scoring.repeats.calibration import Calibration
from nipype_rsa.core.scoring.repeats.layout import Layout
from nipype_rsa.core.scoring.repeats.products import HalfProducts, RowProducts, Scaler

_N_LEVELS = 4
# Where the data say little, the signal is taken to have about ten dimensions, and may well have three or hundreds.
_USUAL_SPREAD, _USUAL_SPREAD_SD = 0.1, 0.7
# How far a fold's stimuli may well be alike, and the rows' noise differ from what the halves imply.
_LIKENESS_SD, _INFLATION_SD = 0.3, 0.2


class Geometry(NamedTuple):
    """Of a held-out row's true pattern t and its noise e, about the training mean and centred over voxels.

    Arrays have a value for each region, along their last axis.
    """

    #: The mean of t·t. Its estimate is unbiased, and so may be negative: this is its size, and ``sign`` its sign.
    signal: np.ndarray
    sign: np.ndarray
    #: (n_levels, n_regions): the mean of e·e in equal shares of the rows, which differ in their repeats or their runs.
    noise: np.ndarray
    #: The means of t·t, with its sign, and of e·e, without centring over voxels.
    whole_signal: np.ndarray
    whole_noise: np.ndarray
    #: Under ``raw``, the squared length of the mean pattern, and its mean product with t + e.
    baseline: np.ndarray
    tilt: np.ndarray
    #: The mean cosine of t with the t of a rival that shows another stimulus; and the same of e.
    likeness: np.ndarray
    noise_likeness: float
    #: The variance of cosines between two t, of t with e, and between two e. Each is 1 over a number of dimensions.
    signal_spread: np.ndarray
    overlap: np.ndarray
    noise_spread: np.ndarray


class RdmGeometry(NamedTuple):
    """Of the pairs of different stimuli that an RDM compares."""

    #: The variance of the true cosines within strata, unbiased; its standard error; and the least that it can be.
    spread: np.ndarray
    error: np.ndarray
    floor: np.ndarray
    #: What noise adds to the variance of the rows' products, as a multiple of what the halves' noise implies.
    inflation: np.ndarray
    #: What is left of a rank correlation where closeness in time moves the observed distances.
    retained: np.ndarray


def geometry(layout: Layout, units: Calibration, halves: HalfProducts, rows: RowProducts, scaler: Scaler) -> Geometry:
    signal, noise = units.variances(halves.ab, halves.dd)
    whole_signal, whole_noise = units.variances(halves.whole_ab, halves.whole_dd)
    between = halves.between - signal * units.signal.halves.between - noise * units.noise.halves.between
    if not layout.averaged or layout.design.rows.normalization == "none":
        # The rows then have noise that the halves lose, such as the runs' offsets.
        noise = np.maximum(units.noise_in(rows.xx, signal), noise / 2)
        whole_noise = np.maximum(units.noise_in(rows.whole_xx, whole_signal), whole_noise / 2)
    row_signal, levels = signal * units.signal.variance, _levels(units.noise.variances[:, None]) * noise
    if not layout.averaged:
        # Runs differ in their noise.
        levels = np.maximum(_levels(rows.xx_by_panel) - row_signal, levels / 4)
    # A negative signal is mirrored: the rows, which are shorter than the noise, then stand for the noise.
    levels = np.maximum(levels + np.minimum(row_signal, 0), levels / 4)
    shared, floor = signal * units.signal.halves.ab, 1 / (scaler.regions.sizes - 1)
    with_rivals = np.full(len(signal), units.signal.between / units.signal.variance)
    likeness = (with_rivals - units.same_rivals) / (1 - units.same_rivals)
    if layout.by_fold:
        likeness = np.clip(likeness + _shrunk(between, halves.between_error, shared, 0.0, _LIKENESS_SD), -1, 1)
    noise_spread = np.fmax(halves.noise_spread / halves.dd**2, floor / 2).clip(max=1)
    spread = _shrunk(halves.signal_spread, halves.spread_error, shared**2, _USUAL_SPREAD, _USUAL_SPREAD_SD)
    spread = np.clip(spread, floor, 1)
    # Removing what films share leaves the same noise in both halves, which would count as overlap.
    overlap = halves.overlap - noise * units.noise.halves.ab * halves.dd * noise_spread
    # Signal that ignores the directions of the noise overlaps it by the floor; signal that shares them, by its spread.
    overlap = _shrunk(overlap, halves.overlap_error, shared * halves.dd, floor, noise_spread - floor / 4)
    return Geometry(
        np.abs(row_signal),
        np.sign(signal),
        np.maximum(levels, CONSTANT * np.abs(row_signal)),
        whole_signal * units.signal.variance,
        np.maximum(whole_noise, 0) * units.noise.variance,
        *_baseline(layout, scaler),
        likeness=likeness,
        noise_likeness=units.noise.between / units.noise.variance,
        signal_spread=spread,
        overlap=np.clip(overlap, floor / 4, np.sqrt(spread * noise_spread).clip(2 * floor, 0.5)),
        noise_spread=noise_spread,
    )


def rdm_geometry(
    layout: Layout, units: Calibration, halves: HalfProducts, rows: RowProducts, shape: Geometry, sizes: np.ndarray
) -> RdmGeometry:
    signal = shape.signal / units.signal.variance
    squared = (signal * units.signal.halves.ab) ** 2
    spread, error, floor = halves.levelled_spread / squared, halves.spread_error / squared, 1 / (sizes - 1)
    signal, noise = signal * units.signal.rows.xx * (shape.sign > 0), shape.noise
    if layout.averaged:
        noise = noise.mean(axis=0, keepdims=True) * units.noise.rows.xx / units.noise.variance
    implied = (2 * signal * noise * shape.overlap + noise**2 * shape.noise_spread).mean(axis=0)
    # The rows' variance less the signal's says more than the halves do, unless the signal's is most of it.
    of_signal = signal**2 * np.clip(spread, floor, 1)
    doubt = of_signal * np.sqrt(2 / rows.stratum_sizes.sum())
    inflation = _shrunk(rows.spread - of_signal, doubt, implied, 1.0, _INFLATION_SD).clip(min=0.25)
    retained = _retained(rows) if layout.design.pair_strata is None else np.ones(len(sizes))
    return RdmGeometry(spread, error, floor, inflation, retained)


def _retained(rows: RowProducts) -> np.ndarray:
    """Signal orders two pairs only as far as their strata's distances overlap."""
    sizes, means = rows.stratum_sizes, rows.stratum_means
    retained = np.zeros(len(rows.spread))
    for stratum, (mean, size) in enumerate(zip(means, sizes, strict=True)):
        by_chance = np.where(np.arange(len(sizes)) == stratum, 0, 1 / size + 1 / sizes)[:, None]
        gaps = (means - mean) ** 2 / rows.spread - by_chance
        retained += size * (sizes[:, None] * np.exp(-gaps / 4)).sum(axis=0)
    return retained / sizes.sum() ** 2


def _levels(values: np.ndarray) -> np.ndarray:
    """The means of equal shares of the sorted (n, n_regions) values."""
    return np.sort(values, axis=0).repeat(_N_LEVELS, axis=0).reshape(_N_LEVELS, len(values), -1).mean(axis=1)


def _shrunk(
    estimate: np.ndarray, error: np.ndarray, unit: np.ndarray, usual: np.ndarray | float, sd: np.ndarray | float
) -> np.ndarray:
    """A noisy estimate in this unit, drawn towards the usual value; or that, if there is no estimate."""
    return usual + np.nan_to_num((estimate - usual * unit) * unit / (unit**2 + (error / sd) ** 2))


def _baseline(layout: Layout, scaler: Scaler) -> tuple[np.ndarray, np.ndarray]:
    rows, regions, score_on = scaler
    baseline, tilt = np.zeros((2, len(regions)))
    if score_on != "raw":
        return baseline, tilt
    folds = layout.design.folds
    for fold in folds:
        mean = rows[:, fold.train].mean(axis=1)
        rest = rows[:, fold.test].mean(axis=1) - mean
        of_mean, of_rest, squares, products = regions.sums(np.column_stack([mean, rest, mean**2, mean * rest])).T
        weight = len(fold.test) / sum(len(other.test) for other in folds)
        baseline += weight * (squares - of_mean**2 / regions.sizes)
        tilt += weight * (products - of_mean * of_rest / regions.sizes)
    return baseline, tilt
