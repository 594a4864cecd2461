"""Large jobs through the command line, from imported trial estimates: time, peak memory and what they find.

    python benchmarks/large.py searchlight FOLDER    a 2 mm whole-brain mask, 240 trials in 6 runs, 50 features
    python benchmarks/large.py parcels FOLDER        10,000 trials, 160 runs, 768 features, 400 parcels of 250

The data are written to FOLDER: 1 GB and 4 GB. Memory is the peak over time of all processes together.
"""

import argparse
import shutil
import subprocess
import sys
import time
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import psutil
from nilearn.datasets import load_mni152_brain_mask

import nipype_rsa as nr


def write_study(folder, mask, affine, planted, n_trials, n_runs, n_features):
    rng = np.random.default_rng(0)
    features = rng.standard_normal((n_trials, n_features))
    weights = rng.standard_normal((n_features, planted.sum())) * (0.7 / np.sqrt(n_features))
    (func := folder / "estimates/sub-01/func").mkdir(parents=True, exist_ok=True)
    (folder / "raw").mkdir(exist_ok=True)
    np.savez(folder / "features.npz", ids=np.arange(n_trials), features=features)
    for run, trials in enumerate(np.array_split(np.arange(n_trials), n_runs), 1):
        betas = np.zeros((*mask.shape, len(trials)), np.float32)
        betas[mask] = rng.standard_normal((mask.sum(), len(trials)), np.float32)
        betas[planted] += (features[trials] @ weights).T
        name = func / f"sub-01_task-x_run-{run}_space-MNI152NLin2009cAsym"
        nib.Nifti1Image(betas, affine).to_filename(f"{name}_betaseries.nii")
        pd.DataFrame({"stimulus": trials}).to_csv(f"{name}_trials.tsv", sep="\t", index=False)


def measure(label, folder, *flags, fresh=True):
    if fresh:
        shutil.rmtree(folder / "out", ignore_errors=True)
    command = [sys.executable, "-m", "nipype_rsa", folder / "raw", folder / "out", "participant", *flags]
    command += ["--estimates-dir", folder / "estimates", "--features", folder / "features.npz"]
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        try:
            peak = max(peak, sum(own.memory_info().rss for own in (process, *process.children())))
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.1)
    seconds = time.perf_counter() - start
    print(f"{label}: {seconds:.0f} s, {peak / 2**30:.2f} GB, status {process.returncode}", flush=True)
    return seconds


def in_python(folder, mask_image):
    """The same work: reading the images, run centring, the searchlight, its alignment test, and their maps."""
    start, mask = time.perf_counter(), mask_image.get_fdata() > 0
    runs = [np.asanyarray(nib.load(path).dataobj)[mask].T for path in sorted(folder.glob("estimates/*/func/*.nii"))]
    patterns = np.concatenate([run - run.mean(axis=0) for run in runs])
    design = nr.FeatureDesign(np.load(folder / "features.npz")["features"], np.arange(240) // 40)
    spheres = nr.Regions.searchlight(mask_image, 6)
    scores = nr.feature_rsa(patterns, design, nr.FeatureModel.for_study({}), spheres, n_jobs=2, progress=False).scores
    tested = nr.alignment_test(patterns, design, spheres, n_jobs=2, progress=False).scores
    scores = scores.iloc[:, 2:10].join(tested.filter(regex="^(|z_|p_|pfwe_)alignment"))
    for metric in scores:
        values = np.full(mask.shape, np.nan, np.float32)
        values[mask] = scores[metric]
        nib.Nifti1Image(values, mask_image.affine).to_filename(folder / f"{metric}.nii.gz")
    return time.perf_counter() - start


def searchlight(folder, quick):
    image = load_mni152_brain_mask(resolution=2)
    mask = image.get_fdata() > 0
    blob = mask & (np.linalg.norm(np.moveaxis(np.indices(mask.shape), 0, -1) - [30, 45, 40], axis=-1) <= 5)
    write_study(folder, mask, image.affine, blob, 240, 6, 50)
    two = measure(f"{mask.sum():,} spheres on two cores", folder, "--searchlight", "6", "--nprocs", "2")
    ranks = nib.load(next(folder.glob("out/*/func/*meas-patternrankpercentile*.nii.gz"))).get_fdata()
    print(f"Rank: {ranks[blob].mean():.3f} in the blob, {ranks[mask & ~blob].mean():.3f} outside it")
    found = nib.load(next(folder.glob("out/*/func/*meas-alignment_stat-pfwe*.nii.gz"))).get_fdata() <= 0.05
    draws_mb = next(folder.glob("out/*/func/*desc-null*.h5")).stat().st_size / 1e6
    print(f"Found: {found[blob].mean():.0%} of the blob, {found.sum():,} spheres in all; {draws_mb:.0f} MB of draws")
    measure("Again, with nothing changed", folder, "--searchlight", "6", "--nprocs", "2", fresh=False)
    if quick:
        return
    print(f"The command takes {two / in_python(folder, image):.2f}× the same work in Python", flush=True)
    print(f"Two cores give {measure('On one core', folder, '--searchlight', '6', '--nprocs', '1') / two:.2f}× one")


def parcels(folder, quick):
    for n_trials, n_parcels in [(10_000, 400), (10_000, 40), (1000, 400)][: 1 if quick else 3]:
        labels = (np.arange(250 * n_parcels) // 250 + 1).reshape(-1, 50, 50).astype(np.int16)
        shutil.rmtree(folder / "estimates", ignore_errors=True)
        write_study(folder, labels > 0, np.eye(4), labels == 1, n_trials, 160 if n_trials > 1000 else 40, 768)
        nib.Nifti1Image(labels, np.eye(4)).to_filename(folder / "parcels.nii")
        measure(
            f"{n_trials:,} trials, {labels.size:,} voxels", folder, "--atlas", folder / "parcels.nii", "--nprocs", "2"
        )
        ranks = pd.read_csv(next(folder.glob("out/*/func/*task-x_space*metrics.tsv")), sep="\t")[
            "pattern_rank_percentile"
        ]
        print(f"Rank: {ranks[0]:.3f} in the planted parcel, {ranks[1:].mean():.3f} in the others", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=("searchlight", "parcels"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--quick", action="store_true", help="only the full job, with nothing to compare it to")
    arguments = parser.parse_args()
    {"searchlight": searchlight, "parcels": parcels}[arguments.job](arguments.folder, arguments.quick)
