"""One analysis across participants, with their regions lined up."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError, first_few
from nipype_rsa.core.group import Draws, draws_cover_stimuli
from nipype_rsa.io import hdf5
from nipype_rsa.io.collection import Stored


def has_ceilings(member: Stored) -> bool:
    return member.key.kind == "standard" and bool(member.key.atlas) and member.settings["rsa_method"] != "regression"


class _DrawsOnDisk:
    """Opens its file for each read, as a study may have more participants than a process may open files."""

    def __init__(self, path: Path, column: str, shape: tuple[int, int]) -> None:
        self._path, self._column, self.shape = path, column, shape

    def __getitem__(self, rows: slice) -> np.ndarray:
        with hdf5.opened(self._path, "Null") as file:
            return file["draws"][self._column][rows]


class _Null(NamedTuple):
    """All of one member's test but its draws. ``rows`` says where each of the cohort's regions is, or is -1."""

    path: Path
    shape: tuple[int, int]
    rows: np.ndarray
    observed: dict[str, np.ndarray]
    stimuli: np.ndarray


class Cohort:
    """Regions are matched by name, as masks may be numbered differently; by index if names repeat, or in maps."""

    def __init__(self, members: Sequence[Stored]) -> None:
        self.members = members
        tables = [member.scores for member in members]
        by_name = all("name" in table and table["name"].is_unique for table in tables)
        keys = [pd.Index(table["name"] if by_name else table.index) for table in tables]
        regions = pd.concat([table.filter(["name"]).assign(key=key) for table, key in zip(tables, keys, strict=True)])
        regions = regions.drop_duplicates("key").sort_index(kind="stable")
        self.regions = regions.drop(columns="key").rename_axis("index")
        #: For each member, the row of its scores that each region is, or -1.
        self.rows = [key.get_indexer(regions["key"]) for key in keys]
        #: The columns that are scores, for any member.
        self.measures = list(dict.fromkeys(name for member in members for name in member.measures))

    def check_overlap(self) -> None:
        """Refuse a member who would count in no region's test, as when their regions go by other names."""
        n_members = np.sum([rows >= 0 for rows in self.rows], axis=0)
        owners = [member.owner for member in self.members]
        # In a comparison, each participant is two members.
        n_own = len(owners) // len(set(owners))
        for member, rows in zip(self.members, self.rows, strict=True):
            if not (n_members[rows >= 0] > n_own).any():
                names = first_few(member.scores.get("name", ["searchlights"]), 3)
                raise InputError(f"{member.owner} has no region in common with any other participant: it has {names}")

    def scores(self, column: str) -> np.ndarray:
        """(n_regions, n_members)."""
        tables = [member.scores.reindex(columns=[column]) for member in self.members]
        return np.column_stack([_at(table[column], rows) for table, rows in zip(tables, self.rows, strict=True)])

    def differences(self, column: str) -> np.ndarray:
        """The scores of the first half of the members, minus those of the second."""
        return np.subtract(*np.split(self.scores(column), 2, axis=1))

    @property
    def has_draws(self) -> bool:
        return all(member.null for member in self.members)

    def draws_cover_stimuli(self) -> bool:
        draw_ids = [member.settings["draws_id"] for member in self.members]
        return draws_cover_stimuli([null.stimuli for null in self._nulls], draw_ids)

    def tested(self, column: str) -> tuple[np.ndarray, list[Draws]]:
        """A column's scores and its draws, which stay on disk. There are none unless every member has them."""
        if not self.has_draws or any(column not in null.observed for null in self._nulls):
            return self.scores(column), []
        # Maps lack the precision that ties with the draws need.
        scores = np.column_stack([_at(null.observed[column], null.rows) for null in self._nulls])
        return scores, [Draws(_DrawsOnDisk(null.path, column, null.shape), null.rows) for null in self._nulls]

    def rows_among(self, member: int, ids: np.ndarray) -> np.ndarray:
        """Where each region is among one member's region IDs, or -1."""
        return np.append(pd.Index(ids).get_indexer(self.members[member].scores.index), -1)[self.rows[member]]

    @cached_property
    def _nulls(self) -> list[_Null]:
        nulls = []
        for number, member in enumerate(self.members):
            assert member.null
            with hdf5.opened(member.null, "Null") as file:
                regions, stimuli = hdf5.get(file, "regions"), hdf5.get(file, "stimuli")
                observed = {column: values[:] for column, values in file["observed"].items()}
            shape = len(regions), member.settings["n_permutations"]
            nulls.append(_Null(member.null, shape, self.rows_among(number, regions), observed, stimuli))
        return nulls


def _at(values: pd.Series | np.ndarray, rows: np.ndarray) -> np.ndarray:
    """NaN where the row is -1."""
    return np.append(values, np.nan)[rows]
