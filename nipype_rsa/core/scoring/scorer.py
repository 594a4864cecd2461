"""What the metrics of a batch of regions are made from, gathered one fold at a time."""

from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nipype_rsa.core.numeric.compiled import kernel
from nipype_rsa.core.numeric.pairs import n_pairs
from nipype_rsa.core.numeric.ranks import spearman
from nipype_rsa.core.numeric.scaling import CONSTANT, Scaling
from nipype_rsa.core.options.metrics import METRICS
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.core.scoring.matching import Matches, Prediction, match

# Equal patterns give equal distances, but BLAS rounds them differently at the edge of a tile.
_SAME_DISTANCE = 1e-14


class Moments(NamedTuple):
    """Each region's sums over all trials and voxels, with predictions p and observations x about their grand means."""

    pp: np.ndarray
    xx: np.ndarray
    px: np.ndarray
    #: The sum of squared errors, and the number of terms in each sum.
    errors: np.ndarray
    n_values: np.ndarray
    #: The mean over voxels of the correlation over trials.
    temporal: np.ndarray


class Scorer:
    """Gathers only what the metrics asked for need."""

    def __init__(self, regions: Regions, total_pairs: int, metrics: Collection[str], raw: bool) -> None:
        self._regions = regions
        self._metrics = metrics
        self._raw = raw
        self._needs = {METRICS[name].needs for name in metrics}
        self._matches = Matches.zeros(len(regions))
        self._n_rows = self._n_pairs = 0
        self._origin = np.empty(0)
        self._sums = np.zeros((len(regions.columns) if "moments" in self._needs else 0, 6))
        #: (n_regions, 2, n_pairs) predicted and observed distances of all within-fold pairs, fold after fold.
        self.distances = np.empty((len(regions) if "distances" in self._needs else 0, 2, total_pairs))

    def add(self, prediction: Prediction, observed: np.ndarray, scaling: Scaling) -> Matches:
        """Count one fold, given its observed z-scores, and return its own matching metrics."""
        regions, ranked = self._regions, "ranks" in self._needs
        matches = match(prediction, observed, scaling, regions, self._raw, ranked, self.distances, self._n_pairs)
        for total, part in zip(self._matches, matches, strict=True):
            total += part
        if "moments" in self._needs:
            baseline = scaling.mean if self._raw else np.zeros_like(scaling.mean)
            if not self._n_rows:
                # Sums are taken about the first fold's mean, so that a large baseline costs no precision.
                self._origin = baseline
            shift = baseline - self._origin
            _add_moments(prediction.values, prediction.rows, observed, regions.columns, scaling.sd, shift, self._sums)
        self._n_rows += observed.shape[1]
        self._n_pairs += n_pairs(observed.shape[1])
        return matches

    def scores(self) -> np.ndarray:
        """(n_metrics, n_regions), once every fold has been added."""
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.array([METRICS[name].score(self) for name in self._metrics])

    @cached_property
    def matching(self) -> np.ndarray:
        """(3, n_regions): the means over trials of the matching metrics."""
        return self._matches.means().T

    @cached_property
    def moments(self) -> Moments:
        return Moments(*_pool(self._sums, self._origin, self._regions.starts, self._regions.columns, self._n_rows))

    def rdm_correlations(self) -> np.ndarray:
        return _rdm_correlations(self.distances)


@kernel
def _rdm_correlations(distances: np.ndarray) -> np.ndarray:
    correlations = np.full(len(distances), np.nan)
    for region in range(len(distances)):
        predicted, observed = distances[region, 0], distances[region, 1]
        n_missing = 0
        for distance in predicted:
            n_missing += np.isnan(distance)
        if n_missing:
            known = ~np.isnan(predicted)
            predicted, observed = predicted[known], observed[known]
        if len(predicted) > 2:
            correlations[region] = spearman(predicted, observed, _SAME_DISTANCE)
    return correlations


@kernel
def _add_moments(
    predicted: np.ndarray,
    rows: np.ndarray,
    observed: np.ndarray,
    columns: np.ndarray,
    sd: np.ndarray,
    shift: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Add each entry's sums over trials of p, x, p², x², px and (p − x)²."""
    for entry, voxel in enumerate(columns):
        p_row, x_row, factor, offset = predicted[rows[entry]], observed[voxel], sd[voxel], shift[voxel]
        p_sum = x_sum = pp = xx = px = errors = 0.0
        for i in range(len(x_row)):
            p, x = p_row[i] * factor + offset, x_row[i] * factor + offset
            p_sum += p
            x_sum += x
            pp += p * p
            xx += x * x
            px += p * x
            errors += (p - x) * (p - x)
        for k, value in enumerate((p_sum, x_sum, pp, xx, px, errors)):
            moments[entry, k] += value


@kernel
def _pool(moments: np.ndarray, origin: np.ndarray, starts: np.ndarray, columns: np.ndarray, n: int) -> np.ndarray:
    """The fields of `Moments`, from the variation within each voxel and that between voxels."""
    pooled = np.empty((6, len(starts) - 1))
    for region in range(len(starts) - 1):
        start, stop = starts[region], starts[region + 1]
        p_grand = x_grand = 0.0
        for entry in range(start, stop):
            p_grand += (moments[entry, 0] / n + origin[columns[entry]]) / (stop - start)
            x_grand += (moments[entry, 1] / n + origin[columns[entry]]) / (stop - start)
        pp = xx = px = errors = temporal = 0.0
        n_varying = 0
        for entry in range(start, stop):
            sums = moments[entry]
            p_mean, x_mean = sums[0] / n, sums[1] / n
            p_within, x_within = sums[2] - n * p_mean**2, sums[3] - n * x_mean**2
            px_within = sums[4] - n * p_mean * x_mean
            if p_within > CONSTANT * sums[2] and x_within > CONSTANT * sums[3]:
                temporal += px_within / (np.sqrt(p_within) * np.sqrt(x_within))
                n_varying += 1
            p_between, x_between = p_mean + origin[columns[entry]] - p_grand, x_mean + origin[columns[entry]] - x_grand
            pp += p_within + n * p_between**2
            xx += x_within + n * x_between**2
            px += px_within + n * p_between * x_between
            errors += sums[5]
        for field, value in enumerate((pp, xx, px, errors, float(n * (stop - start)), temporal / n_varying)):
            pooled[field, region] = value
    return pooled
