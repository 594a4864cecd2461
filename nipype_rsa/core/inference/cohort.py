"""One analysis across participants, with their regions lined up."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError, first_few
from nipype_rsa.core.inference.group_statistics import Draws, draws_cover_stimuli
from nipype_rsa.core.results import Result


class Cohort:
    """Regions are matched by name, as masks may be numbered differently; by index if names repeat, or in maps."""

    def __init__(self, members: Sequence[Result]) -> None:
        self.members = members
        tables = [member.scores for member in members]
        by_name = all("name" in table and table["name"].is_unique for table in tables)
        keys = [pd.Index(table["name"] if by_name else table.index) for table in tables]
        regions = pd.concat([table.filter(["name"]).assign(key=key) for table, key in zip(tables, keys, strict=True)])
        regions = regions.drop_duplicates("key").sort_index(kind="stable")
        # Where participants give one number to different regions, the later ones get new numbers.
        ids, is_taken = regions.index.to_numpy(copy=True), regions.index.duplicated()
        if is_taken.any():
            ids[is_taken] = ids.max() + 1 + np.arange(is_taken.sum())
        self.regions = regions.drop(columns="key").set_axis(pd.Index(ids, name="region"))
        #: For each member, the row of its scores that each region is, or -1.
        self.rows = [key.get_indexer(regions["key"]) for key in keys]
        #: The columns that are scores, for any member.
        self.measures = list(dict.fromkeys(name for member in members for name in member.measures))

    def of_regions(self, positions: np.ndarray) -> "Cohort":
        """The same members, with only the regions at these positions."""
        some = copy(self)
        some.regions, some.rows = self.regions.iloc[positions], [rows[positions] for rows in self.rows]
        return some

    def check_overlap(self, owners: Sequence[str]) -> None:
        """Refuse a participant who would count in no region's test, as when their regions go by other names.

        ``owners`` name the first members, one for each participant.
        """
        present = [rows >= 0 for rows in self.rows[: len(owners)]]
        is_shared = np.sum(present, axis=0) > 1
        for owner, member, own in zip(owners, self.members, present, strict=False):
            if not is_shared[own].any():
                names = first_few(member.scores.get("name", ["searchlights"]), 3)
                raise InputError(f"{owner} has no region in common with any other participant: it has {names}")

    def scores(self, column: str) -> np.ndarray:
        """(n_regions, n_members)."""
        scores = np.full((len(self.regions), len(self.members)), np.nan)
        for place, (member, rows) in enumerate(zip(self.members, self.rows, strict=True)):
            if column in member.scores:
                scores[rows >= 0, place] = member.scores[column].to_numpy()[rows[rows >= 0]]
        return scores

    def has(self, column: str) -> bool:
        return any(column in member.scores for member in self.members)

    @property
    def has_draws(self) -> bool:
        return all(member.null for member in self.members)

    def draws(self, column: str) -> list[Draws]:
        """Each member's draws of a column, which may stay on disk. There are none unless every member has them."""
        return self._aligned({place: member.null for place, member in enumerate(self.members)}, column)

    def influence(self, column: str) -> list[Draws]:
        """The same for its influence, of the members who have that score: not all may have a reliability."""
        scored = [place for place, member in enumerate(self.members) if column in member.scores]
        return self._aligned({place: self.members[place].influence for place in scored}, column)

    def teams(self) -> list[list[int]]:
        """The members, by which of them relabel alike in their draws."""
        teams: dict[str, list[int]] = {}
        for place, member in enumerate(self.members):
            teams.setdefault(member.settings["draws_id"], []).append(place)
        return list(teams.values())

    def draws_cover_stimuli(self) -> bool:
        draw_ids = [member.settings["draws_id"] for member in self.members]
        return draws_cover_stimuli([np.asarray(member.stimuli).astype(str) for member in self.members], draw_ids)

    def rows_among(self, member: int, ids: Any) -> np.ndarray:
        """Where each region is among one member's region IDs, or -1."""
        ids, own = pd.Index(ids), self.members[member].scores.index
        return self.rows[member] if ids.equals(own) else np.append(ids.get_indexer(own), -1)[self.rows[member]]

    def _aligned(self, by_member: Mapping[int, Any], column: str) -> list[Draws]:
        if not all(column in (arrays or ()) for arrays in by_member.values()):
            return []
        return [Draws(arrays[column], self.rows[place]) for place, arrays in by_member.items()]
