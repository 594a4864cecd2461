"""The group test, of results in memory or on disk."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nipype_rsa.api.arguments import optional_source
from nipype_rsa.api.contest import Contest
from nipype_rsa.api.members import LineUp, Member, check_individual, labels_of, members_of, note_on_sources
from nipype_rsa.api.result import AnalysisResult
from nipype_rsa.core.errors import InputError
from nipype_rsa.core.inference.cohort import Cohort
from nipype_rsa.core.inference.group_level import Tester
from nipype_rsa.core.options.steps import GroupOptions
from nipype_rsa.core.rdm.ceiling import region_ceilings
from nipype_rsa.io.derivatives.hdf5 import load_rdms
from nipype_rsa.io.derivatives.likeness import (
    check_alike,
    check_paired,
    has_ceilings,
    rdms_fit,
    shared_settings,
)
from nipype_rsa.io.derivatives.stored import Stored
from nipype_rsa.io.sources import Source


def group_test(
    results: Any,
    baseline: Any = None,
    *,
    group_test: str = GroupOptions.group_test,
    mesh: Any = None,
    rdm_files: Sequence[str | Path] = (),
) -> AnalysisResult:
    """Means, intervals and corrected p-values over participants, of one analysis or of the difference of two.

    Parameters
    ----------
    results : list, or dict by participant
        For each participant, what `analyze` returned, or a path that `load_result` takes. Draws on disk stay there.
    baseline : list or dict
        The same for another feature set. The table is then of paired differences, as `compare_models` tests them.
    group_test : {"both", "participants"}
        Over stimuli and participants, which needs results with draws; or by sign flips alone.
    mesh : nilearn mesh or path
        For TFCE on the surface; by default that of the first result.
    rdm_files : list of path
        Each participant's ``_relmat.h5``, for the noise ceilings of standard RSA.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> features = pd.DataFrame(rng.normal(size=(40, 3)), index=[f"word{k}" for k in range(40)])
    >>> trials = pd.DataFrame({"stimulus": features.index, "run": np.repeat([1, 2, 3, 4], 10)})
    >>> results = [analyze(rng.normal(size=(40, 20)), trials, features) for _ in range(6)]
    >>> group_test(results).metadata["HoldsFor"]
    'new participants and stimuli'
    """
    if isinstance(results, Mapping) and isinstance(baseline, Mapping):
        if results.keys() != baseline.keys():
            raise InputError("baseline must have the same participants as results")
        baseline = {label: baseline[label] for label in results}
    members, others = members_of(results, "results"), members_of(baseline, "baseline")
    group = Group(members, others, GroupOptions(group_test), optional_source(mesh, "mesh"), list(map(Path, rdm_files)))
    result = group.test()
    if isinstance(results, Mapping):
        result.metadata["Participants"] = list(map(str, results))
    return result.warned()


@dataclass(frozen=True, eq=False)
class Group:
    """Making one refuses participants who cannot be tested together."""

    members: Sequence[Member]
    baseline: Sequence[Member]
    options: GroupOptions
    mesh: Source | None = None
    rdm_files: Sequence[Path] = ()

    def __post_init__(self) -> None:
        members = self.members
        if len(members) < 2:
            raise InputError(f"a group needs two or more participants, each with a result; got {len(members)}")
        check_individual([*members, *self.baseline])
        check_alike(members)
        if self.baseline:
            check_paired(members, self.baseline)
        for one in members if self.options.group_test == "both" and not self.baseline else ():
            if (one.settings["n_permutations"] or one.settings.get("alignment_draws")) and not one.null:
                raise InputError(f"{one.owner}: the draws of {one.key.title} are missing; run it again")
        if self.rdm_files:
            self._check_rdm_files()

    def test(self, scratch: Path | None = None, read_atlases: bool = True) -> AnalysisResult:
        """Large arrays of pooled draws go into ``scratch``. Only images of the result need the members' atlases."""
        if self.baseline:
            return self._difference(read_atlases)
        members, first = self.members, self.members[0]
        results = [one.result() if isinstance(one, Stored) else one for one in members]
        cohort, places, enhance, notes = LineUp.of(members, results, self.mesh, read_atlases)
        table, holds_for, own_notes = Tester(cohort, self.options.group_test == "both", enhance, scratch).scores()
        notes += own_notes
        if places.are_listed:
            table = self._with_ceilings(table, cohort, notes).assign(holds_for=holds_for)
        settings = shared_settings(members) | self.options.settings() | {"tfce": bool(enhance), "difference": False}
        metadata = first.key.metadata() | {"Sources": [], "Participants": labels_of(members), "HoldsFor": holds_for}
        metadata |= {name: value for name, value in first.metadata.items() if name == "ListedAfter"}
        return AnalysisResult(table, settings, notes + note_on_sources(members), places=places, metadata=metadata)

    def _difference(self, read_atlases: bool) -> AnalysisResult:
        pair = self.members[0].key.model or "the features", self.baseline[0].key.model or "the baseline"
        pair = pair if pair[0] != pair[1] else (pair[0], "its baseline")
        participants = [dict(zip(pair, own, strict=True)) for own in zip(self.members, self.baseline, strict=True)]
        contest = Contest(participants, self.options, self.mesh, read_atlases)
        return contest.results([pair], contest.differences([pair]))[pair]

    def _check_rdm_files(self) -> None:
        if not has_ceilings(self.members[0]) or len(self.rdm_files) != len(self.members):
            raise InputError(
                "rdm_files is for standard RSA in an atlas, but not regression, with a file for each participant"
            )
        for path, member in zip(self.rdm_files, self.members, strict=True):
            if not rdms_fit(path, member):
                raise InputError(
                    f"{path}: these are not the RDMs that were compared for {member.owner}: the data or settings differ"
                )

    def _with_ceilings(self, table: pd.DataFrame, cohort: Cohort, notes: list[str]) -> pd.DataFrame:
        if not self.rdm_files:
            return table
        rdms = [load_rdms(path) for path in self.rdm_files]
        rows = np.column_stack([cohort.rows_among(number, own.regions) for number, own in enumerate(rdms)])
        try:
            lower, upper = region_ceilings(rdms, rows, self.members[0].settings["rsa_method"]).T
        except InputError as error:
            notes.append(f"There are no noise ceilings, as {error}.")
            return table
        return table.assign(ceiling_lower=lower, ceiling_upper=upper)
