"""What an analysis returns, and the warnings that its scores call for."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import count, first_few, warn_of
from nipype_rsa.core.labels import find_region
from nipype_rsa.core.options.metrics import MEASURES
from nipype_rsa.core.options.steps import score_columns
from nipype_rsa.core.regions.chunks import MIN_VOXELS, TOO_FEW_VOXELS
from nipype_rsa.core.retained import Predictions, RDMVectors

OK = "ok"
NOT_CONVERGED = "a fit did not converge"
_STATUSES = pd.Series([OK, "no defined score", NOT_CONVERGED, TOO_FEW_VOXELS]).array
_LABEL_COLUMNS = (
    "index",
    "name",
    "region",
    "trial",
    "condition",
    "status",
    "holds_for",
    "n",
    "n_voxels",
    "n_dropped_voxels",
    "first_model",
    "second_model",
    "best_model",
    "tied_models",
)
_PREFIXES = ("p_", "z_", "pfwe_", "pfdr_", "null_", "ci_", "ceiling_", "beta_", "semipartial_")


@dataclass(eq=False, repr=False)
class Result:
    """The outcome of an analysis. Parts that it did not produce are None.

    Attributes
    ----------
    scores : DataFrame
        A row per region, indexed by its ID.
    settings : dict
        The resolved options.
    folds : DataFrame
        Feature RSA: a row per region and fold, with the tuning choice and the first three metrics.
    predictions, rdm_vectors
        Feature RSA: what ``return_predictions`` and ``return_rdm_vectors`` kept.
    trials : DataFrame
        Vector RSA: a row per region and trial, with a column per model.
    null : dict
        Permutation tests: the (n_regions, n_draws) draws of each tested column. Alignment has its own number of
        them. `analyze` packs large arrays at a byte a value: index those, or call ``np.asarray``.
    influence : dict
        For each score, (n_regions, 20): how far each group of stimuli moved it. Group tests need these.
    stimuli : array
        What the draws relabel, where that is known.
    notes : list of str
        Warnings about the design. `warnings` adds those about the scores.
    """

    scores: pd.DataFrame
    settings: dict[str, Any]
    notes: list[str] = field(default_factory=list)
    folds: pd.DataFrame | None = None
    predictions: Predictions | None = None
    rdm_vectors: RDMVectors | None = None
    trials: pd.DataFrame | None = None
    null: dict[str, Any] | None = None
    influence: dict[str, Any] | None = None
    stimuli: np.ndarray | None = None

    def __getitem__(self, region: Any) -> pd.Series:
        """The scores of the region with this ID or name."""
        return self.scores.iloc[find_region(region, self.scores.index, self.scores.get("name"))]

    def __contains__(self, region: Any) -> bool:
        return region in self.scores.index or region in list(self.scores.get("name", ()))

    # Otherwise Python would iterate by looking up the regions 0, 1, 2 and so on.
    __iter__ = None

    @property
    def measures(self) -> list[str]:
        """The columns that are scores."""
        return measures_among(self.scores.columns, self.settings)

    @property
    def scheme(self) -> str | None:
        """The permutation scheme that was used."""
        return self.settings.get("permutation_scheme")

    @property
    def warnings(self) -> list[str]:
        """Everything that a reader of the scores should know."""
        return list(dict.fromkeys(self.notes + _score_warnings(self.scores, self.settings)))

    def warned(self) -> Self:
        """Raise each warning as an `AnalysisWarning` at the user's call."""
        warn_of(self.warnings, stacklevel=3)
        return self

    def __repr__(self) -> str:
        table = self.scores.to_string(max_rows=12, max_cols=10, float_format="{:.3g}".format)
        return "\n".join([f"<Result: {count(len(self.scores), 'region')}>", table, *self.warnings])


def measures_among(columns: Container[str], settings: Mapping[str, Any]) -> list[str]:
    """The columns that are scores, in a table that was made with these settings."""
    if "compared" in settings:
        return settings["compared"]
    if "models" in settings:
        return score_columns(settings["models"], settings["rsa_method"])
    return [name for name in MEASURES if name in columns]


def is_reserved(name: str) -> bool:
    """Whether tables of scores use this name for something other than a model or a metric."""
    return name in _LABEL_COLUMNS or name.startswith(_PREFIXES)


def region_table(
    ids: np.ndarray,
    sizes: np.ndarray,
    n_voxels: np.ndarray,
    columns: dict[str, np.ndarray],
    unscored: np.ndarray,
    unconverged: np.ndarray | bool = False,
) -> pd.DataFrame:
    """The scores table: each region's usable and dropped voxels, its status, and then the columns."""
    status = _STATUSES.take(np.where(n_voxels < MIN_VOXELS, 3, np.where(unconverged, 2, unscored)))
    table = {"n_voxels": n_voxels, "status": status, **columns, "n_dropped_voxels": sizes - n_voxels}
    return pd.DataFrame(table, index=pd.Index(ids, name="region"), copy=False)


def _score_warnings(scores: pd.DataFrame, settings: Mapping[str, Any]) -> list[str]:
    if "status" not in scores:
        return []
    messages = []
    of_all = f"of {count(len(scores), 'region')}"
    if (dropped := scores["n_dropped_voxels"].values).any():
        messages.append(
            f"Dropped voxels that are constant or not finite from {np.count_nonzero(dropped):,} {of_all} "
            f"(at most {dropped.max():,} from one)."
        )
    status = scores["status"]
    for cause in sorted(set(status.tolist()) - {OK}):
        failed = scores.index[status == cause]
        verdict = "Unreliable or no scores" if cause == NOT_CONVERGED else "No scores"
        messages.append(f"{verdict} for {len(failed):,} {of_all} ({first_few(failed)}): {cause}.")
    ends = [("min", "smallest", "Smaller lambdas may predict better; with gcv and many features, prefer blocked.")]
    # The default grid ends where a larger penalty would change nothing.
    if settings.get("lambdas"):
        ends.append(("max", "largest", "Add larger lambdas, or use the default grid."))
    for end, word, meaning in ends:
        column = f"lambda_{end}_boundary_fraction"
        if column in scores and (n_regions := np.count_nonzero(scores[column].values > 0.5)):
            messages.append(f"In {n_regions:,} {of_all}, most folds chose the {word} penalty of the grid. {meaning}")
    return messages
