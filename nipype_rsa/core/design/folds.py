"""Choosing a participant's folds. A held-out trial should share no run or stimulus with a training one."""

import hashlib
from dataclasses import replace
from itertools import combinations

import numpy as np

from nipype_rsa.core.design.rows import Rows, StimulusRows, Trials
from nipype_rsa.core.design.schedule import part_codes
from nipype_rsa.core.design.splitter import HeldOutGroups, HeldOutNeighbours, Splitter
from nipype_rsa.core.errors import InputError, count
from nipype_rsa.core.labels import Labels, as_labels
from nipype_rsa.core.options.steps import FoldOptions

MAX_RUN_FOLDS = 20
GROUPED_RUN_FOLDS = 10
MIN_STIMULI = 8
PAIRS_BELOW = 16
MIN_STIMULUS_FOLDS = 4


def choose_splitter(trials: Trials, options: FoldOptions, seed: int) -> Splitter:
    if options.cv == "stimulus":
        return _by_stimulus(trials, options, seed, "")
    if trials.runs.n_distinct == 1:
        if options.cv == "run":
            raise InputError("too few folds: --cv run needs at least two runs, and there is one. Use --cv stimulus")
        return _by_stimulus(trials, options, seed, ", as there is only one run")
    if options.cv == "run":
        return _by_run(trials, options, options.n_folds)
    return _automatic(trials, options, seed)


def by_stretch(dealt: Splitter, sequences: list[np.ndarray]) -> Splitter:
    """In place of stimulus folds that were dealt: stretches of these sequences, kept apart from their training sets."""
    rows, n_folds = dealt.rows, _n_stimulus_folds(dealt)
    if max(map(len, sequences)) <= 0.4 * len(rows):
        return by_block(dealt, sequences)
    blocks = as_labels(1 + np.argsort(np.concatenate(sequences)) * n_folds // len(rows), len(rows), "blocks")
    description = f"{n_folds} stimulus folds of {len(rows)} stimuli in stretches, as neighbours have similar features"
    schedule = rows.schedule
    placed = ~schedule.is_filler[schedule.stimuli]
    separation = HeldOutNeighbours(schedule.stimuli[placed], schedule.around(schedule.reach)[placed])
    apart = Splitter(rows, blocks, None, separation, "stimulus", description)
    return apart if apart.can_train else replace(apart, separation=None)


def by_block(dealt: Splitter, blocks: list[np.ndarray]) -> Splitter:
    """In place of stimulus folds that were dealt: folds of whole blocks, with two or more in each if they can be."""
    n_folds = min(_n_stimulus_folds(dealt), max(len(blocks) // 2, min(len(blocks), MIN_STIMULUS_FOLDS)))
    n = len(dealt.rows)
    description = f"{n_folds} stimulus folds of {n} stimuli in {len(blocks)} blocks, as those were shown together"
    folds = as_labels(1 + part_codes(blocks) * n_folds // len(blocks), n, "blocks")
    return Splitter(dealt.rows, folds, kind="stimulus", description=description)


def _n_stimulus_folds(dealt: Splitter) -> int:
    return MIN_STIMULUS_FOLDS if dealt.outer else dealt.blocks.n_distinct


def grouped_runs(runs: Labels, n_folds: int | None) -> Labels:
    """Each trial's block: its run, or a group of consecutive runs if there are many."""
    n_runs = runs.n_distinct
    n_folds = n_folds or (n_runs if n_runs <= MAX_RUN_FOLDS else GROUPED_RUN_FOLDS)
    if n_folds > n_runs:
        raise InputError(f"--n-folds is {n_folds}, but there are only {n_runs} runs")
    blocks = runs.values if n_folds == n_runs else 1 + runs.codes * n_folds // n_runs
    return as_labels(blocks, len(blocks), "runs")


def _automatic(trials: Trials, options: FoldOptions, seed: int) -> Splitter:
    """Runs with their stimuli, if that leaves enough to train and tune on."""
    assert trials.stimuli
    has_enough_runs = (options.n_folds or 0) <= trials.runs.n_distinct
    by_run = _by_run(trials, options, options.n_folds if has_enough_runs else None)
    if (dropped := _share_dropped(trials.stimuli, by_run.blocks)) > 0.5:
        why = f", as holding out a run's stimuli would drop {dropped:.0%} of the training trials"
        return _by_stimulus(trials, options, seed, why)
    needs_no_inner_splits = by_run.blocks.n_distinct == 2 or trials.stimuli.n_distinct < MIN_STIMULI
    if by_run.can_tune or (by_run.can_train and needs_no_inner_splits):
        return by_run if has_enough_runs else _by_run(trials, options, options.n_folds)
    why = f", as holding out a run's stimuli would leave too few trials to {'tune' if by_run.can_train else 'train'} on"
    return _by_stimulus(trials, options, seed, why)


def _by_run(trials: Trials, options: FoldOptions, n_folds: int | None) -> Splitter:
    assert trials.stimuli
    blocks, holds_out_stimuli = grouped_runs(trials.runs, n_folds), options.cv == "auto"
    description = f"{blocks.n_distinct} run folds"
    if blocks.n_distinct < trials.runs.n_distinct:
        description += f" of {trials.runs.n_distinct} runs in consecutive groups"
    if _share_dropped(trials.stimuli, blocks) > 0:
        description += ", each without its stimuli" if holds_out_stimuli else ", which share stimuli with training"
    separation = HeldOutGroups(trials.stimuli) if holds_out_stimuli else None
    return Splitter(Rows(trials, options.run_normalization), blocks, None, separation, "run", description)


def _share_dropped(stimuli: Labels, blocks: Labels) -> float:
    """The share of all folds' training trials that show a held-out stimulus."""
    shown = np.zeros((blocks.n_distinct, stimuli.n_distinct), dtype=np.int64)
    np.add.at(shown, (blocks.codes, stimuli.codes), 1)
    elsewhere = shown.sum(axis=0) - shown
    return float(elsewhere[shown > 0].sum() / elsewhere.sum())


def _by_stimulus(trials: Trials, options: FoldOptions, seed: int, why: str) -> Splitter:
    rows = StimulusRows(trials, options.run_normalization)
    n = len(rows)
    if n < MIN_STIMULI:
        advice = ". With --cv run, the same stimuli are trained on and tested" if trials.runs.n_distinct > 1 else ""
        raise InputError(
            f"too few folds: the folds must hold out stimuli{why}. That needs {MIN_STIMULI} stimuli, "
            f"and the trials show {count(n, 'stimulus', 'stimuli')}{advice}"
        )
    if n < PAIRS_BELOW and not options.n_folds:
        every_row = np.arange(n)
        pairs = [(np.delete(every_row, pair), np.array(pair)) for pair in combinations(every_row, 2)]
        description = f"stimulus folds of every pair of {n} stimuli{why}"
        return Splitter(rows, Labels(every_row, every_row), pairs, kind="stimulus", description=description)
    n_folds = options.n_folds or min(10, max(MIN_STIMULUS_FOLDS, n // 10))
    if n_folds > n // 2:
        raise InputError(f"--n-folds is {n_folds}, but {n} stimuli fill at most {n // 2} folds of two")
    # Dealt by a hash of the ID, so that participants with the same stimuli get the same folds.
    tickets = [hashlib.sha256(f"{seed} {name}".encode()).hexdigest() for name in rows.stimuli.values]
    places = np.argsort(np.argsort(tickets))
    blocks = as_labels(1 + places % n_folds, n, "blocks")
    return Splitter(
        rows, blocks, kind="stimulus", description=f"{n_folds} stimulus folds of {n} stimuli{why}", is_dealt=True
    )
