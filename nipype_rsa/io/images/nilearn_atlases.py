"""The atlases that nilearn fetches, and its labels maskers, as an image and its names."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from nipype_rsa.core.errors import InputError


def unpack_atlas(atlas: Any) -> tuple[Any, Any]:
    """The label image and any names. Whatever is neither a fetched atlas nor a masker is the image itself."""
    if hasattr(atlas, "labels_img"):
        if atlas.background_label != 0:
            raise InputError(f"atlas: its background_label must be 0; it is {atlas.background_label}")
        return atlas.labels_img, atlas.labels if atlas.lut is None else atlas.lut
    if isinstance(atlas, Mapping) and "maps" in atlas:
        if (table := atlas.get("lut")) is not None:
            return atlas["maps"], table
        if "indices" in atlas:
            return atlas["maps"], pd.DataFrame({"index": atlas["indices"], "name": atlas["labels"]})
        return atlas["maps"], atlas.get("labels")
    return atlas, None
