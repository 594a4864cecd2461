"""The nodes, on plain files, against the Python functions."""

from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nipype import Node, Workflow

import nipype_rsa as nr
from nipype_rsa.core.options.metrics import METRICS
from nipype_rsa.interfaces import BuildRDM, CompareRDM, FitFeatureRSA, GatherPatterns, PermutationTest
from nipype_rsa.io.patterns import store
from nipype_rsa.workflows import init_analysis_wf
from tests.interfaces.plain import AFFINE, IDS, LABELS, RIDGE, SHAPE, files
from tests.studies import edit_image, table


def centred(x, runs):
    return x - pd.DataFrame(x).groupby(runs).transform("mean").to_numpy()


@pytest.mark.parametrize(
    "options",
    [{}, {"method": "pls", "ncomp_selection": "loo", "score_on": "raw"}, {"method": "glmnet", "lambdas": 0.1}],
)
def test_fit_equals_python(data, options, monkeypatch):
    x, features, runs = data
    monkeypatch.setattr(store, "GROUP_BYTES", 1000)
    kept = {"return_predictions": True, "return_rdm_vectors": True}
    outputs = FitFeatureRSA(**files(atlas="labels.nii.gz", features="features.tsv"), **options, **kept).run().outputs
    model = nr.FeatureModel.for_study(options | kept)
    expected = nr.feature_rsa(centred(x, runs), nr.FeatureDesign(features, runs), model, nr.Regions.from_labels(LABELS))
    np.testing.assert_allclose(table(outputs.scores)[list(METRICS)], expected.scores[list(METRICS)], atol=1e-9)
    np.testing.assert_allclose(table(outputs.folds).iloc[:, 3:], expected.folds.iloc[:, 2:], atol=1e-9)
    for found, wanted in zip(nr.load_predictions(outputs.predictions)[17], expected.predictions[17], strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-9)
    np.testing.assert_allclose(
        nr.load_rdm_vectors(outputs.rdm_vectors).predicted, expected.rdm_vectors.predicted, atol=1e-9
    )


def test_similarity_equals_its_features_centred(data):
    by_similarity = table(FitFeatureRSA(**files(similarity="similarity.tsv")).run().outputs.scores)
    by_features = table(
        FitFeatureRSA(**files(features="features.tsv", feature_standardize="center")).run().outputs.scores
    )
    pd.testing.assert_frame_equal(by_similarity, by_features, atol=1e-8)


@pytest.mark.parametrize("regions", [{"atlas": "labels.nii.gz"}, {"searchlight_radius": 2.5}])
@pytest.mark.parametrize("kind", ["feature", "standard", "vector"])
def test_shares_join_to_the_whole_which_equals_python(data, regions, kind, tmp_path):
    x, features, runs = data
    inputs = {name: Path(value).absolute() if name == "atlas" else value for name, value in regions.items()}
    mask = nib.Nifti1Image(np.ones(SHAPE), AFFINE)
    sets = nr.Regions.from_labels(LABELS) if "atlas" in regions else nr.Regions.searchlight(mask, 2.5)
    if kind == "feature":
        interface, column = (
            PermutationTest(features=tmp_path / "features.tsv", n_permutations=9, **inputs),
            "pattern_discrimination",
        )
        expected = nr.permutation_test(centred(x, runs), nr.FeatureDesign(features, runs, IDS), RIDGE, sets, 9)
    else:
        interface, column = (
            CompareRDM(model_rdms={"m": tmp_path / "model.tsv"}, vector=kind == "vector", n_permutations=9, **inputs),
            "m",
        )
        function = nr.vector_rsa if kind == "vector" else nr.standard_rsa
        expected = function(x, IDS, {"m": nr.model_rdm(features)}, sets, blocks=runs, n_permutations=9)
    parts = [(share, 2, *draws) for share in range(2) for draws in ((0, 4), (4, 9))]
    workflow = Workflow("test", base_dir=tmp_path)
    workflow.connect(
        Node(GatherPatterns(**files()), "gather"),
        "patterns",
        init_analysis_wf(interface, parts=parts),
        "inputnode.patterns",
    )
    outputs = next(node for node in workflow.run().nodes if node.name == "join").result.outputs
    np.testing.assert_allclose(nr.load_null(outputs.null)[column], expected.null[column], atol=1e-9)
    for prefix, statistic in (("", "effect"), ("z_", "z"), ("p_", "p"), ("pfwe_", "pfwe")):
        if "atlas" in regions:
            found = table(outputs.scores)[prefix + column]
        else:
            (path,) = (
                path
                for path in outputs.maps
                if f"_stat-{statistic}_" in path and ("discrim" in path or kind != "feature")
            )
            found = nib.load(path).get_fdata().ravel()
        np.testing.assert_allclose(found, expected.scores[prefix + column], rtol=1e-6)


def test_rdms_and_their_comparison(data):
    x, features, runs = data
    built = BuildRDM(**files(atlas="labels.nii.gz", per_run=True)).run().outputs
    regions = nr.Regions.from_labels(LABELS)
    found, expected = (
        nr.load_rdms(built.rdm_file),
        nr.compute_rdms(x, IDS, regions, blocks=runs, exclude_same_block=True),
    )
    np.testing.assert_allclose(found.vectors, expected.vectors, atol=1e-12)
    assert (found.conditions.tolist(), found.regions.tolist(), found.metric) == (sorted(IDS), [3, 17], "correlation")
    one_run = nr.compute_rdms(x[runs == 2], IDS[runs == 2], regions)
    np.testing.assert_allclose(nr.load_rdms(built.run_rdm_files[2]).vectors, one_run.vectors, atol=1e-12)
    compared = CompareRDM(rdm_file=built.rdm_file, model_rdms={"m": "model.tsv"}, n_permutations=19).run().outputs
    expected = nr.standard_rsa(x, IDS, {"m": nr.model_rdm(features)}, regions, blocks=runs, n_permutations=19).scores
    np.testing.assert_allclose(table(compared.scores)[["n_voxels", "m", "z_m"]], expected[["n_voxels", "m", "z_m"]])
    with pytest.raises(nr.InputError, match="not nipype_rsa Predictions"):
        nr.load_predictions(built.rdm_file)


def test_reliability_when_stimuli_repeat(data):
    x, _, runs = data
    pd.DataFrame({"stimulus": np.tile(IDS[:12], 4), "run": runs}).to_csv("trials.csv", index=False)
    found = table(FitFeatureRSA(**files(features="features.tsv"), score_on="centered").run().outputs.scores)
    by_run = centred(x, runs).reshape(4, 12, -1)
    halves = zip(by_run[::2].mean(axis=0), by_run[1::2].mean(axis=0), strict=True)
    assert found["reliability"].item() == pytest.approx(np.mean([np.corrcoef(a, b)[0, 1] for a, b in halves]))


def test_voxels_that_a_run_filled_with_zeros_are_dropped(data):
    for path in files()["patterns"][12:24]:
        edit_image(path, lambda beta: beta * (np.arange(36) >= 5).reshape(SHAPE).astype(np.float32))
    found = table(FitFeatureRSA(**files(features="features.tsv", atlas="labels.nii.gz")).run().outputs.scores)
    assert found["n_dropped_voxels"].tolist() == [5, 0]


def test_counts_that_disagree(data):
    with pytest.raises(nr.InputError, match="47 maps, but there are 48 trials"):
        FitFeatureRSA(**files(features="features.tsv") | {"patterns": files()["patterns"][1:]}).run()


def test_the_hash_misses_no_change(data, monkeypatch):
    def current(**options):
        return FitFeatureRSA(**files(atlas="labels.nii.gz", features="features.tsv"), **options).inputs.get_hashval()[1]

    hashes = [current(), current(lambdas=1e-12), current(lambdas=2e-12)]
    assert current(num_threads=2) == hashes[0]
    Path("labels.tsv").write_text("index\tname\n3\tV1\n")
    hashes.append(current())
    monkeypatch.setattr("nipype_rsa.interfaces.inputs.__version__", "99")
    assert len({*hashes, current()}) == 5


@pytest.mark.parametrize(
    "parts",
    [
        [(0, 1, 0, 4)],
        [(0, 1, 0, 4), (0, 1, 5, 9)],
        [(0, 2, 0, 9)],
        [(0, 2, 0, 9), (0, 2, 0, 9)],
        [(0, 1, 0, 4), (0, 1, 3, 8)],
    ],
)
def test_shares_that_miss_or_repeat_a_draw_are_refused(data, parts, tmp_path):
    inputs = files(features=tmp_path / "features.tsv", atlas=tmp_path / "labels.nii.gz", n_permutations=9)
    shares = [
        Node(PermutationTest(**inputs, part=part), f"part{number}", base_dir=tmp_path).run().outputs.part_file
        for number, part in enumerate(parts)
    ]
    with pytest.raises(nr.InputError, match="every region and draw once"):
        PermutationTest(**inputs, part_files=shares).run()


def test_shares_are_checked_before_the_work_and_against_their_analysis(data):
    inputs = files(features="features.tsv", n_permutations=9)
    with pytest.raises(nr.InputError, match="every region and draw once"):
        init_analysis_wf(PermutationTest(**inputs), parts=[(0, 1, 0, 4)])
    with pytest.raises(nr.InputError, match="by draws and not by regions"):
        init_analysis_wf(PermutationTest(**inputs, return_predictions=True), parts=[(0, 2, 0, 9), (1, 2, 0, 9)])
    share = PermutationTest(**inputs, part=(0, 1, 0, 9), random_seed=1).run().outputs.part_file
    with pytest.raises(nr.InputError, match="other data or settings"):
        PermutationTest(**inputs, part_files=[share]).run()


def test_gathered_patterns_ignore_no_input(data):
    nib.Nifti1Image((np.arange(36) % 3 > 0).reshape(SHAPE).astype(np.uint8), AFFINE).to_filename("mask.nii")
    inputs = {"features": "features.tsv", "atlas": "labels.nii.gz", "mask": "mask.nii"}
    expected = table(FitFeatureRSA(**files(**inputs)).run().outputs.scores)
    gathered = GatherPatterns(**files()).run().outputs.patterns
    found = table(FitFeatureRSA(patterns=gathered, **inputs).run().outputs.scores)
    pd.testing.assert_frame_equal(found, expected)
    assert found["n_voxels"].tolist() == [10, 10]
    pd.read_csv("trials.csv")[::-1].to_csv("other.csv", index=False)
    for more, cause in (
        ({"trials": "other.csv"}, "hold their own trials"),
        ({"patterns": [gathered, gathered]}, "the only one"),
        ({"lags": [4.0]}, "without repetition_time"),
    ):
        with pytest.raises(nr.InputError, match=cause):
            FitFeatureRSA(**{"patterns": gathered} | inputs | more).run()


def test_stimulus_folds_that_would_leak_hold_out_neighbours_together(data):
    _, features, runs = data
    halves = np.arange(48) % 24
    pd.DataFrame({"stimulus": IDS[halves], "run": runs}).to_csv("trials.csv", index=False)
    features.iloc[:12] += 5
    features.to_csv("features.tsv", sep="\t")
    result = nr.load_result(FitFeatureRSA(**files(features="features.tsv")).run().outputs.scores)
    assert "4 stimulus folds of 24 stimuli in stretches" in result.settings["folds"]
