"""Reading with clear errors, and writing all or nothing."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from nipype_rsa.core.errors import InputError, blame


def check_present(path: str | Path) -> None:
    if not Path(path).exists():
        cause = "it is a link to a missing file; fetch its content" if Path(path).is_symlink() else "no such file"
        raise InputError(f"{path}: {cause}")


@contextmanager
def reading(path: str | Path) -> Iterator[None]:
    """Turn whatever a reader raises for a bad file into an `InputError` that names it."""
    check_present(path)
    with blame(path):
        try:
            yield
        except (InputError, MemoryError):
            raise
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


def state(path: str | Path) -> tuple[str, int, int, int]:
    """What changes whenever a file does."""
    status = Path(path).stat()
    return os.fspath(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def checksum(path: str | Path) -> str:
    return _checksum(state(path))


@lru_cache(maxsize=4096)
def _checksum(file_state: tuple[str, int, int, int]) -> str:
    with Path(file_state[0]).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
