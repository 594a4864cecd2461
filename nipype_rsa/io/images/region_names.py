"""Which lookup table belongs to an atlas, and which of its names to each label."""

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from nipype_rsa.core.errors import InputError, blame, count, first_few
from nipype_rsa.io.images.grids import AtlasLabels
from nipype_rsa.io.images.lookups import NO_REGION, Lookup, NameList, is_background, read_lookup, try_lookup
from nipype_rsa.io.names import hemispheres, stem, surface_files
from nipype_rsa.io.sources import Source, path_of

_EXTENSIONS = (".tsv", ".txt", ".csv", ".xml", ".lut")
# Parts of an atlas's name that its table may lack, each dropped in turn: they do not change what a label means.
_VERSIONS = (
    r"(^|_)((res|den|hemi)-[^_]+|desc-th\d+|FSLMNI152_\dmm)(?=_|$)",
    r"(^|_)(space|tpl|cohort)-[^_]+",
)


def lookup_files(atlas: str | Path) -> list[Path]:
    """Where an atlas's names may be, in order of preference."""
    atlas = Path(atlas)
    stems = [stem(atlas)]
    for version in _VERSIONS:
        stems.append(re.sub(version, "", stems[-1]).lstrip("_"))
    names = [own + extension for own in stems for extension in _EXTENSIONS]
    files = [atlas.parent / name for name in (*names, f"{stems[0]}.nii.txt")]
    # fMRIPrep keeps one desc-aparcaseg_dseg.tsv for all participants, at the top of its folder.
    if inherited := re.fullmatch(r"(sub-[^_]+)_(?:.*_)?(desc-(?:aparc)?aseg_dseg)", stems[-1]):
        tops = [folder.parent for folder in atlas.absolute().parents if folder.name == inherited[1]]
        files += [top / f"{inherited[2]}.tsv" for top in tops[:1]]
    return list(dict.fromkeys(files))


def tables_beside(atlas: Path) -> list[Path]:
    """The lookup tables beside an atlas. BIDS says that a ``_dseg.tsv`` is one; other files must look like one."""
    candidates = dict.fromkeys(table for file in surface_files(atlas) or [atlas] for table in lookup_files(file))
    present = filter(os.path.lexists, candidates)
    return [path for path in present if path.name.endswith("_dseg.tsv") or try_lookup(path, "L")]


def name_regions(atlas: Source, found: AtlasLabels, table: Source | None) -> dict[int, str]:
    """A name for each label, or "": from the given table, one beside the atlas, or the atlas itself."""
    if table:
        return _named_by(table, atlas, found, required=True) or found.names
    file = path_of(atlas)
    for path in tables_beside(file) if file else ():
        if names := _named_by(path, atlas, found, required=path.name.endswith("_dseg.tsv")):
            return names
    return found.names


def _named_by(table: Source, atlas: Source, found: AtlasLabels, required: bool) -> dict[int, str] | None:
    """None if the table is not of this atlas, and other names can stand."""
    is_by_hemisphere = found.right_offset or surface_files(str(atlas))
    labels = found.names.keys()
    lookup = _read_both_sides(table, found) if is_by_hemisphere else read_lookup(table, labels=labels)
    try:
        with blame(table):
            listed = _renumbered(lookup, labels, atlas)
    except InputError:
        is_unrelated = isinstance(lookup, NameList) or not (lookup.keys() & labels)
        if found.has_names or (is_unrelated and not required):
            return None
        raise
    if len(lookup) == 1 and isinstance(lookup, NameList) and not required:
        # One line of text is as likely a note.
        return None
    # A surface atlas may number its regions in its own way, so that FreeSurfer's table, for one, fits it by chance.
    others = [label for label, name in listed.items() if label not in labels and not is_background(name)]
    if found.has_names and (others or _moves_names(listed, found.names)):
        return None
    if len(others) > len(labels) and found.right_offset:
        raise InputError(f"{table}: it is not the table of {atlas}, which lacks its labels {first_few(others)}")
    return {label: listed.get(label) or name for label, name in found.names.items()}


def _moves_names(listed: dict[int, str], own: dict[int, str]) -> bool:
    """Whether a table gives any label the name that the atlas has for another."""

    def bare(name: str) -> str:
        return re.sub(r"^([LR]: )?(ctx.[lr]h.)?", "", name).casefold()

    own_names = set(map(bare, own.values()))
    return any(bare(name) in own_names and bare(name) != bare(own.get(label, "")) for label, name in listed.items())


def _read_both_sides(table: Source, found: AtlasLabels) -> Lookup:
    """One table for both hemispheres, or one for each, with labels as `AtlasLabels` has them."""
    files: Mapping[str, Source] = (isinstance(table, Path) and hemispheres(table)) or dict.fromkeys("LR", table)
    offset = found.right_offset
    labels = {*found.names, *(label - offset for label in found.names if label > offset)}
    sides = {side: read_lookup(file, side, labels) for side, file in files.items()}
    joined = type(next(iter(sides.values())))()
    # A table may list the raised labels itself.
    is_raised = any(label > offset for label in sides.get("R", ()))
    for side, lookup in sides.items():
        for label, name in lookup.items():
            if is_raised or not offset:
                joined[label] = name
            else:
                joined[label + offset * (side == "R")] = name if is_background(name) else f"{side}: {name}"
    return joined


def _renumbered(lookup: Lookup, labels: Collection[int], atlas: Source) -> dict[int, str]:
    """The table with the atlas's numbering. pandas and FSL count regions from 0, which in an image is no region."""
    last_row, last_label = max(lookup), max(labels)
    described = f"{atlas}, which are {first_few(labels)}"
    if isinstance(lookup, NameList):
        if last_row != last_label:
            raise InputError(
                f"it lists {count(last_row, 'name')} with no numbers, but the highest label of {atlas} is "
                f"{last_label}. Give it the columns index and name"
            )
        return lookup
    fits = all(label in lookup for label in labels)
    fits_raised = all(label - 1 in lookup for label in labels)
    if 0 in lookup and not is_background(lookup[0]):
        if last_label == last_row + 1 or (fits_raised and not fits):
            return {label + 1: name for label, name in lookup.items()}
        if fits_raised or not fits:
            raise InputError(
                f"it gives label 0 the name {lookup[0]!r}, so it may count from 0, and that cannot be told from the "
                f"labels of {described}. Number its rows as the atlas does, with 0 left out or named background"
            )
    elif fits_raised and not fits and 1 not in labels and len(lookup) == len(labels):
        raise InputError(f"its numbers are each one less than the labels of {described}")
    elif 0 not in lookup and 1 in labels and last_row > last_label and NO_REGION.fullmatch(lookup.get(1, "")):
        raise InputError(
            f"it gives label 1 the name {lookup[1]!r}, so its numbers may each be one more than the labels of "
            f"{described}. Number its rows as the atlas does"
        )
    if not any(label in lookup for label in labels):
        raise InputError(f"it names none of the labels of {described}")
    return lookup
