"""Trial tables outside a BIDS tree: which run each row is of, and which map of the images."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError, blame, count, repeated
from nipype_rsa.io.names import check_same_run, natural_order
from nipype_rsa.io.tables import find_column, numeric_column, read_table

#: The column that holds each trial's row among those of all the tables.
ROW = "table row"
_NUMBERED_BY_SPM_OR_FSL = re.compile(r"(beta|con|spmT|pe|cope|tstat|zstat)_?\d+\.")
_NAME_THEM = "name each row's image in a column image of the trial table"


def read_trial_tables(paths: Sequence[str]) -> pd.DataFrame:
    """All the rows, with their ``run`` and their `ROW`, indexed by table and line."""
    tables = []
    for number, path in enumerate(paths, 1):
        table = read_table(path)
        with blame(path):
            runs = _runs(table, alone=len(paths) == 1)
        tables.append(
            table.assign(run=str(number) if runs is None else runs if len(paths) == 1 else f"{number}_" + runs)
        )
    trials = pd.concat(tables, keys=paths).fillna("")
    return trials.assign(**{ROW: np.arange(len(trials))})


def without_nuisance_rows(trials: pd.DataFrame, stimulus_columns: Sequence[str]) -> pd.DataFrame:
    """A row with no stimulus stands for a map that is no trial, such as the beta of a motion regressor."""
    columns = [found for name in stimulus_columns or ["stimulus"] if (found := find_column(trials.columns, name))]
    return trials[(trials[columns] != "").all(axis=1)]


def map_order(images: Sequence[Path], n_maps: Sequence[int], rows: pd.DataFrame, trials: pd.DataFrame) -> np.ndarray:
    """Each trial's place among the maps of the images, by name if the tables have a column ``image``.

    ``rows`` is all of `read_trial_tables`, and ``trials`` some of those.
    """
    if twice := repeated(images):
        raise InputError(f"{twice[0]}: it is in patterns twice")
    column, single_maps = find_column(rows.columns, "image"), max(n_maps) == 1
    # In an events file, a column of this name is more often the picture that was shown.
    if column and single_maps and trials[column].str.contains(r"\.(?:nii|img|hdr|mgz|gii)").any():
        return _by_name(images, trials[column])
    sizes = rows.groupby(level=0, sort=False).size()
    if len(sizes) == len(images):
        for image, n, (table, n_rows) in zip(images, n_maps, sizes.items(), strict=True):
            check_same_run(image, table)
            if n != n_rows:
                raise InputError(f"{image}: it has {count(n, 'map')}, but {table} has {count(n_rows, 'row')}")
    if sum(n_maps) != len(rows):
        raise InputError(
            f"{images[0]}: the patterns have {sum(n_maps)} maps, but there are {len(rows)} trials. If some maps are "
            f"not trials, give each a row with n/a as its stimulus, or {_NAME_THEM}"
        )
    if single_maps:
        _check_numbering(images)
    return trials[ROW].to_numpy()


def _runs(table: pd.DataFrame, alone: bool) -> pd.Series | None:
    """Each row's run, or None if the table is of one run."""
    run, session = find_column(table.columns, "run"), find_column(table.columns, "session")
    if run:
        if (blank := table.index[table[run] == ""]).size:
            raise InputError(f"line {blank[0]} has no {run}")
        # Run numbers often start again in each session.
        runs = table[session] + "_" + table[run] if session and table[session].nunique() > 1 else table[run]
        return runs if alone or runs.nunique() > 1 else None
    clock = find_column(table.columns, "onset") or find_column(table.columns, "volume")
    in_order = clock and (np.diff(numeric_column(table, clock)) >= 0).all()
    if (session and table[session].nunique() > 1) or (alone and not in_order):
        hint = (
            f"If its {session} is the scanner run, as in SPM, rename that"
            if session
            else "With one run, fill it with 1"
        )
        raise InputError(f"it needs a column run, as trials of one run share noise. {hint}")
    return None


def _by_name(images: Sequence[Path], names: pd.Series) -> np.ndarray:
    """A name may have as many of its folders as tell it from the others."""
    places: dict[str, list[int]] = {}
    for place, image in enumerate(images):
        places.setdefault(image.name, []).append(place)
    order: dict[int, None] = {}
    for (table, line), name in names.items():
        parts = Path(name).parts
        found = [place for place in places.get(Path(name).name, ()) if images[place].parts[-len(parts) :] == parts]
        if len(found) != 1:
            raise InputError(f"{table}: line {line} names {name!r}, which matches {len(found)} of the patterns")
        if found[0] in order:
            raise InputError(f"{table}: line {line} names {name!r}, as an earlier row does")
        order[found[0]] = None
    return np.array(list(order))


def _check_numbering(images: Sequence[Path]) -> None:
    """Refuse the orders that an unsorted glob gives, and a sorted one of numbers without leading zeros."""
    sorted_as_text = all(str(first) < str(second) for first, second in pairwise(images))
    for first, second in pairwise(images):
        one_series = re.sub(r"\d+", "", str(first)) == re.sub(r"\d+", "", str(second))
        of_one_model = first.parent == second.parent and _NUMBERED_BY_SPM_OR_FSL.match(first.name)
        if one_series and (sorted_as_text or of_one_model) and natural_order(str(first)) > natural_order(str(second)):
            raise InputError(
                f"{second}: it comes after {first} in patterns, so the images may not be in the order of the trials. "
                f"Sort them by number, or {_NAME_THEM}"
            )
