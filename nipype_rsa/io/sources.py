"""An input is a file, or an object that stands for one. Readers take either, so Python and the command share them."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True, eq=False)
class InMemory:
    """A DataFrame, an array, an image or a mesh, with what to call it in messages."""

    name: str
    value: Any

    def __str__(self) -> str:
        return str(path_of(self) or self.name)


Source = Path | InMemory


def as_source(value: Any, name: str) -> Source:
    if isinstance(value, InMemory):
        return value
    return Path(value).expanduser() if isinstance(value, str | os.PathLike) else InMemory(name, value)


def as_sources(values: Any, name: str) -> list[Source]:
    """Of one input, of a list of them, or of None."""
    if not isinstance(values, list | tuple):
        return [] if values is None else [as_source(values, name)]
    return [as_source(value, f"{name}[{place}]") for place, value in enumerate(values)]


def path_of(source: Source | str) -> Path | None:
    """The file, or the one that an image was loaded from. Its name and its neighbours say what the image is."""
    if not isinstance(source, InMemory):
        return Path(source)
    name = source.value.get_filename() if hasattr(type(source.value), "get_filename") else None
    return Path(name) if name else None


def name_of(source: Source | str) -> str:
    """Without any folder."""
    return Path(str(source)).name
