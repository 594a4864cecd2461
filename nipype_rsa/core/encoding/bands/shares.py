"""Each set's share of R², by the product measure: Σ pᵦ·(2x − p) / Σ x², where the sets' parts pᵦ add up to p."""

import numpy as np

from nipype_rsa.core.encoding.bands.fit import BandedFit
from nipype_rsa.core.encoding.engine import FoldOutcome
from nipype_rsa.core.regions.column_sets import Regions


class Shares:
    """Sums over the folds of a batch of regions, with patterns as they are scored but about their training mean."""

    def __init__(self, regions: Regions, n_sets: int) -> None:
        self._regions = regions
        self._explained, self._total = np.zeros((len(regions.columns), n_sets)), np.zeros(len(regions.columns))

    def add(self, fold: FoldOutcome, test: np.ndarray) -> None:
        assert isinstance(fold.fit, BandedFit)
        scale, prediction, columns = fold.scaling, fold.prediction, self._regions.columns
        weights = scale.factor[columns] ** 2
        compared = scale.compared(prediction, fold.observed)
        observed = compared.observed[compared.observed_rows]
        self._total += weights * np.einsum("ij,ij->i", observed, observed)
        target = 2 * observed - compared.predicted[compared.predicted_rows]
        # Whitening is symmetric, so whitening the target once more stands for whitening each part.
        again = scale.compared(prediction._replace(values=target, rows=np.arange(len(target))), fold.observed)
        self._explained += weights[:, None] * fold.fit.products_with_parts(test, fold.chosen, again.predicted)

    def shares(self) -> np.ndarray:
        """(n_sets, n_regions), once every fold has been added."""
        starts = self._regions.starts[:-1]
        return np.add.reduceat(self._explained, starts).T / np.add.reduceat(self._total, starts)
