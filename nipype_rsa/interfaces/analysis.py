"""What feature, standard and vector RSA share as nodes: doing the whole analysis, a share of it, or the joining."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from nipype.interfaces.base import File, InputMultiObject, traits

from nipype_rsa.core.analysis import Analysis
from nipype_rsa.core.errors import InputError
from nipype_rsa.core.folds import FoldPlan, PlannedRows
from nipype_rsa.core.inference import with_inference
from nipype_rsa.core.regions import Regions
from nipype_rsa.core.results import Result
from nipype_rsa.core.settings import PermutationOptions
from nipype_rsa.interfaces.base import Files
from nipype_rsa.interfaces.inputs import InFile
from nipype_rsa.interfaces.regions import RegionInputs, RegionInterface
from nipype_rsa.io.atlases import NamedRegions
from nipype_rsa.io.files import digest
from nipype_rsa.io.outputs import Outputs
from nipype_rsa.io.parts import join_parts, save_part
from nipype_rsa.io.provenance import REGION_ROLES
from nipype_rsa.io.store import PatternStore
from nipype_rsa.io.tables import find_column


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

    def test_options(self) -> PermutationOptions:
        return self.options(PermutationOptions)

    @property
    def keeps_predictions(self) -> bool:
        """Whether the result has arrays that span all regions, which a share of the regions cannot give."""
        asked = self.get("return_predictions") or self.get("return_rdm_vectors")
        return bool(asked) and not self.get("searchlight_radius")

    def work(self, folder: Path) -> dict[str, Any]:
        trials = self.read_trials()
        prepared = self.prepare(trials)
        named = self.read_regions(*self.read_geometry())
        prepared.analysis.check(named.regions)
        store, n_draws = self.open_store(folder, trials), prepared.analysis.test.n_permutations
        if self.get("part"):
            return {"part_file": self._do_share(prepared, store, named.regions, folder / "part.h5")}
        if self.get("part_files"):
            identity = self._identity(prepared, store)
            result = join_parts(self.inputs.part_files, identity, named.regions.ids, n_draws, folder)
        else:
            result = self.observe(prepared, store, named.regions, range(n_draws))
        if result.null:
            result.scores = with_inference(result.scores, result.null)
        result.settings |= prepared.settings | {"searchlight_radius": self.get("searchlight_radius")}
        result.notes = store.warnings() + prepared.notes + result.notes
        outputs = self.outputs_of(result, folder, "atlas")
        outputs.metadata |= {"Patterns": store.fingerprint, "Estimates": store.content}
        return self.export(outputs, result, prepared, store, named) | {"out_files": outputs.files}

    def outputs_of(self, result: Result, folder: Path, *more_sources: str) -> Outputs:
        """The sidecars say enough for `GroupTest`. A study's workflow adds its own names for the atlas and model."""
        metadata = {
            "Kind": self.kind,
            "Atlas": None if self.get("searchlight_radius") else "regions",
            "Settings": {"random_seed": self.test_options().random_seed, "n_permutations": 0} | result.settings,
            "Chosen": [name for name in ("n_folds", "permutation_scheme") if self.get(name, "auto") != "auto"],
            "Checksums": self.checksums(*self.sources, *REGION_ROLES),
            "Warnings": result.warnings,
        }
        return self.outputs_in(folder, metadata, *self.sources, *more_sources)

    def _identity(self, prepared: Prepared, store: PatternStore) -> str:
        """The same for all shares of one analysis."""
        files = list(self.checksums(*self.sources, *REGION_ROLES).values())
        settings = prepared.analysis.settings() | prepared.settings
        return digest(store.content, files, settings, prepared.analysis.tested, self.get("searchlight_radius"))

    def check_part(self, part: Sequence[int]) -> None:
        index, n_shares, first, stop = part
        n_draws = self.test_options().n_permutations
        if not (0 <= index < n_shares and 0 <= first <= stop <= n_draws):
            raise InputError(f"the part {tuple(part)} is not a share of the regions and of {n_draws:,} draws")
        if n_shares > 1 and self.keeps_predictions:
            raise InputError("to keep predictions or RDM vectors, split the work by draws and not by regions")

    def _do_share(self, prepared: Prepared, store: PatternStore, regions: Regions, path: Path) -> str:
        """The share with the first draw has the observed result too."""
        index, n_shares, first, stop = self.inputs.part
        self.check_part(self.inputs.part)
        regions, draws = regions.part(index, n_shares) if n_shares > 1 else regions, range(first, stop)
        if first:
            observed, null = None, prepared.analysis.null(prepared.rows(store), regions, draws, self.workers)
        else:
            observed = self.observe(prepared, store, regions, draws)
            null = observed.null or {}
        save_part(path, self._identity(prepared, store), regions.ids, draws, observed, null)
        return str(path)


def describe_trials(trials: pd.DataFrame) -> pd.DataFrame:
    """Each trial's run and onset, by its place, so that saved rows need no other file. A film's are its times."""
    clock = find_column(trials.columns, "onset") or find_column(trials.columns, "time")
    onsets = pd.to_numeric(trials[clock], errors="coerce").to_numpy(np.float64) if clock else np.nan
    return pd.DataFrame({"run": trials["run"].astype(str).to_numpy(), "onset": onsets})
