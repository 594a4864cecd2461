"""Surfaces, imported estimates and films go through the same engine."""

import shutil

import h5py
import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nibabel.cifti2 import BrainModelAxis, LabelAxis, SeriesAxis
from nilearn.datasets import load_fsaverage
from scipy.io import savemat
from scipy.signal import lfilter
from scipy.spatial.distance import cdist

import nipype_rsa as nr
from nipype_rsa.core.design.film_design import FilmDesign
from nipype_rsa.core.design.films import MomentRows, film_splitter
from nipype_rsa.core.labels import as_labels
from nipype_rsa.core.options.steps import FoldOptions
from nipype_rsa.core.regions.discs import surface_discs
from nipype_rsa.core.trials import regressors
from nipype_rsa.core.trials.delays import TimedFeatures, delayed
from nipype_rsa.io.example import REGIONS, SPACE
from tests.studies import ATLAS, ONE, SEMANTIC, derived, edit_image, edit_table, flags, scores, sidecar, table, the

pytestmark = pytest.mark.usefixtures("no_reports")
N = 10242


def gifti(path, rows, names=None):
    image = nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(row, encoding="B64BIN") for row in rows])
    for key, name in (names or {}).items():
        image.labeltable.labels.append(nib.gifti.GiftiLabel(key))
        image.labeltable.labels[-1].label = name
    image.to_filename(path)


def write_surface_runs(study, series_of, subject="01"):
    """GIFTI of each run, from (2 × n_vertices, n_volumes) series."""
    for bold in derived(study, "*preproc_bold.nii.gz", subject):
        for side, half in zip("LR", np.split(series_of(nib.load(bold).get_fdata(dtype=np.float32)), 2), strict=True):
            name = f"{bold.name.split('_space')[0]}_hemi-{side}_space-fsaverage5_bold"
            gifti(bold.with_name(f"{name}.func.gii"), half.T.copy())
            shutil.copy(str(bold).replace(".nii.gz", ".json"), bold.with_name(f"{name}.json"))


def write_meshes(folder, label):
    pial = load_fsaverage("fsaverage5")["pial"].parts
    for side, name in (("L", "left"), ("R", "right")):
        arrays = (
            (pial[name].coordinates.astype(np.float32), "pointset"),
            (pial[name].faces.astype(np.int32), "triangle"),
        )
        nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(*array) for array in arrays]).to_filename(
            folder / f"hemi-{side}_{label}.surf.gii"
        )


@pytest.fixture
def volume_scores(app, study, tmp_path):
    app(study, tmp_path / "volume", *flags(study, *ONE))
    return scores(tmp_path / "volume")


def test_gifti_and_cifti_give_the_scores_of_nifti(app, study, tmp_path, volume_scores, rng):
    labels, names = (
        np.asanyarray(nib.load(study / ATLAS).dataobj).ravel().astype(np.int32),
        dict(enumerate(["???", *REGIONS])),
    )
    write_surface_runs(study, lambda bold: bold.reshape(len(labels), -1))
    for side, half in zip("LR", np.split(labels, 2), strict=True):
        gifti(tmp_path / f"lobes.{side}.label.gii", [half], names)
        colours = np.column_stack([np.arange(7) * 30, np.ones((7, 3))]).astype(np.int32)
        nib.freesurfer.write_annot(tmp_path / f"{side.lower()}h.lobes.annot", half, colours, list(names.values()))
    cortex = [
        BrainModelAxis.from_mask(half > 0, f"cortex_{side}")
        for side, half in zip(("left", "right"), np.split(labels, 2), strict=True)
    ]
    thalamus = BrainModelAxis.from_mask(np.ones((2, 2, 2)), "thalamus_left", np.eye(4))
    for bold in derived(study, "*preproc_bold.nii.gz"):
        series = np.vstack(
            [nib.load(bold).get_fdata().reshape(len(labels), -1)[labels > 0], rng.normal(100, 1, (8, 64))]
        )
        image = nib.Cifti2Image(series.T, (SeriesAxis(0, 2, 64), cortex[0] + cortex[1] + thalamus))
        name = f"{bold.name.split('_space')[0]}_space-fsLR_den-91k_bold"
        image.to_filename(bold.with_name(f"{name}.dtseries.nii"))
        shutil.copy(str(bold).replace(".nii.gz", ".json"), bold.with_name(f"{name}.json"))
    # Cortex only, with the medial wall, and the right hemisphere first.
    whole = [BrainModelAxis.from_mask(np.ones(len(labels) // 2), f"cortex_{side}") for side in ("right", "left")]
    axes = LabelAxis(["lobes"], [{key: (name, (0, 0, 0, 1)) for key, name in names.items()}]), whole[0] + whole[1]
    nib.Cifti2Image(np.roll(labels, len(labels) // 2)[None].astype(np.float32), axes).to_filename(
        tmp_path / "lobes.dlabel.nii"
    )
    for space, atlas, image in (
        ("fsaverage5", "lobes.R.label.gii", "hemi-R_space-fsaverage5_desc-lss_betaseries.func.gii"),
        ("fsaverage5", "lh.lobes.annot", "hemi-L_space-fsaverage5_desc-lss_betaseries.func.gii"),
        ("fsaverage5", "lobes.dlabel.nii", "hemi-L_space-fsaverage5_atlas-lobes_dseg.func.gii"),
        ("fsLR", "lobes.dlabel.nii", "space-fsLR_den-91k_desc-lss_betaseries.dscalar.nii"),
    ):
        app(
            study,
            tmp_path / space,
            *ONE,
            "--features",
            study / SEMANTIC,
            "--atlas",
            f"lobes={tmp_path / atlas}",
            "--space",
            space,
        )
        pd.testing.assert_frame_equal(scores(tmp_path / space), volume_scores, atol=1e-9)
        assert list((tmp_path / space).glob(f"sub-01/func/*_{image}"))
    for space in ("fsaverage5", "fsLR"):
        choices = (
            "--features",
            study / SEMANTIC,
            "--atlas",
            tmp_path / "lobes.dlabel.nii",
            "--estimates-dir",
            tmp_path / space,
        )
        app(study, tmp_path / f"imported-{space}", *choices)
        pd.testing.assert_frame_equal(scores(tmp_path / f"imported-{space}"), volume_scores, atol=1e-9)
    gifti(tmp_path / "lh.coarse.label.gii", [labels[:642]])
    choices = "--features", study / SEMANTIC, "--space", "fsLR", *ONE, "--atlas"
    assert "642 vertices in a hemisphere, and the data 720" in app(
        study, tmp_path / "x", *choices, tmp_path / "lh.coarse.label.gii", status=1
    )
    assert "volume atlas" in app(
        study, tmp_path / "x", *choices, f"a={shutil.copy(study / ATLAS, tmp_path / 'a.nii.gz')}", status=1
    )


def test_a_surface_searchlight_finds_a_patch_and_does_not_jump_a_sulcus(app, study, tmp_path, rng):
    pial, sphere = (load_fsaverage("fsaverage5")[name].parts for name in ("pial", "sphere"))
    write_meshes(tmp_path, "pial")
    # Two vertices that nearly touch, but are far apart on the unfolded cortex.
    folded, unfolded = (mesh["left"].coordinates for mesh in (pial, sphere))
    apart = np.where(cdist(unfolded[:1500], unfolded) > 60, cdist(folded[:1500], folded), np.inf)
    centre, opposite = np.unravel_index(apart.argmin(), apart.shape)
    assert apart.min() < 5
    patch, labels = np.linalg.norm(unfolded - unfolded[centre], axis=1) < 12, nib.load(study / ATLAS).get_fdata()
    in_use = np.append(cdist(unfolded, unfolded[[centre, opposite]]).min(axis=1) < 45, np.arange(N) < 50)

    def series(bold):
        values = np.where(in_use[:, None], rng.normal(1000, 5, (2 * N, 64)), 0).astype(np.float32)
        values[np.flatnonzero(patch)] = bold[labels == 3][: patch.sum()]
        return values

    write_surface_runs(study, series)
    features = "--features", study / SEMANTIC, study / "code/features/visual.tsv"
    choices = *features, *ONE, "--space", "fsaverage5", "--searchlight", "8"
    assert "--mesh" in app(study, tmp_path / "out", *choices, status=1)
    app(study, tmp_path / "out", *choices, "--mesh", tmp_path / "hemi-L_pial.surf.gii")
    ranks, best, p = (
        nib.load(the(tmp_path, f"out/sub-01/func/*hemi-L*{name}*.gii")).agg_data()
        for name in (
            "model-semantic_meas-patternrankpercentile",
            "meas-best",
            "Minusvisual_meas-patternrankpercentile_stat-p_",
        )
    )
    assert best[centre] == 1 and p[centre] < 0.01 < p[opposite]
    assert ranks[centre] > 0.8 and abs(ranks[opposite] - 0.5) < 0.12
    assert np.linalg.norm(unfolded[np.nanargmax(ranks)] - unfolded[centre]) < 15
    assert np.isnan(ranks[~in_use[:N]]).all()


def test_discs_on_a_sphere_follow_great_circles():
    mesh = load_fsaverage("fsaverage5")["sphere"].parts["left"]
    points = mesh.coordinates.astype(float)
    starts, columns, _ = surface_discs(points, mesh.faces.astype(int), np.arange(N), 20.0)
    for centre in range(0, N, 500):
        arcs = 200 * np.arcsin(np.minimum(np.linalg.norm(points - points[centre], axis=1) / 200, 1))
        assert (
            set(np.flatnonzero(arcs < 18.5))
            <= set(columns[starts[centre] : starts[centre + 1]])
            <= set(np.flatnonzero(arcs < 20.1))
        )


@pytest.mark.parametrize("layout", ["ours", "no tables", "nibetaseries", "hdf5", "mat", "mat 7.3", "npy"])
def test_imported_estimates_reproduce_our_scores(app, study, tmp_path, volume_scores, layout):
    images = sorted((tmp_path / "volume").glob("sub-01/func/*betaseries.nii.gz"))
    (func := tmp_path / "estimates/sub-01/func").mkdir(parents=True)
    betas = np.concatenate([nib.load(path).get_fdata(dtype=np.float32) for path in images], axis=3)
    glmsingle = func / f"TYPED_FITHRF_GLMDENOISE_RR.{layout.split()[0]}"
    for image, events in zip(images, sorted(study.glob("sub-01/func/*events.tsv")), strict=True):
        edit_table(events, lambda t: t.assign(trial_type=["old_item", "new"] * 10)[::-1])
        if layout in ("ours", "no tables"):
            shutil.copy(image, func)
        if layout == "ours":
            shutil.copy(str(image).replace("betaseries.nii.gz", "trials.tsv"), func)
            events.unlink()
        for desc, volumes in (("olditem", slice(18, None, -2)), ("new", slice(19, None, -2))) * (
            layout == "nibetaseries"
        ):
            nib.load(image).slicer[..., volumes].to_filename(func / image.name.replace("lss", desc))
    if layout in ("hdf5", "mat 7.3"):
        with h5py.File(glmsingle, "w") as file:
            file.update({"betasmd": betas} if layout == "hdf5" else {"modelmd": betas.T})
    elif layout == "mat":
        savemat(glmsingle, {"modelmd": betas})
    elif layout == "npy":
        np.save(glmsingle, {"betasmd": betas})
    choices = flags(study, "--estimates-dir", tmp_path / "estimates")
    if layout == "npy":
        assert "--allow-pickle" in app(study, tmp_path / "out", *choices, status=1)
    app(study, tmp_path / "out", *choices, "--allow-pickle")
    pd.testing.assert_frame_equal(scores(tmp_path / "out"), volume_scores, atol=1e-12)
    edit_table(
        sorted(func.glob("*trials.tsv") if layout == "ours" else study.glob("sub-01/func/*events.tsv"))[0],
        lambda t: t[1:],
    )
    printed = app(study, tmp_path / "out", *choices, "--allow-pickle", status=1)
    assert any(f"has {n} maps" in printed and f" {n - 1} " in printed for n in (10, 20, 80))


def smooth_features(rng, n_samples, n_features=4):
    return lfilter([1], [1, -0.8], rng.standard_normal((n_samples, n_features)), axis=0) * 0.6


def test_delays_equal_nilearn_and_plain_shifts(rng):
    starts, times = np.arange(0, 100, 0.5), np.arange(0, 100, 2.0)
    samples = TimedFeatures(starts, starts + 0.5, smooth_features(rng, 200))
    expected = regressors.responses(starts, np.full(200, 0.5), times, "glover") @ samples.values
    assert np.corrcoef(delayed(samples, times, 2, "glover", None).ravel(), expected.ravel())[0, 1] > 0.999
    by_volume = samples.values.reshape(50, 4, -1).mean(axis=1)
    np.testing.assert_allclose(
        delayed(samples, times + 1, 2, "glover", [0, 4])[2:], np.hstack([by_volume[2:], by_volume[:-2]])
    )


@pytest.mark.parametrize(
    ("films", "folds"), [("abcd", "4 folds of whole runs"), ("abac", "3 folds of whole runs, with repeats")]
)
@pytest.mark.parametrize("delay", [(), ("--lags", "4", "6")])
def test_a_film_study_finds_its_regions(app, study, tmp_path, rng, films, folds, delay):
    starts, labels = np.arange(0, 120, 0.5), nib.load(study / ATLAS).get_fdata()
    features, weights = (
        {film: smooth_features(rng, 240) for film in sorted(set(films))},
        rng.normal(0, 8, (4, (labels == 5).sum())),
    )
    pd.concat({film: pd.DataFrame(values, starts) for film, values in features.items()}, names=["clip", "time"]).to_csv(
        tmp_path / "film.csv"
    )
    for film, bold, events in zip(
        films, derived(study, "*bold.nii.gz"), sorted(study.glob("sub-01/func/*.tsv")), strict=True
    ):
        events.write_text(f"onset\tduration\tclip\n4\t120\t{film}\n")
        evoked = (
            regressors.responses(4 + starts, np.full(240, 0.5), 0.96 + 2 * np.arange(64), "glover")
            @ features[film]
            @ weights
        )

        def plant(data, evoked=evoked):
            data[labels == 5] += evoked.T
            return data

        edit_image(bold, plant)
    choices = "--features", tmp_path / "film.csv", "--atlas", study / ATLAS, "--time-series", *ONE, *delay
    app(study, tmp_path / "out", *choices, "--n-permutations", "39")
    found = scores(tmp_path / "out", model="film").set_index("index")
    assert found.index[found["pfwe_pattern_discrimination"] <= 0.05].tolist() == [5]
    settings = sidecar(tmp_path, "out/sub-01/func/*model-film_metrics.json")["Settings"]
    assert settings["folds"].startswith(folds) and settings["permutation_scheme"] == "circular"
    assert len(table(the(tmp_path, f"out/sub-01/func/*run-01_space-{SPACE}_desc-denoised_volumes.tsv"))) == 60


def film_design(films, times, runs, volumes, samples, lags=()):
    labels = (as_labels(values, len(times), "") for values in (films, runs))
    rows = MomentRows.of_volumes(next(labels), times, next(labels), 2.0, "center")
    return FilmDesign(
        film_splitter(rows, volumes, lags, FoldOptions()), samples, "glover", lags, np.empty(0), scale=False
    )


def test_one_film_gets_blocks_with_a_gap_and_holds_its_level(rng):
    n, n_significant = 300, 0
    volumes, starts = np.tile(np.arange(n), 2), np.arange(2.0 * n)
    regions, model = nr.Regions.from_labels(np.arange(200) // 10 + 1), nr.FeatureModel.for_study({})
    for seed in range(20):
        samples = {"film": TimedFeatures(starts, starts + 1, smooth_features(rng, 2 * n))}
        design = film_design(["film"] * 2 * n, 2.0 * volumes, np.repeat([1, 2], n), volumes, samples)
        patterns = np.tile(smooth_features(rng, n, 200), (2, 1)) + smooth_features(rng, 2 * n, 200)
        options = {"scheme": "circular", "metrics": ["pattern_discrimination"]}
        result = nr.permutation_test(patterns, design, model, regions, 19, seed, **options)
        n_significant += (result.scores["p_pattern_discrimination"] <= 0.05).sum()
    splits = [(fold.train, fold.test) for fold in design.folds]
    splits += [(split.train, test) for split in design.splitter.inner_splits for _, test in split.segments]
    assert design.n_rows == n and min(np.abs(train[:, None] - test).min() for train, test in splits) == 16
    assert 8 <= n_significant <= 33


def test_clips_keep_their_gap_in_every_showing(rng):
    clips = np.concatenate([rng.permutation(40) for _ in range(2)]).repeat(20)
    runs, volumes = np.repeat([0, 1], 800), np.tile(np.arange(800), 2)
    samples = {
        clip: TimedFeatures(2 * np.arange(20.0) - 1, 2 * np.arange(20.0) + 1, 100 * clip + np.arange(20.0)[:, None])
        for clip in range(40)
    }
    design = film_design(clips, 2.0 * (volumes % 20), runs, volumes, samples, [0])
    moments = design.rows.row_of_trial.codes
    shown = 100 * clips + volumes % 20
    np.testing.assert_allclose(design.features[moments, 0], shown - shown.mean())
    for _, train, test in design.folds:
        trained, tested = ((1000 * runs + volumes)[np.isin(moments, rows)] for rows in (train, test))
        assert np.abs(trained[:, None] - tested).min() == 16


def test_clips_are_exchanged_whole_for_every_test(rng):
    clips = [f"clip{k}" for k in range(10)]
    features = pd.DataFrame(
        rng.random((400, 3)), pd.MultiIndex.from_product([clips, range(40)], names=["clip", "time"])
    )
    events = pd.DataFrame({"onset": 40 * np.arange(10), "duration": 40, "clip": clips})
    bold, timing = 100 + rng.random((200, 5)), {"repetition_time": 2, "start_time": 0}
    result = nr.analyze_time_series(bold, features, events=events, n_permutations=9, **timing)
    assert result.scheme == "clips" and result.scores[["p_rdm_correlation", "p_alignment"]].notna().all(axis=None)


def test_imported_runs_that_are_empty_or_cover_half_the_brain_are_named(app, study, tmp_path, volume_scores):
    func = tmp_path / "volume/sub-01/func"
    edit_image(
        the(func, "*run-03*betaseries.nii.gz"), lambda betas: np.nan_to_num(betas) * (np.indices(betas.shape)[0] > 5)
    )
    edit_table(the(func, "*run-01*trials.tsv"), lambda t: t.assign(trial_type="practice"))
    printed = app(
        study, tmp_path / "out", *flags(study, "--estimates-dir", tmp_path / "volume", "--select", "trial_type=picture")
    )
    assert "Left out run-01" in printed and "run-03" in printed and "covers only 50%" in printed
    assert scores(tmp_path / "out")["n_voxels"].tolist() == (volume_scores["n_voxels"] * [0, 1, 0, 1, 0, 1]).tolist()
    assert [path.name.split("_")[2] for path in sorted(tmp_path.glob("out/*/func/*run-*metrics.tsv"))] == [
        "run-02",
        "run-03",
        "run-04",
    ]


@pytest.mark.parametrize("lateness", [0.0, 1.0])
def test_censoring_one_showing_of_a_film_changes_no_fold(rng, lateness):
    volumes, runs = np.tile(np.arange(300), 2), np.repeat([1, 2], 300)
    times, starts = 2.0 * volumes + lateness * (runs == 2), np.arange(600.0)
    samples = {"film": TimedFeatures(starts, starts + 1, smooth_features(rng, 600))}

    def design(kept):
        made = film_design(["film"] * kept.sum(), times[kept], runs[kept], volumes[kept], samples)
        assert np.bincount(made.rows.row_of_trial.codes).max() == 2
        return made

    whole, censored = design(runs > 0), design((runs == 2) | (volumes % 35 != 20))
    assert len(set(censored.rows.schedule.runs)) == 1
    for own, expected in zip(censored.folds, whole.folds, strict=True):
        np.testing.assert_array_equal(own.test, expected.test)
        np.testing.assert_array_equal(own.train, expected.train)
