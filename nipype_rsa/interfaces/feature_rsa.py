"""Nodes for feature RSA."""

import re
from typing import Any

from nipype.interfaces.base import File, InputMultiObject, traits

from nipype_rsa.api.arguments import named_sources
from nipype_rsa.api.feature_recipes import feature_recipes
from nipype_rsa.api.recipe import Recipe
from nipype_rsa.core.errors import InputError, first_few
from nipype_rsa.core.options.model import STUDY_DEFAULTS, FeatureModel
from nipype_rsa.core.options.steps import AlignmentOptions, FoldOptions, GainOptions, PermutationOptions, TrialModel
from nipype_rsa.interfaces.analysis import AnalysisInputs, AnalysisInterface, AnalysisOutputs
from nipype_rsa.interfaces.base import Files
from nipype_rsa.interfaces.inputs import InFile, option_inputs
from nipype_rsa.io.names import check_distinct
from nipype_rsa.io.sources import Source

_N_DRAWS = 1000


class _FittingInputs(
    AnalysisInputs,
    option_inputs(FeatureModel, defaults=STUDY_DEFAULTS),
    option_inputs(FoldOptions),
    option_inputs(AlignmentOptions),
    option_inputs(PermutationOptions, "random_seed", "permutation_scheme"),
    option_inputs(TrialModel, "hrf"),
):
    control = traits.Dict(traits.Str(), InFile(), desc="what the features must predict beyond, by name")
    model_columns = traits.Dict(hash_files=False, desc="for a named file that is joined by other trial columns, those")
    similarity_k = traits.Int(desc="the dimensions to keep of a similarity matrix; by default those above 1")
    repetition_time = traits.Float(desc="makes it a time series: rows are volumes, and features are sampled in time")
    lags = InputMultiObject(traits.Float(), desc="time series: delays in seconds, in place of the HRF")


class _Fitting(AnalysisInterface):
    def sources(self, role: str) -> dict[str, Source]:
        return named_sources(self.get(role), role)

    def recipes(self) -> dict[str, Recipe]:
        return feature_recipes(
            self.options,
            self.sources("features"),
            self.sources("similarity"),
            named_sources(self.get("control"), "control"),
            similarity_k=self.get("similarity_k", 0),
            stimulus_column=self.get("stimulus_column", ()),
            model_columns=self.get("model_columns"),
            repetition_time=self.get("repetition_time"),
            lags=self.get("lags", ()),
        )


class FitFeatureRSAInputs(_FittingInputs):
    features = InFile(xor=["similarity"], desc="a table or array with a row for each stimulus")
    similarity = InFile(xor=["features"], desc="a square table labelled by stimulus")


class FitFeatureRSAOutputs(AnalysisOutputs):
    folds = File(exists=True, desc="a row for each region and fold")
    predictions = File(exists=True, desc="with return_predictions; see load_predictions")
    rdm_vectors = File(exists=True, desc="with return_rdm_vectors; see load_rdm_vectors")


class FitFeatureRSA(_Fitting):
    """Predict each region's held-out patterns from features, and test their alignment, as the command does."""

    input_spec = FitFeatureRSAInputs
    output_spec = FitFeatureRSAOutputs

    def sources(self, role: str) -> dict[str, Source]:
        return {"": path} if (path := self.path(role)) else {}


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


class FitFeatureSetsInputs(
    _FittingInputs,
    option_inputs(GainOptions),
    option_inputs(PermutationOptions, "n_permutations", "permutation_metrics"),
):
    features = traits.Dict(traits.Str(), InFile(), desc="tables or arrays with a row for each stimulus, by name")
    similarity = traits.Dict(traits.Str(), InFile(), desc="square tables labelled by stimulus, by name")


class FitFeatureSetsOutputs(Files):
    part_file = File(exists=True, desc="one share of the work")


class FitFeatureSets(_Fitting):
    """`FitFeatureRSA` of several feature sets in the same folds. Each one's files are in a folder of its name."""

    input_spec = FitFeatureSetsInputs
    output_spec = FitFeatureSetsOutputs

    def recipes(self) -> dict[str, Recipe]:
        recipes = super().recipes()
        if unfit := [repr(name) for name in recipes if not re.fullmatch(r"\w[\w-]*", name)]:
            raise InputError(f"these names cannot be those of folders: {first_few(unfit)}. Use letters and digits")
        check_distinct(list(recipes))
        return recipes
