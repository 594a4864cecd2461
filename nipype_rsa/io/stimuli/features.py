"""Feature spaces, similarity matrices and model RDMs, by stimulus ID."""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError, count, first_few
from nipype_rsa.core.limits import check_limit, check_matrix_limits
from nipype_rsa.core.rdm.model_tables import staggered_labels, with_every_label
from nipype_rsa.io.files import FileState, reading, state
from nipype_rsa.io.names import beside
from nipype_rsa.io.sources import InMemory, Source
from nipype_rsa.io.stimuli.arrays import READERS, Variable
from nipype_rsa.io.stimuli.columns import sort_columns
from nipype_rsa.io.stimuli.word_vectors import holds_vectors, read_vectors
from nipype_rsa.io.tables.cells import open_text
from nipype_rsa.io.tables.formats import TABLE_READERS, FrameTable, Table, open_table
from nipype_rsa.io.tables.identifiers import id_text, match_ids, spelling
from nipype_rsa.io.tables.text_tables import find_column, frame_of

_ID_VARIABLES = ("ids", "stimuli", "stimulus", "stim_file", "trial_type", "labels", "names")
_IDS_ENDING = "_ids.txt"
# Other binary files are known by their content.
_NOT_READ = (".pkl", ".pickle", ".pt", ".pth", ".rds", ".rdata", ".json", ".jsonl", ".bin", ".zip", ".bz2", ".xz")


@dataclass(frozen=True, eq=False)
class StimulusTable:
    """The IDs in a file, and a way to read some of its rows."""

    source: Source
    id_name: str
    ids: list[str]
    columns: list[str] | None
    values: Variable
    #: The columns that are neither the IDs nor features, each with its reason: ``"category (text)"``.
    left_out: list[str] = field(default_factory=list)
    #: Other names for the rows, which are used if ``ids`` do not name the stimuli shown.
    other_ids: list[list[str]] = field(default_factory=list)
    may_count_from_zero: bool = False

    def features(self, shown: Sequence[str]) -> pd.DataFrame:
        """A flat row for each distinct shown ID."""
        with reading(self.source):
            values = self._read(shown, self._find_rows(shown)).reshape(len(shown), -1)
            if not np.isfinite(values).all():
                rows, columns = np.nonzero(~np.isfinite(values))
                column = self.columns[columns[0]] if self.columns else columns[0]
                raise InputError(
                    f"{count(len(rows), 'feature value is', 'feature values are')} missing, NaN or infinite; "
                    f"the first is that of {shown[rows[0]]} in column {column}"
                )
            return pd.DataFrame(values.astype(np.float64, copy=False), list(shown), self.columns, copy=False)

    def is_square(self) -> bool:
        """Whether it holds a value for each two stimuli, as a model RDM does, and not features."""
        shape, ids = self.values.shape, set(map(spelling, self.ids))
        labels = [spelling(name) for name in self.columns or ()]
        if not all(label.isdigit() for label in labels):
            # One with a column too few or misspelt is still meant as a square, and `square` says what is wrong.
            return sum(label in ids for label in labels) > max(len(labels), len(ids)) / 2
        # Features may be numbered as the stimuli are, and happen to be as many.
        if len(shape) != 2 or shape[0] != shape[1] or (labels and set(labels) != ids):
            return self._staggered_ids() is not None
        with reading(self.source):
            check_matrix_limits(shape)
            values = self._read_rows(np.arange(shape[0]))
        values = values[:, [labels.index(spelling(name)) for name in self.ids]] if labels else values
        return len(np.unique(values.diagonal())) == 1 or np.allclose(values, values.T, equal_nan=True)

    def square(self, shown: Sequence[str], limit: str = "rows of a similarity matrix") -> pd.DataFrame:
        """The rows and columns of the distinct shown IDs, in a table whose columns are labelled like its rows."""
        if ids := self._staggered_ids():
            return self._with_every_row_and_column(ids).square(shown, limit)
        with reading(self.source):
            check_limit(limit, len(shown))
            rows, shape = self._find_rows(shown), self.values.shape
            if len(shape) != 2 or shape[1] not in (shape[0], len(set(self.ids)) if self.columns else None):
                raise InputError(f"it is not square: it has {shape[0]} rows and {math.prod(shape[1:])} columns")
            columns = rows if self.columns is None else _places_of(shown, self.columns)
            values = self._read(shown, rows).T
            values = _without_repeats(shown, columns, values.__getitem__).T
            return pd.DataFrame(values.astype(np.float64), list(shown), list(shown))

    def _staggered_ids(self) -> list[str] | None:
        return staggered_labels(self.ids, self.columns or [])

    def _with_every_row_and_column(self, ids: list[str]) -> "StimulusTable":
        with reading(self.source):
            check_matrix_limits(self.values.shape)
            given = pd.DataFrame(self._read_rows(np.arange(len(self.ids))), self.ids, self.columns)
        values = with_every_label(given).to_numpy()
        return replace(self, ids=ids, columns=ids, values=Variable(values.shape, values.__getitem__), other_ids=[])

    def _find_rows(self, shown: Sequence[str]) -> list[list[int]]:
        if self.id_name in shown and self.id_name not in self.ids:
            raise InputError(f"it has no header: its first line is the row of {self.id_name}")
        try:
            places = _places_of(shown, self.ids)
        except InputError as error:
            matches = []
            for ids in self.other_ids:
                with suppress(InputError):
                    matches.append(_places_of(shown, ids))
            if matches and all(match == matches[0] for match in matches):
                return matches[0]
            if self.columns and set(shown) <= set(self.columns) and set(shown).isdisjoint(self.ids):
                raise InputError("the stimuli are its columns; transpose it, so that it has a row for each") from None
            if self.columns and set(shown).isdisjoint(self.ids):
                source = f"column {self.id_name}" if self.id_name else "unnamed column"
                raise InputError(
                    f"{error}. The IDs were read from its {source}; if another holds them, put that first"
                ) from None
            raise
        if self.may_count_from_zero and [self.ids.index("0")] not in places:
            raise InputError(
                "its first column looks like row numbers from 0, but no stimulus is 0, so each might get the next "
                "one's row. If those numbers are the IDs, call the column id"
            )
        return places

    def _read(self, shown: Sequence[str], rows: list[list[int]]) -> np.ndarray:
        check_matrix_limits((sum(map(len, rows)), *self.values.shape[1:]))
        return _without_repeats(shown, rows, self._read_rows)

    def _read_rows(self, rows: np.ndarray) -> np.ndarray:
        order = np.argsort(rows)
        values = np.asarray(self.values.read(rows[order]))
        if values.dtype.kind not in "biuf":
            raise InputError(f"its features must be real numbers; they are {values.dtype}")
        return values[np.argsort(order)]


def open_stimulus_table(source: Source | str, id_columns: Sequence[str] = ()) -> StimulusTable:
    """Open a table, an array file or a DataFrame. A table's IDs are in ``id_columns``, if it has them."""
    if isinstance(source, InMemory):
        with reading(source):
            return _from_frame(source, id_columns)
    path = Path(source)
    with reading(path):
        if (suffix := path.suffix.lower()) in READERS:
            return _from_variables(path, READERS[suffix](path))
        if (inner := Path(path.name.lower().removesuffix(".gz")).suffix) in _NOT_READ:
            raise InputError(f"{inner} files are not read; save it as TSV, CSV, {', '.join(TABLE_READERS | READERS)}")
        if inner != suffix and inner in TABLE_READERS | READERS:
            raise InputError(f"{inner}.gz files are not read; unpack it first")
        if suffix not in TABLE_READERS and holds_vectors(path):
            listed = _listed_ids(path)
            words, vectors = read_vectors(state(path), may_be_bare=listed is not None)
            return _from_array(path, "", words or listed or [], vectors)
        return _open_table(state(path), tuple(id_columns))


def feature_files(path: str | Path) -> list[Path]:
    """The file, and then each list of IDs that reading it could use, whether or not that exists."""
    path = Path(path)
    if path.suffix.lower() in TABLE_READERS:
        return [path]
    # thingsvision writes features.npy (or .hdf5, .mat, .txt) and file_names.txt.
    from_thingsvision = [path.with_name("file_names.txt")] if path.name.startswith("features.") else []
    return [path, beside(path, _IDS_ENDING), *from_thingsvision]


def _places_of(shown: Sequence[str], listed: Sequence[str]) -> list[list[int]]:
    """Every place in the list that has each shown ID."""
    places = defaultdict(list)
    for place, name in enumerate(listed):
        places[name].append(place)
    distinct = list(places)
    return [places[distinct[match]] for match in match_ids(shown, distinct)]


def _without_repeats(
    shown: Sequence[str], places: list[list[int]], read: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """The values of each shown ID, which must be the same in all of its places."""
    repeats = [(owner, place) for owner, own in enumerate(places) for place in own[1:]]
    values = read(np.array([own[0] for own in places] + [place for _, place in repeats], dtype=np.int64))
    conflicts = {
        shown[owner]: None
        for (owner, _), repeat in zip(repeats, values[len(shown) :], strict=True)
        if not np.array_equal(values[owner], repeat, equal_nan=True)
    }
    if conflicts:
        raise InputError(
            f"{count(len(conflicts), 'ID is', 'IDs are')} in it twice: {first_few(conflicts)}. The values differ"
        )
    return values[: len(shown)]


@lru_cache(maxsize=8)
def _open_table(file_state: FileState, id_columns: tuple[str, ...]) -> StimulusTable:
    path = Path(file_state.path)
    return _from_table(path, open_table(path), id_columns)


def _from_frame(source: InMemory, id_columns: Sequence[str]) -> StimulusTable:
    """The index holds the IDs. One that only numbers the rows is read as it would be in a file."""
    frame = frame_of(source)
    index = source.value.index
    has_text_first = len(frame.columns) and not pd.api.types.is_numeric_dtype(frame.iloc[:, 0])
    if index.names == [None] and not (has_text_first and isinstance(index, pd.RangeIndex)):
        frame = frame.rename_axis("").reset_index()
    is_labelled = index.name or (index.names == [None] and index.dtype.kind not in "iu")
    has_id_columns = id_columns and all(find_column(map(str, frame.columns), name) for name in id_columns)
    if is_labelled and not has_id_columns and index.name not in source.value.columns:
        id_columns = [index.name or ""]
    return _from_table(source, FrameTable(frame), id_columns)


def _from_table(source: Source, table: Table, id_columns: Sequence[str]) -> StimulusTable:
    columns = sort_columns(table, id_columns)
    names = [table.header[place] for place in columns.features]
    values = Variable((len(columns.ids), len(names)), partial(columns.contents.numbers, columns.features))
    ambiguities = columns.other_ids, columns.may_count_from_zero
    return StimulusTable(source, columns.id_name, columns.ids, names, values, columns.left_out, *ambiguities)


def _listed_ids(path: Path) -> list[str] | None:
    """The IDs in a list beside the file. A broken link to one is an error, not a reason to use the next."""
    for file in feature_files(path)[1:]:
        if os.path.lexists(file):
            with open_text(file) as lines:
                return [line.strip() for line in lines if line.strip()]
    return None


def _from_variables(path: Path, variables: dict[str, Variable]) -> StimulusTable:
    if id_name := next((name for name in _ID_VARIABLES if name in variables), None):
        stored_ids = variables.pop(id_name)
        array = _feature_variable(variables)
        ids = [id_text(np.ravel(value)[0]) if np.size(value) else "" for value in stored_ids.read(...).ravel()]
        return _from_array(path, id_name, ids, array)
    if (listed := _listed_ids(path)) is None:
        inside = "" if path.suffix == ".npy" else "in a variable named ids, or "
        raise InputError(
            f"its rows have no stimulus IDs; list them {inside}one on each line of {beside(path, _IDS_ENDING).name}"
        )
    # In thingsvision's .mat file, each image is a variable, named without its extension.
    names = [name.rpartition(".")[0] for name in listed]
    if len(variables) == len(names) > 1 and set(variables) == set(names):
        return _from_array(path, "", listed, _stacked([variables[name] for name in names]))
    return _from_array(path, "", listed, _feature_variable(variables))


def _feature_variable(variables: dict[str, Variable]) -> Variable:
    if "features" not in variables and len(variables) != 1:
        raise InputError(
            f"name the array to use 'features'; its variables are {first_few(variables) or 'only the IDs'}"
        )
    array = variables.get("features", next(iter(variables.values())))
    check_matrix_limits(array.shape if array.is_read_whole else (1, *array.shape[1:]))
    return array


def _stacked(parts: list[Variable]) -> Variable:
    shape = (len(parts), max(math.prod(part.shape) for part in parts))
    return Variable(shape, lambda rows: np.stack([parts[row].read(...).ravel() for row in rows]))


def _from_array(path: Path, id_name: str, ids: list[str], array: Variable) -> StimulusTable:
    if array.shape[:1] != (len(ids),):
        raise InputError(f"it has {len(ids)} IDs but an array of shape {array.shape}; stimuli must be the first axis")
    return StimulusTable(path, id_name, ids, None, array)
