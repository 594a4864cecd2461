"""The regressors of events and of drift, as nilearn makes them."""

import heapq
import warnings

import numpy as np

from nipype_rsa.core.errors import InputError

# The length of nilearn's kernels.
_HRF_SECONDS = 32.0


def responds(onsets: np.ndarray, durations: np.ndarray, kept_times: np.ndarray, t_r: float) -> np.ndarray:
    """Whether a kept volume falls on the main lobe of each event's response."""
    first = onsets + 3
    last = np.maximum(onsets + durations + 7, first + t_r)
    return np.searchsorted(kept_times, last, side="right") > np.searchsorted(kept_times, first)


def responses(onsets: np.ndarray, durations: np.ndarray, frame_times: np.ndarray, hrf: str) -> np.ndarray:
    """Each event convolved with nilearn's HRF: (n_volumes, n_events).

    Events whose responses do not overlap share one convolution, and are then cut apart.
    """
    t_r, matrix = frame_times[1] - frame_times[0], np.zeros((len(frame_times), len(onsets)))
    starts, stops = onsets - t_r, onsets + durations + _HRF_SECONDS + 2 * t_r
    for events in _apart_in_time(starts, stops):
        summed = summed_response(onsets[events], durations[events], frame_times, hrf)
        during = (frame_times[:, None] >= starts[events]) & (frame_times[:, None] < stops[events])
        matrix[:, events] = np.where(during, summed[:, None], 0)
    return matrix


def summed_response(onsets: np.ndarray, durations: np.ndarray, frame_times: np.ndarray, hrf: str) -> np.ndarray:
    """One regressor for all these events."""
    from nilearn.glm.first_level import compute_regressor

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Some stimulus onsets are earlier")
        return compute_regressor((onsets, durations, np.ones(len(onsets))), hrf, frame_times)[0][:, 0]


def drifts(frame_times: np.ndarray, high_pass: float) -> dict[str, np.ndarray]:
    """nilearn's cosines for a cut-off in seconds, and a constant."""
    from nilearn.signal import create_cosine_drift

    if 0 < high_pass < 4 * (t_r := frame_times[1] - frame_times[0]):
        raise InputError(f"a high-pass cut-off of {high_pass:g} s would remove nearly everything at a TR of {t_r:g} s")
    cosines = create_cosine_drift(1 / high_pass, frame_times).T[:-1] if high_pass else []
    return {f"drift_{k}": cosine for k, cosine in enumerate(cosines, 1)} | {"constant": np.ones(len(frame_times))}


def _apart_in_time(starts: np.ndarray, stops: np.ndarray) -> list[list[int]]:
    """Deal spans of time into few groups, in each of which none overlap."""
    groups: list[list[int]] = []
    last_stops: list[tuple[float, int]] = []
    for span in np.argsort(starts).tolist():
        if last_stops and last_stops[0][0] <= starts[span]:
            _, group = heapq.heappop(last_stops)
        else:
            group = len(groups)
            groups.append([])
        groups[group].append(span)
        heapq.heappush(last_stops, (stops[span], group))
    return groups
