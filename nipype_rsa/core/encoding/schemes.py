"""Which permutation scheme a feature design gets."""

import numpy as np

from nipype_rsa.core.design.feature_design import Design
from nipype_rsa.core.encoding.feature_table import FeatureTable
from nipype_rsa.core.errors import InputError, LeakyFoldsError
from nipype_rsa.core.inference.exchangeability import CLEARLY_TIED, Similarity, choose_scheme, measure_ties
from nipype_rsa.core.inference.relabelling import Relabelling
from nipype_rsa.core.labels import equal_rows


def feature_relabelling(table: FeatureTable, scheme: str, seed: int) -> Relabelling:
    """The draws for a design, with ``"auto"`` resolved."""
    design = table.design
    kinds = equal_rows(design.features[design.rows.units.first_rows])
    if scheme != "predictions":
        _check_units(design, kinds)
    similarities = [_similarity(table)] if scheme == "auto" else []
    scheme = choose_scheme(scheme, similarities, design.rows.schedule, _why_no_rotation(design))
    return Relabelling(scheme, seed, design.rows.units, design.rows.schedule, kinds)


def check_stimulus_folds(table: FeatureTable) -> None:
    """Folds that cut across runs leak when similar stimuli were shown close together."""
    ties = measure_ties([_similarity(table)], table.design.rows.schedule)
    # Runs that are more alike than chance, as in a balanced design, leak nothing.
    for tied_to, score in (("the order of trials", abs(ties.order)), ("the runs", ties.run)):
        if score > CLEARLY_TIED:
            raise LeakyFoldsError(
                f"the features are tied to {tied_to} ({score:.1f} sd), so stimulus folds would leak: similar stimuli "
                "share noise, and pure noise can score far from chance. Hold out runs instead (--cv run), or name "
                "a --permutation-scheme (within or free) to go on with these folds"
            )


def _similarity(table: FeatureTable) -> Similarity:
    return Similarity.of_features(table.standardized(np.arange(table.values.shape[1])).T)


def _check_units(design: Design, kinds: np.ndarray) -> None:
    if not design.features_follow_stimuli:
        raise InputError(
            "trials of one stimulus have different features, so a draw cannot give them one new row. "
            "Give each distinct feature row its own stimulus ID"
        )
    if (
        design.rows.stimuli is None
        and (spanning := np.flatnonzero(design.splitter.blocks.codes != design.splitter.blocks.codes[kinds])).size
    ):
        raise InputError(
            f"rows {kinds[spanning[0]]} and {spanning[0]} have equal features in different blocks, so it is unclear "
            "whether they show one stimulus. Give FeatureDesign the stimuli, one ID for each trial"
        )


def _why_no_rotation(design: Design) -> str | None:
    if design.splitter.kind == "stimulus":
        return "the folds hold out stimuli, not runs"
    if design.tests_trained_stimuli:
        return "some stimuli are both trained on and tested"
    if design.rows.schedule.stimuli_span_runs:
        return "some stimuli repeat across runs, and rotating each run would give their trials different features"
    by_run = np.argsort(design.rows.schedule.runs, kind="stable")
    for fold in design.folds:
        places = np.flatnonzero(np.isin(by_run, fold.test))
        if ((np.diff(places) > 1) & (np.diff(design.rows.schedule.runs[by_run[places]]) == 0)).any():
            return "the folds cut across runs"
    return None
