"""The recipes in workflows/, run as a user would run them."""

import os
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import nipype_rsa as nr
from nipype_rsa.io.stimuli.features import open_stimulus_table
from tests.studies import ATLAS, ONE, SEMANTIC, flags, scores, table, the

RECIPES = Path(__file__).parents[2] / "workflows"


def run(*command, cwd):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.usefixtures("no_reports")
def test_plain_workflow(app, example, tmp_path):
    app(example, tmp_path / "app", *flags(example, *ONE, "--n-permutations", "199"))
    func = tmp_path / "app/sub-01/func"
    maps = [image for path in sorted(func.glob("*betaseries.nii.gz")) for image in nib.four_to_three(nib.load(path))]
    names = [f"beta_{number:04d}.nii" for number in range(len(maps))]
    for image, name in zip(maps, names, strict=True):
        image.to_filename(tmp_path / name)
    trials = [table(path).assign(run=number) for number, path in enumerate(sorted(func.glob("*trials.tsv")))]
    pd.concat(trials).to_csv(tmp_path / "trials.tsv", sep="\t", index=False)
    run(
        sys.executable,
        RECIPES / "plain_workflow.py",
        "trials.tsv",
        example / ATLAS,
        example / SEMANTIC,
        "results",
        *names,
        cwd=tmp_path,
    )
    pd.testing.assert_frame_equal(table(tmp_path / "results/test/metrics.tsv"), scores(tmp_path / "app"), atol=1e-9)
    assert table(tmp_path / "results/fit/metrics.tsv")["ncomp"].between(1, 6).all()
    assert nr.load_rdms(the(tmp_path, "results/rdms/*.h5")).vectors.shape == (6, 80 * 79 // 2)


@pytest.mark.usefixtures("slurm")
def test_slurm_plugin(example, tmp_path):
    run(
        sys.executable,
        RECIPES / "slurm_plugin.py",
        example,
        "out",
        example / SEMANTIC,
        example / ATLAS,
        "--time=5",
        cwd=tmp_path,
    )
    assert scores(tmp_path / "out", "03", "features")["p_pattern_correlation"].min() == 1 / 200


@pytest.mark.usefixtures("slurm")
def test_slurm_array(example, tmp_path):
    run(
        "sbatch", "--wait", "--array=0,2", RECIPES / "slurm_array.sh", example, "out dir", *flags(example), cwd=tmp_path
    )
    assert sorted(path.name for path in (tmp_path / "out dir").glob("*.html")) == ["sub-01.html", "sub-03.html"]
    assert len(scores(tmp_path / "out dir", "03")) == 6


def test_embed_text(tmp_path):
    if not (python := os.environ.get("NIPYPE_RSA_TEST_EMBEDDING_PYTHON")):
        pytest.skip("NIPYPE_RSA_TEST_EMBEDDING_PYTHON is not set; see CONTRIBUTING.md")
    (tmp_path / "stimuli.tsv").write_text("word_id\ttext\n007\ta cat\n008\ta kitten\nNA\tincome tax\n")
    run(python, RECIPES / "embed_text.py", "stimuli.tsv", "features.tsv", cwd=tmp_path)
    source = open_stimulus_table(tmp_path / "features.tsv")
    similarity = np.corrcoef(source.features(["007", "008", "NA"]))
    assert source.id_name == "word_id" and len(source.columns) == 384 and similarity[0, 1] > similarity[0, 2] + 0.3
