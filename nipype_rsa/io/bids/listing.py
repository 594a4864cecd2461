"""Listing a dataset's functional files, filtering them as fMRIPrep does, and which of them can be analysed."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from nipype_rsa.core.errors import InputError
from nipype_rsa.io.folders import files_under
from nipype_rsa.io.names import entities

_NAME = r"sub-[^_.]+(_[a-z]+-[^_.]+)*"
_EXTENSION = r"\.(nii|nii\.gz|func\.gii|dtseries\.nii|dscalar\.nii)"
_NOT_FUNCTIONAL = ("anat", "beh", "fmap", "dwi", "figures", "log")
_ALIASES = {"resolution": "res", "density": "den"}


def functional_files(root: Path, subject: str) -> list[Path]:
    """Not from pybids's index, where one folder that cannot be read stops all participants."""
    return list(files_under(root / f"sub-{subject}", _NOT_FUNCTIONAL))


class Filters:
    """A ``--bids-filter-file``: for each of pybids's entities, the labels to keep. None is no label, and * is any."""

    def __init__(self, filters: Mapping[str, Any]) -> None:
        self._wanted: list[tuple[re.Pattern[str], set[Any], str]] = []
        for key, value in filters.items():
            name, values = _ALIASES.get(key, key), value if isinstance(value, list) else [value]
            if name not in _entity_patterns():
                raise InputError(
                    f"--bids-filter-file names the unknown entity {key}; use pybids's long names, such as session"
                )
            if not all(item is None or isinstance(item, str | int) for item in values):
                raise InputError(f"--bids-filter-file must give {key} a label, a number, null or a list of those")
            if name == "run" and not all(item in (None, "*") or str(item).isdigit() for item in values):
                raise InputError(f"--bids-filter-file must give run as whole numbers; got {value!r}")
            if name not in ("suffix", "datatype"):
                self._wanted.append((_entity_patterns()[name], {_label(name, item) for item in values}, name))

    def keep(self, path: Path) -> bool:
        for pattern, labels, name in self._wanted:
            found = pattern.search(f"/sub-{entities(path).get('sub')}/{path.name}")
            if _label(name, found and found[1]) not in labels and not (found and "*" in labels):
                return False
        return True


@cache
def _entity_patterns() -> dict[str, re.Pattern[str]]:
    from bids.layout import Config

    configs = Config.load("bids"), Config.load("derivatives")
    return {name: re.compile(entity.pattern) for config in configs for name, entity in config.entities.items()}


def _label(entity: str, value: Any) -> str | None:
    """Runs match as numbers, and extensions with or without their dot."""
    if value is None:
        return None
    return str(int(value)) if entity == "run" and value != "*" else str(value).lstrip(".")


def is_analysable(path: Path, suffix: str) -> bool:
    """Runs with no ``space`` are not aligned with each other, and single echoes and phases are not the signal."""
    found = entities(path)
    is_image = re.fullmatch(f"{_NAME}_{suffix}{_EXTENSION}", path.name)
    # Before 20.1, fMRIPrep's GIFTI files had no suffix.
    is_old_gifti = suffix == "bold" and re.fullmatch(rf"{_NAME}_hemi-[LR]\.func\.gii", path.name)
    if not (is_image or is_old_gifti) or "space" not in found or "echo" in found:
        return False
    on_surface = path.name.endswith((".gii", ".dtseries.nii"))
    preprocessed = found.get("desc", "preproc" if on_surface else "") == "preproc" or suffix != "bold"
    names_the_pair = path.suffix != ".gii" or found.get("hemi", "L") == "L"
    return preprocessed and names_the_pair and found.get("part", "mag") == "mag"


def why_no_images(paths: Sequence[Path], suffix: str, filters: Mapping[str, Any]) -> str:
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
