"""Listing folders. `Path.glob` and `Path.exists` pass over what cannot be read, and these do not."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from nipype_rsa.core.errors import InputError
from nipype_rsa.io.files import check_present


def is_there(path: Path) -> bool:
    """Whether anything has this name, even a link whose content was never fetched."""
    try:
        path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    return True


def entries_of(folder: Path) -> list[Path]:
    """All that a folder holds but hidden files, in order of name. Nothing if there is no such folder."""
    if not is_there(folder):
        return []
    try:
        check_present(folder)
        # With the dot, this also fails for a folder that can be listed but not entered.
        names = os.listdir(f"{folder}/.")  # noqa: PTH208
        return sorted(folder / name for name in names if not name.startswith("."))
    except OSError as error:
        raise InputError(f"{folder}: the folder cannot be read: {error.strerror}") from None


def is_folder(path: Path) -> bool:
    """A link that leads nowhere is taken for a folder if its name has no extension."""
    return os.path.isdir(path) or not (path.suffix or os.path.exists(path))  # noqa: PTH110, PTH112


def files_under(folder: Path, skipped: Collection[str] = ()) -> Iterator[Path]:
    """The files at any depth, but for those in folders with these names."""
    for path in entries_of(folder):
        if path.name in skipped:
            continue
        if is_folder(path):
            yield from files_under(path, skipped)
        else:
            yield path
