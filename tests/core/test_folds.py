import numpy as np
import pandas as pd
import pytest

from nipype_rsa import AnalysisWarning, FeatureDesign, FeatureModel, InputError, feature_rsa
from nipype_rsa.core.design.feature_design import Design
from nipype_rsa.core.design.folds import choose_splitter
from nipype_rsa.core.design.rows import RowPatterns, Trials
from nipype_rsa.core.encoding.feature_rsa import FeatureRSA
from nipype_rsa.core.labels import as_labels
from nipype_rsa.core.options.steps import FoldOptions, PermutationOptions


def plan(stimuli, runs, seed=0, **options):
    trials = Trials(as_labels(stimuli, len(runs), ""), as_labels(runs, len(runs), ""))
    return choose_splitter(trials, FoldOptions(**options), seed)


def design_of(splitter, features):
    """``features`` has a row for each stimulus from 0."""
    return Design(np.asarray(features)[splitter.rows.stimuli.values], splitter)


@pytest.mark.parametrize(
    ("n_stimuli", "n_runs", "options", "expected"),
    [
        (240, 6, {}, ("run", True, 6)),
        (220, 6, {}, ("run", True, 6)),
        (240, 24, {}, ("run", True, 10)),
        (240, 6, {"n_folds": 3}, ("run", True, 3)),
        (40, 6, {"cv": "run"}, ("run", False, 6)),
        (40, 6, {}, ("stimulus", True, 4)),
        (240, 1, {}, ("stimulus", True, 10)),
        (70, 6, {"cv": "stimulus"}, ("stimulus", True, 7)),
        (8, 6, {}, ("stimulus", True, 28)),
    ],
)
def test_choice_of_folds(rng, n_stimuli, n_runs, options, expected):
    folds = plan(np.arange(240) % n_stimuli, np.arange(240) * n_runs // 240, **options)
    assert tuple(folds.settings()[key] for key in ("cv", "hold_out_stimuli", "n_folds")) == expected
    design, shown = design_of(folds, rng.random((n_stimuli, 2))), folds.rows.stimuli.values
    assert len(design.folds) == expected[2]
    shared = [set(shown[fold.train]) & set(shown[fold.test]) for fold in design.folds]
    assert any(shared) != expected[1]


def test_too_few_folds():
    with pytest.raises(InputError, match="needs 8 stimuli"):
        plan(np.arange(24) % 6, np.arange(24) // 6)
    with pytest.raises(InputError, match="at least two runs"):
        plan(np.arange(24), np.zeros(24), cv="run")


def test_stimulus_folds_are_alike_for_all_participants(rng):
    first, second, other_seed = (plan(rng.permutation(40), np.zeros(40), seed).blocks.codes for seed in (0, 0, 1))
    assert (first == second).all() and (first != other_seed).any()


@pytest.mark.parametrize("normalization", ["center", "zscore", "none"])
def test_rows(rng, normalization):
    stimuli, runs, x = np.arange(30) % 10, np.arange(30) // 10, pd.DataFrame(rng.random((30, 4)))
    by_run = x.groupby(runs)
    centred = x - by_run.transform("mean")
    expected = {"center": centred, "zscore": centred / by_run.transform("std"), "none": x}[normalization]
    rows = RowPatterns(x.to_numpy(), plan(stimuli, runs, run_normalization=normalization).rows)
    np.testing.assert_allclose(rows.read_columns(np.arange(4)).T, expected.groupby(stimuli).mean(), atol=1e-12)


@pytest.mark.parametrize("seed", range(60))
def test_automatic_folds_can_always_be_fitted(seed):
    rng = np.random.default_rng(seed)
    n_runs, n_sets, per_set = rng.integers(2, 9), rng.integers(1, 5), rng.integers(8, 15)
    shown = [
        rng.integers(n_sets) * per_set + rng.permutation(per_set)[: rng.choice([2, 99, 99])] for _ in range(n_runs)
    ]
    shown[0] = np.arange(per_set * rng.choice([1, n_sets]))
    stimuli = np.concatenate(shown)
    folds = plan(stimuli, np.repeat(range(n_runs), list(map(len, shown))))
    design = design_of(folds, rng.random((stimuli.max() + 1, 2)))
    FeatureRSA(design, FeatureModel.for_study({}, folds.can_tune), PermutationOptions(0, "free"))
    assert not design.tests_trained_stimuli


def test_stimuli_in_half_of_the_runs():
    assert plan(np.arange(80) % 40, np.arange(80) // 20).kind == "stimulus"
    few = plan(np.arange(24) % 6, np.arange(24) // 3 % 2 + 2 * (np.arange(24) // 12))
    assert (few.kind, few.can_tune) == ("run", False)
    assert plan(np.arange(160) % 40, np.arange(160) // 40, n_folds=5).blocks.n_distinct == 5


@pytest.mark.parametrize("ids", [[f"item{k}" for k in range(12)], 100 + np.arange(12), np.arange(12.0)])
@pytest.mark.parametrize("n_repeats", [1, 2])
def test_a_dataframe_indexed_by_stimulus_is_joined_by_id(rng, ids, n_repeats):
    features, shown = pd.DataFrame(rng.random((12, 3)), pd.Index(ids, name="id")), rng.permutation(12 * n_repeats) % 12
    blocks, stimuli, expected = np.arange(len(shown)) % 3, np.array(ids)[shown], features.to_numpy()[shown]
    for given in (features, features.iloc[::-1], features.iloc[shown], features.iloc[shown].reset_index(drop=True)):
        np.testing.assert_array_equal(FeatureDesign(given, blocks, stimuli).features, expected)
    with pytest.raises(InputError, match="lacks 1 stimulus"):
        FeatureDesign(features.iloc[1:], blocks, stimuli)


def test_a_dataframe_that_may_be_paired_wrongly_never_passes_in_silence(rng):
    features, blocks = pd.DataFrame(rng.random((12, 3)), np.arange(1, 13)), np.arange(12) % 3
    with pytest.raises(InputError, match="either the stimuli or the trials"):
        FeatureDesign(features, blocks, np.arange(12, 0, -1))
    named = features.set_axis(list("abcdefghijkl"))
    with pytest.raises(InputError, match="lacks 12 stimuli"):
        FeatureDesign(named, blocks, named.index + ".png")
    with pytest.warns(AnalysisWarning, match="Give FeatureDesign the stimuli"):
        feature_rsa(rng.random((12, 4)), FeatureDesign(named, blocks))


def test_ids_in_a_column_or_in_the_index_of_the_blocks_join_too(rng):
    values, shown, blocks = rng.random((12, 3)), rng.permutation(12), np.arange(12) % 3
    as_read = pd.DataFrame(values).assign(stimulus=100 + np.arange(12))
    np.testing.assert_array_equal(FeatureDesign(as_read, blocks, 100 + shown).features, values[shown])
    named = pd.DataFrame(values, list("abcdefghijkl"))
    design = FeatureDesign(named, pd.Series(blocks, named.index[shown]))
    assert (design.features == values[shown]).all() and not design.warnings
    assert "Give FeatureDesign the stimuli" in FeatureDesign.from_similarity(named @ named.T, blocks).warnings[0]
