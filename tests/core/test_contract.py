"""What holds for every estimator and selector.

- Nothing fitted for a fold depends on that fold's test patterns.
- Row order, voxel order and feature units (under "scale") change no score.
- A region scores the same alone as among others, however the work is cut up.
- Patterns that are a linear function of the features are predicted exactly by a model that can hold it.
- Unusable voxels are dropped and counted, and a region that fails does not stop the others.
"""

from functools import partial

import nibabel as nib
import numpy as np
import pytest

from nipype_rsa import FeatureDesign, FeatureModel, Regions, feature_rsa
from nipype_rsa.core.encoding import engine
from nipype_rsa.core.encoding.estimators import ESTIMATORS
from nipype_rsa.core.encoding.estimators.base import Fit
from nipype_rsa.core.encoding.training import ChunkData, Training
from nipype_rsa.core.options.metrics import METRICS
from tests.core.comparing import assert_close, assert_equal, assert_same_scores
from tests.core.slow import simulate

OPTIONS = [
    *({"method": m, "ncomp_selection": s} for m in ("pls", "pca") for s in ("loo", "blocked", "pve", "max")),
    {"method": "pls", "ncomp_selection": "blocked", "ncomp_objective": "pattern_discrimination"},
    *({"method": "ridge", "lambda_selection": s} for s in ("gcv", "loo", "blocked")),
    {"method": "ridge", "lambda_selection": "fixed", "lambdas": 0.1},
    {"method": "ridge", "lambda_selection": "blocked", "lambda_objective": "pattern_rank_percentile"},
    {"method": "glmnet"},
    {"method": "glmnet", "cv_glmnet": True},
]
# Ridge and PCA are solved directly, so only rounding may differ. The others iterate, and stop sooner when tuning.
TOLERANCES = {"ridge": 1e-12, "pca": 1e-12, "pls": 1e-10, "glmnet": 1e-9}
TUNING_TOLERANCES = {"ridge": 1e-12, "pca": 1e-12, "pls": 1e-7, "glmnet": 1e-4}


@pytest.fixture(params=OPTIONS, ids=lambda options: "-".join(map(str, options.values())))
def model(request):
    return FeatureModel(return_predictions=True, **request.param)


@pytest.fixture
def data(rng):
    return simulate(rng, signal=1)


def scores(x, f, blocks, model, regions=None, **options):
    return feature_rsa(x, FeatureDesign(f, blocks), model, regions, **options).scores


@pytest.fixture
def assert_same(model):
    return partial(assert_same_scores, atol=TOLERANCES[model.method])


def test_test_patterns_change_nothing_fitted(rng, data, model):
    x, f, blocks = data
    changed = x.copy()
    changed[blocks == 2] = 1e6 * rng.standard_normal(changed[blocks == 2].shape)
    before, after = (feature_rsa(patterns, FeatureDesign(f, blocks), model) for patterns in (x, changed))
    assert before.folds.iloc[2, 2] == after.folds.iloc[2, 2]
    assert_equal(*(r.predictions[1].predicted[blocks == 2] for r in (before, after)))
    # The other folds do train on those patterns.
    assert not np.allclose(*(r.predictions[1].predicted[blocks == 0] for r in (before, after)))


def test_row_order(rng, data, model, assert_same):
    order = rng.permutation(48)
    assert_same(scores(*data, model), scores(*(array[order] for array in data), model))


def test_row_order_with_repeated_stimuli(rng, data, model, assert_same):
    x, f, blocks = data
    shown, order = rng.integers(0, 9, 48), rng.permutation(48)
    data = x[shown] + rng.standard_normal(x.shape), f[shown], blocks
    assert_same(scores(*data, model), scores(*(array[order] for array in data), model))


def test_voxel_order(rng, data, model, assert_same):
    x, f, blocks = data
    assert_same(scores(*data, model), scores(x[:, rng.permutation(12)], f, blocks, model))


def test_feature_units(data, model, assert_same):
    x, f, blocks = data
    assert_same(scores(*data, model), scores(x, (f + 3) * [1e-8, 1, 1e9, -2, 1e-20], blocks, model))


def test_alone_as_among_others(rng, model, assert_same):
    x, f, blocks = simulate(rng, n_voxels=30, signal=1)
    labels = rng.permutation(np.repeat([0, 7, 3, 1002], [4, 6, 8, 12]))
    together = scores(x, f, blocks, model, Regions.from_labels(labels))
    assert list(together.index) == [3, 7, 1002]
    for label in together.index:
        assert_same(together.loc[[label]], scores(x[:, labels == label], f, blocks, model))


def test_sphere_as_atlas_region_however_the_work_is_cut(rng, model, assert_same, monkeypatch):
    x, f, blocks = simulate(rng, n_voxels=36, signal=1)
    spheres = Regions.searchlight(nib.Nifti1Image(np.ones((4, 3, 3), np.uint8), np.diag([2, 2, 2, 1.0])), 3)
    whole = scores(x, f, blocks, model, spheres)
    labels = np.isin(np.arange(36), list(spheres)[13])
    assert_same(whole.loc[[13]], scores(x, f, blocks, model, Regions.from_labels(labels)))
    monkeypatch.setattr(engine, "CHUNK_ENTRIES", 100)
    monkeypatch.setattr(engine, "BATCH_VALUES", 600)
    fitter = engine.Engine(FeatureDesign(f, blocks), model)
    chunks = fitter.chunks(spheres)
    assert len(chunks) > 1
    assert len(list(fitter.batches(fitter.load(x, spheres, chunks[0]), fitter.table.observed))) > 1
    assert_same(whole, scores(x, f, blocks, model, spheres, n_jobs=2))


def test_unusable_voxels_and_regions(rng, model, assert_same):
    x, f, blocks = simulate(rng, n_voxels=14, signal=1)
    x[3, 0], x[40, 1], x[:, 2], x[blocks != 1, 3], x[:, 13] = np.nan, np.inf, 7.0, 0.1, 0.0
    result = feature_rsa(x, FeatureDesign(f, blocks), model, Regions.from_labels(np.repeat([1, 2], [11, 3]), [1, 2, 5]))
    table = result.scores
    assert table["n_voxels"].tolist() == [7, 2, 0]
    assert table["n_dropped_voxels"].tolist() == [4, 1, 0]
    assert table["status"].tolist() == ["ok", "fewer than 3 usable voxels", "fewer than 3 usable voxels"]
    assert table.iloc[1:, 2:-1].isna().all(axis=None)
    assert_same(table.iloc[:1, :-1], scores(x[:, 4:11], f, blocks, model).iloc[:, :-1])
    assert result.predictions[1].voxels.tolist() == list(range(4, 11))
    assert any("Dropped voxels" in message for message in result.warnings)


@pytest.mark.parametrize("method", ESTIMATORS)
def test_each_shortcut_to_the_errors_equals_predicting(data, method):
    x, f, blocks = data
    fitter = engine.Engine(FeatureDesign(f, blocks), FeatureModel.for_study({"method": method}))
    regions, (_, train, test) = Regions.from_labels(np.repeat([1, 2], 6)), fitter.design.folds[0]
    training = Training(ChunkData(x.T.copy(), fitter.table.observed), train)
    path, candidates = fitter.estimator.fit(training, regions), fitter.estimator.candidates(training, regions)
    candidates = fitter.estimator.supported(training, candidates)
    assert type(path).squared_errors is not Fit.squared_errors
    shortcut = path.squared_errors(test, candidates)
    # A fit of its own, as PLS keeps the rough components that it found for tuning.
    predicted = Fit.squared_errors(fitter.estimator.fit(training, regions), test, candidates)
    assert_close(shortcut, predicted, rtol=TUNING_TOLERANCES[method])


@pytest.mark.parametrize(
    "options",
    [
        {"method": "pls", "ncomp_selection": "max"},
        {"method": "pca", "ncomp_selection": "max"},
        {"method": "ridge", "lambda_selection": "fixed", "lambdas": 0},
        {"method": "glmnet", "lambdas": 0},
    ],
    ids=lambda options: options["method"],
)
def test_patterns_without_noise_are_predicted_exactly(rng, data, options):
    _, f, blocks = data
    x = f @ rng.standard_normal((5, 12)) + rng.normal(0, 3, 12)
    result = feature_rsa(x, FeatureDesign(f, blocks), FeatureModel(return_predictions=True, **options))
    assert_close(result.predictions[1].predicted, x, rtol=0, atol=10 * TOLERANCES[options["method"]])
    perfect = {name: 0 if name == "mse" else 1 for name in METRICS if name != "pattern_discrimination"}
    assert_close(result.scores[list(perfect)].iloc[0], list(perfect.values()), rtol=0, atol=1e-9)
