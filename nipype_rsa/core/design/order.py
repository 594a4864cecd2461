"""The order in which stimuli were shown: its sequences, and which trials are near each other."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from nipype_rsa.core.labels import Labels, in_order_seen

#: Trials within this many seconds share noise, and each other's responses.
NEAR_SECONDS = 10.0
# Between trials, where there are no onsets.
_USUAL_STEP_SECONDS = 2.5


@dataclass(frozen=True, eq=False)
class Order:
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
        return mostly((np.abs(self._steps) == 1) | ((self._steps > 1) & (self._steps <= 3)))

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

    @property
    def _fillers(self) -> list[np.ndarray]:
        return [np.flatnonzero(self.is_filler)] if self.is_filler.any() else []

    @cached_property
    def _steps(self) -> np.ndarray:
        """How far along the sequences each trial is from the one before."""
        before, after = np.argsort(np.concatenate(self.sequences))[self.neighbours]
        return after - before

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


def mostly(holds: np.ndarray) -> bool:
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
