import numpy as np
import pandas as pd
import pytest
from scipy.stats import false_discovery_control

import nipype_rsa as nr
from nipype_rsa import AnalysisWarning, FeatureDesign, FeatureModel, InputError, Regions, feature_rsa, permutation_test
from nipype_rsa.core.encoding.feature_rsa import FeatureRSA
from nipype_rsa.core.inference import p_values as inference
from nipype_rsa.core.numeric.workers import Workers
from nipype_rsa.core.options.metrics import MAIN_METRICS, MATCHING_METRICS, METRICS
from nipype_rsa.core.options.steps import PermutationOptions
from tests.core.comparing import assert_close
from tests.core.slow import simulate

RIDGE = FeatureModel(method="ridge", lambda_selection="blocked")


def analysis(design, scheme="auto", model=RIDGE, seed=0):
    return FeatureRSA(design, model, PermutationOptions(50, scheme, METRICS, seed))


@pytest.mark.parametrize("scheme", ["free", "within", "circular", "stretches"])
@pytest.mark.parametrize("method", ["ridge", "pls", "pca", "glmnet"])
def test_a_draw_is_the_whole_analysis_again(rng, scheme, method):
    x, f, blocks = simulate(rng, signal=1)
    design, model = FeatureDesign(f, blocks), FeatureModel.for_study({"method": method})
    regions = Regions.from_labels(np.arange(12) % 2 + 1)
    result = permutation_test(x, design, model, regions, 3, scheme=scheme)
    narrow = permutation_test(x, design, model, regions, 3, scheme=scheme, metrics=["pattern_discrimination"])
    relabelled = [FeatureDesign(f[analysis(design, scheme).relabelling.draw(draw)], blocks) for draw in range(3)]
    expected = [feature_rsa(x, own, model, regions).scores for own in relabelled]
    for metric in METRICS:
        draws = np.column_stack([scores[metric] for scores in expected])
        # An elastic net may leave every feature out, and then predicts no pattern to correlate with.
        n_undefined = np.isnan(draws).sum() if method == "glmnet" else 0
        assert_close(result.null[metric], draws, atol=1e-8, n_undefined=n_undefined)
        if metric in narrow.null:
            assert_close(narrow.null[metric], result.null[metric], atol=1e-12, n_undefined=n_undefined)
    assert [name for name in narrow.scores if name.startswith("p_")] == ["p_pattern_discrimination"]


@pytest.mark.parametrize("scheme", ["free", "within", "circular", "stretches", "predictions"])
def test_draws_do_not_depend_on_how_they_are_split(rng, scheme, monkeypatch):
    x, f, blocks = simulate(rng)
    tested, regions = analysis(FeatureDesign(f, blocks), scheme), Regions.from_labels(np.arange(12) % 2 + 1)
    whole = tested.null(x, regions, range(6), Workers())
    monkeypatch.setattr(inference, "_IN_MEMORY_BYTES", 0)
    part = analysis(FeatureDesign(f, blocks), scheme).null(x, regions.part(1, 2), range(2, 6), Workers(2))
    for metric in METRICS:
        assert isinstance(part[metric], np.memmap) and not isinstance(whole[metric], np.memmap)
        assert_close(part[metric], whole[metric][1:, 2:], atol=1e-12)


def test_draws_follow_stimulus_ids_and_keep_trials_together(rng):
    features, names = rng.random((12, 3)), np.arange(12)
    given = []
    for ids in (names, names.astype(str)):
        shown = np.concatenate([rng.permutation(12) for _ in range(3)])
        design = FeatureDesign(features[shown], np.arange(36) // 12, ids[shown])
        relabelling = analysis(design, "free").relabelling
        pairs = set(zip(shown, design.rows.stimuli.names[relabelling.draw(5)].astype(int), strict=True))
        given.append((pairs, relabelling.settings()["draws_id"]))
    assert given[0] == given[1]
    assert len(given[0][0]) == 12


def test_within_and_circular_stay_in_their_runs(rng):
    _, f, blocks = simulate(rng)
    within, circular = (analysis(FeatureDesign(f, blocks), s).relabelling.draw(1) for s in ("within", "circular"))
    assert (blocks[within] == blocks).all() and (within != np.arange(48)).any()
    assert (np.diff(circular.reshape(4, 12)) % 12 == 1).all() and (blocks[circular] == blocks).all()


def test_ambiguous_and_tiny_designs(rng):
    x, f, blocks = simulate(rng)
    stimuli = np.arange(48) % 3
    with pytest.raises(InputError, match="Give FeatureDesign the stimuli"):
        permutation_test(x, FeatureDesign(f[stimuli], blocks), RIDGE)
    with pytest.raises(InputError, match="different features"):
        permutation_test(x, FeatureDesign(f, blocks, stimuli), RIDGE)
    with pytest.raises(InputError, match="too few distinct relabellings"):
        permutation_test(x, FeatureDesign(f[blocks], blocks, blocks), RIDGE, scheme="within")
    with pytest.warns(AnalysisWarning, match="only 6 distinct relabellings"):
        result = permutation_test(10 * f[stimuli, :1] + x, FeatureDesign(f[stimuli], blocks, stimuli), RIDGE, None, 60)
    assert result.scores["p_mse"].item() > 0.08


def test_p_values_by_hand(rng, monkeypatch):
    monkeypatch.setattr(inference, "_BLOCK_VALUES", 100)
    null = rng.standard_normal((6, 99)) * np.arange(1, 7)[:, None]
    observed = np.array([3, 0, 6, null[3, 0] + 1e-14, np.nan, -2])
    null[4] = np.nan
    found, known = pd.DataFrame(inference.summarize(observed, null)), [0, 1, 2, 3, 5]
    assert found.loc[4].isna().all()
    found, observed, null = found.loc[known], observed[known], null[known]
    p = (1 + (null >= observed[:, None] - 1e-12).sum(axis=1)) / 100
    pooled = np.column_stack([observed, null])
    z = (pooled - pooled.mean(axis=1, keepdims=True)) / pooled.std(axis=1, ddof=1, keepdims=True)
    assert_close(found["p"], p)
    assert_close(found["pfwe"], (z.max(axis=0) >= z[:, :1] - 1e-12).mean(axis=1))
    assert_close(found["pfdr"], false_discovery_control(p))
    assert_close(found["z"], (observed - null.mean(axis=1)) / null.std(axis=1, ddof=1))


def test_lower_mse_is_better(rng):
    x, f, blocks = simulate(rng, signal=2)
    row = permutation_test(x, FeatureDesign(f, blocks), RIDGE, n_permutations=19).scores.iloc[0]
    assert row["p_mse"] == row["pfwe_mse"] == 0.05
    assert row["z_mse"] > 3 and row["null_mean_mse"] > row["mse"]


def test_miyawaki(real_data):
    data = np.load(real_data / "miyawaki2008-figures/patterns.npz")
    design = FeatureDesign(data["features"], data["block"], data["stimulus"])
    model = FeatureModel(method="ridge", constant_features="drop")
    with pytest.warns(AnalysisWarning, match="memorise"):
        row = permutation_test(data["patterns"], design, model, n_permutations=199).scores.iloc[0]
    assert [round(row[metric], 3) for metric in MAIN_METRICS] == [0.487, 0.540, 0.926, 0.510]
    assert max(row["p_rdm_correlation"], row["p_r_squared"]) <= 0.05
    # Nine dimensions identify ten stimuli under any labelling, so matching is significant only for new stimuli.
    assert row["p_pattern_discrimination"] > 0.05
    trials = pd.DataFrame({"stimulus": data["stimulus"], "run": design.splitter.blocks.values})
    table = pd.DataFrame(data["features"], data["stimulus"]).groupby(level=0).first()
    held_out = nr.analyze(data["patterns"], trials, table.rename_axis("stimulus"), n_permutations=99)
    assert all(held_out.scores[f"p_{metric}"].item() <= 0.05 for metric in MATCHING_METRICS)
