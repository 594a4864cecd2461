"""Model RDMs that lack pairs, and those that are made from few features."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform

import nipype_rsa as nr
from nipype_rsa.core.labels import as_labels
from nipype_rsa.core.options.steps import COMPARISONS, VECTOR_COMPARISONS, PermutationOptions
from nipype_rsa.core.rdm.distances import Distances
from nipype_rsa.core.rdm.standard import StandardRSA
from nipype_rsa.core.rdm.vector import VectorRSA

N = 12
LABELS = np.arange(N)


def table(vector):
    return pd.DataFrame(squareform(vector, checks=False))


def relabelled(model, order):
    return pd.DataFrame(model.to_numpy()[np.ix_(order, order)])


@pytest.fixture
def data(rng):
    vector, other = (pdist(rng.standard_normal((N, 3))) for _ in range(2))
    vector[rng.random(len(vector)) < 0.3] = np.nan
    return rng.standard_normal((N, 20)), {"holed": table(vector), "whole": table(other)}


@pytest.mark.parametrize("method", COMPARISONS)
def test_a_pair_that_a_model_lacks_counts_as_one_that_the_regions_lack(data, method):
    patterns, models = data
    found = nr.standard_rsa(patterns, LABELS, models, method=method)
    is_missing = np.isnan(squareform(models["holed"], checks=False))
    neural = np.where(is_missing, np.nan, pdist(patterns, "correlation"))
    filled = {name: model.fillna(1) for name, model in models.items()}
    fewer = nr.compare_rdms(nr.RDMs(neural[None], LABELS, np.array([1]), "correlation"), filled, method)
    everything = nr.standard_rsa(patterns, LABELS, filled, method=method)
    for column in found.measures:
        expected = everything if column == "whole" else fewer
        assert found.scores[column].item() == pytest.approx(expected.scores[column].item())
        np.testing.assert_allclose(found.influence[column], expected.influence[column], atol=1e-7)
    n_kept = 66 - is_missing.sum()
    assert found.settings["model_pairs"] == {"holed": n_kept, "whole": n_kept if method == "regression" else 66}
    assert f"leave out {is_missing.sum()} of the 66 pairs for holed" in found.warnings[0]
    assert "model_pairs" not in everything.settings and not everything.warnings


@pytest.mark.parametrize("method", COMPARISONS)
def test_a_draw_moves_missing_pairs_with_their_conditions(data, method):
    patterns, models = data
    null = nr.standard_rsa(patterns, LABELS, models, method=method, n_permutations=2).null
    distances = Distances(as_labels(LABELS, N, ""), None, "correlation", None, False)
    order = StandardRSA(distances, models, method, PermutationOptions(2)).relabelling.draw(1)
    drawn = {name: relabelled(model, order) for name, model in models.items()}
    expected = nr.standard_rsa(patterns, LABELS, drawn, method=method).scores
    for column, draws in null.items():
        assert draws[0, 1] == pytest.approx(expected[column].item())


@pytest.mark.parametrize("method", VECTOR_COMPARISONS)
def test_vector_rsa_with_a_condition_that_has_no_pairs(data, rng, method):
    model, shown, runs = data[1]["holed"].copy(), np.tile(LABELS, 2), np.repeat([0, 1], N)
    model.loc[3] = model[3] = np.nan
    patterns, kept = rng.standard_normal((2 * N, 20)), shown != 3
    found = nr.vector_rsa(patterns, shown, {"m": model}, method=method, blocks=runs, n_permutations=2)
    expected = nr.vector_rsa(patterns[kept], shown[kept], {"m": model}, method=method, blocks=runs[kept])
    np.testing.assert_allclose(found.trials["m"][kept], expected.trials["m"])
    np.testing.assert_allclose(found.influence["m"], expected.influence["m"], atol=1e-7)
    assert found.trials["m"][~kept].isna().all() and "with every pair of 3." in found.warnings[0]
    trials = as_labels(shown, 2 * N, ""), as_labels(runs, 2 * N, "")
    order = VectorRSA(*trials, {"m": model}, "correlation", method, PermutationOptions(2)).relabelling.draw(1)[:N]
    drawn = nr.vector_rsa(patterns, shown, {"m": relabelled(model, order)}, method=method, blocks=runs)
    assert found.null["m"][0, 1] == pytest.approx(drawn.scores["m"].item())


def test_draws_keep_to_categories_unless_the_model_is_about_them(rng):
    category = np.arange(24) % 4
    patterns, is_across = rng.standard_normal((24, 20)), pdist(category[:, None]) > 0
    within = table(np.where(is_across, np.nan, rng.random(len(is_across))))
    between = table(np.where(is_across, pdist(category[:, None]), np.nan))
    results = [nr.standard_rsa(patterns, range(24), {"m": one}, n_permutations=9) for one in (within, between)]
    assert [one.settings["permutation_scheme"] for one in results] == ["within", "free"]
    together = nr.standard_rsa(patterns, range(24), {"a": within, "b": between}, n_permutations=9)
    for column, alone in zip("ab", results, strict=True):
        np.testing.assert_array_equal(together.null[column], alone.null["m"])
        assert together.settings["draws_id"] != alone.settings["draws_id"]


@pytest.mark.parametrize(
    ("distances", "message"),
    [([], "m has no distance between any two"), ([1, 2], "m is left with fewer than 3"), ([1, np.inf], "infinite")],
)
def test_too_few_distances(data, distances, message):
    with pytest.raises(nr.InputError, match=message):
        nr.standard_rsa(data[0], LABELS, {"m": table(np.append(distances, np.full(66 - len(distances), np.nan)))})


@pytest.mark.parametrize(
    ("columns", "metric", "message"),
    [
        ([0], "correlation", "undefined over 1 column"),
        ([0], "cosine", "over 1 column of features can be only 0 or 2"),
        ([0, 1], "correlation", "over 2 columns of features can be only 0 or 2"),
        ([0, 1, 0, 1, 1], "correlation", "along one line can be only 0 or 2"),
        ([0, 0], "cosine", "along one line"),
    ],
)
def test_distances_that_are_only_signs_are_refused(rng, columns, metric, message):
    with pytest.raises(nr.InputError, match=f"{message}.*; use the euclidean distance"):
        nr.model_rdm(pd.DataFrame(rng.integers(-2, 5, (30, 2))[:, columns]), metric)


def test_the_default_distance_suits_the_number_of_columns(rng):
    for n_columns, metric in ((1, "euclidean"), (2, "euclidean"), (3, "correlation"), (4, "correlation")):
        features = pd.DataFrame(rng.random((8, n_columns)))
        with pytest.warns(nr.AnalysisWarning, match=f"{n_columns} feature"):
            pd.testing.assert_frame_equal(nr.model_rdm(features), nr.model_rdm(features, metric))
    with warnings.catch_warnings(action="error"):
        nr.model_rdm(pd.DataFrame(rng.random((8, 5))))
        # Two categories do have only two distances.
        assert set(squareform(nr.model_rdm(pd.DataFrame(np.eye(2)[LABELS % 2]), "correlation"))) == {0, 2}


@pytest.mark.parametrize(("value", "message"), [(3.0, "undefined for 2, whose features"), (np.nan, "of 2 are missing")])
def test_a_row_without_a_distance_is_named(rng, value, message):
    features = pd.DataFrame(rng.random((8, 5)))
    features.loc[2] = value
    with pytest.raises(nr.InputError, match=message):
        nr.model_rdm(features)
