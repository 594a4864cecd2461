"""A participant's patterns on disk, as float32 with a row per voxel, read a chunk of columns at a time."""

import hashlib
import json
from collections.abc import Iterable
from copy import copy
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

from nipype_rsa.core.errors import count
from nipype_rsa.core.labels import in_order_seen
from nipype_rsa.io.files import digest, reading
from nipype_rsa.io.grids import open_grid

#: Maps are written in groups of about this size, as memory allows no more.
GROUP_BYTES = 2**27


def write_store(
    path: Path, maps: Iterable[np.ndarray], order: np.ndarray, trials: pd.DataFrame, mask: np.ndarray, reference: Path
) -> "PatternStore":
    """``maps`` are (n_masked, k) blocks, and trial ``i`` is map ``order[i]``. ``reference`` has their grid."""
    with h5py.File(path, "w", locking=False) as file:
        file["mask"], file["order"], file.attrs["reference"] = mask, order, str(reference)
        file["trials"] = json.dumps(trials.to_dict("list"))
        groups, waiting, content = file.create_group("maps", track_order=True), [], hashlib.sha256()
        for block in maps:
            if "fingerprint" not in file.attrs:
                file.attrs["fingerprint"] = hashlib.sha256(block[:, 0].tobytes()).hexdigest()[:16]
            # Without the last bits, in which two machines may differ.
            content.update((np.ascontiguousarray(block.T, dtype=np.float32).view(np.uint32) >> 12).data)
            waiting.append(block)
            if sum(part.nbytes for part in waiting) >= GROUP_BYTES:
                groups[str(len(groups))], waiting = np.hstack(waiting, dtype=np.float32), []
        if waiting:
            groups[str(len(groups))] = np.hstack(waiting, dtype=np.float32)
        file.attrs["content"] = content.hexdigest()
    return PatternStore(path)


class PatternStore:
    """Stands for a (n_trials, n_voxels) array."""

    def __init__(self, path: str | Path) -> None:
        self.path = path
        with reading(path), h5py.File(path, "r", locking=False) as file:
            self.mask, self._order = file["mask"][:], file["order"][:]
            #: The first of the images that it was gathered from.
            self.reference = Path(file.attrs["reference"])
            self.grid = open_grid(self.reference)
            self.trials = pd.DataFrame(json.loads(file["trials"][()]), dtype=object)
            #: The same for all analyses of these maps, and for no other participant's.
            self.fingerprint = file.attrs["fingerprint"]
            self._content = file.attrs["content"]
            self._groups = [(group.id.get_offset(), group.shape) for group in file["maps"].values()]
        self._runs = in_order_seen(self.trials["run"]).rows()
        #: The stored row of each voxel in the mask.
        self._voxels = np.arange(np.count_nonzero(self.mask))
        self._n_rows = len(self.trials)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self._order), len(self._voxels)

    @property
    def content(self) -> str:
        """A digest of all the values, which tells whether two analyses had the same data."""
        return digest(self._content, self._order.tobytes(), self._voxels.tobytes())

    def within(self, mask: np.ndarray) -> "PatternStore":
        """A view of the voxels that are in this mask too."""
        view = copy(self)
        view.mask, view._voxels = self.mask & mask, self._voxels[mask[self.mask]]
        return view

    def warnings(self) -> list[str]:
        n_left_out = self._n_rows - len(self.trials)
        return [f"Left out {count(n_left_out, 'map')} with no stimulus."] if n_left_out else []

    def some_trials(self, rows: np.ndarray) -> "PatternStore":
        """A view of these trials, which reads only the groups that hold them."""
        view, order = copy(self), self._order[rows]
        ends = np.cumsum([shape[1] for _, shape in self._groups])
        first, last = np.searchsorted(ends, [order.min(), order.max()], side="right")
        view._groups, view._order = self._groups[first : last + 1], order - (ends[first - 1] if first else 0)
        view.trials = self.trials.iloc[rows]
        view._runs = in_order_seen(view.trials["run"]).rows()
        return view

    def read_columns(self, columns: np.ndarray) -> np.ndarray:
        # HDF5's own selection is slow for scattered rows. Each map is dropped at once, so it holds no memory.
        voxels = self._voxels[columns]
        parts = [np.memmap(self.path, np.float32, "r", offset, shape)[voxels] for offset, shape in self._groups]
        values = np.hstack(parts).take(self._order, axis=1)
        # Other tools fill with zeros what a run did not cover. That is no measurement.
        for trials in self._runs:
            if (suspects := np.flatnonzero(values[:, trials[0]] == 0)).size:
                values[suspects[~values[np.ix_(suspects, trials)].any(axis=1)]] = np.nan
        return values
