"""Correlation and cosine distances: the one set of rules for flat patterns and for rounding."""

import numpy as np

from nipype_rsa.core.numeric.blas import gram
from nipype_rsa.core.numeric.compiled import kernel
from nipype_rsa.core.numeric.scaling import CONSTANT

# Equal and opposite patterns must give exactly 0 and 2, so that their ranks tie.
_ROUNDING = 1e-12


def angular_distances(patterns: np.ndarray, centre: bool) -> np.ndarray:
    """Between the rows of a matrix, in ``pdist`` order: correlation distances, or without ``centre`` cosine ones."""
    by_column = np.ascontiguousarray(patterns.T, dtype=np.float64)
    n = len(by_column)
    return region_angles(by_column, centre, np.array([0, n]), np.arange(n, dtype=np.uint32))[0]


@kernel
def region_angles(values: np.ndarray, centre: bool, starts: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """(n_regions, n_pairs) distances between the patterns of (n_voxels, n_patterns) values, in each region."""
    n = values.shape[1]
    vectors, products = np.empty((len(starts) - 1, n * (n - 1) // 2)), np.empty((n, n))
    for region in range(len(vectors)):
        voxels = columns[starts[region] : starts[region + 1]]
        patterns, mean, scale = np.empty((len(voxels), n)), np.zeros(n), np.empty(n)
        if centre:
            share = 1 / len(voxels)
            for voxel in voxels:
                for i in range(n):
                    mean[i] += values[voxel, i] * share
        for v, voxel in enumerate(voxels):
            for i in range(n):
                patterns[v, i] = values[voxel, i] - mean[i]
        gram(patterns, products)
        for i in range(n):
            scale[i] = inverse_length(products[i, i], mean[i], len(voxels))
        write_distances(products, scale, vectors[region])
    return vectors


@kernel
def inverse_length(squares: float, mean: float, n_voxels: int) -> float:
    """Of a pattern with this sum of squares about this mean; 0 if it is flat."""
    varies = squares > (n_voxels - 1) * (CONSTANT * mean) ** 2
    return 1 / np.sqrt(squares) if varies else 0.0


@kernel
def write_distances(products: np.ndarray, scale: np.ndarray, distances: np.ndarray) -> None:
    """From the upper triangle of a Gram matrix and the patterns' inverse lengths. NaN for a flat pattern."""
    filled = 0
    for i in range(len(scale) - 1):
        row, others, target = products[i, i + 1 :], scale[i + 1 :], distances[filled:]
        for j in range(len(row)):
            weight = scale[i] * others[j]
            distance = 1 - row[j] * weight
            if distance <= _ROUNDING:
                distance = 0.0
            if distance >= 2 - _ROUNDING:
                distance = 2.0
            target[j] = distance if weight > 0 else np.nan
        filled += len(row)
