"""Several feature sets: what they share, their gains, and their comparison."""

from dataclasses import replace

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.spatial.distance import pdist, squareform

import nipype_rsa as nr
from benchmarks import difference_false_positives as simulation
from nipype_rsa.api import panel
from nipype_rsa.core.inference.alignment.procedure import AlignmentTest
from nipype_rsa.core.options.metrics import COMPARED_METRICS, GAINS, METRICS

pytestmark = pytest.mark.filterwarnings("ignore::nipype_rsa.AnalysisWarning")
N, RANK, GAIN = 120, "pattern_rank_percentile", "gain_pattern_rank_percentile"
ATLAS = np.repeat([1, 2, 3], 20)
TRIALS = pd.DataFrame({"stimulus": [f"s{k}" for k in range(N)], "run": np.arange(N) // 30})
QUICK = {"alignment_draws": 0}


def table(values):
    return pd.DataFrame(values, pd.Index(TRIALS["stimulus"][: len(values)], name="stimulus")).add_prefix("f")


@pytest.fixture
def sets(rng):
    """The meaning of a word correlates with its rate."""
    rate = rng.normal(size=(N, 2))
    meaning = 0.7 * np.tile(rate, 2) + 0.7 * rng.normal(size=(N, 4))
    return {"rate": table(rate), "meaning": table(meaning), "other": table(rng.normal(size=(N, 5)))}


def patterns_of(rng, sets, noise=1.0):
    """Region 1 follows the rate, region 2 the meaning, and region 3 nothing."""
    signal = [sets[name].to_numpy() @ rng.normal(size=(sets[name].shape[1], 20)) for name in ("rate", "meaning")]
    return np.hstack([*signal, np.zeros((N, 20))]) + noise * rng.normal(size=(N, 60))


def test_sets_get_the_numbers_that_each_gets_alone_and_share_the_work_on_patterns(rng, sets, monkeypatch):
    trials = pd.concat([TRIALS.sample(frac=1, random_state=run).assign(run=run) for run in range(3)], ignore_index=True)
    patterns = patterns_of(rng, sets)[trials["stimulus"].str[1:].astype(int)] + rng.normal(size=(3 * N, 60))
    alone = {name: nr.analyze(patterns, trials, own, ATLAS, alignment_draws=19) for name, own in sets.items()}
    calls = []
    for owner, name in ((panel, "noise_ceilings"), (panel, "split_half_reliability"), (AlignmentTest, "_whitened")):
        work = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, work=work, name=name: calls.append(name) or work(*given))
    together = nr.analyze(patterns, trials, sets, ATLAS, alignment_draws=19)
    assert sorted(calls) == ["_whitened", "noise_ceilings", "split_half_reliability"]
    for name in sets:
        pd.testing.assert_frame_equal(together[name].scores, alone[name].scores)
    scores = together["meaning"].scores.loc[2]
    assert scores[f"ceiling_share_{RANK}"] == pytest.approx((scores[RANK] - 0.5) / (scores[f"ceiling_{RANK}"] - 0.5))


def test_sets_too_large_to_keep_are_read_again(rng, sets, monkeypatch):
    patterns = patterns_of(rng, sets)
    kept = nr.analyze(patterns, TRIALS, sets, ATLAS, alignment_draws=19)
    for module in ("panel", "computation"):
        monkeypatch.setattr(f"nipype_rsa.api.{module}.KEPT_BYTES", 0)
    for name, result in nr.analyze(patterns, TRIALS, sets, ATLAS, alignment_draws=19).items():
        pd.testing.assert_frame_equal(result.scores, kept[name].scores)


def test_folds_that_one_set_needs_serve_all(rng, sets):
    sets["slow"] = table(lfilter([1], [1, -0.8], rng.normal(size=(N, 4)), axis=0))
    patterns, trials = patterns_of(rng, sets), TRIALS.assign(run=1, onset=2.0 * np.arange(N))
    alone = {name: nr.analyze(patterns, trials, sets[name], ATLAS, **QUICK) for name in ("meaning", "slow")}
    with pytest.raises(nr.InputError, match=r"differ in folds.*in one call"):
        nr.compare_models(alone)
    for given in (sets, dict(reversed(sets.items()))):
        together = nr.analyze(patterns, trials, given, ATLAS, **QUICK)
        assert {result.settings["folds"] for result in together.values()} == {alone["slow"].settings["folds"]}
        assert nr.compare_models(together).profile.loc[2, "best_model"] == "meaning"
    # (1 + r)/(1 − r), with r between the features' autocorrelation and its square.
    assert 3.5 < together["slow"].settings["variance_inflation"] < 9
    assert "variance_inflation" not in together["meaning"].settings


def test_every_set_that_lacks_stimuli_is_named_before_any_is_fitted(rng, sets):
    lacking = sets | {"a": sets["rate"][1:], "b": sets["rate"][2:]}
    with pytest.raises(nr.InputError, match=r"(?s)features\['a'\].*features\['b'\]"):
        nr.analyze(patterns_of(rng, sets), TRIALS, lacking, ATLAS)


def test_a_gain_shows_only_where_the_control_is_not_enough(rng, sets):
    patterns = patterns_of(rng, sets)
    plain = nr.analyze(patterns, TRIALS, sets, ATLAS, alignment_draws=99)
    result = nr.analyze(patterns, TRIALS, sets["meaning"], ATLAS, control=sets["rate"], alignment_draws=99)
    scores = result.scores
    pd.testing.assert_frame_equal(scores[list(plain["meaning"].scores)], plain["meaning"].scores)
    assert (scores["pfwe_alignment"] <= 0.05).tolist() == [True, True, False]
    assert (scores[f"pfwe_{GAIN}"] <= 0.05).tolist() == (scores[f"ci_low_{GAIN}"] > 0).tolist() == [False, True, False]
    for name in COMPARED_METRICS:
        np.testing.assert_allclose(scores[f"baseline_{name}"], plain["rate"].scores[name])
    assert "Adds to control in 1 of 3 regions" in repr(result)


def test_gains_are_never_clipped_and_a_copy_of_the_control_has_none(rng, sets):
    patterns = rng.normal(size=(N, 200))
    given = {"other": sets["other"], "copy": sets["rate"] @ rng.normal(size=(2, 7))}
    results = nr.analyze(patterns, TRIALS, given, np.arange(200) // 10 + 1, control=sets["rate"], **QUICK)
    assert (results["other"].scores[list(GAINS)] < 0).any().all()
    assert (results["copy"].scores[list(GAINS)] == 0).all(axis=None)
    assert (results["copy"].scores[f"p_{GAIN}"] >= 0.5).all()


def test_joint_gains_are_those_over_the_other_sets_as_controls(rng, sets):
    patterns = patterns_of(rng, sets)
    joint = nr.analyze(patterns, TRIALS, sets, ATLAS, joint=True, **QUICK)
    for name, result in joint.items():
        others = {other: own for other, own in sets.items() if other != name}
        expected = nr.analyze(patterns, TRIALS, sets[name], ATLAS, control=others, **QUICK).scores.filter(like="gain_")
        pd.testing.assert_frame_equal(result.scores.filter(like="gain_"), expected, atol=1e-6)
    shares = pd.DataFrame({name: result.scores["r_squared_share"] for name, result in joint.items()})
    np.testing.assert_allclose(shares.sum(axis=1), joint["rate"].scores["joint_r_squared"], atol=0.01)
    assert shares.idxmax(axis=1).tolist()[:2] == ["rate", "meaning"]
    with pytest.raises(nr.InputError, match="two or more feature sets"):
        nr.analyze(patterns, TRIALS, sets["rate"], joint=True)


@pytest.mark.parametrize("width", [30, 200])
def test_features_that_only_point_to_a_few_of_the_controls_columns_gain_nothing(rng, width):
    control = rng.normal(size=(N, width))
    features = 0.7 * control[:, :2] + 0.7 * rng.normal(size=(N, 2))
    patterns = control[:, :2] @ rng.normal(size=(2, 200)) + 2 * rng.normal(size=(N, 200))
    atlas = np.arange(200) // 20 + 1
    result = nr.analyze(patterns, TRIALS, table(features), atlas, control=table(control), **QUICK)
    assert result.scores[RANK].mean() > 0.6 and result.scores[GAIN].mean() < 0.005


@pytest.mark.parametrize(
    "as_square",
    [
        lambda own: squareform(pdist(own)),
        lambda own: np.triu(squareform(pdist(own))),
        lambda own: np.where(np.tri(N, k=-1), squareform(pdist(own)), np.nan),
        lambda own: own @ own.T,
    ],
)
def test_a_square_control_counts_as_the_features_that_it_is_of(rng, sets, as_square):
    patterns, values = patterns_of(rng, sets), sets["rate"].to_numpy()
    square = pd.DataFrame(as_square(values), sets["rate"].index, list(sets["rate"].index))
    options = QUICK | {"feature_standardize": "center"}
    found, expected = (
        nr.analyze(patterns, TRIALS, sets["meaning"], ATLAS, control=control, **options).scores.filter(like="baseline_")
        for control in (square, sets["rate"])
    )
    pd.testing.assert_frame_equal(found, expected, atol=1e-6)


@pytest.mark.parametrize("cv", ["run", "stimulus"])
def test_a_control_may_vary_within_a_stimulus(rng, sets, cv):
    trials = TRIALS.rename(columns={"stimulus": "word"}).assign(kind=np.tile(np.arange(30), 4))
    kinds = pd.DataFrame(rng.normal(size=(30, 3))).rename_axis("kind")
    patterns, control = patterns_of(rng, sets, noise=0.3), sets["rate"].rename_axis("word")
    scores = nr.analyze(patterns, trials, kinds, ATLAS, control=control, cv=cv, **QUICK).scores
    assert scores.loc[1, "baseline_r_squared"] > 0.7 and (scores[f"pfwe_{GAIN}"] > 0.05).all()


@pytest.mark.parametrize("options", [{"method": "pls"}, {"n_folds": 2}, {"score_on": "whitened"}])
def test_gains_under_other_options(rng, sets, options):
    result = nr.analyze(
        patterns_of(rng, sets), TRIALS, sets["meaning"], ATLAS, control=sets["rate"], **options, **QUICK
    )
    assert (result.scores[f"pfwe_{GAIN}"] <= 0.05).tolist() == [False, True, False]


def test_gains_of_a_film(rng):
    loud, talk = lfilter([1], [1, -0.7], rng.normal(size=(2, 600, 2)), axis=1)
    talk += loud
    bold = np.hstack([own @ rng.normal(size=(2, 20)) for own in (loud, talk, 0 * talk)]) + rng.normal(size=(600, 60))
    loud, talk = (pd.DataFrame(own).reset_index(names="time") for own in (loud, talk))
    options = {"repetition_time": 1, "start_time": 0, "lags": [0], **QUICK}
    scores = nr.analyze_time_series(100 + bold, talk, ATLAS, control=loud, **options).scores
    assert (scores[f"pfwe_{GAIN}"] <= 0.05).tolist() == [False, True, False] and scores.loc[1, RANK] > 0.6


@pytest.fixture
def group(rng, sets):
    return [nr.analyze(patterns_of(rng, sets, 2), TRIALS, sets, ATLAS, **QUICK) for _ in range(7)]


def test_a_group_comparison(group, tmp_path):
    comparison = nr.compare_models(group)
    assert comparison.metadata["HoldsFor"] == "new participants and stimuli"
    assert list(comparison.profile) == ["name", "best_model", "tied_models", "rate", "meaning", "other"]
    assert comparison.profile["best_model"].tolist()[:2] == ["rate", "meaning"]
    assert comparison.profile["tied_models"].str.count(r"\w+").tolist() == [0, 0, 2]
    long = comparison.differences.set_index(["first_model", "second_model", "region"]).sort_index()
    pair = nr.group_test([own["meaning"] for own in group], [own["rate"] for own in group]).scores
    for name in METRICS:
        means = np.mean([own["meaning"].scores[name] - own["rate"].scores[name] for own in group], axis=0)
        np.testing.assert_allclose(long.loc["meaning", "rate"][name], means)
    # Only the correction knows of the other pairs.
    pd.testing.assert_frame_equal(pair.filter(regex="^(p|ci)_"), long.loc["meaning", "rate"].filter(regex="^(p|ci)_"))
    assert (pair[f"pfwe_{RANK}"] <= long.loc["meaning", "rate"][f"pfwe_{RANK}"]).all()
    pd.testing.assert_frame_equal(nr.compare_models(group, ["meaning:rate"]).pairs["meaning", "rate"].scores, pair)
    comparison.save(tmp_path)
    loaded = nr.load_result(tmp_path / "contrast-meaningMinusrate_metrics.tsv")
    np.testing.assert_allclose(loaded.scores[RANK], pair[RANK])
    assert "rate in 1, meaning in 1" in repr(comparison) and comparison.plot().axes


def test_a_participant_may_lack_a_set(group):
    del group[0]["rate"]
    comparison = nr.compare_models(group)
    assert [int(result.scores["n"].max()) for result in comparison.pairs.values()] == [7, 6, 6]
    assert "Only 6 of the 7 participants have rate." in comparison.warnings
    without = nr.compare_models(group[1:]).pairs["meaning", "rate"].scores.filter(regex="^(p|ci)_")
    pd.testing.assert_frame_equal(comparison.pairs["meaning", "rate"].scores[list(without)], without)


def test_results_without_influence_are_compared_for_these_stimuli_only(group):
    earlier = [{name: replace(result, influence=None) for name, result in own.items()} for own in group]
    comparison = nr.compare_models(earlier)
    assert comparison.metadata["HoldsFor"] == "these stimuli only"
    pd.testing.assert_frame_equal(
        comparison.differences, nr.compare_models(group, group_test="participants").differences
    )
    with pytest.raises(nr.InputError, match="run it again"):
        nr.compare_models(earlier[0])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (lambda group: (group, ["rate:size"]), "compare names size, but the models are rate, meaning, other"),
        (lambda group: (group, ["rate"]), "pairs of two different models"),
        (lambda group: ([{"rate": own["rate"]} for own in group],), "two or more models"),
        (lambda group: ([own["rate"] for own in group],), "dicts of feature sets"),
        (lambda group: ({name: [own[name] for own in group] for name in group[0]},), "not a list for each set"),
        (lambda group: ({"a": group[0]["rate"], "b": group[1]["meaning"]},), "same participants"),
        (lambda group: ([group[0], group[0]],), "given twice"),
    ],
)
def test_comparisons_that_are_refused(group, arguments, cause):
    with pytest.raises(nr.InputError, match=cause):
        nr.compare_models(*arguments(group))


def test_with_a_control_the_best_set_is_the_one_that_adds_most(rng, sets):
    given = {"meaning": sets["meaning"], "other": sets["other"]}
    group = [nr.analyze(patterns_of(rng, sets), TRIALS, given, ATLAS, control=sets["rate"], **QUICK) for _ in range(6)]
    assert nr.compare_models(group).profile["tied_models"].astype(bool).tolist() == [True, False, True]
    tested = nr.group_test([own["meaning"] for own in group])
    assert tested.metadata["HoldsFor"] == "new participants and stimuli"
    assert (tested.scores[f"pfwe_{GAIN}"] <= 0.05).tolist() == [False, True, False]
    other_control = nr.analyze(rng.normal(size=(N, 60)), TRIALS, given, ATLAS, control=sets["rate"], **QUICK)
    other_control["other"].metadata["Controls"] = "another"
    assert GAIN not in nr.compare_models(other_control).differences


def test_many_sets_in_a_searchlight_give_maps_of_the_best(rng, sets, tmp_path):
    sets |= {f"layer{k}": table(rng.normal(size=(N, 3))) for k in range(3)}
    mask = nib.Nifti1Image(np.ones((15, 2, 2), np.uint8), np.eye(4))
    results = nr.analyze(patterns_of(rng, sets), TRIALS, sets, searchlight=1.5, mask=mask, **QUICK)
    comparison = nr.compare_models(results)
    assert comparison.differences is None and not comparison.pairs
    best, tied = (comparison.to_img(model).get_fdata() for model in (None, "layer0"))
    assert (best[:4] == 1).all() and (best[6:9] == 2).all() and (tied[:9] == 0).all() and (tied[11:] == 1).all()
    assert len(comparison.save(tmp_path)) == 2 * 7


def test_models_of_classical_rsa_are_compared(rng, sets):
    options = {"features": sets, "feature_distance": "euclidean"}
    group = [nr.analyze_rdms(patterns_of(rng, sets), TRIALS, atlas=ATLAS, **options) for _ in range(6)]
    comparison = nr.compare_models(group)
    difference = comparison.pairs["meaning", "rate"].scores
    np.testing.assert_allclose(difference["spearman"], np.mean([one.scores.eval("meaning - rate") for one in group], 0))
    assert (difference["pfwe_spearman"] <= 0.05).tolist() == [True, True, False]


@pytest.mark.parametrize("name", ["Two equally good sets", "A narrow control"])
def test_differences_hold_their_level_where_simpler_tests_do_not(name):
    design = replace(simulation.DESIGNS[name], n_participants=7)
    rates = simulation.rates(design, *simulation.simulate(design, 30))
    assert rates["group"].max() <= 0.1 and rates["alone"].max() <= 0.1 and rates["power"].max() > 0.2
    assert rates["flips"].min() > 0.2


def test_copies_of_many_of_a_wide_controls_columns_gain_nothing(rng):
    control = rng.normal(size=(N, 500))
    patterns = control[:, :30] @ rng.normal(size=(30, 60)) + rng.normal(size=(N, 60))
    result = nr.analyze(patterns, TRIALS, table(-2 * control[:, :30]), ATLAS, control=table(control), **QUICK)
    assert (result.scores[GAIN] == 0).all() and any("as many features as" in note for note in result.warnings)


def test_a_constant_control_is_named(rng, sets):
    with pytest.raises(nr.InputError, match=r"^control: all features are constant"):
        nr.analyze(patterns_of(rng, sets), TRIALS, sets["rate"], control=0 * sets["rate"])


def test_a_rare_feature_with_a_trace_elsewhere_does_not_blow_up_the_predictions(rng, sets):
    patterns, rare = patterns_of(rng, sets), np.zeros(N)
    rare[[3, 100]] = 1, 1e-5
    plain, spiked = (
        nr.analyze(patterns, TRIALS, own, ATLAS, **QUICK) for own in (sets["rate"], sets["rate"].assign(rare=rare))
    )
    np.testing.assert_allclose(spiked.scores["r_squared"], plain.scores["r_squared"], atol=0.02)
    film = pd.DataFrame({"time": np.arange(600), "loud": rng.normal(size=600), "door": 0.0})
    for second in range(100, 120, 2):
        features = film.assign(door=1.0 * (film["time"] == second))
        result = nr.analyze_time_series(
            rng.normal(100, 1, (300, 20)), features, repetition_time=2, start_time=0, **QUICK
        )
        assert result.scores["r_squared"].item() > -0.1


@pytest.mark.parametrize("cause", ["cosines", "neighbouring trials"])
def test_classical_models_are_compared_about_their_own_levels_of_chance(rng, cause):
    if cause == "cosines":
        first, options, trials = rng.normal(size=(N, 50)), {"rsa_method": "cosine"}, TRIALS
    else:
        first, options, trials = lfilter([1], [1, -0.8], rng.normal(size=(N, 3)), axis=0), {}, TRIALS.assign(run=1)
    options |= {"features": {"a": table(first), "b": table(rng.normal(size=(N, 3)))}, "feature_distance": "euclidean"}
    noise = lfilter([1], [1, -0.6], rng.normal(size=(8, N, 60)), axis=1)
    without, drawn = (
        nr.compare_models([nr.analyze_rdms(own, trials, atlas=ATLAS, n_permutations=n, **options) for own in noise])
        for n in (0, 99)
    )
    (raw, *_), (centred, *_) = (
        one.differences.filter(regex="^(cosine|spearman)").T.to_numpy() for one in (without, drawn)
    )
    assert without.metadata["HoldsFor"] is None and without.differences.filter(regex="^p").empty
    assert cause in without.warnings[0] and "There was no test" in repr(without)
    assert (raw > 0.01).all() and np.abs(centred).mean() < raw.mean() / 2
    assert (drawn.differences.filter(like="pfwe_") > 0.05).all(axis=None)


def test_one_participants_order_does_not_take_the_test_from_the_group(rng, sets):
    options = {"features": sets, "feature_distance": "euclidean"}
    orders = [np.argsort(sets["rate"]["f0"].to_numpy()), *(rng.permutation(N) for _ in range(5))]
    group = [nr.analyze_rdms(rng.normal(size=(N, 20)), TRIALS.iloc[order].assign(run=1), **options) for order in orders]
    assert ["models_follow_order" in one.settings for one in group] == [True] + 5 * [False]
    assert "pfwe_spearman" in nr.compare_models(group).differences
