import gzip

import nibabel as nib
import numpy as np
import pytest
from nilearn.image import resample_to_img

from nipype_rsa import InputError, Regions
from nipype_rsa.io.images.atlases import atlas_files
from nipype_rsa.io.images.masks import common_mask
from nipype_rsa.io.images.opening import open_grid
from nipype_rsa.io.images.spaces import check_space
from tests.studies import load_regions


def save(path, data, affine):
    nib.Nifti1Image(data, affine).to_filename(path)
    return path


@pytest.fixture
def brain(tmp_path):
    affine = nib.affines.from_matvec(3 * np.eye(3), [-9, -9, -9])
    return save(tmp_path / "bold.nii", np.ones((7, 7, 7), np.float32), affine)


def labels_of(brain, atlas):
    named, labels = load_regions(open_grid(brain), np.ones(343, bool), [atlas]), np.zeros(343)
    labels[named.regions.columns] = np.repeat(named.regions.ids, named.regions.sizes)
    return labels, named


def test_fine_flipped_and_float_atlases(tmp_path, rng, brain):
    fine, affine = (
        rng.choice([0, 3, 4, 1002], (21, 21, 21)).astype(np.int16),
        nib.affines.from_matvec(np.eye(3), [-10] * 3),
    )
    fine[0, 0, 0] = 17
    plain = save(tmp_path / "plain.nii.gz", fine, affine)
    flipped = save(tmp_path / "flipped.nii.gz", fine[::-1].astype(np.float32), np.diag([-1, 1, 1, 1]) @ affine)
    expected = resample_to_img(plain, brain, "nearest").get_fdata().ravel()
    for atlas in (plain, flipped):
        labels, named = labels_of(brain, atlas)
        np.testing.assert_array_equal(labels, expected)
        assert (list(named.names), named.regions.sizes[2]) == ([3, 4, 17, 1002], 0)


def test_atlases_that_are_refused(tmp_path, rng, brain):
    affine = nib.load(brain).affine
    far = nib.affines.from_matvec(np.eye(3), [18, 0, 0]) @ affine
    for name, data, own_affine, cause in (
        ("probability.nii", rng.random((7, 7, 7)), affine, "probability map"),
        ("stack.nii", np.ones((7, 7, 7, 2), np.uint8), affine, "stack of maps"),
        ("shifted.nii", np.ones((7, 7, 7), np.uint8), far, "barely overlaps"),
        ("empty.nii", np.zeros((7, 7, 7), np.uint8), affine, "no region"),
    ):
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            labels_of(brain, save(tmp_path / name, data, own_affine))
    for name, cause in (
        ("tpl-MNI152NLin6Asym_dseg.nii", "named for the space"),
        ("sub-02_space-T1w_dseg.nii", "anatomy of sub-02"),
    ):
        with pytest.raises(InputError, match=cause):
            check_space(tmp_path / name, "T1w", "01")


def test_masks_may_overlap(tmp_path, brain):
    (tmp_path / "rois").mkdir()
    x = np.indices((7, 7, 7))[0]
    for name, mask in (("FFA", x < 4), ("PPA", x > 2)):
        save(tmp_path / f"rois/sub-01_desc-{name}_mask.nii.gz", 255 * mask.astype(np.uint8), nib.load(brain).affine)
    for spec in (tmp_path / "rois", tmp_path / "rois/*_mask.nii.gz"):
        named = load_regions(open_grid(brain), np.ones(343, bool), atlas_files(spec))
        assert named.names == {1: "FFA", 2: "PPA"}
        assert [len(region) for region in named.regions] == [196, 196]


def test_a_small_mask_is_named():
    whole, half = np.ones(10, bool), np.arange(10) < 5
    mask, warnings = common_mask([whole, half, whole], ["run-1", "run-2", "run-3"])
    assert (mask == half).all() and len(warnings) == 1 and "run-2 covers only 50%" in warnings[0]


def test_nan_is_outside_a_mask(tmp_path, brain):
    masks = {"a": [1, np.nan, 0, 1], "b": np.ma.array([1, 1, 1, 0], mask=[1, 0, 0, 0]), "c": [True, None, False, False]}
    assert [list(region) for region in Regions.from_masks(masks)] == [[0, 3], [1, 2], [0]]
    half = np.where(np.indices((7, 7, 7))[0] < 4, 1, np.nan)
    path = save(tmp_path / "half.nii", half, nib.load(brain).affine)
    assert labels_of(brain, path)[0].sum() == len(Regions.searchlight(nib.load(path))) == 196


@pytest.mark.parametrize("name", ["afni.nii", "afni.nii.gz"])
def test_axes_of_length_one(tmp_path, rng, brain, name):
    values, affine = rng.random((7, 7, 7, 1, 5), np.float32), nib.load(brain).affine
    grid = open_grid(path := save(tmp_path / name, values, affine))
    assert grid.n_maps == 5
    np.testing.assert_array_equal(open_grid(path, like=grid).read(), values.reshape(343, 5))
    inside = (values[..., 0, 0] > 0.3).astype(np.uint8)
    expected = Regions.searchlight(nib.Nifti1Image(inside, affine))
    for shape in ((7, 7, 7, 1), (7, 7, 7, 1, 1)):
        mask = save(tmp_path / f"mask_{name}", inside.reshape(shape), affine)
        np.testing.assert_array_equal(open_grid(mask, like=grid).read()[:, 0], inside.ravel())
        np.testing.assert_array_equal(labels_of(brain, mask)[0], inside.ravel())
        np.testing.assert_array_equal(Regions.searchlight(nib.load(mask)).columns, expected.columns)
    with pytest.raises(InputError, match="series of volumes"):
        open_grid(save(tmp_path / name, np.ones((7, 7, 7, 2, 3)), affine))


@pytest.mark.parametrize(
    ("shape", "cause"),
    [((3000, 3000, 3000), "too many voxels in a volume"), ((500, 500, 500), "too small"), ((7, -7, 7), "damaged")],
)
def test_headers_are_checked_before_any_data_are_read(tmp_path, brain, shape, cause):
    content = bytearray(brain.read_bytes())
    content[42:48] = np.array(shape, "<i2").tobytes()
    (path := tmp_path / "huge.nii.gz").write_bytes(gzip.compress(content))
    for read in (open_grid, lambda atlas: labels_of(brain, atlas)):
        with pytest.raises(InputError, match=f"huge.nii.gz: .*{cause}"):
            read(path)


def test_a_gifti_header_is_checked_too(tmp_path):
    (path := tmp_path / "lh.func.gii").write_text(
        '<GIFTI NumberOfDataArrays="1"><DataArray Dim0="9000000000"/></GIFTI>'
    )
    with pytest.raises(InputError, match="too many vertices in a hemisphere"):
        open_grid(path)
