"""Threshold-free cluster enhancement (Smith and Nichols, 2009) on any graph, with the integral done exactly."""

import numpy as np
from scipy.sparse import csr_array

from nipype_rsa.core.numeric.compiled import kernel
from nipype_rsa.core.numeric.ranks import sort_order


class TFCE:
    """Gives each element the integral of extent^0.5 × height² over the heights from 0 to its own."""

    def __init__(self, edges: np.ndarray, n_elements: int) -> None:
        both_ways = np.concatenate([edges, edges[:, ::-1]])
        self._graph = csr_array((np.ones(len(both_ways), dtype=bool), both_ways.T), (n_elements, n_elements))

    def __call__(self, heights: np.ndarray) -> np.ndarray:
        positive = np.flatnonzero(heights > 0)
        order = positive[sort_order(-heights[positive])[1]]
        return _enhance(np.ascontiguousarray(heights), order, self._graph.indptr, self._graph.indices)


@kernel
def _enhance(heights: np.ndarray, order: np.ndarray, starts: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Elements enter from the highest down, each as the new top of the clusters that it joins."""
    n = len(heights)
    top, parent, size, score = np.full(n, -1), np.full(n, -1), np.ones(n), np.zeros(n)
    for element in order:
        top[element] = element
        for neighbour in neighbours[starts[element] : starts[element + 1]]:
            if top[neighbour] >= 0:
                root = top[neighbour]
                while top[root] != root:
                    top[root] = top[top[root]]
                    root = top[root]
                if root != element:
                    top[root] = parent[root] = element
                    size[element] += size[root]
    for element in order[::-1]:
        floor, below = (heights[parent[element]], score[parent[element]]) if parent[element] >= 0 else (0.0, 0.0)
        score[element] = below + np.sqrt(size[element]) * (heights[element] ** 3 - floor**3) / 3
    return score
