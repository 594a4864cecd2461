"""Nodes for feature RSA."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from nipype.interfaces.base import File, InputMultiObject, traits

from nipype_rsa.core.design import FeatureDesign
from nipype_rsa.core.errors import InputError, LeakyFoldsError, blame, first_few
from nipype_rsa.core.feature_analysis import FeatureRSA
from nipype_rsa.core.films import FilmPlan, plan_films
from nipype_rsa.core.folds import FoldPlan, plan_folds
from nipype_rsa.core.metrics import MEASURES
from nipype_rsa.core.model import BLOCKED_TUNING, STUDY_DEFAULTS, FeatureModel
from nipype_rsa.core.rdm.evidence import predicted_and_observed
from nipype_rsa.core.rdm.rdms import RDMs
from nipype_rsa.core.regions import Regions
from nipype_rsa.core.reliability import split_half_reliability
from nipype_rsa.core.results import Result
from nipype_rsa.core.settings import FoldOptions, PermutationOptions, TrialModel
from nipype_rsa.interfaces.analysis import AnalysisInputs, AnalysisInterface, AnalysisOutputs, Prepared, describe_trials
from nipype_rsa.interfaces.inputs import InFile, option_inputs
from nipype_rsa.io.atlases import NamedRegions
from nipype_rsa.io.features import open_stimulus_table
from nipype_rsa.io.names import as_label
from nipype_rsa.io.outputs import Outputs, with_names
from nipype_rsa.io.store import PatternStore
from nipype_rsa.io.tables import require_column
from nipype_rsa.io.time_series import read_samples

_N_DRAWS = 1000


class FitFeatureRSAInputs(
    AnalysisInputs,
    option_inputs(FeatureModel, defaults=STUDY_DEFAULTS | BLOCKED_TUNING),
    option_inputs(FoldOptions),
    option_inputs(PermutationOptions, "random_seed", "permutation_scheme"),
    option_inputs(TrialModel, "hrf"),
):
    features = InFile(xor=["similarity"], desc="a table or array with a row for each stimulus")
    similarity = InFile(xor=["features"], desc="a square table labelled by stimulus")
    similarity_k = traits.Int(desc="the dimensions to keep of a similarity matrix; by default those above 1")
    repetition_time = traits.Float(desc="makes it a time series: rows are volumes, and features are sampled in time")
    lags = InputMultiObject(traits.Float(), desc="time series: delays in seconds, in place of the HRF")


class FitFeatureRSAOutputs(AnalysisOutputs):
    folds = File(exists=True, desc="a row for each region and fold")
    predictions = File(exists=True, desc="with return_predictions; see load_predictions")
    rdm_vectors = File(exists=True, desc="with return_rdm_vectors; see load_rdm_vectors")


class FitFeatureRSA(AnalysisInterface):
    """Predict each region's held-out patterns from a feature space. Defaults are those of the command line."""

    input_spec = FitFeatureRSAInputs
    output_spec = FitFeatureRSAOutputs
    kind = "feature"
    sources = ("features", "similarity")

    def id_name(self) -> str:
        return "" if self.get("repetition_time") else open_stimulus_table(self._model_file()).id_name

    def prepare(self, trials: pd.DataFrame) -> Prepared:
        path = self._model_file()
        for name, needed in (("lags", "repetition_time"), ("similarity_k", "similarity")):
            if self.get(name) and not self.get(needed):
                raise InputError(f"{name} has no effect without {needed}")
        if self.get("repetition_time"):
            return self._prepared(path, trials, *self._film_design(path, trials))
        stimuli, runs = self.trial_labels(trials)
        plan = plan_folds(stimuli, runs, self.options(FoldOptions), self.get("random_seed", 0))
        try:
            return self._prepared(path, trials, *self._design(path, plan))
        except LeakyFoldsError:
            if plan.fallback is None:
                raise
            return self._prepared(path, trials, *self._design(path, plan.fallback))

    def _prepared(
        self, path: str, trials: pd.DataFrame, plan: FoldPlan, design: FeatureDesign, settings: dict[str, Any]
    ) -> Prepared:
        test = self.test_options()
        test, notes = plan.test_options(test) if isinstance(plan, FilmPlan) else (test, [])
        given = self.given(FeatureModel)
        if self.get("searchlight_radius"):
            given = {name: value for name, value in given.items() if not name.startswith("return_")}
        model = FeatureModel.for_study(given, plan.can_tune_by_block)
        if model.selector != FeatureModel.for_study(given).selector:
            cause = "Two folds are too few" if plan.n_blocks == 2 else "These folds leave too few trials"
            notes.append(f"{cause} for blocked tuning, so the selector is {model.selector}.")
        left_out = (
            [] if isinstance(plan, FilmPlan) else open_stimulus_table(path, self.get("stimulus_column", ())).left_out
        )
        if left_out:
            notes.append(f"These columns of {Path(path).name} are not features: {first_few(left_out, 10)}.")
        with blame(path):
            analysis = FeatureRSA(design, model, test)
        settings |= plan.settings() | {"n_features": design.features.shape[1], "n_trials": len(trials)}
        return Prepared(analysis, plan.stimuli.names, plan, settings, notes)

    def observe(self, prepared: Prepared, store: PatternStore, regions: Regions, draws: range) -> Result:
        assert prepared.plan
        result = super().observe(prepared, store, regions, draws)
        if (reliability := split_half_reliability(store, prepared.plan, regions, self.workers)) is not None:
            result.scores["reliability"] = reliability
        if self.get("searchlight_radius"):
            result.folds = None
        return result

    def export(
        self, outputs: Outputs, result: Result, prepared: Prepared, store: PatternStore, named: NamedRegions
    ) -> dict[str, Any]:
        written: dict[str, Any] = {}
        if result.null:
            written["null"] = outputs.null("desc-null_metrics.h5", result, prepared.stimuli)
        if named.names is None:
            names = {metric: f"meas-{as_label(metric)}" for metric in MEASURES}
            return written | {"maps": outputs.maps(names, store.grid, result.scores)}
        assert result.folds is not None and prepared.plan
        written["scores"] = outputs.table("metrics.tsv", with_names(result.scores, named.names))
        written["folds"] = outputs.table("folds.tsv", with_names(result.folds, named.names))
        for number, run in enumerate(prepared.plan.runs.names if prepared.plan.one_fold_per_run else (), 1):
            own = result.folds[result.folds["fold"] == run].drop(columns="fold").set_index("region")
            table = result.scores[["n_voxels", "status"]].join(own)
            outputs.table(f"run{number}_metrics.tsv", with_names(table, named.names))
        for name, kept in (("predictions", result.predictions), ("rdm_vectors", result.rdm_vectors)):
            if kept is not None:
                rows = _describe_rows(prepared.plan, store.trials).iloc[kept.trials]
                kept = replace(kept, **{field: rows[field].to_numpy() for field in rows})
                written[name] = outputs.record(f"{as_label(name)}.h5", kept)
        if (discrimination := result.scores["pattern_discrimination"]).notna().any():
            best = discrimination.idxmax()
            rdms = _rdms_of(best, named.regions, result.folds, prepared, store)
            outputs.record("desc-best_relmat.h5", rdms, Region=named.names[best])
        return written

    def _model_file(self) -> str:
        if not (path := self.get("features") or self.get("similarity")):
            raise InputError("features is needed: a table with a row for each stimulus. Or give similarity")
        return path

    def _design(self, path: str, plan: FoldPlan) -> tuple[FoldPlan, FeatureDesign, dict[str, Any]]:
        source = open_stimulus_table(path, self.get("stimulus_column", ()))
        is_similarity, shown = bool(self.get("similarity")), plan.stimuli.names.tolist()
        table = source.square(shown) if is_similarity else source.features(shown)
        k = self.get("similarity_k", 0) if is_similarity else None
        with blame(path):
            return plan, plan.design(table, k), {"similarity_k": k} if is_similarity else {}

    def _film_design(self, path: str, trials: pd.DataFrame) -> tuple[FoldPlan, FeatureDesign, dict[str, Any]]:
        (films, runs), lags, hrf = self.trial_labels(trials), self.get("lags"), self.get("hrf", TrialModel.hrf)
        times = trials[require_column(trials, "time")].to_numpy(dtype=np.float64)
        volumes = np.array(trials.get("volume", np.arange(len(trials))), dtype=np.int64)
        plan = plan_films(films, times, runs, volumes, self.inputs.repetition_time, lags, self.options(FoldOptions))
        with blame(path):
            design = plan.film_design(read_samples(path, films.names.tolist()), hrf, lags)
        return plan, design, {"delay": list(lags) if lags else hrf}


class PermutationTestInputs(
    FitFeatureRSAInputs,
    option_inputs(PermutationOptions, "n_permutations", "permutation_metrics", defaults={"n_permutations": _N_DRAWS}),
):
    pass


class PermutationTest(FitFeatureRSA):
    """`FitFeatureRSA` with p-values, from draws (1,000 by default) that repeat all fitting and tuning."""

    input_spec = PermutationTestInputs

    def test_options(self) -> PermutationOptions:
        return replace(super().test_options(), n_permutations=self.get("n_permutations", _N_DRAWS))


def _describe_rows(plan: FoldPlan, trials: pd.DataFrame) -> pd.DataFrame:
    """The stimulus, run and onset of each row of the analysis."""
    table = describe_trials(trials).rename(columns={"run": "runs", "onset": "onsets"})
    table["stimuli"] = plan.stimuli.values
    if plan.kind != "run":
        by_row = table.groupby(plan.stimuli.codes)
        table = by_row.first().where(by_row.nunique() == 1).fillna({"runs": ""})
    return table.assign(stimuli=plan.films, onsets=plan.times) if isinstance(plan, FilmPlan) else table


def _rdms_of(region: int, regions: Regions, folds: pd.DataFrame, prepared: Prepared, store: PatternStore) -> RDMs:
    assert isinstance(prepared.analysis, FeatureRSA)
    engine = prepared.analysis.engine
    chosen = folds.loc[folds["region"] == region, engine.estimator.parameter].to_numpy()
    return predicted_and_observed(
        engine, prepared.rows(store), regions.take(np.flatnonzero(regions.ids == region)), chosen
    )
