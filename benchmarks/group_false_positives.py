"""How often the group test gives a family-wise p ≤ 0.05 when the features are unrelated to the patterns.

    python benchmarks/group_false_positives.py [--studies 1000]

Each study has 8 participants who see the same 32 stimuli in 4 runs, 4 features and 4 regions of 10 voxels. Each
participant gets the command's folds, run centring and model, with 39 draws.
"""

import argparse
import warnings

import numpy as np
import pandas as pd

import nipype_rsa as nr

SEED = 2027
N_PARTICIPANTS, N_STIMULI, N_VOXELS = 8, 32, 40
RUNS = np.arange(N_STIMULI) // 8
ATLAS = np.arange(N_VOXELS) // 10 + 1
METRICS = "pattern_correlation", "pattern_discrimination", "pattern_rank_percentile", "rdm_correlation"
#: The size of the patterns that participants share, and whether each has a trial order of their own.
NULLS = {
    "Pure noise": (0.0, True),
    "Shared stimulus patterns, one order for all": (1.0, False),
    "Shared stimulus patterns, an order each": (1.0, True),
}


def study(rng, seed, shared, own_order):
    features = pd.DataFrame(rng.standard_normal((N_STIMULI, 4))).rename_axis("stimulus")
    evoked, order = shared * rng.standard_normal((N_STIMULI, N_VOXELS)), rng.permutation(N_STIMULI)
    for _ in range(N_PARTICIPANTS):
        order = rng.permutation(N_STIMULI) if own_order else order
        patterns = evoked[order] + rng.standard_normal(evoked.shape)
        trials = pd.DataFrame({"stimulus": order, "run": RUNS})
        yield nr.analyze(patterns, trials, features, ATLAS, n_permutations=39, random_seed=seed, progress=False)


def count_significant(shared, own_order, n_studies):
    """For each of the first four metrics, the studies with a finding: by our test, and by sign flips alone."""
    counts = np.zeros((4, 2), dtype=int)
    for number in range(n_studies):
        results = list(study(np.random.default_rng([SEED, number]), number, shared, own_order))
        for column, test in enumerate(("both", "participants")):
            scores = nr.group_test(results, group_test=test).scores
            counts[:, column] += [scores[f"pfwe_{metric}"].min() <= 0.05 for metric in METRICS]
    return counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--studies", type=int, default=1000)
    n_studies = parser.parse_args().studies
    warnings.simplefilter("ignore")
    print("| Study | Correlation | Discrimination | Rank | RDM |\n" + "|---" * 5 + "|")
    for name, scenario in NULLS.items():
        counts = count_significant(*scenario, n_studies)
        print(f"| {name} | {' | '.join(f'{ours} ({flips})' for ours, flips in counts)} |", flush=True)
