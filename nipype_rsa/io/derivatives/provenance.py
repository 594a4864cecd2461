"""Checksums of the files that define an analysis's features and regions, which the group level compares.

Each is listed as ``role: place``. Two participants who list one place must have the same checksum for it.
"""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nipype_rsa.io.files import checksum, digest
from nipype_rsa.io.folders import is_there
from nipype_rsa.io.images.atlases import region_files
from nipype_rsa.io.names import hemispheres
from nipype_rsa.io.sources import InMemory, Source, name_of
from nipype_rsa.io.stimuli.features import feature_files

#: In the ``attrs`` of a DataFrame of trials, and then in a sidecar: the trial model that made their patterns.
ESTIMATED_WITH = "EstimatedWith"
#: The roles of the files that define regions. All others define models.
REGION_ROLES = ("atlas", "atlas_labels", "mesh")


def defining_files(role: str, path: str | Path) -> list[Path]:
    """A file, with those that are read along with it."""
    path = Path(path)
    if role == "atlas":
        return region_files(path)
    found = [path, *hemispheres(path).values()] if role in REGION_ROLES else feature_files(path)
    return list(dict.fromkeys(filter(is_there, found)))


def checksums_by_folder(sources: Mapping[str, Sequence[Source]]) -> dict[str, str]:
    """Of sources by role. Participants share a file if its path is the same. A digest keeps the folder private."""
    checksums = {}
    for role, own in sources.items():
        for path in (source.absolute() for source in own if isinstance(source, Path)):
            for file in defining_files(role, path):
                checksums[f"{role}: {file.name} in folder {digest(str(file.parent))[:8]}"] = checksum(file)
    return checksums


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


def same_regions(first: dict[str, Any], second: dict[str, Any]) -> bool:
    """Whether two sidecars of one participant had the same files for their regions, as far as both record that."""
    if "Checksums" not in first or "Checksums" not in second:
        return True
    return _region_checksums(first) == _region_checksums(second)


def source_name(source: Source) -> str:
    """For a sidecar. A DataFrame has no name that tells it from another, so it gets a digest."""
    if isinstance(source, InMemory) and isinstance(source.value, pd.DataFrame):
        by_row = np.sort(pd.util.hash_pandas_object(source.value).to_numpy())
        return f"{source.name} (a DataFrame, {digest(by_row.tobytes())[:8]})"
    return name_of(source)


def _region_checksums(metadata: dict[str, Any]) -> list[str]:
    return sorted(value for place, value in metadata["Checksums"].items() if place.split(":")[0] in REGION_ROLES)
