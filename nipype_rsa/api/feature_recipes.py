"""Feature RSA as a study runs it: automatic folds, run centring, blocked ridge and reliability."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nipype_rsa.api.recipe import Prepared, Recipe
from nipype_rsa.api.result import AnalysisResult
from nipype_rsa.core.design.feature_design import Design, SimilarityDesign
from nipype_rsa.core.design.film_design import FilmDesign
from nipype_rsa.core.design.films import MomentRows, TimeGap, film_splitter
from nipype_rsa.core.design.folds import choose_splitter
from nipype_rsa.core.design.rows import Trials
from nipype_rsa.core.design.splitter import Splitter
from nipype_rsa.core.encoding.evidence import predicted_and_observed
from nipype_rsa.core.encoding.feature_rsa import FeatureRSA
from nipype_rsa.core.encoding.schemes import FeatureOrder
from nipype_rsa.core.errors import InputError, blame, first_few
from nipype_rsa.core.numeric.similarity import similarity_features
from nipype_rsa.core.numeric.workers import Workers
from nipype_rsa.core.options.model import FeatureModel, KeepingOptions
from nipype_rsa.core.options.steps import AlignmentOptions, FoldOptions, TrialModel
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.core.results import Result
from nipype_rsa.core.scoring.reliability import split_half_reliability
from nipype_rsa.io.images.places import Places
from nipype_rsa.io.patterns.store import PatternStore
from nipype_rsa.io.patterns.trial_tables import TrialTable
from nipype_rsa.io.sources import Source, name_of
from nipype_rsa.io.stimuli.features import StimulusTable, open_stimulus_table
from nipype_rsa.io.stimuli.time_series import confounds_of, left_out_columns, read_samples


@dataclass(eq=False)
class PreparedFeatures(Prepared):
    analysis: FeatureRSA
    keeps_folds: bool = True

    @property
    def splitter(self) -> Splitter:
        return self.analysis.design.splitter

    def metadata(self) -> dict[str, Any]:
        if self.splitter.has_fold_per_run or not self.keeps_folds:
            return {}
        return {"NoRunScores": f"There are no scores per run, because these are {self.splitter.description}."}

    def observe(self, patterns: PatternStore, regions: Regions, draws: range, workers: Workers) -> Result:
        result = super().observe(patterns, regions, draws, workers)
        score_on = self.analysis.model.score_on
        if reliability := split_half_reliability(patterns, self.splitter.rows, regions, workers, score_on):
            assert result.influence is not None
            result.scores["reliability"], result.influence["reliability"] = reliability
        if not self.keeps_folds:
            result.folds = None
        return result

    def complete(self, result: AnalysisResult, patterns: PatternStore, regions: Regions) -> None:
        if result.folds is None:
            return
        if self.splitter.has_fold_per_run:
            result.held_out_runs = self.trials.runs.names.tolist()
        if (discrimination := result.scores["pattern_discrimination"]).notna().any():
            best, engine = discrimination.idxmax(), self.analysis.engine
            chosen = result.folds.loc[result.folds["region"] == best, engine.estimator.parameter].to_numpy()
            rdms = predicted_and_observed(engine, patterns, regions.take(np.flatnonzero(regions.ids == best)), chosen)
            result.best_rdms = result.places.locate(best), rdms


@dataclass(frozen=True, eq=False, kw_only=True)
class FeatureRecipe(Recipe):
    """Of trials, from a table with a row for each stimulus."""

    source: Source
    kind = "feature"

    def sources(self) -> dict[str, list[Source]]:
        return {"features": [self.source]}

    def id_name(self) -> str:
        return open_stimulus_table(self.source).id_name

    def prepare(self, trials: TrialTable, places: Places) -> Prepared:
        shown = Trials(trials.stimuli, trials.runs, trials.onsets)
        splitter = choose_splitter(shown, FoldOptions.of(self.options), self.test.random_seed)
        table = open_stimulus_table(self.source, self.stimulus_column)
        design = self._design(table, splitter)
        scale = self.options.get("feature_standardize", design.default_standardize) == "scale"
        order = FeatureOrder(design, scale)
        if (apart := order.splitter_without_leaks()) is not splitter:
            design = self._design(table, apart)
        design.pair_strata = order.pair_strata(apart)
        return self._prepared(design, trials, places, order.warnings() + self._notes_on(table.left_out))

    def _notes_on(self, left_out: Sequence[str]) -> list[str]:
        listed = first_few(left_out, 10)
        return [f"These columns of {name_of(self.source)} are not features: {listed}."] if left_out else []

    def _design(self, table: StimulusTable, splitter: Splitter) -> Design:
        stimuli = splitter.rows.units
        features = table.features(stimuli.names.tolist())
        with blame(self.source):
            return Design(features.iloc[stimuli.codes], splitter)

    def _settings(self, splitter: Splitter) -> dict[str, Any]:
        return splitter.settings()

    def _prepared(self, design: Design, trials: TrialTable, places: Places, notes: list[str]) -> Prepared:
        given, splitter = FeatureModel.among(self.options), design.splitter
        if not places.are_listed:
            given = {name: value for name, value in given.items() if name not in KeepingOptions.options()}
        model = FeatureModel.for_study(given, splitter.can_tune)
        if (selector := model.tuning().selector) != FeatureModel.for_study(given).tuning().selector:
            cause = "Two folds are too few" if splitter.blocks.n_distinct == 2 else "These folds leave too few trials"
            notes = [f"{cause} for blocked tuning, so the selector is {selector}.", *notes]
        alignment = AlignmentOptions.of(self.options)
        with blame(self.source):
            analysis = FeatureRSA(design, model, self.test, alignment.alignment_draws)
        settings = self._settings(splitter) | {"n_features": design.features.shape[1], "n_trials": len(trials)}
        settings |= alignment.settings()
        return PreparedFeatures(
            analysis, trials, splitter.rows.units.names, settings, notes, keeps_folds=places.are_listed
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class SimilarityRecipe(FeatureRecipe):
    """Of trials, from the leading ``k`` dimensions of a square table of similarities."""

    k: int = 0

    def sources(self) -> dict[str, list[Source]]:
        return {"similarity": [self.source]}

    def _design(self, table: StimulusTable, splitter: Splitter) -> Design:
        stimuli = splitter.rows.units
        similarity = table.square(stimuli.names.tolist())
        with blame(self.source):
            return SimilarityDesign(similarity_features(similarity, self.k)[stimuli.codes], splitter)

    def _settings(self, splitter: Splitter) -> dict[str, Any]:
        return {"similarity_k": self.k} | splitter.settings()


@dataclass(frozen=True, eq=False, kw_only=True)
class FilmRecipe(FeatureRecipe):
    """Of volumes, from features sampled in time. The trial table gives each volume's film and ``time``."""

    t_r: float
    #: Delays in seconds, in place of the HRF.
    lags: Sequence[float] = ()

    def id_name(self) -> str:
        return ""

    def prepare(self, trials: TrialTable, places: Places) -> Prepared:
        options, times = FoldOptions.of(self.options), trials.numbers("time")
        volumes = trials.numbers("volume").astype(np.int64) if "volume" in trials.table else np.arange(len(trials))
        rows = MomentRows.of_volumes(trials.stimuli, times, trials.runs, self.t_r, options.run_normalization)
        splitter = film_splitter(rows, volumes, self.lags, options)
        with blame(self.source):
            samples = read_samples(self.source, trials.stimuli.names.tolist())
            scale = self.options.get("feature_standardize") != "center"
            design = FilmDesign(splitter, samples, self._hrf, self.lags, confounds_of(trials.table), scale)
        return self._prepared(design, trials, places, self._notes_on(left_out_columns(self.source)))

    @property
    def _hrf(self) -> str:
        return self.options.get("hrf", TrialModel.hrf)

    def _settings(self, splitter: Splitter) -> dict[str, Any]:
        assert isinstance(splitter.separation, TimeGap)
        delay = [float(lag) for lag in self.lags] or self._hrf
        return {"delay": delay} | splitter.settings() | {"gap_volumes": splitter.separation.n_volumes}


def feature_recipe(
    options: Mapping[str, Any],
    features: Source | None = None,
    similarity: Source | None = None,
    similarity_k: int = 0,
    stimulus_column: Sequence[str] = (),
    repetition_time: float | None = None,
    lags: Sequence[float] = (),
) -> FeatureRecipe:
    """The recipe that these inputs ask for. A repetition time makes it a time series."""
    if (source := features or similarity) is None:
        raise InputError("features is needed: a table with a row for each stimulus. Or give similarity")
    if features and similarity:
        raise InputError("give features or similarity, not both")
    if lags and not repetition_time:
        raise InputError("lags has no effect without repetition_time")
    if similarity_k and not similarity:
        raise InputError("similarity_k has no effect without similarity")
    shared: dict[str, Any] = {"source": source, "options": options, "stimulus_column": stimulus_column}
    if repetition_time:
        return FilmRecipe(**shared, t_r=repetition_time, lags=lags)
    return SimilarityRecipe(**shared, k=similarity_k) if similarity else FeatureRecipe(**shared)
