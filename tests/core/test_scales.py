"""``score_on``, ``rdm_centering`` and the pairs that count, against plain loops."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform
from scipy.stats import spearmanr

from nipype_rsa import FeatureDesign, FeatureModel, Regions, analyze, feature_rsa, permutation_test
from nipype_rsa.cli.parser import build_parser
from nipype_rsa.core.design.rows import Rows, StimulusRows, Trials
from nipype_rsa.core.encoding import evidence
from nipype_rsa.core.encoding.engine import Engine
from nipype_rsa.core.encoding.feature_rsa import FeatureRSA
from nipype_rsa.core.labels import as_labels, id_hashes
from nipype_rsa.core.numeric.workers import Workers
from nipype_rsa.core.options.metrics import METRICS
from nipype_rsa.core.options.steps import PermutationOptions
from nipype_rsa.core.scoring import scales
from nipype_rsa.core.scoring.fold_rdms import FoldPairs
from nipype_rsa.core.scoring.matching import Prediction
from nipype_rsa.core.scoring.reliability import split_half_reliability
from nipype_rsa.core.scoring.scorer import Scorer
from nipype_rsa.interfaces import FitFeatureRSA
from tests.core import slow
from tests.core.comparing import assert_close, assert_equal, assert_same_scores

SCALES = "standardized", "whitened", "centered", "raw"
CENTERINGS = "none", "items", "double"
FIXED = {"method": "ridge", "lambda_selection": "fixed", "lambdas": 0.5}


def correlated(rng, **shape):
    """Patterns whose voxels share noise, so that whitening matters."""
    x, f, blocks = slow.simulate(rng, signal=1, **shape)
    return x + rng.standard_normal((len(x), 2)) @ rng.standard_normal((2, x.shape[1])), f, blocks


def slow_folds(x, f, blocks, score_on, method="ridge", value=0.5):
    """Each fold's predicted patterns, and each one's observed patterns."""
    splits = [(np.flatnonzero(blocks != block), np.flatnonzero(blocks == block)) for block in np.unique(blocks)]
    return list(zip(*(slow.scored_fold(method, x, f, *split, value, score_on) for split in splits), strict=True))


def rdms_of(predicted, observed, centering):
    """The distances of one fold that holds these patterns, and their correlation."""
    regions = Regions.whole(predicted.shape[1])
    scorer = Scorer(regions, FoldPairs(np.array([len(predicted)]), centering), ["rdm_correlation"])
    sides = [np.ascontiguousarray(side.T, dtype=float) for side in (predicted, observed)]
    scale = scales.Scale.unchanged(regions, regions.n_columns)
    scorer.add(Prediction(sides[0], regions.columns, np.empty(0)), sides[1], scale)
    return scorer.distances[0], scorer.scores().item()


def test_studies_score_in_z_units_and_the_low_level_does_not(rng):
    x, f, blocks = slow.simulate(rng)
    trials = pd.DataFrame({"stimulus": np.arange(48), "run": blocks})
    features = pd.DataFrame(f).rename_axis("stimulus")
    first, rescaled = (analyze(x * units, trials, features) for units in (1, np.logspace(-2, 2, 12)))
    assert_same_scores(first.scores, rescaled.scores, 1e-12)
    assert first.settings["score_on"] == "standardized" and first.settings["rdm_centering"] == "none"
    assert FeatureModel().score_on == "centered"


def test_the_command_and_the_node_offer_the_choices():
    text = build_parser().format_help()
    assert "--score-on {standardized,whitened,centered,raw}" in text and "--rdm-centering {none,items,double}" in text
    assert "--no-lambda-one-se" in text
    inputs = FitFeatureRSA(score_on="whitened", rdm_centering="double").inputs
    assert (inputs.score_on, inputs.rdm_centering) == ("whitened", "double")


@pytest.mark.parametrize("score_on", SCALES)
@pytest.mark.parametrize(
    ("options", "value"), [(FIXED, 0.5), ({"method": "pls", "ncomp_selection": "max", "max_comps": 3}, 3)]
)
def test_every_metric_in_overlapping_regions(rng, score_on, options, value):
    # There are 36 training rows, so the regions are whitened by voxels, at the boundary, and by rows.
    x, f, blocks = correlated(rng, n_voxels=60)
    masks = {size: np.arange(60) >= 60 - size for size in (7, 36, 37, 60)}
    model = FeatureModel(score_on=score_on, return_predictions=True, **options)
    result = feature_rsa(x, FeatureDesign(f, blocks), model, Regions.from_masks(masks))
    for size, mask in masks.items():
        expected = slow.metrics(*slow_folds(x[:, mask], f, blocks, score_on, model.method, value))
        assert_close(result.scores.loc[size, list(METRICS)], expected, rtol=0, atol=1e-9)
        in_own_units = slow_folds(x[:, mask], f, blocks, "raw", model.method, value)[0]
        assert_close(result.predictions[size].predicted, np.concatenate(in_own_units), rtol=0, atol=1e-9)
        assert_equal(result.predictions[size].observed, x[:, mask])


def test_whitening_however_the_work_is_cut(rng, monkeypatch):
    x, f, blocks = correlated(rng, n_voxels=16)
    regions = Regions.from_masks({start: (np.arange(16) - start) % 16 < 6 for start in range(16)})
    design, model = FeatureDesign(f, blocks), FeatureModel(score_on="whitened", **FIXED)
    whole = feature_rsa(x, design, model, regions).scores
    monkeypatch.setattr(scales, "_WHITENING_VALUES", 48 * 24)
    monkeypatch.setattr("nipype_rsa.core.encoding.engine.BATCH_VALUES", 12 * 12)
    assert len(Engine(design, model).chunks(regions)) == 4
    assert_same_scores(whole, feature_rsa(x, design, model, regions).scores, 1e-12)


@pytest.mark.parametrize("score_on", SCALES)
def test_tuning_by_a_matching_metric_is_on_the_same_scale(rng, score_on):
    x, f, blocks = correlated(rng, n_features=12)
    options = {"lambda_objective": "pattern_discrimination", "score_on": score_on}
    found = feature_rsa(x, FeatureDesign(f, blocks), FeatureModel.for_study(options)).folds["lambda"]

    def loss(outer, inner, value):
        train, test = np.flatnonzero(~np.isin(blocks, [outer, inner])), np.flatnonzero(blocks == inner)
        return -slow.trial_scores(*slow.scored_fold("ridge", x, f, train, test, value, score_on))[:, 1].mean()

    for outer in range(4):
        losses = [[loss(outer, inner, value) for value in slow.RIDGE_GRID] for inner in {0, 1, 2, 3} - {outer}]
        assert found[outer] == pytest.approx(slow.RIDGE_GRID[slow.choose(losses, one_se=False)])


def test_draws_are_scored_as_the_observed_analysis_is(rng):
    x, f, blocks = correlated(rng)
    model, design = FeatureModel(score_on="whitened", rdm_centering="double", **FIXED), FeatureDesign(f, blocks)
    null = permutation_test(x, design, model, n_permutations=2, scheme="free").null
    shown = FeatureRSA(design, model, PermutationOptions(2, "free")).relabelling.draw(1)
    expected = feature_rsa(x, FeatureDesign(f[shown], blocks), model).scores.iloc[0]
    assert_close([null[name][0, 1] for name in METRICS], expected[list(METRICS)], rtol=0, atol=1e-6)


@pytest.mark.parametrize("score_on", ["raw", "whitened"])
@pytest.mark.parametrize("centering", CENTERINGS)
def test_centred_rdms_are_scored_kept_and_shown(rng, centering, score_on, monkeypatch):
    x, f, blocks = correlated(rng, n_trials=47)
    model = FeatureModel(score_on=score_on, rdm_centering=centering, return_rdm_vectors=True, **FIXED)
    design, folds = FeatureDesign(f, blocks), slow_folds(x, f, blocks, score_on)
    result = feature_rsa(x, design, model)
    rdms = [[slow.fold_rdm(fold, centering) for fold in side] for side in folds]
    expected = slow.metrics(*folds)
    expected[3] = spearmanr(*map(np.concatenate, rdms))[0]
    assert_close(result.scores[list(METRICS)].iloc[0], expected, rtol=0, atol=1e-10)

    monkeypatch.setattr(evidence, "_MAX_ROWS", 5)
    shown = evidence.predicted_and_observed(Engine(design, model), x, Regions.whole(12), np.full(4, 0.5)).vectors
    kept, within = result.rdm_vectors, pdist(blocks[:, None]) == 0
    for side, vectors, few in zip(rdms, (kept.predicted, kept.observed), shown, strict=True):
        assert_close(vectors[0, within], np.concatenate(side), rtol=0, atol=1e-10)
        assert_close(few, squareform(squareform(side[0])[:5, :5]), rtol=0, atol=1e-10)


def test_a_worked_example_of_centring_items():
    x, a = np.array([[2, 1, 4], [1, 3, 3], [-1, 4, 4], [2, 0, 5]]), np.sqrt(3) / 2
    distances, _ = rdms_of(x, x + np.array([50, -3, 7]), "items")
    assert_close(distances, [[1.5, 2, 1 - a, 0.5, 1 + a, 1 + a]] * 2, rtol=0, atol=1e-12)


@pytest.mark.parametrize(("centering", "n_missing"), [("items", 4), ("double", 10)])
def test_a_pattern_that_is_its_folds_mean_has_no_distances(rng, centering, n_missing):
    predicted, observed = rng.standard_normal((2, 5, 6))
    predicted[4] = predicted[:4].mean(axis=0)
    distances, correlation = rdms_of(predicted + 100, observed, centering)
    assert np.isnan(distances).sum(axis=1).tolist() == [n_missing] * 2
    if centering == "items":
        others = [pdist((side - side.mean(axis=0))[:4], "correlation") for side in (predicted, observed)]
        assert correlation == pytest.approx(spearmanr(*others)[0])
    else:
        assert np.isnan(correlation)


def test_equal_predictions_leave_nothing_once_centred(rng):
    distances, correlation = rdms_of(np.tile(rng.normal(100, 1, 6), (7, 1)), rng.standard_normal((7, 6)), "items")
    assert np.isnan(distances).all() and np.isnan(correlation)


@pytest.mark.parametrize(("centering", "constant"), [("items", 2), ("double", 1)])
def test_centred_folds_of_two_have_one_distance_and_no_correlation(rng, centering, constant):
    x, f, blocks = slow.simulate(rng, n_trials=16, n_blocks=8)
    model = FeatureModel(rdm_centering=centering, return_rdm_vectors=True, **FIXED)
    result, within = feature_rsa(x, FeatureDesign(f, blocks), model), pdist(blocks[:, None]) == 0
    assert_equal([result.rdm_vectors.predicted[0, within], result.rdm_vectors.observed[0, within]], constant)
    assert np.isnan(result.scores["rdm_correlation"].item())


@pytest.mark.parametrize("centering", CENTERINGS)
def test_pairs_count_about_the_mean_of_their_stratum_or_not_at_all(rng, centering):
    x, f, blocks = slow.simulate(rng, n_trials=47, signal=1)
    design, within = FeatureDesign(f, blocks), pdist(blocks[:, None]) == 0
    design.pair_strata = strata = rng.integers(-1, 3, within.sum())
    counted = strata >= 0
    result = feature_rsa(x, design, FeatureModel(rdm_centering=centering, return_rdm_vectors=True, **FIXED))
    folds = slow_folds(x, f, blocks, "centered")
    rdms = np.array([np.concatenate([slow.fold_rdm(fold, centering) for fold in side]) for side in folds])
    means = np.column_stack([rdms[:, strata == stratum].mean(axis=1) for stratum in strata])
    rdms += rdms[:, counted].mean(axis=1, keepdims=True) - means
    expected = slow.metrics(*folds)
    expected[3] = spearmanr(*rdms[:, counted])[0]
    assert_close(result.scores[list(METRICS)].iloc[0], expected, rtol=0, atol=1e-10)
    kept = [result.rdm_vectors.predicted[0, within], result.rdm_vectors.observed[0, within]]
    assert_close(kept, np.where(counted, rdms, np.nan), rtol=0, atol=1e-10, n_undefined=2 * (~counted).sum())


def repeats(kind, stimuli, runs):
    return kind(Trials(as_labels(stimuli, len(runs), "stimuli"), as_labels(runs, len(runs), "runs")))


@pytest.mark.parametrize("kind", [Rows, StimulusRows])
@pytest.mark.parametrize("score_on", SCALES)
def test_reliability_and_its_influence(rng, score_on, kind):
    # The first two stimuli are shown once, and so only help to scale the 15 others.
    stimuli, runs = np.append([0, 1], np.tile(np.arange(2, 17), 4)), np.append([0, 0], np.repeat(np.arange(4), 15))
    x = correlated(rng, n_trials=62, n_voxels=20)[0] + rng.standard_normal((17, 20))[stimuli]
    rows, groups = repeats(kind, stimuli, runs), id_hashes(np.arange(17)) % 20
    found, influence = split_half_reliability(x, rows, Regions.whole(20), Workers(1, False), score_on)

    halves = [np.array([x[(stimuli == k) & (runs % 2 == h)].mean(axis=0) for k in range(2, 17)]) for h in (0, 1)]
    halves = np.array([half - half.mean(axis=0) for half in halves])
    means = np.array([x[stimuli == k].mean(axis=0) for k in range(17)])
    order = sorted(range(2, 17), key=lambda k: (groups[k], id_hashes(np.array([k]))[0]))
    scores = np.zeros(17)
    for part in np.reshape(order, (5, 3)):
        training = x[~np.isin(stimuli, part)] if kind is Rows else np.delete(means, part, axis=0)
        for k in part:
            pair = halves[:, k - 2]
            if score_on in ("standardized", "whitened"):
                pair = slow.on_scale(pair / training.std(axis=0, ddof=1), training, score_on)
            scores[k] = np.corrcoef(pair)[0, 1]
    assert_close(found, [scores[2:].mean()], rtol=1e-10)
    assert influence.dtype == np.float32
    assert_close(influence[0], np.bincount(groups[2:], scores[2:] - scores[2:].mean(), 20) / 15, rtol=0, atol=1e-8)


@pytest.mark.parametrize("score_on", ["standardized", "whitened"])
def test_the_reliability_of_noise_is_zero(rng, score_on):
    rows = repeats(StimulusRows, np.tile(np.arange(10), 2), np.repeat([1, 2], 10))
    regions = Regions.from_labels(1 + np.arange(6000) // 30)
    found, _ = split_half_reliability(rng.standard_normal((20, 6000)), rows, regions, Workers(1, False), score_on)
    assert abs(found.mean()) < 3 * found.std() / np.sqrt(len(found)) < 0.02
