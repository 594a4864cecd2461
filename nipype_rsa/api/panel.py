"""What the feature sets of one participant share: their folds, and all that depends on the patterns alone."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from nipype_rsa.api.feature_sets import FeatureSet, FilmSet
from nipype_rsa.core.design.feature_design import Design
from nipype_rsa.core.encoding.gains import Gains
from nipype_rsa.core.encoding.schemes import FeatureOrder
from nipype_rsa.core.errors import InputError, Problems
from nipype_rsa.core.numeric.memo import Memo
from nipype_rsa.core.numeric.workers import Workers
from nipype_rsa.core.options.model import FeatureModel
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.core.scoring.ceilings import noise_ceilings
from nipype_rsa.core.scoring.reliability import split_half_reliability
from nipype_rsa.io.patterns.store import PatternStore
from nipype_rsa.io.patterns.trial_tables import TrialTable

#: The most that is kept from one feature set to the next: of features, and again of whitened patterns.
KEPT_BYTES = 2**28
_SPANS_ALL = (
    "Gains are over as many features as there are stimuli, which could be mixed to give any others. So a gain shows "
    "better predictions from this many stimuli, and not that the features hold something that those lack."
)


class Panel:
    """The ``members`` are analysed in these trials, all in the same regions.

    Gains are over the ``controls`` and, if there are ``joint`` sets, over the others of those.
    """

    def __init__(
        self,
        members: Sequence[FeatureSet],
        controls: Sequence[FeatureSet],
        joint: Sequence[FeatureSet],
        trials: TrialTable,
        options: Mapping[str, Any],
    ) -> None:
        self.members, self._joint, self._trials, self._options = members, joint, trials, options
        self._designs = Memo(KEPT_BYTES)
        self.shared = Memo(KEPT_BYTES) if len(members) > 1 else None
        self._dealt = self.splitter = members[0].splitter(trials, options)
        self._pair_strata: np.ndarray | None = None
        #: Of each set: how many times more its scores vary than over independent stimuli.
        self.inflation: dict[FeatureSet, float] = {}
        self._notes: dict[FeatureSet, list[str]] = {}
        self._choose_folds(list(dict.fromkeys([*members, *joint, *controls])))
        self._controls = controls
        bands = {one: self.design(one) for one in [*controls, *joint]}
        self._widths = {one: design.features.shape[1] for one, design in bands.items()}
        self._repeats: tuple[Any, dict[str, np.ndarray]] | None = None
        self.gains: Gains | None = None
        if controls or joint:
            model = FeatureModel.for_gains(FeatureModel.among(options), self.splitter.can_tune)
            self.gains = Gains([bands[one] for one in controls], [bands[one] for one in joint], model)

    @property
    def depends_on_features(self) -> bool:
        """Whether a set might get other folds or RDM pairs without the others."""
        return self.splitter is not self._dealt or self._pair_strata is not None

    def design(self, one: FeatureSet) -> Design:
        design = self._as_dealt(one)
        return design if isinstance(one, FilmSet) else design.with_folds(self.splitter, self._pair_strata)

    def notes(self, one: FeatureSet) -> list[str]:
        notes = self._notes[one] + [note for control in self._controls for note in control.notes()]
        n_beside = sum(width for other, width in self._widths.items() if other is not one)
        return notes + ([_SPANS_ALL] if n_beside >= self.splitter.rows.units.n_distinct - 1 else [])

    def place_in_joint(self, one: FeatureSet) -> int | None:
        return self._joint.index(one) if self._joint else None

    def of_repeats(
        self, patterns: PatternStore, design: Design, model: FeatureModel, regions: Regions, workers: Workers
    ) -> tuple[tuple[np.ndarray, np.ndarray] | None, dict[str, np.ndarray]]:
        """The reliability with its influence, and the ceilings. Any member's design and model give the same."""
        if self._repeats is None:
            reliability = split_half_reliability(patterns, self.splitter.rows, regions, workers, model.score_on)
            self._repeats = reliability, noise_ceilings(patterns, design, model, regions, workers)
        return self._repeats

    def _as_dealt(self, one: FeatureSet) -> Design:
        return self._designs.get(one, partial(one.design, self._dealt, self._trials, self._options))

    def _choose_folds(self, sets: Sequence[FeatureSet]) -> None:
        """Scores differ with the folds, so those that one set needs are used for all."""
        leader, problems = None, Problems()
        for one in sets:
            with problems.collect():
                design = self._as_dealt(one)
                if not np.ptp(design.features, axis=0).any():
                    raise InputError(f"{one.source}: all features are constant, so they can predict nothing")
                self._notes[one] = one.notes()
                if not isinstance(one, FilmSet):
                    order = FeatureOrder(design, design.is_z_scored(self._options.get("feature_standardize")))
                    self._notes[one] = order.warnings() + self._notes[one]
                    self.inflation[one] = order.variance_inflation()
                    if leader is None or order.strength_of_ties > leader.strength_of_ties:
                        leader = order
        if problems:
            raise InputError("\n".join(problems))
        if leader:
            self.splitter = leader.splitter_without_leaks()
            self._pair_strata = leader.pair_strata(self.splitter)
