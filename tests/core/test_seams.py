"""What new estimators and outputs build on: the basis, the collectors, each estimator's options, and convergence."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.preprocessing import StandardScaler

from nipype_rsa import AnalysisWarning, FeatureDesign, FeatureModel, InputError, Regions, analyze, feature_rsa
from nipype_rsa.core.encoding import engine
from nipype_rsa.core.encoding.basis import decompose
from nipype_rsa.core.encoding.collectors import Collector
from nipype_rsa.core.encoding.estimators import glmnet
from nipype_rsa.core.encoding.feature_rsa import FeatureRSA
from nipype_rsa.core.numeric.workers import Workers
from nipype_rsa.core.options.estimators import METHOD_OPTIONS
from nipype_rsa.core.options.steps import PermutationOptions
from tests.core import slow
from tests.core.comparing import assert_close, assert_equal

NOT_CONVERGED = "a fit did not converge"
#: For each option of an estimator, a value that is not its default, and the methods that take it.
OWN_OPTIONS = {
    "max_comps": (3, ["pca", "pls"]),
    "ncomp_selection": ("max", ["pca", "pls"]),
    "ncomp_objective": ("pattern_discrimination", ["pca", "pls"]),
    "ncomp_one_se": (False, ["pca", "pls"]),
    "pve_threshold": (0.5, ["pca", "pls"]),
    "lambdas": ([0.1], ["glmnet", "ridge"]),
    "lambda_selection": ("loo", ["ridge"]),
    "lambda_objective": ("pattern_discrimination", ["ridge"]),
    "lambda_one_se": (False, ["ridge"]),
    "alpha": (0.9, ["glmnet"]),
    "cv_glmnet": (True, ["glmnet"]),
}


def analyze_trials(x, f, blocks, **options):
    trials = pd.DataFrame({"stimulus": np.arange(len(x)), "run": blocks})
    return analyze(x, trials, pd.DataFrame(f).rename_axis("stimulus"), **options)


@pytest.mark.parametrize("scale", [True, False], ids=["scale", "center"])
@pytest.mark.parametrize(
    ("n_features", "compact", "redundant"),
    [(6, False, False), (6, True, False), (6, False, True), (6, True, True), (50, False, False), (50, False, True)],
)
def test_a_basis_transforms_new_rows_and_gives_weights(rng, n_features, compact, redundant, scale):
    # The table has 40 rows, of which 30 are trained on. The last five rows are in neither.
    f = rng.standard_normal((45, n_features)) * rng.uniform(0.2, 5, n_features) + rng.normal(0, 10, n_features)
    if redundant:
        f[:, 0], f[:, 1] = 7.0, 2 * f[:, 2] - f[:, 3]
    train, y = np.sort(rng.permutation(40)[:30]), rng.standard_normal((30, 4))
    basis = decompose(f[:40].T.copy(), train, scale, compact)
    assert (basis.coordinates is None) == compact

    scaler = StandardScaler(with_std=scale).fit(f[train])
    units = scaler.scale_ * np.sqrt(30 / 29) if scale else np.ones(n_features)
    z = (f - scaler.mean_) / units
    rank = np.linalg.matrix_rank(z[train], tol=1e-8)
    components = PCA(rank, svd_solver="full").fit(z[train])
    expected, found = components.transform(z) / components.singular_values_, basis.transform(f)
    assert_close(basis.singular, components.singular_values_, rtol=1e-10)
    assert_close(found * np.sign((found * expected).sum(axis=0)), expected, atol=1e-9)

    shrinkage = basis.singular**2 / (basis.singular**2 + 3.0)
    weights = basis.weights(shrinkage[:, None] * (found[train].T @ y))
    ridge = Ridge(3.0).fit(z[train], y)
    assert_close(weights, ridge.coef_.T / units[:, None], atol=1e-10)
    assert_close((f[40:] - scaler.mean_) @ weights + y.mean(axis=0), ridge.predict(z[40:]), atol=1e-10)


@pytest.mark.parametrize("compact", [False, True])
def test_a_truncated_basis_gives_the_weights_of_principal_component_regression(rng, compact):
    y, f, _ = slow.simulate(rng)
    basis, components = decompose(f.T.copy(), np.arange(48), False, compact, most=2), PCA(2).fit(f)
    expected = LinearRegression().fit(components.transform(f), y).coef_ @ components.components_
    assert_close(basis.weights(basis.transform(f).T @ y), expected.T, atol=1e-12)


class RidgeWeights(Collector):
    """Each fold's weights, from centred features to z-scored voxels."""

    def __init__(self):
        self.weights, self.folds_seen, self.folds_at_end = {}, Counter(), []

    def add_fold(self, batch, number, fold, matches):
        training, filters = fold.fit.training, fold.fit.filters(fold.chosen)
        for region, voxels, own in zip(batch.regions.ids, batch.regions, filters, strict=True):
            self.weights[region, number] = training.basis.weights((training.projection[voxels] * own).T)
            self.folds_seen[region, number] += 1

    def end_batch(self, batch, scorer):
        self.folds_at_end.append({region: self.folds_seen[region, 3] for region in batch.regions.ids})

    def add_to(self, result):
        result.weights = self.weights


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_custom_collector_gets_every_fold_of_every_region_once(rng, n_jobs, monkeypatch):
    monkeypatch.setattr(engine, "CHUNK_ENTRIES", 12)
    monkeypatch.setattr(engine, "BATCH_VALUES", 100)
    x, f, blocks = slow.simulate(rng, n_voxels=24, signal=1)
    labels, collector = rng.permutation(24) // 4 + 1, RidgeWeights()
    model, regions = FeatureModel(method="ridge", lambda_selection="blocked"), Regions.from_labels(labels)
    analysis = FeatureRSA(FeatureDesign(f, blocks), model, PermutationOptions(2))
    result = analysis.observe(x, regions, range(2), Workers(n_jobs), [collector])

    assert collector.folds_seen == {(region, fold): 1 for region in range(1, 7) for fold in range(4)}
    assert len(collector.folds_at_end) > len(analysis.engine.chunks(regions, n_jobs)) > 1
    assert sorted(item for batch in collector.folds_at_end for item in batch.items()) == [(k, 1) for k in range(1, 7)]
    for region, fold, penalty in result.folds[["region", "fold", "lambda"]].itertuples(index=False):
        train = blocks != fold
        ridge = Ridge(36 * penalty).fit(
            slow.z_score(f, train)[train], slow.z_score(x, train)[train][:, labels == region]
        )
        assert_close(result.weights[region, fold], (ridge.coef_ / f[train].std(axis=0, ddof=1)).T, atol=1e-10)


@pytest.mark.parametrize("method", METHOD_OPTIONS)
def test_the_options_of_other_estimators_are_refused(rng, method):
    assert set(METHOD_OPTIONS[method].options()) == {name for name, (_, own) in OWN_OPTIONS.items() if method in own}
    data = slow.simulate(rng)
    for name, (value, owners) in OWN_OPTIONS.items():
        if method in owners:
            continue
        message = f"{name} is an option of {' or '.join(owners)}, but the method is {method}"
        with pytest.raises(InputError, match=message):
            FeatureModel(method=method, **{name: value})
        with pytest.raises(InputError, match=message):
            analyze_trials(*data, method=method, **{name: value})


def test_another_estimators_option_is_refused_even_at_its_default(rng):
    with pytest.raises(InputError, match="max_comps is an option of pca or pls, but the method is ridge"):
        analyze_trials(*slow.simulate(rng), max_comps=FeatureModel().max_comps)


def test_an_elastic_net_that_does_not_converge_says_so(rng):
    x, _, blocks = slow.simulate(rng, n_voxels=4)
    # Powers of one number are so nearly collinear that descent crawls, unless the penalty helps.
    f = rng.uniform(1, 2, (48, 1)) ** np.arange(1, 11)
    with pytest.warns(AnalysisWarning, match=f"Unreliable or no scores for 1 of 1 region .*: {NOT_CONVERGED}"):
        row = analyze_trials(x, f, blocks, method="glmnet", alpha=1, lambdas=1e-12).scores.iloc[0]
    assert row["status"] == NOT_CONVERGED
    assert np.isnan(row["mse"])
    penalised = analyze_trials(x, f, blocks, method="glmnet", lambdas=0.01)
    assert penalised.scores["status"].item() == "ok"
    assert not any(NOT_CONVERGED in message for message in penalised.warnings)


def test_one_tuning_fit_that_gives_up_marks_its_region_and_no_other(rng, monkeypatch):
    x, f, blocks = slow.simulate(rng, signal=2)
    job = x, FeatureDesign(f, blocks), FeatureModel(method="glmnet", cv_glmnet=True), Regions.from_labels([4, 7, 9] * 4)
    expected, path_errors, calls = feature_rsa(*job).scores, glmnet.path_errors, []

    def give_up_the_second_time(*arguments):
        calls.append(None)
        return path_errors(*arguments)[0], len(calls) != 2

    monkeypatch.setattr(glmnet, "path_errors", give_up_the_second_time)
    with pytest.warns(AnalysisWarning, match=rf"1 of 3 regions \(7\): {NOT_CONVERGED}"):
        found = feature_rsa(*job).scores
    assert found["status"].tolist() == ["ok", NOT_CONVERGED, "ok"]
    assert_equal(found["pattern_correlation"], expected["pattern_correlation"])
