"""Surface atlases, and the medial wall."""

import nibabel as nib
import numpy as np
import pytest
from nibabel.cifti2 import BrainModelAxis, LabelAxis
from nilearn.datasets import load_fsaverage

from nipype_rsa import InputError
from nipype_rsa.io.images.atlases import atlas_files, region_files
from nipype_rsa.io.images.masks import brain_mask, data_mask
from nipype_rsa.io.images.medial_wall import cortex_files
from nipype_rsa.io.images.opening import open_grid
from tests.studies import load_regions

LABELS = np.array([0, 1, 2, 2], np.int32)
BOTH_SIDES = {1: "L: cuneus", 2: "L: insula", 1001: "R: cuneus", 1002: "R: insula"}


@pytest.fixture(autouse=True)
def no_freesurfer(monkeypatch):
    monkeypatch.delenv("SUBJECTS_DIR", raising=False)


def write_pair(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    for side in "RL":
        image = nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(values)])
        image.to_filename(file := path.with_name(path.name.format(side)))
    return file


def write_bold(folder, space, n_vertices):
    name = f"fmriprep/sub-01/func/sub-01_task-x_hemi-{{}}_space-{space}_bold.func.gii"
    return write_pair(folder / name, np.ones(n_vertices, np.float32))


def write_annot(folder, names):
    colours = np.array([[9, 9, 9, 0], [1, 2, 3, 0], [4, 5, 6, 0]])
    for side in ("rh", "lh"):
        nib.freesurfer.write_annot(path := folder / f"{side}.aparc.annot", LABELS, colours, names)
    return path


def regions_of(folder, atlas, table=None):
    return load_regions(open_grid(write_bold(folder, "fsaverage5", 4)), np.ones(8, bool), [atlas], table)


@pytest.mark.parametrize(
    "content",
    [
        "0 Unknown 0 0 0 0\n1 Left-Exterior 1 1 1 0\n2 Left-White-Matter 1 1 1 0\n1001 ctx-lh-bankssts 1 1 1 0\n"
        "1002 ctx-lh-cingulate 1 1 1 0\n2001 ctx-rh-bankssts 1 1 1 0\n",
        "index\themi\tname\n65793\tL\tunknown\n197121\tL\tcuneus\n65793\tR\tunknown\n197121\tR\tcuneus\n",
        "0 unknown 1 1 1 0\n1 cuneus 1 1 1 0\n2 insula 1 1 1 0\n",
        "insula\ncuneus\n",
    ],
)
def test_a_table_never_misnames_an_annotation(tmp_path, content):
    (tmp_path / "table.txt").write_text(content)
    atlas = write_annot(tmp_path, ["unknown", "cuneus", "insula"])
    assert regions_of(tmp_path, atlas, tmp_path / "table.txt").names == BOTH_SIDES


def test_an_annotation_may_begin_with_a_region(tmp_path):
    named = regions_of(tmp_path, write_annot(tmp_path, ["a", "b", "c"]))
    assert list(named.names.values()) == ["L: a", "L: b", "L: c", "R: a", "R: b", "R: c"]
    assert [list(region) for region in named.regions] == [[0], [1], [2, 3], [4], [5], [6, 7]]


def test_tables_of_one_or_both_hemispheres(tmp_path):
    atlas = write_pair(tmp_path / "a.{}.label.gii", LABELS)
    assert regions_of(tmp_path, atlas).names == {1: "L: 1", 2: "L: 2", 1001: "R: 1", 1002: "R: 2"}
    (tmp_path / "both.txt").write_text("1 cuneus\n2 insula\n")
    assert regions_of(tmp_path, atlas, tmp_path / "both.txt").names == BOTH_SIDES
    (tmp_path / "raised.txt").write_text("1 a\n2 b\n1001 c\n1002 d\n")
    assert list(regions_of(tmp_path, atlas, tmp_path / "raised.txt").names.values()) == ["a", "b", "c", "d"]
    atlas = write_pair(tmp_path / "hemi-{}_dseg.label.gii", LABELS)
    (tmp_path / "hemi-L_dseg.tsv").write_text("index\tname\n1\ta\n2\tb\n")
    (tmp_path / "hemi-R_dseg.tsv").write_text("index\tname\n1\tc\n2\td\n")
    assert list(regions_of(tmp_path, atlas).names.values()) == ["L: a", "L: b", "R: c", "R: d"]
    assert set(region_files(atlas)) == set(tmp_path.glob("hemi-*"))


def test_a_pair_of_cifti_atlases(tmp_path):
    table = {label: (name, (0, 0, 0, 1)) for label, name in enumerate(["???", "cuneus", "insula"])}
    for side, structure in (("L", "cortex_left"), ("R", "cortex_right")):
        axes = LabelAxis(["a"], [table]), BrainModelAxis.from_mask(np.ones(4), structure)
        nib.Cifti2Image(LABELS[None].astype(np.float32), axes).to_filename(tmp_path / f"a.{side}.32k.dlabel.nii")
    (atlas,) = atlas_files(tmp_path / "*.dlabel.nii")
    named = regions_of(tmp_path, atlas)
    assert named.names == BOTH_SIDES
    assert [list(region) for region in named.regions] == [[1], [2, 3], [5], [6, 7]]


def test_a_hemisphere_that_was_not_fetched(tmp_path):
    atlas, bold = write_annot(tmp_path, ["unknown", "a", "b"]), write_bold(tmp_path, "fsnative", 4)
    for path in (tmp_path / "rh.aparc.annot", bold.with_name(bold.name.replace("hemi-L", "hemi-R"))):
        path.unlink()
        path.symlink_to("not-fetched")
    with pytest.raises(InputError, match=r"rh\.aparc\.annot: it is a link"):
        regions_of(tmp_path, atlas)
    with pytest.raises(InputError, match=r"hemi-R.*: it is a link"):
        open_grid(bold)


def test_a_mesh_of_another_space(tmp_path):
    mesh = write_pair(tmp_path / "tpl-fsLR_hemi-{}_midthickness.surf.gii", LABELS)
    with pytest.raises(InputError, match="named for the space fsLR"):
        load_regions(open_grid(write_bold(tmp_path, "fsaverage", 4)), np.ones(8, bool), radius=6, mesh=mesh)


@pytest.mark.parametrize(
    ("space", "n_vertices", "source"),
    [
        ("fsaverage5", 10242, "fmriprep/sourcedata/freesurfer/fsaverage5"),
        ("fsaverage6", 40962, "freesurfer/fsaverage"),
        ("fsaverage6", 40962, "installed/fsaverage6"),
        ("fsnative", 12000, "fmriprep/sourcedata/freesurfer/sub-01"),
        ("fsnative", 12000, "fmriprep/sub-01/anat/sub-01_hemi-{}_desc-cortex_mask.label.gii"),
        ("fsnative", 12000, "fmriprep/sub-01/ses-1/anat/sub-01_ses-1_hemi-{}_thickness.shape.gii"),
    ],
)
def test_the_medial_wall_is_left_out(tmp_path, monkeypatch, space, n_vertices, source):
    monkeypatch.setenv("SUBJECTS_DIR", str(tmp_path / "installed"))
    bold, cortex = write_bold(tmp_path, space, n_vertices), np.arange(n_vertices) % 12 > 0
    if source.endswith(".gii"):
        write_pair(tmp_path / source, cortex.astype(np.float32))
    else:
        (tmp_path / source / "label").mkdir(parents=True)
        vertices = [*np.flatnonzero(cortex), *[160000] * source.endswith("fsaverage")]
        for side in ("lh", "rh"):
            lines = ["#!ascii label", len(vertices), *(f"{vertex} 0 0 0 0" for vertex in vertices)]
            (tmp_path / source / f"label/{side}.cortex.label").write_text("\n".join(map(str, lines)))
    grid = open_grid(bold)
    for mask in (brain_mask(grid, None), data_mask([grid])[0]):
        np.testing.assert_array_equal(mask, np.tile(cortex, 2))
    assert load_regions(grid, mask).regions.sizes[0] == 2 * cortex.sum()
    assert len(cortex_files(grid)) == 2


def test_fsaverage5_needs_no_files_to_lose_its_wall(tmp_path):
    bold = write_bold(tmp_path, "fsaverage5", 10242)
    mask, white = brain_mask(open_grid(bold), None), load_fsaverage()["white_matter"].parts
    x, y, z = np.vstack([white["left"].coordinates, white["right"].coordinates]).T
    beside_thalamus = (np.abs(x) < 10) & (np.abs(y + 15) < 10) & (np.abs(z - 5) < 10)
    assert beside_thalamus.any() and not mask[beside_thalamus].any()
    assert mask[(np.abs(x) > 45) | (z > 40) | (y < -60)].all()
    assert 0.9 < mask.mean() < 0.94


def test_a_wall_that_cannot_be_found_is_not_analysed(tmp_path):
    grid = open_grid(write_bold(tmp_path, "fsaverage6", 40962))
    mask = brain_mask(grid, None)
    with pytest.raises(InputError, match="data on the medial wall"):
        load_regions(grid, mask)
    atlas = write_pair(tmp_path / "a.{}.label.gii", (np.arange(40962) < 9).astype(np.int32))
    assert list(load_regions(grid, mask, [atlas]).regions.sizes) == [9, 9]
