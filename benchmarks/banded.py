"""Banded ridge beside himalaya's random search: speed and held-out accuracy, from one run on one thread.

    python benchmarks/banded.py [--parcels 400] [--voxels 50] [--widths 16 64 512]

Three sets, and 600 trials in six runs. Ours does all of `joint=True`: each set alone, each pair and all three, with the
eight metrics and the shares. Where the sets correlate, each one's gain takes one more model of three sets.

himalaya tries 100 weightings and 20 penalties in float32, on all parcels at once, with the fastest of its solvers and
batch sizes. Its time is that of one outer fold's search for the full model, times six, with no refit and no scoring.
Its accuracy is from all six folds of a sample of the parcels, with penalties for each voxel and for each parcel.
"""

import argparse
import time
from functools import partial

import numpy as np
import pandas as pd
from himalaya.kernel_ridge import solve_multiple_kernel_ridge_random_search
from himalaya.ridge import solve_group_ridge_random_search
from himalaya.scoring import l2_neg_loss
from threadpoolctl import threadpool_limits

import nipype_rsa as nr

N_TRIALS, N_RUNS, N_WEIGHTINGS, N_SAMPLED = 600, 6, 100, 12
RUNS = np.arange(N_TRIALS) * N_RUNS // N_TRIALS
# The inner folds are the other five runs.
SEARCH = {"alphas": np.logspace(0, 6, 20), "cv": N_RUNS - 1, "random_state": 0, "progress_bar": False}
BATCHES = [{"n_targets_batch": n_targets, "n_alphas_batch": n} for n_targets, n in [(500, 20), (1000, 20), (2000, 5)]]


def simulate(n_parcels, n_voxels, widths, correlated):
    """Sets whose columns are correlated, and which may share some variance. In a parcel, a third have no signal."""
    rng = np.random.default_rng(0)
    common, sets = rng.standard_normal((N_TRIALS, 4)), {}
    patterns = rng.standard_normal((N_TRIALS, n_parcels * n_voxels))
    for name, width in zip("abc", widths, strict=True):
        common = common if correlated else rng.standard_normal(common.shape)
        sources = np.hstack([common, rng.standard_normal((N_TRIALS, width))]) / np.sqrt(5 + np.arange(4 + width))
        sets[name] = z_score(sources @ rng.standard_normal((4 + width, width)), slice(None))
        variance = 10 ** rng.uniform(-2.3, -0.3, n_parcels) * (rng.random(n_parcels) > 1 / 3)
        by_voxel = np.repeat(variance, n_voxels) * rng.gamma(4, 1 / 4, patterns.shape[1])
        patterns += sets[name] @ rng.standard_normal((width, patterns.shape[1])) * np.sqrt(by_voxel / width)
    for run in range(N_RUNS):
        patterns[run == RUNS] -= patterns[run == RUNS].mean(axis=0)
    return patterns, sets


def z_score(values, train):
    return (values - values[train].mean(axis=0)) / values[train].std(axis=0, ddof=1)


def ours(patterns, sets, n_voxels):
    trials = pd.DataFrame({"stimulus": np.arange(N_TRIALS), "run": RUNS})
    features = {name: pd.DataFrame(values).rename_axis("stimulus") for name, values in sets.items()}
    labels = 1 + np.arange(patterns.shape[1]) // n_voxels
    results = nr.analyze(patterns, trials, features, atlas=labels, joint=True, alignment_draws=0, progress=False)
    return results["a"].scores["joint_r_squared"].to_numpy()


def fold(patterns, sets, run):
    """The training rows; and all rows' patterns, features, and kernels with the training rows."""
    train = run != RUNS
    features = [z_score(values, train).astype(np.float32) for values in sets.values()]
    kernels = np.array([own @ own[train].T for own in features])
    return train, z_score(patterns, train).astype(np.float32), features, kernels


def himalaya_seconds(patterns, sets):
    train, y, features, kernels = fold(patterns, sets, 0)
    by_kernels = partial(solve_multiple_kernel_ridge_random_search, kernels[:, train], y[train], **SEARCH)
    by_features = partial(solve_group_ridge_random_search, [own[train] for own in features], y[train], **SEARCH)
    searches = [partial(by_kernels, **batch) for batch in BATCHES] + [partial(by_features, warn=False, **BATCHES[1])]
    fastest = min(searches, key=lambda search: timed(partial(search, n_iter=1))[0])
    return N_RUNS * timed(partial(fastest, n_iter=N_WEIGHTINGS))[0]


def himalaya_accuracy(patterns, sets, n_voxels):
    """(2, n_parcels) R²: tuned for each voxel, and for each parcel. Two copies of the patterns share one search."""

    def score(observed, predicted):
        by_voxel, by_parcel = np.split(l2_neg_loss(observed, predicted), 2, axis=-1)
        by_parcel = by_parcel.reshape(len(predicted), -1, n_voxels).mean(axis=2)
        return np.hstack([by_voxel, np.repeat(by_parcel, n_voxels, axis=1)])

    observed, errors = np.empty((2, N_TRIALS, 2 * patterns.shape[1]))
    for run in range(N_RUNS):
        train, y, _, kernels = fold(np.tile(patterns, 2), sets, run)
        deltas, weights, _ = solve_multiple_kernel_ridge_random_search(
            kernels[:, train], y[train], N_WEIGHTINGS, score_func=score, return_weights="dual", **SEARCH
        )
        observed[~train] = y[~train]
        errors[~train] = y[~train] - (kernels[:, ~train] @ weights * np.exp(deltas)[:, None]).sum(axis=0)
    shape = N_TRIALS, 2, -1, n_voxels
    return 1 - np.square(errors).reshape(shape).mean(axis=(0, 3)) / observed.reshape(shape).var(axis=(0, 3))


def timed(function):
    start = time.process_time()
    result = function()
    return time.process_time() - start, result


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--parcels", type=int, default=400)
    parser.add_argument("--voxels", type=int, default=50)
    parser.add_argument("--widths", type=int, nargs=3, default=[16, 64, 512])
    asked = parser.parse_args()
    # The first call loads the kernels.
    ours(*simulate(2, asked.voxels, [4, 4, 4], True), asked.voxels)
    theirs = None
    for correlated in (False, True):
        patterns, sets = simulate(asked.parcels, asked.voxels, asked.widths, correlated)
        seconds, r_squared = timed(partial(ours, patterns, sets, asked.voxels))
        # Its search does the same work whatever the values are.
        theirs = theirs or himalaya_seconds(patterns, sets)
        times = f"ours {seconds:.0f} s, himalaya {theirs:.0f} s; {theirs / seconds:.1f} times as fast"
        print(f"CPU time with {'correlated' if correlated else 'unrelated'} sets: {times}", flush=True)
    sampled = r_squared[:N_SAMPLED]
    accuracies = himalaya_accuracy(patterns[:, : N_SAMPLED * asked.voxels], sets, asked.voxels)
    for unit, own in zip(("voxel", "parcel"), accuracies, strict=True):
        differences = sampled - own
        print(
            f"Held-out R² in {len(own)} parcels, with himalaya tuned for each {unit}: ours {sampled.mean():.4f}, "
            f"himalaya {own.mean():.4f}; ratio {sampled.mean() / own.mean():.4f}, "
            f"difference {differences.mean():+.5f} (SE {differences.std(ddof=1) / np.sqrt(len(own)):.5f})"
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
