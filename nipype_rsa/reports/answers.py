"""The answer: which regions encode which features."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import count
from nipype_rsa.core.inference.cohort import Cohort
from nipype_rsa.core.inference.p_values import ALPHA
from nipype_rsa.core.results import Result
from nipype_rsa.io.derivatives.findings import (
    SHORT_NAMES,
    best_first,
    headline_measures,
    profile_table,
    score_headings,
    verdict,
)
from nipype_rsa.io.derivatives.profiles import ModelProfile
from nipype_rsa.io.derivatives.stored import Stored
from nipype_rsa.io.images.surfaces import SurfaceGrid
from nipype_rsa.reports import brains, figures
from nipype_rsa.reports.card import Card

_MAX_DRAWN_MODELS = 4
_MAX_TABLED_MODELS = 8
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
    elif f"ci_low_{measures[0]}" in one.scores:
        caption = f"With 95% confidence intervals, for new stimuli in this participant. {caption}"
    for measure in (name for name in measures[:_MAX_DRAWN_MODELS] if one.scores[name].notna().any()):
        if one.places.are_listed:
            points = participant_scores(one, cohort, measure) if cohort else None
            card.draw(figures.plot_scores(Result(one.scores, one.settings), measure, points=points), caption)
        _draw_brain(card, one, measure, _reach(one, measure, analyses), mesh)
    if one.places.are_listed:
        _add_table(card, one, measures)
    return card


def side_by_side(one: Stored) -> Card:
    """The card of a profile."""
    profile = ModelProfile.read(one)
    card = Card(one.key.title, [profile.verdict(one.places.noun, one.metadata["HoldsFor"])])
    if not one.places.are_listed:
        n_best = np.bincount(profile.best, minlength=len(profile.models))
        card.table = pd.DataFrame(
            {"Model": profile.models, "Best": n_best, "Best or tied": profile.is_tied.sum(axis=0)}
        )
        return card
    if (profile.best >= 0).any():
        caption = "A star is a region's best model. A dot is a model that cannot be told from it."
        card.draw(figures.plot_profile(profile, one.places), caption)
    card.table = profile_table(profile, with_scores=len(profile.models) <= _MAX_TABLED_MODELS)
    return card


def participant_scores(one: Stored, cohort: Cohort, measure: str) -> np.ndarray:
    """The (n_regions, n_participants) scores that a group's are the means of. A comparison's cohort has both sides."""
    scores = cohort.scores(measure)
    return np.subtract(*np.split(scores, 2, axis=1)) if one.key.is_comparison else scores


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
