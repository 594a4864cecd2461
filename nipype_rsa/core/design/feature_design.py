"""The features of each row, with the splitter that holds rows out."""

import warnings
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from nipype_rsa.core.design.joining import in_order_of, is_indexed_by_id, rows_for_trials
from nipype_rsa.core.design.rows import Rows, Trials
from nipype_rsa.core.design.splitter import Fold, HeldOutGroups, Splitter
from nipype_rsa.core.errors import InputError, count, first_few
from nipype_rsa.core.labels import Labels, as_labels
from nipype_rsa.core.limits import check_limit, check_matrix_limits
from nipype_rsa.core.numeric.similarity import similarity_features

_UNJOINED = (
    "The features are indexed by ID, but there are no stimuli to join them to, so row i was taken as trial i. "
    "Give FeatureDesign the stimuli."
)


class Design:
    """What the engine fits: a row of features for each of a splitter's rows."""

    #: Whether features are z-scored or only centred, unless the model says.
    default_standardize = "scale"
    #: Whether the features were z-scored over all rows, so that a training set need only centre them.
    is_scaled = False
    #: For each within-fold pair, fold after fold in pdist order: its stratum, or -1 if it does not count.
    #: ``rdm_correlation`` then compares distances about the means of their strata.
    pair_strata: np.ndarray | None = None

    def __init__(self, features: Any, splitter: Splitter) -> None:
        self.feature_names = list(features.columns) if isinstance(features, pd.DataFrame) else None
        self.features = _feature_matrix(features)
        self.splitter = splitter
        self.warnings: list[str] = []
        splitter.check()

    @property
    def rows(self) -> Rows:
        return self.splitter.rows

    @property
    def folds(self) -> list[Fold]:
        return self.splitter.folds

    @property
    def nbytes(self) -> int:
        return self.features.nbytes

    @property
    def n_rows(self) -> int:
        return len(self.features)

    def is_z_scored(self, feature_standardize: str | None) -> bool:
        """Whether its features are, and not only centred, under this option."""
        return (feature_standardize or self.default_standardize) == "scale"

    def scaled_once(self) -> Self:
        """With the features scaled over all rows, and not in each training set."""
        design, spreads = copy(self), self.features.std(axis=0, ddof=1)
        design.features = self.features / np.where(np.ptp(self.features, axis=0) > 0, spreads, 1)
        design.is_scaled = True
        return design

    def with_folds(self, splitter: Splitter, pair_strata: np.ndarray | None) -> Self:
        """The same features, for another splitter of the same rows."""
        splitter.check()
        design = copy(self)
        design.splitter, design.pair_strata = splitter, pair_strata
        return design

    @cached_property
    def features_follow_stimuli(self) -> bool:
        """Whether all rows of a stimulus have the same features."""
        units = self.rows.units
        first = units.first_rows[units.codes]
        repeats = np.flatnonzero(first != np.arange(self.n_rows))
        return all(np.array_equal(self.features[row], self.features[first[row]]) for row in repeats)

    @property
    def tests_trained_stimuli(self) -> bool:
        """Whether any fold tests a stimulus that it also trains on."""
        stimuli = self.rows.stimuli
        if stimuli is None:
            return False
        return any(np.isin(stimuli.codes[fold.test], stimuli.codes[fold.train]).any() for fold in self.folds)

    def __repr__(self) -> str:
        sizes = [(self.n_rows, "trial"), (self.features.shape[1], "feature"), (len(self.folds), "fold")]
        return f"<FeatureDesign: {', '.join(count(*size) for size in sizes)}>"


class FeatureDesign(Design):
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

    Examples
    --------
    >>> FeatureDesign(np.eye(12), blocks=np.repeat([1, 2, 3], 4))
    <FeatureDesign: 12 trials, 12 features, 3 folds>
    """

    def __init__(
        self,
        features: Any,
        blocks: Any,
        stimuli: Any = None,
        runs: Any = None,
        cv: Any = None,
        hold_out_stimuli: bool = False,
    ) -> None:
        is_unjoined = False
        if isinstance(features, pd.DataFrame) and stimuli is not None:
            features = rows_for_trials(features, as_labels(stimuli, len(stimuli), "stimuli"))
        elif is_indexed_by_id(features):
            aligned = in_order_of(features, blocks)
            features, is_unjoined = (features, True) if aligned is None else (aligned, False)
        n_trials = _checked_shape(features)[0]
        block_labels = as_labels(blocks, n_trials, "blocks")
        run_labels = block_labels if runs is None else as_labels(runs, n_trials, "runs")
        shown = None if stimuli is None else as_labels(stimuli, n_trials, "stimuli")
        if hold_out_stimuli and shown is None:
            raise InputError("hold_out_stimuli=True needs stimuli, one ID for each trial")
        if cv is None and block_labels.n_distinct < 2:
            raise InputError(f"cross-validation needs at least two blocks; there is only {block_labels.names[0]}")
        outer = None if cv is None else _listed_splits(cv, features, shown or block_labels, block_labels)
        separation = HeldOutGroups(shown) if shown and hold_out_stimuli else None
        super().__init__(features, Splitter(Rows(Trials(shown, run_labels)), block_labels, outer, separation))
        if is_unjoined:
            self.warnings.append(_UNJOINED)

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
                return _SimilarityFeatureDesign(features, blocks, **design)
            if not isinstance(similarity.index, pd.RangeIndex):
                raise InputError(f"the similarity matrix lacks these stimuli: {first_few(unknown)}")
        dimensions = similarity_features(similarity, k)
        if stimuli is None and is_indexed_by_id(similarity):
            dimensions = pd.DataFrame(dimensions, similarity.index)
        return _SimilarityFeatureDesign(dimensions, blocks, **design)


class SimilarityDesign(Design):
    """Features from a similarity matrix, whose scale carries meaning."""

    default_standardize = "center"


class _SimilarityFeatureDesign(SimilarityDesign, FeatureDesign):
    pass


def _listed_splits(cv: Any, features: Any, targets: Labels, blocks: Labels) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each fold's training and test rows, from a scikit-learn splitter or a list."""
    if isinstance(cv, str | int):
        raise InputError(f"cv must be a scikit-learn splitter or a list of (train, test) rows; got {cv!r}")
    if hasattr(cv, "split"):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            cv = list(cv.split(features, targets.codes, blocks.codes))
    rows, splits = np.arange(len(blocks.codes)), []
    for number, split in enumerate(cv, start=1):
        train, test = (np.unique(rows[np.asarray(part)]) if len(part) else rows[:0] for part in split)
        if not test.size or np.intersect1d(train, test).size:
            raise InputError(f"fold {number} of cv must test at least one trial, and none that it trains on")
        splits.append((train, test))
    if not splits:
        raise InputError("cv gave no folds")
    return splits


def _checked_shape(features: Any) -> tuple[int, ...]:
    shape = np.shape(features)
    if not shape or 0 in shape:
        raise InputError(f"features must be trials × features; their shape is {shape}")
    check_limit("trials", shape[0])
    check_matrix_limits(shape)
    return shape


def _feature_matrix(features: Any) -> np.ndarray:
    shape = _checked_shape(features)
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
