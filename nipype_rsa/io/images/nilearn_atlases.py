"""The atlases that nilearn fetches, and its maskers, as images and names."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from nipype_rsa.core.errors import InputError


def unpack_atlas(atlas: Any) -> tuple[Any, Any]:
    """The label image and any names. Whatever is neither a fetched atlas nor a masker is the image itself."""
    if hasattr(atlas, "labels_img"):
        if atlas.background_label != 0:
            raise InputError(f"atlas: its background_label must be 0; it is {atlas.background_label}")
        _refuse_smoothing(atlas, "atlas")
        return atlas.labels_img, _names_in_masker(atlas)
    if isinstance(atlas, Mapping) and "map_left" in atlas:
        raise InputError(
            "atlas: put its map_left and map_right into a SurfaceImage, and give its labels as atlas_labels"
        )
    if isinstance(atlas, Mapping) and "maps" in atlas:
        if (table := atlas.get("lut")) is not None:
            return atlas["maps"], table
        if "indices" in atlas:
            return atlas["maps"], pd.DataFrame({"index": atlas["indices"], "name": atlas["labels"]})
        return atlas["maps"], atlas.get("labels")
    return atlas, None


def unpack_mask(mask: Any) -> Any:
    """A masker's mask. Anything else is the mask itself."""
    if not hasattr(mask, "mask_img"):
        return mask
    _refuse_smoothing(mask, "mask")
    if (image := getattr(mask, "mask_img_", mask.mask_img)) is None:
        raise InputError("mask: this masker has no mask yet; fit it first")
    return image


def mask_in_atlas(atlas: Any) -> Any:
    """The mask that a labels masker keeps its regions within, if it has one."""
    return atlas.mask_img if hasattr(atlas, "labels_img") else None


def _names_in_masker(masker: Any) -> Any:
    """nilearn decides which label each name of a list belongs to."""
    from sklearn.base import clone

    if masker.lut is not None or masker.labels is None:
        return masker.lut
    fitted = masker if hasattr(masker, "lut_") else clone(masker).set_params(reports=False, mask_img=None).fit()
    return fitted.lut_[["index", "name"]]


def _refuse_smoothing(masker: Any, name: str) -> None:
    if masker.smoothing_fwhm:
        raise InputError(
            f"{name}: a masker only says which voxels to use here. For its smoothing, use smooth_img first"
        )
