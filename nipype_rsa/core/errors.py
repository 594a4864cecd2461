"""The package's exception and warning, and helpers for their messages."""

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")

OUT_OF_MEMORY = "there was not enough memory. Ask for more, or try a lower --nprocs"


class InputError(ValueError):
    """Input that cannot be analysed. The message names the cause, and is all that a user needs to see."""


class AnalysisWarning(UserWarning):
    """Something that the reader of a result should know."""


def warn_of(messages: Iterable[str], stacklevel: int) -> None:
    """Raise each as an `AnalysisWarning`. ``stacklevel`` counts from the caller, as in `warnings.warn`."""
    for message in messages:
        warnings.warn(message, AnalysisWarning, stacklevel=stacklevel + 1)


def first_few(items: Iterable[object], most: int = 5) -> str:
    """List the first items for a message, and count the rest."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def repeated(items: Iterable[Item]) -> list[Item]:
    """Those that are there more than once."""
    return [item for item, times in Counter(items).items() if times > 1]


def count(number: int, noun: str, plural: str | None = None) -> str:
    """``"1 voxel"``, ``"2,000 voxels"``."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


class Problems(list[str]):
    """Collects bad input, so that all of it is reported at once."""

    @contextmanager
    def collect(self) -> Iterator[None]:
        try:
            yield
        except (InputError, MemoryError) as error:
            message = OUT_OF_MEMORY if isinstance(error, MemoryError) else str(error)
            if message not in self:
                self.append(message)


@contextmanager
def blame(source: object) -> Iterator[None]:
    """Name a file, or another source, in any `InputError` that does not name it yet."""
    try:
        yield
    except InputError as error:
        if str(source) in str(error):
            raise
        raise type(error)(f"{source}: {error}") from None
