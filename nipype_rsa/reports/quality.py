"""Figures of the trial model and of motion."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from nipype_rsa.core.glm import COLLINEAR
from nipype_rsa.io.collection import Stored
from nipype_rsa.reports.style import ACCENT, MUTED, plain, styled


@styled
def plot_design(design: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(5.6, 3.2))
    axes, n_trials = figure.subplots(), sum(name.startswith("trial ") for name in design)
    axes.imshow(
        design / design.abs().max().replace(0, 1),
        aspect="auto",
        cmap="RdBu_r",
        vmin=-1,
        vmax=1,
        interpolation="nearest",
    )
    others = range(n_trials, design.shape[1], 1 + design.shape[1] // 40)
    axes.set_xticks(
        [n_trials / 2, *others],
        [f"{n_trials} trials", *(plain(design.columns[k], 20) for k in others)],
        rotation=90,
        fontsize=7,
    )
    axes.set_ylabel("volume kept")
    return figure


@styled
def plot_by_run(runs: Sequence[Stored], field: str, label: str) -> Figure:
    """A list of values from each run's sidecar, end to end."""
    figure = Figure(figsize=(5.6, 1.9))
    axes, series = figure.subplots(), [run.metadata.get(field) or [] for run in runs]
    starts = np.cumsum([0, *map(len, series)])
    for number, (run, values) in enumerate(zip(runs, series, strict=True)):
        axes.plot(
            starts[number] + np.arange(len(values)), values, color=MUTED if number % 2 else "#0f766e", linewidth=0.9
        )
        if field == "FramewiseDisplacement" and values:
            censored = np.array(run.metadata["CensoredVolumes"], dtype=int)
            axes.plot(starts[number] + censored, np.array(values)[censored], ".", color=ACCENT, markersize=4)
    if field == "VarianceInflation" and max(max(values, default=0) for values in series) > COLLINEAR / 2:
        axes.axhline(COLLINEAR, color=ACCENT, linestyle=":", linewidth=1)
    shown = slice(None, None, 1 + len(runs) // 7)
    axes.set_xticks(
        ((starts[:-1] + starts[1:]) / 2)[shown], [plain(run.key.run, 14) for run in runs[shown]], fontsize=8
    )
    axes.set(ylabel=label, ylim=(0, None))
    return figure
