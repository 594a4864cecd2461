"""Features that are sampled in time, as the BOLD response to them would be seen."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# Seconds between samples of the HRF.
_STEP = 0.01


class TimedFeatures(NamedTuple):
    """(n_samples, n_features) values, each holding from its start to its stop, in seconds."""

    starts: np.ndarray
    stops: np.ndarray
    values: np.ndarray


def delayed(
    samples: TimedFeatures, times: np.ndarray, t_r: float, hrf: str, lags: Sequence[float] | None
) -> np.ndarray:
    """The features at these times: convolved with the HRF, or averaged over a TR at each lag, side by side."""
    if lags:
        kernels = [(lag + np.array([-t_r, t_r]) / 2, np.array([0.0, 1.0])) for lag in lags]
    else:
        from nilearn.glm import first_level

        response = getattr(first_level, f"{hrf}_hrf")(_STEP, oversampling=1)
        kernels = [(_STEP * np.arange(len(response)), response.cumsum())]
    return np.hstack([_convolved(samples, times, *kernel) for kernel in kernels])


def _convolved(samples: TimedFeatures, times: np.ndarray, delays: np.ndarray, integral: np.ndarray) -> np.ndarray:
    """Exact for samples that hold their value, given the kernel's running integral."""
    blocks = []
    for block in np.array_split(times, 1 + len(times) // 64):
        near = (samples.stops > block.min() - delays[-1]) & (samples.starts < block.max() - delays[0])
        since_start, since_stop = (block[:, None] - edge[near] for edge in (samples.starts, samples.stops))
        blocks.append(
            (np.interp(since_start, delays, integral) - np.interp(since_stop, delays, integral)) @ samples.values[near]
        )
    return np.concatenate(blocks)
