"""Block coordinate descent for the multi-response elastic net.

With E the features and Y the responses, both over √n: under ``by_gram`` the operator is EᵀE and the target EᵀY;
otherwise they are Eᵀ and Y. The state is the target minus the present fit.
"""

import numpy as np

from nipype_rsa.core.numeric.compiled import kernel

# Descent stops when a sweep changes the fit by less than this share of its size.
_FINAL_TOLERANCE = 1e-9
_TUNING_TOLERANCE = 1e-5
_MAX_SWEEPS = 100_000
# Every so many sweeps, Anderson extrapolation jumps ahead along their trend.
_MEMORY = 6


@kernel
def solve(
    operator: np.ndarray, target: np.ndarray, by_gram: bool, penalty: float, alpha: float
) -> tuple[np.ndarray, bool]:
    """(n_features, n_responses) weights, and whether descent converged. If it did not, they are NaN."""
    weights = np.zeros((len(operator), target.shape[1]))
    converged = _minimize(operator, target, by_gram, penalty, alpha, weights, _FINAL_TOLERANCE)
    if not converged:
        weights[:] = np.nan
    return weights, converged


@kernel
def path_errors(
    operator: np.ndarray,
    target: np.ndarray,
    by_gram: bool,
    penalties: np.ndarray,
    alpha: float,
    features: np.ndarray,
    observed: np.ndarray,
) -> tuple[np.ndarray, bool]:
    """Squared errors on held-out (n_features, n) features and (n, n_responses) responses, for descending penalties.

    Also says whether every descent converged.
    """
    errors, converged = np.empty(len(penalties)), True
    weights = np.zeros((len(operator), target.shape[1]))
    previous, predicted = np.zeros_like(weights), np.empty_like(observed)
    for step, penalty in enumerate(penalties):
        # The last two solutions point to the next.
        ahead = (penalty - penalties[step - 1]) / (penalties[step - 1] - penalties[step - 2]) if step > 1 else 0.0
        ahead = ahead if ahead <= 1 else 0.0
        for j in range(len(weights)):
            for k in range(weights.shape[1]):
                weights[j, k], previous[j, k] = weights[j, k] + ahead * (weights[j, k] - previous[j, k]), weights[j, k]
        converged &= _minimize(operator, target, by_gram, penalty, alpha, weights, _TUNING_TOLERANCE)
        np.dot(features.T, weights, predicted)
        errors[step] = _squared_distance(predicted.ravel(), observed.ravel())
    return errors, converged


@kernel
def _minimize(
    operator: np.ndarray,
    target: np.ndarray,
    by_gram: bool,
    penalty: float,
    alpha: float,
    weights: np.ndarray,
    tolerance: float,
) -> bool:
    """With many features, descend on those in use, and let in others only when the residual calls for them."""
    if by_gram:
        return _descend(operator, target, by_gram, penalty, alpha, weights, tolerance)
    working, solved = _lengths(weights) > 0, False
    while True:
        pulled = _lengths(np.dot(operator, _state(operator, target, weights))) > penalty * alpha
        if solved and not (pulled & ~working).any():
            return True
        working |= pulled
        own = weights[working]
        if len(own) and not _descend(operator[working], target, by_gram, penalty, alpha, own, tolerance):
            return False
        for place, feature in enumerate(np.flatnonzero(working)):
            for k in range(own.shape[1]):
                weights[feature, k] = own[place, k]
        solved = True


@kernel
def _lengths(rows: np.ndarray) -> np.ndarray:
    squares = np.zeros(len(rows))
    for j in range(len(rows)):
        for k in range(rows.shape[1]):
            squares[j] += rows[j, k] ** 2
    return np.sqrt(squares)


@kernel
def _descend(
    operator: np.ndarray,
    target: np.ndarray,
    by_gram: bool,
    penalty: float,
    alpha: float,
    weights: np.ndarray,
    tolerance: float,
) -> bool:
    lasso, ridge = penalty * alpha, penalty * (1 - alpha)
    state = _state(operator, target, weights)
    history = np.empty((0, weights.size))
    for sweep in range(_MAX_SWEEPS):
        change, size = _sweep(operator, state, by_gram, lasso, ridge, weights)
        if change <= tolerance * tolerance * size:
            return True
        if sweep == 2:
            history = np.empty((_MEMORY, weights.size))
        if sweep >= 2:
            history[(sweep - 2) % _MEMORY] = weights.ravel()
            if (sweep - 2) % _MEMORY == _MEMORY - 1:
                guess = _extrapolate(history).reshape(weights.shape)
                guess_state = _state(operator, target, guess)
                now = _objective(target, state, by_gram, lasso, ridge, weights)
                if _objective(target, guess_state, by_gram, lasso, ridge, guess) < now:
                    weights[:], state = guess, guess_state
    return False


@kernel
def _state(operator: np.ndarray, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return target - np.dot(operator.T, weights)


@kernel
def _sweep(
    operator: np.ndarray, state: np.ndarray, by_gram: bool, lasso: float, ridge: float, weights: np.ndarray
) -> tuple[float, float]:
    """Update each feature's weights in turn. Returns the squared sizes of the change and of the fit."""
    n_rows, m = state.shape
    pull, step = np.empty(m), np.empty(m)
    change = size = 0.0
    for j in range(len(weights)):
        if by_gram:
            variance = operator[j, j]
            for k in range(m):
                pull[k] = state[j, k]
        else:
            variance = 0.0
            pull[:] = 0.0
            for i in range(n_rows):
                factor = operator[j, i]
                variance += factor * factor
                for k in range(m):
                    pull[k] += factor * state[i, k]
        squares = 0.0
        for k in range(m):
            pull[k] += variance * weights[j, k]
            squares += pull[k] * pull[k]
        length = np.sqrt(squares)
        # At λmax the strongest feature sits exactly on the threshold, and rounding must not let it in.
        shrink = (1 - lasso / length) / (variance + ridge) if length > lasso * (1 + 1e-12) and variance > 0 else 0.0
        moved = 0.0
        for k in range(m):
            step[k] = shrink * pull[k] - weights[j, k]
            weights[j, k] = shrink * pull[k]
            moved += step[k] * step[k]
        change += variance * moved
        size += variance * shrink * shrink * squares
        if moved > 0:
            for i in range(n_rows):
                factor = operator[j, i]
                for k in range(m):
                    state[i, k] -= factor * step[k]
    return change, size


@kernel
def _objective(
    target: np.ndarray, state: np.ndarray, by_gram: bool, lasso: float, ridge: float, weights: np.ndarray
) -> float:
    total = 0.0
    for i in range(len(state)):
        for k in range(state.shape[1]):
            total += (-weights[i, k] * (target[i, k] + state[i, k]) if by_gram else state[i, k] ** 2) / 2
    for length in _lengths(weights):
        total += ridge * length**2 / 2 + lasso * length
    return total


@kernel
def _extrapolate(history: np.ndarray) -> np.ndarray:
    """The mix of the iterates, with shares that sum to 1, whose steps cancel best."""
    steps = history[1:] - history[:-1]
    products = np.dot(steps, steps.T)
    for i in range(len(products)):
        products[i, i] = products[i, i] * (1 + 1e-10) + 1e-300
    shares = np.linalg.solve(products, np.ones(len(products)))
    return np.dot(shares / shares.sum(), history[1:])


@kernel
def _squared_distance(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += (a[i] - b[i]) ** 2
    return total
