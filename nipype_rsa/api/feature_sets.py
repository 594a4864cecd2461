"""The kinds of feature set: how each is read, and made into a design for some trials."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nipype_rsa.api.data import stimulus_columns
from nipype_rsa.core.design.feature_design import Design, SimilarityDesign
from nipype_rsa.core.design.film_design import FilmDesign
from nipype_rsa.core.design.films import MomentRows, TimeGap, film_splitter
from nipype_rsa.core.design.folds import choose_splitter
from nipype_rsa.core.design.rows import StimulusRows, Trials
from nipype_rsa.core.design.splitter import Splitter
from nipype_rsa.core.errors import blame, first_few
from nipype_rsa.core.labels import Labels, group_means
from nipype_rsa.core.numeric.scaling import has_spikes
from nipype_rsa.core.numeric.similarity import principal_coordinates, similarity_features
from nipype_rsa.core.options.steps import FoldOptions, PermutationOptions, TrialModel
from nipype_rsa.core.rdm.model_tables import mirrored
from nipype_rsa.io.patterns.trial_tables import TrialTable
from nipype_rsa.io.sources import Source, name_of
from nipype_rsa.io.stimuli.features import StimulusTable, open_stimulus_table
from nipype_rsa.io.stimuli.time_series import confounds_of, left_out_columns, read_samples


@dataclass(frozen=True, eq=False)
class FeatureSet:
    """Of trials, from a table with a row for each stimulus."""

    source: Source
    #: The trial columns that it is joined by, if they were given.
    stimulus_column: Sequence[str] = ()
    role = "features"

    def id_name(self) -> str:
        return "" if self.stimulus_column else self._header[0]

    def columns_in(self, trials: TrialTable) -> tuple[str, ...]:
        id_name = self.id_name()
        with blame(trials.source):
            return tuple(stimulus_columns(trials.table, self.stimulus_column, id_name))

    def splitter(self, trials: TrialTable, options: Mapping[str, Any]) -> Splitter:
        """As the trials alone call for."""
        shown = Trials(trials.stimuli, trials.runs, trials.onsets)
        return choose_splitter(shown, FoldOptions.of(options), PermutationOptions.of(options).random_seed)

    def design(self, splitter: Splitter, trials: TrialTable, options: Mapping[str, Any]) -> Design:
        """The trials' stimuli may go by other columns than its own."""
        columns = self.columns_in(trials)
        own = trials.stimuli if columns == tuple(trials.stimulus_columns) else trials.labels_by(columns)
        with blame(self.source):
            features, kind = self._read(open_stimulus_table(self.source, self.stimulus_column), own.names.tolist())
            design = kind(_by_row(features, own, splitter), splitter)
        is_scaled = design.is_z_scored(options.get("feature_standardize"))
        return design.scaled_once() if is_scaled and has_spikes(features.to_numpy(), len(features) // 4) else design

    def settings(self, splitter: Splitter, options: Mapping[str, Any]) -> dict[str, Any]:
        return splitter.settings()

    def notes(self) -> list[str]:
        left_out = first_few(self._left_out(), 10)
        return [f"These columns of {name_of(self.source)} are not features: {left_out}."] if left_out else []

    def _left_out(self) -> Sequence[str]:
        return self._header[1]

    @cached_property
    def _header(self) -> tuple[str, list[str]]:
        """The name of its IDs, and the columns that are left out. The table itself may be too large to keep."""
        table = open_stimulus_table(self.source, self.stimulus_column)
        return table.id_name, table.left_out

    def _read(self, table: StimulusTable, shown: list[str]) -> tuple[pd.DataFrame, type[Design]]:
        return table.features(shown), Design


@dataclass(frozen=True, eq=False)
class SimilaritySet(FeatureSet):
    """Of trials, from the leading ``k`` dimensions of a square table of similarities."""

    k: int = 0
    role = "similarity"

    def settings(self, splitter: Splitter, options: Mapping[str, Any]) -> dict[str, Any]:
        return {"similarity_k": self.k} | splitter.settings()

    def _read(self, table: StimulusTable, shown: list[str]) -> tuple[pd.DataFrame, type[Design]]:
        return pd.DataFrame(similarity_features(table.square(shown), self.k)), SimilarityDesign


class ControlSet(FeatureSet):
    """Features; or a square table of distances or similarities, with all its dimensions."""

    def _read(self, table: StimulusTable, shown: list[str]) -> tuple[pd.DataFrame, type[Design]]:
        if not table.is_square():
            return super()._read(table, shown)
        matrix = mirrored(table.square(shown).to_numpy(copy=True))
        # A triangle of distances may lack its diagonal.
        np.fill_diagonal(matrix, np.nan_to_num(matrix.diagonal()))
        return pd.DataFrame(principal_coordinates(pd.DataFrame(matrix, shown, shown))), SimilarityDesign


@dataclass(frozen=True, eq=False, kw_only=True)
class FilmSet(FeatureSet):
    """Of volumes, from features sampled in time. The trial table gives each volume's film and ``time``."""

    t_r: float
    #: Delays in seconds, in place of the HRF.
    lags: Sequence[float] = ()

    def id_name(self) -> str:
        return ""

    def splitter(self, trials: TrialTable, options: Mapping[str, Any]) -> Splitter:
        folds, times = FoldOptions.of(options), trials.numbers("time")
        volumes = trials.numbers("volume").astype(np.int64) if "volume" in trials.table else np.arange(len(trials))
        rows = MomentRows.of_volumes(trials.stimuli, times, trials.runs, self.t_r, folds.run_normalization)
        return film_splitter(rows, volumes, self.lags, folds)

    def design(self, splitter: Splitter, trials: TrialTable, options: Mapping[str, Any]) -> Design:
        with blame(self.source):
            samples = read_samples(self.source, trials.stimuli.names.tolist())
            hrf, scale = options.get("hrf", TrialModel.hrf), options.get("feature_standardize") != "center"
            return FilmDesign(splitter, samples, hrf, self.lags, confounds_of(trials.table), scale)

    def settings(self, splitter: Splitter, options: Mapping[str, Any]) -> dict[str, Any]:
        assert isinstance(splitter.separation, TimeGap)
        delay = [float(lag) for lag in self.lags] or options.get("hrf", TrialModel.hrf)
        return {"delay": delay} | splitter.settings() | {"gap_volumes": splitter.separation.n_volumes}

    def _left_out(self) -> Sequence[str]:
        return left_out_columns(self.source)


def _by_row(features: pd.DataFrame, of_trials: Labels, splitter: Splitter) -> pd.DataFrame:
    """From a row for each label. A row that is the mean of several trials gets the mean of their features."""
    if not isinstance(rows := splitter.rows, StimulusRows):
        return features.iloc[of_trials.codes]
    codes = of_trials.codes[rows.row_of_trial.first_rows]
    if np.array_equal(codes[rows.row_of_trial.codes], of_trials.codes):
        return features.iloc[codes]
    means = group_means(features.to_numpy()[of_trials.codes].T, rows.row_of_trial)
    return pd.DataFrame(means.T, columns=features.columns)
