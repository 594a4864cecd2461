"""The default tests hold their level, by criteria that tests known to be invalid must fail.

Each study has new features for the same simulated scans. A refusal is an error here, and a missing p-value fails.
benchmarks/false_positives.py and benchmarks/group_false_positives.py measure the rates more precisely.
"""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import nipype_rsa as nr
from benchmarks import false_positives, null_designs
from tests.core.nulls import ATLAS, N_FEATURES, N_RUNS, N_VOXELS, PER_RUN, make_features, scan

SEED, ALPHA = 2027, 0.05
N_TRIALS = N_RUNS * PER_RUN
#: The times that a stimulus is shown, the number of consecutive stimuli with similar features, and the studies to run.
DESIGNS = {"each stimulus once": (1, 1, 20), "mini-blocks": (1, 4, 20), "each stimulus twice": (2, 1, 40)}
N_GROUP_STUDIES, N_PARTICIPANTS = 10, 6
METRICS = "pattern_correlation", "pattern_discrimination", "pattern_rank_percentile", "rdm_correlation", "alignment"
#: The least and the most of all regions that may be significant. The regions of a study share its features and draws,
#: which makes their scores over pairs rise and fall together, and so those rates are less precise.
LIMITS = dict.fromkeys(METRICS[:3], (0.025, 0.075)) | dict.fromkeys(METRICS[3:], (0.005, 0.1))
#: A group's p-value is the larger of two, and so is conservative.
GROUP_LIMITS = {metric: (least / 2, most) for metric, (least, most) in LIMITS.items()}


def analyze(participant, features, seed, **options):
    """With 19 draws, a p-value of 0.05 is the least, and a valid test gives it one time in 20."""
    draws = {"n_permutations": 19, "alignment_draws": 19, "random_seed": seed}
    return nr.analyze(*participant, features, ATLAS, progress=False, **draws, **options)


def faults(studies, limits):
    """How these null studies show that their test does not hold its level: a rate by the name of its column."""
    scores = pd.concat({number: study.scores for number, study in enumerate(studies)})
    most_with_a_finding = binom.ppf(0.999, len(studies), ALPHA)
    found = {}
    for metric, (least, most) in limits.items():
        p, family_wise = scores[f"p_{metric}"], scores[f"pfwe_{metric}"]
        assert p.notna().all() and family_wise.notna().all()
        if not least <= (rate := (p <= ALPHA).mean()) <= most:
            found[p.name] = rate
        has_a_finding = family_wise.groupby(level=0).min() <= ALPHA
        if has_a_finding.sum() > most_with_a_finding:
            found[family_wise.name] = has_a_finding.mean()
    return found


def assert_too_liberal(studies, limits):
    assert faults(studies, limits).get("p_pattern_discrimination", 0) > ALPHA


def null_participant(n_showings, cluster, n_studies):
    """One participant's scans, and each study's features."""
    rng, n_stimuli = np.random.default_rng(SEED), N_TRIALS // n_showings
    order = np.concatenate([np.arange(n_stimuli), *(rng.permutation(n_stimuli) for _ in range(n_showings - 1))])
    participant = scan(rng, rng.standard_normal((n_stimuli, N_VOXELS)), order)
    return participant, [make_features(rng, n_stimuli, cluster) for _ in range(n_studies)]


def null_studies(participant, feature_sets, **options):
    return [analyze(participant, features, seed, **options) for seed, features in enumerate(feature_sets)]


def null_groups():
    """For each study, the results of participants who share their stimuli and patterns, each in an order of their own.

    Trials are far enough apart that an estimate is mostly of its own stimulus.
    """
    rng = np.random.default_rng(SEED)
    evoked = 2 * rng.standard_normal((N_TRIALS, N_VOXELS))
    group = [scan(rng, evoked, rng.permutation(N_TRIALS), gaps=(5, 8)) for _ in range(N_PARTICIPANTS)]
    feature_sets = [make_features(rng, N_TRIALS) for _ in range(N_GROUP_STUDIES)]
    return [[analyze(one, features, seed) for one in group] for seed, features in enumerate(feature_sets)]


@pytest.mark.parametrize("design", DESIGNS)
def test_the_default_test_holds_its_level_and_shuffling_predictions_does_not(design):
    data = null_participant(*DESIGNS[design])
    assert faults(null_studies(*data), LIMITS) == {}
    assert_too_liberal(null_studies(*data, permutation_scheme="predictions"), LIMITS)


@pytest.mark.parametrize("design", null_designs.DESIGNS)
def test_every_ordinary_design_is_tested_and_few_null_studies_are_significant(design):
    n_studies = 12
    counts = false_positives.count_significant(null_designs.DESIGNS[design], n_studies)
    assert set(METRICS) <= set(counts)
    assert np.max(list(counts.values())) <= binom.ppf(0.9999, n_studies, ALPHA)


@pytest.mark.parametrize("design", [name for name, scheme in false_positives.CONTROLS.items() if scheme == "free"])
def test_free_draws_fail_where_neighbours_are_alike(design):
    counts = false_positives.count_significant(null_designs.DESIGNS[design], 80, permutation_scheme="free")
    assert min(counts[test].max() for test in ("alignment", "standard", "vector")) > binom.ppf(0.9999, 80, ALPHA)


def test_the_group_test_holds_its_level_and_sign_flips_alone_do_not():
    groups = null_groups()
    assert faults([nr.group_test(results) for results in groups], GROUP_LIMITS) == {}
    assert_too_liberal([nr.group_test(results, group_test="participants") for results in groups], GROUP_LIMITS)


def test_a_weak_effect_is_found():
    rng = np.random.default_rng(SEED)
    features = make_features(rng, N_TRIALS)
    encoded = features.to_numpy() @ rng.standard_normal((N_FEATURES, N_VOXELS)) / np.sqrt(2 * N_FEATURES)
    evoked = 0.4 * encoded + rng.standard_normal(encoded.shape)
    results = [analyze(scan(rng, evoked, np.arange(N_TRIALS)), features, 0) for _ in range(N_PARTICIPANTS)]
    for result in (results[0], nr.group_test(results)):
        assert (result.scores["p_pattern_discrimination"] <= ALPHA).mean() > 0.5
