"""Trial estimates made by other tools, and which trial each of their maps is."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError, blame, first_few
from nipype_rsa.core.options.steps import TrialModel
from nipype_rsa.io.files import read_json
from nipype_rsa.io.folders import is_there
from nipype_rsa.io.images.opening import open_grid
from nipype_rsa.io.names import beside, entities, stem
from nipype_rsa.io.patterns.pairing import pair_maps
from nipype_rsa.io.runs.events import Events, stimulus_ids, with_stimuli
from nipype_rsa.io.sources import name_of
from nipype_rsa.io.tables.text_tables import read_table


@dataclass(frozen=True, eq=False)
class Imported:
    """Some trials, in order, and the place of each among the maps of these files taken in turn."""

    files: tuple[Path, ...]
    n_maps: int
    trials: pd.DataFrame
    order: np.ndarray


def trial_table_of(image: Path) -> Path:
    """The table that lists an image's maps, if it has one."""
    name = "_".join(part for part in stem(image).split("_")[:-1] if not part.startswith("hemi-"))
    return image.with_name(f"{name}_trials.tsv")


def common_settings(images: Sequence[Path]) -> dict[str, Any] | None:
    """The one trial model that our own sidecars give for these images. None if another tool made them."""
    found = {}
    for path in filter(is_there, (beside(image, ".json") for image in images)):
        settings = read_json(path).get("Settings")
        if isinstance(settings, dict) and "trial_model" in settings:
            found[path] = {name: settings.get(name) for name in (*TrialModel.options(), "select")}
    if not found:
        return None
    first, expected = next(iter(found.items()))
    for path, settings in found.items():
        differences = [
            f"{name} is {value}, not {expected[name]}" for name, value in settings.items() if value != expected[name]
        ]
        if differences:
            raise InputError(
                f"{path}: this run was estimated with other settings than {first.name}: {'; '.join(differences)}. "
                "Estimate all runs alike, or choose some with --bids-filter-file"
            )
    return expected


def import_run(
    images: Sequence[Path], events: Events | None, columns: Sequence[str], select: Sequence[str]
) -> Imported:
    """One run's estimates. Without events, the image has a table of its own."""
    kinds = set(map(_plain, events.kinds())) if events else set()
    if events and any(_plain(entities(image).get("desc", "")) in kinds for image in images):
        return _maps_by_trial_type(images, events)
    if len(images) > 1:
        names = ", ".join(path.name for path in images)
        raise InputError(
            f"{images[0].parent}: one run has several images: {names}. Choose a desc with --bids-filter-file"
        )
    if events:
        return chronological_maps(images[0], open_grid(images[0]).n_maps, [events])
    return _listed_maps(images[0], columns, select)


def modelled_rows(path: Path, n_maps: int, runs: Sequence[Events]) -> list[np.ndarray]:
    """The rows of each run that have a map: its trials, or else all its events."""
    is_trial = np.concatenate([events.is_trial for events in runs])
    if n_maps not in (is_trial.sum(), len(is_trial)):
        raise InputError(
            f"{path}: it has {n_maps} maps, but there are {is_trial.sum()} trials among {len(is_trial)} events in "
            f"{first_few((name_of(events.source) for events in runs), 2)}. Say which rows were modelled with --select"
        )
    return [events.is_trial | (n_maps == len(is_trial)) for events in runs]


def chronological_maps(path: Path, n_maps: int, runs: Sequence[Events], run_order: Sequence[int] = (0,)) -> Imported:
    """The maps take the runs in this order, and the rows of each by onset."""
    modelled, places, first = modelled_rows(path, n_maps, runs), {}, 0
    for run in run_order:
        places[run] = first + np.flatnonzero(runs[run].is_trial[modelled[run]])
        first += int(modelled[run].sum())
    order = np.concatenate([places[run] for run in range(len(runs))])
    return Imported((path,), n_maps, pd.concat([events.trial_table(events.is_trial) for events in runs]), order)


def _listed_maps(image: Path, columns: Sequence[str], select: Sequence[str]) -> Imported:
    """The image's table has a row for each map."""
    table = read_table(path := trial_table_of(image))
    with blame(path):
        stimuli = stimulus_ids(table, columns, select)
    n_maps = open_grid(image).n_maps
    rows = pd.concat([table.assign(run="")], keys=[0])
    order = pair_maps([[image]], {image: n_maps}, [path], rows)
    is_trial = stimuli != ""
    return Imported((image,), n_maps, with_stimuli(table[is_trial], stimuli[is_trial]), order[is_trial])


def _maps_by_trial_type(images: Sequence[Path], events: Events) -> Imported:
    """NiBetaSeries writes an image for each ``trial_type``, with maps in the order of the file's lines."""
    kinds, place, n_maps = np.array([_plain(kind) for kind in events.kinds()]), np.full(len(events.table), -1), 0
    for image in images:
        rows = np.flatnonzero(kinds == _plain(entities(image).get("desc", "")))
        if (found := open_grid(image).n_maps) != len(rows):
            raise InputError(
                f"{image}: it has {found} maps, but {name_of(events.source)} has {len(rows)} events of its type"
            )
        place[rows[np.argsort(events.table.index[rows])]] = n_maps + np.arange(found)
        n_maps += found
    if (absent := np.unique(events.kinds()[events.is_trial & (place < 0)])).size:
        raise InputError(
            f"{images[0].parent}: no image has the trial_type {first_few(absent)} of {name_of(events.source)}"
        )
    return Imported(tuple(images), n_maps, events.trial_table(events.is_trial), place[events.is_trial])


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, name))
