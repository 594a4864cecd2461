"""What all nodes share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from nipype import logging
from nipype.interfaces.base import (
    BaseInterfaceInputSpec,
    File,
    SimpleInterface,
    TraitedSpec,
    isdefined,
    traits,
)
from nipype.pipeline.engine import nodes as engine_nodes
from nipype.pipeline.engine import utils as engine_utils

from nipype_rsa.api.result import AnalysisResult
from nipype_rsa.core.numeric.workers import Workers, blas_threads


def _glob_in_folder(pattern: str) -> list[str]:
    return [str(path) for path in Path(pattern).parent.glob(Path(pattern).name)]


# Nipype takes a node's folder as part of a pattern. With brackets in its path, it deletes its own cache and fails.
engine_nodes.glob = engine_utils.glob = _glob_in_folder


def log_warnings(messages: Iterable[str]) -> None:
    for message in messages:
        logging.getLogger("nipype.interface").warning(message)


class SavesAtlas(BaseInterfaceInputSpec):
    save_atlas = traits.Bool(True, usedefault=True, desc="write the regions as analysed, for load_result's to_img")


class Files(TraitedSpec):
    out_files = traits.List(File(exists=True), desc="every file written, with its JSON sidecar")


class Interface(SimpleInterface):
    """Loads files, calls the library, and saves the result."""

    def work(self, folder: Path) -> dict[str, Any]:
        """Do the work in this folder, and return the outputs."""
        raise NotImplementedError

    def get(self, name: str, default: Any = None) -> Any:
        value = getattr(self.inputs, name, default)
        return value if isdefined(value) else default

    def path(self, name: str) -> Path | None:
        return Path(value) if (value := self.get(name)) else None

    @property
    def options(self) -> dict[str, Any]:
        """The inputs that are set. Each group of options takes its own."""
        return self.inputs.get_traitsfree()

    @property
    def workers(self) -> Workers:
        return Workers(self.inputs.num_threads, scratch=Path.cwd())

    def saved(self, result: AnalysisResult, folder: Path) -> dict[str, Any]:
        """Write a result, and return the outputs."""
        log_warnings(result.warnings)
        return result.write(folder, self.inputs.save_atlas)

    def _run_interface(self, runtime: Any) -> Any:
        with blas_threads(self.workers.n_cores):
            self._results.update(self.work(Path(runtime.cwd)))
        return runtime
