"""GIFTI and CIFTI: elements are vertices and subcortical voxels, matched by brain structure and never by position."""

from collections.abc import Iterator
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any, NamedTuple

import nibabel as nib
import numpy as np
from nibabel.cifti2 import BrainModelAxis, ScalarAxis

from nipype_rsa.core.discs import surface_discs
from nipype_rsa.core.errors import InputError
from nipype_rsa.core.limits import check_limit
from nipype_rsa.core.searchlight import Neighbourhoods, join_neighbourhoods, volume_spheres
from nipype_rsa.io.files import check_present, reading
from nipype_rsa.io.grids import Grid, Parcels, load_image, whole_labels
from nipype_rsa.io.lookups import NO_REGION, is_background
from nipype_rsa.io.names import hemispheres
from nipype_rsa.io.spaces import check_space_of
from nipype_rsa.io.volumes import coordinates_of, touching_voxels

CORTEX = {"L": "CIFTI_STRUCTURE_CORTEX_LEFT", "R": "CIFTI_STRUCTURE_CORTEX_RIGHT"}


class SurfaceGrid(Grid):
    def __init__(self, path: Path, axis: Any, n_maps: int) -> None:
        self.source, self.axis, self.size, self.n_maps = path, axis, len(axis), n_maps

    def describe(self) -> str:
        sizes = " and ".join(f"{n:,}" for n in self.axis.nvertices.values())
        return f"{self.size:,} elements on meshes of {sizes} vertices"

    def locate(self, element: int) -> str:
        if self.axis.volume_mask[element]:
            return coordinates_of(self.axis.voxel[element], self.axis.affine)
        return f"vertex {self.axis.vertex[element]} ({'L' if self.axis.name[element] == CORTEX['L'] else 'R'})"

    def matches(self, other: Grid) -> bool:
        return isinstance(other, SurfaceGrid) and type(other) is type(self) and self.axis == other.axis

    def cortex(self, mask: np.ndarray) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Each hemisphere, its columns, and the vertex that each is."""
        for side, structure in CORTEX.items():
            if (columns := np.flatnonzero(self.axis.name[mask] == structure)).size:
                yield side, columns, self.axis.vertex[mask][columns]

    def parcels(self, path: Path, mask: np.ndarray) -> Parcels:
        files = _read_atlas(path)
        offset = _right_offset(files)
        label_at: dict[tuple[Any, ...], int] = {}
        names: dict[int, str] = {}
        for side, (axis, labels, own_names) in files.items():
            self._check_atlas_axis(axis)
            shift = offset if side == "R" else 0
            labelled = zip(_places(axis), labels.tolist(), strict=True)
            label_at |= {place: label + shift for place, label in labelled if label}
            for label in np.unique(labels[labels > 0]).tolist():
                name = own_names.get(label) or ""
                names[label + shift] = f"{side}: {name}" if offset and name else name
        labels = np.array([label_at.get(place, 0) for place in _places(self.axis[mask])])
        return Parcels(labels, dict(sorted(names.items())), offset)

    def neighbourhoods(self, mask: np.ndarray, radius: float, mesh: Path | None) -> Neighbourhoods:
        if mesh is None:
            raise InputError("a searchlight on the surface needs its mesh; give a midthickness surface with --mesh")
        parts = [
            (columns, surface_discs(*self.mesh(mesh, side), vertices, radius))
            for side, columns, vertices in self.cortex(mask)
        ]
        for columns, volume in self._subcortex(mask):
            parts.append((columns, volume_spheres(volume, self.axis.affine, radius)))
        return join_neighbourhoods(parts)

    def edges(self, mask: np.ndarray, mesh: Path | None) -> np.ndarray | None:
        if mesh is None:
            return None
        pairs = [columns[touching_voxels(volume)] for columns, volume in self._subcortex(mask)]
        for side, columns, vertices in self.cortex(mask):
            coordinates, faces = self.mesh(mesh, side)
            column_of = np.full(len(coordinates), -1)
            column_of[vertices] = columns
            sides = column_of[faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)]
            pairs.append(np.unique(np.sort(sides[(sides >= 0).all(axis=1)], axis=1), axis=0))
        return np.concatenate(pairs)

    def mesh(self, path: Path, side: str) -> tuple[np.ndarray, np.ndarray]:
        """One hemisphere's coordinates and triangles, given the file of either."""
        from nilearn.surface import load_surf_mesh

        with reading(path):
            check_space_of(path, self.source)
            if side not in (files := hemispheres(path)):
                raise InputError(
                    f"the mesh of hemisphere {side} must be beside it, named with hemi-L and hemi-R or lh. and rh."
                )
            check_present(files[side])
            mesh = load_surf_mesh(files[side])
            self._check_density(CORTEX[side], len(mesh.coordinates))
            return np.asarray(mesh.coordinates, dtype=np.float64), np.asarray(mesh.faces, dtype=np.int64)

    def _subcortex(self, mask: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The columns that are voxels, in C order, and a volume of them; nothing if there are none."""
        if (columns := np.flatnonzero(self.axis.volume_mask[mask])).size:
            voxels, volume = self.axis.voxel[mask][columns], np.zeros(self.axis.volume_shape, dtype=bool)
            volume[tuple(voxels.T)] = True
            yield columns[np.lexsort(voxels.T[::-1])], volume

    def _check_atlas_axis(self, axis: Any) -> None:
        for structure, n_vertices in axis.nvertices.items():
            self._check_density(structure, n_vertices)
        if axis.volume_mask.any() and self.axis.volume_mask.any() and not np.allclose(axis.affine, self.axis.affine):
            raise InputError("its subcortical voxels are on another grid than the data's")

    def _check_density(self, structure: str, n_vertices: int) -> None:
        if n_vertices != (own := self.axis.nvertices.get(structure, n_vertices)):
            raise InputError(
                f"its density differs: it has {n_vertices:,} vertices in a hemisphere, and the data {own:,}"
            )

    def _scattered(self, values: np.ndarray, mask: np.ndarray) -> np.ndarray:
        data = np.full((values[0].size, self.size), np.nan, dtype=np.float32)
        data[:, mask] = values.T
        return data


class GiftiGrid(SurfaceGrid):
    def __init__(self, path: Path) -> None:
        shapes = {side: _gifti_shape(file) for side, file in _sides(path).items()}
        if len({n_maps for _, n_maps in shapes.values()}) > 1:
            raise InputError("its hemispheres have different numbers of maps")
        axis = _whole_cortex({side: n_vertices for side, (n_vertices, _) in shapes.items()})
        super().__init__(path, axis, next(iter(shapes.values()))[1])

    def blocks(self, path: Path, mask: np.ndarray, n_maps: int) -> Iterator[np.ndarray]:
        yield np.concatenate([_gifti_values(file)[:, :n_maps] for file in _sides(path).values()])[mask]

    def write(self, folder: Path, name: str, values: np.ndarray, mask: np.ndarray) -> list[Path]:
        data, paths = self._scattered(values, mask), []
        for side, columns, _ in self.cortex(np.ones(self.size, dtype=bool)):
            meta = nib.gifti.GiftiMetaData(AnatomicalStructurePrimary="CortexLeft" if side == "L" else "CortexRight")
            paths.append(folder / f"hemi-{side}_{name}.func.gii")
            nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(row[columns]) for row in data], meta=meta).to_filename(
                paths[-1]
            )
        return paths


class CiftiGrid(SurfaceGrid):
    def __init__(self, path: Path, image: Any) -> None:
        if not isinstance(axis := image.header.get_axis(1), BrainModelAxis):
            raise InputError("it is not a dense CIFTI file")
        super().__init__(path, axis, image.shape[0])

    def blocks(self, path: Path, mask: np.ndarray, n_maps: int) -> Iterator[np.ndarray]:
        yield np.asanyarray(nib.load(path).dataobj).T[mask, :n_maps]

    def write(self, folder: Path, name: str, values: np.ndarray, mask: np.ndarray) -> list[Path]:
        data = self._scattered(values, mask)
        image = nib.Cifti2Image(data, (ScalarAxis([str(k + 1) for k in range(len(data))]), self.axis))
        image.nifti_header.set_intent("ConnDenseScalar")
        image.to_filename(folder / f"{name}.dscalar.nii")
        return [folder / f"{name}.dscalar.nii"]


def _sides(path: Path) -> dict[str, Path]:
    if not (files := hemispheres(path)):
        raise InputError("its name must give its hemisphere, as hemi-L, lh. or .L. do")
    for file in files.values():
        check_present(file)
    return files


def _whole_cortex(n_vertices: dict[str, int]) -> Any:
    return reduce(add, [BrainModelAxis.from_surface(np.arange(n), n, CORTEX[side]) for side, n in n_vertices.items()])


def _gifti_values(path: Path) -> np.ndarray:
    return np.column_stack([array.data for array in nib.load(path).darrays])


def _gifti_shape(path: Path) -> tuple[int, int]:
    """From the first tags alone: nibabel would decode every map."""
    from xml.etree.ElementTree import iterparse

    with reading(path), path.open("rb") as file:
        tags = (tag for _, tag in iterparse(file, ["start"]) if tag.tag in ("GIFTI", "DataArray"))
        n_arrays, first = int(next(tags).attrib["NumberOfDataArrays"]), next(tags).attrib
        n_vertices, n_maps = int(first["Dim0"]), n_arrays * int(first.get("Dim1", 1))
        check_limit("vertices in a hemisphere", n_vertices)
        check_limit("maps in an image", n_maps)
    return n_vertices, n_maps


def _places(axis: Any) -> Iterator[tuple[str, int] | tuple[int, ...]]:
    columns = axis.name.tolist(), axis.vertex.tolist(), axis.voxel.tolist()
    return ((name, vertex) if vertex >= 0 else tuple(voxel) for name, vertex, voxel in zip(*columns, strict=True))


class _AtlasFile(NamedTuple):
    axis: Any
    #: One for each element of the axis, and 0 where there is no region.
    labels: np.ndarray
    names: dict[int, str]


def _read_atlas(path: Path) -> dict[str, _AtlasFile]:
    """The file of each hemisphere, or under "" one CIFTI file of both."""
    is_cifti = not path.name.endswith((".gii", ".annot"))
    if is_cifti and not isinstance(load_image(path), nib.Cifti2Image):
        raise InputError(
            "it is a volume atlas, but the data are on the surface; give .label.gii, .annot or .dlabel.nii"
        )
    files = {}
    for side, file in ({"": path} if is_cifti and not hemispheres(path) else _sides(path)).items():
        with reading(file):
            axis, labels, names = _read_cifti_atlas(file) if is_cifti else _read_hemisphere(file, side)
        no_region = [label for label, name in names.items() if NO_REGION.fullmatch(name or "")]
        labels = np.where((labels < 0) | np.isin(labels, no_region), 0, labels).astype(np.int64)
        files[side] = _AtlasFile(axis, labels, names)
    return files


def _right_offset(files: dict[str, _AtlasFile]) -> int:
    """FreeSurfer, and some label files, number the regions of both hemispheres alike. They are separate regions."""
    if len(files) < 2 or not np.intersect1d(files["L"].labels, files["R"].labels).any():
        return 0
    return 10 ** max(3, len(str(max(file.labels.max() for file in files.values()))))


def _read_cifti_atlas(path: Path) -> _AtlasFile:
    image = load_image(path)
    table = getattr(image.header.get_axis(0), "label", [{}])[0]
    names = {int(label): name for label, (name, _) in table.items()}
    return _AtlasFile(image.header.get_axis(1), whole_labels(np.asanyarray(image.dataobj[0])), names)


def _read_hemisphere(path: Path, side: str) -> _AtlasFile:
    if path.suffix == ".annot":
        labels, _, entries = nib.freesurfer.read_annot(path)
        listed = [entry.decode() for entry in entries]
        # A label is a place in the file's own table, or -1. That table need not begin with "unknown".
        first = 0 if is_background(listed[0]) else 1
        labels, names = labels + first, dict(enumerate(listed, first))
    else:
        _gifti_shape(path)  # Checks the limits.
        image = nib.load(path)
        labels, names = whole_labels(image.darrays[0].data).ravel(), image.labeltable.get_labels_as_dict()
    return _AtlasFile(_whole_cortex({side: len(labels)}), labels, names)
