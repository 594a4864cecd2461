"""What all films share, and what confounds explain, neither lifts a film's scores nor hides its effects."""

import numpy as np
import pandas as pd
import pytest

import nipype_rsa as nr
from benchmarks import null_designs


def mean_scores(design, n_studies=16, **options):
    scores = []
    for seed in range(n_studies):
        one = design(np.random.default_rng(seed))
        timing = {"events": one.trials, "repetition_time": null_designs.T_R, "start_time": 0, "alignment_draws": 99}
        result = nr.analyze_time_series(
            one.patterns, one.features, null_designs.ATLAS, **timing, **one.options | options
        )
        scores.append(result.scores)
    return pd.concat(scores).mean(numeric_only=True)


def confounded(effect):
    return lambda rng: null_designs.films(rng, effect, n_runs=1, seconds=400, confounded=True)


@pytest.mark.parametrize(
    "design",
    [
        lambda rng: null_designs.clips(rng, 0),
        lambda rng: null_designs.films(rng, 0, n_runs=3, seconds=160, mean=3),
        lambda rng: null_designs.films(rng, 0, n_runs=6, seconds=60),
        confounded(0),
    ],
    ids=["clips", "large feature means", "short runs", "confounded"],
)
def test_unrelated_features_score_at_chance(design):
    means = mean_scores(design)
    assert abs(means["pattern_rank_percentile"] - 0.5) < 0.025
    assert abs(means["rdm_correlation"]) < 0.03 and abs(means["z_alignment"]) < 0.6


def test_features_that_are_not_cleaned_score_below_chance_and_hide_an_effect(monkeypatch):
    cleaned = mean_scores(confounded(0.5))
    monkeypatch.setattr("nipype_rsa.core.design.film_design._cleaned", lambda features, *_: features)
    assert mean_scores(confounded(0))["pattern_rank_percentile"] < 0.47
    assert cleaned["z_alignment"] > mean_scores(confounded(0.5))["z_alignment"] + 0.5 > 2


def test_a_feature_of_one_film_alone_does_not_spoil_the_others():
    def with_rare_feature(rng):
        study = null_designs.films(rng, 1, n_runs=3, seconds=160)
        study.features["rare"] = rng.random(480) * (study.features["film"] == "film0x0")
        return study

    plain = mean_scores(lambda rng: null_designs.films(rng, 1, n_runs=3, seconds=160), 3)
    assert mean_scores(with_rare_feature, 3)["pattern_rank_percentile"] > plain["pattern_rank_percentile"] - 0.02 > 0.6


def test_features_that_differ_mainly_between_a_few_films_do_not_align_with_noise():
    def design(rng, within=0.1):
        study = null_designs.films(rng, 0, n_runs=4, seconds=100)
        study.features.iloc[:, 2:] = within * study.features.iloc[:, 2:] + rng.standard_normal((4, 8)).repeat(100, 0)
        return study

    assert abs(mean_scores(design)["z_alignment"]) < 0.5
    with pytest.raises(nr.InputError, match="no feature changes within a film"):
        mean_scores(lambda rng: design(rng, within=0))
