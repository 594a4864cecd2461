"""Features of each trial, and the splits that hold trials out."""

import warnings
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError, count, first_few
from nipype_rsa.core.joining import is_indexed_by_id, rows_for_trials
from nipype_rsa.core.labels import Labels, as_labels
from nipype_rsa.core.limits import check_limit
from nipype_rsa.core.similarity import similarity_features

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


class Schedule(NamedTuple):
    """What was shown, in order: the stimulus and the run of each presentation, as codes."""

    stimuli: np.ndarray
    runs: np.ndarray

    @property
    def stimuli_span_runs(self) -> bool:
        """Whether any stimulus was shown in several runs."""
        return len(set(zip(self.stimuli.tolist(), self.runs.tolist(), strict=True))) > len(np.unique(self.stimuli))


class FeatureDesign:
    """The features of each trial, and how trials are held out.

    Parameters
    ----------
    features : (n_trials, n_features) array or DataFrame
        Rows of one run are taken to be in the order shown. Further axes are flattened. With ``stimuli``, a DataFrame
        that is indexed by stimulus is joined by ID, and so may have its rows in any order.
    blocks : (n_trials,) labels
        Outer folds leave out one block at a time, and so does blocked tuning.
    stimuli : (n_trials,) labels, optional
        What was shown. Permutations move all trials of a stimulus together.
    runs : (n_trials,) labels, optional
        The scanner runs, where they differ from the blocks.
    cv : scikit-learn splitter or list of (train, test), optional
        Outer folds in place of leave-one-block-out. It gets the blocks as ``groups``, and the stimuli as ``y``.
    hold_out_stimuli : bool
        Drop from each training set, outer or inner, all trials of the stimuli that the split holds out.
    """

    default_standardize = "scale"
    #: Whether rows are averages of trials. `schedule` is then that of the single trials.
    averaged = False

    def __init__(
        self,
        features: Any,
        blocks: Any,
        stimuli: Any = None,
        runs: Any = None,
        cv: Any = None,
        hold_out_stimuli: bool = False,
    ) -> None:
        self.feature_names = list(features.columns) if isinstance(features, pd.DataFrame) else None
        self.warnings: list[str] = []
        if isinstance(features, pd.DataFrame) and stimuli is not None:
            features = rows_for_trials(features, as_labels(stimuli, len(stimuli), "stimuli"))
        elif is_indexed_by_id(features) and not features.index.equals(getattr(blocks, "index", None)):
            self.warnings.append(
                "The features are indexed by ID, but there are no stimuli to join them to, so row i was taken as trial "
                "i. Give FeatureDesign the stimuli."
            )
        self.features = _feature_matrix(features)
        self.n_trials = len(self.features)
        self.blocks = as_labels(blocks, self.n_trials, "blocks")
        self.runs = self.blocks if runs is None else as_labels(runs, self.n_trials, "runs")
        self.stimuli = None if stimuli is None else as_labels(stimuli, self.n_trials, "stimuli")
        if hold_out_stimuli and self.stimuli is None:
            raise InputError("hold_out_stimuli=True needs stimuli, one ID for each trial")
        self.hold_out_stimuli = hold_out_stimuli
        self.folds = self._block_folds() if cv is None else self._splitter_folds(cv)
        for fold in self.folds:
            self._check_training_size(fold.train, fold.name)

    @classmethod
    def from_similarity(cls, similarity: Any, blocks: Any, k: int = 0, **design: Any) -> "FeatureDesign":
        """Use the leading ``k`` eigenvectors of a similarity matrix, times the roots of their eigenvalues.

        ``k=0`` keeps the eigenvalues above 1, and at least two. The matrix is (n_trials, n_trials), or a DataFrame
        labelled by the IDs in ``stimuli``. Other arguments are those of the class.
        """
        stimuli = design.get("stimuli")
        if isinstance(similarity, pd.DataFrame) and stimuli is not None and similarity.index.is_unique:
            shown = as_labels(stimuli, len(stimuli), "stimuli")
            unknown = [name for name in shown.names if name not in similarity.index or name not in similarity.columns]
            if not unknown:
                check_limit("rows of a similarity matrix", shown.n_distinct)
                features = similarity_features(similarity.loc[shown.names, shown.names], k)[shown.codes]
                return SimilarityDesign(features, blocks, **design)
            if not isinstance(similarity.index, pd.RangeIndex):
                raise InputError(f"the similarity matrix lacks these stimuli: {first_few(unknown)}")
        return SimilarityDesign(similarity_features(similarity, k), blocks, **design)

    @cached_property
    def units(self) -> Labels:
        """What a permutation exchanges: the stimuli, or single trials if none were given."""
        return self.stimuli or Labels(np.arange(self.n_trials), np.arange(self.n_trials))

    @cached_property
    def schedule(self) -> Schedule:
        """The order of presentation."""
        return Schedule(self.units.codes, self.runs.codes)

    @cached_property
    def features_follow_stimuli(self) -> bool:
        """Whether all trials of a stimulus have the same features."""
        first = self.units.first_rows[self.units.codes]
        repeats = np.flatnonzero(first != np.arange(self.n_trials))
        return all(np.array_equal(self.features[row], self.features[first[row]]) for row in repeats)

    @cached_property
    def tests_trained_stimuli(self) -> bool:
        """Whether any fold tests a stimulus that it also trains on."""
        codes = self.units.codes
        return self.stimuli is not None and any(
            np.isin(codes[test], codes[train]).any() for _, train, test in self.folds
        )

    @cached_property
    def inner_splits(self) -> list[InnerSplit]:
        """The splits of blocked tuning. Folds that leave the same training rows share one."""
        splits: dict[bytes, InnerSplit] = {}
        for index, fold in enumerate(self.folds):
            codes = self.blocks.codes[fold.train]
            blocks = np.flatnonzero(np.bincount(codes))
            if len(blocks) < 2:
                raise InputError(
                    f"blocked tuning needs at least two training blocks, but fold {fold.name} has {len(blocks)}. "
                    "Give three or more blocks, or use another selector"
                )
            for block in blocks.tolist():
                inside = codes == block
                test = fold.train[inside]
                train = self._apart_from(test, fold.train[~inside])
                self._check_training_size(train, fold.name, self.blocks.names[block])
                splits.setdefault(train.tobytes(), InnerSplit(train)).segments.append((index, test))
        return list(splits.values())

    def __repr__(self) -> str:
        sizes = [(self.n_trials, "trial"), (self.features.shape[1], "feature"), (len(self.folds), "fold")]
        return f"<FeatureDesign: {', '.join(count(*size) for size in sizes)}>"

    def _block_folds(self) -> list[Fold]:
        if self.blocks.n_distinct < 2:
            raise InputError(f"cross-validation needs at least two blocks; there is only {self.blocks.names[0]}")
        tests = self.blocks.rows()
        trains = [np.flatnonzero(self.blocks.codes != block) for block in range(len(tests))]
        return [
            Fold(name, self._apart_from(test, train), test)
            for name, train, test in zip(self.blocks.names.tolist(), trains, tests, strict=True)
        ]

    def _splitter_folds(self, cv: Any) -> list[Fold]:
        if hasattr(cv, "split") and not isinstance(cv, str):
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The groups parameter is ignored")
                cv = list(cv.split(self.features, (self.stimuli or self.blocks).codes, self.blocks.codes))
        elif isinstance(cv, str | int):
            raise InputError(f"cv must be a scikit-learn splitter or a list of (train, test) rows; got {cv!r}")
        rows = np.arange(self.n_trials)
        folds = []
        for name, split in enumerate(cv, start=1):
            train, test = (np.unique(rows[np.asarray(part)]) if len(part) else rows[:0] for part in split)
            if not test.size or np.intersect1d(train, test).size:
                raise InputError(f"fold {name} of cv must test at least one trial, and none that it trains on")
            folds.append(Fold(name, self._apart_from(test, train), test))
        if not folds:
            raise InputError("cv gave no folds")
        return folds

    def _apart_from(self, test: np.ndarray, train: np.ndarray) -> np.ndarray:
        """The training rows that may stay when these rows are held out."""
        if not self.hold_out_stimuli:
            return train
        held_out = np.zeros(self.units.n_distinct, dtype=bool)
        held_out[self.units.codes[test]] = True
        return train[~held_out[self.units.codes[train]]]

    def _check_training_size(self, train: np.ndarray, fold: Any, block: Any = None) -> None:
        if len(train) < MIN_TRAINING_ROWS:
            where = f"fold {fold}" if block is None else f"tuning fold {fold} on block {block}"
            cause = " once its held-out stimuli are dropped" if self.hold_out_stimuli else ""
            raise InputError(
                f"{where} has {count(len(train), 'training trial')}{cause}, and needs at least {MIN_TRAINING_ROWS}"
            )


class SimilarityDesign(FeatureDesign):
    """Features from a similarity matrix, whose scale carries meaning."""

    default_standardize = "center"


def _feature_matrix(features: Any) -> np.ndarray:
    shape = np.shape(features)
    if not shape or 0 in shape:
        raise InputError(f"features must be trials × features; their shape is {shape}")
    check_limit("trials", shape[0])
    check_limit("features", int(np.prod(shape[1:])))
    check_limit("values in the feature matrix", int(np.prod(shape)))
    try:
        matrix = np.array(features, dtype=np.float64, order="C").reshape(shape[0], -1)
    except (TypeError, ValueError) as error:
        raise InputError(f"features must be numbers: {error}") from None
    if not np.isfinite(matrix).all():
        rows, columns = np.nonzero(~np.isfinite(matrix))
        raise InputError(
            f"features hold {count(len(rows), 'NaN or infinite value')}, the first in row {rows[0]}, "
            f"column {columns[0]}"
        )
    matrix.flags.writeable = False
    return matrix
