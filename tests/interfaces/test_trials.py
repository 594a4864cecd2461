"""Trial estimates against nilearn, fitted once for each trial."""

import gzip
import json
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nilearn.glm.first_level import FirstLevelModel
from scipy.signal import lfilter

from nipype_rsa import InputError
from nipype_rsa.core.limits import LIMITS
from nipype_rsa.core.options.steps import MOTION
from nipype_rsa.core.trials import regressors
from nipype_rsa.interfaces import EstimateTrials
from tests.studies import edit_image, edit_table, table

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::UserWarning")
N_VOLUMES, START = 110, 0.96


@pytest.fixture
def run(tmp_path, rng, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onsets, durations = 6 + np.cumsum(rng.uniform(5, 12, 18)), rng.uniform(0.5, 3, 18)
    kinds = ["trial", "trial", "trial", "press", "trial", "rest"] * 3
    stimuli = [f"s{k}" if kind == "trial" else "n/a" for k, kind in enumerate(kinds)]
    events = pd.DataFrame({"onset": onsets, "duration": durations, "trial_type": kinds, "stim_file": stimuli})
    events.sample(frac=1, random_state=0).to_csv("events.tsv", sep="\t", index=False)
    confounds = pd.DataFrame(rng.normal(0, 0.1, (N_VOLUMES, 6)).cumsum(axis=0), columns=MOTION)
    confounds.to_csv("confounds.tsv", sep="\t", index=False)
    signal = regressors.responses(onsets, durations, START + 2 * np.arange(N_VOLUMES), "glover") @ rng.normal(
        1, 1, (18, 60)
    )
    noise = lfilter([1], [1, -0.4], rng.standard_normal((60, N_VOLUMES)))
    bold = rng.uniform(500, 1500, (60, 1)) + 10 * (signal.T + noise)
    nib.Nifti1Image(bold.reshape(5, 4, 3, -1).astype(np.float32), np.eye(4)).to_filename("bold.nii.gz")
    nib.Nifti1Image(np.ones((5, 4, 3), np.uint8), np.eye(4)).to_filename("mask.nii.gz")
    (tmp_path / "bold.json").write_text(json.dumps({"RepetitionTime": 2, "StartTime": START}))
    return events, confounds


def estimate(**options):
    inputs = {"bold": "bold.nii.gz", "events": "events.tsv", "confounds_file": "confounds.tsv", "mask": "mask.nii.gz"}
    outputs = EstimateTrials(**inputs | options).run().outputs
    with open(outputs.betaseries.replace(".nii.gz", ".json")) as file:  # noqa: PTH123
        warnings = " ".join(json.load(file)["Warnings"])
    return nib.load(outputs.betaseries).get_fdata().reshape(60, -1), table(outputs.trials), warnings


def by_nilearn(events, confounds, trial_model, noise_model, hrf, first_kept):
    trials, estimates = events.index[events["trial_type"] == "trial"], []
    for trial in trials:
        own = events.drop(columns="stim_file")
        named = trials if trial_model == "lsa" else [trial]
        own.loc[named, "trial_type"] = [f"t{number}" for number in named]
        options = {"slice_time_ref": START / 2, "hrf_model": hrf, "high_pass": 1 / 128, "noise_model": noise_model}
        model = FirstLevelModel(t_r=2.0, mask_img="mask.nii.gz", **options)
        model.fit("bold.nii.gz", own, confounds, sample_masks=[np.arange(first_kept, N_VOLUMES)])
        estimates.append(model.compute_contrast(f"t{trial}", output_type="effect_size").get_fdata().ravel())
    return np.transpose(estimates)


@pytest.mark.parametrize(
    ("trial_model", "noise_model", "hrf", "n_unsteady"),
    [
        ("lss", "ols", "glover", 0),
        ("lss", "ols", "spm", 4),
        ("lsa", "ols", "glover", 1),
        ("lss", "ar1", "glover", 1),
        ("lsa", "ar1", "glover", 0),
    ],
)
def test_equals_nilearn(run, trial_model, noise_model, hrf, n_unsteady):
    events, confounds = run
    flags = {f"non_steady_state_outlier{k:02d}": np.eye(N_VOLUMES)[k] for k in range(n_unsteady)}
    edit_table("confounds.tsv", lambda t: t.assign(**flags))
    # This also makes the image float64: on float32, nilearn's own rounding is 1e-5 of the spread.
    edit_image("bold.nii.gz", lambda bold: bold * np.where(np.arange(N_VOLUMES) < n_unsteady, 2.0, 1.0))
    ours, trials, _ = estimate(trial_model=trial_model, noise_model=noise_model, hrf=hrf)
    theirs = by_nilearn(events, confounds, trial_model, noise_model, hrf, n_unsteady)
    assert trials["stimulus"].tolist() == [name for name in events["stim_file"] if name != "n/a"]
    if noise_model == "ols":
        assert np.abs(ours - theirs).max() < 1e-5 * theirs.std()
    else:
        assert np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > 0.99


def test_a_later_start_is_earlier_onsets(run):
    stated = estimate()[0]
    edit_table("events.tsv", lambda t: t.assign(onset=t["onset"].astype(float) - START))
    same, shifted = (np.corrcoef(stated.ravel(), estimate(start_time=t)[0].ravel())[0, 1] for t in (0, START))
    assert same > 0.9995 and shifted < 0.99


def test_unusable_trials_and_voxels_are_left_out_and_listed(run):
    extra = pd.DataFrame({"onset": [-40, 218, "n/a"], "duration": 1, "trial_type": "trial", "stim_file": list("abc")})
    edit_table("events.tsv", lambda t: pd.concat([t, extra]))

    def spoil(bold):
        bold[0, 0, 0], bold[0, 0, 1, 7] = 800, np.nan
        return bold

    edit_image("bold.nii.gz", spoil)
    estimates, trials, warnings = estimate()
    assert len(trials) == 12 and np.isnan(estimates[:2]).all() and np.isfinite(estimates[2:]).all()
    assert "a at -40 s, b at 218 s" in warnings and "no onset" in warnings and "Dropped 2 of 60 voxels" in warnings


def test_missing_durations_take_the_median(run):
    def with_durations(values):
        edit_table(
            "events.tsv", lambda t: t.assign(duration=[values.get(*row) for row in t[["stim_file", "duration"]].values])
        )
        return estimate()

    events = run[0]
    median = events["duration"][events["trial_type"] == "trial"].iloc[2:].median()
    filled, _, warnings = with_durations({"s0": "0", "s1": "n/a"})
    assert f"2 events with a zero or missing duration got {median:g} s" in warnings
    np.testing.assert_allclose(filled, with_durations({"s0": median, "s1": median})[0], atol=1e-6)


def set_cell(row, column, value):
    def change(frame):
        frame.loc[row, column] = value
        return frame

    return change


def test_a_missing_first_confound_is_filled(run):
    edit_table("confounds.tsv", set_cell(0, "rot_x", "n/a"))
    assert np.isfinite(estimate()[0]).all()


@pytest.mark.parametrize(
    ("path", "change", "options", "message"),
    [
        ("confounds.tsv", set_cell(56, "rot_x", "n/a"), {}, "confounds.tsv: column rot_x has no value in row 57"),
        ("confounds.tsv", lambda t: t[:-1], {}, "109 rows, but the run has 110 volumes"),
        ("confounds.tsv", lambda t: t, {"confounds": "csf"}, "confounds.tsv: no column matches the confound 'csf'"),
        ("confounds.tsv", lambda t: t, {"confounds": "motion_outliers"}, "no column matches"),
        ("confounds.tsv", lambda t: t, {"confounds": "simple"}, "lacks what nilearn's strategy 'simple' needs"),
        ("events.tsv", lambda t: t.assign(onset=t["onset"].astype(float) * 1000), {}, "events.tsv: .* milliseconds"),
        ("events.tsv", lambda t: t.assign(duration=500), {}, "durations may be in milliseconds"),
        ("events.tsv", lambda t: t.drop(columns="onset"), {}, "no column 'onset'"),
        ("events.tsv", lambda t: t, {"select": "kind=a"}, "no column 'kind'"),
        (
            "events.tsv",
            lambda t: pd.concat([t, t[t["stim_file"] == "s1"].assign(stim_file="twin")]),
            {},
            "s1 and twin at",
        ),
        (
            "events.tsv",
            lambda t: t.assign(onset=20 + np.arange(18) / 5, duration=1),
            {"trial_model": "lsa"},
            "too close together for LSA",
        ),
    ],
)
def test_bad_runs(run, path, change, options, message):
    edit_table(path, change)
    with pytest.raises(InputError, match=message):
        estimate(**options)


def test_centred_data_are_not_turned_into_percentages(run):
    edit_image("bold.nii.gz", lambda bold: bold - bold.mean(axis=3, keepdims=True))
    with pytest.raises(InputError, match="--signal-scaling none"):
        estimate()
    assert np.isfinite(estimate(signal_scaling="none")[0]).all()


@pytest.mark.parametrize("hrf", ["glover", "spm"])
@pytest.mark.parametrize("t_r", [0.4, 0.72, 2.0, 3.7])
def test_events_that_share_a_convolution_get_their_own_regressors(rng, hrf, t_r):
    times = 0.3 + t_r * np.arange(int(300 / t_r))
    onsets, durations = rng.uniform(-30, 310, 40), rng.choice([0.001, 0.5, 2, 25], 40)
    events = zip(onsets[:, None], durations[:, None], strict=True)
    one_by_one = np.column_stack([regressors.summed_response(*event, times, hrf) for event in events])
    np.testing.assert_allclose(regressors.responses(onsets, durations, times, hrf), one_by_one, atol=1e-14)


@pytest.mark.usefixtures("run")
def test_odd_units_are_read_and_damage_is_not():
    expected, image = estimate()[0], nib.load("bold.nii.gz")
    image = nib.Nifti1Image(np.asanyarray(image.dataobj), image.affine)
    image.header["xyzt_units"] = 63
    image.to_filename("bold.nii.gz")
    np.testing.assert_array_equal(estimate()[0], expected)
    damaged = bytearray(gzip.compress(image.to_bytes(), compresslevel=0))
    damaged[5000] ^= 1
    Path("bold.nii.gz").write_bytes(damaged)
    with pytest.raises(InputError, match=r"bold\.nii\.gz: cannot be read"):
        estimate()


@pytest.mark.usefixtures("run")
def test_a_row_that_is_there_twice_is_one_event():
    expected = estimate()[0]
    edit_table("events.tsv", lambda t: pd.concat([t, t[:7]]))
    np.testing.assert_array_equal(estimate()[0], expected)


@pytest.mark.usefixtures("run")
def test_a_duration_just_below_zero_is_zero():
    edit_table("events.tsv", set_cell(0, "duration", "0"))
    expected = estimate()[0]
    edit_table("events.tsv", set_cell(0, "duration", "-0.000116"))
    np.testing.assert_array_equal(estimate()[0], expected)
    edit_table("events.tsv", set_cell(0, "duration", "-1"))
    with pytest.raises(InputError, match="line 2 has a negative duration"):
        estimate()


@pytest.mark.usefixtures("run")
def test_a_node_matches_letter_case_and_notes_values_that_its_run_lacks():
    edit_table("events.tsv", lambda t: t.assign(stim_file="s" + t["onset"]))
    _, trials, warnings = estimate(select="trial_type!=Press,rest,error")
    assert len(trials) == 12 and "no row has the trial_type 'error'; there are press, rest, trial" in warnings


@pytest.mark.usefixtures("run")
@pytest.mark.parametrize("n_moved", [110, 80])
def test_a_refusal_after_censoring_names_its_cause(n_moved):
    edit_table("confounds.tsv", lambda t: t.assign(framewise_displacement=1.0 * (np.arange(N_VOLUMES) < n_moved)))
    with pytest.raises(InputError, match=f"--fd-threshold 0.5 censors {n_moved}"):
        estimate(fd_threshold=0.5)


@pytest.mark.usefixtures("run")
def test_too_many_trials_are_refused_before_any_regressor_is_made(monkeypatch):
    monkeypatch.setitem(LIMITS, "trials", 11)
    monkeypatch.delattr(regressors, "summed_response")
    with pytest.raises(InputError, match="too many trials: 12"):
        estimate()


@pytest.mark.usefixtures("run")
def test_a_sidecar_that_was_never_fetched_is_not_passed_over():
    Path("bold.json").unlink()
    Path("bold.json").symlink_to("never/fetched")
    with pytest.raises(InputError, match=r"bold\.json: it is a link"):
        estimate(repetition_time=2)
