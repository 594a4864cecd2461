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

    def observe(self, prepared: Prepared, store: PatternStore, regions: Regions, draws: range) -> Result:
        return prepared.analysis.observe(prepared.rows(store), regions, draws, self.workers)

    def work(self, folder: Path) -> dict[str, Any]:
        trials = self.read_trials()
        prepared = self.prepare(trials)
        store, n_draws = self.open_store(folder, trials), prepared.analysis.test.n_permutations
        named = self.read_regions(store.grid, store.mask)
        prepared.analysis.check(named.regions)
        if self.get("part"):
            return {"part_file": self._do_share(prepared, store, named.regions, folder / "part.h5")}
        if self.get("part_files"):
            result = join_parts(self.inputs.part_files, n_draws, folder)
        else:
            result = self.observe(prepared, store, named.regions, range(n_draws))
        if result.null:
            result.scores = with_inference(result.scores, result.null)
        result.settings |= prepared.settings | {"searchlight_radius": self.get("searchlight_radius")}
        result.notes = store.warnings() + prepared.notes + result.notes
        outputs = self.outputs_of(result, folder, "atlas")
        outputs.metadata["Patterns"] = store.fingerprint
        return self.export(outputs, result, prepared, store, named) | {"out_files": outputs.files}

    def outputs_of(self, result: Result, folder: Path, *more_sources: str) -> Outputs:
        """The sidecars say enough for `GroupTest`. A study's workflow adds its own names for the atlas and model."""
        settings = {"random_seed": self.options(PermutationOptions).random_seed, "n_permutations": 0} | result.settings
        atlas = None if self.get("searchlight_radius") else "regions"
        metadata = {"Kind": self.kind, "Atlas": atlas, "Settings": settings, "Warnings": result.warnings}
        return self.outputs_in(folder, metadata, *self.sources, *more_sources)

    def _do_share(self, prepared: Prepared, store: PatternStore, regions: Regions, path: Path) -> str:
        """The share with the first draw has the observed result too."""
        index, n_shares, first, stop = self.inputs.part
        regions, draws = regions.part(index, n_shares) if n_shares > 1 else regions, range(first, stop)
        if first:
            observed, null = None, prepared.analysis.null(prepared.rows(store), regions, draws, self.workers)
        else:
            observed = self.observe(prepared, store, regions, draws)
            null = observed.null or {}
        save_part(path, regions.ids, observed, null, first)
        return str(path)
