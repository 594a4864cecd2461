"""What feature, standard and vector RSA share as nodes: doing the whole analysis, a share of it, or the joining."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from nipype.interfaces.base import File, InputMultiObject, traits

from nipype_rsa.core.analysis import Analysis
from nipype_rsa.core.folds import FoldPlan, PlannedRows
from nipype_rsa.core.inference import with_inference
from nipype_rsa.core.regions import Regions
from nipype_rsa.core.results import Result
from nipype_rsa.core.settings import PermutationOptions
from nipype_rsa.interfaces.base import Files
from nipype_rsa.interfaces.inputs import InFile
from nipype_rsa.interfaces.regions import RegionInputs, RegionInterface
from nipype_rsa.io.atlases import NamedRegions
from nipype_rsa.io.outputs import Outputs
from nipype_rsa.io.parts import join_parts, save_part
from nipype_rsa.io.store import PatternStore


@dataclass(eq=False)
class Prepared:
    """An analysis that has passed every check that needs no patterns."""

    analysis: Analysis
    stimuli: np.ndarray
    plan: FoldPlan | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def rows(self, store: PatternStore) -> Any:
        return PlannedRows(store, self.plan) if self.plan else store


class AnalysisInputs(RegionInputs):
    part = traits.Tuple(
        *[traits.Int()] * 4, desc="do one share only: share i of n of the regions, and draws from a to b"
    )
    part_files = InputMultiObject(InFile(), desc="join these shares, in place of doing the work")


class AnalysisOutputs(Files):
    scores = File(exists=True, desc="a row for each region of an atlas")
    maps = traits.List(File(exists=True), desc="the maps of a searchlight")
    null = File(exists=True, desc="the draws of a permutation test")
    part_file = File(exists=True, desc="one share of the work")


class AnalysisInterface(RegionInterface):
    #: The inputs that sidecars list as sources.
    sources: tuple[str, ...]

    @property
    def kind(self) -> str:
        """feature, standard or vector."""
        raise NotImplementedError

    def prepare(self, trials: pd.DataFrame) -> Prepared:
        """Read and check all that needs no patterns."""
        raise NotImplementedError

    def export(
        self, outputs: Outputs, result: Result, prepared: Prepared, store: PatternStore, named: NamedRegions
    ) -> dict[str, Any]:
        """Write the result, and return the outputs."""
        raise NotImplementedError

    def observe(self, prepared: Prepared, store: PatternStore, regions: Regions) -> Result:
        return prepared.analysis.observe(prepared.rows(store), regions, self.workers)

    def work(self, folder: Path) -> dict[str, Any]:
        trials = self.read_trials()
        prepared = self.prepare(trials)
        analysis, store = prepared.analysis, self.open_store(folder, trials)
        named, n_draws = self.read_regions(store.grid, store.mask), analysis.test.n_permutations
        analysis.check(named.regions)
        if self.get("part_files"):
            result = join_parts(self.inputs.part_files, n_draws, folder)
        else:
            index, n_parts, first, stop = self.get("part", (0, 1, 0, n_draws))
            regions = named.regions.part(index, n_parts) if n_parts > 1 else named.regions
            null = analysis.null(prepared.rows(store), regions, range(first, stop), self.workers) if n_draws else {}
            observed = None if first else self.observe(prepared, store, regions)
            if self.get("part") or observed is None:
                save_part(folder / "part.h5", regions.ids, observed, null, first)
                return {"part_file": str(folder / "part.h5")}
            result, result.null = observed, null or None
        if result.null:
            result.scores = with_inference(result.scores, result.null)
        result.settings |= prepared.settings | {"searchlight_radius": self.get("searchlight_radius")}
        result.notes = prepared.notes + result.notes
        outputs = self.outputs_of(result, folder, "atlas")
        return self.export(outputs, result, prepared, store, named) | {"out_files": outputs.files}

    def outputs_of(self, result: Result, folder: Path, *more_sources: str) -> Outputs:
        """The sidecars say enough for `GroupTest`. A study's workflow adds its own names for the atlas and model."""
        settings = {"random_seed": self.options(PermutationOptions).random_seed, "n_permutations": 0} | result.settings
        atlas = None if self.get("searchlight_radius") else "regions"
        metadata = {"Kind": self.kind, "Atlas": atlas, "Settings": settings, "Warnings": result.warnings}
        return self.outputs_in(folder, metadata, *self.sources, *more_sources)
