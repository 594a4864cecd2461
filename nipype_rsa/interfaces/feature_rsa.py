"""Nodes for feature RSA."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from nipype.interfaces.base import File, InputMultiObject, traits

from nipype_rsa.core.design import FeatureDesign
from nipype_rsa.core.errors import blame
from nipype_rsa.core.feature_rsa import FeatureRSA
from nipype_rsa.core.films import FilmPlan, plan_films
from nipype_rsa.core.folds import FoldPlan, plan_folds
from nipype_rsa.core.metrics import MEASURES
from nipype_rsa.core.model import FeatureModel
from nipype_rsa.core.rdm.evidence import predicted_and_observed
from nipype_rsa.core.regions import Regions
from nipype_rsa.core.reliability import split_half_reliability
from nipype_rsa.core.results import Result
from nipype_rsa.core.settings import FoldOptions, PermutationOptions, TrialModel
from nipype_rsa.interfaces.analysis import AnalysisInputs, AnalysisInterface, AnalysisOutputs, Prepared
from nipype_rsa.interfaces.base import option_inputs
from nipype_rsa.io.atlases import NamedRegions
from nipype_rsa.io.features import open_stimulus_table
from nipype_rsa.io.names import as_label
from nipype_rsa.io.outputs import Outputs, with_names
from nipype_rsa.io.store import PatternStore
from nipype_rsa.io.tables import require_column
from nipype_rsa.io.time_series import read_samples


class FitFeatureRSAInputs(
    AnalysisInputs,
    option_inputs(FeatureModel),  # type: ignore[misc]
    option_inputs(FoldOptions),  # type: ignore[misc]
    option_inputs(PermutationOptions, "random_seed", "permutation_scheme"),  # type: ignore[misc]
    option_inputs(TrialModel, "hrf"),  # type: ignore[misc]
):
    features = File(
        exists=True, mandatory=True, xor=["similarity"], desc="a table or array with a row for each stimulus"
    )
    similarity = File(exists=True, mandatory=True, xor=["features"], desc="a square table labelled by stimulus")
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
    sources = ("features", "similarity")

    def test_options(self) -> PermutationOptions:
        return PermutationOptions(**self.given(PermutationOptions))

    def prepare(self, trials: pd.DataFrame) -> Prepared:
        path, test = self.get("features") or self.inputs.similarity, self.test_options()
        plan, design, settings = (
            self._film_design(path, trials) if self.get("repetition_time") else self._design(path, trials)
        )
        test, notes = plan.test_options(test) if isinstance(plan, FilmPlan) else (test, [])
        given, by_block = self.given(FeatureModel), plan.n_blocks > 2
        if self.get("searchlight_radius"):
            given = {name: value for name, value in given.items() if not name.startswith("return_")}
        model = FeatureModel.for_study(given, by_block)
        if model.selector != FeatureModel.for_study(given).selector:
            notes.append(f"Two folds are too few for blocked tuning, so the selector is {model.selector}.")
        with blame(path):
            analysis = FeatureRSA(design, model, test)
            analysis.warnings()
        settings |= plan.settings() | {"n_features": design.features.shape[1], "n_trials": len(trials)}
        return Prepared(analysis, plan.stimuli.names, plan, settings, notes)

    def observe(self, prepared: Prepared, store: PatternStore, regions: Regions) -> Result:
        assert prepared.plan
        result = super().observe(prepared, store, regions)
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
        assert result.folds is not None and prepared.plan and isinstance(prepared.analysis, FeatureRSA)
        written["scores"] = outputs.table("metrics.tsv", with_names(result.scores, named.names))
        written["folds"] = outputs.table("folds.tsv", with_names(result.folds, named.names))
        if prepared.plan.one_fold_per_run:
            for number, run in enumerate(prepared.plan.runs.names, 1):
                own = result.folds[result.folds["fold"] == run].drop(columns="fold").set_index("region")
                table = result.scores[["n_voxels", "status"]].join(own)
                outputs.table(f"run{number}_metrics.tsv", with_names(table, named.names))
        for name, kept in (("predictions", result.predictions), ("rdm_vectors", result.rdm_vectors)):
            if kept is not None:
                written[name] = outputs.record(f"{as_label(name)}.h5", kept)
        if (discrimination := result.scores["pattern_discrimination"]).notna().any():
            best = named.regions.take(np.flatnonzero(named.regions.ids == discrimination.idxmax()))
            rdms = predicted_and_observed(prepared.analysis.engine, prepared.rows(store), best)
            outputs.record("desc-best_relmat.h5", rdms, Region=named.names[best.ids[0]])
        return written

    def _design(self, path: str, trials: pd.DataFrame) -> tuple[FoldPlan, FeatureDesign, dict[str, Any]]:
        source = open_stimulus_table(path, self.get("stimulus_column", ()))
        stimuli, runs = self.trial_labels(trials, source.id_name)
        is_similarity, shown = bool(self.get("similarity")), stimuli.names.tolist()
        table = source.square(shown) if is_similarity else source.features(shown)
        plan = plan_folds(stimuli, runs, FoldOptions(**self.given(FoldOptions)), self.get("random_seed", 0))
        k = self.get("similarity_k", 0) if is_similarity else None
        with blame(path):
            return plan, plan.design(table, k), {"similarity_k": k} if is_similarity else {}

    def _film_design(self, path: str, trials: pd.DataFrame) -> tuple[FoldPlan, FeatureDesign, dict[str, Any]]:
        (films, runs), lags, hrf = self.trial_labels(trials), self.get("lags"), self.get("hrf", TrialModel.hrf)
        times = trials[require_column(trials, "time")].to_numpy(dtype=np.float64)
        volumes = np.array(trials.get("volume", np.arange(len(trials))), dtype=np.int64)
        plan = plan_films(
            films, times, runs, volumes, self.inputs.repetition_time, lags, FoldOptions(**self.given(FoldOptions))
        )
        with blame(path):
            design = plan.film_design(read_samples(path, films.names.tolist()), hrf, lags)
        return plan, design, {"delay": list(lags) if lags else hrf}


class PermutationTestInputs(
    FitFeatureRSAInputs,
    option_inputs(PermutationOptions, "n_permutations", "permutation_metrics"),  # type: ignore[misc]
):
    pass


class PermutationTest(FitFeatureRSA):
    """`FitFeatureRSA` with p-values, from draws (1,000 by default) that repeat all fitting and tuning."""

    input_spec = PermutationTestInputs

    def test_options(self) -> PermutationOptions:
        return replace(super().test_options(), n_permutations=self.get("n_permutations", 1000))
