"""Feature RSA: does a region encode a feature space well enough to predict held-out patterns?"""

from typing import Any

import numpy as np
import pandas as pd

from nipype_rsa.core.chunks import as_patterns, map_tasks
from nipype_rsa.core.design import FeatureDesign
from nipype_rsa.core.engine import Engine
from nipype_rsa.core.errors import count
from nipype_rsa.core.model import MATCHING_METRICS, METRICS, FeatureModel
from nipype_rsa.core.regions import Regions
from nipype_rsa.core.results import Result, region_table
from nipype_rsa.core.retained import Retainer


def feature_rsa(
    patterns: Any,
    design: FeatureDesign,
    model: FeatureModel | None = None,
    regions: Regions | None = None,
    *,
    n_jobs: int = 1,
    progress: bool = True,
) -> Result:
    """Predict each region's held-out patterns from the features, and score the predictions.

    Parameters
    ----------
    patterns : (n_trials, n_voxels) array
    design : FeatureDesign
    model : FeatureModel, optional
    regions : Regions, optional
        By default all columns are one region.
    n_jobs : int
        Cores to use; -1 for all.
    progress : bool
        Show a progress bar once the work has taken two seconds.

    Returns
    -------
    Result
        ``scores`` has the eight metrics and the estimator's diagnostics; ``folds`` has each fold's tuning choice.
    """
    patterns, regions = as_patterns(patterns, design.n_trials, regions)
    return observe(Engine(design, model or FeatureModel()), patterns, regions, n_jobs, progress).warned()


def observe(engine: Engine, patterns: Any, regions: Regions, n_jobs: int, progress: bool) -> Result:
    """The analysis with the features as they were shown."""
    design, model, estimator = engine.design, engine.model, engine.estimator
    retainer = Retainer(design, model, regions) if model.return_predictions or model.return_rdm_vectors else None
    n_voxels = np.zeros(len(regions), dtype=np.int64)
    metrics = np.full((len(METRICS), len(regions)), np.nan)
    # The chosen value, the model's size and the matching metrics.
    by_fold = np.full((2 + len(MATCHING_METRICS), len(design.folds), len(regions)), np.nan)

    def analyse(positions: np.ndarray) -> None:
        chunk = engine.load(patterns, regions, positions)
        n_voxels[positions] = chunk.n_voxels
        for batch in engine.batches(chunk, engine.table.observed):
            scorer = engine.scorer(batch.regions, METRICS, keep_distances=model.return_rdm_vectors)
            own = np.empty((*by_fold.shape[:2], len(batch.regions)))
            for index, fold in enumerate(batch.folds):
                own[0, index], own[1, index] = fold.chosen, fold.prediction.size
                own[2:, index] = scorer.add(fold.prediction, fold.observed, fold.scaling).means().T
                if retainer:
                    retainer.keep_fold(chunk, batch, index, fold)
            by_fold[:, :, batch.positions] = own
            metrics[:, batch.positions] = list(scorer.scores().values())
            if retainer:
                retainer.keep_distances(batch, scorer.distances)

    for _ in map_tasks(analyse, engine.chunks(regions), n_jobs, "Feature RSA" if progress else None):
        pass
    failed = np.isnan(metrics[0]) | np.isnan(metrics[METRICS.index("mse")])
    diagnostics = estimator.diagnostics(by_fold[0], by_fold[1])
    columns = dict(zip(METRICS, metrics, strict=True))
    columns |= {name: np.where(np.isnan(by_fold[0, 0]), np.nan, values) for name, values in diagnostics.items()}
    folds = {
        "region": np.repeat(regions.ids, len(design.folds)),
        "fold": np.tile([fold.name for fold in design.folds], len(regions)),
        estimator.parameter: by_fold[0].T.ravel(),
        **{name: values.T.ravel() for name, values in zip(MATCHING_METRICS, by_fold[2:], strict=True)},
    }
    return Result(
        scores=region_table(regions.ids, regions.sizes, n_voxels, columns, failed),
        settings=model.settings() | {"feature_standardize": engine.table.standardize},
        notes=design_warnings(engine),
        folds=pd.DataFrame(folds, copy=False),
        predictions=retainer.predictions if retainer else None,
        rdm_vectors=retainer.rdm_vectors if retainer else None,
    )


def design_warnings(engine: Engine) -> list[str]:
    """What can be said before any pattern is read."""
    messages, folds = list(engine.table.warnings), engine.design.folds
    if n_single := sum(len(fold.test) < 2 for fold in folds):
        messages.append(
            f"{n_single:,} of {count(len(folds), 'fold')} test one trial, which has no rival: they add nothing to "
            "pattern_discrimination, pattern_rank_percentile or rdm_correlation."
        )
    if engine.total_pairs < 3:
        messages.append("The folds hold fewer than three pairs of trials, so there is no rdm_correlation.")
    return messages
