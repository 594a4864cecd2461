import numpy as np
import pandas as pd
import pytest

from nipype_rsa import FeatureModel, InputError
from nipype_rsa.core.feature_analysis import FeatureRSA
from nipype_rsa.core.folds import PlannedRows, plan_folds
from nipype_rsa.core.labels import as_labels
from nipype_rsa.core.settings import FoldOptions, PermutationOptions


def plan(stimuli, runs, seed=0, **options):
    return plan_folds(as_labels(stimuli, len(runs), ""), as_labels(runs, len(runs), ""), FoldOptions(**options), seed)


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
    design = folds.design(pd.DataFrame(rng.random((n_stimuli, 2))))
    assert len(design.folds) == expected[2]
    shared = [set(design.stimuli.values[fold.train]) & set(design.stimuli.values[fold.test]) for fold in design.folds]
    assert any(shared) != expected[1]


def test_too_few_folds():
    with pytest.raises(InputError, match="needs 8 stimuli"):
        plan(np.arange(24) % 6, np.arange(24) // 6)
    with pytest.raises(InputError, match="at least two runs"):
        plan(np.arange(24), np.zeros(24), cv="run")


def test_stimulus_folds_are_alike_for_all_participants(rng):
    first, second, other_seed = (plan(rng.permutation(40), np.zeros(40), seed).blocks for seed in (0, 0, 1))
    assert (first == second).all() and (first != other_seed).any()


@pytest.mark.parametrize("normalization", ["center", "zscore", "none"])
def test_rows(rng, normalization):
    stimuli, runs, x = np.arange(30) % 10, np.arange(30) // 10, pd.DataFrame(rng.random((30, 4)))
    by_run = x.groupby(runs)
    centred = x - by_run.transform("mean")
    expected = {"center": centred, "zscore": centred / by_run.transform("std"), "none": x}[normalization]
    rows = PlannedRows(x.to_numpy(), plan(stimuli, runs, run_normalization=normalization))
    np.testing.assert_allclose(rows.read_columns(np.arange(4)).T, expected.groupby(stimuli).mean(), atol=1e-12)


@pytest.mark.parametrize(("size", "cause"), [(4, "the order of trials"), (20, "the runs")])
def test_stimulus_folds_refuse_features_tied_to_the_schedule(rng, size, cause):
    features = pd.DataFrame(rng.standard_normal((80, 8)) + 2 * rng.standard_normal((80 // size, 8)).repeat(size, 0))
    design = plan(np.arange(80), np.arange(80) // 20, cv="stimulus").design(features)
    with pytest.raises(InputError, match=f"tied to {cause}"):
        FeatureRSA(design, FeatureModel(), PermutationOptions())
    assert FeatureRSA(design, FeatureModel(), PermutationOptions(9, "within")).relabelling.scheme == "within"
