"""An input is a file, or an object that stands for one. Readers take either, so Python and the command share them."""

import os
from collections.abc import Iterator, ValuesView
from copy import copy
from dataclasses import dataclass
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np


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
    if isinstance(value, str | os.PathLike):
        return Path(value).expanduser()
    if isinstance(value, np.ma.MaskedArray):
        value = np.where(np.ma.getmaskarray(value), np.nan, value.data)
    elif getattr(value, "_data_cache", None) is not None:
        # nilearn's get_data gives this array, and reads any changes to it in place of the file.
        value = copy(value)
        value._dataobj = value._data_cache
    return InMemory(name, value)


def as_sources(values: Any, name: str) -> list[Source]:
    """Of one input, of several, or of None."""
    if not is_several(values):
        return [] if values is None else [as_source(values, name)]
    return [as_source(value, f"{name}[{place}]") for place, value in enumerate(values)]


def is_several(values: Any) -> bool:
    """Whether this lists inputs. A list of numbers, or of rows of numbers, is one array."""
    if not isinstance(values, list | tuple):
        return isinstance(values, Iterator | ValuesView)
    first = values[0] if values else None
    return not isinstance(first[0] if isinstance(first, list | tuple) and first else first, Number)


def path_of(source: Source | str) -> Path | None:
    """The file, or the one that an image was loaded from. Its name and its neighbours say what the image is."""
    if not isinstance(source, InMemory):
        return Path(source)
    name = source.value.get_filename() if hasattr(type(source.value), "get_filename") else None
    return Path(name) if name else None


def name_of(source: Source | str) -> str:
    """Without any folder."""
    return Path(str(source)).name
