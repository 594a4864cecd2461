"""The node of the group level."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from nipype.interfaces.base import File, traits

from nipype_rsa.core import group
from nipype_rsa.core.errors import InputError
from nipype_rsa.core.inference import Enhance
from nipype_rsa.core.metrics import MAIN_METRICS, METRICS, chance, direction
from nipype_rsa.core.rdm.ceiling import noise_ceiling, on_common_conditions
from nipype_rsa.core.settings import GroupOptions
from nipype_rsa.core.tfce import TFCE
from nipype_rsa.interfaces.base import Files, Inputs, Interface, option_inputs
from nipype_rsa.io import hdf5
from nipype_rsa.io.cohort import Cohort
from nipype_rsa.io.collection import Stored, read_sidecar
from nipype_rsa.io.names import entities, joined

GENERAL, THESE_STIMULI = "new participants and stimuli", "these stimuli only"


class GroupTestInputs(Inputs, option_inputs(GroupOptions)):  # type: ignore[misc]
    participants = traits.List(
        traits.List(File(exists=True)), mandatory=True, desc="each participant's files of one analysis"
    )
    baseline = traits.List(traits.List(File(exists=True)), desc="the same for another feature set, to compare with")
    rdm_files = traits.List(File(exists=True), desc="each participant's RDMs, for noise ceilings")
    notes = traits.List(traits.Str(), hash_files=False, desc="warnings to add to the sidecars")
    mesh = File(exists=True, desc="either hemisphere's mesh, for TFCE on the surface")


class GroupTest(Interface):
    """Means, intervals and corrected p-values over participants, of one analysis or of the difference of two."""

    input_spec = GroupTestInputs
    output_spec = Files

    def work(self, folder: Path) -> dict[str, Any]:
        members = [Stored(list(map(Path, files))) for files in (*self.inputs.participants, *self.get("baseline", ()))]
        cohort, first = Cohort(members), members[0]
        self._notes = list(self.get("notes", ()))
        self._enhance = self._tfce(cohort)
        self._seed, self._test = first.settings["random_seed"], self.get("group_test", GroupOptions.group_test)
        columns, holds_for = self._differences(cohort) if self.get("baseline") else self._against_chance(cohort)
        table = pd.concat([cohort.regions, pd.DataFrame(columns, cohort.regions.index)], axis=1)
        if self.get("rdm_files"):
            self._add_ceilings(table, cohort)
        n = len(self.inputs.participants)
        if holds_for and n < 5:
            self._notes.append(f"With {n} participants, no p-value can be below {0.5**n:.3g}.")
        settings = first.settings | {"group_test": self._test, "tfce": bool(self._enhance)}
        subjects = [member.subject for member in members[:n]]
        outputs = self.outputs_in(
            folder, {"Settings": settings, "Participants": subjects, "HoldsFor": holds_for, "Warnings": self._notes}
        )
        if first.key.atlas:
            name = "metrics.tsv" if first.key.kind == "feature" else f"desc-{first.key.kind}_rsa.tsv"
            outputs.table(name, table.assign(holds_for=holds_for).reset_index())
        else:
            own = ("meas",) if first.key.kind == "feature" else ("model", "meas")
            maps = [path for path in first.files if "_statmap" in path.name]
            names = {read_sidecar(path)["Measure"]: joined(entities(path), own) for path in maps}
            outputs.maps(names, first.grid, table)
        return {"out_files": outputs.files}

    def _against_chance(self, cohort: Cohort) -> tuple[dict[str, np.ndarray], str | None]:
        first, statistics = cohort.members[0], {}
        with cohort.null_files() as files:
            for name in first.measures:
                statistics[name] = group.describe(cohort.scores(name)) | self._p_values(cohort, files, name)
            shared = (
                group.draws_cover_stimuli(
                    [hdf5.get(file, "stimuli") for file in files],
                    [member.settings["draws_id"] for member in cohort.members],
                )
                if files
                else False
            )
        if self._test == "both" and not files:
            self._notes.append(
                "There are no p-values, as the participants have no permutation draws. To add them, run the "
                "participant "
                "level again with --n-permutations 1000. For sign flips alone, use --group-test participants."
            )
        elif self._test == "both" and not shared:
            self._notes.append(
                "Most participants saw the same stimuli but could not share their draws, as their schemes or "
                "their sets "
                "of stimuli differ. So the p-values hold for these stimuli only."
            )
        holds_for = THESE_STIMULI if self._test != "both" or (files and not shared) else GENERAL if files else None
        return _columns(cohort.scores(first.measures[0]), statistics), holds_for

    def _p_values(self, cohort: Cohort, files: list[Any], name: str) -> dict[str, np.ndarray]:
        settings = cohort.members[0].settings
        tested = cohort.tested(files, name) if files and all(name in file["draws"] for file in files) else None
        if self._test == "both":
            return (
                group.p_over_both(
                    *tested, direction(name, cohort.members[0].scores), self._seed, self._enhance, self.workers.scratch
                )
                if tested
                else {}
            )
        level = None if name.startswith("beta_") or name == "reliability" else chance(name, cohort.members[0].scores)
        # A mean pattern, a mean distance or a repeated stimulus lifts these whatever the model is.
        lifted = (name == "pattern_correlation" and settings.get("score_on") == "raw") or (
            "cosine" in settings.get("rsa_method", "") and settings["rdm_metric"] != "crossnobis"
        )
        lifted |= any(member.settings.get("stimuli_repeat") for member in cohort.members)
        if level is None or (lifted and not tested):
            return {}
        effects = (
            tested[0] - group.pool_draws(tested[1], self.workers.scratch)[1] if tested else cohort.scores(name) - level
        )
        return group.p_over_participants(effects, self._seed, self._enhance)

    def _differences(self, cohort: Cohort) -> tuple[dict[str, np.ndarray], str | None]:
        tested = self._test != "both" or all(member.null for member in cohort.members)
        differences = {name: np.subtract(*np.split(cohort.scores(name), 2, axis=1)) for name in METRICS}
        statistics = {
            name: group.describe(values)
            | (
                group.p_over_participants(values, self._seed, self._enhance, two_sided=True)
                if tested and name in MAIN_METRICS
                else {}
            )
            for name, values in differences.items()
        }
        return _columns(differences["pattern_correlation"], statistics), THESE_STIMULI if tested else None

    def _tfce(self, cohort: Cohort) -> Enhance | None:
        if cohort.members[0].key.atlas:
            return None
        grid, mesh = cohort.members[0].grid, self.get("mesh")
        edges = grid.edges(np.isin(np.arange(grid.size), cohort.regions.index), mesh and Path(mesh))
        if edges is None:
            self._notes.append("Without --mesh there is no TFCE, and family-wise p-values come from the largest z.")
        return None if edges is None else TFCE(edges, len(cohort.regions))

    def _add_ceilings(self, table: pd.DataFrame, cohort: Cohort) -> None:
        rdms, method = (
            [hdf5.load_rdms(path) for path in self.inputs.rdm_files],
            cohort.members[0].settings["rsa_method"],
        )
        try:
            vectors = on_common_conditions(rdms)
        except InputError as error:
            self._notes.append(f"There are no noise ceilings, as {error}.")
            return
        rows, bounds = np.array([cohort.rows_among(number, own.regions) for number, own in enumerate(rdms)]), []
        for region in rows.T:
            known = [
                own[row] for own, row in zip(vectors, region, strict=True) if row >= 0 and not np.isnan(own[row]).all()
            ]
            bounds.append(noise_ceiling(np.array(known), method) if known else (np.nan, np.nan))
        table[["ceiling_lower", "ceiling_upper"]] = bounds


def _columns(scores: np.ndarray, statistics: dict[str, dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """``n``, the means, and then each measure's other statistics."""
    columns = {"n": np.count_nonzero(~np.isnan(scores), axis=1)} | {name: own[""] for name, own in statistics.items()}
    return columns | {prefix + name: values for name, own in statistics.items() for prefix, values in own.items()}
