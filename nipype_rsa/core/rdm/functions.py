"""Standard and vector RSA: how well model RDMs agree with each region's distances."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from nipype_rsa.core.numeric.workers import Workers
from nipype_rsa.core.options.steps import PermutationOptions
from nipype_rsa.core.rdm.distances import Distances
from nipype_rsa.core.rdm.rdms import RDMs, trial_labels
from nipype_rsa.core.rdm.standard import StandardRSA
from nipype_rsa.core.rdm.stored import compare_stored
from nipype_rsa.core.rdm.vector import VectorRSA
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.core.results import Result


def standard_rsa(
    patterns: Any,
    conditions: Any,
    models: Mapping[str, pd.DataFrame],
    regions: Regions | None = None,
    metric: str = "correlation",
    method: str = "spearman",
    *,
    control: Mapping[str, pd.DataFrame] | None = None,
    blocks: Any = None,
    noise: Any = None,
    exclude_same_block: bool | None = None,
    n_permutations: int = 0,
    seed: int = 0,
    scheme: str = "auto",
    n_jobs: int = 1,
    progress: bool = True,
) -> Result:
    """Compare each region's RDM with model RDMs. ``scores`` has a column for each model.

    Parameters
    ----------
    models : dict of DataFrame
        Square tables of distances, labelled by condition. They may be triangular. Pairs that are NaN are left out.
    control : dict of DataFrame
        More such tables. Each model's score is then its partial correlation given all of them, by spearman or pearson.
        Under regression they are further regressors.
    metric, blocks, noise
        As in `compute_rdms`.
    method : {"spearman", "pearson", "tau-a", "cosine", "whitened-cosine", "whitened-pearson", "regression"}
        Regression fits all models at once, and gives ``beta_`` and ``semipartial_`` of each.
    exclude_same_block : bool
        As in `compute_rdms`, but on by default when there are several blocks: shared noise biases such pairs.
    n_permutations, seed, scheme
        A test by relabelling conditions, with the same columns as `permutation_test` gives.
    """
    labels, runs = trial_labels(conditions, blocks)
    exclude = bool(runs and runs.n_distinct > 1) if exclude_same_block is None else exclude_same_block
    test = PermutationOptions(n_permutations, scheme, random_seed=seed)
    analysis = StandardRSA(Distances(labels, runs, metric, noise, exclude), models, method, test, control=control)
    return analysis.run(patterns, regions, Workers(n_jobs, progress)).warned()


def vector_rsa(
    patterns: Any,
    conditions: Any,
    models: Mapping[str, pd.DataFrame],
    regions: Regions | None = None,
    metric: str = "correlation",
    method: str = "spearman",
    *,
    blocks: Any,
    control: Mapping[str, pd.DataFrame] | None = None,
    n_permutations: int = 0,
    seed: int = 0,
    scheme: str = "auto",
    n_jobs: int = 1,
    progress: bool = True,
) -> Result:
    """For each trial, compare its neural and model distances to the trials of other blocks.

    ``trials`` has each trial's score for each model, and ``scores`` their means. ``metric`` is correlation, cosine
    or euclidean; ``method`` is spearman, pearson, tau-a or cosine. The rest is as in `standard_rsa`.
    """
    test = PermutationOptions(n_permutations, scheme, random_seed=seed)
    analysis = VectorRSA(*trial_labels(conditions, blocks), models, metric, method, test, control=control)
    return analysis.run(patterns, regions, Workers(n_jobs, progress)).warned()


def compare_rdms(
    rdms: RDMs,
    models: Mapping[str, pd.DataFrame],
    method: str = "spearman",
    *,
    control: Mapping[str, pd.DataFrame] | None = None,
    n_permutations: int = 0,
    seed: int = 0,
    scheme: str = "auto",
) -> Result:
    """`standard_rsa` for RDMs that are already computed. Pairs that no region has a distance for are left out."""
    test = PermutationOptions(n_permutations, scheme, random_seed=seed)
    return compare_stored(rdms, models, method, test, control).warned()
