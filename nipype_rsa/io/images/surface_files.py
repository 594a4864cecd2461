"""Reading the files of a surface: maps, meshes and atlases."""

from functools import reduce
from operator import add
from pathlib import Path
from typing import Any, NamedTuple

import nibabel as nib
import numpy as np
from nibabel.cifti2 import BrainModelAxis

from nipype_rsa.core.errors import InputError
from nipype_rsa.core.limits import check_limit
from nipype_rsa.io.files import check_present, reading
from nipype_rsa.io.images.grids import load_image, whole_labels
from nipype_rsa.io.images.lookups import NO_REGION, is_background
from nipype_rsa.io.names import hemispheres, is_surface
from nipype_rsa.io.sources import InMemory, Source

CORTEX = {"L": "CIFTI_STRUCTURE_CORTEX_LEFT", "R": "CIFTI_STRUCTURE_CORTEX_RIGHT"}
#: What nilearn calls the hemispheres.
NILEARN_PARTS = {"L": "left", "R": "right"}


def hemisphere_files(path: Path) -> dict[str, Path]:
    if not (files := hemispheres(path)):
        raise InputError("its name must give its hemisphere, as hemi-L, lh. or .L. do")
    for file in files.values():
        check_present(file)
    return files


def parts_of(surface_image: Any) -> dict[str, np.ndarray]:
    parts = surface_image.data.parts
    return {side: np.asarray(parts[name]) for side, name in NILEARN_PARTS.items() if name in parts}


def read_mesh(path: Path, side: str) -> Any:
    from nilearn.surface import load_surf_mesh

    if side not in (files := hemispheres(path)):
        raise InputError(
            f"the mesh of hemisphere {side} must be beside it, named with hemi-L and hemi-R or lh. and rh."
        )
    check_present(files[side])
    return load_surf_mesh(files[side])


def whole_cortex(n_vertices: dict[str, int]) -> Any:
    return reduce(add, [BrainModelAxis.from_surface(np.arange(n), n, CORTEX[side]) for side, n in n_vertices.items()])


def gifti_values(path: Path) -> np.ndarray:
    return np.column_stack([array.data for array in nib.load(path).darrays])


def gifti_shape(path: Path) -> tuple[int, int]:
    """From the first tags alone: nibabel would decode every map."""
    from xml.etree.ElementTree import iterparse

    with reading(path), path.open("rb") as file:
        tags = (tag for _, tag in iterparse(file, ["start"]) if tag.tag in ("GIFTI", "DataArray"))
        n_arrays, first = int(next(tags).attrib["NumberOfDataArrays"]), next(tags).attrib
        n_vertices, n_maps = int(first["Dim0"]), n_arrays * int(first.get("Dim1", 1))
        check_limit("vertices in a hemisphere", n_vertices)
        check_limit("maps in an image", n_maps)
    return n_vertices, n_maps


class _AtlasFile(NamedTuple):
    axis: Any
    #: One for each element of the axis, and 0 where there is no region.
    labels: np.ndarray
    names: dict[int, str]


def read_surface_atlas(source: Source) -> dict[str, _AtlasFile]:
    """The labels of each hemisphere, or under "" one CIFTI image of both."""
    files = {}
    for side, (axis, labels, names) in _read_as_stored(source).items():
        no_region = [label for label, name in names.items() if NO_REGION.fullmatch(name or "")]
        labels = np.where((labels < 0) | np.isin(labels, no_region), 0, labels).astype(np.int64)
        files[side] = _AtlasFile(axis, labels, names)
    return files


def _read_as_stored(source: Source) -> dict[str, _AtlasFile]:
    if isinstance(source, InMemory) and hasattr(source.value, "mesh"):
        parts = {side: whole_labels(values.ravel()) for side, values in parts_of(source.value).items()}
        return {side: _AtlasFile(whole_cortex({side: len(labels)}), labels, {}) for side, labels in parts.items()}
    if isinstance(source, InMemory):
        return {"": _of_cifti(source.value)}
    is_cifti, files = not source.name.endswith((".gii", ".annot")), {}
    if is_cifti and not (is_surface(source) and hemispheres(source)):
        return {"": _of_cifti(load_image(source))}
    for side, file in hemisphere_files(source).items():
        with reading(file):
            files[side] = _of_cifti(load_image(file)) if is_cifti else _read_hemisphere(file, side)
    return files


def right_offset(files: dict[str, _AtlasFile]) -> int:
    """FreeSurfer, and some label files, number the regions of both hemispheres alike. They are separate regions."""
    if len(files) < 2 or not np.intersect1d(files["L"].labels, files["R"].labels).any():
        return 0
    return 10 ** max(3, len(str(max(file.labels.max() for file in files.values()))))


def _of_cifti(image: Any) -> _AtlasFile:
    if not isinstance(image, nib.Cifti2Image):
        raise InputError(
            "it is a volume atlas, but the data are on the surface; give .label.gii, .annot or .dlabel.nii"
        )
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
        gifti_shape(path)  # Checks the limits.
        image = nib.load(path)
        labels, names = whole_labels(image.darrays[0].data).ravel(), image.labeltable.get_labels_as_dict()
    return _AtlasFile(whole_cortex({side: len(labels)}), labels, names)
