"""What derivatives say, in words: for the reports and for the command's summary."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import pandas as pd

from nipype_rsa.core.errors import count, first_few
from nipype_rsa.core.inference.group_statistics import least_p
from nipype_rsa.core.inference.p_values import ALPHA
from nipype_rsa.core.options.metrics import ALIGNMENT, EFFECT_SIZE, direction
from nipype_rsa.io.derivatives.keys import Described
from nipype_rsa.io.derivatives.likeness import why_not_comparable
from nipype_rsa.io.derivatives.stored import SCORED, Stored

#: The measures that tables show: the test that leads, and then the effect sizes from the easiest to read.
SHORT_NAMES = {
    "alignment": "Alignment",
    "pattern_rank_percentile": "Rank",
    "pattern_discrimination": "Discrimination",
    "pattern_correlation": "Correlation",
    "rdm_correlation": "RDM correlation",
    "r_squared": "R²",
    "reliability": "Reliability",
}
_P_VALUES = {"p": "p", "pfwe": "FWE p", "pfdr": "FDR p"}


def headline_measures(one: Described) -> list[str]:
    """Feature RSA's first tested measure, or each model of classical RSA."""
    if "models" in one.settings:
        return one.measures[: len(one.settings["models"])]
    tested = (name for name in (*SHORT_NAMES, *one.measures) if f"p_{name}" in one.scores)
    return [next(tested, EFFECT_SIZE)]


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
    is_comparison, n_participants = one.key.kind == "comparison", len(one.metadata.get("Participants", ()))
    if n_participants and least_p(n_participants, two_sided=is_comparison) > ALPHA:
        claim = f"{n_participants} participants are too few for any result to be significant"
    else:
        claim = _winners(one, found, measure) if is_comparison else f"Above chance in {_places(found, scores)}"
    sentence = f"{claim} ({name}, family-wise p ≤ 0.05)."
    return sentence if one.places.are_listed or is_comparison else f"{sentence} The best score {peak}"


def comparable_sets(analyses: Sequence[Stored]) -> list[list[Stored]]:
    """Of one participant's analyses, each group of feature sets that were run in the same way on the same atlas."""
    groups: list[list[Stored]] = []
    for one in (one for one in analyses if one.key.kind == "feature" and one.key.atlas):
        if group := next((group for group in groups if _are_comparable(group[0], one)), None):
            group.append(one)
        else:
            groups.append([one])
    return [group for group in groups if len(group) > 1]


def side_by_side(sets: Sequence[Stored]) -> tuple[str, str, pd.DataFrame]:
    """The metric, a sentence on it, and its scores: a row per region, best first, and a column per set."""
    # Alignment falls with the number of features, so it cannot rank them.
    measure = EFFECT_SIZE
    table = pd.DataFrame({one.key.model: one.scores[measure] for one in sets})
    leaders = table.dropna().idxmax(axis=1)
    table = table.loc[table.max(axis=1).sort_values(ascending=False, kind="stable").index]
    wins = ", ".join(f"{model} in {(leaders == model).sum():,}" for model in table)
    sentence = (
        f"Of {count(len(leaders), 'region')}, the best {measure.replace('_', ' ')} comes from {wins}. "
        "Testing these differences takes a group."
    )
    return measure, sentence, table.set_axis(sets[0].scores["name"].reindex(table.index))


def warnings_of(stored: Sequence[Stored]) -> Iterator[str]:
    """Each once, with what it is about."""
    return (f"{about}{message}" for message, about in topics_of(stored).items())


def topics_of(stored: Sequence[Stored]) -> dict[str, str]:
    """Each warning, and the words before it that say what it is about: none, if that is the whole participant."""
    places: dict[str, dict[str, None]] = defaultdict(dict)
    for one in stored:
        place = one.key.run or (one.key.title if one.key.kind in SCORED else "")
        for message in (*one.metadata.get("Warnings", ()), *filter(None, [one.metadata.get("NoRunScores")])):
            places[message][place] = None
    return {message: "" if "" in own else f"{first_few(own, 3)}: " for message, own in places.items()}


def _are_comparable(first: Stored, second: Stored) -> bool:
    return first.key.same_but_for_model(second.key) and not why_not_comparable([first], [second])


def _winners(one: Described, found: pd.DataFrame, measure: str) -> str:
    sides = zip(one.key.models, (found[found[measure] > 0], found[found[measure] < 0]), strict=True)
    wins = [f"{model} predicts better in {_places(rows, one.scores)}" for model, rows in sides if len(rows)]
    return "; ".join(wins) or "Neither set predicts better"


def _places(found: pd.DataFrame, scores: pd.DataFrame) -> str:
    if "name" not in scores:
        return f"{len(found):,} of {len(scores):,} searchlights"
    share = f"{len(found):,} of {count(len(scores), 'region')}"
    return f"{share}: {first_few(found['name'], 6)}" if len(found) else share
