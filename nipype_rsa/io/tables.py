"""Tables as text, with tabs, semicolons or commas between cells."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError, first_few, repeated
from nipype_rsa.io.files import reading

MISSING = ("", "n/a")
# A spreadsheet would run such a cell as a formula. An apostrophe in front keeps it text, and reading removes it.
_FORMULA = re.compile(r"^(?=[=@]|[+-](?![\d.]+([eE][+-]?\d+)?$).)")
_GUARD = re.compile(r"^'(?=[=@+-])")


def table_rows(path: str | Path, row_names: bool = False) -> Iterator[tuple[int, list[str]]]:
    """The header and then each row that is not blank, with its line number. All are as wide as the header.

    With ``row_names``, the header may lack its first cell, as R writes it.
    """
    with reading(path), Path(path).open(encoding="utf-8-sig", newline="") as file:
        first = next((line for line in file if line.strip(" \t\r\n,;")), "")
        file.seek(0)
        reader = csv.reader(
            file, delimiter=next((mark for mark in "\t;," if mark in first), "\t"), skipinitialspace=True, strict=True
        )
        rows = ((reader.line_num, cells) for row in reader if any(cells := [cell.strip() for cell in row]))
        line, header = next(rows, (0, []))
        if not header:
            raise InputError("it is empty")
        header, second = _trimmed(header), next(rows, None)
        if second and len(header) == 1 < len(_trimmed(re.split(r"[\t;,]", "\t".join(second[1])))):
            raise InputError(f"line {line} ({header[0][:40]!r}) is a title, not a header; the header must come first")
        # Between bare commas, one cell too many is more likely a decimal comma.
        if row_names and second and len(_trimmed(second[1])) == len(header) + 1 and re.search(r'[\t;"]', first):
            header = ["", *header]
        yield line, header
        for line, cells in (row for group in ([second] if second else [], rows) for row in group):
            if len(cells) < len(header) or any(cells[len(header) :]):
                raise InputError(
                    f"line {line} has {len(_trimmed(cells))} cells, but the header has {len(header)}. Look for a title "
                    "above the header, a missing cell, or decimal commas"
                )
            yield line, cells[: len(header)]


def header_of(path: str | Path) -> list[str]:
    return next(table_rows(path))[1]


def read_table(path: str | Path) -> pd.DataFrame:
    """Every cell as text, "" where it is missing, indexed by line number."""
    rows = table_rows(path)
    _, header = next(rows)
    if twice := repeated(filter(None, header)):
        raise InputError(f"{path}: the header has these columns twice: {first_few(twice)}")
    lines = {line: [as_text(cell) for cell in cells] for line, cells in rows}
    table = pd.DataFrame(list(lines.values()), list(lines), [as_text(name) for name in header], dtype=object)
    return table.loc[:, table.columns != ""]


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


def parse_numbers(cells: Sequence[str], lines: Sequence[int], columns: Sequence[str]) -> np.ndarray:
    """Cells as floats, NaN where missing. ``lines`` and ``columns`` place each cell, for the message."""
    try:
        return np.array([np.nan if cell in MISSING else cell for cell in cells], dtype=np.float64)
    except ValueError:
        place = int(np.argmax(pd.to_numeric(pd.Series(cells), errors="coerce").isna() & ~np.isin(cells, MISSING)))
        comma = re.fullmatch(r"[-+]?[\d. ]*,[\d,.]+([eE][-+]?\d+)?", cells[place])
        hint = "; write numbers with a decimal point and no thousands separator" if comma else ""
        raise InputError(
            f"line {lines[place]}, column {columns[place]}: {cells[place][:40]!r} is not a number{hint}"
        ) from None


def numeric_column(table: pd.DataFrame, name: str) -> np.ndarray:
    column = require_column(table, name)
    return parse_numbers(table[column].tolist(), table.index.tolist(), [column] * len(table))


def write_table(table: pd.DataFrame, path: str | Path) -> None:
    """TSV with ``n/a`` for missing values, and numbers that read back exactly."""
    text_columns = [name for name in table if not pd.api.types.is_numeric_dtype(table[name])]
    guarded = table.assign(**{name: table[name].map(_guarded, na_action="ignore") for name in text_columns})
    guarded.rename(columns=_guarded).to_csv(path, sep="\t", na_rep="n/a", index=False, lineterminator="\n")


def read_results(path: str | Path) -> pd.DataFrame:
    """A table that this package wrote."""
    with reading(path):
        text = dict.fromkeys(("name", "status", "condition", "holds_for"), as_text)
        return pd.read_csv(path, sep="\t", converters=text, na_values="n/a", keep_default_na=False)


def _guarded(cell: object) -> str:
    return _FORMULA.sub("'", str(cell)) or "n/a"


def _trimmed(cells: list[str]) -> list[str]:
    """Without the empty cells that spreadsheets leave at the end."""
    return cells[: max((place + 1 for place, cell in enumerate(cells) if cell), default=0)]
