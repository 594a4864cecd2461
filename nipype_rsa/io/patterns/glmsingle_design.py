"""GLMsingle's DESIGNINFO: the runs and conditions that it was given."""

import pickle
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from nipype_rsa.core.errors import InputError
from nipype_rsa.io.files import reading
from nipype_rsa.io.folders import is_there


class GivenRun(NamedTuple):
    """Each trial's condition number, and its onset to the nearest TR if the design matrix was saved."""

    conditions: np.ndarray
    onsets: np.ndarray | None


class GivenDesign(NamedTuple):
    path: Path
    runs: list[GivenRun]
    t_r: float


def read_design(folder: Path) -> GivenDesign | None:
    """None if the folder has none, as GLMsingle did not write one before 2023."""
    path = next(filter(is_there, (folder / "DESIGNINFO.mat", folder / "DESIGNINFO.npy")), None)
    if path is None:
        return None
    with reading(path):
        info = _from_matlab(path) if path.suffix == ".mat" else _from_python(path)
        sizes, conditions = (np.ravel(info[name]).astype(np.int64) for name in ("numtrialrun", "stimorder"))
        if sizes.sum() != len(conditions):
            raise InputError(f"its numtrialrun counts {sizes.sum()} trials, but its stimorder has {len(conditions)}")
        t_r = float(np.ravel(info.get("tr", 0))[0])
        onsets: list[np.ndarray | None] = [None] * len(sizes)
        if t_r and "design" in info:
            onsets = [t_r * np.flatnonzero(np.any(matrix, axis=1)) for matrix in info["design"]]
        by_run = np.split(conditions, np.cumsum(sizes)[:-1])
        return GivenDesign(path, [GivenRun(*run) for run in zip(by_run, onsets, strict=True)], t_r)


def _from_matlab(path: Path) -> dict[str, Any]:
    names = "numtrialrun", "stimorder", "tr"
    if not h5py.is_hdf5(path):
        from scipy.io import loadmat

        return loadmat(path, variable_names=names)
    with h5py.File(path, "r", locking=False) as file:
        info = {name: file[name][()] for name in names if name in file}
        cells = [file[reference] for reference in file["design"][()].ravel()] if "design" in file else []
        # A sparse matrix is a group, and not a dataset.
        if cells and all(isinstance(cell, h5py.Dataset) for cell in cells):
            info["design"] = [cell[()].T for cell in cells]
        return info


def _from_python(path: Path) -> dict[str, Any]:
    """The numbers in a pickle, without importing or calling anything that it names."""
    with path.open("rb") as file:
        np.lib.format.read_magic(file)
        np.lib.format.read_array_header_1_0(file)
        (saved,) = _InertUnpickler(file).load().state[-1]
    info = {name: _numbers(saved[name]) for name in ("numtrialrun", "stimorder", "tr") if name in saved}
    if "design" in saved and all(_is_array(matrix) for matrix in _items(saved["design"])):
        info["design"] = [_numbers(matrix) for matrix in _items(saved["design"])]
    return info


class _Record:
    """Stands for any class or function in a pickle, and only notes what it was given."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _InertUnpickler(pickle.Unpickler):
    def find_class(self, *_: str) -> type[_Record]:
        return _Record


def _is_array(value: Any) -> bool:
    return isinstance(value, _Record) and isinstance(value.state, tuple) and isinstance(value.state[-1], bytes)


def _items(value: Any) -> list[Any]:
    """Of a list, or of an array of objects."""
    return value.state[-1] if isinstance(value, _Record) else value


def _numbers(value: Any) -> Any:
    """Plain numbers, and NumPy's scalars and arrays from their bytes."""
    if isinstance(value, list):
        return [_numbers(item) for item in value]
    if not isinstance(value, _Record):
        return value
    if _is_array(value):
        _, shape, dtype, is_fortran, data = value.state
    else:
        (dtype, data), shape, is_fortran = value.arguments, (), False
    byte_order, kind = dtype.state[1], dtype.arguments[0]
    return np.frombuffer(data, byte_order + kind).reshape(shape, order="F" if is_fortran else "C")
