"""What feature, standard and vector RSA share as nodes: doing the whole analysis, a share of it, or the joining."""

from pathlib import Path
from typing import Any

from nipype.interfaces.base import File, InputMultiObject, traits

from nipype_rsa.api.computation import Share, results_of, save_share
from nipype_rsa.api.recipe import Recipe
from nipype_rsa.interfaces.base import Files, SavesAtlas
from nipype_rsa.interfaces.inputs import InFile
from nipype_rsa.interfaces.regions import RegionInputs, RegionInterface


class AnalysisInputs(RegionInputs, SavesAtlas):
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
    def recipes(self) -> dict[str, Recipe]:
        """By name. The files of each go into a folder of its name, so one that is alone needs none."""
        raise NotImplementedError

    def work(self, folder: Path) -> dict[str, Any]:
        recipes, data = self.recipes(), self.data(folder)
        if part := self.get("part"):
            save_share(recipes, data, self.workers, Share(*part), path := folder / "part.h5")
            return {"part_file": str(path)}
        outputs = {}
        for name, result in results_of(recipes, data, self.workers, self.get("part_files", ())):
            if name:
                result.metadata["Model"] = name
                (folder / name).mkdir(exist_ok=True)
            outputs[name] = self.saved(result, folder / name)
        return outputs.get("") or {"out_files": [path for own in outputs.values() for path in own["out_files"]]}
