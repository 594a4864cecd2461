"""Trial tables outside a BIDS tree: which run each row is of, and which rows are trials."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError, blame, count, first_few, repeated
from nipype_rsa.core.labels import Labels, as_labels, in_order_seen
from nipype_rsa.io.runs.events import stimulus_ids
from nipype_rsa.io.runs.selection import checked_rules
from nipype_rsa.io.sources import Source
from nipype_rsa.io.tables.numbers import as_number
from nipype_rsa.io.tables.text_tables import find_column, numeric_column, read_table

_OTHER_WORDS_FOR_RUN = ("session", "block", "scan", "chunks")


def read_trial_tables(sources: Sequence[Source]) -> pd.DataFrame:
    """All the rows, each with its ``run``, indexed by the table's place among the sources and the line."""
    tables: list[pd.DataFrame] = []
    for number, source in enumerate(sources, 1):
        table = read_table(source)
        if tables:
            table.columns = [find_column(tables[0].columns, name) or name for name in table.columns]
        with blame(source):
            runs = _runs(table, alone=len(sources) == 1)
        tables.append(table.assign(run=str(number) if runs is None else runs))
    if shared := repeated(run for table in tables for run in set(table["run"]) - {""}):
        raise InputError(
            f"{sources[0]}: several tables have the run {shared[0]}. If that is one scanner run, join the tables; "
            "if it is not, number the runs apart"
        )
    return pd.concat(tables, keys=range(len(tables))).fillna("")


@dataclass(frozen=True, eq=False)
class TrialTable:
    """A participant's trials as text, indexed by their place among all maps, and the columns that name the stimulus."""

    table: pd.DataFrame
    stimulus_columns: Sequence[str]
    #: What messages call the table.
    source: object = "the trial table"

    @classmethod
    def among(cls, rows: pd.DataFrame, columns: Sequence[str], select: Sequence[str], source: object) -> "TrialTable":
        """The rows that are trials. One with no stimulus is a map of something else, such as a motion regressor."""
        rows = rows.reset_index(drop=True)
        with blame(source):
            is_trial = stimulus_ids(rows, columns) != ""
            if n_blank := int((rows["run"][is_trial] == "").sum()):
                raise InputError(f"{count(n_blank, 'trial has', 'trials have')} no run, or no session")
            if empty := sorted(set(rows["run"]) - set(rows["run"][is_trial]) - {""}):
                raise InputError(f"no row of run {first_few(empty)} has a {' and '.join(columns)}")
            if select:
                is_trial = stimulus_ids(rows, columns, checked_rules(select, [rows])) != ""
            if not is_trial.any():
                raise InputError("no row has a stimulus and passes select")
        return cls(rows[is_trial], columns, source)

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def stimuli(self) -> Labels:
        return self.labels_by(self.stimulus_columns)

    @cached_property
    def runs(self) -> Labels:
        return in_order_seen(self.table["run"].astype(str))

    @property
    def onsets(self) -> np.ndarray:
        """NaN where they are not known."""
        if (column := find_column(self.table.columns, "onset")) is None:
            return np.full(len(self), np.nan)
        return np.array([as_number(str(cell)) for cell in self.table[column]], dtype=np.float64)

    def labels_by(self, columns: Sequence[str]) -> Labels:
        with blame(self.source):
            ids = stimulus_ids(self.table, columns)
            if n_blank := int((ids == "").sum()):
                raise InputError(f"{n_blank} of the {len(ids)} trials have no {' and '.join(columns)}")
        return as_labels(ids, len(ids), "stimuli")

    def numbers(self, column: str) -> np.ndarray:
        with blame(self.source):
            return numeric_column(self.table, column)


def _runs(table: pd.DataFrame, alone: bool) -> pd.Series | None:
    """Each row's run, "" where it is missing. None if the table is of one run."""
    if run := find_column(table.columns, "run"):
        runs = table[run]
        # Run numbers often start again in each session.
        if session := _varying_column(table, "session"):
            runs = (table[session] + "_" + runs).where((table[session] != "") & (runs != ""), "")
        return runs if alone or len(set(runs) - {""}) > 1 else None
    # Within a table of one run, blocks and scans are parts of it.
    for word in _OTHER_WORDS_FOR_RUN if alone else ["session"]:
        if column := _varying_column(table, word):
            raise InputError(
                f"it needs a column run, as trials of one run share noise. If its {column} is the scanner run, "
                "as a session is in SPM, rename that; with one run, add the column and fill it with 1"
            )
    if alone and not _is_in_time_order(table):
        raise InputError(
            f"it needs a column run, as trials of one run share noise; its columns are {first_few(table.columns, 8)}. "
            "With one run, fill it with 1"
        )
    return None


def _varying_column(table: pd.DataFrame, name: str) -> str | None:
    column = find_column(table.columns, name)
    return column if column and len(set(table[column]) - {""}) > 1 else None


def _is_in_time_order(table: pd.DataFrame) -> bool:
    if not (clock := find_column(table.columns, "onset") or find_column(table.columns, "volume")):
        return False
    times = numeric_column(table, clock)
    return bool((np.diff(times[~np.isnan(times)]) >= 0).all())
