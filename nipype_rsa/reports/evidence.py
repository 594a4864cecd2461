"""What lies behind the answer: predicted RDMs, tuning choices and permutation draws."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from nipype_rsa.core.inference.cohort import Cohort
from nipype_rsa.core.inference.group_level import Tester
from nipype_rsa.core.options.metrics import GAINS, direction
from nipype_rsa.core.results import Result
from nipype_rsa.io.derivatives import hdf5
from nipype_rsa.io.derivatives.findings import best_place, headline_measures
from nipype_rsa.io.derivatives.stored import Stored, read_sidecar
from nipype_rsa.io.tables.text_tables import read_results
from nipype_rsa.reports import figures
from nipype_rsa.reports.card import Card

_N_REGIONS = 3


def of_participant(one: Stored) -> Card:
    card, measure = Card(one.key.title), _drawn_measure(one)
    if path := one.file("desc-best_relmat.h5"):
        caption = f"Correlation distances between held-out patterns in {read_sidecar(path)['Region']}, the best region."
        card.draw(figures.plot_rdms(hdf5.load_rdms(path)), caption)
    if path := one.file("_folds.tsv"):
        card.draw(figures.plot_tuning(read_results(path)), "What tuning chose.")
    if one.null and one.scores[measure].notna().any():
        result = one.result()
        if not one.places.are_listed:
            result.scores = result.scores.assign(name=best_place(one, measure)[0])
        figure = figures.plot_null(result, measure, _N_REGIONS if one.places.are_listed else 1)
        card.draw(figure, "The permutation draws (grey) and the observed score (line).")
    return card


def of_group(one: Stored, members: Sequence[Stored], cohort: Cohort | None) -> Card:
    card, measure = Card(one.key.title), _drawn_measure(one)
    if cohort is None or one.key.is_comparison:
        return card
    if folds := [read_results(path) for member in members if (path := member.file("_folds.tsv"))]:
        card.draw(figures.plot_tuning(pd.concat(folds)), "What tuning chose, in all participants.")
    if f"p_stimuli_{measure}" in one.scores and one.scores[measure].notna().any():
        caption = (
            "The group mean of each permutation draw (grey) and of the observed scores (line), with p over stimuli."
        )
        card.draw(figures.plot_null(_pooled_null(one, cohort, measure), measure, _N_REGIONS), caption)
    return card


def _drawn_measure(one: Stored) -> str:
    """The first that has draws, which gains have not."""
    return headline_measures(one, without=GAINS)[0]


def _pooled_null(one: Stored, cohort: Cohort, measure: str) -> Result:
    """Of the best regions alone."""
    best = np.argsort(-direction(measure, one.scores) * one.scores[measure].to_numpy())[:_N_REGIONS]
    means, pool = Tester(cohort.of_regions(best), over_stimuli=True).stimulus_null(measure)
    scores = one.scores.iloc[best]
    tested = {measure: means, f"p_{measure}": scores[f"p_stimuli_{measure}"]}
    return Result(scores.assign(**tested), {}, null={measure: pool.draws})
