"""Trial estimates made by other tools, and which trial each of their maps is."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError, first_few
from nipype_rsa.io.events import Events, with_stimuli
from nipype_rsa.io.files import reading
from nipype_rsa.io.grids import Grid, open_grid
from nipype_rsa.io.names import entities, stem
from nipype_rsa.io.volumes import VolumeGrid

GLMSINGLE_FORMATS = (".hdf5", ".mat", ".npy")
_GLMSINGLE_MODELS = ("TYPED_FITHRF_GLMDENOISE_RR", "TYPEC_FITHRF_GLMDENOISE", "TYPEB_FITHRF")


@dataclass(frozen=True, eq=False)
class Imported:
    """Some trials, in order, and the place of each among the maps of these files taken in turn."""

    files: tuple[Path, ...]
    n_maps: int
    trials: pd.DataFrame
    order: np.ndarray


def trial_table_of(image: Path) -> Path:
    """The table that lists an image's maps, if it has one."""
    name = "_".join(part for part in stem(image).split("_")[:-1] if not part.startswith("hemi-"))
    return image.with_name(f"{name}_trials.tsv")


def listed_maps(image: Path, table: pd.DataFrame, stimuli: np.ndarray) -> Imported:
    """An image with its own table: a row for each map, in the same order."""
    if (n_maps := open_grid(image).n_maps) != len(table):
        raise InputError(f"{image}: it has {n_maps} maps, but {trial_table_of(image).name} has {len(table)} rows")
    order = np.flatnonzero(stimuli != "")
    return Imported((image,), n_maps, with_stimuli(table.iloc[order], stimuli[order]), order)


def chronological_maps(path: Path, n_maps: int, runs: Sequence[Events]) -> Imported:
    """A map for each trial, or else for each event, in order of run and onset."""
    is_trial = np.concatenate([events.is_trial for events in runs])
    if n_maps not in (is_trial.sum(), len(is_trial)):
        raise InputError(
            f"{path}: it has {n_maps} maps, but there are {is_trial.sum()} trials among {len(is_trial)} events in "
            f"{first_few((events.path.name for events in runs), 2)}. Say which rows were modelled with --select"
        )
    order = np.flatnonzero(is_trial) if n_maps == len(is_trial) else np.arange(n_maps)
    return Imported((path,), n_maps, pd.concat([events.trial_table(events.is_trial) for events in runs]), order)


def maps_by_trial_type(images: Sequence[Path], events: Events) -> Imported:
    """NiBetaSeries writes an image for each ``trial_type``, with maps in the order of the file's lines."""
    kinds, place, n_maps = np.array([_plain(kind) for kind in events.kinds()]), np.full(len(events.table), -1), 0
    for image in images:
        rows = np.flatnonzero(kinds == _plain(entities(image).get("desc", "")))
        if (found := open_grid(image).n_maps) != len(rows):
            raise InputError(f"{image}: it has {found} maps, but {events.path.name} has {len(rows)} events of its type")
        place[rows[np.argsort(events.table.index[rows])]] = n_maps + np.arange(found)
        n_maps += found
    if (absent := np.unique(events.kinds()[events.is_trial & (place < 0)])).size:
        raise InputError(f"{images[0].parent}: no image has the trial_type {first_few(absent)} of {events.path.name}")
    return Imported(tuple(images), n_maps, events.trial_table(events.is_trial), place[events.is_trial])


def is_by_trial_type(images: Sequence[Path], events: Events) -> bool:
    return any(_plain(entities(image).get("desc", "")) in set(map(_plain, events.kinds())) for image in images)


def find_glmsingle(folder: Path) -> dict[str | None, Path]:
    """The fullest model under a participant's folder, by session, or under None if one call took all sessions."""
    found: dict[str | None, Path] = {}
    for name in (model + extension for model in _GLMSINGLE_MODELS for extension in GLMSINGLE_FORMATS):
        for path in sorted(folder.rglob(name)):
            session = next((part[4:] for part in path.relative_to(folder).parts if part.startswith("ses-")), None)
            if found.setdefault(session, path).parent != path.parent:
                raise InputError(f"{folder}: it has several GLMsingle outputs: {found[session]} and {path}")
    return found


def count_glmsingle(path: Path, grid: Grid, allow_pickle: bool) -> int:
    with _betas(path, allow_pickle) as (betas, flipped):
        shape = betas.shape[::-1] if flipped else betas.shape
        _check_shape(shape, grid)
        return shape[-1]


def read_glmsingle(path: Path, grid: Grid, mask: np.ndarray, allow_pickle: bool) -> Iterator[np.ndarray]:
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


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, name))
