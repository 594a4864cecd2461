"""From a participant's trials to the rows and folds of feature RSA.

A held-out trial should share neither its run nor its stimulus with a training trial.
"""

import hashlib
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from nipype_rsa.core.chunks import read_columns
from nipype_rsa.core.design import MIN_TRAINING_ROWS, FeatureDesign, Schedule
from nipype_rsa.core.errors import InputError, count
from nipype_rsa.core.labels import Labels, group_means
from nipype_rsa.core.limits import check_limit
from nipype_rsa.core.scaling import standardize
from nipype_rsa.core.settings import FoldOptions

MAX_RUN_FOLDS = 20
GROUPED_RUN_FOLDS = 10
MIN_STIMULI = 8
PAIRS_BELOW = 16


@dataclass(frozen=True, eq=False)
class FoldPlan:
    """Rows are trials under run folds, and the means of each stimulus's trials under stimulus folds."""

    stimuli: Labels
    runs: Labels
    run_normalization: str
    kind: str
    blocks: np.ndarray
    description: str
    hold_out_stimuli: bool = False
    pairs: bool = False
    #: Whether every inner split keeps enough trials, once its stimuli are held out.
    inner_splits_hold: bool = True
    #: Run folds that can serve if these stimulus folds would leak.
    fallback: "FoldPlan | None" = None

    @property
    def can_tune_by_block(self) -> bool:
        return self.inner_splits_hold and self.n_blocks > 2

    @property
    def n_blocks(self) -> int:
        return len(np.unique(self.blocks))

    @property
    def one_fold_per_run(self) -> bool:
        return self.kind == "run" and self.n_blocks == self.runs.n_distinct

    def settings(self) -> dict[str, Any]:
        n_folds = self.n_blocks * (self.n_blocks - 1) // 2 if self.pairs else self.n_blocks
        resolved = {"cv": self.kind, "hold_out_stimuli": self.hold_out_stimuli or self.kind == "stimulus"}
        return resolved | {"run_normalization": self.run_normalization, "n_folds": n_folds, "folds": self.description}

    def design(self, table: pd.DataFrame, similarity_k: int | None = None) -> FeatureDesign:
        """The design for a table of features by stimulus, or, with ``similarity_k``, of similarities."""
        averaged = self.kind == "stimulus"
        shown = self.stimuli.names if averaged else self.stimuli.values
        layout: dict[str, Any] = {"blocks": self.blocks, "stimuli": shown}
        if not averaged:
            layout |= {"runs": self.runs.values, "hold_out_stimuli": self.hold_out_stimuli}
        elif self.pairs:
            rows = np.arange(len(shown))
            layout["cv"] = [(np.delete(rows, pair), pair) for pair in combinations(rows, 2)]
        if similarity_k is None:
            check_limit("values in the feature matrix", len(shown) * table.shape[1])
            design = FeatureDesign(table.loc[shown], **layout)
        else:
            design = FeatureDesign.from_similarity(table, k=similarity_k, **layout)
        if averaged:
            design.averaged, design.schedule = True, Schedule(self.stimuli.codes, self.runs.codes)
        return design

    def normalized(self, values: np.ndarray) -> np.ndarray:
        """(n_voxels, n_trials) patterns after run normalisation."""
        if self.run_normalization == "none":
            return values
        normalized = np.empty_like(values)
        for trials in self.runs.rows():
            z_scores, scaling = standardize(values, trials)
            normalized[:, trials] = z_scores if self.run_normalization == "zscore" else z_scores * scaling.sd[:, None]
        normalized[~np.isfinite(values).all(axis=1)] = np.nan
        return normalized


@dataclass(frozen=True)
class PlannedRows:
    """Trial patterns seen as a plan's rows, transformed only as their columns are read."""

    trials: Any
    plan: FoldPlan

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.plan.blocks), self.trials.shape[1]

    def read_columns(self, columns: np.ndarray) -> np.ndarray:
        values = self.plan.normalized(read_columns(self.trials, columns))
        return values if self.plan.kind == "run" else group_means(values, self.plan.stimuli)


def plan_folds(stimuli: Labels, runs: Labels, options: FoldOptions, seed: int) -> FoldPlan:
    """Choose the folds for trials with these stimuli and runs."""
    if options.cv == "stimulus":
        return _stimulus_folds(stimuli, runs, options, seed, "")
    if runs.n_distinct == 1:
        if options.cv == "run":
            raise InputError("too few folds: --cv run needs at least two runs, and there is one. Use --cv stimulus")
        return _stimulus_folds(stimuli, runs, options, seed, ", as there is only one run")
    if options.cv == "run":
        return _run_folds(stimuli, runs, options)
    return _automatic_folds(stimuli, runs, options, seed)


def _automatic_folds(stimuli: Labels, runs: Labels, options: FoldOptions, seed: int) -> FoldPlan:
    """Runs with their stimuli, if that leaves enough to train and tune on."""
    n_folds_fits_runs = (options.n_folds or 0) <= runs.n_distinct
    blocks = grouped_runs(runs, options.n_folds if n_folds_fits_runs else None)
    shown = pd.crosstab(blocks, stimuli.codes).to_numpy()
    dropped, (can_train, can_tune) = _share_dropped(shown), _enough_left(shown)
    if dropped > 0.5:
        why = f", as holding out a run's stimuli would drop {dropped:.0%} of the training trials"
        return _stimulus_folds(stimuli, runs, options, seed, why)
    if can_train and (can_tune or len(shown) == 2 or stimuli.n_distinct < MIN_STIMULI):
        return replace(_run_folds(stimuli, runs, options), inner_splits_hold=can_tune)
    why = f", as holding out a run's stimuli would leave too few trials to {'tune' if can_train else 'train'} on"
    plan = _stimulus_folds(stimuli, runs, options, seed, why)
    if can_train and n_folds_fits_runs:
        return replace(plan, fallback=replace(_run_folds(stimuli, runs, options), inner_splits_hold=False))
    return plan


def grouped_runs(runs: Labels, n_folds: int | None) -> np.ndarray:
    """Each trial's block: its run, or a group of consecutive runs if there are many."""
    n_runs = runs.n_distinct
    n_folds = n_folds or (n_runs if n_runs <= MAX_RUN_FOLDS else GROUPED_RUN_FOLDS)
    if n_folds > n_runs:
        raise InputError(f"--n-folds is {n_folds}, but there are only {n_runs} runs")
    return runs.values if n_folds == n_runs else 1 + runs.codes * n_folds // n_runs


def _run_folds(stimuli: Labels, runs: Labels, options: FoldOptions) -> FoldPlan:
    blocks = grouped_runs(runs, options.n_folds)
    n_runs, n_folds = runs.n_distinct, len(np.unique(blocks))
    description = f"{n_folds} run folds" + ("" if n_folds == n_runs else f" of {n_runs} runs in consecutive groups")
    if _share_dropped(pd.crosstab(blocks, stimuli.codes).to_numpy()) > 0:
        description += ", each without its stimuli" if options.cv == "auto" else ", which share stimuli with training"
    return FoldPlan(stimuli, runs, options.run_normalization, "run", blocks, description, options.cv == "auto")


def _share_dropped(shown: np.ndarray) -> float:
    """The share of all folds' training trials that show a held-out stimulus. ``shown`` counts blocks × stimuli."""
    elsewhere = shown.sum(axis=0) - shown
    return float(elsewhere[shown > 0].sum() / elsewhere.sum())


def _enough_left(shown: np.ndarray) -> tuple[bool, bool]:
    """Whether every outer split, and every inner one, keeps enough training trials without its held-out stimuli."""
    absent = (shown == 0).astype(np.float64)
    # Each is folds × blocks: the training trials in that block, and those left when it is held out too.
    in_block, without_block = absent @ shown.T, (absent * shown.sum(axis=0)) @ absent.T
    can_train = (in_block.sum(axis=1) >= MIN_TRAINING_ROWS).all()
    return bool(can_train), bool(can_train and (without_block[in_block > 0] >= MIN_TRAINING_ROWS).all())


def _stimulus_folds(stimuli: Labels, runs: Labels, options: FoldOptions, seed: int, why: str) -> FoldPlan:
    n = stimuli.n_distinct
    if n < MIN_STIMULI:
        advice = ". With --cv run, the same stimuli are trained on and tested" if runs.n_distinct > 1 else ""
        raise InputError(
            f"too few folds: the folds must hold out stimuli{why}. That needs {MIN_STIMULI} stimuli, "
            f"and the trials show {count(n, 'stimulus', 'stimuli')}{advice}"
        )
    shared = stimuli, runs, options.run_normalization, "stimulus"
    if n < PAIRS_BELOW and not options.n_folds:
        return FoldPlan(*shared, np.arange(n), f"stimulus folds of every pair of {n} stimuli{why}", pairs=True)
    n_folds = options.n_folds or min(10, max(4, n // 10))
    if n_folds > n // 2:
        raise InputError(f"--n-folds is {n_folds}, but {n} stimuli fill at most {n // 2} folds of two")
    tickets = [hashlib.sha256(f"{seed} {name}".encode()).hexdigest() for name in stimuli.names]
    return FoldPlan(
        *shared, 1 + np.argsort(np.argsort(tickets)) % n_folds, f"{n_folds} stimulus folds of {n} stimuli{why}"
    )
