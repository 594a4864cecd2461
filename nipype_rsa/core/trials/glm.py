"""Trial estimates of one run. Every estimate is one row of one matrix, so all trials come from a single product."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import orth

from nipype_rsa.core.errors import InputError, first_few
from nipype_rsa.core.options.steps import TrialModel

# Variance inflation of a trial's estimate by the other regressors.
COLLINEAR = 20.0
_INESTIMABLE = 1e5
_BLOCK_VOXELS = 4096


@dataclass(frozen=True, eq=False)
class RunDesign:
    """The regressors of one run, at the volumes that are kept."""

    model: TrialModel
    kept: np.ndarray
    onsets: np.ndarray
    #: (n_kept, n_trials) and (n_kept, n_nuisance), with the names of the latter.
    trials: np.ndarray
    nuisance: np.ndarray
    nuisance_names: list[str]

    def trial_weights(self, rho: float = 0.0) -> np.ndarray:
        """(n_trials, n_kept): times the data, it gives each trial's estimate under AR(1) noise."""
        trials = _remove(_span(_whiten(self.nuisance, rho)), _whiten(self.trials, rho))
        if self.model.trial_model == "lsa":
            weights = np.linalg.pinv(trials)
        else:
            own = _apart_from_others(trials)
            weights = (own / (own**2).sum(axis=0)).T
        weights[:, :-1] -= rho * weights[:, 1:].copy()
        return weights

    @cached_property
    def inflation(self) -> np.ndarray:
        """How many times the other regressors inflate the variance of each trial's estimate."""
        lengths = np.linalg.norm(self.trials - self.trials.mean(axis=0), axis=0)
        trials, lengths = _remove(_span(self.nuisance), self.trials), np.where(lengths > 0, lengths, 1)
        if self.model.trial_model == "lss":
            return 1 / np.maximum(((_apart_from_others(trials) / lengths) ** 2).sum(axis=0), 1e-14)
        trials /= lengths
        values, vectors = np.linalg.eigh(trials.T @ trials)
        return (vectors**2 / np.maximum(values, 1e-14)).sum(axis=1)

    def check(self) -> list[str]:
        """Refuse trials that cannot be told from the other regressors, and warn of those that barely can."""
        lsa = self.model.trial_model == "lsa"
        check_volumes(self.nuisance)
        advice = "Use --trial-model lss" if lsa else "Use fewer confounds or a longer --high-pass"
        if (lost := self.inflation > _INESTIMABLE).any():
            cause = "are too close together for LSA" if lsa else "cannot be told from the other regressors"
            raise InputError(f"the trials at {self._listed(lost)} s {cause}. {advice}")
        if (noisy := self.inflation > COLLINEAR).any():
            return [
                f"The trials at {self._listed(noisy)} s are collinear with other regressors (variance inflated up to "
                f"{self.inflation.max():.0f} times), so their estimates are noisy. {advice}."
            ]
        return []

    def _listed(self, trials: np.ndarray) -> str:
        return first_few(f"{onset:g}" for onset in self.onsets[trials])


def check_volumes(nuisance: np.ndarray) -> None:
    """Refuse (n_kept, n_nuisance) regressors that would leave nothing of the data."""
    if (n_nuisance := _span(nuisance).shape[1]) + 3 > len(nuisance):
        raise InputError(f"{len(nuisance)} volumes are too few for {n_nuisance} confound, drift and event regressors")


def scale_signal(series: np.ndarray, scaling: str) -> np.ndarray:
    """Centre (n_voxels, n_volumes) series in float64, in percent if asked. Unusable voxels become NaN."""
    with np.errstate(invalid="ignore", divide="ignore"):
        centred = series.astype(np.float64)
        mean = centred.mean(axis=1)
        centred -= mean[:, None]
        sd = np.sqrt(np.einsum("ij,ij->i", centred, centred) / series.shape[1])
        # A percentage of a mean that is lost in the noise is no measure of anything.
        usable = (sd > 1e-12 * np.abs(mean)) & ((mean > sd) | (scaling == "none"))
        centred *= np.where(usable, 100 / mean if scaling == "percent" else 1, np.nan)[:, None]
    return centred


def estimate_trials(series: np.ndarray, design: RunDesign) -> np.ndarray:
    """(n_voxels, n_volumes) BOLD to (n_voxels, n_trials) estimates, NaN where a voxel is unusable."""
    kept = slice(None) if design.kept.all() else design.kept
    hundredths = np.zeros(len(series), dtype=np.int64)
    if design.model.noise_model == "ar1":
        # One coefficient per voxel serves all of LSS's models, which differ from this one by a single regressor.
        task = design.trials if design.model.trial_model == "lsa" else design.trials.sum(axis=1)
        span = _span(np.column_stack([design.nuisance, task]))
        for start in range(0, len(series), _BLOCK_VOXELS):
            block = slice(start, start + _BLOCK_VOXELS)
            hundredths[block] = 100 * _autocorrelation(scale_signal(series[block][:, kept], "none"), span)
    estimates = np.empty((len(series), design.trials.shape[1]), dtype=np.float32)
    for level in np.unique(hundredths):
        weights, voxels = design.trial_weights(level / 100).T, np.flatnonzero(hundredths == level)
        for rows in np.array_split(voxels, 1 + len(voxels) // _BLOCK_VOXELS):
            estimates[rows] = scale_signal(series[rows][:, kept], design.model.signal_scaling) @ weights
    return estimates


def remove_nuisance(series: np.ndarray, kept: np.ndarray, nuisance: np.ndarray, scaling: str) -> np.ndarray:
    """(n_voxels, n_volumes) BOLD to its (n_voxels, n_kept) residuals, NaN where a voxel is unusable."""
    span, residuals = _span(nuisance[kept]), np.empty((len(series), kept.sum()), dtype=np.float32)
    for start in range(0, len(series), _BLOCK_VOXELS):
        scaled = scale_signal(series[start : start + _BLOCK_VOXELS, kept], scaling)
        residuals[start : start + _BLOCK_VOXELS] = _remove(span, scaled.T).T
    return residuals


def confound_basis(confounds: np.ndarray, drift: np.ndarray) -> np.ndarray:
    """An orthonormal basis of what these (n_kept, n) confounds add to the drift."""
    return orth(_remove(_span(drift), _span(confounds)), rcond=1e-9) if confounds.any() else confounds[:, :0]


def _autocorrelation(series: np.ndarray, span: np.ndarray) -> np.ndarray:
    series -= (series @ span) @ span.T
    n = series.shape[1]
    lagged, squares = np.einsum("ij,ij->i", series[:, 1:], series[:, :-1]), np.einsum("ij,ij->i", series, series)
    rho = np.divide(lagged * n / (n - 1), squares, out=np.zeros(len(series)), where=squares > 0)
    return np.clip(rho, -0.99, 0.99)


def _whiten(regressors: np.ndarray, rho: float) -> np.ndarray:
    whitened = regressors.copy()
    whitened[1:] -= rho * regressors[:-1]
    return whitened


def _span(regressors: np.ndarray) -> np.ndarray:
    """An orthonormal basis, whatever the regressors' units, and even if some repeat or are empty."""
    lengths = np.linalg.norm(regressors, axis=0)
    return orth(regressors[:, lengths > 0] / lengths[lengths > 0], rcond=1e-9)


def _remove(span: np.ndarray, regressors: np.ndarray) -> np.ndarray:
    return regressors - span @ (span.T @ regressors)


def _apart_from_others(trials: np.ndarray) -> np.ndarray:
    """Each trial's regressor, less what it shares with the sum of all the others."""
    others = trials.sum(axis=1, keepdims=True) - trials
    squares = (others**2).sum(axis=0)
    shared = np.divide((others * trials).sum(axis=0), squares, out=np.zeros_like(squares), where=squares > 0)
    return trials - others * shared
