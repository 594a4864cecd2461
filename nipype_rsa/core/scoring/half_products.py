"""Products of the halves of repeated stimuli, on the scale of the scores.

Below, a and b are a stimulus's halves, and d = a − b is noise alone. Patterns are centred over voxels unless it is said.
"""

from typing import NamedTuple

import numpy as np

from nipype_rsa.core.numeric.blas import gram
from nipype_rsa.core.numeric.compiled import kernel
from nipype_rsa.core.numeric.scaling import standardize
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.core.scoring.matching import Prediction
from nipype_rsa.core.scoring.repeats import Panel, Repeats
from nipype_rsa.core.scoring.scales import Scale

_N_OWN, _N_KINDS = 4, 5


class HalfProducts(NamedTuple):
    """Each region's means."""

    #: Over stimuli: a·b and d·d; and the same without centring over voxels.
    ab: np.ndarray
    dd: np.ndarray
    whole_ab: np.ndarray
    whole_dd: np.ndarray
    #: Over pairs of stimuli: the mean of aᵢ·bⱼ.
    between: np.ndarray
    #: The covariance of aᵢ·bⱼ with aⱼ·bᵢ, which is the variance of the true patterns' products; the same within strata;
    #: and the standard error of either.
    signal_spread: np.ndarray
    levelled_spread: np.ndarray
    spread_error: np.ndarray
    #: The covariance of aᵢ·dⱼ with bᵢ·dⱼ, which is the variance of a true pattern's product with d; and its error.
    overlap: np.ndarray
    overlap_error: np.ndarray
    #: The variance of dᵢ·dⱼ within strata.
    noise_spread: np.ndarray


def half_products(
    repeats: Repeats, trials: np.ndarray, rows: np.ndarray, regions: Regions, score_on: str
) -> HalfProducts:
    """From the same patterns as normalised (n_voxels, n_trials) and as (n_voxels, n_rows)."""
    sides = repeats.sides(trials)
    sets = [pairs for panel in repeats.panels for pairs in panel.sets]
    # Stratum -1 is the last. Its pairs count for all but the RDMs.
    sizes = np.zeros(2 + max(pairs.strata.max(initial=0) for pairs in sets))
    own, squares = np.zeros((len(regions), _N_OWN)), np.zeros((len(regions), 2, _N_KINDS))
    totals = np.zeros((len(regions), len(sizes), 2))
    for panel in repeats.panels:
        a, b, entries = _on_scale(panel, sides, rows, regions, score_on)
        for columns, strata in panel.sets:
            np.add.at(sizes, strata, 1)
            both = np.hstack([a[:, columns], a[:, columns] - b[:, columns]])
            _add_products(np.ascontiguousarray(both), entries, regions.starts, strata, own, squares, totals)
    n_stimuli = sum(len(pairs.columns) for pairs in sets)
    return HalfProducts(*own.T / n_stimuli, *_over_pairs(squares, totals, sizes))


def _on_scale(
    panel: Panel, sides: np.ndarray, rows: np.ndarray, regions: Regions, score_on: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Both halves of a panel's stimuli about their training means, and the row of each of the regions' entries."""
    scaled = []
    for stimuli, train, centre in panel.parts:
        weights = np.bincount(centre, minlength=sides.shape[2]) / len(centre)
        a, b = sides.take(stimuli, axis=2) - (sides @ weights)[:, :, None]
        entries = regions.columns
        if score_on in ("standardized", "whitened"):
            scaling = standardize(rows, train)[1]
            scale, inverse = Scale.of(score_on, regions, rows, train, scaling), scaling.inverse[:, None]
            inverse = inverse * scale.factor[:, None]
            a, entries, b, *_ = scale.compared(Prediction(a * inverse, entries, np.empty(0)), b * inverse)
        scaled.append((a, b))
    a, b = (np.hstack(side) for side in zip(*scaled, strict=True))
    return a, b, entries


def _over_pairs(squares: np.ndarray, totals: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, ...]:
    """The fields of `HalfProducts` that are of pairs. With too few pairs they are 0, and their errors infinite."""
    n, counted = sizes.sum(), np.flatnonzero(sizes[:-1])
    n_free = sizes[:-1].sum() - len(counted)
    if n_free < 1:
        zero, unknown = np.zeros(len(squares)), np.full(len(squares), np.inf)
        return zero, zero, zero, unknown, zero, unknown, zero
    between = totals[:, :, 0].sum(axis=1) / n
    of_strata = (totals[:, counted] ** 2 / sizes[counted, None]).sum(axis=1)
    cross, asymmetry, overlap, with_noise, _ = squares.sum(axis=1).T / n
    signal = (cross - between**2) * n / (n - 1)
    levelled = (squares[:, 0, 0] - of_strata[:, 0]) / n_free
    noise = (squares[:, 0, 4] - of_strata[:, 1]) / n_free
    return between, signal, levelled, asymmetry / np.sqrt(n), overlap, with_noise / np.sqrt(2 * n), noise


@kernel
def _add_products(
    both: np.ndarray,
    entries: np.ndarray,
    starts: np.ndarray,
    strata: np.ndarray,
    own: np.ndarray,
    squares: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add one set's sums. ``both`` has the columns of a, and then those of d."""
    n = both.shape[1] // 2
    space, products = np.empty(((starts[1:] - starts[:-1]).max(), 2 * n)), np.empty((2 * n, 2 * n))
    mean = np.empty(2 * n)
    for region in range(len(starts) - 1):
        members = entries[starts[region] : starts[region + 1]]
        patterns = space[: len(members)]
        mean[:] = 0.0
        for row in members:
            for i in range(2 * n):
                mean[i] += both[row, i]
        mean /= len(members)
        for v, row in enumerate(members):
            for i in range(2 * n):
                patterns[v, i] = both[row, i] - mean[i]
        gram(patterns, products)
        pair = 0
        for i in range(n):
            ab, dd = products[i, i] - products[i, n + i], products[n + i, n + i]
            own[region, 0] += ab
            own[region, 1] += dd
            own[region, 2] += ab + len(members) * mean[i] * (mean[i] - mean[n + i])
            own[region, 3] += dd + len(members) * mean[n + i] ** 2
            for j in range(i + 1, n):
                ad, da, dd = products[i, n + j], products[j, n + i], products[n + i, n + j]
                ab, ba = products[i, j] - ad, products[i, j] - da
                sums = squares[region, int(strata[pair] < 0)]
                sums[0] += ab * ba
                sums[1] += (ab - ba) ** 2 / 2
                sums[2] += (ad * (ad - dd) + da * (da - dd)) / 2
                sums[3] += (ad * ad + da * da) / 2
                sums[4] += dd * dd
                totals[region, strata[pair], 0] += (ab + ba) / 2
                totals[region, strata[pair], 1] += dd
                pair += 1
