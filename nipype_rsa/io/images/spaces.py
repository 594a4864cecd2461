"""Whether an atlas, a mask or a mesh is in the data's space, as far as its name, folder and header can tell."""

import os
import re
from pathlib import Path

import numpy as np

from nipype_rsa.core.errors import InputError, blame
from nipype_rsa.io.files import read_json, reading
from nipype_rsa.io.names import beside, entities, is_surface, stem
from nipype_rsa.io.sources import Source, path_of

_ANATOMICAL = ("T1w", "anat", "individual", "native", "fsnative")
_FUNCTIONAL = ("boldref", "func", "bold", "run", "sbref")
_NATIVE = (*_ANATOMICAL, *_FUNCTIONAL, "T2w", "ACPC", "orig", "scanner", "session")
_TEMPLATE_SPACE = r"(?<![a-z])(?:(?:fsl|in)?mni|icbm)(?![a-z])|talairach|tlrc|colin27|fsaverage|cvs_avg35"
_TEMPLATE_WORD = re.compile(
    _TEMPLATE_SPACE + r"|(?<![a-z])(?:aal|aicha|tian)(?![a-z])|schaefer|harvard.?oxford|yeo2011|brainnetome|juelich"
    r"|julich|neuromorphometrics",
    re.IGNORECASE,
)
# SPM puts a w before the name of a file that it has warped.
_WARPED_TO_TEMPLATE = re.compile(
    _TEMPLATE_SPACE + r"|mni|standard|template|normali[sz]ed|warped|std(?![a-z])|^w[a-z]{0,2}sub-", re.IGNORECASE
)
_NATIVE_WORD = re.compile(r"(?<![a-z])(?:in|to)?(?:t1w?|anat|native|func|subj|subject)(?![a-z])", re.IGNORECASE)
_FREESURFER_VOLUME = re.compile(r"(?<![a-z])(?<!atlas-)((aparc)?aseg|wmparc)(?![a-z])|^([lr]h\.)?ribbon(\.|$)")
_OWN_ANATOMY_WORD = re.compile(r"(?<![a-z])(?:in|to)?(?:t1w?|native|fsnative|ribbon)(?![a-z\d])", re.IGNORECASE)
_FMRIPREP_VOLUME = re.compile(r"_(desc-(aparc)?aseg_dseg|desc-(brain|ribbon)_mask)$")
_TEMPLATE_CODES = {3: "Talairach space", 4: "MNI space", 5: "a template's space"}
# The middle of the field of view, in mm, of FSL's, SPM's and ICBM's grids, and of atlases cropped from them.
_MNI_MIDDLE = np.array([[-3, -22, 0], [3, -14, 25]])


def check_space(path: Path, space: str, subject: str | None, *, shared: bool = False) -> None:
    """Refuse a file that is for another space or participant than the data.

    ``shared`` says that the same file is given for several participants.
    """
    with blame(path):
        named = _named_space(path)
        if named and _family(named) != _family(space):
            raise InputError(f"it is named for the space {named}, but the data are in {space}")
        if not named and "task" in entities(path) and _FMRIPREP_VOLUME.search(stem(path)):
            if space not in _FUNCTIONAL:
                raise InputError(f"with no space- in its name it is in its run's space, but the data are in {space}")
        elif space in _NATIVE:
            _check_for_native_data(path, space, subject, shared)
        elif not named and not is_surface(path) and _is_anatomical(path, subject):
            raise InputError(
                f"it is in a participant's own anatomy (T1w), but the data are in {space}. Choose the data with "
                f"--space T1w, or give a file in {space}, with space-{space} in its name"
            )


def check_space_of(source: Source, data: Source) -> None:
    """The same, where both have a file and that of the data says its space."""
    path, space = path_of(source), data_space(data)
    if path and space and path.exists():
        check_space(path, space, entities(_original_name(Path(str(data)))).get("sub"))


def data_space(data: Source) -> str | None:
    path = path_of(data)
    return _space_entity(_original_name(path)) if path else None


def _original_name(data: Path) -> Path:
    """A node's own output, such as ``desc-lss_betaseries``, is in the space of the first source in its sidecar."""
    is_own = re.match(r"(hemi-[LR]_)?desc-", data.name) and os.path.lexists(beside(data, ".json"))
    if is_own and (sources := read_json(beside(data, ".json")).get("Sources")):
        return Path(str(sources[0]))
    return data


def _check_for_native_data(path: Path, space: str, subject: str | None, shared: bool) -> None:
    owner = _owner(path)
    if owner and subject and owner != subject:
        raise InputError(f"it is in the anatomy of sub-{owner}, not sub-{subject}; put {{subject}} in its path")
    if shared and not owner:
        raise InputError(
            f"it is one file for several participants, but in the space {space} each has their own anatomy. Put "
            "{subject} in its path, or choose data in a template's space with --space"
        )
    # A participant's surface has its own number of vertices, which is checked when it is read.
    if is_surface(path) or (owner and _named_space(path)):
        return
    sign = _template_in_header(path)
    # An atlas often keeps its name when it is warped to a participant.
    is_warped = owner or _NATIVE_WORD.search(stem(path)) or _mentions(path, subject)
    if not sign and not is_warped and (word := _TEMPLATE_WORD.search(path.name)):
        sign = f"its name has {word[0]!r}"
    if sign:
        raise InputError(
            f"it is in a template's space ({sign}), but the data are in the participant's own, {space}. Choose "
            f"data in that template's space with --space, or warp it and name it sub-{subject or '*'}_space-{space}_*"
        )


def _space_entity(path: Path) -> str | None:
    found = entities(path)
    # Early versions of fMRIPrep end a name with space-fsaverage5.L
    return (found.get("space") or found.get("tpl") or "").split(".")[0] or None


def _named_space(path: Path) -> str | None:
    if (named := _space_entity(path)) or not is_surface(path):
        return named
    # These two meshes come in the same size, 164k, with their vertices in different places.
    is_fslr, is_fsaverage = re.search(r"fs_?LR|fsaverage_LR", path.name), re.search(r"fsaverage(?!_LR)", path.name)
    return None if bool(is_fslr) == bool(is_fsaverage) else "fsLR" if is_fslr else "fsaverage"


def _family(space: str) -> str:
    """One name for spaces that differ at most in density, which is checked by the number of vertices."""
    if space in _ANATOMICAL:
        return "T1w"
    if space in _FUNCTIONAL:
        return "boldref"
    return re.sub(r"(?<=^fsaverage)\d$", "", space.split("+")[0])


def _owner(path: Path) -> str | None:
    """The participant in its name, or else in that of the nearest folder."""
    labels = (re.search(r"(?:^|_)sub-([A-Za-z0-9]+)", part) for part in reversed(path.absolute().parts))
    return next((label[1] for label in labels if label), None)


def _mentions(path: Path, subject: str | None) -> bool:
    """Whether its name or nearest folders have the participant's label without ``sub-``, as in ``rois/s01/``."""
    pattern = rf"(?<![A-Za-z0-9])(?<!res-)(?:s|p|sub|subj|subject)?{re.escape(subject or '')}(?![A-Za-z0-9])"
    return bool(subject) and any(re.search(pattern, part, re.IGNORECASE) for part in path.parts[-3:])


def _is_anatomical(path: Path, subject: str | None) -> bool:
    """Whether a volume with no space in its name is named or kept as one in a participant's anatomy."""
    name, folder = stem(path), path.absolute().parent
    in_subjects_dir = folder.name == "mri" and path.suffix == ".mgz"
    if _TEMPLATE_WORD.search(folder.parent.name if in_subjects_dir else "") or _WARPED_TO_TEMPLATE.search(name):
        return False
    of_freesurfer = in_subjects_dir or _FREESURFER_VOLUME.search(name)
    of_fmriprep = "sub" in entities(path) and (folder.name == "anat" or _FMRIPREP_VOLUME.search(name))
    says_so = (_owner(path) or _mentions(path, subject)) and _OWN_ANATOMY_WORD.search(name)
    return bool(of_freesurfer or of_fmriprep or says_so) and not _template_in_header(path)


def _template_in_header(path: Path) -> str | None:
    """What in a volume's header shows that it is in a template's space. Many templates claim a scanner's space."""
    import nibabel as nib

    with reading(path):
        image = nib.load(path)
        if not hasattr(image, "affine"):
            return None
        if isinstance(image.header, nib.Nifti1Header):
            code = int(image.header["sform_code"]) or int(image.header["qform_code"])
            if code in _TEMPLATE_CODES:
                return f"its header says {_TEMPLATE_CODES[code]}"
        return "it is on a grid of MNI space" if _is_mni_grid(image.shape[:3], image.affine) else None


def _is_mni_grid(shape: tuple[int, ...], affine: np.ndarray) -> bool:
    """A scanner's grid is tilted, or begins at no round coordinate, or is centred elsewhere."""
    axes, origin = affine[:3, :3], affine[:3, 3]
    is_upright = np.count_nonzero(np.abs(axes) > 1e-4) == 3
    is_round = np.allclose(origin * 20, np.round(origin * 20), rtol=0, atol=0.01)
    holds_a_brain = (np.abs(axes @ shape) > 100).all()
    middle = origin + axes @ (np.array(shape) - 1) / 2
    is_centred = ((_MNI_MIDDLE[0] <= middle) & (middle <= _MNI_MIDDLE[1])).all()
    return bool(is_upright and is_round and holds_a_brain and is_centred)
