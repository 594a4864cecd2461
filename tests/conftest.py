import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

from nipype_rsa.cli.main import main
from nipype_rsa.io.example import write_example
from tests.studies import flags


def pytest_configure(config):
    """Compile the default model's kernels once, first.

    Processes that each compile their own may order sums differently, and some tests compare their files byte for byte.
    """
    if not hasattr(config, "workerinput"):
        with tempfile.TemporaryDirectory() as folder:
            study = write_example(Path(folder, "study"), n_participants=1)
            choices = flags(study, "--n-permutations", "2", "--plugin", "Linear")
            command = [sys.executable, "-m", "nipype_rsa", study, f"{folder}/out", "participant", *choices]
            subprocess.run(command, capture_output=True, check=False)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def real_data():
    """Real studies, under other people's licences, which a plain clone lacks."""
    if not (folder := os.environ.get("NIPYPE_RSA_TEST_DATA")):
        pytest.skip("NIPYPE_RSA_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def example(tmp_path_factory):
    """Three participants of the example study. Tests that change it take `study`."""
    return write_example(tmp_path_factory.mktemp("example") / "pictures", n_participants=3)


@pytest.fixture
def study(example, tmp_path):
    return Path(shutil.copytree(example, tmp_path / "pictures"))


@pytest.fixture
def app(capsys):
    """Run the command in this process, and return its status with all that it printed."""

    def run(bids_dir, output_dir, *flags, level="participant", status=0):
        capsys.readouterr()
        found = main([bids_dir, output_dir, level, "--plugin", "Linear", *flags])
        printed = "".join(capsys.readouterr())
        assert found == status, printed
        assert "Traceback" not in printed
        return printed

    return run


@pytest.fixture
def no_reports(monkeypatch):
    """Reports take most of the time of a small analysis."""
    monkeypatch.setattr("nipype_rsa.reports.pages.participant_report", lambda *_: "")
    monkeypatch.setattr("nipype_rsa.reports.pages.group_report", lambda *_: "")


@pytest.fixture(scope="session")
def slurm():
    if not os.environ.get("NIPYPE_RSA_TEST_SLURM"):
        pytest.skip("NIPYPE_RSA_TEST_SLURM is not set; see CONTRIBUTING.md")
