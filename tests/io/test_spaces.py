"""Regions are in the data's space."""

import nibabel as nib
import numpy as np
import pytest

from nipype_rsa import InputError
from nipype_rsa.interfaces import EstimateTrials
from nipype_rsa.io.images.opening import open_grid
from nipype_rsa.io.images.spaces import check_space
from tests.studies import load_regions

MNI = "MNI152NLin2009cAsym"
SCANNER = nib.affines.from_matvec(20 * np.eye(3), [-88.37, -71.52, -90.11])
FSL_GRID = nib.affines.from_matvec(np.diag([-20, 24, 20]), [90, -126, -72])


def volume(folder, name, affine=SCANNER, code=2):
    (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
    image = (nib.MGHImage if name.endswith(".mgz") else nib.Nifti1Image)(np.ones((10, 10, 10), np.uint8), affine)
    if not name.endswith(".mgz"):
        image.set_sform(affine, code)
    image.to_filename(path)
    return path


@pytest.mark.parametrize(
    ("name", "header", "space"),
    [
        ("ffa.nii", {}, "T1w"),
        ("ffa.nii", {}, MNI),
        ("sub-01_desc-FFA_mask.nii", {}, MNI),
        ("sub-01/anat/sub-01_desc-FFA_mask.nii", {"affine": FSL_GRID}, MNI),
        ("sub-01/anat/sub-01_desc-aparcaseg_dseg.nii", {}, "T1w"),
        ("sub-01_space-anat_dseg.nii", {}, "T1w"),
        ("sub-01_space-T1w_dseg.nii", {"affine": FSL_GRID}, "T1w"),
        ("freesurfer/sub-01/mri/aparc+aseg.mgz", {}, "T1w"),
        ("freesurfer/cvs_avg35_inMNI152/mri/aparc+aseg.mgz", {}, MNI),
        ("sub-01/Schaefer2018_FSLMNI152_2mm.nii", {}, "T1w"),
        ("sub-01_aparc+aseg.nii", {}, "T1w"),
        ("sub-01_aparc+aseg.nii", {"affine": FSL_GRID}, MNI),
        ("sub-01_aparc+aseg_in_MNI.nii", {}, MNI),
        ("sub-01_aseg2std.nii", {}, MNI),
        ("wsub-01_aparc+aseg.nii", {}, MNI),
        ("sub-01_T1w_dseg_to_template.nii", {}, MNI),
        (f"sub-01_T1w_space-{MNI}_dseg.nii", {}, MNI),
        ("atlas-aseg_dseg.nii", {}, MNI),
        ("s01/aal.nii", {}, "T1w"),
        ("aal_in_T1w.nii", {}, "T1w"),
        ("HarvardOxford-sub-maxprob-thr25-2mm.nii", {"affine": FSL_GRID, "code": 4}, MNI),
    ],
)
def test_right_pairings(tmp_path, name, header, space):
    assert check_space(volume(tmp_path, name, **header), space, "01") is None


@pytest.mark.parametrize(
    ("name", "header", "space", "cause"),
    [
        ("Schaefer2018_FSLMNI152_2mm.nii", {}, "T1w", "its name has"),
        ("rois.nii", {"code": 4}, "anat", "header says MNI"),
        ("rois.nii", {"affine": FSL_GRID}, "T1w", "grid of MNI"),
        ("sub-01/rois.nii", {"affine": FSL_GRID}, "T1w", "grid of MNI"),
        ("sub-02/mri/aparc+aseg.mgz", {}, "T1w", "anatomy of sub-02"),
        ("sub-01/anat/sub-01_desc-aparcaseg_dseg.nii", {}, MNI, "own anatomy"),
        ("sub-01/anat/sub-01_dseg.nii", {}, MNI, "own anatomy"),
        ("sub-01_desc-aseg_dseg.nii", {}, MNI, "own anatomy"),
        ("sub-01_aparc+aseg.nii.gz", {}, MNI, "own anatomy"),
        ("bert_wmparc_resampled.nii", {}, MNI, "own anatomy"),
        ("sub-01_T1w_dseg.nii.gz", {}, MNI, "own anatomy"),
        ("s01/ffa_native.nii", {}, MNI, "own anatomy"),
        ("bert/mri/aparc+aseg.mgz", {}, MNI, "own anatomy"),
        ("aparc.a2009s+aseg.nii", {}, MNI, "own anatomy"),
        ("sub-01_task-x_desc-aparcaseg_dseg.nii", {}, "T1w", "run's space"),
    ],
)
def test_wrong_pairings(tmp_path, name, header, space, cause):
    with pytest.raises(InputError, match=cause):
        check_space(volume(tmp_path, name, **header), space, "01")


def test_one_file_cannot_serve_several_anatomies(tmp_path):
    path = volume(tmp_path, "space-T1w_rois.nii")
    with pytest.raises(InputError, match="one file for several participants"):
        check_space(path, "T1w", "01", shared=True)
    check_space(volume(tmp_path, "rois.nii"), MNI, "01", shared=True)


def test_surface_templates(tmp_path):
    for density, space in (("3k", "fsaverage4"), ("10k", "fsaverage5"), ("41k", "fsaverage6"), ("164k", "fsaverage")):
        check_space(tmp_path / f"tpl-fsaverage_hemi-L_den-{density}_dseg.label.gii", space, "01")
    check_space(tmp_path / "sub-01/anat/sub-01.L.aparc.32k_fs_LR.label.gii", "fsLR", "01")
    for name, space in (("a.L.164k_fs_LR.label.gii", "fsaverage"), ("tpl-fsaverage_hemi-L_dseg.label.gii", "fsnative")):
        with pytest.raises(InputError, match="named for the space"):
            check_space(tmp_path / name, space, "01")


def test_the_name_of_the_patterns_gives_their_space(tmp_path):
    atlas, everywhere = volume(tmp_path, "rois.nii", code=4), np.ones(1000, bool)
    assert load_regions(open_grid(volume(tmp_path, "beta_0001.nii")), everywhere, [atlas]).names == {1: "rois"}
    with pytest.raises(InputError, match="template's space"):
        load_regions(open_grid(volume(tmp_path, "sub-01_space-T1w_betaseries.nii")), everywhere, [atlas])


def test_trial_estimates_are_in_the_space_of_their_run(tmp_path):
    bold = tmp_path / "sub-01_space-T1w_bold.nii"
    nib.Nifti1Image(np.random.default_rng(0).normal(100, 1, (10, 10, 10, 40)), SCANNER).to_filename(bold)
    (events := tmp_path / "events.tsv").write_text("onset\tduration\ttrial_type\n4\t2\ta\n30\t2\tb\n")
    estimates = EstimateTrials(bold=bold, events=events, repetition_time=2).run(cwd=tmp_path).outputs.betaseries
    with pytest.raises(InputError, match="template's space"):
        load_regions(open_grid(estimates), np.ones(1000, bool), [volume(tmp_path, "rois.nii", code=4)])
