"""What nodes that work on regions share."""

from pathlib import Path
from typing import Any

from nipype.interfaces.base import InputMultiObject, traits

from nipype_rsa.api.arguments import region_choice
from nipype_rsa.api.data import Data
from nipype_rsa.interfaces.base import Files
from nipype_rsa.interfaces.inputs import InFile, text_list
from nipype_rsa.interfaces.patterns import PatternInputs, PatternInterface
from nipype_rsa.io.derivatives.outputs import Outputs
from nipype_rsa.io.derivatives.provenance import checksums_by_folder
from nipype_rsa.io.derivatives.result_files import write_atlas
from nipype_rsa.io.images.atlases import RegionChoice
from nipype_rsa.io.sources import name_of


class RegionInputs(PatternInputs):
    atlas = InputMultiObject(
        InFile(), desc="a label image, or several binary masks; by default the mask is the one region"
    )
    atlas_labels = InFile(desc="the regions' names; by default the lookup table beside the atlas")
    searchlight_radius = traits.Float(desc="in mm, in place of an atlas")
    mesh = InFile(desc="either hemisphere's mesh, for a searchlight on the surface")
    stimulus_column = text_list(
        "the trial columns that name the stimulus; by default the one named like the features' first, else stimulus"
    )


class RegionInterface(PatternInterface):
    def region_choice(self) -> RegionChoice:
        return region_choice(*map(self.get, ("atlas", "atlas_labels", "searchlight_radius", "mesh")))

    def data(self, folder: Path) -> Data:
        return Data(self.pattern_input(), self.region_choice(), working_file=folder / "patterns.h5")

    def region_metadata(self) -> dict[str, Any]:
        choice = self.region_choice()
        return {"Sources": list(map(name_of, choice.atlas)), "Checksums": checksums_by_folder(choice.files())}


class ResampleAtlas(RegionInterface):
    """Write an atlas as it was analysed: on the data's grid, and NaN outside their mask."""

    input_spec = RegionInputs
    output_spec = Files

    def work(self, folder: Path) -> dict[str, Any]:
        outputs = Outputs(folder, self.region_metadata())
        write_atlas(outputs, self.data(folder).places)
        return {"out_files": outputs.files}
