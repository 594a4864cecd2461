"""Nodes for RDMs and classical RSA."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from nipype.interfaces.base import File, traits

from nipype_rsa.core.analysis import Analysis
from nipype_rsa.core.errors import InputError, blame
from nipype_rsa.core.labels import Labels, as_labels
from nipype_rsa.core.limits import check_limit
from nipype_rsa.core.rdm.comparison import score_columns
from nipype_rsa.core.rdm.distances import Distances
from nipype_rsa.core.rdm.models import aligned_model, model_rdm
from nipype_rsa.core.rdm.rdms import RDMs, build_rdms, check_rdm_size, study_distances
from nipype_rsa.core.rdm.standard import StandardRSA
from nipype_rsa.core.rdm.stored import compare_stored
from nipype_rsa.core.rdm.vector import VectorRSA
from nipype_rsa.core.results import Result
from nipype_rsa.core.settings import PLAIN_DISTANCES, ComparisonOptions, PermutationOptions, RDMOptions
from nipype_rsa.interfaces.analysis import AnalysisInputs, AnalysisInterface, AnalysisOutputs, Prepared, describe_trials
from nipype_rsa.interfaces.base import Files
from nipype_rsa.interfaces.inputs import InFile, option_inputs
from nipype_rsa.interfaces.regions import RegionInputs, RegionInterface
from nipype_rsa.io.atlases import NamedRegions
from nipype_rsa.io.features import open_stimulus_table
from nipype_rsa.io.hdf5 import load_rdms
from nipype_rsa.io.names import as_label
from nipype_rsa.io.outputs import Outputs, with_names
from nipype_rsa.io.provenance import REGION_ROLES
from nipype_rsa.io.store import PatternStore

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

    def prepare(self, trials: pd.DataFrame) -> Distances:
        return study_distances(*self.trial_labels(trials), self.options(RDMOptions))

    def work(self, folder: Path) -> dict[str, Any]:
        trials = self.read_trials()
        across = self.prepare(trials) if self.inputs.across_runs else None
        named = self.read_regions(*self.read_geometry())
        if across:
            check_rdm_size(across, named.regions)
        store = self.open_store(folder, trials)
        metadata = {
            "Estimates": store.content,
            "Checksums": self.checksums(*REGION_ROLES),
            "Warnings": store.warnings(),
        }
        outputs = self.outputs_in(folder, metadata, "atlas")
        names = np.array(list(named.names.values())) if named.names else None

        def write(place: str, patterns: PatternStore, distances: Distances) -> str:
            rdms = replace(build_rdms(patterns, distances, named.regions, self.workers), region_names=names)
            return outputs.record(f"{place}stat-{rdms.metric}_relmat.h5", rdms, Settings=rdms.settings)

        written: dict[str, Any] = {"run_rdm_files": []}
        if across:
            written["rdm_file"] = write("", store, across)
        conditions, runs = self.trial_labels(trials)
        for number, rows in enumerate(runs.rows() if self.inputs.per_run else (), 1):
            if (own := as_labels(conditions.values[rows], len(rows), "stimuli")).n_distinct > 1:
                distances = Distances(own, None, _single_trial_metric(self.get("rdm_metric")), None, False)
                written["run_rdm_files"].append(write(f"run{number}_", store.some_trials(rows), distances))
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
    model_columns = traits.Dict(hash_files=False, desc="for a model that is labelled by other trial columns, those")
    vector = traits.Bool(False, usedefault=True, desc="vector RSA, in place of standard RSA")


class CompareRDMOutputs(AnalysisOutputs):
    trial_scores = File(exists=True, desc="vector RSA: a row for each region and trial")


class CompareRDM(AnalysisInterface):
    """Standard or vector RSA: compare each region's distances with model RDMs, with permutations if asked."""

    input_spec = CompareRDMInputs
    output_spec = CompareRDMOutputs
    sources = ("model_rdms", "features")

    def prepare(self, trials: pd.DataFrame) -> Prepared:
        conditions, runs = self.trial_labels(trials)
        check_limit("conditions in an RDM", len(trials) if self.inputs.vector else conditions.n_distinct)
        models, test = self._models(conditions, trials), self.test_options()
        if self.inputs.vector:
            metric, keep_trials = _single_trial_metric(self.get("rdm_metric")), not self.get("searchlight_radius")
            analysis: Analysis = VectorRSA(conditions, runs, models, metric, self._method, test, keep_trials)
        else:
            distances = study_distances(conditions, runs, self.options(RDMOptions))
            analysis = StandardRSA(distances, models, self._method, test)
        return Prepared(analysis, conditions.names, settings={"feature_distance": self.get("feature_distance")})

    def work(self, folder: Path) -> dict[str, Any]:
        if not self.get("rdm_file"):
            return super().work(folder)
        if self.inputs.vector:
            raise InputError("vector RSA needs the patterns of single trials, not an rdm_file")
        if settled := [name for name in _SETTLED_BY_RDM_FILE if self.get(name)]:
            raise InputError(f"the RDMs in rdm_file are already made, so give {' and '.join(settled)} to BuildRDM")
        rdms: RDMs = load_rdms(self.inputs.rdm_file)
        rdms = replace(rdms, conditions=rdms.conditions.astype(str))
        models = self._models(Labels(rdms.conditions, np.arange(len(rdms.conditions))), pd.DataFrame())
        result = compare_stored(rdms, models, self._method, self.options(PermutationOptions))
        outputs = self.outputs_of(result, folder, "rdm_file")
        names = dict(zip(rdms.regions, rdms.regions if rdms.region_names is None else rdms.region_names, strict=True))
        return self._tables(outputs, result, rdms.conditions, names) | {"out_files": outputs.files}

    def export(
        self, outputs: Outputs, result: Result, prepared: Prepared, store: PatternStore, named: NamedRegions
    ) -> dict[str, Any]:
        if result.trials is not None:
            shown = describe_trials(store.trials).drop(columns=result.trials.columns, errors="ignore")
            result.trials = result.trials.join(shown, on="trial")
        written = self._tables(outputs, result, prepared.stimuli, named.names)
        if named.names is None:
            names = {
                column: f"model-{as_label(model)}_meas-{self.kind}rsa{ending}"
                for model in result.settings["models"]
                for column, ending in zip(score_columns([model], self._method), ("", "beta"), strict=False)
            }
            written["maps"] = outputs.maps(names, store.grid, result.scores)
        return written

    def _tables(
        self, outputs: Outputs, result: Result, stimuli: np.ndarray, names: dict[int, str] | None
    ) -> dict[str, Any]:
        written = {"null": outputs.null(f"desc-{self.kind}null_rsa.h5", result, stimuli)} if result.null else {}
        if names is not None:
            written["scores"] = outputs.table(f"desc-{self.kind}_rsa.tsv", with_names(result.scores, names))
        if names is not None and result.trials is not None:
            written["trial_scores"] = outputs.table("desc-vectortrials_rsa.tsv", with_names(result.trials, names))
        return written

    def _models(self, conditions: Labels, trials: pd.DataFrame) -> dict[str, pd.DataFrame]:
        files, models = self.get("model_rdms", {}), {}
        if not files and not self.get("features"):
            raise InputError("model_rdms or features is needed, as files by name: {'shape': 'shape.tsv'}")
        for name, path in (self.get("features", {}) | files).items():
            columns = self.get("model_columns", {}).get(name)
            own = self.labels_by(trials, columns) if columns else conditions
            if len(set(zip(conditions.codes, own.codes, strict=True))) > conditions.n_distinct:
                raise InputError(f"{path}: it is labelled by {columns[0]}, which varies within a stimulus")
            source, shown = open_stimulus_table(path, columns or self.get("stimulus_column", ())), own.names.tolist()
            with blame(path):
                distance = self.get("feature_distance", "correlation")
                table = (
                    source.square(shown, "conditions in an RDM")
                    if name in files
                    else model_rdm(source.features(shown), distance)
                )
                rows = own.codes[conditions.first_rows]
                matrix = aligned_model(name, table, own.names)[np.ix_(rows, rows)]
            models[name] = pd.DataFrame(matrix, conditions.names, conditions.names)
        return models

    @property
    def _method(self) -> str:
        return self.get("rsa_method", ComparisonOptions.rsa_method)

    @property
    def kind(self) -> str:
        return "vector" if self.inputs.vector else "standard"


def _single_trial_metric(metric: str | None) -> str:
    """The asked distance, if it needs neither repeats nor runs."""
    return metric if metric in PLAIN_DISTANCES else "correlation"
