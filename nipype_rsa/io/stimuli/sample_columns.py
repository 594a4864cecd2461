"""Which columns of a time series' table say when a sample holds and in which film, and which are features."""

from dataclasses import dataclass

import numpy as np

from nipype_rsa.core.errors import InputError, first_few
from nipype_rsa.io.stimuli.columns import Contents, is_mostly_distinct
from nipype_rsa.io.tables.formats import Table
from nipype_rsa.io.tables.numbers import as_number
from nipype_rsa.io.tables.text_tables import find_column


@dataclass(frozen=True)
class SampleColumns:
    contents: Contents
    #: The place of the column that names the films, if there is one.
    film: int | None
    #: The places of ``time``, and of ``duration`` if there is one.
    timing: list[int]
    features: list[int]
    #: The names of the other columns, each with its reason.
    left_out: list[str]


def sort_sample_columns(table: Table) -> SampleColumns:
    header = table.header
    time, duration, stim_file, run = (_place(header, name) for name in ("time", "duration", "stim_file", "run"))
    if time is None:
        raise InputError(f"its first or second column must be 'time', in seconds; it has {first_few(header)}")
    timing = [time] if duration is None else [time, duration]
    contents = Contents(table, [*range(time + 1), *filter(None, (stim_file, run))])
    film = _film_before_time(contents, timing)
    if film is None and stim_file is not None and contents.reasons.get(stim_file) != "empty":
        film = stim_file
    if film is None:
        _check_one_film(contents, time, [*contents.reasons, *filter(None, [run])])
    used = {*timing} if film is None else {*timing, film}
    features = contents.features({*used, *contents.reasons})
    left_out = contents.describe(place for place in contents.reasons if place not in used)
    if not features:
        raise InputError("it has no feature columns" + (f", only {first_few(left_out)}" if left_out else ""))
    return SampleColumns(contents, film, timing, features, left_out)


def _place(header: list[str], name: str) -> int | None:
    return header.index(found) if (found := find_column(header, name)) else None


def _film_before_time(contents: Contents, timing: list[int]) -> int | None:
    time, reasons = timing[0], contents.reasons
    before = [place for place in range(time) if place not in timing and reasons.get(place) != "empty"]
    named = [place for place in before if reasons.get(place) != "row numbers"]
    if len(named) > 1:
        listed = first_few(contents.table.header[place] for place in named)
        raise InputError(f"only the column that names the films may come before 'time', but there are {listed}")
    if named or not before:
        return named[0] if named else None
    # Films may be numbered in an unnamed column. Then their numbers repeat, or their times do.
    counts_rows = is_mostly_distinct(contents.cells[before[-1]]) and is_mostly_distinct(contents.cells[time])
    return None if counts_rows else before[-1]


def _check_one_film(contents: Contents, time: int, suspects: list[int]) -> None:
    """Refuse a column that names films from the wrong place, as their samples would be laid over each other."""
    starts_again = np.diff(np.array([as_number(cell) for cell in contents.cells[time]], dtype=np.float64)) < 0
    for place in suspects if starts_again.any() else ():
        cells = np.array(contents.cells[place], dtype=object)
        if np.array_equal(cells[1:] != cells[:-1], starts_again):
            raise InputError(
                f"its time starts again with each {contents.table.header[place]}. If that column names the films, "
                "put it before time; if they are all one film, sort the rows by time"
            )
