"""Python, the nodes and the command give the same numbers, for one participant and for a group."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nilearn.datasets import load_fsaverage
from nilearn.surface import SurfaceImage

import nipype_rsa as nr
from nipype_rsa.interfaces import CleanTimeSeries, CompareRDM, EstimateTrials, GroupTest, PermutationTest
from tests.cli.test_kinds_of_study import N, smooth_features, write_meshes, write_surface_runs
from tests.studies import ATLAS, SEMANTIC, derived

pytestmark = pytest.mark.usefixtures("no_reports")
SUBJECTS = ("01", "02")
TEST = {"n_permutations": 4}


def files_of(study, subject, space="MNI"):
    """By the names that both the nodes and the functions have."""
    files = {
        "bold": derived(study, "*preproc_bold.nii.gz" if space == "MNI" else "*hemi-L*bold.func.gii", subject),
        "events": sorted(study.glob(f"sub-{subject}/func/*_events.tsv")),
        "confounds_file": derived(study, "*_timeseries.tsv", subject),
    }
    return files | ({"mask": derived(study, "*_mask.nii.gz", subject)} if space == "MNI" else {})


@pytest.fixture
def run_node(tmp_path_factory):
    return lambda node: node.run(cwd=tmp_path_factory.mktemp("node")).outputs


def run_outputs(run_node, node, files, **inputs):
    return [run_node(node(**dict(zip(files, own, strict=True)), **inputs)) for own in zip(*files.values(), strict=True)]


def assert_same(result, *paths, tolerance=1e-9):
    """Every column that the files have. Maps hold float32."""
    for path in paths:
        expected = nr.load_result(path).scores
        # Where the ceiling is near chance, there is no share of it.
        assert expected.filter(regex="^(?!ceiling_share)").notna().any().all()
        assert any(name.startswith("pfwe_") for name in expected)
        pd.testing.assert_frame_equal(
            result.scores.loc[expected.index, expected.columns], expected, atol=tolerance, rtol=0, check_dtype=False
        )


def check_both_levels(app, run_node, study, out, flags, pattern, in_python, in_nodes, mesh=None, tolerance=1e-9):
    """``pattern`` finds the scores among the command's files."""
    app(study, out, "--participant-label", *SUBJECTS, "--n-permutations", "4", *flags)
    app(study, out, *(("--mesh", mesh) if mesh else ()), level="group")
    results, outputs = list(map(in_python, SUBJECTS)), list(map(in_nodes, SUBJECTS))
    for subject, result, own in zip(SUBJECTS, results, outputs, strict=True):
        by_command = min(out.glob(f"sub-{subject}/func/*pictures_{pattern}"))
        assert_same(result, by_command, own.scores or own.maps[0], tolerance=tolerance)
    group = run_node(GroupTest(participants=[own.out_files for own in outputs], **({"mesh": mesh} if mesh else {})))
    paths = min(out.glob(f"group/*pictures_{pattern}")), group.scores or group.maps[0]
    assert_same(nr.group_test(results), *paths, tolerance=tolerance)
    return results


@pytest.mark.parametrize("options", [{}, {"cv": "stimulus", "method": "pls", "run_normalization": "zscore"}])
def test_an_atlas_in_a_volume(app, run_node, example, tmp_path, options):
    features, atlas = example / SEMANTIC, example / ATLAS

    def in_python(subject):
        patterns, trials = nr.estimate_trials(**files_of(example, subject))
        table = pd.read_csv(features, sep="\t", index_col=0)
        return nr.analyze(patterns, trials, table, nib.load(atlas), **TEST, **options)

    def in_nodes(subject):
        runs = run_outputs(run_node, EstimateTrials, files_of(example, subject))
        data = {"patterns": [run.betaseries for run in runs], "trials": [run.trials for run in runs]}
        return run_node(PermutationTest(**data, features=features, atlas=atlas, **TEST, **options))

    more = [word for name, value in options.items() for word in (f"--{name.replace('_', '-')}", value)]
    flags = "--features", features, "--atlas", atlas, *more
    results = check_both_levels(app, run_node, example, tmp_path, flags, "space*_metrics.tsv", in_python, in_nodes)
    assert results[0]["left_temporal"]["pattern_rank_percentile"] > 0.85


@pytest.mark.parametrize("kind", ["standard", "vector"])
def test_classical_rsa(app, run_node, example, tmp_path, kind):
    inputs = {"features": {"semantic": example / SEMANTIC}, "atlas": example / ATLAS, "vector": kind == "vector"}
    inputs |= TEST | {"feature_distance": "cosine"}

    def in_python(subject):
        return nr.analyze_rdms(*nr.estimate_trials(**files_of(example, subject)), **inputs)

    def in_nodes(subject):
        runs = run_outputs(run_node, EstimateTrials, files_of(example, subject))
        data = {"patterns": [run.betaseries for run in runs], "trials": [run.trials for run in runs]}
        return run_node(CompareRDM(**data, **inputs))

    flags = "--features", example / SEMANTIC, "--atlas", example / ATLAS, "--feature-distance", "cosine"
    app(example, tmp_path, "--participant-label", "01", "--n-permutations", "4", "--vector-rsa", *flags)
    by_command = min(tmp_path.glob(f"sub-01/func/*desc-{kind}_rsa.tsv"))
    assert_same(in_python("01"), by_command, in_nodes("01").scores)


def test_a_searchlight_on_a_surface(app, run_node, study, tmp_path, rng):
    write_meshes(tmp_path, "pial")
    surfaces, mesh = load_fsaverage("fsaverage5"), tmp_path / "hemi-L_pial.surf.gii"
    patch = np.flatnonzero(np.tile(surfaces["sphere"].parts["left"].coordinates[:, 2] > 97, 2))

    def series(bold):
        values = np.zeros((2 * N, 64), np.float32)
        values[patch] = bold[bold[..., 0] > 500][: len(patch)]
        return values

    for subject in SUBJECTS:
        write_surface_runs(study, series, subject)

    def in_python(subject):
        patterns, trials = nr.estimate_trials(**files_of(study, subject, "fsaverage5"), mesh=surfaces["pial"])
        assert isinstance(patterns[0], SurfaceImage)
        return nr.analyze(patterns, trials, study / SEMANTIC, searchlight=8, **TEST)

    def in_nodes(subject):
        runs = run_outputs(run_node, EstimateTrials, files_of(study, subject, "fsaverage5"))
        data = {"patterns": [run.betaseries for run in runs], "trials": [run.trials for run in runs]}
        return run_node(PermutationTest(**data, features=study / SEMANTIC, searchlight_radius=8, mesh=mesh, **TEST))

    flags = "--features", study / SEMANTIC, "--space", "fsaverage5", "--searchlight", "8", "--mesh", mesh
    pattern = "hemi-L*meas-mse_stat-effect*.gii"
    results = check_both_levels(app, run_node, study, tmp_path / "out", flags, pattern, in_python, in_nodes, mesh, 1e-5)
    painted = np.concatenate(list(results[0].to_img("mse").data.parts.values()))
    np.testing.assert_allclose(painted[results[0].scores.index], results[0].scores["mse"], rtol=1e-6)


def test_a_film(app, run_node, study, tmp_path, rng):
    samples = {film: pd.DataFrame(smooth_features(rng, 240), np.arange(0, 120, 0.5)) for film in "abc"}
    features = pd.concat(samples, names=["clip", "time"])
    features.to_csv(tmp_path / "film.csv")
    for subject in SUBJECTS:
        for film, events in zip("abac", files_of(study, subject)["events"], strict=True):
            events.write_text(f"onset\tduration\tclip\n4\t120\t{film}\n")

    def in_python(subject):
        return nr.analyze_time_series(**files_of(study, subject), features=features, atlas=study / ATLAS, **TEST)

    def in_nodes(subject):
        runs = run_outputs(run_node, CleanTimeSeries, files_of(study, subject), stimulus_column="clip")
        data = {"patterns": [run.denoised for run in runs], "trials": [run.volumes for run in runs]}
        model = {"features": tmp_path / "film.csv", "repetition_time": 2}
        return run_node(PermutationTest(**data, **model, atlas=study / ATLAS, **TEST))

    flags = "--features", tmp_path / "film.csv", "--atlas", study / ATLAS, "--time-series"
    check_both_levels(app, run_node, study, tmp_path / "out", flags, "space*_metrics.tsv", in_python, in_nodes)
