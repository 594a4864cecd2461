"""The influence of each group of stimuli, against the slope of each score as that group's rows gain weight."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import rankdata
from sklearn.model_selection import RepeatedKFold

from nipype_rsa import FeatureDesign, FeatureModel, Regions, analyze, feature_rsa
from nipype_rsa.core.labels import N_STIMULUS_GROUPS
from nipype_rsa.core.options.metrics import MATCHING_METRICS, METRICS
from nipype_rsa.core.scoring.influence import GroupSums
from tests.core import slow
from tests.core.comparing import assert_close

FIXED = {"method": "ridge", "lambda_selection": "fixed", "lambdas": 0.5}


def correlation(a, b, weights):
    covariance = np.cov(a, b, aweights=weights)
    return covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])


def weighted_scores(folds, weights, centering, counted):
    """The metrics, with a weight for each test row. A pair has the mean weight of its rows, and keeps its ranks."""
    by_row = np.concatenate(weights)
    by_trial = np.concatenate([slow.trial_scores(*fold) for fold in folds]).T
    matching = [np.average(scores[~np.isnan(scores)], weights=by_row[~np.isnan(scores)]) for scores in by_trial]
    by_pair = np.array([(w[i] + w[j]) / 2 for w in weights for i in range(len(w)) for j in range(i + 1, len(w))])
    sides = list(zip(*folds, strict=True))
    ranks = [rankdata(np.concatenate([slow.fold_rdm(fold, centering) for fold in side])[counted]) for side in sides]
    p, x = (np.concatenate(side).ravel() for side in sides)
    by_value = np.repeat(by_row, len(p) // len(by_row))
    mse, pooled = np.average((p - x) ** 2, weights=by_value), correlation(p, x, by_value)
    r_squared = 1 - mse / np.cov(x, aweights=by_value, ddof=0)
    return np.array([*matching, correlation(*ranks, by_pair[counted]), pooled, mse, r_squared, pooled])


def slow_influence(x, f, design, score_on="centered", centering="none"):
    """(n_metrics, n_groups)."""
    folds = [slow.scored_fold("ridge", x, f, fold.train, fold.test, 0.5, score_on) for fold in design.folds]
    counted = slice(None) if design.pair_strata is None else design.pair_strata == 0

    def scores(group, step):
        weights = [1 + step * (design.rows.groups[fold.test] == group) for fold in design.folds]
        return weighted_scores(folds, weights, centering, counted)

    return np.column_stack([(scores(group, 1e-4) - scores(group, -1e-4)) / 2e-4 for group in range(N_STIMULUS_GROUPS)])


def influence_in(result, place=0):
    return np.array([result.influence[name][place] for name in METRICS])


@pytest.mark.parametrize(
    ("score_on", "centering"),
    [("standardized", "none"), ("whitened", "items"), ("centered", "double"), ("raw", "none")],
)
def test_equals_slow_loop(rng, score_on, centering):
    x, f, blocks = slow.simulate(rng, n_trials=47, n_voxels=16, signal=1)
    design, labels = FeatureDesign(f, rng.permutation(blocks)), np.repeat([1, 2], [6, 10])
    model = FeatureModel(score_on=score_on, rdm_centering=centering, **FIXED)
    result = feature_rsa(x, design, model, Regions.from_labels(labels))
    for place in (0, 1):
        expected = slow_influence(x[:, labels == place + 1], f, design, score_on, centering)
        assert_close(influence_in(result, place), expected, rtol=1e-6, atol=1e-9)


def test_with_rows_tested_twice_a_fold_of_one_and_pairs_that_do_not_count(rng):
    x, f, blocks = slow.simulate(rng, n_trials=30, signal=1)
    splits = [(np.arange(1, 30), [0]), *RepeatedKFold(n_splits=3, n_repeats=2, random_state=0).split(f)]
    design = FeatureDesign(f, blocks, cv=splits)
    design.pair_strata = np.where(rng.random(6 * 45) < 0.7, 0, -1)
    found = influence_in(feature_rsa(x, design, FeatureModel(**FIXED)))
    assert_close(found, slow_influence(x, f, design), rtol=1e-6, atol=1e-9)


def test_a_large_baseline_costs_no_precision(rng):
    x, f, blocks = slow.simulate(rng)
    design, model = FeatureDesign(f, blocks), FeatureModel(score_on="raw", **FIXED)
    assert_close(*(influence_in(feature_rsa(x + shift, design, model)) for shift in (0, 1e7)), rtol=0, atol=1e-7)


def test_a_flat_trial_has_no_say_in_the_matching_metrics():
    by_trial = np.ones((1, 3, 8))
    by_trial[0, :, :3] = np.array([0.2, np.nan, 0.6])[:, None]
    sums = GroupSums(1)
    sums.add(by_trial, np.arange(3))
    assert_close([sums.influence()[name][0, :3] for name in MATCHING_METRICS], [[-0.1, 0, 0.1]] * 3)


def test_a_study_has_it_for_every_score(rng):
    stimuli, runs = np.tile(np.arange(18), 3), np.repeat([1, 2, 3], 18)
    f = rng.standard_normal((18, 3))
    x = (f @ rng.standard_normal((3, 12)))[stimuli] + rng.standard_normal((54, 12))
    trials, features = pd.DataFrame({"stimulus": stimuli, "run": runs}), pd.DataFrame(f).rename_axis("stimulus")
    result = analyze(x, trials, features, np.repeat([1, 2], [10, 2]))
    empty = ~np.isin(np.arange(N_STIMULUS_GROUPS), FeatureDesign(f, np.arange(18) // 6).rows.groups)
    assert list(result.influence) == ["alignment", *METRICS, "reliability"] and empty.any()
    for values in result.influence.values():
        assert values.shape == (2, N_STIMULUS_GROUPS) and values.dtype == np.float32
        assert abs(values[0].sum()) < 1e-6 and np.array_equal(values[0] == 0, empty)
        # The second region has too few voxels.
        assert np.isnan(values[1]).all()


def test_a_metric_without_a_score_has_none(rng):
    x, f, blocks = slow.simulate(rng, n_trials=12, n_blocks=12)
    missing = np.isnan(influence_in(feature_rsa(x, FeatureDesign(f, blocks), FeatureModel(**FIXED))))
    assert missing.mean(axis=1).tolist() == [0, 1, 1, 1, 0, 0, 0, 0]
