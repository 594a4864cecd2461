"""The plugins under other people's workflows."""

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
