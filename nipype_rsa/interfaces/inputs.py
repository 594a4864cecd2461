"""Node inputs: derived from options, with absolute paths, and with a hash that misses no change."""

import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from nipype.interfaces.base import BaseInterfaceInputSpec, File, InputMultiObject, isdefined, traits

from nipype_rsa._version import __version__
from nipype_rsa.core.options.declaration import Option, Options
from nipype_rsa.io.files import checksum, state
from nipype_rsa.io.images.medial_wall import cortex_files
from nipype_rsa.io.images.opening import open_grid
from nipype_rsa.io.images.region_names import lookup_files
from nipype_rsa.io.names import beside, hemispheres
from nipype_rsa.io.stimuli.features import feature_files

# Smaller files are hashed by content, so that rewriting one unchanged reruns nothing.
_SMALL_BYTES = 2**20
_TRAITS = {int: traits.Int, float: traits.Float, bool: traits.Bool, str: traits.Str}


class InFile(File):
    """An existing file. A node runs in a folder of its own, so the path is made absolute as it is set."""

    def __init__(self, **metadata: Any) -> None:
        super().__init__(exists=True, **metadata)

    def validate(self, objekt: Any, name: str, value: Any, return_pathlike: bool = False) -> Any:
        # Nipype's own resolve=True follows links, which loses the names of DataLad's files.
        path = super().validate(objekt, name, value, return_pathlike=True).absolute()
        return path if return_pathlike else str(path)


def option_inputs(group: type[Options], *only: str, defaults: Mapping[str, Any] | None = None) -> Any:
    """A base class with an input for each option. One that is left undefined takes its default."""
    inputs = {
        name: _trait(option, (defaults or {}).get(name, option.default))
        for name, option in group.options().items()
        if name in only or not only
    }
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


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


def _trait(option: Option, default: Any) -> Any:
    metadata = {"desc": option.described(default), "hash_files": False}
    kind = traits.Enum if option.choices else _TRAITS[option.kind]
    return InputMultiObject(kind(*option.choices), **metadata) if option.many else kind(*option.choices, **metadata)


def _file_states(value: Any) -> Iterator[object]:
    for named in map(Path, strings_in(value)):
        companions = [*feature_files(named), *hemispheres(named).values(), *lookup_files(named), beside(named, ".json")]
        if named.name.endswith(".func.gii") and named.is_file():
            companions += cortex_files(open_grid(named))
        for path in filter(Path.is_file, companions):
            yield checksum(path) if path.stat().st_size < _SMALL_BYTES else state(path)
