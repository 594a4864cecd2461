from itertools import product

import numpy as np
import pytest
import rsatoolbox
from scipy import ndimage, stats

from nipype_rsa import noise_ceiling
from nipype_rsa.core.inference import group_statistics as group
from nipype_rsa.core.inference.tfce import TFCE
from nipype_rsa.io.images.volumes import touching_voxels
from tests.core.comparing import assert_close
from tests.core.test_rdm import THEIR_NAMES


def test_intervals_use_the_participants_that_have_a_region(rng):
    scores = rng.random((2, 7))
    scores[1, :2] = np.nan
    found, expected = (
        group.describe(scores),
        stats.ttest_1samp(scores, 0, axis=1, nan_policy="omit").confidence_interval(),
    )
    assert_close([found["ci_low_"], found["ci_high_"]], expected)


@pytest.mark.parametrize("two_sided", [False, True])
def test_sign_flips_are_exhaustive_and_equal_the_max_t_test(rng, two_sided):
    effects = rng.normal(0.5, 1, (5, 7)) * np.arange(1, 6)[:, None]
    t = np.array([stats.ttest_1samp(effects * signs, 0, axis=1).statistic for signs in product((1, -1), repeat=7)])
    t = np.abs(t) if two_sided else t
    found = group.p_over_participants(effects, 0, two_sided=two_sided)
    assert_close(found["p_"], (t >= t[0] - 1e-12).mean(axis=0))
    assert_close(found["pfwe_"], (t.max(axis=1, keepdims=True) >= t[0] - 1e-12).mean(axis=0))


def test_the_group_p_is_the_larger_of_two(rng):
    scores, draws = rng.normal(0.4, 1, (4, 14)), rng.standard_normal((14, 4, 99))
    scores[2, 0] = draws[0, 2] = np.nan
    own = [group.Draws(np.delete(draws[0], 2, axis=0), np.array([0, 1, -1, 2]))]
    found = group.p_over_both(scores, own + [group.Draws(values, np.arange(4)) for values in draws[1:]], 1, 0)
    over_stimuli = (1 + (np.nanmean(draws, axis=0) >= np.nanmean(scores, axis=1, keepdims=True)).sum(axis=1)) / 100
    over_participants = group.p_over_participants(scores - draws.mean(axis=2).T, 0)["p_"]
    assert_close(found["p_"], np.maximum(over_stimuli, over_participants))
    assert_close(found["p_stimuli_"], over_stimuli)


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
