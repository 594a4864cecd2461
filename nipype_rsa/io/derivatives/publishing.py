"""Putting results into the output dataset, so that old and new never mix and nothing is lost."""

import filecmp
import shutil
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from nipype_rsa.io.derivatives.keys import Key
from nipype_rsa.io.files import digest, json_text, read_json, temporary_beside
from nipype_rsa.io.names import SPACE_ENTITIES, entities, joined, stem

_OF_ONE_RUN = ("_betaseries", "_trials", "_design", "_bold", "_volumes")
_MOVED = "Moved the files of an earlier call to logs/superseded."


def publish(
    output_dir: Path, copies: Mapping[Path, Path], metadata: dict[str, Any], family: Sequence[str]
) -> list[str]:
    """Copy files to their destinations, adding ``metadata`` to each sidecar. Returns what the user should be told.

    ``family`` has patterns for any other files that an analysis of this name may have. If anything differs, the
    earlier analysis is superseded as a whole, before any new file comes, so a crash cannot leave a mix.
    """
    sidecars = {
        destination: json_text(_merged(read_json(source), metadata)).encode()
        for destination, source in copies.items()
        if source.suffix == ".json"
    }

    def is_current(path: Path) -> bool:
        if path not in copies or not path.is_file():
            return False
        if path in sidecars:
            return path.read_bytes() == sidecars[path]
        return filecmp.cmp(copies[path], path, shallow=False)

    earlier = {path for pattern in family for path in output_dir.glob(pattern)} | set(filter(Path.exists, copies))
    unchanged = all(map(is_current, earlier))
    staged = {path: temporary_beside(path) for path in copies if not (unchanged and path in earlier)}
    try:
        for destination, temporary in staged.items():
            if destination in sidecars:
                temporary.write_bytes(sidecars[destination])
            else:
                shutil.copyfile(copies[destination], temporary)
        # A report is only a view of the results, and is simply replaced.
        is_result = bool(sidecars or family)
        messages = supersede(output_dir, earlier) if is_result and not unchanged else []
        for destination, temporary in staged.items():
            temporary.replace(destination)
    finally:
        for temporary in staged.values():
            temporary.unlink(missing_ok=True)
    return messages


def supersede(output_dir: Path, paths: Collection[Path]) -> list[str]:
    """Move these files to a new folder in ``logs/superseded``. Returns what the user should be told."""
    attic = output_dir / "logs" / "superseded" / datetime.now().strftime("%Y%m%dT%H%M%S.%f")
    for path in paths:
        attic.mkdir(parents=True, exist_ok=True)
        path.replace(attic / path.name)
    return [_MOVED] if paths else []


def other_run_files(output_dir: Path, prefixes: Sequence[str], desc: str | None) -> list[Path]:
    """A participant's estimates of this task and space, but for those of these runs that are named ``desc``.

    Each prefix is a run's path up to its ``desc``. With no ``desc``, all files of these runs are spared.
    """
    runs = [entities(prefix) for prefix in prefixes]
    scope = "task", *SPACE_ENTITIES
    others = []
    for path in (output_dir / f"sub-{runs[0]['sub']}").rglob("sub-*_desc-*"):
        found = entities(path)
        if stem(path).endswith(_OF_ONE_RUN) and joined(found, scope) == joined(runs[0], scope):
            run = {key: value for key, value in found.items() if key not in ("hemi", "desc")}
            if run not in runs or desc not in (None, found["desc"]):
                others.append(path)
    return others


def unfinished_mark(output_dir: Path, subject: str, key: Key) -> Path:
    """A file that is there from when a call asks for this analysis until it has written the results."""
    return output_dir / f"sub-{subject}" / f".unfinished-{digest(*key)}"


def mark_unfinished(output_dir: Path, subject: str, keys: Iterable[Key]) -> None:
    """Keep any earlier results of these analyses out of the group, until they are written again."""
    for key in keys:
        if (mark := unfinished_mark(output_dir, subject, key)).parent.is_dir():
            mark.write_text(f"{key.title}, of task {key.task} in {key.space}, was asked for and has not finished.\n")


def _merged(own: dict[str, Any], added: dict[str, Any]) -> dict[str, Any]:
    """A node's sidecar with what the workflow knows."""
    merged = own | added
    if "Settings" in own and "Settings" in added:
        merged["Settings"] = added["Settings"] | own["Settings"]
    for field in ("Sources", "Warnings"):
        if field in own and field in added:
            # A node knows its sources by name alone, and the workflow by URI.
            named = {item.rsplit("/", 1)[-1] for item in added[field]}
            merged[field] = [*added[field], *(item for item in own[field] if item not in named)]
    return merged
