"""Regions as people have them: a label image with a lookup table, several masks, the brain, or a searchlight."""

import glob
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nipype_rsa.core.errors import InputError, first_few
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.io.files import reading
from nipype_rsa.io.images.grids import AtlasLabels, Grid, whole_labels
from nipype_rsa.io.images.medial_wall import require_no_medial_wall
from nipype_rsa.io.images.places import Parcels, Places, Searchlights
from nipype_rsa.io.images.region_names import name_regions, tables_beside
from nipype_rsa.io.images.spaces import check_space_of
from nipype_rsa.io.names import natural_order, stem, surface_files
from nipype_rsa.io.sources import InMemory, Source, path_of

ATLAS_FORMATS = (".nii", ".nii.gz", ".mgz", ".gii", ".annot")


@dataclass(frozen=True, eq=False)
class RegionChoice:
    """One atlas is a label image, and several are masks. With neither atlas nor radius, the mask is the one region.

    In memory, the atlas may also be `Regions`, or an integer for each column.
    """

    atlas: Sequence[Source] = ()
    lookup: Source | None = None
    radius: float | None = None
    mesh: Source | None = None
    #: With these, every atlas is a mask, even if there is one.
    mask_names: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.atlas and self.radius is not None:
            raise InputError("give an atlas or a searchlight radius, not both")
        if self.lookup and len(self.atlas) != 1:
            raise InputError("atlas_labels names the regions of one label image; give masks as a dict by name")
        for source in (source for source in self.atlas if isinstance(source, InMemory)):
            is_image = hasattr(type(source.value), "dataobj") or hasattr(source.value, "mesh")
            if not (is_image or isinstance(source.value, np.ndarray | Regions)):
                raise InputError(
                    f"{source}: it must be a label image, a nilearn atlas or labels masker, masks, Regions or an "
                    f"integer for each column; it is {type(source.value).__name__}"
                )

    def files(self) -> dict[str, list[Source]]:
        """What defines the regions, by role."""
        lookup, mesh = ([source] if source else [] for source in (self.lookup, self.mesh))
        return {"atlas": list(self.atlas), "atlas_labels": lookup, "mesh": mesh}

    def load(self, grid: Grid, mask: np.ndarray) -> tuple[Regions, Places]:
        """The regions as sets of the mask's elements, and what they are."""
        mesh = self.mesh or grid.own_mesh
        regions, names = self._regions(grid, mask, mesh)
        if regions.is_searchlight:
            return replace(regions, ids=np.flatnonzero(mask)), Searchlights(grid.emptied(), mesh)
        inside = np.zeros(regions.n_columns)
        inside[regions.columns] = np.repeat(regions.ids, regions.sizes)
        labels = np.full(grid.size, np.nan)
        labels[mask] = inside
        return regions, Parcels(names, (grid.emptied(), labels), mesh)

    def _regions(self, grid: Grid, mask: np.ndarray, mesh: Source | None) -> tuple[Regions, dict[int, str]]:
        if not self.atlas:
            require_no_medial_wall(grid, mask)
            if self.radius is not None:
                return Regions.around_columns(grid.neighbourhoods(mask, self.radius, mesh)), {}
            return Regions.whole(int(mask.sum())), {1: "brain"}
        if len(self.atlas) > 1 or self.mask_names:
            masks = {number: _read_binary(grid, source, mask) for number, source in enumerate(self.atlas, 1)}
            return Regions.from_masks(masks), dict(
                zip(masks, self.mask_names or map(_mask_name, self.atlas), strict=True)
            )
        (source,) = self.atlas
        if isinstance(source, InMemory) and isinstance(source.value, Regions):
            regions, names = _numbered(source.value, int(mask.sum()))
            unnamed = AtlasLabels(regions.ids, dict.fromkeys(names, ""))
            return regions, name_regions(source, unnamed, self.lookup) if self.lookup else names
        labels = _read_labels(grid, source, mask)
        if not labels.names:
            raise InputError(f"{source}: it holds no region: every label is 0")
        listed = name_regions(source, labels, self.lookup)
        names = {label: name or _default_name(source, labels, label) for label, name in listed.items()}
        return Regions.from_labels(labels.labels, list(names)), names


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
    images = [file for file in found if file.name.endswith(ATLAS_FORMATS) and not file.name.startswith(".")]
    files = {next(iter(surface_files(file)), file) for file in images}
    if not files:
        raise InputError(f"{spec}: it holds or matches no image")
    return sorted(files, key=lambda file: natural_order(file.name))


def _numbered(regions: Regions, n_columns: int) -> tuple[Regions, dict[int, str]]:
    """Regions that have names for IDs get numbers."""
    if regions.n_columns != n_columns:
        raise InputError(f"atlas: its regions are over {regions.n_columns:,} columns, but the mask has {n_columns:,}")
    is_numbered = regions.ids.dtype.kind in "iu" and regions.ids.min() > 0
    ids = regions.ids if is_numbered else 1 + np.arange(len(regions))
    return replace(regions, ids=ids), dict(zip(ids.tolist(), map(str, regions.ids.tolist()), strict=True))


def _read_labels(grid: Grid, source: Source, mask: np.ndarray) -> AtlasLabels:
    with reading(source):
        if isinstance(source, InMemory) and isinstance(source.value, np.ndarray):
            return _labels_of_columns(source.value, mask)
        check_space_of(source, grid.source)
        return grid.labels(source, mask)


def _labels_of_columns(values: np.ndarray, mask: np.ndarray) -> AtlasLabels:
    if values.shape not in ((mask.sum(),), mask.shape) or values.dtype.kind not in "biuf":
        raise InputError(
            f"it needs an integer for each of {mask.sum():,} columns; it is {values.dtype} of shape {values.shape}"
        )
    labels = whole_labels(values)
    return AtlasLabels.unnamed(labels[mask] if labels.shape == mask.shape else labels, labels)


def _read_binary(grid: Grid, source: Source, mask: np.ndarray) -> np.ndarray:
    found = _read_labels(grid, source, mask)
    if len(found.names) > (2 if found.right_offset else max(1, len(surface_files(str(source))))):
        raise InputError(
            f"{source}: several files must each be a binary mask, but it has the labels {first_few(found.names)}"
        )
    return found.labels != 0


def _default_name(source: Source, labels: AtlasLabels, label: int) -> str:
    if offset := labels.right_offset:
        return f"R: {label - offset}" if label > offset else f"L: {label}"
    return _mask_name(source) if list(labels.names) == [1] else str(label)


def _mask_name(source: Source) -> str:
    """The same for every participant."""
    if (path := path_of(source)) is None:
        return str(source)
    parts = [part for part in stem(path).split("_") if not re.match(r"(sub|ses|space|res|den)-|(mask|dseg)$", part)]
    return re.sub(r"(^|(?<=_))(desc|label|roi)-", "", "_".join(parts)) or stem(path)
