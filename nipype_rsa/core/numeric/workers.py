"""Running tasks on threads, with a progress bar."""

import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from nipype_rsa.core.errors import InputError

Task = TypeVar("Task")


def available_cpus() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Workers:
    """``n_jobs`` cores (-1 for all), whether long work shows a progress bar, and a folder for temporary files."""

    n_jobs: int = 1
    progress: bool = False
    scratch: Path | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.n_jobs, Integral) or not (self.n_jobs > 0 or self.n_jobs == -1):
            raise InputError(f"n_jobs must be a positive number, or -1 for all cores; got {self.n_jobs}")

    @property
    def n_cores(self) -> int:
        return available_cpus() if self.n_jobs == -1 else int(self.n_jobs)

    def run(self, function: Callable[[Task], None], tasks: Sequence[Task], label: str) -> None:
        """Call a function on each task. Cores that get no task of their own go to BLAS."""
        n_threads = max(1, min(self.n_cores, len(tasks)))
        done: Iterator[None] = map(function, tasks) if n_threads == 1 else _on_threads(function, tasks, n_threads)
        if self.progress and len(tasks) > 1:
            done = progress_bar(done, label, len(tasks))
        with blas_threads(self.n_cores // n_threads):
            for _ in done:
                pass


def progress_bar(steps: Iterable[Any] | None, label: str, total: int) -> Any:
    """A bar that shows once the work has taken two seconds, and writes seldom into a log."""
    # In a notebook without widgets, tqdm warns and then draws a text bar, which does as well.
    with warnings.catch_warnings(action="ignore"):
        from tqdm.auto import tqdm

    pause = 0.5 if sys.stderr.isatty() else 20
    layout = "{l_bar}{bar}| {n}/{total}, {elapsed} so far{postfix}"
    return tqdm(steps, desc=label, total=total, delay=2, mininterval=pause, miniters=0, leave=False, bar_format=layout)


def blas_threads(n_threads: int) -> AbstractContextManager[Any]:
    """Hold BLAS to this many threads."""
    return _thread_pools().limit(limits=n_threads, user_api="blas")


def _on_threads(function: Callable[[Task], None], tasks: Sequence[Task], n_threads: int) -> Iterator[None]:
    pool = ThreadPoolExecutor(n_threads)
    try:
        yield from pool.map(function, tasks)
    finally:
        pool.shutdown(cancel_futures=True)


@cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (kernels use SciPy's BLAS, which must be loaded to be found)

    return ThreadpoolController()
