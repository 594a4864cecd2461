"""The leading eigenvector of a small positive semi-definite matrix, in a tenth of the time of a full decomposition."""

import numpy as np

from nipype_rsa.core.numeric.compiled import kernel

MAX_STEPS = 64
_MAX_RESTARTS = 100
# A fixed start with no structure, so that no real matrix has its leading eigenvector at right angles to it.
_START = np.random.default_rng(0).standard_normal(1021)


@kernel
def dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel
def multiply(matrix: np.ndarray, vector: np.ndarray, out: np.ndarray) -> None:
    """out = matrix·vector. At these sizes a call to BLAS costs more than it saves."""
    n_rows, n = matrix.shape
    for i in range(0, n_rows - 3, 4):
        a = b = c = d = 0.0
        for j in range(n):
            a += matrix[i, j] * vector[j]
            b += matrix[i + 1, j] * vector[j]
            c += matrix[i + 2, j] * vector[j]
            d += matrix[i + 3, j] * vector[j]
        out[i], out[i + 1], out[i + 2], out[i + 3] = a, b, c, d
    for i in range(n_rows // 4 * 4, n_rows):
        a = 0.0
        for j in range(n):
            a += matrix[i, j] * vector[j]
        out[i] = a


@kernel
def leading_eigenvector(matrix: np.ndarray, vector: np.ndarray, space: np.ndarray, tolerance: float) -> bool:
    """Write it into ``vector``, and say whether its relative residual came within the tolerance.

    ``space`` is scratch: (min(n, MAX_STEPS) + 4, max(n, MAX_STEPS)).

    Lanczos iteration. Its basis stays orthogonal until the leading pair converges, which is when it stops;
    the residual is then checked directly, and it starts again from its answer if that fails.
    """
    n = len(matrix)
    for i in range(n):
        vector[i] = _START[i % len(_START)]
    for _ in range(_MAX_RESTARTS):  # noqa: SIM110
        if _iterate(matrix, vector, space, tolerance):
            return True
    return False


@kernel
def _iterate(matrix: np.ndarray, vector: np.ndarray, space: np.ndarray, tolerance: float) -> bool:
    """Improve the vector, and say whether it was an eigenvector already."""
    n, max_steps = len(matrix), len(space) - 4
    diagonal, beside, weights = space[-1], space[-2], space[-3]
    inverse_length = 1 / np.sqrt(dot(vector, vector))
    for i in range(n):
        space[0, i] = vector[i] * inverse_length
    next_check, last_check, last_residual, largest, beta = 6, 0, 1.0, 0.0, 0.0
    for m in range(max_steps):
        before = max(m - 1, 0)
        multiply(matrix, space[m], vector)
        alpha = 0.0
        for i in range(n):
            vector[i] -= beta * space[before, i]
            alpha += vector[i] * space[m, i]
        squares = 0.0
        for i in range(n):
            vector[i] -= alpha * space[m, i]
            squares += vector[i] * vector[i]
        beta = np.sqrt(squares)
        diagonal[m], beside[m], largest = alpha, beta, max(largest, alpha)
        steps = m + 1
        if steps == 1 and beta <= 2 * tolerance * alpha:
            for i in range(n):
                vector[i] = space[0, i]
            return True
        if steps >= min(next_check, max_steps) or beta < 1e-3 * largest:
            residual = _top_ritz_vector(diagonal, beside, steps, largest, weights)
            if not residual > tolerance or steps == max_steps:
                break
            # Check again a little before the present rate would reach the tolerance.
            rate = min(np.log(residual / last_residual) / (steps - last_check), -0.1)
            next_check = steps + max(1, min(8, int(0.8 * np.log(tolerance / residual) / rate)))
            last_check, last_residual = steps, residual
        inverse_length = 1 / beta
        for i in range(n):
            space[steps, i] = vector[i] * inverse_length
    for i in range(n):
        vector[i] = 0.0
    for m in range(steps):
        weight = weights[m]
        for i in range(n):
            vector[i] += weight * space[m, i]
    return False


@kernel
def _top_ritz_vector(diagonal: np.ndarray, beside: np.ndarray, m: int, unit: float, weights: np.ndarray) -> float:
    """Write the tridiagonal matrix's leading eigenvector, and return the relative residual that it implies."""
    per_unit = 1 / unit
    x = diagonal[0] + beside[0]
    for k in range(1, m):
        x = max(x, diagonal[k] + beside[k - 1] + beside[k])
    x *= per_unit
    # Laguerre's method on the characteristic polynomial falls from an upper bound straight to the largest root.
    for _ in range(60):
        p, dp, ddp, p_old, dp_old, ddp_old = x - diagonal[0] * per_unit, 1.0, 0.0, 1.0, 0.0, 0.0
        for k in range(1, m):
            a, b = x - diagonal[k] * per_unit, (beside[k - 1] * per_unit) ** 2
            ddp, ddp_old = a * ddp + (2 * dp - b * ddp_old), ddp
            dp, dp_old = a * dp + (p - b * dp_old), dp
            p, p_old = a * p - b * p_old, p
        step = m * p / (dp + np.sqrt(max((m - 1) * ((m - 1) * dp * dp - m * p * ddp), 0.0)))
        if not step > 0:
            break
        x -= step
        if step < 1e-9 * x:
            break
    value = x * unit
    # From the last entry back, the recurrence grows and so is stable.
    weights[m - 1] = current = squares = 1.0
    following = 0.0
    for k in range(m - 1, 0, -1):
        inverse = 1 / beside[k - 1]
        current, following = (value - diagonal[k]) * inverse * current - beside[k] * inverse * following, current
        weights[k - 1] = current
        squares += current * current
    return beside[m - 1] / (np.sqrt(squares) * value)
