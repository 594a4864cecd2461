"""The draws of a permutation test: which stimulus's features each row gets."""

import hashlib
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from nipype_rsa.core.design.rows import Schedule
from nipype_rsa.core.errors import InputError
from nipype_rsa.core.labels import Labels


def run_sets(schedule: Schedule) -> np.ndarray:
    """For each stimulus, a code for the set of runs that showed it."""
    shown = np.zeros((schedule.stimuli.max() + 1, schedule.runs.max() + 1), dtype=bool)
    shown[schedule.stimuli, schedule.runs] = True
    codes: dict[bytes, int] = {}
    return np.array([codes.setdefault(row.tobytes(), len(codes)) for row in shown])


def shuffle_within(strata: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Permutations that stay within strata, one for each row of random keys in [0, 1)."""
    shuffled = np.empty(keys.shape, dtype=np.int64)
    shuffled[..., np.argsort(strata, kind="stable")] = np.argsort(strata + keys, axis=-1)
    return shuffled


def log_arrangements(strata: np.ndarray, kinds: np.ndarray) -> float:
    """The log of the number of ways to order items within strata, where items of one kind are alike."""
    alike = np.unique(strata * (kinds.max() + 1) + kinds, return_counts=True)[1]
    return float(gammaln(np.bincount(strata) + 1).sum() - gammaln(alike + 1).sum())


class Relabelling:
    """Draw ``i`` depends only on the seed, ``i``, and the stimulus IDs (for rotations, the lengths of the runs).

    ``rows`` gives the stimulus of each row of the analysis. ``kinds`` is equal for stimuli that the model
    cannot tell apart.
    """

    def __init__(self, scheme: str, seed: int, rows: Labels, schedule: Schedule, kinds: np.ndarray) -> None:
        self.scheme = scheme
        self.seed = seed
        self._rows = rows
        self._schedule = schedule
        self._kinds = kinds
        # In the order of their text, so that the ID 7 and the ID "7" get the same draws.
        self._order = np.argsort(rows.names.astype(str), kind="stable")
        self._strata = (run_sets(schedule) if scheme == "within" else np.zeros_like(kinds))[self._order]
        if scheme != "predictions" and self._n_distinct == 1:
            raise InputError(
                f"under the {scheme} scheme this design has too few distinct relabellings for a test: only its own. "
                "Stimuli that may be exchanged must differ in their features; see the other permutation schemes"
            )

    def generator(self, draw: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, draw])

    def draw(self, draw: int) -> np.ndarray:
        """For each row, the stimulus whose features it gets."""
        rng = self.generator(draw)
        if self.scheme == "circular":
            stimuli = np.empty_like(self._rows.codes)
            for rows, cycle, places in self._cycles:
                stimuli[rows] = cycle[(places + rng.integers(len(cycle))) % len(cycle)]
            return stimuli
        stimuli = np.empty_like(self._order)
        stimuli[self._order] = self._order[shuffle_within(self._strata, rng.random(len(stimuli)))]
        return stimuli[self._rows.codes]

    def settings(self, n_permutations: int) -> dict[str, object]:
        """What a result records. Participants with the same ``draws_id`` got the same draws."""
        names = self._rows.names.astype(str)
        if self.scheme == "circular":
            groups = [names[cycle].tolist() for _, cycle, _ in self._cycles]
        else:
            groups = sorted(names[self._order][self._strata == stratum].tolist() for stratum in set(self._strata))
        return {
            "n_permutations": n_permutations,
            "permutation_scheme": self.scheme,
            "random_seed": self.seed,
            "draws_id": hashlib.sha256(repr((self.scheme == "circular", self.seed, groups)).encode()).hexdigest()[:16],
        }

    def warnings(self, n_permutations: int) -> list[str]:
        if self.scheme == "predictions":
            return ["Shuffling predictions gives too many false positives. Use it only to reproduce rMVPA."]
        if (n_distinct := self._n_distinct) > n_permutations:
            return []
        return [
            f"Under the {self.scheme} scheme this design has only {n_distinct:,} distinct relabellings, too few for "
            f"{n_permutations:,} draws: p cannot fall much below {1 / n_distinct:.2g}."
        ]

    @cached_property
    def _n_distinct(self) -> int:
        if self.scheme == "circular":
            log_count = sum(np.log(len(cycle)) for _, cycle, _ in self._cycles if np.ptp(self._kinds[cycle]))
        else:
            log_count = log_arrangements(self._strata, self._kinds[self._order])
        return round(np.exp(min(log_count, 40)))

    @cached_property
    def _cycles(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Each run's rows, its stimuli in order of first showing, and each row's place among those."""
        cycles = []
        for run in np.unique(self._schedule.runs):
            rows = np.flatnonzero(self._schedule.runs == run)
            stimuli, first, codes = np.unique(self._schedule.stimuli[rows], return_index=True, return_inverse=True)
            order = np.argsort(first)
            cycles.append((rows, stimuli[order], np.argsort(order)[codes]))
        return cycles
