"""The HDF5 derivatives: RDMs, predictions, null draws and influence. Each field is a dataset of its own name."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import h5py
import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError
from nipype_rsa.core.inference.packing import Packed
from nipype_rsa.core.rdm.rdms import RDMs
from nipype_rsa.core.retained import Predictions, RDMVectors
from nipype_rsa.io.files import json_text, reading

FORMAT_VERSION = 2
Record = TypeVar("Record", RDMs, Predictions, RDMVectors)


def load_rdms(path: str | Path) -> RDMs:
    """Load a ``_relmat.h5`` file."""
    return _load(RDMs, path)


def load_predictions(path: str | Path) -> Predictions:
    """Load a ``_predictions.h5`` file."""
    return _load(Predictions, path)


def load_rdm_vectors(path: str | Path) -> RDMVectors:
    """Load a ``_rdmvectors.h5`` file."""
    return _load(RDMVectors, path)


def load_null(path: str | Path) -> dict[str, np.ndarray]:
    """Load a ``desc-null`` file: the (n_regions, n_draws) draws of each tested column."""
    with opened(path, "Null") as file:
        return {column: _array(stored)[:] for column, stored in file["draws"].items()}


class OnDisk:
    """One column's draws or influence. Each read opens the file, as there may be more participants than may be open."""

    def __init__(self, stored: h5py.Dataset | h5py.Group, kind: str) -> None:
        self._path, self._name, self._kind = stored.file.filename, stored.name, kind
        array = _array(stored)
        self.shape, self.dtype = array.shape, array.dtype

    def __getitem__(self, rows: Any) -> np.ndarray:
        with opened(self._path, self._kind) as file:
            return _array(file[self._name])[rows]


def save(record: RDMs | Predictions | RDMVectors, path: str | Path) -> None:
    """Save RDMs, predictions or RDM vectors."""
    if not isinstance(record, RDMs | Predictions | RDMVectors):
        raise InputError("save takes RDMs, predictions or RDM vectors. A result of analyze has its own save(folder)")
    with created(path, type(record).__name__) as file:
        put_record(file, record)


def save_scores(scores: pd.DataFrame, path: str | Path) -> None:
    with created(path, "Scores") as file:
        put_table(file, scores.reset_index())


def load_scores(path: Path) -> pd.DataFrame:
    with opened(path, "Scores") as file:
        return get_table(file).set_index("region")


@contextmanager
def created(path: str | Path, kind: str) -> Iterator[h5py.File]:
    with h5py.File(path, "w", locking=False, track_order=True) as file:
        file.attrs["format"], file.attrs["format_version"] = f"nipype_rsa {kind}", FORMAT_VERSION
        yield file


@contextmanager
def opened(path: str | Path, kind: str) -> Iterator[h5py.File]:
    with reading(path):
        file = h5py.File(path, "r", locking=False)
    with file:
        if (found := file.attrs.get("format", "another format")) != f"nipype_rsa {kind}":
            raise InputError(f"{path}: it holds {found}, not nipype_rsa {kind}")
        if (version := file.attrs["format_version"]) > FORMAT_VERSION:
            raise InputError(f"{path}: its format version is {version}, which needs a newer nipype_rsa")
        yield file


def put(group: h5py.Group, values: Mapping[str, Any]) -> None:
    """Arrays become datasets, with text as UTF-8, and packed ones groups. Others but None become JSON attributes."""
    for name, value in values.items():
        if isinstance(value, Packed):
            put(group.create_group(name), vars(value))
        elif isinstance(value, np.ndarray):
            value = np.array(value.tolist()) if value.dtype == object else value
            is_text = value.dtype.kind == "U"
            group.create_dataset(name, data=value.astype(h5py.string_dtype()) if is_text else value)
        elif value is not None:
            group.attrs[name] = json_text(value).strip()


def get(group: h5py.Group, name: str) -> Any:
    if name not in group:
        return json.loads(group.attrs.get(name, "null"))
    is_text = h5py.check_string_dtype(group[name].dtype)
    return group[name].asstr()[:].astype(str) if is_text else group[name][:]


def put_table(group: h5py.Group, table: pd.DataFrame) -> None:
    put(group, {name: np.asarray(table[name]) for name in table})


def get_table(group: h5py.Group) -> pd.DataFrame:
    return pd.DataFrame({name: get(group, name) for name in group})


def put_record(group: h5py.Group, record: RDMs | Predictions | RDMVectors) -> None:
    put(group, {item.name: getattr(record, item.name) for item in fields(record)})


def get_record(group: h5py.Group, kind: Any) -> Any:
    return kind(**{item.name: get(group, item.name) for item in fields(kind)})


def _load(kind: type[Record], path: str | Path) -> Record:
    with opened(path, kind.__name__) as file:
        return get_record(file, kind)


def _array(stored: h5py.Dataset | h5py.Group) -> h5py.Dataset | Packed:
    return Packed(**stored) if isinstance(stored, h5py.Group) else stored
