"""One analysis across participants, with their regions lined up."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError, blame, first_few, repeated
from nipype_rsa.core.group import Draws, draws_cover_stimuli
from nipype_rsa.io import hdf5
from nipype_rsa.io.collection import Stored, read_sidecar

NATIVE_SPACES = ("T1w", "T2w", "anat", "individual", "fsnative")
# The first change no score. The others follow from each participant's own trials, and are not choices.
_KEEPING = ("return_predictions", "return_rdm_vectors", "max_retained_mb")
_OWN_SETTINGS = (
    "draws_id",
    "permutation_scheme",
    "folds",
    "n_folds",
    "n_trials",
    "n_features",
    "gap_volumes",
    "stimuli_repeat",
)
# What may differ between two feature sets that are compared.
_OF_THE_SET = ("features", "similarity", "similarity_k", "feature_standardize")


def differences_in_method(first: Stored, second: Stored) -> list[str]:
    """The settings that keep two feature sets from being compared."""
    return [name for name in _different_settings(first, second) if name not in _OF_THE_SET]


def check_alike(members: Sequence[Stored]) -> None:
    """Refuse a participant who is there twice, analyses that differ, and maps that do not line up."""
    first = members[0]
    with blame(first.key.title):
        if twice := repeated(one.owner for one in members):
            raise InputError(f"these participants are given twice: {first_few(twice)}")
        if not first.key.atlas and first.key.space.split(":")[0] in NATIVE_SPACES:
            raise InputError(f"its maps are in each participant's own space, {first.key.space}; use a template space")
        for other in members[1:]:
            if other.key != first.key:
                raise InputError(
                    f"the files of {other.owner} are of another analysis: {', '.join(filter(None, other.key))}"
                )
            differences = [
                f"{name} is " + " but ".join(f"{one.settings.get(name)} for {one.owner}" for one in (first, other))
                for name in _different_settings(first, other)
            ]
            if differences:
                raise InputError(f"participants were analysed with different settings: {'; '.join(differences)}")
            if not first.key.atlas and not first.grid.matches(other.grid):
                raise InputError(
                    f"the maps of {first.owner} are on {first.grid.describe()}, "
                    f"and those of {other.owner} on {other.grid.describe()}"
                )


def check_paired(members: Sequence[Stored], baseline: Sequence[Stored]) -> None:
    """Refuse two feature sets that cannot be compared participant by participant."""
    check_alike(baseline)
    first, other = members[0], baseline[0]
    if list(map(_identity, members)) != list(map(_identity, baseline)):
        raise InputError("baseline must have the same participants, in the same order")
    if first.key.kind != "feature" or not first.key.same_but_for_model(other.key):
        raise InputError("only feature RSA of the same regions can be compared")
    if differing := differences_in_method(first, other):
        raise InputError(f"the feature sets cannot be compared, as they differ in {', '.join(differing)}")


def rdms_fit(rdm_file: Path, member: Stored) -> bool:
    """Whether these are the RDMs that an analysis compared, so that they give its noise ceilings."""
    rdms, compared = read_sidecar(rdm_file), member.metadata
    settings = {name: value for name, value in rdms["Settings"].items() if name != "random_seed"}
    return settings.items() <= compared["Settings"].items() and _runs_behind(rdms) == _runs_behind(compared)


def has_ceilings(member: Stored) -> bool:
    return member.key.kind == "standard" and bool(member.key.atlas) and member.settings["rsa_method"] != "regression"


def differing_sources(members: Sequence[Stored]) -> list[str]:
    """Of nodes' own files, whose settings do not say which features and atlas were used."""
    sources = [set(one.metadata["Sources"]) for one in members if not one.key.task] or [set()]
    return sorted(set.union(*sources) - set.intersection(*sources))


def _runs_behind(metadata: dict[str, Any]) -> list[str]:
    return [source for source in metadata["Sources"] if source.startswith("bids:")]


def _identity(member: Stored) -> str | None:
    return member.subject or member.metadata.get("Patterns")


def _different_settings(first: Stored, second: Stored) -> list[str]:
    names = sorted({*first.settings, *second.settings} - {*_KEEPING, *_OWN_SETTINGS})
    return [name for name in names if first.settings.get(name) != second.settings.get(name)]


class Cohort:
    """Regions are matched by name, as masks may be numbered differently; by index if names repeat, or in maps."""

    def __init__(self, members: Sequence[Stored]) -> None:
        self.members = members
        tables = [member.scores for member in members]
        by_name = all("name" in table and table["name"].is_unique for table in tables)
        keys = [pd.Index(table["name"] if by_name else table.index) for table in tables]
        regions = pd.concat([table.filter(["name"]).assign(key=key) for table, key in zip(tables, keys, strict=True)])
        regions = regions.drop_duplicates("key").sort_index(kind="stable")
        self.regions = regions.drop(columns="key").rename_axis("index")
        #: For each member, the row of its scores that each region is, or -1.
        self.rows = [key.get_indexer(regions["key"]) for key in keys]

    def scores(self, column: str) -> np.ndarray:
        """(n_regions, n_members)."""
        tables = [member.scores.reindex(columns=[column]) for member in self.members]
        return np.column_stack([_at(table[column], rows) for table, rows in zip(tables, self.rows, strict=True)])

    def differences(self, column: str) -> np.ndarray:
        """The scores of the first half of the members, minus those of the second."""
        return np.subtract(*np.split(self.scores(column), 2, axis=1))

    @property
    def has_draws(self) -> bool:
        return all(member.null for member in self.members)

    def draws_cover_stimuli(self) -> bool:
        with self._null_files() as files:
            stimuli = [hdf5.get(file, "stimuli") for file in files]
        return draws_cover_stimuli(stimuli, [member.settings["draws_id"] for member in self.members])

    @contextmanager
    def tested(self, column: str) -> Iterator[tuple[np.ndarray, list[Draws]]]:
        """A column's scores and its draws, which stay on disk. There are none unless every member has them."""
        with self._null_files() as files:
            if not files or any(column not in file["draws"] for file in files):
                yield self.scores(column), []
                return
            rows = [self.rows_among(number, hdf5.get(file, "regions")) for number, file in enumerate(files)]
            # Maps lack the precision that ties with the draws need.
            scores = np.column_stack(
                [_at(file["observed"][column], own) for file, own in zip(files, rows, strict=True)]
            )
            yield scores, [Draws(file["draws"][column], own) for file, own in zip(files, rows, strict=True)]

    def rows_among(self, member: int, ids: np.ndarray) -> np.ndarray:
        """Where each region is among one member's region IDs, or -1."""
        return np.append(pd.Index(ids).get_indexer(self.members[member].scores.index), -1)[self.rows[member]]

    @contextmanager
    def _null_files(self) -> Iterator[list[Any]]:
        with ExitStack() as stack:
            paths = [member.null for member in self.members if member.null and self.has_draws]
            yield [stack.enter_context(hdf5.opened(path, "Null")) for path in paths]


def _at(values: Any, rows: np.ndarray) -> np.ndarray:
    """NaN where the row is -1."""
    return np.append(values, np.nan)[rows]
