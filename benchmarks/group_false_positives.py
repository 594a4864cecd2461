"""How often the group test gives a family-wise p ≤ 0.05 when the features are unrelated to the patterns.

    python benchmarks/group_false_positives.py [--studies 1000]

Each study has 8 participants who see the same 32 stimuli in 4 runs, 4 features and 4 regions of 10 voxels. Each
participant gets the workflow's folds, run centring and model, with 39 draws.
"""

import argparse
import warnings

import numpy as np
import pandas as pd

from nipype_rsa import FeatureModel, Regions, permutation_test
from nipype_rsa.core.inference import group_statistics as group
from nipype_rsa.core.labels import as_labels
from nipype_rsa.core.options.metrics import MAIN_METRICS, METRICS
from nipype_rsa.core.options.steps import FoldOptions

SEED = 2027
N_PARTICIPANTS, N_STIMULI, N_VOXELS = 8, 32, 40
RUNS = as_labels(np.arange(N_STIMULI) // 8, N_STIMULI, "runs")
REGIONS = Regions.from_labels(np.arange(N_VOXELS) // 10 + 1)
#: The size of the patterns that participants share, and whether each has a trial order of their own.
NULLS = {
    "Pure noise": (0.0, True),
    "Shared stimulus patterns, one order for all": (1.0, False),
    "Shared stimulus patterns, an order each": (1.0, True),
}


def study(rng, seed, shared, own_order):
    features = pd.DataFrame(rng.standard_normal((N_STIMULI, 4)))
    evoked, order = shared * rng.standard_normal((N_STIMULI, N_VOXELS)), rng.permutation(N_STIMULI)
    for _ in range(N_PARTICIPANTS):
        order = rng.permutation(N_STIMULI) if own_order else order
        plan = plan_folds(as_labels(order, N_STIMULI, "stimuli"), RUNS, FoldOptions(), seed)
        rows = PlannedRows(evoked[order] + rng.standard_normal(evoked.shape), plan)
        model = FeatureModel.for_study({})
        yield permutation_test(
            rows, plan.design(features), model, REGIONS, 39, seed, metrics=MAIN_METRICS, progress=False
        )


def count_significant(shared, own_order, n_studies):
    """For each of the first four metrics, the studies with a finding: by our test, and by sign flips alone."""
    counts = np.zeros((4, 2), dtype=int)
    for number in range(n_studies):
        results = list(study(np.random.default_rng([SEED, number]), number, shared, own_order))
        for row, metric in zip(counts, METRICS, strict=False):
            scores = np.column_stack([result.scores[metric] for result in results])
            draws = [group.Draws(result.null[metric], np.arange(len(REGIONS))) for result in results]
            flips = group.p_over_participants(scores - group.pool_draws(draws)[1], number)
            row += [test["pfwe_"].min() <= 0.05 for test in (group.p_over_both(scores, draws, 1, number), flips)]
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
