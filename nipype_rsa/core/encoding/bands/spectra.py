"""A weighted mixture of feature sets is one set, to which plain ridge applies. This decomposes it."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from nipype_rsa.core.encoding.bands.candidates import Mixture
from nipype_rsa.core.encoding.basis import NEGLIGIBLE
from nipype_rsa.core.encoding.feature_table import MEMO_BYTES, FeatureTable
from nipype_rsa.core.encoding.training import Training
from nipype_rsa.core.numeric.memo import Memo
from nipype_rsa.core.numeric.scaling import standardize

#: The most that one training set's kernels take.
KERNEL_BYTES = MEMO_BYTES // 4


class Spectrum(NamedTuple):
    """As in a `Basis`: the singular values of the training features, and every trial's (n_trials, rank) coordinates."""

    singular: np.ndarray
    coordinates: np.ndarray

    @property
    def nbytes(self) -> int:
        return self.coordinates.nbytes


class TrainedSets:
    """The feature sets, each standardised on the same training trials. ``spectra`` may serve several training sets."""

    def __init__(self, tables: Sequence[FeatureTable], train: np.ndarray, spectra: Memo) -> None:
        self.train = train
        self._tables, self._spectra = tables, spectra
        self._alone: dict[int, Spectrum] = {}
        self._kernels = Memo(KERNEL_BYTES)

    def components(self, index: int) -> np.ndarray:
        """One set's principal components, (n_trials, rank). Ridge fits them as it does the features, however many."""
        alone = self._spectrum_of(index)
        return alone.coordinates * alone.singular

    def spectrum(self, mixture: Mixture) -> Spectrum:
        if len(mixture.sets) == 1:
            return self._spectrum_of(mixture.sets[0])
        key = self.train.tobytes(), mixture.numbers.start
        return self._spectra.get(key, partial(self._decompose, mixture))

    def part(self, mixture: Mixture, spectrum: Spectrum, index: int, test: np.ndarray) -> np.ndarray:
        """One set's part of these trials' coordinates. The parts add up to those in the mixture's spectrum."""
        components, weight = self.components(index), mixture.weights[mixture.sets.index(index)]
        factors = components[test], components[self.train].T, spectrum.coordinates[self.train]
        return np.linalg.multi_dot(factors) * (weight / spectrum.singular**2)

    def _spectrum_of(self, index: int) -> Spectrum:
        if index not in self._alone:
            features = self._tables[index].observed
            basis = features.basis(self.train)
            self._alone[index] = Spectrum(basis.singular, features.coordinates(basis, np.arange(len(features.rows))))
        return self._alone[index]

    def _decompose(self, mixture: Mixture) -> Spectrum:
        weighted = list(zip(mixture.sets, mixture.weights, strict=True))
        if sum(len(self._spectrum_of(index).singular) for index in mixture.sets) < len(self.train):
            features = np.hstack([self.components(index) * np.sqrt(weight) for index, weight in weighted])
            training = features[self.train]
            squares, vectors = _leading_eigh(training.T @ training)
            return Spectrum(np.sqrt(squares), features @ (vectors / np.sqrt(squares)))
        kernel = np.zeros((self._tables[0].design.n_rows, len(self.train)))
        for index, weight in weighted:
            kernel += weight * self._kernels.get(index, partial(self._kernel, index))
        squares, vectors = _leading_eigh(kernel[self.train])
        others = np.delete(np.arange(len(kernel)), self.train)
        coordinates = np.empty((len(kernel), len(squares)))
        coordinates[self.train], coordinates[others] = vectors, kernel[others] @ vectors / squares
        return Spectrum(np.sqrt(squares), coordinates)

    def _kernel(self, index: int) -> np.ndarray:
        components = self.components(index)
        return components @ components[self.train].T


class ZScores:
    """(n_voxels, n_trials) patterns in one training set's z units, kept for all mixtures."""

    def __init__(self, values: np.ndarray, train: np.ndarray) -> None:
        self.train, self._values = train, values
        self.training, self._scaling = standardize(values, train)
        self._held_out: dict[bytes, np.ndarray] = {}

    def held_out(self, trials: np.ndarray) -> np.ndarray:
        key = trials.tobytes()
        if key not in self._held_out:
            self._held_out[key] = self._scaling.apply(self._values, trials)
        return self._held_out[key]


class MixedTraining(Training):
    """What plain ridge needs of a training set, with a mixture for its features."""

    def __init__(self, z_scores: ZScores, spectrum: Spectrum) -> None:
        self.trials, self.n = z_scores.train, len(z_scores.train)
        self._z_scores, self._spectrum = z_scores, spectrum

    @property
    def singular(self) -> np.ndarray:
        return self._spectrum.singular

    def coordinates(self, trials: np.ndarray) -> np.ndarray:
        return self._spectrum.coordinates.take(trials, axis=0)

    @cached_property
    def projection(self) -> np.ndarray:
        return self._z_scores.training @ self.coordinates(self.trials)

    def held_out(self, trials: np.ndarray) -> np.ndarray:
        return self._z_scores.held_out(trials)


def _leading_eigh(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Without the directions that are only rounding."""
    values, vectors = np.linalg.eigh(matrix)
    kept = values > NEGLIGIBLE * values.max(initial=0)
    return values[kept], np.ascontiguousarray(vectors[:, kept])
