"""Numbers as people write them: with a decimal point or comma, or as True and False."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from nipype_rsa.core.errors import InputError

NO_NUMBER = ("", "n/a", "NA")
_WORDS = dict.fromkeys(NO_NUMBER, "nan") | {
    **dict.fromkeys(("True", "TRUE", "true"), "1"),
    **dict.fromkeys(("False", "FALSE", "false"), "0"),
}
_MAY_BE_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_ADVICE = "write numbers with one decimal mark throughout, and no thousands separator"


def as_number(cell: str) -> float | None:
    """NaN if the cell is missing, and None if it is text. A comma is taken for a decimal mark."""
    try:
        # Python reads 1_2 as 12.
        return None if "_" in cell else float(_WORDS.get(cell) or cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None


def is_number(cell: str) -> bool:
    return cell not in NO_NUMBER and as_number(cell) is not None


class NumberReader:
    """Reads the numbers of one table, a part at a time, and then checks that its decimal mark is beyond doubt."""

    def __init__(self) -> None:
        # By mark, the first cell that has it, and the first in which it cannot separate thousands.
        self._seen: dict[str, str] = {}
        self._surely_decimal: dict[str, str] = {}

    @property
    def is_in_doubt(self) -> bool:
        """Whether there have been marks, all of which might separate thousands."""
        return bool(self._seen) and not self._surely_decimal

    def read(self, cells: Sequence[str], lines: Sequence[int], columns: Sequence[str]) -> np.ndarray:
        """Cells as floats, NaN where missing. ``lines`` and ``columns`` place each cell, for messages."""
        text = "".join(cells)
        values = None
        if "_" not in text:
            with suppress(ValueError):
                values = np.array(cells, dtype=np.float64)
        if values is None:
            numbers = [as_number(cell) for cell in cells]
            if None in numbers:
                place = numbers.index(None)
                hint = f"; {_ADVICE}" if re.fullmatch(r"[-+]?\d[\d.,' \xa0\u202f]+\d", cells[place]) else ""
                raise InputError(f"{_located(cells, lines, columns, place)} is not a number{hint}")
            values = np.array(numbers, dtype=np.float64)
        for mark in ".,":
            if mark in text and mark not in self._surely_decimal:
                if mark not in self._seen:
                    first = next(place for place, cell in enumerate(cells) if mark in cell)
                    self._seen[mark] = _located(cells, lines, columns, first)
                self._find_decimal(mark, cells, lines, columns)
        return values

    def learn_marks(self, cells: Sequence[str], lines: Sequence[int], columns: Sequence[str]) -> None:
        """Take other cells of the table as evidence, if they are all numbers."""
        if all(as_number(cell) is not None for cell in cells):
            for mark in ".,":
                self._find_decimal(mark, cells, lines, columns)

    def check_marks(self) -> None:
        """Refuse numbers whose marks could be read in two ways."""
        if len(self._seen) == 2:
            raise InputError(f"{self._seen[',']} has a comma, but {self._seen['.']} has a point; {_ADVICE}")
        decimal_marks = set(self._surely_decimal)
        if "," in self._seen and decimal_marks != {","}:
            raise InputError(
                f"{self._seen[',']} could have a decimal comma or a thousands separator; "
                "write numbers with a decimal point and no thousands separator"
            )
        if "." in self._seen and decimal_marks == {","}:
            raise InputError(
                f"{self._seen['.']} could have a thousands separator, as {self._surely_decimal[',']} "
                f"has a decimal comma; {_ADVICE}"
            )

    def _find_decimal(self, mark: str, cells: Sequence[str], lines: Sequence[int], columns: Sequence[str]) -> None:
        for place, cell in enumerate(cells):
            if mark in cell and not _MAY_BE_THOUSANDS.fullmatch(cell):
                self._surely_decimal.setdefault(mark, _located(cells, lines, columns, place))
                return


def _located(cells: Sequence[str], lines: Sequence[int], columns: Sequence[str], place: int) -> str:
    return f"line {lines[place]}, column {columns[place]}: {cells[place][:40]!r}"
