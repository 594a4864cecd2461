"""What PLS and PCA share: choosing a number of components."""

from abc import abstractmethod

import numpy as np

from nipype_rsa.core.encoding.estimators.base import Estimator
from nipype_rsa.core.encoding.selection import Losses
from nipype_rsa.core.encoding.training import Training
from nipype_rsa.core.options.estimators import ComponentOptions
from nipype_rsa.core.regions.column_sets import Regions


class ComponentEstimator(Estimator):
    parameter = "ncomp"
    options: ComponentOptions

    @abstractmethod
    def explained(self, training: Training, regions: Regions, most: int) -> np.ndarray:
        """The feature variance that each component explains: (n_regions, most)."""

    @abstractmethod
    def loo_errors(self, training: Training, regions: Regions, most: int) -> np.ndarray:
        """Each left-out row's sum of squared errors with 1 to ``most`` components: (n, n_regions, most)."""

    def candidates(self, training: Training, regions: Regions) -> np.ndarray:
        return np.arange(1, self.options.max_comps + 1)

    def supported(self, training: Training, candidates: np.ndarray) -> np.ndarray:
        return candidates[: max(1, len(training.singular))]

    def select(self, training: Training, regions: Regions) -> np.ndarray:
        most = min(self.options.max_comps, len(training.singular))
        if self.tuning.selector == "max" or most <= 1:
            return np.full(len(regions), most)
        if self.tuning.selector == "pve":
            explained = self.explained(training, regions, most).cumsum(axis=1)
            return 1 + (explained >= (self.options.pve_threshold - 1e-12) * explained[:, -1:]).argmax(axis=1)
        # A row with leverage 1 spans a direction of its own, which goes when it is left out.
        leverage = 1 / training.n + (training.coordinates(training.trials) ** 2).sum(axis=1)
        most = min(most, len(training.singular) - int(leverage.max() > 1 - 1e-9))
        chosen = np.empty(len(regions), dtype=np.int64)
        for place, batch in regions.batches(len(regions.columns), max_regions=2**19 // training.n + 1):
            losses = Losses(len(batch), most)
            losses.add(self.loo_errors(training, batch, most) / batch.sizes[:, None])
            chosen[place] = 1 + losses.choose(self.tuning.one_se)
        return chosen
