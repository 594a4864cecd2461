"""Shares of an analysis, by regions and by draws, and their joining."""

from collections.abc import Sequence
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

from nipype_rsa.core.inference import empty_null
from nipype_rsa.core.results import Result
from nipype_rsa.io import hdf5

_TABLES = ("scores", "folds", "trials")


def save_part(
    path: Path, regions: np.ndarray, observed: Result | None, null: dict[str, np.ndarray], first_draw: int
) -> None:
    with hdf5.created(path, "Part") as file:
        hdf5.put(file, {"regions": regions, "first_draw": first_draw})
        hdf5.put(file.create_group("draws", track_order=True), null)
        if observed:
            hdf5.put(file, {"settings": observed.settings, "notes": observed.notes})
            for name in _TABLES:
                if (table := getattr(observed, name)) is not None:
                    table = table.reset_index() if name == "scores" else table
                    hdf5.put(file.create_group(name, track_order=True), {key: np.asarray(table[key]) for key in table})


def join_parts(paths: Sequence[str], n_draws: int, scratch: Path) -> Result:
    """The observed result with its draws, in order of region ID, and as yet without p-values."""
    tables: dict[str, list[pd.DataFrame]] = {}
    for path in paths:
        with hdf5.opened(path, "Part") as file:
            if "scores" in file:
                settings, notes, tested = hdf5.get(file, "settings"), hdf5.get(file, "notes"), list(file["draws"])
            for name in set(_TABLES) & set(file):
                tables.setdefault(name, []).append(_table(file[name]))
    joined = {
        name: pd.concat(parts).sort_values("region", kind="stable", ignore_index=True) for name, parts in tables.items()
    }
    scores = joined.pop("scores").set_index("region")
    null = empty_null(tested, len(scores), n_draws, scratch)
    for path in paths:
        with hdf5.opened(path, "Part") as file:
            rows, first = scores.index.get_indexer(file["regions"][:]), hdf5.get(file, "first_draw")
            for name, draws in file["draws"].items():
                null[name][rows, first : first + draws.shape[1]] = draws[:]
    return Result(scores, settings, notes, joined.get("folds"), trials=joined.get("trials"), null=null or None)


def _table(group: h5py.Group) -> pd.DataFrame:
    return pd.DataFrame({name: hdf5.get(group, name) for name in group})
