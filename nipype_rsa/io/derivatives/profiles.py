"""The profile of regions by models: as a table, as maps, and in a sentence."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import count, first_few
from nipype_rsa.core.inference.rivals import Profile
from nipype_rsa.core.results import is_reserved
from nipype_rsa.io.derivatives.outputs import Outputs
from nipype_rsa.io.derivatives.stored import Stored
from nipype_rsa.io.images.places import Places
from nipype_rsa.io.names import as_label

_TABLE = "desc-profile_metrics.tsv"
_BETWEEN_NAMES = ", "


@dataclass(frozen=True, eq=False)
class ModelProfile:
    #: Any names, indexed by region.
    regions: pd.DataFrame
    models: list[str]
    measure: str
    #: As in `Profile`.
    means: np.ndarray
    best: np.ndarray
    is_tied: np.ndarray

    @classmethod
    def of(cls, profile: Profile, models: Sequence[str], regions: pd.DataFrame, measure: str) -> "ModelProfile":
        return cls(regions, list(models), measure, *profile)

    @classmethod
    def read(cls, stored: Stored) -> "ModelProfile":
        """Of a study, whose models' names hold no comma. That of a searchlight has no means."""
        models, measure = stored.metadata["Models"], stored.metadata["BestBy"]
        if (table := stored.read_table(_TABLE)) is None:
            maps = stored.scores
            best, is_tied = maps["best"].to_numpy(np.int64) - 1, maps[[f"tied_{name}" for name in models]] > 0
            return cls(maps[[]], models, measure, np.full(is_tied.shape, np.nan), best, is_tied.to_numpy())
        listed = (table["best_model"] + _BETWEEN_NAMES + table["tied_models"]).str.split(_BETWEEN_NAMES)
        best, is_tied = pd.Index(models).get_indexer(table["best_model"]), [np.isin(models, own) for own in listed]
        means = table[list(map(_heading, models))].to_numpy(np.float64)
        return cls(table.set_index("region")[["name"]], models, measure, means, best, np.array(is_tied))

    def metadata(self) -> dict[str, Any]:
        return {"Models": self.models, "BestBy": self.measure}

    def best_first(self, most: int | None = None) -> np.ndarray:
        """The rows, by the score of their best model."""
        return np.argsort(-np.fmax.reduce(self.means, axis=1), kind="stable")[:most]

    def table(self, rows: Any = slice(None)) -> pd.DataFrame:
        names, best = np.array([*self.models, ""], dtype=object), self.best[rows]
        others = self.is_tied[rows] & (np.arange(len(self.models)) != best[:, None])
        columns = {"best_model": names[best], "tied_models": [_BETWEEN_NAMES.join(names[:-1][own]) for own in others]}
        columns |= dict(zip(map(_heading, self.models), self.means[rows].T, strict=True))
        regions = self.regions.iloc[rows]
        return pd.concat([regions, pd.DataFrame(columns, regions.index)], axis=1)

    def numbers(self) -> pd.DataFrame:
        """For maps: the place of the ``best`` model, from 1, and whether each is best or tied."""
        columns = {"best": self.best + 1} | {f"tied_{name}": self.is_tied[:, k] for k, name in enumerate(self.models)}
        return pd.DataFrame(columns, self.regions.index, dtype=np.float64)[self.best >= 0]

    def verdict(self, noun: str, holds_for: str | None) -> str:
        return f"{self._finding(noun)} The p-values hold for {holds_for}." if holds_for else "There was no test."

    def _finding(self, noun: str) -> str:
        has_scores = np.isfinite(self.means) if np.isfinite(self.means).any() else np.ones_like(self.is_tied)
        is_decided, how = (has_scores & ~self.is_tied).any(axis=1), self.measure.replace("_", " ")
        of_all = f"of {count(int((self.best >= 0).sum()), noun)} ({how}, family-wise p ≤ 0.05)"
        if not is_decided.any():
            return f"No model can be told from the best in any {of_all}."
        wins = [f"{self.models[model]} in {n:,}" for model, n in Counter(self.best[is_decided]).most_common()]
        return f"The best model beats another in {is_decided.sum():,} {of_all}. There, it is {first_few(wins, 8)}."

    def write(self, outputs: Outputs, places: Places) -> dict[str, Any]:
        if places.are_listed:
            return {"profile": outputs.table(_TABLE, self.table().reset_index(names="index"))}
        assert places.grid
        names = {f"tied_{name}": f"desc-profile_meas-tied{as_label(name)}" for name in self.models}
        return {"maps": outputs.maps({"best": "desc-profile_meas-best"} | names, places.grid, self.numbers())}


def _heading(model: str) -> str:
    return f"{model}_model" if is_reserved(model) else model
