"""Nodes for RDMs and classical RSA."""

from pathlib import Path
from typing import Any

from nipype.interfaces.base import File, traits

from nipype_rsa.api.arguments import named_sources
from nipype_rsa.api.rdm_recipes import RSARecipe, rdms_across_runs, rdms_of_each_run
from nipype_rsa.api.recipe import Recipe
from nipype_rsa.core.errors import InputError
from nipype_rsa.core.options.steps import (
    ComparisonOptions,
    PermutationOptions,
    RDMOptions,
)
from nipype_rsa.core.rdm.rdms import RDMs
from nipype_rsa.interfaces.analysis import AnalysisInputs, AnalysisInterface, AnalysisOutputs
from nipype_rsa.interfaces.base import Files, log_warnings
from nipype_rsa.interfaces.inputs import InFile, option_inputs
from nipype_rsa.interfaces.regions import RegionInputs, RegionInterface
from nipype_rsa.io.derivatives.outputs import Outputs

_SETTLED_BY_RDM_FILE = ("trials", "mask", "atlas", "atlas_labels", "searchlight_radius", *RDMOptions.options())


class BuildRDMInputs(RegionInputs, option_inputs(RDMOptions)):
    across_runs = traits.Bool(True, usedefault=True, desc="write the RDMs of all runs together")
    per_run = traits.Bool(False, usedefault=True, desc="write the RDMs of each run")


class BuildRDMOutputs(Files):
    rdm_file = File(exists=True, desc="every region's RDM across runs; see load_rdms")
    run_rdm_files = traits.List(File(exists=True), desc="the same for each run")


class BuildRDM(RegionInterface):
    """Compute the distances between conditions in each region."""

    input_spec = BuildRDMInputs
    output_spec = BuildRDMOutputs

    def work(self, folder: Path) -> dict[str, Any]:
        data = self.data(folder)
        trials = data.trials(self.get("stimulus_column", ()))
        across = rdms_across_runs(data, trials, self.options, self.workers) if self.inputs.across_runs else None
        log_warnings(notes := data.notes(trials))
        outputs = Outputs(folder, self.region_metadata() | data.patterns_of(trials).digests() | {"Warnings": notes})

        def write(place: str, rdms: RDMs) -> str:
            return outputs.record(f"{place}stat-{rdms.metric}_relmat.h5", rdms, Settings=rdms.settings)

        written: dict[str, Any] = {"run_rdm_files": []}
        if across:
            written["rdm_file"] = write("", across)
        for number, rdms in rdms_of_each_run(data, trials, self.options, self.workers) if self.inputs.per_run else ():
            written["run_rdm_files"].append(write(f"run{number}_", rdms))
        return written | {"out_files": outputs.files}


class CompareRDMInputs(
    AnalysisInputs,
    option_inputs(RDMOptions),
    option_inputs(ComparisonOptions),
    option_inputs(PermutationOptions, "n_permutations", "permutation_scheme", "random_seed"),
):
    rdm_file = InFile(xor=["patterns"], desc="BuildRDM's file, in place of patterns and regions")
    model_rdms = traits.Dict(traits.Str(), InFile(), desc="square tables labelled by condition, by name")
    features = traits.Dict(traits.Str(), InFile(), desc="feature files to make model RDMs from, by name")
    control = traits.Dict(traits.Str(), InFile(), desc="model RDMs or feature files to partial out, by name")
    model_columns = traits.Dict(
        hash_files=False, desc="for a model or control that is labelled by other trial columns, those"
    )
    vector = traits.Bool(False, usedefault=True, desc="vector RSA, in place of standard RSA")


class CompareRDMOutputs(AnalysisOutputs):
    trial_scores = File(exists=True, desc="vector RSA: a row for each region and trial")


class CompareRDM(AnalysisInterface):
    """Standard or vector RSA: compare each region's distances with model RDMs, with permutations if asked."""

    input_spec = CompareRDMInputs
    output_spec = CompareRDMOutputs

    def recipes(self) -> dict[str, Recipe]:
        return {"": self.recipe()}

    def recipe(self) -> RSARecipe:
        return RSARecipe(
            options=self.options,
            stimulus_column=self.get("stimulus_column", ()),
            model_rdms=named_sources(self.get("model_rdms"), "model_rdms"),
            features=named_sources(self.get("features"), "features"),
            control=named_sources(self.get("control"), "control"),
            model_columns=self.get("model_columns", {}),
            vector=self.inputs.vector,
        )

    def work(self, folder: Path) -> dict[str, Any]:
        if not (rdm_file := self.path("rdm_file")):
            return super().work(folder)
        if settled := [name for name in _SETTLED_BY_RDM_FILE if self.get(name)]:
            raise InputError(f"the RDMs in rdm_file are already made, so give {' and '.join(settled)} to BuildRDM")
        return self.saved(self.recipe().compare_file(rdm_file), folder)
