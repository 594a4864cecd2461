"""The neighbourhood of every column."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nipype_rsa.core.compiled import kernel
from nipype_rsa.core.errors import InputError
from nipype_rsa.core.limits import check_limit

# Affines are stored as float32, so a voxel at exactly the radius can come out a hair beyond it.
_RADIUS_SLACK = 1 + 1e-6


class Neighbourhoods(NamedTuple):
    """Column ``i``'s neighbours are ``columns[starts[i]:starts[i + 1]]``; ``order`` keeps near columns together."""

    starts: np.ndarray
    columns: np.ndarray
    order: np.ndarray


def sphere_offsets(affine: np.ndarray, radius: float, n_centres: int) -> np.ndarray:
    """The voxel steps, (n, 3), that lie within ``radius`` mm."""
    _check_radius(radius)
    axes = affine[:3, :3]
    per_sphere = 4 / 3 * np.pi * radius**3 / abs(np.linalg.det(axes))
    check_limit("voxels in all regions together", int(per_sphere * n_centres), "Use a smaller radius or mask")
    reach = np.floor(radius * _RADIUS_SLACK * np.linalg.norm(np.linalg.inv(axes), axis=1)).astype(int)
    steps = np.indices(2 * reach + 1).reshape(3, -1).T - reach
    offsets = steps[np.linalg.norm(steps @ axes.T, axis=1) <= radius * _RADIUS_SLACK]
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


def surface_discs(coordinates: np.ndarray, faces: np.ndarray, vertices: np.ndarray, radius: float) -> Neighbourhoods:
    """The given vertices within ``radius`` mm of each of them, along the mesh and never through other vertices."""
    _check_radius(radius)
    corners = coordinates[faces]
    area = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1).sum() / 2
    expected = len(coordinates) * min(1, np.pi * radius**2 / area) * len(vertices)
    check_limit("voxels in all regions together", int(expected), "Use a smaller radius")
    graph = _mesh_graph(coordinates, faces)[vertices][:, vertices]
    starts, columns = _within_reach(graph.indptr, graph.indices, graph.data, radius * _RADIUS_SLACK)
    return Neighbourhoods(starts, columns, neighbours_together(coordinates[vertices]))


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


def _check_radius(radius: float) -> None:
    if not (np.isfinite(radius) and radius > 0):
        raise InputError(f"the searchlight radius must be a positive number of mm; got {radius}")


def _mesh_graph(coordinates: np.ndarray, faces: np.ndarray) -> Any:
    """Edge lengths, and shortcuts straight across each pair of triangles: paths along edges alone zigzag by 15%."""
    from scipy.sparse import csr_array

    a, b, apex = faces.ravel(), faces[:, [1, 2, 0]].ravel(), faces[:, [2, 0, 1]].ravel()
    low, high = np.minimum(a, b), np.maximum(a, b)
    along = coordinates[high] - coordinates[low]
    lengths = np.linalg.norm(along, axis=1)
    # Each apex's place when its triangle is laid flat on the edge.
    to_apex = coordinates[apex] - coordinates[low]
    x = (to_apex * along).sum(axis=1) / np.maximum(lengths, 1e-12)
    y = np.sqrt(np.maximum((to_apex**2).sum(axis=1) - x**2, 1e-24))
    order = np.lexsort((high, low))
    twins = (np.diff(low[order]) == 0) & (np.diff(high[order]) == 0)
    one, other = order[:-1][twins], order[1:][twins]
    crossing = x[one] + (x[other] - x[one]) * y[one] / (y[one] + y[other])
    one, other = (side[(crossing > 0) & (crossing < lengths[side])] for side in (one, other))
    first, second = np.concatenate([low, apex[one]]), np.concatenate([high, apex[other]])
    lengths = np.concatenate([lengths, np.hypot(x[one] - x[other], y[one] + y[other])])
    ends, once = np.unique(np.concatenate([[first, second], [second, first]], axis=1), axis=1, return_index=True)
    return csr_array((np.tile(lengths, 2)[once], ends), (len(coordinates), len(coordinates)))


@kernel
def _within_reach(
    starts: np.ndarray, targets: np.ndarray, lengths: np.ndarray, radius: float
) -> tuple[np.ndarray, np.ndarray]:
    """Shortest paths from every vertex, touching only what is near it: SciPy's would cost a whole row for each."""
    n = len(starts) - 1
    distance, ends, members = np.full(n, np.inf), np.zeros(n + 1, np.int64), np.empty(16 * n, np.uint32)
    for centre in range(n):
        distance[centre] = 0.0
        queue, reached = [np.int64(centre)], [np.int64(centre)]
        for vertex in queue:
            for edge in range(starts[vertex], starts[vertex + 1]):
                target, total = np.int64(targets[edge]), distance[vertex] + lengths[edge]
                if total <= radius and total < distance[target]:
                    if distance[target] == np.inf:
                        reached.append(target)
                    distance[target] = total
                    queue.append(target)
        ends[centre + 1] = ends[centre] + len(reached)
        if ends[centre + 1] > len(members):
            members = np.concatenate((members, members))
        for place, vertex in enumerate(reached):
            members[ends[centre] + place], distance[vertex] = vertex, np.inf
    return ends, members[: ends[n]]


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
