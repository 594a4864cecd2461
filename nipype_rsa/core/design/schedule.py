"""Which stimuli a design keeps together while their order varies: its blocks, or looser clusters."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from nipype_rsa.core.design.order import Order, mostly
from nipype_rsa.core.labels import in_order_seen
from nipype_rsa.core.numeric.pairs import by_pair

# How much an estimate shares with the next trial, and the one after, relative to each other.
_SHARED_BY_LAG = (1.0, 0.5, 0.2)
_N_SHUFFLES = 30
_MOST_CLUSTERS = 100
#: Clusters, and the draws that use them, hold a number for every two stimuli.
MOST_CLUSTERED = 12_000
_LARGEST_BLOCK = 100


class Schedule(Order):
    """An order, with all the structure in it that draws and folds must respect."""

    @cached_property
    def blocks(self) -> list[np.ndarray] | None:
        """If the order varies, but keeps the same stimuli together: those."""
        if self.families_share_stimuli or not (blocks := self._ordered_blocks() or self._shuffled_blocks()):
            return None
        first, second = part_codes(blocks + self._fillers)[self.neighbours]
        # Blocks of two, the smallest, hold half of all neighbours.
        return blocks + self._fillers if np.mean(first == second) >= 0.45 else None

    @cached_property
    def closeness(self) -> csr_array:
        """(n_stimuli, n_stimuli): about how much of each other the estimates of two stimuli hold."""
        return self._closeness(self.stimuli)

    @cached_property
    def neighbours_recur(self) -> bool:
        """Whether the same stimuli meet again far more often than in shuffled runs."""
        rng, totals = np.random.default_rng(0), []
        for _ in range(_N_SHUFFLES):
            shuffled = np.empty_like(self.stimuli)
            for trials in self._trials_of_runs:
                shuffled[trials] = rng.permutation(self.stimuli[trials])
            totals.append((self._closeness(shuffled).data ** 2).sum())
        return bool((self.closeness.data**2).sum() > np.mean(totals) + 4 * np.std(totals) + 1e-9)

    @cached_property
    def clusters(self) -> list[np.ndarray]:
        """Sets of stimuli that were mostly shown together: as many as best explain which are neighbours."""
        from scipy.cluster import hierarchy

        others = np.flatnonzero(~self.is_filler)
        closeness = by_pair(self.closeness.toarray()[np.ix_(others, others)])
        tree = hierarchy.linkage(closeness.max() - closeness, "average")

        def cut(n_clusters: int) -> np.ndarray:
            codes = np.zeros(self.n_stimuli, dtype=np.int64)
            codes[others] = hierarchy.fcluster(tree, n_clusters, "maxclust")
            return codes

        def modularity(codes: np.ndarray) -> float:
            first, second = ends = codes[self.neighbours]
            return np.mean(first == second) - ((np.bincount(ends.ravel()) / ends.size) ** 2).sum()

        counts = range(2, max(2, min(_MOST_CLUSTERS, self.n_stimuli // 2)) + 1)
        return in_order_seen(max(map(cut, counts), key=modularity)).rows()

    def _ordered_blocks(self) -> list[np.ndarray]:
        """The stretches of the sequences that no run breaks, if most are blocks of a size that recurs."""
        sequence = np.concatenate(self._sequences)
        # A step of two is a lost trial.
        ends = np.argsort(np.concatenate(self.sequences))[self.neighbours[0, (self._steps < 1) | (self._steps > 2)]]
        if not len(ends) or not self.neighbours_recur:
            return []
        blocks = np.split(sequence, np.union1d(ends + 1, np.cumsum(list(map(len, self._sequences))))[:-1])
        sizes = np.array([len(block) for block in blocks])
        return blocks if sizes[(sizes > 1) & (np.bincount(sizes)[sizes] >= 3)].sum() >= 0.7 * len(sequence) else []

    def _shuffled_blocks(self) -> list[np.ndarray]:
        if mostly(np.abs(self._steps) == 1) or not self.neighbours_recur:
            return []
        cuts = [_block_starts(*family) for family in zip(self._sequences, self._families, strict=True)]
        # In a single run, or where the order is kept, any stretch would pass for a block.
        if all(cuts) and min(map(len, self._families)) > 1 and np.mean(self._steps > 0) < 0.85:
            blocks = [part for own, at in zip(self._sequences, cuts, strict=True) for part in np.split(own, at[1:])]
            if max(map(len, blocks)) <= 2 * min(map(len, blocks)):
                return blocks
        if self.has_one_order or self.n_stimuli > MOST_CLUSTERED:
            return []
        clusters = [own for own in self.clusters if not self.is_filler[own].any()]
        return clusters if len(set(map(len, clusters))) == 1 else []

    def _closeness(self, stimuli: np.ndarray) -> csr_array:
        trials = self.in_time_order
        shown, runs, pairs, weights = stimuli[trials], self.runs[trials], [], []
        for lag, weight in enumerate(_SHARED_BY_LAG, 1):
            meet = (runs[lag:] == runs[:-lag]) & (shown[lag:] != shown[:-lag])
            pairs += [[shown[lag:][meet], shown[:-lag][meet]], [shown[:-lag][meet], shown[lag:][meet]]]
            weights.append(np.full(2 * meet.sum(), weight))
        return csr_array((np.concatenate(weights), np.concatenate(pairs, axis=1)), (self.n_stimuli,) * 2)


def part_codes(parts: list[np.ndarray]) -> np.ndarray:
    """For each stimulus, which of these parts it is in."""
    codes = np.empty(sum(map(len, parts)), dtype=np.int64)
    codes[np.concatenate(parts)] = np.repeat(np.arange(len(parts)), list(map(len, parts)))
    return codes


def _block_starts(sequence: np.ndarray, orders: list[np.ndarray]) -> list[int]:
    """Of blocks that every order shows with no other stimulus in between; none if the sequence is not made of those."""
    n, by_code = len(sequence), np.argsort(sequence)
    places = np.full((len(orders), n), np.nan)
    for row, order in zip(places, orders, strict=True):
        row[by_code[np.searchsorted(sequence, order, sorter=by_code)]] = np.arange(len(order))
    low, high, n_shown = places, places, np.isfinite(places).astype(np.int64)
    sizes_from: list[list[int]] = [[] for _ in range(n)]
    for size in range(2, min(n - 2, _LARGEST_BLOCK) + 1):
        last = places[:, size - 1 :]
        low, high, n_shown = (
            np.fmin(low[:, :-1], last),
            np.fmax(high[:, :-1], last),
            n_shown[:, :-1] + np.isfinite(last),
        )
        for start in np.flatnonzero(~(high - low >= n_shown).any(axis=0)).tolist():
            sizes_from[start].append(size)
    # By chance, two blocks may always be neighbours, or a block's halves always apart. This score keeps to the blocks.
    best: dict[int, tuple[float, list[int]]] = {n: (0.0, [])}
    for start in reversed(range(n)):
        rests = [(np.log(size) - 0.01, best[start + size]) for size in sizes_from[start] if start + size in best]
        if rests:
            best[start] = max((gain + score, [start, *starts]) for gain, (score, starts) in rests)
    return best[0][1] if 0 in best else []
