"""Regions look alike only if they share a code."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import pearsonr, spearmanr

import nipype_rsa as nr
from tests.core.comparing import assert_close
from tests.core.slow import simulate


@pytest.mark.parametrize(("method", "correlate"), [("spearman", spearmanr), ("pearson", pearsonr)])
def test_equals_plain_correlations(rng, method, correlate):
    x, f, blocks = simulate(rng, n_voxels=38, signal=0.2)
    regions, model = nr.Regions.from_labels(np.arange(38) // 6 + 1), nr.FeatureModel(return_rdm_vectors=True)
    result = nr.feature_rsa(x, nr.FeatureDesign(f, blocks), model, regions)
    kept, within, found = result.rdm_vectors, pdist(blocks[:, None]) == 0, nr.rdm_connectivity(result, method)
    # The last region has too few voxels.
    directed, shared = np.full((2, 7, 7), np.nan)
    for a, b in np.ndindex(6, 6):
        directed[a, b] = correlate(kept.predicted[a, within], kept.observed[b, within])[0]
    for a, b in np.ndindex(6, 6):
        shared[a, b] = min(directed[a, b], directed[b, a], key=abs) if directed[a, b] * directed[b, a] > 0 else 0
    assert set(np.sign(shared[:6, :6]).ravel()) == {-1, 0, 1}
    assert_close(found.predicted_observed, directed, n_undefined=13)
    assert_close(found.predicted, shared, n_undefined=13)
    if method == "spearman":
        assert_close(np.diag(found.predicted), result.scores["rdm_correlation"], n_undefined=1)


@pytest.mark.parametrize("shared_noise", [False, True])
def test_only_regions_that_share_a_code_look_alike(rng, shared_noise):
    features, blocks = rng.standard_normal((160, 4)), np.repeat(np.arange(4), 40)
    codes = {"none": [0, 0, 0, 0], "all": [1, 1, 1, 1], "first": [1, 1, 0, 0], "last": [0, 0, 1, 1]}
    names = [f"{code} {copy}" for code in codes for copy in (1, 2)]
    common = rng.standard_normal((160, 3)) * shared_noise
    patterns = np.hstack(
        [
            (features * codes[name.split()[0]]) @ rng.standard_normal((4, 60))
            + common @ rng.normal(0, 0.4, (3, 60))
            + rng.standard_normal((160, 60))
            for name in names
        ]
    )
    regions = nr.Regions.from_masks({name: np.arange(480) // 60 == place for place, name in enumerate(names)})
    model = nr.FeatureModel.for_study({"return_rdm_vectors": True})
    result = nr.feature_rsa(patterns, nr.FeatureDesign(features, blocks), model, regions)
    found, directed = nr.rdm_connectivity(result)
    # The predictions themselves cannot tell these regions from those with a code.
    assert spearmanr(*result.rdm_vectors.predicted[:2, pdist(blocks[:, None]) == 0])[0] > 0.7
    assert (found.loc[["none 1", "none 2"]].abs() < 0.1).all(axis=None)
    assert (directed[["none 1", "none 2"]].abs() < 0.1).all(axis=None)
    shared = [found.loc[f"{code} 1", f"{code} 2"] for code in ("all", "first", "last")]
    # Regions that share a code are nearly as like each other as each is like itself.
    own = np.diag(found)[2:].reshape(3, 2).min(axis=1)
    assert (shared > 0.9 * own).all() and own.min() > 0.75
    assert 0.4 < found.loc["all 1", "first 1"] < min(shared) - 0.15
    assert abs(found.loc["first 1", "last 1"]) < 0.1
