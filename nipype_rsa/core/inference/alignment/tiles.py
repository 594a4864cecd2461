"""The pairs of trials that count, cut into tiles so that memory is bounded."""

from collections.abc import Iterator
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from nipype_rsa.core.numeric.compiled import kernel

SIDE_STIMULI = 128
_SIDE_TRIALS = 512


class Pairing(NamedTuple):
    """Two trials count unless they have the same ``run``, or one's stimulus is ``around`` the other.

    ``around`` is (n_trials, any), and holds at least the trial's own stimulus.
    """

    stimuli: np.ndarray
    runs: np.ndarray
    around: np.ndarray


class Side(NamedTuple):
    """Some stimuli of one pool, with their trials, and the distinct ways in which the draws relabel them."""

    pool: int
    #: Its trials among `Tiling.trials`, and the place of each one's stimulus in the side.
    start: int
    stop: int
    slots: np.ndarray
    #: (n_variants, n_stimuli): places in the pool. The side's own places, and the variant of each draw.
    variants: np.ndarray
    own: np.ndarray
    variant_of_draw: np.ndarray


class Tile(NamedTuple):
    """The pairs between two sides. A cell holds all pairs of trials of two stimuli."""

    first: Side
    second: Side
    #: (n_first_trials, n_second_trials): 1 where a pair counts, and 0 elsewhere.
    counts: np.ndarray
    #: Of each pair that counts: its flat place in `counts`, and its cell.
    pairs: np.ndarray
    cell_of_pair: np.ndarray
    #: Of each cell: (2, n_cells) slots of its stimuli, and its number of pairs.
    cells: np.ndarray
    weights: np.ndarray


class Tiling:
    """``draws`` is (n_draws, n_stimuli), and keeps each stimulus within its pool."""

    def __init__(self, pairing: Pairing, pools: list[np.ndarray], draws: np.ndarray) -> None:
        self.pools = pools
        places = np.empty(draws.shape[1], dtype=np.uint32)
        for pool in pools:
            places[pool] = np.arange(len(pool))
        ranks = np.argsort(np.concatenate(pools))[pairing.stimuli]
        #: The trials, stimulus after stimulus and pool after pool.
        self.trials = np.argsort(ranks, kind="stable")
        self._runs, self._ranks = pairing.runs[self.trials], ranks[self.trials]
        self._around = np.argsort(np.concatenate(pools))[pairing.around[self.trials]]
        self.sides: list[Side] = []
        n_trials, first = np.bincount(ranks), 0
        for number, pool in enumerate(pools):
            n_sides = max(-(-len(pool) // SIDE_STIMULI), -(-n_trials[first : first + len(pool)].sum() // _SIDE_TRIALS))
            for stimuli in np.array_split(pool, min(n_sides, len(pool))):
                start, stop = np.searchsorted(self._ranks, [first, first + len(stimuli)])
                variants, codes = _distinct_rows(places[draws[:, stimuli]])
                slots = self._ranks[start:stop] - first
                self.sides.append(Side(number, start, stop, slots, variants, places[stimuli], codes))
                first += len(stimuli)

    def tiles(self) -> Iterator[Tile]:
        """Those with any pair. The tiles of two pools come one after another."""
        ordered = sorted(combinations_with_replacement(self.sides, 2), key=lambda sides: [side.pool for side in sides])
        for first, second in ordered:
            spans = first.start, first.stop, second.start, second.stop
            tile = Tile(first, second, *_pairs_of_tile(self._ranks, self._runs, self._around, *spans))
            if len(tile.pairs):
                yield tile


def _distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    whole_rows = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}").ravel()
    _, first, codes = np.unique(whole_rows, return_index=True, return_inverse=True)
    return np.ascontiguousarray(rows[first]), codes


@kernel
def _pairs_of_tile(
    stimuli: np.ndarray, runs: np.ndarray, around: np.ndarray, start: int, stop: int, other_start: int, other_stop: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    rows, columns = stimuli[start:stop] - stimuli[start], stimuli[other_start:other_stop] - stimuli[other_start]
    row_meets = _meets(around[start:stop], stimuli[other_start], columns[-1] + 1)
    column_meets = _meets(around[other_start:other_stop], stimuli[start], rows[-1] + 1)
    counts = np.zeros((len(rows), len(columns)), np.float32)
    pairs, cell_of_pair = np.empty(counts.size, np.uint32), np.empty(counts.size, np.uint32)
    numbers = np.full((rows[-1] + 1, columns[-1] + 1), -1)
    cells, weights = np.empty((2, numbers.size), np.uint32), np.zeros(numbers.size, np.float32)
    n_pairs = n_cells = 0
    for i, a in enumerate(rows):
        for j, b in enumerate(columns):
            is_apart = runs[start + i] != runs[other_start + j] and not (row_meets[i, b] or column_meets[j, a])
            if is_apart and start + i < other_start + j:
                if numbers[a, b] < 0:
                    numbers[a, b], cells[0, n_cells], cells[1, n_cells] = n_cells, a, b
                    n_cells += 1
                counts[i, j], pairs[n_pairs], cell_of_pair[n_pairs] = 1, i * len(columns) + j, numbers[a, b]
                weights[numbers[a, b]] += 1
                n_pairs += 1
    return counts, pairs[:n_pairs], cell_of_pair[:n_pairs], cells[:, :n_cells].copy(), weights[:n_cells]


@kernel
def _meets(around: np.ndarray, first: int, n_stimuli: int) -> np.ndarray:
    """Whether each of the stimuli from the first on is around each trial."""
    meets = np.zeros((len(around), n_stimuli), np.bool_)
    for trial, stimuli in enumerate(around):
        for stimulus in stimuli:
            if first <= stimulus < first + n_stimuli:
                meets[trial, stimulus - first] = True
    return meets
