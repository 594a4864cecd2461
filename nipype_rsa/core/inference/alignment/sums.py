"""The sums over pairs from which a batch of regions gets its alignment, and that of every draw.

G is the pattern similarity of a pair of trials, and K each of its two feature similarities.
"""

import numpy as np

from nipype_rsa.core.inference.alignment.similarities import N_SIMILARITIES
from nipype_rsa.core.inference.alignment.tiles import Tile
from nipype_rsa.core.labels import N_STIMULUS_GROUPS
from nipype_rsa.core.numeric.compiled import kernel

#: In float32 values: the relabelled similarities that are held at once.
BLOCK_VALUES = 2**22
# A variance below this share of the mean square is float32's rounding.
_CONSTANT = 1e-6


class PairSums:
    """``whitened`` holds each region's (n_trials, width) unit vectors, from its offset on."""

    def __init__(self, whitened: np.ndarray, offsets: np.ndarray, n_trials: int, n_draws: int) -> None:
        self._whitened, self._offsets, n_regions = whitened, offsets, len(offsets) - 1
        # Each trial's sums over its pairs: of G, G² and each KG; and of 1, each K and each K².
        self._of_patterns = np.zeros((n_regions, 2 + N_SIMILARITIES, n_trials))
        self._of_features = np.zeros((1 + 2 * N_SIMILARITIES, n_trials))
        # Each draw's sums over all pairs: of each KG; and of each K and each K².
        self._drawn_products = np.zeros((n_draws, N_SIMILARITIES, n_regions))
        self._drawn_features = np.zeros((n_draws, 2, N_SIMILARITIES))

    def add(self, tile: Tile, similarities: np.ndarray) -> None:
        """Count a tile, given the (2, n, m) similarities between the pools of its sides."""
        first, second = tile.first, tile.second
        own = similarities[:, first.own[first.slots][:, None], second.own[second.slots]] * tile.counts
        terms = np.concatenate([tile.counts[None], own, own**2])
        self._of_features[:, first.start : first.stop] += terms.sum(axis=2, dtype=np.float64)
        self._of_features[:, second.start : second.stop] += terms.sum(axis=1, dtype=np.float64)
        cells = np.zeros((len(self._of_patterns), len(tile.weights)), np.float32)
        pairs = tile.counts, np.ascontiguousarray(own), tile.pairs, tile.cell_of_pair
        _add_patterns(self._whitened, self._offsets, first.start, second.start, *pairs, self._of_patterns, cells)
        # Draws that relabel both sides alike add the same.
        both, shared_by = np.unique(
            first.variant_of_draw * len(second.variants) + second.variant_of_draw, return_inverse=True
        )
        products = np.empty((len(both), N_SIMILARITIES, len(cells)), np.float32)
        moments = np.empty((len(both), 2, N_SIMILARITIES))
        step = 1 + BLOCK_VALUES // (N_SIMILARITIES * cells.shape[1])
        for some in (slice(start, start + step) for start in range(0, len(both), step)):
            left, right = np.divmod(both[some], len(second.variants))
            sources = first.variants[left], second.variants[right]
            drawn = _relabelled(similarities, *sources, tile.cells, tile.weights, moments[some])
            np.matmul(drawn.reshape(-1, cells.shape[1]), cells.T, out=products[some].reshape(-1, len(cells)))
        _add_rows(self._drawn_products.reshape(len(shared_by), -1), products.reshape(len(both), -1), shared_by)
        self._drawn_features += moments[shared_by]

    def draws(self) -> np.ndarray:
        """(n_regions, n_draws)."""
        totals, squares = self._drawn_features.transpose(1, 0, 2)[..., None]
        return np.fmax.reduce(self._correlations(self._drawn_products, totals, squares), axis=1).T

    def observed(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each region's alignment, and the influence on it of these groups of its trials."""
        # A pair counts half for each of its trials.
        members = np.eye(N_STIMULUS_GROUPS)[groups] / 2
        g, gg, *kg = np.moveaxis(self._of_patterns @ members, 1, 0)
        n, k, kk = np.split(self._of_features @ members, [1, 1 + N_SIMILARITIES])
        correlations = self._correlations(np.sum(kg, axis=2), *(sums.sum(axis=1, keepdims=True) for sums in (k, kk)))
        best, regions = np.nan_to_num(correlations, nan=-2).argmax(axis=0), np.arange(len(g))
        alignment, k, kk, kg = correlations[best, regions], k[best], kk[best], np.array(kg)[best, regions]
        with np.errstate(invalid="ignore", divide="ignore"):
            g_mean, k_mean = (sums.sum(axis=1, keepdims=True) / n.sum() for sums in (g, k))
            gg, kk = gg - 2 * g_mean * g + n * g_mean**2, kk - 2 * k_mean * k + n * k_mean**2
            kg = kg - g_mean * k - k_mean * g + n * g_mean * k_mean
            g_total, k_total = gg.sum(axis=1, keepdims=True), kk.sum(axis=1, keepdims=True)
            influence = kg / np.sqrt(g_total * k_total) - alignment[:, None] * (gg / g_total + kk / k_total) / 2
        return alignment, influence

    def _correlations(self, products: np.ndarray, totals: np.ndarray, squares: np.ndarray) -> np.ndarray:
        """Of G with K, from sums of KG that have the regions on their last axis, and the sums of K and K²."""
        n = self._of_features[0].sum() / 2
        g, gg = self._of_patterns[:, :2].sum(axis=2).T / 2
        with np.errstate(invalid="ignore", divide="ignore"):
            return (products - totals * (g / n)) / _length(totals, squares, n) / _length(g, gg, n)


def _length(total: np.ndarray, squares: np.ndarray, n: float) -> np.ndarray:
    """Of n values about their mean, or NaN if they are constant."""
    about_mean = squares - total**2 / n
    return np.sqrt(np.where(about_mean > _CONSTANT * squares + 1e-12 * n, about_mean, np.nan))


@kernel
def _add_patterns(
    whitened: np.ndarray,
    offsets: np.ndarray,
    start: int,
    other_start: int,
    counts: np.ndarray,
    own: np.ndarray,
    pairs: np.ndarray,
    cell_of_pair: np.ndarray,
    by_trial: np.ndarray,
    cells: np.ndarray,
) -> None:
    (n_rows, n_columns), leading, weak = counts.shape, own[0], own[1]
    products = np.empty_like(counts)
    flat, is_dense = products.reshape(-1), cells.shape[1] == counts.size
    # Four arrays, and no slices in the loops: that lets the compiler use SIMD.
    of_g, of_gg = np.empty(n_columns, np.float32), np.empty(n_columns, np.float32)
    of_leading, of_weak = np.empty(n_columns, np.float32), np.empty(n_columns, np.float32)
    for region in range(len(cells)):
        vectors = whitened[offsets[region] : offsets[region + 1]].reshape(by_trial.shape[2], -1)
        np.dot(vectors[start : start + n_rows], vectors[other_start : other_start + n_columns].T, products)
        if is_dense:
            for k in range(len(flat)):
                cells[region, k] = flat[k]
        else:
            for k in range(len(pairs)):
                cells[region, cell_of_pair[k]] += flat[pairs[k]]
        for j in range(n_columns):
            of_g[j] = of_gg[j] = of_leading[j] = of_weak[j] = 0
        for i in range(n_rows):
            row_g = row_gg = row_leading = row_weak = np.float32(0)
            for j in range(n_columns):
                g = products[i, j] * counts[i, j]
                gg, with_leading, with_weak = g * g, g * leading[i, j], g * weak[i, j]
                row_g, of_g[j] = row_g + g, of_g[j] + g
                row_gg, of_gg[j] = row_gg + gg, of_gg[j] + gg
                row_leading, of_leading[j] = row_leading + with_leading, of_leading[j] + with_leading
                row_weak, of_weak[j] = row_weak + with_weak, of_weak[j] + with_weak
            for term, total in enumerate((row_g, row_gg, row_leading, row_weak)):
                by_trial[region, term, start + i] += total
        for j in range(n_columns):
            for term, total in enumerate((of_g[j], of_gg[j], of_leading[j], of_weak[j])):
                by_trial[region, term, other_start + j] += total


@kernel
def _relabelled(
    similarities: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    cells: np.ndarray,
    weights: np.ndarray,
    moments: np.ndarray,
) -> np.ndarray:
    """(n_draws, 2, n_cells) similarities. ``moments`` receives their weighted sums, and those of their squares."""
    drawn = np.empty((len(left), N_SIMILARITIES, len(weights)), np.float32)
    leading, weak, first, second = similarities[0], similarities[1], cells[0], cells[1]
    for draw in range(len(left)):
        rows, columns, to_leading, to_weak = left[draw], right[draw], drawn[draw, 0], drawn[draw, 1]
        for cell in range(len(weights)):
            row, column = rows[first[cell]], columns[second[cell]]
            to_leading[cell], to_weak[cell] = leading[row, column], weak[row, column]
        for which in range(N_SIMILARITIES):
            values, total, squares = drawn[draw, which], 0.0, 0.0
            for cell in range(len(weights)):
                weighted = np.float64(weights[cell]) * values[cell]
                total += weighted
                squares += weighted * values[cell]
            moments[draw, 0, which], moments[draw, 1, which] = total, squares
    return drawn


@kernel
def _add_rows(totals: np.ndarray, values: np.ndarray, rows: np.ndarray) -> None:
    for draw, row in enumerate(rows):
        total, value = totals[draw], values[row]
        for k in range(len(total)):
            total[k] += value[k]
