"""Nodes for feature RSA."""

from typing import Any

from nipype.interfaces.base import File, InputMultiObject, traits

from nipype_rsa.api.feature_recipes import feature_recipe
from nipype_rsa.api.recipe import Recipe
from nipype_rsa.core.options.model import STUDY_DEFAULTS, FeatureModel
from nipype_rsa.core.options.steps import AlignmentOptions, FoldOptions, PermutationOptions, TrialModel
from nipype_rsa.interfaces.analysis import AnalysisInputs, AnalysisInterface, AnalysisOutputs
from nipype_rsa.interfaces.inputs import InFile, option_inputs

_N_DRAWS = 1000


class FitFeatureRSAInputs(
    AnalysisInputs,
    option_inputs(FeatureModel, defaults=STUDY_DEFAULTS),
    option_inputs(FoldOptions),
    option_inputs(AlignmentOptions),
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
    """Predict each region's held-out patterns from features, and test their alignment, as the command does."""

    input_spec = FitFeatureRSAInputs
    output_spec = FitFeatureRSAOutputs

    def recipe(self) -> Recipe:
        return feature_recipe(
            self.options,
            self.path("features"),
            self.path("similarity"),
            self.get("similarity_k", 0),
            self.get("stimulus_column", ()),
            self.get("repetition_time"),
            self.get("lags", ()),
        )


class PermutationTestInputs(
    FitFeatureRSAInputs,
    option_inputs(PermutationOptions, "n_permutations", "permutation_metrics", defaults={"n_permutations": _N_DRAWS}),
):
    pass


class PermutationTest(FitFeatureRSA):
    """`FitFeatureRSA` with p-values of the metrics too, from draws (1,000 by default) that refit and retune."""

    input_spec = PermutationTestInputs

    @property
    def options(self) -> dict[str, Any]:
        return {"n_permutations": _N_DRAWS} | super().options
