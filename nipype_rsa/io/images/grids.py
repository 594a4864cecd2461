"""Where the columns of a pattern matrix live: voxels, vertices or grayordinates.

A grid numbers its elements, and a mask picks those that are columns. A surface image is a pair of files, and is
named by either.
"""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from nipype_rsa.core.errors import InputError, count
from nipype_rsa.core.limits import check_limit
from nipype_rsa.core.regions.spheres import Neighbourhoods
from nipype_rsa.io.files import reading
from nipype_rsa.io.sources import InMemory, Source, path_of

# The most that gzip can shrink data by.
_BEST_COMPRESSION = 1032
#: Maps are read about this many values at a time.
BLOCK_VALUES = 2**22


@dataclass(frozen=True, eq=False)
class AtlasLabels:
    """An atlas on a grid."""

    #: The label of each masked element.
    labels: np.ndarray
    #: All of the atlas's labels, with the names that the atlas itself gives, or "".
    names: dict[int, str]
    #: What was added to the right hemisphere's labels, if its file numbers regions as the left's does.
    right_offset: int = 0

    @classmethod
    def unnamed(cls, labels: np.ndarray, whole_atlas: np.ndarray) -> "AtlasLabels":
        return cls(labels, dict.fromkeys(np.unique(whole_atlas[whole_atlas != 0]).astype(int).tolist(), ""))

    @property
    def has_names(self) -> bool:
        """Whether the atlas names every region, with more than a number such as ``LABEL_7``."""
        numbered = (re.fullmatch(r"([LR]: )?(label_?)?\d+", name, re.IGNORECASE) for name in self.names.values())
        return all(self.names.values()) and not all(numbered)


class Grid(ABC):
    """The elements of an image, and a way to read its maps."""

    source: Source
    size: int
    #: The number of volumes or maps in the image.
    n_maps: int
    #: Whether images hold more than the brain. Those that do are large, and are read a few maps at a time.
    has_background = False
    #: The header's TR in seconds, if it gives one.
    t_r: float | None = None
    #: The surface that the image came with.
    own_mesh: Source | None = None
    #: Gives the maps in a mask, where they do not come from the image's file.
    _reader: Callable[[np.ndarray], Iterable[np.ndarray]] | None = None

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def locate(self, element: int) -> str:
        """Where an element is, in words."""

    @abstractmethod
    def matches(self, other: "Grid") -> bool: ...

    @abstractmethod
    def _blocks(self, path: Path, mask: np.ndarray, n_maps: int) -> Iterator[np.ndarray]:
        """The first maps of its file, a few at a time, as (n_masked, k) arrays."""

    @abstractmethod
    def image(self, values: np.ndarray, mask: np.ndarray, mesh: Source | None = None) -> Any:
        """(n_masked, n_maps) or (n_masked,) values as a float32 image, with NaN outside the mask."""

    @abstractmethod
    def write(self, folder: Path, name: str, values: np.ndarray, mask: np.ndarray) -> list[Path]:
        """The same as files."""

    @abstractmethod
    def labels(self, atlas: Source, mask: np.ndarray) -> AtlasLabels: ...

    @abstractmethod
    def neighbourhoods(self, mask: np.ndarray, radius: float, mesh: Source | None) -> Neighbourhoods: ...

    @abstractmethod
    def edges(self, mask: np.ndarray, mesh: Source | None) -> np.ndarray | None:
        """(n, 2) pairs of masked elements that touch, if that is known."""

    def maps_of(self, values: np.ndarray, mask: np.ndarray, mesh: Source | None = None) -> Any:
        """(n_masked, n_maps) values in the form that its own maps came in."""
        return self.image(values, mask, mesh)

    def read(self, mask: np.ndarray | None = None, most: int | None = None) -> np.ndarray:
        """(n_masked, n_maps) float32 values of the first ``most`` maps. It may be the user's own array."""
        mask = np.ones(self.size, dtype=bool) if mask is None else mask
        if isinstance(self._reader, _Held) and self._reader.values.shape == (self.size, self.n_maps) and mask.all():
            return np.ascontiguousarray(self._reader.values[:, :most], dtype=np.float32)
        values, filled = np.empty((np.count_nonzero(mask), min(self.n_maps, most or self.n_maps)), np.float32), 0
        for block in self.stream(mask, most):
            values[:, filled : filled + block.shape[1]] = block
            filled += block.shape[1]
        return values

    def stream(self, mask: np.ndarray, most: int | None = None) -> Iterator[np.ndarray]:
        """The same, a few maps at a time. An array of float64 keeps its precision."""
        n_left = min(self.n_maps, most or self.n_maps)
        with reading(self.source):
            for block in self._reader(mask) if self._reader else self._blocks(Path(str(self.source)), mask, n_left):
                if n_left <= 0:
                    break
                is_precise = isinstance(self._reader, _Held) and block.dtype == np.float64
                yield block[:, :n_left].astype(np.float64 if is_precise else np.float32, copy=False)
                n_left -= block.shape[1]

    def values(self) -> np.ndarray:
        """The (size, n_maps) array that it is holding."""
        assert isinstance(self._reader, _Held)
        return self._reader.values

    def holding(self, values: np.ndarray, mask: np.ndarray | None = None) -> Self:
        """The same grid with these maps: a row for each element, or for each in the mask, or an array of volumes."""
        n_elements = self.size if mask is None else int(np.count_nonzero(mask))
        return self.reading_from(_Held(values, mask), values.size // n_elements)

    def reading_from(self, reader: Callable[[np.ndarray], Iterable[np.ndarray]] | None, n_maps: int) -> Self:
        """The same grid, whose maps in any mask this function gives as (n_masked, k) blocks."""
        other = copy(self)
        other._reader, other.n_maps = reader, n_maps
        return other

    def emptied(self) -> Self:
        """Only the geometry, so that a result does not keep its data alive."""
        other = self.reading_from(None, 0)
        other.source = path_of(self.source) or InMemory(str(self.source), None)
        return other


@dataclass(frozen=True, eq=False)
class _Held:
    values: np.ndarray
    covered: np.ndarray | None

    def __call__(self, mask: np.ndarray) -> Iterator[np.ndarray]:
        if self.values.ndim > 2:
            mask = mask.reshape(self.values.shape[:3])
        elif self.covered is not None:
            mask = mask[self.covered]
        maps = self.values.reshape(*mask.shape, -1)
        step = 1 + BLOCK_VALUES // mask.size
        for start in range(0, maps.shape[-1], step):
            yield maps[..., start : start + step][mask]


class ColumnGrid(Grid):
    """The columns of an array, which have no place in a brain."""

    def __init__(self, source: Source, n_columns: int) -> None:
        self.source, self.size = source, n_columns

    def describe(self) -> str:
        return count(self.size, "column")

    def locate(self, element: int) -> str:
        return f"column {element}"

    def matches(self, other: Grid) -> bool:
        return isinstance(other, ColumnGrid) and other.size == self.size

    def _blocks(self, path: Path, mask: np.ndarray, n_maps: int) -> Iterator[np.ndarray]:
        raise _no_geometry("a file")

    def image(self, values: np.ndarray, mask: np.ndarray, mesh: Source | None = None) -> Any:
        raise _no_geometry("an image")

    def maps_of(self, values: np.ndarray, mask: np.ndarray, mesh: Source | None = None) -> np.ndarray:
        maps = np.full((values.shape[1], self.size), np.nan, values.dtype)
        maps[:, mask] = values.T
        return maps

    def write(self, folder: Path, name: str, values: np.ndarray, mask: np.ndarray) -> list[Path]:
        raise _no_geometry("a map")

    def labels(self, atlas: Source, mask: np.ndarray) -> AtlasLabels:
        raise _no_geometry("an atlas image")

    def neighbourhoods(self, mask: np.ndarray, radius: float, mesh: Source | None) -> Neighbourhoods:
        raise _no_geometry("a searchlight")

    def edges(self, mask: np.ndarray, mesh: Source | None) -> None:
        return None


def _no_geometry(what: str) -> InputError:
    return InputError(f"{what} needs to know where the array's columns are; give mask, the image that they came from")


def load_image(path: Path) -> Any:
    """A volume or CIFTI image, still on disk, whose header claims no more than the limits or the file can hold."""
    import nibabel as nib

    image = nib.load(path)
    shape = tuple(map(int, image.shape))
    if min(shape) < 1:
        raise InputError(f"its header is damaged: it gives the shape {shape}")
    if isinstance(image, nib.Cifti2Image):
        check_limit("maps in an image", shape[0])
    else:
        check_limit("voxels in a volume", math.prod(shape[:3]))
        check_limit("maps in an image", math.prod(shape[3:]))
    if path.name.endswith((".nii", ".nii.gz", ".mgz")):
        most_bytes = path.stat().st_size * (1 if path.suffix == ".nii" else _BEST_COMPRESSION)
        if math.prod(shape) * image.get_data_dtype().itemsize > most_bytes:
            raise InputError(f"it is truncated or damaged: the file is too small for its header's shape, {shape}")
    return image


def whole_labels(values: np.ndarray) -> np.ndarray:
    """Labels as integers, though they may be stored as floats."""
    if values.dtype.kind in "biu":
        return values
    values = np.nan_to_num(values, posinf=0.5, neginf=0.5)
    if np.abs(values - values.round()).max() > 1e-3:
        raise InputError(
            "its values are not whole numbers, so it is a probability map or was resampled by interpolation. "
            "An atlas needs one integer label for each region"
        )
    return values.round().astype(np.int32)
