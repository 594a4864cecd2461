"""Which map of a participant's images each row of its trial tables is. A wrong pairing would pass for a null result."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError, count, first_few, repeated
from nipype_rsa.io.names import check_same_run, natural_order, run_identity, stem
from nipype_rsa.io.sources import InMemory, Source, name_of
from nipype_rsa.io.tables.text_tables import find_column

_IMAGE_ENDING = re.compile(r"\.(nii|img|hdr|mgz|gii)(\.gz)?$")
_NUMBERED_BY_SPM_OR_FSL = re.compile(r"(beta|con|spmT|pe|cope|tstat|zstat)_?\d+\.")
#: A column of the trials that gives each one's place among all maps, where an importer has worked that out.
MAP_NUMBER = "nipype_rsa_map"
_NAME_THEM = "name each row's image in a column image of the trial table"


def pair_maps(
    sources: Sequence[Sequence[Source]], sizes: Mapping[Source, int], listings: Sequence[Source], rows: pd.DataFrame
) -> np.ndarray:
    """Each row's place among the maps of all the images, taken in turn.

    ``sources`` are the images as they were listed, ``sizes`` their numbers of maps, and ``rows`` what
    `read_trial_tables` gives for the ``listings``.
    """
    if MAP_NUMBER in rows:
        return rows[MAP_NUMBER].to_numpy(dtype=np.int64)
    # Only their names matter here.
    groups = [[Path(str(source)) for source in group] for group in sources]
    n_maps = {Path(str(source)): size for source, size in sizes.items()}
    tables = list(map(str, listings))
    images = [image for group in groups for image in group]
    if twice := repeated(images):
        raise InputError(f"{twice[0]}: it is in patterns twice")
    owners = [image for image in images for _ in range(n_maps[image])]
    by_table = groups if len(groups) == len(tables) else [images] * len(tables)
    if column := _naming_column(rows, images):
        order = _by_name(owners, by_table, tables, rows[column])
    else:
        if len(groups) == len(tables) > 1:
            _check_counts(groups, n_maps, tables, rows)
        if len(owners) != len(rows):
            raise InputError(
                f"{images[0]}: {'it has' if len(images) == 1 else 'the patterns have'} {len(owners)} maps, "
                f"but there are {len(rows)} trials in {first_few(map(name_of, tables), 2)}. "
                f"If some maps are not trials, give each a row with n/a as its stimulus, or {_NAME_THEM}"
            )
        if len(groups) != len(tables) or len(owners) == len(images):
            _check_numbering(images)
        if len(tables) == 1:
            _check_whole_runs([n_maps[image] for image in images], tables[0], rows["run"])
            _check_same_index(sources[0][0], listings[0])
        order = np.arange(len(rows))
    _check_runs([owners[place] for place in order], tables, rows)
    return order


def _naming_column(rows: pd.DataFrame, images: Sequence[Path]) -> str | None:
    """In an events file, a column named image is more often the picture that was shown."""
    column, names = find_column(rows.columns, "image"), {*map(stem, images)}
    return column if column and any(name in names or _IMAGE_ENDING.search(name) for name in rows[column]) else None


def _by_name(
    owners: Sequence[Path], by_table: Sequence[Sequence[Path]], tables: Sequence[str], names: pd.Series
) -> np.ndarray:
    """Rows that name one image take its maps in turn."""
    unused = defaultdict(list)
    for place, image in reversed(list(enumerate(owners))):
        unused[image].append(place)
    known, order = [_by_ending(images) for images in by_table], []
    for (table, line), name in names.items():
        found = known[table].get((*Path(name).parts[:-1], _IMAGE_ENDING.sub("", Path(name).name)), [])
        if len(found) != 1:
            raise InputError(f"{tables[table]}: line {line} names {name!r}, which matches {len(found)} of the patterns")
        if not unused[found[0]]:
            raise InputError(f"{tables[table]}: line {line} names {name!r}, whose maps earlier rows have taken")
        order.append(unused[found[0]].pop())
    for image in {owners[place] for place in order}:
        if unused[image]:
            raise InputError(f"{image}: it has {count(len(unused[image]), 'more map')} than rows that name it")
    return np.array(order)


def _by_ending(images: Sequence[Path]) -> dict[tuple[str, ...], list[Path]]:
    """An image is known by its name without the extension, after any number of its folders."""
    known = defaultdict(list)
    for image in images:
        parts = *image.parts[:-1], _IMAGE_ENDING.sub("", image.name)
        for first in range(len(parts)):
            known[parts[first:]].append(image)
    return known


def _check_counts(
    groups: Sequence[Sequence[Path]], n_maps: Mapping[Path, int], tables: Sequence[str], rows: pd.DataFrame
) -> None:
    sizes = np.bincount(rows.index.get_level_values(0), minlength=len(tables))
    for images, table, n_rows in zip(groups, tables, sizes, strict=True):
        check_same_run(images[0], table)
        if (found := sum(n_maps[image] for image in images)) != n_rows:
            raise InputError(f"{table}: it has {count(n_rows, 'row')}, but its run has {found} maps, from {images[0]}")


def _check_whole_runs(sizes: Sequence[int], table: str, runs: pd.Series) -> None:
    """Images that have the sizes of the runs are the runs, so a table that jumps between runs was sorted otherwise."""
    if len(sizes) > 1 and sorted(sizes) == sorted(runs.value_counts()):
        for own in np.split(runs.to_numpy(), np.cumsum(sizes)[:-1]):
            if np.count_nonzero(own[1:] != own[:-1]) >= len(set(own)) > 1:
                raise InputError(
                    f"{table}: the patterns are listed by run, but its rows jump between runs ({first_few(own)}). "
                    "Give the rows in the order of the maps"
                )


def _check_same_index(patterns: Source, trials: Source) -> None:
    """Refuse two DataFrames that label the same rows in different orders."""
    if not (isinstance(patterns, InMemory) and isinstance(trials, InMemory)):
        return
    if isinstance(patterns.value, pd.DataFrame) and len(index := patterns.value.index) == len(trials.value):
        stimulus = find_column(map(str, trials.value.columns), index.name or "stimulus")
        for labels in (trials.value.index, trials.value.get(stimulus, ())):
            if list(labels) != list(index) and Counter(labels) == Counter(index):
                raise InputError(
                    f"{patterns}: its index is in another order than {trials}. Put both in the order shown, or give "
                    "patterns.to_numpy() if row i is already trial i"
                )


def _check_numbering(images: Sequence[Path]) -> None:
    """Refuse the orders that a glob gives: sorted as text, or for the numbered maps of one model, not sorted."""
    sorted_as_text = sorted(images, key=str) == list(images)
    for first, second in pairwise(images):
        differ_in_numbers = re.sub(r"\d+", "", str(first)) == re.sub(r"\d+", "", str(second))
        step_back = differ_in_numbers and natural_order(str(first)) > natural_order(str(second))
        of_one_model = first.parent == second.parent and _NUMBERED_BY_SPM_OR_FSL.match(first.name)
        if step_back and (sorted_as_text or of_one_model):
            raise InputError(
                f"{second}: it comes after {first} in patterns, so the images may not be in the order of the trials. "
                f"Sort them by number, or {_NAME_THEM}"
            )


def _check_runs(images: Sequence[Path], tables: Sequence[str], rows: pd.DataFrame) -> None:
    """``images`` has each row's. The run in its name must be that of its table's name, and that of its row."""
    for image, table in dict.fromkeys(zip(images, rows.index.get_level_values(0), strict=True)):
        check_same_run(image, tables[table])
    pairs = dict.fromkeys((image, run) for image, run in zip(images, rows["run"], strict=True) if run.isdigit())
    numbers = {(image, run): (run_identity(image).get("run"), str(int(run))) for image, run in pairs}
    # Runs that are numbered in another way, as from 0, say nothing.
    if len(tables) == 1 and {named for named, _ in numbers.values()} == {listed for _, listed in numbers.values()}:
        for (image, run), (named, listed) in numbers.items():
            if named != listed:
                raise InputError(f"{tables[0]}: its run {run} is paired with {image.name}")
