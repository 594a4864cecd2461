"""The rules of ``--select``."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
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

    def passes(self, table: pd.DataFrame) -> np.ndarray:
        cells, wanted = table[require_column(table, self.column)], set(map(_meaning, self.values))
        among = cells.isin([cell for cell in cells.unique() if _meaning(cell) in wanted]).to_numpy()
        return ~among if self.operator == "!=" else among


def match_rules(select: Sequence[str], tables: Iterable[pd.DataFrame]) -> tuple[list[str], list[str]]:
    """The rules with each value in the tables' letter case, and a message for each value that no table has.

    Takes no more tables than it needs to find every value as it was typed.
    """
    rules = [Rule.parse(text) for text in select]
    cells: dict[str, set[str]] = {rule.column: set() for rule in rules}
    for table in tables if rules else ():
        for name, seen in cells.items():
            if column := find_column(table.columns, name):
                seen.update(table[column])
        if all(_is_known(value, cells[rule.column]) for rule in rules for value in rule.values):
            break
    matched, unmatched = [], []
    for text, rule in zip(select, rules, strict=True):
        seen, values = cells[rule.column], []
        for value in rule.values:
            # A column that no table has is refused where each table is read.
            if seen and not _is_known(value, seen):
                alike = {spelling(cell) for cell in seen if spelling(cell).casefold() == spelling(value).casefold()}
                if len(alike) == 1:
                    value = alike.pop()
                else:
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
