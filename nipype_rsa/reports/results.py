"""The answer: which regions encode which features."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import count
from nipype_rsa.core.inference import ALPHA
from nipype_rsa.core.metrics import chance
from nipype_rsa.core.results import Result
from nipype_rsa.io.cohort import Cohort
from nipype_rsa.io.collection import Stored
from nipype_rsa.io.findings import SHORT_NAMES, best_first, headline_measures, score_headings, side_by_side, verdict
from nipype_rsa.io.likeness import NATIVE_SPACES
from nipype_rsa.io.surfaces import SurfaceGrid
from nipype_rsa.reports import brains, figures
from nipype_rsa.reports.card import Card
from nipype_rsa.reports.style import words

_MAX_DRAWN_MODELS = 4
_NO_MESH = "To see the results on the surface, give --mesh."


def answer(
    one: Stored, analyses: Sequence[Stored], atlas: Stored | None, mesh: Path | None, cohort: Cohort | None = None
) -> Card:
    """The card of one of the page's analyses. For a group's atlas, ``cohort`` has the participants' own."""
    card, measures = Card(one.key.title), headline_measures(one)
    card.lines = [verdict(one, measure) for measure in measures]
    caption = "The dotted line is chance."
    if subjects := one.metadata.get("Participants"):
        holds = f" The p-values hold for {scope}." if (scope := one.metadata["HoldsFor"]) else ""
        card.lines.append(f"{count(len(subjects), 'participant')}.{holds}")
        caption = f"Means with 95% confidence intervals. {caption}"
    for measure in (name for name in measures[:_MAX_DRAWN_MODELS] if one.scores[name].notna().any()):
        if one.key.atlas:
            points = participant_scores(one, cohort, measure) if cohort else None
            card.draw(figures.plot_scores(Result(one.scores, one.settings), measure, points=points), caption)
        if atlas or not one.key.atlas:
            _draw_brain(card, one, measure, _reach(one, measure, analyses), atlas, mesh)
    if one.key.atlas:
        _add_table(card, one, measures)
    return card


def sets_side_by_side(sets: Sequence[Stored]) -> Card:
    measure, sentence, table = side_by_side(sets)
    card = Card(f"Feature sets side by side in {sets[0].key.atlas}", [sentence])
    if table.notna().any(axis=None):
        card.draw(figures.plot_sets(table, measure, chance(measure, sets[0].scores)), "The dotted line is chance.")
    card.table = table.rename_axis("Region").reset_index(allow_duplicates=True)
    return card


def participant_scores(one: Stored, cohort: Cohort, measure: str) -> np.ndarray:
    """The (n_regions, n_participants) scores that a group's are the means of."""
    return cohort.differences(measure) if one.key.kind == "comparison" else cohort.scores(measure)


def _centre(one: Stored, measure: str) -> float:
    return 0.0 if one.key.kind == "comparison" else chance(measure, one.scores) or 0.0


def _reach(one: Stored, measure: str, analyses: Sequence[Stored]) -> float:
    """How far from chance the colours go: alike for all models, so that a weak one does not look strong."""
    rivals = [other for other in analyses if other.key.same_but_for_model(one.key)]
    columns = headline_measures(one) if "models" in one.settings else [measure]
    scores = pd.concat([other.scores.filter(columns) for other in rivals])
    return (scores - _centre(one, measure)).abs().max(axis=None)


def _draw_brain(card: Card, one: Stored, measure: str, reach: float, atlas: Stored | None, mesh: Path | None) -> None:
    grid, scores = (atlas or one).grid, one.scores[~one.scores.index.duplicated()]
    meshes = brains.meshes_for(grid, one.key.space, mesh) if isinstance(grid, SurfaceGrid) else {}
    if meshes is None:
        card.lines = list(dict.fromkeys([*card.lines, _NO_MESH]))
        return
    if atlas:
        regions = np.nan_to_num(grid.read(atlas.files[0])[:, 0], nan=-1).astype(int)
    else:
        regions = np.full(grid.size, -1)
        regions[scores.index] = scores.index
    values, corrected = scores.reindex(columns=[measure, f"pfwe_{measure}"]).reindex(regions).to_numpy().T
    caption = "White is chance."
    if (significant := corrected <= ALPHA).any():
        caption += " Outlines mark family-wise p ≤ 0.05."
    if atlas and atlas.subject != one.subject and one.key.space in NATIVE_SPACES:
        caption += f" Drawn on the regions of sub-{atlas.subject}."
    label = f"difference in {words(measure)}" if one.key.kind == "comparison" else words(measure)
    scale = brains.Scale(label, _centre(one, measure), reach)
    card.draw(brains.plot_brain(grid, values, regions != -1, significant, scale, meshes), caption)


def _add_table(card: Card, one: Stored, measures: list[str]) -> None:
    scores, headings = best_first(one, measures[0]), score_headings(measures, "p", "pfwe", "pfdr")
    headings |= SHORT_NAMES | {name: name for name in one.measures if name.startswith("beta_")}
    headings |= {"ceiling_lower": "Lower ceiling", "ceiling_upper": "Upper ceiling", "n": "n", "n_voxels": "Voxels"}
    if "status" in scores and (scores["status"] != "ok").any():
        headings["status"] = "Status"
    card.table = scores.filter(list(headings)).rename(columns=headings)
    card.marked = (scores.filter([f"pfwe_{name}" for name in measures]) <= ALPHA).any(axis=1).tolist()
