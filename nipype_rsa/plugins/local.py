"""Running on this machine."""

import multiprocessing
import os
import signal
import sys
import threading
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from nipype.pipeline.plugins import multiproc

from nipype_rsa.plugins.base import Mended, failed, run_node
from nipype_rsa.plugins.resources import cpu_budget, memory_budget_gb

# From Python 3.14 the default is forkserver, under which each worker repeats all imports, and the user's script too.
_START_METHOD = "fork" if sys.platform == "linux" else None


class MultiProcPlugin(Mended, multiproc.MultiProcPlugin):
    """A killed worker fails its own node, where Nipype would wait for ever, and no other.

    The default budget respects cgroups, CPU affinity and a SLURM allocation. A node that asks for more runs alone.
    """

    def __init__(self, plugin_args: dict[str, Any] | None = None) -> None:
        budget = {"n_procs": cpu_budget(), "memory_gb": memory_budget_gb(), "raise_insufficient": False}
        super().__init__(budget | (plugin_args or {}))
        # Each worker has a pool to itself, as one death breaks a whole pool.
        self._idle: list[ProcessPoolExecutor] = []
        self._busy: dict[int, tuple[ProcessPoolExecutor, Future[dict[str, Any]]]] = {}

    def stop_work(self) -> None:
        for pool in (*self._idle, *(pool for pool, _ in self._busy.values())):
            for process in list((pool._processes or {}).values()):
                process.kill()
            pool.shutdown()
        self._idle, self._busy = [], {}

    def _submit_job(self, node: Any, updatehash: bool = False) -> int:
        context = multiprocessing.get_context(self.plugin_args.get("mp_context", _START_METHOD))
        pool = self._idle.pop() if self._idle else ProcessPoolExecutor(1, context, _start_worker, (self._cwd,))
        try:
            future = pool.submit(run_node, node, updatehash)
        except BrokenProcessPool:
            return self._submit_job(node, updatehash)
        self._taskid += 1
        self._busy[self._taskid] = pool, future
        return self._taskid

    def _result_of(self, taskid: int) -> dict[str, Any] | None:
        future = self._busy[taskid][1]
        if not future.done():
            return None
        if isinstance(error := future.exception(), BrokenProcessPool):
            return failed(
                "its worker process was killed, most often for lack of memory. Try a lower --mem-mb or --nprocs"
            )
        return failed(repr(error)) if error else future.result()

    def _clear_task(self, taskid: int) -> None:
        self._idle.append(self._busy.pop(taskid)[0])


class LinearPlugin(Mended):
    """One node at a time, in this process."""

    def __init__(self, plugin_args: dict[str, Any] | None = None) -> None:
        super().__init__((plugin_args or {}) | {"max_jobs": 1})

    def _submit_job(self, node: Any, updatehash: bool = False) -> int:
        self._outcome = run_node(node, updatehash)
        return 1

    def _result_of(self, taskid: int) -> dict[str, Any]:
        return self._outcome

    def _clear_task(self, taskid: int) -> None:
        pass


def _start_worker(folder: str) -> None:
    multiproc.process_initializer(folder)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_main_process, daemon=True).start()


def _end_with_main_process() -> None:
    """An orphaned worker would go on writing into the work directory under the next run."""
    if main_process := multiprocessing.parent_process():
        main_process.join()
        os._exit(1)
