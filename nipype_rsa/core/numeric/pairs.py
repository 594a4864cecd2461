"""The pairs i < j of n items, in the order of ``scipy.spatial.distance.pdist``."""

import numpy as np


def n_pairs(n: int) -> int:
    return n * (n - 1) // 2


def all_pairs(n: int) -> np.ndarray:
    """(2, n_pairs): the first and the second item of each."""
    return np.array(np.triu_indices(n, 1))


def pair_position(i: np.ndarray, j: np.ndarray, n: int) -> np.ndarray:
    """Where these pairs are in that order."""
    return n * i - i * (i + 1) // 2 + j - i - 1


def by_pair(matrix: np.ndarray) -> np.ndarray:
    """A square matrix's entry for each pair."""
    return matrix[~np.tri(len(matrix), dtype=bool)]
