"""Centring and scaling on training rows only.

The engine keeps matrices transposed, a row per voxel or feature, so that a region is a set of whole rows.
"""

from typing import NamedTuple

import numpy as np

from nipype_rsa.core.numeric.compiled import kernel

#: A variable is constant when its sd is at most this share of its own magnitude.
CONSTANT = 1e-12
# As a share of the sd.
_TRACE = 0.05


class Scaling(NamedTuple):
    """Each variable's training mean and sd. A constant one has sd 0 and inverse 0, so no weight."""

    mean: np.ndarray
    sd: np.ndarray
    inverse: np.ndarray

    def apply(self, values: np.ndarray, trials: np.ndarray) -> np.ndarray:
        """Standardise these trials: (n_variables, n_trials) to (n_variables, len(trials))."""
        return _apply(values, trials.view(np.uint64), self.mean, self.inverse)

    def unscaled(self) -> "Scaling":
        """Centring alone."""
        return Scaling(self.mean, self.sd, (self.sd > 0).astype(np.float64))


def standardize(values: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, Scaling]:
    """Z-score these trials of (n_variables, n_trials) values, and return the scaling that did it."""
    scores, moments = np.empty((len(values), len(trials))), np.empty((3, len(values)))
    _standardize(values, trials.view(np.uint64), 0, scores, moments)
    return scores, Scaling(moments[0], moments[1], moments[2])


def project(values: np.ndarray, trials: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, Scaling]:
    """The z-scores of these trials times a (len(trials), rank) basis, without holding all the z-scores."""
    projection, moments = _project(values, trials.view(np.uint64), basis)
    return projection, Scaling(moments[0], moments[1], moments[2])


def varies(values: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """Whether each variable is not constant over these trials."""
    # Two values far enough apart settle it for nearly every variable.
    first, last = values[:, trials[0]], values[:, trials[-1]]
    settled = np.abs(first - last) > 1e-8 * np.abs(first)
    if not settled.all():
        settled[~settled] = standardize(values[~settled], trials)[1].sd > 0
    return settled


@kernel
def _project(values: np.ndarray, trials: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    projection, moments = np.zeros((len(values), basis.shape[1])), np.empty((3, len(values)))
    tile = np.empty((min(len(values), max(256, 2 * basis.shape[1])), len(trials)))
    for start in range(0, len(values), len(tile)):
        stop = min(start + len(tile), len(values))
        _standardize(values, trials, start, tile[: stop - start], moments)
        if basis.shape[1]:
            np.dot(tile[: stop - start], basis, projection[start:stop])
    return projection, moments


@kernel
def _standardize(values: np.ndarray, trials: np.ndarray, start: int, scores: np.ndarray, moments: np.ndarray) -> None:
    n = len(trials)
    for variable in range(start, start + len(scores)):
        source, row = values[variable], scores[variable - start]
        for i in range(n):
            row[i] = source[trials[i]]
        total = 0.0
        for i in range(n):
            total += row[i]
        mean = total / n
        squares = 0.0
        for i in range(n):
            row[i] -= mean
            squares += row[i] * row[i]
        sd = np.sqrt(squares / (n - 1))
        sd, inverse = (sd, 1 / sd) if sd > CONSTANT * abs(mean) else (0.0, 0.0)
        for i in range(n):
            row[i] *= inverse
        moments[0, variable], moments[1, variable], moments[2, variable] = mean, sd, inverse


@kernel
def _apply(values: np.ndarray, trials: np.ndarray, mean: np.ndarray, inverse: np.ndarray) -> np.ndarray:
    scores = np.empty((len(values), len(trials)))
    for variable in range(len(values)):
        source, row, centre, factor = values[variable], scores[variable], mean[variable], inverse[variable]
        for i in range(len(trials)):
            row[i] = (source[trials[i]] - centre) * factor
    return scores


def has_spikes(features: np.ndarray, n_held_out: int) -> bool:
    """Whether a column of (n_rows, n_features) could have all but a trace of its spread in this many held-out rows.

    Z-scoring by the other rows would then blow those up.
    """
    for block in np.array_split(features, 1 + features.size // 2**20, axis=1):
        squares = np.sort((block - np.median(block, axis=0)) ** 2, axis=0).cumsum(axis=0)
        remaining = squares[len(squares) - 1 - n_held_out :]
        if ((remaining > 0) & (remaining < _TRACE**2 * squares[-1])).any():
            return True
    return False


def unit_rows(values: np.ndarray) -> np.ndarray:
    """A row of zeros stays one."""
    lengths = np.linalg.norm(values, axis=1, keepdims=True)
    return values / np.where(lengths > 0, lengths, 1)
