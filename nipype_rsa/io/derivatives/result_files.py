"""Writing a result's tables, maps and draws under the ends of their derivative names."""

from typing import Any

import numpy as np
import pandas as pd

from nipype_rsa.core.options.metrics import MAPPED
from nipype_rsa.core.options.steps import score_columns
from nipype_rsa.core.results import Result
from nipype_rsa.io.derivatives.outputs import Outputs
from nipype_rsa.io.images.grids import ColumnGrid
from nipype_rsa.io.images.places import Parcels, Places
from nipype_rsa.io.names import as_label


def write_result(outputs: Outputs, result: Result, places: Places) -> dict[str, Any]:
    """Returns the paths, by what they hold. The outputs' ``Kind`` decides the names."""
    kind = str(outputs.metadata["Kind"])
    written: dict[str, Any] = {}
    is_classical = kind in ("standard", "vector")
    template = f"desc-{kind}{{}}_rsa.h5" if is_classical else "desc-{}_metrics.h5"
    if result.null:
        written["null"] = outputs.null(template.format("null"), result)
    if result.influence:
        outputs.influence(template.format("influence"), result)
    if not places.are_listed:
        assert places.grid
        names = {column: f"meas-{as_label(column)}" for column in (*result.measures, *MAPPED)}
        names = _classical_map_names(kind, result) if is_classical else names
        return written | {"maps": outputs.maps(names, places.grid, result.scores)}
    name = f"desc-{kind}_rsa.tsv" if is_classical else "metrics.tsv"
    written["scores"] = outputs.table(name, _by_index(result.scores.reset_index()))
    if result.folds is not None:
        written["folds"] = outputs.table("folds.tsv", _by_index(result.folds))
    if result.trials is not None:
        written["trial_scores"] = outputs.table("desc-vectortrials_rsa.tsv", _by_index(result.trials))
    for role, kept in (("predictions", result.predictions), ("rdm_vectors", result.rdm_vectors)):
        if kept is not None:
            written[role] = outputs.record(f"{as_label(role)}.h5", kept)
    return written


def write_run_scores(outputs: Outputs, result: Result, runs: list[str]) -> None:
    """A table for each of these runs, which are also the names of folds."""
    assert result.folds is not None
    for number, run in enumerate(runs, 1):
        own = result.folds[result.folds["fold"] == run].drop(columns=["fold", "name"]).set_index("region")
        table = result.scores[["name", "n_voxels", "status"]].join(own)
        outputs.table(f"run{number}_metrics.tsv", _by_index(table.reset_index()))


def write_atlas(outputs: Outputs, places: Places) -> None:
    """Parcels as they were analysed: on the data's grid, and NaN outside their mask. Other places need no image."""
    if not isinstance(places, Parcels) or not places.drawing or isinstance(places.grid, ColumnGrid):
        return
    grid, labels = places.drawing
    inside = ~np.isnan(labels)
    own: dict[str, Any] = {"Kind": "atlas", "Model": None, "Settings": {"interpolation": "nearest"}, "Warnings": []}
    outputs.image("dseg", grid, labels[inside], inside, **own)


def _by_index(table: pd.DataFrame) -> pd.DataFrame:
    """BIDS calls a region's ID its index."""
    return table.rename(columns={"region": "index"})


def _classical_map_names(kind: str, result: Result) -> dict[str, str]:
    return {
        column: f"model-{as_label(model)}_meas-{kind}rsa{ending}"
        for model in result.settings["models"]
        for column, ending in zip(score_columns([model], result.settings["rsa_method"]), ("", "beta"), strict=False)
    }
