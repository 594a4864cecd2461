"""Shares of an analysis, by regions and by draws, and their joining."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError
from nipype_rsa.core.inference.p_values import empty_null
from nipype_rsa.core.results import Result
from nipype_rsa.core.retained import Predictions, RDMVectors
from nipype_rsa.io.derivatives import hdf5

_TABLES = ("scores", "folds", "trials")
_RETAINED = {"predictions": Predictions, "rdm_vectors": RDMVectors}
_OF_ANOTHER = "this share is of other data or settings"
COVER_ONCE = "the shares must cover every region and draw once"


def save_part(
    part: h5py.Group,
    analysis: str,
    regions: np.ndarray,
    draws: range,
    observed: Result | None,
    null: dict[str, np.ndarray],
) -> None:
    """``analysis`` is a digest of the data and settings, the same for all shares that belong together.

    ``draws`` is the share's span of the refitted draws. Those of the alignment test all come with the observed result.
    """
    hdf5.put(part, {"analysis": analysis, "regions": regions, "span": [draws.start, draws.stop]})
    hdf5.put(part.create_group("draws", track_order=True), null)
    if not observed:
        return
    hdf5.put(part, {"settings": observed.settings, "notes": observed.notes})
    hdf5.put(part.create_group("influence", track_order=True), observed.influence or {})
    for name in _TABLES:
        if (table := getattr(observed, name)) is not None:
            table = table.reset_index() if name == "scores" else table
            hdf5.put_table(part.create_group(name, track_order=True), table)
    for name in _RETAINED:
        if (record := getattr(observed, name)) is not None:
            hdf5.put_record(part.create_group(name), record)


def join_parts(
    paths: Sequence[str], number: int, analysis: str, regions: np.ndarray, n_draws: int, scratch: Path | None
) -> Result:
    """The observed result with its draws, in order of region ID, and as yet without p-values.

    A file may hold a share of several analyses. ``number`` is the place of this one.
    """
    _check_cover(paths, number, analysis, regions, n_draws)
    tables: dict[str, list[pd.DataFrame]] = {}
    retained: dict[str, Any] = {}
    dtypes: dict[str, np.dtype] = {}
    for path in paths:
        with _opened(path, number) as file:
            own = {name: draws.dtype for name, draws in file["draws"].items()}
            # The columns keep the order that they have beside the observed result.
            dtypes = own | dtypes if "scores" in file else dtypes | own
            if "scores" in file:
                settings, notes = hdf5.get(file, "settings"), hdf5.get(file, "notes")
            for name in set(_TABLES) & set(file):
                tables.setdefault(name, []).append(hdf5.get_table(file[name]))
            retained |= {name: hdf5.get_record(file[name], kind) for name, kind in _RETAINED.items() if name in file}
    joined = {
        name: pd.concat(parts).sort_values("region", kind="stable", ignore_index=True) for name, parts in tables.items()
    }
    scores = joined.pop("scores").set_index("region")
    null: dict[str, np.ndarray] = {}
    influence: dict[str, np.ndarray] = {}
    whole = {"alignment": settings["alignment_draws"]} if settings.get("alignment_draws") else {}
    for name, dtype in dtypes.items():
        null |= empty_null([name], len(scores), whole.get(name, n_draws), scratch, dtype)
    for path in paths:
        with _opened(path, number) as file:
            rows, span = scores.index.get_indexer(file["regions"][:]), slice(*hdf5.get(file, "span"))
            for name, draws in file["draws"].items():
                null[name][rows, slice(None) if name in whole else span] = draws[:]
            for name, values in file.get("influence", {}).items():
                if name not in influence:
                    influence[name] = np.empty((len(scores), values.shape[1]), values.dtype)
                influence[name][rows] = values[:]
    return Result(scores, settings, notes, null=null or None, influence=influence or None, **joined, **retained)


def _check_cover(paths: Sequence[str], number: int, analysis: str, regions: np.ndarray, n_draws: int) -> None:
    """A missing draw would count as one that the observed score beat."""
    shares, index = [], pd.Index(regions)
    for path in paths:
        with _opened(path, number) as file:
            if hdf5.get(file, "analysis") != analysis:
                raise InputError(f"{path}: {_OF_ANOTHER}")
            shares.append((*hdf5.get(file, "span"), path, index.get_indexer(file["regions"][:])))
    # The observed scores come with draw 0, so until then a region has reached -1.
    reached = np.full(len(regions), -1)
    for first, stop, path, rows in sorted(shares, key=lambda share: share[:2]):
        if (reached[rows] != (first or -1)).any():
            raise InputError(f"{path}: {COVER_ONCE}, but those before its draw {first} leave a gap, or overlap with it")
        reached[rows] = stop
    if n_short := np.count_nonzero(reached != n_draws):
        raise InputError(f"{COVER_ONCE}, but {n_short:,} of {len(regions):,} regions do not have {n_draws:,} draws")


@contextmanager
def _opened(path: str, number: int) -> Iterator[h5py.Group]:
    with hdf5.opened(path, "Part") as file:
        if str(number) not in file:
            raise InputError(f"{path}: {_OF_ANOTHER}")
        yield file[str(number)]
