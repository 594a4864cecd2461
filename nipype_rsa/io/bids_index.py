"""Listing a dataset's functional files with pybids, and which of them can be analysed."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from nipype_rsa.core.errors import InputError
from nipype_rsa.io.names import entities

_IMAGE = r"sub-[^_.]+(_[a-z]+-[^_.]+)*_{}\.(nii|nii\.gz|func\.gii|dtseries\.nii|dscalar\.nii)"


def index_files(root: Path, subjects: Sequence[str], filters: Mapping[str, Any]) -> list[Path]:
    from bids.layout import BIDSLayout, BIDSLayoutIndexer, Query

    wanted = "|".join(map(re.escape, subjects))
    ignore = [re.compile(rf"^/(?!sub-({wanted})(/|$))"), re.compile(r"/(anat|fmap|dwi|figures|log|\.[^/]*)(/|$)")]
    indexer = BIDSLayoutIndexer(validate=False, index_metadata=False, ignore=ignore)
    layout = BIDSLayout(root, validate=False, config=["bids", "derivatives"], indexer=indexer)
    aliases = {"resolution": "res", "density": "den"}
    special = {None: Query.NONE, "*": Query.ANY}
    known = {name for config in layout.config.values() for name in config.entities}
    indexed, query = layout.get_entities(metadata=False), {}
    for key, value in filters.items():
        name, values = aliases.get(key, key), value if isinstance(value, list) else [value]
        if name not in known:
            raise InputError(
                f"--bids-filter-file names the unknown entity {key}; use pybids's long names, such as session"
            )
        if not all(item is None or isinstance(item, str | int) for item in values):
            raise InputError(f"--bids-filter-file must give {key} a label, a number, null or a list of those")
        if name not in indexed and None not in values:
            return []
        if name in indexed and name not in ("suffix", "datatype"):
            query[name] = [special.get(item, item) for item in values]
    try:
        found = layout.get(return_type="filename", **query)
    except ValueError as error:
        raise InputError(f"--bids-filter-file: {error}") from None
    return [root / Path(path).relative_to(layout.root) for path in found]


def is_analysable(path: Path, suffix: str) -> bool:
    """Runs with no ``space`` are not aligned with each other, and single echoes and phases are not the signal."""
    found = entities(path)
    if not re.fullmatch(_IMAGE.format(suffix), path.name) or "space" not in found or "echo" in found:
        return False
    on_surface = path.name.endswith((".gii", ".dtseries.nii"))
    preprocessed = found.get("desc", "preproc" if on_surface else "") == "preproc" or suffix != "bold"
    names_the_pair = path.suffix != ".gii" or found.get("hemi", "L") == "L"
    return preprocessed and names_the_pair and found.get("part", "mag") == "mag"


def why_no_images(root: Path, subjects: Sequence[str], suffix: str, filters: Mapping[str, Any]) -> str:
    paths = [path for subject in subjects for path in root.glob(f"sub-{subject}/**/func/*")]
    names = "\n".join(path.name for path in paths)
    if any(is_analysable(path, suffix) for path in paths):
        return f"no image passes the filter {dict(filters)}"
    if suffix != "bold":
        return f"it has no *_space-*_{suffix} images, and no GLMsingle output"
    if re.search(r"_bold_space-.*_preproc", names):
        return "these outputs are from fMRIPrep before 1.2, which is not supported; run a newer version"
    if "desc-preproc_bold" in names:
        return "its runs are only in their own spaces; run fMRIPrep with --output-spaces T1w or a template"
    if "boldref" in names:
        return "it has no preprocessed BOLD, as after fMRIPrep's --level minimal; run it again with --level full"
    return "it has no preprocessed BOLD files of these participants"
