"""Where a design's repeats and rows are measured: on which scales, and in which pairs."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nipype_rsa.core.design.feature_design import Design
from nipype_rsa.core.design.rows import StimulusRows
from nipype_rsa.core.design.schedule import Schedule
from nipype_rsa.core.design.splitter import MIN_TRAINING_ROWS
from nipype_rsa.core.labels import as_labels, group_means
from nipype_rsa.core.numeric.pairs import all_pairs, n_pairs, pair_position
from nipype_rsa.core.scoring.halves import Halves, spells
from nipype_rsa.core.scoring.repeats.pair_sets import Closeness, PairSet, Stratify, deal

_N_PARTS = 5
# With fewer pairs of stimuli than this, showings are dealt into halves in several ways, which gains precision.
_ENOUGH_PAIRS = 4000
# What a set costs besides its pairs.
_PAIRS_PER_SET = 15


class Part(NamedTuple):
    """Some columns, the rows that scale them, and the columns whose mean they lose."""

    columns: np.ndarray
    train: np.ndarray
    centre: np.ndarray


class Panel(NamedTuple):
    """Parts whose scales are alike enough for them to be compared. Its sets index its parts' columns, in turn."""

    parts: list[Part]
    sets: list[PairSet]

    @property
    def n_columns(self) -> int:
        return sum(len(part.columns) for part in self.parts)

    @property
    def work(self) -> int:
        """In pairs."""
        return sum(_PAIRS_PER_SET + int(pairs.starts[-1]) for pairs in self.sets)


class Comparison(NamedTuple):
    """Panels of the repeated stimuli, to be measured in each of some dealings of their showings."""

    dealings: list[Halves]
    panels: list[Panel]


class Layout:
    """As in the scores, whatever is measured is on a scale that has not seen it."""

    def __init__(self, design: Design, halves: Halves, score_on: str, within_runs: bool) -> None:
        self.design = design
        self.halves = halves
        self.averaged = isinstance(design.rows, StimulusRows)
        dealt = design.splitter.is_dealt and design.pair_strata is None
        #: Whether rows are stimuli in folds that were not dealt at random, so that other pairs cannot stand for theirs.
        self.by_fold = self.averaged and not dealt
        self._score_on = score_on
        self._whitened = score_on == "whitened"
        self._within_runs = within_runs
        trials = design.rows.trials
        assert trials.stimuli
        self._stimuli = trials.stimuli
        #: Of each trial: its place in time. And of each stimulus: its first trial's.
        self._places = trials.places_in_time()
        self._first_places = np.unique(trials.stimuli.codes[np.argsort(self._places)], return_index=True)[1]
        # By place: an order that owes nothing to the IDs, and does not keep neighbours together.
        self._tickets = np.random.default_rng(0).permutation(len(self._places))

    @classmethod
    def of(cls, design: Design, score_on: str) -> "Layout | None":
        """None if too few stimuli repeat."""
        trials = design.rows.trials
        if trials.stimuli is None:
            return None
        if halves := Halves.of(trials.stimuli, trials.runs.codes):
            return cls(design, halves, score_on, within_runs=False)
        # A film's onsets are times into the film, so they do not say how far apart its showings were.
        timed = trials._replace(onsets=None) if design.splitter.kind == "time" else trials
        halves = Halves.of(trials.stimuli, spells(timed))
        return halves and cls(design, halves, score_on, within_runs=True)

    def normalized(self, values: np.ndarray) -> np.ndarray:
        """(n_voxels, n_trials) patterns for the halves, which lose the runs' offsets even if the rows do not.

        Where stimuli are in different runs, offsets would pass for signal, or cancel it.
        """
        rows = self.design.rows
        return (replace(rows, normalization="center") if rows.normalization == "none" else rows).normalized(values)

    def sides(self, halves: Halves, normalized: np.ndarray) -> np.ndarray:
        """(n_voxels, n_trials) patterns to the (2, n_voxels, n_stimuli) means of the halves."""
        sides = halves.means(normalized)
        if self._within_runs:
            # Both halves hold the noise that removing their run's mean left.
            runs = as_labels(self.design.rows.trials.runs.codes[halves.first_trials], sides.shape[2], "runs")
            for side in sides:
                side -= group_means(side, runs)[:, runs.codes]
        return sides

    @cached_property
    def comparisons(self) -> list[Comparison]:
        if self._whitened and self.design.tests_trained_stimuli and (found := list(self._between_folds())):
            return found
        halves = self.halves
        panels = self._of_stimuli(halves.stimuli, self._of_halves) if self.averaged else self._in_parts()
        # 2, 4 and 8 showings can be halved in 1, 3 and 7 ways that share no noise.
        n_ways = min(7, 2 ** int(halves.turns.max()).bit_length() - 1)
        n_ways = min(n_ways, max(1, _ENOUGH_PAIRS // (1 + sum(panel.work for panel in panels))))
        return [Comparison([halves._replace(dealing=way) for way in range(1, n_ways + 1)], panels)]

    @cached_property
    def row_panels(self) -> list[Panel]:
        """Of the held-out rows. Trials have a panel for each fold, with a sample of them if they are many."""
        rows = self.design.rows
        if self.averaged:
            return self._of_stimuli(np.arange(len(rows)), self._closeness.strata)
        closeness, panels = Closeness(Schedule(np.arange(len(rows)), rows.schedule.runs, rows.trials.onsets)), []
        for number, fold in enumerate(self.design.folds):
            places = deal(self._tickets[self._places[fold.test]])[0]
            trials = fold.test[places]
            strata = self._strata(number, places, closeness.strata)
            first, second = self._stimuli.codes[trials][all_pairs(len(trials))]
            pairs = PairSet.of(np.arange(len(trials)), np.where(first == second, -1, strata), self._places[trials])
            panels.append(Panel([Part(trials, fold.train, fold.train)], [pairs]))
        return panels

    @cached_property
    def has_independent_orders(self) -> bool:
        """Whether the pairs of stimuli that count were never near, and their lags differ freely between halves."""
        if self._within_runs or self.by_fold or self.design.pair_strata is not None:
            return False
        return self._far_pairs is not None and not self.design.rows.schedule.neighbours_recur

    @property
    def shrinkage(self) -> float:
        """On average, how much less a stimulus's squares are on another part's sds, which have seen it."""
        if self._score_on != "standardized" or not self.averaged or self.by_fold:
            return 0.0
        parts = self.comparisons[0].panels[0].parts
        return (1 - 1 / len(parts)) * 2 / float(np.mean([len(part.train) for part in parts]))

    @cached_property
    def _closeness(self) -> Closeness:
        return Closeness(self.design.rows.schedule)

    @cached_property
    def _far_pairs(self) -> Stratify | None:
        stimuli = self.halves.stimuli
        return self._closeness.strictest(stimuli[deal(self._tickets[self._first_places[stimuli]])[0]])

    def _of_halves(self, stimuli: np.ndarray) -> np.ndarray:
        """The strata of the halves' pairs. Near trials hold some of each other's signal, so far pairs are better."""
        return (self._far_pairs or self._closeness.strata)(stimuli)

    def _of_stimuli(self, stimuli: np.ndarray, by_closeness: Stratify) -> list[Panel]:
        """In the design's own folds, whose rows are stimuli."""
        every, panels, parts = np.arange(len(stimuli)), [], []
        for number, fold in enumerate(self.design.folds):
            held_out, trained = (np.flatnonzero(np.isin(stimuli, rows)) for rows in (fold.test, fold.train))
            if not len(held_out):
                continue
            parts.append(Part(held_out, fold.train, every))
            if self.by_fold:
                places = np.searchsorted(fold.test, stimuli[held_out])
                first = self._first_places[stimuli[held_out]]
                sets = [
                    PairSet.of(own, self._strata(number, places[own], self._closeness.strata), first[own])
                    for own in deal(self._tickets[first])
                ]
                centre = trained if 2 * len(trained) >= len(held_out) else every
                panels.append(Panel([Part(held_out, fold.train, centre)], sets))
        return panels or self._pooled(stimuli, parts, by_closeness)

    def _in_parts(self) -> list[Panel]:
        """Where rows are trials, a stimulus is in several folds. So each part is scaled by other stimuli's trials."""
        stimuli, shown = self.halves.stimuli, self._stimuli.codes
        every, order = np.arange(len(stimuli)), np.argsort(self._tickets[self._first_places[stimuli]])
        if self.design.tests_trained_stimuli and not self._whitened:
            # Like the folds' sds, these have seen the stimuli. The product of two trials is unrelated to their squares.
            parts = [Part(every, np.arange(len(shown)), every)]
        else:
            split = np.array_split(order, min(_N_PARTS, len(order) // 2))
            parts = [Part(part, np.flatnonzero(~np.isin(shown, stimuli[part])), every) for part in split]
        return self._pooled(stimuli, parts, self._of_halves)

    def _between_folds(self) -> Iterator[Comparison]:
        """Whitening shrinks the signal of stimuli that it has seen. So two folds are halves, and the rest whiten."""
        folds = self.design.folds
        for first, second in zip(folds, folds[1:] + folds[:1], strict=True):
            occasions, train = np.full(len(self._tickets), -1), np.intersect1d(first.train, second.train)
            occasions[first.test], occasions[second.test] = 0, 1
            if len(train) >= MIN_TRAINING_ROWS and (halves := Halves.of(self._stimuli, occasions)):
                every = np.arange(len(halves.stimuli))
                parts = [Part(every, train, every)]
                yield Comparison([halves], self._pooled(halves.stimuli, parts, self._of_halves))

    def _pooled(self, stimuli: np.ndarray, parts: list[Part], by_closeness: Stratify) -> list[Panel]:
        # Whitening shrinks the rows that it has seen, so those of other parts cannot be compared with a part's own.
        panels = []
        for together in [[part] for part in parts] if self._whitened else [parts]:
            shown = stimuli[np.concatenate([part.columns for part in together])]
            first = self._first_places[shown]
            sets = [PairSet.of(own, by_closeness(shown[own]), first[own]) for own in deal(self._tickets[first])]
            panels.append(Panel(together, sets))
        return panels

    def _strata(self, number: int, places: np.ndarray, by_closeness: Stratify) -> np.ndarray:
        """Of the pairs at these places of a fold: the design's, or else by closeness."""
        folds = self.design.folds
        if self.design.pair_strata is None:
            return by_closeness(folds[number].test[places])
        first, second = places[all_pairs(len(places))]
        before = sum(n_pairs(len(fold.test)) for fold in folds[:number])
        return self.design.pair_strata[before + pair_position(first, second, len(folds[number].test))]
