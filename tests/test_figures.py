import io

import numpy as np
import pytest

import nipype_rsa as nr
from nipype_rsa import reports
from nipype_rsa.io.images.opening import open_grid
from nipype_rsa.reports import brains
from tests.cli.test_kinds_of_study import gifti
from tests.core.slow import simulate


@pytest.fixture
def result(rng):
    x, f, blocks = simulate(rng, signal=2)
    x[:, 6:] = rng.standard_normal((48, 6))
    regions = nr.Regions.from_masks({"$a^$": np.arange(12) < 6, "noise": np.arange(12) >= 6, "tiny": np.arange(12) < 2})
    return nr.permutation_test(x, nr.FeatureDesign(f, blocks), None, regions, 39)


def drawn(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    return figure.axes


def test_figures_show_the_result(result, rng):
    (axes,) = drawn(reports.plot_scores(result))
    assert [label.get_text() for label in axes.get_yticklabels()] == [r"\$a^\$", "noise"]
    assert axes.collections[-1].get_offsets()[:, 0].tolist() == [result.scores["pattern_rank_percentile"].max()]
    best = drawn(reports.plot_null(result, "mse"))[0]
    assert best.lines[0].get_xdata()[0] == result.scores["mse"].min()
    assert sum(bar.get_height() for bar in drawn(reports.plot_tuning(result))[0].patches) == 8
    rdms = nr.compute_rdms(rng.random((5, 9)), list("abcde"))
    assert drawn(reports.plot_rdms(rdms))[0].images[0].get_array()[0, 1] == rdms.vectors[0, 0]


def test_repr_is_a_table_with_the_warnings(result):
    assert all(text in repr(result) for text in ("<Result: 3 regions>", "pattern_correlation", "No scores for 1 of 3"))


def test_surfaces_are_drawn_on_the_bundled_mesh(rng, tmp_path):
    for side in ("lh", "rh"):
        gifti(tmp_path / f"{side}.func.gii", np.ones((1, 40962), np.float32))
    grid = open_grid(tmp_path / "lh.func.gii")
    values, meshes = rng.random(grid.size), brains.meshes_for(grid, "fsaverage6", None)
    views = drawn(brains.draw_values(grid, values, values > 0.1, values > 0.99, brains.Scale("rank", 0.5, 0.5), meshes))
    assert [axes.get_title() for axes in views[:4]] == ["L lateral", "L medial", "R lateral", "R medial"]
    assert brains.meshes_for(grid, "fsLR", None) is None
