"""Products over each region's voxels, on the scale of the scores: of the halves of stimuli, and of held-out rows.

Below, a and b are a stimulus's halves, d = a − b is noise alone, and x is a row. All are about their training mean
and, unless they are called whole, centred over voxels.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nipype_rsa.core.numeric.blas import gram
from nipype_rsa.core.numeric.compiled import kernel
from nipype_rsa.core.numeric.scaling import standardize
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.core.scoring.matching import Prediction
from nipype_rsa.core.scoring.repeats.layout import Layout, Panel
from nipype_rsa.core.scoring.repeats.pair_sets import PairSet
from nipype_rsa.core.scoring.scales import Scale


class HalfProducts(NamedTuple):
    """Each region's means. A spread is a variance over pairs of stimuli."""

    ab: np.ndarray
    dd: np.ndarray
    whole_ab: np.ndarray
    whole_dd: np.ndarray
    #: The mean of aᵢ·bⱼ.
    between: np.ndarray
    between_error: np.ndarray
    #: Of the true patterns' products, which is the covariance of aᵢ·bⱼ with aⱼ·bᵢ: over all pairs, and within strata.
    signal_spread: np.ndarray
    levelled_spread: np.ndarray
    spread_error: np.ndarray
    #: Within strata, of a true pattern's product with another's d, which is the covariance of aᵢ·dⱼ with bᵢ·dⱼ.
    overlap: np.ndarray
    overlap_error: np.ndarray
    #: Of dᵢ·dⱼ, within strata.
    noise_spread: np.ndarray


class RowProducts(NamedTuple):
    """Each region's means."""

    xx: np.ndarray
    whole_xx: np.ndarray
    #: (n_panels, n_regions)
    xx_by_panel: np.ndarray
    #: The variance of xᵢ·xⱼ within strata; each stratum's (n_strata, n_regions) mean; and its number of pairs.
    spread: np.ndarray
    stratum_means: np.ndarray
    stratum_sizes: np.ndarray


class Scaler(NamedTuple):
    """Puts patterns on the scale of some of the (n_voxels, n_rows) rows."""

    rows: np.ndarray
    regions: Regions
    score_on: str

    def panel(self, panel: Panel, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(n_voxels, n_sides, n_columns) patterns as a panel's columns, and the row of each of the regions' entries."""
        scaled, entries = [], self.regions.columns
        for columns, train, centre in panel.parts:
            weights = np.bincount(centre, minlength=sides.shape[2]) / len(centre)
            part = sides.take(columns, axis=2) - np.einsum("vsi,i->vs", sides, weights)[:, :, None]
            if self.score_on in ("standardized", "whitened"):
                scaling = standardize(self.rows, train)[1]
                scale = Scale.of(self.score_on, self.regions, self.rows, train, scaling)
                z_scores = part.reshape(len(part), -1) * (scaling.inverse * scale.factor)[:, None]
                nothing = np.empty((len(part), 0))
                values, entries, *_ = scale.compared(Prediction(z_scores, self.regions.columns, nothing), nothing)
                part = values.reshape(-1, *part.shape[1:])
            scaled.append(part)
        return np.concatenate(scaled, axis=2), entries


# Where `_add_halves` puts its sums of aᵢ·aⱼ times bᵢ·bⱼ, and so on.
_AA_BB, _AB_BA, _AD_BD, _DD_DD, _ASYMMETRY, _AD_AD = _PRODUCTS = range(6)


class _PairSums:
    """Each region's sums over pairs: of values in each stratum, and of products over those that count and the rest."""

    def __init__(self, panels: list[Panel], n_regions: int, n_values: int, n_products: int) -> None:
        self._strata = np.unique(np.concatenate([[-1], *(pairs.strata for panel in panels for pairs in panel.sets)]))
        self.sizes = np.zeros(len(self._strata))
        self.values = np.zeros((n_regions, len(self._strata), n_values))
        self.products = np.zeros((n_regions, 2, n_products))

    def arguments(self, pairs: PairSet) -> tuple[np.ndarray, ...]:
        """Count a set, and give what a kernel needs to add its sums. Slot 0 is of the pairs that do not count."""
        slots = np.searchsorted(self._strata, pairs.strata)
        self.sizes[slots] += np.diff(pairs.starts)
        return pairs.pairs, pairs.starts, slots, self.values, self.products

    @property
    def by_stratum(self) -> np.ndarray:
        """(n_values, n_regions, n_strata): the sums over the pairs that count."""
        return self.values[:, 1:].transpose(2, 0, 1)

    def covariance(self, product: int, of_sums: np.ndarray, n_dealings: int = 1) -> np.ndarray:
        """Within strata, given the product of the two sums in each. NaN if there are too few pairs."""
        sizes = self.sizes[1:]
        of_means = (of_sums / sizes).sum(axis=1)
        return (self.products[:, 1, product] - of_means) / (sizes.sum() - n_dealings * len(sizes) or np.nan)


def half_products(layout: Layout, normalized: np.ndarray, scaler: Scaler) -> HalfProducts:
    """Of (n_voxels, n_trials) patterns after run normalisation."""
    regions, comparisons = scaler.regions, layout.comparisons
    panels = [panel for comparison in comparisons for panel in comparison.panels]
    sums = _PairSums(panels, len(regions), 4, len(_PRODUCTS))
    own, n_stimuli = np.zeros((len(regions), 4)), 0
    for both, entries, pairs in _half_sets(layout, normalized, scaler):
        _add_halves(both, entries, regions.starts, own, *sums.arguments(pairs))
        n_stimuli += len(pairs.columns)
    n_dealings, n_all, n_counted = len(comparisons[0].dealings), sums.sizes.sum(), sums.sizes[1:].sum()
    aa, bb, ab, ba = sums.by_stratum
    _, _, mean_ab, mean_ba = sums.values.sum(axis=1).T / n_all
    counted = sums.products[:, 1].T / n_counted
    # All dealings have the same mean, whose noise is an eighth of one dealing's variance.
    n_independent = n_counted / (1 + (n_dealings - 1) / 8)
    # Trials hold a little of each other's signal, even some way apart. That adds to the covariance of aᵢ·bⱼ with aⱼ·bᵢ,
    # but not to that of aᵢ·aⱼ with bᵢ·bⱼ. To this one, though, noise adds if both halves have the same lags.
    levelled = (_AA_BB, aa * bb) if layout.has_independent_orders else (_AB_BA, ab * ba)
    overlap = sums.covariance(_AD_BD, ((aa - ab) * (ba - bb) + (aa - ba) * (ab - bb)) / 2, n_dealings)
    noise_spread = sums.covariance(_DD_DD, (aa + bb - ab - ba) ** 2, n_dealings)
    # The overlap is the spread of xᵢ·dⱼ less a quarter of that of dᵢ·dⱼ, and other parts' sds shrink only x.
    overlap += layout.shrinkage * (overlap + noise_spread / 4)
    own /= n_stimuli
    return HalfProducts(
        ab=own[:, 0],
        dd=own[:, 1],
        whole_ab=own[:, 2],
        whole_dd=own[:, 3],
        between=(mean_ab + mean_ba) / 2,
        between_error=np.sqrt(counted[_ASYMMETRY] / (2 * n_all)),
        signal_spread=sums.products[:, :, _AB_BA].sum(axis=1) / n_all - mean_ab * mean_ba,
        levelled_spread=sums.covariance(*levelled, n_dealings),
        spread_error=counted[_ASYMMETRY] / np.sqrt(n_independent),
        overlap=overlap,
        overlap_error=counted[_AD_AD] / np.sqrt(2 * n_counted),
        noise_spread=noise_spread,
    )


def row_products(layout: Layout, scaler: Scaler) -> RowProducts:
    regions, panels = scaler.regions, layout.row_panels
    sums, own = _PairSums(panels, len(regions), 1, 1), np.zeros((len(panels), len(regions), 2))
    for panel, of_panel in zip(panels, own, strict=True):
        values, entries = scaler.panel(panel, scaler.rows[:, None])
        for pairs in panel.sets:
            _add_rows(
                values[:, 0].take(pairs.columns, axis=1), entries, regions.starts, of_panel, *sums.arguments(pairs)
            )
        of_panel /= panel.n_columns
    sizes, (totals,) = sums.sizes[1:], sums.by_stratum
    xx, whole_xx = np.average(own, axis=0, weights=[panel.n_columns for panel in panels]).T
    return RowProducts(xx, whole_xx, own[:, :, 0], sums.covariance(0, totals**2), (totals / sizes).T, sizes)


def _half_sets(
    layout: Layout, normalized: np.ndarray, scaler: Scaler
) -> Iterator[tuple[np.ndarray, np.ndarray, PairSet]]:
    """For each set and dealing: the columns of a and then of b, and the row of each entry."""
    for dealings, panels in layout.comparisons:
        sides = np.stack([side for halves in dealings for side in layout.sides(halves, normalized)], axis=1)
        for panel in panels:
            values, entries = scaler.panel(panel, sides)
            for both in np.split(values, len(dealings), axis=1):
                for pairs in panel.sets:
                    yield both.take(pairs.columns, axis=2).reshape(len(both), -1), entries, pairs


@kernel
def _centred_products(
    values: np.ndarray, members: np.ndarray, space: np.ndarray, mean: np.ndarray, products: np.ndarray
) -> None:
    """Write the columns' means over these rows, and the upper triangle of their products about those."""
    patterns = space[: len(members)]
    mean[:] = 0.0
    for row in members:
        for i in range(len(mean)):
            mean[i] += values[row, i]
    mean /= len(members)
    for v, row in enumerate(members):
        for i in range(len(mean)):
            patterns[v, i] = values[row, i] - mean[i]
    gram(patterns, products)


@kernel
def _workspace(starts: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return np.empty(((starts[1:] - starts[:-1]).max(), n)), np.empty(n), np.empty((n, n))


@kernel
def _add_halves(
    both: np.ndarray,
    entries: np.ndarray,
    starts: np.ndarray,
    own: np.ndarray,
    pairs: np.ndarray,
    pair_starts: np.ndarray,
    slots: np.ndarray,
    values: np.ndarray,
    products: np.ndarray,
) -> None:
    n = both.shape[1] // 2
    space, mean, g = _workspace(starts, 2 * n)
    of_a, crossed, of_b = g[:n, :n], g[:n, n:], g[n:, n:]
    for region in range(len(own)):
        members = entries[starts[region] : starts[region + 1]]
        _centred_products(both, members, space, mean, g)
        for i in range(n):
            ab, dd = crossed[i, i], of_a[i, i] + of_b[i, i] - 2 * crossed[i, i]
            whole_ab, whole_dd = len(members) * mean[i] * mean[n + i], len(members) * (mean[i] - mean[n + i]) ** 2
            for k, value in enumerate((ab, dd, ab + whole_ab, dd + whole_dd)):
                own[region, k] += value
        for stratum, slot in enumerate(slots):
            aa_sum = bb_sum = ab_sum = ba_sum = aa_bb = ab_ba = ad_bd = dd_dd = asymmetry = ad_ad = 0.0
            for pair in range(pair_starts[stratum], pair_starts[stratum + 1]):
                i, j = pairs[0, pair], pairs[1, pair]
                first, last = min(i, j), max(i, j)
                aa, bb, ab, ba = of_a[first, last], of_b[first, last], crossed[i, j], crossed[j, i]
                aa_sum += aa
                bb_sum += bb
                ab_sum += ab
                ba_sum += ba
                aa_bb += aa * bb
                ab_ba += ab * ba
                ad_bd += (aa - ab) * (ba - bb) + (aa - ba) * (ab - bb)
                dd_dd += (aa + bb - ab - ba) ** 2
                asymmetry += (ab - ba) ** 2
                ad_ad += (aa - ab) ** 2 + (ba - bb) ** 2
            for k, value in enumerate((aa_sum, bb_sum, ab_sum, ba_sum)):
                values[region, slot, k] += value
            for k, value in enumerate((aa_bb, ab_ba, ad_bd / 2, dd_dd, asymmetry / 2, ad_ad / 2)):
                products[region, min(slot, 1), k] += value


@kernel
def _add_rows(
    rows: np.ndarray,
    entries: np.ndarray,
    starts: np.ndarray,
    own: np.ndarray,
    pairs: np.ndarray,
    pair_starts: np.ndarray,
    slots: np.ndarray,
    values: np.ndarray,
    products: np.ndarray,
) -> None:
    space, mean, g = _workspace(starts, rows.shape[1])
    for region in range(len(own)):
        members = entries[starts[region] : starts[region + 1]]
        _centred_products(rows, members, space, mean, g)
        for i in range(len(mean)):
            own[region, 0] += g[i, i]
            own[region, 1] += g[i, i] + len(members) * mean[i] ** 2
        for stratum, slot in enumerate(slots):
            total = squares = 0.0
            for pair in range(pair_starts[stratum], pair_starts[stratum + 1]):
                i, j = pairs[0, pair], pairs[1, pair]
                product = g[min(i, j), max(i, j)]
                total += product
                squares += product * product
            values[region, slot, 0] += total
            products[region, min(slot, 1), 0] += squares
