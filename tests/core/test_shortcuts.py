"""Each algebraic shortcut against the slow loop, on shapes that take its different branches."""

import numpy as np
import pytest
from scipy.stats import rankdata
from sklearn.model_selection import RepeatedKFold

from nipype_rsa import FeatureDesign, FeatureModel, Regions, feature_rsa
from nipype_rsa.core.encoding import feature_table as features
from nipype_rsa.core.numeric import lanczos
from nipype_rsa.core.numeric.ranks import centred_ranks
from nipype_rsa.core.options.metrics import METRICS
from tests.core import slow

PENALTIES = slow.RIDGE_GRID[::4]
MODELS = {
    "ridge-gcv": ({"lambda_selection": "gcv", "lambdas": PENALTIES}, PENALTIES),
    "ridge-loo": ({"lambda_selection": "loo", "lambdas": PENALTIES}, PENALTIES),
    "ridge-blocked": ({"lambda_selection": "blocked", "lambdas": PENALTIES}, PENALTIES),
    "glmnet-blocked": ({"cv_glmnet": True, "lambdas": [0.5, 0.2, 0.05]}, [0.5, 0.2, 0.05]),
    **{
        f"{method}-{selector}": ({"ncomp_selection": selector, "max_comps": 4}, [1, 2, 3, 4])
        for method in ("pls", "pca")
        for selector in ("loo", "blocked", "max")
    },
}
SHAPES = {
    "tall": {},
    "wide": {"n_trials": 24, "n_features": 60, "n_voxels": 30},
    "few-voxels": {"n_features": 14, "n_voxels": 6},
}


def check(name, x, f, blocks, design=None, standardize="scale", **layout):
    method, selector = name.split("-")
    options, candidates = MODELS[name]
    model = FeatureModel(method=method, feature_standardize=standardize, constant_features="drop", **options)
    result = feature_rsa(x, design or FeatureDesign(f, blocks), model)
    scores, chosen = slow.feature_rsa(
        x, f, blocks, method, selector, candidates, scale=standardize == "scale", **layout
    )
    np.testing.assert_allclose(result.folds.iloc[:, 2], chosen, rtol=1e-12)
    np.testing.assert_allclose(result.scores[list(METRICS)].iloc[0], scores, atol=1e-6 if method == "glmnet" else 1e-8)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", MODELS)
def test_equals_slow_loop(rng, name, shape):
    check(name, *slow.simulate(rng, signal=1, **SHAPES[shape]))


@pytest.mark.parametrize("name", MODELS)
def test_tall_designs_work_from_sums_over_blocks(rng, name, monkeypatch):
    monkeypatch.setattr(features, "_COMPACT_VALUES", 0)
    x, f, blocks = slow.simulate(rng, signal=1)
    assert features.FeatureTable(FeatureDesign(f, blocks), FeatureModel()).cells.n_distinct == 4
    check(name, x + blocks[:, None], f + 100 + blocks[:, None] / 3, blocks)


def test_large_parcels_work_from_their_gram_matrices(rng):
    check("ridge-blocked", *slow.simulate(rng, n_trials=160, n_features=70, n_voxels=30, signal=2))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("compact_from", [0, 10**9])
def test_holding_out_stimuli(rng, name, compact_from, monkeypatch):
    monkeypatch.setattr(features, "_COMPACT_VALUES", compact_from)
    x, f, blocks = slow.simulate(rng, n_trials=64, n_features=12, signal=1)
    stimuli = np.arange(64)
    stimuli[rng.choice(64, 12, replace=False)] = rng.choice(64, 12)
    design = FeatureDesign(f[stimuli], blocks, stimuli, hold_out_stimuli=True)
    check(name, x, f[stimuli], blocks, design, stimuli=stimuli)


@pytest.mark.parametrize("name", ["ridge-blocked", "pls-loo"])
def test_splitter_that_tests_trials_twice(rng, name):
    x, f, blocks = slow.simulate(rng, signal=1)
    splitter = RepeatedKFold(n_splits=3, n_repeats=2, random_state=0)
    check(name, x, f, blocks, FeatureDesign(f, blocks, cv=splitter), tests=[test for _, test in splitter.split(f)])


@pytest.mark.parametrize("name", ["ridge-gcv", "ridge-loo", "ridge-blocked", "pls-blocked", "pls-loo"])
@pytest.mark.parametrize("gap", [0, 1e-7, 1e-5, 1e-3])
def test_one_hot_features_with_tied_eigenvalues(rng, name, gap):
    kinds, blocks = np.tile(np.arange(6), 8), np.repeat(np.arange(4), 12)
    f = (np.eye(6) * (1 + gap * np.arange(6)))[kinds]
    x = rng.standard_normal((6, 12))[kinds] + rng.standard_normal((48, 12))
    check(name, x, f, blocks, standardize="center")


@pytest.mark.parametrize("name", ["ridge-blocked", "pls-max", "pls-blocked", "pca-max"])
def test_centred_features_of_very_different_sizes(rng, name):
    x, f, blocks = slow.simulate(rng, signal=1)
    check(name, x, f * [1, 1e4, 2, 0.5, 300], blocks, standardize="center")


@pytest.mark.parametrize("name", ["ridge-gcv", "ridge-blocked", "pls-max"])
def test_nearly_collinear_and_constant_features(rng, name):
    x, f, blocks = slow.simulate(rng, signal=1)
    check(name, x, np.column_stack([f, f[:, 0] + 1e-5 * rng.standard_normal(48), f[:, 1], np.ones(48)]), blocks)


def test_gcv_with_thousands_of_features(rng):
    x, f, blocks = slow.simulate(rng, n_trials=24, n_features=3000, signal=2)
    result = feature_rsa(x, FeatureDesign(f, blocks), FeatureModel(method="ridge"))
    grid = 10.0 ** (np.arange(20, -37, -1) / 6)
    for fold, chosen in enumerate(result.folds["lambda"]):
        train = np.flatnonzero(blocks != fold)
        u, d, _ = np.linalg.svd(slow.z_score(f, train)[train], full_matrices=False)
        power, shrunk = ((u.T @ slow.z_score(x, train)[train]) ** 2).mean(axis=1), 1 / (1 + d**2 / (18 * grid[:, None]))
        losses = (shrunk**2 * power)[:, :17].sum(axis=1) / 18 / (shrunk[:, :17].sum(axis=1) / 18) ** 2
        assert chosen == pytest.approx(grid[slow.choose([losses], one_se=False)])


@pytest.mark.parametrize("name", MODELS)
def test_overlapping_regions_share_work(rng, name):
    x, f, blocks = slow.simulate(rng, n_voxels=16, signal=0.7)
    masks = {start: (np.arange(16) - start) % 16 < 6 + start % 3 for start in range(16)}
    model = FeatureModel(method=name.split("-")[0], **MODELS[name][0])
    together = feature_rsa(x, FeatureDesign(f, blocks), model, Regions.from_masks(masks)).scores
    for start in (0, 7, 15):
        expected, _ = slow.feature_rsa(x[:, masks[start]], f, blocks, *name.split("-"), MODELS[name][1])
        np.testing.assert_allclose(together.loc[start, list(METRICS)].astype(float), expected, atol=1e-6)


@pytest.mark.parametrize("n", [1, 2, 3, 17, 50, 300])
@pytest.mark.parametrize("spectrum", ["flat", "steep", "close", "rank-one"])
def test_lanczos(rng, n, spectrum):
    values = {
        "flat": 2 - np.arange(n) / n,
        "steep": 0.01 ** np.arange(n, dtype=float),
        "close": np.append(1 + 1e-4, rng.random(n - 1) ** 0.2),
        "rank-one": np.eye(n)[0] * 1e12,
    }[spectrum]
    vectors = np.linalg.qr(rng.standard_normal((n, n)))[0]
    found, space = np.empty(n), np.empty((min(n, lanczos.MAX_STEPS) + 4, max(n, lanczos.MAX_STEPS)))
    lanczos.leading_eigenvector((vectors * values) @ vectors.T, found, space, 1e-11)
    np.testing.assert_allclose(found * np.sign(found @ vectors[:, 0]), vectors[:, 0], atol=1e-7)


@pytest.mark.parametrize("n", [1, 2, 30, 5000, 100_000])
def test_ranks(rng, n):
    clustered = np.append(1e-9 * rng.random(n), 2.0)
    for values in (rng.standard_normal(n), rng.integers(0, 3, n) * 1.0, np.ones(n), clustered, rng.random(n) ** 40):
        np.testing.assert_array_equal(centred_ranks(values, 0.0), rankdata(values) - (len(values) + 1) / 2)
