"""A small simulated study in fMRIPrep's layout, with effects planted in known regions.

    python -m nipype_rsa.io.example FOLDER

writes the study, or fills in the images of one whose text files are already there.
"""

import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from scipy.signal import lfilter

from nipype_rsa.core.options.steps import MOTION
from nipype_rsa.core.trials import regressors
from nipype_rsa.io.files import json_text, write_text
from nipype_rsa.io.tables.text_tables import write_table

SPACE = "MNI152NLin2009cAsym"
#: Each region, and the feature set that it encodes.
REGIONS = {
    "left_occipital": "visual",
    "right_occipital": None,
    "left_temporal": "semantic",
    "right_temporal": "semantic",
    "left_frontal": None,
    "right_frontal": None,
}
N_RUNS, PER_RUN, N_VOLUMES, T_R, START_TIME = 4, 20, 64, 2.0, 0.96
SHAPE = (12, 15, 8)
AFFINE = np.array([[4.0, 0, 0, -22], [0, 4, 0, -28], [0, 0, 4, -14], [0, 0, 0, 1]])


def write_example(folder: str | Path, n_participants: int = 6) -> Path:
    """Write the study, and return its folder. It is the same every time."""
    folder, rng = Path(folder), np.random.default_rng(0)
    stimuli = [f"item{number}" for number in range(1, N_RUNS * PER_RUN + 1)]
    features = {}
    for name in ("semantic", "visual"):
        values = rng.standard_normal((len(stimuli), 6)).round(3)
        features[name] = pd.DataFrame(values, pd.Index(stimuli, name="stimulus"), [f"{name}{k}" for k in range(1, 7)])
        _write_table(features[name].reset_index(), folder / f"code/features/{name}.tsv")
    labels = _write_atlas(folder / "code/atlas")
    subjects = [f"{number:02d}" for number in range(1, n_participants + 1)]
    _describe(folder, subjects)
    for subject in subjects:
        rng = np.random.default_rng([2, int(subject)])
        patterns = 0.6 + 0.3 * rng.standard_normal((len(stimuli), np.count_nonzero(labels >= 0)))
        for label, encoded in enumerate(REGIONS.values(), 1):
            if encoded:
                voxels = labels[labels >= 0] == label
                patterns[:, voxels] += features[encoded].to_numpy() @ rng.normal(0, 0.16, (6, voxels.sum()))
        for run, shown in enumerate(rng.permutation(len(stimuli)).reshape(N_RUNS, -1), 1):
            _write_run(folder, subject, run, np.array(stimuli)[shown], patterns[shown], labels >= 0, rng)
    return folder


def _write_atlas(folder: Path) -> np.ndarray:
    """Six lobes of an ellipsoid. Returns their labels, with -1 outside it."""
    x, y, _ = grid = np.indices(SHAPE)
    inside = sum(((axis - (n - 1) / 2) / (n / 2 - 0.5)) ** 2 for axis, n in zip(grid, SHAPE, strict=True)) <= 1
    labels = np.where(inside, 1 + (x >= SHAPE[0] // 2) + 2 * (y * 3 // SHAPE[1]), -1)
    _write_table(pd.DataFrame({"index": range(1, 7), "name": list(REGIONS)}), folder / "atlas-lobes_dseg.tsv")
    _write_image(np.maximum(labels, 0).astype(np.uint8), folder / f"atlas-lobes_space-{SPACE}_dseg.nii.gz")
    return labels


def _write_run(
    folder: Path,
    subject: str,
    run: int,
    stimuli: np.ndarray,
    patterns: np.ndarray,
    mask: np.ndarray,
    rng: np.random.Generator,
) -> None:
    name = f"sub-{subject}/func/sub-{subject}_task-pictures_run-{run:02d}"
    onsets = (3 + np.cumsum(rng.uniform(4, 6.5, PER_RUN))).round(1)
    _write_table(
        pd.DataFrame({"onset": onsets, "duration": 2.0, "trial_type": "picture", "stimulus": stimuli}),
        folder / f"{name}_events.tsv",
    )
    motion = (np.cumsum(rng.normal(0, 0.02, (N_VOLUMES, 6)), axis=0) * [1, 1, 1, 0.02, 0.02, 0.02]).round(5)
    confounds = pd.DataFrame(motion, columns=MOTION)
    confounds["framewise_displacement"] = (confounds.diff().abs() @ [1, 1, 1, 50, 50, 50]).round(5)
    confounds["non_steady_state_outlier00"] = np.eye(N_VOLUMES, dtype=int)[0]
    derived = folder / "derivatives/fmriprep" / name
    _write_table(confounds, Path(f"{derived}_desc-confounds_timeseries.tsv"))
    percent = (
        regressors.responses(onsets, np.full(PER_RUN, 2.0), START_TIME + T_R * np.arange(N_VOLUMES), "glover")
        @ patterns
    )
    percent += 0.35 * lfilter([1], [1, -0.3], rng.standard_normal(percent.shape), axis=0)
    percent += motion[:, :3] @ rng.normal(0, 2, (3, percent.shape[1]))
    percent[0] += 15
    bold = np.zeros((*SHAPE, N_VOLUMES), dtype=np.float32)
    bold[mask] = 1000 + 10 * percent.T
    _write_image(bold, folder / f"{name}_bold.nii.gz")
    _write_image(bold, Path(f"{derived}_space-{SPACE}_desc-preproc_bold.nii.gz"))
    _write_image(mask.astype(np.uint8), Path(f"{derived}_space-{SPACE}_desc-brain_mask.nii.gz"))
    timing = {"RepetitionTime": T_R, "SkullStripped": True, "SliceTimingCorrected": True, "StartTime": START_TIME}
    write_text(Path(f"{derived}_space-{SPACE}_desc-preproc_bold.json"), json_text(timing | {"TaskName": "pictures"}))


def _describe(folder: Path, subjects: list[str]) -> None:
    description: dict[str, object] = {
        "Name": "A simulated picture study",
        "BIDSVersion": "1.10.0",
        "DatasetType": "raw",
        "License": "CC0",
    }
    write_text(folder / "dataset_description.json", json_text(description))
    description |= {
        "Name": "Simulated in fMRIPrep's layout",
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "nipype_rsa.io.example"}],
    }
    write_text(folder / "derivatives/fmriprep/dataset_description.json", json_text(description))
    write_text(folder / "derivatives/fmriprep/.bidsignore", "*_timeseries.tsv\n")
    write_text(folder / "task-pictures_bold.json", json_text({"TaskName": "pictures", "RepetitionTime": T_R}))
    write_text(folder / "task-pictures_events.json", json_text({"stimulus": {"Description": "The picture's ID"}}))
    _write_table(
        pd.DataFrame({"participant_id": [f"sub-{subject}" for subject in subjects]}), folder / "participants.tsv"
    )
    planted = "".join(f"- {region}: {name or 'nothing'}\n" for region, name in REGIONS.items())
    write_text(
        folder / "README",
        "Simulated data; nobody was scanned. Features and the atlas are in code/.\n\n"
        f"What each region encodes:\n{planted}",
    )


def _write_table(table: pd.DataFrame, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_table(table, path)


def _write_image(data: np.ndarray, path: Path) -> None:
    image = nib.Nifti1Image(data, AFFINE)
    image.header.set_xyzt_units("mm", "sec")
    image.header.set_zooms((4, 4, 4, T_R)[: data.ndim])
    image.to_filename(path)


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    description = Path(sys.argv[1], "dataset_description.json")
    if description.exists() and "A simulated picture study" not in description.read_text():
        sys.exit(f"{sys.argv[1]} holds another dataset; choose an empty folder")
    print(f"Wrote the example study to {write_example(sys.argv[1])}")
