"""Standard RSA of RDMs that were computed before."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nipype_rsa.core.chunks import MIN_VOXELS, Workers
from nipype_rsa.core.labels import Labels
from nipype_rsa.core.rdm.analyses import StandardRSA
from nipype_rsa.core.rdm.distances import BATCH_VALUES
from nipype_rsa.core.rdm.rdms import RDMs
from nipype_rsa.core.regions import Regions
from nipype_rsa.core.results import Result
from nipype_rsa.core.settings import PermutationOptions


def compare_stored(rdms: RDMs, models: Mapping[str, pd.DataFrame], method: str, test: PermutationOptions) -> Result:
    """`compare_rdms`, with its options in one piece."""
    stored = _Stored(rdms)
    # Only the sizes matter here, for the counts of voxels in the scores.
    sizes = stored.n_voxels + (0 if rdms.n_dropped_voxels is None else rdms.n_dropped_voxels)
    regions = Regions(rdms.regions, np.append(0, np.cumsum(sizes)), np.empty(0, np.uint32), 0)
    result = StandardRSA(stored, models, method, test).run(np.empty((stored.n_trials, 0)), regions, Workers())
    if rdms.n_voxels is None:
        result.scores[["n_voxels", "n_dropped_voxels"]] = np.nan, 0
    return result


@dataclass
class _StoredChunk:
    positions: np.ndarray
    n_voxels: np.ndarray


class _Stored:
    """Stands in for `Distances`, giving vectors that were computed before."""

    def __init__(self, rdms: RDMs) -> None:
        self._rdms = rdms
        codes = np.arange(len(rdms.conditions)) if rdms.trial_conditions is None else rdms.trial_conditions
        self.conditions, self.n_trials = Labels(rdms.conditions, codes), len(codes)
        self.blocks = None if rdms.trial_blocks is None else Labels(np.unique(rdms.trial_blocks), rdms.trial_blocks)
        self.defined = ~np.isnan(rdms.vectors).all(axis=0)
        self.n_voxels = np.full(len(rdms.regions), MIN_VOXELS) if rdms.n_voxels is None else rdms.n_voxels

    def settings(self) -> dict[str, Any]:
        return {"rdm_metric": self._rdms.metric} | self._rdms.settings

    def check(self, regions: Regions) -> None:
        pass

    def chunks(self, regions: Regions, n_cores: int) -> list[np.ndarray]:
        return np.array_split(np.arange(len(regions)), min(len(regions), 1 + self._rdms.vectors.size // BATCH_VALUES))

    def load(self, patterns: Any, regions: Regions, positions: np.ndarray) -> _StoredChunk:
        return _StoredChunk(positions, self.n_voxels[positions])

    def batches(self, chunk: _StoredChunk) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        yield chunk.positions, self._rdms.vectors[chunk.positions]
