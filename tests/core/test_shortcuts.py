"""Each algebraic shortcut against the slow loop, on shapes that take its different branches.

Each test says which shortcuts the package must take, so that a changed threshold cannot leave one untested.
"""

import numpy as np
import pytest
from scipy.stats import rankdata
from sklearn.model_selection import RepeatedKFold

from nipype_rsa import FeatureDesign, FeatureModel, Regions, feature_rsa, permutation_test
from nipype_rsa.core.encoding import feature_table as features
from nipype_rsa.core.numeric import lanczos
from nipype_rsa.core.numeric.ranks import centred_ranks
from nipype_rsa.core.options.metrics import METRICS
from tests.core import slow
from tests.core.comparing import assert_close, assert_equal
from tests.core.shortcuts import shortcuts_taken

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
#: The shortcut that each model takes on any data.
OWN_SHORTCUT = {
    "ridge-gcv": "ridge gcv",
    "ridge-loo": "ridge loo",
    "ridge-blocked": "spectral errors",
    "glmnet-blocked": "glmnet path",
    "pls-loo": "pls loo",
    "pls-blocked": "pls errors",
    "pls-max": "pls components",
    "pca-loo": "pca loo",
    "pca-blocked": "spectral errors",
    "pca-max": "decomposition",
}
#: The elastic net works on the features themselves.
WITH_BASIS = [name for name in MODELS if name != "glmnet-blocked"]
SHAPES = {
    "tall": {},
    "wide": {"n_trials": 24, "n_features": 60, "n_voxels": 30},
    "few-voxels": {"n_features": 14, "n_voxels": 6},
}


def slow_loop(name, x, f, blocks, **layout):
    with shortcuts_taken() as taken:
        found = slow.feature_rsa(x, f, blocks, *name.split("-"), MODELS[name][1], **layout)
    assert not taken
    return found


def assert_scores(name, row, expected):
    assert_close(row[list(METRICS)], expected, rtol=0, atol=1e-6 if name == "glmnet-blocked" else 1e-8)


def check(name, x, f, blocks, design=None, standardize="scale", **layout):
    """Compare with the slow loop, and return the shortcuts that the package took."""
    options = MODELS[name][0] | {"feature_standardize": standardize, "constant_features": "drop"}
    with shortcuts_taken() as taken:
        result = feature_rsa(x, design or FeatureDesign(f, blocks), FeatureModel(method=name.split("-")[0], **options))
    assert OWN_SHORTCUT[name] in taken
    scores, chosen = slow_loop(name, x, f, blocks, scale=standardize == "scale", **layout)
    assert_close(result.folds.iloc[:, 2], chosen, rtol=1e-12)
    assert_scores(name, result.scores.iloc[0], scores)
    return taken


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", MODELS)
def test_equals_slow_loop(rng, name, shape):
    taken = check(name, *slow.simulate(rng, signal=1, **SHAPES[shape]))
    assert ("ridge loo by gram" in taken) == (name == "ridge-loo" and shape != "few-voxels")
    assert ("glmnet on residuals" in taken) == (name == "glmnet-blocked" and shape == "wide")
    assert not taken.keys() & {"compact basis", "spectral errors by gram", "careful svd", "tied eigenvalues"}


@pytest.mark.parametrize("name", WITH_BASIS)
def test_tall_designs_work_from_sums_over_blocks(rng, name, monkeypatch):
    monkeypatch.setattr(features, "_COMPACT_VALUES", 0)
    x, f, blocks = slow.simulate(rng, signal=1)
    assert "sums over blocks" in check(name, x + blocks[:, None], f + 100 + blocks[:, None] / 3, blocks)


def test_large_parcels_work_from_their_gram_matrices(rng):
    data = slow.simulate(rng, n_trials=160, n_features=70, n_voxels=30, signal=2)
    assert "spectral errors by gram" in check("ridge-blocked", *data)


@pytest.mark.parametrize(
    ("name", "compact"), [*((name, False) for name in MODELS), *((name, True) for name in WITH_BASIS)]
)
def test_holding_out_stimuli(rng, name, compact, monkeypatch):
    monkeypatch.setattr(features, "_COMPACT_VALUES", 0 if compact else 10**9)
    x, f, blocks = slow.simulate(rng, n_trials=64, n_features=12, signal=1)
    stimuli = np.arange(64)
    stimuli[rng.choice(64, 12, replace=False)] = rng.choice(64, 12)
    design = FeatureDesign(f[stimuli], blocks, stimuli, hold_out_stimuli=True)
    assert ("compact basis" in check(name, x, f[stimuli], blocks, design, stimuli=stimuli)) == compact


@pytest.mark.parametrize("name", ["ridge-blocked", "pls-loo"])
def test_splitter_that_tests_trials_twice(rng, name):
    x, f, blocks = slow.simulate(rng, signal=1)
    splitter = RepeatedKFold(n_splits=3, n_repeats=2, random_state=0)
    check(name, x, f, blocks, FeatureDesign(f, blocks, cv=splitter), tests=[test for _, test in splitter.split(f)])


@pytest.mark.parametrize("name", ["ridge-gcv", "ridge-loo", "ridge-blocked", "pls-blocked", "pls-loo"])
@pytest.mark.parametrize("gap", [0, 1e-7, 5e-6, 2e-5, 1e-3])
def test_one_hot_features_with_tied_eigenvalues(rng, name, gap):
    kinds, blocks = np.tile(np.arange(6), 8), np.repeat(np.arange(4), 12)
    f = (np.eye(6) * (1 + gap * np.arange(6)))[kinds]
    x = rng.standard_normal((6, 12))[kinds] + rng.standard_normal((48, 12))
    taken = check(name, x, f, blocks, standardize="center")
    assert ("tied eigenvalues" in taken) == (name == "ridge-blocked" and gap < 1e-5)


@pytest.mark.parametrize("name", ["ridge-blocked", "pls-max", "pls-blocked", "pca-max"])
def test_centred_features_of_very_different_sizes(rng, name):
    x, f, blocks = slow.simulate(rng, signal=1)
    assert "careful svd" in check(name, x, f * [1, 1e4, 2, 0.5, 300], blocks, standardize="center")


@pytest.mark.parametrize("name", ["ridge-gcv", "ridge-blocked", "pls-max"])
def test_nearly_collinear_and_constant_features(rng, name):
    x, f, blocks = slow.simulate(rng, signal=1)
    f = np.column_stack([f, f[:, 0] + 1e-5 * rng.standard_normal(48), f[:, 1], np.ones(48)])
    assert "careful svd" in check(name, x, f, blocks)


def test_gcv_with_thousands_of_features(rng):
    x, f, blocks = slow.simulate(rng, n_trials=24, n_features=3000, signal=2)
    with shortcuts_taken() as taken:
        result = feature_rsa(x, FeatureDesign(f, blocks), FeatureModel(method="ridge"))
    assert taken["ridge gcv"] == len(result.folds) == 4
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
    with shortcuts_taken() as taken:
        together = feature_rsa(x, FeatureDesign(f, blocks), model, Regions.from_masks(masks)).scores
    assert taken.keys() >= {OWN_SHORTCUT[name], "voxels read once"}
    assert ("voxels predicted once" in taken) == (model.method in ("ridge", "pca"))
    for start in (0, 7, 15):
        assert_scores(name, together.loc[start], slow_loop(name, x[:, masks[start]], f, blocks)[0])


def test_draws_within_runs_reuse_the_decompositions(rng):
    """That such draws equal a new analysis is in test_permutation.py."""
    x, f, blocks = slow.simulate(rng)
    model, counts = FeatureModel(method="ridge", lambda_selection="blocked"), {}
    for scheme in ("within", "free"):
        with shortcuts_taken() as taken:
            permutation_test(x, FeatureDesign(f, blocks), model, n_permutations=3, scheme=scheme)
        counts[scheme] = taken["decomposition"]
    # Four folds, and one inner training set for each of the six pairs of blocks.
    assert counts == {"within": 10, "free": 40}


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
    assert lanczos.leading_eigenvector((vectors * values) @ vectors.T, found, space, 1e-11)
    assert_close(found * np.sign(found @ vectors[:, 0]), vectors[:, 0], atol=1e-7)


@pytest.mark.parametrize("n", [1, 2, 30, 5000, 100_000])
def test_ranks(rng, n):
    clustered = np.append(1e-9 * rng.random(n), 2.0)
    for values in (rng.standard_normal(n), rng.integers(0, 3, n) * 1.0, np.ones(n), clustered, rng.random(n) ** 40):
        assert_equal(centred_ranks(values, 0.0), rankdata(values) - (len(values) + 1) / 2)
