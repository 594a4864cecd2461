"""Features sampled in time, and the volumes of a run as the rows that they predict."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError
from nipype_rsa.core.labels import in_order_seen
from nipype_rsa.core.limits import check_matrix_limits
from nipype_rsa.core.trials.delays import TimedFeatures
from nipype_rsa.io.files import FileState, reading, state
from nipype_rsa.io.runs.events import Events
from nipype_rsa.io.runs.showings import film_offsets, rows_of_one_film
from nipype_rsa.io.sources import InMemory, Source
from nipype_rsa.io.stimuli.sample_columns import SampleColumns, sort_sample_columns
from nipype_rsa.io.tables.formats import FrameTable, open_table
from nipype_rsa.io.tables.identifiers import match_ids
from nipype_rsa.io.tables.text_tables import frame_of

#: The name of the one film of a table that names none.
ONLY_FILM = "film"
_CONFOUND = "confound_"


def film_column(source: Source) -> str | None:
    """The column before ``time``, which says which film or run a sample belongs to."""
    columns = _open(source)
    return None if columns.film is None else columns.contents.table.header[columns.film] or "stimulus"


def left_out_columns(source: Source) -> list[str]:
    """The columns that give neither film, time nor features, each with its reason: ``"word (text)"``."""
    return _open(source).left_out


def read_samples(source: Source, films: list[str]) -> dict[str, TimedFeatures]:
    """Each film's samples. A sample holds for its ``duration`` if there is such a column, else until the next."""
    columns = _open(source)
    contents, lines = columns.contents, columns.contents.table.lines
    with reading(source):
        check_matrix_limits((len(lines), len(columns.features)))
        numeric = sorted([*columns.timing, *columns.features])
        values = contents.numbers(numeric, np.arange(len(lines)))
        if (incomplete := np.flatnonzero(~np.isfinite(values).all(axis=1))).size:
            raise InputError(f"line {lines[incomplete[0]]} has a missing, NaN or infinite value")
        order, has_durations = np.searchsorted(numeric, [*columns.timing, *columns.features]), len(columns.timing) > 1
        listed = in_order_seen([ONLY_FILM] * len(lines) if columns.film is None else contents.cells[columns.film])
        rows, places = listed.rows(), match_ids(films, listed.names.tolist())
        return {
            film: _samples(values[np.ix_(rows[place], order)], has_durations)
            for film, place in zip(films, places, strict=True)
        }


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


def _open(source: Source) -> SampleColumns:
    with reading(source):
        if isinstance(source, InMemory):
            return sort_sample_columns(FrameTable(frame_of(source)))
        return _open_file(state(source))


@lru_cache(maxsize=8)
def _open_file(file_state: FileState) -> SampleColumns:
    return sort_sample_columns(open_table(Path(file_state.path)))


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


def with_confounds(volumes: pd.DataFrame, basis: np.ndarray, kept: np.ndarray) -> pd.DataFrame:
    """The table of volumes with their rows of a (n_kept, n) basis, by which features are cleaned as the run was."""
    names = [f"{_CONFOUND}{number:03d}" for number in range(1, basis.shape[1] + 1)]
    return volumes.join(pd.DataFrame(basis, np.flatnonzero(kept), names), on="volume")


def confounds_of(volumes: pd.DataFrame) -> np.ndarray:
    """(n_volumes, n), with 0 where a run has fewer confounds than another."""
    cells = volumes.filter(regex=f"^{_CONFOUND}[0-9]+$").to_numpy()
    return np.nan_to_num(pd.to_numeric(cells.ravel(), errors="coerce")).reshape(cells.shape)


def _samples(table: np.ndarray, timed: bool) -> TimedFeatures:
    table = table[np.argsort(table[:, 0], kind="stable")]
    starts = table[:, 0]
    if timed:
        return TimedFeatures(starts, starts + table[:, 1], table[:, 2:])
    if len(starts) < 2 or not np.diff(starts).all():
        raise InputError("each film needs several samples, at distinct times")
    return TimedFeatures(starts, np.append(starts[1:], starts[-1] + np.median(np.diff(starts))), table[:, 1:])
