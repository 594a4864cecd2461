"""The formats of feature tables, which have a header and may mix text with numbers."""

import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError, first_few
from nipype_rsa.core.limits import check_limit, check_matrix_limits
from nipype_rsa.io.tables.extras import import_extra
from nipype_rsa.io.tables.identifiers import id_text
from nipype_rsa.io.tables.numbers import NumberReader, as_number
from nipype_rsa.io.tables.text_tables import as_text, table_rows

# Rows that are looked at to find the columns that may hold text. Text further down is an error.
_SAMPLE_ROWS = 20
# A table of up to so many values is read whole and kept. Of a larger one, only the rows that are asked for are read.
_KEPT_VALUES = 25_000_000


class Table(Protocol):
    header: list[str]
    #: The number by which a user finds each row. Known once `texts` has been called.
    lines: list[int]

    def text_places(self) -> set[int]:
        """The columns that may hold something other than numbers."""

    def texts(self, places: Sequence[int]) -> dict[int, list[str]]:
        """Every cell of these columns, "" where it is missing."""

    def numbers(self, places: Sequence[int], rows: np.ndarray) -> np.ndarray:
        """These columns of these rows, which are in ascending order. The columns are the same in each call."""


class CellTable:
    """A table whose every cell is text. ``rows`` starts again from the header at each call."""

    def __init__(self, rows: Callable[[], Iterator[tuple[int, list[str]]]]) -> None:
        self._rows = rows
        self._kept: np.ndarray | None = None
        self.header = [as_text(name) if name != "n/a" else name for name in next(rows())[1]]
        self.lines: list[int] = []

    def text_places(self) -> set[int]:
        has_text = np.zeros(len(self.header), dtype=bool)
        has_number = has_text.copy()
        for _, cells in islice(self._rows(), 1, 1 + _SAMPLE_ROWS):
            numbers = [as_number(cell) for cell in cells]
            has_text |= [number is None for number in numbers]
            has_number |= ~np.isnan(np.array(numbers, dtype=np.float64))
        return set(np.flatnonzero(has_text | ~has_number).tolist())

    def texts(self, places: Sequence[int]) -> dict[int, list[str]]:
        columns: dict[int, list[str]] = {place: [] for place in places}
        self.lines = []
        for line, cells in islice(self._rows(), 1, None):
            self.lines.append(line)
            for place, column in columns.items():
                column.append(as_text(cells[place]))
        return columns

    def numbers(self, places: Sequence[int], rows: np.ndarray) -> np.ndarray:
        if len(self.lines) * len(places) > _KEPT_VALUES:
            return self._parse(places, rows.tolist())
        if self._kept is None:
            self._kept = self._parse(places, range(len(self.lines)))
        return self._kept[rows]

    def _parse(self, places: Sequence[int], rows: Sequence[int]) -> np.ndarray:
        values, reader = np.empty((len(rows), len(places))), NumberReader()
        names, targets = [self.header[place] for place in places], {row: at for at, row in enumerate(rows)}
        others = sorted(set(range(len(self.header))) - set(places), reverse=True)
        for row, (line, cells) in enumerate(islice(self._rows(), 1, rows[-1] + 2)):
            if row in targets:
                for place in others:
                    del cells[place]
                values[targets[row]] = reader.read(cells, [line] * len(cells), names)
        reader.check_marks()
        return values


class FrameTable:
    """A table whose columns have types."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame = frame
        self.header = [id_text(name) for name in frame.columns]
        self.lines = list(range(1, len(frame) + 1))

    def text_places(self) -> set[int]:
        is_numeric = self._frame.dtypes.map(pd.api.types.is_numeric_dtype).to_numpy(dtype=bool)
        return set(np.flatnonzero(~is_numeric | self._frame.isna().all().to_numpy()).tolist())

    def texts(self, places: Sequence[int]) -> dict[int, list[str]]:
        columns = {place: self._frame.iloc[:, place].to_numpy() for place in places}
        return {place: ["" if pd.isna(cell) else id_text(cell) for cell in cells] for place, cells in columns.items()}

    def numbers(self, places: Sequence[int], rows: np.ndarray) -> np.ndarray:
        chosen, reader = self._frame.iloc[rows, list(places)].set_axis(places, axis=1), NumberReader()
        for place, cells in self.texts(sorted(self.text_places() & set(places))).items():
            chosen[place] = reader.read(cells, self.lines, [self.header[place]] * len(cells))[rows]
        reader.check_marks()
        return chosen.to_numpy(dtype=np.float64, na_value=np.nan)


def open_table(path: Path) -> Table:
    """By its extension, or else as text."""
    if reader := TABLE_READERS.get(path.suffix.lower()):
        return reader(path)
    return CellTable(partial(table_rows, path, row_names=True))


def _spreadsheet(path: Path) -> Table:
    calamine = import_extra("python_calamine", "spreadsheets")
    _check_declared_size(path)
    with path.open("rb") as file, calamine.CalamineWorkbook.from_filelike(file) as book:
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == calamine.SheetVisibleEnum.Visible]
        names = [name for name in names if name.casefold() == "features"] or names
        sheets = [sheet for sheet in map(book.get_sheet_by_name, names) if sheet.height]
    if not sheets:
        raise InputError("it is empty")
    if len(sheets) > 1:
        raise InputError(f"name the sheet to use 'features'; it has {first_few(sheet.name for sheet in sheets)}")
    check_matrix_limits((sheets[0].height - 1, sheets[0].width - 1))
    numbered = enumerate(sheets[0].to_python(), sheets[0].start[0] + 1)
    rows = [(line, cells) for line, row in numbered if any(cells := [_cell_text(value) for value in row])]
    return CellTable(lambda: ((line, cells.copy()) for line, cells in rows))


def _cell_text(value: object) -> str:
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value).strip()


def _check_declared_size(path: Path) -> None:
    """Each sheet of an .xlsx file starts by naming its last cell."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if name.startswith("xl/worksheets/"):
                with archive.open(name) as sheet:
                    last_cell = re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', sheet.read(4096))
                if last_cell:
                    digits = [letter - ord("A") + 1 for letter in reversed(last_cell[1])]
                    n_columns = sum(digit * 26**power for power, digit in enumerate(digits))
                    check_matrix_limits((int(last_cell[2]) - 1, n_columns - 1))


def _parquet(path: Path) -> Table:
    metadata = import_extra("pyarrow.parquet", "parquet").read_metadata(path)
    # A column of lists has many values in a row. One value in each row is the ID.
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    n_values = sum(group.column(place).num_values for group in groups for place in range(group.num_columns))
    check_limit("features", n_values // max(metadata.num_rows, 1) - 1)
    check_limit("values in the feature matrix", n_values - metadata.num_rows)
    frame = pd.read_parquet(path)
    if frame.index.name or not frame.index.equals(pd.RangeIndex(len(frame))):
        frame = frame.reset_index(names=[name or "" for name in frame.index.names], allow_duplicates=True)
    if not (frame.dtypes == "object").any():
        return FrameTable(frame)
    return FrameTable(pd.concat([_spread(column) for _, column in frame.items()], axis=1))


def _spread(column: pd.Series) -> pd.Series | pd.DataFrame:
    """A column of vectors, as embeddings are often saved, becomes a column for each element."""
    if column.dtype != object:
        return column
    vectors = [cell for cell in column if isinstance(cell, np.ndarray)]
    if not any(vector.size and not isinstance(vector[0], str) for vector in vectors):
        return column.map(str, na_action="ignore") if vectors else column
    are_alike = all(vector.shape == vectors[0].shape and vector.dtype != object for vector in vectors)
    if len(vectors) < len(column) or not are_alike:
        raise InputError(f"its column {column.name} must have a flat list of numbers, of one length, in each row")
    return pd.DataFrame(np.stack(vectors), column.index).add_prefix(f"{column.name}_")


TABLE_READERS: dict[str, Callable[[Path], Table]] = {
    ".xlsx": _spreadsheet,
    ".xlsm": _spreadsheet,
    ".xls": _spreadsheet,
    ".ods": _spreadsheet,
    ".parquet": _parquet,
}
