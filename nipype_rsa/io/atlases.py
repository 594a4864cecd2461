"""Regions as people have them: a label image with a lookup table, several masks, the brain, or a searchlight."""

import glob
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nipype_rsa.core.errors import InputError, blame, first_few, repeated
from nipype_rsa.core.regions import Regions
from nipype_rsa.io.files import reading
from nipype_rsa.io.grids import Grid
from nipype_rsa.io.names import beside, entities, hemispheres, natural_order, stem
from nipype_rsa.io.tables import find_column, numeric_column, read_table, require_column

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
    if radius is not None:
        if atlas:
            raise InputError("give an atlas or a searchlight radius, not both")
        spheres = Regions.around_columns(grid.neighbourhoods(mask, radius, Path(mesh) if mesh else None))
        return NamedRegions(replace(spheres, ids=np.flatnonzero(mask)), None)
    if not atlas:
        return NamedRegions(Regions.whole(int(mask.sum())), {1: "brain"})
    if len(atlas) > 1:
        masks = {number: _read_binary(grid, Path(path), mask) for number, path in enumerate(atlas, 1)}
        return NamedRegions(Regions.from_masks(masks), dict(zip(masks, map(_mask_name, atlas), strict=True)))
    with reading(atlas[0]):
        labels, names = grid.labels(Path(atlas[0]), mask)
        if not names:
            raise InputError("it holds no region: every label is 0")
    lookup = lookup or next((path for path in lookup_files(atlas[0]) if path.exists()), None)
    listed = read_lookup(lookup) if lookup else {}
    if lookup and not set(listed) & set(names):
        raise InputError(f"{lookup}: it names none of the labels of {atlas[0]}, which are {first_few(names)}")
    alone = _mask_name(atlas[0]) if list(names) == [1] else None
    names = {label: listed.get(label) or name or alone or str(label) for label, name in names.items()}
    return NamedRegions(Regions.from_labels(labels, list(names)), names)


def lookup_files(atlas: str | Path) -> list[Path]:
    """Where an atlas's names may be: beside it, under the same name or that name without its space and resolution."""
    general = re.sub(r"(^|_)(space|tpl|res|den|hemi)-[^_]+", "", stem(atlas)).lstrip("_")
    return [beside(atlas, ".tsv"), beside(atlas, ".txt"), Path(atlas).with_name(f"{general}.tsv")]


def read_lookup(path: str | Path) -> dict[int, str]:
    """A BIDS table of ``index`` and ``name``, or a FreeSurfer-style table: ``17 Left-Hippocampus 220 216 20 0``."""
    with reading(path):
        lines = [line.split() for line in Path(path).read_text("utf-8-sig").splitlines()]
        lines = [words for words in lines if words and not words[0].startswith("#")]
        if lines and all(len(words) > 1 and words[0].isdigit() for words in lines):
            coloured = all(len(words) > 5 and "".join(words[-4:]).isdigit() for words in lines)
            labels = [int(words[0]) for words in lines]
            names = [" ".join(words[1 : -4 if coloured else None]) for words in lines]
        else:
            table = read_table(path)
            numbers = numeric_column(table, "index")
            if not (numbers == numbers.round()).all():
                raise InputError(f"line {table.index[numbers != numbers.round()][0]}: the index is not a whole number")
            column = find_column(table.columns, "name") or find_column(table.columns, "label")
            labels, names = numbers.astype(int).tolist(), table[column or require_column(table, "name")].tolist()
        if twice := repeated(labels):
            raise InputError(f"it lists these labels twice: {first_few(twice)}")
        return dict(zip(labels, names, strict=True))


def atlas_files(spec: str | Path) -> list[Path]:
    """A file, or the masks in a folder or matching a pattern. A pair of hemispheres counts once."""
    path = Path(spec)
    if path.is_file() or not (path.is_dir() or glob.has_magic(str(spec))):
        return [path]
    found = path.iterdir() if path.is_dir() else map(Path, glob.glob(str(spec)))  # noqa: PTH207
    images = [file for file in found if file.name.endswith(_IMAGES) and not file.name.startswith(".")]
    files = {
        next(iter(hemispheres(file).values()), file) if file.suffix in (".gii", ".annot") else file for file in images
    }
    if not files:
        raise InputError(f"{spec}: it holds or matches no image")
    return sorted(files, key=lambda file: natural_order(file.name))


def check_space(path: Path, space: str, subject: str) -> None:
    """Refuse an atlas whose name says that it is for another space or participant."""
    found = entities(path)
    with blame(path):
        if (named := found.get("space") or found.get("tpl") or space).split("+")[0] != space.split("+")[0]:
            raise InputError(f"it is named for the space {named}, but the data are in {space}")
        if found.get("sub", subject) != subject and space in ("T1w", "anat", "fsnative"):
            raise InputError(
                f"it is in the anatomy of sub-{found['sub']}, not sub-{subject}; put {{subject}} in its path"
            )


def _read_binary(grid: Grid, path: Path, mask: np.ndarray) -> np.ndarray:
    with reading(path):
        labels, names = grid.labels(path, mask)
        if len(names) > (2 if hemispheres(path) else 1):
            raise InputError(f"several files must each be a binary mask, but it has the labels {first_few(names)}")
        return labels != 0


def _mask_name(path: str | Path) -> str:
    """The same for every participant."""
    parts = [part for part in stem(path).split("_") if not re.match(r"(sub|ses|space|res|den)-|(mask|dseg)$", part)]
    return re.sub(r"(^|(?<=_))(desc|label|roi)-", "", "_".join(parts)) or stem(path)
