"""Checksums of the files that define an analysis's features and regions, which the group level compares.

Each is listed as ``role: place``. Two participants who list one place must have the same checksum for it.
"""

from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from nipype_rsa.io.atlases import region_files
from nipype_rsa.io.features import feature_files
from nipype_rsa.io.files import checksum, digest
from nipype_rsa.io.folders import is_there
from nipype_rsa.io.names import hemispheres

#: The roles of the files that define regions. All others define models.
REGION_ROLES = ("atlas", "atlas_labels", "mesh")


def defining_files(role: str, path: str | Path) -> list[Path]:
    """A file, with those that are read along with it."""
    path = Path(path)
    if role == "atlas":
        return region_files(path)
    found = [path, *hemispheres(path).values()] if role in REGION_ROLES else feature_files(path)
    return list(dict.fromkeys(filter(is_there, found)))


def checksums_by_folder(role: str, paths: Sequence[str | Path]) -> dict[str, str]:
    """For a node, where participants share a file if its path is the same. A digest keeps the folder private."""
    files = [file for path in paths for file in defining_files(role, path)]
    return {f"{role}: {file.name} in folder {digest(str(file.parent))[:8]}": checksum(file) for file in files}


def checksums_by_template(role: str, template: Path, paths: Sequence[Path]) -> dict[str, str]:
    """For a study, which may have moved. ``paths`` are the files that ``template`` gives for one participant."""
    fixed = Path(*takewhile(lambda part: "{subject}" not in part, template.parts))
    files = [file for path in paths for file in defining_files(role, path)]
    if "{subject}" in str(template):
        places = {file: file.relative_to(fixed).as_posix() for file in files}
        listing = digest(template.relative_to(fixed).as_posix())
    else:
        places = {file: file.name for file in files}
        listing = digest(*sorted(places.values()))
    checksums = {f"{role}: {place}": checksum(file) for file, place in places.items()}
    return checksums | {f"{role}: the choice of files": listing}
