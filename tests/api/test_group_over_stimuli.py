"""Groups whose participants do not share their draws: small versions of benchmarks/group_false_positives.py."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import nipype_rsa as nr
from benchmarks.group_false_positives import DESIGNS, N_NULL, N_REGIONS, coverage, participants
from nipype_rsa.core.inference import packing

pytestmark = pytest.mark.filterwarnings("ignore::nipype_rsa.AnalysisWarning")
LOST, GENERAL = DESIGNS["One order; each loses a stimulus"], "new participants and stimuli"
N_NULL_REGIONS = N_NULL * N_REGIONS


def without_influence(results):
    """As format 1 has them."""
    return [replace(result, influence=None) for result in results]


def tables(groups, **options):
    scores = [nr.group_test(results, **options).scores.reset_index(drop=True) for results in groups]
    return pd.concat(dict(enumerate(scores)), names=["study", "region"])


@pytest.mark.parametrize("name", ["One order; each loses a stimulus", "Standard RSA; each loses a stimulus"])
def test_the_level_and_the_intervals_hold_where_simpler_tests_fail(name):
    groups, (column,) = [list(participants(DESIGNS[name], batch)) for batch in range(15)], DESIGNS[name].tested
    ours, flips = tables(groups), tables(groups, group_test="participants")
    is_null = ours.index.get_level_values("region") < N_NULL_REGIONS
    ours_found, flips_found, pooled_found = (
        table[f"p_{column}"] <= 0.05 for table in (ours, flips, tables(map(without_influence, groups)))
    )
    assert 0.02 < ours_found[is_null].mean() <= 0.073 < flips_found[is_null].mean()
    # Rotations of nearly the same order are partly shared, so for standard RSA pooling alone is only a little off.
    assert pooled_found[is_null].mean() > (0.073 if column == "alignment" else ours_found[is_null].mean())
    assert ours_found[~is_null].mean() > (0.8 if column == "alignment" else 0.3)
    assert coverage(flips[~is_null], column) < 0.8 and coverage(ours[~is_null], column) >= 0.95
    assert set(ours["holds_for"]) == {GENERAL}


def test_one_participant_with_other_draws_changes_little():
    results = list(participants(replace(DESIGNS["One order for all"], options={"alignment_draws": 999}), 0))
    other = replace(results[0], settings=results[0].settings | {"draws_id": "another"})
    other.null = {"alignment": results[0].null["alignment"][:, ::-1]}
    shared, widened = (nr.group_test(group).scores["p_stimuli_alignment"] for group in (results, [other, *results[1:]]))
    means = np.mean([result.scores["alignment"] for result in results], axis=0)
    draws = np.mean([result.null["alignment"] for result in results], axis=0)
    np.testing.assert_allclose(shared, (1 + (draws >= means[:, None] - 1e-7).sum(axis=1)) / 1000)
    assert 0 < np.abs(stats.norm.isf(shared) - stats.norm.isf(widened)).mean() < 0.1


def test_results_without_influence_keep_their_label_and_their_interval():
    results = without_influence(participants(LOST, 0))
    group = nr.group_test(results)
    assert group.metadata["HoldsFor"] == "these stimuli only" and "participant level again" in group.warnings[0]
    expected = stats.ttest_1samp([result.scores["alignment"] for result in results], 0).confidence_interval()
    np.testing.assert_allclose(group.scores[["ci_low_alignment", "ci_high_alignment"]].T, expected)


def test_only_the_alignment_test_holds_for_new_stimuli_under_shuffled_predictions():
    options = {"permutation_scheme": "predictions"}
    assert nr.group_test(list(participants(replace(LOST, options=options), 0))).metadata["HoldsFor"] == GENERAL
    results = list(participants(replace(LOST, options=options | {"n_permutations": 19}), 0))
    group, unwidened = nr.group_test(results), nr.group_test(without_influence(results))
    assert group.metadata["HoldsFor"] == "these stimuli only" and "Shuffled predictions" in group.warnings[0]
    found = [(one.scores["p_pattern_discrimination"][:N_NULL_REGIONS] <= 0.05).sum() for one in (group, unwidened)]
    assert found[0] <= 3 < found[1]


@pytest.mark.parametrize("name", ["Mixed schemes", "Searchlight with TFCE; each loses a stimulus"])
def test_packed_results_give_the_same_in_memory_and_on_disk(tmp_path, monkeypatch, name):
    design = replace(DESIGNS[name], n_participants=5)
    exact = nr.group_test(list(participants(design, 0))).scores
    monkeypatch.setattr(packing, "MAX_EXACT_DRAWS", 0)
    monkeypatch.setattr(packing, "MAX_EXACT_INFLUENCE", 0)
    results = list(participants(design, 0))
    for number, result in enumerate(results):
        result.save(tmp_path / str(number))
    in_memory, on_disk = nr.group_test(results).scores, nr.group_test(sorted(tmp_path.iterdir())).scores
    pd.testing.assert_frame_equal(in_memory, on_disk, rtol=1e-12, check_index_type=False)
    assert 0 < (in_memory["p_stimuli_alignment"] - exact["p_stimuli_alignment"]).abs().mean() < 0.01


def test_a_region_that_some_lack_is_tested_with_the_rest():
    results = list(participants(LOST, 0))
    first = results[0]
    null, influence = ({name: own[:-1] for name, own in part.items()} for part in (first.null, first.influence))
    lacking = replace(first, scores=first.scores[:-1], null=null, influence=influence)
    columns = ["n", "alignment", "ci_low_alignment", "ci_high_mse", "p_alignment", "p_stimuli_alignment"]
    found, expected = (
        nr.group_test(group).scores[columns].iloc[-1] for group in ([lacking, *results[1:]], results[1:])
    )
    pd.testing.assert_series_equal(found, expected)
