"""Reading derivatives back, for the group level, the reports and the summary."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError, first_few, repeated
from nipype_rsa.core.metrics import MEASURES
from nipype_rsa.core.rdm.comparison import score_columns
from nipype_rsa.io.files import check_present, read_json
from nipype_rsa.io.grids import Grid, open_grid
from nipype_rsa.io.hdf5 import FORMAT_VERSION
from nipype_rsa.io.names import RUN_ENTITIES, beside, entities, natural_order, stem
from nipype_rsa.io.outputs import MAP_STATISTICS, RUN_PREFIX
from nipype_rsa.io.tables import read_results

#: The kinds of derivative that hold scores.
SCORED = ("feature", "standard", "vector", "comparison")
_TABLES = ("_metrics.tsv", "desc-standard_rsa.tsv", "desc-vector_rsa.tsv")
_DRAWS = ("null_metrics.h5", "null_rsa.h5")
_ONE_OF_EACH = (*_TABLES, *_DRAWS, "_folds.tsv")
_KEY_FIELDS = ("TaskName", "Space", "Kind", "Atlas", "Model", "Run")


class Key(NamedTuple):
    """What makes analyses of different participants the same one. ``atlas`` is "" for a searchlight."""

    task: str
    space: str
    kind: str
    atlas: str
    model: str
    run: str

    @classmethod
    def of(cls, metadata: dict[str, Any]) -> "Key":
        return cls(*(metadata.get(field) or "" for field in _KEY_FIELDS))

    def metadata(self) -> dict[str, Any]:
        """The same as a sidecar has it."""
        return {field: value or None for field, value in zip(_KEY_FIELDS, self, strict=True) if field != "Run"}

    def same_but_for_model(self, other: "Key") -> bool:
        return self._replace(model=other.model) == other

    @property
    def scope(self) -> tuple[str, str]:
        return self.task, self.space

    @property
    def models(self) -> list[str]:
        """The feature set, or the two that a comparison is of."""
        return self.model.split(" minus ")

    @property
    def title(self) -> str:
        what = f"{self.kind.capitalize()} RSA"
        if self.model:
            what = f"Comparison: {self.model}" if self.kind == "comparison" else f"{what} of {self.model}"
        return f"{what} in {self.atlas}" if self.atlas else f"{what} by searchlight"


@dataclass(eq=False)
class Stored:
    """The data files of one analysis, or of one run."""

    files: list[Path]

    @classmethod
    def among(cls, files: Sequence[str | Path]) -> "Stored":
        """The one analysis with scores that these files are of. Sidecars and the files of single runs are ignored."""
        found = scored(grouped(map(Path, files)))
        if len(found) != 1:
            what = f"several: {first_few(one.key.title for one in found)}" if found else "no scores with their sidecars"
            raise InputError(f"{first_few(files, 1)}: these should be the files of one analysis, but hold {what}")
        found[0].check_single()
        return found[0]

    def check_single(self) -> None:
        """The sidecars of nodes do not say which participant or features they are of, so files may have been mixed."""
        roles = [ending for path in self.files for ending in _ONE_OF_EACH if f"_{path.name}".endswith(ending)]
        roles += [f"{sidecar['Measure']} {sidecar['Statistic']} map" for sidecar in map(read_sidecar, self.images)]
        if twice := repeated(roles):
            raise InputError(
                f"{self.files[0].parent}: the files are of several analyses, each with its own {twice[0].lstrip('_')}. "
                "Keep each analysis apart"
            )

    @cached_property
    def metadata(self) -> dict[str, Any]:
        return read_sidecar(self.file("_metrics.tsv") or self.files[0])

    @property
    def key(self) -> Key:
        return Key.of(self.metadata)

    @property
    def subject(self) -> str:
        return entities(self.files[0]).get("sub", "")

    @property
    def owner(self) -> str:
        """For messages. A node's files do not name their participant."""
        return f"sub-{self.subject}" if self.subject else str(self.files[0].parent)

    @property
    def settings(self) -> dict[str, Any]:
        return self.metadata["Settings"]

    def file(self, *endings: str) -> Path | None:
        return next((path for path in self.files if f"_{path.name}".endswith(endings)), None)

    @property
    def table(self) -> Path | None:
        return self.file(*_TABLES)

    @property
    def null(self) -> Path | None:
        return self.file(*_DRAWS)

    @property
    def measures(self) -> list[str]:
        """The columns that are scores."""
        if "models" not in self.settings:
            return [name for name in MEASURES if name in self.scores]
        return score_columns(self.settings["models"], self.settings["rsa_method"])

    @property
    def images(self) -> list[Path]:
        """The left hemisphere's file stands for both."""
        images = [path for path in self.files if stem(path).endswith(("_statmap", "_dseg"))]
        return [path for path in images if entities(path).get("hemi", "L") == "L"]

    @cached_property
    def grid(self) -> Grid:
        if not self.images:
            raise InputError(f"{self.files[0].parent}: the maps of {self.key.title} are missing; run it again")
        return open_grid(self.images[0])

    @cached_property
    def maps(self) -> dict[str, Path]:
        """A searchlight's maps, by the column of the scores that each is."""
        sidecars = {path: read_sidecar(path) for path in self.images}
        return {MAP_STATISTICS[own["Statistic"]] + own["Measure"]: path for path, own in sidecars.items()}

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Indexed by region, or for a searchlight by grid element."""
        if not self.key.atlas:
            columns = {column: self.grid.read(path)[:, 0] for column, path in self.maps.items()}
            return pd.DataFrame(columns, dtype=np.float64).dropna(how="all")
        if self.table is None:
            raise InputError(f"{self.files[0].parent}: the table of {self.key.title} is missing; run it again")
        table = read_results(self.table)
        n_written = read_sidecar(self.table).get("RowCount", len(table))
        if "index" not in table or len(table) != n_written or not self.table.read_bytes().endswith(b"\n"):
            raise InputError(f"{self.table}: it is cut short, or has been edited; run its analysis again")
        return table.set_index("index")

    def check_draws(self) -> None:
        """Refuse a permutation test whose draws are lost."""
        if self.settings["n_permutations"] and not self.null:
            raise InputError(f"{self.owner}: the draws of {self.key.title} are missing; run it again")


def read_sidecar(path: Path) -> dict[str, Any]:
    metadata = read_json(beside(path, ".json"))
    if metadata.get("FormatVersion", 0) > FORMAT_VERSION:
        raise InputError(f"{path}: its format version is {metadata['FormatVersion']}, which needs a newer nipype_rsa")
    return metadata


def collect(folder: Path) -> list[Stored]:
    """The analyses and runs under a participant's folder or the group's. Scores of single runs are left out."""
    if folder.exists() and not os.access(folder, os.R_OK | os.X_OK):
        raise InputError(f"{folder}: you have no permission to read it")
    return grouped(folder.rglob("[!.]*"))


def check_none_lost(folder: Path, task: str | None) -> None:
    """Refuse a participant's scores that have lost their sidecar, and sidecars that have lost their scores."""
    kinds = defaultdict(set)
    for path in folder.glob("func/sub-*_task-*_space-*"):
        wanted = task is None or entities(path).get("task") == task.removeprefix("task-")
        if wanted and stem(path).endswith(("_metrics", "_rsa", "_statmap")) and not _is_of_one_run(path):
            check_present(path)
            kinds[beside(path, "")].add("sidecar" if path.suffix == ".json" else "data file")
    for path, found in sorted(kinds.items()):
        if missing := {"sidecar", "data file"} - found:
            raise InputError(
                f"{path}.*: its {missing.pop()} is missing. Run the participant level again for {folder.name}"
            )


def scored(stored: Iterable[Stored]) -> list[Stored]:
    """Those with scores, feature RSA first."""
    return sorted(
        (one for one in stored if one.key.kind in SCORED),
        key=lambda one: (SCORED.index(one.key.kind), not one.key.atlas),
    )


def grouped(paths: Iterable[Path]) -> list[Stored]:
    """Data files by participant and analysis, or run."""
    groups = defaultdict(list)
    for path in sorted(paths, key=lambda path: natural_order(str(path))):
        if path.suffix == ".json" or not beside(path, ".json").is_file():
            continue
        key = Key.of(read_sidecar(path))
        if key.kind == "run" or (key.kind and not _is_of_one_run(path)):
            groups[entities(path).get("sub"), key].append(path)
    return [Stored(files) for files in groups.values()]


def _is_of_one_run(path: Path) -> bool:
    telling = (key for key in entities(path) if key in RUN_ENTITIES and key not in ("sub", "task"))
    return any(telling) or bool(RUN_PREFIX.match(path.name))
