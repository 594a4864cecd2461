"""Opening an image of any kind, as far as its header."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from nipype_rsa.core.errors import InputError
from nipype_rsa.io.files import reading
from nipype_rsa.io.images.grids import ColumnGrid, Grid, load_image
from nipype_rsa.io.images.surfaces import CiftiGrid, GiftiGrid
from nipype_rsa.io.images.volumes import VolumeGrid
from nipype_rsa.io.sources import InMemory, Source, path_of


def open_grid(source: Source | str, like: Grid | None = None) -> Grid:
    """A file, a nibabel image, a SurfaceImage, or a (n_maps, n_columns) array. It must be on the grid of ``like``."""
    with reading(source):
        grid = _of_object(source) if isinstance(source, InMemory) else _of_file(Path(source))
    if like and not like.matches(grid):
        raise InputError(f"{source}: its grid, {grid.describe()}, is not that of the others, {like.describe()}")
    return grid


def open_grids(sources: Sequence[Source], mask: Source | None = None) -> list[Grid]:
    """Images on one grid. The columns of arrays are the elements of the mask, if that is an image."""
    first = open_grid(sources[0])
    images = [first, *(open_grid(source, like=first) for source in sources[1:])]
    if not isinstance(first, ColumnGrid) or mask is None or isinstance(grid := open_grid(mask), ColumnGrid):
        return images
    inside = np.nan_to_num(grid.read(most=1)[:, 0]) > 0
    return [_on_mask(columns, grid, inside) for columns in images]


def _on_mask(columns: Grid, grid: Grid, mask: np.ndarray) -> Grid:
    """An array's columns as the elements of a mask, in the order of nilearn's maskers."""
    if columns.size != np.count_nonzero(mask):
        raise InputError(f"{columns.source}: it has {columns.size:,} columns, but the mask has {mask.sum():,} voxels")
    placed = grid.holding(columns.values(), mask)
    placed.source = columns.source
    return placed


def _of_file(path: Path) -> Grid:
    return GiftiGrid.of_file(path) if path.suffix == ".gii" else _of_image(path, load_image(path))


def _of_image(source: Source, image: Any) -> Grid:
    return CiftiGrid(source, image) if isinstance(image, nib.Cifti2Image) else VolumeGrid(source, image)


def _of_object(source: InMemory) -> Grid:
    value = source.value
    if isinstance(value, Grid):
        return value
    if isinstance(value, nib.GiftiImage):
        raise InputError("one GIFTI image is half a brain; give the path of either hemisphere, or a SurfaceImage")
    if hasattr(type(value), "dataobj"):
        grid = _of_image(source, value)
        if nib.is_proxy(value.dataobj) and path_of(source):
            return grid
        values = np.asanyarray(value.dataobj)
        return grid.holding(values.T if isinstance(grid, CiftiGrid) else values)
    if hasattr(value, "mesh") and hasattr(value.mesh, "parts"):
        return GiftiGrid.of_surface_image(source)
    values = np.atleast_2d(value)
    if values.ndim != 2 or values.dtype.kind not in "biuf":
        raise InputError(
            f"it must be an image, or numbers with a row for each map; it is {values.dtype} of shape {values.shape}"
        )
    return ColumnGrid(source, values.shape[1]).holding(values.T)
