"""Which columns of a feature table are IDs, which are features, and which are neither."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import compress, pairwise

import numpy as np

from nipype_rsa.core.errors import InputError, first_few
from nipype_rsa.core.rdm.model_tables import staggered_labels
from nipype_rsa.io.tables.formats import Table
from nipype_rsa.io.tables.identifiers import joined_id, spelling
from nipype_rsa.io.tables.numbers import NO_NUMBER, as_number, is_number
from nipype_rsa.io.tables.text_tables import find_column

# What pandas and R call the row numbers that they write or read back.
_INDEX_NAME = re.compile(r"|Unnamed: 0(\.\d+)*|__index_level_\d+__|(?i:index|row[_. ]?(id|names?|number|num|n[or]))|#")
# These are also the names of true features.
_DOUBTFUL_INDEX_NAME = re.compile(r"X(\.\d+)?|\.\.\.\d+|Unnamed: \d+|(?i:row|idx)|N[or]\.?")
# What pandas calls the levels of an index, and the indicators of a factor named level.
_LEVEL_NAME = re.compile(r"level_(\d+)")
# What R, MATLAB and Excel call a first column that has no name, whatever it holds.
_MADE_UP_NAME = re.compile(r"(?i:v|var|column ?)1")
_SURE_ID_NAME = re.compile(r"(.*[_. -])?ids?|.*(?-i:[a-z]I[Dd])|stimulus|stim_file|trial_type", re.IGNORECASE)
_ID_NAME = re.compile(
    _SURE_ID_NAME.pattern + r"|(stim|stimulus|stimuli|item|image|img|picture|word|concept|condition|name|label)s?"
    r"[_. -]?(id|no|nr|num|number|idx|index|code)?",
    re.IGNORECASE,
)
# Such as 5 mm, 45%, $3, (1.5) or 1.234,5.
_QUANTITY = re.compile(r"[-+−(<>~$€£ ]*\d([\d.,'\s]*\d)?(\s*[-%)°$€£]|\s+[^\W\d][\w/]{0,7}|[kmcµ]?[mgsl]|[kM]?Hz|px)?")
_HOW_TO_CHOOSE = "Call that column id and put it first, or name it with --stimulus-column"
# Words that are 1 and 0 only in a column that has nothing else: F may be a letter, and no a word.
_TRUTH_WORDS = (("t", "f"), ("yes", "no"), ("y", "n"))


class Contents:
    """What each column of a table holds. ``wanted`` are places whose cells the caller needs in any case."""

    def __init__(self, table: Table, wanted: Iterable[int] = ()) -> None:
        self.table = table
        #: The cells of the columns that may be something other than features.
        self.cells = table.texts(sorted({*wanted, *table.text_places(), *_places_to_inspect(table.header)}))
        if not table.lines:
            raise InputError("it has a header but no rows")
        truths = {place: _truth_values(cells) for place, cells in self.cells.items()}
        self._truths = {place: values for place, values in truths.items() if values is not None}
        #: Why a column is no feature, by its place.
        self.reasons = _reasons_to_leave_out(table.header, self.cells, self._truths)

    def features(self, others: Collection[int]) -> list[int]:
        """The places of all columns but these, each of which must have a name."""
        places = [place for place in range(len(self.table.header)) if place not in others]
        if unnamed := [place + 1 for place in places if not self.table.header[place]]:
            raise InputError(f"its header has no name for column {unnamed[0]}; look for a title above the header")
        return places

    def describe(self, left_out: Iterable[int]) -> list[str]:
        """Each column's name and reason, as in ``category (text)``. One with neither name nor cells is passed over."""
        header = self.table.header
        return [
            f"{header[place] or f'column {place + 1}'} ({self.reasons[place]})"
            for place in left_out
            if header[place] or self.reasons[place] != "empty"
        ]

    def numbers(self, places: Sequence[int], rows: np.ndarray) -> np.ndarray:
        """As `Table.numbers`, with columns of yes and no as 1 and 0."""
        if self._truths.keys().isdisjoint(places):
            return self.table.numbers(places, rows)
        values, is_plain = np.empty((len(rows), len(places))), [place not in self._truths for place in places]
        values[:, is_plain] = self.table.numbers(list(compress(places, is_plain)), rows)
        for column, place in enumerate(places):
            if place in self._truths:
                values[:, column] = self._truths[place][rows]
        return values


@dataclass(frozen=True)
class Columns:
    contents: Contents
    id_name: str
    ids: list[str]
    #: The places of the features.
    features: list[int]
    #: The names of the other columns, each with its reason.
    left_out: list[str]
    #: Columns that are left out and could also name the stimuli.
    other_ids: list[list[str]]
    #: Whether the IDs could be no more than row numbers from 0, as pandas writes them.
    may_count_from_zero: bool


def sort_columns(table: Table, id_columns: Sequence[str]) -> Columns:
    """The IDs are in ``id_columns`` if the table has them all, else in the first column that can hold IDs."""
    header = table.header
    if len(header) < 2:
        raise InputError(
            "it needs a column of IDs and then columns of numbers, with tabs, commas or semicolons between"
        )
    found = [find_column(header, name) for name in id_columns]
    given = [header.index(name) for name in found if name is not None] if None not in found else []
    contents = Contents(table, given)
    cells, reasons = contents.cells, contents.reasons
    id_places = given or [_id_place(header, cells, reasons)]

    ids = []
    for line, *parts in zip(table.lines, *(cells[place] for place in id_places), strict=True):
        if not all(parts):
            raise InputError(f"line {line} has no ID")
        ids.append(joined_id(parts))
    # In a square table, a stimulus may be called X or index.
    stimuli = set(ids) if len(set(ids) & set(header)) > len(header) / 2 else set()
    may_count_from_zero = not given and reasons.get(id_places[0]) == "row numbers" and "0" in ids
    reasons = {place: why for place, why in reasons.items() if place not in id_places and header[place] not in stimuli}
    features, left_out = contents.features({*reasons, *id_places}), contents.describe(reasons)
    if not features:
        raise InputError(f"it has no column of numbers beside its IDs, only {first_few(left_out) or 'empty ones'}")
    # Other IDs cannot stand in for a column that would then be a feature.
    may_switch = not given and _is_label(header[id_places[0]], cells[id_places[0]])
    other_ids = [cells[place] for place, why in reasons.items() if may_switch and why in ("text", "IDs")]
    return Columns(contents, header[id_places[0]], ids, features, left_out, other_ids, may_count_from_zero)


def _places_to_inspect(header: list[str]) -> set[int]:
    """The columns whose names are not those of features, and the first column beside them."""
    patterns = _INDEX_NAME, _DOUBTFUL_INDEX_NAME, _LEVEL_NAME, _MADE_UP_NAME
    index_name = re.compile("|".join(f"(?:{pattern.pattern})" for pattern in patterns))
    indexes = {place for place, name in enumerate(header) if index_name.fullmatch(name)}
    first = next((place for place in range(len(header)) if place not in indexes), 0)
    return {first, *indexes, *(place for place, name in enumerate(header) if _ID_NAME.fullmatch(name))}


def _reasons_to_leave_out(header: list[str], cells: dict[int, list[str]], truths: Collection[int]) -> dict[int, str]:
    reasons: dict[int, str] = {}
    for place, column in cells.items():
        if place in truths:
            continue
        if set(column) <= set(NO_NUMBER):
            reasons[place] = "empty"
        elif _is_text(column):
            reasons[place] = "text"
        elif _is_leftover_index(header, cells, place, is_leading=len(reasons) == place):
            reasons[place] = "row numbers"
        elif _is_label(header[place], column):
            reasons[place] = "IDs"
    return reasons


def _id_place(header: list[str], cells: dict[int, list[str]], reasons: dict[int, str]) -> int:
    indexes = [place for place, why in reasons.items() if why == "row numbers"]
    labels = [place for place, why in reasons.items() if why in ("text", "IDs")]
    labels.sort(key=lambda place: (not all(cells[place]), not is_mostly_distinct(cells[place])))
    first = min((place for place in cells if reasons.get(place) not in ("row numbers", "empty")), default=0)
    indexes_before = [place for place in indexes if place <= first]

    if indexes_before and _labels_square(cells[indexes_before[-1]], header[indexes_before[-1] + 1 :], header[first:]):
        return indexes_before[-1]
    if first not in reasons and (not header[first] or _could_identify(cells[first])):
        rivals = [place for place in labels if reasons[place] == "IDs"] if labels else indexes_before
        if rivals and _are_whole(cells[first]):
            rival = header[rivals[0]] or "its unnamed first column"
            raise InputError(f"either {rival} or {header[first]} could hold the IDs. {_HOW_TO_CHOOSE}")
        return first
    if labels and (is_mostly_distinct(cells[labels[0]]) or labels[0] == first):
        return labels[0]
    return indexes[0] if indexes else first


def _labels_square(cells: list[str], *headers: list[str]) -> bool:
    """Whether a header confirms these as its row labels. That of a triangle may start with an empty column."""
    rows = list(map(spelling, cells))
    spelt = [list(map(spelling, header)) for header in headers]
    return any(set(rows) == set(columns) or staggered_labels(rows, columns) for columns in spelt)


def _is_text(cells: list[str]) -> bool:
    """Words may include 1984, and numbers may include a typing error, which must not cost their whole column."""
    distinct = set(cells) - set(NO_NUMBER)
    n_numbers = sum(is_number(cell) or bool(_QUANTITY.fullmatch(cell)) for cell in distinct)
    return n_numbers < len(distinct) / 2


def _truth_values(cells: list[str]) -> np.ndarray | None:
    """A column of T and F, or of yes and no, as 1 and 0. None if it is another."""
    words = {cell.casefold() for cell in set(cells) - set(NO_NUMBER)}
    for true, false in _TRUTH_WORDS:
        if words == {true, false}:
            return np.array([{true: 1, false: 0}.get(cell.casefold(), np.nan) for cell in cells])
    return None


def _is_label(name: str, cells: list[str]) -> bool:
    """Text, or numbers under a name for IDs."""
    if _is_text(cells) or (_SURE_ID_NAME.fullmatch(name) and is_mostly_distinct(cells)):
        return True
    return bool(_ID_NAME.fullmatch(name)) and _could_identify(cells)


def _could_identify(cells: list[str]) -> bool:
    """Whether a column of numbers, perhaps with some words, has no fractions and more values than 0 and 1."""
    numbers = [cell for cell in cells if is_number(cell)]
    return _are_whole(numbers) and is_mostly_distinct(cells) and max(_numbers(numbers)) > 1


def _is_leftover_index(header: list[str], columns: dict[int, list[str]], place: int, is_leading: bool) -> bool:
    name, cells = header[place], columns[place]
    if not _are_whole(cells):
        return False
    numbers = set(_numbers(cells))
    if _INDEX_NAME.fullmatch(name):
        # Such as the index finger, beside the thumb.
        return not (name.casefold() == "index" and numbers == {0, 1} and len(cells) > 2)
    if _LEVEL_NAME.fullmatch(name):
        # An outer level may hold anything, but the one within it counts rows.
        has_inner_level = place + 1 in columns and _LEVEL_NAME.fullmatch(header[place + 1])
        return _may_count_rows(cells) or bool(has_inner_level and _may_count_rows(columns[place + 1]))
    counts_rows = len(numbers) == len(cells) and max(numbers) <= len(cells)
    if _MADE_UP_NAME.fullmatch(name):
        is_first_of_several = name[:-1] + "2" in header
        could_be_index = counts_rows or (_could_identify(cells) and not is_first_of_several)
        return is_leading and could_be_index and any(map(_ID_NAME.fullmatch, header))
    if not _DOUBTFUL_INDEX_NAME.fullmatch(name):
        return False
    if name == "X" and "Y" in header:
        return counts_rows
    return len(numbers) == len(cells) or (is_leading and _could_identify(cells))


def _may_count_rows(cells: list[str]) -> bool:
    """The rows may have been shuffled, or the count may start again in each part of the table."""
    n_steps_of_one = sum(after - before == 1 for before, after in pairwise(_numbers(cells)))
    return _could_identify(cells) or (_are_whole(cells) and n_steps_of_one > len(cells) / 2)


def _numbers(cells: list[str]) -> list[float]:
    return [number for cell in cells if cell not in NO_NUMBER and (number := as_number(cell)) is not None]


def _are_whole(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell not in NO_NUMBER]
    return bool(filled) and all(spelling(cell).isdigit() for cell in filled)


def is_mostly_distinct(cells: list[str]) -> bool:
    """Rows may be repeated, so IDs need not all differ."""
    return len(set(cells) - {""}) >= len(cells) / 2
