"""The alignment test against the slow, obvious loop over pairs of trials."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import fractional_matrix_power
from scipy.stats import zscore

import nipype_rsa as nr
from nipype_rsa.core.encoding.schemes import FeatureOrder
from nipype_rsa.core.inference.alignment import procedure, sums, tiles
from nipype_rsa.core.labels import as_labels, stimulus_groups

N_DRAWS = 7


def pattern_similarity(patterns, runs):
    centred = patterns - np.array([patterns[runs == run].mean(axis=0) for run in runs])
    z_scores = zscore(centred, ddof=1)
    shrunk = np.corrcoef(z_scores.T) / 2 + np.eye(patterns.shape[1]) / 2
    whitened = z_scores @ fractional_matrix_power(shrunk, -0.5).real
    whitened /= np.linalg.norm(whitened, axis=1, keepdims=True)
    return whitened @ whitened.T


def feature_similarities(features):
    z_scores = zscore(features, ddof=1)
    values, vectors = np.linalg.eigh(z_scores @ z_scores.T)
    values, vectors = values[values > 1e-8], vectors[:, values > 1e-8]
    return [vectors @ np.diag(own) @ vectors.T for own in (values**1.5, values / (values + 0.3 * values.mean()))]


def counted_pairs(stimuli, runs, reach):
    def around(trial):
        run = np.flatnonzero(runs == runs[trial])
        return {stimuli[run[(trial - run[0] + step) % len(run)]] for step in range(-reach, reach + 1)}

    return [
        (i, j)
        for i, j in combinations(range(len(runs)), 2)
        if (runs[i] != runs[j] or not np.ptp(runs)) and stimuli[j] not in around(i) and stimuli[i] not in around(j)
    ]


def slow_alignment(patterns, similarities, labels, pairs, weights=None):
    g = [patterns[i, j] for i, j in pairs]
    covariances = [np.cov(g, [k[labels[i], labels[j]] for i, j in pairs], aweights=weights) for k in similarities]
    return max(c[0, 1] / np.sqrt(c[0, 0] * c[1, 1]) for c in covariances)


def in_blocks(rng):
    return rng.permutation(rng.permuted(np.arange(24).reshape(6, 4), axis=1)).ravel()


#: Each run's stimuli, the scheme that they get, and how far a trial's neighbours reach.
ORDERS = {
    "each once": (lambda rng: np.arange(60).reshape(6, 10), "circular", 1),
    "one run": (lambda rng: [rng.permutation(50)], "stretches", 4),
    "one order": (lambda rng: [np.arange(18)] * 3, "stretches", 2),
    "random orders": (lambda rng: [rng.permutation(14) for _ in range(4)], "free", 0),
    "one run with repeats": (lambda rng: [rng.permutation(np.arange(66) % 33)], "free", 4),
    "blocks": (lambda rng: [in_blocks(rng) for _ in range(3)], "blocks", 0),
    "two sets": (lambda rng: [12 * (run % 2) + rng.permutation(12) for run in range(6)], "within", 0),
}


def study(order, n_features=5):
    rng = np.random.default_rng(1)
    orders = ORDERS[order][0](rng)
    stimuli, runs = np.concatenate(orders), np.repeat(np.arange(len(orders)), list(map(len, orders)))
    features = rng.standard_normal((stimuli.max() + 1, n_features)) @ rng.standard_normal((n_features, n_features))
    # The third region has more than twice as many voxels as there are trials.
    labels = np.repeat([1, 2, 3], [7, 70, 140])
    signal = zscore(features)[stimuli] @ rng.standard_normal((n_features, len(labels))) / np.sqrt(n_features)
    patterns = signal + rng.standard_normal(signal.shape) + 2 * rng.standard_normal((len(runs), 1)) + runs[:, None]
    design = nr.FeatureDesign(features[stimuli], np.arange(len(runs)) % 2, stimuli, runs)
    return patterns, features, stimuli, runs, labels, design


@pytest.mark.parametrize("tiny_tiles", [False, True])
@pytest.mark.parametrize("order", ORDERS)
def test_the_statistic_and_its_draws_equal_the_loop(order, tiny_tiles, monkeypatch):
    if tiny_tiles:
        monkeypatch.setattr(tiles, "SIDE_STIMULI", 5)
        monkeypatch.setattr(sums, "BLOCK_VALUES", 100)
        monkeypatch.setattr(procedure, "_CHUNK_VALUES", 1000)
    patterns, features, stimuli, runs, labels, design = study(order, 80 if tiny_tiles else 5)
    result = nr.alignment_test(patterns, design, nr.Regions.from_labels(labels), N_DRAWS, seed=3, n_jobs=1 + tiny_tiles)
    _, scheme, reach = ORDERS[order]
    assert result.scheme == scheme
    draws = FeatureOrder(design, scale=True).relabelling("auto", 3).table(N_DRAWS)
    assert (np.sort(draws) == np.arange(len(features))).all()
    similarities, pairs = feature_similarities(features), counted_pairs(stimuli, runs, reach)
    for region in (1, 2, 3):
        g = pattern_similarity(patterns[:, labels == region], runs)
        expected = [slow_alignment(g, similarities, own, pairs) for own in (stimuli, *draws[:, stimuli])]
        found = [result.scores.loc[region, "alignment"], *result.null["alignment"][region - 1]]
        np.testing.assert_allclose(found, expected, atol=2e-5)


@pytest.mark.parametrize("order", ["each once", "random orders"])
def test_influence_is_the_slope_in_the_weight_of_a_group(order):
    patterns, features, stimuli, runs, labels, design = study(order)
    influence = nr.alignment_test(patterns[:, labels == 1], design, n_draws=1).influence["alignment"][0]
    g, pairs = pattern_similarity(patterns[:, labels == 1], runs), counted_pairs(stimuli, runs, ORDERS[order][2])
    groups, similarities = stimulus_groups(as_labels(stimuli, len(stimuli), "stimuli")), feature_similarities(features)
    shares = [(groups[pairs] == group).mean(axis=1) for group in range(20)]
    moved = [slow_alignment(g, similarities, stimuli, pairs, 1 + 1e-5 * share) for share in shares]
    np.testing.assert_allclose(influence, (moved - slow_alignment(g, similarities, stimuli, pairs)) / 1e-5, atol=1e-5)


def test_analyze_gives_the_low_level_numbers_by_default():
    patterns, features, stimuli, runs, labels, design = study("random orders")
    patterns[:, 0], patterns[3, 1], labels[2:5] = 1, np.nan, 0
    trials, table = pd.DataFrame({"stimulus": stimuli, "run": runs}), pd.DataFrame(features).rename_axis("stimulus")
    result = nr.analyze(patterns, trials, table, labels)
    expected = nr.alignment_test(patterns, design, nr.Regions.from_labels(labels))
    columns = [f"{prefix}alignment" for prefix in ("", "p_", "z_", "pfwe_", "pfdr_", "null_mean_", "null_sd_")]
    pd.testing.assert_frame_equal(result.scores[columns], expected.scores[columns])
    assert result.null["alignment"].shape == (3, 1000) and result.scores.loc[1, columns].isna().all()
    assert result.scores.loc[2, "p_alignment"] == 1 / 1001 and "(alignment, family-wise" in repr(result)
    assert not nr.analyze(patterns, trials, table, labels, alignment_draws=0).scores.filter(like="alignment").size


def test_a_draw_that_changes_nothing_ties(rng):
    stimuli = np.concatenate([rng.permutation(3) for _ in range(20)])
    features = np.array([[0.0], [1.0], [3.0]])[stimuli]
    design = nr.FeatureDesign(features, np.arange(60) // 15, stimuli)
    patterns = features * rng.standard_normal(30) + 0.3 * rng.standard_normal((60, 30))
    with pytest.warns(nr.AnalysisWarning, match="only 6 distinct relabellings"):
        assert nr.alignment_test(patterns, design, scheme="free").scores["p_alignment"].item() > 0.12


def test_features_that_make_all_stimuli_equally_alike_give_a_note_and_the_metrics(rng):
    trials = pd.DataFrame(
        {"stimulus": np.concatenate([rng.permutation(9) for _ in range(4)]), "run": np.arange(36) // 9}
    )
    with pytest.warns(nr.AnalysisWarning, match="There is no alignment"):
        result = nr.analyze(rng.random((36, 20)), trials, pd.DataFrame(np.eye(9)).rename_axis("stimulus"), cv="run")
    assert np.isnan(result["brain"]["p_alignment"]) and np.isfinite(result["brain"]["pattern_correlation"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_draws": 0}, "at least 1"),
        ({"n_draws": 1.5}, "whole number"),
        ({"scheme": "predictions"}, "no predictions"),
        ({"regions": nr.Regions.whole(3)}, "over 3 columns"),
    ],
)
def test_bad_arguments(options, message):
    patterns, *_, design = study("one run")
    with pytest.raises(nr.InputError, match=message):
        nr.alignment_test(patterns, design, **options)


def test_pereira(real_data):
    data, table = np.load(real_data / "pereira2018/patterns.npz"), np.load(real_data / "pereira2018/minilm.npz")
    design = nr.FeatureDesign(table["features"], np.arange(180) % 2, table["ids"], runs=np.zeros(180))
    regions = nr.Regions.from_labels(np.arange(9000) // 100 + 1)
    assert nr.alignment_test(np.hstack(data["patterns"]), design, regions).scores["z_alignment"].mean() >= 4.2
