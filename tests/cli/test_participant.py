"""The participant level, through the command."""

import json
import os
import re
import shutil
import subprocess
import sys

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import nipype_rsa as nr
from nipype_rsa.cli.parser import build_parser
from nipype_rsa.core.options.metrics import METRICS
from nipype_rsa.io.example import AFFINE, REGIONS, SPACE, write_example
from nipype_rsa.workflows.study import OPTION_GROUPS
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

pytestmark = pytest.mark.usefixtures("no_reports")
RANK = "pattern_rank_percentile"


def test_the_example_finds_what_was_planted(app, example, tmp_path):
    before = {path: path.stat().st_mtime_ns for path in example.rglob("*")}
    both = flags(example, "--features", example / "code/features/visual.tsv", "--save-predictions")
    assert "left_occipital" in app(example, tmp_path, *both)
    assert before == {path: path.stat().st_mtime_ns for path in example.rglob("*")}
    for model in ("semantic", "visual"):
        ranks = (
            pd.concat([scores(tmp_path, subject, model) for subject in ("01", "02", "03")]).groupby("name")[RANK].mean()
        )
        assert all(
            ranks[name] > 0.8 if encoded == model else abs(ranks[name] - 0.5) < 0.08
            for name, encoded in REGIONS.items()
        )
    run, whole = (f"sub-01/func/sub-01_task-pictures{part}_space-{SPACE}" for part in ("_run-02", ""))
    model = "atlas-lobes_model-semantic"
    names = [f"{run}_desc-lss_betaseries.nii.gz", f"{run}_desc-lss_trials.tsv", f"{run}_{model}_metrics.tsv"]
    names += [f"{start}_atlas-lobes_stat-correlation_relmat.h5" for start in (run, whole)]
    names += [f"{whole}_{model}_{ending}" for ending in ("metrics.tsv", "folds.tsv", "predictions.h5")]
    for name in names:
        metadata = json.loads((tmp_path / f"{name.split('.')[0]}.json").read_text())
        assert (tmp_path / name).exists() and metadata["PackageVersion"] == nr.__version__
        assert metadata["Settings"]["random_seed"] == 0 and metadata["Sources"][0].startswith("bids:fmriprep:sub-01/")
        assert str(example) not in json.dumps(metadata["Sources"])
    assert list(scores(tmp_path).columns[:12]) == ["index", "name", "n_voxels", "status", *METRICS]
    folds = table(tmp_path / f"{whole}_{model}_folds.tsv")
    np.testing.assert_array_equal(table(tmp_path / names[2])[RANK], folds[RANK][folds["fold"] == "run-02"])


def test_the_example_in_git_is_the_one_that_is_simulated(tmp_path, pytestconfig):
    kept = pytestconfig.rootpath / "bids_examples/pictures"
    for path in write_example(tmp_path).rglob("*.*"):
        if path.suffix in (".tsv", ".json"):
            assert (kept / path.relative_to(tmp_path)).read_bytes() == path.read_bytes()


def test_an_untidy_study_gives_identical_scores(app, example, study, tmp_path):
    app(example, tmp_path / "tidy", *flags(example, *ONE))
    for path in derived(study, "*"):
        name = path.name.replace("run-0", "run-").replace("_timeseries", "_regressors")
        path.rename(
            path.with_name(name.replace("_desc-pre", "_res-4_desc-pre").replace("_desc-brain", "_res-4_desc-brain"))
        )
    bold = derived(study, "*run-1*bold.nii.gz")[0]
    for stray in (
        f"s{bold.name}",
        bold.name.replace("_space", "_echo-1_space"),
        bold.name.replace("preproc", "smooth"),
        "notes.txt",
    ):
        bold.with_name(stray).write_text("not an image")
    derived(study, "*run-3*mask.nii.gz")[0].unlink()
    edit_table(derived(study, "*run-2*.tsv")[0], lambda t: t.assign(rot_x=["n/a", *t["rot_x"][1:]]))
    events = sorted(study.glob("sub-01/func/*events.tsv"))
    for path in events:
        edit_table(
            path,
            lambda t: t.assign(stimulus="pictures/" + t["stimulus"], duration=["0", "n/a", *t["duration"][2:]])[::-1],
        )
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    events[3].rename(study / "task-pictures_events.tsv")
    features = pd.read_csv(study / SEMANTIC, sep="\t", index_col=0) * 1e-8
    features.loc["unshown"] = np.nan
    features.assign(dead=0.0).sample(frac=1, random_state=0).to_csv(study / "semantic.csv", sep=";")
    atlas = nib.load(study / ATLAS)
    fine = np.asanyarray(atlas.dataobj).repeat(4, 0).repeat(4, 1).repeat(4, 2)[::-1].astype(np.float32)
    affine = atlas.affine @ nib.affines.from_matvec(np.diag([-0.25, 0.25, 0.25]), [11.375, -0.375, -0.375])
    nib.Nifti1Image(fine, affine).to_filename(study / ATLAS)
    (study / "derivatives/fmriprep").rename(study / "derivatives/fMRIPrep")
    printed = app(
        study,
        tmp_path / "untidy",
        "--features",
        study / "semantic.csv",
        "--atlas",
        study / ATLAS,
        "--participant-label",
        "sub-01",
    )
    pd.testing.assert_frame_equal(scores(tmp_path / "untidy"), scores(tmp_path / "tidy"), atol=1e-9, rtol=0)
    assert all(note in printed for note in ("computed from the data", "duration got 2 s", "Dropped 1 constant feature"))


def test_sessions_select_two_columns_and_files_of_each_participant(app, example, study, tmp_path):
    app(example, tmp_path / "plain", *flags(example, *ONE))
    for path in [*study.glob("sub-01/func/*"), *derived(study, "*")]:
        session = "ses-a" if "run-01" in path.name or "run-02" in path.name else "ses-b"
        (folder := path.parent.parent / session / "func").mkdir(parents=True, exist_ok=True)
        path.rename(folder / path.name.replace("_task", f"_{session}_task"))
    two_columns = {"number": lambda t: t["stimulus"].str[4:], "stimulus": "item"}
    late = pd.DataFrame({"onset": [500], "duration": 1, "trial_type": "catch", "stimulus": "item999"})
    for path in study.glob("sub-01/*/func/*events.tsv"):
        edit_table(path, lambda t: pd.concat([t, late]).assign(**two_columns))
    edit_table(shutil.copy(study / SEMANTIC, study / "sub-01_ratings.tsv"), lambda t: t.assign(**two_columns))
    choices = ["--features", f"semantic={study}/sub-{{subject}}_ratings.tsv", "--atlas", study / ATLAS, *ONE]
    choices += ["--stimulus-column", "stimulus", "number", "--select", "trial_type!=catch"]
    app(study, tmp_path / "out", *choices)
    pd.testing.assert_frame_equal(scores(tmp_path / "out"), scores(tmp_path / "plain"), atol=1e-9)
    assert len(list((tmp_path / "out/sub-01/ses-b/func").glob("*_metrics.tsv"))) == 2
    (tmp_path / "filter.json").write_text('{"bold": {"session": "b"}}')
    printed = app(study, tmp_path / "out", *choices, "--bids-filter-file", tmp_path / "filter.json")
    assert "Two folds are too few for blocked tuning, so the selector is gcv" in printed
    assert not list((tmp_path / "out/sub-01/ses-a/func").glob("*_metrics.tsv"))


def test_searchlight_maps(app, example, tmp_path):
    more = "--searchlight", "6", "--n-permutations", "19", "--feature-distance", "cosine", "--vector-rsa"
    printed = app(example, tmp_path, "--features", example / SEMANTIC, *ONE, *more)
    labels = nib.load(example / ATLAS).get_fdata()
    for measure in ("patterndiscrimination", "standardrsa", "vectorrsa"):
        start = f"sub-01/func/sub-01_task-pictures_space-{SPACE}_model-semantic_meas-{measure}"
        effect, z, p, pfwe = (
            nib.load(tmp_path / f"{start}_stat-{name}_statmap.nii.gz").get_fdata()
            for name in ("effect", "z", "p", "pfwe")
        )
        assert (np.isnan(effect) == (labels == 0)).all() and labels.flat[np.nanargmax(z)] in (3, 4)
        assert np.mean(pfwe[(labels == 3) | (labels == 4)] <= 0.05) > 0.8 and not (p > pfwe).any()
        assert np.nanmin(pfwe[:, :3]) > 0.05
        peak = nib.affines.apply_affine(AFFINE, np.unravel_index(np.nanargmax(effect), effect.shape))
        assert measure == "patterndiscrimination" or f"at ({', '.join(f'{value:.0f}' for value in peak)}) mm" in printed


def test_a_dry_run_shows_the_plan_and_writes_nothing(app, example, tmp_path):
    printed = app(example, tmp_path / "out", *flags(example, *ONE, "--dry-run", "--n-permutations", "9"))
    expected = (
        "80 trials of 80 stimuli",
        "run-04_events.tsv",
        "20 trials kept",
        "6 regions; 4 run folds; 1,000 alignment draws; 9 circular permutations",
        "The permutations will take about",
        "peak memory",
    )
    assert all(text in printed for text in expected) and not (tmp_path / "out").exists()


def test_all_problems_are_reported_at_once_and_nothing_is_written(app, study, tmp_path):
    edit_table(study / SEMANTIC, lambda t: t[3:])
    edit_table(study / "code/features/visual.tsv", lambda t: t.assign(visual2="NaN"))
    edit_image(study / ATLAS, lambda labels: labels / 7)
    edit_table(derived(study, "*run-01*.tsv", "02")[0], lambda t: t.drop(columns="rot_z"))
    (study / "sub-02/func/sub-02_task-pictures_run-03_events.tsv").unlink()
    derived(study, "*run-04*bold.nii.gz", "03")[0].unlink()
    more = "--features", study / "code/features/visual.tsv", study / "absent.tsv"
    printed = app(study, tmp_path / "out", *flags(study, *more), status=1)
    causes = (
        "semantic.tsv: it lacks 3 of the 80 stimuli shown: item1, item2, item3",
        "visual.tsv: 80 feature values are missing",
    )
    causes += "absent.tsv: no such file", "dseg.nii.gz: its values are not whole", "confound 'rot_z'", "no events file"
    causes += ("sub-03_task-pictures_run-04_", "has only sub-03_task-pictures_run-1")
    assert [cause for cause in causes if cause not in printed] == []
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["--method", "pls", "--lambda-selection", "gcv"], "lambda_selection is an option of ridge"),
        (["--lambda-selection", "fixed"], "exactly one value"),
        (["--n-folds", "9"], "only 4 runs"),
        (["--high-pass", "0.008"], "give 125"),
        (["--vector-rsa"], "needs --model-rdm"),
        (["--features", "layer1.1=a.tsv", "layer11=b.tsv"], "one BIDS label"),
        (["--participant-label", "1"], "no participant 1; it has 01, 02, 03"),
        (["--space", "T1w"], f"no space T1w; choose one with --space: {SPACE}"),
        (["--stimulus-column", "word"], "no column 'word'"),
        (["--select", "trial_type=face"], "no row has the trial_type 'face'"),
        (["--searchlight", "2"], "only its centre"),
        (["--save-predictions", "--max-retained-mb", "0.1"], "max_retained_mb"),
        (["--fmriprep-dir", "nowhere"], "no such folder"),
        (["--sbatch-args=--time=5"], "needs --plugin SLURM"),
    ],
)
def test_bad_options(app, example, tmp_path, more, cause):
    assert cause in app(example, tmp_path / "out", *flags(example, *more), status=1)
    assert not (tmp_path / "out").exists()


def test_double_matches_name_both_files(app, study, tmp_path):
    for path in (
        derived(study, "*run-01*bold.nii.gz")[0],
        study / "sub-02/func/sub-02_task-pictures_run-01_events.tsv",
    ):
        shutil.copy(path, path.with_name(path.name.replace("run-01", "run-1")))
    lines = app(study, tmp_path, *flags(study, "--dry-run"), status=1).splitlines()
    assert sum("_run-01_" in line and "_run-1_" in line and "several" in line for line in lines) == 2


def test_inputs_are_never_written_into(app, study, tmp_path):
    for output_dir, more in (
        (study, ()),
        (study / "sub-01/x", ()),
        (study / "derivatives/fmriprep", ()),
        (tmp_path / "out", ("-w", study / "work")),
    ):
        assert "inside the input dataset" in app(study, output_dir, *flags(study, *more), status=1)
    assert "another dataset" in app(study, shutil.copytree(study, tmp_path / "other"), *flags(study), status=1)


def test_one_bad_participant_or_empty_run_stops_no_other(app, study, tmp_path):
    bold = derived(study, "*run-02*bold.nii.gz", "02")[0]
    whole = bold.read_bytes()
    bold.write_bytes(whole[: len(whole) // 2])
    edit_table(study / "sub-03/func/sub-03_task-pictures_run-01_events.tsv", lambda t: t[:0])
    printed = app(study, tmp_path / "out", *flags(study), status=1)
    assert f"sub-02: {bold}: cannot be read, and may be truncated" in printed and "Failed: sub-02." in printed
    assert "Left out run-01" in printed and len(scores(tmp_path / "out", "03")) == 6
    assert "InputError" in the(tmp_path, "out/logs/crash-*.txt").read_text()
    bold.write_bytes(whole)
    app(study, tmp_path / "out", *flags(study))
    app(study, tmp_path / "undisturbed", *flags(study))
    assert contents(tmp_path / "out") == contents(tmp_path / "undisturbed")


def test_the_cache_reruns_just_what_depends_on_a_change(app, study, tmp_path, monkeypatch):
    out, fit = tmp_path / "out", "fit_semantic_atlas_lobes_wf/analyse"
    of_regions = {fit, "rdms_atlas_lobes", "resample_atlas_lobes"}

    def rerun(*more):
        before = nodes_run(out)
        app(study, out, *flags(study, *ONE, *more))
        return {name for name, time in nodes_run(out).items() if before.get(name) != time}

    assert len(rerun()) == 8
    first = contents(out)
    for path in out.glob("sub-01/func/*run-01*"):
        path.unlink()
    assert rerun() == set() and contents(out) == first
    the(out, ".work/*/*/fit*/analyse/semantic/metrics.tsv").unlink()
    assert rerun() == {fit} and contents(out) == first
    added = rerun("--features", study / "code/features/visual.tsv")
    assert added == {fit.replace("semantic", "visual"), "compare_atlas_lobes"}
    assert first.items() <= contents(out).items()
    for path in out.rglob("sub-01_*[vV]isual*"):
        path.unlink()
    edit_table(study / SEMANTIC, lambda t: t.drop(columns="semantic1"))
    assert rerun() == {fit}
    edit_table(study / "code/atlas/atlas-lobes_dseg.tsv", lambda t: t.assign(name="<script>" + t["name"]))
    assert rerun() == of_regions
    edit_table(study / "sub-01/func/sub-01_task-pictures_run-02_events.tsv", lambda t: t.assign(duration=3))
    edit_table(derived(study, "*run-03*.tsv")[0], lambda t: t.assign(rot_x=t["rot_y"]))
    derived(study, "*run-04*bold.json")[0].write_text('{"RepetitionTime": 2}')
    assert rerun() == {"estimate_run_02", "estimate_run_03", "estimate_run_04", "gather", *of_regions}
    assert rerun("--lambda-selection", "loo") == {fit}
    monkeypatch.setattr("nipype_rsa.interfaces.inputs.__version__", "99")
    assert len(rerun("--lambda-selection", "loo")) == 8


def test_other_settings_leave_no_mix_and_destroy_nothing(app, example, tmp_path):
    app(
        example,
        tmp_path,
        *flags(example, *ONE, "--features", example / "code/features/visual.tsv", "--n-permutations", "9"),
    )
    first = contents(tmp_path)
    printed = app(example, tmp_path, *flags(example, *ONE, "--cv", "stimulus", "--alignment-draws", "0"))
    assert "no scores per run" in printed and "logs/superseded" in printed
    after = contents(tmp_path)
    of_semantic = re.compile("semantic|desc-(profile|comparisons)")
    assert {name: data for name, data in first.items() if not of_semantic.search(name)}.items() <= after.items()
    assert all(
        json.loads(data)["Settings"]["cv"] == "stimulus"
        for name, data in after.items()
        if "semantic" in name and name.endswith("json")
    )
    assert not any("semantic" in name and ("null" in name or "run-" in name) for name in after)
    moved = {path.read_bytes() for path in tmp_path.glob("logs/superseded/*/*")}
    assert {data for name, data in first.items() if of_semantic.search(name)} == moved


def test_unasked_rdms_past_their_size_are_skipped_with_the_reason(app, example, tmp_path, monkeypatch):
    monkeypatch.setattr("nipype_rsa.workflows.jobs.UNASKED_DISTANCES", 10_000)
    assert "No RDMs across runs were written" in app(example, tmp_path, *flags(example, *ONE))
    assert len(list(tmp_path.glob("sub-01/func/*stat-correlation_relmat.h5"))) == 4


@pytest.mark.parametrize(
    ("more", "expected"), [((), [0.43, 0.46, 0.73, 0.63]), (("--cv", "run"), [0.542, 0.573, 0.598, 0.628])]
)
def test_haxby(app, real_data, tmp_path, more, expected):
    haxby = real_data / "haxby"
    features, atlas = the(haxby, "derivatives/features/*.tsv"), the(haxby, "derivatives/rois/*/*/*.nii.gz")
    nr.model_rdm(pd.read_csv(features, sep="\t", index_col=0), "euclidean").to_csv(tmp_path / "model.csv")
    choices = "--features", f"semantic={features}", "--atlas", atlas, "--model-rdm", tmp_path / "model.csv"
    model = "--noise-model", "ols", "--score-on", "centered", "--lambda-one-se"
    printed = app(haxby, tmp_path / "out", *choices, *model, *more)
    func = tmp_path / "out/sub-01/func"
    np.testing.assert_allclose(table(the(func, "*viewing_space*_metrics.tsv"))[RANK], expected, atol=0.006)
    assert ("no scores per run" in printed) != bool(more)
    assert len(list(func.glob("*run-*stat-correlation_relmat.h5"))) == 12
    assert nr.load_rdms(the(func, "*stat-crossnobis_relmat.h5")).vectors.shape == (4, 28)
    assert table(the(func, "*atlas-quadrants_desc-standard_rsa.tsv"))["model"].notna().all()
    assert sidecar(func, "*desc-standard_rsa.json")["Settings"]["rdm_noise"] == "diagonal"


def test_every_option_is_a_flag():
    text = build_parser().format_help()
    assert all(f"--{name.replace('_', '-')}" in text for group in OPTION_GROUPS for name in group.options())


def test_help_imports_nothing_heavy_and_import_opens_no_socket():
    code = """
import os, sys
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and os._exit(3))
from nipype_rsa.cli.main import build_parser
build_parser().format_help()
assert "numpy" not in sys.modules
from nipype_rsa.interfaces import BuildRDM
BuildRDM()
"""
    environment = {name: value for name, value in os.environ.items() if not name.endswith("NO_ET")}
    assert subprocess.run([sys.executable, "-c", code], env=environment, check=False).returncode == 0


def test_one_participants_feature_sets_are_set_side_by_side(app, example, tmp_path):
    printed = app(example, tmp_path, *flags(example, *ONE, "--features", example / "code/features/visual.tsv"))
    semantic, visual = (scores(tmp_path, model=name).set_index("name")[RANK] for name in ("semantic", "visual"))
    assert "There, it is semantic in 2, visual in 1." in printed
    assert re.search(rf"left_occipital +visual +none +{semantic.iloc[0]:.3f} +{visual.iloc[0]:.3f}\n", printed)


@pytest.mark.parametrize(
    ("typed", "hint"), [("--n-permutation", "Did you mean --n-permutations?"), ("--sbatch-args", "with =")]
)
def test_a_mistyped_flag_gets_a_hint(capsys, typed, hint):
    with pytest.raises(SystemExit):
        build_parser().parse_args(["study", "out", "participant", "--plugin", "slurm", typed, "--time=9"])
    assert hint in capsys.readouterr().err
