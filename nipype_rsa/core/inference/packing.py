"""Large arrays of draws and of influence, at one byte a value."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nipype_rsa.core.inference.p_values import region_blocks
from nipype_rsa.core.results import Result

#: Arrays with more values than these are packed. Influence has few columns, but there is an array for every score.
MAX_EXACT_DRAWS, MAX_EXACT_INFLUENCE = 2**24, 2**20
_MISSING = 255
# One step fewer than the codes allow, which leaves room to shift the steps onto the anchor.
_N_STEPS = 253


@dataclass(frozen=True, eq=False)
class Packed:
    """An (n_regions, n) array as ``offset + scale × codes``, with an offset and a scale for each region.

    Indexing by rows, or by rows and a slice of columns, gives an array. The parts may be datasets of an open file.
    """

    codes: Any
    scale: Any
    offset: Any

    @classmethod
    def of(cls, values: np.ndarray, anchors: np.ndarray) -> "Packed":
        """Each value moves by at most 1/506 of its row's range, and one that equals its row's anchor stays there."""
        codes = np.empty(values.shape, np.uint8)
        scale, offset = np.empty((2, len(values)), values.dtype)
        for block in region_blocks(*values.shape):
            own = np.asarray(values[block])
            low, high = np.fmin.reduce(own, axis=1), np.fmax.reduce(own, axis=1)
            scale[block] = (high - low) / _N_STEPS
            unit = np.where(scale[block] > 0, scale[block], 1)
            anchor = np.fmin(np.fmax(anchors[block], low), high)
            offset[block] = anchor - np.ceil((anchor - low) / unit) * scale[block]
            steps = np.rint((own - offset[block, None]) / unit[:, None]).clip(0, _MISSING - 1)
            codes[block] = np.where(np.isnan(steps), _MISSING, steps)
        return cls(codes, scale, offset)

    @property
    def shape(self) -> tuple[int, int]:
        return self.codes.shape

    @property
    def dtype(self) -> np.dtype:
        return self.scale.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, place: Any) -> np.ndarray:
        rows, codes = place[0] if isinstance(place, tuple) else place, self.codes[place]
        scale, offset = (np.asarray(part[rows]) for part in (self.scale, self.offset))
        if codes.ndim > scale.ndim:
            scale, offset = scale[..., None], offset[..., None]
        values = np.asarray(codes * scale + offset)
        values[codes == _MISSING] = np.nan
        return values

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)


def pack(result: Result) -> None:
    """Pack its large arrays. A draw that ties with the observed score still does, and an empty group is still 0."""
    for column, draws in (null := result.null or {}).items():
        if draws.size > MAX_EXACT_DRAWS:
            null[column] = Packed.of(draws, result.scores[column].to_numpy())
    for column, values in (influence := result.influence or {}).items():
        if values.size > MAX_EXACT_INFLUENCE:
            influence[column] = Packed.of(values, np.zeros(len(values)))
