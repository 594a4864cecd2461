"""The formats of feature arrays. Each reader gives a file's variables by name, from their headers alone."""

import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from nipype_rsa.core.errors import InputError
from nipype_rsa.io.tables.extras import import_extra

_MATLAB_OBJECTS = "MATLAB's strings, tables and other objects are not read; save plain arrays, and IDs with cellstr"


@dataclass(frozen=True)
class Variable:
    """An array that has not been read. ``read`` takes ascending rows, or ``...`` for all."""

    shape: tuple[int, ...]
    read: Callable[[Any], np.ndarray]
    #: Whether reading any row takes the memory of all.
    is_read_whole: bool = False


def _read_whole(shape: Sequence[int], load: Callable[[], np.ndarray]) -> Variable:
    load_once = cache(load)
    return Variable(tuple(shape), lambda rows: load_once()[rows], is_read_whole=True)


def _numpy(path: Path) -> dict[str, Variable]:
    if path.suffix.lower() == ".npy":
        array = _without_pickles(partial(np.load, path, mmap_mode="r"))
        return {"features": Variable(array.shape, array.__getitem__)}
    variables = {}
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            with archive.open(name) as file:
                is_first_version = np.lib.format.read_magic(file) == (1, 0)
                header = (
                    np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
                )
                variables[name.removesuffix(".npy")] = _read_whole(header(file)[0], partial(_load_member, path, name))
    return variables


def _load_member(path: Path, name: str) -> np.ndarray:
    with np.load(path) as archive:
        return _without_pickles(lambda: archive[name])


def _without_pickles(load: Callable[[], np.ndarray]) -> np.ndarray:
    try:
        return load()
    except ValueError as error:
        if "pickle" not in str(error) and "objects" not in str(error):
            raise
        raise InputError("it holds pickled objects, which are never loaded; save IDs with dtype=str") from None


def _hdf5(path: Path) -> dict[str, Variable]:
    return {name: Variable(dataset.shape, dataset.__getitem__) for name, dataset in _datasets(path).items()}


def _datasets(path: Path) -> dict[str, h5py.Dataset]:
    return {name: item for name, item in h5py.File(path, "r", locking=False).items() if isinstance(item, h5py.Dataset)}


def _matlab(path: Path) -> dict[str, Variable]:
    from scipy.io import whosmat

    if h5py.is_hdf5(path):
        return {name: _matlab_dataset(dataset) for name, dataset in _datasets(path).items()}
    try:
        listed = whosmat(path)
    except TypeError:  # Objects have no shape.
        raise InputError(_MATLAB_OBJECTS) from None
    return {
        name: _read_whole(shape, partial(_load_matlab, path, name))
        for name, shape, _ in listed
        if not name.startswith("__")
    }


def _load_matlab(path: Path, name: str) -> np.ndarray:
    from scipy.io import loadmat
    from scipy.sparse import issparse

    array = loadmat(path, variable_names=[name])[name]
    return array.toarray() if issparse(array) else array


def _matlab_dataset(dataset: h5py.Dataset) -> Variable:
    """A variable of a -v7.3 file, which is HDF5 with the axes reversed."""
    shape, kind = dataset.shape[::-1], dataset.attrs.get("MATLAB_class")
    if kind == b"char":
        return _read_whole(shape[:1], partial(_matlab_values, dataset))
    if kind == b"cell" or "MATLAB_object_decode" in dataset.attrs:
        return _read_whole(shape, partial(_matlab_values, dataset))
    return Variable(shape, lambda rows: (dataset[...] if rows is ... else dataset[..., rows]).T)


def _matlab_values(dataset: h5py.Dataset) -> np.ndarray:
    """Text is stored as UTF-16 codes, and a cell as a reference to another dataset."""
    if "MATLAB_object_decode" in dataset.attrs:
        raise InputError(_MATLAB_OBJECTS)
    if dataset.attrs.get("MATLAB_empty"):
        return np.array([""])
    values, kind = dataset[...].T, dataset.attrs.get("MATLAB_class")
    if kind == b"char":
        return np.array([codes.astype("<u2").tobytes().decode("utf-16-le") for codes in values])
    if kind == b"cell":
        return np.array([_matlab_values(dataset.file[cell]).item() for cell in values.ravel()], dtype=object)
    return values


def _safetensors(path: Path) -> dict[str, Variable]:
    import_extra("ml_dtypes", "safetensors")  # Gives NumPy bfloat16.
    safetensors = import_extra("safetensors", "safetensors")
    try:
        file = safetensors.safe_open(path, framework="numpy")
    except safetensors.SafetensorError:
        raise InputError("it is not a whole safetensors file; it may be truncated or of another format") from None

    def load(name: str) -> np.ndarray:
        array = file.get_tensor(name)
        return array.astype(np.float32) if array.dtype.name == "bfloat16" else array

    names = file.keys()
    return {name: _read_whole(file.get_slice(name).get_shape(), partial(load, name)) for name in names}


READERS: dict[str, Callable[[Path], dict[str, Variable]]] = {
    ".npy": _numpy,
    ".npz": _numpy,
    ".mat": _matlab,
    ".h5": _hdf5,
    ".hdf5": _hdf5,
    ".safetensors": _safetensors,
}
