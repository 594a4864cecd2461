"""Feature RSA as an `Analysis`: the engine's work gathered into tables, and repeated for each draw."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from nipype_rsa.core.design.feature_design import Design
from nipype_rsa.core.encoding.collectors import Collector, FoldTable, asked_collectors, retained_bytes
from nipype_rsa.core.encoding.engine import Engine, FoldOutcome
from nipype_rsa.core.encoding.feature_table import Assignment
from nipype_rsa.core.encoding.schemes import FeatureOrder
from nipype_rsa.core.errors import InputError, count
from nipype_rsa.core.inference.alignment.procedure import AlignmentTest
from nipype_rsa.core.inference.p_values import empty_null
from nipype_rsa.core.inference.procedure import FLOPS, Analysis, Cost
from nipype_rsa.core.inference.relabelling import Relabelling
from nipype_rsa.core.numeric.memo import Memo
from nipype_rsa.core.numeric.workers import Workers
from nipype_rsa.core.options.metrics import METRICS
from nipype_rsa.core.options.model import FeatureModel
from nipype_rsa.core.options.steps import PermutationOptions
from nipype_rsa.core.regions.chunks import Chunk
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.core.results import Result, region_table

# Chunks up to this size stay loaded from one draw to the next.
_LOADED_BYTES = 2**27


class FeatureRSA(Analysis):
    #: Keeps what depends on the patterns alone, for the analyses of other features in the same trials and regions.
    shared: Memo | None = None

    def __init__(self, design: Design, model: FeatureModel, test: PermutationOptions, alignment_draws: int = 0) -> None:
        super().__init__(test)
        if not isinstance(design, Design) or not isinstance(model, FeatureModel):
            raise InputError("the arguments are patterns, a FeatureDesign, a FeatureModel and Regions, in that order")
        self.design = design
        self.model = model
        self.engine = Engine(design, model)
        self.n_trials = len(design.rows.trials.runs.codes)
        self.tested = test.permutation_metrics
        order, seed = FeatureOrder(design, self.engine.table.scale), test.random_seed
        if test.n_permutations:
            self.relabelling = order.relabelling(test.permutation_scheme, seed)
            self.relabelling.check()
        self.alignment: AlignmentTest | None = None
        if alignment_draws:
            scheme = "auto" if test.permutation_scheme == "predictions" else test.permutation_scheme
            self.alignment = order.alignment_test(order.relabelling(scheme, seed), alignment_draws)

    def own_settings(self) -> dict[str, Any]:
        return self.model.settings() | {"feature_standardize": self.engine.table.standardize}

    def settings(self) -> dict[str, Any]:
        if not self.alignment:
            return super().settings()
        # Shuffled predictions are no relabelling, so the ID is that of the alignment test's draws.
        drawn = self.alignment.settings()
        return drawn | super().settings() | {"draws_id": drawn["draws_id"]}

    def own_warnings(self) -> list[str]:
        messages = self.design.warnings + self.engine.table.warnings + self.engine.estimator.warnings
        messages += self.alignment.warnings() if self.alignment else []
        folds = self.design.folds
        if n_single := sum(len(fold.test) < 2 for fold in folds):
            messages.append(
                f"{n_single:,} of {count(len(folds), 'fold')} test one trial, which has no rival: they add nothing to "
                "pattern_discrimination, pattern_rank_percentile or rdm_correlation."
            )
        if self.design.tests_trained_stimuli:
            messages.append(
                "Some stimuli are both trained on and tested. Any rich features can memorise those, in the draws of a "
                "permutation test too, so high scores need not favour these features and the test has little power."
            )
        if self.engine.total_pairs < 3:
            messages.append("The folds hold fewer than three pairs of trials, so there is no rdm_correlation.")
        return messages

    def check(self, regions: Regions) -> None:
        if (size_mb := retained_bytes(self.design, self.model, regions) / 2**20) > self.model.max_retained_mb:
            raise InputError(
                f"the predictions and RDM vectors to keep would take {size_mb:,.1f} MB, above max_retained_mb="
                f"{self.model.max_retained_mb:g}. Raise it, or use fewer regions"
            )

    def peak_bytes(self, regions: Regions) -> int:
        loaded = min(_LOADED_BYTES, 8 * self.design.n_rows * len(regions.columns)) if self.relabelling else 0
        working = max(
            self.engine.peak_bytes(regions) + loaded, self.alignment.peak_bytes(regions) if self.alignment else 0
        )
        return working + retained_bytes(self.design, self.model, regions)

    def cost(self, regions: Regions) -> Cost:
        table, n = self.engine.table, self.design.n_rows
        rank, n_voxels = min(table.values.shape), min(len(regions.columns), 3 * regions.n_columns)
        setup = table.seconds()
        projecting = n_voxels * (5e-7 + 4 * (rank if table.cells else n) * rank / FLOPS)
        fitting = table.n_splits * (projecting + self.engine.estimator.operations(regions) / FLOPS)
        matching, ranking = self.engine.scoring_seconds(regions)
        if self.model.score_on == "whitened":
            sides = np.minimum(regions.sizes, n).astype(np.float64)
            fitting += len(self.design.folds) * (20 * sides**3 + 4 * n * sides * regions.sizes).sum() / FLOPS
        needs = {METRICS[name].needs for name in self.tested}
        scoring = matching + ranking if "distances" in needs else matching * (0.4 if "ranks" in needs else 0.1)
        aligning = self.alignment.seconds(regions) if self.alignment else 0
        return Cost(setup, fitting + matching + ranking + aligning, setup + fitting + scoring)

    def observe(
        self, patterns: Any, regions: Regions, draws: range, workers: Workers, collectors: Sequence[Collector] = ()
    ) -> Result:
        """``collectors`` keep more of each fold than the model asks for."""
        engine = self.engine
        fold_table = FoldTable(self.design, engine.estimator, regions)
        collectors = [fold_table, *asked_collectors(self.design, self.model, regions), *collectors]
        n_voxels = np.zeros(len(regions), dtype=np.int64)
        unconverged = np.zeros(len(regions), dtype=bool)
        metrics = np.full((len(METRICS), len(regions)), np.nan)

        def analyse(positions: np.ndarray) -> None:
            chunk = engine.load(patterns, regions, positions)
            n_voxels[positions] = chunk.n_voxels
            for batch in engine.batches(chunk, engine.table.observed):
                scorer = engine.scorer(batch.regions, METRICS)
                for number, fold in enumerate(batch.folds):
                    matches = scorer.add(fold.prediction, fold.observed, fold.scaling)
                    for collector in collectors:
                        collector.add_fold(batch, number, fold, matches)
                metrics[:, batch.positions] = scorer.scores()
                if batch.unconverged:
                    unconverged[batch.positions] = np.isin(batch.regions.ids, list(batch.unconverged))
                for collector in collectors:
                    collector.end_batch(batch, scorer)

        workers.run(analyse, engine.chunks(regions, workers.n_cores), "Feature RSA")
        columns = dict(zip(METRICS, metrics, strict=True)) | fold_table.diagnostics()
        unscored = np.isnan(columns["pattern_correlation"]) | np.isnan(columns["mse"])
        scores = region_table(regions.ids, regions.sizes, n_voxels, columns, unscored, unconverged)
        result = Result(scores, self.settings(), self.warnings())
        for collector in collectors:
            collector.add_to(result)
        if draws:
            result.null = self.null(patterns, regions, draws, workers)
        if self.alignment:
            self.alignment.run(patterns, regions, workers, self.shared).add_to(result)
        return result

    def null(self, patterns: Any, regions: Regions, draws: range, workers: Workers) -> dict[str, np.ndarray]:
        assert self.relabelling
        engine, relabelling = self.engine, self.relabelling
        null = empty_null(self.tested, len(regions), len(draws), workers.scratch)
        chunks, loaded = engine.chunks(regions), Memo(_LOADED_BYTES)

        def chunk(index: int) -> Chunk:
            return loaded.get(index, partial(engine.load, patterns, regions, chunks[index]))

        def record(draw: int, positions: np.ndarray, scores: np.ndarray) -> None:
            for values, row in zip(null.values(), scores, strict=True):
                values[positions, draws.index(draw)] = row

        def refit(draw: int) -> None:
            features = Assignment(engine.table, relabelling.draw(draw))
            for index in range(len(chunks)):
                for batch in engine.batches(chunk(index), features):
                    record(draw, batch.positions, engine.score(batch.regions, batch.folds, self.tested))

        def shuffle(index: int) -> None:
            for batch in engine.batches(chunk(index), engine.table.observed):
                folds = list(batch.folds)
                for draw in draws:
                    shuffled = _shuffled(folds, relabelling, draw)
                    record(draw, batch.positions, engine.score(batch.regions, shuffled, self.tested))

        if relabelling.scheme == "predictions":
            workers.run(shuffle, range(len(chunks)), "Permutations")
        else:
            workers.run(refit, draws, "Permutations")
        return null


def _shuffled(folds: list[FoldOutcome], relabelling: Relabelling, draw: int) -> list[FoldOutcome]:
    rng = relabelling.generator(draw)
    shuffled = [fold.prediction.values.take(rng.permutation(fold.observed.shape[1]), axis=1) for fold in folds]
    return [
        fold._replace(prediction=fold.prediction._replace(values=values))
        for fold, values in zip(folds, shuffled, strict=True)
    ]
