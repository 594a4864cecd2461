"""The order in which stimuli were shown, and the structure in it that draws and folds must respect."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from nipype_rsa.core.labels import Labels, in_order_seen
from nipype_rsa.core.numeric.pairs import by_pair

#: Trials within this many seconds share noise, and each other's responses.
NEAR_SECONDS = 10.0
# Between trials, where there are no onsets.
_USUAL_STEP_SECONDS = 2.5
# How much an estimate shares with the next trial, and the one after, relative to each other.
_SHARED_BY_LAG = (1.0, 0.5, 0.2)
_N_SHUFFLES = 30
_MOST_CLUSTERS = 100
#: Clusters, and the draws that use them, hold a number for every two stimuli.
MOST_CLUSTERED = 12_000
_LARGEST_BLOCK = 100


@dataclass(frozen=True, eq=False)
class Schedule:
    """The stimulus and the run of each presentation, as codes. Without onsets, a run's are in the order shown."""

    stimuli: np.ndarray
    runs: np.ndarray
    onsets: np.ndarray | None = None

    @cached_property
    def n_stimuli(self) -> int:
        return int(self.stimuli.max()) + 1

    @cached_property
    def run_sets(self) -> np.ndarray:
        """For each stimulus, a code for the set of runs that showed it."""
        codes: dict[bytes, int] = {}
        return np.array([codes.setdefault(row.tobytes(), len(codes)) for row in self._shown])

    @cached_property
    def sequences(self) -> list[np.ndarray]:
        """The stimuli of each family of runs, in order of showing; and then any fillers."""
        return self._sequences + self._fillers

    @cached_property
    def _sequences(self) -> list[np.ndarray]:
        """Each stimulus is in the first family to show it."""
        sequences, is_placed = [], np.zeros(self.n_stimuli, dtype=bool)
        for orders in self._families:
            sequence = _merged(orders)
            if len(sequence := sequence[~is_placed[sequence]]):
                sequences.append(sequence)
                is_placed[sequence] = True
        return sequences

    @cached_property
    def families_share_stimuli(self) -> bool:
        return sum(len(np.unique(np.concatenate(orders))) for orders in self._families) > sum(map(len, self._sequences))

    @cached_property
    def in_time_order(self) -> np.ndarray:
        """The presentations, run after run."""
        return np.concatenate(self._trials_of_runs)

    @property
    def has_onsets(self) -> bool:
        return self.onsets is not None and bool(np.isfinite(self.onsets).all())

    @cached_property
    def is_filler(self) -> np.ndarray:
        """Whether each stimulus recurs far more than the others, as a catch trial does, and so has no one place."""
        counts = np.bincount(self.stimuli)
        return counts > 2 * np.percentile(counts, 75)

    @cached_property
    def neighbours(self) -> np.ndarray:
        """(2, n): the stimuli that follow each other, where they differ, with fillers left out."""
        trials = self.in_time_order[~self.is_filler[self.stimuli[self.in_time_order]]]
        shown, runs = self.stimuli[trials], self.runs[trials]
        return np.array([shown[:-1], shown[1:]])[:, (shown[:-1] != shown[1:]) & (runs[:-1] == runs[1:])]

    @cached_property
    def has_one_order(self) -> bool:
        """Whether the runs follow the `sequences`, with few exceptions but lost trials."""
        return _most((np.abs(self._steps) == 1) | ((self._steps > 1) & (self._steps <= 3)))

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

    def trials_within(self, seconds: float) -> int:
        """How many trials follow one within this time."""
        before, after = self._consecutive
        steps = np.empty(0) if self.onsets is None else self.onsets[after] - self.onsets[before]
        return int(np.ceil(seconds / (np.median(steps[steps > 0]) if (steps > 0).any() else _USUAL_STEP_SECONDS)))

    @cached_property
    def reach(self) -> int:
        """How many trials on each side count as near: fewer in a short sequence, which would have no others."""
        return min(self.trials_within(NEAR_SECONDS), max(map(len, self.sequences)) // 8)

    def around(self, reach: int) -> np.ndarray:
        """(n_trials, 2 × reach + 1): the stimuli within reach of each trial.

        A run's ends count as neighbours, as a rotation makes them that.
        """
        around = np.empty((len(self.stimuli), 2 * reach + 1), dtype=np.int64)
        for trials in self._trials_of_runs:
            places = np.arange(len(trials))[:, None] + np.arange(-reach, reach + 1)
            around[trials] = self.stimuli[trials][places % len(trials)]
        return around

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
        if _most(np.abs(self._steps) == 1) or not self.neighbours_recur:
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

    @property
    def _fillers(self) -> list[np.ndarray]:
        return [np.flatnonzero(self.is_filler)] if self.is_filler.any() else []

    @cached_property
    def _steps(self) -> np.ndarray:
        """How far along the sequences each trial is from the one before."""
        before, after = np.argsort(np.concatenate(self.sequences))[self.neighbours]
        return after - before

    def _closeness(self, stimuli: np.ndarray) -> csr_array:
        trials = self.in_time_order
        shown, runs, pairs, weights = stimuli[trials], self.runs[trials], [], []
        for lag, weight in enumerate(_SHARED_BY_LAG, 1):
            meet = (runs[lag:] == runs[:-lag]) & (shown[lag:] != shown[:-lag])
            pairs += [[shown[lag:][meet], shown[:-lag][meet]], [shown[:-lag][meet], shown[lag:][meet]]]
            weights.append(np.full(2 * meet.sum(), weight))
        return csr_array((np.concatenate(weights), np.concatenate(pairs, axis=1)), (self.n_stimuli,) * 2)

    @cached_property
    def _trials_of_runs(self) -> list[np.ndarray]:
        runs = Labels(*np.unique(self.runs, return_inverse=True)).rows()
        if self.onsets is None or not self.has_onsets:
            return runs
        return [trials[np.argsort(self.onsets[trials], kind="stable")] for trials in runs]

    @cached_property
    def _consecutive(self) -> np.ndarray:
        return np.concatenate([[trials[:-1], trials[1:]] for trials in self._trials_of_runs], axis=1)

    @cached_property
    def _shown(self) -> np.ndarray:
        shown = np.zeros((self.n_stimuli, len(self._trials_of_runs)), dtype=bool)
        for run, trials in enumerate(self._trials_of_runs):
            shown[self.stimuli[trials], run] = True
        return shown

    @cached_property
    def _families(self) -> list[list[np.ndarray]]:
        """Runs that show much the same stimuli, each as its stimuli in order of first showing."""
        firsts = [in_order_seen(self.stimuli[trials]).names for trials in self._trials_of_runs]
        orders = [order[~self.is_filler[order]] for order in firsts]
        shown = coo_array(self._shown & ~self.is_filler[:, None]).astype(np.int64)
        sizes = np.array([len(order) for order in orders])
        shared = (shown.T @ shown).tocoo()
        much = 4 * shared.data > np.minimum(sizes[shared.row], sizes[shared.col])
        links = coo_array((shared.data[much], (shared.row[much], shared.col[much])), shared.shape)
        families = in_order_seen(connected_components(links, directed=False)[1]).rows()
        # By their stimuli, so that neither the names of the runs nor their order changes a draw.
        with_stimuli = ([orders[run] for run in runs] for runs in families if sizes[runs[0]])
        return sorted(with_stimuli, key=lambda own: min(map(min, own)))


def part_codes(parts: list[np.ndarray]) -> np.ndarray:
    """For each stimulus, which of these parts it is in."""
    codes = np.empty(sum(map(len, parts)), dtype=np.int64)
    codes[np.concatenate(parts)] = np.repeat(np.arange(len(parts)), list(map(len, parts)))
    return codes


def _most(holds: np.ndarray) -> bool:
    return int(holds.sum()) >= 0.75 * len(holds)


def _merged(orders: list[np.ndarray]) -> np.ndarray:
    """The longest order, with each stimulus that it lacks after the one that it followed elsewhere."""
    longest, *others = sorted(orders, key=len, reverse=True)
    start = -1
    following = dict(zip([start, *longest.tolist()], [*longest.tolist(), start], strict=True))
    for order in others:
        for before, stimulus in zip([start, *order.tolist()], order.tolist(), strict=False):
            if stimulus not in following:
                following[stimulus], following[before] = following[before], stimulus
    sequence = [following[start]]
    while following[sequence[-1]] != start:
        sequence.append(following[sequence[-1]])
    return np.array(sequence)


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
