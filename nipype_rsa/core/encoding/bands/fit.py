"""Predicting with banded ridge, where each region has a candidate of its own."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nipype_rsa.core.encoding.bands.candidates import Candidates, Mixture
from nipype_rsa.core.encoding.bands.spectra import MixedTraining, Spectrum, TrainedSets, ZScores
from nipype_rsa.core.encoding.estimators.base import Fit
from nipype_rsa.core.encoding.estimators.ridge import RidgeFit
from nipype_rsa.core.encoding.training import Training
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.core.scoring.matching import Prediction


class _Group(NamedTuple):
    """The regions that chose one mixture: their places and entries in the batch, and their plain ridge."""

    mixture: Mixture
    places: np.ndarray
    entries: np.ndarray
    spectrum: Spectrum
    fit: RidgeFit
    lambdas: np.ndarray


class BandedFit(Fit):
    """Its parameter is the number of a candidate."""

    def __init__(self, training: Training, regions: Regions, sets: TrainedSets, candidates: Candidates) -> None:
        super().__init__(training, regions)
        self._sets, self._candidates = sets, candidates

    def predict(self, test: np.ndarray, values: np.ndarray) -> Prediction:
        rows, sizes = np.empty_like(self.regions.columns), np.empty(len(self.regions))
        predicted, n_rows = [], 0
        for group in self._groups(values):
            own = group.fit.predict(test, group.lambdas)
            rows[group.entries], sizes[group.places] = own.rows + n_rows, own.size
            predicted.append(own.values)
            n_rows += len(own.values)
        return Prediction(np.concatenate(predicted), rows, sizes)

    def products_with_parts(self, test: np.ndarray, values: np.ndarray, patterns: np.ndarray) -> np.ndarray:
        """The inner products of (n_entries, len(test)) patterns with each set's part of the prediction.

        Returns (n_entries, n_sets).
        """
        products = np.zeros((len(patterns), self._candidates.penalties.shape[1]))
        for group in self._groups(values):
            regions, own = group.fit.regions, patterns[group.entries]
            filters = np.repeat(group.fit.filters(group.lambdas), regions.sizes, axis=0)
            filtered = group.fit.training.projection[regions.columns] * filters
            for index in group.mixture.sets:
                part = filtered @ self._sets.part(group.mixture, group.spectrum, index, test).T
                products[group.entries, index] = np.einsum("ij,ij->i", part, own)
        return products

    def _groups(self, chosen: np.ndarray) -> Iterator[_Group]:
        candidates, training = self._candidates, self.training
        by_region = candidates.mixture_of[chosen]
        by_entry = np.repeat(by_region, self.regions.sizes)
        for number in np.unique(by_region):
            mixture, places = candidates.mixtures[number], np.flatnonzero(by_region == number)
            regions, voxels = self.regions.take(places).compact()
            spectrum = self._sets.spectrum(mixture)
            fit = RidgeFit(MixedTraining(ZScores(training.data.values[voxels], training.trials), spectrum), regions)
            entries = np.flatnonzero(by_entry == number)
            yield _Group(mixture, places, entries, spectrum, fit, candidates.lambdas[chosen[places]])
