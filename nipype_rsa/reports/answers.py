"""The answer: which regions encode which features."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import count
from nipype_rsa.core.inference.cohort import Cohort
from nipype_rsa.core.inference.p_values import ALPHA
from nipype_rsa.core.options.metrics import chance
from nipype_rsa.core.results import Result
from nipype_rsa.io.derivatives.findings import (
    SHORT_NAMES,
    best_first,
    headline_measures,
    score_headings,
    side_by_side,
    verdict,
)
from nipype_rsa.io.derivatives.stored import Stored
from nipype_rsa.io.images.surfaces import SurfaceGrid
from nipype_rsa.reports import brains, figures
from nipype_rsa.reports.card import Card

_MAX_DRAWN_MODELS = 4
_NO_MESH = "To see the results on the surface, give --mesh."


def answer(one: Stored, analyses: Sequence[Stored], mesh: Path | None, cohort: Cohort | None = None) -> Card:
    """The card of one of the page's analyses. For a group's atlas, ``cohort`` has the participants' own."""
    card, measures = Card(one.key.title), headline_measures(one)
    card.lines = [verdict(one, measure) for measure in measures]
    caption = "The dotted line is chance."
    if subjects := one.metadata.get("Participants"):
        holds = f" The p-values hold for {scope}." if (scope := one.metadata["HoldsFor"]) else ""
        card.lines.append(f"{count(len(subjects), 'participant')}.{holds}")
        caption = f"Means with 95% confidence intervals. {caption}"
    for measure in (name for name in measures[:_MAX_DRAWN_MODELS] if one.scores[name].notna().any()):
        if one.places.are_listed:
            points = participant_scores(one, cohort, measure) if cohort else None
            card.draw(figures.plot_scores(Result(one.scores, one.settings), measure, points=points), caption)
        _draw_brain(card, one, measure, _reach(one, measure, analyses), mesh)
    if one.places.are_listed:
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


def _reach(one: Stored, measure: str, analyses: Sequence[Stored]) -> float:
    """How far from chance the colours go: alike for all models, so that a weak one does not look strong."""
    rivals = [other for other in analyses if other.key.same_but_for_model(one.key)]
    columns = headline_measures(one) if "models" in one.settings else [measure]
    scores = pd.concat([other.scores.filter(columns) for other in rivals])
    return (scores - brains.chance_level(one, measure)).abs().max(axis=None)


def _draw_brain(card: Card, one: Stored, measure: str, reach: float, mesh: Path | None) -> None:
    places = one.drawn_places()
    if places.grid is None:
        return
    if isinstance(places.grid, SurfaceGrid) and brains.meshes_for(places.grid, one.key.space, mesh) is None:
        card.lines = list(dict.fromkeys([*card.lines, _NO_MESH]))
        return
    caption = "White is chance."
    if (one.scores.filter([f"pfwe_{measure}"]) <= ALPHA).any(axis=None):
        caption += " Outlines mark family-wise p ≤ 0.05."
    if one.key.is_native and (members := one.drawn_members()):
        caption += f" Drawn on the regions of {members[0].owner}."
    card.draw(brains.plot_brain(one, places, measure, mesh, reach), caption)


def _add_table(card: Card, one: Stored, measures: list[str]) -> None:
    scores, headings = best_first(one, measures[0]), score_headings(measures, "p", "pfwe", "pfdr")
    headings |= SHORT_NAMES | {name: name for name in one.measures if name.startswith("beta_")}
    headings |= {"ceiling_lower": "Lower ceiling", "ceiling_upper": "Upper ceiling", "n": "n", "n_voxels": "Voxels"}
    if "status" in scores and (scores["status"] != "ok").any():
        headings["status"] = "Status"
    card.table = scores.filter(list(headings)).rename(columns=headings)
    card.marked = (scores.filter([f"pfwe_{name}" for name in measures]) <= ALPHA).any(axis=1).tolist()
