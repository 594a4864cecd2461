"""How often the default permutation test gives p ≤ 0.05 when the features are unrelated to the patterns.

    python benchmarks/false_positives.py [--data-sets 1000]

Each data set has 4 runs of 20 trials, 8 features and 4 regions of 20 voxels, and gets the command's folds, run
centring and model, with 39 draws. Uncorrected rates are for the first region, family-wise ones for any region.
"""

import argparse
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import nipype_rsa as nr

SEED = 2027
N_RUNS, PER_RUN, N_FEATURES, N_VOXELS = 4, 20, 8, 80
RUNS = np.repeat(np.arange(N_RUNS), PER_RUN)
TRIALS = np.arange(len(RUNS))
ATLAS = np.arange(N_VOXELS) // 20 + 1
METRICS = "pattern_correlation", "pattern_discrimination", "pattern_rank_percentile", "rdm_correlation"


def noise(rng, effect=0.0):
    features = rng.standard_normal((len(RUNS), N_FEATURES))
    signal = features @ rng.standard_normal((N_FEATURES, N_VOXELS)) * (effect / np.sqrt(N_FEATURES))
    return signal + rng.standard_normal(signal.shape), features, TRIALS


def repeated(rng):
    stimuli = np.concatenate([rng.permutation(PER_RUN) for _ in range(N_RUNS)])
    patterns = rng.standard_normal((PER_RUN, N_VOXELS))[stimuli] + rng.standard_normal((len(RUNS), N_VOXELS))
    return patterns, rng.standard_normal((PER_RUN, N_FEATURES)), stimuli


def lss(rng, cluster):
    """Estimates from AR(1) noise with trials 2 to 4 s apart. Stretches of ``cluster`` trials have similar features."""
    bold, events = [], []
    for trials in TRIALS.reshape(N_RUNS, PER_RUN):
        onsets = 4 + np.cumsum(rng.uniform(2, 4, PER_RUN))
        events.append(pd.DataFrame({"onset": onsets, "duration": 1.0, "stimulus": trials}))
        bold.append(1000 + 10 * lfilter([1], [1, -0.4], rng.standard_normal((N_VOXELS, 48))).T)
    estimates, _ = nr.estimate_trials(bold, events, repetition_time=2, start_time=0, progress=False)
    shared = rng.standard_normal((len(RUNS) // cluster, N_FEATURES)).repeat(cluster, axis=0)
    return np.vstack(estimates), shared + rng.standard_normal(shared.shape), TRIALS


NULLS = {
    "Pure noise": (noise, "auto", "auto"),
    "Repeated stimuli with real patterns": (repeated, "auto", "auto"),
    "Repeated stimuli with real patterns, `--cv run`": (repeated, "run", "auto"),
    **{
        f"LSS, {name}, `--cv {cv}`": (partial(lss, cluster=cluster), cv, "auto")
        for name, cluster in (("independent features", 1), ("mini-blocks", 4), ("clustered by run", PER_RUN))
        for cv in ("auto", "stimulus")
    },
}
OTHERS = {
    "Pure noise, `predictions` scheme": (noise, "auto", "predictions"),
    "Power: features explain 2% of the variance": (partial(noise, effect=0.15), "auto", "auto"),
    "Power: features explain 8% of the variance": (partial(noise, effect=0.3), "auto", "auto"),
}


def count_significant(simulate, cv, scheme, n_data_sets):
    """The uncorrected and the family-wise count for each of the first four metrics, and the number of refusals."""
    counts, n_refused = np.zeros((2, 4), dtype=int), 0
    for number in range(n_data_sets):
        patterns, features, stimuli = simulate(np.random.default_rng([SEED, number]))
        trials = pd.DataFrame({"stimulus": stimuli, "run": RUNS})
        table = pd.DataFrame(features).rename_axis("stimulus")
        options = {"cv": cv, "permutation_scheme": scheme, "n_permutations": 39, "random_seed": number}
        try:
            scores = nr.analyze(patterns, trials, table, ATLAS, progress=False, **options).scores
        except nr.InputError:
            n_refused += 1
            continue
        counts[0] += [scores[f"p_{metric}"].iloc[0] <= 0.05 for metric in METRICS]
        counts[1] += [scores[f"pfwe_{metric}"].min() <= 0.05 for metric in METRICS]
    return counts, n_refused


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data-sets", type=int, default=1000)
    n_data_sets = parser.parse_args().data_sets
    warnings.simplefilter("ignore")
    print("| Data | Correlation | Discrimination | Rank | RDM | Refused |\n" + "|---" * 6 + "|")
    for name, scenario in (NULLS | OTHERS).items():
        counts, n_refused = count_significant(*scenario, n_data_sets)
        print(
            f"| {name} | {' | '.join(f'{alone} / {family}' for alone, family in counts.T)} | {n_refused} |", flush=True
        )
