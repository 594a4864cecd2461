"""The eight metrics of a batch of regions, gathered one fold at a time."""

from collections.abc import Collection

import numpy as np

from nipype_rsa.core.compiled import kernel
from nipype_rsa.core.matching import Matches, Prediction, match
from nipype_rsa.core.model import MATCHING_METRICS, METRICS
from nipype_rsa.core.ranks import spearman
from nipype_rsa.core.regions import Regions
from nipype_rsa.core.scaling import CONSTANT, Scaling

# Equal patterns give equal distances, but BLAS rounds them differently at the edge of a tile.
_SAME_DISTANCE = 1e-14


def n_pairs(n: int) -> int:
    return n * (n - 1) // 2


def pair_position(i: np.ndarray, j: np.ndarray, n: int) -> np.ndarray:
    """Where the pairs i < j of n items are in ``pdist`` order."""
    return n * i - i * (i + 1) // 2 + j - i - 1


class Scorer:
    """Computes only what the metrics asked for need."""

    def __init__(self, regions: Regions, total_pairs: int, metrics: Collection[str], raw: bool) -> None:
        self._regions = regions
        self._metrics = metrics
        self._raw = raw
        self._matches = Matches(np.zeros((len(regions), 3)), np.zeros((len(regions), 3)))
        self._n_rows = self._n_pairs = 0
        self._origin: np.ndarray | None = None
        self._moments = np.zeros((len(regions.columns), 6)) if set(metrics) & set(METRICS[4:]) else None
        #: Predicted and observed distances of all within-fold pairs, fold after fold.
        self.distances = np.empty((len(regions), 2, total_pairs)) if "rdm_correlation" in metrics else None

    def add(self, prediction: Prediction, observed: np.ndarray, scaling: Scaling) -> Matches:
        """Count one fold, given its observed z-scores, and return its own matching metrics."""
        regions, ranked = self._regions, "pattern_rank_percentile" in self._metrics
        options = {"raw": self._raw, "ranked": ranked, "distances": self.distances, "first_pair": self._n_pairs}
        matches = match(prediction, observed, scaling, regions, **options)  # type: ignore[arg-type]
        for total, part in zip(self._matches, matches, strict=True):
            total += part
        if self._moments is not None:
            # Moments are taken about the first fold's mean, so that a large baseline costs no precision.
            baseline = scaling.mean if self._raw else np.zeros_like(scaling.mean)
            self._origin = baseline if self._origin is None else self._origin
            shift = baseline - self._origin
            _add_moments(
                prediction.values, prediction.rows, observed, regions.columns, scaling.sd, shift, self._moments
            )
        self._n_rows += observed.shape[1]
        self._n_pairs += n_pairs(observed.shape[1])
        return matches

    def scores(self) -> dict[str, np.ndarray]:
        """Each metric that was asked for, for each region."""
        scores = dict(zip(MATCHING_METRICS, self._matches.means().T, strict=True))
        if self.distances is not None:
            scores["rdm_correlation"] = _rdm_correlations(self.distances)
        if self._moments is not None and self._origin is not None:
            pooled = _pool(self._moments, self._origin, self._regions.starts, self._regions.columns, self._n_rows)
            scores.update(zip(METRICS[4:], pooled.T, strict=True))
        return {name: scores[name] for name in self._metrics}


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
    """The last four metrics, from the variation within each voxel and that between voxels."""
    pooled = np.empty((len(starts) - 1, 4))
    for region in range(len(pooled)):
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
        pooled[region, 0] = px / (np.sqrt(pp) * np.sqrt(xx))
        pooled[region, 1] = errors / (n * (stop - start))
        pooled[region, 2] = 1 - errors / xx
        pooled[region, 3] = temporal / n_varying
    return pooled
