"""The alignment test beside the refitted ones, on real data: the regions found and the mean z.

    python benchmarks/real_tests.py DATA [--n-permutations 49]

DATA is the folder of NIPYPE_RSA_TEST_DATA. Regions are runs of 100 consecutive columns, or Haxby's four quadrants.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import nipype_rsa as nr

TESTS = "alignment", "pattern_discrimination", "pattern_rank_percentile"
FILM_T_R, FILM_VOLUMES = 1.5, [946, 1030]


def hundreds(patterns):
    n = patterns.shape[1]
    return np.minimum(np.arange(n) // 100, round(n / 100) - 1) + 1


def pereira(data, **options):
    patterns, table = np.load(data / "pereira2018/patterns.npz"), np.load(data / "pereira2018/minilm.npz")
    side_by_side, trials = np.hstack(patterns["patterns"]), pd.DataFrame({"stimulus": patterns["stimuli"], "run": 1})
    return nr.analyze(
        side_by_side, trials, pd.DataFrame(table["features"], table["ids"]), hundreds(side_by_side), **options
    )


def annotations(data, *names):
    """These of Sherlock's, side by side."""
    stored = np.load(data / "sherlock/features.npz")
    features = pd.DataFrame(np.hstack([stored[name] for name in names]))
    features.insert(0, "time", FILM_T_R * np.concatenate([np.arange(length) for length in FILM_VOLUMES]))
    features.insert(0, "run", np.repeat([1, 2], FILM_VOLUMES))
    return features


def watched(film, features, **options):
    # The data are cleaned and shifted already. This lag takes each volume's own sample.
    timing = {"start_time": 0, "lags": [-FILM_T_R / 2], "signal_scaling": "none", "high_pass": 0}
    return nr.analyze_time_series(
        np.split(film, FILM_VOLUMES[:1]), features, repetition_time=FILM_T_R, **timing, **options
    )


def films(data):
    return [np.load(path)["film"] for path in sorted(data.glob("sherlock/sub-*.npz"))]


def sherlock(data, **options):
    atlas = np.concatenate([10 * number + hundreds(film) for number, film in enumerate(films(data))])
    return watched(np.hstack(films(data)), annotations(data, "people", "places", "music"), atlas=atlas, **options)


def haxby(data, **options):
    folder = data / "haxby"
    runs, events = (
        sorted(folder.glob("derivatives/**/*preproc_bold.nii*")),
        sorted(folder.glob("sub-01/func/*events.tsv")),
    )
    patterns, trials = nr.estimate_trials(runs, events, progress=False)
    (features,), (atlas,) = folder.glob("derivatives/features/*.tsv"), folder.glob("derivatives/rois/*/*/*.nii.gz")
    return nr.analyze(patterns, trials, features, atlas, **options)


def miyawaki(data, **options):
    folder = data / "miyawaki2008-figures"
    stored = np.load(folder / "patterns.npz")
    trials = pd.DataFrame({"stimulus": stored["stimulus"], "run": stored["block"]})
    return nr.analyze(stored["patterns"], trials, folder / "features.tsv", hundreds(stored["patterns"]), **options)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--n-permutations", type=int, default=49)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| Data | Regions | Scheme | Alignment | Discrimination | Rank |\n" + "|---" * 6 + "|")
    for study in (pereira, sherlock, haxby, miyawaki):
        result = study(
            arguments.data, n_permutations=arguments.n_permutations, progress=False, permutation_metrics=TESTS[1:]
        )
        scores = result.scores
        cells = [f"{(scores[f'p_{test}'] <= 0.05).sum()}, {scores[f'z_{test}'].mean():.2f}" for test in TESTS]
        print(f"| {study.__name__.title()} | {len(scores)} | `{result.scheme}` | {' | '.join(cells)} |", flush=True)
