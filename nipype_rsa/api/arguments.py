"""From what users pass in Python to the sources and options that the library reads."""

import difflib
import numbers
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError
from nipype_rsa.core.options.declaration import Option, Options
from nipype_rsa.io.images.atlases import RegionChoice, atlas_files
from nipype_rsa.io.images.nilearn_atlases import unpack_atlas
from nipype_rsa.io.patterns.gathering import PatternInput
from nipype_rsa.io.sources import InMemory, Source, as_source, as_sources

#: Flags that have a second name.
_ALIASES = {"save_predictions": "return_predictions", "save_rdm_vectors": "return_rdm_vectors"}


def checked_options(given: Mapping[str, Any], *groups: type[Options], without: Sequence[str] = ()) -> dict[str, Any]:
    """The options that are set, each checked. One that these groups do not have is refused, with the nearest name."""
    declared = {name: option for group in groups for name, option in group.options().items() if name not in without}
    options = {_ALIASES.get(name, name): value for name, value in given.items()}
    for name in options:
        if name not in declared:
            near = difflib.get_close_matches(name, list(declared), n=1)
            hint = f"did you mean {near[0]}?" if near else f"the options are {', '.join(declared)}"
            raise InputError(f"there is no option {name} here; {hint}")
    return {name: declared[name].checked(name, value) for name, value in options.items() if value is not None}


def optional_source(value: Any, name: str) -> Source | None:
    return None if value is None else as_source(value, name)


def named_sources(values: Any, name: str) -> dict[str, Source]:
    """Of a dict by name, or of None."""
    if values is None:
        return {}
    if not isinstance(values, Mapping):
        raise InputError(f"{name} must be a dict by name, such as {{'shape': 'shape.tsv'}}")
    return {str(key): as_source(value, f"{name}[{key!r}]") for key, value in values.items()}


def texts(values: str | Sequence[str] | None) -> list[str]:
    """Of one text, of several, or of None."""
    return [values] if isinstance(values, str) else list(values or ())


def pattern_input(patterns: Any, trials: Any, mask: Any) -> PatternInput:
    """A list of patterns has an item for each run, which may itself be a list of 3D images."""
    if isinstance(patterns, list | tuple):
        groups = [as_sources(item, f"patterns[{place}]") for place, item in enumerate(patterns)]
    else:
        groups = [as_sources(patterns, "patterns")]
    return PatternInput(groups, as_sources(trials, "trials"), as_sources(mask, "mask"))


def region_choice(atlas: Any, atlas_labels: Any, searchlight: float | None, mesh: Any) -> RegionChoice:
    """The atlas may be a folder or a pattern of masks, as on the command line."""
    image, names = unpack_atlas(atlas)
    if isinstance(image, str | os.PathLike):
        sources: list[Source] = [*atlas_files(Path(image).expanduser())]
    elif isinstance(image, pd.Series) or _is_list_of_numbers(image):
        sources = [InMemory("atlas", np.asarray(image))]
    else:
        sources = as_sources(image, "atlas")
    lookup = optional_source(names if atlas_labels is None else atlas_labels, "atlas_labels")
    radius = Option(float, None, "", low=0).checked("searchlight, the radius in mm,", searchlight)
    return RegionChoice(sources, lookup, radius, optional_source(mesh, "mesh"))


def _is_list_of_numbers(values: Any) -> bool:
    return isinstance(values, list | tuple) and bool(values) and isinstance(values[0], numbers.Number)
