"""The feature side of a fit, prepared once per split and shared by all regions."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import TypeVar

import numpy as np

from nipype_rsa.core.design.feature_design import Design
from nipype_rsa.core.design.splitter import Fold, InnerSplit
from nipype_rsa.core.encoding.basis import Basis, decompose
from nipype_rsa.core.encoding.cells import find_cells
from nipype_rsa.core.errors import InputError, count
from nipype_rsa.core.inference.procedure import FLOPS
from nipype_rsa.core.numeric.memo import Memo
from nipype_rsa.core.numeric.scaling import standardize
from nipype_rsa.core.options.model import FeatureModel

Value = TypeVar("Value")

#: The most that remembered decompositions take, for the observed design and again for the draw in hand.
MEMO_BYTES = 256 * 2**20
# From this size on, a tall table is worked with through its products with the patterns.
_COMPACT_VALUES = 2**17


class FeatureTable:
    """A design's distinct feature rows, checked against a model. Bases keep at most ``max_rank`` directions."""

    def __init__(self, design: Design, model: FeatureModel, max_rank: int | None = None) -> None:
        self.design = design
        self.standardize = model.feature_standardize or design.default_standardize
        self.scale = self.standardize == "scale" and not design.is_scaled
        self.warnings: list[str] = []
        by_stimulus = design.rows.stimuli is not None and design.features_follow_stimuli
        rows = design.rows.units.codes if by_stimulus else np.arange(design.n_rows)
        #: (n_rows, n_features), and its transpose.
        self.by_row = design.features[design.rows.units.first_rows] if by_stimulus else design.features
        self.values = np.array(self.by_row.T, order="C")
        self.max_rank = max_rank
        splits: list[Fold | InnerSplit] = list(design.folds)
        if model.tuning().selector == "blocked":
            splits += design.splitter.inner_splits
        self.n_splits, n_features = len(splits), len(self.values)
        tall = 3 * n_features < 2 * min(len(split.train) for split in splits)
        self.compact = tall and self.values.size >= _COMPACT_VALUES
        cells = find_cells((split.train for split in splits), design.n_rows) if self.compact else None
        self.cells = cells if cells and cells.n_distinct * n_features <= 3 * design.n_rows else None
        # A relabelling within blocks trains on the same rows in another order, and so finds its basis here.
        self.bases = Memo(MEMO_BYTES, max_items=self.n_splits)
        self.n_varying = self._check_constants(rows, model)
        self.observed = Assignment(self, rows)

    def standardized(self, train: np.ndarray) -> np.ndarray:
        """The table, standardised on these rows: (n_features, n_rows)."""
        scaling = standardize(self.values, train)[1]
        return (scaling if self.scale else scaling.unscaled()).apply(self.values, np.arange(self.values.shape[1]))

    def total_variance(self) -> float:
        """Over all of the design's rows, once the features are standardised."""
        if self.scale:
            return self.n_varying
        return float((standardize(self.values, self.observed.rows)[1].sd ** 2).sum())

    def seconds(self) -> float:
        """About what one core takes to decompose it for every split."""
        rank = min(self.values.shape)
        return self.n_splits * (3e-4 + (4 * self.design.n_rows * len(self.values) * rank + 10 * rank**3) / FLOPS)

    def _check_constants(self, rows: np.ndarray, model: FeatureModel) -> int:
        constant = standardize(self.values, rows)[1].sd == 0
        if constant.all():
            raise InputError("all features are constant, so they can predict nothing")
        if self.standardize == "scale" and model.constant_features == "error":
            self._refuse(constant, rows, "")
            for fold in self.design.folds:
                train = rows[fold.train]
                self._refuse(standardize(self.values, train)[1].sd == 0, train, f" in fold {fold.name}'s training set")
        elif constant.any():
            self.warnings.append(f"Dropped {count(int(constant.sum()), 'constant feature')} of {len(constant):,}.")
        return int((~constant).sum())

    def _refuse(self, constant: np.ndarray, rows: np.ndarray, where: str) -> None:
        if constant.any():
            columns = np.flatnonzero(constant)
            spread = self.values[np.ix_(columns, rows)].std(axis=1, ddof=1)
            worst = columns[spread.argmin()]
            name = self.design.feature_names[worst] if self.design.feature_names else f"column {worst}"
            raise InputError(
                f"{count(len(columns), 'feature is', 'features are')} constant{where}; the worst is {name} "
                f"(sd {spread.min():.2g}). Use constant_features='drop', or feature_standardize='center'"
            )


class Assignment:
    """One assignment of feature rows to trials: the observed one, or a draw of a permutation test."""

    def __init__(self, table: FeatureTable, rows: np.ndarray) -> None:
        self.table = table
        self.rows = rows
        self._memo = Memo(MEMO_BYTES)

    def basis(self, train: np.ndarray) -> Basis:
        """The decomposition of these trials' features."""
        rows = self.rows[train]
        rows.sort()
        key = rows.tobytes()
        table = self.table
        make = partial(decompose, table.values, rows, table.scale, table.compact, table.max_rank)
        return self._memo.get(key, partial(table.bases.get, key, make))

    def of(self, trials: np.ndarray) -> np.ndarray:
        """These trials' features: (len(trials), n_features)."""
        return self.table.by_row[self.rows[trials]]

    def coordinates(self, basis: Basis, trials: np.ndarray) -> np.ndarray:
        """These trials' features in a basis: (len(trials), rank)."""
        if basis.coordinates is None:
            return basis.transform(self.of(trials))
        return basis.coordinates.take(self.rows[trials], axis=0)

    def standardized(self, train: np.ndarray) -> np.ndarray:
        """Every trial's features, standardised on the training trials: (n_features, n_trials)."""
        key = "standardized", train.tobytes()
        return self.remember(key, lambda: self.table.standardized(self.rows[train]).take(self.rows, axis=1))

    def remember(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """Share something that depends on the features alone among all regions."""
        return self._memo.get(key, make)
