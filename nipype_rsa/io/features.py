"""Feature spaces, similarity matrices and model RDMs, by stimulus ID."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError, count, first_few
from nipype_rsa.core.limits import check_limit
from nipype_rsa.io.arrays import READERS
from nipype_rsa.io.files import reading, state
from nipype_rsa.io.identifiers import joined_id, match_ids
from nipype_rsa.io.names import beside
from nipype_rsa.io.tables import as_text, find_column, parse_numbers, table_rows

_ID_VARIABLES = ("ids", "stimuli", "stimulus", "stim_file", "trial_type", "labels", "names")


@dataclass(frozen=True, eq=False)
class StimulusTable:
    """The IDs in a file, and a way to read some of its rows."""

    path: Path
    id_name: str
    ids: list[str]
    columns: list[str] | None
    read_rows: Callable[[np.ndarray], np.ndarray]

    def features(self, shown: Sequence[str]) -> pd.DataFrame:
        """A flat row for each distinct shown ID."""
        with reading(self.path):
            values = self.read_rows(self._rows(shown)).reshape(len(shown), -1)
            if not np.isfinite(values).all():
                rows, columns = np.nonzero(~np.isfinite(values))
                column = self.columns[columns[0]] if self.columns else columns[0]
                raise InputError(
                    f"{count(len(rows), 'feature value is', 'feature values are')} missing, NaN or infinite; "
                    f"the first is that of {shown[rows[0]]} in column {column}"
                )
            return pd.DataFrame(values.astype(np.float64, copy=False), list(shown), self.columns, copy=False)

    def square(self, shown: Sequence[str]) -> pd.DataFrame:
        """The rows and columns of the distinct shown IDs, in a table whose columns are labelled like its rows."""
        with reading(self.path):
            rows = self._rows(shown)
            values = self.read_rows(rows)
            if values.shape[1:] != (len(self.ids),):
                raise InputError(f"it is not square: it has {len(self.ids)} rows and {values[0].size} columns")
            columns = rows if self.columns is None else match_ids(shown, self.columns)
            return pd.DataFrame(values[:, columns].astype(np.float64), list(shown), list(shown))

    def _rows(self, shown: Sequence[str]) -> np.ndarray:
        if self.id_name in shown and self.id_name not in self.ids:
            raise InputError(f"it has no header: its first line is the row of {self.id_name}")
        if self.columns and set(shown) <= set(self.columns) and set(shown).isdisjoint(self.ids):
            raise InputError("the stimuli are its columns; transpose it, so that it has a row for each")
        return match_ids(shown, self.ids)


def open_stimulus_table(path: str | Path, id_columns: Sequence[str] = ()) -> StimulusTable:
    """Open a text table or an array file. The IDs are in ``id_columns`` if a table has them, else in its first."""
    with reading(path):
        if (suffix := Path(path).suffix.lower()) in READERS:
            return _from_variables(Path(path), READERS[suffix](Path(path)))
        if suffix in (".pkl", ".pickle", ".pt", ".pth", ".xlsx", ".xls"):
            raise InputError(f"{suffix} files are not read; save it as TSV, CSV, {', '.join(READERS)}")
        return _open_text(state(path), tuple(id_columns))


def ids_file(path: str | Path) -> Path:
    """Where the IDs of a bare array are, one on each line."""
    return beside(path, "_ids.txt")


@lru_cache(maxsize=8)
def _open_text(file_state: tuple[str, int, int, int], id_columns: tuple[str, ...]) -> StimulusTable:
    path = Path(file_state[0])
    rows = table_rows(path, row_names=True)
    header = next(rows)[1]
    named = [find_column(header, name) for name in id_columns]
    places = [header.index(name) for name in named if name] if named and all(named) else [0]
    places = [1] if places == [0] and _numbers_its_rows(path, header) else places
    others = [place for place in range(not header[0], len(header)) if place not in places]
    if unnamed := [place + 1 for place in others if not header[place]]:
        raise InputError(f"its header has no name for column {unnamed[0]}; look for a title above the header")
    if not others:
        raise InputError(
            "it needs a column of IDs and then columns of numbers, with tabs, commas or semicolons between"
        )
    check_limit("features", len(others))
    columns, ids, values = [as_text(header[place]) for place in others], [], []
    for line, cells in rows:
        if not all(parts := [as_text(cells[place]) for place in places]):
            raise InputError(f"line {line} has no ID")
        ids.append(joined_id(parts))
        values.append(parse_numbers([cells[place] for place in others], [line] * len(others), columns))
        check_limit("values in the feature matrix", len(values) * len(others))
    if not ids:
        raise InputError("it has a header but no rows")
    return StimulusTable(path, header[places[0]], ids, columns, np.array(values).__getitem__)


def _numbers_its_rows(path: Path, header: list[str]) -> bool:
    """Whether an unnamed first column only numbers the rows, as pandas and R write it, with the IDs after it."""
    if header[0] or len(header) < 3:
        return False
    first, second = pd.DataFrame([cells[:2] for _, cells in table_rows(path, row_names=True)])[1:].T.to_numpy()
    if not all(map(str.isdigit, first)) or header[1].isdigit():
        return False
    numbers = pd.to_numeric(pd.Series(second), errors="coerce")
    if numbers.isna().all() or header[1].casefold() in ("id", *_ID_VARIABLES):
        return True
    if numbers.is_unique and (numbers % 1 == 0).all():
        raise InputError(
            f"either its unnamed first column or {header[1]} could hold the IDs; name the first, or remove it"
        )
    return False


def _from_variables(path: Path, variables: dict[str, Any]) -> StimulusTable:
    id_name = next((name for name in _ID_VARIABLES if name in variables), None)
    if id_name:
        ids = [_as_id(value) for value in np.asarray(variables.pop(id_name)).ravel()]
    elif ids_file(path).exists():
        with reading(ids_file(path)):
            ids = [line.strip() for line in ids_file(path).read_text("utf-8-sig").splitlines() if line.strip()]
    else:
        inside = "" if path.suffix == ".npy" else "in a variable named ids, or "
        raise InputError(f"its rows have no stimulus IDs; list them {inside}one on each line of {ids_file(path).name}")
    if "features" not in variables and len(variables) != 1:
        raise InputError(
            f"name the array to use 'features'; its variables are {first_few(variables) or 'only the IDs'}"
        )
    array = variables.get("features", next(iter(variables.values())))
    if array.dtype.kind not in "biuf":
        raise InputError(f"its features must be real numbers; they are {array.dtype}")
    if array.shape[:1] != (len(ids),):
        raise InputError(f"it has {len(ids)} IDs but an array of shape {array.shape}; stimuli must be the first axis")
    return StimulusTable(path, id_name or "", ids, None, partial(_read_rows, array))


def _read_rows(array: Any, rows: np.ndarray) -> np.ndarray:
    n_features = int(np.prod(array.shape[1:]))
    check_limit("features", n_features)
    check_limit("values in the feature matrix", len(rows) * n_features)
    order = np.argsort(rows)
    return np.asarray(array[rows[order]])[np.argsort(order)]


def _as_id(value: Any) -> str:
    value = np.asarray(value).item()
    return (value.decode() if isinstance(value, bytes) else str(value)).strip()
