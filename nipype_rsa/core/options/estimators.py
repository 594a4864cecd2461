"""Each estimator's own options, which of them go together, and how they tune it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from nipype_rsa.core.errors import InputError
from nipype_rsa.core.options.declaration import Options, option

OBJECTIVES = ("mse", "pattern_discrimination", "pattern_rank_percentile")


class Tuning(NamedTuple):
    """How the penalty or the number of components is chosen."""

    selector: str
    objective: str = "mse"
    one_se: bool = False


@dataclass(frozen=True)
class EstimatorOptions(Options):
    def tuning(self) -> Tuning:
        """Refuses options that do not go together."""
        raise NotImplementedError

    @classmethod
    def study_tuning(cls, given: Mapping[str, Any], can_tune_by_block: bool) -> dict[str, Any]:
        """The options that tune it in a study, unless they are among those given."""
        raise NotImplementedError


@dataclass(frozen=True)
class ComponentOptions(EstimatorOptions):
    """Of PLS and PCA."""

    max_comps: int = option(int, 10, "PLS and PCA: the most components to try.", low=1)
    ncomp_selection: str = option(
        str, "loo", "PLS and PCA: how the number of components is chosen.", choices=("loo", "blocked", "pve", "max")
    )
    ncomp_objective: str = option(str, "mse", "PLS and PCA: what blocked selection optimises.", choices=OBJECTIVES)
    ncomp_one_se: bool | None = option(
        bool, None, "PLS and PCA: take the fewest components within one SE of the best. On by default for mse."
    )
    pve_threshold: float = option(
        float, 0.9, "PLS and PCA: the share of feature variance that pve selection must reach.", low=1e-9, high=1
    )

    def tuning(self) -> Tuning:
        if "pve_threshold" in self.changed() and self.ncomp_selection != "pve":
            raise InputError(f"pve_threshold needs ncomp_selection='pve'; got {self.ncomp_selection!r}")
        return _tuning(self, "ncomp_selection", "ncomp_objective", "ncomp_one_se")

    @classmethod
    def study_tuning(cls, given: Mapping[str, Any], can_tune_by_block: bool) -> dict[str, Any]:
        return {"ncomp_selection": "blocked"} if can_tune_by_block else {}

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"ncomp_one_se": self.tuning().one_se}


@dataclass(frozen=True)
class _PenaltyOptions(EstimatorOptions):
    lambdas: tuple[float, ...] | None = option(
        float, None, "Ridge and glmnet: the penalties to try, in place of the default grid.", low=0, many=True
    )

    def _count_penalties(self) -> int:
        if self.lambdas == ():
            raise InputError("lambdas is empty; give at least one penalty, or None for the default grid")
        return len(self.lambdas or ())


@dataclass(frozen=True)
class RidgeOptions(_PenaltyOptions):
    lambda_selection: str = option(
        str, "gcv", "Ridge: how the penalty is chosen.", choices=("gcv", "loo", "blocked", "fixed")
    )
    lambda_objective: str = option(str, "mse", "Ridge: what blocked selection optimises.", choices=OBJECTIVES)
    lambda_one_se: bool | None = option(
        bool,
        None,
        "Ridge: take the largest penalty within one SE of the best. On by default for mse, but not in the blocked "
        "tuning of a study.",
    )

    def tuning(self) -> Tuning:
        n_given = self._count_penalties()
        if self.lambda_selection == "fixed" and n_given != 1:
            raise InputError(f"lambda_selection='fixed' needs exactly one value in lambdas; got {n_given}")
        return _tuning(self, "lambda_selection", "lambda_objective", "lambda_one_se")

    @classmethod
    def study_tuning(cls, given: Mapping[str, Any], can_tune_by_block: bool) -> dict[str, Any]:
        if len(given.get("lambdas") or ()) == 1:
            return {"lambda_selection": "fixed"}
        if not can_tune_by_block or given.get("lambda_selection", "blocked") != "blocked":
            return {}
        # Real blocks differ in their error far more than penalties do, so the rule mostly takes the largest.
        return {"lambda_selection": "blocked", "lambda_one_se": False}

    def check_for_bands(self) -> None:
        """Refuse what banded ridge cannot do."""
        selector, objective, one_se = self.tuning()
        if selector == "loo":
            raise InputError("banded ridge needs lambda_selection 'blocked', 'gcv' or 'fixed'; got 'loo'")
        if objective != "mse":
            raise InputError(f"banded ridge needs lambda_objective='mse'; got {objective!r}")
        if one_se:
            raise InputError(
                "banded ridge has no one-SE rule, as no one penalty is the largest. Turn lambda_one_se off"
            )
        if 0 in (self.lambdas or ()):
            raise InputError("banded ridge needs lambdas above 0, or sets that overlap have no one fit")

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"lambda_one_se": self.tuning().one_se}


@dataclass(frozen=True)
class ElasticNetOptions(_PenaltyOptions):
    alpha: float = option(float, 0.5, "Glmnet: the lasso share of the penalty.", low=0, high=1)
    cv_glmnet: bool = option(bool, False, "Glmnet: choose the penalty by blocked cross-validation.")

    def tuning(self) -> Tuning:
        n_given = self._count_penalties()
        if n_given > 1 and not self.cv_glmnet:
            raise InputError(f"glmnet takes one value in lambdas, or several with cv_glmnet=True; got {n_given}")
        return Tuning("blocked" if self.cv_glmnet else "fixed")

    @classmethod
    def study_tuning(cls, given: Mapping[str, Any], can_tune_by_block: bool) -> dict[str, Any]:
        return {"cv_glmnet": can_tune_by_block and len(given.get("lambdas") or ()) != 1}


#: The options of each ``method``.
METHOD_OPTIONS: dict[str, type[EstimatorOptions]] = {
    "glmnet": ElasticNetOptions,
    "pca": ComponentOptions,
    "pls": ComponentOptions,
    "ridge": RidgeOptions,
}


def _tuning(options: Options, selector_name: str, objective_name: str, one_se_name: str) -> Tuning:
    """From the three options with these names."""
    selector, objective, one_se = (getattr(options, name) for name in (selector_name, objective_name, one_se_name))
    has_segments = selector in ("loo", "blocked")
    if objective != "mse" and selector != "blocked":
        raise InputError(
            f"{objective_name}={objective!r} needs {selector_name}='blocked'; "
            f"with {selector!r} the only objective is 'mse'"
        )
    if one_se and not has_segments:
        raise InputError(f"{one_se_name} needs {selector_name} 'loo' or 'blocked'; got {selector!r}")
    if one_se is None:
        one_se = has_segments and objective == "mse"
    return Tuning(selector, objective, one_se)
