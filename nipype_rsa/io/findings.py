"""What derivatives say, in words: for the reports and for the command's summary."""

from collections.abc import Iterator, Sequence

import pandas as pd

from nipype_rsa.core.errors import count, first_few
from nipype_rsa.io.collection import SCORED, Stored

#: The metrics that tables show, from the easiest to read.
SHORT_NAMES = {
    "pattern_rank_percentile": "Rank",
    "pattern_discrimination": "Discrimination",
    "pattern_correlation": "Correlation",
    "rdm_correlation": "RDM correlation",
    "r_squared": "R²",
    "reliability": "Reliability",
}


def headline_measures(one: Stored) -> list[str]:
    """Feature RSA's easiest tested metric, or each model of classical RSA."""
    if "models" in one.settings:
        return one.measures[: len(one.settings["models"])]
    return [
        next((name for name in (*SHORT_NAMES, *one.measures) if f"p_{name}" in one.scores), "pattern_rank_percentile")
    ]


def verdict(one: Stored, measure: str) -> str:
    """One sentence on what was found."""
    scores, name = one.scores, measure.replace("_", " ")
    if scores[measure].isna().all():
        return f"No region has a score for {name}."
    if f"pfwe_{measure}" not in scores:
        best = scores.iloc[scores[measure].argmax()]
        where = f", in {best['name']}" if "name" in best else ""
        return f"The highest score ({name}) is {best[measure]:.3f}{where}. There was no test."
    found = scores[scores[f"pfwe_{measure}"] <= 0.05].sort_values(measure, ascending=False)
    if one.key.kind != "comparison" or found.empty:
        claim = (
            "Neither set predicts better"
            if one.key.kind == "comparison"
            else f"Above chance in {_places(found, scores)}"
        )
        return f"{claim} ({name}, family-wise p ≤ 0.05)."
    sides = zip(one.key.model.split(" minus "), (found[found[measure] > 0], found[found[measure] < 0]), strict=True)
    wins = [f"{model} predicts better in {_places(rows, scores)}" for model, rows in sides if len(rows)]
    return f"{'; '.join(wins)} ({name}, family-wise p ≤ 0.05)."


def warnings_of(stored: Sequence[Stored]) -> Iterator[str]:
    """Each once, with what it is about."""
    about: dict[str, list[str]] = {}
    for one in stored:
        for message in (*one.metadata.get("Warnings", ()), *filter(None, [one.metadata.get("NoRunScores")])):
            about.setdefault(message, []).append(one.key.run or (one.key.title if one.key.kind in SCORED else ""))
    for message, places in about.items():
        yield message if "" in places else f"{first_few(dict.fromkeys(places), 3)}: {message}"


def _places(found: pd.DataFrame, scores: pd.DataFrame) -> str:
    if "name" not in scores:
        return f"{len(found):,} of {len(scores):,} searchlights"
    return f"{len(found):,} of {count(len(scores), 'region')}" + f": {first_few(found['name'], 6)}" * bool(len(found))
