"""Which run each stretch of GLMsingle's betas is of. A wrong order would pass for a null result."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, maximum_bipartite_matching

from nipype_rsa.core.errors import InputError, blame, first_few
from nipype_rsa.io.bids.chronology import acquisition_order
from nipype_rsa.io.bids.discovery import RunFiles
from nipype_rsa.io.files import reading
from nipype_rsa.io.folders import is_there
from nipype_rsa.io.names import run_identity
from nipype_rsa.io.patterns.glmsingle_design import GivenDesign, GivenRun, read_design
from nipype_rsa.io.runs.events import Events

RUN_LIST = "runs.txt"
# Design matrices are often made from planned onsets, and events files from logged ones.
_LOGGING_SECONDS = 0.25


def glmsingle_order(
    betas: Path, runs: Mapping[RunFiles, Events], modelled: Sequence[np.ndarray], bids_dir: Path
) -> list[int]:
    """The places of these runs, in the order that GLMsingle had them. ``modelled`` are each run's rows with a map."""
    files, listing = list(runs), betas.with_name(RUN_LIST)
    way_out = f"List the runs in the order that GLMsingle had them, one on each line, in {listing}"
    listed = _listed_order(listing, files) if is_there(listing) else None
    if (design := read_design(betas.parent)) is None:
        with blame(betas):
            return listed or _presumed_order(files, bids_dir, None, "it has no DESIGNINFO beside it", way_out)
    evidence = _Evidence(design, list(runs.values()), modelled)
    if listed:
        if not evidence.allows(listed):
            raise InputError(f"{listing}: this order of runs does not fit the trials in {design.path.name}")
        return listed
    if evidence.contradicts_stimuli:
        raise InputError(
            f"{design.path}: in no order of the runs do its conditions repeat where the events' stimuli do. "
            f"Check that it was made from these events. If its conditions are not the stimuli: {way_out}"
        )
    if (order := evidence.only_order()) and evidence.allows(order):
        return order
    with blame(design.path):
        return _presumed_order(files, bids_dir, evidence, "it singles out no order of the runs", way_out)


def _presumed_order(
    runs: Sequence[RunFiles], bids_dir: Path, evidence: "_Evidence | None", doubt: str, way_out: str
) -> list[int]:
    """The order of acquisition, unless GLMsingle may as well have had the runs in that of their names."""
    acquired, by_name = acquisition_order(runs, bids_dir), list(range(len(runs)))
    labels = first_few(run.label for run in runs)
    if acquired is None or (evidence and not evidence.allows(acquired)):
        raise InputError(
            f"{doubt}, and neither numbers nor acquisition times give one order that fits ({labels}). {way_out}"
        )
    if acquired != by_name and (evidence is None or evidence.allows(by_name)):
        raise InputError(
            f"{doubt}, so the betas may be in the order of the runs' names ({labels}) or in that of their "
            f"acquisition ({first_few(runs[place].label for place in acquired)}). {way_out}"
        )
    return acquired


def _listed_order(path: Path, runs: Sequence[RunFiles]) -> list[int]:
    """A line is a run's file name, or enough of it to tell it from the others."""
    identities, order = [run_identity(run.images[0]).items() for run in runs], []
    with reading(path):
        for line in filter(None, map(str.strip, path.read_text(encoding="utf-8-sig").splitlines())):
            named = run_identity(line).items()
            places = [place for place, identity in enumerate(identities) if named <= identity]
            if len(places) != 1:
                labels = first_few((run.label for run in runs), 12)
                raise InputError(f"{line!r} matches {len(places)} of the runs, which are {labels}")
            order += places
        if sorted(order) != list(range(len(runs))):
            raise InputError(f"it must name each of the {len(runs)} runs once")
    return order


class _Evidence:
    """Which of our runs each of GLMsingle's could be, by the number of its trials, their onsets and their repeats."""

    def __init__(self, design: GivenDesign, runs: Sequence[Events], modelled: Sequence[np.ndarray]) -> None:
        given_sizes, sizes = [len(run.conditions) for run in design.runs], [int(rows.sum()) for rows in modelled]
        if sorted(given_sizes) != sorted(sizes):
            raise InputError(
                f"{design.path}: its runs have {first_few(given_sizes, 20)} trials, but the events files have "
                f"{first_few(sizes, 20)}. Choose the same runs with --bids-filter-file, and the same rows with --select"
            )
        onsets = [events.onsets[rows] for events, rows in zip(runs, modelled, strict=True)]
        self._fits = np.array([[_same_onsets(given, own, design.t_r) for own in onsets] for given in design.runs])
        if _matching(self._fits) is None:
            raise InputError(
                f"{design.path}: in no order of the runs are its trials at the onsets of the events files. "
                "Check that it was made from these runs, and say which rows were modelled with --select"
            )
        self._conditions = [run.conditions for run in design.runs]
        self._labels: list[np.ndarray] | None = None
        # Conditions are numbers. They tell only through their repeats, and only if they stand for a column of ours.
        stimuli = [events.named[rows] for events, rows in zip(runs, modelled, strict=True)]
        kinds = [events.kinds()[rows] for events, rows in zip(runs, modelled, strict=True)]
        for labels in (stimuli, kinds):
            if self._labels is None and _repeat_counts(labels) == _repeat_counts(self._conditions):
                self._use_repeats(labels)
        self.contradicts_stimuli = self._labels is None and _repeat_counts(stimuli) == _repeat_counts(self._conditions)

    def _use_repeats(self, labels: list[np.ndarray]) -> None:
        ours, theirs = _repeat_places(labels), _repeat_places(self._conditions)
        fits = self._fits & np.array([[given == own for own in ours] for given in theirs])
        if _matching(fits) is not None:
            self._fits, self._labels = fits, labels

    def allows(self, order: Sequence[int]) -> bool:
        if not self._fits[np.arange(len(order)), order].all():
            return False
        if self._labels is None:
            return True
        labels, conditions = np.concatenate([self._labels[run] for run in order]), np.concatenate(self._conditions)
        return np.array_equal(pd.factorize(labels)[0], pd.factorize(conditions)[0])

    def only_order(self) -> list[int] | None:
        """A matching is the only one if no cycle of runs could each take the next one's place."""
        order = _matching(self._fits)
        assert order is not None
        n_components, _ = connected_components(csr_array(self._fits[:, order]), connection="strong")
        return order if n_components == len(order) else None


def _same_onsets(given: GivenRun, onsets: np.ndarray, t_r: float) -> bool:
    """Up to rounding to volumes, and a shift such as that of dropped volumes."""
    if len(given.conditions) != len(onsets):
        return False
    return given.onsets is None or bool(np.ptp(given.onsets - onsets) <= t_r + _LOGGING_SECONDS)


def _matching(fits: np.ndarray) -> list[int] | None:
    """A column for each row, each used once."""
    columns = maximum_bipartite_matching(csr_array(fits), perm_type="column")
    return columns.tolist() if (columns >= 0).all() else None


def _repeat_counts(runs: Sequence[np.ndarray]) -> list[int]:
    return sorted(Counter(np.concatenate(runs).tolist()).values())


def _repeat_places(runs: Sequence[np.ndarray]) -> list[tuple[int, ...]]:
    """For each trial, a hash of its label's places within all runs. Neither names nor the order of runs change it."""
    places = defaultdict(list)
    for labels in runs:
        for place, label in enumerate(labels):
            places[label].append(place)
    hashes = {label: hash(tuple(sorted(own))) for label, own in places.items()}
    return [tuple(hashes[label] for label in labels) for labels in runs]
