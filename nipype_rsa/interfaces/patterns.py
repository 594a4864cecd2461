"""Nodes that read a participant's patterns, and regions over them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from nipype.interfaces.base import File, InputMultiObject, TraitedSpec, traits

from nipype_rsa.core.errors import InputError, blame
from nipype_rsa.core.labels import Labels, as_labels, in_order_seen
from nipype_rsa.interfaces.base import Files, Inputs, Interface, text_list
from nipype_rsa.io.atlases import NamedRegions, load_regions
from nipype_rsa.io.estimates import GLMSINGLE_FORMATS, count_glmsingle, read_glmsingle
from nipype_rsa.io.events import default_stimulus_column, stimulus_ids
from nipype_rsa.io.grids import Grid, brain_mask, common_mask, data_mask, open_grid, read_mask
from nipype_rsa.io.store import PatternStore, write_store
from nipype_rsa.io.tables import find_column, read_table


class PatternInputs(Inputs):
    patterns = InputMultiObject(
        File(exists=True), desc="a 4D image, one for each run, a list of 3D images, or GatherPatterns' file"
    )
    trials = InputMultiObject(
        File(exists=True), desc="a table with a row for each map and a run column, or a table for each run"
    )
    mask = InputMultiObject(File(exists=True), desc="masks to intersect; by default, wherever the patterns hold data")


class PatternInterface(Interface):
    def read_trials(self) -> pd.DataFrame:
        """A row for each map, with its ``run``."""
        if stored := self._stored():
            return stored.trials
        if not (paths := self.get("trials")):
            raise InputError("trials is needed: a table with a row for each map")
        tables = [read_table(path) for path in paths]
        column = find_column(tables[0].columns, "run") or find_column(tables[0].columns, "block")
        if len(tables) == 1 and column:
            if (blank := tables[0].index[tables[0][column] == ""]).size:
                raise InputError(f"{paths[0]}: line {blank[0]} has no {column}")
            return tables[0].assign(run=tables[0][column])
        return pd.concat([table.assign(run=str(number)) for number, table in enumerate(tables, 1)]).fillna("")

    def open_store(self, folder: Path, trials: pd.DataFrame) -> PatternStore:
        """The patterns in the form that analyses read, gathered into this folder if they are images."""
        if stored := self._stored():
            return stored
        paths, pickles = [Path(path) for path in self.inputs.patterns], self.get("allow_pickle", False)
        reference = self.get("reference") or self.inputs.patterns[0]
        grid = open_grid(reference)
        n_maps = sum(
            count_glmsingle(p, grid, pickles) if p.suffix in GLMSINGLE_FORMATS else grid.require(p).n_maps
            for p in paths
        )
        if not self.get("order") and n_maps != len(trials):
            raise InputError(f"{paths[0]}: the patterns have {n_maps} maps, but there are {len(trials)} trials")
        mask, order = self._mask(grid, paths), np.array(self.get("order") or range(n_maps))
        write_store(folder / "patterns.h5", _maps(grid, paths, mask, pickles), order, trials, mask, reference)
        return PatternStore(folder / "patterns.h5")

    def _mask(self, grid: Grid, paths: Sequence[Path]) -> np.ndarray:
        masks = [read_mask(grid, path) for path in self.get("mask", ())]
        masks += [brain_mask(grid, path, None) for path in self.get("unmasked_runs", ())]
        return (
            common_mask(masks, [*self.get("mask", ()), *self.get("unmasked_runs", ())])[0]
            if masks
            else data_mask(grid, paths)[0]
        )

    def _stored(self) -> PatternStore | None:
        if not (paths := self.get("patterns")):
            raise InputError("patterns is needed: a 4D image, or a list of images")
        return PatternStore(paths[0]) if paths[0].endswith(".h5") else None


class GatherPatternsInputs(PatternInputs):
    trial_rows = traits.Dict(traits.Str(), traits.List(), hash_files=False, desc="the trial table itself, by column")
    order = traits.List(traits.Int(), hash_files=False, desc="each trial's place among the maps, if they differ")
    unmasked_runs = InputMultiObject(File(exists=True), desc="BOLD runs whose computed masks join the intersection")
    reference = File(exists=True, desc="an image on the grid, for GLMsingle's files, which have none")
    allow_pickle = traits.Bool(desc="load GLMsingle's .npy files, which can run code")


class GatherPatternsOutputs(TraitedSpec):
    patterns = File(exists=True, desc="the patterns and their trials, for the patterns input of the other nodes")


class GatherPatterns(PatternInterface):
    """Read a participant's images once, into a working file that several nodes can read in chunks."""

    input_spec = GatherPatternsInputs
    output_spec = GatherPatternsOutputs

    def work(self, folder: Path) -> dict[str, Any]:
        trials = pd.DataFrame(dict(rows)) if (rows := self.get("trial_rows")) else self.read_trials()
        return {"patterns": str(self.open_store(folder, trials).path)}


class RegionInputs(PatternInputs):
    atlas = InputMultiObject(
        File(exists=True), desc="a label image, or several binary masks; by default the mask is the one region"
    )
    atlas_labels = File(exists=True, desc="the regions' names; by default the .tsv or .txt beside the atlas")
    searchlight_radius = traits.Float(desc="in mm, in place of an atlas")
    mesh = File(exists=True, desc="either hemisphere's mesh, for a searchlight on the surface")
    stimulus_column = text_list(
        "the trial columns that name the stimulus; by default the one named like a model's first"
    )


class RegionInterface(PatternInterface):
    def read_regions(self, grid: Grid, mask: np.ndarray) -> NamedRegions:
        return load_regions(
            grid, mask, *(self.get(name) for name in ("atlas", "atlas_labels", "searchlight_radius", "mesh"))
        )

    def trial_labels(self, trials: pd.DataFrame, id_name: str = "") -> tuple[Labels, Labels]:
        """Each trial's stimulus and run."""
        with blame(self.get("trials", ["the trial table"])[0]):
            columns = self.get("stimulus_column") or default_stimulus_column(
                trials.columns, id_name, "stimulus", "condition"
            )
            return self.labels_by(trials, columns), in_order_seen(trials["run"].astype(str))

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
        store = self.open_store(folder, self.read_trials())
        named, labels = self.read_regions(store.grid, store.mask), np.zeros(store.shape[1])
        labels[named.regions.columns] = np.repeat(named.regions.ids, named.regions.sizes)
        outputs = self.outputs_in(folder, {"Settings": {"interpolation": "nearest"}}, "atlas")
        outputs.image("dseg", store.grid, labels, store.mask)
        return {"out_files": outputs.files}


def _maps(grid: Grid, paths: Sequence[Path], mask: np.ndarray, allow_pickle: bool) -> Iterator[np.ndarray]:
    for path in paths:
        if path.suffix in GLMSINGLE_FORMATS:
            yield from read_glmsingle(path, grid, mask, allow_pickle)
        else:
            yield from grid.stream(path, mask)
