"""Blocked tuning: leave out one block of each fold's training rows, and redo all centring and scaling."""

import numpy as np

from nipype_rsa.core.design.feature_design import Design
from nipype_rsa.core.encoding.estimators.base import Estimator, Fit
from nipype_rsa.core.encoding.selection import Losses
from nipype_rsa.core.encoding.training import ChunkData, Training
from nipype_rsa.core.errors import InputError
from nipype_rsa.core.options.estimators import Tuning
from nipype_rsa.core.options.metrics import MATCHING_METRICS
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.core.scoring.matching import match
from nipype_rsa.core.scoring.scales import Scale


def check_tunable(design: Design, tuning: Tuning) -> None:
    """Refuse a design whose blocks cannot serve the model's blocked selector."""
    splits = design.splitter.inner_splits
    if tuning.objective == "mse":
        return
    if len(smallest := min((test for split in splits for _, test in split.segments), key=len)) < 2:
        raise InputError(
            f"the objective {tuning.objective!r} needs two trials in every block, but block "
            f"{design.splitter.blocks.values[smallest[0]]} has one. Use the objective 'mse'"
        )


def tune_by_block(estimator: Estimator, data: ChunkData, regions: Regions, score_on: str) -> list[np.ndarray]:
    """For each outer fold, each region's value of the estimator's parameter.

    ``score_on`` says how a matching metric is scored, if one is the objective.
    """
    design, tuning = data.features.table.design, estimator.tuning
    grids = [estimator.candidates(Training(data, fold.train), regions) for fold in design.folds]
    losses = [Losses(len(regions), grid.shape[-1]) for grid in grids]
    per_voxel = 1 / regions.sizes[None, :, None]
    for split in design.splitter.inner_splits:
        training = Training(data, split.train)
        fit = estimator.fit(training, regions)
        scale = None if tuning.objective == "mse" else training.scale(score_on, regions)
        for fold, test in split.segments:
            candidates = estimator.supported(training, grids[fold])
            if scale is None:
                losses[fold].add(fit.squared_errors(test, candidates) * (per_voxel / len(test)))
            else:
                losses[fold].add(-_pattern_scores(fit, test, candidates, tuning.objective, scale)[None])
    return [_values_at(grid, loss.choose(tuning.one_se)) for grid, loss in zip(grids, losses, strict=True)]


def _values_at(grid: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Each region's candidate, from one grid for all or from a row for each."""
    return grid[places] if grid.ndim == 1 else grid[np.arange(len(places)), places]


def _pattern_scores(fit: Fit, test: np.ndarray, candidates: np.ndarray, objective: str, scale: Scale) -> np.ndarray:
    training, regions = fit.training, fit.regions
    observed, metric = training.held_out(test), MATCHING_METRICS.index(objective)
    ranked = objective == "pattern_rank_percentile"
    scores = np.empty((len(regions), len(candidates)))
    # The most complex first, as its components serve all the others.
    for place in reversed(range(len(candidates))):
        prediction = fit.predict(test, np.full(len(regions), candidates[place]))
        scores[:, place] = match(scale.compared(prediction, observed), ranked).means()[:, metric]
    return scores
