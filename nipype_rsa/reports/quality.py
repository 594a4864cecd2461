"""How far the data can be trusted: the trial model, motion and coverage."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
import pandas as pd

from nipype_rsa.core.trials.glm import COLLINEAR
from nipype_rsa.io.derivatives.findings import warnings_of
from nipype_rsa.io.derivatives.stored import Stored
from nipype_rsa.io.images.opening import open_grid
from nipype_rsa.io.tables.text_tables import read_results
from nipype_rsa.reports.card import Card
from nipype_rsa.reports.style import ACCENT, MUTED, TEAL, Figure, plain, styled

_MOTION = "Mean displacement, mm"


def of_runs(runs: Sequence[Stored]) -> Card:
    card = Card("Runs")
    if path := runs[0].file("_design.tsv"):
        card.draw(_plot_design(read_results(path)), f"The regressors of {runs[0].key.run}, each scaled to its peak.")
        caption = (
            f"How much the other regressors inflate each trial's variance. 1 is best, and above {COLLINEAR:g} is noisy."
        )
        card.draw(_plot_inflation(runs), caption)
    if any(map(_displacement, runs)):
        card.draw(_plot_motion(runs), "Head motion. Dots are censored volumes.")
    table = {
        "Run": [run.key.run for run in runs],
        "Trials": [len(run.metadata.get("VarianceInflation", ())) or None for run in runs],
        "Censored volumes": [len(run.metadata["CensoredVolumes"]) for run in runs],
        _MOTION: [_mean_displacement([run]) for run in runs],
    }
    card.table = pd.DataFrame(table).dropna(axis=1, how="all")
    return card


def of_atlas(atlas: Stored, analyses: Sequence[Stored]) -> Card:
    """``analyses`` are those of this atlas."""
    labels, card = open_grid(atlas.images[0]).read()[:, 0], Card(f"Coverage of {atlas.key.atlas}")
    n_brain = np.count_nonzero(~np.isnan(labels))
    share = np.count_nonzero(np.nan_to_num(labels)) / n_brain
    card.lines.append(f"Its regions cover {share:.0%} of the {n_brain:,} voxels or vertices analysed.")
    if analyses:
        sizes, dropped = analyses[0].scores["n_voxels"], analyses[0].scores["n_dropped_voxels"]
        card.lines.append(
            f"They have {sizes.min():,} to {sizes.max():,} usable ones (median {sizes.median():,.0f}), "
            f"and {dropped.sum():,} were dropped."
        )
    return card


def of_participants(stored: Mapping[str, Sequence[Stored]]) -> Card:
    """``stored`` is everything of each participant."""
    rows = []
    for subject, own in stored.items():
        schemes = {one.settings.get("permutation_scheme", "") for one in own} - {""}
        row = {
            "Participant": f"sub-{subject}",
            "Trials": max((one.settings.get("n_trials", 0) for one in own), default=0) or None,
            "Permutation scheme": ", ".join(sorted(schemes)) or None,
            _MOTION: _mean_displacement([one for one in own if one.key.kind == "run"]),
            "Warnings": len(list(warnings_of(own))),
        }
        rows.append(row)
    table = pd.DataFrame(rows).dropna(axis=1, how="all")
    return Card("Participants", ["Each has a report of their own, with its quality checks."], table=table)


def _displacement(run: Stored) -> list[float]:
    return run.metadata["FramewiseDisplacement"] or []


def _mean_displacement(runs: Sequence[Stored]) -> float:
    return pd.Series([value for run in runs for value in _displacement(run)], dtype=float).mean()


@styled
def _plot_design(design: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(5.6, 3.2))
    axes, n_trials = figure.subplots(), sum(name.startswith("trial ") for name in design)
    scaled = design / design.abs().max().replace(0, 1)
    axes.imshow(scaled, aspect="auto", cmap="RdBu_r", vmin=-1, vmax=1, interpolation="nearest")
    others = range(n_trials, design.shape[1], 1 + design.shape[1] // 40)
    labels = [f"{n_trials} trials", *(plain(design.columns[k], 20) for k in others)]
    axes.set_xticks([n_trials / 2, *others], labels, rotation=90, fontsize=7)
    axes.set_ylabel("volume kept")
    return figure


@styled
def _plot_inflation(runs: Sequence[Stored]) -> Figure:
    series = [run.metadata.get("VarianceInflation", []) for run in runs]
    figure = _end_to_end(runs, series, "variance inflation", [[] for _ in runs])
    if figure.axes[0].dataLim.y1 > COLLINEAR / 2:
        figure.axes[0].axhline(COLLINEAR, color=ACCENT, linestyle=":", linewidth=1)
    return figure


@styled
def _plot_motion(runs: Sequence[Stored]) -> Figure:
    censored: list[list[int]] = [run.metadata["CensoredVolumes"] if _displacement(run) else [] for run in runs]
    return _end_to_end(runs, list(map(_displacement, runs)), "displacement, mm", censored)


def _end_to_end(runs: Sequence[Stored], series: list[list[float]], label: str, dotted: list[list[int]]) -> Figure:
    figure = Figure(figsize=(5.6, 1.9))
    axes, starts = figure.subplots(), np.cumsum([0, *map(len, series)])
    for start, values, dots, colour in zip(starts, series, dotted, cycle((TEAL, MUTED)), strict=False):
        axes.plot(start + np.arange(len(values)), values, color=colour, linewidth=0.9)
        axes.plot([start + k for k in dots], [values[k] for k in dots], ".", color=ACCENT, markersize=4)
    middles, shown = (starts[:-1] + starts[1:]) / 2, slice(None, None, 1 + len(runs) // 7)
    axes.set_xticks(middles[shown], [plain(run.key.run, 14) for run in runs[shown]], fontsize=8)
    axes.set(ylabel=label, ylim=(0, None))
    return figure
