"""Banded ridge against himalaya, plain ridge and the obvious loop."""

import tracemalloc
from itertools import combinations

import numpy as np
import pytest
from himalaya.kernel_ridge import solve_multiple_kernel_ridge_random_search
from himalaya.ridge import solve_group_ridge_random_search
from himalaya.scoring import r2_score_split

from nipype_rsa.core.design.feature_design import Design, FeatureDesign, SimilarityDesign
from nipype_rsa.core.design.film_design import FilmDesign
from nipype_rsa.core.design.films import MomentRows, film_splitter
from nipype_rsa.core.design.rows import RowPatterns
from nipype_rsa.core.encoding import engine
from nipype_rsa.core.encoding.banded import BandedRSA
from nipype_rsa.core.encoding.bands import workload
from nipype_rsa.core.encoding.feature_rsa import FeatureRSA
from nipype_rsa.core.errors import InputError
from nipype_rsa.core.labels import as_labels
from nipype_rsa.core.numeric.workers import Workers
from nipype_rsa.core.options.metrics import METRICS
from nipype_rsa.core.options.model import FeatureModel
from nipype_rsa.core.options.steps import FoldOptions, PermutationOptions
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.core.trials.delays import TimedFeatures
from tests.core import slow

# himalaya takes the log of a weight of 0, and held-out patterns have only nearly the training mean.
pytestmark = pytest.mark.filterwarnings("ignore:divide by zero:RuntimeWarning:himalaya", "ignore:y_true has to be zero")

PARCELS = Regions.from_labels(1 + np.arange(36) // 12)
SPHERES = Regions.from_masks({centre: np.abs(np.arange(36) - centre) < 5 for centre in range(36)})


def simulate(widths=(3, 6), n_trials=48, n_blocks=4, regions=PARCELS, seed=0, **design):
    """Each set's signal varies over the voxels, so that regions choose differently."""
    rng, n_voxels = np.random.default_rng(seed), regions.n_columns
    sets = [rng.standard_normal((n_trials, width)) for width in widths]
    patterns = rng.standard_normal((n_trials, n_voxels))
    for features in sets:
        strength = np.repeat(rng.permutation([0, 0.5, 1]), n_voxels // 3) / np.sqrt(features.shape[1])
        patterns += features @ rng.standard_normal((features.shape[1], n_voxels)) * strength
    splitter = FeatureDesign(sets[0], np.arange(n_trials) * n_blocks // n_trials, **design).splitter
    patterns = patterns * rng.uniform(0.5, 2, n_voxels) + rng.normal(0, 3, n_voxels)
    return patterns, [Design(features * rng.uniform(0.5, 2, features.shape[1]), splitter) for features in sets]


def simulate_films(n_films, n_volumes):
    """Each film is shown in two runs, with a volume every 3 s."""
    rng, starts = np.random.default_rng(0), 3.0 * np.arange(n_volumes)
    runs, volumes = np.divmod(np.arange(2 * n_films * n_volumes), n_volumes)
    films = as_labels(runs // 2, len(runs), "films")
    rows = MomentRows.of_volumes(films, starts[volumes], as_labels(runs, len(runs), "runs"), 3.0, "center")
    splitter, designs = film_splitter(rows, volumes, (), FoldOptions()), []
    patterns = rng.standard_normal((len(runs), 36))
    for width in (2, 5):
        samples = {film: TimedFeatures(starts, starts + 3, rng.normal(size=(n_volumes, width))) for film in films.names}
        designs.append(FilmDesign(splitter, samples, "glover", (), np.zeros((len(runs), 0)), scale=True))
        patterns += designs[-1].features[rows.row_of_trial.codes] @ rng.normal(0, 0.2, (width, 36))
    return patterns, designs


def banded(designs, subsets=None, **options):
    model = FeatureModel.for_study(options, designs[0].splitter.can_tune)
    return BandedRSA(designs, model, subsets or [range(len(designs))], with_shares=True)


def run(patterns, designs, subsets=None, regions=PARCELS, **options):
    return banded(designs, subsets, **options).run(patterns, regions, Workers())


def assert_same(result, expected):
    for name in METRICS:
        np.testing.assert_allclose(result.scores[name], expected.scores[name], rtol=0, atol=1e-10, err_msg=name)
        np.testing.assert_allclose(result.influence[name], expected.influence[name], rtol=0, atol=1e-6, err_msg=name)


def standardized(designs, train):
    scaled = [design.default_standardize == "scale" and not design.is_scaled for design in designs]
    return [slow.z_score(design.features, train, scale) for design, scale in zip(designs, scaled, strict=True)]


def hats(designs, train, rows, penalties):
    """From training patterns to each set's part of these rows' prediction: (n_candidates, n_sets, rows, train)."""
    kernels = np.array([features @ features[train].T for features in standardized(designs, train)])
    weighted = kernels / penalties[:, :, None, None]
    inverse = np.linalg.inv(weighted[:, :, train].sum(axis=1) + len(train) * np.eye(len(train)))
    return weighted[:, :, rows] @ inverse[:, None]


def slow_losses(x, designs, number, penalties):
    """(n_candidates, n_voxels) within one outer fold."""
    splitter, losses = designs[0].splitter, []
    if not splitter.can_tune:
        train = splitter.folds[number].train
        y, hat = slow.z_score(x, train)[train], hats(designs, train, train, penalties).sum(axis=1)
        freedom = 1 - (1 + np.trace(hat, axis1=1, axis2=2)) / len(train)
        return ((y - hat @ y) ** 2).mean(axis=1) / freedom[:, None] ** 2
    for split in splitter.inner_splits:
        y = slow.z_score(x, split.train)
        for test in (test for fold, test in split.segments if fold == number):
            predicted = hats(designs, split.train, test, penalties).sum(axis=1) @ y[split.train]
            losses.append(((y[test] - predicted) ** 2).mean(axis=1))
    return np.mean(losses, axis=0)


def assert_is_plain_ridge(result, patterns, designs, index, **options):
    model = FeatureModel.for_study(options, designs[index].splitter.can_tune)
    plain = FeatureRSA(designs[index], model, PermutationOptions()).observe(patterns, PARCELS, range(0), Workers())
    assert_same(result, plain)
    np.testing.assert_allclose(result.penalties[index], plain.scores["median_lambda"])
    assert np.isinf(np.delete(result.penalties, index, axis=0)).all()


def assert_is_slow_loop(patterns, designs, regions=PARCELS, **options):
    analysis, score_on = banded(designs, **options), options.get("score_on", "standardized")
    result = analysis.run(patterns, regions, Workers())[0]
    penalties, folds = analysis.candidates.penalties[analysis.candidates.of_models[0]], designs[0].folds
    x = RowPatterns(patterns, designs[0].rows).read_columns(np.arange(regions.n_columns)).T
    losses = [slow_losses(x, designs, number, penalties) for number in range(len(folds))]
    for region, voxels in enumerate(regions):
        chosen, parts, observed = [], [], []
        for fold, by_voxel in zip(folds, losses, strict=True):
            loss, y = by_voxel[:, voxels].mean(axis=1), slow.z_score(x[:, voxels], fold.train)
            chosen.append(penalties[np.argmax(loss <= loss.min() + 1.49e-8 * max(1, loss.min()))])
            own = hats(designs, fold.train, fold.test, chosen[-1][None])[0] @ y[fold.train]
            parts.append(slow.on_scale(own, x[fold.train][:, voxels], score_on))
            observed.append(slow.on_scale(y[fold.test], x[fold.train][:, voxels], score_on))
        parts, observed = np.hstack(parts).reshape(len(designs), -1, 1), np.vstack(observed).reshape(-1, 1)
        np.testing.assert_allclose(result.penalties[:, region], np.median(chosen, axis=0))
        assert result.scores["mse"][region] == pytest.approx(np.mean((parts.sum(axis=0) - observed) ** 2), rel=1e-9)
        np.testing.assert_allclose(result.shares[:, region], r2_score_split(observed, parts)[:, 0], atol=1e-9)
    return result


@pytest.fixture(params=["by voxel", "by Gram matrix"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(workload, "_GRAM_ADVANTAGE", 1e-9 if request.param == "by voxel" else 1e9)


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("widths", [(3, 6), (2, 70), (1, 5, 20), (30, 40, 50)], ids=str)
def test_it_is_the_obvious_loop(widths):
    result = assert_is_slow_loop(*simulate(widths))
    assert np.isfinite(result.penalties).sum(axis=0).max() > 1


@pytest.mark.usefixtures("either_way")
def test_overlapping_regions_are_the_obvious_loop():
    assert_is_slow_loop(*simulate(), SPHERES)


@pytest.mark.parametrize(
    "options",
    [{"score_on": "whitened"}, {"score_on": "centered"}, {"lambdas": (0.03, 1, 7)}, {"lambdas": (0.5,)}],
    ids=str,
)
def test_options_are_honoured(options):
    result = assert_is_slow_loop(*simulate(), **options)
    if options.get("lambdas") == (0.5,):
        assert (result.penalties == 0.5).all()


@pytest.mark.parametrize("widths", [(3, 6), (4, 60)], ids=str)
def test_two_runs_are_tuned_by_gcv(widths):
    assert_is_slow_loop(*simulate(widths, n_blocks=2))


@pytest.mark.usefixtures("either_way")
def test_sets_may_overlap_be_centred_or_be_constant_in_a_training_set():
    patterns, (first, second) = simulate(stimuli=np.arange(48) % 40, hold_out_stimuli=True)
    overlapping = np.column_stack([first.features[:, :2], second.features, np.ones(48)])
    rare = (np.arange(48) == 20)[:, None]
    assert_is_slow_loop(patterns, [first, SimilarityDesign(overlapping, first.splitter), Design(rare, first.splitter)])
    assert_is_slow_loop(patterns, [Design(rare, first.splitter), Design(np.roll(rare, 1), first.splitter)])


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("widths", [(3, 6), (4, 10, 60)], ids=str)
def test_given_the_same_candidates_it_chooses_and_predicts_as_himalaya(widths):
    """himalaya scales nothing, so each block is z-scored: our scaling of any training set is then one known factor."""

    def by_block(values):
        blocks = values.reshape(4, 12, -1)
        return ((blocks - blocks.mean(axis=1, keepdims=True)) / blocks.std(axis=1, keepdims=True)).reshape(48, -1)

    patterns, designs = simulate(widths)
    patterns, sets = by_block(patterns), [by_block(design.features) for design in designs]
    analysis = banded([Design(features, designs[0].splitter) for features in sets])
    result, candidates = analysis.run(patterns, PARCELS, Workers())[0], analysis.candidates
    shared = {"local_alpha": False, "progress_bar": False}
    inner = 3
    y = patterns[:, :12]
    chosen, errors = [], []
    for fold in designs[0].folds:
        kernels = np.array([features[fold.train] @ features[fold.train].T for features in sets])
        found = []
        for mixture in candidates.mixtures:
            weights = mixture.lambdas[0] / candidates.penalties[mixture.numbers][:1]
            deltas, _, scores = solve_multiple_kernel_ridge_random_search(
                kernels, y[fold.train], weights, alphas=24**2 / 23 * mixture.lambdas, cv=inner, **shared
            )
            found.append((scores.mean(), np.exp(-deltas[:, 0]) * 23 / 24**2))
        chosen.append(max(found, key=lambda pair: pair[0])[1])
        inside = np.flatnonzero(np.isfinite(chosen[-1]))
        weights, training = 1 / chosen[-1][None, inside], [sets[index][fold.train] for index in inside]
        coefficients = solve_group_ridge_random_search(
            training, y[fold.train], weights, alphas=36**2 / 35, cv=inner, return_weights=True, warn=False, **shared
        )[1]
        errors.append(y[fold.test] - np.hstack([sets[index][fold.test] for index in inside]) @ coefficients)
    assert np.isfinite(chosen).sum(axis=1).max() > 1
    np.testing.assert_allclose(result.penalties[:, 0], np.median(chosen, axis=0))
    assert result.scores["mse"][0] == pytest.approx(np.mean(np.square(errors)) * 35 / 36, rel=1e-10)


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize(
    ("n_blocks", "options"), [(4, {}), (2, {}), (4, {"score_on": "raw", "rdm_centering": "double"})], ids=str
)
def test_one_set_is_plain_ridge(n_blocks, options):
    patterns, (narrow, wide) = simulate((4, 60), n_blocks=n_blocks)
    designs = [narrow, SimilarityDesign(wide.features, wide.splitter)]
    for index, result in enumerate(run(patterns, designs, [[0], [1], [0, 1]], **options)[:2]):
        assert_is_plain_ridge(result, patterns, designs, index, **options)


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize(("n_films", "n_volumes"), [(3, 30), (1, 110)], ids=["folds of runs", "blocks with gaps"])
def test_films_are_the_obvious_loop_and_plain_ridge(n_films, n_volumes):
    patterns, designs = simulate_films(n_films, n_volumes)
    assert designs[0].is_scaled == (n_films > 1) and designs[0].splitter.can_tune
    assert np.isfinite(assert_is_slow_loop(patterns, designs).penalties).all()
    assert_is_plain_ridge(run(patterns, designs, [[1]])[0], patterns, designs, 1)


def test_tuning_in_float32_chooses_as_float64_does(monkeypatch):
    regions = Regions.from_labels(1 + np.arange(1200) // 40)
    patterns, designs = simulate((5, 150), n_trials=280, regions=regions)
    analysis = banded(designs)
    assert np.float32 in {form.dtype for form in analysis._workload(regions).by_gram}
    result = analysis.run(patterns, regions, Workers())[0]
    monkeypatch.setattr(workload, "_FLOAT32_SIDE", np.inf)
    assert_same(result, run(patterns, designs, regions=regions)[0])


@pytest.mark.parametrize("widths", [(3, 6, 40), (2,) * 5, (2,) * 10], ids=str)
def test_a_model_does_not_depend_on_the_others_in_the_call(widths):
    patterns, designs = simulate(widths)
    every = range(len(widths))
    together = run(patterns, designs, [every, *combinations(every, len(widths) - 1)])
    assert_same(together[0], run(patterns, designs)[0])
    assert_same(together[-1], run(patterns, designs[1:])[0])
    assert together[0].shares is not None and together[1].shares is None


def test_neither_the_order_of_sets_nor_their_units_matter():
    patterns, designs = simulate((3, 6, 40))
    expected = run(patterns, designs)[0]
    changed = [Design(design.features * 10.0 ** (3 - 3 * k), design.splitter) for k, design in enumerate(designs)]
    result = run(patterns, changed[::-1])[0]
    assert_same(result, expected)
    np.testing.assert_allclose(result.shares[::-1], expected.shares, atol=1e-10)


@pytest.mark.parametrize("n_sets", [2, 3, 4, 5, 6, 9])
def test_a_set_can_be_left_out_and_opens_no_other_penalties(n_sets):
    designs = simulate(range(2, 2 + n_sets))[1]
    candidates = banded(designs, [range(n_sets), range(1, n_sets)]).candidates
    whole, smaller = (candidates.penalties[numbers] for numbers in candidates.of_models)
    n_inside = np.isfinite(whole).sum(axis=1)
    assert (np.diff(n_inside) >= 0).all() and {1, n_sets - 1, n_sets} <= set(n_inside)
    assert np.isin(whole[:, 1:], [*smaller[:, 1:].ravel(), np.inf]).all()
    if n_sets <= 4:
        assert set(candidates.of_models[1]) < set(candidates.of_models[0])


def test_a_useless_set_is_mostly_left_out_and_a_useful_one_gains():
    rng, regions = np.random.default_rng(0), Regions.from_labels(1 + np.arange(1200) // 30)
    designs = simulate((5, 5), n_trials=80)[1]
    patterns = designs[0].features @ rng.normal(0, 0.3, (5, 1200)) + rng.standard_normal((80, 1200))
    results = run(patterns, designs, [[0, 1], [0], [1]], regions)
    both, useful, useless = (result.scores["r_squared"] for result in results)
    assert np.isinf(results[0].penalties[1]).mean() > 0.5
    assert np.mean(both - useful) <= 0 and (both == useful).any()
    assert (both - useless > 0.1).all()


def test_shares_add_up_to_r_squared():
    result = run(*simulate((3, 6, 40)))[0]
    np.testing.assert_allclose(result.shares.sum(axis=0), result.scores["r_squared"], atol=1e-4)


def test_chunks_batches_and_threads_change_nothing(monkeypatch):
    patterns, designs = simulate()
    expected = run(patterns, designs, regions=SPHERES)[0]
    monkeypatch.setattr(workload, "_LOSS_VALUES", 8000)
    monkeypatch.setattr(engine, "BATCH_VALUES", 300)
    result = banded(designs).run(patterns, SPHERES, Workers(2))[0]
    assert_same(result, expected)
    np.testing.assert_allclose(result.shares, expected.shares, atol=1e-12)


def test_a_region_without_usable_voxels_has_nan():
    patterns, designs = simulate()
    expected = run(patterns, designs)[0]
    patterns[:, 12:23] = np.nan
    result = run(patterns, designs)[0]
    for values in (result.scores["mse"], result.influence["mse"].T, result.penalties, result.shares):
        assert np.isnan(values[..., 1]).all() and not np.isnan(values[..., ::2]).any()
    np.testing.assert_allclose(result.scores["mse"][::2], expected.scores["mse"][::2])
    assert np.isnan(run(patterns * np.nan, designs)[0].scores["mse"]).all()


@pytest.mark.usefixtures("either_way")
def test_memory_is_within_the_estimate():
    regions = Regions.from_labels(1 + np.arange(1500) // 30)
    patterns, designs = simulate((10, 100), n_trials=120, regions=regions)
    run(*simulate())
    analysis = banded(designs)
    tracemalloc.start()
    analysis.run(patterns, regions, Workers())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < analysis.peak_bytes(regions) < 10 * peak
    assert analysis.cost(regions).observed > analysis.cost(PARCELS).observed > analysis.cost(regions).draw == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "pls"}, "needs the method ridge"),
        ({"lambda_selection": "loo"}, "got 'loo'"),
        ({"lambda_objective": "pattern_discrimination"}, "needs lambda_objective='mse'"),
        ({"lambda_one_se": True}, "no one-SE rule"),
        ({"lambdas": (0, 1)}, "lambdas above 0"),
        ({"subsets": [[0, 0]]}, "once each"),
        ({"subsets": [[2]]}, "some of the 2 feature sets"),
        ({"subsets": [[]]}, "some of the 2 feature sets"),
    ],
)
def test_what_makes_no_sense_for_bands_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        banded(simulate()[1], **options)


def test_too_many_sets_and_different_folds_are_refused():
    designs = simulate()[1]
    with pytest.raises(InputError, match="too many feature sets in banded ridge: 33"):
        banded([designs[0]] * 33)
    with pytest.raises(InputError, match="share one splitter"):
        banded([designs[0], simulate(n_blocks=3)[1][1]])
