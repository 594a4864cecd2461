"""Figures of results. Each takes a result, the path of its scores, or its table, and returns a matplotlib figure."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import CenteredNorm
from matplotlib.ticker import MaxNLocator

from nipype_rsa.core.errors import InputError, first_few
from nipype_rsa.core.inference.p_values import ALPHA
from nipype_rsa.core.options.metrics import ALIGNMENT, EFFECT_SIZE, MAIN_GAIN, METRICS, chance, direction
from nipype_rsa.core.rdm.rdms import RDMs
from nipype_rsa.core.results import is_reserved
from nipype_rsa.io.derivatives.hdf5 import load_rdms
from nipype_rsa.io.derivatives.profiles import ModelProfile
from nipype_rsa.io.derivatives.stored import Stored
from nipype_rsa.io.images.places import Places
from nipype_rsa.reports.style import ACCENT, INK, MUTED, Figure, plain, styled, words


@styled
def plot_scores(result: Any, metric: str | None = None, most: int = 20, points: np.ndarray | None = None) -> Figure:
    """The best regions' scores against chance, coloured where the family-wise p is at most 0.05.

    ``points``, (n_regions, n_participants), adds each participant.
    """
    result = _loaded(result)
    scores, difference = _part(result, "scores"), getattr(result, "settings", {}).get("difference")
    metric = _metric(scores, metric)
    rows = _best_rows(scores[metric].abs() if difference else direction(metric, scores) * scores[metric], most)
    table, y = scores.iloc[rows], np.arange(len(rows))
    label = f"difference in {words(metric)}" if difference else words(metric)
    names = (
        _names(table) if "name" in table or not hasattr(result, "places") else map(result.places.locate, table.index)
    )
    axes = _region_axes(list(names), len(scores), label, 0.0 if difference else chance(metric, scores))
    if f"null_mean_{metric}" in table:
        spread = 2 * table[f"null_sd_{metric}"]
        axes.barh(y, 2 * spread, 0.55, table[f"null_mean_{metric}"] - spread, color="#e2e8f0", label="null ± 2 sd")
    if "ceiling_lower" in table:
        lower, upper = table["ceiling_lower"], table["ceiling_upper"]
        axes.barh(y, upper - lower, 0.55, lower, color="#dbeafe", label="noise ceiling")
    if f"ceiling_{metric}" in table:
        axes.scatter(table[f"ceiling_{metric}"], y, 90, color=MUTED, marker="|", label="noise ceiling")
    if points is not None:
        heights = y[:, None] + np.linspace(-0.2, 0.2, points.shape[1])
        axes.scatter(points[rows], heights, 9, color=MUTED, alpha=0.45, linewidths=0, label="participants")
    significant = (table.get(f"pfwe_{metric}", pd.Series(1, table.index)) <= ALPHA).to_numpy()
    if f"ci_low_{metric}" in table:
        colours = np.where(significant, ACCENT, INK).tolist()
        axes.hlines(y, table[f"ci_low_{metric}"], table[f"ci_high_{metric}"], colours, linewidth=1.2)
    axes.scatter(table[metric][~significant], y[~significant], 24, color=INK, zorder=3)
    if significant.any():
        axes.scatter(table[metric][significant], y[significant], 30, color=ACCENT, zorder=3, label="FWE p ≤ 0.05")
    return _with_legend(axes)


@styled
def plot_profile(profile: ModelProfile, places: Places, most: int = 30) -> Figure:
    """The best regions by the models, in the order given."""
    rows, n_models = profile.best_first(min(most, int((profile.best >= 0).sum()))), len(profile.models)
    figure = Figure(figsize=(min(3.4 + 0.3 * n_models, 11), 1.8 + 0.24 * len(rows)))
    axes, means = figure.subplots(), profile.means[rows]
    level = chance(profile.measure, METRICS)
    image = axes.imshow(means, "RdBu_r", CenteredNorm(level or 0.0), aspect="auto", interpolation="nearest")
    marks: dict[str, Any] = {"facecolors": "white", "edgecolors": INK, "linewidths": 0.6}
    tied_rows, tied_models = np.nonzero(profile.is_tied[rows])
    axes.scatter(tied_models, tied_rows, 10, **marks)
    axes.scatter(profile.best[rows], np.arange(len(rows)), 80, marker="*", **marks)
    axes.set_xticks(range(n_models), [plain(name, 16) for name in profile.models], rotation=45, ha="right")
    axes.set_yticks(range(len(rows)), [plain(places.locate(region)) for region in profile.regions.index[rows]])
    axes.spines[:].set_visible(False)
    shown = f"\n(top {len(rows)} of {len(profile.means):,})" if len(profile.means) > len(rows) else ""
    figure.colorbar(image, label=words(profile.measure) + shown, ticks=MaxNLocator(4)).outline.set_visible(False)
    return figure


@styled
def plot_null(result: Any, metric: str | None = None, most: int = 3) -> Figure:
    """The best regions' draws, beside their observed scores."""
    result = _loaded(result)
    if not getattr(result, "null", None):
        raise InputError("plot_null takes the result of a permutation test, or the path of its table of scores")
    metric = metric or next(name for name in (ALIGNMENT, EFFECT_SIZE, *result.null) if name in result.null)
    rows = _best_rows(direction(metric, result.scores) * result.scores[metric], most)
    figure = Figure(figsize=(5.6, 2))
    for row, axes in zip(rows, figure.subplots(1, len(rows), squeeze=False)[0], strict=True):
        draws, own = np.asarray(result.null[metric][row]), result.scores.iloc[[row]]
        axes.hist(draws[~np.isnan(draws)], 20, color="#cbd5e1")
        axes.axvline(own[metric].item(), color=ACCENT)
        axes.set(title=f"{plain(_names(own)[0], 20)}\np = {own[f'p_{metric}'].item():.3g}", yticks=[])
        axes.spines["left"].set_visible(False)
    figure.supxlabel(words(metric), fontsize=9)
    return figure


@styled
def plot_tuning(result: Any) -> Figure:
    """What the folds chose, over all regions."""
    folds = _part(result, "folds")
    figure = Figure(figsize=(5.6, 2))
    axes = figure.subplots()
    if "ncomp" in folds:
        counts = folds["ncomp"].value_counts()
        axes.bar(counts.index, counts, color=MUTED)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    else:
        counts = (6 * np.log10(folds["lambda"].dropna().clip(lower=1e-12))).round().value_counts()
        axes.bar(counts.index / 6, counts, 0.15, color=MUTED)
    axes.set(xlabel="components" if "ncomp" in folds else "log₁₀ of the penalty", ylabel="folds of all regions")
    axes.set_xlim(axes.get_xlim()[0] - 0.5, axes.get_xlim()[1] + 0.5)
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    return figure


@styled
def plot_rdms(rdms: RDMs | str | Path, regions: Any = None) -> Figure:
    """The RDMs of these regions side by side; by default the first four."""
    rdms = rdms if isinstance(rdms, RDMs) else load_rdms(rdms)
    regions = rdms.regions[:4] if regions is None else regions
    labels = [plain(name, 12) for name in rdms.conditions] if len(rdms.conditions) <= 16 else []
    figure = Figure(figsize=(2.8 * len(regions), 2.9))
    for region, axes in zip(regions, figure.subplots(1, len(regions), squeeze=False)[0], strict=True):
        matrix = rdms.matrix(region).to_numpy(copy=True)
        np.fill_diagonal(matrix, np.nan)
        image = axes.imshow(matrix, interpolation="nearest")
        figure.colorbar(image, location="bottom", shrink=0.6, ticks=MaxNLocator(3)).outline.set_visible(False)
        axes.set(title=plain(region), xticks=[])
        axes.set_yticks(range(len(labels)), labels, fontsize=7)
        axes.spines[:].set_visible(False)
    return figure


def _loaded(result: Any) -> Any:
    if not isinstance(result, str | Path):
        return result
    stored = Stored.at(Path(result))
    return replace(stored.result(), folds=stored.read_table("_folds.tsv"))


def _part(result: Any, name: str) -> pd.DataFrame:
    table = getattr(_loaded(result), name, result)
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"this figure needs a result with {name}, the path of its table of scores, or a DataFrame")
    return table


def _region_axes(names: list[Any], n_regions: int, label: str, level: float | None) -> Any:
    """A row for each name, with a dotted line at the level."""
    axes = Figure(figsize=(5.6, 1.3 + 0.27 * len(names))).subplots()
    if level is not None:
        axes.axvline(level, color=MUTED, linestyle=":", linewidth=1)
    axes.set_yticks(range(len(names)), [plain(name) for name in names])
    axes.use_sticky_edges = False
    label += f" (top {len(names)} of {n_regions:,})" if n_regions > len(names) else ""
    axes.set(ylim=(len(names) - 0.4, -0.6), xlabel=label)
    return axes


def _with_legend(axes: Any) -> Figure:
    if axes.get_legend_handles_labels()[0]:
        axes.figure.legend(loc="outside upper right", ncols=3, handletextpad=0.3, columnspacing=1)
    return axes.figure


def _metric(scores: pd.DataFrame, metric: str | None) -> str:
    columns = [name for name in scores if not is_reserved(name) or name.startswith("semipartial_")]
    tested = [name for name in (MAIN_GAIN, ALIGNMENT) if f"p_{name}" in scores]
    if (metric := metric or next(name for name in (*tested, EFFECT_SIZE, *columns) if name in scores)) not in scores:
        raise InputError(f"there is no column {metric!r}; the columns are {first_few(columns, 10)}")
    return metric


def _best_rows(goodness: pd.Series, most: int) -> np.ndarray:
    return np.argsort(-goodness.to_numpy(), kind="stable")[: max(1, min(most, goodness.notna().sum()))]


def _names(table: pd.DataFrame) -> list[Any]:
    return list(table.get("name", table.index))
