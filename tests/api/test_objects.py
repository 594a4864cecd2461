"""What the functions take in a notebook, and what their results can do."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nilearn.image import get_data
from nilearn.maskers import NiftiLabelsMasker, NiftiMasker
from nilearn.masking import apply_mask
from scipy import stats
from sklearn.utils import Bunch

import nipype_rsa as nr
from nipype_rsa.interfaces import GroupTest
from tests.api.test_one_way_through import files_of
from tests.studies import ATLAS, SEMANTIC

RANK = "pattern_rank_percentile"
NAMES = ["front", "<b>middle</b>", "back"]


class Person:
    """40 stimuli in four runs, on a small volume. The second of three regions encodes the features."""

    labels = np.repeat([0, 1, 2, 3], 16).reshape(4, 4, 4).astype(np.int16)
    affine = np.diag([2.0, 2, 2, 1])
    atlas, mask = nib.Nifti1Image(labels, affine), nib.Nifti1Image((labels > 0).astype(np.uint8), affine)
    features = pd.DataFrame(np.random.default_rng(99).normal(size=(40, 4)), [f"s{k}" for k in range(40)])

    def __init__(self, seed=0):
        rng = np.random.default_rng(seed)
        self.trials = pd.DataFrame({"stimulus": rng.permutation(self.features.index), "run": np.arange(40) // 10})
        volumes = rng.normal(size=(4, 4, 4, 40))
        volumes[2] += rng.normal(size=(4, 4, 4)) @ self.features.loc[self.trials["stimulus"]].to_numpy().T
        self.image = nib.Nifti1Image(volumes.astype(np.float32) * (self.labels > 0)[..., None], self.affine)
        self.array = apply_mask(self.image, self.mask)

    def analyze(self, features=None, **more):
        features = self.features if features is None else features
        return nr.analyze(self.image, self.trials, features, self.atlas, atlas_labels=NAMES, **more)


@pytest.fixture(scope="module")
def people():
    return [Person(seed) for seed in range(6)]


@pytest.fixture(scope="module")
def results(people):
    return [person.analyze(n_permutations=39) for person in people]


def test_it_is_the_low_level_on_centred_runs(people):
    me = people[0]
    centred = me.array - pd.DataFrame(me.array, dtype=float).groupby(me.trials["run"]).transform("mean").to_numpy()
    design = nr.FeatureDesign(me.features, me.trials["run"], me.trials["stimulus"])
    model = nr.FeatureModel(method="ridge", lambda_selection="blocked", lambda_one_se=False, score_on="standardized")
    expected = nr.feature_rsa(centred, design, model, nr.Regions.from_labels(np.repeat([1, 2, 3], 16))).scores
    pd.testing.assert_frame_equal(me.analyze().scores[expected.columns], expected, atol=1e-10)


def test_every_form_of_the_data_gives_the_same(people, tmp_path):
    me, by_column = people[0], np.repeat([1, 2, 3], 16)
    me.image.to_filename(tmp_path / "betas.nii.gz")
    me.trials.to_csv(tmp_path / "trials.csv")
    me.features.to_csv(tmp_path / "features.csv")
    by_run = [me.image.slicer[..., start : start + 10] for start in range(0, 40, 10)]
    tables = [table.drop(columns="run") for _, table in me.trials.groupby("run")]
    masks = [nib.Nifti1Image((me.labels == k).astype(np.uint8), me.affine) for k in (1, 2, 3)]
    expected = me.analyze().scores[RANK].to_numpy()
    for patterns, trials, features, atlas, mask in [
        (me.array, me.trials, me.features, by_column, None),
        (me.array, me.trials, me.features.iloc[::-1], by_column.tolist(), None),
        (pd.DataFrame(me.array), me.trials, me.features, pd.Series(by_column), None),
        (
            me.array,
            me.trials,
            me.features,
            nr.Regions.from_masks({name: by_column == k for k, name in enumerate("abc", 1)}),
            None,
        ),
        (me.array, me.trials, me.features.rename_axis("stimulus").reset_index(), me.atlas, me.mask),
        (np.split(me.array, 4), tables, me.features, by_column, None),
        (by_run, me.trials, me.features, masks, None),
        (by_run, tables, me.features, NiftiLabelsMasker(me.atlas), NiftiMasker(me.mask).fit()),
        (iter(by_run), me.trials, me.features, dict(zip(NAMES, masks, strict=True)), None),
        (me.array.tolist(), me.trials, me.features, by_column, None),
        (nib.four_to_three(me.image), me.trials, me.features, me.atlas, None),
        (str(tmp_path / "betas.nii.gz"), tmp_path / "trials.csv", tmp_path / "features.csv", me.atlas, None),
    ]:
        np.testing.assert_allclose(nr.analyze(patterns, trials, features, atlas, mask=mask).scores[RANK], expected)


def test_regions_take_their_names_from_nilearn_objects(people):
    me, table = people[0], pd.DataFrame({"index": [3, 0, 1, 2], "name": [NAMES[2], "Background", *NAMES[:2]]})
    for atlas in (
        Bunch(maps=me.atlas, labels=["Background", *NAMES]),
        Bunch(maps=me.atlas, lut=table),
        NiftiLabelsMasker(me.atlas, labels=["Background", *NAMES]),
        NiftiLabelsMasker(me.atlas, lut=table),
        NiftiLabelsMasker(nib.Nifti1Image(10 * me.labels, me.affine), labels=["Background", *NAMES]),
    ):
        assert nr.analyze(me.image, me.trials, me.features, atlas).scores["name"].tolist() == NAMES


def test_regions_are_found_by_name_and_painted(people):
    result = people[0].analyze(save_predictions=True)
    assert result[NAMES[1]][RANK] == result[2][RANK] > 0.85
    np.testing.assert_array_equal(result.predictions["back"].predicted, result.predictions[3].predicted)
    expected = np.append(np.nan, result.scores["mse"])[Person.labels]
    np.testing.assert_allclose(result.to_img("mse").get_fdata(), expected, rtol=1e-6)
    with pytest.raises(KeyError, match="the regions are front"):
        result["side"]
    page = result._repr_html_()
    assert "&lt;b&gt;middle" in page and "<b>" not in page and "3 regions" in repr(result)
    assert result.plot()._repr_png_().startswith(b"\x89PNG") and result.plot_brain()._repr_png_()


def test_a_searchlight_is_painted_at_its_centres(people):
    me = people[0]
    result = nr.analyze(me.array, me.trials, me.features, searchlight=2.1, mask=me.mask)
    spheres = nr.analyze(me.array, me.trials, me.features, nr.Regions.searchlight(me.mask, 2.1))
    np.testing.assert_allclose(apply_mask(result.to_img(RANK), me.mask), spheres.scores[RANK], rtol=1e-6)
    assert np.isnan(result.to_img().get_fdata()[0]).all() and result.folds is None


@pytest.mark.parametrize("choice", [{"atlas": Person.atlas, "save_predictions": True}, {"searchlight": 2.1}])
def test_a_result_is_saved_and_loaded_whole(people, tmp_path, choice):
    me = people[0]
    result = nr.analyze(me.image, me.trials, me.features, n_permutations=9, **choice)
    result.save(tmp_path / "a")
    nr.load_result(tmp_path / "a").save(tmp_path / "b")
    loaded = nr.load_result(tmp_path / "b")
    pd.testing.assert_frame_equal(loaded.scores, result.scores, check_dtype=False)
    np.testing.assert_array_equal(loaded.null[RANK], result.null[RANK])
    np.testing.assert_array_equal(loaded.to_img().get_fdata(), result.to_img().get_fdata())
    assert loaded.settings == result.settings and loaded.warnings == result.warnings
    if "atlas" in choice:
        np.testing.assert_array_equal(loaded.predictions[2].predicted, result.predictions[2].predicted)
        assert len(loaded.folds) == 12


def test_saving_again_loses_nothing_and_mixes_nothing(people, results, tmp_path):
    (tmp_path / "notes_metrics.tsv").write_text("mine")
    first = results[0].save(tmp_path)
    with pytest.warns(nr.AnalysisWarning, match="superseded"):
        people[1].analyze(cv="stimulus", alignment_draws=0).save(tmp_path)
    assert nr.load_result(tmp_path).null is None and not list(tmp_path.glob("run*"))
    assert {path.name for path in tmp_path.glob("logs/superseded/*/*")} == {path.name for path in first}
    assert (tmp_path / "notes_metrics.tsv").read_text() == "mine"


def test_a_group_in_memory_is_the_group_on_disk(people, tmp_path):
    # Everyone shares free draws, whatever their order, so the pooled ones are tested as they are.
    results = [person.analyze(n_permutations=39, permutation_scheme="free") for person in people]
    group = nr.group_test(results)
    scores = np.array([result.scores[RANK] for result in results])
    draws = np.mean([result.null[RANK] for result in results], axis=0)
    np.testing.assert_allclose(group.scores[RANK], scores.mean(axis=0))
    over_participants = nr.group_test(results, group_test="participants").scores[f"ci_low_{RANK}"]
    np.testing.assert_allclose(over_participants, stats.ttest_1samp(scores, 0).confidence_interval().low)
    assert (group.scores[f"ci_low_{RANK}"] <= over_participants).all()
    n_as_good = (draws >= scores.mean(axis=0)[:, None] - 1e-12).sum(axis=1)
    np.testing.assert_allclose(group.scores[f"p_stimuli_{RANK}"], (1 + n_as_good) / 40)
    assert (group.scores[f"pfwe_{RANK}"] <= 0.05).tolist() == [False, True, False]
    assert group.to_img(f"pfwe_{RANK}").get_fdata()[2, 0, 0] == pytest.approx(group[NAMES[1]][f"pfwe_{RANK}"])
    files = [result.save(tmp_path / str(k)) for k, result in enumerate(results)]
    mixed = nr.group_test([results[0], nr.load_result(tmp_path / "1"), *(tmp_path / str(k) for k in range(2, 6))])
    by_node = GroupTest(participants=files).run(cwd=tmp_path).outputs.scores
    group.save(tmp_path / "group")
    for other in (mixed, nr.load_result(by_node), nr.load_result(tmp_path / "group")):
        pd.testing.assert_frame_equal(other.scores, group.scores, check_dtype=False)
        np.testing.assert_array_equal(other.to_img().get_fdata(), group.to_img().get_fdata())


def test_feature_sets_by_name_and_their_difference(people):
    sets = {"real": Person.features, "scrambled": Person.features.set_axis(Person.features.index[::-1])}
    both = [person.analyze(sets) for person in people]
    real, scrambled = ([own[name] for own in both] for name in sets)
    group = nr.group_test(real, scrambled, group_test="participants")
    differences = np.array([a.scores[RANK] - b.scores[RANK] for a, b in zip(real, scrambled, strict=True)])
    np.testing.assert_allclose(group.scores[RANK], differences.mean(axis=0))
    assert group[2][f"p_{RANK}"] == 2 / 64 and "real predicts better in 1 of 3" in repr(group)
    other_regions = nr.analyze(people[1].image, people[1].trials, sets, np.tile([1, 2, 3], 16), atlas_labels=NAMES)
    for arguments, cause in [
        ((real, scrambled[::-1]), "the same participants"),
        (([real[0], scrambled[1]],), "of another analysis"),
        (([real[0], real[0]],), r"given twice: results\[0\], results\[1\]"),
        (([real[0], people[1].analyze({"real": sets["real"]}, method="pca")["real"]],), "method is ridge"),
        ((real[:2], [scrambled[0], other_regions["scrambled"]]), "differ in their regions"),
        ((both,), "choose one of real, scrambled"),
        (([group, group],), "result of a group"),
    ]:
        with pytest.raises(nr.InputError, match=cause):
            nr.group_test(*arguments)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"n_permutation": 9}, "did you mean n_permutations"),
        ({"searchlight": 6}, "give mask"),
        ({"searchlight": True}, "radius in mm"),
        ({"atlas": np.ones(5, int)}, "an integer for each of 48 columns"),
        ({"trials": Person().trials[:-1]}, "40 maps, but there are 39 trials"),
        ({"trials": Person().trials[["stimulus"]]}, "needs a column run"),
        ({"features": Person.features[1:]}, "s0"),
        ({"features": Person.features.to_numpy()}, "DataFrame"),
        ({"select": "run=7"}, "7"),
        ({"select": Person().trials["run"] > 1}, "select must be text"),
        ({"n_jobs": None}, "n_jobs"),
        ({"atlas": NiftiMasker()}, "it is NiftiMasker"),
        ({"atlas": NiftiLabelsMasker(Person.atlas, smoothing_fwhm=4)}, "smooth_img"),
        ({"atlas": np.repeat([1, 2, 3], 16), "atlas_labels": set(NAMES)}, "no order"),
        ({"patterns": Person().array.T, "atlas": np.ones(48, int)}, "48 maps, but there are 40 trials"),
        ({"patterns": np.where(np.arange(40)[:, None] == 7, np.nan, Person().array)}, "are NaN: 7"),
        ({"patterns": np.split(Person().array, 4), "trials": Person().trials.sort_values("stimulus")}, "jump between"),
        ({"patterns": pd.DataFrame(Person().array, Person().trials["stimulus"]).sort_index()}, "another order"),
        ({"patterns": pd.DataFrame(Person().array), "trials": Person().trials[::-1]}, "another order"),
    ],
)
def test_bad_arguments_are_named(people, change, cause):
    me = people[0]
    with pytest.raises(nr.InputError, match=cause):
        nr.analyze(**{"patterns": me.array, "trials": me.trials, "features": me.features} | change)


def test_runs_in_memory_give_the_estimates_of_their_files(example):
    files = files_of(example, "01")
    images, trials = nr.estimate_trials(**files)
    assert trials["duration"].dtype.kind in "fi" and trials["run"].unique().tolist() == [1, 2, 3, 4]
    tables = {name: [pd.read_csv(path, sep="\t") for path in files[name]] for name in ("events", "confounds_file")}
    mask = nib.load(files["mask"][0])
    arrays = [apply_mask(path, mask) for path in files["bold"]]
    with pytest.warns(nr.AnalysisWarning, match="Give start_time"):
        nr.estimate_trials(arrays, **tables, repetition_time=2)
    patterns, same_trials = nr.estimate_trials(arrays, **tables, repetition_time=2, start_time=0.96, n_jobs=2)
    pd.testing.assert_frame_equal(same_trials, trials)
    np.testing.assert_allclose(np.vstack(patterns), np.vstack([apply_mask(image, mask) for image in images]), atol=1e-4)
    result = nr.analyze(patterns, trials, example / SEMANTIC, example / ATLAS, mask=mask)
    assert result["left_temporal"][RANK] > 0.9


def test_a_group_refuses_different_trial_models_and_a_resorted_table_is_noticed(example):
    def analyzed(subject, **options):
        return nr.analyze(*nr.estimate_trials(**files_of(example, subject), **options), example / SEMANTIC)

    with pytest.raises(nr.InputError, match=r"trial_model is lss for results\[0\] but lsa"):
        nr.group_test([analyzed("01"), analyzed("02", trial_model="lsa")])
    patterns, trials = nr.estimate_trials(**files_of(example, "01"))
    with pytest.warns(nr.AnalysisWarning, match="reordered too"):
        nr.analyze(patterns, trials.sort_values(["run", "stimulus"]), example / SEMANTIC)


def test_a_group_matches_masks_by_name_and_paints_every_region(people):
    masks = {name: nib.Nifti1Image(np.uint8(Person.labels == k), Person.affine) for k, name in enumerate(NAMES, 1)}
    owned = [["back", "front"], NAMES, NAMES[::-1]]
    results = [
        nr.analyze(me.image, me.trials, me.features, {name: masks[name] for name in names})
        for me, names in zip(people, owned, strict=False)
    ]
    group = nr.group_test(results, group_test="participants")
    means = [np.mean([result[name][RANK] for result in results if name in result]) for name in NAMES]
    np.testing.assert_allclose(group.to_img(RANK).get_fdata(), np.append(np.nan, means)[Person.labels], rtol=1e-6)
    assert group.scores.index.is_unique
    listed = [nr.analyze(me.image, me.trials, me.features, [*masks.values()][k:]) for k, me in enumerate(people[:2])]
    with pytest.raises(nr.InputError, match="dict by name"):
        nr.group_test(listed)


def test_masks_count_as_nilearn_sees_them(people, tmp_path):
    me, half = people[0], (Person.labels > 0) & (np.indices((4, 4, 4))[1] < 2)
    me.mask.to_filename(tmp_path / "mask.nii.gz")
    edited = nib.load(tmp_path / "mask.nii.gz")
    get_data(edited)[~half] = 0
    masker = NiftiLabelsMasker(me.atlas, mask_img=nib.Nifti1Image(np.uint8(half), me.affine))
    for choice in ({"atlas": me.atlas, "mask": edited}, {"atlas": masker}):
        assert nr.analyze(me.image, me.trials, me.features, **choice).scores["n_voxels"].tolist() == [8, 8, 8]
    regions = nr.Regions.from_labels(np.repeat([1, 2, 3], 16))
    result = nr.analyze(me.array, me.trials, me.features.reset_index(names="word"), regions, atlas_labels=NAMES)
    assert result.scores["name"].tolist() == NAMES and not any("not features" in note for note in result.warnings)


def test_pereira_to_a_group_table(real_data):
    data, model = (np.load(real_data / "pereira2018" / name) for name in ("patterns.npz", "minilm.npz"))
    features = pd.DataFrame(model["features"], model["ids"])
    trials = pd.DataFrame({"stimulus": data["stimuli"], "run": 1})
    results = [nr.analyze(patterns, trials, features) for patterns in data["patterns"]]
    brain = nr.group_test(results, group_test="participants")["brain"]
    assert brain["n"] == 9 and brain[f"p_{RANK}"] == 2**-9
