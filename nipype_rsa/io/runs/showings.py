"""Where in its film each row of an events file begins."""

from collections.abc import Iterator, Mapping
from itertools import groupby

import numpy as np

from nipype_rsa.core.errors import InputError, first_few
from nipype_rsa.io.runs.events import Events
from nipype_rsa.io.tables.text_tables import find_column, numeric_column

OFFSET_COLUMN = "film_offset"
# Features may stop this share of a film before its end, as the words of a story do.
_SLACK = 0.1
# A gap of up to so many seconds may be a silence in the film, as between a story's music and its text.
_BRIEF_GAP = 10


def film_offsets(events: Events, lengths: Mapping[str, float], t_r: float) -> np.ndarray:
    """The seconds into its film at each row's onset. ``lengths`` are those of the films, where they are known."""
    if find_column(events.table.columns, OFFSET_COLUMN):
        return np.nan_to_num(numeric_column(events.table, OFFSET_COLUMN))
    offsets = np.zeros(len(events.table))
    for film, rows in rows_of_one_film(events):
        plays_on = _plays_on(events, rows, lengths.get(film), t_r)
        if plays_on is None:
            raise InputError(
                f"lines {first_few(events.table.index[rows])} all name {film}, and their times do not show whether it "
                f"plays on or starts again. Add a column {OFFSET_COLUMN}, with the seconds into the film at each onset"
            )
        if plays_on:
            offsets[rows] = events.onsets[rows] - events.onsets[rows[0]]
    return offsets


def rows_of_one_film(events: Events) -> Iterator[tuple[str, np.ndarray]]:
    """Each stretch of consecutive rows that name one film. Rows outside ``--select`` count, as they played too."""
    playing = np.flatnonzero((events.named != "") & (events.durations > 0))
    for film, stretch in groupby(playing, key=lambda row: events.named[row]):
        rows = np.array(list(stretch))
        if events.is_trial[rows[1:]].any():
            yield film, rows


def _plays_on(events: Events, rows: np.ndarray, length: float | None, t_r: float) -> bool | None:
    """True if the rows are parts of one showing, False if each is a showing, and None if it cannot be told."""
    durations, selected = events.durations[rows], events.is_trial[rows]
    equally_long = np.ptp(durations[selected]) <= t_r
    if length is None:
        return False if np.ptp(durations) <= t_r else None
    span = (events.onsets[rows] + durations).max() - events.onsets[rows[0]]
    slack = max(t_r, _SLACK * length)
    is_whole = (durations >= length - t_r) & (np.abs(durations - length) < abs(span - length))
    if is_whole.any():
        # A shorter row of the same kind is a showing that was cut short. One of another kind could be anything.
        of_one_kind = len(set(events.kinds()[rows][selected])) == 1
        return False if of_one_kind or is_whole[selected].all() else None
    if span > length + slack:
        may_have_paused = abs(durations.sum() - length) <= slack
        return False if equally_long and not may_have_paused else None
    may_repeat_an_excerpt = equally_long and selected.sum() > 1 and span < length - slack
    return None if may_repeat_an_excerpt or _gaps_may_be_pauses(events, rows, length, slack, t_r) else True


def _gaps_may_be_pauses(events: Events, rows: np.ndarray, length: float, slack: float, t_r: float) -> bool:
    """Whether the film may have stood still between rows that would also fit into one unbroken showing."""
    onsets = events.onsets[rows]
    ends = np.maximum.accumulate(onsets + events.durations[rows])
    gaps, span = np.maximum(onsets[1:] - ends[:-1], 0), ends[-1] - onsets[0]
    if gaps.sum() <= t_r or abs(span - length) <= t_r:
        return False
    misfit_if_paused = abs(span - gaps.sum() - length)
    if gaps.max() <= _BRIEF_GAP:
        return bool(misfit_if_paused <= t_r)
    return bool(misfit_if_paused <= slack or span < length - slack)
