"""Shorthand for the example study and for what the command writes."""

import json
from pathlib import Path
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pandas as pd

from nipype_rsa.io.example import SPACE
from nipype_rsa.io.images.atlases import RegionChoice

ONE = ("--participant-label", "01")
ATLAS = f"code/atlas/atlas-lobes_space-{SPACE}_dseg.nii.gz"
SEMANTIC = "code/features/semantic.tsv"


def flags(study, *more):
    return "--features", study / SEMANTIC, "--atlas", study / ATLAS, *more


def the(folder, pattern):
    (path,) = Path(folder).glob(pattern)
    return path


def table(path):
    return pd.read_csv(path, sep="\t", na_values="n/a", keep_default_na=False)


def scores(output_dir, subject="01", model="semantic"):
    return table(
        the(output_dir, f"sub-{subject}/func/sub-{subject}_task-pictures_space-*_atlas-*_model-{model}_metrics.tsv")
    )


def sidecar(folder, pattern):
    return json.loads(the(folder, pattern).read_text())


def derived(study, pattern, subject="01"):
    return sorted((study / f"derivatives/fmriprep/sub-{subject}/func").glob(pattern))


def edit_table(path, change):
    edited = change(pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False))
    edited.to_csv(path, sep="\t", index=False, na_rep="n/a")


def edit_image(path, change):
    image = nib.load(path)
    nib.Nifti1Image(change(np.asanyarray(image.dataobj).copy()), image.affine).to_filename(path)


def contents(output_dir):
    """The bytes of every derivative, without logs, reports and the cache."""
    paths = [
        path for pattern in ("sub-*/**/*", "group/*", "*.json", ".bidsignore") for path in output_dir.glob(pattern)
    ]
    return {str(path.relative_to(output_dir)): path.read_bytes() for path in paths if path.is_file()}


def nodes_run(output_dir):
    """When each node that does work last ran."""
    results = (output_dir / ".work/nipype_rsa_wf").rglob("result_*.pklz")
    times = {str(path.parent).split("_wf/", 2)[-1]: path.stat().st_mtime_ns for path in results}
    return {name: time for name, time in times.items() if not name.startswith(("publish", "list"))}


def load_regions(grid, mask, atlas=(), lookup=None, radius=None, mesh=None):
    """The regions, and their names if they have any."""
    regions, places = RegionChoice(atlas, lookup, radius, mesh).load(grid, mask)
    return SimpleNamespace(regions=regions, names=getattr(places, "names", None))
