"""From null draws to p-values, a block of regions at a time."""

import math
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from nipype_rsa.core.options.metrics import direction

#: The level at which summaries and reports call a family-wise p-value significant.
ALPHA = 0.05
#: Draws beyond this many bytes go to a temporary file.
_IN_MEMORY_BYTES = 2**27
_BLOCK_VALUES = 2**21
# Scores tie if they are within these shares of the draws' sd or of their own size, or within the last number itself.
# By the bytes of a draw: those in float32 are correlations.
_ROUNDING = {8: (1e-10, 1e-10, 0.0), 4: (1e-5, 1e-6, 1e-7)}
Enhance = Callable[[np.ndarray], np.ndarray]


def empty_null(
    columns: Sequence[str], n_regions: int, n_draws: int, scratch: Path | None = None, dtype: DTypeLike = np.float64
) -> dict[str, np.ndarray]:
    """A (n_regions, n_draws) array of NaN for each column. Large ones are on disk, in ``scratch`` if it is given."""
    shape = (len(columns), n_regions, n_draws)
    if np.dtype(dtype).itemsize * math.prod(shape) <= _IN_MEMORY_BYTES:
        draws = np.full(shape, np.nan, dtype)
    else:
        with tempfile.TemporaryFile(dir=scratch) as file:
            # Written out first: a full disk is then an error here, and not a bus error in the middle of the work.
            for _ in range(0, math.prod(shape), _BLOCK_VALUES):
                file.write(np.full(_BLOCK_VALUES, np.nan, dtype).data)
            file.flush()
            draws = np.memmap(file, dtype, "r+", shape=shape)
    return dict(zip(columns, draws, strict=True))


def with_inference(scores: pd.DataFrame, null: dict[str, Any]) -> pd.DataFrame:
    """The scores with ``p_``, ``z_``, ``pfwe_``, ``pfdr_``, ``null_mean_`` and ``null_sd_`` of each tested column."""
    added: dict[str, np.ndarray] = {}
    for column, draws in null.items():
        summary = summarize(scores[column].to_numpy(), draws, direction(column, scores))
        added |= {f"{name}_{column}": values for name, values in summary.items()}
    return pd.concat([scores, pd.DataFrame(added, index=scores.index)], axis=1)


def summarize(observed: np.ndarray, null: Any, sign: int = 1, enhance: Enhance | None = None) -> dict[str, np.ndarray]:
    """Test each region's score against its row of (n_regions, n_draws) draws, which may stay on disk.

    A draw with no score counts as worse than any other. ``enhance`` transforms each map of z before its maximum.
    """
    n_regions, n_draws = null.shape
    of_sd, of_size, least = _ROUNDING[null.dtype.itemsize]
    mean, sd, at_least, centre, spread = np.full((5, n_regions), np.nan)
    largest = np.full(n_draws, -np.inf)
    for block in region_blocks(n_regions, n_draws):
        draws, own = sign * np.asarray(null[block], np.float64), sign * observed[block, None]
        mean[block], sd[block] = moments(draws)
        slack = np.fmax(of_size * np.abs(own), of_sd * sd[block, None]).clip(least)
        at_least[block] = (draws >= own - slack).sum(axis=1)
        # Under the null the observed score is one more draw. Standardising it with them keeps the test exact.
        centre[block], spread[block] = moments(np.concatenate([own, draws], axis=1))
        spread[block][~(spread[block] > slack[:, 0])] = np.nan
        largest = np.fmax(largest, np.fmax.reduce((draws - centre[block, None]) / spread[block, None], axis=0))
    own_z = (sign * observed - centre) / spread
    p = np.where(np.isnan(observed), np.nan, (1 + at_least) / (1 + n_draws))
    if enhance:
        own_z, step = enhance(own_z), 1 + 4 * _BLOCK_VALUES // n_regions
        for start in range(0, n_draws, step):
            maps = (sign * np.asarray(null[:, start : start + step]).T - centre) / spread
            largest[start : start + step] = [enhance(z).max() for z in maps]
    # Standardising and enhancing magnify the rounding.
    to_reach = own_z - 10 * of_sd * np.fmax(np.abs(own_z), 1)
    beaten = np.searchsorted(np.sort(largest), np.nan_to_num(to_reach, nan=-np.inf))
    family_wise = (1 + n_draws - beaten) / (1 + n_draws)
    if not enhance:
        # With enhancement, its neighbours may rightly make a region more certain than it is alone.
        family_wise = np.maximum(family_wise, p)
    return {
        "p": p,
        "z": (sign * observed - mean) / np.where(sd > np.fmax(of_size * np.abs(mean), least), sd, np.nan),
        "pfwe": np.where(np.isnan(p), np.nan, family_wise),
        "pfdr": false_discovery(p),
        "null_mean": sign * mean,
        "null_sd": sd,
    }


def region_blocks(n_regions: int, n_draws: int) -> list[slice]:
    """Rows to read at a time, which bound the memory."""
    step = 1 + _BLOCK_VALUES // n_draws
    return [slice(start, start + step) for start in range(0, n_regions, step)]


def false_discovery(p: np.ndarray) -> np.ndarray:
    """Benjamini-Hochberg adjusted p-values, among those that are not NaN."""
    # scipy.stats has this too, but takes longer to import than a small analysis does to run.
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum.accumulate((p[order] * len(order) / np.arange(1, len(order) + 1))[::-1])[::-1]
    return adjusted


def moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's mean and sd, without its NaNs."""
    if values.shape[1] > 1 and not np.isnan(mean := values.mean(axis=1)).any():
        centred = values - mean[:, None]
        return mean, np.sqrt(np.einsum("ij,ij->i", centred, centred) / (values.shape[1] - 1))
    n = np.count_nonzero(~np.isnan(values), axis=1)
    mean = np.nansum(values, axis=1) / np.where(n > 0, n, np.nan)
    return mean, np.sqrt(np.nansum((values - mean[:, None]) ** 2, axis=1) / np.where(n > 1, n - 1, np.nan))
