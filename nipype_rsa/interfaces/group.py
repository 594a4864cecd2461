"""The node of the group level."""

from pathlib import Path
from typing import Any

from nipype.interfaces.base import File, traits

from nipype_rsa.core.errors import InputError, first_few
from nipype_rsa.core.settings import GroupOptions
from nipype_rsa.interfaces.base import Files, Interface
from nipype_rsa.interfaces.group_tests import Tester, add_ceilings
from nipype_rsa.interfaces.inputs import InFile, Inputs, option_inputs
from nipype_rsa.io.cohort import Cohort, has_ceilings
from nipype_rsa.io.collection import Stored
from nipype_rsa.io.hdf5 import load_rdms
from nipype_rsa.io.likeness import check_alike, check_paired, common_settings, differing_sources, rdms_fit
from nipype_rsa.io.names import entities, joined


class GroupTestInputs(Inputs, option_inputs(GroupOptions)):
    participants = traits.List(
        traits.List(InFile()), mandatory=True, desc="each participant's files of one analysis: a node's out_files"
    )
    baseline = traits.List(traits.List(InFile()), desc="the same for another feature set, to compare with")
    rdm_files = traits.List(InFile(), desc="each participant's RDMs, for the noise ceilings of standard RSA")
    notes = traits.List(traits.Str(), hash_files=False, desc="warnings to add to the sidecars")
    mesh = InFile(desc="either hemisphere's mesh, for TFCE on the surface")


class GroupTestOutputs(Files):
    scores = File(exists=True, desc="a row for each region of an atlas")
    maps = traits.List(File(exists=True), desc="the maps of a searchlight")


class GroupTest(Interface):
    """Means, intervals and corrected p-values over participants, of one analysis or of the difference of two."""

    input_spec = GroupTestInputs
    output_spec = GroupTestOutputs

    def work(self, folder: Path) -> dict[str, Any]:
        members, baseline = self._members()
        first, test = members[0], self.options(GroupOptions).group_test
        cohort = Cohort([*members, *baseline])
        cohort.check_overlap()
        tester = Tester.of(cohort, test, self.get("mesh"), self.workers.scratch)
        result = tester.differences() if baseline else tester.scores()
        if rdm_files := self.get("rdm_files"):
            add_ceilings(result, cohort, [load_rdms(path) for path in rdm_files])
        if differing := differing_sources(members):
            result.notes.append(f"Not all participants were analysed with these files: {first_few(differing)}.")
        metadata = {
            "Kind": "comparison" if baseline else first.key.kind,
            "Atlas": first.key.atlas or None,
            "Settings": common_settings(cohort.members)
            | {"group_test": test, "tfce": bool(tester.enhance), "difference": bool(baseline)},
            "Participants": [member.subject or str(number) for number, member in enumerate(members, 1)],
            "HoldsFor": result.holds_for,
            "Warnings": [*self.get("notes", ()), *result.notes],
        }
        outputs = self.outputs_in(folder, metadata)
        if not first.key.atlas:
            return {"maps": outputs.maps(_map_names(members), first.grid, result.table), "out_files": outputs.files}
        name = "metrics.tsv" if first.key.kind == "feature" else f"desc-{first.key.kind}_rsa.tsv"
        scores = outputs.table(name, result.table.assign(holds_for=result.holds_for).reset_index())
        return {"scores": scores, "out_files": outputs.files}

    def _members(self) -> tuple[list[Stored], list[Stored]]:
        members, baseline = (
            [Stored.among(files) for files in self.get(name, ())] for name in ("participants", "baseline")
        )
        if len(members) < 2:
            raise InputError(f"a group needs two or more participants, each with a list of files; got {len(members)}")
        check_alike(members)
        if self.options(GroupOptions).group_test == "both":
            for one in (*members, *baseline):
                one.check_draws()
        if baseline:
            check_paired(members, baseline)
        if rdm_files := self.get("rdm_files"):
            _check_rdms(list(map(Path, rdm_files)), members)
        return members, baseline


def _check_rdms(paths: list[Path], members: list[Stored]) -> None:
    if not has_ceilings(members[0]) or len(paths) != len(members):
        raise InputError(
            "rdm_files is for standard RSA in an atlas, but not regression, with a file for each participant"
        )
    for path, member in zip(paths, members, strict=True):
        if not rdms_fit(path, member):
            raise InputError(
                f"{path}: these are not the RDMs that were compared for {member.owner}: the data or settings differ"
            )


def _map_names(members: list[Stored]) -> dict[str, str]:
    """What names each measure's maps. A feature set's name comes with the prefix of all its files."""
    own = ("meas",) if members[0].key.kind == "feature" else ("model", "meas")
    return {measure: joined(entities(one.maps[measure]), own) for one in members for measure in one.measures}
