"""Reading with clear errors, and writing all or nothing."""

import hashlib
import json
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from nipype_rsa.core.errors import InputError, blame
from nipype_rsa.io.sources import InMemory, Source


def check_present(path: str | Path) -> None:
    if not Path(path).exists():
        cause = "it is a link to a missing file; fetch its content" if Path(path).is_symlink() else "no such file"
        raise InputError(f"{path}: {cause}")


@contextmanager
def reading(source: Source | str) -> Iterator[None]:
    """Turn whatever a reader raises for a bad input into an `InputError` that names it."""
    if not isinstance(source, InMemory):
        check_present(source)
    with blame(source):
        try:
            yield
        except (InputError, MemoryError):
            raise
        except PermissionError:
            raise InputError("you have no permission to read it") from None
        except UnicodeError:
            raise InputError("it is not UTF-8 text; save it as UTF-8 (in Excel: CSV UTF-8)") from None
        except Exception as error:
            raise InputError(f"cannot be read, and may be truncated or of another format: {error}") from None


def read_json(path: str | Path) -> dict[str, Any]:
    with reading(path):
        content = json.loads(Path(path).read_bytes())
        if not isinstance(content, dict):
            raise InputError("it must hold a JSON object")
        return content


def json_text(content: Any) -> str:
    """JSON of plain and NumPy values."""
    return json.dumps(content, indent=2, default=lambda value: value.tolist(), allow_nan=False) + "\n"


def temporary_beside(path: Path) -> Path:
    """A hidden name in the same folder, from which a rename is atomic."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{uuid.uuid4().hex[:12]}.partial")


def write_text(path: Path, text: str) -> None:
    """Write atomically, and leave the file alone if it already says this."""
    content = text.encode()
    if path.exists() and path.read_bytes() == content:
        return
    temporary = temporary_beside(path)
    try:
        temporary.write_bytes(content)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


class FileState(NamedTuple):
    """What changes whenever a file does. A copy can keep the size and the modification time, but not the rest."""

    path: str
    size: int
    modified: int
    changed: int
    inode: int


def state(path: str | Path) -> FileState:
    status = Path(path).stat()
    return FileState(os.fspath(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


def digest(*parts: object) -> str:
    """A short fingerprint of plain values."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def without_folders(text: str) -> str:
    """Cut each absolute path in a message down to its last name: outputs get shared, and paths are private."""
    for start in reversed([found.start() for found in re.finditer(r"(?<![\w./])/", text)]):
        # Folders may have spaces in their names, so only the file system can say where a path ends.
        ends = [start + found.end() for found in re.finditer("/", text[start:])][1:]
        if folders := [end for end in ends if os.path.isdir(text[start:end])]:  # noqa: PTH112
            text = text[:start] + text[folders[-1] :]
    return text


def checksum(path: str | Path) -> str:
    return _checksum(state(path))


@lru_cache(maxsize=4096)
def _checksum(file_state: FileState) -> str:
    with reading(file_state.path), Path(file_state.path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
