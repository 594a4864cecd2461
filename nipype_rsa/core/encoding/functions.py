"""Feature RSA: does a region encode a feature space well enough to predict held-out patterns?"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nipype_rsa.core.design.feature_design import Design, FeatureDesign
from nipype_rsa.core.encoding.feature_rsa import FeatureRSA
from nipype_rsa.core.encoding.schemes import FeatureOrder
from nipype_rsa.core.errors import InputError
from nipype_rsa.core.inference.p_values import with_inference
from nipype_rsa.core.numeric.workers import Workers
from nipype_rsa.core.options.metrics import ALIGNMENT, METRICS
from nipype_rsa.core.options.model import FeatureModel
from nipype_rsa.core.options.steps import AlignmentOptions, PermutationOptions
from nipype_rsa.core.regions.chunks import as_patterns
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.core.results import Result, region_table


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
    scheme : {"auto", "free", "within", "circular", "stretches", "predictions"}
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


def alignment_test(
    patterns: Any,
    design: FeatureDesign,
    regions: Regions | None = None,
    n_draws: int = 1000,
    seed: int = 0,
    *,
    scheme: str = "auto",
    n_jobs: int = 1,
    progress: bool = True,
) -> Result:
    """Test whether trials with similar features have similar patterns. It fits nothing, so its draws are cheap.

    Each run is centred first. Of the design, it uses the features, the stimuli and the runs, and not the folds.

    Parameters
    ----------
    n_draws, seed : int
    scheme : {"auto", "free", "within", "circular", "stretches"}
        Which stimuli may be exchanged. ``result.scheme`` says what ``"auto"`` chose.

    Returns
    -------
    Result
        ``scores`` has ``alignment`` with its ``p_``, ``z_``, ``pfwe_``, ``pfdr_``, ``null_mean_`` and ``null_sd_``, and
        ``null`` holds the draws.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> features = rng.normal(size=(80, 3))
    >>> patterns = features @ rng.normal(size=(3, 20)) + rng.normal(size=(80, 20))
    >>> result = alignment_test(patterns, FeatureDesign(features, blocks=np.arange(80) // 20), n_draws=99)
    >>> print(result.scores["p_alignment"].item())
    0.01
    """
    if not isinstance(design, Design):
        raise InputError("the arguments are patterns, a FeatureDesign and Regions, in that order")
    test, n_draws = (
        PermutationOptions(permutation_scheme=scheme, random_seed=seed),
        AlignmentOptions(n_draws).alignment_draws,
    )
    if not n_draws or scheme == "predictions":
        raise InputError(
            "n_draws must be at least 1" if not n_draws else "the alignment test has no predictions to shuffle"
        )
    patterns, regions = as_patterns(patterns, design.n_rows, regions)
    centred = replace(design.splitter, rows=replace(design.rows, normalization="center"))
    order = FeatureOrder(Design(design.features, centred), design.default_standardize == "scale")
    relabelling = order.relabelling(test.permutation_scheme, test.random_seed)
    relabelling.check()
    alignment = order.alignment_test(relabelling, n_draws)
    found = alignment.run(patterns, regions, Workers(n_jobs, progress))
    scores = region_table(regions.ids, regions.sizes, found.n_voxels, {}, np.isnan(found.observed))
    result = Result(scores, alignment.settings(), design.warnings + alignment.warnings())
    found.add_to(result)
    result.scores = with_inference(result.scores, {ALIGNMENT: found.draws})
    return result.warned()
