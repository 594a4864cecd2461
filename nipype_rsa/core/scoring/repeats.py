"""Where a design's repeats are measured: on which scales, and in which pairs of stimuli."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nipype_rsa.core.design.feature_design import Design
from nipype_rsa.core.design.rows import StimulusRows
from nipype_rsa.core.labels import as_labels, group_means
from nipype_rsa.core.numeric.pairs import all_pairs, n_pairs
from nipype_rsa.core.scoring.halves import Halves

# Time grows with the pairs of stimuli that are compared, so they are compared in sets of up to this many.
_SET_SIZE = 128
_N_PARTS = 5


class Part(NamedTuple):
    """Repeated stimuli, as places among the halves, and the rows that scale them, none of which shows them."""

    stimuli: np.ndarray
    train: np.ndarray
    #: The repeated stimuli whose mean stands for the training mean.
    centre: np.ndarray


class PairSet(NamedTuple):
    """Stimuli that are compared with each other, as columns of a panel."""

    columns: np.ndarray
    #: Of each pair in pdist order, as `Design.pair_strata`.
    strata: np.ndarray


class Panel(NamedTuple):
    """Parts whose scales are near enough alike for their stimuli to be compared. Its columns are theirs, in turn."""

    parts: list[Part]
    sets: list[PairSet]


class Repeats:
    """The halves of a design's repeated stimuli, laid out as the design holds stimuli out."""

    def __init__(self, design: Design, halves: Halves, score_on: str, within_runs: bool) -> None:
        self.design = design
        self.halves = halves
        self.averaged = isinstance(design.rows, StimulusRows)
        self._within_runs = within_runs
        self._whitened = score_on == "whitened"
        dealt = design.splitter.kind == "stimulus" and design.pair_strata is None
        #: Whether the stimuli of a fold may be more alike than others, so that only its own pairs can stand for it.
        self.by_fold = self.averaged and not (dealt and design.splitter.outer is None)
        self._first_trials = halves.first_trials
        # An order that owes nothing to the IDs, and does not keep neighbours together.
        self._tickets = np.random.default_rng(0).permutation(len(design.rows.trials.runs.codes))[self._first_trials]

    @classmethod
    def of(cls, design: Design, score_on: str) -> "Repeats | None":
        """None if too few stimuli repeat."""
        trials = design.rows.trials
        if trials.stimuli is None:
            return None
        if halves := Halves.across_runs(trials):
            return cls(design, halves, score_on, within_runs=False)
        # A film's onsets are times into the film, so they do not say how far apart its showings were.
        halves = Halves.within_runs(trials._replace(onsets=None) if design.splitter.kind == "time" else trials)
        return halves and cls(design, halves, score_on, within_runs=True)

    def sides(self, normalized: np.ndarray) -> np.ndarray:
        """(n_voxels, n_trials) patterns to the (2, n_voxels, n_stimuli) means of the halves."""
        sides = self.halves.means(normalized)
        if self._within_runs:
            # Both halves hold their run's offset, or the noise that removing it left.
            runs = as_labels(self.design.rows.trials.runs.codes[self._first_trials], sides.shape[2], "runs")
            for side in sides:
                side -= group_means(side, runs)[:, runs.codes]
        return sides

    @cached_property
    def panels(self) -> list[Panel]:
        if self.by_fold:
            return list(self._fold_panels())
        parts = [part for part in self._parts() if len(part.stimuli)]
        # Whitening shrinks the rows that it has seen, so those of other parts cannot be compared with a part's own.
        return [self._pooled([part]) for part in parts] if self._whitened else [self._pooled(parts)]

    def _parts(self) -> list[Part]:
        if self.averaged:
            return [self._part(self._among(fold.test), fold.train) for fold in self.design.folds]
        shown, order = self.design.rows.units.codes, np.argsort(self._tickets)
        parts = np.array_split(order, min(_N_PARTS, len(order) // 2))
        return [self._part(part, np.flatnonzero(~np.isin(shown, self.halves.stimuli[part]))) for part in parts]

    def _part(self, stimuli: np.ndarray, train: np.ndarray) -> Part:
        trained = self._among(self.design.rows.units.codes[train])
        centre = trained if 2 * len(trained) >= len(stimuli) else np.arange(len(self.halves.stimuli))
        return Part(stimuli, train, centre)

    def _among(self, stimuli: np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.isin(self.halves.stimuli, stimuli))

    def _pooled(self, parts: list[Part]) -> Panel:
        part_of = np.repeat(np.arange(len(parts)), [len(part.stimuli) for part in parts])
        sets = []
        for columns in self._deal(np.concatenate([part.stimuli for part in parts])):
            first, second = part_of[columns][all_pairs(len(columns))]
            # Stimuli of one part have lost the same training mean, which makes them a little alike.
            sets.append(PairSet(columns, (first == second).astype(np.int64)))
        return Panel(parts, sets)

    def _fold_panels(self) -> Iterator[Panel]:
        strata, first_pair = self.design.pair_strata, 0
        for fold, part in zip(self.design.folds, self._parts(), strict=True):
            n, places, sets = len(fold.test), np.searchsorted(fold.test, self.halves.stimuli[part.stimuli]), []
            for columns in self._deal(part.stimuli):
                i, j = places[columns][all_pairs(len(columns))]
                pairs = first_pair + i * (2 * n - i - 1) // 2 + j - i - 1
                sets.append(
                    PairSet(columns, np.zeros_like(pairs) if strata is None else strata[pairs].astype(np.int64))
                )
            first_pair += n_pairs(n)
            if sets:
                yield Panel([part], sets)

    def _deal(self, stimuli: np.ndarray) -> list[np.ndarray]:
        n_sets, order = -(-len(stimuli) // _SET_SIZE), np.argsort(self._tickets[stimuli])
        return [np.sort(order[number::n_sets]) for number in range(n_sets)]
