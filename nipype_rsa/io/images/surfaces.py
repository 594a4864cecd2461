"""GIFTI and CIFTI: elements are vertices and subcortical voxels, matched by brain structure and never by position."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.cifti2 import BrainModelAxis, ScalarAxis

from nipype_rsa.core.errors import InputError
from nipype_rsa.core.regions.discs import surface_discs
from nipype_rsa.core.regions.spheres import Neighbourhoods, join_neighbourhoods, volume_spheres
from nipype_rsa.io.files import reading
from nipype_rsa.io.images.grids import AtlasLabels, Grid
from nipype_rsa.io.images.spaces import check_space_of, data_space
from nipype_rsa.io.images.surface_files import (
    CORTEX,
    NILEARN_PARTS,
    gifti_shape,
    gifti_values,
    hemisphere_files,
    parts_of,
    read_mesh,
    read_surface_atlas,
    right_offset,
    whole_cortex,
)
from nipype_rsa.io.images.volumes import coordinates_of, touching_voxels
from nipype_rsa.io.sources import InMemory, Source

_FSAVERAGE5_VERTICES = 10242


class SurfaceGrid(Grid):
    def __init__(self, source: Source, axis: Any, n_maps: int) -> None:
        self.source, self.axis, self.size, self.n_maps = source, axis, len(axis), n_maps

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

    def labels(self, atlas: Source, mask: np.ndarray) -> AtlasLabels:
        files = read_surface_atlas(atlas)
        offset = right_offset(files)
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
        return AtlasLabels(labels, dict(sorted(names.items())), offset)

    def neighbourhoods(self, mask: np.ndarray, radius: float, mesh: Source | None) -> Neighbourhoods:
        if mesh is None:
            raise InputError("a searchlight on the surface needs its mesh; give a midthickness surface with --mesh")
        parts = [
            (columns, surface_discs(*self.mesh(mesh, side), vertices, radius))
            for side, columns, vertices in self.cortex(mask)
        ]
        for columns, volume in self._subcortex(mask):
            parts.append((columns, volume_spheres(volume, self.axis.affine, radius)))
        return join_neighbourhoods(parts)

    def edges(self, mask: np.ndarray, mesh: Source | None) -> np.ndarray | None:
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

    def mesh(self, source: Source, side: str) -> tuple[np.ndarray, np.ndarray]:
        """One hemisphere's coordinates and triangles, given the file of either, or nilearn's mesh of both."""
        with reading(source):
            check_space_of(source, self.source)
            if isinstance(source, InMemory) and not hasattr(source.value, "parts"):
                raise InputError("it must be a nilearn mesh of both hemispheres, such as load_fsaverage()['pial']")
            mesh = source.value.parts[NILEARN_PARTS[side]] if isinstance(source, InMemory) else read_mesh(source, side)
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
    """Every vertex of one hemisphere or both."""

    @classmethod
    def of_file(cls, path: Path) -> "GiftiGrid":
        shapes = {side: gifti_shape(file) for side, file in hemisphere_files(path).items()}
        if len({n_maps for _, n_maps in shapes.values()}) > 1:
            raise InputError("its hemispheres have different numbers of maps")
        axis = whole_cortex({side: n_vertices for side, (n_vertices, _) in shapes.items()})
        return cls(path, axis, next(iter(shapes.values()))[1])

    @classmethod
    def of_surface_image(cls, source: InMemory) -> "GiftiGrid":
        parts = parts_of(source.value)
        grid = cls(source, whole_cortex({side: len(values) for side, values in parts.items()}), 0)
        grid.own_mesh = InMemory(f"the mesh of {source}", source.value.mesh)
        return grid.holding(np.concatenate(list(parts.values())))

    def image(self, values: np.ndarray, mask: np.ndarray, mesh: Source | None = None) -> Any:
        from nilearn.surface import InMemoryMesh, SurfaceImage

        mesh = mesh or self.own_mesh or self._template_mesh()
        data = self._scattered(values, mask).T.reshape(self.size, *values.shape[1:])
        sides = list(self.cortex(np.ones(self.size, dtype=bool)))
        meshes = {NILEARN_PARTS[side]: InMemoryMesh(*self.mesh(mesh, side)) for side, _, _ in sides}
        return SurfaceImage(meshes, {NILEARN_PARTS[side]: data[elements] for side, elements, _ in sides})

    def _template_mesh(self) -> InMemory:
        """The midthickness of fsaverage5, from the surfaces that nilearn ships."""
        from nilearn.datasets import load_fsaverage
        from nilearn.surface import InMemoryMesh, PolyMesh

        is_fsaverage = (data_space(self.source) or "").startswith("fsaverage")
        if not is_fsaverage or set(self.axis.nvertices.values()) != {_FSAVERAGE5_VERTICES}:
            raise InputError("a SurfaceImage needs its surface; give either hemisphere's midthickness as mesh")
        surfaces, parts = load_fsaverage("fsaverage5"), {}
        for name in NILEARN_PARTS.values():
            pial, white = surfaces["pial"].parts[name], surfaces["white_matter"].parts[name]
            parts[name] = InMemoryMesh((pial.coordinates + white.coordinates) / 2, pial.faces)
        return InMemory("fsaverage5", PolyMesh(**parts))

    def _blocks(self, path: Path, mask: np.ndarray, n_maps: int) -> Iterator[np.ndarray]:
        yield np.concatenate([gifti_values(file)[:, :n_maps] for file in hemisphere_files(path).values()])[mask]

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
    def __init__(self, source: Source, image: Any) -> None:
        if not isinstance(axis := image.header.get_axis(1), BrainModelAxis):
            raise InputError("it is not a dense CIFTI file")
        super().__init__(source, axis, image.shape[0])

    def _blocks(self, path: Path, mask: np.ndarray, n_maps: int) -> Iterator[np.ndarray]:
        yield np.asanyarray(nib.load(path).dataobj).T[mask, :n_maps]

    def image(self, values: np.ndarray, mask: np.ndarray, mesh: Source | None = None) -> Any:
        data = self._scattered(values, mask)
        image = nib.Cifti2Image(data, (ScalarAxis([str(k + 1) for k in range(len(data))]), self.axis))
        image.nifti_header.set_intent("ConnDenseScalar")
        return image

    def write(self, folder: Path, name: str, values: np.ndarray, mask: np.ndarray) -> list[Path]:
        self.image(values, mask).to_filename(folder / f"{name}.dscalar.nii")
        return [folder / f"{name}.dscalar.nii"]


def _places(axis: Any) -> Iterator[tuple[str, int] | tuple[int, ...]]:
    columns = axis.name.tolist(), axis.vertex.tolist(), axis.voxel.tolist()
    return ((name, vertex) if vertex >= 0 else tuple(voxel) for name, vertex, voxel in zip(*columns, strict=True))
