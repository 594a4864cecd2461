"""The influence of each group of conditions, against derivatives taken by reweighting and against leaving it out."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform
from scipy.stats import rankdata

import nipype_rsa as nr
from nipype_rsa.core.labels import as_labels, stimulus_groups

N = 30
NAMES = np.array([f"s{k:02}" for k in range(N)])
GROUPS = stimulus_groups(as_labels(NAMES, N, "names"))
FIRST, SECOND = np.triu_indices(N, 1)


@pytest.fixture
def data(rng):
    features = rng.standard_normal((N, 4))
    patterns = features @ rng.standard_normal((4, 25)) + 2 * rng.standard_normal((N, 25))
    models = {"a": pdist(features[:, :3]), "b": pdist(features[:, 2:])}
    return patterns, {name: pd.DataFrame(squareform(model), NAMES, NAMES) for name, model in models.items()}


def half_derivatives(score):
    """Of a function of each condition's weight."""
    return (
        np.array([score(1 + 1e-5 * (group == GROUPS)) - score(1 - 1e-5 * (group == GROUPS)) for group in range(20)])
        / 4e-5
    )


def weighted(a, b, weights, method):
    if method == "spearman":
        a, b = rankdata(a), rankdata(b)
    if method != "cosine":
        a, b = a - np.average(a, weights=weights), b - np.average(b, weights=weights)
    return weights @ (a * b) / np.sqrt((weights @ a**2) * (weights @ b**2))


@pytest.mark.parametrize("method", ["pearson", "spearman", "cosine"])
def test_standard_rsa(data, method):
    patterns, models = data
    neural, model = pdist(patterns, "correlation"), squareform(models["b"])
    expected = half_derivatives(lambda w: weighted(neural, model, w[FIRST] * w[SECOND], method))
    stored = nr.compare_rdms(nr.compute_rdms(patterns, NAMES), models, method)
    for result in (nr.standard_rsa(patterns, NAMES, models, method=method), stored):
        np.testing.assert_allclose(result.influence["b"][0], expected, atol=1e-8)


def test_regression(data):
    patterns, models = data
    neural, a, b = pdist(patterns, "correlation"), squareform(models["a"]), squareform(models["b"])

    def fit(target, columns, w):
        design, root = np.column_stack([*columns, np.ones(len(a))]), np.sqrt(w[FIRST] * w[SECOND])
        slopes = np.linalg.lstsq(design * root[:, None], target * root, rcond=None)[0]
        return slopes, target - design @ slopes

    found = nr.standard_rsa(patterns, NAMES, models, method="regression").influence
    semipartial = half_derivatives(lambda w: weighted(neural, fit(b, [a], w)[1], w[FIRST] * w[SECOND], "pearson"))
    np.testing.assert_allclose(found["semipartial_b"][0], semipartial, atol=1e-8)
    np.testing.assert_allclose(found["beta_b"][0], half_derivatives(lambda w: fit(neural, [a, b], w)[0][1]), atol=1e-8)


@pytest.mark.parametrize("method", ["pearson", "spearman", "cosine"])
def test_vector_rsa(data, rng, method):
    shown, runs = np.tile(np.arange(N), 2), np.arange(2 * N) // 20
    patterns, model = data[0][shown] + rng.standard_normal((2 * N, 25)), data[1]["a"].to_numpy()[np.ix_(shown, shown)]
    neural = squareform(pdist(patterns, "correlation"))

    def score(w):
        others = [runs != run for run in runs]
        each = [weighted(neural[k, own], model[k, own], w[shown][own], method) for k, own in enumerate(others)]
        return np.average(each, weights=w[shown])

    result = nr.vector_rsa(patterns, NAMES[shown], data[1], method=method, blocks=runs)
    np.testing.assert_allclose(result.influence["a"][0], half_derivatives(score), atol=1e-8)


@pytest.mark.parametrize("method", ["tau-a", "whitened-cosine", "whitened-pearson"])
def test_the_other_methods_follow_leaving_a_group_out(data, method):
    patterns, models = data
    whole = nr.standard_rsa(patterns, NAMES, models, method=method)
    without = [nr.standard_rsa(patterns[k != GROUPS], NAMES[k != GROUPS], models, method=method) for k in range(20)]
    expected = np.array([whole.scores["a"].item() - one.scores["a"].item() for one in without]) / 2
    found = whole.influence["a"][0]
    assert abs(found.sum()) < 1e-7 and not np.delete(found, GROUPS).any()
    assert np.corrcoef(found, expected)[0, 1] > 0.9 and 0.7 < found.std() / expected.std() < 1.3


def test_a_region_without_scores_has_no_influence(data):
    patterns, models = data
    patterns[:, :5] = 0
    found = nr.standard_rsa(patterns, NAMES, models, nr.Regions.from_labels(1 + (np.arange(25) >= 5))).influence["a"]
    assert np.isnan(found[0]).all() and np.isfinite(found[1]).all()
