"""The rules of ``--select``."""

import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError, first_few
from nipype_rsa.io.tables.identifiers import spelling
from nipype_rsa.io.tables.text_tables import find_column, require_column

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?")
_TRUTH_VALUES = {"true", "false"}


class Rule(NamedTuple):
    column: str
    operator: str
    values: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> "Rule":
        if not (parts := re.fullmatch(r"\s*([^=!]+?)\s*(==?|!=)(.*)", text)):
            raise InputError(f"--select takes COLUMN=VALUE[,VALUE] or COLUMN!=VALUE[,VALUE]; got {text!r}")
        return cls(parts[1], parts[2], tuple(value.strip() for value in parts[3].split(",")))

    def __str__(self) -> str:
        return f"{self.column}{self.operator}{','.join(self.values)}"

    def is_about(self, column: str) -> bool:
        return self.column.casefold() == column.casefold()

    def passes(self, table: pd.DataFrame) -> np.ndarray:
        cells, wanted = table[require_column(table, self.column)], set(map(_meaning, self.values))
        among = cells.isin([cell for cell in cells.unique() if _meaning(cell) in wanted]).to_numpy()
        return ~among if self.operator == "!=" else among


def match_rules(
    select: Sequence[str], tables: Iterable[pd.DataFrame], more_tables: Iterable[pd.DataFrame] = ()
) -> tuple[list[str], list[str]]:
    """The rules with each value in the tables' letter case, and a message for each value that no table has.

    The rules will be applied to ``tables``. ``more_tables`` are taken only until every value is found as it was typed.
    """
    if not (rules := [Rule.parse(text) for text in select]):
        return [], []
    cells = _cells_of(rules, tables, iter(more_tables))
    matched, unmatched = [], []
    for text, rule in zip(select, rules, strict=True):
        seen, values = cells[rule.column], []
        named = {_meaning(value) for other in rules if other.is_about(rule.column) for value in other.values}
        for value in rule.values:
            alike = _spellings_of(value, seen)
            if unnamed := [cell for cell in alike if _meaning(cell) not in named]:
                if len(alike) > 1 or _is_known(value, seen):
                    raise InputError(_two_spellings_message(text, rule, value, unnamed))
                value = unnamed[0]
            # A column that no table has is refused where each table is read.
            elif seen and not alike and not _is_known(value, seen):
                listed = first_few(sorted(cell or "n/a" for cell in seen), 20)
                unmatched.append(f"--select {text}: no row has the {rule.column} {value!r}; there are {listed}")
            values.append(value)
        matched.append(text if tuple(values) == rule.values else str(rule._replace(values=tuple(values))))
    return matched, unmatched


def checked_rules(select: Sequence[str], tables: Iterable[pd.DataFrame]) -> list[str]:
    """The rules as these tables spell them, given that they are all of a participant's."""
    rules, unmatched = match_rules(select, tables)
    if unmatched:
        raise InputError("; ".join(unmatched))
    return rules


def _cells_of(
    rules: Sequence[Rule], tables: Iterable[pd.DataFrame], more_tables: Iterator[pd.DataFrame]
) -> dict[str, set[str]]:
    """The distinct cells in each rule's column."""
    cells: dict[str, set[str]] = {rule.column: set() for rule in rules}

    def while_needed() -> Iterator[pd.DataFrame]:
        while not all(_is_known(value, cells[rule.column]) for rule in rules for value in rule.values):
            if (table := next(more_tables, None)) is None:
                return
            yield table

    for table in chain(tables, while_needed()):
        for name, seen in cells.items():
            if column := find_column(table.columns, name):
                seen.update(table[column])
    return cells


def _spellings_of(value: str, cells: set[str]) -> list[str]:
    """The cells that are this value, in any letter case."""
    return sorted({spelling(cell) for cell in cells if spelling(cell).casefold() == spelling(value).casefold()})


def _two_spellings_message(text: str, rule: Rule, value: str, unnamed: list[str]) -> str:
    opposite = "=" if rule.operator == "!=" else "!="
    return (
        f"--select {text}: the {rule.column} {value!r} is also spelled {first_few(map(repr, unnamed))}. Spell it in "
        f"one way, or list each spelling: {rule._replace(values=(*rule.values, *unnamed))}. If they mean different "
        f"things, name the other in a second rule, with {opposite}"
    )


def _is_known(value: str, cells: set[str]) -> bool:
    """``n/a`` is no slip in any column, and nor is false in a column where all is true."""
    meaning, meanings = _meaning(value), set(map(_meaning, cells))
    return meaning in meanings or meaning == "n/a" or (meaning in _TRUTH_VALUES and bool(meanings & _TRUTH_VALUES))


def _meaning(cell: str) -> str | Decimal:
    """Numbers are compared by value, and true and false in any letter case."""
    text = spelling(cell) or "n/a"
    if _NUMBER.fullmatch(text):
        return Decimal(text)
    return text.casefold() if text.casefold() in _TRUTH_VALUES else text
