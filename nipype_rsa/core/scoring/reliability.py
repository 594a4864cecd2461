"""How well a region's patterns predict themselves when stimuli repeat."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nipype_rsa.core.design.rows import Rows, StimulusRows
from nipype_rsa.core.labels import N_STIMULUS_GROUPS, id_hashes
from nipype_rsa.core.numeric.scaling import standardize
from nipype_rsa.core.numeric.workers import Workers
from nipype_rsa.core.regions.chunks import load_chunk
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.core.scoring.halves import Halves
from nipype_rsa.core.scoring.influence import GroupSums
from nipype_rsa.core.scoring.matching import N_TRIAL_VALUES, Compared, Prediction, match
from nipype_rsa.core.scoring.scales import Scale, max_entries

_N_PARTS = 5


def split_half_reliability(
    patterns: Any, rows: Rows, regions: Regions, workers: Workers, score_on: str
) -> tuple[np.ndarray, np.ndarray] | None:
    """Each region's ``pattern_correlation`` between two halves of each stimulus's runs, about each half's mean.

    Also returns the (n_regions, n_groups) influence of the groups of stimuli. None if fewer than four stimuli are in
    two runs.
    """
    assert rows.trials.stimuli
    if (halves := Halves.of(rows.trials.stimuli, rows.trials.runs.codes)) is None:
        return None
    stimuli, repeated = rows.trials.stimuli.codes, halves.stimuli
    averaged = isinstance(rows, StimulusRows)
    groups = rows.groups[repeated if averaged else halves.first_trials]
    stimulus_of_row = np.arange(len(rows)) if averaged else stimuli
    # A scale that had seen the halves would pull their correlation down. So, as for the scores, it is of other rows.
    parts = _parts(groups, rows.trials.stimuli.names[repeated]) if score_on in ("standardized", "whitened") else []
    splits = [(np.flatnonzero(~np.isin(stimulus_of_row, repeated[part])), part) for part in parts]
    reliability = np.full(len(regions), np.nan)
    influence = np.full((len(regions), N_STIMULUS_GROUPS), np.nan, np.float32)

    def measure(positions: np.ndarray) -> None:
        chunk = load_chunk(patterns, regions, positions, [halves.trials])
        if not len(chunk.regions):
            return
        values = rows.normalized(chunk.values)
        sides = halves.means(values)
        sides -= sides.mean(axis=2, keepdims=True)
        if splits and averaged:
            values = rows.from_trials(chunk.values)
        sums, (totals, counts) = GroupSums(len(chunk.regions)), np.zeros((2, len(chunk.regions)))
        for part, compared in _on_scale(sides, values, splits, chunk.regions, score_on):
            by_trial = np.empty((len(chunk.regions), len(part), N_TRIAL_VALUES))
            matches = match(compared, ranked=False, by_trial=by_trial)
            sums.add(by_trial, groups[part])
            totals += matches.totals[:, 0]
            counts += matches.n_trials[:, 0]
        reliability[chunk.positions] = totals / np.where(counts > 0, counts, np.nan)
        influence[chunk.positions] = sums.influence()["pattern_correlation"]

    most = max_entries(score_on, len(stimuli), 2**20)
    workers.run(measure, regions.chunks(1 + 2**21 // len(stimuli), most), "Reliability")
    return reliability, influence


def _on_scale(
    sides: np.ndarray, values: np.ndarray, splits: list[tuple[np.ndarray, np.ndarray]], regions: Regions, score_on: str
) -> Iterator[tuple[np.ndarray, Compared]]:
    """Some of the stimuli at a time, with their (2, n_voxels, n_stimuli) halves as they are scored.

    Each split is the rows of ``values`` that scale some stimuli, and those stimuli.
    """

    def compared(scale: Scale, halves: np.ndarray) -> Compared:
        return scale.compared(Prediction(halves[0], regions.columns, np.empty(0)), halves[1])

    for train, part in splits:
        scaling = standardize(values, train)[1]
        sides[:, :, part] *= scaling.inverse[:, None]
        if score_on == "whitened":
            yield part, compared(Scale.of(score_on, regions, values, train, scaling), sides.take(part, axis=2))
    if score_on != "whitened":
        yield np.arange(sides.shape[2]), compared(Scale.unchanged(regions, len(values)), sides)


def _parts(groups: np.ndarray, names: np.ndarray) -> list[np.ndarray]:
    """Equal parts of the stimuli, which keep groups together where they can, whatever the order or type of the IDs."""
    return np.array_split(np.lexsort((id_hashes(names), groups)), min(_N_PARTS, len(names)))
