"""Each heavy node's measured peak memory beside its estimate, with every node in a process of its own.

    python benchmarks/memory.py FOLDER

The small study is the example. The large one has 4 runs of 300 volumes and 60 trials on a 2 mm whole-brain grid,
with 100 features, 400 parcels and a searchlight.
"""

import logging
import re
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from nilearn.datasets import load_mni152_brain_mask
from nipype.utils.filemanip import savepkl

from nipype_rsa.workflows import init_feature_rsa_wf

# The kernel's count of a child's peak starts from its parent's size, so the child reports its own.
JOB = """
import sys, pathlib
from nipype.utils.filemanip import loadpkl
loadpkl(sys.argv[1]).run()
print(pathlib.Path("/proc/self/status").read_text())
"""


def measure(study, output_dir, known=(), **choices):
    """The measured and the estimated GB of each kind of node."""
    peaks = dict(known)

    def run_first_of_its_kind(node, status):
        """In a process of its own, as a batch job would. Nipype then finds its result."""
        kind = re.sub(r"\d+$", "", ".".join(node.fullname.split(".")[2:]))
        if status == "start" and not node.run_without_submitting and kind not in peaks:
            savepkl(path := f"{node.base_dir}/node.pklz", node)
            done = subprocess.run([sys.executable, "-c", JOB, path], capture_output=True, text=True, check=True)
            peaks[kind] = int(re.search(r"VmHWM:\s+(\d+)", done.stdout)[1]) / 2**20, node.mem_gb

    workflow = init_feature_rsa_wf(study, output_dir, participant_label="01", **choices)
    workflow.base_dir = output_dir / ".work"
    workflow.base_dir.mkdir(parents=True, exist_ok=True)
    workflow.run("Linear", {"status_callback": run_first_of_its_kind})
    return peaks


def small(folder):
    study = folder / "small"
    subprocess.run([sys.executable, "-m", "nipype_rsa.io.example", study], capture_output=True, check=True)
    features, atlases = {"f": study / "code/features/semantic.tsv"}, {"a": next(study.glob("code/atlas/*.nii.gz"))}
    return measure(study, folder / "small-out", features=features, atlases=atlases, options={"n_permutations": 9})


def large(folder):
    rng, study, image = np.random.default_rng(0), folder / "large", load_mni152_brain_mask(resolution=2)
    mask = image.get_fdata() > 0
    for root in (study, study / "derivatives/fmriprep"):
        (root / "sub-01/func").mkdir(parents=True)
    for run in range(4):
        name = f"sub-01/func/sub-01_task-x_run-{run + 1}"
        events = pd.DataFrame({"onset": 9 * np.arange(60) + 5, "duration": 1, "trial_type": 60 * run + np.arange(60)})
        events.to_csv(study / f"{name}_events.tsv", sep="\t", index=False)
        bold, derived = (
            np.zeros((*mask.shape, 300), np.int16),
            study / f"derivatives/fmriprep/{name}_space-MNI152NLin2009cAsym",
        )
        bold[mask] = rng.integers(980, 1020, (mask.sum(), 300), np.int16)
        nib.Nifti1Image(bold, image.affine).to_filename(f"{derived}_desc-preproc_bold.nii")
        image.to_filename(f"{derived}_desc-brain_mask.nii.gz")
        Path(f"{derived}_desc-preproc_bold.json").write_text('{"RepetitionTime": 2}')
    np.savez(study / "f.npz", ids=np.arange(240), features=rng.random((240, 100)))
    labels = np.zeros(mask.shape, np.int16)
    labels[mask] = 1 + np.arange(mask.sum()) * 400 // mask.sum()
    nib.Nifti1Image(labels, image.affine).to_filename(study / "a.nii")
    choices, options = {"features": {"f": study / "f.npz"}}, {"confounds": "none"}
    peaks = measure(study, folder / "large-out", **choices, searchlight=2.1, options=options)
    options |= {"feature_distance": "cosine", "n_permutations": 3}
    return peaks | measure(
        study, folder / "large-out", **choices, atlases={"a": study / "a.nii"}, options=options, known=peaks
    )


if __name__ == "__main__":
    logging.getLogger("nipype").handlers = [logging.NullHandler()]
    for size in (small, large):
        for kind, (peak, estimate) in size(Path(sys.argv[1]).absolute()).items():
            print(f"{size.__name__} {kind}: {peak:.2f} of {estimate:.2f} GB ({peak / estimate:.0%})", flush=True)
