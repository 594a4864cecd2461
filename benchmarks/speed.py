"""Time nipype_rsa and its peers on the same data, in one run, on one thread each.

    python benchmarks/speed.py [targets | shapes | draws | cores | startup] [--only TEXT]

Each side does all outer folds, the tuning and the eight metrics. Peers get the fastest of their settings, on a sample
of the regions. Memory is the peak of traced allocations, from a separate call.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from functools import partial

import nibabel as nib
import numpy as np
import pandas as pd
import peers
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import squareform
from threadpoolctl import threadpool_limits

import nipype_rsa as nr

MATCHING_METRICS = ["pattern_correlation", "pattern_discrimination", "pattern_rank_percentile"]
MODELS = {
    "PLS, loo": {"method": "pls"},
    "PLS, blocked": {"method": "pls", "ncomp_selection": "blocked"},
    "PCA, blocked": {"method": "pca", "ncomp_selection": "blocked"},
    "ridge, loo": {"method": "ridge", "lambda_selection": "loo"},
    "ridge, gcv": {"method": "ridge"},
    "ridge, blocked": {"method": "ridge", "lambda_selection": "blocked"},
    "elastic net, tuned": {"method": "glmnet", "cv_glmnet": True},
}
REGION_TARGETS = dict(zip([name for name in MODELS if name != "ridge, gcv"], [10, 5, 5, 5, 5, 40], strict=True))
ATLAS_TARGETS = {"ridge, gcv": 80, "ridge, blocked": 20, "PLS, blocked": 15}
SPHERE_TARGETS = {"ridge, gcv": 100, "ridge, blocked": 150, "PLS, blocked": 40}
SHAPES = {"n_features": (3, 5000), "n_trials": (40, 3000), "n_voxels": (10, 20_000), "n_runs": (4, 40)}


def simulate(n_trials=120, n_features=16, n_voxels=100, n_runs=6):
    rng = np.random.default_rng(0)
    features = rng.standard_normal((n_trials, n_features))
    patterns = features @ rng.standard_normal((n_features, n_voxels)) * (0.7 / np.sqrt(n_features))
    return patterns + rng.standard_normal(patterns.shape), features, np.arange(n_trials) * n_runs // n_trials


def atlas_job(n_parcels=400):
    return *simulate(600, 256, 250 * n_parcels), nr.Regions.from_labels(np.arange(250 * n_parcels) // 250 + 1)


def searchlight_job(side=34):
    """Only whole spheres of 123 voxels. The signal varies smoothly, so that neighbours tune differently."""
    patterns, features, runs = simulate(240, 50, side**3)
    rng = np.random.default_rng(1)
    strength = gaussian_filter(rng.standard_normal((side,) * 3), 3).ravel()
    patterns = patterns * np.clip(0.7 + strength / strength.std() / 2, 0, None) + rng.standard_normal(patterns.shape)
    spheres = nr.Regions.searchlight(nib.Nifti1Image(np.ones((side,) * 3, np.uint8), np.diag([2, 2, 2, 1.0])), 6)
    return patterns, features, runs, spheres.take(spheres.order[spheres.sizes[spheres.order] == 123])


def seconds(job, budget=1.0):
    """The best time of as many calls as fit in the budget, and the result."""
    times = []
    while sum(times) < budget:
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
    return min(times), result


def peak_mb(job):
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def report(work, method, target, ours, n_ours, peer, variants, n_peer, difference):
    memory = peak_mb(ours)
    our_time, our_result = seconds(ours)
    peer_time, peer_result, fastest = min(((*seconds(job), job) for job in variants), key=lambda timed: timed[0])
    our_time, peer_time = our_time / n_ours, peer_time / n_peer
    cells = work, method, f"{our_time * 1e3:,.3g}", peer, f"{peer_time * 1e3:,.4g}", f"{peer_time / our_time:.1f}×"
    agreement = f"{difference(our_result, peer_result):.1g}"
    print("", *cells, f"{target}×", f"{memory:.0f} / {peak_mb(fastest):.0f}", agreement, "", sep=" | ", flush=True)


def fit(method, patterns, features, runs, regions, **options):
    design, model = nr.FeatureDesign(features, runs), nr.FeatureModel(**MODELS[method])
    return nr.feature_rsa(patterns, design, model, regions, progress=False, **options).scores


def compare_fits(work, method, target, patterns, features, runs, regions=None, n_sample=1):
    regions = regions or nr.Regions.from_labels(np.ones(patterns.shape[1], int))
    sample = np.linspace(0, len(regions) - 1, n_sample).astype(int)
    peer, variants = peers.FEATURE_PEERS[method]
    variants = peers.HIMALAYA_TOGETHER if (work, peer) == ("Atlas", "himalaya") else variants
    variants = [partial(job, patterns, features, runs, list(regions.take(sample))) for job in variants]

    def difference(ours, theirs):
        return np.abs(ours[MATCHING_METRICS].to_numpy()[sample] - theirs[:, :3]).max()

    ours = partial(fit, method, patterns, features, runs, regions)
    report(work, method, target, ours, len(regions), peer, variants, n_sample, difference)


def compare_rdms(metric, target):
    patterns, features, runs, spheres = searchlight_job()
    conditions, model = np.arange(240) % 40, nr.model_rdm(pd.DataFrame(features[:40]))
    sample, used = spheres.take(np.arange(300)).compact()
    jobs = [peers.rsatoolbox_searchlight] + [peers.mne_rsa_searchlight] * (metric == "correlation")
    variants = [
        partial(job, metric, patterns[:, used], conditions, runs, squareform(model), list(sample)) for job in jobs
    ]
    ours = partial(nr.standard_rsa, patterns, conditions, {"m": model}, spheres, metric, blocks=runs, progress=False)
    peer = "rsatoolbox" + " or mne-rsa" * (len(jobs) - 1)
    report(
        "RDM searchlight",
        metric,
        target,
        ours,
        len(spheres),
        peer,
        variants,
        300,
        lambda a, b: np.abs(a.scores["m"][:300] - b).max(),
    )


def compare_lss():
    rng = np.random.default_rng(0)
    onsets, confounds = 6 + 7 * np.arange(80.0), rng.standard_normal((300, 6))
    noise = gaussian_filter(rng.standard_normal((50_000, 300)), (0, 0.6))
    series = (1000 + 10 * noise).astype(np.float32)
    image, mask = (nib.Nifti1Image(v.reshape(50, 50, 20, *v.shape[1:]), np.eye(4)) for v in (series, np.ones(50_000)))
    events = pd.DataFrame({"onset": onsets, "duration": 1.0, "stimulus": np.arange(80)})
    table = pd.DataFrame(confounds).add_prefix("confound_")

    def ours():
        options = {"confounds": list(table), "repetition_time": 2, "start_time": 0, "progress": False}
        (estimates,), _ = nr.estimate_trials(series.T, events, confounds_file=table, **options)
        return estimates

    def difference(ours, theirs):
        return 1 - np.corrcoef(ours[[10, 40, 70]].ravel(), theirs.ravel())[0, 1]

    variants = [partial(peers.nilearn_lss, image, mask, onsets, confounds, [10, 40, 70])]
    report("One run", "LSS, AR(1)", 50, ours, 1, "nilearn", variants, 3 / 80, difference)


def targets():
    for method, target in REGION_TARGETS.items():
        yield f"One region {method}", lambda m=method, t=target: compare_fits("One region", m, t, *simulate())
    for method, target in ATLAS_TARGETS.items():
        n = 8 if method == "ridge, blocked" else 2
        yield f"Atlas {method}", lambda m=method, t=target, n=n: compare_fits("Atlas", m, t, *atlas_job(), n)
    for method, target in SPHERE_TARGETS.items():
        yield (
            f"Searchlight {method}",
            lambda m=method, t=target: compare_fits("Searchlight", m, t, *searchlight_job(), 8),
        )
    yield "RDM correlation", partial(compare_rdms, "correlation", 3)
    yield "RDM crossnobis", partial(compare_rdms, "crossnobis", 30)
    yield "LSS", compare_lss


def shapes():
    """The one-region job with one size changed. Peers that would take many minutes are left out."""
    for size, values in SHAPES.items():
        for value, method in ((value, method) for value in values for method in MODELS):
            work = f"{value:,} {size[2:]}"
            if not (value >= 3000 and method in ("PLS, loo", "elastic net, tuned")):
                yield f"{work} {method}", partial(compare_fits, work, method, 1, *simulate(**{size: value}))


def draws():
    def compare(work, patterns, features, runs, regions):
        design, model = nr.FeatureDesign(features, runs), nr.FeatureModel(**MODELS["ridge, blocked"])
        observed = seconds(partial(nr.feature_rsa, patterns, design, model, regions, progress=False), 20)[0]
        options = {"metrics": ["pattern_discrimination"], "progress": False}
        tested = seconds(partial(nr.permutation_test, patterns, design, model, regions, 4, **options))[0]
        print(f"{work}: a refitted draw costs {(tested - observed) / 4 / observed:.2f} of the observed analysis")
        for scheme in ("auto", "free"):
            aligned = seconds(partial(nr.alignment_test, patterns, design, regions, scheme=scheme, progress=False))[0]
            print(f"{work}: 1,000 {scheme} alignment draws cost {aligned / observed:.2f} of it")

    yield "Searchlight", lambda: compare("Searchlight", *searchlight_job())
    yield "Atlas", lambda: compare("Atlas", *atlas_job())


def cores():
    def compare(work, *job):
        one, two = (seconds(partial(fit, "ridge, blocked", *job, n_jobs=n), 20)[0] for n in (1, 2))
        print(f"{work}: two cores give {one / two:.2f}× one")

    yield "Searchlight", lambda: compare("Searchlight", *searchlight_job(42))
    yield "Atlas", lambda: compare("Atlas", *atlas_job())


def startup():
    def measure(method):
        code = (
            "import numpy as np, nipype_rsa as nr; x = np.random.rand(24, 6); "
            f"nr.feature_rsa(x, nr.FeatureDesign(x, np.arange(24) // 6), nr.FeatureModel(**{MODELS[method]}))"
        )
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-W", "ignore", "-c", code]
            run = partial(subprocess.run, command, env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True)
            print(f"{method}: {seconds(run)[0]:.1f} s the first time ever, then {seconds(run)[0]:.1f} s per process")

    for method in ("ridge, blocked", "PLS, blocked", "elastic net, tuned"):
        yield method, partial(measure, method)


if __name__ == "__main__":
    suites = {suite.__name__: suite for suite in (targets, shapes, draws, cores, startup)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", nargs="?", default="targets", choices=suites)
    parser.add_argument("--only", default="", help="run only the rows whose name holds this text")
    arguments = parser.parse_args()
    if arguments.suite in ("targets", "shapes"):
        print(" | Work | Method | Ours, ms | Peer | Peer, ms | Ratio | Target | Peak MB, ours / peer | Difference |")
        print(" |---" * 9 + "|")
    with threadpool_limits(1):
        for name, row in suites[arguments.suite]():
            if arguments.only in name:
                row()
