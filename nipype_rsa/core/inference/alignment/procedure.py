"""The alignment of every region, with its draws."""

from functools import cached_property, partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from nipype_rsa.core.design.rows import Rows
from nipype_rsa.core.inference.alignment.similarities import N_SIMILARITIES, FeatureSimilarities
from nipype_rsa.core.inference.alignment.sums import BLOCK_VALUES, PairSums
from nipype_rsa.core.inference.alignment.tiles import SIDE_STIMULI, Pairing, Tiling
from nipype_rsa.core.inference.alignment.whitening import whiten_regions, whitened_widths
from nipype_rsa.core.inference.p_values import empty_null
from nipype_rsa.core.inference.procedure import FLOPS
from nipype_rsa.core.inference.relabelling import Relabelling
from nipype_rsa.core.labels import N_STIMULUS_GROUPS
from nipype_rsa.core.limits import check_limit
from nipype_rsa.core.numeric.memo import Memo
from nipype_rsa.core.numeric.scaling import standardize
from nipype_rsa.core.numeric.workers import Workers
from nipype_rsa.core.options.metrics import ALIGNMENT
from nipype_rsa.core.regions.chunks import TOO_FEW_VOXELS, load_chunk, read_columns
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.core.results import Result

# In float32 values. The more regions a batch has, the less often the features' similarities are relabelled.
_WHITENED_VALUES = 2**26
_SUM_VALUES = 2**22
_CHUNK_VALUES = 2**24
_MAX_REGIONS = 1024
_NO_POWER = (
    "The draws leave the alignment as it is, so its p-value cannot be small: the features differ only between whole "
    "blocks or runs, whose trials share noise. That is no evidence against an effect."
)
_NO_CONTRAST = (
    "There is no alignment: it needs pairs of trials from different runs, or far apart in one, that differ in how "
    "similar their features are."
)


class Alignments(NamedTuple):
    """For each region: its usable voxels, its alignment, its draws, and the influence of each group of stimuli."""

    n_voxels: np.ndarray
    observed: np.ndarray
    draws: np.ndarray
    influence: np.ndarray

    def add_to(self, result: Result) -> None:
        scored = result.scores["status"] != TOO_FEW_VOXELS
        result.scores[ALIGNMENT] = np.where(scored, self.observed, np.nan)
        result.null = {ALIGNMENT: self.draws} | (result.null or {})
        result.influence = {ALIGNMENT: self.influence} | (result.influence or {})
        if scored.any() and np.isnan(self.observed[scored]).all():
            result.notes.append(_NO_CONTRAST)
        some = np.flatnonzero(~np.isnan(self.observed))[:100]
        if some.size and (np.abs(self.draws[some] - self.observed[some, None]) < 1e-6).mean() > 0.5:
            result.notes.append(_NO_POWER)


class _Showings(NamedTuple):
    """Trial patterns as the test sees them, transformed only as their columns are read."""

    patterns: Any
    rows: Rows
    order: np.ndarray

    def read_columns(self, columns: np.ndarray) -> np.ndarray:
        return self.rows.showings(read_columns(self.patterns, columns)).take(self.order, axis=1)


class _Whitened(NamedTuple):
    """The positions of a batch's usable regions, the sizes of all, and the former's vectors with their offsets."""

    usable: np.ndarray
    n_voxels: np.ndarray
    vectors: np.ndarray
    offsets: np.ndarray

    @property
    def nbytes(self) -> int:
        return self.vectors.nbytes


class AlignmentTest:
    """Everything but the patterns. ``pairing`` is of the showings of ``rows``."""

    def __init__(
        self, rows: Rows, similarities: FeatureSimilarities, pairing: Pairing, relabelling: Relabelling, n_draws: int
    ) -> None:
        advice = "Use fewer --alignment-draws, or 0 for no test"
        check_limit("stimuli times alignment draws", n_draws * rows.units.n_distinct, advice)
        check_limit("stimuli that a draw may exchange", max(map(len, relabelling.pools)), "Use --alignment-draws 0")
        self._rows, self._similarities, self._pairing = rows, similarities, pairing
        self.relabelling, self.n_draws = relabelling, n_draws
        self._n_trials = len(pairing.stimuli)

    def settings(self) -> dict[str, Any]:
        return {"alignment_draws": self.n_draws} | self.relabelling.settings()

    def warnings(self) -> list[str]:
        return self.relabelling.warnings(self.n_draws)

    def run(self, patterns: Any, regions: Regions, workers: Workers, shared: Memo | None = None) -> Alignments:
        """``shared`` keeps the whitened patterns for the tests of other features in the same trials and regions."""
        tiling, n = self._tiling, len(regions)
        found = Alignments(
            np.zeros(n, dtype=np.int64),
            np.full(n, np.nan),
            empty_null([""], n, self.n_draws, workers.scratch, np.float32)[""],
            np.full((n, N_STIMULUS_GROUPS), np.nan, np.float32),
        )
        showings = _Showings(patterns, self._rows, tiling.trials)
        groups = self._rows.groups[self._rows.units.first_rows][self._pairing.stimuli[tiling.trials]]

        def test(positions: np.ndarray) -> None:
            whiten = partial(self._whitened, showings, regions, positions)
            key = "whitened", tiling.trials.tobytes(), positions.tobytes()
            usable, found.n_voxels[positions], whitened, offsets = shared.get(key, whiten) if shared else whiten()
            if len(usable):
                sums = self._sums(whitened, offsets)
                found.observed[usable], found.influence[usable] = sums.observed(groups)
                found.draws[usable] = sums.draws()

        workers.run(test, self._batches(regions, workers.n_cores), "Alignment test")
        return found

    def seconds(self, regions: Regions) -> float:
        """Roughly, on one core."""
        n, widths = self._n_trials, whitened_widths(regions.sizes, self._n_trials)
        sizes = [len(pool) for pool in self.relabelling.pools]
        n_cells = sum(sizes) ** 2 / 2
        n_distinct = min(self.n_draws, self.relabelling.n_rotations**2)
        whitening = 3 * n * (regions.sizes * widths).sum() + n**2 * widths.sum()
        drawing = 2 * N_SIMILARITIES * n_distinct * n_cells * (len(regions) + 50 * len(self._batches(regions, 1)))
        return float(whitening + drawing) / (2 * FLOPS)

    def peak_bytes(self, regions: Regions) -> int:
        n, largest = self._n_trials, int(regions.sizes.max())
        whitened = n * min(len(regions.columns), max(_WHITENED_VALUES // n, min(largest, 2 * n)))
        reading = 7 * n * max(largest, min(_CHUNK_VALUES // n, regions.n_columns)) + 8 * n * n * (largest > 2 * n)
        n_regions = min(len(regions), self._max_regions)
        pool, n_stimuli = max(map(len, self.relabelling.pools)), self._rows.units.n_distinct
        sums = n_regions * (8 * n + 12 * self.n_draws + min(pool, SIDE_STIMULI) ** 2) + 2 * BLOCK_VALUES
        features = N_SIMILARITIES * pool * (pool + self._similarities.rank) + 2 * self.n_draws * n_stimuli
        return 4 * (whitened + max(reading, sums) + features)

    @cached_property
    def _tiling(self) -> Tiling:
        return Tiling(self._pairing, self.relabelling.pools, self.relabelling.table(self.n_draws))

    @property
    def _max_regions(self) -> int:
        return min(_MAX_REGIONS, 1 + _SUM_VALUES // self.n_draws)

    def _batches(self, regions: Regions, n_cores: int) -> list[np.ndarray]:
        max_entries = min(_WHITENED_VALUES // self._n_trials, 1 + len(regions.columns) // n_cores)
        chunks = regions.chunks(regions.n_columns, max_entries)
        return [part for chunk in chunks for part in np.array_split(chunk, -(-len(chunk) // self._max_regions))]

    def _whitened(self, showings: _Showings, regions: Regions, positions: np.ndarray) -> _Whitened:
        n, every_trial = self._n_trials, np.arange(self._n_trials)
        whitened = np.empty(n * np.minimum(regions.sizes[positions], 2 * n).sum(), np.float32)
        usable, sizes, offsets = [], [], [0]
        for places in regions.take(positions).chunks(_CHUNK_VALUES // n, len(regions.columns)):
            chunk = load_chunk(showings, regions, positions[places], [every_trial])
            own = offsets[-1] + n * np.append(0, whitened_widths(chunk.regions.sizes, n).cumsum())
            z_scores = standardize(chunk.values, every_trial)[0].astype(np.float32)
            whiten_regions(z_scores, chunk.regions.starts, chunk.regions.columns, own, whitened)
            usable.append(chunk.positions)
            sizes.append(chunk.n_voxels)
            offsets += own[1:].tolist()
        return _Whitened(np.concatenate(usable), np.concatenate(sizes), whitened, np.array(offsets))

    def _sums(self, whitened: np.ndarray, offsets: np.ndarray) -> PairSums:
        sums, pools = PairSums(whitened, offsets, self._n_trials, self.n_draws), self._tiling.pools
        for (first, second), tiles in groupby(self._tiling.tiles(), lambda tile: (tile.first.pool, tile.second.pool)):
            similarities = self._similarities.between(pools[first], pools[second])
            for tile in tiles:
                sums.add(tile, similarities)
        return sums
