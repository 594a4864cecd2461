"""The draws that each order of trials gets, and the folds that keep similar neighbours together."""

import numpy as np
import pandas as pd
import pytest

import nipype_rsa as nr
from benchmarks import null_designs
from nipype_rsa.core.design.films import MomentRows
from nipype_rsa.core.design.schedule import Schedule, part_codes
from nipype_rsa.core.inference.exchangeability import choose_exchange
from nipype_rsa.core.inference.procedure import forecast
from nipype_rsa.core.inference.relabelling import Exchange, Relabelling
from nipype_rsa.core.inference.ties import Similarity
from nipype_rsa.core.labels import Labels, as_labels


def schedule_of(orders):
    return Schedule(np.concatenate(orders), np.repeat(np.arange(len(orders)), list(map(len, orders))))


def relabelling_of(exchange):
    codes = np.arange(sum(map(len, exchange.parts)))
    return Relabelling(exchange, 0, Labels(codes, codes), codes)


def drawn(orders, features):
    exchange = choose_exchange("auto", [Similarity.of_features(features)], schedule_of(orders))
    return exchange, relabelling_of(exchange).table(200)


def blocks_shuffled(rng, sizes, inside=True):
    blocks = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    return np.concatenate([rng.permutation(blocks[k]) if inside else blocks[k] for k in rng.permutation(len(blocks))])


@pytest.mark.parametrize("n_runs", [1, 4])
def test_one_order_is_cut_in_three_places_at_most_even_if_trials_are_lost(rng, n_runs):
    order = rng.permutation(40)
    orders = [np.delete(order, [5 * run + 3]) if n_runs > 1 else order for run in range(n_runs)]
    exchange, draws = drawn(orders, rng.standard_normal((40, 4)))
    places = np.argsort(order)[draws[:, order]]
    assert exchange.scheme == "stretches" and (np.sort(places) == np.arange(40)).all()
    assert (np.abs(np.diff(places)) != 1).sum(axis=1).max() <= 3 and len(np.unique(draws, axis=0)) > 190


@pytest.mark.parametrize("n_runs", [1, 5])
def test_a_sequence_is_cut_between_its_mini_blocks(rng, n_runs):
    block = np.arange(27 * n_runs) // 3
    features = rng.standard_normal((9 * n_runs, 30))[block] + 0.2 * rng.standard_normal((len(block), 30))
    exchange, draws = drawn(np.arange(len(block)).reshape(n_runs, 27), features)
    assert exchange.scheme == ("circular" if n_runs > 1 else "stretches") and len(np.unique(draws, axis=0)) > 100
    assert (np.sort(draws) == np.arange(len(block))).all() and not np.ptp(block[draws].reshape(-1, 3), axis=1).any()


def test_runs_of_their_own_stimuli_are_rotated_despite_a_catch_trial_in_each(rng):
    orders = [np.insert(np.arange(20 * run, 20 * run + 20), 7, 120) for run in range(6)]
    exchange, draws = drawn(orders, rng.standard_normal((121, 4)))
    assert exchange.scheme == "circular" and (draws // 20 == np.arange(121) // 20).all()
    assert (np.diff(draws[:, 20:40]) % 20 == 1).all()


@pytest.mark.parametrize("inside", [True, False])
@pytest.mark.parametrize("sizes", [[4] * 9, [2] * 20, [3, 5] * 5])
def test_blocks_are_found_and_exchanged_whole(rng, sizes, inside):
    orders, block = [blocks_shuffled(rng, sizes, inside) for _ in range(6)], np.repeat(np.arange(len(sizes)), sizes)
    exchange, draws = drawn(orders, rng.standard_normal((len(block), 4)))
    assert (exchange.scheme, exchange.ordered) == ("blocks", not inside)
    assert (np.sort(draws) == np.arange(len(block))).all() and (block[draws] != block).mean() > 0.6
    assert ((block[draws][:, 1:] == block[draws][:, :-1]) == (block[1:] == block[:-1])).all()


@pytest.mark.parametrize("seed", range(10))
def test_random_orders_get_the_same_free_draws_for_everyone(seed):
    rng = np.random.default_rng(seed)
    features = rng.standard_normal((30, 4))
    (exchange, first), (_, second) = (drawn([rng.permutation(30) for _ in range(5)], features) for _ in range(2))
    assert exchange.scheme == "free" and (first == second).all()


def test_matched_draws_keep_neighbours_as_unlike_as_they_were(rng):
    category = np.arange(40) % 4
    features = np.eye(4)[category] - 0.25 + 0.2 * rng.standard_normal((40, 4))
    # No category follows itself.
    orders = [(4 * rng.permuted(np.tile(np.arange(10), (4, 1)), axis=1).T + np.arange(4)).ravel() for _ in range(5)]
    exchange, draws = drawn(orders, features)
    similarity, closeness = exchange.kept[0][0], schedule_of(orders).closeness.toarray()
    labels = [np.arange(40), *draws, *(rng.permutation(40) for _ in range(200))]
    totals = np.array([(similarity[np.ix_(own, own)] * closeness).sum() for own in labels])
    assert exchange.scheme == "matched" and (draws != np.arange(40)).mean() > 0.8
    assert np.ptp(totals[:201]) < 0.35 * totals[201:].std() < (totals[201:].mean() - totals[0]) / 10


def test_clips_are_exchanged_from_their_starts_and_a_long_film_is_rotated():
    lengths = np.array([10, 12, 200, 14, 16, 18, 20])
    clips = np.split(np.arange(lengths.sum()), np.cumsum(lengths)[:-1])
    clip, times = part_codes(clips), np.concatenate([2.0 * np.arange(length) for length in lengths])
    rows = MomentRows.of_volumes(as_labels(clip, len(clip), ""), times, as_labels(0 * clip, len(clip), ""), 2, "none")
    draws = relabelling_of(Exchange("clips", clips, rows.clip_families, ordered=True)).table(50)
    starts = [own[0] for own in clips if len(own) < 200]
    assert (np.sort(draws[:, starts]) == starts).all() and (np.diff(draws[:, clips[2]]) % 200 == 1).all()
    for own in clips:
        assert (np.ptp(clip[draws[:, own]], axis=1) == 0).all()


@pytest.mark.parametrize(
    ("design", "folds"),
    [
        (lambda rng: null_designs.one_order(rng, 0, 60, 1, rho=(0.7, 0.7)), "in stretches"),
        (lambda rng: null_designs.category_blocks(rng, 0), "in 9 blocks"),
        (lambda rng: null_designs.each_once(rng, 0, cluster=20, cv="stimulus"), "in 4 blocks"),
        (lambda rng: null_designs.each_once(rng, 0, cluster=4), "4 run folds"),
    ],
)
def test_noise_scores_at_chance_when_neighbours_have_similar_features(design, folds):
    studies = [design(np.random.default_rng(seed)) for seed in range(48)]
    results = [
        nr.analyze(one.patterns, one.trials, one.features, null_designs.ATLAS, alignment_draws=0, **one.options)
        for one in studies
    ]
    means = pd.concat([result.scores for result in results]).mean(numeric_only=True)
    assert sum(folds in result.settings["folds"] for result in results) > len(results) / 2
    assert abs(means["pattern_rank_percentile"] - 0.5) < 0.025 and abs(means["rdm_correlation"]) < 0.04


def test_a_common_response_does_not_lift_standard_rsa_when_some_stimuli_repeat():
    def mean_score(**options):
        scores = []
        for seed in range(20):
            one = null_designs.some_twice(np.random.default_rng(seed), 0)
            models = {"model": nr.model_rdm(one.features, "euclidean")}
            scores.append(nr.analyze_rdms(one.patterns, one.trials, models, null_designs.ATLAS, **options).scores)
        return pd.concat(scores)["model"].mean()

    uncentred = mean_score(rdm_metric="correlation")
    assert uncentred > 0.15 and -uncentred / 3 < mean_score() < 0.01


@pytest.mark.parametrize(
    ("seconds", "n_cores", "said"),
    [(0.1, 1, "1 second on 1 core"), (80, 1, "80 seconds"), (500, 2, "4 minutes on 2 cores"), (1e6, 1, "12 days")],
)
def test_the_forecast(seconds, n_cores, said):
    assert f"will take about {said}" in forecast(seconds, n_cores)


def test_long_permutations_are_announced_before_they_start(rng, capsys, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("nipype_rsa.core.encoding.feature_rsa.FeatureRSA.observe", stop)
    trials = pd.DataFrame({"stimulus": np.arange(80), "run": np.arange(80) // 20})
    features = pd.DataFrame(rng.random((80, 3))).rename_axis("stimulus")
    with pytest.raises(KeyboardInterrupt):
        nr.analyze(rng.random((80, 50)), trials, features, n_permutations=100_000)
    assert "The permutations will take about" in capsys.readouterr().err


@pytest.mark.parametrize("seed", range(8))
def test_catch_trials_and_lost_trials_leave_one_order_as_it_is(seed):
    study = null_designs.catch_trials(np.random.default_rng(seed), 1)
    result = nr.analyze(study.patterns, study.trials, study.features, alignment_draws=99)
    assert result.scheme == "stretches" and result["brain"]["p_alignment"] <= 0.02


@pytest.mark.parametrize("design", [null_designs.catch_trials, null_designs.repeated, null_designs.category_blocks])
def test_rows_that_were_sorted_are_put_back_in_the_order_of_their_onsets(design):
    study = design(np.random.default_rng(0), 0.3)
    by_stimulus = study.trials.sort_values(["run", "stimulus"])
    both = (study.patterns, study.trials), (study.patterns[by_stimulus.index], by_stimulus.reset_index(drop=True))
    shown, resorted = (nr.analyze(*rows, study.features, alignment_draws=49) for rows in both)
    pd.testing.assert_frame_equal(shown.scores, resorted.scores, rtol=1e-4)
    models = {"model": nr.model_rdm(study.features)}
    for vector in (False, True):
        shown, resorted = (nr.analyze_rdms(*rows, models, vector=vector, n_permutations=9) for rows in both)
        np.testing.assert_allclose(shown.null["model"], resorted.null["model"], atol=1e-10)


def test_similar_neighbours_without_onsets_may_have_been_sorted(rng):
    study = null_designs.one_order(rng, 0, 40, 4, rho=(0.8, 0.8))
    with pytest.warns(nr.AnalysisWarning, match="add a column onset"):
        nr.analyze(study.patterns, study.trials.drop(columns="onset"), study.features, alignment_draws=0)


def test_features_that_differ_only_between_runs_are_never_significant(rng):
    study = null_designs.scan(rng, np.arange(80).reshape(8, 10), rng.standard_normal((8, 4)).repeat(10, axis=0), 0)
    with pytest.warns(nr.AnalysisWarning, match="cannot be small"):
        scores = nr.analyze(study.patterns, study.trials, study.features, null_designs.ATLAS).scores
    assert (scores[["p_alignment", "pfwe_alignment"]] == 1).all(axis=None) and scores["z_alignment"].isna().all()


def test_scattered_repeats_in_balanced_runs_and_a_tiny_extra_run_keep_their_power(rng):
    def z(orders, features):
        study = null_designs.scan(rng, orders, features, 1)
        return nr.analyze(study.patterns, study.trials, study.features, alignment_draws=99)["brain"]["z_alignment"]

    by_category = [rng.permutation(np.tile(np.arange(15), 3)).reshape(9, 5) + 15 * category for category in range(4)]
    assert z(rng.permuted(np.hstack(by_category), axis=1), null_designs.clustered(rng, 60, 15, 0.9)) > 4
    assert z([np.arange(60), np.arange(60, 62)], null_designs.clustered(rng, 62, 1)) > 4


def test_a_study_in_two_parts_keeps_its_dealt_folds(rng):
    orders = [np.append(rng.permutation(10), 10 + rng.permutation(10)) for _ in range(6)]
    study = null_designs.scan(rng, orders, rng.standard_normal((20, 8)), 0)
    result = nr.analyze(study.patterns, study.trials, study.features, alignment_draws=9)
    assert result.scheme == "blocks" and result.settings["n_folds"] == 4
