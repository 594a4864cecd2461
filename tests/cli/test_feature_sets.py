"""Several feature sets, controls and comparisons, through the command and the nodes."""

import numpy as np
import pandas as pd
import pytest

import nipype_rsa as nr
from nipype_rsa.interfaces import CompareModels, FitFeatureRSA, FitFeatureSets
from nipype_rsa.workflows import sizing
from tests.studies import ATLAS, ONE, SEMANTIC, flags, scores, sidecar, table, the

VISUAL, GAIN = "code/features/visual.tsv", "gain_pattern_rank_percentile"


def layers(study, folder, rng, names):
    """Ever noisier copies of the semantic features."""
    semantic = pd.read_csv(study / SEMANTIC, sep="\t", index_col=0)
    for place, name in enumerate(names):
        (semantic + place**2 * semantic.std(axis=None) * rng.normal(size=semantic.shape)).to_csv(
            folder / f"{name}.tsv", sep="\t"
        )
    return "--features", *(folder / f"{name}.tsv" for name in names), "--atlas", study / ATLAS


def estimates(output_dir):
    return {
        role: sorted(output_dir.glob(f"sub-01/func/*_{name}"))
        for role, name in (("patterns", "betaseries.nii.gz"), ("trials", "trials.tsv"))
    }


def test_a_control_leads_the_summaries_and_the_reports(app, example, tmp_path):
    printed = app(example, tmp_path, *flags(example, "--control", example / VISUAL))
    assert GAIN in printed and "Adds to visual in 2 of 6 regions" in (tmp_path / "sub-01.html").read_text()
    assert "Gain in rank" in app(example, tmp_path, level="group")
    page = (tmp_path / "group.html").read_text()
    assert "Adds to visual in 2 of 6 regions" in page and "banded ridge" in page


@pytest.mark.usefixtures("no_reports")
def test_python_the_nodes_and_the_command_agree_in_shares_too(app, example, tmp_path, monkeypatch):
    monkeypatch.setattr(sizing, "_parts", lambda *_: [(0, 2, 0, 0), (1, 2, 0, 0)])
    out, files = tmp_path / "out", {"semantic": example / SEMANTIC, "visual": example / VISUAL}
    app(example, out, *flags(example, *ONE, "--features", files["visual"], "--joint"))
    inputs = estimates(out) | {"atlas": example / ATLAS}
    results = nr.analyze(**inputs, features=files, joint=True)
    monkeypatch.chdir(tmp_path)
    out_files = FitFeatureSets(**inputs, features=files, joint=True).run().outputs.out_files
    for name, result in results.items():
        expected = result.scores.select_dtypes("number").reset_index(drop=True)
        for found in (scores(out, model=name), table(tmp_path / name / "metrics.tsv")):
            pd.testing.assert_frame_equal(found[list(expected)], expected, atol=1e-6)
    alone = FitFeatureRSA(**inputs, features=files["semantic"], control={"visual": files["visual"]}).run().outputs
    np.testing.assert_allclose(table(alone.scores)[GAIN], results["semantic"].scores[GAIN], atol=1e-6)
    expected = nr.compare_models(results).differences.filter(regex="^(p|ci|pfwe)_")
    by_node = CompareModels(participants=[out_files]).run().outputs.differences
    for path in (by_node, the(out, "sub-01/func/*_desc-comparisons_metrics.tsv")):
        pd.testing.assert_frame_equal(table(path)[list(expected)], expected, atol=1e-5)


def test_many_layers_give_one_table_and_one_profile_in_the_order_given(app, example, tmp_path, rng):
    names, out = ["stem", "conv2", "conv10", "fc", "NA"], tmp_path / "out"
    app(example, out, *layers(example, tmp_path, rng, names), "--alignment-draws", "0")
    printed = app(example, out, level="group")
    assert "Feature sets side by side in lobes" in printed and not list(out.rglob("sub-0*_contrast-*"))
    profile = table(the(out, "group/*_desc-profile_metrics.tsv")).set_index("name")
    assert list(profile)[3:] == names and profile.loc["left_temporal", "best_model"] == "stem"
    assert len(table(the(out, "group/*_desc-comparisons_metrics.tsv"))) == 10 * 6
    assert not list(out.glob("group/*contrast-*")) and "cannot be told from it" in (out / "group.html").read_text()
    app(example, out, "--compare", "stem:fc", level="group")
    assert len(table(the(out, "group/*_desc-comparisons_metrics.tsv"))) == 6
    assert sidecar(out, "group/*contrast-*.json")["Model"] == "stem minus fc"
    assert "stem, conv2, conv10, fc, NA" in app(example, out, "--compare", "stem:fc7", level="group", status=1)
    app(example, out, level="group")
    assert not list(out.glob("group/*contrast-*"))


@pytest.mark.usefixtures("no_reports")
def test_a_participants_comparison_follows_later_calls(app, example, tmp_path):
    app(example, tmp_path, *flags(example, *ONE))
    visual = *ONE, "--features", example / VISUAL, "--atlas", example / ATLAS
    assert "semantic minus visual" in app(example, tmp_path, *visual)
    assert sidecar(tmp_path, "sub-01/func/*desc-profile*.json")["HoldsFor"] == "new stimuli, in this participant"
    assert "minus" not in app(example, tmp_path, *visual, "--method", "pca")
    assert not [
        path for pattern in ("contrast", "profile", "comparisons") for path in tmp_path.glob(f"sub-01/*/*{pattern}*")
    ]


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["--joint"], "--joint needs two or more feature sets"),
        (["--compare", "semantic:size"], "compare names size, but the models are semantic"),
        (["--control", "semantic=x.tsv"], "the names semantic and semantic"),
        (["--control", "missing.tsv"], "missing.tsv"),
    ],
)
def test_mistakes_are_named_before_any_work(app, example, tmp_path, more, cause):
    assert cause in app(example, tmp_path, *flags(example, *ONE, "--dry-run", *more), status=1)


@pytest.mark.usefixtures("no_reports")
def test_the_group_refuses_another_control(app, study, tmp_path, rng):
    control = pd.read_csv(study / VISUAL, sep="\t", index_col=0)
    for subject in ("01", "02"):
        (control + rng.normal(size=control.shape)).to_csv(tmp_path / "low.tsv", sep="\t")
        app(study, tmp_path / "out", *flags(study, "--participant-label", subject, "--control", tmp_path / "low.tsv"))
    assert "different versions of a shared input (control low" in app(study, tmp_path / "out", level="group", status=1)
