"""Model RDMs, always aligned by label."""

from typing import Any

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError, count, first_few
from nipype_rsa.core.numeric.similarity import symmetric_matrix


class ModelError(InputError):
    """A fault of the model or control called ``name``, so that whoever knows its file can say so."""

    def __init__(self, message: str, name: str = "") -> None:
        super().__init__(message)
        self.name = name


def aligned_model(name: str, table: Any, conditions: np.ndarray, role: str = "model RDM") -> np.ndarray:
    """A model's (n_conditions, n_conditions) distances, in the order of these conditions.

    A missing pair is NaN. The diagonal is 0, but NaN for a condition that has no pair at all.
    """
    what = f"the {role} {name}"
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"{what} must be a DataFrame with the conditions as its index and columns")
    if table.shape[0] != table.shape[1]:
        raise InputError(f"{what} is not square: it has {table.shape[0]} rows and {table.shape[1]} columns")
    table = with_every_label(table)
    positions = []
    for axis, labels in (("rows", table.index), ("columns", table.columns)):
        if labels.has_duplicates:
            raise InputError(f"{what} has these labels twice in its {axis}: {first_few(labels[labels.duplicated()])}")
        # A table read from text has text for its header, whatever its index is.
        found = labels.get_indexer(conditions)
        found = found if (found >= 0).all() else labels.astype(str).get_indexer(conditions.astype(str))
        if (missing := conditions[found < 0]).size:
            raise InputError(f"{what} lacks {count(len(missing), 'condition')} in its {axis}: {first_few(missing)}")
        positions.append(found)
    table = table.iloc[positions[0], positions[1]]
    try:
        values = table.to_numpy(dtype=np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must hold numbers, with NaN for a missing pair: {error}") from None
    matrix = symmetric_matrix(pd.DataFrame(mirrored(values), table.index, table.columns), what)
    diagonal = matrix.diagonal().copy()
    np.fill_diagonal(matrix, np.nan)
    if np.isinf(matrix).any():
        first, second = conditions[np.argwhere(np.isinf(matrix))[0]]
        raise InputError(f"{what} has an infinite distance between {first} and {second}; write n/a to leave a pair out")
    if not (has_pairs := ~np.isnan(matrix).all(axis=1)).any():
        raise InputError(f"{what} has no distance between any two of the conditions")
    if (diagonal[has_pairs] > 0).all() and not (matrix > diagonal[:, None]).any():
        raise InputError(f"{what} is largest on its diagonal, so it holds similarities; give distances")
    np.fill_diagonal(matrix, np.where(has_pairs, 0, np.nan))
    return matrix


def staggered_labels(rows: list[str], columns: list[str]) -> list[str] | None:
    """All the labels of a triangle that lacks its empty row and column, as R prints a ``dist``. None for any other."""
    for early, late in ((columns, rows), (rows, columns)):
        if len(early) > 1 and early[1:] == late[:-1] and len({*early, *late}) == len(early) + 1:
            return [early[0], *late]
    return None


def with_every_label(table: pd.DataFrame) -> pd.DataFrame:
    """A triangle with `staggered_labels` gets the row and column that it lacks, as blank as its other half."""
    as_text = table.rename(index=str, columns=str)
    if not (labels := staggered_labels(list(as_text.index), list(as_text.columns))):
        return table
    above = ~np.tri(len(table), dtype=bool)
    other_half = table.to_numpy()[above if labels[0] == as_text.columns[0] else above.T]
    return as_text.reindex(index=labels, columns=labels, fill_value=np.nan if pd.isna(other_half).any() else 0)


def mirrored(matrix: np.ndarray) -> np.ndarray:
    """Fill in the other half of a triangular matrix, whatever order its conditions are now in. Others stay as they are.

    That half is all NaN or all 0. The other of those two values is then a true entry: a distance of 0, or none.
    """
    is_distance = (np.nan_to_num(matrix) != 0) & ~np.eye(len(matrix), dtype=bool)
    opposite = matrix.T[is_distance]
    if np.isnan(opposite).all():
        return np.where(np.isnan(matrix), matrix.T, matrix)
    return matrix if opposite.any() else np.where(matrix == 0, matrix.T, matrix)
