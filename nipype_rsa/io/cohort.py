"""One analysis across participants, with their regions lined up."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError, blame
from nipype_rsa.core.group import Draws
from nipype_rsa.io import hdf5
from nipype_rsa.io.collection import Stored

NATIVE_SPACES = ("T1w", "T2w", "anat", "individual", "fsnative")
# The first change no score. The others follow from each participant's own trials, and are not choices.
_KEEPING = ("return_predictions", "return_rdm_vectors", "max_retained_mb")
_OWN_SETTINGS = (
    "draws_id",
    "permutation_scheme",
    "folds",
    "n_folds",
    "n_trials",
    "n_features",
    "gap_volumes",
    "stimuli_repeat",
)


def different_settings(first: Stored, second: Stored, but_for: Sequence[str] = ()) -> list[str]:
    names = sorted({*first.settings, *second.settings} - {*_KEEPING, *_OWN_SETTINGS, *but_for})
    return [name for name in names if first.settings.get(name) != second.settings.get(name)]


def check_alike(members: Sequence[Stored]) -> None:
    """Refuse analyses whose settings differ, and maps that do not line up."""
    first = members[0]
    with blame(first.key.title):
        if not first.key.atlas and first.key.space.split(":")[0] in NATIVE_SPACES:
            raise InputError(f"its maps are in each participant's own space, {first.key.space}; use a template space")
        for other in members[1:]:
            differences = [
                f"{name} is {first.settings.get(name)} for sub-{first.subject} but {other.settings.get(name)} for "
                f"sub-{other.subject}"
                for name in different_settings(first, other)
            ]
            if differences:
                raise InputError(f"participants were analysed with different settings: {'; '.join(differences)}")
            if not first.key.atlas and not first.grid.matches(other.grid):
                raise InputError(
                    f"the maps of sub-{first.subject} are on {first.grid.describe()}, and those of "
                    f"sub-{other.subject} on {other.grid.describe()}"
                )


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

    def scores(self, column: str) -> np.ndarray:
        """(n_regions, n_members)."""
        values = [
            np.append(member.scores.get(column, np.full(len(member.scores), np.nan)), np.nan) for member in self.members
        ]
        return np.column_stack([own[rows] for own, rows in zip(values, self.rows, strict=True)])

    @contextmanager
    def null_files(self) -> Iterator[list[Any]]:
        """Each member's open file of draws, or none at all unless every member has one."""
        with ExitStack() as stack:
            paths = [member.null for member in self.members if member.null]
            yield (
                [stack.enter_context(hdf5.opened(path, "Null")) for path in paths]
                if len(paths) == len(self.members)
                else []
            )

    def tested(self, files: Sequence[Any], column: str) -> tuple[np.ndarray, list[Draws]]:
        """A column's scores at full precision, which maps lack, and its draws."""
        rows = [self.rows_among(number, hdf5.get(file, "regions")) for number, file in enumerate(files)]
        scores = [np.append(file["observed"][column], np.nan)[own] for file, own in zip(files, rows, strict=True)]
        return np.column_stack(scores), [
            Draws(file["draws"][column], own) for file, own in zip(files, rows, strict=True)
        ]

    def rows_among(self, member: int, ids: np.ndarray) -> np.ndarray:
        """Where each region is among one member's region IDs, or -1."""
        return np.append(pd.Index(ids).get_indexer(self.members[member].scores.index), -1)[self.rows[member]]
