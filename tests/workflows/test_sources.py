"""Each trial gets its own time and its own map, or the plan says why it cannot."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

from nipype_rsa import InputError
from nipype_rsa.io.example import SHAPE, SPACE
from nipype_rsa.io.images.opening import open_grid
from nipype_rsa.io.patterns.glmsingle_design import read_design
from nipype_rsa.io.runs.selection import match_rules
from nipype_rsa.workflows.plan import plan_study
from nipype_rsa.workflows.study import Study
from tests.studies import SEMANTIC, derived, edit_table, table, the

FUNC = "derivatives/fmriprep/sub-01/func"


def plans(study, **choices):
    choices = {"participant_label": "01", "features": {"semantic": study / SEMANTIC}} | choices
    return plan_study(Study(bids_dir=study, output_dir=study.parent / "out", **choices))


def planned(study, **choices):
    (plan,) = plans(study, **choices)
    if plan.problems:
        raise InputError("\n".join(plan.problems))
    return plan


def events_of(study, subject="01"):
    return sorted(study.glob(f"sub-{subject}/**/*events.tsv"))


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text if isinstance(text, str) else json.dumps(text))


def break_link(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    path.symlink_to("never/fetched")


def rename_runs(study, names):
    """Give the four runs these entities in place of their numbers."""
    for path in list(study.rglob("sub-01_*run-*")):
        name = names[int(path.name.split("run-")[1][:2]) - 1]
        session, _, rest = name.partition("_") if name.startswith("ses-") else ("", "", name)
        parts = "sub-01", session, "task-pictures", rest, path.name.split("run-")[1][3:]
        folder = path.parents[1] / session / "func"
        folder.mkdir(parents=True, exist_ok=True)
        path.rename(folder / "_".join(filter(None, parts)))


def write_glmsingle(study, order, design=None, with_onsets=True):
    """Betas of the runs in this order. Returns the choices that import them, and the onset of each map."""
    runs = [table(events_of(study)[run]) for run in order]
    (folder := study.parent / "glmsingle/sub-01").mkdir(parents=True)
    with h5py.File(folder / "TYPED_FITHRF_GLMDENOISE_RR.hdf5", "w") as file:
        file["betasmd"] = np.ones((*SHAPE, sum(map(len, runs))), np.float32)
    shown = pd.concat(runs)
    conditions = np.unique(shown["stimulus"], return_inverse=True)[1]
    matrices, ends = [np.zeros((64, 80)) for _ in runs], np.cumsum(list(map(len, runs)))
    for matrix, run, own in zip(matrices, runs, np.split(conditions, ends[:-1]), strict=True):
        matrix[np.rint(run["onset"] / 2).astype(int) - 1, own] = 1
    info = {"numtrialrun": list(map(len, runs)), "stimorder": list(conditions), "tr": 2.0}
    if design == "npy":
        np.save(folder / "DESIGNINFO.npy", info | ({"design": matrices} if with_onsets else {}))
    elif design == "mat":
        with h5py.File(folder / "DESIGNINFO.mat", "w") as file:
            file.update({name: np.reshape(values, (-1, 1)).astype(float) for name, values in info.items()})
            cells = [[file.create_dataset(f"#refs#/{k}", data=matrix.T).ref] for k, matrix in enumerate(matrices)]
            file.create_dataset("design", data=cells, dtype=h5py.ref_dtype)
    return {"estimates_dir": folder.parent}, shown[["stimulus", "onset"]].to_numpy()


def assert_paired(study, choices, maps):
    plan = planned(study, **choices)
    np.testing.assert_array_equal(maps[plan.patterns.order], plan.trials[["stimulus", "onset"]])
    return plan


@pytest.mark.parametrize("design", ["npy", "mat"])
def test_glmsingle_runs_are_found_by_their_onsets(study, design):
    choices, maps = write_glmsingle(study, [2, 0, 3, 1], design)
    assert assert_paired(study, choices, maps).patterns.settings["glmsingle_type"] == "D"
    write(study.parent / "glmsingle/sub-01/runs.txt", "run-1\nrun-2\nrun-3\nrun-4\n")
    with pytest.raises(InputError, match="this order of runs does not fit"):
        planned(study, **choices)
    edit_table(events_of(study)[0], lambda t: t.assign(onset=4 + 5 * np.arange(20)))
    with pytest.raises(InputError, match="in no order of the runs are its trials at the onsets"):
        planned(study, **choices)


def test_glmsingle_runs_are_found_by_their_repeats(study, rng):
    def shuffled(events):
        return events.assign(stimulus=[f"item{k}" for k in 1 + rng.permutation(20)])

    for path in events_of(study):
        edit_table(path, shuffled)
    choices, maps = write_glmsingle(study, [3, 1, 0, 2], "npy", with_onsets=False)
    assert_paired(study, choices, maps)
    edit_table(events_of(study)[0], shuffled)
    with pytest.raises(InputError, match="do its conditions repeat where"):
        planned(study, **choices)


@pytest.mark.parametrize("design", [None, "npy"])
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 1, 3)])
def test_glmsingle_runs_may_follow_their_numbers_or_their_names(study, design, order):
    choices, maps = write_glmsingle(study, order, design, with_onsets=False)
    rename_runs(study, ["dir-AP_run-1", "dir-PA_run-2", "dir-AP_run-3", "dir-PA_run-4"])
    with pytest.raises(InputError, match=r"runs' names .* or in that of their acquisition .*runs\.txt"):
        planned(study, **choices)
    write(study.parent / "glmsingle/sub-01/runs.txt", "".join(f"run-{run + 1}\n" for run in order))
    assert_paired(study, choices, maps)


@pytest.mark.parametrize("evidence", ["scans", "sessions", "sidecars", "list"])
def test_glmsingle_sessions_need_times_or_a_list(study, evidence):
    choices, maps = write_glmsingle(study, range(4))
    names = ["ses-first_run-1", "ses-first_run-2", "ses-second_run-1", "ses-second_run-2"]
    rename_runs(study, names)
    with pytest.raises(InputError, match=r"List the runs in the order .*runs\.txt"):
        planned(study, **choices)
    dates = {"ses-first": "1920-03-04T15:00:00", "ses-second": "1920-04-02T09:00:00"}
    for session, date in dates.items():
        run = f"sub-01_{session}_task-pictures_run-1_bold"
        if evidence == "scans":
            scans = f"filename\tacq_time\nfunc/{run}.nii.gz\t{date}\n"
            write(study / f"sub-01/{session}/sub-01_{session}_scans.tsv", scans)
        elif evidence == "sidecars":
            write(study / f"sub-01/{session}/func/{run}.json", {"AcquisitionDateTime": date})
    if evidence == "sessions":
        rows = ["session_id\tacq_time", *map("\t".join, dates.items())]
        write(study / "sub-01/sub-01_sessions.tsv", "\n".join(rows))
    elif evidence == "list":
        write(study.parent / "glmsingle/sub-01/runs.txt", "\n".join(names))
    assert_paired(study, choices, maps)


def test_glmsingle_runs_of_one_number_follow_the_clock(study):
    # The first run's length rules out the order of the names, and the clock orders the others.
    edit_table(events_of(study)[0], lambda t: t[:-1])
    choices, maps = write_glmsingle(study, range(4), "npy", with_onsets=False)
    names = ["dir-PA_run-1", "dir-AP_run-1", "dir-PA_run-2", "dir-AP_run-2"]
    rename_runs(study, names)
    for minute, name in enumerate(names):
        write(study / f"sub-01/func/sub-01_task-pictures_{name}_bold.json", {"AcquisitionTime": f"10:{minute}0:00.5"})
    assert_paired(study, choices, maps)


def test_nothing_in_a_design_pickle_runs(tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    np.save(tmp_path / "DESIGNINFO.npy", {"params": Touch(), "numtrialrun": [1, 2], "stimorder": np.array([4, 0, 4])})
    assert [run.conditions.tolist() for run in read_design(tmp_path).runs] == [[4], [0, 4]]
    assert not (tmp_path / "touched").exists()


def start_times(study, **choices):
    patterns = planned(study, **choices).patterns
    return [run.interface.open_run(open_grid(run.files.images[0])).run.start_time for run in patterns.runs]


@pytest.fixture
def old_study(study):
    write(study / "task-pictures_bold.json", {"RepetitionTime": 2, "SliceTiming": [0, 1, 0.5, 1.5]})
    about = {"PipelineDescription": {"Name": "fMRIPrep", "Version": "1.5.8"}}
    write(study / "derivatives/fmriprep/dataset_description.json", about)
    for path in derived(study, "*bold.json"):
        write(path, {"RepetitionTime": 2})
    return study


def test_old_fmriprep_corrected_to_the_mean_slice_unless_it_says_not(old_study):
    subject = old_study / "derivatives/fmriprep/sub-01"
    assert start_times(old_study) == [0.75] * 4
    write(subject / "log/20210101/fmriprep.toml", '[workflow]\nignore = ["slicetiming"]\n')
    assert start_times(old_study) == [0] * 4
    write(subject.with_suffix(".html"), "<li>Slice timing correction: Applied</li>")
    summary = subject / "figures/sub-01_task-pictures_run-2_desc-summary_bold.html"
    write(summary, "<li>Slice timing correction: Not applied</li>")
    assert start_times(old_study) == [0.75, 0, 0.75, 0.75]
    write(old_study / "task-pictures_bold.json", {"RepetitionTime": 2})
    assert start_times(old_study) == [0] * 4


@pytest.mark.parametrize("missing", ["task-pictures_bold.json", "derivatives/fmriprep/dataset_description.json"])
def test_an_unknown_start_time_must_be_given(old_study, missing):
    (old_study / missing).unlink()
    with pytest.raises(InputError, match="--start-time"):
        planned(old_study)
    break_link(old_study / missing)
    with pytest.raises(InputError, match="link to a missing file"):
        planned(old_study)
    assert start_times(old_study, options={"start_time": 0}) == [0] * 4
    assert planned(old_study, options={"start_time": 0}).patterns.settings["start_time"] == 0


@pytest.mark.parametrize(
    "name",
    [
        "sub-01",
        "sub-01/func",
        "sub-01/func/sub-01_task-pictures_run-02_events.tsv",
        "derivatives/fmriprep/sub-01",
        FUNC,
        f"{FUNC}/*run-02*bold.json",
        f"{FUNC}/*run-02*bold.nii.gz",
        f"{FUNC}/*run-02*mask.nii.gz",
        f"{FUNC}/*run-02*timeseries.tsv",
    ],
)
def test_a_broken_link_is_not_an_absent_file_and_stops_one_participant(study, name):
    shutil.copy(events_of(study)[0], study / "task-pictures_events.tsv")
    break_link(path := the(study, name))
    first, second = plans(study, participant_label=["01", "02"])
    assert f"{path}: it is a link to a missing file" in first.problems[0] and not second.problems


@pytest.mark.parametrize("name", ["TYPED_FITHRF_GLMDENOISE_RR.hdf5", "DESIGNINFO.npy", "runs.txt"])
def test_a_broken_link_among_glmsingle_files(study, name):
    choices, _ = write_glmsingle(study, range(4))
    betas = the(study.parent, "glmsingle/sub-01/*")
    shutil.copy(betas, betas.with_name("TYPEB_FITHRF.hdf5"))
    break_link(betas.with_name(name))
    with pytest.raises(InputError, match=f"{name}: it is a link to a missing file"):
        planned(study, **choices)


def test_the_folders_above_a_study_mean_nothing(study, tmp_path):
    moved = Path(shutil.move(study, tmp_path / "ses-x_run-9 [a-z]*(+?"))
    assert len(planned(moved, bids_filters={"session": None, "run": [1, "02", 3]}).trials) == 60


def test_imported_runs_must_have_one_trial_model(study, tmp_path):
    (func := tmp_path / "estimates/sub-01/func").mkdir(parents=True)
    for bold in derived(study, "*bold.nii.gz"):
        name = bold.name.replace("preproc_bold.nii.gz", "lss")
        shutil.copy(bold, func / f"{name}_betaseries.nii.gz")
        write(func / f"{name}_trials.tsv", "stimulus\n" + "\n".join(f"item{k + 1}" for k in range(64)))
        write(func / f"{name}_betaseries.json", {"Settings": {"trial_model": "lss", "hrf": "spm"}})
    choices = {"estimates_dir": tmp_path / "estimates"}
    assert planned(study, **choices).patterns.settings["estimated_with"]["hrf"] == "spm"
    write(func / f"{name}_betaseries.json", {"Settings": {"trial_model": "lss", "hrf": "glover"}})
    with pytest.raises(InputError, match=f"run-04_space-{SPACE}.* hrf is glover, not spm"):
        planned(study, **choices)
    break_link(func / f"{name}_trials.tsv")
    with pytest.raises(InputError, match=r"trials\.tsv: it is a link to a missing file"):
        planned(study, **choices)


@pytest.mark.parametrize(
    ("cells", "rule"),
    [
        (("False", "True"), "x!=false"),
        (("0.0", "1.0"), "x=1"),
        (("0.50", "1"), "x!=.5"),
        (("Catch", "go"), "x!=catch"),
        (("A", "a"), ["x=a", "x!=A"]),
        (("n/a", "go"), "x!=n/a"),
    ],
)
def test_select_matches_other_spellings(study, cells, rule):
    for path in events_of(study):
        edit_table(path, lambda t: t.assign(x=[cells[0]] * 3 + [cells[1]] * 17))
    assert len(planned(study, select=rule).trials) == 68


def test_a_rule_must_list_each_spelling_of_its_value(study):
    for path, catch in zip(events_of(study), ["catch", "catch", "catch", "Catch"], strict=True):
        edit_table(path, lambda t, catch=catch: t.assign(trial_type=[catch] * 5 + ["picture"] * 15))
    for rule in ("trial_type!=catch", "trial_type!=CATCH", "trial_type=picture,Catch"):
        with pytest.raises(InputError, match=r"is also spelled .* list each spelling"):
            planned(study, select=rule)
    assert len(planned(study, select="trial_type!=catch,Catch").trials) == 60


def test_other_participants_are_searched_only_for_a_missing_value():
    own, others = pd.DataFrame({"x": ["go", "stop"]}), [pd.DataFrame({"x": [cell]}) for cell in ("error", "Go")]
    for rule, n_unread in (("x=go", 2), ("x!=error", 1)):
        assert match_rules([rule], [own], unread := iter(others)) == ([rule], [])
        assert len(list(unread)) == n_unread


def test_a_selected_value_must_be_somewhere_in_the_study(study):
    with pytest.raises(InputError, match="no row has the trial_type 'error'; there are picture"):
        planned(study, select="trial_type!=error")
    edit_table(events_of(study, "03")[3], lambda t: t.assign(trial_type=["error"] + ["picture"] * 19))
    plan = planned(study, select="trial_type!=error")
    assert len(plan.trials) == 80 and not any(run.warnings for run in plan.patterns.runs)


def test_a_film_on_two_rows_is_as_long_as_its_features(study, tmp_path, rng):
    features = pd.DataFrame({"stim_file": "a.wav", "time": np.arange(120), "loudness": rng.normal(size=120)})
    pd.concat(features.assign(stim_file=f"{k}.wav") for k in range(4)).to_csv(tmp_path / "film.csv", index=False)
    for k, path in enumerate(events_of(study)):
        write(path, f"onset\tduration\ttrial_type\tstim_file\n4\t13\tmusic\t{k}.wav\n19\t100\tstory\t{k}.wav\n")
    plan = planned(study, features={"film": tmp_path / "film.csv"}, time_series=True, select="trial_type=story")
    np.testing.assert_allclose(plan.trials["time"], 0.96 + 2 * plan.trials["volume"] - 4)
