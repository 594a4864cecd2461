"""Draws and influence: packed, saved, joined from shares and read back."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import nipype_rsa as nr
from nipype_rsa.core.inference import packing
from nipype_rsa.core.inference.p_values import summarize
from nipype_rsa.core.results import Result
from nipype_rsa.io.derivatives import hdf5
from nipype_rsa.io.derivatives.parts import join_parts, save_part
from nipype_rsa.io.derivatives.stored import Stored

RANK = "pattern_rank_percentile"


def participant(seed, **options):
    features = pd.DataFrame(np.random.default_rng(0).normal(size=(24, 3))).rename_axis("stimulus")
    trials = pd.DataFrame({"stimulus": features.index, "run": np.arange(24) // 6})
    patterns = np.random.default_rng(seed).normal(size=(24, 20))
    return nr.analyze(patterns, trials, features, np.arange(20) // 5 + 1, progress=False, **options)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_packing_keeps_gaps_extremes_and_ties(rng, dtype):
    values = (rng.standard_t(2, (6, 400)) * 10.0 ** np.arange(-3, 3)[:, None]).astype(dtype)
    values[0], values[1], values[2, ::3] = np.nan, 0.25, np.nan
    anchors = np.array([np.nan, 0.25, values[2, 1], values[3].max(), 1e9, np.nan])
    packed = packing.Packed.of(values, anchors)
    found = np.asarray(packed)
    assert found.dtype == dtype and packed.codes.nbytes == values.size
    np.testing.assert_array_equal(np.isnan(found), np.isnan(values))
    for own, exact in zip(found[1:], values[1:], strict=True):
        assert np.nanmax(np.abs(own - exact)) <= (np.nanmax(exact) - np.nanmin(exact)) / 505
    np.testing.assert_allclose([found[2, 1], found[3].max()], anchors[2:4], atol=1e-6 * np.ptp(values[3]))
    for place in (3, slice(2, 4), (slice(None), slice(5, 9)), (slice(None), 7), (2, 1), [4, 2]):
        np.testing.assert_array_equal(packed[place], found[place])


@pytest.mark.parametrize("packed", [False, True])
def test_single_precision_draws_tie_with_the_observed_score(rng, packed):
    observed, draws = rng.uniform(0.05, 0.06, 50), rng.normal(0, 0.01, (50, 99)).astype(np.float32)
    draws[:, :9] = observed[:, None]
    found = summarize(observed, packing.Packed.of(draws, observed) if packed else draws)
    assert set(found["p"]) == {0.1} and found["pfwe"].min() == 0.1
    assert set(summarize(observed + 1e-5, draws)["p"]) == {0.01}


def test_shares_join_with_each_columns_own_draws(rng, tmp_path):
    ids, settings = np.array([2, 3, 5, 8]), {"alignment_draws": 11}
    null = {"alignment": rng.random((4, 11), np.float32), RANK: rng.random((4, 6))}
    influence, paths = {RANK: rng.random((4, 20), np.float32)}, []

    def save(path, *share):
        with hdf5.created(path, "Part") as file:
            save_part(file.create_group("0"), *share)

    for rows in ([3, 1], [0, 2]):
        scores = pd.DataFrame({RANK: 0.5}, pd.Index(ids[rows], name="region"))
        observed = Result(scores, settings, influence={RANK: influence[RANK][rows]})
        paths += [tmp_path / f"late{rows[0]}.h5", tmp_path / f"first{rows[0]}.h5"]
        save(paths[-2], "a", ids[rows], range(2, 6), None, {RANK: null[RANK][rows, 2:]})
        first = {"alignment": null["alignment"][rows], RANK: null[RANK][rows, :2]}
        save(paths[-1], "a", ids[rows], range(2), observed, first)
    joined = join_parts(paths, 0, "a", ids, 6, None)
    assert list(joined.null) == list(null)
    for column, draws in null.items():
        np.testing.assert_array_equal(joined.null[column], draws, strict=True)
    np.testing.assert_array_equal(joined.influence[RANK], influence[RANK], strict=True)


@pytest.mark.parametrize("limit", [0, 2**24])
def test_draws_and_influence_come_back_as_they_were_in_memory(rng, tmp_path, monkeypatch, limit):
    exact = participant(1, n_permutations=19)
    monkeypatch.setattr(packing, "MAX_EXACT_DRAWS", limit)
    result = participant(1, n_permutations=19)
    assert isinstance(result.null[RANK], packing.Packed) == (limit == 0)
    pd.testing.assert_frame_equal(result.scores, exact.scores)
    result.null["rdm_correlation"] = rng.random((4, 7), np.float32)
    result.influence = {RANK: packing.Packed.of(rng.random((4, 20), np.float32), np.zeros(4))}
    result.save(tmp_path)
    loaded, lazy = nr.load_result(tmp_path), Stored.at(tmp_path).result()
    for column, draws in result.null.items():
        for found in (loaded.null[column], nr.load_null(tmp_path / "desc-null_metrics.h5")[column]):
            assert isinstance(found, np.ndarray)
            np.testing.assert_array_equal(found, np.asarray(draws), strict=True)
        assert lazy.null[column].shape == draws.shape
    np.testing.assert_array_equal(loaded.influence[RANK], result.influence[RANK][:], strict=True)
    np.testing.assert_array_equal(lazy.influence[RANK][1:3], result.influence[RANK][1:3])


def test_settings_that_format_1_lacks_count_as_they_were_in_effect():
    def with_settings(result, **settings):
        others = {
            key: value for key, value in result.settings.items() if key not in ("alignment_draws", "rdm_centering")
        }
        return replace(result, settings=others | settings)

    old, new = with_settings(participant(1)), participant(2)
    alike = with_settings(new, alignment_draws=0, rdm_centering="none")
    assert nr.group_test([old, alike]).scores["n"].tolist() == [2] * 4
    with pytest.raises(nr.InputError, match=r"alignment_draws is 0 for results\[0\] but 1000"):
        nr.group_test([old, with_settings(new, alignment_draws=1000)])
