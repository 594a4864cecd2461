"""Distances and comparisons against rsatoolbox, SciPy and plain loops."""

from itertools import combinations

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import rsatoolbox
from rsatoolbox.data.noise import prec_from_unbalanced
from scipy.spatial.distance import pdist, squareform
from scipy.stats import pearsonr, spearmanr

import nipype_rsa as nr
from nipype_rsa.core.labels import as_labels
from nipype_rsa.core.options.steps import PermutationOptions, RDMOptions
from nipype_rsa.core.rdm.rdms import study_distances
from nipype_rsa.core.rdm.standard import StandardRSA
from tests.core.comparing import assert_close, assert_equal
from tests.core.slow import simulate

THEIR_NAMES = {"pearson": "corr", "whitened-cosine": "cosine_cov", "whitened-pearson": "corr_cov"}
THEIR_NOISE = {"diagonal": "diag", "shrinkage": "shrinkage_diag"}


@pytest.fixture(params=["balanced", "unbalanced"])
def trials(request, rng):
    conditions, blocks = np.tile(np.arange(7), 4), np.repeat(np.arange(4), 7)
    if request.param == "unbalanced":
        conditions, blocks = np.append(conditions, rng.integers(0, 7, 9)), np.append(blocks, rng.integers(0, 4, 9))
    order = rng.permutation(len(blocks))
    noise = rng.standard_normal((len(blocks), 40)) @ (np.eye(40) + 0.3 * rng.random((40, 40)))
    return rng.standard_normal((7, 40))[conditions[order]] + noise + 5, conditions[order], blocks[order]


def dataset(x, conditions, blocks):
    return rsatoolbox.data.Dataset(x, obs_descriptors={"condition": conditions, "block": blocks})


def their_rdm(x, conditions, blocks, metric, noise=None):
    rdm = rsatoolbox.rdm.calc_rdm(dataset(x, conditions, blocks), metric, "condition", noise, cv_descriptor="block")
    return nr.RDMs.from_rsatoolbox(rdm, "condition").vectors[0]


def random_models(rng, labels, n=2):
    tables = [squareform(pdist(rng.integers(0, 4, (len(labels), 3)))) for _ in range(n)]
    return {f"m{k}": pd.DataFrame(table, labels, labels) for k, table in enumerate(tables)}


@pytest.mark.parametrize("metric", ["correlation", "euclidean", "mahalanobis", "crossnobis"])
def test_distances(trials, metric):
    x, conditions, blocks = trials
    labels = np.arange(40) % 2 + 1
    rdms = nr.compute_rdms(x, conditions, nr.Regions.from_labels(labels), metric, blocks)
    for vector, label in zip(rdms.vectors, (1, 2), strict=True):
        assert_close(vector, their_rdm(x[:, labels == label], *trials[1:], metric), atol=1e-10)


def test_cosine_distance(trials):
    expected = pdist(pd.DataFrame(trials[0]).groupby(trials[1]).mean(), "cosine")
    assert_close(nr.compute_rdms(*trials[:2], metric="cosine").vectors[0], expected, atol=1e-12)


@pytest.mark.parametrize("metric", ["mahalanobis", "crossnobis"])
def test_given_precision(rng, trials, metric):
    precision = np.cov(rng.standard_normal((40, 90)))
    rdms = nr.compute_rdms(*trials[:2], None, metric, trials[2], noise=precision)
    assert_close(rdms.vectors[0], their_rdm(*trials, metric, precision), atol=1e-9)


@pytest.mark.parametrize("noise", THEIR_NOISE)
@pytest.mark.parametrize("n_voxels", [8, 40])
def test_estimated_noise(trials, noise, n_voxels):
    trials = trials[0][:, :n_voxels], *trials[1:]
    precision = prec_from_unbalanced(dataset(*trials), "condition", method=THEIR_NOISE[noise])
    rdms = nr.compute_rdms(*trials[:2], metric="mahalanobis", noise=noise)
    assert_close(rdms.vectors[0], their_rdm(*trials, "mahalanobis", precision), atol=1e-9)


@pytest.mark.parametrize("noise", [None, *THEIR_NOISE])
@pytest.mark.parametrize("absent", [False, True])
def test_crossnobis_by_hand(trials, noise, absent):
    x, conditions, blocks = trials
    kept = ~(absent & (((conditions == 2) & (blocks == 0)) | ((conditions == 5) & (blocks > 1))))
    x, conditions, blocks = x[kept], conditions[kept], blocks[kept]
    spheres = nr.Regions.searchlight(nib.Nifti1Image(np.ones((5, 4, 2), np.uint8), np.eye(4)), 1.5)
    found = nr.compute_rdms(x, conditions, spheres, "crossnobis", blocks, noise=noise).vectors[11]
    x = x[:, list(spheres)[11]]
    alone = nr.compute_rdms(x, conditions, None, "crossnobis", blocks, noise=noise).vectors[0]
    expected = []
    for i, j in combinations(range(7), 2):
        shared, products = sorted(set(blocks[conditions == i]) & set(blocks[conditions == j])), []
        for block in shared if len(shared) > 1 else []:
            others = dataset(x[blocks != block], conditions[blocks != block], blocks[blocks != block])
            w = prec_from_unbalanced(others, "condition", method=THEIR_NOISE[noise]) if noise else np.eye(x.shape[1])
            test, train = (
                x[rows & (conditions == i)].mean(axis=0) - x[rows & (conditions == j)].mean(axis=0)
                for rows in (blocks == block, np.isin(blocks, shared) & (blocks != block))
            )
            products.append(test @ w @ train / x.shape[1])
        expected.append(np.mean(products) if products else np.nan)
    assert np.isnan(expected).sum() == absent
    assert_close([found, alone], [expected, expected], atol=1e-9, n_undefined=2 * absent)


@pytest.mark.parametrize("noise", [None, "shrinkage"])
def test_workflow_crossnobis_is_unbiased_and_its_test_holds_its_level(rng, noise):
    conditions, runs = np.concatenate([rng.permutation(8) for _ in range(4)]), np.repeat(np.arange(4), 8)
    n_regions = 600
    x = (rng.standard_normal((32, n_regions, 10)) @ (np.eye(10) + 0.5)).reshape(32, -1)
    regions = nr.Regions.from_labels(np.arange(10 * n_regions) // 10 + 1)
    distances = study_distances(as_labels(conditions, 32, ""), as_labels(runs, 32, ""), RDMOptions(rdm_noise=noise))
    assert (distances.metric, distances.noise) == ("crossnobis", noise or "diagonal")
    options = {"metric": "crossnobis", "blocks": runs, "noise": distances.noise}
    means = nr.compute_rdms(x, conditions, regions, **options).vectors.mean(axis=1)
    assert abs(means.mean()) < 3 * means.std() / np.sqrt(n_regions)
    scores = nr.standard_rsa(x, conditions, random_models(rng, range(8)), regions, n_permutations=399, **options).scores
    assert 0.02 < (scores["p_m0"] <= 0.05).mean() < 0.08


@pytest.mark.parametrize("method", ["pearson", "spearman", "tau-a", "cosine", "whitened-cosine", "whitened-pearson"])
@pytest.mark.parametrize("missing", [False, True])
def test_comparisons(rng, method, missing):
    vectors, models = rng.integers(1, 30, (3, 45)) / 7, random_models(rng, list("abcdefghij"))
    theirs = np.array([squareform(model) for model in models.values()])
    vectors[:, [3, 20] if missing else []] = theirs[:, [3, 20] if missing else []] = np.nan
    rdms = nr.RDMs(vectors, np.array(list("abcdefghij")), np.arange(3), "test")
    shuffled = {name: model.iloc[rng.permutation(10), rng.permutation(10)] for name, model in models.items()}
    expected = rsatoolbox.rdm.compare(
        rdms.to_rsatoolbox(), rsatoolbox.rdm.RDMs(theirs), THEIR_NAMES.get(method, method)
    )
    assert_close(nr.compare_rdms(rdms, shuffled, method).scores[list(models)], expected, atol=1e-10)


def test_regression(rng, trials):
    models, y = random_models(rng, range(7), 3), nr.compute_rdms(*trials[:2]).vectors[0]
    row = nr.standard_rsa(*trials[:2], models, method="regression", n_permutations=9).scores.iloc[0]
    design = np.column_stack([*map(squareform, models.values()), np.ones(21)])
    for k, name in enumerate(models):
        others = np.delete(design, k, axis=1)
        unique = design[:, k] - others @ np.linalg.lstsq(others, design[:, k])[0]
        assert row[f"beta_{name}"] == pytest.approx(np.linalg.lstsq(design, y)[0][k])
        assert row[f"semipartial_{name}"] == pytest.approx(pearsonr(y, unique)[0])
        assert 0.1 <= row[f"p_semipartial_{name}"] <= 1
    with pytest.raises(nr.InputError, match=r"collinear.*: m0, m2, sum$"):
        nr.standard_rsa(*trials[:2], models | {"sum": models["m0"] + models["m2"]}, method="regression")


@pytest.mark.parametrize("method", ["spearman", "tau-a", "whitened-pearson", "regression"])
def test_single_trials_leave_out_same_run_pairs_in_every_draw(rng, method):
    x, _, blocks = simulate(rng, n_trials=20)
    models, trials = random_models(rng, range(20)), np.arange(20)
    result = nr.standard_rsa(x, trials, models, blocks=blocks, method=method, n_permutations=2, scheme="free")
    across = pdist(blocks[:, None]) > 0
    if method == "spearman":
        expected = spearmanr(pdist(x, "correlation")[across], squareform(models["m1"])[across])[0]
        assert result.scores["m1"].item() == pytest.approx(expected)
    distances = study_distances(as_labels(trials, 20, ""), as_labels(blocks, 20, ""), RDMOptions())
    assert_equal(distances.defined, across)
    order = StandardRSA(distances, models, method, PermutationOptions(2, "free")).relabelling.draw(1)
    relabelled = {name: pd.DataFrame(model.to_numpy()[np.ix_(order, order)]) for name, model in models.items()}
    expected = nr.standard_rsa(x, trials, relabelled, blocks=blocks, method=method).scores
    for column, draws in result.null.items():
        assert draws[0, 1] == pytest.approx(expected[column].item())


def test_vector_rsa(rng, trials):
    x, conditions, blocks = trials
    models = random_models(rng, range(7))
    result = nr.vector_rsa(x, conditions, models, blocks=blocks, n_permutations=9)
    neural, model = squareform(pdist(x, "correlation")), models["m1"].to_numpy()[np.ix_(conditions, conditions)]
    expected = [spearmanr(neural[i, blocks != b], model[i, blocks != b])[0] for i, b in enumerate(blocks)]
    assert_close(result.trials["m1"], expected)
    assert result.scores["m1"].item() == pytest.approx(np.mean(expected))
    assert {"p_m1", "pfwe_m1", "pfdr_m1", "z_m1"} <= set(result.scores)


def test_vector_rsa_holds_its_level_when_conditions_evoke_patterns(rng):
    conditions, runs = np.concatenate([rng.permutation(10) for _ in range(3)]), np.repeat(np.arange(3), 10)
    x = rng.standard_normal((10, 4800))[conditions] + rng.standard_normal((30, 4800))
    regions, models = nr.Regions.from_labels(np.arange(4800) // 8 + 1), random_models(rng, range(10), 1)
    scores = nr.vector_rsa(x, conditions, models, regions, blocks=runs, n_permutations=399).scores
    assert 0.02 < (scores["p_m0"] <= 0.05).mean() < 0.08


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda m: m.iloc[:, 1:], "m is not square"),
        (lambda m: m + np.tri(7), "m is not symmetric"),
        (lambda m: m.iloc[1:, 1:], "m lacks 1 condition in its rows: 0"),
        (lambda m: 20 - m, "similarities"),
        (lambda m: m * 0, "m is constant"),
        (lambda m: m.to_numpy(), "m must be a DataFrame"),
    ],
)
def test_bad_models_are_named(rng, spoil, message):
    with pytest.raises(nr.InputError, match=message):
        nr.standard_rsa(rng.random((7, 5)), range(7), {"m": spoil(random_models(rng, range(7))["m0"])})


def test_huge_rdms_are_refused():
    with pytest.raises(nr.InputError, match="too many distances"):
        nr.compute_rdms(np.broadcast_to(0.0, (2000, 900)), range(2000), nr.Regions.from_labels(np.arange(900) // 3))


def test_kriegeskorte(real_data):
    data = np.load(real_data / "kriegeskorte92/rdms.npz")
    brain = nr.RDMs(squareform(data["brain"].mean(axis=0), checks=False)[None], np.arange(92), np.array([1]), "hIT")
    models = {str(name): pd.DataFrame(model) for name, model in zip(data["model_name"], data["model"], strict=True)}
    expected = {"animacy": 0.588, "monkeyIT": 0.439, "FaceBodyManmadeNatobj": 0.405, "EVA": 0.354, "HMAX": 0.222}
    expected |= {"Silhouette": 0.125, "RADON": 0.061, "V1": 0.039}
    assert nr.compare_rdms(brain, models).scores[list(models)].iloc[0].round(3).to_dict() == expected


def test_a_model_named_like_a_metric_is_tested_like_any_other(rng):
    x, f, _ = simulate(rng, signal=2)
    model = nr.model_rdm(pd.DataFrame(f))
    scores = nr.standard_rsa(x, np.arange(48), {"mse": model, "other": model}, n_permutations=19).scores
    assert scores["p_mse"].item() == scores["p_other"].item() == 0.05
