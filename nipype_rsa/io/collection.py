"""Reading derivatives back, for the group level, the reports and the summary."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError
from nipype_rsa.core.metrics import MEASURES
from nipype_rsa.core.rdm.comparison import score_columns
from nipype_rsa.io.files import read_json
from nipype_rsa.io.grids import Grid, open_grid
from nipype_rsa.io.hdf5 import FORMAT_VERSION
from nipype_rsa.io.names import RUN_ENTITIES, beside, entities, natural_order, stem
from nipype_rsa.io.outputs import MAP_STATISTICS
from nipype_rsa.io.tables import read_results

#: The kinds of derivative that hold scores.
SCORED = ("feature", "standard", "vector", "comparison")


class Key(NamedTuple):
    """What makes analyses of different participants the same one. ``atlas`` is "" for a searchlight."""

    task: str
    space: str
    kind: str
    atlas: str
    model: str
    run: str

    @property
    def title(self) -> str:
        what = {"feature": "Feature RSA of", "comparison": "Comparison:"}.get(
            self.kind, f"{self.kind.capitalize()} RSA"
        )
        return f"{what} {self.model} {f'in {self.atlas}' if self.atlas else 'by searchlight'}".replace("  ", " ")


@dataclass(eq=False)
class Stored:
    """The data files of one analysis, or of one run."""

    files: list[Path]

    @cached_property
    def metadata(self) -> dict[str, Any]:
        return read_sidecar(self.file("_metrics.tsv") or self.files[0])

    @property
    def key(self) -> Key:
        return key_of(self.metadata)

    @property
    def subject(self) -> str:
        return entities(self.files[0]).get("sub", "")

    @property
    def settings(self) -> dict[str, Any]:
        return self.metadata["Settings"]

    def file(self, *endings: str) -> Path | None:
        return next((path for path in self.files if path.name.endswith(endings)), None)

    @property
    def table(self) -> Path | None:
        return self.file("_metrics.tsv", "desc-standard_rsa.tsv", "desc-vector_rsa.tsv")

    @property
    def null(self) -> Path | None:
        return self.file("null_metrics.h5", "null_rsa.h5")

    @property
    def measures(self) -> list[str]:
        """The columns that are scores."""
        if "models" not in self.settings:
            return [name for name in MEASURES if name in self.scores]
        return score_columns(self.settings["models"], self.settings["rsa_method"])

    @cached_property
    def grid(self) -> Grid:
        return open_grid(next(path for path in self.files if _is_image(path)))

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Indexed by region, or for a searchlight by grid element."""
        if self.key.atlas:
            if self.table is None:
                raise InputError(f"{self.files[0].parent}: the table of {self.key.title} is missing; run it again")
            return read_results(self.table).set_index("index")
        columns = {}
        for path in filter(_is_image, self.files):
            sidecar = read_sidecar(path)
            columns[MAP_STATISTICS[sidecar["Statistic"]] + sidecar["Measure"]] = self.grid.read(path)[:, 0]
        return pd.DataFrame(columns, dtype=np.float64).dropna(how="all")


def read_sidecar(path: Path) -> dict[str, Any]:
    metadata = read_json(beside(path, ".json"))
    if metadata.get("FormatVersion", 0) > FORMAT_VERSION:
        raise InputError(f"{path}: its format version is {metadata['FormatVersion']}, which needs a newer nipype_rsa")
    return metadata


def collect(folder: Path) -> list[Stored]:
    """The analyses and runs under a participant's folder or the group's. Scores of single runs are left out."""
    grouped = defaultdict(list)
    for path in sorted(folder.rglob("[!.]*"), key=lambda path: natural_order(str(path))):
        if path.suffix != ".json" and beside(path, ".json").is_file() and "Kind" in (metadata := read_sidecar(path)):
            of_one_run = set(entities(path)) & set(RUN_ENTITIES) - {"sub", "task"}
            if metadata["Kind"] == "run" or not of_one_run:
                grouped[key_of(metadata)].append(path)
    return [Stored(files) for files in grouped.values()]


def scored(stored: Iterable[Stored]) -> list[Stored]:
    """Those with scores, feature RSA first."""
    return sorted(
        (one for one in stored if one.key.kind in SCORED),
        key=lambda one: (SCORED.index(one.key.kind), not one.key.atlas),
    )


def key_of(metadata: dict[str, Any]) -> Key:
    return Key(*(metadata.get(name) or "" for name in ("TaskName", "Space", "Kind", "Atlas", "Model", "Run")))


def _is_image(path: Path) -> bool:
    """The left hemisphere's file stands for both."""
    return stem(path).endswith(("_statmap", "_dseg")) and entities(path).get("hemi", "L") == "L"
