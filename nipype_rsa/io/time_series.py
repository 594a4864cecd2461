"""Features sampled in time, and the volumes of a run as the rows that they predict."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from nipype_rsa.core.delays import Samples
from nipype_rsa.core.errors import InputError, first_few
from nipype_rsa.io.events import Events
from nipype_rsa.io.files import reading
from nipype_rsa.io.identifiers import match_ids
from nipype_rsa.io.numbers import NumberReader
from nipype_rsa.io.showings import film_offsets
from nipype_rsa.io.tables import as_text, find_column, header_of, table_rows

#: The name of the one film of a table that names none.
ONLY_FILM = "film"


def film_column(path: str | Path) -> str | None:
    """The column before ``time``, which says which film or run a sample belongs to."""
    header = header_of(path)
    if (time := find_column(header[:2], "time")) is None:
        raise InputError(f"{path}: its first or second column must be 'time', in seconds; it has {first_few(header)}")
    return None if time == header[0] else header[0] or "stimulus"


def read_samples(path: str | Path, films: list[str]) -> dict[str, Samples]:
    """Each film's samples. A sample holds for its ``duration`` if there is such a column, else until the next."""
    skip, rows = int(film_column(path) is not None), table_rows(path)
    with reading(path):
        header = next(rows)[1][skip:]
        by_film: dict[str, list[np.ndarray]] = {}
        numbers = NumberReader()
        for line, cells in rows:
            values = numbers.read(cells[skip:], [line] * len(header), header)
            if not np.isfinite(values).all():
                raise InputError(f"line {line} has a missing, NaN or infinite value")
            by_film.setdefault(as_text(cells[0]) if skip else ONLY_FILM, []).append(values)
        numbers.check_marks()
        timed = len(header) > 1 and header[1].casefold() == "duration"
        if len(header) <= 1 + timed:
            raise InputError("it has no feature columns")
        listed = list(by_film.values())
        tables = [np.array(listed[row]) for row in match_ids(films, list(by_film))]
        return {film: _samples(table, timed) for film, table in zip(films, tables, strict=True)}


def volume_table(
    times: np.ndarray, kept: np.ndarray, film: str, events: Events | None, film_lengths: Mapping[str, float]
) -> pd.DataFrame:
    """The kept volumes, with the film that each shows and the time into it. With events, trials say when films play."""
    films, into_film = np.full(len(times), "" if events else film, dtype=object), times.copy()
    if events is not None:
        offsets = film_offsets(events, film_lengths, times[1] - times[0])
        for row in np.flatnonzero(events.is_trial):
            name, onset, duration = events.stimuli[row], events.onsets[row], events.durations[row]
            if not duration > 0:
                raise InputError(f"{events.path}: the film {name} at {onset:g} s has no duration")
            during = slice(*np.searchsorted(times, [onset, onset + duration]))
            films[during], into_film[during] = name, times[during] - onset + offsets[row]
    table = pd.DataFrame({"stimulus": films, "time": into_film, "volume": np.arange(len(times))})[kept & (films != "")]
    if table.empty:
        raise InputError("no volume falls within a film")
    return table


def _samples(table: np.ndarray, timed: bool) -> Samples:
    table = table[np.argsort(table[:, 0], kind="stable")]
    starts = table[:, 0]
    if timed:
        return Samples(starts, starts + table[:, 1], table[:, 2:])
    if len(starts) < 2 or not np.diff(starts).all():
        raise InputError("each film needs several samples, at distinct times")
    return Samples(starts, np.append(starts[1:], starts[-1] + np.median(np.diff(starts))), table[:, 1:])
