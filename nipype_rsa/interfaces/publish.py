"""The node that writes to the output directory."""

import re
from pathlib import Path
from typing import Any

from nipype.interfaces.base import File, TraitedSpec, traits

from nipype_rsa.interfaces.base import Interface
from nipype_rsa.interfaces.inputs import Inputs
from nipype_rsa.io.derivatives import describe_dataset, publish
from nipype_rsa.io.outputs import RUN_PREFIX


class PublishInputs(Inputs):
    in_files = traits.List(File(exists=True), mandatory=True, hash_files=False, desc="another node's out_files")
    output_dir = traits.Str(mandatory=True, hash_files=False)
    links = traits.Dict(hash_files=False, desc="the input datasets, by the names that sources use")
    prefix = traits.Str(usedefault=True, hash_files=False, desc="what goes before each name, with its folders")
    run_prefixes = traits.List(
        traits.Str(), hash_files=False, desc="the same for the files of each run, which begin run1_, run2_"
    )
    metadata = traits.Dict(hash_files=False, desc="added to each sidecar")
    family = traits.List(traits.Str(), hash_files=False, desc="patterns for all files that this analysis may have")


class PublishOutputs(TraitedSpec):
    out_files = traits.List(File(exists=True))
    messages = traits.List(traits.Str())


class Publish(Interface):
    """Copy files under their derivative names. Always runs, so that a deleted output is written again."""

    input_spec = PublishInputs
    output_spec = PublishOutputs
    _always_run = True

    def work(self, folder: Path) -> dict[str, Any]:
        output_dir = Path(self.inputs.output_dir)
        if self.get("links"):
            describe_dataset(output_dir, self.inputs.links)
        copies = {output_dir / self._destination(source.name): source for source in map(Path, self.inputs.in_files)}
        messages = publish(output_dir, copies, dict(self.get("metadata", {})), self.get("family", ()))
        return {"out_files": list(map(str, copies)), "messages": messages}

    def _destination(self, ending: str) -> Path:
        prefix = Path(self.inputs.prefix)
        if run := RUN_PREFIX.match(ending):
            prefix, ending = Path(self.inputs.run_prefixes[int(run[1]) - 1]), ending[run.end() :]
        name = f"{prefix.name}_{ending}" if prefix.name else ending
        # BIDS puts the hemisphere before the space.
        return prefix.parent / re.sub(r"(space-.*)_(hemi-[LR])_", r"\2_\1_", name)
