"""Regions as people have them: a label image with a lookup table, several masks, the brain, or a searchlight."""

import glob
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nipype_rsa.core.errors import InputError, first_few
from nipype_rsa.core.regions import Regions
from nipype_rsa.io.files import reading
from nipype_rsa.io.grids import Grid, Parcels
from nipype_rsa.io.medial_wall import require_no_medial_wall
from nipype_rsa.io.names import natural_order, stem, surface_files
from nipype_rsa.io.region_names import name_regions, tables_beside
from nipype_rsa.io.spaces import check_space_of

_IMAGES = (".nii", ".nii.gz", ".mgz", ".gii", ".annot")


@dataclass(frozen=True, eq=False)
class NamedRegions:
    """Regions over the masked elements of a grid. A searchlight has no names, and its IDs are its centres' elements."""

    regions: Regions
    names: dict[int, str] | None


def load_regions(
    grid: Grid,
    mask: np.ndarray,
    atlas: Sequence[str | Path] | None = None,
    lookup: str | Path | None = None,
    radius: float | None = None,
    mesh: str | Path | None = None,
) -> NamedRegions:
    """One atlas file is a label image, and several are masks. With neither atlas nor radius, the mask is the region."""
    if atlas and radius is not None:
        raise InputError("give an atlas or a searchlight radius, not both")
    if not atlas:
        require_no_medial_wall(grid, mask)
    if radius is not None:
        spheres = Regions.around_columns(grid.neighbourhoods(mask, radius, Path(mesh) if mesh else None))
        return NamedRegions(replace(spheres, ids=np.flatnonzero(mask)), None)
    if not atlas:
        return NamedRegions(Regions.whole(int(mask.sum())), {1: "brain"})
    if len(atlas) > 1:
        masks = {number: _read_binary(grid, Path(path), mask) for number, path in enumerate(atlas, 1)}
        return NamedRegions(Regions.from_masks(masks), dict(zip(masks, map(_mask_name, atlas), strict=True)))
    path = Path(atlas[0])
    parcels = _read_parcels(grid, path, mask)
    if not parcels.names:
        raise InputError(f"{path}: it holds no region: every label is 0")
    listed = name_regions(path, parcels, Path(lookup) if lookup else None)
    names = {label: name or _default_name(path, parcels, label) for label, name in listed.items()}
    return NamedRegions(Regions.from_labels(parcels.labels, list(names)), names)


def region_files(path: str | Path) -> list[Path]:
    """The files that define an atlas's or a mask's regions and names: itself, its other hemisphere, and their tables.

    A file that is there but cannot be read is an error, or is listed.
    """
    path = Path(path)
    return [*(surface_files(path) or [path]), *tables_beside(path)]


def atlas_files(spec: str | Path) -> list[Path]:
    """A file, or the masks in a folder or matching a pattern. A pair of hemispheres counts once."""
    path = Path(spec)
    if path.is_file() or not (path.is_dir() or glob.has_magic(str(spec))):
        return [path]
    found = path.iterdir() if path.is_dir() else map(Path, glob.glob(str(spec)))  # noqa: PTH207
    images = [file for file in found if file.name.endswith(_IMAGES) and not file.name.startswith(".")]
    files = {next(iter(surface_files(file)), file) for file in images}
    if not files:
        raise InputError(f"{spec}: it holds or matches no image")
    return sorted(files, key=lambda file: natural_order(file.name))


def _read_parcels(grid: Grid, path: Path, mask: np.ndarray) -> Parcels:
    with reading(path):
        check_space_of(path, grid.source)
        return grid.parcels(path, mask)


def _read_binary(grid: Grid, path: Path, mask: np.ndarray) -> np.ndarray:
    parcels = _read_parcels(grid, path, mask)
    if len(parcels.names) > max(1, len(surface_files(path))):
        raise InputError(
            f"{path}: several files must each be a binary mask, but it has the labels {first_few(parcels.names)}"
        )
    return parcels.labels != 0


def _default_name(path: Path, parcels: Parcels, label: int) -> str:
    if offset := parcels.right_offset:
        return f"R: {label - offset}" if label > offset else f"L: {label}"
    return _mask_name(path) if list(parcels.names) == [1] else str(label)


def _mask_name(path: str | Path) -> str:
    """The same for every participant."""
    parts = [part for part in stem(path).split("_") if not re.match(r"(sub|ses|space|res|den)-|(mask|dseg)$", part)]
    return re.sub(r"(^|(?<=_))(desc|label|roi)-", "", "_".join(parts)) or stem(path)
