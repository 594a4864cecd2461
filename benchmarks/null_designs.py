"""Simulated participants for `false_positives.py`: ordinary designs in which simple tests go wrong.

Each design takes a generator and an effect size, and returns a `Study`. Without an effect, the features are unrelated
to the patterns. The odd regions hold noise and a response that is common to all trials. The even ones also hold a real
pattern for each stimulus.
"""

import warnings
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.stats import gamma

import nipype_rsa as nr

N_REGIONS, REGION_SIZE, N_FEATURES, T_R = 4, 30, 8, 2.0
ATLAS = 1 + np.arange(N_REGIONS * REGION_SIZE) // REGION_SIZE
HAS_PATTERNS = ATLAS % 2 == 0


@dataclass
class Study:
    """The arguments of `analyze`; or for a film, with a list of runs and of their events, of `analyze_time_series`."""

    patterns: object
    trials: object
    features: pd.DataFrame
    options: dict = field(default_factory=dict)
    is_film: bool = False


def autocorrelated(rng, shape, rho):
    """Along the first axis, with variance 1."""
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.standard_normal((shape[0] + 50, shape[1])), axis=0)[50:]


def response(seconds):
    """A double-gamma response with a peak near 1."""
    return 6 * gamma.pdf(seconds, 6) - gamma.pdf(seconds, 16)


@cache
def run_timing(n_trials, number):
    """Onsets 1.5 to 2.5 s apart, each trial's response at each volume, and the matrix that gives LSS estimates."""
    onsets = 4 + np.cumsum(np.random.default_rng(number).uniform(1.5, 2.5, n_trials))
    times = np.arange(0, onsets[-1] + 20, T_R)
    events = pd.DataFrame({"onset": onsets, "duration": 1.0, "stimulus": np.arange(n_trials)})
    model = {"repetition_time": T_R, "start_time": 0, "noise_model": "ols", "signal_scaling": "none"}
    with warnings.catch_warnings(action="ignore"):
        (weights,), _ = nr.estimate_trials(np.eye(len(times)), events, progress=False, **model)
    return onsets, response(times[:, None] - onsets), weights


def coded(rng, features, effect):
    """Patterns of this size that follow the features."""
    return effect * features @ rng.standard_normal((features.shape[1], len(ATLAS))) / np.sqrt(features.shape[1])


def scan(rng, orders, features, effect, common=1.0, **options):
    """LSS estimates of these runs. Each run has a noise level of its own."""
    evoked = 0.7 * HAS_PATTERNS * rng.standard_normal((len(features), len(ATLAS))) + coded(rng, features, effect)
    evoked += common * rng.standard_normal(len(ATLAS))
    patterns, trials = [], []
    for run, shown in enumerate(orders):
        onsets, responses, weights = run_timing(len(shown), int(rng.integers(20)))
        noise = autocorrelated(rng, (len(responses), len(ATLAS)), 0.4) * rng.uniform(0.7, 1.4)
        patterns.append(weights @ (responses @ evoked[shown] + noise))
        trials.append(pd.DataFrame({"stimulus": shown, "run": run, "onset": onsets}))
    table = pd.DataFrame(features).rename_axis("stimulus")
    return Study(np.vstack(patterns), pd.concat(trials, ignore_index=True), table, options)


def clustered(rng, n_stimuli, size, share=0.5):
    """Each ``size`` consecutive stimuli share this much of their features' variance."""
    shared = rng.standard_normal((-(-n_stimuli // size), N_FEATURES)).repeat(size, axis=0)[:n_stimuli]
    return np.sqrt(share) * shared + np.sqrt(1 - share) * rng.standard_normal(shared.shape)


def each_once(rng, effect, cluster=1, **options):
    return scan(rng, np.arange(80).reshape(4, 20), clustered(rng, 80, cluster), effect, **options)


def repeated(rng, effect, **options):
    return scan(rng, [rng.permutation(20) for _ in range(4)], clustered(rng, 20, 1), effect, **options)


def one_order(rng, effect, n_stimuli, n_runs, rho=(0.15, 0.4), n_features=N_FEATURES):
    features = autocorrelated(rng, (n_stimuli, n_features), rng.uniform(*rho))
    return scan(rng, [np.arange(n_stimuli)] * n_runs, features, effect)


def category_blocks(rng, effect, shuffled=True, n_blocks=1):
    """Each run shows each of 9 categories in ``n_blocks`` blocks of 4 exemplars."""
    stimuli, orders = np.arange(36 * n_blocks).reshape(9, -1), []
    for _ in range(4):
        blocks = rng.permutation(rng.permuted(stimuli, axis=1).reshape(-1, 4)) if shuffled else stimuli
        orders.append(blocks.ravel())
    return scan(rng, orders, clustered(rng, stimuli.size, stimuli.shape[1], rng.uniform(0.1, 0.7)), effect)


def catch_trials(rng, effect):
    """One order of 40, of which each run loses about a fifth, with 8 catch trials at random places."""
    orders = [np.flatnonzero(rng.random(40) > 0.2) for _ in range(4)]
    orders = [np.insert(order, rng.integers(len(order), size=8), 40) for order in orders]
    return scan(rng, orders, autocorrelated(rng, (41, N_FEATURES), 0.4), effect)


def some_blocks(rng, effect):
    orders = [rng.permutation(rng.permuted(np.arange(48).reshape(12, 4), axis=1))[:8].ravel() for _ in range(4)]
    return scan(rng, orders, clustered(rng, 48, 4), effect)


def oddball(rng, effect):
    shown = np.append(np.zeros(25, dtype=int), np.arange(1, 16))
    return scan(rng, [rng.permutation(shown) for _ in range(4)], clustered(rng, 16, 1), effect)


def half_of_the_runs(rng, effect):
    return scan(rng, [20 * (run % 2) + rng.permutation(20) for run in range(4)], clustered(rng, 40, 1), effect)


def some_twice(rng, effect):
    """Stimuli 0 to 23 are shown in two runs. The others, shown once, have features that are twice as spread out."""
    runs = [rng.choice(4, 2 if stimulus < 24 else 1, replace=False) for stimulus in range(48)]
    orders = [rng.permutation([stimulus for stimulus in range(48) if run in runs[stimulus]]) for run in range(4)]
    features = clustered(rng, 48, 1) * np.repeat([1, 2], 24)[:, None]
    return scan(rng, orders, features, effect / 1.5, common=2.0)


@cache
def film_responses(n_seconds):
    """At each volume, the response to each second."""
    return response(np.arange(0, n_seconds, T_R)[:, None] - np.arange(n_seconds)) / 5


def watch(rng, lengths, effect, mean=0.0, confounded=False):
    """``lengths`` has the seconds of each film of each run. Regions respond alike to every film."""
    names = [[f"film{run}x{number}" for number in range(len(own))] for run, own in enumerate(lengths)]
    means, common = mean * rng.choice([-1, 1], N_FEATURES), 2 * rng.standard_normal(len(ATLAS))
    code, tables, bold, events, confounds = coded(rng, np.eye(N_FEATURES), effect), [], [], [], []
    for own_names, own in zip(names, lengths, strict=True):
        onsets = np.cumsum(np.append(0, own[:-1] + rng.integers(6, 13, len(own) - 1))) + 6 * (len(own) > 1)
        seconds = np.arange(onsets[-1] + own[-1] + 10 * (len(own) > 1))
        shown, evoked = np.zeros((len(seconds), N_FEATURES)), np.zeros((len(seconds), len(ATLAS)))
        for name, onset, length in zip(own_names, onsets, own, strict=True):
            during = slice(onset, onset + length)
            # A film has features and a pattern of its own, beside those that change as it plays.
            shown[during] = autocorrelated(rng, (length, N_FEATURES), 0.7) + 0.5 * rng.standard_normal(N_FEATURES)
            real = autocorrelated(rng, (length, len(ATLAS)), 0.7) + 0.5 * rng.standard_normal(len(ATLAS))
            evoked[during] = common + 0.7 * HAS_PATTERNS * real + shown[during] @ code
            tables.append(pd.DataFrame(shown[during] + means).assign(film=name, time=np.arange(length)))
        responses = film_responses(len(seconds))
        noise, motion = (
            autocorrelated(rng, (len(responses), len(ATLAS)), 0.4),
            autocorrelated(rng, (len(responses), 6), 0.8),
        )
        if confounded:
            motion[:, :3] = 0.5 * motion[:, :3] + responses @ shown[:, :3]
        bold.append(100 + responses @ evoked + noise + motion @ rng.standard_normal((6, len(ATLAS))))
        events.append(pd.DataFrame({"onset": onsets, "duration": own, "film": own_names}))
        confounds.append(
            pd.DataFrame(motion, columns=[f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"])
        )
    features = pd.concat(tables)[["film", "time", *range(N_FEATURES)]]
    return Study(bold, events, features, {"confounds_file": confounds}, is_film=True)


def clips(rng, effect):
    return watch(rng, rng.integers(20, 41, (3, 5)), effect, mean=1.0)


def films(rng, effect, n_runs, seconds, **how):
    return watch(rng, np.full((n_runs, 1), seconds), effect, **how)


DESIGNS = {
    "Each stimulus once": each_once,
    "Each once, `--cv stimulus`": partial(each_once, cv="stimulus"),
    "Each once, in mini-blocks of similar ones": partial(each_once, cluster=4),
    "Mini-blocks, `--cv stimulus`": partial(each_once, cluster=4, cv="stimulus"),
    "Features that differ by run": partial(each_once, cluster=20),
    "Features that differ by run, `--cv stimulus`": partial(each_once, cluster=20, cv="stimulus"),
    "20 stimuli in every run, in random orders": repeated,
    "The same, `--cv run`": partial(repeated, cv="run"),
    "One run of 60, with autocorrelated features": partial(one_order, n_stimuli=60, n_runs=1),
    "The same, with 100 features": partial(one_order, n_stimuli=60, n_runs=1, n_features=100),
    "40 in one order in every run, with autocorrelated features": partial(one_order, n_stimuli=40, n_runs=4),
    "10 in one order in every run": partial(one_order, n_stimuli=10, n_runs=4, rho=(0, 0)),
    "9 categories of 4, in blocks, in one order": partial(category_blocks, shuffled=False),
    "The same, with blocks and exemplars shuffled": category_blocks,
    "9 categories of 8, dealt anew into blocks of 4": partial(category_blocks, n_blocks=2),
    "Oddball: one frequent stimulus and 15 rare ones": oddball,
    "Each stimulus in half of the runs": half_of_the_runs,
    "Half shown twice; the others with more spread-out features": some_twice,
    "Clips of 20 to 40 s, with feature means of 1 sd": clips,
    "One film in each run, with feature means of 3 sd": partial(films, n_runs=3, seconds=160, mean=3.0),
    "Film runs of 60 s": partial(films, n_runs=6, seconds=60),
    "One film, with confounds that follow the features": partial(films, n_runs=1, seconds=400, confounded=True),
    "One order with autocorrelated features, catch trials and lost trials": catch_trials,
    "Each run shows 8 of 12 category blocks": some_blocks,
}
