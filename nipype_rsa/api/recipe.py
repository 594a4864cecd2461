"""What feature, standard and vector RSA share: a recipe says what to do, and is then prepared for some trials."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nipype_rsa.api.result import AnalysisResult
from nipype_rsa.core.inference.procedure import Analysis, Cost
from nipype_rsa.core.numeric.workers import Workers
from nipype_rsa.core.options.steps import PermutationOptions
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.core.results import Result
from nipype_rsa.io.derivatives.provenance import checksums_by_folder, source_name
from nipype_rsa.io.images.atlases import RegionChoice
from nipype_rsa.io.images.places import Places
from nipype_rsa.io.patterns.store import PatternStore
from nipype_rsa.io.patterns.trial_tables import TrialTable
from nipype_rsa.io.sources import Source


@dataclass(eq=False)
class Prepared:
    """An analysis that has passed every check that needs no patterns."""

    analysis: Analysis
    trials: TrialTable
    #: What the draws relabel.
    stimuli: np.ndarray
    own_settings: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def nbytes(self) -> int:
        """About what it holds, if that may be much."""
        return 0

    @property
    def needs_company(self) -> bool:
        """Whether its result may depend on the other analyses of its call."""
        return False

    def cost(self, regions: Regions) -> Cost:
        return self.analysis.cost(regions)

    def peak_bytes(self, regions: Regions) -> int:
        return self.analysis.peak_bytes(regions)

    def settings(self) -> dict[str, Any]:
        return self.analysis.settings() | self.own_settings

    def metadata(self) -> dict[str, Any]:
        """What a study's sidecars should add."""
        return {}

    def observe(self, patterns: PatternStore, regions: Regions, draws: range, workers: Workers) -> Result:
        """The scores of these regions, which may be a share of them all."""
        self.analysis.announce(regions, workers)
        return self.analysis.observe(patterns, regions, draws, workers)

    def complete(self, result: AnalysisResult, patterns: PatternStore, regions: Regions) -> None:
        """Add what needs the scores of all regions."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Recipe(ABC):
    """The models and options of an analysis. It reads no participant's data until it is prepared."""

    #: Those that were set, by name. Each group of options takes its own.
    options: Mapping[str, Any]
    stimulus_column: Sequence[str] = ()

    @property
    @abstractmethod
    def kind(self) -> str:
        """feature, standard or vector."""

    @abstractmethod
    def sources(self) -> dict[str, list[Source]]:
        """Its models, by role."""

    @abstractmethod
    def prepare(self, trials: TrialTable, places: Places) -> Prepared: ...

    def id_name(self) -> str:
        """What the model calls its stimuli, which may be a column of the trials."""
        return ""

    @property
    def test(self) -> PermutationOptions:
        return PermutationOptions.of(self.options)

    def metadata(self, choice: RegionChoice) -> dict[str, Any]:
        """Enough for a group test. A study's workflow adds its own names for the atlas and the model."""
        models = [source for sources in self.sources().values() for source in sources]
        return {
            "Sources": [source_name(source) for source in (*models, *choice.atlas)],
            "Kind": self.kind,
            "Chosen": [name for name in ("n_folds", "permutation_scheme") if self.options.get(name, "auto") != "auto"],
            "Checksums": checksums_by_folder(self.sources() | choice.files()),
        }
