"""Noise ceilings, against the true patterns scored by the plain loops."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.ceilings import CASES, CHANCE, METRICS, Case, in_every_run, in_some_runs, true_scores
from nipype_rsa import FeatureDesign, FeatureModel, Regions
from nipype_rsa.core.design.feature_design import Design
from nipype_rsa.core.design.film_design import _pair_strata
from nipype_rsa.core.design.films import MomentRows, film_splitter
from nipype_rsa.core.design.folds import by_block, choose_splitter
from nipype_rsa.core.design.rows import Trials
from nipype_rsa.core.labels import as_labels
from nipype_rsa.core.numeric.workers import Workers
from nipype_rsa.core.options.steps import FoldOptions
from nipype_rsa.core.scoring.ceilings import (
    CEILING_METRICS,
    ceiling_bytes,
    ceiling_seconds,
    noise_ceilings,
    share_of_ceiling,
)

STANDARDIZED = FeatureModel(score_on="standardized")


def labels(values):
    return as_labels(values, len(values), "labels")


def featureless(splitter):
    return Design(np.ones((len(splitter.rows), 1)), splitter)


def design_of(trials, **options):
    shown = Trials(labels(trials["stimulus"]), labels(trials["run"]), trials["onset"].to_numpy())
    return featureless(choose_splitter(shown, FoldOptions.of(options), 0))


def film_design(trials, n_films=1):
    length = (trials["stimulus"].max() + 1) // n_films
    films, steps = np.divmod(trials["stimulus"].to_numpy(), length)
    rows = MomentRows.of_volumes(labels(films), 2.0 * steps, labels(trials["run"] * n_films + films), 2.0, "center")
    design = featureless(film_splitter(rows, steps, (), FoldOptions()))
    design.pair_strata = _pair_strata(rows, design.folds)
    return design


def ceilings_of(patterns, design, n_voxels=60, model=STANDARDIZED):
    regions = Regions.from_labels(1 + np.arange(patterns.shape[1]) // n_voxels)
    return pd.DataFrame(noise_ceilings(patterns, design, model, regions, Workers()))


def mean_errors(patterns, true, design, n_voxels=60, model=STANDARDIZED):
    """Over the regions. That of ``mse`` is relative."""
    folds = [(fold.train, fold.test) for fold in design.folds]
    sides = (np.hsplit(design.rows.from_trials(own.T.copy()).T, own.shape[1] // n_voxels) for own in (patterns, true))
    scoring = folds, model.score_on, model.rdm_centering, design.pair_strata
    scores = np.mean([true_scores(*region, *scoring) for region in zip(*sides, strict=True)], axis=0)
    errors = ceilings_of(patterns, design, n_voxels, model)[METRICS].to_numpy().mean(axis=0) - scores
    return errors / np.where(np.array(METRICS) == "mse", scores, 1)


def assert_small(errors):
    np.testing.assert_allclose(errors, 0, atol=0.03, equal_nan=False)


@pytest.mark.parametrize("n_dimensions", [3, 0])
@pytest.mark.parametrize("name", CASES)
def test_ceilings_are_what_the_true_patterns_score(rng, name, n_dimensions):
    case, errors = CASES[name], []
    model = FeatureModel(**{"score_on": "standardized"} | FeatureModel.among(case.options))
    # What LSS mixes into a trial depends on the order, which all regions of a participant share.
    n_participants, n_regions = (8, 10) if case.kind == "lss" else (1, 30)
    for _ in range(n_participants):
        patterns, true, trials = case.simulate(rng, 0.6, n_dimensions, n_regions)
        design = film_design(trials) if case.kind == "film" else design_of(trials, **case.options)
        errors.append(mean_errors(patterns, true, design, case.n_voxels, model))
    assert_small(np.mean(errors, axis=0))


def test_two_films_that_each_play_twice(rng):
    patterns, true, trials = Case(lambda _: [np.arange(200)] * 2, kind="film").simulate(rng, 0.6, 3, n_regions=20)
    assert_small(mean_errors(patterns, true, film_design(trials, n_films=2)))


def test_folds_whose_stimuli_are_alike(rng):
    patterns, true, trials = Case(in_every_run(80, 3)).simulate(rng, 0.4, 0, n_regions=30)
    of_category = rng.normal(0, 0.6, (8, true.shape[1]))[trials["stimulus"] // 10]
    design = featureless(by_block(design_of(trials).splitter, np.split(np.arange(80), 8)))
    # Such folds come with strata.
    design.pair_strata = np.zeros(4 * 190, dtype=np.int64)
    assert_small(mean_errors(patterns + of_category, true + of_category, design))


def test_run_offsets_that_stay_in_the_rows_are_noise(rng):
    patterns, true, trials = Case(in_some_runs(np.arange(90) % 6 + 1, 6)).simulate(rng, 0.6, 3, n_regions=20)
    assert_small(mean_errors(patterns, true, design_of(trials, run_normalization="none")))


@pytest.mark.parametrize("name", ["120 stimuli, twice", "40 stimuli, 4 times", "LSS: run folds", "films"])
def test_pure_noise_gives_chance_on_average(rng, name):
    case = Case(lambda _: [np.arange(200)] * 2, kind="film") if name == "films" else CASES[name]
    patterns, _, trials = case.simulate(rng, 0, 0, n_regions=200)
    ceilings = ceilings_of(patterns, film_design(trials, 2) if name == "films" else design_of(trials), n_voxels=20)
    assert_small((ceilings[METRICS].mean(skipna=False) - CHANCE).drop("mse"))


def test_patterns_without_noise_have_perfect_ceilings(rng):
    _, true, trials = CASES["40 stimuli, 4 times"].simulate(rng, 1, 0, n_regions=2)
    ceilings = ceilings_of(true, design_of(trials)).drop(columns="pattern_discrimination")
    np.testing.assert_allclose(ceilings, [[1, 1, 1, 1, 0, 1]] * 2, atol=0.01)


@pytest.mark.parametrize("score_on", ["standardized", "whitened", "raw"])
@pytest.mark.parametrize("name", ["40 stimuli, 4 times", "Run folds: 30 of 200 repeat"])
def test_a_region_does_not_depend_on_the_others(rng, name, score_on):
    patterns, _, trials = CASES[name].simulate(rng, 0.5, 3, n_regions=1)
    regions = Regions.from_masks({start: np.abs(np.arange(60) - start) < 12 for start in (0, 15, 25, 50)})
    arguments = patterns, design_of(trials), FeatureModel(score_on=score_on)
    together = pd.DataFrame(noise_ceilings(*arguments, regions, Workers(2)))
    alone = pd.DataFrame(noise_ceilings(*arguments, regions.take(np.array([2])), Workers()))
    assert list(together) == list(CEILING_METRICS)
    np.testing.assert_allclose(alone.iloc[0], together.iloc[2], rtol=1e-10)


def test_the_names_of_stimuli_do_not_matter(rng):
    patterns, _, trials = Case(in_some_runs([2] * 300, 10)).simulate(rng, 0.5, 3, n_regions=2)
    renamed = trials.assign(stimulus=rng.permutation(300).astype(str)[trials["stimulus"]])
    np.testing.assert_allclose(*(ceilings_of(patterns, design_of(own)) for own in (trials, renamed)), rtol=1e-9)


def test_unusable_voxels_are_dropped(rng):
    patterns, _, trials = CASES["40 stimuli, 4 times"].simulate(rng, 0.5, 3, n_regions=2)
    patterns[3, 58], patterns[:, 59:118] = np.nan, 1.0
    ceilings = ceilings_of(patterns, design_of(trials))
    np.testing.assert_allclose(ceilings.iloc[0], ceilings_of(patterns[:, :58], design_of(trials)).iloc[0])
    assert ceilings.iloc[1].isna().all()


@pytest.mark.parametrize(
    "shown",
    [np.arange(48), np.append(np.arange(45), [0, 1, 2]), np.arange(48) // 2, None],
    ids=["once", "three repeat", "back to back", "no stimuli"],
)
def test_too_few_repeats_give_no_ceilings(rng, shown):
    arguments = FeatureDesign(np.eye(48), np.arange(48) // 12, shown), STANDARDIZED, Regions.whole(5)
    assert noise_ceilings(rng.standard_normal((48, 5)), *arguments, Workers()) == {}
    assert ceiling_seconds(*arguments) == ceiling_bytes(*arguments) == 0


@pytest.mark.parametrize("score_on", ["standardized", "whitened"])
@pytest.mark.parametrize("options", [{}, {"cv": "run"}, {"cv": "stimulus"}, {"cv": "stimulus", "n_folds": 6}])
def test_the_fewest_repeats_give_ceilings(rng, options, score_on):
    patterns, _, trials = Case(in_some_runs([2] * 4 + [1] * 44, 4)).simulate(rng, 1, 0, n_regions=2)
    ceilings = ceilings_of(patterns, design_of(trials, **options), model=FeatureModel(score_on=score_on))
    assert ceilings["pattern_correlation"].between(0.4, 0.95).all() and ceilings["pattern_rank_percentile"].min() > 0.8


def test_centred_pairs_have_no_rdm_ceiling(rng):
    patterns, _, trials = Case(in_every_run(8, 4)).simulate(rng, 1, 0, n_regions=1)
    ceilings = ceilings_of(patterns, design_of(trials), model=FeatureModel(rdm_centering="items"))
    assert list(ceilings.columns[ceilings.iloc[0].isna()]) == ["rdm_correlation"]


def test_shares_count_from_chance_and_are_not_clipped():
    scores, ceilings = np.array([0.7, 0.95, 0.4, 0.6, 0.4]), np.array([0.9, 0.8, 0.9, 0.52, 0.3])
    np.testing.assert_allclose(
        share_of_ceiling("pattern_rank_percentile", scores, ceilings), [0.5, 1.5, -0.25, np.nan, np.nan]
    )
    assert share_of_ceiling("r_squared", np.array([0.1]), np.array([0.4])) == pytest.approx(0.25)
