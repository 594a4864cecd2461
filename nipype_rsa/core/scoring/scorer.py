"""What the metrics of a batch of regions are made from, gathered one fold at a time."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nipype_rsa.core.labels import N_STIMULUS_GROUPS
from nipype_rsa.core.numeric.compiled import kernel
from nipype_rsa.core.numeric.pairs import n_pairs
from nipype_rsa.core.numeric.scaling import CONSTANT
from nipype_rsa.core.options.metrics import METRICS
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.core.scoring.fold_rdms import FoldPairs, level_strata, rank_correlations
from nipype_rsa.core.scoring.influence import GroupSums
from nipype_rsa.core.scoring.matching import N_TRIAL_VALUES, Matches, Prediction, match
from nipype_rsa.core.scoring.scales import Scale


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
    """Gathers only what the metrics asked for need.

    With ``groups``, those of each fold's test rows, it also gathers their `influence`.
    """

    def __init__(
        self, regions: Regions, pairs: FoldPairs, metrics: Collection[str], groups: Sequence[np.ndarray] = ()
    ) -> None:
        self._regions = regions
        self._pairs = pairs
        self._metrics = metrics
        self._groups = groups
        self._needs = {METRICS[name].needs for name in metrics}
        self._matches = Matches.zeros(len(regions))
        self._by_group = GroupSums(len(regions) if groups else 0)
        self._n_folds = self._n_rows = self._n_pairs = 0
        self._origin = np.empty(0)
        self._sums = np.zeros((len(regions.columns) if "moments" in self._needs else 0, 6))
        #: (n_regions, 2, n_pairs) predicted and observed distances of all within-fold pairs; NaN if they do not count.
        self.distances = np.empty((len(regions), 2, pairs.total) if "distances" in self._needs else (0, 2, 0))

    def add(self, prediction: Prediction, observed: np.ndarray, scale: Scale) -> Matches:
        """Count the next fold, given its observed z-scores, and return its own matching metrics."""
        compared, n_test = scale.compared(prediction, observed), observed.shape[1]
        by_trial = np.empty((len(self._regions), n_test, N_TRIAL_VALUES)) if self._groups else None
        ranked = "ranks" in self._needs or by_trial is not None
        matches = match(compared, ranked, by_trial, self.distances, self._n_pairs, self._pairs.centering)
        for total, part in zip(self._matches, matches, strict=True):
            total += part
        if by_trial is not None:
            self._by_group.add(by_trial, self._groups[self._n_folds])
        if "moments" in self._needs:
            if not self._n_folds:
                # Sums are taken about the first fold's mean, so that a large baseline costs no precision.
                self._origin = scale.offset
            _add_moments(*compared[:5], scale.factor, scale.offset - self._origin, self._sums)
        self._n_folds += 1
        self._n_rows += n_test
        self._n_pairs += n_pairs(n_test)
        if self._pairs.strata is not None and self.distances.size and self._n_folds == len(self._pairs.sizes):
            level_strata(self.distances.reshape(-1, self._n_pairs), self._pairs.strata)
        return matches

    def scores(self) -> np.ndarray:
        """(n_metrics, n_regions), once every fold has been added."""
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.array([METRICS[name].score(self) for name in self._metrics])

    def influence(self) -> dict[str, np.ndarray]:
        """Each metric's (n_regions, n_groups), once every fold has been added. NaN where there is no score."""
        found = self._by_group.influence() | {"rdm_correlation": self._rdm_comparison[1]}
        scored = dict(zip(self._metrics, np.isfinite(self.scores()), strict=True))
        return {name: np.where(scored[name][:, None], found[name], np.nan) for name in scored if name in found}

    @cached_property
    def matching(self) -> np.ndarray:
        """(3, n_regions): the means over trials of the matching metrics."""
        return self._matches.means().T

    @cached_property
    def moments(self) -> Moments:
        return Moments(*_pool(self._sums, self._origin, self._regions.starts, self._regions.columns, self._n_rows))

    def rdm_correlations(self) -> np.ndarray:
        return self._rdm_comparison[0]

    @cached_property
    def _rdm_comparison(self) -> tuple[np.ndarray, np.ndarray]:
        """The correlations, and the groups' influence on them from the same ranks."""
        influence = np.zeros((len(self.distances) if self._groups else 0, N_STIMULUS_GROUPS))
        groups = np.concatenate([np.empty(0, np.int64), *self._groups])
        return rank_correlations(self.distances, self._pairs.sizes, groups, influence), influence


@kernel
def _add_moments(
    predicted: np.ndarray,
    predicted_rows: np.ndarray,
    observed: np.ndarray,
    observed_rows: np.ndarray,
    columns: np.ndarray,
    factors: np.ndarray,
    shift: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Add each entry's sums over trials of p, x, p², x², px and (p − x)²."""
    for entry, voxel in enumerate(columns):
        p_row, x_row = predicted[predicted_rows[entry]], observed[observed_rows[entry]]
        factor, offset = factors[voxel], shift[voxel]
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
