"""From the bytes of a text file to rows of cells."""

import codecs
import csv
import gzip
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TextIO

from nipype_rsa.core.errors import InputError
from nipype_rsa.core.limits import check_limit
from nipype_rsa.io.files import reading
from nipype_rsa.io.tables.numbers import is_number

_QUOTED = re.compile(r'"[^"]*"')


@contextmanager
def open_text(path: str | Path) -> Iterator[TextIO]:
    """UTF-8, or UTF-16 with a byte order mark, perhaps gzipped. Line ends are left as they are."""
    path = Path(path)
    with reading(path), gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        start = file.read(1024)
        file.seek(0)
        is_utf16 = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        if b"\0" in start and not is_utf16:
            raise InputError(f"it is a binary {path.suffix or 'data'} file, which is not read; save it as TSV or CSV")
        yield io.TextIOWrapper(file, "utf-16" if is_utf16 else "utf-8-sig", newline="")


class CellReader:
    """Yields each row that is not blank, with the number of its first line.

    Spreadsheets, pandas and R put quotation marks round cells, but people and their scripts write them as plain text.
    Marks are taken to enclose a cell only where that gives a row of ``width`` cells, and swallows no other row.
    """

    def __init__(self, file: Iterable[str]) -> None:
        self._lines = enumerate(file, 1)
        self._put_back: list[tuple[int, str]] = []
        #: The cells in a row, or 0 until the caller has seen the header.
        self.width = 0
        number, first = next((line for line in self._lines if line[1].strip(" \t\r\n,;")), (0, ""))
        if declared := re.fullmatch(r"sep=(.)\s*", first):
            self.delimiter = declared[1]
        else:
            unquoted = _QUOTED.sub("", first)
            self.delimiter = next((mark for text in (unquoted, first) for mark in "\t;," if mark in text), "\t")
            self._put_back.append((number, first))
        check_limit("features", first.count(self.delimiter))
        self.has_quoted_header = first.startswith('"') and first.rstrip().endswith('"')

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        for number, line in self._remaining_lines():
            cells = self._split_quoted(line) if '"' in line else self._split(line)
            if any(cells):
                yield number, cells

    def fits(self, cells: list[str]) -> bool:
        """Whether a row has as many cells as the header, but for empty ones at its end."""
        return not self.width or (len(cells) >= self.width and not any(cells[self.width :]))

    def _remaining_lines(self) -> Iterator[tuple[int, str]]:
        while line := self._put_back.pop() if self._put_back else next(self._lines, None):
            yield line

    def _split(self, line: str) -> list[str]:
        cells = line.rstrip("\r\n").split(self.delimiter)
        # Stripping each cell of a wide table takes longer than splitting it.
        may_have_spaces = " " in line or not line.isascii() or (self.delimiter != "\t" and "\t" in line)
        return [cell.strip() for cell in cells] if may_have_spaces else cells

    def _split_quoted(self, line: str) -> list[str]:
        quoted = self._parse([line]) or self._parse([_with_doubled_marks(line)])
        if quoted and self.fits(quoted):
            return quoted
        if not quoted and (spanning := self._parse_with_next_lines(line)):
            return spanning
        plain = [cell[1:-1].strip() if _QUOTED.fullmatch(cell) else cell for cell in self._split(line)]
        return plain if not quoted or self.fits(plain) else quoted

    def _parse(self, lines: Iterable[str]) -> list[str] | None:
        """The first row by the rules of CSV, or None if it breaks them."""
        try:
            row = next(csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True))
        except csv.Error:
            return None
        return [cell.strip() for cell in row]

    def _parse_with_next_lines(self, line: str) -> list[str] | None:
        """A row that has a line break in a quoted cell. None, with no line used up, if this is not one."""
        for prepare in (str, _with_doubled_marks):
            taken: list[tuple[int, str]] = []
            if cells := self._parse(map(prepare, chain([line], self._take_lines(taken)))):
                lines = [line, *(text for _, text in taken)]
                n_rows = sum(self._could_be_row(text, self.width or len(cells)) for text in lines)
                # A program that quotes even its header leaves no stray marks.
                if n_rows < 2 or self.has_quoted_header:
                    return cells
            self._put_back.extend(reversed(taken))
        return None

    def _take_lines(self, taken: list[tuple[int, str]]) -> Iterator[str]:
        for number, line in self._remaining_lines():
            taken.append((number, line))
            yield line

    def _could_be_row(self, line: str, width: int) -> bool:
        cells = self._split(line)
        # Prose has commas and semicolons too, but seldom a bare number between them.
        return len(cells) >= width and (self.delimiter == "\t" or any(map(is_number, cells)))


def _with_doubled_marks(line: str) -> str:
    """R's write.table puts a backslash before a quotation mark within a cell, where others double it."""
    return line.replace('\\"', '""')
