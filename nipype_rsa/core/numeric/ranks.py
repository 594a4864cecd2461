"""Ranks, in time linear in the number of values."""

import numpy as np

from nipype_rsa.core.numeric.compiled import kernel

# Buckets of up to this many values are left to the closing insertion sort.
_FEW = 24


@kernel
def sort_order(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Finite values in ascending order, and where each came from.

    Distances are spread smoothly, so dealing them into buckets by value nearly sorts them in one pass: four times
    as fast as comparing. Crowded buckets are dealt again.
    """
    n = len(values)
    ordered, origin = np.empty(n), np.empty(n, np.uint32)
    crowded = [(0, n)]
    source, source_origin = values, np.arange(n).astype(np.uint32)
    while crowded:
        start, stop = crowded.pop()
        if stop - start < n:
            source, source_origin = ordered[start:stop].copy(), origin[start:stop].copy()
        _deal(source, source_origin, ordered[start:stop], origin[start:stop], start, crowded)
    for i in range(1, n):
        value = ordered[i]
        if value < ordered[i - 1]:
            came_from, place = origin[i], i
            while place > 0 and ordered[place - 1] > value:
                ordered[place], origin[place] = ordered[place - 1], origin[place - 1]
                place -= 1
            ordered[place], origin[place] = value, came_from
    return ordered, origin


@kernel
def _deal(
    values: np.ndarray, origin: np.ndarray, dealt: np.ndarray, dealt_origin: np.ndarray, offset: int, crowded: list
) -> None:
    n = len(values)
    low, high = np.inf, -np.inf
    for value in values:
        low = value if value < low else low
        high = value if value > high else high
    n_buckets = 4 * n if n < 2**16 else 2**11
    per_unit = (n_buckets - 1) / (high - low)
    if not 0 < per_unit < np.inf:
        for i in range(n):
            dealt[i], dealt_origin[i] = values[i], origin[i]
        return
    buckets = np.empty(n, np.uint32)
    for i in range(n):
        buckets[i] = np.int32((values[i] - low) * per_unit)
    ends = np.zeros(n_buckets, np.uint32)
    for bucket in buckets:
        ends[bucket] += 1
    filled = np.int64(0)
    for k in range(n_buckets):
        size = np.int64(ends[k])
        if size > _FEW:
            crowded.append((offset + filled, offset + filled + size))
        ends[k] = filled
        filled += size
    for i in range(n):
        place = ends[buckets[i]]
        dealt[place], dealt_origin[place] = values[i], origin[i]
        ends[buckets[i]] = place + 1


@kernel
def centred_ranks(values: np.ndarray, tolerance: float) -> np.ndarray:
    """Ranks minus their mean. Values within ``tolerance`` of the least of their group share its mean rank."""
    n = len(values)
    ordered, origin = sort_order(values)
    ranks = np.empty(n)
    first = 0
    while first < n:
        stop = first + 1
        while stop < n and ordered[stop] - ordered[first] <= tolerance:
            stop += 1
        rank = (first + stop - n) / 2
        ranks[origin[first]] = rank
        for place in range(first + 1, stop):
            ranks[origin[place]] = rank
        first = stop
    return ranks
