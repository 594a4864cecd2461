"""The medial wall closes a hemisphere's mesh, and is no cortex. Since 22.1, fMRIPrep leaves data on it in GIFTI."""

import os
from functools import cache
from pathlib import Path

import nibabel as nib
import numpy as np

from nipype_rsa.core.errors import InputError
from nipype_rsa.io.files import reading
from nipype_rsa.io.images.grids import Grid
from nipype_rsa.io.images.spaces import data_space
from nipype_rsa.io.images.surfaces import GiftiGrid
from nipype_rsa.io.names import entities
from nipype_rsa.io.sources import Source, path_of

#: By their vertices in a hemisphere. Each begins with the vertices of those before it.
_FSAVERAGE = {642: "fsaverage3", 2562: "fsaverage4", 10242: "fsaverage5", 40962: "fsaverage6", 163842: "fsaverage"}
_FSAVERAGE5_VERTICES = 10242
# The wall is well over 3% of a hemisphere.
_MOST_CORTEX = 0.97


def without_medial_wall(grid: Grid, mask: np.ndarray) -> np.ndarray:
    """The mask of an image without the vertices that are known not to be cortex."""
    if not isinstance(grid, GiftiGrid) or not (image := path_of(grid.source)):
        return mask
    mask = mask.copy()
    for side, elements, _ in grid.cortex(np.ones(grid.size, dtype=bool)):
        n_vertices = len(elements)
        if path := _cortex_file(image, side, n_vertices):
            mask[elements] &= _read_cortex(path, n_vertices, nested=_space(image) != "fsnative")
        elif _is_fsaverage(image, n_vertices) and n_vertices <= _FSAVERAGE5_VERTICES:
            wall = elements[_fsaverage5_wall(side)[:n_vertices]]
            # Data that are blank there already have a more exact outline than this one.
            if mask[wall].mean() > 0.25:
                mask[wall] = False
    return mask


def require_no_medial_wall(grid: Grid, mask: np.ndarray) -> None:
    """Refuse a mask that must hold the wall, as it has nearly all of a hemisphere. Only an atlas could leave it out."""
    if not isinstance(grid, GiftiGrid):
        return
    is_freesurfer = _space(grid.source).startswith(("fsaverage", "fsnative"))
    for side, elements, _ in grid.cortex(np.ones(grid.size, dtype=bool)):
        if is_freesurfer and len(elements) > _FSAVERAGE5_VERTICES and mask[elements].mean() > _MOST_CORTEX:
            raise InputError(
                f"{grid.source}: it has data on the medial wall, and nothing says where that is. Give an atlas, or "
                f"put FreeSurfer's subjects folder, with its label/{side.lower()}h.cortex.label files, in the "
                "derivatives as sourcedata/freesurfer. For fsaverage spaces, SUBJECTS_DIR may name it"
            )


def cortex_files(grid: Grid) -> list[Path]:
    """The files that say where an image's cortex is."""
    if not isinstance(grid, GiftiGrid) or not (image := path_of(grid.source)):
        return []
    sides = grid.cortex(np.ones(grid.size, dtype=bool))
    return [path for side, elements, _ in sides if (path := _cortex_file(image, side, len(elements)))]


def _space(image: Source) -> str:
    return data_space(image) or ""


def _is_fsaverage(image: Path, n_vertices: int) -> bool:
    return _space(image).startswith("fsaverage") and n_vertices in _FSAVERAGE


def _cortex_file(image: Path, side: str, n_vertices: int) -> Path | None:
    subject = f"sub-{entities(image).get('sub')}"
    tops = [folder.parent for folder in image.absolute().parents if folder.name == subject][:1]
    # Estimates that another tool made lie beside fMRIPrep's folder.
    tops += [top.parent / "fmriprep" for top in tops]
    subjects_dirs = [path for top in tops for path in (top / "sourcedata/freesurfer", top.parent / "freesurfer")]
    label = f"label/{side.lower()}h.cortex.label"
    if _is_fsaverage(image, n_vertices):
        subjects_dirs += [Path(folder) for folder in [os.environ.get("SUBJECTS_DIR")] if folder]
        templates = [name for size, name in _FSAVERAGE.items() if size >= n_vertices]
        candidates = [folder / template / label for folder in subjects_dirs for template in templates]
    elif _space(image) == "fsnative":
        session = f"ses-{entities(image).get('ses')}"
        # A session may have a reconstruction of its own.
        labels = [folder / name / label for folder in subjects_dirs for name in (f"{subject}_{session}", subject)]
        folders = [(top / subject, own) for top in tops for own in (f"{session}/anat", "anat", "ses-*/anat")]
        maps = [
            path
            for ending in ("desc-cortex_mask.label.gii", "thickness.shape.gii")
            for folder, own in folders
            for path in sorted(folder.glob(f"{own}/sub-*_hemi-{side}_{ending}"))
        ]
        candidates = labels + [path for path in maps if "space" not in entities(path)]
    else:
        return None
    return next(filter(os.path.lexists, candidates), None)


def _read_cortex(path: Path, n_vertices: int, nested: bool) -> np.ndarray:
    """``nested`` allows the file of a finer mesh."""
    with reading(path):
        if path.suffix == ".gii":
            # The wall has no thickness.
            cortex = np.nan_to_num(nib.load(path).darrays[0].data).ravel() != 0
            fits = len(cortex) == n_vertices
        else:
            vertices = nib.freesurfer.read_label(path)
            cortex = np.isin(np.arange(n_vertices), vertices)
            fits = nested or (vertices < n_vertices).all()
        if not fits or cortex.mean() < 0.8:
            raise InputError(f"it should outline the cortex, but does not fit the data's {n_vertices:,} vertices")
        return cortex


@cache
def _fsaverage5_wall(side: str) -> np.ndarray:
    """From the surfaces that nilearn ships: what has no thickness, and the hole in the flat map."""
    from nilearn.datasets import load_fsaverage, load_fsaverage_data

    meshes, name = load_fsaverage("fsaverage5"), "left" if side == "L" else "right"
    vertices, faces = np.arange(_FSAVERAGE5_VERTICES), meshes["pial"].parts[name].faces
    is_cut = ~np.isin(vertices, meshes["flat"].parts[name].faces)
    # The cuts that let the cortex lie flat are too narrow to hold a whole triangle.
    in_hole = np.isin(vertices, faces[is_cut[faces].all(axis=1)])
    return in_hole | (load_fsaverage_data("fsaverage5", data_type="thickness").data.parts[name] == 0)
