"""What nodes that work on regions share."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from nipype.interfaces.base import InputMultiObject, traits

from nipype_rsa.core.errors import InputError, blame
from nipype_rsa.core.labels import Labels, as_labels, in_order_seen
from nipype_rsa.interfaces.base import Files
from nipype_rsa.interfaces.inputs import InFile, text_list
from nipype_rsa.interfaces.patterns import PatternInputs, PatternInterface
from nipype_rsa.io.atlases import NamedRegions, load_regions
from nipype_rsa.io.events import default_stimulus_column, stimulus_ids
from nipype_rsa.io.grids import Grid
from nipype_rsa.io.store import PatternStore
from nipype_rsa.io.trial_tables import trial_rows


class RegionInputs(PatternInputs):
    atlas = InputMultiObject(
        InFile(), desc="a label image, or several binary masks; by default the mask is the one region"
    )
    atlas_labels = InFile(desc="the regions' names; by default the lookup table beside the atlas")
    searchlight_radius = traits.Float(desc="in mm, in place of an atlas")
    mesh = InFile(desc="either hemisphere's mesh, for a searchlight on the surface")
    stimulus_column = text_list(
        "the trial columns that name the stimulus; by default the one named like the features' first, else stimulus"
    )


class RegionInterface(PatternInterface):
    def id_name(self) -> str:
        """What the model calls its stimuli, which may be a column of the trials."""
        return ""

    def read_trials(self) -> pd.DataFrame:
        """The rows that are trials, indexed by their place among all rows."""
        rows = self.read_rows().reset_index(drop=True)
        columns = self._stimulus_columns(rows)
        with self._blaming_trials():
            return rows.iloc[trial_rows(rows, columns)]

    def open_store(self, folder: Path, trials: pd.DataFrame) -> PatternStore:
        return self.open_maps(folder).some_trials(trials.index.to_numpy())

    def read_regions(self, grid: Grid, mask: np.ndarray) -> NamedRegions:
        atlas, lookup = self.get("atlas"), self.get("atlas_labels")
        return load_regions(grid, mask, atlas, lookup, self.get("searchlight_radius"), self.get("mesh"))

    def trial_labels(self, trials: pd.DataFrame) -> tuple[Labels, Labels]:
        """Each trial's stimulus and run."""
        columns = self._stimulus_columns(trials)
        with self._blaming_trials():
            return self.labels_by(trials, columns), in_order_seen(trials["run"].astype(str))

    def _stimulus_columns(self, rows: pd.DataFrame) -> Sequence[str]:
        if given := self.get("stimulus_column"):
            return given
        id_name = self.id_name()
        with self._blaming_trials():
            return default_stimulus_column(rows.columns, id_name, "stimulus", "condition")

    def _blaming_trials(self) -> AbstractContextManager[None]:
        return blame(self.get("trials", ["the trial table"])[0])

    @staticmethod
    def labels_by(trials: pd.DataFrame, columns: Sequence[str]) -> Labels:
        stimuli = stimulus_ids(trials, columns)
        if n_blank := int((stimuli == "").sum()):
            raise InputError(f"{n_blank} of the {len(stimuli)} trials have no {' and '.join(columns)}")
        return as_labels(stimuli, len(trials), "stimuli")


class ResampleAtlas(RegionInterface):
    """Write an atlas as it was analysed: on the data's grid, and NaN outside their mask."""

    input_spec = RegionInputs
    output_spec = Files

    def work(self, folder: Path) -> dict[str, Any]:
        store = self.open_maps(folder)
        named, labels = self.read_regions(store.grid, store.mask), np.zeros(store.shape[1])
        labels[named.regions.columns] = np.repeat(named.regions.ids, named.regions.sizes)
        outputs = self.outputs_in(folder, {"Settings": {"interpolation": "nearest"}}, "atlas")
        outputs.image("dseg", store.grid, labels, store.mask)
        return {"out_files": outputs.files}
