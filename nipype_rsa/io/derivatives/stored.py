"""Reading derivatives back, for the group level, the reports and the summary."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError, first_few, repeated
from nipype_rsa.core.results import Result, measures_among
from nipype_rsa.io.derivatives import hdf5
from nipype_rsa.io.derivatives.keys import Key
from nipype_rsa.io.derivatives.outputs import MAP_STATISTICS, RUN_PREFIX
from nipype_rsa.io.derivatives.provenance import same_regions
from nipype_rsa.io.files import check_present, read_json, reading
from nipype_rsa.io.folders import entries_of, files_under
from nipype_rsa.io.images.opening import open_grid
from nipype_rsa.io.images.places import Parcels, Places, Searchlights
from nipype_rsa.io.names import RUN_ENTITIES, beside, entities, natural_order, stem
from nipype_rsa.io.tables.text_tables import read_results

#: The kinds of derivative that hold scores.
SCORED = ("feature", "standard", "vector", "comparison", "standard comparison", "vector comparison")
_TABLES = ("_metrics.tsv", "desc-standard_rsa.tsv", "desc-vector_rsa.tsv")
_DRAWS = ("null_metrics.h5", "null_rsa.h5")
_INFLUENCE = ("influence_metrics.h5", "influence_rsa.h5")
_SUFFIXES = ("metrics", "folds", "rsa", "statmap", "relmat", "predictions", "rdmvectors", "dseg", "scores")
_ONE_OF_EACH = (*_TABLES, *_DRAWS, *_INFLUENCE, "_folds.tsv")


@dataclass(eq=False)
class Stored:
    """The data files of one analysis, or of one run."""

    files: list[Path]

    @classmethod
    def at(cls, path: Path) -> "Stored":
        """The analysis that this table or map is of, or the only one in this folder."""
        if path.is_dir():
            return cls.among(entries_of(path) or [path])
        with reading(path):
            if not (found := [one for one in scored(grouped(path.parent.iterdir())) if path in one.files]):
                raise InputError("it is not a table or map of a whole analysis, with its sidecar beside it")
        found[0].check_single()
        return found[0]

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
    def influence(self) -> Path | None:
        return self.file(*_INFLUENCE)

    @property
    def images(self) -> list[Path]:
        """The left hemisphere's file stands for both."""
        images = [path for path in self.files if stem(path).endswith(("statmap", "dseg"))]
        return [path for path in images if entities(path).get("hemi", "L") == "L"]

    @cached_property
    def maps(self) -> dict[str, Path]:
        """A searchlight's maps, by the column of the scores that each is."""
        sidecars = {path: read_sidecar(path) for path in self.images}
        return {MAP_STATISTICS[own["Statistic"]] + own["Measure"]: path for path, own in sidecars.items()}

    @property
    def columns(self) -> list[str]:
        return list(self.maps or self.scores)

    @property
    def measures(self) -> list[str]:
        return measures_among(self.columns, self.settings)

    @cached_property
    def places(self) -> Places:
        if not self.key.atlas:
            if not self.images:
                raise InputError(f"{self.files[0].parent}: the maps of {self.key.title} are missing; run it again")
            return Searchlights(open_grid(self.images[0]))
        return Parcels(self.scores["name"].to_dict())

    def drawn_places(self) -> Places:
        """With the image of its atlas, where there is one to be found. A study's group has its participants'."""
        if not isinstance(self.places, Parcels):
            return self.places
        if atlas := self.atlas():
            grid = open_grid(atlas.images[0])
            return replace(self.places, drawing=(grid, grid.read()[:, 0]))
        members = self.drawn_members()
        if not members:
            return self.places
        return members[0].drawn_places().of_group(self.scores, (member.drawn_places() for member in members[1:]))

    def drawn_members(self) -> list["Stored"]:
        """Of a study's group, the participants whose regions it is drawn on: the first alone in native spaces."""
        sources = self.metadata["Sources"][: len(self.metadata.get("Participants", ()))]
        tables = [self.files[0].parent.parent / source.removeprefix("bids::") for source in sources]
        members = [Stored([table]) for table in tables if table.is_file() and beside(table, ".json").is_file()]
        return members[:1] if self.key.is_native else members

    def atlas(self) -> "Stored | None":
        """The atlas as it was analysed."""
        wanted = self.key._replace(kind="atlas", model="")
        for one in grouped(self.files[0].parent.glob("*dseg.*")):
            if one.key == wanted and self.subject == one.subject and same_regions(one.metadata, self.metadata):
                return one
        return None

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Indexed by region, or for a searchlight by grid element."""
        if whole := self.file("_scores.h5"):
            return hdf5.load_scores(whole)
        if not self.key.atlas:
            grid = self.places.grid
            columns = {column: open_grid(path, like=grid).read()[:, 0] for column, path in self.maps.items()}
            return pd.DataFrame(columns, dtype=np.float64).dropna(how="all").rename_axis("region")
        if self.table is None:
            raise InputError(f"{self.files[0].parent}: the table of {self.key.title} is missing; run it again")
        table = read_results(self.table)
        n_written = read_sidecar(self.table).get("RowCount", len(table))
        if "index" not in table or len(table) != n_written or not self.table.read_bytes().endswith(b"\n"):
            raise InputError(f"{self.table}: it is cut short, or has been edited; run its analysis again")
        return table.set_index("index").rename_axis("region")

    def narrowed_to(self, columns: Container[str]) -> "Stored":
        """Without the maps of other columns."""
        unread = {path for column, path in self.maps.items() if column not in columns}
        return Stored([path for path in self.files if path not in unread])

    def read_table(self, ending: str) -> pd.DataFrame | None:
        """Another of its tables, if it has that."""
        path = self.file(ending)
        return read_results(path).rename(columns={"index": "region"}) if path else None

    def result(self) -> Result:
        """Its scores, with its draws and influence still on disk."""
        result = Result(self.scores, self.settings, list(self.metadata["Warnings"]))
        if path := self.influence:
            with hdf5.opened(path, "Influence") as file:
                # Maps do not show the regions that have no scores.
                result.scores = self.scores.reindex(pd.Index(hdf5.get(file, "regions"), name="region"))
                result.influence = {name: hdf5.OnDisk(own, "Influence") for name, own in file["influence"].items()}
        if self.null:
            with hdf5.opened(self.null, "Null") as file:
                regions = pd.Index(hdf5.get(file, "regions"), name="region")
                # Maps lack the precision that ties with the draws need.
                observed = {column: values[:] for column, values in file["observed"].items()}
                result.stimuli = hdf5.get(file, "stimuli")
                result.null = {column: hdf5.OnDisk(file["draws"][column], "Null") for column in observed}
            result.scores = self.scores.reindex(regions).assign(**observed)
        return result


def read_sidecar(path: Path) -> dict[str, Any]:
    metadata = read_json(beside(path, ".json"))
    if metadata.get("FormatVersion", 0) > hdf5.FORMAT_VERSION:
        raise InputError(f"{path}: its format version is {metadata['FormatVersion']}, which needs a newer nipype_rsa")
    return metadata


def collect(folder: Path) -> list[Stored]:
    """The analyses and runs under a participant's folder or the group's. Scores of single runs are left out."""
    return grouped(files_under(folder))


def plainly_named(folder: Path) -> list[Path]:
    """Our files in a folder that are not a study's, with their sidecars: those of a node or of a saved result."""
    paths = [path for path in (entries_of(folder) if folder.is_dir() else ()) if "task" not in entities(path)]
    ours = [path for path in paths if stem(path).split("_")[-1] in _SUFFIXES and beside(path, ".json").is_file()]
    return [path for path in ours if "FormatVersion" in read_sidecar(path)]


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
    ordered = in_given_order(one for one in stored if one.key.kind in SCORED)
    return sorted(ordered, key=lambda one: (SCORED.index(one.key.kind), not one.key.atlas, one.key.atlas))


def listed_after(name: str, names: Sequence[str]) -> dict[str, list[str]]:
    """For the sidecar of one of a call's feature sets. Adding a set at the end changes no other's."""
    return {"ListedAfter": earlier} if (earlier := list(names[: names.index(name)])) else {}


def in_given_order(stored: Iterable[Stored]) -> list[Stored]:
    """Feature sets of one call in the order that it gave, and calls by the name of their first."""

    def place(one: Stored) -> tuple[list[str | int], int]:
        names = [*one.metadata.get("ListedAfter", ()), one.key.model]
        return natural_order(names[0]), len(names)

    return sorted(stored, key=place)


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
