"""Derivatives of format version 1 must open in every later version. Never write tests/derivatives again."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import ttest_1samp

import nipype_rsa as nr
from nipype_rsa.reports.pages import participant_report
from tests.studies import table, the

STORED = Path(__file__).parent / "derivatives/format-1"


def test_the_loaders_open_them():
    func = STORED / "sub-01/func"
    scores = table(the(func, "*pictures_space*_metrics.tsv")).set_index("index")
    predicted, observed, _, _ = nr.load_predictions(the(func, "*_predictions.h5"))[3]
    assert np.mean((predicted - observed) ** 2) == pytest.approx(scores.loc[3, "mse"])
    draws = nr.load_null(the(func, "*atlas*desc-null_metrics.h5"))["rdm_correlation"]
    np.testing.assert_allclose(draws.mean(axis=1), scores["null_mean_rdm_correlation"])
    result = nr.load_result(the(func, "*pictures_space*_metrics.tsv"))
    assert result.scores["mse"].equals(scores["mse"]) and (result.null["rdm_correlation"] == draws).all()
    assert nr.load_rdm_vectors(the(func, "*_rdmvectors.h5")).observed.shape == (2, 40 * 39 // 2)
    assert nr.load_rdms(the(func, "*pictures_space*stat-correlation_relmat.h5")).matrix(3).shape == (40, 40)


def test_the_group_level_and_the_reports_open_them(app, tmp_path):
    out = shutil.copytree(STORED, tmp_path / "out")
    app(tmp_path / "raw", out, level="group")
    own = [table(path)["mse"] for path in STORED.glob("sub-*/func/*pictures_space*_metrics.tsv")]
    np.testing.assert_allclose(table(the(out, "group/*_metrics.tsv"))["mse"], np.mean(own, axis=0))
    assert table(the(out, "group/*desc-standard_rsa.tsv"))["ceiling_upper"].notna().all()
    assert "Feature RSA of semantic in two" in participant_report(out, "01")


@pytest.mark.filterwarnings("ignore::nipype_rsa.AnalysisWarning")
def test_their_group_test_pools_their_draws_and_has_intervals_over_participants():
    paths = sorted(STORED.glob("sub-*/func/*pictures_space*_metrics.tsv"))
    group, results, column = nr.group_test(paths), list(map(nr.load_result, paths)), "rdm_correlation"
    scores, draws = np.array([one.scores[column] for one in results]), np.mean([one.null[column] for one in results], 0)
    n_as_good = (draws >= scores.mean(axis=0)[:, None]).sum(axis=1)
    np.testing.assert_allclose(group.scores[f"p_stimuli_{column}"], (1 + n_as_good) / (1 + draws.shape[1]))
    np.testing.assert_allclose(group.scores[f"ci_low_{column}"], ttest_1samp(scores, 0).confidence_interval().low)
    assert any("intervals hold for these stimuli only" in note for note in group.warnings)
