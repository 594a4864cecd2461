"""Working through regions a chunk at a time, on threads, in bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from nipype_rsa.core.errors import InputError
from nipype_rsa.core.regions import Regions
from nipype_rsa.core.scaling import varies

Task = TypeVar("Task")
Result = TypeVar("Result")

#: With two voxels, every correlation is ±1.
MIN_VOXELS = 3
TOO_FEW_VOXELS = f"fewer than {MIN_VOXELS} usable voxels"


def as_patterns(patterns: Any, n_trials: int, regions: Regions | None) -> tuple[Any, Regions]:
    """Check (n_trials, n_columns) patterns against their regions, without reading them.

    Patterns are an array, or an object with ``shape`` and ``read_columns(columns)`` that stays on disk.
    """
    if not hasattr(patterns, "read_columns"):
        patterns = np.asarray(patterns)
        if patterns.dtype.kind not in "biuf":
            raise InputError(f"patterns must be real numbers; they are {patterns.dtype}")
    shape = patterns.shape
    if len(shape) != 2 or shape[0] != n_trials:
        hint = ". Transpose them?" if shape[1:] == (n_trials,) else ""
        raise InputError(f"patterns must be trials × voxels, with {n_trials} trials; their shape is {shape}{hint}")
    if regions is None:
        return patterns, Regions.whole(shape[1])
    if not isinstance(regions, Regions):
        raise InputError("regions must be a Regions, such as Regions.from_labels(labels) returns")
    if regions.n_columns != shape[1]:
        raise InputError(f"the regions are over {regions.n_columns} columns, but the patterns have {shape[1]}")
    return patterns, regions


@dataclass(frozen=True)
class Chunk:
    """The patterns of some regions, without the voxels and regions that cannot be used."""

    #: (n_voxels, n_trials), and the column of the patterns that each row is.
    values: np.ndarray
    voxels: np.ndarray
    #: The usable regions, over the rows of ``values``, and their positions among all regions.
    regions: Regions
    positions: np.ndarray
    #: The positions and usable sizes of all of the chunk's regions.
    all_positions: np.ndarray
    n_voxels: np.ndarray

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + self.regions.columns.nbytes


def load_chunk(patterns: Any, regions: Regions, positions: np.ndarray, must_vary: Sequence[np.ndarray]) -> Chunk:
    """Read the regions at these positions, dropping voxels that are not finite or are constant in a set of trials."""
    regions, voxels = regions.take(positions).compact()
    read = patterns.read_columns(voxels) if hasattr(patterns, "read_columns") else patterns.T[voxels]
    values = np.ascontiguousarray(read, dtype=np.float64)
    usable = np.isfinite(np.einsum("ij,ij->i", values, values))
    values[~usable] = 0
    for trials in must_vary:
        usable &= varies(values, trials)
    if not usable.all():
        regions = regions.only(usable)
    enough = np.flatnonzero(regions.sizes >= MIN_VOXELS)
    fitted = regions if len(enough) == len(regions) else regions.take(enough)
    return Chunk(values, voxels, fitted, positions[enough], positions, regions.sizes)


def available_cpus() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_tasks(
    function: Callable[[Task], Result], tasks: Sequence[Task], n_jobs: int, progress: str | None = None
) -> Iterator[Result]:
    """Apply a function in order on ``n_jobs`` cores (-1 for all). A named progress bar appears if it takes long."""
    if n_jobs == 0 or n_jobs < -1:
        raise InputError(f"n_jobs must be a positive number, or -1 for all cores; got {n_jobs}")
    n_jobs = available_cpus() if n_jobs == -1 else n_jobs
    n_workers = max(1, min(n_jobs, len(tasks)))
    results = map(function, tasks) if n_workers == 1 else _on_threads(function, tasks, n_workers)
    if progress and len(tasks) > 1:
        from tqdm.auto import tqdm

        results = tqdm(results, desc=progress, total=len(tasks), delay=2, leave=False, unit="step")
    with _thread_pools().limit(limits=n_jobs // n_workers, user_api="blas"):
        yield from results


def _on_threads(function: Callable[[Task], Result], tasks: Sequence[Task], n_workers: int) -> Iterator[Result]:
    # Submitting only a little ahead bounds the results in hand, and lets an interrupt end the work soon.
    pool = ThreadPoolExecutor(n_workers)
    pending: deque[Future[Result]] = deque()
    try:
        for task in tasks:
            pending.append(pool.submit(function, task))
            if len(pending) > 2 * n_workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


@cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (kernels use SciPy's BLAS, which must be loaded to be found)

    return ThreadpoolController()
