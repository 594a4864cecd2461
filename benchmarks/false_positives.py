"""How often the default permutation test gives p ≤ 0.05 when the features are unrelated to the patterns.

    python benchmarks/false_positives.py [--data-sets 1000]

Each data set has 4 runs of 20 trials, 8 features and 4 regions of 20 voxels, and gets the workflow's folds, run
centring and model, with 39 draws. Uncorrected rates are for the first region, family-wise ones for any region.
"""

import argparse
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from nipype_rsa import FeatureModel, InputError, Regions, permutation_test
from nipype_rsa.core.labels import as_labels
from nipype_rsa.core.options.metrics import MAIN_METRICS
from nipype_rsa.core.options.steps import FoldOptions, TrialModel
from nipype_rsa.core.trials import glm, regressors

SEED = 2027
N_RUNS, PER_RUN, N_FEATURES, N_VOXELS = 4, 20, 8, 80
RUNS = np.repeat(np.arange(N_RUNS), PER_RUN)
TRIALS = np.arange(len(RUNS))
REGIONS = Regions.from_labels(np.arange(N_VOXELS) // 20 + 1)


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
    times, estimates = 2 * np.arange(48.0), []
    for _ in range(N_RUNS):
        onsets = 4 + np.cumsum(rng.uniform(2, 4, PER_RUN))
        trials = regressors.responses(onsets, np.ones(PER_RUN), times, "glover")
        drifts = np.column_stack(list(regressors.drifts(times, 128).values()))
        series = 1000 + 10 * lfilter([1], [1, -0.4], rng.standard_normal((N_VOXELS, len(times))))
        estimates.append(
            glm.estimate_trials(series, glm.RunDesign(TrialModel(), times >= 0, onsets, trials, drifts, []))
        )
    shared = rng.standard_normal((len(RUNS) // cluster, N_FEATURES)).repeat(cluster, axis=0)
    return np.hstack(estimates).T, shared + rng.standard_normal(shared.shape), TRIALS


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
        labels = as_labels(stimuli, len(RUNS), "stimuli"), as_labels(RUNS, len(RUNS), "runs")
        plan = plan_folds(*labels, FoldOptions(cv=cv), seed=0)
        data = PlannedRows(patterns, plan), plan.design(pd.DataFrame(features)), FeatureModel.for_study({}), REGIONS
        try:
            scores = permutation_test(*data, 39, number, scheme=scheme, metrics=MAIN_METRICS, progress=False).scores
        except InputError:
            n_refused += 1
            continue
        counts[0] += scores.filter(regex="^p_").iloc[0].to_numpy() <= 0.05
        counts[1] += scores.filter(regex="^pfwe_").min().to_numpy() <= 0.05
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
