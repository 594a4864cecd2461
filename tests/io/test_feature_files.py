"""Feature files in each format, and with the columns that other programs leave in them."""

import gzip
import io
import sys
import zipfile

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from nipype_rsa import InputError
from nipype_rsa.core.limits import LIMITS
from nipype_rsa.io.sources import InMemory
from nipype_rsa.io.stimuli.features import feature_files, open_stimulus_table
from nipype_rsa.io.tables import formats as table_formats

IDS, NUMBERS = ["a.png", "bé.png", "c.png", "dd.png"], [3, 1, 4, 2]
VALUES = np.array([[0.5, -2, 1], [1.25, 4, 0], [3, 6.5, 1], [7, 8, 0]])
TABLE = pd.DataFrame(VALUES, pd.Index(IDS, name="stimulus"), ["size", "age", "alive"])


def check(path, ids=IDS):
    source = open_stimulus_table(path)
    np.testing.assert_array_equal(source.features([str(ids[row]) for row in (3, 0, 1)]), VALUES[[3, 0, 1]])
    return source


def save_matlab_73(path, ids, values):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["features"] = values.T
        references = []
        for place, name in enumerate(ids):
            text = file.create_dataset(f"#refs#/{place}", data=np.frombuffer(name.encode("utf-16-le"), "<u2")[:, None])
            text.attrs["MATLAB_class"] = np.bytes_("char")
            references.append(text.ref)
        file.create_dataset("ids", data=[references], dtype=h5py.ref_dtype).attrs["MATLAB_class"] = np.bytes_("cell")


def save_safetensors(path):
    from ml_dtypes import bfloat16
    from safetensors.numpy import save_file

    save_file({"layer": VALUES.astype(bfloat16)}, path)
    feature_files(path)[1].write_text("\n".join(IDS), encoding="utf-8")


WRITERS = {
    "f.xlsx": TABLE.astype({"alive": bool}).to_excel,
    "f.ods": lambda path: TABLE.to_excel(path, engine="odf", startrow=2, startcol=1),
    "f.parquet": TABLE.astype({"alive": bool}).to_parquet,
    "shuffled.parquet": lambda path: TABLE.reset_index().iloc[[2, 0, 3, 1]].to_parquet(path),
    "vectors.parquet": pd.DataFrame({"embedding": list(VALUES), "file": IDS, "tags": [["x"]] * 4}).to_parquet,
    "f.tsv.gz": lambda path: TABLE.to_csv(path, sep="\t"),
    "dummies.csv": TABLE.astype({"alive": bool}).to_csv,
    "glove.txt.gz": lambda path: TABLE.to_csv(path, sep=" ", header=False),
    "f.npz": lambda path: np.savez_compressed(path, ids=IDS, layer=VALUES),
    "f.mat": lambda path: savemat(path, {"ids": IDS, "layer": VALUES}, do_compression=True),
    "v73.mat": lambda path: save_matlab_73(path, IDS, VALUES),
    "f.safetensors": save_safetensors,
}


@pytest.mark.parametrize("name", WRITERS)
def test_formats(tmp_path, name):
    WRITERS[name](tmp_path / name)
    check(tmp_path / name)


@pytest.mark.parametrize("limit", ["features", "values in the feature matrix"])
@pytest.mark.parametrize("name", WRITERS)
def test_limits_hold_in_every_format(tmp_path, monkeypatch, name, limit):
    WRITERS[name](tmp_path / name)
    monkeypatch.setitem(LIMITS, limit, 2)
    with pytest.raises(InputError, match=f"too many {limit}"):
        check(tmp_path / name)


@pytest.mark.parametrize("shape", [(4, 10_000_001), (300, 9_000_000)])
def test_limits_are_checked_from_the_header(tmp_path, shape):
    np.savez(tmp_path / "f.npz", ids=IDS)
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": shape})
    with zipfile.ZipFile(tmp_path / "f.npz", "a") as archive:
        archive.writestr("features.npy", header.getvalue())
    with pytest.raises(InputError, match="too many"):
        open_stimulus_table(tmp_path / "f.npz")


def test_a_large_similarity_matrix_is_refused_unread(tmp_path):
    ids = [f"s{row}" for row in range(20_001)]
    with h5py.File(tmp_path / "s.h5", "w") as file:
        file["ids"] = ids
        file.create_dataset("similarity", (len(ids), len(ids)), "f8")
    with pytest.raises(InputError, match="too many rows of a similarity matrix"):
        open_stimulus_table(tmp_path / "s.h5").square(ids)


def test_a_large_table_is_read_in_part(tmp_path, monkeypatch):
    monkeypatch.setattr(table_formats, "_KEPT_VALUES", 0)
    TABLE.to_csv(tmp_path / "f.csv")
    check(tmp_path / "f.csv")


def test_matlab_73_flattens_like_earlier_versions(tmp_path, rng):
    layer = rng.random((4, 2, 3))
    save_matlab_73(tmp_path / "f.mat", IDS, layer)
    np.testing.assert_array_equal(open_stimulus_table(tmp_path / "f.mat").features(IDS), layer.reshape(4, 6))


@pytest.mark.parametrize("extension", ["npy", "txt", "mat"])
def test_thingsvision(tmp_path, extension):
    path, names = tmp_path / f"features.{extension}", tmp_path / "file_names.txt"
    names.write_text("".join(f"{name}\n" for name in IDS), encoding="utf-8")
    if extension == "mat":
        savemat(path, {name.removesuffix(".png"): row for name, row in zip(IDS, VALUES, strict=True)})
    else:
        (np.save if extension == "npy" else np.savetxt)(path, VALUES)
    check(path)
    assert names in feature_files(path) and names not in feature_files(tmp_path / "other.npy")
    (tmp_path / "features_ids.txt").symlink_to("absent")
    with pytest.raises(InputError, match="link to a missing file"):
        check(path)


@pytest.mark.parametrize("counts", ["", "4 3\n"])
def test_word_vectors(tmp_path, counts):
    words = [",", '"', "n/a", ". . ."]
    lines = [" ".join([word, *map(str, row)]) + " \n" for word, row in zip(words, VALUES, strict=True)]
    (tmp_path / "f.vec").write_text(counts + "".join(lines))
    check(tmp_path / "f.vec", words)
    for last in ("cut 1 2", "long 1 2 3 4"):
        (tmp_path / "bad.vec").write_text(counts + "".join(lines[:3]) + last)
        with pytest.raises(InputError, match="does not have 3 numbers"):
            open_stimulus_table(tmp_path / "bad.vec")


@pytest.mark.parametrize("name", ["f.rds", "f.json", "f.npy.gz", "f.sav", "f.pt"])
def test_formats_that_are_not_read_are_named(tmp_path, name):
    (tmp_path / name).write_bytes(gzip.compress(b"\x93\0\xff"))
    with pytest.raises(InputError, match=rf"{name}: .*{name[1:]} file.* not read"):
        open_stimulus_table(tmp_path / name)


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    TABLE.to_excel(tmp_path / "f.xlsx")
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(InputError, match=r"nipype_rsa\[spreadsheets\]"):
        open_stimulus_table(tmp_path / "f.xlsx")


def test_one_of_several_sheets_must_be_named_features(tmp_path):
    for sheet in ("features", "other"):
        with pd.ExcelWriter(tmp_path / f"{sheet}.xlsx") as book:
            (TABLE * 2).to_excel(book, sheet_name="draft")
            TABLE.to_excel(book, sheet_name=sheet)
    check(tmp_path / "features.xlsx")
    with pytest.raises(InputError, match="it has draft, other"):
        check(tmp_path / "other.xlsx")


@pytest.mark.parametrize("ids", [IDS, NUMBERS])
@pytest.mark.parametrize("name", ["", "Unnamed: 0", "Unnamed: 0.1", "index", "X", "level_0", "...1"])
def test_row_numbers_are_left_out(tmp_path, name, ids):
    for place in range(5):
        table = TABLE.reset_index().assign(stimulus=ids)
        table.insert(place, name, [2, 4, 1, 3])
        table.to_csv(path := tmp_path / f"{place}.tsv", sep="\t", index=False)
        assert check(path, ids).left_out == [f"{name or f'column {place + 1}'} (row numbers)"]


def test_row_numbers_are_ids_unless_they_may_be_off_by_one(tmp_path):
    for name, ids in (("from_one.csv", [1, 2, 3, 4]), ("from_zero.csv", [0, 1, 2, 3])):
        TABLE.set_axis(ids).to_csv(tmp_path / name)
        check(tmp_path / name, ids)
    with pytest.raises(InputError, match="looks like row numbers from 0"):
        open_stimulus_table(tmp_path / "from_zero.csv").features(["1", "2", "3"])
    TABLE.set_axis([521, 7, 30, 4]).to_csv(tmp_path / "gaps.csv")
    check(tmp_path / "gaps.csv", [521, 7, 30, 4])


def test_features_may_have_the_names_of_indexes_and_ids(tmp_path):
    TABLE.set_axis(["index", "X", "word"], axis=1).to_csv(tmp_path / "f.csv")
    check(tmp_path / "f.csv")
    (tmp_path / "xy.csv").write_text("id,X,Y\na,10,20\nb,30,5\n")
    assert open_stimulus_table(tmp_path / "xy.csv").columns == ["X", "Y"]


def test_text_and_other_ids_are_left_out(tmp_path):
    table = TABLE.reset_index().assign(item_id=NUMBERS, word=["1984", "owl", "cat", "dog"], kind="toy", notes="")
    table[["kind", "size", "word", "age", "item_id", "alive", "stimulus", "notes"]].to_csv(tmp_path / "f.csv")
    check(tmp_path / "f.csv", NUMBERS)
    left_out = ["column 1 (row numbers)", "kind (text)", "item_id (IDs)", "stimulus (text)", "notes (empty)"]
    assert check(tmp_path / "f.csv").left_out == left_out


def test_numbered_features_do_not_make_a_table_square(tmp_path):
    pd.DataFrame({"word": ["a", "b"], 0: [0.5, 1], 1: [2, 3.5]}).to_csv(tmp_path / "f.csv")
    assert open_stimulus_table(tmp_path / "f.csv").features(["b"]).to_numpy().tolist() == [[1, 3.5]]


@pytest.mark.parametrize("labels", [[1, 2, 3], [0.5, 1.5, 2.5], ["X", "index", "id"]])
def test_square_tables_keep_every_stimulus(tmp_path, labels):
    rdm, shown = pd.DataFrame([[0, 1, 2], [1, 0, 3], [2, 3, 0]], labels, labels), list(map(str, labels))
    for number, table in enumerate((rdm, rdm.iloc[[2, 0, 1, 2]], rdm.iloc[[2, 0, 1, 2], [0, 1, 1, 2]])):
        table.to_csv(path := tmp_path / f"{number}.csv")
        np.testing.assert_array_equal(open_stimulus_table(path).square(shown), rdm)


def test_float_ids_in_arrays(tmp_path):
    ids = [521, 100_000, 3, 0.1]
    np.savez(tmp_path / "f.npz", ids=np.float32(ids), x=VALUES)
    savemat(tmp_path / "f.mat", {"ids": ids, "x": VALUES})
    assert check(tmp_path / "f.npz", ids).ids == check(tmp_path / "f.mat", ids).ids == ["521", "100000", "3", "0.1"]
    np.savez(tmp_path / "rounded.npz", ids=np.float32([20_240_101, 1, 2, 3]), x=VALUES)
    with pytest.raises(InputError, match="may be rounded"):
        open_stimulus_table(tmp_path / "rounded.npz")


def with_columns(tmp_path, place, **columns):
    table = TABLE.reset_index()
    for name, cells in reversed(columns.items()):
        table.insert(place, name, cells)
    table.to_csv(tmp_path / "f.csv", index=False)
    return tmp_path / "f.csv"


@pytest.mark.parametrize("name", ["V1", "Var1", "Column1", "INDEX", "row_nr"])
@pytest.mark.parametrize("numbers", [[1, 2, 3, 4], [0, 5, 2, 9]])
def test_a_leading_counter_gives_way_to_the_stimulus_column(tmp_path, name, numbers):
    source = check(with_columns(tmp_path, 0, **{name: numbers}))
    assert (source.id_name, source.left_out) == ("stimulus", [f"{name} (row numbers)"])


def test_made_up_names_may_be_those_of_ids_and_features(tmp_path):
    TABLE.set_axis(["V1", "V2", "V3"], axis=1).to_csv(tmp_path / "f.csv")
    check(tmp_path / "f.csv")
    TABLE.set_axis(["V2", "V3", "V4"], axis=1).set_axis(NUMBERS).to_csv(tmp_path / "g.csv", index_label="V1")
    check(tmp_path / "g.csv", NUMBERS)


@pytest.mark.parametrize("place", [0, 1])
def test_indicators_named_like_an_index_are_features(tmp_path, place):
    indicators = dict(zip(["index", "level_1", "level_2", "level_3"], np.eye(4, dtype=int), strict=True))
    features = open_stimulus_table(with_columns(tmp_path, place, **indicators)).features(IDS)
    np.testing.assert_array_equal(features, np.hstack([np.eye(4), VALUES]))


def test_the_levels_of_an_index_are_left_out(tmp_path):
    source = check(with_columns(tmp_path, 0, level_0=[0, 0, 0, 1], level_1=[0, 1, 2, 0]))
    assert source.left_out == ["level_0 (row numbers)", "level_1 (row numbers)"]


@pytest.mark.parametrize(("true", "false"), [("T", "F"), ("yes", "no"), ("Yes", "NO"), ("Y", "N")])
def test_truth_words_are_features(tmp_path, true, false):
    table = TABLE.assign(alive=[true, false, true, false], sex=list("MFFM"))
    table.to_csv(tmp_path / "f.csv")
    assert check(tmp_path / "f.csv").left_out == check(InMemory("features", table)).left_out == ["sex (text)"]
    assert open_stimulus_table(InMemory("features", table[["alive"]])).features(IDS)["alive"].tolist() == [1, 0, 1, 0]
