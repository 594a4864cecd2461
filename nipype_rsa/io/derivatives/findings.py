"""What derivatives say, in words: for the reports and for the command's summary."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from nipype_rsa.core.errors import count, first_few
from nipype_rsa.core.inference.group_level import THESE_STIMULI
from nipype_rsa.core.inference.group_statistics import least_p
from nipype_rsa.core.inference.p_values import ALPHA
from nipype_rsa.core.options.metrics import ALIGNMENT, EFFECT_SIZE, GAINS, MAIN_CEILING, MAIN_GAIN, direction
from nipype_rsa.io.derivatives.keys import Described
from nipype_rsa.io.derivatives.profiles import ModelProfile
from nipype_rsa.io.derivatives.stored import SCORED, Stored

#: The measures that tables show: the test that leads, and then the effect sizes from the easiest to read.
SHORT_NAMES = {
    MAIN_GAIN: "Gain in rank",
    "alignment": "Alignment",
    "pattern_rank_percentile": "Rank",
    MAIN_CEILING: "Ceiling of rank",
    f"ceiling_share_{EFFECT_SIZE}": "Share of ceiling",
    "pattern_discrimination": "Discrimination",
    "pattern_correlation": "Correlation",
    "rdm_correlation": "RDM correlation",
    "r_squared": "R²",
    "gain_r_squared": "Gain in R²",
    "r_squared_share": "Share of joint R²",
}
_P_VALUES = {"p": "p", "pfwe": "FWE p", "pfdr": "FDR p"}


def headline_measures(one: Described, without: Container[str] = ()) -> list[str]:
    """Feature RSA's first tested measure, or each model of classical RSA."""
    if "models" in one.settings:
        return one.measures[: len(one.settings["models"])]
    tested = (name for name in (*SHORT_NAMES, *one.measures) if f"p_{name}" in one.scores and name not in without)
    # A comparison of classical models has one measure, which is named after its method.
    return [next(tested, EFFECT_SIZE if EFFECT_SIZE in one.scores else one.measures[0])]


def best_first(one: Described, measure: str) -> pd.DataFrame:
    """The scores in that order, with regions that have none last."""
    return one.scores.sort_values(measure, ascending=direction(measure, one.scores) < 0, kind="stable")


def score_headings(measures: Sequence[str], *p_values: str) -> dict[str, str]:
    """The first columns of a table, and what to call them: the region, and each measure with these p-values."""
    headings = {"name": "Region"}
    for name in measures:
        headings[name] = SHORT_NAMES.get(name, name)
        headings |= {f"{p}_{name}": _P_VALUES[p] for p in p_values}
    return headings


def best_place(one: Described, measure: str) -> tuple[str, pd.Series]:
    """The name of the best region, or where the best searchlight is, and its row of the scores."""
    best = best_first(one, measure).iloc[0]
    return best.get("name") or one.places.locate(best.name), best


def verdict(one: Described, measure: str) -> str:
    """What was found, in a sentence or two."""
    scores, name = best_first(one, measure), measure.replace("_", " ")
    if scores[measure].isna().all():
        return f"No region has a score for {name}."
    place, best = best_place(one, measure)
    peak = f"is {best[measure]:.3f}, {one.places.preposition} {place}"
    peak += f", where the rank is {best[EFFECT_SIZE]:.3f}." if measure == ALIGNMENT and EFFECT_SIZE in best else "."
    if f"pfwe_{measure}" not in scores:
        return f"The best score ({name}) {peak} There was no test."
    found = scores[scores[f"pfwe_{measure}"] <= ALPHA]
    is_comparison, n_participants = one.key.is_comparison, len(one.metadata.get("Participants", ()))
    is_by_t = (is_comparison or measure in GAINS) and one.metadata.get("HoldsFor") != THESE_STIMULI
    needs_flips = not is_by_t or one.settings.get("tfce")
    if n_participants and least_p(n_participants, two_sided=is_comparison) > ALPHA and needs_flips:
        claim = f"{n_participants} participants are too few for any result to be significant"
    elif is_comparison:
        claim = _winners(one, found, measure)
    else:
        claim = f"{_what_is_beaten(one, measure)} in {_places(found, scores)}"
    sentence = f"{claim} ({name}, family-wise p ≤ 0.05)."
    return sentence if one.places.are_listed or is_comparison else f"{sentence} The best score {peak}"


def controls_in_words(settings: Mapping[str, Any]) -> str:
    """What an analysis goes beyond, or ""."""
    return " and ".join([*(["the other sets"] if "joint" in settings else []), *settings.get("control", [])])


def profiles(stored: Sequence[Stored]) -> list[Stored]:
    return sorted((one for one in stored if one.key.is_profile), key=lambda one: (not one.key.atlas, one.key))


def profile_table(profile: ModelProfile, with_scores: bool) -> pd.DataFrame:
    """For reading, with the best regions first."""
    table = profile.table(profile.best_first())
    table["tied_models"] = [first_few(names.split(", "), 6) or "none" for names in table["tied_models"]]
    headings = {"name": "Region", "best_model": "Best", "tied_models": "Tied with it"}
    return (table if with_scores else table[list(headings)]).rename(columns=headings)


def warnings_of(stored: Sequence[Stored]) -> Iterator[str]:
    """Each once, with what it is about."""
    return (f"{about}{message}" for message, about in topics_of(stored).items())


def topics_of(stored: Sequence[Stored]) -> dict[str, str]:
    """Each warning, and the words before it that say what it is about: none, if that is the whole participant."""
    places: dict[str, dict[str, None]] = defaultdict(dict)
    for one in stored:
        place = one.key.run or (one.key.title if one.key.kind in SCORED or one.key.is_profile else "")
        for message in (*one.metadata.get("Warnings", ()), *filter(None, [one.metadata.get("NoRunScores")])):
            places[message][place] = None
    return {message: "" if "" in own else f"{first_few(own, 3)}: " for message, own in places.items()}


def _what_is_beaten(one: Described, measure: str) -> str:
    beyond = controls_in_words(one.settings)
    if measure in GAINS:
        return f"Adds to {beyond}"
    return f"Above chance, beyond {beyond}," if beyond and "models" in one.settings else "Above chance"


def _winners(one: Described, found: pd.DataFrame, measure: str) -> str:
    sides = zip(one.key.models, (found[found[measure] > 0], found[found[measure] < 0]), strict=True)
    wins = [f"{model} predicts better in {_places(rows, one.scores)}" for model, rows in sides if len(rows)]
    return "; ".join(wins) or "Neither model predicts better"


def _places(found: pd.DataFrame, scores: pd.DataFrame) -> str:
    if "name" not in scores:
        return f"{len(found):,} of {len(scores):,} searchlights"
    share = f"{len(found):,} of {count(len(scores), 'region')}"
    return f"{share}: {first_few(found['name'], 6)}" if len(found) else share
