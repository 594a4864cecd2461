"""Compare ways of tuning ridge, and the scales of scoring, on real studies. One thread.

    python benchmarks/tuning.py DATA [tuning | scales] [--only TEXT]

DATA holds the folders pereira2018, sherlock, haxby and miyawaki2008-figures. Each figure is a mean over all regions of
all participants. After ± is the standard error of its difference from the first row, over participants where there are
several and otherwise over regions.
"""

import argparse
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import nipype_rsa as nr

VARIANTS = {
    "tuning": {
        "mse": {"lambda_objective": "mse", "lambda_one_se": False},
        "mse, one SE": {"lambda_objective": "mse", "lambda_one_se": True},
        "discrimination": {"lambda_objective": "pattern_discrimination"},
        "rank": {"lambda_objective": "pattern_rank_percentile"},
    },
    "scales": {scale: {"score_on": scale} for scale in ("standardized", "centered", "whitened")},
}
METRICS = ["pattern_rank_percentile", "pattern_discrimination", "rdm_correlation", "r_squared"]


def consecutive(n_columns, size):
    return 1 + np.arange(n_columns) * round(n_columns / size) // n_columns


def pereira(data, size=100):
    study, model = (np.load(data / "pereira2018" / name) for name in ("patterns.npz", "minilm.npz"))
    features = pd.DataFrame(model["features"], model["ids"])
    trials = pd.DataFrame({"stimulus": study["stimuli"], "run": 1})
    return [partial(nr.analyze, own, trials, features, consecutive(1000, size)) for own in study["patterns"]]


def sherlock(data):
    annotations = np.load(data / "sherlock/features.npz")
    features = pd.DataFrame(np.column_stack([annotations[name] for name in ("people", "places", "music")]) * 1.0)
    features = features.add_prefix("feature").set_axis(pd.Index(1.5 * features.index, name="time")).reset_index()
    # The series are z-scores that are already cleaned and shifted.
    options = {"repetition_time": 1.5, "start_time": 0, "lags": [0], "high_pass": 0, "signal_scaling": "none"}
    films = [np.load(path)["film"] / 25 for path in sorted(data.glob("sherlock/sub-*.npz"))]
    return [partial(nr.analyze_time_series, film, features, consecutive(481, 240), **options) for film in films]


def haxby(data, cv):
    def found(pattern):
        return sorted((data / "haxby").glob(pattern))

    runs = "derivatives/fmriprep/sub-01/func"
    bold, masks, confounds = (found(f"{runs}/*{end}") for end in ("bold.nii.gz", "mask.nii.gz", "timeseries.tsv"))
    patterns, trials = nr.estimate_trials(bold, found("sub-01/func/*events.tsv"), masks, confounds, progress=False)
    (features,), (atlas,) = found("derivatives/features/*.tsv"), found("derivatives/rois/*/*/*.nii.gz")
    return [partial(nr.analyze, patterns, trials, features, atlas, cv=cv)]


def miyawaki(data, cv):
    study = np.load(data / "miyawaki2008-figures/patterns.npz")
    trials = pd.DataFrame({"stimulus": study["stimulus"], "run": study["block"]})
    features = data / "miyawaki2008-figures/features.tsv"
    return [partial(nr.analyze, study["patterns"], trials, features, consecutive(797, 100), cv=cv)]


STUDIES = {
    "Pereira, 100 voxels": pereira,
    "Pereira, 1,000 voxels": partial(pereira, size=1000),
    "Sherlock": sherlock,
    "Haxby, new stimuli": partial(haxby, cv="auto"),
    "Haxby, new runs": partial(haxby, cv="run"),
    "Miyawaki, new stimuli": partial(miyawaki, cv="auto"),
    "Miyawaki, new runs": partial(miyawaki, cv="run"),
}


def compare(participants, variants):
    """For each variant, the cells of a row."""
    participants[0](progress=False)
    first = None
    for name, options in variants.items():
        start = time.process_time()
        try:
            tables = [analyze(progress=False, **options).scores for analyze in participants]
        except nr.InputError as error:
            # A matching objective needs two rows in every block, which folds of pairs do not have.
            print(f"{name} was refused: {error}", file=sys.stderr)
            continue
        seconds = time.process_time() - start
        scores = tables[0][METRICS] if len(tables) == 1 else pd.DataFrame([table[METRICS].mean() for table in tables])
        first = scores if first is None else first
        errors = ["" if scores is first else f" ± {error:.3f}" for error in (scores - first).sem()]
        at_largest = pd.concat(tables)["lambda_max_boundary_fraction"] > 0.5
        cells = [f"{mean:.3f}{error}" for mean, error in zip(scores.mean(), errors, strict=True)]
        yield [name, *cells, f"{at_largest.sum()} of {len(at_largest)}", f"{seconds:.2f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("table", nargs="?", default="tuning", choices=VARIANTS)
    parser.add_argument("--only", default="", help="only the studies with this in their name")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", nr.AnalysisWarning)
    header = ["Study", arguments.table.capitalize(), *METRICS, "Regions at the largest penalty", "Seconds"]
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    with threadpool_limits(1):
        for study, load in STUDIES.items():
            if arguments.only in study:
                for cells in compare(load(arguments.data), VARIANTS[arguments.table]):
                    print(f"| {' | '.join([study, *cells])} |", flush=True)


if __name__ == "__main__":
    main()
