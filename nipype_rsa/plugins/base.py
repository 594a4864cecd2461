"""What all our plugins mend: no failure goes unreported, and an interrupt stops the work."""

import gc
import re
import signal
import sys
import threading
from _thread import interrupt_main
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from traceback import format_exc
from typing import Any, NamedTuple

from nipype.pipeline.plugins.base import DistributedPluginBase

from nipype_rsa.core.errors import OUT_OF_MEMORY


class Failure(NamedTuple):
    node: Any
    traceback: str
    crash_file: str | None

    @property
    def cause(self) -> str:
        """The exception's own message. Nipype hands it over only as the text of a traceback."""
        raised = re.findall(r"^\s*((?:\w+\.)*\w*(?:Error|Exception)): (.+)$", self.traceback, re.MULTILINE)
        if bad_input := [message for kind, message in raised if kind.endswith("InputError")]:
            return bad_input[-1]
        if full_disk := re.search(r"No space left on device|Disk quota exceeded|File too large", self.traceback):
            cause = f"{full_disk[0]}, in the work or output directory"
        elif re.search(r"MemoryError\b|Cannot allocate memory", self.traceback):
            cause = OUT_OF_MEMORY
        elif own := [": ".join(error) for error in raised if "NodeExecution" not in error[0]]:
            cause = own[-1].removeprefix("RuntimeError: ")
        else:
            cause = self.traceback.strip().splitlines()[-1]
        step = ".".join(self.node.fullname.split(".")[2:]) or self.node.name
        return f"{step} failed: {cause} (see {self.crash_file})" if self.crash_file else f"{step} failed: {cause}"


def failed(message: str) -> dict[str, Any]:
    """The result of a node that left no traceback of its own."""
    return {"result": None, "traceback": [f"RuntimeError: {message}\n"]}


def run_node(node: Any, updatehash: bool) -> dict[str, Any]:
    """Its outputs stay in its folder, so only a failure needs to come back."""
    try:
        node.run(updatehash=updatehash)
    except Exception:
        return {"result": None, "traceback": [format_exc()]}
    return {"result": None, "traceback": None}


def outcome_file(node_file: Path) -> Path:
    """Empty for success, else the traceback. Each batch job has its own, so an old result is never taken for new."""
    return node_file.with_suffix(".outcome")


class Mended(DistributedPluginBase):
    """After a run, ``failures`` lists the nodes that failed.

    A ``wait_callback`` in ``plugin_args`` is called again and again while nodes are unfinished, with `activity`.
    """

    _signal: int | None = None

    def run(self, graph: Any, config: Any, updatehash: bool = False) -> None:
        self.failures: list[Failure] = []
        # Each look costs time in proportion to the graph.
        config["execution"]["poll_sleep_duration"] = 0.02 + 5e-5 * len(graph)
        # Nipype collects garbage at every step, which takes 0.1 s unless imported modules are set aside.
        gc.freeze()
        try:
            with self._catching_signals():
                super().run(graph, config, updatehash)
        except Exception:
            if not self._signal:
                raise
        finally:
            self.stop_work()
            gc.unfreeze()
        self._stop_if_signalled()
        if self.failures:
            raise RuntimeError(self.failures[0].traceback)

    def stop_work(self) -> None:
        """End whatever is still queued or running."""

    def activity(self) -> str:
        """What the unfinished nodes are doing, if there is more to say than that they run."""
        return ""

    def _result_of(self, taskid: int) -> dict[str, Any] | None:
        """None until the task has ended."""
        raise NotImplementedError

    def _get_result(self, taskid: int) -> dict[str, Any] | None:
        if callback := self.plugin_args.get("wait_callback"):
            callback(self.activity())
        return self._result_of(taskid)

    def _report_crash(self, node: Any, result: dict[str, Any]) -> str | None:
        # A node that runs in this process swallows the interrupt, and looks as if it had failed.
        self._stop_if_signalled()
        traceback = "".join(result["traceback"])
        try:
            crash_file = super()._report_crash(node, result | {"traceback": [traceback]})
        except OSError:
            crash_file = None
        self.failures.append(Failure(node, traceback, crash_file))
        return crash_file

    def _send_procs_to_workers(self, updatehash: bool = False, graph: Any = None) -> None:
        self._stop_if_signalled()
        super()._send_procs_to_workers(updatehash=updatehash, graph=graph)

    def _stop_if_signalled(self) -> None:
        if self._signal:
            raise KeyboardInterrupt if self._signal == signal.SIGINT else SystemExit(128 + self._signal)

    @contextmanager
    def _catching_signals(self) -> Iterator[None]:
        def handle(number: int, _: Any) -> None:
            self._signal = number
            self._stop_if_signalled()

        def raise_again(unraisable: Any) -> None:
            """Python prints and drops what a destructor raises, and an interrupt can land in one."""
            if self._signal and issubclass(unraisable.exc_type, KeyboardInterrupt | SystemExit):
                stack.callback((timer := threading.Timer(0.05, interrupt_main, [self._signal])).cancel)
                timer.start()
            else:
                usual_hook(unraisable)

        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                usual_hook, sys.unraisablehook = sys.unraisablehook, raise_again
                stack.callback(setattr, sys, "unraisablehook", usual_hook)
                for number in (signal.SIGINT, signal.SIGTERM):
                    stack.callback(signal.signal, number, signal.signal(number, handle))
            yield
