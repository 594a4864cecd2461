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
        enhanced = np.zeros(len(heights))
        enhanced[order] = _enhance(heights[order], *_links(order, self._graph.indptr, self._graph.indices))
        return enhanced


@kernel
def _links(order: np.ndarray, starts: np.ndarray, neighbours: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each element's higher neighbours, all by their places in the order, as a table and the length of each row.

    The graph is read as it lies in memory, which is far faster than in the order of the heights.
    """
    places = np.full(len(starts) - 1, len(order), np.int32)
    places[order] = np.arange(len(order))
    higher = np.empty((len(order), np.diff(starts).max() + 1), np.int32)
    counts = np.empty(len(order), np.int32)
    for element, place in enumerate(places):
        if place < len(order):
            n = 0
            for edge in range(starts[element], starts[element + 1]):
                other = places[neighbours[edge]]
                higher[place, n] = other
                n += other < place
            counts[place] = n
    return higher, counts


@kernel
def _enhance(heights: np.ndarray, higher: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Elements enter from the highest down, each as the new top of the clusters that it joins."""
    n = len(heights)
    # A cluster goes by its highest element, so that the way there stays short.
    leader, top = np.arange(n).astype(np.int32), np.arange(n).astype(np.int32)
    parent, size, score = np.full(n, -1, np.int32), np.ones(n, np.int32), np.zeros(n)
    for element in range(n):
        own = element
        for link in range(counts[element]):
            other = higher[element, link]
            while leader[other] != other:
                leader[other] = leader[leader[other]]
                other = leader[other]
            if other != own:
                parent[top[other]] = element
                size[element] += size[top[other]]
                leader[max(own, other)] = min(own, other)
                own = min(own, other)
                top[own] = element
    for element in range(n - 1, -1, -1):
        floor, below = (heights[parent[element]], score[parent[element]]) if parent[element] >= 0 else (0.0, 0.0)
        score[element] = below + np.sqrt(size[element]) * (heights[element] ** 3 - floor**3) / 3
    return score
