"""Feature, similarity and lookup tables as people save them: the clean result, or a message that names the cause."""

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from nipype_rsa import InputError
from nipype_rsa.io.atlases import read_lookup
from nipype_rsa.io.features import open_stimulus_table
from nipype_rsa.io.identifiers import match_ids
from nipype_rsa.io.tables import read_results, read_table, write_table

CLEAN = "id\tsize\tage\n007\t1.5\t-2\nNA\t3e-1\t4\ncafé\t5\t6\n"
SHOWN, VALUES = ["café", "007", "NA"], [[5, 6], [1.5, -2], [0.3, 4]]


def features(tmp_path, content, name="f.tsv", columns=()):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return open_stimulus_table(tmp_path / name, columns).features(SHOWN)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\t", ","),
        CLEAN.replace("\t", ";"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n" + CLEAN.replace("\n", "\n\t\t\n\n"),
        CLEAN.replace("\t", " , "),
        CLEAN.replace("\n", "\t\t\n"),
        CLEAN.removeprefix("id"),
        CLEAN.replace("id\tsize\tage", '"size"\t"age"'),
        CLEAN.replace("id\tsize\tage", "size\tage"),
        CLEAN.replace("size", "size, in mm") + "unshown\tn/a\t1",
        ",id,size,age\n0,007,1.5,-2\n1,NA,.3,4\n2,café,5,6\n",
    ],
)
def test_harmless_forms(tmp_path, content):
    np.testing.assert_array_equal(features(tmp_path, content), VALUES)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (
            CLEAN.replace("\t", ";").replace("1.5", "1,5"),
            "line 2, column size: '1,5' is not a number; .* decimal point",
        ),
        (CLEAN.replace("\t", ",").replace("1.5", "1,5"), "line 2 has 4 cells.* decimal commas"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("My ratings\n" + CLEAN, "title"),
        ("My ratings\n" + CLEAN.replace("\t", ","), "title"),
        ("My ratings\t\t\n" + CLEAN, "title"),
        (CLEAN.split("\n", 1)[1], "no header"),
        (CLEAN.replace("\t4", "\t"), "1 feature value is missing.* NA in column age"),
        (CLEAN + "007\t1\t1", "1 ID is in it twice: 007"),
        (CLEAN.replace("café", "Café.png"), "lacks 1 of the 3 stimuli shown: café. It has Café.png"),
        (CLEAN.replace("\t", " "), "tabs, commas or semicolons"),
        ("", "empty"),
    ],
)
def test_forms_that_are_refused(tmp_path, content, cause):
    with pytest.raises(InputError, match=f"f.tsv: .*{cause}"):
        features(tmp_path, content)


def test_row_numbers_are_never_features_or_ids(tmp_path):
    shuffled = ",id,size,age\n2,007,1.5,-2\n0,NA,.3,4\n1,café,5,6\n"
    for columns in ((), ["id"]):
        np.testing.assert_array_equal(features(tmp_path, shuffled, columns=columns), VALUES)
    with pytest.raises(InputError, match="either its unnamed first column or image could hold the IDs"):
        features(tmp_path, ",image,size\n1,3,.5\n2,1,.6\n3,2,.7\n")


def test_a_corrected_list_of_ids_is_read_again(tmp_path):
    np.save(tmp_path / "x.npy", np.eye(2))
    for ids, expected in (("a\nb", [1, 0]), ("b\na", [0, 1])):
        (tmp_path / "x_ids.txt").write_text(ids)
        assert open_stimulus_table(tmp_path / "x.npy").features(["a"]).iloc[0].tolist() == expected


def test_named_id_columns_may_be_anywhere(tmp_path):
    content = "size\tID\tage\n1.5\t007\t-2\n.3\tNA\t4\n5\tcafé\t6\n"
    np.testing.assert_array_equal(features(tmp_path, content, columns=["id"]), VALUES)


@pytest.mark.parametrize("extension", ["npy", "npz", "h5", "mat", "cell.mat"])
def test_array_files(tmp_path, rng, extension):
    ids, layer, path = ["a", "bb", "c", "ddd"], rng.random((4, 2, 3, 2)).astype(np.float16), tmp_path / f"x.{extension}"
    if extension == "npy":
        np.save(path, layer)
        (tmp_path / "x_ids.txt").write_text("\n".join(ids))
    elif extension == "npz":
        np.savez(path, ids=ids, conv1=layer)
    elif extension == "h5":
        with h5py.File(path, "w") as file:
            file["stimuli"], file["features"], file["other"] = ids, layer, np.ones(3)
    else:
        savemat(path, {"ids": np.array(ids, dtype=object if "cell" in extension else str), "x": layer.astype(float)})
    np.testing.assert_array_equal(open_stimulus_table(path).features(["ddd", "a"]), layer[[3, 0]].reshape(2, -1))


def test_arrays_that_are_refused(tmp_path):
    np.savez(tmp_path / "pickled.npz", ids=np.array(["a", "b"], dtype=object), x=np.ones((2, 2)))
    np.savez(tmp_path / "turned.npz", ids=["a", "b"], x=np.ones((3, 2)))
    np.save(tmp_path / "bare.npy", np.ones((2, 2)))
    for name, cause in (("pickled.npz", "never loaded"), ("turned.npz", "first axis"), ("bare.npy", "bare_ids.txt")):
        with pytest.raises(InputError, match=cause):
            open_stimulus_table(tmp_path / name)


def test_square_tables_are_aligned_by_label(tmp_path):
    (tmp_path / "s.csv").write_text(",b,c,a\na,1,2,0\nb,0,3,1\nc,3,0,2\n")
    assert open_stimulus_table(tmp_path / "s.csv").square(["a", "c"]).to_numpy().tolist() == [[0, 2], [2, 0]]
    (tmp_path / "wide.csv").write_text(",a,b,c\na,0,1,2\nb,1,0,3\n")
    with pytest.raises(InputError, match=r"wide.csv: it is not square"):
        open_stimulus_table(tmp_path / "wide.csv").square(["a", "b"])


def test_spellings_of_ids():
    shown, listed = (
        ["521.0", "007", "faces/a.png", "b.png", "'pop'", "x\\c.png"],
        ["pop", "7", "521", "a.png", "d/b.png", "x/c.png"],
    )
    assert match_ids(shown, listed).tolist() == [2, 1, 3, 4, 0, 5]
    assert match_ids(["7", "007"], ["007", "7"]).tolist() == [1, 0]
    for shown, listed, cause in (
        (["faces/a.png"], ["houses/a.png"], "lacks 1"),
        (["a.png"], ["faces/a.png", "houses/a.png"], "could be any"),
        (["faces/a.png", "houses/a.png"], ["a.png"], "all match its one ID"),
        (["1.10"], ["1.1"], "lacks 1"),
    ):
        with pytest.raises(InputError, match=cause):
            match_ids(shown, listed)


@pytest.mark.parametrize(
    "content",
    [
        "index\tname\tcolor\n3\tLeft V1\t#fff\n17\tNA\t#000\n",
        "\ufeffName;Index\r\nLeft V1;3.0\r\n;\r\nNA;17\r\n",
        "# FreeSurfer\n\n3   Left V1  220 216 20 0\n17  NA  1 2 3 0\n",
    ],
)
def test_lookup_tables(tmp_path, content):
    (tmp_path / "lut.txt").write_text(content, encoding="utf-8")
    assert read_lookup(tmp_path / "lut.txt") == {3: "Left V1", 17: "NA"}


def test_names_stay_text_in_tables(tmp_path):
    names = ["=1+1", "@SUM(A1)", "-2+3", "+cmd", "<script>", "007", "NA", "-5", "+", 'a\t"b']
    write_table(pd.DataFrame({"name": names, "=x": -1.5}), tmp_path / "t.tsv")
    cells = [cell for line in (tmp_path / "t.tsv").read_text().splitlines() for cell in line.split("\t")]
    assert {cell for cell in cells if cell.startswith(tuple("=@+-"))} == {"-1.5", "-5", "+"}
    assert read_results(tmp_path / "t.tsv")["name"].tolist() == read_table(tmp_path / "t.tsv")["name"].tolist() == names
