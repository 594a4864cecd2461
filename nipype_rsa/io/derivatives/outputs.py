"""Writing tables, images and records, each with a sidecar."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nipype_rsa._version import __version__
from nipype_rsa.core.options.metrics import GAINS, MAPPED
from nipype_rsa.core.results import Result
from nipype_rsa.io.derivatives import hdf5
from nipype_rsa.io.files import json_text
from nipype_rsa.io.images.grids import Grid
from nipype_rsa.io.names import as_label, beside
from nipype_rsa.io.tables.text_tables import write_table

#: The maps of a searchlight, and the prefix of the column that each shows.
MAP_STATISTICS = {"effect": "", "z": "z_", "p": "p_", "pfwe": "pfwe_", "cilow": "ci_low_", "cihigh": "ci_high_"}
#: How a node begins the names of the files of its first run, its second, and so on.
RUN_PREFIX = re.compile(r"run(\d+)_")


class Outputs:
    """The files of one node. The names of its tables and images begin with ``prefix``."""

    def __init__(self, folder: str | Path, metadata: dict[str, Any], prefix: str = "") -> None:
        self.folder, self._prefix = Path(folder), prefix
        self.metadata: dict[str, Any] = metadata | {"PackageVersion": __version__, "FormatVersion": hdf5.FORMAT_VERSION}
        self.files: list[str] = []

    def add(self, name: str | Path, **metadata: Any) -> str:
        """Note a file and write its sidecar. Returns its path."""
        path = self.folder / name
        beside(path, ".json").write_text(json_text(self.metadata | metadata))
        self.files += [str(path), str(beside(path, ".json"))]
        return str(path)

    def table(self, name: str, table: pd.DataFrame, **metadata: Any) -> str:
        write_table(table, path := self.add(self._prefix + name, RowCount=len(table), **metadata))
        return path

    def record(self, name: str, record: Any, **metadata: Any) -> str:
        hdf5.save(record, path := self.add(name, **metadata))
        return path

    def image(self, name: str, grid: Grid, values: np.ndarray, mask: np.ndarray, **metadata: Any) -> str:
        """Returns the image's first file."""
        paths = [self.add(path, **metadata) for path in grid.write(self.folder, self._prefix + name, values, mask)]
        return paths[0]

    def maps(self, names: Mapping[str, str], grid: Grid, scores: pd.DataFrame, **metadata: Any) -> list[str]:
        """Each statistic of each named column, for scores indexed by grid element."""
        mask = np.zeros(grid.size, dtype=bool)
        mask[scores.index] = True
        paths = []
        for column, name in names.items():
            is_difference = column in GAINS or self.metadata.get("Settings", {}).get("difference")
            for statistic, prefix in MAP_STATISTICS.items():
                # Differences are tested by their intervals, so only theirs are mapped.
                if prefix + column in scores and (is_difference or not prefix.startswith("ci_")):
                    values, own = scores[prefix + column].to_numpy(), {"Measure": column, "Statistic": statistic}
                    if statistic.startswith("p"):
                        # In float32, 0.05 would round up and fail a test of p ≤ 0.05.
                        single = values.astype(np.float32)
                        values = np.where(single > values, np.nextafter(single, np.float32(0)), single)
                    paths.append(self.image(f"{name}_stat-{statistic}_statmap", grid, values, mask, **own, **metadata))
        return paths

    def null(self, name: str, result: Result) -> str:
        """The draws, and the scores and stimuli that they go with."""
        assert result.null and result.stimuli is not None
        with hdf5.created(path := self.add(name), "Null") as file:
            hdf5.put(file, {"regions": result.scores.index.to_numpy(), "stimuli": result.stimuli.astype(str)})
            hdf5.put(
                file.create_group("observed", track_order=True),
                {key: result.scores[key].to_numpy() for key in result.null},
            )
            hdf5.put(file.create_group("draws", track_order=True), result.null)
        return path

    def influence(self, name: str, result: Result) -> str:
        assert result.influence
        with hdf5.created(path := self.add(name), "Influence") as file:
            hdf5.put(file, {"regions": result.scores.index.to_numpy()})
            hdf5.put(file.create_group("influence", track_order=True), result.influence)
        return path


def file_family(kind: str, atlas: str | None) -> list[str]:
    """Patterns for the ends of all the names that an analysis may write, after its atlas and model."""
    if kind == "feature":
        return ["*"] if atlas else ["desc-null_*", "desc-influence_*", *(f"meas-{as_label(name)}_*" for name in MAPPED)]
    if kind in ("standard", "vector"):
        return [f"desc-{kind}*_rsa.*"] if atlas else [f"desc-{kind}*_rsa.*", f"model-*_meas-{kind}rsa*"]
    return ["stat-*_relmat.*"] if kind == "rdm" else []
