"""The output dataset."""

import filecmp
import os
import shutil
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from nipype_rsa._version import __version__
from nipype_rsa.core.errors import InputError, count
from nipype_rsa.io.files import json_text, read_json, temporary_beside, write_text

# BIDS has no names yet for these files.
_IGNORED = (
    "betaseries",
    "trials",
    "design",
    "relmat",
    "metrics",
    "folds",
    "predictions",
    "rdmvectors",
    "rsa",
    "statmap",
    "dseg",
    "volumes",
)


def check_writable(folder: Path, what: str, links: Mapping[str, Path]) -> None:
    """Refuse a folder inside an input dataset, other than under the ``derivatives`` of the raw one."""
    folder, bids_dir = folder.resolve(), links["raw"].resolve()
    inside = [root for name, root in links.items() if name != "raw" and folder.is_relative_to(root.resolve())]
    if folder.is_relative_to(bids_dir) and bids_dir / "derivatives" not in folder.parents:
        inside.append(bids_dir)
    if inside:
        raise InputError(
            f"{folder}: the {what} is inside the input dataset {inside[0]}. Choose one outside it, "
            f"or {bids_dir / 'derivatives' / 'nipype_rsa'}"
        )
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"{folder}: the {what} cannot be written, as {existing} is not a writable folder")


def check_ours(output_dir: Path) -> None:
    """Refuse to write over another tool's dataset."""
    if (path := output_dir / "dataset_description.json").exists():
        description = read_json(path)
        if not any(tool.get("Name") == "nipype_rsa" for tool in description.get("GeneratedBy", [])):
            raise InputError(
                f"{output_dir}: it holds another dataset ({description.get('Name')}); choose an empty folder"
            )


def describe_dataset(output_dir: Path, links: Mapping[str, Path]) -> None:
    description = {
        "Name": "Representational analyses by nipype_rsa",
        "BIDSVersion": "1.10.0",
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "nipype_rsa", "Version": __version__}],
        "DatasetLinks": {name: os.path.relpath(path, output_dir) for name, path in links.items()},
    }
    write_text(output_dir / "dataset_description.json", json_text(description))
    patterns = ["*.html", "logs", "group", "*_desc-denoised_bold.*", *(f"*_{suffix}.*" for suffix in _IGNORED)]
    write_text(output_dir / ".bidsignore", "\n".join(patterns) + "\n")


def source_uri(path: Path, links: Mapping[str, Path]) -> str:
    """A BIDS URI, or the bare name of a file from elsewhere: derivatives get shared, and paths are private."""
    holders = [name for name, root in links.items() if path.is_relative_to(root)]
    name = max(holders, key=lambda name: len(links[name].parts), default=None)
    return f"bids:{name}:{path.relative_to(links[name]).as_posix()}" if name else path.name


def publish(
    output_dir: Path, copies: Mapping[Path, Path], metadata: dict[str, Any], family: Sequence[str]
) -> list[str]:
    """Copy files to their destinations, adding ``metadata`` to each sidecar. Returns what the user should be told.

    ``family`` has patterns for all files of this analysis. Those of an earlier one go to ``logs/superseded``.
    Old files all go before any new one comes, so a crash cannot leave a mix.
    """
    staged: dict[Path, Path] = {}
    replaced = False
    try:
        for destination, source in copies.items():
            if source.suffix == ".json":
                own = read_json(source)
                content = json_text(own | {key: _merged(own.get(key), value) for key, value in metadata.items()})
                if not destination.exists() or destination.read_text() != content:
                    replaced |= destination.exists()
                    staged[destination] = temporary_beside(destination)
                    staged[destination].write_text(content)
            elif not destination.exists() or not filecmp.cmp(source, destination):
                staged[destination] = temporary_beside(destination)
                shutil.copy2(source, staged[destination])
        stale = sorted({path for pattern in family for path in output_dir.glob(pattern)} - set(copies))
        if family and replaced:
            stale += [path for path in staged if path.exists()]
        attic = output_dir / "logs" / "superseded" / datetime.now().strftime("%Y%m%dT%H%M%S.%f")
        for path in stale:
            attic.mkdir(parents=True, exist_ok=True)
            path.replace(attic / path.name)
        for destination in staged:
            destination.unlink(missing_ok=True)
        for destination, temporary in staged.items():
            temporary.replace(destination)
    finally:
        for temporary in staged.values():
            temporary.unlink(missing_ok=True)
    if stale:
        return [f"Moved {count(len(stale), 'file')} of an earlier analysis of the same name to {attic}."]
    return ["Replaced files that were made with other settings or inputs."] if replaced else []


def _merged(own: Any, added: Any) -> Any:
    if isinstance(own, dict):
        return added | own
    if not isinstance(own, list):
        return added
    # A node knows its sources by name alone, and the workflow by URI.
    named = {item.rsplit("/", 1)[-1] for item in added}
    return [*added, *(item for item in own if item not in named)]
