"""A participant's patterns with a row per voxel, in memory or in a working file, read a chunk of columns at a time."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
import pandas as pd

from nipype_rsa.core.labels import in_order_seen
from nipype_rsa.io.files import digest, reading
from nipype_rsa.io.images.grids import Grid
from nipype_rsa.io.images.opening import open_grid

#: Maps are kept in groups of about this size, as memory allows no more.
GROUP_BYTES = 2**27


@dataclass(frozen=True, eq=False)
class PatternStore:
    """Stands for a (n_trials, n_voxels) array."""

    grid: Grid
    mask: np.ndarray
    trials: pd.DataFrame
    #: Each is (n_stored_voxels, n_maps). Trial ``i`` is map ``order[i]``, and column ``j`` is row ``voxels[j]``.
    groups: list[Any]
    order: np.ndarray
    voxels: np.ndarray
    #: Digests of the first map, which tells participants apart, and of all maps.
    first_map: str
    all_maps: str

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.order), len(self.voxels)

    def digests(self) -> dict[str, str]:
        """For a sidecar: whose patterns these are, and whether two analyses had the very same."""
        everything = digest(self.all_maps, self.order.tobytes(), self.voxels.tobytes())
        return {"Patterns": self.first_map, "Estimates": everything}

    def within(self, mask: np.ndarray) -> "PatternStore":
        """A view of the voxels that are in this mask too."""
        return replace(self, mask=self.mask & mask, voxels=self.voxels[mask[self.mask]])

    def some_trials(self, rows: np.ndarray) -> "PatternStore":
        """A view of these trials, which reads only the groups that hold them."""
        order = self.order[rows]
        starts = np.cumsum([0, *(group.shape[1] for group in self.groups)])
        first, last = np.searchsorted(starts, [order.min(), order.max()], side="right") - 1
        groups = self.groups[first : last + 1]
        return replace(self, trials=self.trials.iloc[rows], groups=groups, order=order - starts[first])

    def read_columns(self, columns: np.ndarray) -> np.ndarray:
        voxels = self.voxels[columns]
        values = np.hstack([group[voxels] for group in self.groups]).take(self.order, axis=1)
        # Other tools fill with zeros what a run did not cover. That is no measurement.
        for trials in self._runs:
            suspects = np.flatnonzero(values[:, trials[0]] == 0)
            is_blank = ~values[np.ix_(suspects, trials)].any(axis=1)
            values[suspects[is_blank]] = np.nan
        return values

    def empty_trials(self) -> np.ndarray:
        """The places of those whose maps are NaN, by a sample of the voxels."""
        sample = np.unique(np.linspace(0, len(self.voxels) - 1, 1000).astype(np.int64))
        return np.flatnonzero(np.isnan(self.read_columns(sample)).all(axis=0))

    @cached_property
    def _runs(self) -> list[np.ndarray]:
        return in_order_seen(self.trials["run"]).rows()


def hold_patterns(
    maps: Iterable[np.ndarray], order: np.ndarray, trials: pd.DataFrame, grid: Grid, mask: np.ndarray
) -> PatternStore:
    """In memory. ``maps`` are (n_masked, k) blocks, and trial ``i`` is map ``order[i]``."""
    grouping = _Grouping()
    groups = list(grouping.groups(maps))
    return PatternStore(grid, mask, trials, groups, order, np.arange(mask.sum()), *grouping.digests())


def write_patterns(
    path: Path, maps: Iterable[np.ndarray], order: np.ndarray, trials: pd.DataFrame, grid: Grid, mask: np.ndarray
) -> PatternStore:
    """The same in a working file, as float32."""
    grouping = _Grouping()
    with h5py.File(path, "w", locking=False) as file:
        file["mask"], file["order"], file.attrs["reference"] = mask, order, str(grid.source)
        file["trials"] = json.dumps(trials.to_dict("list"))
        stored = file.create_group("maps", track_order=True)
        for number, group in enumerate(grouping.groups(maps)):
            stored[str(number)] = group.astype(np.float32, copy=False)
        file.attrs["digests"] = grouping.digests()
    return open_patterns(path)


def open_patterns(path: Path) -> PatternStore:
    with reading(path), h5py.File(path, "r", locking=False) as file:
        mask, trials = file["mask"][:], pd.DataFrame(json.loads(file["trials"][()]), dtype=object)
        groups = [_GroupOnDisk(path, group.id.get_offset(), group.shape) for group in file["maps"].values()]
        grid, voxels = open_grid(file.attrs["reference"]), np.arange(mask.sum())
        return PatternStore(grid, mask, trials, groups, file["order"][:], voxels, *file.attrs["digests"])


class _GroupOnDisk(NamedTuple):
    path: Path
    offset: int
    shape: tuple[int, int]

    def __getitem__(self, voxels: Any) -> Any:
        # HDF5's own selection is slow for scattered rows. The memory map is dropped at once, so it holds no memory.
        return np.memmap(self.path, np.float32, "r", self.offset, self.shape)[voxels]


class _Grouping:
    """Joins blocks of maps into groups, and takes their digests on the way."""

    def __init__(self) -> None:
        self._first_map, self._all_maps = "", hashlib.sha256()

    def groups(self, maps: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        waiting = []
        for block in maps:
            self._first_map = self._first_map or hashlib.sha256(block[:, 0].tobytes()).hexdigest()[:16]
            # Without the last bits, in which two machines may differ.
            self._all_maps.update((np.ascontiguousarray(block.T, dtype=np.float32).view(np.uint32) >> 12).data)
            waiting.append(block)
            if sum(part.nbytes for part in waiting) >= GROUP_BYTES:
                yield _joined(waiting)
                waiting = []
        if waiting:
            yield _joined(waiting)

    def digests(self) -> tuple[str, str]:
        return self._first_map, self._all_maps.hexdigest()


def _joined(blocks: list[np.ndarray]) -> np.ndarray:
    group = np.empty((len(blocks[0]), sum(block.shape[1] for block in blocks)), blocks[0].dtype)
    return np.concatenate(blocks, axis=1, out=group)
