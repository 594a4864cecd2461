"""Feature RSA: does a region encode a feature space well enough to predict held-out patterns?"""

from collections.abc import Sequence
from typing import Any

from nipype_rsa.core.design.feature_design import FeatureDesign
from nipype_rsa.core.encoding.feature_rsa import FeatureRSA
from nipype_rsa.core.errors import InputError
from nipype_rsa.core.numeric.workers import Workers
from nipype_rsa.core.options.metrics import METRICS
from nipype_rsa.core.options.model import FeatureModel
from nipype_rsa.core.options.steps import PermutationOptions
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.core.results import Result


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
    analysis = FeatureRSA(design, model or FeatureModel(), PermutationOptions())
    return analysis.run(patterns, regions, Workers(n_jobs, progress)).warned()


def permutation_test(
    patterns: Any,
    design: FeatureDesign,
    model: FeatureModel | None = None,
    regions: Regions | None = None,
    n_permutations: int = 1000,
    seed: int = 0,
    *,
    scheme: str = "auto",
    metrics: Sequence[str] = tuple(METRICS),
    n_jobs: int = 1,
    progress: bool = True,
) -> Result:
    """`feature_rsa`, tested against draws that give the features to other stimuli and repeat all fitting and tuning.

    Parameters
    ----------
    n_permutations, seed : int
    scheme : {"auto", "free", "within", "circular", "predictions"}
        Which stimuli may be exchanged. ``result.scheme`` says what ``"auto"`` chose.
    metrics : list of str
        The metrics to test. Fewer are faster, and ``pattern_discrimination`` alone is the fastest.

    Returns
    -------
    Result
        ``scores`` gains ``p_``, ``z_``, ``pfwe_``, ``pfdr_``, ``null_mean_`` and ``null_sd_`` of each tested metric,
        and ``null`` holds the draws.
    """
    test = PermutationOptions(n_permutations, scheme, metrics, seed)
    if not test.n_permutations:
        raise InputError("n_permutations must be at least 1")
    return FeatureRSA(design, model or FeatureModel(), test).run(patterns, regions, Workers(n_jobs, progress)).warned()
