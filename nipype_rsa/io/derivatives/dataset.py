"""The output dataset."""

import os
from collections.abc import Mapping
from pathlib import Path

from nipype_rsa._version import __version__
from nipype_rsa.core.errors import InputError
from nipype_rsa.io.files import json_text, read_json, write_text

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
        "DatasetLinks": {name: _dataset_link(path, output_dir, links["raw"]) for name, path in links.items()},
    }
    write_text(output_dir / "dataset_description.json", json_text(description))
    patterns = ["*.html", "logs", "group", "*_desc-denoised_bold.*", *(f"*_{suffix}.*" for suffix in _IGNORED)]
    write_text(output_dir / ".bidsignore", "\n".join(patterns) + "\n")


def source_uri(path: Path, links: Mapping[str, Path]) -> str:
    """A BIDS URI, or the bare name of a file from elsewhere: derivatives get shared, and paths are private."""
    holders = [name for name, root in links.items() if path.is_relative_to(root)]
    name = max(holders, key=lambda name: len(links[name].parts), default=None)
    return f"bids:{name}:{path.relative_to(links[name]).as_posix()}" if name else path.name


def _dataset_link(dataset: Path, output_dir: Path, raw: Path) -> str:
    """The way to a dataset from the outputs, or its bare name if the way would show the folders above it."""
    link = Path(os.path.relpath(dataset, output_dir))
    top = raw if dataset.is_relative_to(raw) else dataset
    n_names = sum(part != ".." for part in link.parts)
    own_names = dataset.relative_to(top.parent)
    return (link if n_names <= len(own_names.parts) else own_names).as_posix()
