"""How often each default test gives p ≤ 0.05 when the features are unrelated to the patterns, and when they are not.

    python -m benchmarks.false_positives [--data-sets 1000] [--only WORDS]

It prints the tables of docs/validity.md. The designs are in `null_designs.py`.
"""

import argparse
import warnings
from collections import defaultdict

import numpy as np

import nipype_rsa as nr
from benchmarks.null_designs import ATLAS, DESIGNS, T_R

SEED = 2027
EFFECT = 0.3
METRICS = "alignment", "pattern_correlation", "pattern_discrimination", "pattern_rank_percentile", "rdm_correlation"
TESTS = (*METRICS, "standard", "vector")
#: Tests that are known to be wrong, to show that the designs can tell.
CONTROLS = {
    "40 in one order in every run, with autocorrelated features": "free",
    "The same, with blocks and exemplars shuffled": "free",
    "Each stimulus once": "predictions",
}


def p_values(study, seed, **options):
    """For each test that the study allows, each region's p and family-wise p."""
    common = {"atlas": ATLAS, "random_seed": seed, "progress": False, "n_permutations": 19} | options
    own = {"alignment_draws": 199} | common | study.options
    if study.is_film:
        timing = {"events": study.trials, "repetition_time": T_R, "start_time": 0}
        scores = nr.analyze_time_series(study.patterns, study.features, **timing, **own).scores
    else:
        scores = nr.analyze(study.patterns, study.trials, study.features, **own).scores
    found = {name: scores[[f"p_{name}", f"pfwe_{name}"]].to_numpy() for name in METRICS if f"p_{name}" in scores}
    if study.is_film or study.options or options.get("permutation_scheme") == "predictions":
        return found
    models = {"model": nr.model_rdm(study.features, "euclidean")}
    for name in ("standard", "vector")[: study.trials["run"].nunique()]:
        scores = nr.analyze_rdms(study.patterns, study.trials, models, vector=name == "vector", **common).scores
        found[name] = scores[["p_model", "pfwe_model"]].to_numpy()
    return found


def count_significant(design, n_data_sets, effect=0.0, **options):
    """For each test, the counts in a region of noise, in one with real patterns, and family-wise over all four."""
    counts = defaultdict(lambda: np.zeros(3, dtype=int))
    for number in range(n_data_sets):
        study = design(np.random.default_rng([SEED, number]), effect)
        for name, p in p_values(study, number, **options).items():
            assert not np.isnan(p).any(), f"{name} has no p-value in data set {number}"
            counts[name] += [p[0, 0] <= 0.05, p[1, 0] <= 0.05, (p[:, 1] <= 0.05).any()]
    return counts


def print_row(name, cells):
    print(f"| {name} | {' | '.join(cells.get(test, '') for test in TESTS)} |", flush=True)


def print_table(designs, n_data_sets):
    print("| Design | Alignment | Correlation | Discrimination | Rank | RDM | Standard | Vector |\n" + "|---" * 8 + "|")
    for name in designs:
        null, real = count_significant(DESIGNS[name], n_data_sets), count_significant(DESIGNS[name], 100, EFFECT)
        print_row(name, {test: f"{'/'.join(map(str, null[test]))} ({real[test][1]}%)" for test in null})
    for name in (name for name in designs if name in CONTROLS):
        counts = count_significant(DESIGNS[name], n_data_sets // 5, permutation_scheme=CONTROLS[name])
        print_row(f"Control: {name}, `{CONTROLS[name]}`", {test: "/".join(map(str, counts[test])) for test in counts})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data-sets", type=int, default=1000)
    parser.add_argument("--only", nargs="+", default=[""], help="the designs whose names hold any of these words")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print_table([name for name in DESIGNS if any(words in name for words in arguments.only)], arguments.data_sets)
