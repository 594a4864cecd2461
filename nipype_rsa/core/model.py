"""The options of a feature-RSA model, and which of them go together."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from nipype_rsa.core.errors import InputError
from nipype_rsa.core.estimators import METHODS, estimator_of
from nipype_rsa.core.options import Options, option

if TYPE_CHECKING:
    from nipype_rsa.core.estimators._base import Estimator

OBJECTIVES = ("mse", "pattern_discrimination", "pattern_rank_percentile")
#: Where the workflow's model differs from `FeatureModel()`, and how it is tuned where blocks allow.
STUDY_DEFAULTS: dict[str, Any] = {"method": "ridge", "constant_features": "drop"}
BLOCKED_TUNING: dict[str, Any] = {"lambda_selection": "blocked", "ncomp_selection": "blocked", "cv_glmnet": True}

_OF_EVERY_METHOD = (
    "method",
    "feature_standardize",
    "constant_features",
    "score_on",
    "return_predictions",
    "return_rdm_vectors",
    "max_retained_mb",
)


@dataclass(frozen=True, repr=False)
class FeatureModel(Options):
    """How features predict patterns, how that is tuned, and how it is scored. Immutable."""

    method: str = option(str, "pls", "The estimator.", choices=METHODS)
    feature_standardize: str | None = option(
        str,
        None,
        "Z-score the features, or only centre them. The default is scale, or center for a similarity matrix.",
        choices=("scale", "center"),
    )
    constant_features: str = option(
        str, "error", "Refuse constant features under scale, or give them zero weight.", choices=("error", "drop")
    )
    score_on: str = option(
        str, "centered", "Subtract the training mean pattern before scoring, or not.", choices=("centered", "raw")
    )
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
    lambdas: tuple[float, ...] | None = option(
        float, None, "Ridge and glmnet: the penalties to try, in place of the default grid.", low=0, many=True
    )
    lambda_selection: str = option(
        str, "gcv", "Ridge: how the penalty is chosen.", choices=("gcv", "loo", "blocked", "fixed")
    )
    lambda_objective: str = option(str, "mse", "Ridge: what blocked selection optimises.", choices=OBJECTIVES)
    lambda_one_se: bool | None = option(
        bool, None, "Ridge: take the largest penalty within one SE of the best. On by default for mse."
    )
    alpha: float = option(float, 0.5, "Glmnet: the lasso share of the penalty.", low=0, high=1)
    cv_glmnet: bool = option(bool, False, "Glmnet: choose the penalty by blocked cross-validation.")
    return_predictions: bool = option(bool, False, "Keep the out-of-fold predictions and observations.")
    return_rdm_vectors: bool = option(bool, False, "Keep the predicted and observed RDMs.")
    max_retained_mb: float = option(float, 1024.0, "The most memory that kept results may take, in MB.", low=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._refuse_foreign(self.changed())
        self._check_penalties()
        if self.objective != "mse" and self.selector != "blocked":
            raise InputError(
                f"{self._prefix}_objective={self.objective!r} needs {self._prefix}_selection='blocked'; "
                f"with {self.selector!r} the only objective is 'mse'"
            )
        if self.one_se and self.selector not in ("loo", "blocked"):
            raise InputError(
                f"{self._prefix}_one_se needs {self._prefix}_selection 'loo' or 'blocked'; got {self.selector!r}"
            )
        if "pve_threshold" in self.changed() and self.selector != "pve":
            raise InputError(f"pve_threshold needs ncomp_selection='pve'; got {self.selector!r}")

    @classmethod
    def for_study(cls, given: dict[str, Any], can_tune_by_block: bool = True) -> "FeatureModel":
        """The workflow's model: ridge that drops constant features and is tuned by block, unless told otherwise."""
        declared = cls.options()
        if unknown := set(given) - set(declared):
            raise InputError(f"unknown model options: {', '.join(sorted(unknown))}")
        chosen = STUDY_DEFAULTS | {name: declared[name].checked(name, value) for name, value in given.items()}
        tuning = BLOCKED_TUNING if can_tune_by_block else {}
        if len(chosen.get("lambdas") or ()) == 1:
            tuning = {"lambda_selection": "fixed"}
        own = estimator_of(chosen["method"]).options
        model = cls(**({name: value for name, value in tuning.items() if name in own} | chosen))
        model._refuse_foreign(given)
        return model

    @property
    def estimator(self) -> type["Estimator"]:
        return estimator_of(self.method)

    @property
    def selector(self) -> str:
        """How the penalty or the number of components is chosen."""
        if self._applies(name := f"{self._prefix}_selection"):
            return getattr(self, name)
        return "blocked" if self.cv_glmnet else "fixed"

    @property
    def objective(self) -> str:
        """What the selector optimises."""
        return getattr(self, f"{self._prefix}_objective")

    @property
    def one_se(self) -> bool:
        """Whether the one-SE rule applies."""
        name = f"{self._prefix}_one_se"
        if (asked := getattr(self, name)) is not None:
            return asked
        return self._applies(name) and self.selector in ("loo", "blocked") and self.objective == "mse"

    def settings(self) -> dict[str, Any]:
        resolved = super().settings() | {f"{self._prefix}_one_se": self.one_se}
        return {name: value for name, value in resolved.items() if self._applies(name)}

    def __repr__(self) -> str:
        shown = {"method": self.method} | self.changed()
        return f"FeatureModel({', '.join(f'{name}={value!r}' for name, value in shown.items())})"

    @property
    def _prefix(self) -> str:
        return self.estimator.parameter

    def _applies(self, name: str) -> bool:
        return name in _OF_EVERY_METHOD or name in self.estimator.options

    def _refuse_foreign(self, names: Iterable[str]) -> None:
        for name in names:
            if not self._applies(name):
                owners = " or ".join(method for method in METHODS if name in estimator_of(method).options)
                raise InputError(
                    f"{name} is an option of {owners}, but the method is {self.method}, "
                    f"whose options are {', '.join(self.estimator.options)}"
                )

    def _check_penalties(self) -> None:
        if self.lambdas == ():
            raise InputError("lambdas is empty; give at least one penalty, or None for the default grid")
        given = len(self.lambdas or ())
        if self.lambda_selection == "fixed" and given != 1:
            raise InputError(f"lambda_selection='fixed' needs exactly one value in lambdas; got {given}")
        if self.selector == "fixed" and given > 1:
            raise InputError(f"{self.method} takes one value in lambdas, or several with cv_glmnet=True; got {given}")
