"""Trial tables outside a BIDS tree: which run each row is of, and which rows are trials."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError, blame, count, first_few, repeated
from nipype_rsa.core.limits import check_limit
from nipype_rsa.io.events import stimulus_ids
from nipype_rsa.io.tables import find_column, numeric_column, read_table

_OTHER_WORDS_FOR_RUN = ("session", "block", "scan", "chunks")


def read_trial_tables(paths: Sequence[str]) -> pd.DataFrame:
    """All the rows, each with its ``run``, indexed by the table's place among the paths and the line."""
    tables: list[pd.DataFrame] = []
    for number, path in enumerate(paths, 1):
        table = read_table(path)
        if tables:
            table.columns = [find_column(tables[0].columns, name) or name for name in table.columns]
        with blame(path):
            runs = _runs(table, alone=len(paths) == 1)
        tables.append(table.assign(run=str(number) if runs is None else runs))
    if shared := repeated(run for table in tables for run in set(table["run"]) - {""}):
        raise InputError(
            f"{paths[0]}: several tables have the run {shared[0]}. If that is one scanner run, join the tables; "
            "if it is not, number the runs apart"
        )
    return pd.concat(tables, keys=range(len(tables))).fillna("")


def trial_rows(rows: pd.DataFrame, stimulus_columns: Sequence[str]) -> np.ndarray:
    """Where the trials are. A row with no stimulus is a map of something else, such as a motion regressor."""
    is_trial = stimulus_ids(rows, stimulus_columns) != ""
    check_limit("trials", int(is_trial.sum()))
    if n_blank := int((rows["run"][is_trial] == "").sum()):
        raise InputError(f"{count(n_blank, 'trial has', 'trials have')} no run, or no session")
    if empty := sorted(set(rows["run"]) - set(rows["run"][is_trial]) - {""}):
        raise InputError(f"no row of run {first_few(empty)} has a {' and '.join(stimulus_columns)}")
    return np.flatnonzero(is_trial)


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
