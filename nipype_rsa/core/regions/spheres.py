"""The neighbourhood of every column."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nipype_rsa.core.errors import InputError
from nipype_rsa.core.limits import check_limit
from nipype_rsa.core.numeric.compiled import kernel

# Affines are stored as float32, so a voxel at exactly the radius can come out a hair beyond it.
RADIUS_SLACK = 1 + 1e-6


class Neighbourhoods(NamedTuple):
    """Column ``i``'s neighbours are ``columns[starts[i]:starts[i + 1]]``; ``order`` keeps near columns together."""

    starts: np.ndarray
    columns: np.ndarray
    order: np.ndarray


def sphere_offsets(affine: np.ndarray, radius: float, n_centres: int) -> np.ndarray:
    """The voxel steps, (n, 3), that lie within ``radius`` mm."""
    check_radius(radius)
    axes = affine[:3, :3]
    per_sphere = 4 / 3 * np.pi * radius**3 / abs(np.linalg.det(axes))
    check_limit("voxels in all regions together", int(per_sphere * n_centres), "Use a smaller radius or mask")
    reach = np.floor(radius * RADIUS_SLACK * np.linalg.norm(np.linalg.inv(axes), axis=1)).astype(int)
    steps = np.indices(2 * reach + 1).reshape(3, -1).T - reach
    offsets = steps[np.linalg.norm(steps @ axes.T, axis=1) <= radius * RADIUS_SLACK]
    if len(offsets) < 3:
        size = " × ".join(f"{length:g}" for length in np.linalg.norm(axes, axis=0))
        raise InputError(f"a searchlight of radius {radius:g} mm holds only its centre, as voxels are {size} mm")
    return offsets


def volume_spheres(mask: np.ndarray, affine: np.ndarray, radius: float) -> Neighbourhoods:
    """Spheres of mask voxels, with columns numbered in C order."""
    if mask.ndim != 3 or not mask.any():
        raise InputError(f"a searchlight needs a 3D mask with some voxels; got {mask.sum()} in shape {mask.shape}")
    centres = np.argwhere(mask)
    offsets = sphere_offsets(affine, radius, len(centres))
    reach = np.abs(offsets).max(axis=0)
    column_at = np.full(mask.shape + 2 * reach, -1, dtype=np.int32)
    column_at[tuple((centres + reach).T)] = np.arange(len(centres))
    strides = np.array(column_at.strides) // column_at.itemsize
    starts, columns = _look_up(column_at.ravel(), (centres + reach) @ strides, offsets @ strides)
    return Neighbourhoods(starts, columns, neighbours_together(centres @ affine[:3, :3].T))


def join_neighbourhoods(parts: Sequence[tuple[np.ndarray, Neighbourhoods]]) -> Neighbourhoods:
    """Join structures, each given with the columns that its own numbers stand for."""
    from scipy.sparse import block_diag, csr_array

    centres = np.concatenate([columns for columns, _ in parts])
    members = [
        csr_array((np.ones(len(own.columns), bool), own.columns, own.starts), (len(c), len(c))) for c, own in parts
    ]
    joined = block_diag(members, format="csr")[np.argsort(centres)]
    order = np.concatenate([columns[own.order] for columns, own in parts])
    return Neighbourhoods(joined.indptr.astype(np.int64), centres[joined.indices].astype(np.uint32), order)


def check_radius(radius: float) -> None:
    if not (np.isfinite(radius) and radius > 0):
        raise InputError(f"the searchlight radius must be a positive number of mm; got {radius}")


def neighbours_together(coordinates: np.ndarray) -> np.ndarray:
    """An order in which any stretch of points is compact in space: that of the leaves of a k-d tree."""
    from scipy.spatial import KDTree

    return np.array(KDTree(coordinates).indices, dtype=np.int64)


@kernel
def _look_up(column_at: np.ndarray, centres: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    starts = np.zeros(len(centres) + 1, np.int64)
    columns = np.empty(len(centres) * len(offsets), np.uint32)
    filled = 0
    for sphere, centre in enumerate(centres):
        for offset in offsets:
            if column_at[centre + offset] >= 0:
                columns[filled] = column_at[centre + offset]
                filled += 1
        starts[sphere + 1] = filled
    return starts, columns[:filled]
