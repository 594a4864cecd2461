"""Volumes: elements are voxels, in C order."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip

from nipype_rsa.core.errors import InputError
from nipype_rsa.core.regions.spheres import Neighbourhoods, volume_spheres
from nipype_rsa.io.images.grids import BLOCK_VALUES, AtlasLabels, Grid, load_image, whole_labels
from nipype_rsa.io.names import is_surface
from nipype_rsa.io.sources import InMemory, Source, name_of

_MIN_OVERLAP = 0.2
# NIfTI's codes of seconds and milliseconds. nibabel refuses a header whose other unit is not a standard one.
_PER_SECOND, _TIME_BITS = {8: 1, 16: 1000}, 56


class VolumeGrid(Grid):
    has_background = True

    def __init__(self, source: Source, image: Any) -> None:
        # AFNI keeps its maps along the fifth axis.
        if len(image.shape) < 3 or sum(length > 1 for length in image.shape[3:]) > 1:
            raise InputError(f"an image must be a volume or a series of volumes; its shape is {image.shape}")
        self.source, self.shape, self.affine = source, tuple(image.shape[:3]), image.affine
        self.size, self.n_maps = int(np.prod(self.shape)), int(np.prod(image.shape[3:]))
        self._header = image.header
        if isinstance(image.header, nib.Nifti1Header) and self.n_maps > 1 and image.shape[3] > 1:
            per_second = _PER_SECOND.get(int(image.header["xyzt_units"]) & _TIME_BITS)
            self.t_r = float(image.header.get_zooms()[3]) / per_second if per_second else None

    def describe(self) -> str:
        origin = ", ".join(f"{value:.4g}" for value in self.affine[:3, 3])
        sizes = " × ".join(f"{size:.3g}" for size in nib.affines.voxel_sizes(self.affine))
        return f"{' × '.join(map(str, self.shape))} voxels of {sizes} mm from ({origin})"

    def locate(self, element: int) -> str:
        return coordinates_of(np.unravel_index(element, self.shape), self.affine)

    def matches(self, other: Grid) -> bool:
        return (
            isinstance(other, VolumeGrid)
            and self.shape == other.shape
            and np.allclose(self.affine, other.affine, atol=1e-3)
        )

    def _blocks(self, path: Path, mask: np.ndarray, n_maps: int) -> Iterator[np.ndarray]:
        places, step = self.file_order(mask), 1 + BLOCK_VALUES // self.size
        with _open_data(path) as stored:
            data = stored.reshape((*self.shape, self.n_maps)) if len(stored.shape) > 4 else stored
            for start in range(0, n_maps, step):
                block = data[..., start : min(start + step, n_maps)] if len(data.shape) == 4 else np.asanyarray(data)
                yield block.reshape(self.size, -1, order="F").T.take(places, axis=1).T

    def file_order(self, mask: np.ndarray) -> np.ndarray:
        """Each masked voxel's place in a volume as NIfTI and MATLAB store it."""
        return np.ravel_multi_index(np.nonzero(mask.reshape(self.shape)), self.shape, order="F")

    def image(self, values: np.ndarray, mask: np.ndarray, mesh: Source | None = None) -> Any:
        data = np.full((values[0].size, self.size), np.nan, dtype=np.float32)
        data[:, self.file_order(mask)] = values.T
        image = nib.Nifti1Image(data.T.reshape(*self.shape, *values.shape[1:], order="F"), self.affine)
        if isinstance(self._header, nib.Nifti1Header):
            image.set_sform(self.affine, int(self._header["sform_code"]) or "aligned")
        image.header.set_xyzt_units("mm")
        return image

    def write(self, folder: Path, name: str, values: np.ndarray, mask: np.ndarray) -> list[Path]:
        path, image = folder / f"{name}.nii.gz", self.image(values, mask)
        # Without a name or a time in its header, the same values always give the same file.
        with path.open("wb") as file, igzip.IGzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as stream:
            image.to_stream(stream)
        return [path]

    def labels(self, source: Source, mask: np.ndarray) -> AtlasLabels:
        image = source.value if isinstance(source, InMemory) else None if is_surface(source) else load_image(source)
        if image is None or not hasattr(image, "affine"):
            raise InputError("it is a surface atlas, but the data are volumes; choose a surface with --space")
        if np.prod(image.shape[3:]) > 1 or "probseg" in name_of(source):
            raise InputError(f"it is a probability map or a stack of maps (shape {image.shape}), not a label image")
        atlas = whole_labels(np.asanyarray(image.dataobj).reshape(image.shape[:3]))
        # Importing nilearn's resampling would take each job nine times as long as this does.
        to_atlas = np.linalg.inv(image.affine) @ self.affine
        centres = nib.affines.apply_affine(to_atlas, np.argwhere(mask.reshape(self.shape)))
        nearest = np.floor(centres + 0.5001).astype(int)
        inside = ((nearest >= 0) & (nearest < atlas.shape)).all(axis=1)
        labels = np.zeros(len(nearest), dtype=np.int64)
        labels[inside] = atlas[tuple(nearest[inside].T)]
        # A small region lies mostly in the brain; a slab of brain lies mostly in a whole-brain atlas.
        n_labelled = np.count_nonzero(labels)
        of_atlas = n_labelled * abs(np.linalg.det(to_atlas)) / max(1, np.count_nonzero(atlas))
        if atlas.any() and max(of_atlas, n_labelled / len(labels)) < _MIN_OVERLAP:
            raise InputError(f"it barely overlaps the brain ({of_atlas:.0%} of it does), so it may be in another space")
        return AtlasLabels.unnamed(labels, atlas)

    def neighbourhoods(self, mask: np.ndarray, radius: float, mesh: Source | None) -> Neighbourhoods:
        return volume_spheres(mask.reshape(self.shape), self.affine, radius)

    def edges(self, mask: np.ndarray, mesh: Source | None) -> np.ndarray:
        return touching_voxels(mask.reshape(self.shape))


@contextmanager
def _open_data(path: Path) -> Iterator[Any]:
    """An image's array, still on disk. Through nibabel's own zlib, unpacking it would take most of a run's time."""
    image = nib.load(path, mmap=False)
    if not path.name.endswith(".nii.gz"):
        yield image.dataobj
        return
    with igzip.open(path) as stream:
        yield (data := type(image).from_stream(stream).dataobj)
        if stream.tell() == data.offset + math.prod(data.shape) * data.dtype.itemsize:
            # Only a read past the end checks the file against its checksum.
            stream.read(1)


def coordinates_of(voxel: Any, affine: np.ndarray) -> str:
    return f"({', '.join(f'{value:z.0f}' for value in nib.affines.apply_affine(affine, voxel))}) mm"


def touching_voxels(mask: np.ndarray) -> np.ndarray:
    """(n, 2) pairs of a 3D mask's voxels that share a face."""
    # scikit-learn's grid_to_graph is no faster, and takes a second to import.
    number = np.where(mask, np.cumsum(mask).reshape(mask.shape) - 1, -1)
    along = [np.moveaxis(number, axis, 0) for axis in range(3)]
    pairs = np.concatenate([np.column_stack([line[:-1].ravel(), line[1:].ravel()]) for line in along])
    return pairs[(pairs >= 0).all(axis=1)]
