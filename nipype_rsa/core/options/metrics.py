"""The metrics of feature RSA. Their columns, maps, tests and flags all follow from this table.

It imports no NumPy, as the command line's help lists them.
"""

from collections.abc import Callable, Container
from typing import Any, Literal, NamedTuple, Protocol


class Gathered(Protocol):
    """What a scorer has gathered over the folds, as arrays with a value for each region."""

    @property
    def matching(self) -> Any: ...

    @property
    def moments(self) -> Any: ...

    def rdm_correlations(self) -> Any: ...


class Metric(NamedTuple):
    """What a `Scorer` must gather over the folds, from the cheapest, and how each region's score follows from it."""

    needs: Literal["matches", "moments", "ranks", "distances"]
    score: Callable[[Gathered], Any]
    #: Its value by chance under centred scoring, if it has one. These metrics are tested by default.
    chance: float | None = None
    #: 1 if higher is better, and -1 if lower is.
    sign: int = 1


METRICS = {
    "pattern_correlation": Metric("matches", lambda s: s.matching[0], chance=0.0),
    "pattern_discrimination": Metric("matches", lambda s: s.matching[1], chance=0.0),
    "pattern_rank_percentile": Metric("ranks", lambda s: s.matching[2], chance=0.5),
    "rdm_correlation": Metric("distances", lambda s: s.rdm_correlations(), chance=0.0),
    "voxel_correlation": Metric("moments", lambda s: s.moments.px / (s.moments.pp**0.5 * s.moments.xx**0.5)),
    "mse": Metric("moments", lambda s: s.moments.errors / s.moments.n_values, sign=-1),
    "r_squared": Metric("moments", lambda s: 1 - s.moments.errors / s.moments.xx),
    "mean_voxelwise_temporal_cor": Metric("moments", lambda s: s.moments.temporal),
}
#: Those that each fold has on its own, in the order of `Scorer.matching`.
MATCHING_METRICS = ("pattern_correlation", "pattern_discrimination", "pattern_rank_percentile")
MAIN_METRICS = tuple(name for name, metric in METRICS.items() if metric.chance is not None)
#: The metric that is easiest to read.
EFFECT_SIZE = "pattern_rank_percentile"
#: The statistic of the alignment test. As the larger of two correlations, it is a little above 0 by chance.
ALIGNMENT = "alignment"
#: The metrics whose differences are tested: between feature sets, and as gains.
COMPARED_METRICS = (*MAIN_METRICS, "r_squared")
GAINS = tuple(f"gain_{name}" for name in COMPARED_METRICS)
#: The gain whose test leads, and the ceiling that summaries show.
MAIN_GAIN = f"gain_{EFFECT_SIZE}"
MAIN_CEILING = f"ceiling_{EFFECT_SIZE}"
#: The columns of a feature-RSA table that are scores.
MEASURES = (*METRICS, "reliability", ALIGNMENT, *GAINS)
#: Scores that have no test: of what gains are over, of the joint model, and one set's part of its ``r_squared``.
BANDED_COLUMNS = (
    *(f"{model}_{name}" for model in ("baseline", "joint") for name in COMPARED_METRICS),
    "r_squared_share",
)
#: The columns that a searchlight has maps of.
MAPPED = (
    *MEASURES,
    *BANDED_COLUMNS,
    *(f"ceiling_{part}{name}" for name in COMPARED_METRICS for part in ("", "share_")),
)


def direction(column: str, table: Container[str]) -> int:
    """1 if higher is better in this column of a table of scores, and -1 if lower is."""
    return METRICS[column].sign if column in METRICS and _is_of_feature_rsa(table) else 1


def chance(column: str, table: Container[str]) -> float | None:
    """What this column of a table of scores is by chance, if it can be tested against that."""
    if _is_of_feature_rsa(table):
        return METRICS[column].chance if column in METRICS else 0.0 if column in (ALIGNMENT, *GAINS) else None
    return None if column.startswith("beta_") else 0.0


def _is_of_feature_rsa(table: Container[str]) -> bool:
    # A column of classical RSA is a model RDM, which may well be named mse.
    return all(name in table for name in MATCHING_METRICS)
