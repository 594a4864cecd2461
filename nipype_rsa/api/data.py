"""One participant's patterns, trials and regions, each read no sooner than it is needed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from nipype_rsa.core.errors import blame, count
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.io.derivatives.provenance import ESTIMATED_WITH
from nipype_rsa.io.files import digest
from nipype_rsa.io.images.atlases import RegionChoice
from nipype_rsa.io.images.places import Places
from nipype_rsa.io.patterns.gathering import PatternInput
from nipype_rsa.io.patterns.store import PatternStore
from nipype_rsa.io.patterns.trial_tables import TrialTable
from nipype_rsa.io.runs.events import default_stimulus_column
from nipype_rsa.io.sources import InMemory

_OUT_OF_ORDER = (
    "The index of trials is shuffled, and their onsets do not rise. Row i was taken to be pattern i, so check that the "
    "patterns were reordered too."
)


@dataclass(eq=False)
class Data:
    patterns: PatternInput
    choice: RegionChoice
    #: Rules for which rows are trials.
    select: Sequence[str] = ()
    #: Where images are gathered; by default, in memory.
    working_file: Path | None = None

    @property
    def regions(self) -> Regions:
        return self._layout[0]

    @property
    def places(self) -> Places:
        return self._layout[1]

    def trials(self, stimulus_column: Sequence[str], id_name: str = "") -> TrialTable:
        """``id_name`` is what a model calls its stimuli, which may be a column of the trials."""
        rows, source = self.patterns.rows, self.patterns.tables[0] if self.patterns.tables else "the trial table"
        with blame(source):
            columns = stimulus_columns(rows, stimulus_column, id_name)
        return TrialTable.among(rows, columns, self.select, source)

    def patterns_of(self, trials: TrialTable) -> PatternStore:
        return self._maps.some_trials(trials.table.index.to_numpy())

    def metadata(self) -> dict[str, Any]:
        """What a sidecar cannot tell from the checksums of files. Searchlights follow from their radius."""
        regions, frame = self.regions, self._trial_frame
        found: dict[str, Any] = {}
        if not regions.is_searchlight:
            found["Regions"] = digest(regions.starts.tobytes(), regions.columns.tobytes())
        if frame is not None and ESTIMATED_WITH in frame.attrs:
            found[ESTIMATED_WITH] = frame.attrs[ESTIMATED_WITH]
        return found

    def settings(self) -> dict[str, Any]:
        return {"searchlight_radius": self.choice.radius} | ({"select": list(self.select)} if self.select else {})

    def notes(self, trials: TrialTable) -> list[str]:
        n_left_out, frame = len(self.patterns.rows) - len(trials), self._trial_frame
        notes = [f"Left out {count(n_left_out, 'map')} with no stimulus."] if n_left_out and not self.select else []
        if frame is not None and frame.index.dtype.kind in "iu" and not frame.index.is_monotonic_increasing:
            steps = pd.Series(trials.onsets).groupby(trials.runs.codes).diff()
            notes += [_OUT_OF_ORDER] if (steps < 0).any() else []
        return notes

    @property
    def _trial_frame(self) -> pd.DataFrame | None:
        """The trials, if they are one DataFrame."""
        tables = self.patterns.tables
        return tables[0].value if len(tables) == 1 and isinstance(tables[0], InMemory) else None

    @cached_property
    def _layout(self) -> tuple[Regions, Places]:
        # Maps that do not fit their trials, as in a transposed array, would otherwise be blamed on the atlas.
        self.patterns.check_pairing()
        return self.choice.load(self.patterns.grid, self.patterns.mask)

    @cached_property
    def _maps(self) -> PatternStore:
        return self.patterns.gather(self.working_file)


def stimulus_columns(rows: pd.DataFrame, given: Sequence[str], id_name: str) -> Sequence[str]:
    """The columns that name each trial's stimulus."""
    return given or default_stimulus_column(rows.columns, id_name, "stimulus", "condition")
