"""Real processes and a real cluster. Each fault ends promptly with its cause, and the same command then finishes."""

import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from nipype_rsa.cli.main import main
from nipype_rsa.io.derivatives.hdf5 import load_null
from nipype_rsa.plugins import resources
from nipype_rsa.workflows import sizing
from tests.studies import ONE, contents, flags, nodes_run, table

SLOW = (*ONE, "--n-permutations", "600")
FIT = "fit_semantic_atlas_lobes_wf/analyse"


def start(study, out, *more, **options):
    command = [sys.executable, "-m", "nipype_rsa", study, out, "participant", *flags(study, *more)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)


def finish(process, status):
    printed = process.communicate(timeout=120)[0]
    assert process.returncode == status and "Traceback" not in printed, printed
    return printed


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def running(out, node):
    return list(out.glob(f".work/*/*/{node}/*_unfinished.json"))


def workers(process):
    return [
        int(pid) for path in Path(f"/proc/{process.pid}/task").glob("*/children") for pid in path.read_text().split()
    ]


def alive(pid):
    return Path(f"/proc/{pid}/cwd").exists()


@pytest.fixture(scope="module")
def undisturbed(example, tmp_path_factory):
    out = tmp_path_factory.mktemp("undisturbed")
    assert main([example, out, "participant", "--plugin", "Linear", *flags(example, *SLOW)]) == 0
    return out


@pytest.fixture
def recovers(example, undisturbed, app, no_reports):
    def check(out):
        finished = {
            name: time
            for name, time in nodes_run(out).items()
            if list(out.glob(f".work/*/*/{name}/_0x*[0-9a-f].json")) and not running(out, name)
        }
        finished.pop(FIT, None)
        app(example, out, *flags(example, *SLOW))
        assert derivatives(out) == derivatives(undisturbed)
        assert finished.items() <= nodes_run(out).items()

    return check


def derivatives(out):
    return {
        name: data for name, data in contents(out).items() if name.startswith("sub-") and not name.endswith(".partial")
    }


linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@linux
def test_a_killed_worker(example, tmp_path, recovers):
    def is_fitting(pid):
        # A worker may end between being listed and being looked at.
        with suppress(FileNotFoundError):
            return str(Path(f"/proc/{pid}/cwd").resolve()).endswith(FIT)

    process = start(example, tmp_path, *SLOW, "--nprocs", "2")
    os.kill(wait_for(lambda: list(filter(is_fitting, workers(process))))[0], signal.SIGKILL)
    printed = finish(process, 1)
    assert "sub-01" in printed and "worker process was killed" in printed
    assert "Part of the analysis failed" in (tmp_path / "sub-01.html").read_text()
    recovers(tmp_path)


@linux
@pytest.mark.parametrize(
    ("number", "node", "plugin"),
    [
        (signal.SIGKILL, "estimate_run_02", "MultiProc"),
        (signal.SIGKILL, FIT, "MultiProc"),
        (signal.SIGINT, FIT, "MultiProc"),
        (signal.SIGTERM, FIT, "MultiProc"),
        (signal.SIGINT, FIT, "Linear"),
    ],
)
def test_the_main_process_is_stopped(example, tmp_path, recovers, number, node, plugin):
    process = start(example, tmp_path, *SLOW, "--plugin", plugin)
    wait_for(lambda: list(tmp_path.glob(f".work/*/*/{node}")))
    children = workers(process)
    process.send_signal(number)
    finish(process, -number if number == signal.SIGKILL else 128 + number)
    wait_for(lambda: not any(map(alive, children)))
    assert not list(tmp_path.glob("sub-01/func/*metrics.tsv"))
    recovers(tmp_path)


@linux
def test_workers_of_a_fork_server_end_with_the_main_process(example, tmp_path):
    (tmp_path / "plugin.yml").write_text("plugin_args: {mp_context: forkserver}")
    process = start(example, tmp_path / "out", *SLOW, "--use-plugin", tmp_path / "plugin.yml")
    wait_for(lambda: list(tmp_path.glob("out/.work/*/*/estimate_run_02")))
    process.kill()
    # This returns only once every process that holds the output has ended.
    assert process.communicate(timeout=30) and process.returncode == -signal.SIGKILL


def test_a_crash_while_publishing_leaves_no_mix(app, example, tmp_path, monkeypatch, no_reports):
    app(example, tmp_path, *flags(example, *ONE))
    old, replace, n_renamed = derivatives(tmp_path), Path.replace, iter(range(100))

    def crash_midway(path, target):
        if path.suffix == ".partial" and next(n_renamed) == 3:
            raise OSError("the disk is gone")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", crash_midway)
    app(example, tmp_path, *flags(example, *ONE, "--method", "pca", "--alignment-draws", "99"), status=1)
    left = {name: data for name, data in derivatives(tmp_path).items() if "semantic" in name}
    assert len(left) == 3 and not left.items() & old.items()


def test_a_full_disk(example, tmp_path, recovers):
    process = start(
        example, tmp_path, *SLOW, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (120_000,) * 2)
    )
    assert "File too large" in finish(process, 1)
    assert not list(tmp_path.rglob("*.partial"))
    recovers(tmp_path)


def test_simultaneous_calls_give_the_files_of_one(app, example, tmp_path, no_reports):
    processes = [start(example, tmp_path / "four", "--participant-label", label) for label in ("01", "02", "03", "01")]
    app(example, tmp_path / "one", *flags(example))
    for process in processes:
        finish(process, 0)
    assert contents(tmp_path / "four") == contents(tmp_path / "one")


def test_budgets_respect_cgroups_and_allocations(tmp_path, monkeypatch):
    monkeypatch.setattr(resources, "available_cpus", lambda: 64)
    for name in [name for name in os.environ if name.startswith("SLURM_") and name != "SLURM_CONF"]:
        monkeypatch.delenv(name)
    (tmp_path / "cpu.max").write_text("800000 100000\n")
    (tmp_path / "memory.max").write_text(f"{2**30}\n")
    assert (resources.cpu_budget(tmp_path), resources.memory_budget_gb(tmp_path)) == (8, 0.9)
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "2")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "256")
    assert (resources.cpu_budget(tmp_path), resources.memory_budget_gb(tmp_path)) == (2, 0.45)


def queue(comment):
    """The jobs of one test: ID, state, CPUs and memory."""
    listed = subprocess.run(
        ["squeue", "-h", "--format=%k %A %T %C %m"], capture_output=True, text=True, check=True
    ).stdout
    return [line.split()[1:] for line in listed.splitlines() if line.split()[0] == comment]


@pytest.mark.usefixtures("slurm")
def test_all_plugins_give_the_same_numbers(app, example, tmp_path, no_reports, monkeypatch):
    monkeypatch.setattr("nipype_rsa.workflows.sizing._LOCAL_SECONDS", 2)
    more = *ONE, "--searchlight", "6", "--n-permutations", "59"
    folders = [tmp_path / name for name in ("Linear", "MultiProc", "SLURM; it's 100% $(quoted)")]
    (tmp_path / "plugin.yml").write_text("plugin: SLURM\nplugin_args: {sbatch_args: '--time=5', max_jobs: 2}\n")
    app(example, folders[0], *flags(example, *more))
    app(example, folders[1], *flags(example, *more, "--plugin", "MultiProc"))
    assert (
        main([example, folders[2], "participant", *flags(example, *more, "--use-plugin", tmp_path / "plugin.yml")]) == 0
    )
    assert len(list(folders[2].rglob("batch/*.sh"))) == 2 and list(folders[0].rglob("part2"))
    for folder in folders[1:]:
        assert contents(folder).keys() == contents(folders[0]).keys()
        for name in contents(folder):
            if name.endswith(".tsv"):
                pd.testing.assert_frame_equal(table(folder / name), table(folders[0] / name), rtol=1e-10)
            elif name.endswith(".nii.gz"):
                np.testing.assert_allclose(
                    *(nib.load(own / name).get_fdata() for own in (folder, folders[0])), rtol=1e-6
                )


@pytest.mark.usefixtures("slurm")
@pytest.mark.parametrize("state", ["PENDING", "RUNNING"])
def test_a_cancelled_job_never_passes_on_an_old_result(app, example, tmp_path, recovers, state):
    app(example, tmp_path, *flags(example, *ONE))
    arguments = f"--sbatch-args=--comment={state}" + " --begin=now+600" * (state == "PENDING")
    process = start(example, tmp_path, *SLOW, "--plugin", "SLURM", arguments)
    job, _, n_cpus, memory = wait_for(lambda: [row for row in queue(state) if row[1] == state])[0]
    assert n_cpus == "1" and 1 < int(memory.removesuffix("M")) / 1024 / sizing.Size().memory_gb < 1.1
    wait_for(lambda: state == "PENDING" or running(tmp_path, FIT))
    subprocess.run(["scancel", job], check=True)
    assert f"SLURM job {job} ended without a result: CANCELLED" in finish(process, 1)
    assert [list(load_null(path)) for path in tmp_path.glob("sub-01/func/*null*.h5")] == [["alignment"]]
    recovers(tmp_path)


@pytest.mark.usefixtures("slurm")
def test_a_bad_partition_shows_slurms_message(app, example, tmp_path, recovers):
    printed = app(
        example, tmp_path, *flags(example, *SLOW, "--plugin", "SLURM", "--sbatch-args=--partition=nowhere"), status=1
    )
    assert "invalid partition specified: nowhere" in printed
    recovers(tmp_path)


@pytest.mark.usefixtures("slurm")
def test_queued_jobs_are_shown_and_terminating_cancels_them(example, tmp_path):
    process = start(example, tmp_path, "--plugin", "SLURM", "--sbatch-args=--comment=held --begin=now+600")
    wait_for(lambda: len(queue("held")) == 3)
    wait_for(lambda: b"SLURM jobs: 3 pending" in os.read(process.stdout.fileno(), 4096))
    process.terminate()
    finish(process, 143)
    assert queue("held") == []
