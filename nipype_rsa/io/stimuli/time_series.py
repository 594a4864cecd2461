"""Features sampled in time, and the volumes of a run as the rows that they predict."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError, first_few
from nipype_rsa.core.labels import in_order_seen
from nipype_rsa.core.trials.delays import TimedFeatures
from nipype_rsa.io.files import reading
from nipype_rsa.io.runs.events import Events
from nipype_rsa.io.runs.showings import film_offsets, rows_of_one_film
from nipype_rsa.io.sources import InMemory, Source
from nipype_rsa.io.tables.formats import FrameTable
from nipype_rsa.io.tables.identifiers import match_ids
from nipype_rsa.io.tables.numbers import NumberReader
from nipype_rsa.io.tables.text_tables import as_text, find_column, frame_of, header_of, table_rows

#: The name of the one film of a table that names none.
ONLY_FILM = "film"
# The names of the columns from time on, and each sample's line, first cell and numbers.
_Samples = tuple[list[str], list[int], list[str], np.ndarray]


def film_column(source: Source) -> str | None:
    """The column before ``time``, which says which film or run a sample belongs to."""
    header = list(map(str, frame_of(source).columns)) if isinstance(source, InMemory) else header_of(source)
    if (time := find_column(header[:2], "time")) is None:
        raise InputError(f"{source}: its first or second column must be 'time', in seconds; it has {first_few(header)}")
    return None if time == header[0] else header[0] or "stimulus"


def read_samples(source: Source, films: list[str]) -> dict[str, TimedFeatures]:
    """Each film's samples. A sample holds for its ``duration`` if there is such a column, else until the next."""
    first = int(film_column(source) is not None)
    with reading(source):
        header, lines, names, values = (
            _of_frame(source, first) if isinstance(source, InMemory) else _of_text(source, first)
        )
        if (incomplete := np.flatnonzero(~np.isfinite(values).all(axis=1))).size:
            raise InputError(f"line {lines[incomplete[0]]} has a missing, NaN or infinite value")
        has_durations = len(header) > 1 and header[1].casefold() == "duration"
        if len(header) <= 1 + has_durations:
            raise InputError("it has no feature columns")
        listed = in_order_seen(names if first else [ONLY_FILM] * len(values))
        rows = listed.rows()
        places = match_ids(films, listed.names.tolist())
        return {film: _samples(values[rows[place]], has_durations) for film, place in zip(films, places, strict=True)}


def film_lengths(features: Sequence[Source], runs: Sequence[Events]) -> dict[str, float]:
    """How far the features go, for the films that are named on consecutive rows."""
    lengths = dict.fromkeys((film for events in runs for film, _ in rows_of_one_film(events)), 0.0)
    for source in features if lengths else ():
        for film, samples in read_samples(source, list(lengths)).items():
            lengths[film] = max(lengths[film], float(samples.stops.max()))
    return lengths


def lists_runs(film_columns: Sequence[str]) -> bool:
    """Whether features that name their films by these columns are listed by run."""
    return [name.casefold() for name in film_columns] == ["run"]


def _of_text(path: Path, first: int) -> _Samples:
    rows, numbers = table_rows(path), NumberReader()
    header, lines, names, values = next(rows)[1][first:], [], [], []
    for line, cells in rows:
        lines.append(line)
        names.append(as_text(cells[0]))
        values.append(numbers.read(cells[first:], [line] * len(header), header))
    numbers.check_marks()
    return header, lines, names, np.reshape(values, (len(lines), len(header)))


def _of_frame(source: InMemory, first: int) -> _Samples:
    table = FrameTable(frame_of(source))
    values = table.numbers(range(first, len(table.header)), np.arange(len(table.lines)))
    return table.header[first:], table.lines, table.texts([0])[0], values


def volume_table(
    times: np.ndarray, kept: np.ndarray, film: str, events: Events | None, lengths: Mapping[str, float]
) -> pd.DataFrame:
    """The kept volumes, with the film that each shows and the time into it. With events, trials say when films play."""
    films, into_film = np.full(len(times), "" if events else film, dtype=object), times.copy()
    if events is not None:
        offsets = film_offsets(events, lengths, times[1] - times[0])
        for row in np.flatnonzero(events.is_trial):
            name, onset, duration = events.stimuli[row], events.onsets[row], events.durations[row]
            if not duration > 0:
                raise InputError(f"{events.source}: the film {name} at {onset:g} s has no duration")
            during = slice(*np.searchsorted(times, [onset, onset + duration]))
            films[during], into_film[during] = name, times[during] - onset + offsets[row]
    table = pd.DataFrame({"stimulus": films, "time": into_film, "volume": np.arange(len(times))})[kept & (films != "")]
    if table.empty:
        raise InputError("no volume falls within a film")
    return table


def _samples(table: np.ndarray, timed: bool) -> TimedFeatures:
    table = table[np.argsort(table[:, 0], kind="stable")]
    starts = table[:, 0]
    if timed:
        return TimedFeatures(starts, starts + table[:, 1], table[:, 2:])
    if len(starts) < 2 or not np.diff(starts).all():
        raise InputError("each film needs several samples, at distinct times")
    return TimedFeatures(starts, np.append(starts[1:], starts[-1] + np.median(np.diff(starts))), table[:, 1:])
