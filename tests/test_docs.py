"""Every command and code block of the README and the manual runs, unless a comment above it says what it needs.

The README's set-up commands are run by .ci/run.
"""

import doctest
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nilearn.datasets import load_fsaverage

import nipype_rsa as nr
from nipype_rsa.cli.main import main
from nipype_rsa.core.limits import LIMITS
from tests.cli.test_kinds_of_study import write_meshes, write_surface_runs
from tests.studies import ATLAS, SEMANTIC, edit_table, the

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"(?<!-->\n)^```(bash|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
ON_SLURM = re.compile(r"^<!-- needs: a SLURM cluster -->\n```bash\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if BLOCK.search(path.read_text())]


@pytest.fixture
def users_folder(example, tmp_path, monkeypatch):
    """The files that the pages mention."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(example, "study")
    rest = pd.DataFrame({"onset": ["0", "1"], "duration": "1", "trial_type": ["rest", "catch"]})
    edit_table(next(Path("study/sub-03/func").glob("*_events.tsv")), lambda events: pd.concat([rest, events]))
    shutil.copy(example / ATLAS, "dseg.nii.gz")
    features = pd.read_csv(shutil.copy(example / SEMANTIC, "clip.tsv"), sep="\t", index_col=0)
    nr.model_rdm(features).to_csv("shape.tsv", sep="\t")
    samples = pd.MultiIndex.from_product([range(1, 5), range(0, 120, 6)], names=["run", "time"])
    features.set_axis(samples).to_csv("film.tsv", sep="\t")


def write_surface_study(rng):
    study = Path(shutil.copytree("study", "surface-study", ignore=shutil.ignore_patterns("sub-0[23]*")))
    sphere = load_fsaverage("fsaverage5")["sphere"].parts["left"].coordinates
    patch = (sphere[:, 2] > 90).astype(np.int32)
    write_surface_runs(
        study, lambda _: np.tile(patch, 2)[:, None].astype(np.float32) * (100 + rng.random((20484, 64), np.float32))
    )
    write_meshes(Path(), "midthickness")
    for side in ("lh", "rh"):
        nib.freesurfer.write_annot(
            f"{side}.lobes.annot", patch, np.array([[1, 1, 1, 0], [9, 9, 9, 0]]), ["unknown", "top"]
        )


def run_command(line, monkeypatch):
    program, *words = (
        found
        for word in shlex.split(line)
        for found in (sorted(map(str, Path().glob(word))) if "*" in word else [word])
    )
    if program == "nipype-rsa":
        assert main(words) == 0, line
    else:
        assert (program, words[0]) == ("python", "-m")
        monkeypatch.setattr(sys, "argv", words[1:])
        runpy.run_module(words[1], run_name="__main__")


@pytest.mark.usefixtures("users_folder", "no_reports")
@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_page(page, monkeypatch, rng):
    if page.name == "surfaces.md":
        write_surface_study(rng)
    variables = {}
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(code, variables)
        else:
            for line in code.replace("\\\n", " ").splitlines():
                run_command(line, monkeypatch)
    if page.name == "tutorial.md":
        in_python = runpy.run_path(str(ROOT / "docs/tutorial.py"))["group"].scores
        by_command = nr.load_result(the(Path("results/group"), "*model-semantic_metrics.tsv")).scores
        pd.testing.assert_frame_equal(in_python, by_command, check_dtype=False, atol=1e-9)


@pytest.mark.parametrize("name", [name for name in nr.__all__ if ">>>" in (getattr(nr, name).__doc__ or "")])
def test_the_examples_in_docstrings(name):
    runner, known = doctest.DocTestRunner(), {"np": np, "pd": pd} | {name: getattr(nr, name) for name in nr.__all__}
    for example in doctest.DocTestFinder(recurse=False).find(known[name], name, globs=known):
        runner.run(example)
    assert runner.tries and not runner.failures


@pytest.mark.usefixtures("slurm", "users_folder")
@pytest.mark.parametrize("code", ON_SLURM.findall((ROOT / "docs/clusters.md").read_text()), ids=["array", "plugin"])
def test_on_a_cluster(code, monkeypatch):
    Path("workflows").symlink_to(ROOT / "workflows")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    subprocess.run(["bash", "-ec", code.replace("sbatch ", "sbatch --wait ")], check=True)
    assert "Feature RSA of clip" in Path("out/sub-01.html").read_text()


def test_limits_are_stated():
    page = (ROOT / "docs/inputs.md").read_text().lower()
    assert all(f"| {what} | {limit:,} |".lower() in page for what, limit in LIMITS.items())
