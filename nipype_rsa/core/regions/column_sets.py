"""Regions are sets of columns: atlas parcels, overlapping masks and searchlight spheres alike."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nipype_rsa.core.errors import InputError, count, first_few
from nipype_rsa.core.limits import check_limit
from nipype_rsa.core.numeric.compiled import kernel
from nipype_rsa.core.regions.spheres import Neighbourhoods, volume_spheres


@dataclass(frozen=True, eq=False, repr=False)
class Regions:
    """Sets of columns of a pattern matrix. Region ``i`` holds ``columns[starts[i]:starts[i + 1]]``.

    Build them with `from_labels`, `from_masks` or `searchlight`.
    """

    ids: np.ndarray
    starts: np.ndarray
    columns: np.ndarray
    n_columns: int
    #: Positions of the regions, with neighbours close together, so that a chunk of them shares its columns.
    order: np.ndarray | None = None

    @classmethod
    def from_labels(cls, labels: Any, ids: Any = None) -> "Regions":
        """One integer per column, 0 for none. ``ids`` lists the regions to keep a row for, even if they are empty."""
        labels = np.asarray(labels)
        if labels.ndim != 1:
            raise InputError(f"labels must have one value for each column; their shape is {labels.shape}")
        if labels.dtype.kind not in "biuf" or not (np.isfinite(labels) & (labels == np.round(labels * 1.0))).all():
            raise InputError("labels must be whole numbers, with 0 for columns in no region")
        labels = labels.astype(np.int64)
        ids = np.unique(labels if ids is None else ids)
        ids = ids[ids != 0]
        if not ids.size:
            raise InputError("labels hold no region: all are 0")
        columns = np.flatnonzero(np.isin(labels, ids))
        columns = columns[np.argsort(labels[columns], kind="stable")]
        starts = np.append(np.searchsorted(labels[columns], ids), len(columns))
        return cls(ids, starts, columns.astype(np.uint32), len(labels))

    @classmethod
    def from_masks(cls, masks: Mapping[Any, Any]) -> "Regions":
        """One true-or-false value per column for each named region, with NaN as false. Regions may overlap."""
        shapes = {np.shape(mask) for mask in masks.values()}
        if len(shapes) != 1 or len(next(iter(shapes))) != 1:
            raise InputError(f"each mask must have one value for each column; their shapes are {first_few(shapes)}")
        members = [np.flatnonzero(_inside(mask)).astype(np.uint32) for mask in masks.values()]
        starts = np.cumsum([0, *map(len, members)])
        return cls(np.array(list(masks)), starts, np.concatenate(members), shapes.pop()[0])

    @classmethod
    def searchlight(cls, mask_img: Any, radius: float = 6.0) -> "Regions":
        """A sphere of ``radius`` mm around each voxel of a mask image, holding mask voxels only.

        Columns and spheres are both in the order of ``nilearn.masking.apply_mask``.
        """
        if not hasattr(mask_img, "affine"):
            raise InputError("mask_img must be an image, such as nibabel.load(path) returns")
        if math.prod(mask_img.shape[3:]) > 1:
            raise InputError(f"mask_img must be one volume; its shape is {mask_img.shape}")
        check_limit("voxels in a volume", math.prod(mask_img.shape))
        mask = _inside(np.asanyarray(mask_img.dataobj)).reshape(mask_img.shape[:3])
        return cls.around_columns(volume_spheres(mask, mask_img.affine, radius))

    @classmethod
    def around_columns(cls, neighbourhoods: Neighbourhoods) -> "Regions":
        """One region for each column, from its neighbourhood."""
        starts, columns, order = neighbourhoods
        return cls(np.arange(len(starts) - 1), starts, columns, len(starts) - 1, order)

    @classmethod
    def whole(cls, n_columns: int) -> "Regions":
        """All columns as one region."""
        return cls(np.array([1]), np.array([0, n_columns]), np.arange(n_columns, dtype=np.uint32), n_columns)

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self.columns[start:stop] for start, stop in zip(self.starts[:-1], self.starts[1:], strict=True))

    def __repr__(self) -> str:
        return f"<Regions: {count(len(self), 'region')} over {count(self.n_columns, 'column')}>"

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of columns in each region."""
        return self.starts[1:] - self.starts[:-1]

    @property
    def overlap(self) -> bool:
        """Whether columns are in so many regions that work is better done per column, and then summed."""
        return len(self.columns) > 2 * self.n_columns

    @property
    def is_searchlight(self) -> bool:
        """Whether there is one region around each column."""
        return self.order is not None

    def take(self, positions: np.ndarray) -> "Regions":
        """The regions at these positions, in that order."""
        starts = np.append(0, np.cumsum(self.sizes[positions]))
        columns = _take_columns(self.starts, self.columns, positions, starts[-1])
        return Regions(self.ids[positions], starts, columns, self.n_columns)

    def only(self, usable: np.ndarray) -> "Regions":
        """The same regions without the columns that are not usable."""
        kept = usable[self.columns]
        return Regions(self.ids, np.append(0, np.cumsum(kept))[self.starts], self.columns[kept], self.n_columns)

    def compact(self) -> tuple["Regions", np.ndarray]:
        """Number only the columns in use, in order of first use. Also returns their old numbers."""
        columns, used = _renumber(self.columns, self.n_columns)
        return Regions(self.ids, self.starts, columns, len(used)), used

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Sum over each region's columns: (n_columns, n) to (n_regions, n)."""
        return _region_sums(self.starts, self.columns, np.ascontiguousarray(values))

    def part(self, index: int, n_parts: int) -> "Regions":
        """One of ``n_parts`` shares of about equal work, each of neighbouring regions."""
        order = self._walk()
        work = np.cumsum(self.sizes[order] + 1)
        return self.take(order[(work - 1) * n_parts // work[-1] == index])

    def chunks(self, max_columns: int, max_entries: int) -> list[np.ndarray]:
        """Positions of neighbouring regions, in groups within both limits (or of one region that is past them)."""
        order = self._walk()
        return np.split(order, _chunk_ends(self.starts, self.columns, order, self.n_columns, max_columns, max_entries))

    def batches(self, max_entries: int, max_regions: int | None = None) -> Iterator[tuple[slice, "Regions"]]:
        """Consecutive slices of the regions within both limits, and the regions in each."""
        first = 0
        while first < len(self):
            stop = int(np.searchsorted(self.starts, self.starts[first] + max_entries, side="right")) - 1
            stop = max(first + 1, min(stop, first + (max_regions or len(self))))
            starts = self.starts[first : stop + 1]
            columns = self.columns[starts[0] : starts[-1]]
            yield slice(first, stop), Regions(self.ids[first:stop], starts - starts[0], columns, self.n_columns)
            first = stop

    def _walk(self) -> np.ndarray:
        return np.arange(len(self)) if self.order is None else self.order


def _inside(mask: Any) -> np.ndarray:
    """Where a mask is neither zero nor missing."""
    try:
        values = np.asarray(np.ma.filled(mask, 0) if np.ma.isMaskedArray(mask) else mask, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError("a mask must hold only numbers, or true and false") from None
    return (values != 0) & ~np.isnan(values)


@kernel
def _take_columns(starts: np.ndarray, columns: np.ndarray, positions: np.ndarray, total: int) -> np.ndarray:
    taken = np.empty(total, np.uint32)
    filled = 0
    for region in positions:
        for column in columns[starts[region] : starts[region + 1]]:
            taken[filled] = column
            filled += 1
    return taken


@kernel
def _renumber(columns: np.ndarray, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    number = np.full(n_columns, -1, np.int32)
    renumbered = np.empty_like(columns)
    used = np.empty(min(n_columns, len(columns)), np.int64)
    n_used = 0
    for entry, column in enumerate(columns):
        if number[column] < 0:
            number[column] = n_used
            used[n_used] = column
            n_used += 1
        renumbered[entry] = number[column]
    return renumbered, used[:n_used]


@kernel
def _region_sums(starts: np.ndarray, columns: np.ndarray, values: np.ndarray) -> np.ndarray:
    sums = np.zeros((len(starts) - 1, values.shape[1]))
    for region in range(len(sums)):
        total = sums[region]
        members = columns[starts[region] : starts[region + 1]]
        # Four rows at a time: the running total is then loaded and stored a quarter as often.
        n_grouped = len(members) // 4 * 4
        for m in range(0, n_grouped, 4):
            a, b, c, d = values[members[m]], values[members[m + 1]], values[members[m + 2]], values[members[m + 3]]
            for k in range(len(total)):
                total[k] += a[k] + b[k] + c[k] + d[k]
        for column in members[n_grouped:]:
            for k in range(len(total)):
                total[k] += values[column, k]
    return sums


@kernel
def _chunk_ends(
    starts: np.ndarray, columns: np.ndarray, order: np.ndarray, n_columns: int, max_columns: int, max_entries: int
) -> np.ndarray:
    last_chunk = np.full(n_columns, -1, np.int32)
    ends = np.empty(len(order), np.int64)
    chunk = n_used = n_entries = 0
    for place, region in enumerate(order):
        members = columns[starts[region] : starts[region + 1]]
        n_new = 0
        for column in members:
            n_new += last_chunk[column] != chunk
        if n_entries and (n_used + n_new > max_columns or n_entries + len(members) > max_entries):
            ends[chunk] = place
            chunk, n_used, n_entries, n_new = chunk + 1, 0, 0, len(members)
        for column in members:
            last_chunk[column] = chunk
        n_used += n_new
        n_entries += len(members)
    return ends[:chunk]
