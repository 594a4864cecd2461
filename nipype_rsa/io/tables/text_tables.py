"""Tables as text, with tabs, semicolons or commas between cells."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError, first_few, repeated
from nipype_rsa.io.files import reading
from nipype_rsa.io.sources import InMemory, Source
from nipype_rsa.io.tables.cells import CellReader, open_text
from nipype_rsa.io.tables.numbers import NumberReader, is_number

MISSING = ("", "n/a")
#: What `read_table` calls an unnamed first column.
ROW_NAMES = "column 1"
# A spreadsheet would run such a cell as a formula. An apostrophe in front keeps it text, and reading removes it.
_FORMULA = re.compile(r"^(?=[=@]|'+[=@+-]|[+-](?![\d.]+([eE][+-]?\d+)?$).)", re.DOTALL)
_GUARD = re.compile(r"^'(?='*[=@+-])")


def table_rows(path: str | Path, row_names: bool = False) -> Iterator[tuple[int, list[str]]]:
    """The header and then each row that is not blank, with its line number. All are as wide as the header.

    With ``row_names``, the header may lack its first cell, as R writes it, and the rows of a lower triangle may
    stop at its diagonal.
    """
    with open_text(path) as file:
        reader = CellReader(file)
        rows = iter(reader)
        line, written = next(rows, (0, []))
        if not written:
            raise InputError("it is empty")
        header = _trimmed(written)
        reader.width = len(header)
        if second := next(rows, None):
            if len(header) == 1 < len(_trimmed(re.split(r"[\t;,]", "\t".join(second[1])))):
                raise InputError(
                    f"line {line} ({header[0][:40]!r}) is a title, not a header; the header must come first"
                )
            cells = _trimmed(second[1])
            # Between bare commas, one cell too many is more likely a decimal comma.
            may_be_decimal = reader.delimiter == "," and not reader.has_quoted_header
            if row_names and len(cells) == len(header) + 1:
                if len(second[1]) > len(written) and not may_be_decimal:
                    header = ["", *header]
                elif len(second[1]) <= len(written) and not (may_be_decimal and is_number(cells[-1])):
                    header = [*header, ""]
            elif row_names and len(second[1]) == len(written) + 1 and cells[0] in header[:2] and header[0]:
                # The same, in a triangle whose other half is empty.
                header = ["", *header]
            reader.width = len(header)
        yield line, header
        body: Iterable[tuple[int, list[str]]] = chain([second] if second else [], rows)
        if row_names and second and len(second[1]) <= 2 < len(header) and second[1][0] in header[1:3]:
            body = _padded_triangle(body, len(second[1]), len(header))
        for line, cells in body:
            if not reader.fits(cells):
                raise InputError(
                    f"line {line} has {len(_trimmed(cells))} cells, but the header has {len(header)}. Look for a title "
                    "above the header, a missing cell, a stray quotation mark, or decimal commas"
                )
            del cells[len(header) :]
            yield line, cells


def header_of(path: str | Path) -> list[str]:
    return next(table_rows(path))[1]


def read_table(source: Source | str, row_names: bool = False) -> pd.DataFrame:
    """Every cell as text, "" where it is missing, indexed by line number.

    Unnamed columns are dropped, but with ``row_names`` a first one is kept.
    """
    rows = _frame_rows(source) if isinstance(source, InMemory) else table_rows(source, row_names)
    _, header = next(rows)
    if row_names and not header[0]:
        header = [ROW_NAMES, *header[1:]]
    if twice := repeated(filter(None, header)):
        raise InputError(f"{source}: the header has these columns twice: {first_few(twice)}")
    lines = {line: [as_text(cell) for cell in cells] for line, cells in rows}
    table = pd.DataFrame(list(lines.values()), list(lines), [as_text(name) for name in header], dtype=object)
    return table.loc[:, table.columns != ""]


def frame_of(source: InMemory) -> pd.DataFrame:
    """A DataFrame with any named index among its columns."""
    frame = source.value
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"{source}: it must be a DataFrame or a path; it is {type(frame).__name__}")
    return frame.reset_index([name for name in frame.index.names if name and name not in frame.columns])


def as_text(cell: str) -> str:
    return "" if cell in MISSING else _GUARD.sub("", cell) if cell[0] == "'" else cell


def find_column(columns: Iterable[str], name: str) -> str | None:
    """The column with this name, in any letter case if it is not there exactly."""
    columns = list(columns)
    alike = [column for column in columns if column.casefold() == name.casefold()]
    return name if name in columns else alike[0] if len(alike) == 1 else None


def require_column(table: pd.DataFrame, name: str) -> str:
    if (found := find_column(table.columns, name)) is None:
        raise InputError(f"there is no column {name!r}; the columns are {first_few(table.columns, 12)}")
    return found


def numeric_column(table: pd.DataFrame, name: str) -> np.ndarray:
    """A column as floats. If it has only numbers such as 1,234, the table's other numbers say what they mean."""
    column, lines, reader = require_column(table, name), table.index.tolist(), NumberReader()
    values = reader.read(list(map(str, table[column])), lines, [column] * len(table))
    if reader.is_in_doubt:
        for other, cells in table.items():
            reader.learn_marks(list(map(str, cells)), lines, [other] * len(table))
    reader.check_marks()
    return values


def write_table(table: pd.DataFrame, path: str | Path) -> None:
    """TSV with ``n/a`` for missing values, and numbers that read back exactly."""
    text_columns = [name for name in table if not pd.api.types.is_numeric_dtype(table[name])]
    texts = {name: table[name].map(_guarded, na_action="ignore") for name in text_columns}
    # A quoted header tells the reader that a quotation over several lines is one cell.
    has_line_break = any(re.search(r"[\r\n]", "".join(cells.dropna())) for cells in texts.values())
    quoting = csv.QUOTE_NONNUMERIC if has_line_break else csv.QUOTE_MINIMAL
    guarded = table.assign(**texts).rename(columns=_guarded)
    guarded.to_csv(path, sep="\t", na_rep="n/a", index=False, lineterminator="\n", quoting=quoting)


def read_results(path: str | Path) -> pd.DataFrame:
    """A table that this package wrote."""
    with reading(path):
        text = dict.fromkeys(("name", "status", "condition", "holds_for", "run", "best_model", "tied_models"), as_text)
        return pd.read_csv(path, sep="\t", converters=text, na_values="n/a", keep_default_na=False)


def _frame_rows(source: InMemory) -> Iterator[tuple[int, list[str]]]:
    """As `table_rows` would give them if the frame were saved."""
    frame = frame_of(source)
    yield 1, list(map(str, frame.columns))
    for line, row in enumerate(frame.itertuples(index=False), start=2):
        yield line, ["" if pd.isna(cell) is True else str(cell).strip() for cell in row]


def _padded_triangle(
    rows: Iterable[tuple[int, list[str]]], n_first: int, width: int
) -> Iterator[tuple[int, list[str]]]:
    """Each row must be one cell longer than the last. Any other stays short, and so is refused."""
    for expected, (line, cells) in enumerate(rows, n_first):
        yield line, cells + [""] * (width - len(cells)) if len(cells) == expected else cells


def _guarded(cell: object) -> str:
    return _FORMULA.sub("'", str(cell)) or "n/a"


def _trimmed(cells: list[str]) -> list[str]:
    """Without the empty cells that spreadsheets leave at the end."""
    return cells[: max((place + 1 for place, cell in enumerate(cells) if cell), default=0)]
