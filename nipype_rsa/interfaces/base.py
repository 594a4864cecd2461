"""What all nodes share."""

from pathlib import Path
from typing import Any, TypeVar

from nipype import logging
from nipype.interfaces.base import (
    File,
    SimpleInterface,
    TraitedSpec,
    isdefined,
    traits,
)
from nipype.pipeline.engine import nodes as engine_nodes
from nipype.pipeline.engine import utils as engine_utils

from nipype_rsa.core.options import Options
from nipype_rsa.core.workers import Workers, blas_threads
from nipype_rsa.interfaces.inputs import strings_in
from nipype_rsa.io.outputs import Outputs
from nipype_rsa.io.provenance import checksums_by_folder

Group = TypeVar("Group", bound=Options)


def _glob_in_folder(pattern: str) -> list[str]:
    return [str(path) for path in Path(pattern).parent.glob(Path(pattern).name)]


# Nipype takes a node's folder as part of a pattern. With brackets in its path, it deletes its own cache and fails.
engine_nodes.glob = engine_utils.glob = _glob_in_folder


class Files(TraitedSpec):
    out_files = traits.List(File(exists=True), desc="every file written, with its JSON sidecar")


class Interface(SimpleInterface):
    """Loads files, calls the core, and saves the result."""

    def work(self, folder: Path) -> dict[str, Any]:
        """Do the work in this folder, and return the outputs."""
        raise NotImplementedError

    def get(self, name: str, default: Any = None) -> Any:
        value = getattr(self.inputs, name, default)
        return value if isdefined(value) else default

    def given(self, group: type[Options]) -> dict[str, Any]:
        """The options of a group that were set."""
        return group.among(self.inputs.get_traitsfree())

    def options(self, group: type[Group]) -> Group:
        return group(**self.given(group))

    @property
    def workers(self) -> Workers:
        return Workers(self.inputs.num_threads, scratch=Path.cwd())

    def outputs_in(self, folder: Path, metadata: dict[str, Any], *sources: str) -> Outputs:
        """Start writing, with the names of the files in these inputs as sources. Warnings go to the log too."""
        for message in metadata.get("Warnings", ()):
            logging.getLogger("nipype.interface").warning(message)
        paths = [path for name in sources for path in strings_in(self.get(name))]
        return Outputs(folder, {"Sources": [Path(path).name for path in paths]} | metadata)

    def checksums(self, *roles: str) -> dict[str, str]:
        """Of the files in these inputs, and of those that are read along with them."""
        found: dict[str, str] = {}
        for role in roles:
            found |= checksums_by_folder(role, list(strings_in(self.get(role))))
        return found

    def _run_interface(self, runtime: Any) -> Any:
        with blas_threads(self.workers.n_cores):
            self._results.update(self.work(Path(runtime.cwd)))
        return runtime
