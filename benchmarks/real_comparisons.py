"""Comparisons and gains on real data: action RDMs beside rsatoolbox's two-factor bootstrap, and Sherlock.

    python -m benchmarks.real_comparisons DATA [--bootstraps 200]

DATA is the folder of NIPYPE_RSA_TEST_DATA.
"""

import argparse
import contextlib
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import rsatoolbox
from scipy.spatial.distance import squareform

import nipype_rsa as nr
from benchmarks.real_tests import annotations, films, watched
from nipype_rsa.interfaces import CompareRDM


def action_differences(rdms, regions, models):
    """Our table of pairs, from each participant's saved RDMs."""
    clips, folders = np.array([f"clip{number}" for number in range(len(squareform(rdms[0, 0])))]), []
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for name, model in models.items():
            pd.DataFrame(squareform(model), clips, clips).to_csv(f"{name}.tsv", sep="\t")
        files = {name: Path(f"{name}.tsv").absolute() for name in models}
        for number, own in enumerate(rdms):
            (folder := Path(scratch, str(number))).mkdir()
            nr.save(nr.RDMs(own, clips, np.arange(len(regions)), "correlation", region_names=regions), f"{number}.h5")
            CompareRDM(rdm_file=f"{number}.h5", model_rdms=files).run(cwd=folder)
            folders.append(folder)
        return nr.compare_models(folders).differences


def actions(data, n_bootstraps):
    stored = np.load(data / "actions/rdms.npz")
    rdms, regions = stored["rdms"].astype(np.float64), stored["regions"]
    models = {name: stored[name] for name in stored if name not in ("rdms", "regions")}
    table, fixed = (
        action_differences(rdms, regions, models),
        [rsatoolbox.model.ModelFixed(*own) for own in models.items()],
    )
    places = [pd.Index(models).get_indexer(table[side]) for side in ("first_model", "second_model")]
    np.random.seed(0)
    bootstraps = [
        rsatoolbox.inference.eval_dual_bootstrap(fixed, rsatoolbox.rdm.RDMs(own), "spearman", N=n_bootstraps)
        for own in rdms.swapaxes(0, 1)
    ]
    theirs = np.array([one.test_pairwise() for one in bootstraps])[table["region"], *places]
    ours = table["p_spearman"].to_numpy()
    correlation = np.corrcoef(np.log([ours, theirs.clip(1e-16)]))[0, 1]
    print(f"Actions: {len(table)} differences, whose log p-values correlate at {correlation:.3f}.")
    for level in (0.05, 0.01, 0.001):
        print(pd.crosstab(ours <= level, theirs <= level, rownames=[f"ours ≤ {level}"], colnames=["rsatoolbox"]))
    larger, smaller = np.maximum(ours, theirs), np.minimum(ours, theirs)
    print(f"Where either p is at most 0.001, the other is at most {larger[smaller <= 0.001].max():.4f}.")


def sherlock(data):
    sets = {name: annotations(data, name) for name in ("people", "places")}
    results = [watched(film, sets, joint=True, alignment_draws=0, progress=False) for film in films(data)]
    for name in sets:
        scores = nr.group_test([own[name] for own in results]).scores.iloc[0]
        print(f"Sherlock, {name}:", scores[["pattern_rank_percentile", "r_squared", "r_squared_share"]].to_dict())
        for gain in ("gain_pattern_rank_percentile", "gain_pattern_correlation", "gain_r_squared"):
            interval = f"{scores[f'ci_low_{gain}']:.4f} to {scores[f'ci_high_{gain}']:.4f}"
            print(f"  {gain} {scores[gain]:.4f} ({interval}), p = {scores[f'p_{gain}']:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--bootstraps", type=int, default=200)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    sherlock(arguments.data.absolute())
    actions(arguments.data.absolute(), arguments.bootstraps)
