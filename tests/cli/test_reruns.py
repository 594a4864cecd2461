"""A result belongs to the inputs that its sidecar names, and the group mixes nothing unlike and loses no one."""

import json
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import nipype_rsa as nr
from nipype_rsa.cli.main import main
from nipype_rsa.interfaces import GroupTest
from nipype_rsa.io.files import without_folders
from tests.studies import (
    ATLAS,
    ONE,
    SEMANTIC,
    contents,
    derived,
    edit_image,
    edit_table,
    flags,
    nodes_run,
    scores,
    sidecar,
    table,
    the,
)

RANK = "pattern_rank_percentile"
TWO = ("--participant-label", "02")
LOOKUP = "code/atlas/atlas-lobes_dseg.tsv"
quick = pytest.mark.usefixtures("no_reports")


def three_runs(folder):
    (folder / "filter.json").write_text('{"bold": {"run": [1, 2, 3]}}')
    return "--bids-filter-file", folder / "filter.json"


def events_of(study, run, subject="01"):
    return the(study, f"sub-{subject}/func/*run-0{run}_events.tsv")


@quick
@pytest.mark.parametrize("transfer", [shutil.copytree, shutil.move])
def test_a_copied_or_moved_output_keeps_its_own_numbers(app, example, tmp_path, transfer):
    out, backup = tmp_path / "out", tmp_path / "backup"
    app(example, out, *flags(example, *ONE))
    first = scores(out)
    transfer(out, backup)
    app(example, out, *flags(example, *ONE, "--confounds", "none"))
    app(example, backup, *flags(example, *ONE))
    pd.testing.assert_frame_equal(scores(backup), first)
    assert not scores(out).equals(first)


@quick
def test_a_large_file_is_not_known_by_its_size_and_time(app, study, tmp_path, monkeypatch):
    monkeypatch.setattr("nipype_rsa.interfaces.inputs._SMALL_BYTES", 0)
    app(study, tmp_path / "out", *flags(study, *ONE))
    before, (header, *lines) = (study / SEMANTIC).stat(), (study / SEMANTIC).read_text().splitlines(keepends=True)
    ids, values = zip(*(line.split("\t", 1) for line in lines), strict=True)
    (study / SEMANTIC).write_text(header + "".join(map("\t".join, zip(ids, values[::-1], strict=True))))
    os.utime(study / SEMANTIC, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (study / SEMANTIC).stat().st_size == before.st_size
    app(study, tmp_path / "out", *flags(study, *ONE))
    assert scores(tmp_path / "out")[RANK].max() < 0.65


@quick
@pytest.mark.parametrize("more", [(), ("--trial-model", "lsa")])
def test_a_run_that_is_left_out_leaves_nothing_behind(app, example, tmp_path, more):
    app(example, tmp_path / "out", *flags(example, *ONE))
    for out in ("out", "fresh"):
        app(example, tmp_path / out, *flags(example, *ONE, *three_runs(tmp_path), *more))
    assert contents(tmp_path / "out") == contents(tmp_path / "fresh")
    assert the(tmp_path, "out/logs/superseded/*/*run-04*betaseries.nii.gz")


@quick
def test_other_inputs_supersede_a_whole_analysis(app, study, tmp_path):
    app(study, tmp_path / "out", *flags(study, *ONE))
    first, old = scores(tmp_path / "out"), contents(tmp_path / "out")
    edit_table(events_of(study, 3), lambda t: t.assign(onset=t["onset"].astype(float) + 0.5))
    assert "logs/superseded" in app(study, tmp_path / "out", *flags(study, *ONE))
    kept = nr.load_result(the(tmp_path, "out/logs/superseded/*/*pictures_space*_metrics.tsv"))
    np.testing.assert_array_equal(kept.scores[RANK], first[RANK])
    assert kept.folds is not None
    moved = {path.read_bytes() for path in tmp_path.glob("out/logs/superseded/*/*")}
    assert set(old.values()) <= moved | set(contents(tmp_path / "out").values())
    assert "superseded" not in app(study, tmp_path / "out", *flags(study, *ONE))


@quick
@pytest.mark.parametrize("cv", ["run", "stimulus"])
def test_saved_rows_say_what_they_are(app, example, tmp_path, cv):
    more = "--cv", cv, "--save-predictions", "--save-rdm-vectors", "--feature-distance", "cosine", "--vector-rsa"
    app(example, tmp_path, *flags(example, *ONE, *more))
    shown = pd.concat(table(events_of(example, run)).assign(run=f"run-0{run}") for run in range(1, 5))
    by_trial = table(the(tmp_path, "sub-01/func/*vectortrials_rsa.tsv")).query("index == 1")
    assert (
        by_trial[["condition", "run", "onset"]].values.tolist() == shown[["stimulus", "run", "onset"]].values.tolist()
    )
    shown = shown.sort_values("stimulus") if cv == "stimulus" else shown
    for load, ending in ((nr.load_predictions, "predictions"), (nr.load_rdm_vectors, "rdmvectors")):
        saved = load(the(tmp_path, f"sub-01/func/*_{ending}.h5"))
        for found, column in ((saved.stimuli, "stimulus"), (saved.runs, "run"), (saved.onsets, "onset")):
            assert found.tolist() == shown[column].tolist()


@quick
def test_predictions_are_saved_when_the_draws_are_split(app, example, tmp_path, monkeypatch):
    monkeypatch.setattr("nipype_rsa.workflows.sizing._LOCAL_SECONDS", 0.01)
    app(
        example,
        tmp_path,
        *flags(example, *ONE, "--save-predictions", "--score-on", "centered", "--n-permutations", "19"),
    )
    assert list(tmp_path.rglob("part2"))
    predicted, observed, _, _ = nr.load_predictions(the(tmp_path, "sub-01/func/*_predictions.h5"))[3]
    assert np.mean((predicted - observed) ** 2) == pytest.approx(scores(tmp_path)["mse"][2])


@quick
def test_brackets_in_every_path(app, example, tmp_path):
    study, out = Path(shutil.copytree(example, tmp_path / "study [1]")), tmp_path / "results [v2]"
    app(study, out, *flags(study))
    first = nodes_run(out)
    app(study, out, *flags(study))
    assert first == nodes_run(out) and len(first) == 8
    app(study, out, level="group")
    assert table(the(out, "group/*_metrics.tsv"))["n"].min() == 3


def test_what_is_shared_holds_no_folder_that_was_not_typed(app, example, tmp_path, monkeypatch):
    study = Path(shutil.copytree(example, tmp_path / "home/some one/study"))
    derived(study, "*run-02*bold.nii.gz", "02")[0].write_bytes(b"")
    bold = derived(study, "*run-02*bold.nii.gz", "03")[0]
    bold.write_bytes(bold.read_bytes()[:20_000])
    monkeypatch.chdir(study.parent)
    app("study", tmp_path / "scratch/out", *flags(Path("study")), status=1)
    shared = contents(tmp_path / "scratch/out") | {
        path: path.read_bytes() for path in tmp_path.glob("scratch/out/*.html")
    }
    assert [name for name, content in shared.items() if b"some one" in content] == []
    assert bold.name in (tmp_path / "scratch/out/sub-03.html").read_text()
    assert json.loads(shared["dataset_description.json"])["DatasetLinks"]["fmriprep"] == "study/derivatives/fmriprep"


def test_messages_lose_their_folders_and_nothing_else(tmp_path):
    (folder := tmp_path / "my data").mkdir()
    message = f"{folder}/a.tsv: line 2 is n/a and/or 1 / 2, in faces/a.png (see {tmp_path}/crash.txt)"
    assert without_folders(message) == "a.tsv: line 2 is n/a and/or 1 / 2, in faces/a.png (see crash.txt)"


@quick
def test_links_lead_to_the_datasets_where_that_shows_nothing(app, study):
    app(study, study / "derivatives/rsa", *flags(study, *ONE))
    links = sidecar(study, "derivatives/rsa/dataset_description.json")["DatasetLinks"]
    assert links == {"raw": "../..", "fmriprep": "../fmriprep"}


def write_masks(study):
    labels = nib.load(study / ATLAS)
    (study / "code/masks").mkdir()
    for label in (1, 3):
        mask = (labels.get_fdata() == label).astype(np.uint8)
        nib.Nifti1Image(mask, labels.affine).to_filename(study / f"code/masks/roi{label}.nii.gz")
    return "--features", study / SEMANTIC, "--atlas", study / "code/masks"


def write_array(study):
    features = table(study / SEMANTIC).set_index("stimulus")
    np.save(study / "code/layer.npy", features)
    (study / "code/layer_ids.txt").write_text("\n".join(features.index))
    return "--features", study / "code/layer.npy", "--stimulus-column", "stimulus"


def reverse_names(study):
    edit_table(study / LOOKUP, lambda t: t.assign(name=t["name"].to_numpy()[::-1]))


def reverse_ids(study):
    (study / "code/layer_ids.txt").write_text("\n".join(table(study / SEMANTIC)["stimulus"][::-1]))


@quick
@pytest.mark.parametrize(
    ("choose", "change", "cause"),
    [
        (flags, reverse_names, "atlas-lobes_dseg.tsv"),
        (flags, lambda study: (study / LOOKUP).unlink(), "the choice of files"),
        (write_masks, lambda study: edit_image(study / "code/masks/roi3.nii.gz", np.flipud), "roi3.nii.gz"),
        (write_array, reverse_ids, "layer_ids.txt"),
    ],
)
def test_the_group_refuses_two_versions_of_any_shared_file(app, study, tmp_path, choose, change, cause):
    choices = choose(study)
    app(study, tmp_path / "out", *choices, *ONE)
    change(study)
    app(study, tmp_path / "out", *choices, *TWO)
    printed = app(study, tmp_path / "out", level="group", status=1)
    assert "different versions" in printed and cause in printed


@quick
def test_a_study_may_move_and_participants_may_have_their_own_files(app, study, tmp_path):
    for subject in ("01", "02"):
        edit_table(shutil.copy(study / SEMANTIC, study / f"sub-{subject}/own.tsv"), lambda t: t.assign(dead=subject))  # noqa: B023
        choices = "--features", study / "sub-{subject}/own.tsv", "--atlas", study / ATLAS
        app(study, tmp_path / "out", *choices, "--participant-label", subject)
        study = study.rename(tmp_path / f"moved{subject}")
    assert "Left out for having no results of this analysis: sub-03" in app(study, tmp_path / "out", level="group")


@quick
@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (
            ("--permutation-scheme", "predictions"),
            "permutation_scheme is circular for sub-01 but predictions for sub-02",
        ),
        (("--permutation-scheme", "within"), "permutation_scheme is circular for sub-01 but within for sub-02"),
        (("--n-folds", "3"), "n_folds is 4 for sub-01 but 3 for sub-02"),
    ],
)
def test_the_group_refuses_a_choice_made_for_only_some(app, example, tmp_path, more, cause):
    app(example, tmp_path, *flags(example, *ONE, "--n-permutations", "3"))
    app(example, tmp_path, *flags(example, *TWO, "--n-permutations", "3", *more))
    assert cause in app(example, tmp_path, level="group", status=1)


@quick
def test_a_participant_may_lack_a_run(app, example, tmp_path):
    app(example, tmp_path / "out", *flags(example, *ONE))
    app(example, tmp_path / "out", *flags(example, *TWO, *three_runs(tmp_path)))
    app(example, tmp_path / "out", level="group")
    assert "n_trials" not in sidecar(tmp_path, "out/group/*_metrics.json")["Settings"]


@quick
@pytest.mark.parametrize("cause", ["their runs", "their trial estimates", "the files of their regions"])
def test_feature_sets_of_different_data_are_not_compared(app, study, tmp_path, cause):
    out, choices = tmp_path / "out", ("--atlas", study / ATLAS, "--participant-label", "01", "02", "--features")
    app(study, out, *choices, f"a={study / SEMANTIC}")
    if cause == "their trial estimates":
        edit_table(derived(study, "*run-04*.tsv", "02")[0], lambda t: t.assign(rot_x=t["rot_y"]))
    if cause == "the files of their regions":
        reverse_names(study)
    app(study, out, *choices, f"b={study / SEMANTIC}", *(three_runs(tmp_path) if cause == "their runs" else ()))
    assert cause in app(study, out, level="group") and not list(out.glob("group/*contrast*"))


@pytest.fixture(scope="module")
def analysed(example, tmp_path_factory):
    out = tmp_path_factory.mktemp("analysed")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("nipype_rsa.reports.pages.participant_report", lambda *_: "")
        more = "--n-permutations", "3", "--searchlight", "4.1"
        assert main([example, out, "participant", "--plugin", "Linear", *flags(example, *more)]) == 0
    return out


def cut(n_bytes):
    return lambda path: path.write_bytes(path.read_bytes()[:-n_bytes])


def drop_last_row(path):
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))


def unfetch(path):
    path.unlink()
    path.symlink_to("not-fetched")


@quick
@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("*.json", Path.unlink),
        ("*pictures_space*semantic_metrics.json", unfetch),
        ("*pictures_space*semantic_metrics.json", cut(40)),
        ("*pictures_space*semantic_metrics.tsv", Path.unlink),
        ("*pictures_space*semantic_metrics.tsv", cut(5)),
        ("*pictures_space*semantic_metrics.tsv", drop_last_row),
        ("*lobes*null_metrics.*", Path.unlink),
        ("*lobes*null_metrics.h5", cut(500)),
        ("*meas-mse_stat-effect*", Path.unlink),
    ],
)
def test_damaged_results_are_named_and_can_be_mended(app, example, analysed, tmp_path, pattern, damage):
    out = Path(shutil.copytree(analysed, tmp_path / "out", ignore=shutil.ignore_patterns(".work")))
    for path in out.glob(f"sub-03/func/{pattern}"):
        damage(path)
    assert "sub-03" in app(example, out, level="group", status=1).splitlines()[-1]
    more = "--n-permutations", "3", "--searchlight", "4.1", "-w", analysed / ".work"
    app(example, out, *flags(example, *more, "--participant-label", "03"))
    assert contents(out).keys() >= contents(analysed).keys()
    pd.testing.assert_frame_equal(scores(out, "03"), scores(analysed, "03"))


@quick
@pytest.mark.parametrize("n_bytes_kept", [0, 20_000], ids=["in the checks", "in the work"])
def test_results_from_before_a_failed_call_stay_out_of_the_group(app, study, tmp_path, n_bytes_kept):
    out, bold = tmp_path / "out", derived(study, "*run-02*bold.nii.gz", "02")[0]
    app(study, out, *flags(study))
    whole = bold.read_bytes()
    bold.write_bytes(whole[:n_bytes_kept])
    app(study, out, *flags(study, *TWO), status=1)
    assert "the last call for sub-02 failed" in app(study, out, level="group", status=1)
    app(study, out, "--participant-label", "01", "03", level="group")
    bold.write_bytes(whole)
    app(study, out, *flags(study, *TWO))
    app(study, out, "--features", "mistyped.tsv", status=1)
    app(study, out, level="group")
    assert table(the(out, "group/*_metrics.tsv"))["n"].min() == 3


def test_a_group_may_have_more_participants_than_open_files(analysed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    n_allowed = max(map(int, os.listdir("/dev/fd"))) + 20  # noqa: PTH208
    members = [
        [
            shutil.copy(path, path.name.replace("sub-01", f"sub-{number}"))
            for path in analysed.glob("sub-01/func/*pictures_space*lobes_model*metrics.*")
        ]
        for number in range(n_allowed)
    ]
    resource.setrlimit(resource.RLIMIT_NOFILE, (n_allowed, hard_limit))
    try:
        found = table(GroupTest(participants=members).run().outputs.scores)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard_limit))
    assert found["n"].min() == n_allowed and found[f"p_{RANK}"].notna().all()


@quick
@pytest.mark.parametrize("step", ["workflows.plan.PatternPlanner", "api.bold.glm.estimate_trials"])
def test_running_out_of_memory_gives_a_message(app, example, tmp_path, monkeypatch, step):
    monkeypatch.setattr(f"nipype_rsa.{step}", lambda *_: np.empty(2**60, np.uint8))
    assert "not enough memory" in app(example, tmp_path, *flags(example, *ONE), status=1)


def test_kernels_run_where_no_cache_can_be_written():
    code = """
from numba.core import caching
caching._CacheLocator.ensure_cache_path = lambda self: open("/nonexistent/cache", "w")
import numpy as np
from nipype_rsa.core.numeric.lanczos import dot
assert dot(np.ones(3), np.ones(3)) == 3
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@quick
@pytest.mark.parametrize("as_folder", [False, True])
def test_one_atlas_never_serves_several_participants_own_spaces(app, study, tmp_path, as_folder):
    for path in study.glob("derivatives/**/*space-MNI*"):
        path.rename(path.with_name(path.name.replace("MNI152NLin2009cAsym", "T1w")))
    (tmp_path / "rois").mkdir()
    atlas = shutil.copy(study / ATLAS, tmp_path / "rois/rois.nii.gz")
    choices = "--features", study / SEMANTIC, "--atlas", atlas.parent if as_folder else atlas
    assert "one file for several participants" in app(study, tmp_path / "out", *choices, status=1)
    for label in (ONE, TWO):
        app(study, tmp_path / "out", *choices, *label)
    assert "each needs their own" in app(study, tmp_path / "out", level="group", status=1)


def test_the_dry_run_counts_the_features_and_names_other_columns(app, study, tmp_path):
    edit_table(study / SEMANTIC, lambda t: t.assign(kind="picture"))
    printed = app(study, tmp_path, *flags(study, *ONE, "--dry-run"))
    assert "6 features; 6 regions" in printed and "are not features: kind (text)" in printed


@quick
def test_a_group_test_that_fails_leaves_no_earlier_result(app, example, analysed, tmp_path):
    out = Path(shutil.copytree(analysed, tmp_path / "out", ignore=shutil.ignore_patterns(".work")))
    app(example, out, level="group")
    cut(500)(the(out, "sub-03/func/*lobes*null_metrics.h5"))
    app(example, out, "--participant-label", "02", "03", level="group", status=1)
    assert not list(out.glob("group/*lobes*")) and list(out.glob("logs/superseded/*/*lobes*_metrics.tsv"))


@quick
@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("", "", ""),
        ('"StartTime": 0.96', '"StartTime": 0', "took StartTime to be 0.96 s for sub-02 and 0 s for sub-03"),
        ('"n_folds": 4', '"n_folds": 3', "n_folds is 4 for sub-01 but 3 for sub-03"),
        ('"n_features": ', '"n_features": 1', "n_features is"),
        ("\tleft_temporal", "\tshifted", "left_temporal for sub-01 but shifted for sub-03"),
    ],
)
def test_results_of_another_version_join_only_if_they_read_the_study_alike(
    app, example, analysed, tmp_path, old, new, cause
):
    out = Path(shutil.copytree(analysed, tmp_path / "out", ignore=shutil.ignore_patterns(".work")))
    for path in (*out.glob("sub-03/func/*.json"), *out.glob("sub-03/func/*.tsv")):
        path.write_text(path.read_text().replace(f'"{nr.__version__}"', '"0.1.0.dev0"').replace(old, new))
    assert cause in app(example, out, level="group", status=int(bool(cause)))
