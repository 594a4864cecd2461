"""Choosing the draws from the trial order and the features, never from the patterns."""

from collections.abc import Sequence

import numpy as np

from nipype_rsa.core.design.schedule import MOST_CLUSTERED, Schedule, part_codes
from nipype_rsa.core.inference.relabelling import Exchange
from nipype_rsa.core.inference.ties import CLEARLY_TIED, TIED, Similarity, measure_ties, weakest_links
from nipype_rsa.core.labels import Labels, in_order_seen

_ENOUGH_ROTATIONS = np.log(1e4) - 1e-9
# Sets of fewer stimuli than this have too few relabellings of their own.
_SHORT = 4


def choose_exchange(
    asked: str, similarities: Sequence[Similarity], schedule: Schedule, strata: np.ndarray | None = None
) -> Exchange:
    """The draws of a named scheme, or for ``"auto"`` those that keep what the design keeps together.

    Under ``"auto"``, stimuli of different ``strata`` are not exchanged, unless that would cut up one order.
    """
    no_strata = np.zeros(schedule.n_stimuli, np.int64)
    if asked in ("circular", "stretches"):
        return Exchange(asked, schedule.sequences)
    if asked != "auto":
        return Exchange(asked, _split_by(schedule.run_sets if asked == "within" else no_strata))
    strata = no_strata if strata is None else strata
    if schedule.has_one_order and not schedule.blocks:
        return _along_order(schedule.sequences, similarities)
    families = part_codes(schedule.sequences)
    if blocks := schedule.blocks:
        # Whether each block is always shown in the order in which it is listed.
        (first, second), places = schedule.neighbours, np.argsort(np.concatenate(blocks))
        inside = part_codes(blocks)[first] == part_codes(blocks)[second]
        ordered = bool((places[second] - places[first] == 1)[inside].mean() > 0.9)
        kinds = [f"{families[block[0]]} {int(np.median(strata[block]))}" for block in blocks]
        return Exchange("blocks", blocks, in_order_seen(kinds).codes, ordered)
    ties = measure_ties(similarities, schedule)
    if schedule.families_share_stimuli or len(np.unique(families[~schedule.is_filler])) == 1:
        families = _by_runs(schedule, ties.run)
    strata = families * (strata.max() + 1) + strata
    if schedule.n_stimuli <= MOST_CLUSTERED and (abs(ties.order) > TIED or schedule.neighbours_recur):
        if ties.order > CLEARLY_TIED:
            # One total cannot stand for a strong tie, so stimuli also stay among those that they were shown with.
            strata = strata * schedule.n_stimuli + part_codes(schedule.clusters)
        matrices = np.array([left @ right.T for left, right in similarities], np.float32)
        return Exchange("matched", _split_by(strata), kept=(matrices, schedule.closeness))
    parts = _split_by(strata)
    return Exchange("within" if len(parts) > 1 else "free", parts)


def _by_runs(schedule: Schedule, tie: float) -> np.ndarray:
    """Strata for stimuli whose runs overlap: none, unless the features are tied to the runs."""
    if abs(tie) > TIED and schedule.run_sets.max() < schedule.n_stimuli / _SHORT:
        return schedule.run_sets
    # Where repeats are scattered, few stimuli share all their runs.
    first_runs = schedule.runs[np.unique(schedule.stimuli, return_index=True)[1]]
    return first_runs * (tie > TIED)


def _split_by(strata: np.ndarray) -> list[np.ndarray]:
    return Labels(*np.unique(strata, return_inverse=True)).rows()


def _along_order(sequences: list[np.ndarray], similarities: Sequence[Similarity]) -> Exchange:
    sizes = np.array([len(sequence) for sequence in sequences])
    if len(sizes) > 1 and np.median(sizes.repeat(sizes)) < _SHORT:
        # Rotating runs this short would leave most of their stimuli near their own features.
        return Exchange("blocks", sequences, np.zeros_like(sizes), ordered=True)
    scheme = "circular" if np.log(sizes).sum() >= _ENOUGH_ROTATIONS else "stretches"
    return Exchange(scheme, sequences, cuts=weakest_links(sequences, similarities))
