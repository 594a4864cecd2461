"""Time each feature through Python, through its node and through the command, on one core.

    python benchmarks/interfaces.py FOLDER [--size small | large] [--only TEXT]

Python starts from arrays, and a node from images. The command starts from a new process, checks its inputs, and ends
with a report. Kernels are compiled beforehand. The large study takes 2 GB in FOLDER.
"""

import argparse
import contextlib
import logging
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import nibabel as nib
import numpy as np
import pandas as pd
from nilearn.datasets import load_mni152_brain_mask
from nilearn.masking import apply_mask
from threadpoolctl import threadpool_limits

import nipype_rsa as nr
from nipype_rsa import interfaces

N_DRAWS = 100
MOTION = "trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z"
MAIN_METRICS = "pattern_correlation", "pattern_discrimination", "pattern_rank_percentile", "rdm_correlation"


class Size(NamedTuple):
    voxel_mm: int
    n_parcels: int
    n_runs: int
    per_run: int
    n_features: int
    n_participants: int


SIZES = {"small": Size(12, 10, 6, 20, 10, 4), "large": Size(3, 200, 8, 40, 300, 20)}


class Study:
    """One participant in fMRIPrep's layout. Each stimulus is shown in two runs, and trials are 8 s apart."""

    def __init__(self, folder, size):
        self.folder, self.size, rng = folder, size, np.random.default_rng(0)
        self.mask = load_mni152_brain_mask(resolution=size.voxel_mm)
        inside = self.mask.get_fdata() > 0
        labels = np.zeros(inside.shape, np.int16)
        labels[inside] = 1 + np.arange(inside.sum()) * size.n_parcels // inside.sum()
        self.parcels = nr.Regions.from_labels(labels[inside])
        self.runs = np.repeat(np.arange(size.n_runs), size.per_run)
        names = np.array([f"s{number}" for number in range(len(self.runs) // 2)])
        self.stimuli = np.concatenate([rng.permutation(names), rng.permutation(names)])
        self.features = pd.DataFrame(rng.standard_normal((len(names), size.n_features)), names).rename_axis("stimulus")
        self.radius = 2.1 * size.voxel_mm
        self.region_flags = {
            "atlas": ("--atlas", folder / "parcels.nii.gz"),
            "searchlight": ("--searchlight", self.radius),
        }
        if not folder.exists():
            self._write(rng, inside, labels)
            self._write_groups()

    def path(self, pattern):
        return sorted(self.folder.glob(pattern))

    def _write(self, rng, inside, labels):
        folder, n_volumes = self.folder, 4 * self.size.per_run + 20
        for root in ("raw", "raw/derivatives/fmriprep"):
            (folder / root / "sub-01/func").mkdir(parents=True)
        nib.Nifti1Image(labels, self.mask.affine).to_filename(folder / "parcels.nii.gz")
        self.features.to_csv(folder / "features.tsv", sep="\t")
        nr.model_rdm(self.features).to_csv(folder / "model.tsv", sep="\t")
        seconds = pd.MultiIndex.from_product([range(self.size.n_runs), range(2 * n_volumes)], names=["run", "time"])
        pd.DataFrame(rng.standard_normal((len(seconds), 10)), seconds).to_csv(folder / "film.tsv", sep="\t")
        for run, shown in enumerate(self.stimuli.reshape(self.size.n_runs, -1)):
            name = f"sub-01/func/sub-01_task-x_run-{run}"
            events = pd.DataFrame({"onset": 5 + 8 * np.arange(len(shown)), "duration": 1, "stimulus": shown})
            events.to_csv(folder / f"raw/{name}_events.tsv", sep="\t", index=False)
            derived = f"{folder}/raw/derivatives/fmriprep/{name}"
            motion = pd.DataFrame(rng.standard_normal((n_volumes, 6)), columns=MOTION)
            motion.to_csv(f"{derived}_desc-confounds_timeseries.tsv", sep="\t", index=False)
            bold = (
                100
                + 10 * rng.standard_normal((*inside.shape, n_volumes), np.float32)
                + np.float32(900) * inside[..., None]
            )
            nib.Nifti1Image(bold, self.mask.affine).to_filename(f"{derived}_space-MNI_desc-preproc_bold.nii.gz")
            self.mask.to_filename(f"{derived}_space-MNI_desc-brain_mask.nii.gz")
            Path(f"{derived}_space-MNI_desc-preproc_bold.json").write_text('{"RepetitionTime": 2}')
        self.command("estimates", "--features", folder / "features.tsv", "--lambdas", "1")

    def _write_groups(self):
        choices = "--estimates-dir", self.folder / "estimates", "--model-rdm", self.folder / "model.tsv"
        for place, flags in self.region_flags.items():
            self.command(output := f"group-{place}", *choices, *flags, "--n-permutations", N_DRAWS)
            for number in range(2, self.size.n_participants + 1):
                (func := self.folder / output / f"sub-{number:02d}/func").mkdir(parents=True)
                for path in self.path(f"{output}/sub-01/func/*"):
                    (func / path.name.replace("sub-01", func.parent.name)).hardlink_to(path)

    def command(self, output, *flags, level="participant"):
        if level == "participant":
            shutil.rmtree(self.folder / output, ignore_errors=True)
        shutil.rmtree(self.folder / output / ".work", ignore_errors=True)
        words = self.folder / "raw", self.folder / output, level, "--nprocs", 1, *flags
        subprocess.run([sys.executable, "-m", "nipype_rsa", *map(str, words)], check=True, capture_output=True)


def run_node(node, **inputs):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        node(**inputs).run()


def steps_of_runs(study):
    """The command has no step for these alone, so it adds the cheapest analysis. Python has none for cleaning."""
    patterns = "*_bold.nii.gz", "*_mask.nii.gz", "*_timeseries.tsv"
    bold, mask, confounds = (study.path(f"raw/derivatives/*/*/func/{pattern}") for pattern in patterns)
    films = [{"bold": b, "mask": m, "confounds_file": c} for b, m, c in zip(bold, mask, confounds, strict=True)]
    events = study.path("raw/sub-01/func/*")
    runs = [film | {"events": path, "stimulus_column": "stimulus"} for film, path in zip(films, events, strict=True)]
    arrays = [apply_mask(bold[0], study.mask)] * len(bold)
    timing = {"repetition_time": 2, "start_time": 0}
    cheapest = "--atlas", study.folder / "parcels.nii.gz", "--lambdas", "1", "--alignment-draws", "0"
    yield (
        "Trial estimates",
        partial(nr.estimate_trials, arrays, events, confounds_file=confounds, progress=False, **timing),
        lambda: [run_node(interfaces.EstimateTrials, **run) for run in runs],
        partial(study.command, "out", "--features", study.folder / "features.tsv", *cheapest),
    )
    yield (
        "Cleaning a film",
        None,
        lambda: [run_node(interfaces.CleanTimeSeries, **film) for film in films],
        partial(study.command, "out", "--time-series", "--features", study.folder / "film.tsv", *cheapest),
    )


def analyses(study):
    images, trials = study.path("estimates/*/func/*betaseries.nii.gz"), study.path("estimates/*/func/*trials.tsv")
    patterns = np.concatenate([apply_mask(image, study.mask) for image in images]).astype(float)
    features, model_file, atlas = (study.folder / name for name in ("features.tsv", "model.tsv", "parcels.nii.gz"))
    design = nr.FeatureDesign(study.features.loc[study.stimuli], study.runs, study.stimuli, hold_out_stimuli=True)
    ridge, models = nr.FeatureModel.for_study({}), {"m": nr.model_rdm(study.features)}
    quiet = {"progress": False}
    node = partial(run_node, patterns=images, trials=trials)
    command = partial(study.command, "out", "--estimates-dir", study.folder / "estimates")
    places = {
        "atlas": (study.parcels, {"atlas": atlas}),
        "searchlight": (nr.Regions.searchlight(study.mask, study.radius), {"searchlight_radius": study.radius}),
    }
    for place, (regions, inputs) in places.items():
        flags = study.region_flags[place]
        yield (
            f"Feature RSA, {place}",
            partial(nr.feature_rsa, patterns, design, ridge, regions, **quiet),
            partial(node, interfaces.FitFeatureRSA, features=features, alignment_draws=0, **inputs),
            partial(command, "--features", features, "--alignment-draws", 0, *flags),
        )
        yield (
            f"Standard RSA, {place}, {N_DRAWS} draws",
            partial(
                nr.standard_rsa,
                patterns,
                study.stimuli,
                models,
                regions,
                blocks=study.runs,
                n_permutations=N_DRAWS,
                **quiet,
            ),
            partial(node, interfaces.CompareRDM, model_rdms={"m": model_file}, n_permutations=N_DRAWS, **inputs),
            partial(command, "--model-rdm", model_file, "--n-permutations", N_DRAWS, *flags),
        )
    (regions, inputs), flags = places["atlas"], study.region_flags["atlas"]
    yield (
        "Feature RSA, atlas, 10 draws",
        partial(nr.permutation_test, patterns, design, ridge, regions, 10, metrics=MAIN_METRICS, **quiet),
        partial(node, interfaces.PermutationTest, features=features, n_permutations=10, alignment_draws=0, **inputs),
        partial(command, "--features", features, "--n-permutations", 10, "--alignment-draws", 0, *flags),
    )
    yield (
        "Vector RSA, atlas",
        partial(nr.vector_rsa, patterns, study.stimuli, models, regions, blocks=study.runs, **quiet),
        partial(node, interfaces.CompareRDM, model_rdms={"m": model_file}, vector=True, **inputs),
        partial(command, "--model-rdm", model_file, "--vector-rsa", *flags),
    )
    yield (
        "Crossnobis RDMs, atlas",
        partial(nr.compute_rdms, patterns, study.stimuli, regions, "crossnobis", study.runs, noise="diagonal", **quiet),
        partial(node, interfaces.BuildRDM, rdm_metric="crossnobis", **inputs),
        partial(command, "--model-rdm", model_file, "--rdm-metric", "crossnobis", *flags),
    )


def groups(study):
    """Of copies of one participant, with 100 draws of standard RSA. Python too starts from their files."""
    for place in study.region_flags:
        output = study.folder / f"group-{place}"
        folders = sorted(output.glob("sub-*/func"))
        rdm_files = sorted(output.glob("sub-*/func/*task-x_space*_relmat.h5"))
        ceilings = {"rdm_files": rdm_files} if place == "atlas" else {}
        files = [sorted(folder.iterdir()) for folder in folders]
        yield (
            f"Group test, {place}",
            partial(nr.group_test, folders, **ceilings),
            partial(run_node, interfaces.GroupTest, participants=files, **ceilings),
            partial(study.command, output.name, level="group"),
        )


def seconds(job):
    """The better of two calls, or one alone if that is too slow for compiling to matter."""
    times = []
    while len(times) < 2 and sum(times) < 60:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--size", choices=SIZES)
    parser.add_argument("--only", default="", help="run only the rows whose name holds this text")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.getLogger("nipype").handlers = [logging.NullHandler()]
    print("| Study | Feature | Python, s | Node, s | Command, s |\n" + "|---" * 5 + "|")
    with threadpool_limits(1):
        for name in [arguments.size] if arguments.size else SIZES:
            study = Study(arguments.folder.absolute() / name, SIZES[name])
            for feature, *jobs in (row for rows in (steps_of_runs, analyses, groups) for row in rows(study)):
                if arguments.only in feature:
                    times = [f"{seconds(job):.3g}" if job else "" for job in jobs]
                    print(f"| {name} | {feature} | {' | '.join(times)} |", flush=True)
