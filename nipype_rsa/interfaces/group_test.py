"""The node of the group level."""

from pathlib import Path
from typing import Any

from nipype.interfaces.base import File, traits

from nipype_rsa.api.group import Group
from nipype_rsa.core.options.steps import GroupOptions
from nipype_rsa.interfaces.base import Files, Interface, SavesAtlas
from nipype_rsa.interfaces.inputs import InFile, Inputs, option_inputs
from nipype_rsa.io.derivatives.stored import Stored


class TestingInputs(Inputs, SavesAtlas, option_inputs(GroupOptions)):
    notes = traits.List(traits.Str(), hash_files=False, desc="warnings to add to the sidecars")
    mesh = InFile(desc="either hemisphere's mesh, for TFCE on the surface")


class GroupTestInputs(TestingInputs):
    participants = traits.List(
        traits.List(InFile()), mandatory=True, desc="each participant's files of one analysis: a node's out_files"
    )
    baseline = traits.List(traits.List(InFile()), desc="the same for another feature set, to compare with")
    rdm_files = traits.List(InFile(), desc="each participant's RDMs, for the noise ceilings of standard RSA")


class GroupTestOutputs(Files):
    scores = File(exists=True, desc="a row for each region of an atlas")
    maps = traits.List(File(exists=True), desc="the maps of a searchlight")


class GroupTest(Interface):
    """Means, intervals and corrected p-values over participants, of one analysis or of the difference of two."""

    input_spec = GroupTestInputs
    output_spec = GroupTestOutputs

    def work(self, folder: Path) -> dict[str, Any]:
        members = [Stored.among(files) for files in self.inputs.participants]
        baseline = [Stored.among(files) for files in self.get("baseline", ())]
        rdm_files = list(map(Path, self.get("rdm_files", ())))
        group = Group(members, baseline, GroupOptions.of(self.options), self.path("mesh"), rdm_files)
        result = group.test(folder, read_atlases=self.inputs.save_atlas)
        result.notes = [*self.get("notes", ()), *result.notes]
        return self.saved(result, folder)
