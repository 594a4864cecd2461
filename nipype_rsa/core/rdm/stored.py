"""Standard RSA of RDMs that were computed before."""

import numpy as np
import pandas as pd

from nipype_rsa.core.inference.p_values import empty_null, with_inference
from nipype_rsa.core.labels import Labels
from nipype_rsa.core.options.steps import PermutationOptions
from nipype_rsa.core.rdm.comparison import Comparison, Entries
from nipype_rsa.core.rdm.distances import BATCH_VALUES
from nipype_rsa.core.rdm.model_set import ModelSet, Tables
from nipype_rsa.core.rdm.rdms import RDMs
from nipype_rsa.core.regions.chunks import MIN_VOXELS
from nipype_rsa.core.results import Result


def compare_stored(
    rdms: RDMs, tables: Tables, method: str, test: PermutationOptions, control: Tables | None = None
) -> Result:
    """`compare_rdms`, with its options in one piece."""
    comparison = Comparison(method, Entries.where(~np.isnan(rdms.vectors).all(axis=0)))
    models = ModelSet(tables, *_trials(rdms), comparison, test, rdms.metric, control=control)
    n_regions = len(rdms.regions)
    draws, scores = range(test.n_permutations), np.empty((n_regions, len(models.columns)))
    null = empty_null(models.tested, n_regions, len(draws))
    influence = models.empty_influence(n_regions)
    for positions in np.array_split(np.arange(n_regions), min(n_regions, 1 + rdms.vectors.size // BATCH_VALUES)):
        neural = models.prepare(rdms.vectors[positions])
        scores[positions] = models.scores(neural)
        models.fill_influence(influence, positions, neural)
        models.fill_null(null, draws, positions, neural)
    settings = {"rdm_metric": rdms.metric} | rdms.settings | models.settings()
    result = Result(_table(rdms, models, scores), settings, models.warnings(), influence=influence)
    if draws:
        result.settings |= models.draw_settings()
        result.notes += models.draw_warnings()
        result.scores, result.null = with_inference(result.scores, null), null
    return result


def _trials(rdms: RDMs) -> tuple[Labels, Labels | None]:
    """Each trial's condition and block. If those are not known, each condition is one trial."""
    codes = np.arange(len(rdms.conditions)) if rdms.trial_conditions is None else rdms.trial_conditions
    blocks = None if rdms.trial_blocks is None else Labels(np.unique(rdms.trial_blocks), rdms.trial_blocks)
    return Labels(rdms.conditions, codes), blocks


def _table(rdms: RDMs, models: ModelSet, scores: np.ndarray) -> pd.DataFrame:
    if rdms.n_voxels is None or rdms.n_dropped_voxels is None:
        enough = np.full(len(scores), MIN_VOXELS)
        return models.table(rdms.regions, enough, enough, scores).assign(n_voxels=np.nan)
    return models.table(rdms.regions, rdms.n_voxels + rdms.n_dropped_voxels, rdms.n_voxels, scores)
