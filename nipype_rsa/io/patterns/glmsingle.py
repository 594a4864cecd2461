"""Finding and reading GLMsingle's betas."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from nipype_rsa.core.errors import InputError
from nipype_rsa.io.files import reading
from nipype_rsa.io.folders import files_under
from nipype_rsa.io.images.grids import Grid
from nipype_rsa.io.images.volumes import VolumeGrid

GLMSINGLE_FORMATS = (".hdf5", ".mat", ".npy")
_GLMSINGLE_MODELS = ("TYPED_FITHRF_GLMDENOISE_RR", "TYPEC_FITHRF_GLMDENOISE", "TYPEB_FITHRF")


def find_glmsingle(folder: Path) -> dict[str | None, Path]:
    """The fullest model under a participant's folder, by session, or under None if one call took all sessions."""
    found: dict[str | None, Path] = {}
    files = list(files_under(folder))
    for name in (model + extension for model in _GLMSINGLE_MODELS for extension in GLMSINGLE_FORMATS):
        for path in (path for path in files if path.name == name):
            session = next((part[4:] for part in path.relative_to(folder).parts if part.startswith("ses-")), None)
            if found.setdefault(session, path).parent != path.parent:
                raise InputError(f"{folder}: it has several GLMsingle outputs: {found[session]} and {path}")
    if len(by_type := {model_type(path): path for path in found.values()}) > 1:
        listed = " and ".join(f"type {kind} in {path.parent}" for kind, path in by_type.items())
        raise InputError(f"{folder}: its sessions have different GLMsingle models: {listed}")
    return found


def model_type(path: Path) -> str:
    """B, C or D."""
    return path.name.removeprefix("TYPE")[0]


def count_glmsingle(path: Path, grid: Grid, allow_pickle: bool) -> int:
    with _betas(path, allow_pickle) as (betas, flipped):
        shape = betas.shape[::-1] if flipped else betas.shape
        _check_shape(shape, grid)
        return shape[-1]


def open_glmsingle(path: Path, grid: Grid, allow_pickle: bool) -> Grid:
    """The betas as an image on the runs' grid, as they have none of their own."""
    return grid.reading_from(partial(_read_betas, path, grid, allow_pickle), count_glmsingle(path, grid, allow_pickle))


def _read_betas(path: Path, grid: Grid, allow_pickle: bool, mask: np.ndarray) -> Iterator[np.ndarray]:
    """(n_masked, k) blocks of trials. The betas are X × Y × Z × trials, or a row for each element of the grid."""
    with _betas(path, allow_pickle) as (betas, flipped):
        shape, step = betas.shape[::-1] if flipped else betas.shape, 1 + 2**25 // grid.size
        _check_shape(shape, grid)
        for start in range(0, shape[-1], step):
            block = betas[start : start + step].T if flipped else betas[..., start : start + step]
            yield block.reshape(grid.size, -1)[mask].astype(np.float32)


@contextmanager
def _betas(path: Path, allow_pickle: bool) -> Iterator[tuple[Any, bool]]:
    """The array, and whether its axes are reversed, as MATLAB's are in HDF5."""
    with reading(path):
        if h5py.is_hdf5(path):
            with h5py.File(path, "r", locking=False) as file:
                yield (file["betasmd"], False) if "betasmd" in file else (file["modelmd"], True)
        elif path.suffix == ".mat":
            from scipy.io import loadmat

            yield loadmat(path, variable_names=["modelmd"])["modelmd"], False
        elif allow_pickle:
            yield np.load(path, allow_pickle=True).item()["betasmd"], False
        else:
            raise InputError(
                "it is a pickle, which can run code. If you made it, add --allow-pickle; or use wanthdf5=1"
            )


def _check_shape(shape: tuple[int, ...], grid: Grid) -> None:
    # A flattened volume could be in either C or MATLAB order, and nothing in the file says which.
    expected = grid.shape if isinstance(grid, VolumeGrid) else (grid.size,)
    if [n for n in shape[:-1] if n > 1] != [n for n in expected if n > 1]:
        raise InputError(f"its betas have the shape {shape}, but the runs' grid is {grid.describe()}")
