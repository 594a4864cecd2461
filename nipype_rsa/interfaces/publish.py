"""The nodes that write to the output directory."""

import re
from pathlib import Path
from typing import Any

from nipype.interfaces.base import File, TraitedSpec, traits

from nipype_rsa.interfaces.base import Interface
from nipype_rsa.interfaces.inputs import Inputs
from nipype_rsa.io.derivatives.dataset import describe_dataset
from nipype_rsa.io.derivatives.keys import Key
from nipype_rsa.io.derivatives.outputs import RUN_PREFIX
from nipype_rsa.io.derivatives.publishing import mark_unfinished, other_run_files, publish, supersede, unfinished_mark


class BeginParticipantInputs(Inputs):
    output_dir = traits.Str(mandatory=True, hash_files=False)
    links = traits.Dict(mandatory=True, hash_files=False, desc="the input datasets, by the names that sources use")
    subject = traits.Str(mandatory=True, hash_files=False)
    analyses = traits.List(traits.List(traits.Str()), hash_files=False, desc="the key of each that will be written")
    run_prefixes = traits.List(traits.Str(), hash_files=False, desc="how the names of each run's files begin")
    desc = traits.Str(hash_files=False, desc="what the runs' estimates will be called, unless they are imported")


class BeginParticipantOutputs(TraitedSpec):
    output_dir = traits.Str()
    messages = traits.List(traits.Str())


class BeginParticipant(Interface):
    """Make the output directory ready: mark the analyses as unfinished, and put away runs that are now left out."""

    input_spec = BeginParticipantInputs
    output_spec = BeginParticipantOutputs
    _always_run = True

    def work(self, folder: Path) -> dict[str, Any]:
        output_dir = Path(self.inputs.output_dir)
        describe_dataset(output_dir, {name: Path(path) for name, path in self.inputs.links.items()})
        mark_unfinished(output_dir, self.inputs.subject, [Key(*fields) for fields in self.inputs.analyses])
        left_out = other_run_files(output_dir, self.inputs.run_prefixes, self.get("desc"))
        return {"output_dir": str(output_dir), "messages": supersede(output_dir, left_out)}


class PublishInputs(Inputs):
    in_files = traits.List(File(exists=True), mandatory=True, hash_files=False, desc="another node's out_files")
    from_folder = traits.Str(hash_files=False, desc="take only those in a folder of this name")
    output_dir = traits.Str(mandatory=True, hash_files=False)
    subject = traits.Str(hash_files=False, desc="the participant, if these files finish one of their analyses")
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
        sources = [
            path for path in map(Path, self.inputs.in_files) if self.get("from_folder") in (None, path.parent.name)
        ]
        copies = {output_dir / self._destination(source.name): source for source in sources}
        metadata = dict(self.get("metadata", {}))
        messages = publish(output_dir, copies, metadata, self.get("family", ()))
        if subject := self.get("subject"):
            unfinished_mark(output_dir, subject, Key.of(metadata)).unlink(missing_ok=True)
        return {"out_files": list(map(str, copies)), "messages": messages}

    def _destination(self, ending: str) -> Path:
        prefix = Path(self.inputs.prefix)
        if run := RUN_PREFIX.match(ending):
            prefix, ending = Path(self.inputs.run_prefixes[int(run[1]) - 1]), ending[run.end() :]
        name = f"{prefix.name}_{ending}" if prefix.name else ending
        # BIDS puts the hemisphere before the space.
        return prefix.parent / re.sub(r"(space-.*)_(hemi-[LR])_", r"\2_\1_", name)
