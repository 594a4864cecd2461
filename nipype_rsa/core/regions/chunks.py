"""Reading the patterns of a few regions at a time, so that memory is bounded."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nipype_rsa.core.errors import InputError
from nipype_rsa.core.numeric.scaling import varies
from nipype_rsa.core.regions.column_sets import Regions

#: With two voxels, every correlation is ±1.
MIN_VOXELS = 3
TOO_FEW_VOXELS = f"fewer than {MIN_VOXELS} usable voxels"


def as_patterns(patterns: Any, n_trials: int, regions: Regions | None) -> tuple[Any, Regions]:
    """Check (n_trials, n_columns) patterns against their regions, without reading them.

    Patterns are an array, or an object with ``shape`` and ``read_columns(columns)`` that stays on disk.
    """
    if not hasattr(patterns, "read_columns"):
        patterns = np.asarray(patterns)
        if patterns.dtype.kind not in "biuf":
            raise InputError(f"patterns must be real numbers; they are {patterns.dtype}")
    shape = patterns.shape
    if len(shape) != 2 or shape[0] != n_trials:
        hint = ". Transpose them?" if shape[1:] == (n_trials,) else ""
        raise InputError(f"patterns must be trials × voxels, with {n_trials} trials; their shape is {shape}{hint}")
    if regions is None:
        return patterns, Regions.whole(shape[1])
    if not isinstance(regions, Regions):
        raise InputError("regions must be a Regions, such as Regions.from_labels(labels) returns")
    if regions.n_columns != shape[1]:
        raise InputError(f"the regions are over {regions.n_columns} columns, but the patterns have {shape[1]}")
    return patterns, regions


@dataclass(frozen=True)
class Chunk:
    """The patterns of some regions, without the voxels and regions that cannot be used."""

    #: (n_voxels, n_trials), and the column of the patterns that each row is.
    values: np.ndarray
    voxels: np.ndarray
    #: The usable regions, over the rows of ``values``, and their positions among all regions.
    regions: Regions
    positions: np.ndarray
    #: The usable size of each region that was asked for.
    n_voxels: np.ndarray

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + self.regions.columns.nbytes


def read_columns(patterns: Any, columns: np.ndarray) -> np.ndarray:
    """A (len(columns), n_trials) copy in float64."""
    read = patterns.read_columns(columns) if hasattr(patterns, "read_columns") else patterns.T[columns]
    return np.ascontiguousarray(read, dtype=np.float64)


def load_chunk(patterns: Any, regions: Regions, positions: np.ndarray, must_vary: Sequence[np.ndarray]) -> Chunk:
    """Read the regions at these positions, dropping voxels that are not finite or are constant in a set of trials."""
    regions, voxels = regions.take(positions).compact()
    values = read_columns(patterns, voxels)
    usable = np.isfinite(np.einsum("ij,ij->i", values, values))
    values[~usable] = 0
    for trials in must_vary:
        usable &= varies(values, trials)
    if not usable.all():
        regions = regions.only(usable)
    enough = np.flatnonzero(regions.sizes >= MIN_VOXELS)
    fitted = regions if len(enough) == len(regions) else regions.take(enough)
    return Chunk(values, voxels, fitted, positions[enough], regions.sizes)
