"""Model RDMs and controls as people save them."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform

import nipype_rsa as nr
from nipype_rsa.api.rdm_recipes import RSARecipe
from nipype_rsa.core.numeric.workers import Workers
from nipype_rsa.interfaces import CompareRDM
from nipype_rsa.io.derivatives.outputs import Outputs
from nipype_rsa.io.images.places import Parcels
from nipype_rsa.io.patterns.trial_tables import TrialTable
from nipype_rsa.io.sources import InMemory
from nipype_rsa.io.stimuli.features import open_stimulus_table

N = 9
LOWER = np.tri(N, k=-1, dtype=bool)
DIAGONAL = np.eye(N, dtype=bool)
FORMS = {
    "whole": lambda model: model,
    "lower": lambda model: model.where(LOWER),
    "upper": lambda model: model.where(LOWER.T),
    "lower with diagonal": lambda model: model.where(LOWER | DIAGONAL),
    "upper with diagonal": lambda model: model.where(LOWER.T | DIAGONAL),
    "lower and zeros": lambda model: model.where(LOWER, 0),
    "upper and zeros": lambda model: model.where(LOWER.T, 0),
    "dist": lambda model: model.where(LOWER).iloc[1:, :-1],
    "upper dist": lambda model: model.where(LOWER.T).iloc[:-1, 1:],
    "dist and zeros": lambda model: model.where(LOWER, 0).iloc[1:, :-1],
}


@pytest.fixture(params=["names", "numbers"])
def model(request, rng):
    """In no sorted order, with whole numbers, a distance of 0 and a missing pair."""
    labels = rng.permutation(list("abcdefghi") if request.param == "names" else np.arange(1, N + 1))
    vector = 1.0 + rng.permutation(36)
    vector[[10, 20]] = 0, np.nan
    return pd.DataFrame(squareform(vector, checks=False), labels, labels)


def score(model, source):
    """Of all stimuli but one, in another order."""
    shown = model.index[::-1].delete(4)
    patterns = np.random.default_rng(0).standard_normal((N - 1, 10))
    return nr.analyze_rdms(patterns, pd.DataFrame({"stimulus": shown, "run": 1}), {"m": source}).scores["m"].item()


@pytest.mark.parametrize("form", FORMS)
def test_a_triangle_is_the_whole_table(model, form, tmp_path, rng):
    expected, half = score(model, model), FORMS[form](model)
    assert score(model, half) == expected
    ways = [{"na_rep": empty} for empty in ("", "n/a", "NA", "NaN")] + [{"index_label": "stimulus"}]
    # R's write.table leaves out the header's first cell.
    for number, way in enumerate([*ways, {"index_label": False, "na_rep": "NA"}, {"index_label": False}]):
        half.to_csv(path := tmp_path / f"{number}.tsv", sep="\t", **way)
        assert score(model, path) == expected, way
        assert open_stimulus_table(path).is_square()
    patterns = rng.standard_normal((N, 10))
    scores = nr.standard_rsa(patterns, model.index, {"whole": model, "half": half}).scores
    assert scores["half"].item() == pytest.approx(scores["whole"].item())


@pytest.mark.parametrize("form", ["lower", "lower with diagonal", "dist"])
def test_rows_that_stop_at_the_diagonal(model, form, tmp_path):
    lines = [line.rstrip("\t") for line in FORMS[form](model).to_csv(sep="\t").splitlines()]
    (tmp_path / "m.tsv").write_text("\n".join(lines))
    assert score(model, tmp_path / "m.tsv") == score(model, model)
    lines[5] = lines[5].rpartition("\t")[0]
    (tmp_path / "short.tsv").write_text("\n".join(lines))
    with pytest.raises(nr.InputError, match=r"short.tsv: line 6 has"):
        score(model, tmp_path / "short.tsv")


def test_what_is_no_triangle_of_distances_is_refused(model):
    with pytest.raises(nr.InputError, match="holds similarities"):
        score(model, (50 - model).where(LOWER | DIAGONAL))
    one_sided = model.copy()
    one_sided.iloc[0, 1] = np.nan
    with pytest.raises(nr.InputError, match="not symmetric"):
        score(model, one_sided)


def test_features_are_not_taken_for_a_square(rng, tmp_path):
    values = rng.standard_normal((N, N))
    pd.DataFrame(values, list("abcdefghi")).add_prefix("f").to_csv(tmp_path / "named.csv")
    pd.DataFrame(values).rename_axis("id").to_csv(tmp_path / "numbered.csv")
    pd.DataFrame(values[:, :6]).rename_axis("id").to_csv(tmp_path / "narrow.csv")
    np.savez(tmp_path / "array.npz", ids=list("abcdefghi"), features=values)
    assert not any(open_stimulus_table(path).is_square() for path in tmp_path.iterdir())
    np.savez(tmp_path / "rdm.npz", ids=list("abcdefghi"), features=np.triu(squareform(pdist(values))))
    assert open_stimulus_table(tmp_path / "rdm.npz").is_square()


def test_controls_of_the_node(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = list("abcdefghi")
    shape, ratings = (pd.DataFrame(rng.random((N, width)), names) for width in (6, 2))
    shape.to_csv("shape.csv")
    ratings.to_csv("ratings.csv")
    nr.model_rdm(ratings, "euclidean").to_csv("square.csv")
    rdms = nr.compute_rdms(rng.standard_normal((N, 10)), names)
    rdm_file = Outputs(tmp_path, {}).record("stat-correlation_relmat.h5", rdms, Settings=rdms.settings)
    expected = nr.compare_rdms(rdms, {"m": nr.model_rdm(shape)}, control={"c": nr.model_rdm(ratings, "euclidean")})

    def result(control, features="shape.csv", **more):
        node = CompareRDM(rdm_file=rdm_file, features={"m": features}, control=control, **more)
        return node.recipe().compare_file(tmp_path / rdm_file)

    for file in ("square.csv", "ratings.csv"):
        found = result({"c": file})
        assert found.scores["m"].item() == pytest.approx(expected.scores["m"].item())
        assert found.settings["control"] == ["c"] and file in found.metadata["Sources"]
    assert found.notes[0].startswith("ratings.csv: The distance is euclidean")
    with pytest.raises(nr.InputError, match=r"ratings.csv: the correlation distance over 2 columns .* euclidean"):
        result({"c": "ratings.csv"}, feature_distance="correlation")
    with pytest.raises(nr.InputError, match=r"ratings.csv: the model RDM m is wholly explained"):
        result({"c": "square.csv"}, "ratings.csv")
    with pytest.raises(nr.InputError, match="m names both a model and a control"):
        result({"m": "square.csv"})


def test_a_control_may_be_labelled_by_another_column(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, kinds = list("abcdefghi"), list("xyz") * 3
    shape, by_kind = nr.model_rdm(pd.DataFrame(rng.random((N, 6)), names)), squareform([1.0, 2, 4])
    by_kind = pd.DataFrame(by_kind, kinds[:3], kinds[:3])
    trials = TrialTable(pd.DataFrame({"stimulus": names, "kind": kinds, "run": "1"}), ("stimulus",), tmp_path)
    models = {"model_rdms": {"m": InMemory("m", shape)}, "control": {"c": InMemory("c", by_kind)}}
    recipe = RSARecipe(options={}, features={}, model_columns={"c": ["kind"]}, **models)
    patterns = rng.standard_normal((N, 10))
    found = recipe.prepare(trials, Parcels({1: "all"})).analysis.run(patterns, None, Workers(1, False))
    control = {"c": by_kind.loc[kinds, kinds].set_axis(names).set_axis(names, axis=1)}
    expected = nr.standard_rsa(patterns, names, {"m": shape}, control=control)
    assert found.scores["m"].item() == pytest.approx(expected.scores["m"].item())
