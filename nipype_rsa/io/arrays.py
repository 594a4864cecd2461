"""The formats of feature arrays. Each reader gives a file's variables by name, on disk where the format allows."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from nipype_rsa.core.errors import InputError


def _numpy(path: Path) -> dict[str, Any]:
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        return {"features": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except ValueError as error:
        if "pickle" not in str(error) and "objects" not in str(error):
            raise
        raise InputError("it holds pickled objects, which are never loaded; save IDs with dtype=str") from None


def _matlab(path: Path) -> dict[str, Any]:
    from scipy.io import loadmat

    if h5py.is_hdf5(path):
        raise InputError("MATLAB's -v7.3 format is not read; save it with -v7")
    return {name: value for name, value in loadmat(path).items() if not name.startswith("__")}


def _hdf5(path: Path) -> dict[str, Any]:
    return {name: item for name, item in h5py.File(path, "r", locking=False).items() if hasattr(item, "dtype")}


READERS: dict[str, Callable[[Path], dict[str, Any]]] = {
    ".npy": _numpy,
    ".npz": _numpy,
    ".mat": _matlab,
    ".h5": _hdf5,
    ".hdf5": _hdf5,
}
