"""Blocked tuning: leave out one block of each fold's training rows, and redo all centring and scaling."""

import numpy as np

from nipype_rsa.core.design import FeatureDesign
from nipype_rsa.core.errors import InputError
from nipype_rsa.core.estimators._base import Estimator, Path
from nipype_rsa.core.matching import match
from nipype_rsa.core.metrics import MATCHING_METRICS
from nipype_rsa.core.model import FeatureModel
from nipype_rsa.core.regions import Regions
from nipype_rsa.core.selection import Losses
from nipype_rsa.core.training import Sample, Training


def check_tunable(design: FeatureDesign, model: FeatureModel) -> None:
    """Refuse a design whose blocks cannot serve the model's blocked selector."""
    smallest = min((test for split in design.inner_splits for _, test in split.segments), key=len)
    if model.objective != "mse" and len(smallest) < 2:
        raise InputError(
            f"the objective {model.objective!r} needs two trials in every block, but block "
            f"{design.blocks.values[smallest[0]]} has one. Use the objective 'mse'"
        )


def tune_by_block(estimator: Estimator, sample: Sample, regions: Regions) -> list[np.ndarray]:
    """For each outer fold, each region's value of the estimator's parameter."""
    design, model = sample.features.table.design, estimator.model
    grids = [estimator.candidates(Training(sample, fold.train), regions) for fold in design.folds]
    losses = [Losses(len(regions), grid.shape[-1]) for grid in grids]
    per_voxel, by_errors = 1 / regions.sizes[None, :, None], model.objective == "mse"
    for split in design.inner_splits:
        training = Training(sample, split.train)
        path = estimator.fit(training, regions)
        for fold, test in split.segments:
            candidates = estimator.supported(training, grids[fold])
            if by_errors:
                losses[fold].add(path.squared_errors(test, candidates) * (per_voxel / len(test)))
            else:
                losses[fold].add(-_pattern_scores(path, test, candidates, model)[None])
    chosen = [loss.choose(model.one_se) for loss in losses]
    return [
        grid[at] if grid.ndim == 1 else grid[np.arange(len(at)), at] for grid, at in zip(grids, chosen, strict=True)
    ]


def _pattern_scores(path: Path, test: np.ndarray, candidates: np.ndarray, model: FeatureModel) -> np.ndarray:
    training, regions = path.training, path.regions
    observed, metric = training.held_out(test), MATCHING_METRICS.index(model.objective)
    raw, ranked = model.score_on == "raw", model.objective == "pattern_rank_percentile"
    scores = np.empty((len(regions), len(candidates)))
    # The most complex first, as its components serve all the others.
    for place in reversed(range(len(candidates))):
        prediction = path.predict(test, np.full(len(regions), candidates[place]))
        scores[:, place] = match(prediction, observed, training.scaling, regions, raw, ranked).means()[:, metric]
    return scores
