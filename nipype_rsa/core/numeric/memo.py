"""Remembering arrays, within a budget."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Value = TypeVar("Value")


class Memo:
    """Keeps the first values that fit, and makes the rest again each time.

    Splits are visited in a cycle, where evicting the oldest would keep nothing that is needed next.
    """

    def __init__(self, max_bytes: int, max_items: int | None = None) -> None:
        self._values: dict[Hashable, Any] = {}
        self._free_bytes = max_bytes
        self._max_items = max_items

    def get(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """The value for a key. It must have ``nbytes``."""
        if key in self._values:
            return self._values[key]
        value: Any = make()
        if value.nbytes <= self._free_bytes and len(self._values) != self._max_items:
            self._free_bytes -= value.nbytes
            self._values[key] = value
        return value
