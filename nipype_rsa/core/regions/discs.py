"""Neighbourhoods on a surface, by distance along its mesh."""

from typing import Any

import numpy as np

from nipype_rsa.core.limits import check_limit
from nipype_rsa.core.numeric.compiled import kernel
from nipype_rsa.core.regions.spheres import RADIUS_SLACK, Neighbourhoods, check_radius, neighbours_together


def surface_discs(coordinates: np.ndarray, faces: np.ndarray, vertices: np.ndarray, radius: float) -> Neighbourhoods:
    """The given vertices within ``radius`` mm of each of them, along the mesh and never through other vertices."""
    check_radius(radius)
    corners = coordinates[faces]
    area = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1).sum() / 2
    expected = len(coordinates) * min(1, np.pi * radius**2 / area) * len(vertices)
    check_limit("voxels in all regions together", int(expected), "Use a smaller radius")
    graph = _mesh_graph(coordinates, faces)[vertices][:, vertices]
    starts, columns = _within_reach(graph.indptr, graph.indices, graph.data, radius * RADIUS_SLACK)
    return Neighbourhoods(starts, columns, neighbours_together(coordinates[vertices]))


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
