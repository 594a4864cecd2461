"""Options, designs, messages and retained results."""

import dataclasses
import tracemalloc

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nilearn.masking import apply_mask
from scipy.spatial.distance import cdist, pdist
from sklearn.model_selection import GroupKFold, LeaveOneOut

from nipype_rsa import AnalysisWarning, FeatureDesign, FeatureModel, InputError, Regions, feature_rsa
from nipype_rsa.core.encoding.estimators.ridge import default_penalties
from nipype_rsa.core.options.metrics import MAIN_METRICS, METRICS
from tests.core import slow
from tests.core.comparing import assert_close, assert_equal, assert_same_scores


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "lasso"}, "one of glmnet, pca, pls, ridge"),
        ({"method": "pls", "lambda_selection": "blocked"}, "option of ridge"),
        ({"method": "ridge", "max_comps": 3}, "option of pca or pls"),
        ({"method": "ridge", "lambda_selection": "fixed"}, "exactly one"),
        ({"method": "ridge", "lambda_one_se": True}, "'loo' or 'blocked'"),
        ({"method": "ridge", "lambda_objective": "pattern_discrimination"}, "needs lambda_selection='blocked'"),
        ({"method": "ridge", "lambdas": [1, -1]}, "at least 0"),
        ({"method": "ridge", "lambdas": []}, "empty"),
        ({"method": "glmnet", "lambdas": [1, 2]}, "cv_glmnet"),
        ({"method": "glmnet", "alpha": 2}, "at most 1"),
        ({"ncomp_selection": "max", "ncomp_one_se": True}, "'loo' or 'blocked'"),
        ({"pve_threshold": 0.5}, "ncomp_selection='pve'"),
        ({"max_comps": 2.5}, "whole number"),
    ],
)
def test_invalid_options_are_refused_with_the_choices(options, message):
    with pytest.raises(InputError, match=message):
        FeatureModel(**options)


def test_model_is_immutable():
    with pytest.raises(dataclasses.FrozenInstanceError):
        FeatureModel().method = "ridge"


@pytest.mark.parametrize("method", ["pls", "pca", "ridge", "glmnet"])
def test_study_model_is_tuned_by_block_when_it_can_be(method):
    assert FeatureModel.for_study({"method": method}).tuning().selector == "blocked"
    assert (
        FeatureModel.for_study({"method": method}, False).tuning().selector
        == FeatureModel(method=method).tuning().selector
    )


@pytest.mark.parametrize(
    ("given", "one_se"),
    [
        ({}, False),
        ({"lambda_selection": "blocked"}, False),
        ({"lambda_one_se": True}, True),
        ({"lambda_selection": "loo"}, True),
        ({"method": "pls"}, True),
    ],
)
def test_a_study_tunes_ridge_by_block_without_the_one_se_rule(given, one_se):
    assert FeatureModel.for_study(given).tuning().one_se == one_se


def test_default_grid():
    assert_close(default_penalties(100), np.logspace(-6, 2, 49))
    assert_close(default_penalties(1200), np.logspace(-6, 3, 55))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"features": np.full((12, 2), np.nan)}, "24 NaN or infinite values"),
        ({"blocks": np.zeros(12)}, "at least two blocks"),
        ({"blocks": np.arange(5)}, "one label for each of 12"),
        ({"blocks": [None, *range(11)]}, "missing labels"),
        ({"hold_out_stimuli": True}, "needs stimuli"),
        ({"stimuli": np.arange(12) % 4, "hold_out_stimuli": True}, "0 training trials once its held-out stimuli"),
        ({"cv": [(np.arange(8), np.arange(6, 12))]}, "none that it trains on"),
        ({"features": np.broadcast_to(0.0, (12, 10**8))}, "too many features"),
    ],
)
def test_bad_designs(rng, change, message):
    with pytest.raises(InputError, match=message):
        FeatureDesign(**{"features": rng.random((12, 2)), "blocks": np.arange(12) // 4} | change)


def test_bad_analyses(rng):
    x, f, blocks = slow.simulate(rng)
    design, blocked = FeatureDesign(f, blocks), FeatureModel(ncomp_selection="blocked")
    with pytest.raises(InputError, match="Transpose"):
        feature_rsa(x.T, design)
    with pytest.raises(InputError, match="over 3 columns"):
        feature_rsa(x, design, None, Regions.from_labels([1, 1, 1]))
    with pytest.raises(InputError, match="at least two training blocks"):
        feature_rsa(x, FeatureDesign(f, blocks // 2), blocked)
    with pytest.raises(InputError, match="two trials in every block"):
        feature_rsa(
            x,
            FeatureDesign(f, [9, *blocks[1:]]),
            dataclasses.replace(blocked, ncomp_objective="pattern_discrimination"),
        )


def test_constant_features(rng):
    x, f, blocks = slow.simulate(rng)
    dead = pd.DataFrame(f).assign(dead=1e9, rounding=0.3 + 1e-16 * rng.random(48))
    with pytest.raises(InputError, match="2 features are constant; the worst is dead"):
        feature_rsa(x, FeatureDesign(dead, blocks))
    with pytest.raises(InputError, match="constant in fold 1's training set"):
        feature_rsa(x, FeatureDesign(np.column_stack([f, blocks == 1]), blocks))
    for options in ({"constant_features": "drop"}, {"feature_standardize": "center"}):
        with pytest.warns(AnalysisWarning, match="Dropped 2 constant features of 7"):
            result = feature_rsa(x, FeatureDesign(dead, blocks), FeatureModel(**options))
        assert_same_scores(
            result.scores, feature_rsa(x, FeatureDesign(f, blocks), FeatureModel(**options)).scores, 1e-10
        )


@pytest.mark.parametrize("method", ["pls", "pca", "ridge", "glmnet"])
def test_a_fold_whose_training_features_are_all_constant(rng, method):
    x, _, blocks = slow.simulate(rng)
    f = np.where(blocks == 1, rng.random(48), 0)
    result = feature_rsa(x, FeatureDesign(f, blocks), FeatureModel.for_study({"method": method}))
    assert np.isnan(result.folds["pattern_correlation"][1])
    assert np.isfinite(result.scores["mse"].item())


@pytest.mark.parametrize("method", ["pls", "pca"])
def test_rank_does_not_depend_on_units(rng, method):
    x, f, blocks = slow.simulate(rng)
    f = np.column_stack([f, f[:, 0] + f[:, 1]]) * [1e-5, 1, 1e5, 1, 1, 3]
    model = FeatureModel(method=method, ncomp_selection="max", feature_standardize="center")
    assert feature_rsa(x, FeatureDesign(f, blocks), model).scores["ncomp"].item() == 5


def test_design_warnings(rng):
    x, f, blocks = slow.simulate(rng, signal=0)
    scores = np.linalg.svd(f - f.mean(axis=0), full_matrices=False)[0] * [5, 4, 3, 2, 1]
    with pytest.warns(AnalysisWarning, match="flat spectrum"):
        feature_rsa(x, FeatureDesign(scores, blocks), FeatureModel(method="pca"))
    with pytest.warns(AnalysisWarning, match="largest penalty"):
        feature_rsa(x, FeatureDesign(f, blocks), FeatureModel(method="ridge", lambdas=[1e-3, 1e-2]))
    with pytest.warns(AnalysisWarning, match="no rival"):
        table = feature_rsa(x, FeatureDesign(f, blocks, cv=LeaveOneOut()), FeatureModel(method="ridge")).scores
    assert table[list(MAIN_METRICS)].isna().iloc[0].tolist() == [False, True, True, True]


def test_group_splitter_gets_the_blocks(rng):
    _, f, blocks = slow.simulate(rng)
    assert [len(set(blocks[fold.test])) for fold in FeatureDesign(f, blocks, cv=GroupKFold(2)).folds] == [2, 2]


def test_similarity(rng):
    f, blocks, names = rng.standard_normal((8, 3)), np.arange(16) // 4, list("abcdefgh")
    table, stimuli = pd.DataFrame(f @ f.T, names, names), names * 2
    features = FeatureDesign.from_similarity(table.iloc[::-1], blocks, k=3, stimuli=stimuli).features
    assert_close(features @ features.T, table.loc[stimuli, stimuli], atol=1e-12)
    with pytest.raises(InputError, match="distance matrix"):
        FeatureDesign.from_similarity(cdist(f, f), blocks[::2])
    with pytest.raises(InputError, match="not symmetric"):
        FeatureDesign.from_similarity(rng.random((8, 8)), blocks[::2])
    with pytest.raises(InputError, match="lacks these stimuli: z"):
        FeatureDesign.from_similarity(table, blocks, stimuli=["z", *stimuli[1:]])


def test_retained_results_reproduce_the_scores(rng):
    x, f, blocks = slow.simulate(rng)
    blocks, labels = rng.permutation(blocks), np.arange(12) % 2 + 1
    model = FeatureModel(method="ridge", return_predictions=True, return_rdm_vectors=True)
    result = feature_rsa(x, FeatureDesign(f, blocks), model, Regions.from_labels(labels))
    predicted, observed, baseline, voxels = result.predictions[2]
    assert_equal(observed, x[:, voxels])
    assert_equal(result.predictions.folds, blocks)
    by_fold = [[(side - baseline)[blocks == block] for block in range(4)] for side in (predicted, observed)]
    assert_close(slow.metrics(*by_fold), result.scores.loc[2, list(METRICS)].astype(float), atol=1e-10)
    expected = np.where(pdist(blocks[:, None]) == 0, pdist(predicted - baseline, "correlation"), np.nan)
    assert_close(result.rdm_vectors.predicted[1], expected, atol=1e-10, n_undefined=6 * 12 * 12)


def test_retaining_too_much_is_refused_before_allocation(rng):
    _, f, blocks = slow.simulate(rng)
    tracemalloc.start()
    with pytest.raises(InputError, match="max_retained_mb=100"):
        model = FeatureModel(return_predictions=True, max_retained_mb=100)
        feature_rsa(np.broadcast_to(0.0, (48, 10**6)), FeatureDesign(f, blocks), model)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e7


def test_raw_scores_keep_their_precision_on_a_large_baseline(rng):
    x, f, blocks = slow.simulate(rng)
    model, design = FeatureModel(method="ridge", score_on="raw"), FeatureDesign(f, blocks)
    assert_same_scores(*(feature_rsa(x + shift, design, model).scores for shift in (0, 1e6)), atol=1e-6)


def test_spheres_hold_mask_voxels_by_distance_in_mm(rng):
    affine = np.array([[-2, 0.3, 0, 9], [0, 3, 0, 0], [0, 0, 4.5, 0], [0, 0, 0, 1]])
    mask = nib.Nifti1Image((rng.random((7, 6, 5)) > 0.3).astype(np.uint8), affine)
    world = nib.affines.apply_affine(affine, np.moveaxis(np.indices(mask.shape), 0, -1))
    coordinates = apply_mask(nib.Nifti1Image(world, affine), mask, dtype=np.float64).T
    spheres = Regions.searchlight(mask, radius=6)
    assert [s.tolist() for s in spheres] == [
        np.flatnonzero(d <= 6 + 1e-9).tolist() for d in cdist(coordinates, coordinates)
    ]
    assert sorted(np.concatenate([spheres.part(k, 3).ids for k in range(3)])) == list(range(len(spheres)))
    with pytest.raises(InputError, match="only its centre"):
        Regions.searchlight(mask, radius=1)
    with pytest.raises(InputError, match="too many voxels"):
        Regions.searchlight(mask, radius=6000)
