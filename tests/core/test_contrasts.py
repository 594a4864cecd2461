"""Tests of differences, against slow loops and scipy."""

from itertools import combinations, product

import numpy as np
import pytest
from scipy import stats

from nipype_rsa.core.inference import rivals
from nipype_rsa.core.inference.contrasts import N_FLIPS, Contrast, above_zero
from nipype_rsa.core.inference.group_statistics import Draws, flipped_signs
from nipype_rsa.core.inference.rivals import Rival, Rivals
from nipype_rsa.core.inference.two_factor import Agreement

N_GROUPS, FACTOR = 20, 2


def cells(rng, n_regions, n_participants, effect=0.0):
    """Each participant's mean score in each group of stimuli."""
    shape = n_regions, n_participants, N_GROUPS
    return (
        effect + rng.normal(size=shape) + rng.normal(size=(n_regions, 1, N_GROUPS)) + rng.normal(size=(*shape[:2], 1))
    )


def rival(table):
    influence = (table - table.mean(axis=2, keepdims=True)) / N_GROUPS
    rows = np.arange(len(table))
    return Rival(
        table.mean(axis=2), {place: Draws(influence[:, place], rows) for place in range(table.shape[1])}, FACTOR
    )


def contrast(table):
    scores, influence, *_ = rival(table)
    return Contrast(scores, Agreement.of(one.read() for one in influence.values()), FACTOR)


def slow_error(table):
    """Of one region, from the mean squares of a two-way analysis of variance."""
    n, factor = len(table), FACTOR * (N_GROUPS / (N_GROUPS - 2)) ** 2
    by_participant, by_group = table.mean(axis=1), table.mean(axis=0)
    if n == 1:
        return np.sqrt(factor) * stats.sem(by_group)
    residuals = table - by_participant[:, None] - by_group + table.mean()
    interaction = (residuals**2).sum() / ((n - 1) * (N_GROUPS - 1)) / table.size
    return np.sqrt(
        max(stats.sem(by_participant) ** 2, interaction) + factor * max(stats.sem(by_group) ** 2 - interaction, 0)
    )


@pytest.mark.parametrize("n", [1, 3, 8, 30])
def test_intervals_and_p_values_are_those_of_the_two_factor_t(rng, n):
    table = cells(rng, 6, n, effect=0.8)
    found = contrast(table).described() | above_zero(contrast(table), seed=0)
    errors, freedom = np.array([slow_error(own) for own in table]), (min(n, N_GROUPS) if n > 1 else N_GROUPS) - 1
    means = table.mean(axis=(1, 2))
    np.testing.assert_allclose([found["ci_low_"], found["ci_high_"]], stats.t.interval(0.95, freedom, means, errors))
    np.testing.assert_allclose(found["p_"], stats.t.sf(means / errors, freedom), rtol=1e-6)
    np.testing.assert_allclose(found["pfdr_"], stats.false_discovery_control(found["p_"]))


def test_family_wise_p_values_come_from_the_largest_t_over_regions_and_pairs(rng):
    tables = {name: cells(rng, 5, 7, effect) for name, effect in zip("abc", (0, 1, 3.5), strict=True)}
    pairs = list(combinations(tables, 2))
    found = Rivals({name: rival(table) for name, table in tables.items()}, True, 3).tested(pairs)
    differences = np.concatenate([tables[first] - tables[second] for first, second in pairs])
    t = np.abs([own.mean() / slow_error(own) for own in differences])
    by_flips = []
    every_flip = np.array(list(product((1, -1), repeat=7)))[1:]
    for terms, flips in (
        (differences.mean(axis=2), every_flip),
        (differences.mean(axis=1), flipped_signs(20, 3, N_FLIPS).T),
    ):
        largest = np.abs(stats.ttest_1samp(terms * flips[:, None], 0, axis=2).statistic).max(axis=1)
        by_flips.append((1 + (largest >= t[:, None]).sum(axis=1)) / (1 + len(flips)))
    p = 2 * stats.t.sf(t, 6)
    np.testing.assert_allclose(found["pfwe_"].ravel(), np.clip(np.max(by_flips, axis=0), p, 15 * p), rtol=1e-6)
    assert found["pfwe_"].min() < 0.05 < found["pfwe_"].max()


def test_with_the_stimuli_fixed_p_values_are_of_sign_flips(rng):
    tables = {"a": cells(rng, 4, 7, 1), "b": cells(rng, 4, 7)}
    found = Rivals({name: rival(table) for name, table in tables.items()}, False, 0).tested([("a", "b")])
    differences = (tables["a"] - tables["b"]).mean(axis=2)
    expected = stats.permutation_test((differences,), np.mean, permutation_type="samples", axis=1).pvalue
    np.testing.assert_allclose(found["p_"][0], expected)


def test_scores_that_are_equal_but_for_rounding_do_not_differ(rng):
    table = cells(rng, 5, 8)
    found = Rivals({"a": rival(table), "b": rival(table + 1e-12)}, True, 0).tested([("a", "b")])
    assert found["p_"].min() > 0.99


@pytest.mark.parametrize("loaded_values", [rivals.LOADED_VALUES, 2000])
def test_the_profile_agrees_with_the_tests_of_pairs_however_it_is_read(rng, monkeypatch, loaded_values):
    monkeypatch.setattr(rivals, "LOADED_VALUES", loaded_values)
    tables = {name: cells(rng, 12, 9, rng.uniform(0, 6, (12, 1, 1))) for name in "abcd"}
    for table in tables.values():
        table[3] = np.nan
    tables["c"][5, :2] = np.nan
    contest, pairs = (
        Rivals({name: rival(own) for name, own in tables.items()}, True, 0),
        list(combinations("abcd", 2)),
    )
    differs = dict(zip(map(frozenset, pairs), contest.tested(pairs)["pfwe_"] <= 0.05, strict=True))
    means, best, is_tied = contest.profile()
    assert best[3] == -1 and not is_tied[3].any() and 11 < is_tied.sum() < 44
    for region in set(range(12)) - {3}:
        complete = slice(2 * (region == 5), None)
        np.testing.assert_allclose(means[region], [table[region, complete].mean() for table in tables.values()])
        leader = "abcd"[means[region].argmax()]
        expected = [name == leader or not differs[frozenset((name, leader))][region] for name in "abcd"]
        assert best[region] == means[region].argmax() and is_tied[region].tolist() == expected


def test_two_participants_with_the_same_difference_prove_nothing(rng):
    table = rng.normal(size=(1, 2, N_GROUPS))
    table[0, 1] = -table[0, 0] + 2 * table[0, 0].mean()
    assert above_zero(contrast(table + 0.1 - table.mean()), seed=0)["p_"] > 0.1


def test_neither_of_two_models_below_chance_is_the_better(rng):
    models = {"a": rival(cells(rng, 3, 9, np.array([-9, 0, 9])[:, None, None])), "b": rival(cells(rng, 3, 9, -20))}
    found = Rivals(models, True, 0, chance=0.0).tested([("a", "b")])
    assert (found["ci_low_"] > 5).all() and (found["pfwe_"][0] <= 0.05).tolist() == [False, False, True]


def test_a_model_is_not_best_for_having_better_participants(rng):
    tables = {"a": cells(rng, 3, 30, 6), "b": cells(rng, 3, 30)}
    tables["a"][:, 10:], tables["b"][:, 10:] = np.nan, tables["b"][:, 10:] + 20
    _, best, is_tied = Rivals({name: rival(table) for name, table in tables.items()}, True, 0).profile()
    assert (best == 0).all() and not is_tied[:, 1].any()
