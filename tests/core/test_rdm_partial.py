"""Partial correlations against plain least squares and mne-rsa, and their test."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform
from scipy.stats import rankdata

import nipype_rsa as nr
from benchmarks import partial_rsa
from tests.core.test_rdm_influence import FIRST, NAMES, SECOND, N, half_derivatives


def table(vector):
    return pd.DataFrame(squareform(vector, checks=False), NAMES, NAMES)


def tables(vectors, *names):
    return {name: table(vectors[name]) for name in names}


@pytest.fixture
def data(rng):
    """Patterns, and the distances of a model and two controls, with a copy of the model that lacks some pairs."""
    features = rng.standard_normal((N, 6))
    patterns = features @ rng.standard_normal((6, 25)) + 2 * rng.standard_normal((N, 25))
    vectors = {"m": pdist(features[:, :4]), "a": pdist(features[:, 2:5]), "b": pdist(features[:, 3:].round())}
    vectors["holed"] = np.where(rng.random(len(FIRST)) < 0.2, np.nan, vectors["m"])
    return patterns, vectors


def slow_partial(neural, model, controls, method, weights=None):
    sides = np.array([neural, model, *controls])
    known = ~np.isnan(sides).any(axis=0)
    sides = rankdata(sides[:, known], axis=1) if method == "spearman" else sides[:, known]
    root = np.ones(known.sum()) if weights is None else np.sqrt(weights[known])
    design = np.column_stack([*sides[2:], np.ones(known.sum())]) * root[:, None]
    a, b = (side * root - design @ np.linalg.lstsq(design, side * root)[0] for side in sides[:2])
    return a @ b / np.sqrt((a @ a) * (b @ b))


@pytest.mark.parametrize("method", ["spearman", "pearson"])
def test_scores_and_influence(data, method):
    patterns, vectors = data
    neural, controls = pdist(patterns, "correlation"), [vectors["a"], vectors["b"]]
    models, control = tables(vectors, "holed", "m"), tables(vectors, "a", "b")
    direct = nr.standard_rsa(patterns, NAMES, models, method=method, control=control)
    for result in (direct, nr.compare_rdms(nr.compute_rdms(patterns, NAMES), models, method, control=control)):
        assert result.settings["control"] == ["a", "b"] and result.measures == ["holed", "m"]
        for name in models:

            def score(w, name=name):
                return slow_partial(neural, vectors[name], controls, method, w[FIRST] * w[SECOND])

            assert result.scores[name].item() == pytest.approx(score(np.ones(N)))
            np.testing.assert_allclose(result.influence[name][0], half_derivatives(score), atol=1e-8)
    assert "control" not in nr.standard_rsa(patterns, NAMES, models, control={}).settings


@pytest.mark.parametrize("method", ["spearman", "pearson"])
def test_vector_rsa(data, rng, method):
    vectors, shown, runs = data[1], np.tile(np.arange(N), 2), np.arange(2 * N) // 20
    patterns = data[0][shown] + rng.standard_normal((2 * N, 25))
    neural = squareform(pdist(patterns, "correlation"))
    model, control = (squareform(vectors[name], checks=False)[np.ix_(shown, shown)] for name in ("holed", "a"))

    def each(w):
        others = enumerate(runs != run for run in runs)
        return [slow_partial(neural[k, o], model[k, o], [control[k, o]], method, w[shown][o]) for k, o in others]

    how = {"method": method, "blocks": runs, "control": tables(vectors, "a")}
    result = nr.vector_rsa(patterns, NAMES[shown], tables(vectors, "holed"), **how)
    np.testing.assert_allclose(result.trials["holed"], each(np.ones(N)))
    expected = half_derivatives(lambda w: np.average(each(w), weights=w[shown]))
    np.testing.assert_allclose(result.influence["holed"][0], expected, atol=1e-8)


def test_under_regression_controls_are_regressors_without_columns(data):
    patterns, vectors = data
    control = tables(vectors, "b") | {"again": 2 * table(vectors["b"])}
    found = nr.standard_rsa(patterns, NAMES, tables(vectors, "holed", "a"), method="regression", control=control)
    expected = nr.standard_rsa(patterns, NAMES, tables(vectors, "holed", "a", "b"), method="regression")
    assert found.measures == ["semipartial_holed", "semipartial_a", "beta_holed", "beta_a"]
    for column in found.measures:
        assert found.scores[column].item() == pytest.approx(expected.scores[column].item())
        np.testing.assert_allclose(found.influence[column], expected.influence[column], atol=1e-7)


def test_a_sphere_gets_the_scores_and_draws_of_its_voxels(data):
    patterns, vectors = data
    spheres = nr.Regions.searchlight(nib.Nifti1Image(np.ones((5, 5, 1), np.uint8), np.eye(4)), 1.5)
    how = {"control": tables(vectors, "a"), "n_permutations": 5}
    found = nr.standard_rsa(patterns, NAMES, tables(vectors, "holed", "m"), spheres, **how)
    alone = nr.standard_rsa(patterns[:, list(spheres)[12]], NAMES, tables(vectors, "m"), **how)
    assert found.scores["m"].iloc[12] == pytest.approx(alone.scores["m"].item())
    np.testing.assert_allclose(found.null["m"][12], alone.null["m"][0])


@pytest.mark.parametrize(("method", "theirs"), [("spearman", "partial-spearman"), ("pearson", "partial")])
def test_real_rdms_against_mne_rsa(real_data, method, theirs):
    mne_rsa = pytest.importorskip("mne_rsa")
    data = np.load(real_data / "actions/rdms.npz")
    neural = data["rdms"].reshape(-1, 4005).astype(np.float64)
    vectors = {name: data[name].astype(np.float64) for name in data if data[name].shape == (4005,)}
    control = {name: pd.DataFrame(squareform(vector)) for name, vector in vectors.items() if name != "transitivity"}
    models = {"transitivity": pd.DataFrame(squareform(vectors["transitivity"]))}
    rdms = nr.RDMs(neural, np.arange(90), np.arange(len(neural)), "correlation")
    found = nr.compare_rdms(rdms, models, method, control=control).scores["transitivity"]
    expected = mne_rsa.rsa(list(neural), [vectors[name] for name in (*models, *control)], metric=theirs)[:, 0]
    np.testing.assert_allclose(found, expected, atol=1e-10, rtol=0)


@pytest.mark.parametrize(
    ("model", "control", "method", "message"),
    [
        (lambda v: v["a"] + 2 * v["b"], lambda v: v["b"], "pearson", "m is wholly explained by the controls .a, c."),
        (lambda v: v["a"] ** 3, lambda v: v["b"], "spearman", "m is wholly explained"),
        (lambda v: v["a"] ** 3, lambda v: v["b"], "regression", "m is wholly explained"),
        (lambda v: v["m"], lambda v: 0 * v["b"], "spearman", "the control c is constant"),
        (lambda v: v["m"], lambda v: v["b"], "tau-a", "tau-a has no partial form"),
        (lambda v: v["holed"], lambda v: np.where(np.isnan(v["holed"]), v["b"], np.nan), "pearson", "fewer than 3"),
    ],
)
def test_refusals(data, model, control, method, message):
    patterns, vectors = data
    controls = tables(vectors, "a") | {"c": table(control(vectors))}
    with pytest.raises(nr.InputError, match=message):
        nr.standard_rsa(patterns, NAMES, {"m": table(model(vectors))}, method=method, control=controls)


@pytest.mark.parametrize("kind", ["categories", "outliers"])
def test_models_of_a_special_form_are_found(rng, kind):
    """One lies within the control's own dimensions. The other says only how far each stimulus is from all others."""
    category, size = np.arange(N) % 10, rng.uniform(0, 3, N)
    patterns = rng.standard_normal((10, 200))[category]
    if kind == "categories":
        model = pdist(category[:, None] < 5, "hamming")
        patterns += (category[:, None] < 5) * rng.standard_normal(200)
    else:
        model = size[FIRST] + size[SECOND]
        patterns += np.sqrt(size[:, None]) * rng.standard_normal((N, 200))
    how = {"control": {"c": table(pdist(category[:, None], "hamming"))}, "n_permutations": 99}
    assert nr.standard_rsa(patterns, NAMES, {"m": table(model)}, metric="euclidean", **how).scores["p_m"].item() < 0.05


@pytest.mark.parametrize("n", [5, 6, 8, 10])
def test_few_conditions_get_a_test(rng, n):
    model, control = (pd.DataFrame(squareform(pdist(rng.standard_normal((n, 3))))) for _ in range(2))
    result = nr.standard_rsa(rng.random((n, 9)), range(n), {"m": model}, control={"c": control}, n_permutations=19)
    assert np.isfinite(result.null["m"]).all() and result.null["m"].std() > 0.05


@pytest.mark.parametrize("name", ["A control of 1 feature", "Group of 8, a control of 8 features"])
def test_level_and_power(name):
    # A valid test gives more than 11 of 100 in one run of 230.
    assert partial_rsa.count_significant(partial_rsa.DESIGNS[name], 100) <= 11
    assert partial_rsa.count_significant(partial_rsa.DESIGNS[name], 20, effect=2.0) >= 14


def test_the_simulation_tells_a_wrong_test():
    assert partial_rsa.count_significant(partial_rsa.DESIGNS["A control of 1 feature"], 100, plainly=True) > 11
