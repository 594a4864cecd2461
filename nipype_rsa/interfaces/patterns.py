"""Nodes that read a participant's patterns."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from nipype.interfaces.base import File, InputMultiObject, TraitedSpec, traits

from nipype_rsa.core.errors import InputError, blame
from nipype_rsa.core.limits import check_limit
from nipype_rsa.interfaces.base import Interface
from nipype_rsa.interfaces.inputs import InFile, Inputs, strings_in
from nipype_rsa.io.glmsingle import GLMSINGLE_FORMATS, read_glmsingle
from nipype_rsa.io.grids import Grid, open_grid
from nipype_rsa.io.masks import brain_mask, common_mask, data_mask, read_mask
from nipype_rsa.io.pairing import pair_maps
from nipype_rsa.io.store import PatternStore, write_store
from nipype_rsa.io.trial_tables import read_trial_tables


class PatternInputs(Inputs):
    patterns = InputMultiObject(
        traits.Either(InFile(), traits.List(InFile())),
        desc="needed: a 4D image, a list of 3D images, either of those for each run, or GatherPatterns' file",
    )
    trials = InputMultiObject(
        InFile(), desc="needed with images: a table with a row for each map and a run column, or a table for each run"
    )
    mask = InputMultiObject(InFile(), desc="masks to intersect; by default, wherever the patterns hold data")


class PatternInterface(Interface):
    def read_rows(self) -> pd.DataFrame:
        """A row for each map, with its ``run``."""
        stored, tables = self._stored(), self.get("trials")
        if not tables:
            if stored:
                return stored.trials
            raise InputError("trials is needed: a table with a row for each map")
        rows = read_trial_tables(tables)
        with blame(tables[0]):
            check_limit("trials", len(rows))
            if stored and rows.to_dict("list") != stored.trials.to_dict("list"):
                raise InputError("gathered patterns hold their own trials, and these differ; gather them again")
        return rows

    def read_geometry(self) -> tuple[Grid, np.ndarray]:
        """The grid and the mask, without reading all the maps."""
        stored, given = self._stored(), self.get("mask", [])
        paths = [path for group in self._image_groups() for path in group]
        grid = stored.grid if stored else open_grid(paths[0])
        masks = [read_mask(grid, path) for path in given]
        if stored:
            return grid, common_mask([*masks, stored.mask], [*given, stored.path])[0]
        return grid, (common_mask(masks, given) if masks else data_mask(grid, paths))[0]

    def open_maps(self, folder: Path) -> PatternStore:
        """The map of each row, in the form that analyses read: gathered into this folder, if they are images."""
        rows = self.read_rows()
        grid, mask = self.read_geometry()
        if stored := self._stored():
            return stored.within(mask)
        groups = self._image_groups()
        paths = [path for group in groups for path in group]
        order = pair_maps(groups, {path: grid.require(path).n_maps for path in paths}, self.inputs.trials, rows)
        maps = (block for path in paths for block in grid.stream(path, mask))
        return write_store(folder / "patterns.h5", maps, order, rows, mask, paths[0])

    def _image_groups(self) -> list[list[Path]]:
        if not (groups := [list(map(Path, strings_in(item))) for item in self.get("patterns", ())]) or not all(groups):
            raise InputError("patterns is needed: a 4D image, or a list of images")
        return groups

    def _stored(self) -> PatternStore | None:
        paths = [path for group in self._image_groups() for path in group]
        if not (gathered := [path for path in paths if path.suffix == ".h5"]):
            return None
        if len(paths) > 1:
            raise InputError(
                f"{gathered[0]}: a gathered file must be the only one in patterns; gather all runs at once"
            )
        return PatternStore(paths[0])


class GatherPatternsOutputs(TraitedSpec):
    patterns = File(exists=True, desc="the patterns and their trials, for the patterns input of the other nodes")


class GatherPatterns(PatternInterface):
    """Read a participant's images once, into a working file that several nodes can read in chunks."""

    input_spec = PatternInputs
    output_spec = GatherPatternsOutputs

    def work(self, folder: Path) -> dict[str, Any]:
        if stored := self._stored():
            raise InputError(f"{stored.path}: it is gathered already; give it, with any mask, to the analysis")
        return {"patterns": str(self.open_maps(folder).path)}


class GatherPlannedInputs(Inputs):
    patterns = InputMultiObject(InFile(), mandatory=True, desc="images, or GLMsingle's files")
    trial_rows = traits.Dict(
        traits.Str(), traits.List(), mandatory=True, hash_files=False, desc="the trials, by column"
    )
    order = traits.List(traits.Int(), hash_files=False, desc="each trial's place among the maps, if they differ")
    mask = InputMultiObject(InFile(), desc="masks to intersect; by default, wherever the patterns hold data")
    unmasked_runs = InputMultiObject(InFile(), desc="BOLD runs whose computed masks join the intersection")
    reference = InFile(desc="an image on the grid, for GLMsingle's files, which have none")
    allow_pickle = traits.Bool(False, usedefault=True, desc="load GLMsingle's .npy files, which can run code")


class GatherPlanned(Interface):
    """`GatherPatterns` for a study, whose plan has already paired the maps with their trials."""

    input_spec = GatherPlannedInputs
    output_spec = GatherPatternsOutputs

    def work(self, folder: Path) -> dict[str, Any]:
        paths, trials = list(map(Path, self.inputs.patterns)), pd.DataFrame(dict(self.inputs.trial_rows))
        reference = Path(self.get("reference", paths[0]))
        grid = open_grid(reference)
        mask, order = self._mask(grid, paths), np.array(self.get("order") or range(len(trials)))
        store = write_store(folder / "patterns.h5", self._maps(grid, paths, mask), order, trials, mask, reference)
        return {"patterns": str(store.path)}

    def _mask(self, grid: Grid, paths: Sequence[Path]) -> np.ndarray:
        given, computed = self.get("mask", []), self.get("unmasked_runs", [])
        masks = [read_mask(grid, path) for path in given] + [brain_mask(grid, path, None) for path in computed]
        return (common_mask(masks, [*given, *computed]) if masks else data_mask(grid, paths))[0]

    def _maps(self, grid: Grid, paths: Sequence[Path], mask: np.ndarray) -> Iterator[np.ndarray]:
        for path in paths:
            if path.suffix in GLMSINGLE_FORMATS:
                yield from read_glmsingle(path, grid, mask, self.inputs.allow_pickle)
            else:
                yield from grid.stream(path, mask)
