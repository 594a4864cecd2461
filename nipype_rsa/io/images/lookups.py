"""Lookup tables, which name an atlas's labels, in the layouts that atlases ship with."""

import csv
import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import compress
from pathlib import Path
from statistics import median_low
from xml.etree import ElementTree

import pandas as pd

from nipype_rsa.core.errors import InputError, first_few, repeated
from nipype_rsa.io.files import reading
from nipype_rsa.io.images.label_columns import LABEL_HEADINGS, bare, label_column
from nipype_rsa.io.sources import InMemory, Source
from nipype_rsa.io.tables.cells import open_text
from nipype_rsa.io.tables.text_tables import ROW_NAMES, as_text, numeric_column, read_table

#: What atlases call a part that is no region, as in ``ctx-lh-unknown`` and ``FreeSurfer_Defined_Medial_Wall``.
NO_REGION = re.compile(r"(.*[-_ ])?(unknown|\?\?\?|medial.?wall)|background.*|unlabell?ed|unassigned", re.IGNORECASE)
_BACKGROUND = re.compile(r"|0|bg|none|null|empty|air|outside.*|unclassified|(clear|no).?label", re.IGNORECASE)
# Headings without their case, spaces and punctuation, in order of preference.
_NAME_HEADINGS = (
    "name",
    "fullname",
    "labelname",
    "roiname",
    "regionname",
    "parcelname",
    "label",
    "region",
    "roi",
    "structure",
)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_COLOUR = re.compile(r"#[0-9A-Fa-f]{3,8}")
# MRIcron's .lut is no text: it has a byte of red, green and blue for each of 256 values.
_COLOUR_MAP_BYTES = 768

Rows = list[tuple[int, str]]


class Lookup(dict[int, str]):
    """Names by label."""


class NameList(Lookup):
    """Names that their file does not number. They are numbered by their place."""


def read_lookup(source: Source | str, side: str | None = None, labels: Collection[int] = ()) -> Lookup:
    """The names in a table. ``side`` picks the rows of hemisphere L or R, if it has a ``hemi`` column.

    The atlas's ``labels`` decide between several columns of numbers.
    """
    if isinstance(source, InMemory):
        with reading(source):
            return _of_object(source, labels)
    if (lookup := try_lookup(source, side, labels)) is None:
        raise InputError(
            f"{source}: it is not a lookup table in a known layout. Give each region a row, under a header that has "
            "the columns index and name"
        )
    return lookup


def try_lookup(path: str | Path, side: str | None = None, labels: Collection[int] = ()) -> Lookup | None:
    """The same, or None if the file is something else. One that is damaged or cannot be read is an error."""
    path = Path(path)
    with reading(path):
        if path.suffix.lower() == ".xml":
            return _as_lookup(_xml_rows(path))
        if path.suffix.lower() == ".json":
            return _of_json(path)
        if path.suffix == ".lut" and path.stat().st_size == _COLOUR_MAP_BYTES and b"\0" in path.read_bytes():
            return None
        with open_text(path) as file:
            lines = [line.strip().strip(",;").strip() for line in file]
        lines = [line for line in lines if line and not line.startswith("#")]
        if not lines:
            return None
        rows = _headed_rows(path, lines, side, labels) or _workbench_rows(lines) or _numbered_rows(lines, labels)
        return _as_lookup(rows or _aal_rows(lines)) or _name_list(lines)


def is_background(name: str) -> bool:
    return bool(NO_REGION.fullmatch(name) or _BACKGROUND.fullmatch(name))


def _of_object(source: InMemory, labels: Collection[int] = ()) -> Lookup:
    """A DataFrame of index and name, names by label, or a list of names that may begin with the background."""
    names = source.value
    if isinstance(names, pd.DataFrame):
        names = dict(_table_rows(read_table(source), labels))
    if isinstance(names, Mapping | pd.Series):
        return Lookup({int(label): str(name) for label, name in names.items()})
    if isinstance(names, set | frozenset):
        raise InputError("a set has no order; give a list, or a dict by label")
    names = [name.decode() if isinstance(name, bytes) else str(name) for name in names]
    return NameList(enumerate(names[1:] if is_background(names[0]) else names, start=1))


def _of_json(path: Path) -> Lookup:
    names = json.loads(path.read_bytes())
    is_by_label = isinstance(names, dict) and all(label.isdecimal() for label in names)
    texts = list(names.values()) if is_by_label else names
    if not (isinstance(texts, list) and texts and all(isinstance(text, str) for text in texts)):
        raise InputError('a lookup table in JSON must give names by label, as in {"1": "V1"}, or be a list of names')
    return _of_object(InMemory(str(path), names))


def _as_lookup(rows: Rows) -> Lookup | None:
    rows = list(dict.fromkeys((label, " ".join(name.split())) for label, name in rows))
    if twice := repeated(label for label, _ in rows):
        raise InputError(f"it lists these labels twice: {first_few(twice)}")
    return Lookup(rows) or None


def _xml_rows(path: Path) -> Rows:
    """FSL gives the index as an attribute of each label; AAL and SPM give it as an element."""
    atlas = ElementTree.parse(path).getroot()
    # In FSL's other atlases, the index is a volume of the 4D image, and the label image holds one more.
    is_stack = atlas.findtext("header/type", "").strip().lower().startswith(("probab", "statistic"))
    rows = []
    for label in atlas.iter("label"):
        if index := label.get("index"):
            rows.append((int(index) + is_stack, (label.text or "").strip()))
        elif index := label.findtext("index"):
            rows.append((int(index), label.findtext("name", "").strip()))
    return rows


def _headed_rows(path: Path, lines: Sequence[str], side: str | None, labels: Collection[int]) -> Rows:
    """A table whose header says which column holds the labels and which the names."""
    # A title may come first. The table's reader then says so.
    if not any(_label_and_name_columns(re.split(r"[\t;,]", line)) for line in lines[:5]):
        return _spaced_table_rows(lines, labels)
    table = read_table(path, row_names=True)
    if not _label_and_name_columns(list(table.columns)):
        raise InputError(f"its header must come first, but its first row is {first_few(table.columns)}")
    if side and (hemisphere := _column(list(table.columns), ("hemi", "hemisphere"))) and not table.empty:
        table = table[table[hemisphere].str[:1].str.upper() != ("R" if side == "L" else "L")]
        return _table_rows(table, labels) if len(table) else []
    return _table_rows(table, labels)


def _spaced_table_rows(lines: Sequence[str], labels: Collection[int]) -> Rows:
    """A header and rows with spaces between their cells, if no name has a space."""
    header, *rows = (_cells(re.sub(r"\s+", " ", line), " ") for line in lines)
    if rows and lines[0].startswith('"') and len(rows[0]) == len(header) + 1:
        header = [ROW_NAMES, *header]
    if not rows or not (columns := _label_and_name_columns(header)) or any(len(row) != len(header) for row in rows):
        return []
    table = pd.DataFrame(rows, columns=header).loc[:, ~pd.Index(header).duplicated()]
    return _table_rows(table, labels) if all(map(_is_whole, table[columns[0]])) else []


def _table_rows(table: pd.DataFrame, labels: Collection[int]) -> Rows:
    if not (columns := _label_and_name_columns(list(table.columns))):
        raise InputError(f"it needs the columns index and name; it has {first_few(table.columns, 12)}")
    if table.empty:
        raise InputError("it has a header, but no rows")
    label, name = columns
    numbers = numeric_column(table, label)
    if (broken := numbers != numbers.round()).any():
        raise InputError(f"line {table.index[broken][0]}: its {label} is not a whole number")
    others = _whole_columns(table.items())
    name = _column([column for column in table if column not in (label, *others)], _NAME_HEADINGS) or name
    others.pop(name, None)
    return _best_numbered({label: numbers.astype(int).tolist()} | others, table[name].tolist(), labels)


def _whole_columns(columns: Iterable[tuple[str, Sequence[str]]]) -> dict[str, list[int]]:
    return {heading: list(map(_whole, cells)) for heading, cells in columns if all(map(_is_whole, cells))}


def _best_numbered(columns: Mapping[str, list[int]], names: Sequence[str], labels: Collection[int]) -> Rows:
    heading = label_column(columns, [not is_background(name) for name in names], labels)
    return list(zip(columns[heading], names, strict=True))


def _label_and_name_columns(header: Sequence[str]) -> tuple[str, str] | None:
    label = _column(header, LABEL_HEADINGS)
    name = _column([column for column in header if column != label], _NAME_HEADINGS)
    return (label, name) if label and name else None


def _column(header: Sequence[str], headings: Sequence[str]) -> str | None:
    by_heading = {bare(column): column for column in reversed(header)}
    return next((by_heading[heading] for heading in headings if heading in by_heading), None)


def _workbench_rows(lines: Sequence[str]) -> Rows:
    """Two lines for each region: its name, and then ``label red green blue alpha``."""
    names, numbers = lines[::2], [line.split() for line in lines[1::2]]
    if len(names) != len(numbers) or not all(len(row) == 5 and all(map(_is_whole, row)) for row in numbers):
        return []
    if all(_is_number(word) for name in names for word in name.split()):
        return []
    return [(_whole(row[0]), name) for name, row in zip(names, numbers, strict=True)]


def _numbered_rows(lines: Sequence[str], labels: Collection[int]) -> Rows:
    """Lines that begin with their label, perhaps under a title or a header."""
    starts = [re.match(r'"?(-?[\d.eE+]+):?"?(\s*[\t;,]|\s)\s*(?=\S)', line) for line in lines]
    is_row = [bool(start and _is_whole(start[1])) for start in starts]
    if not _is_table(lines, is_row):
        return []
    found = [start for start in compress(starts, is_row) if start]
    rests = [start.string[start.end() :] for start in found]
    delimiters = {start[2][-1] for start in found}
    delimiter = " " if " " in delimiters else delimiters.pop()
    names = _names_among_words(rests) if delimiter == " " else _names_among_cells(rests, delimiter)
    if not names:
        return []
    columns = {"": [_whole(start[1]) for start in found]}
    if delimiter != " ":
        header = [] if is_row[0] else _cells(lines[is_row.index(True) - 1], delimiter)
        columns |= _further_columns(header, [_cells(rest, delimiter) for rest in rests])
    return _best_numbered(columns, names, labels)


def _further_columns(header: list[str], rows: Sequence[list[str]]) -> dict[str, list[int]]:
    """The whole numbers that follow each row's first. A header may have no heading for that first."""
    width = len(rows[0])
    if any(len(row) != width for row in rows):
        return {}
    if len(header) not in (width, width + 1) or not all(header):
        header = [f"its column {place + 2}" for place in range(width)]
    return _whole_columns(zip(header[-width:], zip(*rows, strict=True), strict=True))


def _is_table(lines: Sequence[str], is_row: Sequence[bool]) -> bool:
    """Whether most lines are rows. The others must then be a title or a header, and not damaged rows."""
    if 2 * sum(is_row) < len(lines):
        return False
    first = is_row.index(True)
    for place, line in enumerate(lines):
        is_part_of_row = line.count('"') % 2 or _count_numbers(re.split(r"[\s;,]+", line)[::-1]) >= 3
        if not is_row[place] and (place > first or is_part_of_row):
            raise InputError(f"the line {line[:40]!r} does not give a label and a name, as the others do")
    return True


def _names_among_cells(lines: Sequence[str], delimiter: str) -> list[str]:
    """With no header to choose by, the names must be the only column of text."""
    rows = [[cell for cell in _cells(line, delimiter) if cell] for line in lines]
    if any(all(map(_is_number, cell.split())) and " " in cell for row in rows for cell in row):
        return _names_among_words(lines)
    if all(_is_number(cell) for row in rows for cell in row):
        return []
    if all(len(row) <= 1 for row in rows):
        has_colours = all(_count_numbers(line.split()[::-1]) >= 3 for line in lines)
        return _names_among_words(lines) if has_colours else [as_text("".join(row)) for row in rows]
    if len({len(row) for row in rows}) > 1:
        return []
    text_columns = [column for column in zip(*rows, strict=True) if not all(map(_is_number, column))]
    return [as_text(cell) for cell in text_columns[0]] if len(text_columns) == 1 else []


def _names_among_words(lines: Sequence[str]) -> list[str]:
    """Colours come before the name (ITK-SNAP, FSLeyes) or after it (FreeSurfer). AAL adds a code after it."""
    rows = [line.split() for line in lines]
    if all(map(_is_number, (word for row in rows for word in row))):
        return []
    before = median_low(map(_count_numbers, rows))
    after = median_low(_count_numbers(row[::-1]) for row in rows)
    if before >= 3:
        names = _without_colours(rows, 6 if before >= 6 else min(before, 4))
    elif after >= 3:
        backwards = _without_colours([row[::-1] for row in rows], min(after, 4))
        names = [row[::-1] for row in backwards]
    else:
        # The number in "Network 1" and "Network 2" is part of the name, as nothing else tells them apart.
        has_codes = after == 1 and all(len(row) <= 2 for row in rows) and not repeated(row[0] for row in rows)
        names = [row[:1] for row in rows] if has_codes else rows
    return [" ".join(words).strip('"') for words in names]


def _without_colours(rows: Sequence[list[str]], n_numbers: int) -> list[list[str]]:
    for row in rows:
        if _count_numbers(row) < n_numbers:
            name = next((word for word in row if not _is_number(word)), row[0])
            raise InputError(f"the line with {name[:40]!r} lacks the colour that the other lines have")
    return [row[n_numbers:] for row in rows]


def _aal_rows(lines: Sequence[str]) -> Rows:
    """An abbreviation, a name and then the label, as ``FAG Precentral_L 2001``; or cells of a name and a label."""
    delimiter = next((mark for mark in "\t;," if mark in lines[len(lines) // 2]), " ")
    rows = [_cells(line, delimiter) for line in lines]
    # A list of names such as "Left Area 1" has neither capitals throughout nor a new word on each line.
    has_abbreviations = all(len(row) == 3 and row[0].isupper() for row in rows) and not repeated(row[0] for row in rows)
    if delimiter == " " and not has_abbreviations:
        return []
    is_row = [len(row) in (2, 3) and _is_whole(row[-1]) and not _is_number(row[-2]) for row in rows]
    if not _is_table(lines, is_row):
        return []
    if len(rows[0]) == len(rows[-1]) and not is_row[0]:
        # A header that was not understood: the last column may be anything.
        return []
    return [(_whole(row[-1]), row[-2]) for row in compress(rows, is_row)]


def _name_list(lines: Sequence[str]) -> NameList | None:
    """A name on each line, unless the lines are numbers, sentences or the rows of a table."""
    names = [line.strip('"').replace("\N{NO-BREAK SPACE}", " ") for line in lines]
    if _column(names[:1], ("names", "labels", *_NAME_HEADINGS)) and not re.search(r"\d", names[0]):
        names = names[1:]
    is_table = any("\t" in name for name in names) or any(all(mark in name for name in names) for mark in ",;")
    is_prose = any(name.endswith(".") and len(name.split()) > 3 for name in names)
    if is_table or is_prose or all(_is_number(word) for name in names for word in name.split()):
        return None
    return NameList(enumerate(names, 0 if is_background(names[0]) else 1))


def _cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def _count_numbers(words: Sequence[str]) -> int:
    """How many of the first words are numbers."""
    return next((place for place, word in enumerate(words) if not _is_number(word)), len(words))


def _is_number(word: str) -> bool:
    """Decimal commas and colours such as ``#ff0000`` count too."""
    return bool(_NUMBER.fullmatch(word.replace(",", ".")) or _COLOUR.fullmatch(word))


def _is_whole(word: str) -> bool:
    return bool(_NUMBER.fullmatch(word)) and float(word).is_integer()


def _whole(word: str) -> int:
    return int(float(word))
