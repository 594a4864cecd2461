"""How much memory each node takes, and how a large analysis is cut into jobs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nipype_rsa.api.recipe import Prepared
from nipype_rsa.core.inference.group_statistics import MAX_FLIPS
from nipype_rsa.core.inference.procedure import Cost
from nipype_rsa.core.inference.rivals import LOADED_VALUES
from nipype_rsa.core.labels import N_STIMULUS_GROUPS
from nipype_rsa.core.options.metrics import MEASURES
from nipype_rsa.core.options.model import KeepingOptions
from nipype_rsa.core.options.pairs import FEW_MODELS
from nipype_rsa.core.rdm.distances import Distances
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.io.derivatives.stored import Stored
from nipype_rsa.io.images.grids import Grid
from nipype_rsa.io.patterns.store import GROUP_BYTES
from nipype_rsa.workflows.study import Study

_GB = 2**30
# The interpreter and its libraries; with kernels, at their peak while they are first compiled.
_IDLE_GB = 0.4
_KERNELS_GB = 0.48
_MAX_PARTS = 512
# About how long a share should take.
_LOCAL_SECONDS, _QUEUED_SECONDS = 20, 600
#: Below this, a step that only moves data is not worth a job of its own.
TRIVIAL_BYTES = 2**25


@dataclass(frozen=True)
class Size:
    """The memory of each share, the shares as `AnalysisInputs.part` takes them, and the memory of joining them.

    A trivial step is not worth a batch job.
    """

    memory_gb: float = _KERNELS_GB
    parts: list[tuple[int, int, int, int]] = field(default_factory=list)
    join_gb: float = _KERNELS_GB
    trivial: bool = False


def of_run(grid: Grid, n_voxels: int, n_volumes: int, n_maps: int) -> float:
    """Reading a run in float32, its estimates, and their image on the whole grid."""
    # Surface files are read whole.
    reading = 2**27 if grid.has_background else 12 * grid.size * n_volumes
    working = 4 * n_voxels * (n_volumes + 2 * n_maps) + min(reading, 16 * grid.size * n_volumes) + 32 * 4096 * n_volumes
    return _IDLE_GB + max(working, 4 * (n_voxels + 1.2 * grid.size) * n_maps) / _GB


def of_gathering(grid: Grid, n_voxels: int, n_trials: int, largest_file: int) -> float:
    reading = 2**26 if grid.has_background else 12 * grid.size * largest_file
    return _IDLE_GB + (2.5 * min(GROUP_BYTES, 4 * n_voxels * n_trials) + min(reading, 16 * grid.size * n_trials)) / _GB


def of_resampling(grid: Grid) -> Size:
    """An atlas is often eight times as fine as the data."""
    return Size(_IDLE_GB + 160 * grid.size / _GB, trivial=True)


def of_rdms(across: Distances | None, run_pairs: int, regions: Regions, n_trials: int) -> Size:
    working = across.peak_bytes(regions) if across else 2**27
    held = 8 * len(regions) * max(run_pairs, across.n_pairs if across else 0)
    memory = _KERNELS_GB + (working + held + _reading_bytes(regions, n_trials)) / _GB
    return Size(memory, trivial=4 * regions.n_columns * n_trials + held < TRIVIAL_BYTES)


class Load(NamedTuple):
    """What one analysis takes."""

    cost: Cost
    #: In bytes: for one worker, for all its refitted draws, for its alignment draws, and to refit the best region.
    working: int
    null: int
    aligned: int
    refit: int
    n_draws: int
    spans_regions: bool

    @classmethod
    def of(cls, prepared: Prepared, regions: Regions) -> "Load":
        analysis, settings = prepared.analysis, prepared.settings()
        n_draws, largest = analysis.test.n_permutations, regions.take(np.array([regions.sizes.argmax()]))
        return cls(
            prepared.cost(regions),
            prepared.peak_bytes(regions),
            8 * len(analysis.tested) * len(regions) * n_draws,
            4 * len(regions) * settings.get("alignment_draws", 0),
            0 if regions.is_searchlight else analysis.peak_bytes(largest),
            n_draws,
            KeepingOptions.of(settings).spans_regions,
        )


def of_analyses(loads: Sequence[Load], regions: Regions, n_trials: int, study: Study) -> Size:
    """Of those that one node does in turn. They differ in their models alone."""
    load = max(loads, key=lambda own: own.working)._replace(cost=Cost(*np.sum([own.cost for own in loads], axis=0)))
    parts, null, aligned = _parts(load, regions, study.queued), load.null, load.aligned
    n_shares = parts[0][1]
    shared = 8 * len(regions.columns) + _reading_bytes(regions, n_trials)
    # The alignment test's draws are all made with the observed scores.
    tables, joined_null = 2200 * len(regions), min(2 * (null + aligned), 2**28)
    working = study.omp_nthreads * load.working + shared + tables // n_shares
    memory = working + (null // len(parts) + aligned // n_shares if len(parts) > 1 else joined_null)
    joining = load.refit + shared + tables + joined_null + null // len(parts) + aligned // n_shares + aligned // 4
    return Size(_KERNELS_GB + memory / _GB, parts if len(parts) > 1 else [], _KERNELS_GB + joining / _GB)


def of_comparison(n_regions: int, is_listed: bool, n_models: int, n_asked: int, n_participants: int) -> float:
    """The scores of the models that are read, their influence a block at a time, and the columns of each pair."""
    n_pairs = n_asked or (math.comb(n_models, 2) if is_listed or n_models <= FEW_MODELS else 0)
    scores = (n_models + len(MEASURES) * min(n_models, 2 * n_pairs)) * (n_participants + 4)
    influence = 4 * min(LOADED_VALUES, N_STIMULUS_GROUPS * n_regions * n_participants * n_models)
    per_region = scores + 12 * len(MEASURES) * n_pairs + 8 * N_STIMULUS_GROUPS
    return _KERNELS_GB + (8 * n_regions * per_region + influence + 2**26) / _GB


def of_group(members: Sequence[Stored], rdm_files: Sequence[Path]) -> float:
    """Everyone's scores and RDMs, blocks of draws, and sums of one score's influence."""
    first = members[0]
    n_regions, n_columns = first.scores.shape
    n_draws = max(first.settings["n_permutations"], first.settings.get("alignment_draws", 0))
    draws = min(2**29, 100 * n_regions * max(n_draws, min(2 ** len(members), MAX_FLIPS)))
    influence = 8 * 6 * N_STIMULUS_GROUPS * n_regions
    rdms = 2 * sum(path.stat().st_size for path in rdm_files)
    return _KERNELS_GB + (8 * n_regions * (n_columns + 8) * (len(members) + 4) + draws + influence + rdms) / _GB


def _parts(load: Load, regions: Regions, queued: bool) -> list[tuple[int, int, int, int]]:
    """Shares depend on the work and not on the cores, so that a run with other resources finds its cache."""
    cost, n_draws = load.cost, load.n_draws
    target = max(_QUEUED_SECONDS if queued else _LOCAL_SECONDS, 4 * cost.setup)
    n_shares = 1 if load.spans_regions else min(_n_jobs(cost.observed, target), max(1, len(regions) // 4), _MAX_PARTS)
    per_share = (cost.observed + n_draws * cost.draw) / n_shares
    wanted = _n_jobs(per_share, target) if n_shares == 1 else round(per_share / target)
    n_ranges = max(1, min(wanted, n_draws, _MAX_PARTS // n_shares))
    bounds = [n_draws * k // n_ranges for k in range(n_ranges + 1)]
    return [(share, n_shares, first, stop) for first, stop in pairwise(bounds) for share in range(n_shares)]


def _n_jobs(seconds: float, target: float) -> int:
    """A power of two, so that cores share them evenly. Work of a fifth of the target is worth splitting once."""
    return 1 if seconds < target / 5 else 2 ** max(1, math.ceil(math.log2(seconds / target)))


def _reading_bytes(regions: Regions, n_trials: int) -> int:
    return min(GROUP_BYTES // 2, 4 * regions.n_columns * n_trials)
