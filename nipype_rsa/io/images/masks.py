"""Which elements of a grid are analysed."""

from collections.abc import Sequence

import numpy as np

from nipype_rsa.core.errors import InputError
from nipype_rsa.io.images.grids import ColumnGrid, Grid
from nipype_rsa.io.images.medial_wall import without_medial_wall
from nipype_rsa.io.images.opening import open_grid
from nipype_rsa.io.sources import Source, name_of


def read_mask(grid: Grid, source: Source) -> np.ndarray:
    mask = np.nan_to_num(open_grid(source, like=grid).read(most=1)[:, 0]) > 0
    if not mask.any():
        raise InputError(f"{source}: the mask is empty")
    return mask


def brain_mask(bold: Grid, mask: Source | None) -> np.ndarray:
    """The given mask, or else wherever the first volume is not dark and is not on the medial wall."""
    if mask is not None:
        return read_mask(bold, mask)
    if isinstance(bold, ColumnGrid):
        return np.ones(bold.size, dtype=bool)
    first = np.abs(np.nan_to_num(bold.read(most=1)[:, 0]))
    darkest = 0.1 * np.percentile(first, 98) if bold.has_background else 0
    return without_medial_wall(bold, first > darkest)


def data_mask(images: Sequence[Grid]) -> tuple[np.ndarray, list[str]]:
    """Where images of estimates hold more than zeros and NaN in their first few maps, as `common_mask` gives it."""
    if isinstance(images[0], ColumnGrid):
        return np.ones(images[0].size, dtype=bool), []
    series = [image for image in images if image.n_maps > 1]
    masks = [np.nan_to_num(image.read(most=4)).any(axis=1) for image in series or images[:4]]
    masks = [without_medial_wall(images[0], mask) for mask in masks]
    if series:
        return common_mask(masks, [name_of(image.source) for image in series])
    return common_mask([np.any(masks, axis=0)], [images[0].source])


def common_mask(masks: Sequence[np.ndarray], names: Sequence[object]) -> tuple[np.ndarray, list[str]]:
    """The intersection, and a warning for each mask that is much smaller than most."""
    n_holding = sum(masks, np.zeros(len(masks[0]), dtype=np.int32))
    usual, common = 2 * n_holding >= len(masks), n_holding == len(masks)
    shares = [(mask & usual).sum() / max(1, usual.sum()) for mask in masks]
    if not common.any():
        raise InputError(
            f"the runs' masks have nothing in common; the smallest is that of {names[int(np.argmin(shares))]}"
        )
    return common, [
        f"The mask of {name} covers only {share:.0%} of the brain, and only voxels in every run are analysed."
        for name, share in zip(names, shares, strict=True)
        if share < 0.9
    ]
