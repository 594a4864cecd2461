"""RDMs, and standard and vector RSA, as a study runs them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nipype_rsa.api.data import Data
from nipype_rsa.api.recipe import Prepared, Recipe
from nipype_rsa.api.result import AnalysisResult
from nipype_rsa.core.design.schedule import Schedule
from nipype_rsa.core.errors import InputError, blame
from nipype_rsa.core.inference.procedure import Analysis
from nipype_rsa.core.inference.ties import cosines_of_distances, inflation_setting, variance_inflation
from nipype_rsa.core.labels import Labels, as_labels
from nipype_rsa.core.limits import check_limit
from nipype_rsa.core.numeric.workers import Workers
from nipype_rsa.core.options.steps import PLAIN_DISTANCES, ComparisonOptions, RDMOptions
from nipype_rsa.core.rdm.distances import Distances
from nipype_rsa.core.rdm.model_tables import ModelError, aligned_model
from nipype_rsa.core.rdm.models import feature_rdm
from nipype_rsa.core.rdm.rdms import RDMs, build_rdms, check_rdm_size, study_distances
from nipype_rsa.core.rdm.standard import StandardRSA
from nipype_rsa.core.rdm.stored import compare_stored
from nipype_rsa.core.rdm.vector import VectorRSA
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.io.derivatives.hdf5 import load_rdms
from nipype_rsa.io.images.atlases import RegionChoice
from nipype_rsa.io.images.places import Parcels, Places
from nipype_rsa.io.patterns.store import PatternStore
from nipype_rsa.io.patterns.trial_tables import TrialTable
from nipype_rsa.io.sources import Source, name_of
from nipype_rsa.io.stimuli.features import open_stimulus_table


class _Read(NamedTuple):
    models: dict[str, pd.DataFrame]
    control: dict[str, pd.DataFrame]
    notes: list[str]


# In standard deviations: one model in 2,000 is this tied to a random order.
_FOLLOWS_ORDER = 3.3


class _PreparedRSA(Prepared):
    def complete(self, result: AnalysisResult, patterns: PatternStore, regions: Regions) -> None:
        if result.trials is not None:
            shown = pd.DataFrame({"run": self.trials.runs.values, "onset": self.trials.onsets})
            result.trials = result.trials.join(shown.drop(columns=result.trials.columns, errors="ignore"), on="trial")


@dataclass(frozen=True, eq=False, kw_only=True)
class RSARecipe(Recipe):
    """Compares distances with model RDMs, which are given or made from features."""

    model_rdms: Mapping[str, Source]
    features: Mapping[str, Source]
    #: What to partial out of every model: square tables of distances, or features.
    control: Mapping[str, Source] = field(default_factory=dict)
    #: For a model or control that is labelled by other trial columns than the stimulus, those.
    model_columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    vector: bool = False

    def __post_init__(self) -> None:
        if not self.model_rdms and not self.features:
            raise InputError("model_rdms or features is needed, by name: {'shape': 'shape.tsv'}")
        for name in self.control:
            if name in self.model_rdms or name in self.features:
                raise InputError(f"{self.control[name]}: {name} names both a model and a control; it can be only one")

    @property
    def kind(self) -> str:
        return "vector" if self.vector else "standard"

    def sources(self) -> dict[str, list[Source]]:
        sources = {"model_rdms": list(self.model_rdms.values()), "features": list(self.features.values())}
        return sources | ({"control": list(self.control.values())} if self.control else {})

    def prepare(self, trials: TrialTable, places: Places) -> Prepared:
        conditions, options = trials.stimuli, ComparisonOptions.of(self.options)
        check_limit("conditions in an RDM", len(trials) if self.vector else conditions.n_distinct)
        models, control, notes = self._read(conditions, trials)
        method, onsets = options.rsa_method, trials.onsets
        with self._naming_files():
            if self.vector:
                metric = _single_trial_metric(self.options)
                analysis: Analysis = VectorRSA(
                    conditions, trials.runs, models, metric, method, self.test, places.are_listed, onsets, control
                )
            else:
                distances = distances_across_runs(trials, self.options)
                analysis = StandardRSA(distances, models, method, self.test, onsets, control)
        settings = {"feature_distance": options.feature_distance} | _order_settings(models.values(), trials)
        return _PreparedRSA(analysis, trials, conditions.names, settings, notes)

    def compare_file(self, path: Path) -> AnalysisResult:
        """Standard RSA of RDMs that were saved before."""
        if self.vector:
            raise InputError("vector RSA needs the patterns of single trials, not an rdm_file")
        rdms = load_rdms(path)
        rdms = replace(rdms, conditions=rdms.conditions.astype(str))
        conditions = Labels(rdms.conditions, np.arange(len(rdms.conditions)))
        models, control, notes = self._read(conditions, TrialTable(pd.DataFrame(), (), path))
        with self._naming_files():
            result = compare_stored(rdms, models, ComparisonOptions.of(self.options).rsa_method, self.test, control)
        result.stimuli, result.notes = rdms.conditions, notes + result.notes
        names = rdms.regions if rdms.region_names is None else rdms.region_names
        metadata = self.metadata(RegionChoice())
        metadata["Sources"].append(path.name)
        return AnalysisResult.of(result, Parcels(dict(zip(rdms.regions, names, strict=True))), metadata, self.test)

    @property
    def _by_name(self) -> dict[str, Source]:
        return {**self.features, **self.model_rdms, **self.control}

    @contextmanager
    def _naming_files(self) -> Iterator[None]:
        try:
            yield
        except ModelError as error:
            raise InputError(f"{self._by_name[error.name]}: {error}") from None

    def _read(self, conditions: Labels, trials: TrialTable) -> _Read:
        """The distances between these conditions in each model and control."""
        read, distance = _Read({}, {}, []), ComparisonOptions.of(self.options).feature_distance
        for name, source in self._by_name.items():
            columns, is_control = self.model_columns.get(name, ()), name in self.control
            own = trials.labels_by(columns) if columns else conditions
            if len(set(zip(conditions.codes, own.codes, strict=True))) > conditions.n_distinct:
                raise InputError(f"{source}: it is labelled by {columns[0]}, which varies within a stimulus")
            table, shown = open_stimulus_table(source, columns or self.stimulus_column), own.names.tolist()
            with blame(source):
                if name in self.model_rdms or (is_control and table.is_square()):
                    square = table.square(shown, "conditions in an RDM")
                else:
                    square, notes = feature_rdm(table.features(shown), distance)
                    read.notes.extend(f"{name_of(source)}: {note}" for note in notes)
                rows = own.codes[conditions.first_rows]
                matrix = aligned_model(name, square, own.names, "control" if is_control else "model RDM")
            tables = read.control if is_control else read.models
            tables[name] = pd.DataFrame(matrix[np.ix_(rows, rows)], conditions.names, conditions.names)
        return read


def distances_across_runs(trials: TrialTable, options: Mapping[str, Any]) -> Distances:
    return study_distances(trials.stimuli, trials.runs, RDMOptions.of(options))


def rdms_across_runs(data: Data, trials: TrialTable, options: Mapping[str, Any], workers: Workers) -> RDMs:
    distances = distances_across_runs(trials, options)
    check_rdm_size(distances, data.regions)
    rdms = _named_rdms(data, data.patterns_of(trials), distances, workers)
    # A later test of the saved RDMs takes their trials to be in the order shown.
    shown = Schedule(trials.stimuli.codes, trials.runs.codes, trials.onsets).in_time_order
    return replace(rdms, trial_conditions=trials.stimuli.codes[shown], trial_blocks=trials.runs.codes[shown])


def rdms_of_each_run(
    data: Data, trials: TrialTable, options: Mapping[str, Any], workers: Workers
) -> Iterator[tuple[int, RDMs]]:
    """With its number from 1, for each run that shows several stimuli."""
    patterns = data.patterns_of(trials)
    for number, rows in enumerate(trials.runs.rows(), 1):
        if (conditions := as_labels(trials.stimuli.values[rows], len(rows), "stimuli")).n_distinct > 1:
            distances = Distances(conditions, None, _single_trial_metric(options), None, False)
            yield number, _named_rdms(data, patterns.some_trials(rows), distances, workers)


def _named_rdms(data: Data, patterns: PatternStore, distances: Distances, workers: Workers) -> RDMs:
    rdms = build_rdms(patterns, distances, data.regions, workers)
    return replace(rdms, region_names=data.places.names_of(rdms.regions))


def _single_trial_metric(options: Mapping[str, Any]) -> str:
    """The asked distance, if it needs neither repeats nor runs."""
    metric = RDMOptions.of(options).rdm_metric
    return metric if metric in PLAIN_DISTANCES else "correlation"


def _order_settings(models: Iterable[pd.DataFrame], trials: TrialTable) -> dict[str, Any]:
    """What comparisons must allow for, if neighbouring trials are alike in a model."""
    schedule, inflation, clear_inflation = Schedule(trials.stimuli.codes, trials.runs.codes, trials.onsets), 1.0, 1.0
    for cosines in (cosines_of_distances(model.to_numpy()) for model in models):
        inflation = max(inflation, variance_inflation(cosines, schedule))
        clear_inflation = max(clear_inflation, variance_inflation(cosines, schedule, _FOLLOWS_ORDER))
    # Otherwise pairs within a run are left out, and with them all neighbours.
    compares_neighbours = trials.runs.n_distinct == 1 or trials.stimuli.n_distinct < len(trials)
    follows = {"models_follow_order": True} if clear_inflation > 1 and compares_neighbours else {}
    return inflation_setting(inflation) | follows
