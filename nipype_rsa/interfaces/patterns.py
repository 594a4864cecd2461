"""What nodes that read a participant's patterns share, and the node that gathers them."""

from pathlib import Path
from typing import Any

import pandas as pd
from nipype.interfaces.base import File, InputMultiObject, TraitedSpec, traits

from nipype_rsa.api.arguments import pattern_input
from nipype_rsa.core.errors import InputError
from nipype_rsa.interfaces.base import Interface
from nipype_rsa.interfaces.inputs import InFile, Inputs, strings_in
from nipype_rsa.io.images.opening import open_grid
from nipype_rsa.io.patterns.gathering import PatternInput
from nipype_rsa.io.patterns.glmsingle import open_glmsingle
from nipype_rsa.io.sources import InMemory, as_sources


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
    def pattern_input(self) -> PatternInput:
        return pattern_input(self.get("patterns", ()), self.get("trials"), self.get("mask"))


class GatherPatternsInputs(PatternInputs):
    trial_rows = traits.Dict(
        traits.Str(), traits.List(), xor=["trials"], hash_files=False, desc="the trial table itself, by column"
    )
    unmasked_runs = InputMultiObject(InFile(), desc="BOLD runs whose computed masks join the intersection")
    reference = InFile(desc="says that the patterns are GLMsingle's files, and is an image on their grid")
    allow_pickle = traits.Bool(False, usedefault=True, desc="load GLMsingle's .npy files, which can run code")


class GatherPatternsOutputs(TraitedSpec):
    patterns = File(exists=True, desc="the patterns and their trials, for the patterns input of the other nodes")


class GatherPatterns(PatternInterface):
    """Read a participant's images once, into a working file that several nodes can read in chunks."""

    input_spec = GatherPatternsInputs
    output_spec = GatherPatternsOutputs

    def work(self, folder: Path) -> dict[str, Any]:
        given = self.pattern_input()
        given.unmasked_runs = as_sources(self.get("unmasked_runs"), "unmasked_runs")
        if rows := self.get("trial_rows"):
            given.tables = [InMemory("trial_rows", pd.DataFrame(dict(rows)))]
        if reference := self.get("reference"):
            grid, paths = open_grid(reference), map(Path, strings_in(self.inputs.patterns))
            given.groups = [
                [InMemory(str(path), open_glmsingle(path, grid, self.inputs.allow_pickle))] for path in paths
            ]
        if given.gathered:
            raise InputError(f"{given.groups[0][0]}: it is gathered already; give it, with any mask, to the analysis")
        given.gather(path := folder / "patterns.h5")
        return {"patterns": str(path)}
