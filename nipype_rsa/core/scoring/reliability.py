"""How well a region's patterns predict themselves when stimuli repeat."""

from typing import Any

import numpy as np

from nipype_rsa.core.design.rows import Rows
from nipype_rsa.core.labels import as_labels, group_means
from nipype_rsa.core.numeric.scaling import Scaling
from nipype_rsa.core.numeric.workers import Workers
from nipype_rsa.core.regions.chunks import load_chunk
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.core.scoring.matching import Prediction, match

_MIN_REPEATED = 4


def split_half_reliability(patterns: Any, rows: Rows, regions: Regions, workers: Workers) -> np.ndarray | None:
    """Each region's ``pattern_correlation`` between two halves of each stimulus's runs, about each half's mean.

    None if fewer than four stimuli are in two runs.
    """
    assert rows.trials.stimuli
    stimuli, runs, n_runs = rows.trials.stimuli.codes, rows.trials.runs.codes, rows.trials.runs.n_distinct
    showings = as_labels(stimuli * n_runs + runs, len(runs), "showings")
    of_stimulus = showings.names // n_runs
    turn = (np.arange(showings.n_distinct) - np.searchsorted(of_stimulus, of_stimulus))[showings.codes]
    trials = np.flatnonzero(np.bincount(of_stimulus)[stimuli] > 1)
    if len(np.unique(stimuli[trials])) < _MIN_REPEATED:
        return None
    halves = as_labels(2 * stimuli[trials] + turn[trials] % 2, len(trials), "halves")
    reliability = np.full(len(regions), np.nan)

    def measure(positions: np.ndarray) -> None:
        chunk = load_chunk(patterns, regions, positions, [trials])
        if len(chunk.regions):
            means = group_means(rows.normalized(chunk.values).take(trials, axis=1), halves)
            first, second = _centred(means[:, ::2]), _centred(means[:, 1::2])
            unit = Scaling(np.zeros(len(first)), np.ones(len(first)), np.ones(len(first)))
            prediction = Prediction(first, chunk.regions.columns, np.empty(0))
            matches = match(prediction, second, unit, chunk.regions, raw=False, ranked=False)
            reliability[chunk.positions] = matches.means()[:, 0]

    workers.run(measure, regions.chunks(1 + 2**21 // len(runs), 2**20), "Reliability")
    return reliability


def _centred(half: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(half - half.mean(axis=1, keepdims=True))
