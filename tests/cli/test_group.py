"""The group level, its reports, and the official validator."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import rsatoolbox
from bids import BIDSLayout
from playwright.sync_api import sync_playwright

import nipype_rsa as nr
from nipype_rsa.cli.main import main
from nipype_rsa.io.example import SPACE, write_example
from tests.studies import ATLAS, ONE, SEMANTIC, derived, edit_image, edit_table, flags, scores, sidecar, table, the

RANK = "pattern_rank_percentile"
NAMES = ["left_occipital", "<script>alert(1)</script>", "left_temporal", "=1+1", "$\\frac$", "right_frontal"]


@pytest.fixture(scope="module")
def analysed(tmp_path_factory):
    """Six participants, one of whom lacks most of the brain's front."""
    study, out = write_example(tmp_path_factory.mktemp("study")), tmp_path_factory.mktemp("out")
    edit_table(study / "code/atlas/atlas-lobes_dseg.tsv", lambda t: t.assign(name=NAMES))
    edit_image(
        derived(study, "*run-01*mask.nii.gz", "06")[0],
        lambda mask: mask * (nib.load(study / ATLAS).get_fdata() != 6).astype(np.uint8),
    )
    more = "--features", study / "code/features/visual.tsv", "--n-permutations", "39", "--feature-distance", "euclidean"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("nipype_rsa.reports.pages.participant_report", lambda *_: "")
        assert main([study, out, "participant", "--plugin", "Linear", *flags(study, *more)]) == 0
    assert main([study, out, "participant", "--plugin", "Linear", *flags(study, *more, *ONE)]) == 0
    assert main([study, out, "group", "--plugin", "Linear"]) == 0
    return study, out


def group_table(out, ending):
    return table(out / f"group/task-pictures_space-{SPACE}_atlas-lobes_{ending}").set_index("index")


def test_planted_regions_are_significant_and_the_right_set_wins(analysed):
    out = analysed[1]
    semantic, visual = (group_table(out, f"model-{name}_metrics.tsv") for name in ("semantic", "visual"))
    assert [found.index[found[f"pfwe_{RANK}"] <= 0.05].tolist() for found in (semantic, visual)] == [[3, 4], [1]]
    assert semantic["n"].tolist() == [6, 6, 6, 6, 6, 5] and set(semantic["holds_for"]) == {
        "new participants and stimuli"
    }
    everyone = pd.concat([scores(out, f"0{number}") for number in range(1, 7)]).groupby("index")[RANK]
    np.testing.assert_allclose(semantic[RANK], everyone.mean())
    difference = group_table(out, "contrast-semanticMinusvisual_metrics.tsv")
    planted = difference.loc[[1, 3, 4]]
    assert (planted[f"pfwe_{RANK}"] <= 0.05).all() and np.sign(planted[RANK]).tolist() == [-1, 1, 1]
    assert set(difference["holds_for"]) == {"new participants and stimuli"}


def test_ceilings(analysed):
    out = analysed[1]
    vectors = np.array(
        [nr.load_rdms(path).vectors[2] for path in out.glob("sub-*/func/*pictures_space*stat-correlation_relmat.h5")]
    )
    vectors[:, np.isnan(vectors).any(axis=0)] = np.nan
    expected = rsatoolbox.inference.boot_noise_ceiling(rsatoolbox.rdm.RDMs(vectors), "spearman")
    np.testing.assert_allclose(
        group_table(out, "desc-standard_rsa.tsv").loc[3, ["ceiling_lower", "ceiling_upper"]].astype(float), expected
    )


@pytest.mark.usefixtures("no_reports")
def test_without_draws_or_with_other_settings(app, example, tmp_path):
    assert "participant level first" in app(example, tmp_path, level="group", status=1)
    app(example, tmp_path, *flags(example, "--alignment-draws", "0"))
    assert "--alignment-draws 1000" in app(example, tmp_path, level="group")
    assert not group_table(tmp_path, "model-semantic_metrics.tsv").filter(regex="^p(fwe)?_").size
    app(example, tmp_path, "--group-test", "participants", level="group")
    found = group_table(tmp_path, "model-semantic_metrics.tsv")
    assert (found.loc[3, f"p_{RANK}"], found.loc[3, "holds_for"], "p_mse" in found) == (
        1 / 8,
        "these stimuli only",
        False,
    )
    app(example, tmp_path, *flags(example, "--participant-label", "02", "--hrf", "spm", "--alignment-draws", "0"))
    assert "hrf is glover for sub-01 but spm for sub-02" in app(example, tmp_path, level="group", status=1)


@pytest.mark.usefixtures("no_reports")
def test_group_maps(app, analysed, tmp_path):
    study = analysed[0]
    more = "--searchlight", "5", "--n-permutations", "19", "--permutation-metrics", "pattern_discrimination"
    app(
        study,
        tmp_path / "out",
        "--features",
        study / SEMANTIC,
        "--estimates-dir",
        analysed[1],
        *more,
        "--feature-distance",
        "cosine",
    )
    app(study, tmp_path / "out", level="group")
    labels = nib.load(study / ATLAS).get_fdata()
    for measure in ("alignment", "patterndiscrimination", "standardrsa"):
        pfwe = nib.load(
            the(tmp_path, f"out/group/*_model-semantic_meas-{measure}_stat-pfwe_statmap.nii.gz")
        ).get_fdata()
        assert np.mean(pfwe[(labels == 3) | (labels == 4)] <= 0.05) > 0.9 and np.nanmin(pfwe[:, :3]) > 0.05
        assert (np.isnan(pfwe) == (labels == 0)).all()
    assert sidecar(tmp_path, "out/group/*discrimination_stat-pfwe_statmap.json")["Settings"]["tfce"]
    for path in tmp_path.glob("out/sub-*/func/*.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"Space": "T1w"}))
    assert "own space, T1w" in app(study, tmp_path / "out", level="group", status=1)


@pytest.mark.parametrize("name", ["sub-01.html", "group.html"])
def test_reports_in_a_browser(analysed, name):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("no chromium")
    with sync_playwright() as playwright:
        page, events = playwright.chromium.launch(executable_path=chromium).new_page(), []
        page.on("console", lambda message: events.append(message.text))
        page.on("pageerror", events.append)
        page.on("dialog", events.append)
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or events.append(request.url))
        page.goto((analysed[1] / name).as_uri())
        first = page.locator("table", has_text="Alignment").first
        first.get_by_role("button", name="Alignment").click()
        shown = [float(text) for text in first.locator("td:nth-child(2)").all_inner_texts()]
        assert shown == sorted(shown) and len(shown) == 6
        assert sorted(first.locator("td:first-child").all_inner_texts()) == sorted(NAMES)
        assert page.evaluate("document.images.length > 4 && [...document.images].every(image => image.naturalWidth)")
        text = page.inner_text("main")
        assert "39 draws" in text and ("with p over stimuli" if name == "group.html" else "side by side") in text
        page.set_viewport_size({"width": 375, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert events == []


def test_a_report_says_what_failed(app, study, tmp_path):
    derived(study, "*run-02*.tsv", "02")[0].write_text("<b>trans_x</b>\n1\n")
    app(study, tmp_path / "out", *flags(study, "--participant-label", "01", "02", "--searchlight", "5"), status=1)
    assert "Part of the analysis failed" in (page := (tmp_path / "out/sub-02.html").read_text()) and "1 rows" in page
    assert "by searchlight" in (tmp_path / "out/sub-01.html").read_text()


def test_the_validator_accepts_the_example_and_the_derivatives(analysed):
    if not (validator := shutil.which("bids-validator-deno", path=Path(sys.executable).parent)):
        pytest.skip("no bids-validator-deno")
    for folder in (analysed[0], analysed[0] / "derivatives/fmriprep", analysed[1]):
        environment = os.environ | {"DENO_NO_UPDATE_CHECK": "1"}
        report = subprocess.run(
            [validator, folder, "--ignoreWarnings"], capture_output=True, text=True, env=environment, check=False
        )
        assert report.returncode == 0, report.stdout


def test_pybids_can_query_the_derivatives(analysed):
    layout = BIDSLayout(analysed[1], validate=False, is_derivative=True)
    assert len(layout.get(subject="02", suffix="betaseries", extension=".nii.gz")) == 4
    (found,) = layout.get(subject="03", run=2, model="visual", suffix="metrics", extension=".tsv")
    assert found.get_metadata()["Settings"]["method"] == "ridge"


@pytest.mark.usefixtures("no_reports")
def test_nothing_from_another_analysis_passes_as_current(app, example, tmp_path):
    two, visual = ("--participant-label", "01", "02"), ("--features", example / "code/features/visual.tsv")
    app(example, tmp_path, *flags(example, *two, *visual, "--feature-distance", "cosine"))
    app(example, tmp_path, level="group")
    assert (
        "ceiling_lower" in group_table(tmp_path, "desc-standard_rsa.tsv")
        and len(list(tmp_path.glob("group/*lobes_contrast*"))) == 2
    )
    app(example, tmp_path, *two, *visual, "--atlas", example / ATLAS, "--noise-model", "ols")
    printed = app(example, tmp_path, level="group")
    assert "not compared with visual, as they differ in noise_model" in printed and "no noise ceilings" in printed
    assert "ceiling_lower" not in group_table(tmp_path, "desc-standard_rsa.tsv") and not list(
        tmp_path.glob("group/*lobes_contrast*")
    )
