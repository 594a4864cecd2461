"""What all nodes share: inputs derived from options, and a hash that misses no change."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nipype import logging
from nipype.interfaces.base import (
    BaseInterfaceInputSpec,
    File,
    InputMultiObject,
    SimpleInterface,
    TraitedSpec,
    isdefined,
    traits,
)

from nipype_rsa._version import __version__
from nipype_rsa.core.options import Options
from nipype_rsa.core.workers import Workers, blas_threads
from nipype_rsa.io.atlases import lookup_files
from nipype_rsa.io.features import ids_file
from nipype_rsa.io.files import checksum, state
from nipype_rsa.io.names import beside, hemispheres
from nipype_rsa.io.outputs import Outputs

# Smaller files are hashed by content, so that rewriting one unchanged reruns nothing.
_SMALL_BYTES = 2**20
_TRAITS = {int: traits.Int, float: traits.Float, bool: traits.Bool, str: traits.Str}


def option_inputs(group: type[Options], *only: str) -> Any:
    """A base class with an input for each option. One that is left undefined takes its default."""
    inputs = {}
    for name, option in group.options().items():
        if name in only or not only:
            make = (
                (lambda option=option, **meta: traits.Enum(*option.choices, **meta))
                if option.choices
                else _TRAITS[option.kind]
            )
            meta = {"desc": option.help, "hash_files": False}
            inputs[name] = InputMultiObject(make(), **meta) if option.many else make(**meta)
    return type(f"{group.__name__}Inputs", (BaseInterfaceInputSpec,), inputs)


def text_list(desc: str) -> Any:
    return InputMultiObject(traits.Str(), desc=desc, hash_files=False)


class Inputs(BaseInterfaceInputSpec):
    num_threads = traits.Int(1, usedefault=True, nohash=True, desc="cores to use")

    def get_hashval(self, hash_method: str | None = None) -> tuple[list[tuple[str, str]], str]:
        """Nipype's own hash rounds floats, and knows neither our version nor the files beside an input."""
        hashed = [("version", __version__)]
        for name, value in sorted(self.trait_get().items()):
            if isdefined(value) and not self.has_metadata(name, "nohash", True):
                files = [] if self.has_metadata(name, "hash_files", False) else list(_file_states(value))
                hashed.append((name, hashlib.sha256(repr((value, files)).encode()).hexdigest()[:32]))
        return hashed, hashlib.sha256(repr(hashed).encode()).hexdigest()[:32]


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
        return {name: self.get(name) for name in group.options() if self.get(name) is not None}

    @property
    def workers(self) -> Workers:
        return Workers(self.inputs.num_threads, scratch=Path.cwd())

    def outputs_in(self, folder: Path, metadata: dict[str, Any], *sources: str) -> Outputs:
        """Start writing, with the names of the files in these inputs as sources. Warnings go to the log too."""
        for message in metadata.get("Warnings", ()):
            logging.getLogger("nipype.interface").warning(message)
        paths = [path for name in sources for path in strings_in(self.get(name))]
        return Outputs(folder, {"Sources": [Path(path).name for path in paths]} | metadata)

    def _run_interface(self, runtime: Any) -> Any:
        with blas_threads(self.workers.n_cores):
            self._results.update(self.work(Path(runtime.cwd)))
        return runtime


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


def _file_states(value: Any) -> Iterator[object]:
    for named in map(Path, strings_in(value)):
        for path in (
            named,
            *hemispheres(named).values(),
            *lookup_files(named),
            ids_file(named),
            beside(named, ".json"),
        ):
            if path.is_file():
                yield checksum(path) if path.stat().st_size < _SMALL_BYTES else state(path)[:3]
