"""How far each group of stimuli moves a score: the linearised share of its held-out rows, with no refit.

A region's influences sum to 0 over the groups.
"""

import numpy as np

from nipype_rsa.core.labels import N_STIMULUS_GROUPS
from nipype_rsa.core.numeric.compiled import kernel
from nipype_rsa.core.options.metrics import MATCHING_METRICS

_N_SUMS = 12


class GroupSums:
    """Each region's sums over the held-out rows of each group."""

    def __init__(self, n_regions: int) -> None:
        self._sums = np.zeros((n_regions, N_STIMULUS_GROUPS, _N_SUMS))
        self._origin: np.ndarray | None = None

    def add(self, by_trial: np.ndarray, groups: np.ndarray) -> None:
        """Count one fold, given what `match` wrote of its trials, and their groups."""
        if self._origin is None:
            # Sums are taken about the first trial's mean, so that a large baseline costs no precision.
            self._origin = by_trial[:, 0, 4].copy()
        _add_trials(by_trial, groups, self._origin, self._sums)

    def influence(self) -> dict[str, np.ndarray]:
        """(n_regions, n_groups) for each metric but ``rdm_correlation``, which is not made of single rows."""
        sums = np.ascontiguousarray(self._sums.transpose(2, 0, 1))
        n, p, x, pp, xx, px, errors = sums[5:]
        with np.errstate(invalid="ignore", divide="ignore"):
            counts = sums[3], sums[4], sums[4]
            found = {name: _of_ratio(sums[k], counts[k]) for k, name in enumerate(MATCHING_METRICS)}
            p_grand, x_grand = _total(p) / _total(n), _total(x) / _total(n)
            pp = pp - 2 * p_grand * p + n * p_grand**2
            xx = xx - 2 * x_grand * x + n * x_grand**2
            px = px - p_grand * x - x_grand * p + n * p_grand * x_grand
            correlation = (px - _total(px) * (pp / _total(pp) + xx / _total(xx)) / 2) / np.sqrt(_total(pp) * _total(xx))
            return found | {
                "voxel_correlation": correlation,
                "mse": _of_ratio(errors, n),
                "r_squared": -_of_ratio(errors, xx),
                # Its own would take sums for every voxel and group.
                "mean_voxelwise_temporal_cor": correlation,
            }


def _total(by_group: np.ndarray) -> np.ndarray:
    return by_group.sum(axis=1, keepdims=True)


def _of_ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """On the ratio of two totals, such as a mean."""
    total = _total(below)
    return (above - below * (_total(above) / total)) / total


@kernel
def _add_trials(by_trial: np.ndarray, groups: np.ndarray, origin: np.ndarray, sums: np.ndarray) -> None:
    """Add the matching metrics, the trials with a score and with rivals, and 1, p, x, p², x², px and (p − x)²."""
    for region in range(len(by_trial)):
        for i, group in enumerate(groups):
            own, margin, rank, p, x, pp, xx, px = by_trial[region, i]
            total = sums[region, group]
            if not np.isnan(own):
                total[0] += own
                total[3] += 1
            if not np.isnan(margin):
                total[1] += margin
                total[2] += rank
                total[4] += 1
            p, x = p - origin[region], x - origin[region]
            total[5] += 1
            total[6] += p
            total[7] += x
            total[8] += pp + p * p
            total[9] += xx + x * x
            total[10] += px + p * x
            total[11] += pp + xx - 2 * px + (p - x) * (p - x)
