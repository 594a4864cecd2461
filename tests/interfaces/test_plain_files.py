"""What SPM and FSL users really give the nodes, and the way from those to a group result and its figures."""

import contextlib
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nipype import IdentityInterface, JoinNode, Node, Workflow
from scipy.spatial.distance import squareform

import nipype_rsa as nr
from nipype_rsa import reports
from nipype_rsa.cli.main import main
from nipype_rsa.core.options.metrics import MAIN_METRICS
from nipype_rsa.interfaces import (
    BuildRDM,
    CompareRDM,
    EstimateTrials,
    FitFeatureRSA,
    GatherPatterns,
    GroupTest,
    PermutationTest,
)
from tests.interfaces.plain import AFFINE, LABELS, RIDGE, SHAPE, files
from tests.studies import ATLAS, SEMANTIC, derived, flags, table, the

RANK = "pattern_rank_percentile"


def fit(**changes):
    return table(FitFeatureRSA(**files(features="features.tsv", atlas="labels.nii.gz") | changes).run().outputs.scores)


def edit_trials(change):
    change(pd.read_csv("trials.csv")).to_csv("trials.csv", index=False, na_rep="n/a")


@pytest.fixture
def expected(data):
    return fit()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda t: t.rename(columns={"run": "session"}), "needs a column run.*in SPM"),
        (lambda t: t.rename(columns={"run": "block"}).assign(onset=np.arange(48)), "If its block is the scanner run"),
        (lambda t: t.assign(session=[None, *t["run"][1:] // 2]), "1 trial has no run, or no session"),
        (lambda t: t.assign(stimulus=t["stimulus"].where(t["run"] != 2)), "no row of run 2 has a stimulus"),
        (lambda t: t.drop(columns="run"), "needs a column run.*With one run"),
        (lambda t: t.drop(columns="run").assign(onset=np.arange(48) % 12), "needs a column run"),
        (lambda t: t.assign(image="beta_0000.nii"), "line 3 names 'beta_0000.nii', whose maps earlier rows have taken"),
        (lambda t: t.assign(image="beta_9.nii"), "matches 0 of the patterns"),
    ],
)
@pytest.mark.usefixtures("data")
def test_ambiguous_trial_tables_are_refused(change, cause):
    edit_trials(change)
    with pytest.raises(nr.InputError, match=f"trials.csv: .*{cause}"):
        fit()


def test_run_numbers_may_start_again_in_each_session(expected):
    edit_trials(lambda t: t.assign(session=t["run"] // 2, run=t["run"] % 2))
    pd.testing.assert_frame_equal(fit(), expected)


def test_a_list_of_images_and_a_table_for_each_run(expected):
    for run, own in pd.read_csv("trials.csv").groupby("run"):
        own.drop(columns="run").to_csv(f"run{run}.csv", index=False)
    nested = [list(own) for own in np.split(np.array(files()["patterns"]), 4)]
    tables = sorted(Path().glob("run?.csv"))
    tables[1].write_text(tables[1].read_text().replace("stimulus", "Stimulus"))
    pd.testing.assert_frame_equal(fit(patterns=nested, trials=tables), expected)
    with pytest.raises(nr.InputError, match=r"run0\.csv: it has 12 rows, but its run has 13 maps"):
        fit(patterns=[nested[0] + nested[1][:1], nested[1][1:], *nested[2:]], trials=tables)
    # One model for each run, so that the images' names repeat.
    for run, path in enumerate(tables):
        Path(f"model{run}").mkdir()
        nested[run] = [shutil.copy(beta, f"model{run}/pe{k}.nii") for k, beta in enumerate(nested[run])][::-1]
        pd.read_csv(path).assign(image=[f"pe{k}" for k in range(12)]).to_csv(path, index=False)
    pd.testing.assert_frame_equal(fit(patterns=nested, trials=tables), expected)


def test_an_image_for_each_run_and_one_table(expected):
    edit_trials(lambda t: t.assign(run=t["run"].map({0: 1, 1: 2, 2: 3, 3: 10})))
    images = [f"run-{run}_betas.nii" for run in (1, 2, 3, 10)]
    for name, own in zip(images, np.split(np.array(files()["patterns"]), 4), strict=True):
        nib.concat_images(list(own)).to_filename(name)
    pd.testing.assert_frame_equal(fit(patterns=images), expected)
    for patterns, cause in ((sorted(images), "may not be in the order"), (images[::-1], "run 1 is paired with run-10")):
        with pytest.raises(nr.InputError, match=cause):
            fit(patterns=patterns)
    edit_trials(lambda t: t.assign(image=np.repeat(images, 12)))
    pd.testing.assert_frame_equal(fit(patterns=sorted(images)), expected)


@pytest.mark.usefixtures("data")
def test_tables_that_share_runs_are_refused():
    for half in (0, 1):
        pd.read_csv("trials.csv")[half::2].to_csv(f"half{half}.csv", index=False)
    with pytest.raises(nr.InputError, match="several tables have the run"):
        fit(trials=["half0.csv", "half1.csv"])


def test_the_column_that_the_features_name_says_which_rows_are_trials(expected):
    edit_trials(lambda t: t.assign(word=t["stimulus"], stimulus=["a.png", None] * 24))
    pd.read_csv("features.tsv", sep="\t", index_col=0).rename_axis("word").to_csv("features.tsv", sep="\t")
    pd.testing.assert_frame_equal(fit(), expected)


def test_images_out_of_order_are_refused_unless_the_table_names_them(expected, rng):
    betas = files()["patterns"]
    as_fsl = [Path(shutil.copy(path, f"pe{number}.nii")) for number, path in enumerate(betas, 1)]
    for patterns in (sorted(as_fsl), list(rng.permutation(betas))):
        with pytest.raises(nr.InputError, match="may not be in the order of the trials"):
            fit(patterns=patterns)
    with pytest.raises(nr.InputError, match="in patterns twice"):
        fit(patterns=betas[:24] * 2)
    edit_trials(lambda t: t.assign(image=[path.name for path in as_fsl]))
    pd.testing.assert_frame_equal(fit(patterns=[*sorted(as_fsl), *betas[:3]]), expected)


def test_nuisance_betas_are_left_out_by_rows_with_no_stimulus(expected):
    for name in ("beta_0011a.nii", "beta_0048.nii"):
        nib.Nifti1Image(np.full(SHAPE, 900, np.float32), AFFINE).to_filename(name)
    with pytest.raises(nr.InputError, match=r"50 maps, but there are 48 trials.*n/a as its stimulus"):
        fit()
    edit_trials(lambda t: t.reindex([*range(12), -1, *range(12, 49)]))
    pd.testing.assert_frame_equal(fit(), expected)
    assert "Left out 2 maps with no stimulus." in nr.load_result("metrics.tsv").warnings
    gathered = GatherPatterns(**files()).run().outputs.patterns
    pd.testing.assert_frame_equal(fit(patterns=gathered), expected)
    rdms = BuildRDM(patterns=gathered, per_run=True).run().outputs.run_rdm_files
    assert [len(nr.load_rdms(path).conditions) for path in rdms] == [12] * 4


@pytest.mark.usefixtures("data")
def test_what_is_missing_or_has_no_effect_is_named():
    with pytest.raises(nr.InputError, match="features is needed"):
        FitFeatureRSA(**files()).run()
    with pytest.raises(nr.InputError, match="model_rdms or features is needed"):
        CompareRDM(**files()).run()
    rdm_file = BuildRDM(**files()).run().outputs.rdm_file
    with pytest.raises(nr.InputError, match="give rdm_metric to BuildRDM"):
        CompareRDM(rdm_file=rdm_file, model_rdms={"m": "model.tsv"}, rdm_metric="euclidean").run()
    pd.read_csv("features.tsv", sep="\t", index_col=0).T.to_csv("features.tsv", sep="\t")
    with pytest.raises(nr.InputError, match="transpose it"):
        fit()


def test_files_of_different_runs_are_not_paired(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bold, events = derived(example, "*bold.nii.gz"), sorted(example.glob("sub-01/func/*events.tsv"))
    with pytest.raises(nr.InputError, match=r"events\.tsv: it is of run-2, but is paired with .*run-01"):
        EstimateTrials(bold=bold[0], events=events[1]).run()
    with pytest.raises(nr.InputError, match="it is of run-4, but is paired"):
        BuildRDM(patterns=bold, trials=events[::-1]).run()
    trials = table(EstimateTrials(bold=bold[0], events=events[0]).run().outputs.trials)
    assert trials["stimulus"].str.startswith("item").all()


@pytest.fixture(scope="module")
def by_command(example, tmp_path_factory):
    out, more = tmp_path_factory.mktemp("command"), ("--n-permutations", "9", "--searchlight", "4.1")
    with pytest.MonkeyPatch.context() as patch:
        for page in ("participant_report", "group_report"):
            patch.setattr(f"nipype_rsa.reports.pages.{page}", lambda *_: "")
        visual = "--features", example / "code/features/visual.tsv"
        assert main([example, out, "participant", "--plugin", "Linear", *flags(example, *visual, *more)]) == 0
        assert main([example, out, "group", "--plugin", "Linear"]) == 0
    return out


@pytest.mark.parametrize("searchlight", [False, True])
def test_a_plain_workflow_gives_the_commands_group_result(example, by_command, tmp_path, monkeypatch, searchlight):
    monkeypatch.chdir(example)
    funcs = sorted(by_command.glob("sub-*/func"))
    source = Node(IdentityInterface(["patterns", "trials"]), "source", synchronize=True)
    source.iterables = [
        (name, [sorted(map(str, func.glob(pattern))) for func in funcs])
        for name, pattern in (("patterns", "*betaseries.nii.gz"), ("trials", "*_trials.tsv"))
    ]
    # Relative paths, as people write them.
    regions = {"searchlight_radius": 4.1} if searchlight else {"atlas": ATLAS}
    test = Node(PermutationTest(features=SEMANTIC, n_permutations=9, **regions), "test")
    group = JoinNode(GroupTest(), "group", joinsource="source", joinfield="participants")
    workflow = Workflow("plain", base_dir=tmp_path)
    workflow.config["execution"]["parameterize_dirs"] = False
    workflow.connect([(source, test, [("patterns", "patterns"), ("trials", "trials")])])
    workflow.connect(test, "out_files", group, "participants")
    outputs = next(node for node in workflow.run().nodes if node.name == "group").result.outputs
    ending = "MNI*cAsym_model-semantic_meas-mse_stat-effect*.gz" if searchlight else "model-semantic_metrics.tsv"
    found = nr.load_result(outputs.maps[0] if searchlight else outputs.scores).scores
    pd.testing.assert_frame_equal(found, nr.load_result(the(by_command, f"group/*{ending}")).scores)
    assert f"pfwe_{RANK}" in found


def test_a_group_checks_whose_files_it_is_given(by_command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def of(subject, model="semantic"):
        return sorted(by_command.glob(f"sub-{subject}/func/*atlas-lobes_model-{model}*"))

    found = table(GroupTest(participants=[of("01"), of("02"), of("03")]).run().outputs.scores)
    pd.testing.assert_frame_equal(found, table(the(by_command, "group/*lobes_model-semantic_metrics.tsv")))
    for inputs, cause in (
        ({"participants": [of("01"), of("01")]}, "given twice: sub-01"),
        ({"participants": [of("01"), of("02", "visual")]}, "sub-02 are of another analysis"),
        ({"participants": [of("01", ""), of("02", "")]}, "hold several"),
        ({"participants": [of("01")]}, "two or more"),
        ({"participants": [of("01"), of("02")], "baseline": [of("02", "visual"), of("01", "visual")]}, "same order"),
    ):
        with pytest.raises(nr.InputError, match=cause):
            GroupTest(**inputs).run()


def test_a_loaded_result_equals_the_one_in_python_and_can_be_drawn(data):
    x, features, runs = data
    inputs = files(features="features.tsv", atlas="labels.nii.gz", run_normalization="none", n_permutations=9)
    path = PermutationTest(**inputs, alignment_draws=0).run().outputs.scores
    design, regions = nr.FeatureDesign(features, runs, features.index), nr.Regions.from_labels(LABELS)
    found, expected = nr.load_result(path), nr.permutation_test(x, design, RIDGE, regions, 9, metrics=MAIN_METRICS)
    pd.testing.assert_frame_equal(found.scores.drop(columns="name"), expected.scores, check_dtype=False)
    np.testing.assert_allclose(found.null[RANK], expected.null[RANK])
    np.testing.assert_allclose(found.folds["lambda"], expected.folds["lambda"])
    assert found.warnings == expected.warnings and found.scheme == expected.scheme
    assert reports.plot_null(path).axes[0].lines[0].get_xdata()[0] == pytest.approx(expected.scores[RANK].max())
    assert reports.plot_scores(path).axes and reports.plot_tuning(path).axes
    with pytest.raises(nr.InputError, match="not a table or map of a whole analysis"):
        nr.load_result("run1_metrics.tsv")


@pytest.mark.parametrize("method", ["ridge", "pls", "pca", "glmnet"])
@pytest.mark.usefixtures("data")
def test_the_best_regions_rdms_are_those_of_its_predictions(method):
    inputs = files(features="features.tsv", atlas="labels.nii.gz", method=method, return_rdm_vectors=True)
    outputs = FitFeatureRSA(**inputs).run().outputs
    kept, best = nr.load_rdm_vectors(outputs.rdm_vectors), table(outputs.scores)["pattern_discrimination"].argmax()
    first_fold = [
        squareform(squareform(side[best], checks=False)[:12, :12]) for side in (kept.predicted, kept.observed)
    ]
    np.testing.assert_allclose(nr.load_rdms("desc-best_relmat.h5").vectors, first_fold, atol=1e-7)


def of_three_participants(node, label, **inputs):
    """Each has the same betas in another order."""
    outputs = []
    for number in range(3):
        (folder := Path(f"{label}{number}")).mkdir()
        order = np.random.default_rng(number).permutation(48)
        nib.concat_images(list(np.array(files()["patterns"])[order])).to_filename(folder / "betas.nii")
        interface = node(**files(patterns=folder / "betas.nii", atlas="labels.nii.gz"), **inputs)
        with contextlib.chdir(folder):
            outputs.append(interface.run().outputs)
    return outputs


@pytest.mark.usefixtures("data")
def test_nodes_files_are_never_mixed_up():
    pd.read_csv("features.tsv", sep="\t").iloc[:, :3].to_csv("fewer.tsv", sep="\t", index=False)
    first, second = (
        [own.out_files for own in of_three_participants(FitFeatureRSA, name, features=f"{name}.tsv")]
        for name in ("features", "fewer")
    )
    path = GroupTest(participants=first, baseline=second).run().outputs.scores
    assert reports.plot_scores(path).axes[0].get_xlabel() == "difference in pattern rank percentile"
    with pytest.raises(nr.InputError, match="same participants, in the same order"):
        GroupTest(participants=first, baseline=second[::-1]).run()
    with pytest.raises(nr.InputError, match="of several analyses"):
        GroupTest(participants=[a + b for a, b in zip(first, second, strict=True)]).run()
    mixed = GroupTest(participants=[*first[:2], second[2]]).run().outputs.scores
    assert "these files: features.tsv, fewer.tsv" in " ".join(nr.load_result(mixed).warnings)
    for prefix in ("sub-", "person"):
        Path(prefix).mkdir()
        for number, own in enumerate(first):
            for ending in ("metrics.tsv", "metrics.json"):
                shutil.copy(Path(own[0]).with_name(ending), f"{prefix}/{prefix}{number}_{ending}")
    assert nr.load_result("sub-/sub-2_metrics.tsv").scores.equals(nr.load_result("features2/metrics.tsv").scores)
    with pytest.raises(nr.InputError, match="of several analyses"):
        nr.load_result("person/person2_metrics.tsv")


@pytest.mark.usefixtures("data")
def test_a_group_of_standard_rsa_takes_only_its_own_rdms():
    compared = of_three_participants(CompareRDM, "rsa", model_rdms={"reliability": "model.tsv"})
    inputs = {"participants": [own.out_files for own in compared], "group_test": "participants"}
    rdms = [own.rdm_file for own in of_three_participants(BuildRDM, "same")]
    path = GroupTest(**inputs, rdm_files=rdms).run().outputs.scores
    assert table(path)[["p_reliability", "ceiling_upper"]].notna().all(axis=None)
    assert reports.plot_scores(path).axes[0].get_xlabel() == "reliability"
    rdms = [own.rdm_file for own in of_three_participants(BuildRDM, "other", rdm_metric="euclidean")]
    with pytest.raises(nr.InputError, match="not the RDMs that were compared"):
        GroupTest(**inputs, rdm_files=rdms).run()
