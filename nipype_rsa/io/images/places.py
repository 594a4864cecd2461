"""What the regions of an analysis are, and how to paint them. Code that asks this need not know which kind it has."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError
from nipype_rsa.io.images.grids import Grid
from nipype_rsa.io.sources import Source

#: What `Places.region_at` gives outside the brain.
OUTSIDE = -1


class Places(ABC):
    #: What one region is called, and whether a score is "in" or "at" it.
    noun: ClassVar[str]
    preposition: ClassVar[str]
    #: Whether regions are few and named. Their results are then tables, with each fold and trial; otherwise, maps.
    are_listed: ClassVar[bool]
    #: The surface that they lie on, if it is known.
    mesh: Source | None = None

    @property
    @abstractmethod
    def grid(self) -> Grid | None:
        """None if it is not known where they lie."""

    @abstractmethod
    def region_at(self, regions: pd.Index) -> np.ndarray:
        """For each element of the grid, the ID of the region that is painted there, of these."""

    @abstractmethod
    def locate(self, region: int) -> str:
        """A region's name, or where it is."""

    def with_names(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table that has the regions' IDs as its index or its first column, with any names after them."""
        return table

    def names_of(self, regions: Iterable[int]) -> np.ndarray | None:
        """None if regions have no names."""
        return None

    def of_group(self, table: pd.DataFrame, others: Iterable["Places"]) -> "Places":
        """The places of a group's table, given its other participants'. Each may lack regions, or parts of them."""
        return self

    def touching(self, regions: pd.Index, mesh: Source | None) -> np.ndarray | None:
        """(n, 2) places among these regions of those that touch, if neighbours should lend each other support."""
        return None

    def paint(self, values: pd.Series) -> np.ndarray:
        """A value for each element of the grid, from one for each region."""
        values = values[~values.index.duplicated()].astype(np.float64)
        return values.reindex(self.region_at(values.index)).to_numpy()

    def to_image(self, values: pd.Series, mesh: Source | None) -> Any:
        if self.grid is None:
            raise InputError("it is of an array with no mask, or the image of its atlas is missing or out of date")
        return self.grid.image(self.paint(values), np.ones(self.grid.size, dtype=bool), mesh or self.mesh)


@dataclass(eq=False)
class Parcels(Places):
    """The regions of an atlas, some masks, or the whole brain. Where masks overlap, the last is painted."""

    noun = "region"
    preposition = "in"
    are_listed = True

    names: Mapping[int, str]
    #: The grid, with the label of each element: 0 in no region, and NaN outside the brain.
    drawing: tuple[Grid, np.ndarray] | None = None
    mesh: Source | None = None

    @property
    def grid(self) -> Grid | None:
        return self.drawing[0] if self.drawing else None

    def region_at(self, regions: pd.Index) -> np.ndarray:
        assert self.drawing
        return np.nan_to_num(self.drawing[1], nan=OUTSIDE).astype(np.int64)

    def locate(self, region: int) -> str:
        return self.names[region]

    def names_of(self, regions: Iterable[int]) -> np.ndarray:
        return np.array([self.names[region] for region in regions])

    def of_group(self, table: pd.DataFrame, others: Iterable[Places]) -> "Parcels":
        """Where participants differ, the first who has a region there is painted."""
        names = table["name"]
        if not self.drawing:
            return Parcels(names.to_dict())
        grid, labels = self.drawing[0], self._numbered_as(names)
        for other in others:
            if isinstance(other, Parcels) and other.grid and other.grid.matches(grid):
                own = other._numbered_as(names)
                labels = np.where(labels > 0, labels, np.fmax(labels, own))
        return Parcels(names.to_dict(), (grid, labels), self.mesh)

    def _numbered_as(self, names: pd.Series) -> np.ndarray:
        """Its labels as a group numbers them, which matches regions by name unless names repeat."""
        assert self.drawing
        if not names.is_unique:
            return self.drawing[1]
        number_of = dict(zip(names, names.index, strict=True))
        numbers = {0: 0} | {label: number_of.get(name, 0) for label, name in self.names.items()}
        return pd.Series(numbers, dtype=np.float64).reindex(self.drawing[1]).to_numpy()

    def with_names(self, table: pd.DataFrame) -> pd.DataFrame:
        has_column = "region" in table
        named = table.copy(deep=False)
        named.insert(int(has_column), "name", (table["region"] if has_column else table.index).map(self.names))
        return named


@dataclass(eq=False)
class Searchlights(Places):
    """A sphere or a disc around each element of a mask. Its ID is its centre's element, where it is painted."""

    noun = "searchlight"
    preposition = "at"
    are_listed = False

    centres_on: Grid
    mesh: Source | None = None

    @property
    def grid(self) -> Grid:
        return self.centres_on

    def region_at(self, regions: pd.Index) -> np.ndarray:
        painted = np.full(self.grid.size, OUTSIDE)
        painted[regions] = regions
        return painted

    def locate(self, region: int) -> str:
        return self.grid.locate(region)

    def touching(self, regions: pd.Index, mesh: Source | None) -> np.ndarray | None:
        return self.grid.edges(self.region_at(regions) != OUTSIDE, mesh or self.mesh)
