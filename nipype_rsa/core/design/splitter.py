"""The one owner of splits: the outer folds that are scored, and the inner ones that tune."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from nipype_rsa.core.design.rows import Rows
from nipype_rsa.core.errors import InputError, count
from nipype_rsa.core.labels import Labels

MIN_TRAINING_ROWS = 3


class Fold(NamedTuple):
    """One outer split."""

    name: Any
    train: np.ndarray
    test: np.ndarray


@dataclass(frozen=True, eq=False)
class InnerSplit:
    """One inner training set, with each (outer fold, held-out rows) that it serves."""

    train: np.ndarray
    segments: list[tuple[int, np.ndarray]] = field(default_factory=list)


class Separation(Protocol):
    """Keeps training rows away from held-out ones, in outer and inner splits alike."""

    def __call__(self, test: np.ndarray, train: np.ndarray) -> np.ndarray:
        """The training rows that may stay."""


class HeldOutGroups(NamedTuple):
    """Drops each training row whose group, such as its stimulus, is also held out."""

    groups: Labels

    def __call__(self, test: np.ndarray, train: np.ndarray) -> np.ndarray:
        held_out = np.zeros(self.groups.n_distinct, dtype=bool)
        held_out[self.groups.codes[test]] = True
        return train[~held_out[self.groups.codes[train]]]


class HeldOutNeighbours(NamedTuple):
    """Drops each training stimulus that was shown around a held-out one. Rows are stimuli."""

    #: Of each trial: its stimulus, and those around it.
    stimuli: np.ndarray
    around: np.ndarray

    def __call__(self, test: np.ndarray, train: np.ndarray) -> np.ndarray:
        return train[~np.isin(train, self.around[np.isin(self.stimuli, test)])]


@dataclass(frozen=True, eq=False)
class Splitter:
    """Outer folds leave out one block at a time, unless ``outer`` lists them. Inner splits always leave out a block."""

    rows: Rows
    blocks: Labels
    #: Each fold's training and test rows, before the separation.
    outer: Sequence[tuple[np.ndarray, np.ndarray]] | None = None
    separation: Separation | None = None
    #: What is held out: ``run``, ``stimulus`` or ``time``; and the same in words.
    kind: str = "run"
    description: str = ""
    #: Whether stimuli were dealt into the blocks at random.
    is_dealt: bool = False

    @cached_property
    def folds(self) -> list[Fold]:
        if self.outer is not None:
            named = list(enumerate(self.outer, start=1))
        else:
            splits = self._leaving_out_blocks(np.arange(len(self.rows)))
            named = [(self.blocks.names.tolist()[block], (train, test)) for block, train, test in splits]
        return [Fold(name, self._separated(test, train), test) for name, (train, test) in named]

    @cached_property
    def inner_splits(self) -> list[InnerSplit]:
        """The splits of blocked tuning. Folds that leave the same training rows share one."""
        splits: dict[bytes, InnerSplit] = {}
        for number, fold in enumerate(self.folds):
            if (n_blocks := len(np.unique(self.blocks.codes[fold.train]))) < 2:
                raise InputError(
                    f"blocked tuning needs at least two training blocks, but fold {fold.name} has {n_blocks}. "
                    "Give three or more blocks, or use another selector"
                )
            for block, train, test in self._inner(fold):
                self._check_size(train, f"tuning fold {fold.name} on block {self.blocks.names[block]}")
                splits.setdefault(train.tobytes(), InnerSplit(train)).segments.append((number, test))
        return list(splits.values())

    @property
    def can_train(self) -> bool:
        return all(len(fold.train) >= MIN_TRAINING_ROWS for fold in self.folds)

    @cached_property
    def can_tune(self) -> bool:
        """Whether there are `inner_splits`."""
        trains = (train for fold in self.folds for _, train, _ in self._inner(fold))
        return self.can_train and all(len(train) >= MIN_TRAINING_ROWS for train in trains)

    @property
    def has_fold_per_run(self) -> bool:
        return self.kind == "run" and self.blocks.n_distinct == self.rows.trials.runs.n_distinct

    def check(self) -> None:
        """Refuse outer folds that cannot be fitted."""
        for fold in self.folds:
            self._check_size(fold.train, f"fold {fold.name}")

    def settings(self) -> dict[str, Any]:
        return {
            "cv": self.kind,
            "hold_out_stimuli": self.kind != "run" or self.separation is not None,
            "run_normalization": self.rows.normalization,
            "n_folds": len(self.folds),
            "folds": self.description,
        }

    def _leaving_out_blocks(self, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Each block among these rows, the others' rows, and its own."""
        codes = self.blocks.codes[rows]
        for block in np.flatnonzero(np.bincount(codes)).tolist():
            inside = codes == block
            yield block, rows[~inside], rows[inside]

    def _inner(self, fold: Fold) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        for block, train, test in self._leaving_out_blocks(fold.train):
            yield block, self._separated(test, train), test

    def _separated(self, test: np.ndarray, train: np.ndarray) -> np.ndarray:
        return train if self.separation is None else self.separation(test, train)

    def _check_size(self, train: np.ndarray, where: str) -> None:
        if len(train) < MIN_TRAINING_ROWS:
            cause = "" if self.separation is None else " once its held-out stimuli are dropped"
            trials = count(len(train), "training trial")
            raise InputError(f"{where} has {trials}{cause}, and needs at least {MIN_TRAINING_ROWS}")
