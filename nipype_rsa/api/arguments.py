"""From what users pass in Python to the sources and options that the library reads."""

import difflib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nipype_rsa.api.data import Data
from nipype_rsa.core.errors import InputError
from nipype_rsa.core.options.declaration import Option, Options
from nipype_rsa.core.options.model import ALIASES
from nipype_rsa.io.images.atlases import RegionChoice, atlas_files
from nipype_rsa.io.images.nilearn_atlases import mask_in_atlas, unpack_atlas, unpack_mask
from nipype_rsa.io.patterns.gathering import PatternInput
from nipype_rsa.io.sources import InMemory, Source, as_source, as_sources, is_several


def checked_options(given: Mapping[str, Any], *groups: type[Options], without: Sequence[str] = ()) -> dict[str, Any]:
    """The options that are set, each checked. One that these groups do not have is refused, with the nearest name."""
    declared = {name: option for group in groups for name, option in group.options().items() if name not in without}
    options = {ALIASES.get(name, name): value for name, value in given.items()}
    if isinstance(options.get("confounds"), pd.DataFrame):
        raise InputError("confounds chooses the columns; give the table as confounds_file")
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


def texts(values: Any, name: str) -> list[str]:
    """Of one text, of several, or of None."""
    listed = [values] if isinstance(values, str) else [] if values is None else list(values)
    if not all(isinstance(value, str) for value in listed):
        raise InputError(f"{name} must be text, or a list of texts; got {type(values).__name__}")
    return listed


def pattern_input(patterns: Any, trials: Any, mask: Any) -> PatternInput:
    """A list of patterns has an item for each run, which may itself be a list of 3D images."""
    if is_several(patterns):
        groups = [as_sources(item, f"patterns[{place}]") for place, item in enumerate(patterns)]
    else:
        groups = [as_sources(patterns, "patterns")]
    return PatternInput(groups, as_sources(trials, "trials"), as_sources(unpack_mask(mask), "mask"))


def region_choice(atlas: Any, atlas_labels: Any, searchlight: float | None, mesh: Any) -> RegionChoice:
    """The atlas may be a folder or a pattern of masks, as on the command line, or a dict of masks by name."""
    image, names = unpack_atlas(atlas)
    mask_names = list(map(str, image)) if isinstance(image, Mapping) else []
    if mask_names:
        sources = list(named_sources(image, "atlas").values())
    elif isinstance(image, str | os.PathLike):
        sources = [*atlas_files(Path(image).expanduser())]
    elif isinstance(image, pd.Series | list | tuple) and not is_several(image):
        sources = [InMemory("atlas", np.asarray(image))]
    else:
        sources = as_sources(image, "atlas")
    lookup = optional_source(names, "atlas") if atlas_labels is None else as_source(atlas_labels, "atlas_labels")
    radius = Option(float, None, "", low=0).checked("searchlight, the radius in mm,", searchlight)
    return RegionChoice(sources, lookup, radius, optional_source(mesh, "mesh"), mask_names)


def data_of(patterns: PatternInput, choice: RegionChoice, atlas: Any, select: Any = None) -> Data:
    """A labels masker's own mask joins the others."""
    patterns.masks = [*patterns.masks, *as_sources(mask_in_atlas(atlas), "the mask of atlas")]
    return Data(patterns, choice, texts(select, "select"))
