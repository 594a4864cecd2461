from itertools import combinations, product

import numpy as np
import pytest
import rsatoolbox
from scipy import ndimage, stats

from nipype_rsa import noise_ceiling
from nipype_rsa.core.inference import group_statistics as group
from nipype_rsa.core.inference import two_factor, widening
from nipype_rsa.core.inference.contrasts import Contrast, Family
from nipype_rsa.core.inference.tfce import TFCE
from nipype_rsa.io.images.volumes import touching_voxels
from tests.core.comparing import assert_close
from tests.core.test_rdm import THEIR_NAMES


def test_intervals_use_the_participants_that_have_a_region(rng):
    scores = rng.random((2, 7))
    scores[1, :2] = np.nan
    found, expected = (
        group.describe(scores, two_factor.over_participants(scores)),
        stats.ttest_1samp(scores, 0, axis=1, nan_policy="omit").confidence_interval(),
    )
    assert_close([found["ci_low_"], found["ci_high_"]], expected)


@pytest.mark.parametrize("two_sided", [False, True])
def test_sign_flips_are_exhaustive_and_equal_the_max_t_test(rng, two_sided):
    effects = rng.normal(0.5, 1, (5, 7)) * np.arange(1, 6)[:, None]
    t = np.array([stats.ttest_1samp(effects * signs, 0, axis=1).statistic for signs in product((1, -1), repeat=7)])
    t = np.abs(t) if two_sided else t
    found = group.p_over_participants(effects, 0)
    if two_sided:
        family = Family(0, two_sided=True)
        found = family.p_values(family.add(Contrast(effects, None, 1)))
    assert_close(found["p_"], (t >= t[0] - 1e-12).mean(axis=0))
    of_largest = (t.max(axis=1, keepdims=True) >= t[0] - 1e-12).mean(axis=0)
    assert_close(found["pfwe_"], np.minimum(of_largest, 5 * found["p_"]) if two_sided else of_largest)


def test_the_group_p_is_the_larger_of_two(rng):
    scores, draws = rng.normal(0.4, 1, (4, 14)), rng.standard_normal((14, 4, 99))
    scores[2, 0] = draws[0, 2] = np.nan
    own = [group.Draws(np.delete(draws[0], 2, axis=0), np.array([0, 1, -1, 2]))]
    pool = group.pool_draws(own + [group.Draws(values, np.arange(4)) for values in draws[1:]])
    found = group.p_over_both(np.nanmean(scores, axis=1), pool.draws, scores - pool.null_means, 1, 0)
    over_stimuli = (1 + (np.nanmean(draws, axis=0) >= np.nanmean(scores, axis=1, keepdims=True)).sum(axis=1)) / 100
    over_participants = group.p_over_participants(scores - draws.mean(axis=2).T, 0)["p_"]
    assert_close(found["p_"], np.maximum(over_stimuli, over_participants))
    assert_close(found["p_stimuli_"], over_stimuli)


def test_the_two_factor_interval_equals_an_analysis_of_variance(rng):
    """Of 9 participants × 6 groups. The other groups are empty, and a tenth participant lacks the region."""
    cells = rng.normal(size=(9, 6)) + rng.normal(size=6) + rng.normal(size=(9, 1))
    scores = cells.mean(axis=1)
    influence = np.pad((cells - scores[:, None]) / 6, ((0, 0), (0, 14)))
    residuals = cells - scores[:, None] - cells.mean(axis=0) + cells.mean()
    vp, vg, vi = scores.var(ddof=1) / 9, cells.mean(axis=0).var(ddof=1) / 6, (residuals**2).sum() / (8 * 5) / 54
    assert vg > vi
    scores, agreement = np.append(scores, np.nan)[None], [*influence[:, None], np.full((1, 20), np.nan)]
    found = group.describe(scores, two_factor.over_both(scores, two_factor.Agreement.of(agreement)))
    expected = stats.t.interval(0.95, 5, cells.mean(), np.sqrt(vp + 4 * (vg - vi)))
    assert_close([found["ci_low_"][0], found["ci_high_"][0]], expected)


def test_stimuli_that_all_score_alike_leave_the_interval_over_participants(rng):
    scores = rng.random((2, 30))
    found = two_factor.over_both(scores, two_factor.Agreement.of(np.zeros((30, 2, 20))))
    assert_close(np.array(found), [stats.sem(scores, axis=1) ** 2, [29, 29]])


def test_widened_draws_have_the_variance_of_correlated_teams(rng):
    draws, teams = rng.gamma(3, size=(5, 1, 20_000)) * np.arange(1, 6)[:, None, None], [[0, 3], [1], [2, 4]]
    influence = rng.normal(size=(3, 1, 20)) + rng.normal(size=20)
    pool = group.pool_draws([group.Draws(values, np.arange(1)) for values in draws], teams=teams)
    assert_close(pool.skewness, stats.skew(draws, axis=2).mean(axis=0))
    sds, pairs = [draws[team].sum(axis=0).std(ddof=1) / 5 for team in teams], list(combinations(range(3), 2))
    lengths = np.linalg.norm(influence[:, 0], axis=1)
    correlation = sum(influence[a, 0] @ influence[b, 0] for a, b in pairs) / sum(
        lengths[[a, b]].prod() for a, b in pairs
    )
    expected = np.square(sds).sum() + 2 * correlation * sum(sds[a] * sds[b] for a, b in pairs)
    agreement = two_factor.Agreement.of(influence)
    variance = widening.variance_across_teams(pool, agreement)
    assert_close(variance.value, [expected])
    far_out = draws.mean() + 4 * np.sqrt(expected)
    tested = widening.widen(pool, np.array([far_out]), variance, agreement, 0)
    assert_close([pool.draws.mean(), pool.draws.var()], [draws.mean(), expected], rtol=0.02)
    assert draws.mean() + 3 * np.sqrt(expected) < tested[0] < far_out


def test_shared_stimuli_need_shared_draws():
    same, own = [np.arange(10)] * 4, [np.arange(10) + 10 * k for k in range(4)]
    assert group.draws_cover_stimuli(same, "aaaa") and group.draws_cover_stimuli(own, "abcd")
    assert not group.draws_cover_stimuli(same, "aabc")


def test_tfce_equals_summing_over_thresholds(rng):
    mask = rng.random((8, 7, 6)) > 0.15
    heights = ndimage.gaussian_filter(rng.standard_normal(mask.shape), 1).round(2) * mask
    expected, step = np.zeros(mask.shape), 0.0005
    for height in np.arange(step / 2, heights.max(), step):
        clusters = ndimage.label(heights > height)[0]
        expected += (clusters > 0) * np.sqrt(np.bincount(clusters.ravel()))[clusters] * height**2 * step
    assert_close(TFCE(touching_voxels(mask), mask.sum())(heights[mask]), expected[mask], rtol=1e-3)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("method", ["pearson", "spearman", "tau-a", "cosine", "whitened-cosine", "whitened-pearson"])
def test_ceilings_equal_rsatoolbox(rng, method):
    vectors = (rng.random(45) + rng.random((5, 45))) * np.arange(1, 6)[:, None]
    expected = rsatoolbox.inference.boot_noise_ceiling(rsatoolbox.rdm.RDMs(vectors), THEIR_NAMES.get(method, method))
    assert_close(noise_ceiling(vectors, method), expected, atol=1e-10)
