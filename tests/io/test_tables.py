"""Feature, similarity and lookup tables as people save them: the clean result, or a message that names the cause."""

import csv
import itertools

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from nipype_rsa import InputError
from nipype_rsa.io.images.lookups import read_lookup
from nipype_rsa.io.stimuli.features import open_stimulus_table
from nipype_rsa.io.tables.identifiers import match_ids
from nipype_rsa.io.tables.text_tables import numeric_column, read_results, read_table, write_table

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
        CLEAN.encode("utf-16"),
        ("\ufeff" + CLEAN).encode("utf-16-be"),
        CLEAN.replace("\t", ";").replace(".", ","),
        CLEAN.replace("\t", ",").replace("1.5", '"1,5"'),
        "sep=;\n" + CLEAN.replace("\t", ";"),
        CLEAN.replace("\t", ",").replace("size", '"size; mm"'),
        CLEAN.replace("-2", "−2"),
        CLEAN + "007\t1.50\t-2",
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
            CLEAN.replace("\t", ";").replace("1.5", "1,500"),
            "line 2, column size: '1,500' could have a decimal comma or a thousands separator",
        ),
        (CLEAN.replace("\t", ",").replace("1.5", "1,5"), "line 2 has 4 cells.* decimal commas"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (CLEAN.replace("3e-1", "0,3"), "'0,3' has a comma, but line 2, column size: '1.5' has a point"),
        (CLEAN.replace("1.5", "1.234,5"), "'1.234,5' is not a number; .* no thousands separator"),
        (CLEAN.replace("1.5", "1_5"), "'1_5' is not a number"),
        (CLEAN.replace("\t4", "\t?"), "line 3, column age: '.' is not a number"),
        ("id\tsize\tage\n007\t1 mm\t1\nNA\t2 mm\t1\ncafé\t3 mm\t2\n", "'1 mm' is not a number"),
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
    with pytest.raises(InputError, match="either its unnamed first column or scene could hold the IDs"):
        features(tmp_path, ",scene,size\n1,3,.5\n2,1,.6\n3,2,.7\n")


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
    (tmp_path / "last.csv").write_text("b,a,\n.5,0,a\n0,.5,b\n")
    assert open_stimulus_table(tmp_path / "last.csv").square(["a", "b"]).to_numpy().tolist() == [[0, 0.5], [0.5, 0]]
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


WORDS = ['"Come', 'here"', '"', 'He said "hi"', '"Hi" he said', '5"', "word"]


@pytest.mark.parametrize("delimiter", "\t,;")
def test_stray_quotation_marks_are_text(tmp_path, delimiter):
    for words in itertools.product(WORDS, repeat=3):
        rows = [[words[0], "1", words[1]], ["a", "2", "b"], [words[2], "3", words[0]]]
        (tmp_path / "e.tsv").write_text("\n".join(map(delimiter.join, [["word", "onset", "next"], *rows])))
        table = read_table(tmp_path / "e.tsv")
        assert table.to_numpy().tolist() == rows and table.index.tolist() == [2, 3, 4]


def test_a_stray_quotation_mark_hides_no_short_row(tmp_path):
    (tmp_path / "e.tsv").write_text('onset\tword\n1\t"Come\n2\n3\there"\n')
    with pytest.raises(InputError, match="line 3 has 1 cells"):
        read_table(tmp_path / "e.tsv")


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC, csv.QUOTE_ALL])
@pytest.mark.parametrize("delimiter", "\t,;")
def test_quoted_cells(tmp_path, delimiter, quoting):
    words = [*WORDS, '"hi"', "a,b;c\td", "two\nlines", "one,\n\ntwo, three, four", 'a\\"b']
    table = pd.DataFrame({"word": words, "onset": "1", "next": words[::-1]})
    table.to_csv(tmp_path / "e.tsv", sep=delimiter, quoting=quoting, index=False)
    assert read_table(tmp_path / "e.tsv").to_numpy().tolist() == table.to_numpy().tolist()


def test_quotation_marks_as_r_escapes_them(tmp_path):
    (tmp_path / "e.tsv").write_text('"onset"\t"word"\n1\t"\\"Come"\n2\t"He said \\"hi\\""\n3\t"\\"x\ny"\n')
    assert read_table(tmp_path / "e.tsv")["word"].tolist() == ['"Come', 'He said "hi"', '"x\ny']


def test_what_is_written_reads_back(tmp_path):
    for word in [*WORDS, '"hi"', "a\n2\tb", "a\rb", "'=1", "''-1", "'a", "-\n1"]:
        write_table(pd.DataFrame({"onset": [1, 2], "name": [word, 'z"']}), tmp_path / "t.tsv")
        assert read_table(tmp_path / "t.tsv").to_numpy().tolist() == [["1", word], ["2", 'z"']]
        assert read_results(tmp_path / "t.tsv").to_numpy().tolist() == [[1, word], [2, 'z"']]


def test_other_numbers_tell_a_decimal_comma_from_a_thousands_separator(tmp_path):
    def onsets(content):
        (tmp_path / "e.tsv").write_text("onset;duration\n" + content, encoding="utf-16")
        return numeric_column(read_table(tmp_path / "e.tsv"), "onset").tolist()

    assert onsets("1,250;1\n2,5;1") == onsets("1,250;0,5\n2,500;NA") == onsets("1.250;1\n2.500;1") == [1.25, 2.5]
    for content in ("1,250;1\n998;1", "1,250;0.5\n998;1", "1.250;0,5\n998;1", "1,250;1\n2.5;1"):
        with pytest.raises(InputError, match="thousands separator"):
            onsets(content)


@pytest.mark.parametrize("written", ["521.0", "521,0", "5.21e+02", "5.210000000000000000e+02", "5.21E2"])
def test_ids_that_have_been_through_a_float(written):
    listed = ["1e+05", "a_7.0", written, "1.000000000000000056e-01"]
    assert match_ids(["521", "100000", "a_7", "0.1"], listed).tolist() == [2, 0, 1, 3]
    with pytest.raises(InputError, match="lacks 1"):
        match_ids(["12000"], ["12e3"])
