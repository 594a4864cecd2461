"""Where the columns of a pattern matrix live: voxels, vertices or grayordinates.

A grid numbers its elements, and a mask picks those that are columns. A surface image is a pair of files, and is
named by either.
"""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nipype_rsa.core.errors import InputError
from nipype_rsa.core.limits import check_limit
from nipype_rsa.core.searchlight import Neighbourhoods
from nipype_rsa.io.files import reading

# The most that gzip can shrink data by.
_BEST_COMPRESSION = 1032


@dataclass(frozen=True, eq=False)
class Parcels:
    """An atlas on a grid."""

    #: The label of each masked element.
    labels: np.ndarray
    #: All of the atlas's labels, with the names that the atlas itself gives, or "".
    names: dict[int, str]
    #: What was added to the right hemisphere's labels, if its file numbers regions as the left's does.
    right_offset: int = 0

    @property
    def has_names(self) -> bool:
        """Whether the atlas names every region, with more than a number such as ``LABEL_7``."""
        numbered = (re.fullmatch(r"([LR]: )?(label_?)?\d+", name, re.IGNORECASE) for name in self.names.values())
        return all(self.names.values()) and not all(numbered)


class Grid(ABC):
    #: The image that it was read from.
    source: Path
    size: int
    #: The number of volumes or maps in the image that it was read from.
    n_maps: int
    #: Whether images hold more than the brain. Those that do are large, and are read a few maps at a time.
    has_background = False
    #: The header's TR in seconds, if it gives one.
    t_r: float | None = None

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def locate(self, element: int) -> str:
        """Where an element is, in words."""

    @abstractmethod
    def matches(self, other: "Grid") -> bool: ...

    @abstractmethod
    def blocks(self, path: Path, mask: np.ndarray, n_maps: int) -> Iterator[np.ndarray]:
        """The first maps of an image, a few at a time, as (n_masked, k) arrays."""

    @abstractmethod
    def write(self, folder: Path, name: str, values: np.ndarray, mask: np.ndarray) -> list[Path]:
        """Write (n_masked, n_maps) or (n_masked,) values as float32, with NaN outside the mask."""

    @abstractmethod
    def parcels(self, path: Path, mask: np.ndarray) -> Parcels: ...

    @abstractmethod
    def neighbourhoods(self, mask: np.ndarray, radius: float, mesh: Path | None) -> Neighbourhoods: ...

    @abstractmethod
    def edges(self, mask: np.ndarray, mesh: Path | None) -> np.ndarray | None:
        """(n, 2) pairs of masked elements that touch, if that is known."""

    def read(self, path: str | Path, mask: np.ndarray | None = None, most: int | None = None) -> np.ndarray:
        """(n_masked, n_maps) float32 values of an image on this grid."""
        mask = np.ones(self.size, dtype=bool) if mask is None else mask
        n_maps = self.require(path).n_maps
        values, filled = np.empty((np.count_nonzero(mask), min(n_maps, most or n_maps)), dtype=np.float32), 0
        for block in self.stream(path, mask, most):
            values[:, filled : filled + block.shape[1]] = block
            filled += block.shape[1]
        return values

    def stream(self, path: str | Path, mask: np.ndarray, most: int | None = None) -> Iterator[np.ndarray]:
        """The same, a few maps at a time."""
        own = self.require(path)
        with reading(path):
            yield from own.blocks(Path(path), mask, min(own.n_maps, most or own.n_maps))

    def require(self, path: str | Path) -> "Grid":
        """The grid of an image, which must be this one."""
        if not self.matches(other := open_grid(path)):
            raise InputError(f"{path}: its grid, {other.describe()}, is not that of the others, {self.describe()}")
        return other


def open_grid(path: str | Path) -> Grid:
    """Read an image's header."""
    import nibabel as nib

    from nipype_rsa.io.surfaces import CiftiGrid, GiftiGrid
    from nipype_rsa.io.volumes import VolumeGrid

    with reading(path):
        if str(path).endswith(".gii"):
            return GiftiGrid(Path(path))
        image = load_image(Path(path))
        return CiftiGrid(Path(path), image) if isinstance(image, nib.Cifti2Image) else VolumeGrid(Path(path), image)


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
