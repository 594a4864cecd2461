"""Events files: which rows are trials, and of what."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError, blame, first_few
from nipype_rsa.io.runs.selection import Rule
from nipype_rsa.io.sources import Source
from nipype_rsa.io.tables.identifiers import joined_id
from nipype_rsa.io.tables.text_tables import find_column, numeric_column, read_table, require_column

# A duration that is the difference of two logged times can fall this far below 0, in seconds.
_CLOCK_ERROR = 0.05


@dataclass(frozen=True, eq=False)
class Events:
    """The timed rows of one run, in onset order. ``stimuli`` is "" for a row that is not a trial."""

    source: Source
    table: pd.DataFrame
    onsets: np.ndarray
    durations: np.ndarray
    stimuli: np.ndarray
    #: The stimulus that each row names, whether or not it passes ``--select``.
    named: np.ndarray
    #: Lines that have no onset, and so are left out.
    untimed: list[int]
    #: Lines that repeat an earlier one in every cell, and so are left out.
    repeated: list[int]

    @property
    def is_trial(self) -> np.ndarray:
        return self.stimuli != ""

    @property
    def lacks_durations(self) -> bool:
        return not (self.durations > 0).all()

    def kinds(self) -> np.ndarray:
        """What sort of event each row is."""
        column = find_column(self.table.columns, "trial_type")
        return self.table[column].replace("", "other").to_numpy() if column else np.full(len(self.table), "other")

    def trial_table(self, rows: np.ndarray) -> pd.DataFrame:
        """The stimulus and onset of these rows, and then the file's other columns."""
        table = with_stimuli(self.table[rows].drop(columns=require_column(self.table, "onset")), self.stimuli[rows])
        table.insert(1, "onset", self.onsets[rows])
        return table


def with_stimuli(table: pd.DataFrame, stimuli: np.ndarray) -> pd.DataFrame:
    """With these IDs first, as ``stimulus``. A different column of that name becomes ``events_stimulus``."""
    if "stimulus" in table and "events_stimulus" not in table and (table["stimulus"] != stimuli).any():
        table = table.rename(columns={"stimulus": "events_stimulus"})
    table = table.drop(columns="stimulus", errors="ignore")
    table.insert(0, "stimulus", stimuli)
    return table


def read_events(source: Source, stimulus_columns: Sequence[str] = (), select: Sequence[str] = ()) -> Events:
    """Rows with a stimulus that pass every ``COLUMN=VALUE[,VALUE]`` or ``COLUMN!=VALUE`` rule are trials."""
    table = read_table(source)
    is_repeat = table.duplicated().to_numpy()
    table, repeated = table[~is_repeat], table.index[is_repeat].tolist()
    with blame(source):
        onsets = numeric_column(table, "onset")
        has_durations = find_column(table.columns, "duration")
        durations = numeric_column(table, "duration") if has_durations else np.full(len(table), np.nan)
        if (bad := (durations < -_CLOCK_ERROR) | np.isinf(durations) | np.isinf(onsets)).any():
            raise InputError(f"line {table.index[bad][0]} has a negative duration, or an infinite time")
        durations = np.maximum(durations, 0)
        named = stimuli = np.full(len(table), "", dtype=object)
        if len(table):
            named = stimulus_ids(table, stimulus_columns or default_stimulus_column(table.columns, "stimulus"))
            stimuli = _selected(named, table, select)
    # Ties go by stimulus, so that the order of the file's rows changes nothing.
    order = np.lexsort((stimuli.astype(str), onsets))[: np.count_nonzero(~np.isnan(onsets))]
    untimed = table.index[np.isnan(onsets)].tolist()
    columns = onsets[order], durations[order], stimuli[order], named[order]
    return Events(source, table.iloc[order], *columns, untimed, repeated)


def default_stimulus_column(columns: Sequence[str], id_name: str = "", *also: str) -> tuple[str, ...]:
    """The column named like a feature table's first, else ``stim_file``, else ``trial_type``."""
    for name in (id_name, *also, "stim_file", "trial_type"):
        if name and (found := find_column(columns, name)):
            return (found,)
    raise InputError(f"no column names the stimulus; choose one of {first_few(columns, 12)} with --stimulus-column")


def stimulus_ids(table: pd.DataFrame, columns: Sequence[str], select: Sequence[str] = ()) -> np.ndarray:
    """The columns joined by underscores, or "" where any is missing or a rule fails."""
    if len(columns) > 1 and "events_stimulus" in table:
        columns = ["events_stimulus" if name == "stimulus" else name for name in columns]
    cells = table[[require_column(table, name) for name in columns]].astype(str).to_numpy()
    return _selected(np.array([joined_id(row) if all(row) else "" for row in cells], dtype=object), table, select)


def typical_duration(runs: Sequence[Events]) -> float:
    """The median positive duration of the trials, or 1 s if there is none."""
    durations = np.concatenate([events.durations[events.is_trial] for events in runs])
    return float(np.median(durations[durations > 0])) if (durations > 0).any() else 1.0


def _selected(named: np.ndarray, table: pd.DataFrame, select: Sequence[str]) -> np.ndarray:
    stimuli = named.copy()
    for rule in select:
        stimuli[~Rule.parse(rule).passes(table)] = ""
    return stimuli
