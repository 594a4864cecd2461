"""Simulated participants, and features that are unrelated to their patterns.

Trial estimates are LSS of autocorrelated noise, so neighbouring trials share noise. Each run has a mean response and a
noise level of its own, and each stimulus evokes a real pattern, the same in every run and participant. Voxels are
independent of each other, so the regions of one analysis give many tests.
"""

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.stats import gamma

import nipype_rsa as nr

N_RUNS, PER_RUN, N_FEATURES = 4, 32, 6
N_REGIONS, REGION_SIZE = 60, 16
N_VOXELS = N_REGIONS * REGION_SIZE
ATLAS = 1 + np.arange(N_VOXELS) // REGION_SIZE
T_R = 2.0


def make_features(rng, n_stimuli, cluster=1):
    """Each ``cluster`` consecutive stimuli have similar features."""
    shared = rng.standard_normal((n_stimuli // cluster, N_FEATURES)).repeat(cluster, axis=0)
    return pd.DataFrame(shared + rng.standard_normal(shared.shape)).rename_axis("stimulus")


def scan(rng, evoked, order, gaps=(2, 4)):
    """The patterns and trials of a participant who sees the stimuli in this order.

    ``evoked`` is (n_stimuli, n_voxels), in about the units of the noise. ``gaps`` bounds the seconds between trials.
    """
    bold, events = [], []
    for shown in np.reshape(order, (N_RUNS, PER_RUN)):
        onsets = 4 + np.cumsum(rng.uniform(*gaps, PER_RUN))
        events.append(pd.DataFrame({"onset": onsets, "duration": 1.0, "stimulus": shown}))
        times = np.arange(0, onsets[-1] + 20, T_R)
        responses = _response(times[:, None] - onsets)
        noise = lfilter([1], [1, -0.4], rng.standard_normal((len(times), N_VOXELS)), axis=0) * rng.uniform(0.7, 1.4)
        common_response = rng.standard_normal(N_VOXELS)
        bold.append(1000 + 10 * (responses @ (evoked[shown] + common_response) + noise))
    return nr.estimate_trials(bold, events, repetition_time=T_R, start_time=0, progress=False)


def _response(seconds):
    """A double-gamma response with a peak near 1."""
    return 6 * gamma.pdf(seconds, 6) - gamma.pdf(seconds, 16)
