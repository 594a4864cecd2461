"""Real listings, events, confounds and sidecars, from fMRIPrep 1.1 to 25.2."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from nipype_rsa import InputError
from nipype_rsa.core.options.steps import MOTION, TrialModel
from nipype_rsa.io.bids.discovery import Dataset, find_derivatives, participants_in
from nipype_rsa.io.names import run_identity
from nipype_rsa.io.runs.confounds import Confounds, read_confounds
from nipype_rsa.io.runs.events import read_events
from nipype_rsa.io.runs.run_design import Run, design_trials
from nipype_rsa.io.runs.timing import Timing
from tests.studies import the


@pytest.fixture
def files(real_data):
    return real_data / "bids-files"


@pytest.fixture
def runs_of(files, tmp_path):
    def find(listing, task=None, space=None, **filters):
        for ending, root in ((".raw.txt", tmp_path), (".txt", tmp_path / "derivatives/fMRIprep")):
            path = files / f"listings/{listing}{ending}"
            for name in path.read_text().split() if path.exists() else ():
                if "." in name.rsplit("/", 1)[-1]:
                    (root / name).parent.mkdir(parents=True, exist_ok=True)
                    (root / name).touch()
        derived = find_derivatives(tmp_path, None)
        subjects = participants_in(derived)
        return Dataset(tmp_path, derived, subjects, filters, task, space).runs(subjects[0])

    return find


@pytest.mark.parametrize(
    ("listing", "task", "space", "n_runs", "ending", "has"),
    [
        ("ds004496", "imagenet", None, 10, "space-T1w_desc-preproc_bold.nii.gz", "events confounds"),
        ("ds006391", None, "MNI152NLin2009cAsym", 1, "Asym_desc-preproc_bold.nii.gz", "confounds mask"),
        ("fmriprep-ci-ds210", None, None, 1, "Asym_desc-preproc_bold.nii.gz", "confounds mask"),
        ("nibabies-ci-cohort", None, None, 1, "cohort-1_desc-preproc_bold.nii.gz", "confounds mask"),
        ("nibabies-ci-plus", None, "MNIInfant+1", 1, "Infant+1_desc-preproc_bold.nii.gz", "confounds mask"),
        ("v20.2.1-ds005165", "train", None, 10, "Asym_desc-preproc_bold.nii.gz", "confounds mask"),
        ("v21.0.1-ds000105", None, "MNI152NLin2009cAsym", 12, "res-2_desc-preproc_bold.nii.gz", "confounds mask"),
        ("v21.0.1-ds000105", None, "fsaverage5", 12, "hemi-L_space-fsaverage5_bold.func.gii", "confounds"),
        ("v23.2.0-ds005165", "train", "T1w", 10, "T1w_desc-preproc_bold.nii.gz", "events confounds mask"),
        ("v23.2.0-ds005165", "test", "fsLR", 3, "den-91k_bold.dtseries.nii", "events confounds"),
        ("v23.2.0-ds005165", "test", "fsaverage", 3, "hemi-L_space-fsaverage_bold.func.gii", "events confounds"),
        ("v25.2.4-ds006185", "bao", "MNI152NLin6Asym:res-2", 1, "res-2_desc-preproc_bold.nii.gz", "confounds mask"),
        ("v25.2.4-ds006185", "bao", "fsLR", 1, "den-91k_bold.dtseries.nii", "confounds"),
    ],
)
def test_listings_give_the_right_pairs(runs_of, listing, task, space, n_runs, ending, has):
    runs = runs_of(listing, task, space)
    assert [int(run.entities.get("run", 1)) for run in runs] == list(range(1, n_runs + 1))
    for run in runs:
        (image,) = run.images
        assert image.name.startswith("sub-") and image.name.endswith(ending)
        paired = {role: getattr(run, role) for role in ("events", "confounds", "mask") if getattr(run, role)}
        assert list(paired) == has.split()
        assert all(run_identity(path) == run_identity(image) for path in (*paired.values(), *run.sidecars))
        assert "mask" not in paired or run.mask.name == image.name.replace("preproc_bold", "brain_mask")
        assert len(run.sidecars) == 1


@pytest.mark.parametrize(
    ("listing", "task", "message"),
    [
        ("legacy-ds001734", None, "before 1.2"),
        ("v23.2.0-ds003752-minimal", None, "--level minimal"),
        ("ds004496", None, "several tasks; choose one with --task: coco, imagenet"),
        ("ds004496", "faces", "no task faces"),
        ("v21.0.1-ds000105", None, "--space: MNI152NLin2009cAsym:res-2, T1w, fsLR:den-91k, fsaverage5"),
    ],
)
def test_listings_give_the_right_message(runs_of, listing, task, message):
    with pytest.raises(InputError, match=re.escape(message)):
        runs_of(listing, task)


def test_filters_apply_to_raw_and_derived_runs(runs_of):
    runs = runs_of("ds004496", session="coco", run=[2, 10], acquisition=None)
    assert [(run.label, run.events.name[-17:]) for run in runs] == [
        ("ses-coco_run-2", "run-02_events.tsv"),
        ("ses-coco_run-10", "run-10_events.tsv"),
    ]


@pytest.mark.parametrize(
    ("dataset", "columns", "select", "n_trials", "first"),
    [
        ("ds000105", (), (), 96, ("scissors", 12.0)),
        ("ds000117", (), ["stim_type!=n/a"], 93, ("func/f013.bmp", 0.0)),
        ("ds001499", (), (), 37, ("n01930112_19568.JPEG", 6.0367)),
        ("ds005165", (), (), 75, ("train/0576.mp4", 4.01)),
        ("ds004192", ["file_path"], ["trial_type!=catch"], 82, ("dog/dog_12s.jpg", 3.0)),
        ("ds004496", ["trial_type"], ["trial_type=521,277"], 2, ("521.0", 0.0144252777099609)),
        ("ds002236", ["stim1_file", "stim2_file"], (), 108, ("RhymeSpell/mouth.WAV_RhymeSpell/youth.WAV", 0.0)),
        ("ds003720", ["genre", "track"], (), 41, ("pop_32", 0.0)),
        ("ds003242", (), ["trial_type!=ButtonPress"], 80, ("NonRewarded", 6.07)),
        ("ds000030", (), (), 147, ("BALOON", 2.03216603999999)),
        ("ds005449", ["face_idx"], (), 300, ("0.0", 0.0)),
        ("ds107", (), (), 762, ("Objects", -75.1)),
    ],
)
def test_events(files, dataset, columns, select, n_trials, first):
    path = the(files, f"events/{dataset}/*")
    events = read_events(path, columns, select)
    trials = events.trial_table(events.is_trial)
    assert (len(trials), tuple(trials.iloc[0, :2])) == (n_trials, first)
    np.testing.assert_allclose(events.onsets, np.sort(pd.read_csv(path, sep="\t").drop_duplicates()["onset"].dropna()))
    run = Run(TrialModel(), 2.0, 0.0, Confounds({}, np.ones(int(events.onsets[-1] / 2) + 10, bool)))
    if dataset == "ds107":
        with pytest.raises(InputError, match="share an onset"):
            design_trials(run, events, 1.0)
    else:
        assert design_trials(run, events, 1.0)[0].trials.shape[1] == n_trials


def test_events_with_no_trials_or_no_stimulus_column(files):
    assert not read_events(the(files, "events/ds006391/*")).is_trial.size
    with pytest.raises(InputError, match=r"genre, track.* --stimulus-column"):
        read_events(the(files, "events/ds003720/*"))


@pytest.mark.parametrize(
    "folder", ["regressors-nilearn", "v20.2.1-ds005165", "v21-nilearn", "v23.2.0-ds005165", "v25.2.4-ds006185"]
)
def test_confounds(files, folder):
    path = the(files, f"confounds/{folder}/*.tsv")
    table = pd.read_csv(path, sep="\t")
    steady = table.filter(like="non_steady_state").sum(axis=1) == 0
    found = read_confounds(path, TrialModel(confounds=[*MOTION, "trans_?_derivative1"], fd_threshold=0.3), len(table))
    np.testing.assert_allclose(pd.DataFrame(found.regressors), table[list(found.regressors)].bfill(), rtol=1e-12)
    assert len(found.regressors) == 9
    assert (found.kept == (steady & ~(table["framewise_displacement"] > 0.3))).all()
    simple, compcor = (read_confounds(path, TrialModel(confounds=name), len(table)) for name in ("simple", "compcor"))
    assert len(simple.regressors) == 26 and not simple.has_drift and (simple.kept == steady).all()
    nuisance = Run(TrialModel(), 2.0, 0.0, compcor).nuisance()
    assert any("a_comp_cor" in name for name in nuisance)
    assert {"cosine00", "drift_1"} & set(nuisance) != {"cosine00", "drift_1"}
    assert read_confounds(path, TrialModel(confounds="scrubbing"), len(table)).kept.sum() <= steady.sum()


def test_legacy_confounds(files):
    with pytest.raises(InputError, match=r"before 1.2"):
        read_confounds(the(files, "confounds/legacy*/*"), TrialModel(), 194)


def test_sidecars(files):
    paths = sorted(files.glob("sidecars/*/*"))
    assert len(paths) == 11
    for path in paths:
        metadata = json.loads(path.read_text())
        if "RepetitionTime" not in metadata:
            # The same run's other sidecar has it.
            metadata = json.loads(path.with_name(path.name.replace(".dtseries", "")).read_text())
        timing = Timing(path, [path])
        assert (timing.repetition_time(), timing.start_time()) == (
            metadata["RepetitionTime"],
            metadata.get("StartTime", 0),
        )
