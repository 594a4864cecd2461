"""Working through regions a chunk at a time, on threads, in bounded memory."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from nipype_rsa.core.errors import InputError
from nipype_rsa.core.regions import Regions
from nipype_rsa.core.scaling import varies

Task = TypeVar("Task")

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


def read_columns(patterns: Any, columns: np.ndarray) -> np.ndarray:
    """A (len(columns), n_trials) copy in float64."""
    read = patterns.read_columns(columns) if hasattr(patterns, "read_columns") else patterns.T[columns]
    return np.ascontiguousarray(read, dtype=np.float64)


def load_chunk(patterns: Any, regions: Regions, positions: np.ndarray, must_vary: Sequence[np.ndarray]) -> Chunk:
    """Read the regions at these positions, dropping voxels that are not finite or are constant in a set of trials."""
    regions, voxels = regions.take(positions).compact()
    values = read_columns(patterns, voxels)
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


@dataclass(frozen=True)
class Workers:
    """``n_jobs`` cores (-1 for all), whether long work shows a progress bar, and a folder for temporary files."""

    n_jobs: int = 1
    progress: bool = False
    scratch: Path | None = None

    def __post_init__(self) -> None:
        if self.n_jobs == 0 or self.n_jobs < -1:
            raise InputError(f"n_jobs must be a positive number, or -1 for all cores; got {self.n_jobs}")

    @property
    def n_cores(self) -> int:
        return available_cpus() if self.n_jobs == -1 else self.n_jobs

    def run(self, function: Callable[[Task], None], tasks: Sequence[Task], label: str) -> None:
        """Call a function on each task. Cores that get no task of their own go to BLAS."""
        n_threads = max(1, min(self.n_cores, len(tasks)))
        done: Iterator[None] = map(function, tasks) if n_threads == 1 else _on_threads(function, tasks, n_threads)
        if self.progress and len(tasks) > 1:
            from tqdm.auto import tqdm

            pause = 0.5 if sys.stderr.isatty() else 5
            done = tqdm(done, desc=label, total=len(tasks), delay=2, mininterval=pause, leave=False, unit="step")
        with blas_threads(self.n_cores // n_threads):
            for _ in done:
                pass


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
