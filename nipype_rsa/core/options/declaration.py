"""Options declared once, as dataclass fields. Node inputs and command-line flags are derived from them."""

import math
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, Self

from nipype_rsa.core.errors import InputError


@dataclass(frozen=True)
class Option:
    """One setting: its type, default, help and valid values."""

    kind: type
    default: Any
    help: str
    choices: tuple[str, ...] = ()
    low: float = -math.inf
    high: float = math.inf
    many: bool = False

    def described(self, default: Any) -> str:
        """The help, with this default."""
        if default is None or default is False:
            return self.help
        shown = " ".join(default) if self.many else "on" if default is True else default
        return f"{self.help} Default: {shown}."

    def checked(self, name: str, value: Any) -> Any:
        """Return the value as plain Python, or refuse it."""
        if value is None and self.default is None:
            return None
        value = value.tolist() if hasattr(value, "tolist") else value
        if not self.many:
            return self._checked_item(name, value)
        items = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        return tuple(self._checked_item(name, item) for item in items)

    def _checked_item(self, name: str, value: Any) -> Any:
        if self.choices and value not in self.choices:
            raise InputError(f"{name} must be one of {', '.join(self.choices)}; got {value!r}")
        accepted = {int: numbers.Integral, float: numbers.Real}.get(self.kind, self.kind)
        if not isinstance(value, accepted) or isinstance(value, bool) != (self.kind is bool):
            wanted = {int: "a whole number", float: "a number", bool: "True or False", str: "text"}[self.kind]
            raise InputError(f"{name} must be {wanted}; got {value!r}")
        plain = self.kind(value)
        if self.kind in (int, float) and not (math.isfinite(plain) and self.low <= plain <= self.high):
            wanted = "finite" if self.low == -math.inf else f"at least {self.low:g}"
            wanted += f" and at most {self.high:g}" if self.high < math.inf else ""
            raise InputError(f"{name} must be {wanted}; got {value!r}")
        return plain


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def option(kind: type, default: Any, help: str, **valid: Any) -> Any:
    """Declare a field of an `Options` dataclass."""
    return field(default=default, metadata={"option": Option(kind, default, help, **valid)})


@dataclass(frozen=True)
class Options:
    """An immutable group of settings that checks itself when it is made."""

    def __post_init__(self) -> None:
        for name, declared in self.options().items():
            object.__setattr__(self, name, declared.checked(name, getattr(self, name)))

    @classmethod
    @cache
    def options(cls) -> dict[str, Option]:
        """The declaration of each option, by name."""
        return {item.name: item.metadata["option"] for item in fields(cls)}

    @classmethod
    def among(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Those of these values that are options of this group, and are set."""
        return {name: values[name] for name in cls.options() if values.get(name) is not None}

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """From those of these values that are its own."""
        return cls(**cls.among(values))

    def settings(self) -> dict[str, Any]:
        """The options that are in effect, by name."""
        return {name: getattr(self, name) for name in self.options()}

    def changed(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        values = {name: getattr(self, name) for name in self.options()}
        return {name: values[name] for name, declared in self.options().items() if values[name] != declared.default}
