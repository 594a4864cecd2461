"""BIDS file names."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from nipype_rsa.core.errors import InputError
from nipype_rsa.core.options.pairs import Pair, parsed_pairs

#: The entities that tell one run from another, in BIDS order.
RUN_ENTITIES = ("sub", "ses", "task", "acq", "ce", "rec", "dir", "run")
SPACE_ENTITIES = ("space", "cohort", "res", "den")
_EXTENSION = re.compile(r"(\.(func|label|shape|surf|dtseries|dscalar|dlabel))?\.[A-Za-z0-9]+(\.gz)?$")
_VOLUMES = (".nii", ".nii.gz", ".mgz", ".mgh", ".img", ".hdr")
_HEMISPHERES = (("hemi-L", "hemi-R"), ("lh.", "rh."), (".L.", ".R."))


def stem(path: str | Path) -> str:
    """The name without its extension, which may have several parts."""
    return _EXTENSION.sub("", Path(path).name)


def beside(path: str | Path, ending: str) -> Path:
    """The file with the same stem and another ending."""
    return Path(path).with_name(stem(path) + ending)


def entities(path: str | Path) -> dict[str, str]:
    """The key-value pairs of a name, as written. pybids drops those that it does not know."""
    return dict(part.split("-", 1) for part in stem(path).split("_") if "-" in part)


def joined(found: dict[str, str], keys: Iterable[str]) -> str:
    """These entities as part of a name."""
    return "_".join(f"{key}-{found[key]}" for key in keys if key in found)


def run_identity(path: str | Path) -> dict[str, str]:
    """The entities that name a run, with run-01 and run-1 the same."""
    found = {key: value for key, value in entities(path).items() if key in RUN_ENTITIES}
    return found | ({"run": str(int(found["run"]))} if found.get("run", "").isdigit() else {})


def check_same_run(image: str | Path, table: str | Path) -> None:
    """Refuse a pair of files whose names say that they are of different runs."""
    own, other = run_identity(image), run_identity(table)
    for key in ("sub", "ses", "task", "run"):
        if key in own and key in other and own[key] != other[key]:
            raise InputError(f"{table}: it is of {key}-{other[key]}, but is paired with {Path(image).name}")


def natural_order(text: str) -> list[str | int]:
    """A sort key that puts run-2 before run-10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", text))]


def as_label(name: str) -> str:
    """A name reduced to the letters and digits that BIDS allows."""
    if not (label := re.sub(r"[^A-Za-z0-9]", "", name)):
        raise InputError(f"the name {name!r} has no letters or digits to use in file names")
    return label


def check_distinct(names: Sequence[str]) -> None:
    """Refuse names that would share their files, on any file system."""
    seen: dict[str, str] = {}
    for name in names:
        if (label := as_label(name).lower()) in seen:
            raise InputError(
                f"the names {seen[label]} and {name} give one BIDS label, {as_label(name)}; use NAME=FILE to name "
                "them apart"
            )
        seen[label] = name


def default_name(path: str | Path) -> str:
    """What a feature set or atlas is called if the user does not say."""
    found = entities(path)
    labels = (found[key] for key in ("atlas", "seg", "model", "desc") if key in found)
    return next(labels, re.sub(r"(sub-)?\{subject\}", "", stem(path)))


def hemispheres(path: str | Path) -> dict[str, Path]:
    """The files of both hemispheres, by "L" and "R", from the name of either. Empty if it names neither.

    A file that is not there is left out, but a broken link is not.
    """
    path = Path(path)
    for left, right in _HEMISPHERES:
        for mark in (left, right):
            if found := re.search(rf"{'(?<![A-Za-z])' if mark[0] != '.' else ''}{re.escape(mark)}", path.name):
                names = (path.name[: found.start()] + side + path.name[found.end() :] for side in (left, right))
                pair = dict(zip("LR", map(path.with_name, names), strict=True))
                return {side: file for side, file in pair.items() if os.path.lexists(file)}
    return {}


def is_surface(path: str | Path) -> bool:
    """Whether a file is GIFTI, CIFTI, or one of FreeSurfer's annotations or meshes."""
    path = Path(path)
    is_freesurfer = path.name.startswith(("lh.", "rh.")) and not path.name.endswith(_VOLUMES)
    return is_freesurfer or path.name.endswith((".gii", ".gii.gz", ".annot", ".dlabel.nii", ".dscalar.nii"))


def surface_files(path: str | Path) -> list[Path]:
    """The hemispheres' files that make one surface image. Volumes of the left and right stand each for itself."""
    return list(hemispheres(path).values()) if is_surface(path) else []


def labelled_pairs(compare: Any) -> list[Pair]:
    """The pairs of ``compare``, with the names as files have them."""
    return parsed_pairs([[as_label(name) for name in pair] for pair in parsed_pairs(compare)])
