"""Which elements of a grid are analysed."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from nipype_rsa.core.errors import InputError
from nipype_rsa.io.grids import Grid
from nipype_rsa.io.medial_wall import without_medial_wall


def read_mask(grid: Grid, path: str | Path) -> np.ndarray:
    mask = np.nan_to_num(grid.read(path, most=1)[:, 0]) > 0
    if not mask.any():
        raise InputError(f"{path}: the mask is empty")
    return mask


def brain_mask(grid: Grid, bold: str | Path, mask: str | Path | None) -> np.ndarray:
    """The given mask, or else wherever the first volume is not dark and is not on the medial wall."""
    if mask is not None:
        return read_mask(grid, mask)
    first = np.abs(np.nan_to_num(grid.read(bold, most=1)[:, 0]))
    darkest = 0.1 * np.percentile(first, 98) if grid.has_background else 0
    return without_medial_wall(grid, Path(bold), first > darkest)


def data_mask(grid: Grid, paths: Sequence[Path]) -> tuple[np.ndarray, list[str]]:
    """Where images of estimates hold more than zeros and NaN in their first few maps, as `common_mask` gives it."""
    series = [path for path in paths if grid.require(path).n_maps > 1]
    masks = [np.nan_to_num(grid.read(path, most=4)).any(axis=1) for path in series or paths[:4]]
    masks = [without_medial_wall(grid, paths[0], mask) for mask in masks]
    if series:
        return common_mask(masks, [path.name for path in series])
    return common_mask([np.any(masks, axis=0)], paths[:1])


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
