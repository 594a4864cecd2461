"""Each label gets its own name from the tables that atlases ship with, or the table is refused."""

import json

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from nipype_rsa import InputError
from nipype_rsa.io.images.atlases import region_files
from nipype_rsa.io.images.lookups import read_lookup
from nipype_rsa.io.images.opening import open_grid
from nipype_rsa.io.sources import InMemory
from tests.studies import load_regions

NAMES = {1: "V1", 2: "V2", 3: "MT"}
FSL = "<atlas><header><type>{}</type></header><data>{}</data></atlas>"


def rows(pattern, first=1):
    return "".join(pattern.format(n=number, name=name) for number, name in enumerate(NAMES.values(), first))


def sorted_rows(pattern, first=0):
    """Sorted by name, and then numbered."""
    labels = enumerate(sorted(NAMES, key=NAMES.get), first)
    return "".join(pattern.format(row=row, n=label, name=NAMES[label]) for row, label in labels)


def write_atlas(path, labels=(1, 2, 3)):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.Nifti1Image(np.array([0, *labels], np.int16).reshape(-1, 1, 1), np.eye(4)).to_filename(path)
    return path


def names_of(atlas, table=None):
    grid = open_grid(atlas)
    return load_regions(grid, np.ones(grid.size, bool), [atlas], table).names


LAYOUTS = {
    "BIDS": (".tsv", "index\tname\tcolor\n" + rows('{n}\t"{name}"\t#ff0000\n')),
    "from 0": (".tsv", "index\tname\txyz\n" + rows("{n}\t{name}\t6, 8, 4\n", 0)),
    "background": (".tsv", "index\tname\txyz\n0\tBackground\t\n" + rows("{n}\t{name}\t6, 8, 4\n")),
    "other headings": (".tsv", "Index\tAbbreviation\tFull_Name\n" + rows("{n}\tx{n}\t{name}\n")),
    "centroids": (".csv", "ROI Label,ROI Name,R,A,S\n" + rows("{n},{name},-2,4,6\n")),
    "pandas": (".csv", ",name\n" + rows("{n},{name}\n", 0)),
    "label last": (".csv", "regionName,regionID\n" + rows("{name},{n}\n")),
    "reset index": (".csv", "index,id,name\n" + sorted_rows("{row},{n},{name}\n")),
    "reset index, label": (".csv", "index,label,region\n" + sorted_rows("{row},{n},{name}\n")),
    "pandas, ParcelID": (".csv", ",ParcelID,name\n" + sorted_rows("{row},{n},{name}\n")),
    "pandas, regionID": (".csv", ",regionID,regionName\n" + sorted_rows("{row},{n},{name}\n")),
    "pandas, other names": (".csv", ",id,area\n" + sorted_rows("{row},{n},{name}\n")),
    "R": (".csv", '"","code","name"\n' + sorted_rows('"{row}",{n},"{name}"\n', 1)),
    "R with tabs": (".tsv", '"code"\t"name"\n' + sorted_rows('"{row}"\t{n}\t"{name}"\n', 1)),
    "R with spaces": (".txt", '"code" "name"\n' + sorted_rows('"{row}" {n} "{name}"\n', 1)),
    "other codes": (".csv", ",name,code\n" + rows("{n},{name},200{n}\n")),
    "from 0, other codes": (".csv", "index,name,id\n" + rows("{n},{name},200{n}\n", 0)),
    "another order from 0": (".csv", "index,name,rank\n0,V1,2\n1,V2,0\n2,MT,1\n"),
    "another order": (".csv", "index,name,index_17network\n1,V1,3\n2,V2,1\n3,MT,2\n"),
    "spaces": (".txt", "name index hemi\n" + rows("{name} {n} L\n")),
    "FreeSurfer": (".txt", "#No. Label Name: R G B A\n0 Unknown 0 0 0 0\n" + rows("{n}  {name}  1 2 3 0\n")),
    "Schaefer": (".txt", rows("{n}\t{name}\t120\t18\t131\t0\n")),
    "FSLeyes": (".lut", rows("{n} 0.47 0.07 0.51 {name}\n")),
    "ITK-SNAP": (".txt", '# IDX\n 0 0 0 0 0 0 0 "Clear Label"\n' + rows(' {n} 255 0 0 1 1 1 "{name}"\n')),
    "AAL for SPM": (".txt", rows("F{n}G\t{name}\t{n}\n")),
    "AAL for MRIcron": (".nii.txt", rows("{n} {name} 200{n}\r\n") + "\r\n"),
    "AAL3": (".nii.txt", "1 V1 1\n2 V2 \n3 MT 3\n"),
    "AAL XML": (".xml", FSL.format("Label", rows("<label><index>{n}</index><name>{name}</name></label>"))),
    "FSL labels": (".xml", FSL.format("Label", rows('<label index="{n}" x="1">{name}</label>'))),
    "FSL probabilities": (".xml", FSL.format("Probabilistic", rows('<label index="{n}">{name} </label>', 0))),
    "Workbench": (".txt", rows("{name}\n{n} 120 18 131 255\n")),
    "list": (".txt", rows("{name}\n")),
    "list with background": (".txt", "Background\n" + rows("{name}\n")),
    "list with header": (".csv", "name\n" + rows("{name}\n")),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("labels", [(1, 2, 3), (1, 3)])
def test_layouts(tmp_path, layout, labels):
    atlas, (ending, content) = write_atlas(tmp_path / "a.nii.gz", labels), LAYOUTS[layout]
    (table := tmp_path / f"a{ending}").write_bytes(content.encode())
    assert names_of(atlas) == names_of(atlas, table) == {label: NAMES[label] for label in labels}
    assert region_files(atlas) == [atlas, table]


@pytest.mark.parametrize(
    ("content", "labels", "expected"),
    [
        ("1 Network 1\n2 Network 2\n", (1, 2), ["Network 1", "Network 2"]),
        ("1 Area 17 9 9 9 0\n2 Area 18 9 9 9 0\n", (1, 2), ["Area 17", "Area 18"]),
        ('1 9 9 9 1 1 1 "3rd ventricle, left"\n', (1,), ["3rd ventricle, left"]),
        ("Left Area 1\nLeft Area 2\n", (1, 2), ["Left Area 1", "Left Area 2"]),
        ("V1\n4\n3b\n", (1, 2, 3), ["V1", "4", "3b"]),
        (
            "index,name\n0,Left A\n1,Right A\n4,Left C\n5,Right C\n",
            range(1, 7),
            ["Left A", "Right A", "3", "4", "Left C", "Right C"],
        ),
        ("index,name\n0,Unknown\n1,A\n2,B\n", (1, 2, 3), ["A", "B", "3"]),
        ("index,name\n0,Hintergrund\n3,A\n17,B\n", (3, 17), ["A", "B"]),
        ("index,name\n1,A\n2,B\n3,C\n", (2,), ["B"]),
        ("index,Nummer,name\n0,2,A\n1,1,B\n", (1, 2), ["B", "A"]),
        ("0,2,A\n1,1,B\n", (1, 2), ["B", "A"]),
        ("index,id,name\n1,17,A\n2,3,B\n", (3, 17), ["B", "A"]),
    ],
)
def test_names_with_numbers_and_tables_with_gaps(tmp_path, content, labels, expected):
    (tmp_path / "names.txt").write_text(content)
    assert list(names_of(write_atlas(tmp_path / "a.nii", labels), tmp_path / "names.txt").values()) == expected


@pytest.mark.parametrize(
    ("content", "labels", "cause"),
    [
        ("index,name\n0,A\n1,B\n2,C\n", (1, 2), "may count from 0"),
        ("index,name\n0,A\n1,B\n2,C\n", (2, 17, 30), "may count from 0"),
        ("index,name\n2,A\n3,B\n16,C\n", (3, 4, 17), "one less"),
        ("index,name\n1,Background\n2,A\n3,B\n", (1, 2), "one more"),
        ("My atlas\nA\nB\n", (1, 2), "3 names with no numbers"),
        ("A\nB\n", (2001, 2002), "2 names with no numbers"),
        ("1,L,V1\n2,R,V1\n", (1, 2), "not a lookup table"),
        ("1 A 9 9 9 0\n2 B\n3 C 9 9 9 0\n", (1, 2), "lacks the colour"),
        ("n/a A 9 9 9 0\n2 B 9 9 9 0\n", (1, 2), "does not give a label"),
        ("AG\tA\t1\nBG\tB\t?\nCG\tC\t3\n", (1, 2), "does not give a label"),
        ('AG\t"A\nA"\t1\nBG\tB\t2\n', (1, 2), "does not give a label"),
        ("index,id,name\n1,2,A\n2,1,B\n", (1, 2), "either index or id could hold"),
        (",rank,name\n1,2,A\n2,1,B\n", (1, 2), "either its unnamed first column or rank"),
        ("index,id,name\n0,2,A\n1,1,B\n2,7,C\n", (1, 2, 3), "either index or id could hold"),
        ("1 A\n1 B\n", (1,), "twice"),
        ("7 A\n", (1,), "names none"),
    ],
)
def test_tables_that_may_misname_are_refused(tmp_path, content, labels, cause):
    (tmp_path / "names.txt").write_text(content)
    with pytest.raises(InputError, match=f"names.txt: .*{cause}"):
        names_of(write_atlas(tmp_path / "a.nii", labels), tmp_path / "names.txt")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", b"Drawn on the mean image.\nAsk Kim for the rest.\n"),
        ("a.txt", b"2019 version\n"),
        ("a.txt", b"1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n"),
        ("a.txt", b""),
        ("a.csv", b"index,volume\n1,200\n2,300\n"),
        ("a.xml", b"<provenance/>"),
        ("a.lut", bytes(range(256)) * 3),
    ],
)
def test_other_files_beside_an_atlas_are_passed_over(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert names_of(write_atlas(tmp_path / "a.nii", (1, 2))) == {1: "1", 2: "2"}


def test_a_table_that_cannot_be_read_is_not_absent(tmp_path):
    (tmp_path / "a.txt").symlink_to("not-fetched")
    with pytest.raises(InputError, match=r"a\.txt: it is a link to a missing file"):
        names_of(write_atlas(tmp_path / "a.nii"))


@pytest.mark.parametrize(
    ("atlas", "table"),
    [
        ("tpl-X_res-02_atlas-HO_desc-th25_dseg.nii.gz", "tpl-X_atlas-HO_dseg.tsv"),
        ("atlas-a_space-X_res-2_dseg.nii.gz", "atlas-a_dseg.tsv"),
        ("Schaefer2018_order_FSLMNI152_2mm.nii.gz", "Schaefer2018_order.txt"),
        ("sub-01/anat/sub-01_desc-aparcaseg_dseg.nii.gz", "desc-aparcaseg_dseg.tsv"),
    ],
)
def test_tables_under_a_shorter_name(tmp_path, atlas, table):
    (tmp_path / table).write_text(LAYOUTS["BIDS"][1])
    assert names_of(write_atlas(tmp_path / atlas)) == NAMES


def test_a_frame_with_row_numbers():
    table = pd.DataFrame({"id": NAMES.keys(), "name": NAMES.values()}).sort_values("name", ignore_index=True)
    assert read_lookup(InMemory("labels", table.reset_index()), labels=NAMES) == NAMES


def test_json(tmp_path):
    atlas, table = write_atlas(tmp_path / "a.nii"), tmp_path / "names.json"
    for content in (NAMES, list(NAMES.values())):
        table.write_text(json.dumps(content, indent=1))
        assert names_of(atlas, table) == NAMES
    table.write_text(json.dumps({"Name": "My atlas"}))
    with pytest.raises(InputError, match="in JSON must give names by label"):
        names_of(atlas, table)
