"""The plugins under other people's workflows."""

import os
import shutil

import pytest
from nipype import Function, MapNode, Node, Workflow

from nipype_rsa.plugins import LinearPlugin, MultiProcPlugin, SLURMPlugin


def invert(x):
    return 1 / x


@pytest.fixture(params=[LinearPlugin, MultiProcPlugin, SLURMPlugin])
def plugin(request):
    if request.param is SLURMPlugin:
        request.getfixturevalue("slurm")
    return request.param()


@pytest.mark.parametrize("in_main_process", [False, True])
def test_a_failure_is_raised_after_the_other_nodes_finish(plugin, tmp_path, in_main_process):
    bad = Node(Function(function=invert), "bad", run_without_submitting=in_main_process)
    good = MapNode(Function(function=invert), "x", "good", mem_gb=0.5)
    bad.inputs.x, good.inputs.x = 0, [2, 4]
    workflow = Workflow("mixed", base_dir=tmp_path)
    workflow.config["execution"]["crashdump_dir"] = str(tmp_path)
    workflow.add_nodes([bad, good])
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        workflow.run(plugin)
    assert [failure.node.name for failure in plugin.failures] == ["bad"]
    good.base_dir = tmp_path
    assert good.result.outputs.out == [0.5, 0.25]


def interrupted_in_a_destructor(folder):
    import signal
    import time

    class Unlucky:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    Unlucky()
    for _ in range(500):
        time.sleep(0.01)
    (folder / "went on").touch()


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_an_interrupt_that_python_drops_still_stops_the_node(tmp_path):
    node, workflow = Node(Function(function=interrupted_in_a_destructor), "node"), Workflow("one", base_dir=tmp_path)
    node.inputs.folder = tmp_path
    workflow.add_nodes([node])
    with pytest.raises(KeyboardInterrupt):
        workflow.run(LinearPlugin())
    assert not (tmp_path / "went on").exists()


def wait_and_invert(x):
    import time

    time.sleep(3)
    return 1 / x


@pytest.mark.usefixtures("slurm")
def test_jobs_on_another_cluster_and_under_standing_filters(tmp_path, monkeypatch):
    # --clusters needs SLURM's database. These stand in for it: the jobs can be seen only on the cluster named far.
    scripts = {
        "sbatch": 'echo "$({real} "${{@/--clusters=far/--comment=far}}");far"',
        "squeue": 'if [[ $1 == --clusters=far ]]; then echo "CLUSTER: far"; {real} "${{@:2}}"; fi',
    }
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{script.format(real=shutil.which(name))}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("SQUEUE_NAMES", "another")
    node, workflow = Node(Function(function=wait_and_invert), "node"), Workflow("one", base_dir=tmp_path)
    node.inputs.x = 4
    workflow.config["execution"]["job_finished_timeout"] = 0.5
    workflow.add_nodes([node])
    (finished,) = workflow.run(SLURMPlugin({"sbatch_args": "--clusters=far", "poll_seconds": 0.2})).nodes
    assert finished.result.outputs.out == 0.25
