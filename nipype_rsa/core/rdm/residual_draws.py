"""Draws of a model RDM that keep its relation to the controls.

Relabelling the whole model would undo that relation, and a region that the controls drive would then look special. So
what the controls predict of the model, linearly or not, stays in place, and only the residual is relabelled.

The residual is not exchangeable as it is: like a region's own, it is largest along the controls' leading dimensions.
So it is levelled across those dimensions before it is relabelled, and gets its unevenness back afterwards.
"""

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve

from nipype_rsa.core.rdm.comparison import NOTHING_LEFT

_KNOTS = 0.1, 0.3, 0.5, 0.7, 0.9
# Dimensions are banded by halvings of their variance. Those beyond either limit are one band with all the rest.
_N_BANDS, _MOST_DIMENSIONS = 6, 100
# Giving a draw its unevenness and taking the predictors out of it each disturb the other a little, so they alternate.
_ROUNDS = 3


class ResidualDraws:
    """``model`` is (n, n) and ``controls`` is (n_controls, n, n). All have the pairs that are ``known``.

    The ``residual`` is over those pairs. `observed` and the draws are over those that are also ``compared``.
    """

    def __init__(self, model: np.ndarray, controls: np.ndarray, known: np.ndarray, compared: np.ndarray) -> None:
        self._known = known = known & ~np.eye(len(known), dtype=bool)
        model, compared = _standardized(model, known), compared & known
        controls = np.array([_standardized(control, known) for control in controls])
        slopes = np.linalg.lstsq(controls[:, known].T, model[known], rcond=None)[0]
        together = _standardized(np.tensordot(np.abs(slopes) + 1e-6, controls, 1), known)
        self._bands = _Bands(together, known)
        # Terms may use up half of the pairs, which the mask has twice.
        # A model may say nothing but how far each stimulus is from all others. That is then what has to be relabelled.
        for most_terms in (int(compared.sum()) // 4, 0):
            self._fit = _Fit(controls, together, compared, most_terms)
            self.observed = self._fit.residual(model)
            if np.mean(self.observed[compared] ** 2) > NOTHING_LEFT:
                break
        is_whole = np.array_equal(compared, known)
        self.residual = self.observed if is_whole else _Fit(controls, together, known, most_terms).residual(model)
        self._spread = self._bands.spread(self.observed)
        self._levelled = self._bands.with_spread(self.residual, np.ones_like(self._spread))

    def draw(self, labels: np.ndarray) -> np.ndarray:
        """What `observed` might have been, with each condition taking the place of its label."""
        moved = np.ix_(labels, labels)
        drawn, share_known = self._levelled[moved], self._known[moved][self._fit.pairs].mean()
        for _ in range(_ROUNDS):
            drawn = self._fit.residual(self._bands.with_spread(drawn, self._spread))
        if not share_known or not drawn.any():
            return self.observed
        # Missing pairs that land among the compared ones thin out the residual's structure, and so narrow the draws.
        return drawn * (np.linalg.norm(self.observed) / np.linalg.norm(drawn) / np.sqrt(share_known))


class _Bands:
    """The leading dimensions of an RDM, by which a symmetric matrix falls into blocks: one for each two bands."""

    def __init__(self, distances: np.ndarray, known: np.ndarray) -> None:
        filled = np.where(np.eye(len(known), dtype=bool), distances[known].min(), distances)
        means = filled.mean(axis=1)
        variances, axes = np.linalg.eigh(means[:, None] + means - means.mean() - filled)
        variances, axes = variances[::-1][:_MOST_DIMENSIONS], axes[:, ::-1]
        leading = variances[variances > max(variances[0] / 2**_N_BANDS, 1e-9)]
        # What all stimuli share is a band of its own.
        self._axes = np.column_stack([np.full(len(axes), len(axes) ** -0.5), axes[:, : len(leading)]])
        bands = np.concatenate([[-1], np.log2(variances[0] / leading).astype(int), [_N_BANDS]])
        is_same_band = bands[:, None] == bands
        self._averaging = is_same_band / is_same_band.sum(axis=1)

    def spread(self, matrix: np.ndarray) -> np.ndarray:
        """For each two axes, the root mean square of their block. The last row and column are for all the rest."""
        along = matrix @ self._axes
        within = (self._axes.T @ along) ** 2
        across, n_rest = (along**2).sum(axis=0) - within.sum(axis=0), max(len(matrix) - len(within), 1)
        squares = np.empty_like(self._averaging)
        squares[:-1, :-1] = within
        squares[-1, :-1] = squares[:-1, -1] = across / n_rest
        squares[-1, -1] = (np.vdot(matrix, matrix) - 2 * across.sum() - within.sum()) / n_rest**2
        squares = self._averaging @ squares @ self._averaging
        # A block that holds only rounding must not be blown up.
        return np.sqrt(np.maximum(squares, 1e-9 * squares.max() + 1e-100))

    def with_spread(self, matrix: np.ndarray, spread: np.ndarray) -> np.ndarray:
        """The matrix with each block scaled to this `spread`."""
        factors = spread / self.spread(matrix)
        axes, of_rest = self._axes, factors[-1, -1]
        along = matrix @ axes
        within = axes.T @ along
        across = (along - axes @ within) * (factors[-1, :-1] - of_rest)
        half = (across + axes @ (within * (factors[:-1, :-1] - of_rest)) / 2) @ axes.T
        return of_rest * matrix + half + half.T


class _Fit:
    """Least squares, over some pairs, on what a region that follows the controls could share with the model.

    That is a curve in each control. While there are at most ``most_terms``, it is also each stimulus's own mean
    distance and its own slope, and products with how outlying the controls make the two stimuli.
    """

    def __init__(self, controls: np.ndarray, together: np.ndarray, pairs: np.ndarray, most_terms: int) -> None:
        self.pairs = first, second = np.nonzero(np.triu(pairs))
        control, n = together[self.pairs], len(pairs)
        # Few pairs can bear only one knot, or none.
        knots = _KNOTS if len(first) >= 24 * len(controls) else _KNOTS[2:3] if len(first) >= 9 * len(controls) else ()
        columns = [np.ones(len(first)), *controls[:, first, second]]
        for values in [*columns[1:], control] if len(controls) > 1 and knots == _KNOTS else columns[1:]:
            columns += [np.maximum(values - knot, 0) for knot in np.quantile(values, knots)]
        rows = np.tile(np.arange(len(first)), 2)
        of_stimulus = sparse.csr_array((np.ones(len(rows)), (rows, np.concatenate(self.pairs))), (len(first), n))
        outlying = together.mean(axis=1)
        total, product = outlying[first] + outlying[second], outlying[first] * outlying[second]
        products = np.column_stack([total**2, product, total * control, product * control, total * control**2])
        terms = [sparse.csr_array(np.column_stack(columns))]
        for more in (of_stimulus, sparse.csr_array(products), of_stimulus.multiply(control[:, None])):
            if sum(one.shape[1] for one in (*terms, more)) <= most_terms:
                terms.append(more)
        self._design = sparse.hstack(terms, format="csr")
        self._transposed = self._design.T
        gram = (self._transposed @ self._design).toarray()
        # Some terms are sums of others.
        self._factor = cho_factor(gram + np.diag(1e-10 * gram.diagonal() + 1e-12))

    def residual(self, matrix: np.ndarray) -> np.ndarray:
        """A symmetric matrix, with 0 for the other pairs."""
        values, residual = matrix[self.pairs], np.zeros(matrix.shape)
        slopes = cho_solve(self._factor, self._transposed @ values, check_finite=False)
        residual[self.pairs] = values - self._design @ slopes
        return residual + residual.T


def _standardized(matrix: np.ndarray, known: np.ndarray) -> np.ndarray:
    values = matrix[known]
    return np.where(known, (matrix - values.mean()) / (values.std() or 1), 0)
