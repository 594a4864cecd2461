"""Banded ridge: a penalty for each feature set, shared within a region and tuned within the training folds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nipype_rsa.core.design.feature_design import Design
from nipype_rsa.core.encoding.bands.candidates import Candidates
from nipype_rsa.core.encoding.bands.fit import BandedFit
from nipype_rsa.core.encoding.bands.shares import Shares
from nipype_rsa.core.encoding.bands.tuning import Tuner
from nipype_rsa.core.encoding.bands.workload import Workload
from nipype_rsa.core.encoding.engine import Engine
from nipype_rsa.core.encoding.estimators.ridge import Ridge
from nipype_rsa.core.encoding.feature_table import MEMO_BYTES, FeatureTable
from nipype_rsa.core.encoding.training import ChunkData, Training
from nipype_rsa.core.errors import InputError
from nipype_rsa.core.inference.procedure import FLOPS, Cost
from nipype_rsa.core.labels import N_STIMULUS_GROUPS
from nipype_rsa.core.limits import check_limit
from nipype_rsa.core.numeric.workers import Workers
from nipype_rsa.core.options.estimators import RidgeOptions
from nipype_rsa.core.options.metrics import METRICS
from nipype_rsa.core.options.model import FeatureModel
from nipype_rsa.core.regions.chunks import Chunk, as_patterns
from nipype_rsa.core.regions.column_sets import Regions


class BandedScores(NamedTuple):
    """One model's results, with NaN for regions that cannot be used. Sets are all the designs, in their order."""

    #: Each metric's (n_regions,) scores, and its (n_regions, n_groups) influence of stimuli.
    scores: dict[str, np.ndarray]
    influence: dict[str, np.ndarray]
    #: (n_sets, n_regions): the median over folds of each set's lambda, which is inf where it was left out.
    penalties: np.ndarray
    #: (n_sets, n_regions): each set's share of R², if asked for.
    shares: np.ndarray | None


class BandedRSA:
    """Models of some of the ``designs``, which share one splitter. Each of the ``subsets`` is tuned for itself."""

    def __init__(
        self,
        designs: Sequence[Design],
        model: FeatureModel,
        subsets: Sequence[Sequence[int]],
        with_shares: bool = False,
    ) -> None:
        options = model.estimator_options
        if not isinstance(options, RidgeOptions):
            raise InputError(f"banded ridge needs the method ridge; got {model.method!r}")
        options.check_for_bands()
        _check_sets(designs, subsets)
        self._engine = Engine(designs[0], model)
        self._tables = [self._engine.table, *(FeatureTable(design, model) for design in designs[1:])]
        self._selector, self._with_shares = options.tuning().selector, with_shares
        grids = [Ridge(options, table).grid for table in self._tables]
        variances = [table.total_variance() for table in self._tables]
        self.candidates = Candidates(grids, variances, designs[0].n_rows, subsets, tuned=self._selector != "fixed")
        self._tuner = Tuner(self._tables, self.candidates, self._selector)

    def run(self, patterns: Any, regions: Regions, workers: Workers) -> list[BandedScores]:
        """The results of each subset. Only the first has shares."""
        engine = self._engine
        patterns, regions = as_patterns(patterns, len(engine.design.rows.trials.runs.codes), regions)
        n_models, workload = len(self.candidates.of_models), self._workload(regions)
        results = [self._blank(len(regions), self._with_shares and number == 0) for number in range(n_models)]

        def analyse(positions: np.ndarray) -> None:
            chunk = engine.load(patterns, regions, positions)
            if len(chunk.regions):
                for result, chosen in zip(results, self._tuner.choose(chunk, workload), strict=True):
                    self._score(chunk, chosen, result)

        workers.run(analyse, workload.chunks(workers.n_cores), "Banded ridge")
        return results

    def cost(self, regions: Regions) -> Cost:
        n_rows, n_entries = self._engine.design.n_rows, len(regions.columns)
        ranks = [min(table.values.shape) for table in self._tables]
        setup = sum(table.seconds() for table in self._tables)
        predicting = len(self._engine.design.folds) * n_entries * (1e-6 + 2 * n_rows * min(sum(ranks), n_rows) / FLOPS)
        scoring = len(self.candidates.of_models) * (predicting + sum(self._engine.scoring_seconds(regions)))
        return Cost(setup, self._workload(regions).seconds() + scoring + predicting * self._with_shares, 0.0)

    def peak_bytes(self, regions: Regions) -> int:
        n_sets, n_models = len(self._tables), len(self.candidates.of_models)
        bases = sum(min(8 * one.n_splits * len(one.by_row) * min(one.by_row.shape), MEMO_BYTES) for one in self._tables)
        results = n_models * len(regions) * (len(METRICS) * (8 + 4 * N_STIMULUS_GROUPS) + 8 * n_sets)
        return self._engine.peak_bytes(regions) + self._workload(regions).peak_bytes() + bases + results

    def _workload(self, regions: Regions) -> Workload:
        return Workload(self._tables, self.candidates, regions, self._selector, self._engine.chunk_entries)

    def _blank(self, n_regions: int, with_shares: bool) -> BandedScores:
        by_set = len(self._tables), n_regions
        return BandedScores(
            scores={name: np.full(n_regions, np.nan) for name in METRICS},
            influence={name: np.full((n_regions, N_STIMULUS_GROUPS), np.nan, np.float32) for name in METRICS},
            penalties=np.full(by_set, np.nan),
            shares=np.full(by_set, np.nan) if with_shares else None,
        )

    def _score(self, chunk: Chunk, chosen: np.ndarray, result: BandedScores) -> None:
        """Fill in a chunk's regions, given their (n_folds, n_regions) candidates."""
        engine = self._engine

        def fit(training: Training, regions: Regions) -> BandedFit:
            return BandedFit(training, regions, self._tuner.outer_sets(training.trials), self.candidates)

        result.penalties[:, chunk.positions] = np.median(self.candidates.penalties[chosen], axis=0).T
        data = ChunkData(chunk.values, engine.table.observed)
        for batch in engine.fitted_batches(chunk, data, fit, lambda number, _: chosen[number]):
            scorer, shares = engine.scorer(batch.regions, METRICS), Shares(batch.regions, len(self._tables))
            for fold, outcome in zip(engine.design.folds, batch.folds, strict=True):
                scorer.add(outcome.prediction, outcome.observed, outcome.scaling)
                if result.shares is not None:
                    shares.add(outcome, fold.test)
            for name, scores in zip(METRICS, scorer.scores(), strict=True):
                result.scores[name][batch.positions] = scores
            for name, influence in scorer.influence().items():
                result.influence[name][batch.positions] = influence
            if result.shares is not None:
                result.shares[:, batch.positions] = shares.shares()


def _check_sets(designs: Sequence[Design], subsets: Sequence[Sequence[int]]) -> None:
    check_limit("feature sets in banded ridge", len(designs), "Join some of them into one")
    known = set(range(len(designs)))
    if not subsets or not all(len(known.intersection(subset)) == len(subset) > 0 for subset in subsets):
        raise InputError(f"each model must list some of the {len(designs)} feature sets, once each; got {subsets}")
    if any(design.splitter is not designs[0].splitter for design in designs):
        raise InputError("the feature sets of banded ridge must share one splitter")
