"""The parts of a report, made from derivatives."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from nipype_rsa.core.errors import count
from nipype_rsa.core.metrics import chance
from nipype_rsa.core.results import Result
from nipype_rsa.io import hdf5
from nipype_rsa.io.cohort import NATIVE_SPACES, Cohort
from nipype_rsa.io.collection import Stored, read_sidecar
from nipype_rsa.io.findings import SHORT_NAMES, headline_measures, verdict
from nipype_rsa.io.surfaces import SurfaceGrid
from nipype_rsa.io.tables import read_results
from nipype_rsa.reports import brains, figures, quality
from nipype_rsa.reports.style import words


class Picture(NamedTuple):
    source: str
    caption: str


@dataclass
class Card:
    title: str
    lines: list[str] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    table: pd.DataFrame | None = None
    #: Whether each row of the table is significant.
    marked: Any = None

    def draw(self, figure: Figure, caption: str) -> None:
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", dpi=150, metadata={"Software": None})
        self.pictures.append(Picture("data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode(), caption))


def answer(one: Stored, members: Sequence[Stored], atlas: Stored | None, mesh: Path | None) -> Card:
    """For a group, ``members`` are the participants' analyses."""
    card, scores, measures = Card(one.key.title), one.scores, headline_measures(one)
    scores.attrs["difference"] = one.key.kind == "comparison"
    card.lines = [verdict(one, measure) for measure in measures]
    if subjects := one.metadata.get("Participants"):
        holds = f" The p-values hold for {scope}." if (scope := one.metadata["HoldsFor"]) else ""
        card.lines.append(f"{count(len(subjects), 'participant')}.{holds}")
    for measure in (name for name in measures[:4] if scores[name].notna().any()):
        if one.key.atlas:
            caption = "Means with 95% confidence intervals. " * bool(subjects) + "The dotted line is chance."
            card.draw(figures.plot_scores(scores, measure, points=_points(one, members, measure)), caption)
        _draw_brain(card, one, measure, atlas, mesh)
    if one.key.atlas:
        _add_table(card, one, measures)
    return card


def evidence(one: Stored) -> Card:
    card = Card(one.key.title)
    if path := one.file("desc-best_relmat.h5"):
        caption = f"Correlation distances between held-out patterns in {read_sidecar(path)['Region']}, the best region."
        card.draw(figures.plot_rdms(hdf5.load_rdms(path)), caption)
    if path := one.file("_folds.tsv"):
        card.draw(figures.plot_tuning(read_results(path)), "What tuning chose.")
    if one.null and one.scores[measure := headline_measures(one)[0]].notna().any():
        with hdf5.opened(one.null, "Null") as file:
            scores = one.scores.reindex(hdf5.get(file, "regions"))
            scores = scores if one.key.atlas else scores.assign(name="peak")
            figure = figures.plot_null(Result(scores, {}, null=file["draws"]), measure, 3 if one.key.atlas else 1)
        card.draw(figure, "The permutation draws (grey) and the observed score (line).")
    return card


def run_quality(runs: Sequence[Stored]) -> Card:
    card = Card("Runs")
    if path := runs[0].file("_design.tsv"):
        card.draw(
            quality.plot_design(read_results(path)), f"The regressors of {runs[0].key.run}, each scaled to its peak."
        )
        caption = "How much the other regressors inflate each trial's variance. 1 is best, and above 20 is noisy."
        card.draw(quality.plot_by_run(runs, "VarianceInflation", "variance inflation"), caption)
    if any(run.metadata["FramewiseDisplacement"] for run in runs):
        card.draw(
            quality.plot_by_run(runs, "FramewiseDisplacement", "displacement, mm"),
            "Head motion. Dots are censored volumes.",
        )
    rows = [
        {
            "Run": run.key.run,
            "Trials": len(run.metadata.get("VarianceInflation", ())) or None,
            "Censored volumes": len(run.metadata["CensoredVolumes"]),
            "Mean displacement, mm": np.mean(run.metadata["FramewiseDisplacement"] or np.nan),
        }
        for run in runs
    ]
    card.table = pd.DataFrame(rows).dropna(axis=1, how="all")
    return card


def coverage(atlas: Stored, analyses: Sequence[Stored]) -> Card:
    labels, card = atlas.grid.read(atlas.files[0])[:, 0], Card(f"Coverage of {atlas.key.atlas}")
    n_brain = np.count_nonzero(~np.isnan(labels))
    card.lines.append(
        f"Its regions cover {np.count_nonzero(np.nan_to_num(labels)) / n_brain:.0%} of the {n_brain:,} voxels or "
        "vertices analysed."
    )
    for one in analyses[:1]:
        sizes, dropped = one.scores["n_voxels"], one.scores["n_dropped_voxels"]
        card.lines.append(
            f"They have {sizes.min():,} to {sizes.max():,} usable ones (median {sizes.median():,.0f}), and "
            f"{dropped.sum():,} were dropped."
        )
    return card


def _points(one: Stored, members: Sequence[Stored], measure: str) -> np.ndarray | None:
    if not members:
        return None
    cohort = Cohort(members)
    points = cohort.scores(measure)
    if len(points) != len(one.scores):
        return None
    return np.subtract(*np.split(points, 2, axis=1)) if one.key.kind == "comparison" else points


def _draw_brain(card: Card, one: Stored, measure: str, atlas: Stored | None, mesh: Path | None) -> None:
    if one.key.atlas and atlas is None:
        return
    scores, grid = one.scores[~one.scores.index.duplicated()], (atlas or one).grid
    labels = (
        grid.read(atlas.files[0])[:, 0]
        if atlas
        else np.where(np.isin(np.arange(grid.size), scores.index), np.arange(grid.size), np.nan)
    )
    at_elements, brain = scores.reindex(np.nan_to_num(labels, nan=-1).astype(int)), ~np.isnan(labels)
    meshes = brains.meshes_for(grid, one.key.space, mesh) if isinstance(grid, SurfaceGrid) else ()
    if meshes is None:
        card.lines += [line for line in ["To see the results on the surface, give --mesh."] if line not in card.lines]
        return
    significant = at_elements.get(f"pfwe_{measure}", pd.Series(1, at_elements.index)).to_numpy() <= 0.05
    centre, label = (
        (0.0, f"difference in {words(measure)}")
        if one.key.kind == "comparison"
        else (chance(measure, scores) or 0.0, words(measure))
    )
    caption = "White is chance." + " Outlines mark family-wise p ≤ 0.05." * bool(significant.any())
    if atlas and atlas.subject != one.subject and one.key.space in NATIVE_SPACES:
        caption += f" Drawn on the regions of sub-{atlas.subject}."
    card.draw(
        brains.plot_brain(grid, at_elements[measure].to_numpy(), brain, significant, label, centre, meshes), caption
    )


def _add_table(card: Card, one: Stored, measures: list[str]) -> None:
    scores = one.scores.sort_values(measures[0], ascending=False)
    headings = {"name": "Region"}
    for measure in measures:
        headings |= {measure: SHORT_NAMES.get(measure, measure)}
        headings |= {f"{prefix}_{measure}": name for prefix, name in (("p", "p"), ("pfwe", "FWE p"), ("pfdr", "FDR p"))}
    headings |= {
        name: SHORT_NAMES.get(name, name)
        for name in (*SHORT_NAMES, *one.measures)
        if name in SHORT_NAMES or name.startswith("beta_")
    }
    headings |= {"ceiling_lower": "Lower ceiling", "ceiling_upper": "Upper ceiling", "n": "n", "n_voxels": "Voxels"}
    headings |= {"status": "Status"} if (scores.get("status", pd.Series("ok")) != "ok").any() else {}
    card.table = scores[[name for name in headings if name in scores]].rename(columns=headings)
    card.marked = (scores.filter([f"pfwe_{measure}" for measure in measures]) <= 0.05).any(axis=1).tolist()
