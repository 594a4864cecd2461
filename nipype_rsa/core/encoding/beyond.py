"""Features less what other sets predict of them. No pattern is looked at.

Features that follow a few of a control's directions would otherwise improve its predictions just by pointing to those.
What is removed is a linear function of the other sets, so all of them together still span what they did.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from nipype_rsa.core.design.feature_design import Design
from nipype_rsa.core.design.splitter import Fold
from nipype_rsa.core.encoding.basis import decompose
from nipype_rsa.core.numeric.scaling import standardize, unit_rows
from nipype_rsa.core.options.model import FeatureModel

#: Ridge cannot find a few columns among many. So those that follow the features most are first tried alone.
_N_CHOSEN = (1, 2, 4, 8, 16)
#: As shares of the largest squared singular value.
_PENALTIES = 10.0 ** np.arange(-7, 1.5, 0.5)
_MAX_FOLDS = 5
_MAX_DIRECTIONS = 50
_MAX_PAIRS = 10**8
# Shares of the features' variance: what a twin explains, the least prediction that counts, and the least remainder.
_TWIN, _PREDICTED, _REMAINING = 0.25, 0.01, 1e-8


def beyond(design: Design, others: Sequence[Design], model: FeatureModel) -> Design | None:
    """The design itself if the others predict none of it, and None if they predict it all."""
    features = remainder = _standardized(design, model)
    predictors = np.vstack([own / np.linalg.norm(own) for own in (_standardized(other, model) for other in others)])
    folds = design.folds[:: -(-len(design.folds) // _MAX_FOLDS)] if len(design.folds[0].test) > 2 else design.folds
    steps = (
        partial(_less_twins, n_stimuli=design.rows.units.n_distinct),
        partial(_less_prediction, sizes=[size for size in _N_CHOSEN if size < len(predictors)], folds=folds),
        partial(_less_prediction, sizes=[len(predictors)], folds=folds),
    )
    for step in steps:
        remainder = step(remainder, predictors)
        is_left = (remainder**2).sum(axis=1) > _REMAINING * (features**2).sum(axis=1)
        if not is_left.any():
            return None
    if remainder is features:
        return design
    reduced = Design(remainder[is_left].T, design.splitter)
    reduced.is_scaled, reduced.pair_strata = True, design.pair_strata
    return reduced


def _standardized(design: Design, model: FeatureModel) -> np.ndarray:
    """(n_features, n_rows), as the model sees them, without the constant ones."""
    z_scores, scaling = standardize(np.ascontiguousarray(design.features.T), np.arange(design.n_rows))
    is_scaled = design.is_z_scored(model.feature_standardize)
    return (z_scores if is_scaled else z_scores * scaling.sd[:, None])[scaling.sd > 0]


def _less_twins(features: np.ndarray, predictors: np.ndarray, n_stimuli: int) -> np.ndarray:
    """Each feature less the one predictor that it is nearly a copy of, if it has one."""
    if len(features) * len(predictors) > _MAX_PAIRS:
        return features
    unit, remainder = unit_rows(predictors), features
    # With few stimuli, some of many pairs are close by chance.
    by_chance = 1 - np.exp(-(2 * np.log(len(features) * len(predictors)) + 10) / max(n_stimuli - 2, 1))
    for rows in np.array_split(np.arange(len(features)), 1 + len(features) * len(predictors) // 2**22):
        products = features[rows] @ unit.T
        twins = np.abs(products).argmax(axis=1)
        weights = products[np.arange(len(rows)), twins]
        if (has_one := weights**2 > max(by_chance, _TWIN) * (features[rows] ** 2).sum(axis=1)).any():
            remainder = remainder.copy() if remainder is features else remainder
            remainder[rows[has_one]] -= weights[has_one, None] * unit[twins[has_one]]
    return remainder


def _less_prediction(
    features: np.ndarray, predictors: np.ndarray, sizes: Sequence[int], folds: Sequence[Fold]
) -> np.ndarray:
    """By ridge, with the number of predictors and the penalty that predict held-out rows best."""
    if not sizes:
        return features
    every_row = np.arange(features.shape[1])
    basis = decompose(features, every_row, scale=False, most=_MAX_DIRECTIONS)
    assert basis.coordinates is not None
    leading = basis.coordinates * basis.singular
    explained, total = np.zeros((len(sizes), len(_PENALTIES))), 0.0
    for _, train, test in folds:
        centred = leading - leading[train].mean(axis=0)
        total += (centred[test] ** 2).sum()
        for place, chosen in enumerate(_closest(predictors, centred, train, sizes)):
            coordinates, filters = _ridge(chosen, train)
            weights = coordinates[train].T @ centred[train]
            predictions = (coordinates[test] * filters[:, None]) @ weights
            explained[place] += (predictions * (2 * centred[test] - predictions)).sum(axis=(1, 2))
    size, penalty = np.unravel_index(explained.argmax(), explained.shape)
    if explained[size, penalty] <= _PREDICTED * total:
        return features
    coordinates, filters = _ridge(_closest(predictors, leading, every_row, sizes)[size], every_row)
    return features - (features @ coordinates * filters[penalty]) @ coordinates.T


def _closest(predictors: np.ndarray, targets: np.ndarray, train: np.ndarray, sizes: Sequence[int]) -> list[np.ndarray]:
    """For each size, that many predictors: those that follow the centred targets most closely in the training rows."""
    if sizes[0] == len(predictors):
        return [predictors]
    z_scores = standardize(predictors, train)[0]
    order = np.argsort(-((z_scores @ targets[train]) ** 2).sum(axis=1), kind="stable")
    return [predictors[order[:size]] for size in sizes]


def _ridge(predictors: np.ndarray, train: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every row's coordinates, and for each penalty the weight of each direction."""
    basis = decompose(predictors, train, scale=False)
    assert basis.coordinates is not None
    squares = basis.singular**2
    return basis.coordinates, squares / (squares + _PENALTIES[:, None] * squares.max(initial=0))
