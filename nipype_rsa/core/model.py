"""The options of a feature-RSA model, and which of them go together."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from nipype_rsa.core.errors import InputError
from nipype_rsa.core.options import Options, option

METRICS = (
    "pattern_correlation",
    "pattern_discrimination",
    "pattern_rank_percentile",
    "rdm_correlation",
    "voxel_correlation",
    "mse",
    "r_squared",
    "mean_voxelwise_temporal_cor",
)
MATCHING_METRICS = METRICS[:3]
#: What the first four metrics give by chance, under centred scoring.
CHANCE = dict(zip(METRICS[:4], (0.0, 0.0, 0.5, 0.0), strict=True))
OBJECTIVES = ("mse", "pattern_discrimination", "pattern_rank_percentile")

_COMPONENT_OPTIONS = ("max_comps", "ncomp_selection", "ncomp_objective", "ncomp_one_se", "pve_threshold")
_METHOD_OPTIONS = {
    "pls": _COMPONENT_OPTIONS,
    "pca": _COMPONENT_OPTIONS,
    "ridge": ("lambdas", "lambda_selection", "lambda_objective", "lambda_one_se"),
    "glmnet": ("lambdas", "alpha", "cv_glmnet"),
}


@dataclass(frozen=True, repr=False)
class FeatureModel(Options):
    """How features predict patterns, how that is tuned, and how it is scored. Immutable."""

    method: str = option(str, "pls", "The estimator.", choices=tuple(_METHOD_OPTIONS))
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
        chosen: dict[str, Any] = {"method": "ridge", "constant_features": "drop"} | given
        declared = cls.options()
        if unknown := set(chosen) - set(declared):
            raise InputError(f"unknown model options: {', '.join(sorted(unknown))}")
        n_penalties = len(declared["lambdas"].checked("lambdas", given.get("lambdas")) or ())
        if chosen["method"] == "glmnet":
            chosen.setdefault("cv_glmnet", can_tune_by_block and n_penalties != 1)
        elif chosen["method"] == "ridge" and n_penalties == 1:
            chosen.setdefault("lambda_selection", "fixed")
        elif can_tune_by_block:
            chosen.setdefault("lambda_selection" if chosen["method"] == "ridge" else "ncomp_selection", "blocked")
        model = cls(**chosen)
        model._refuse_foreign(given)
        return model

    @property
    def selector(self) -> str:
        """How the penalty or the number of components is chosen."""
        if self.method == "glmnet":
            return "blocked" if self.cv_glmnet else "fixed"
        return getattr(self, f"{self._prefix}_selection")

    @property
    def objective(self) -> str:
        """What the selector optimises."""
        return getattr(self, f"{self._prefix}_objective")

    @property
    def one_se(self) -> bool:
        """Whether the one-SE rule applies."""
        asked = getattr(self, f"{self._prefix}_one_se")
        by_default = self.method != "glmnet" and self.selector in ("loo", "blocked") and self.objective == "mse"
        return by_default if asked is None else asked

    def settings(self) -> dict[str, Any]:
        resolved = super().settings() | {f"{self._prefix}_one_se": self.one_se}
        return {name: value for name, value in resolved.items() if self._applies(name)}

    def __repr__(self) -> str:
        shown = {"method": self.method} | self.changed()
        return f"FeatureModel({', '.join(f'{name}={value!r}' for name, value in shown.items())})"

    @property
    def _prefix(self) -> str:
        return "ncomp" if self.method in ("pls", "pca") else "lambda"

    def _applies(self, name: str) -> bool:
        return name in _METHOD_OPTIONS[self.method] or not any(name in names for names in _METHOD_OPTIONS.values())

    def _refuse_foreign(self, names: Iterable[str]) -> None:
        for name in names:
            if not self._applies(name):
                owners = " or ".join(method for method, own in _METHOD_OPTIONS.items() if name in own)
                raise InputError(
                    f"{name} is an option of {owners}, but the method is {self.method}, "
                    f"whose options are {', '.join(_METHOD_OPTIONS[self.method])}"
                )

    def _check_penalties(self) -> None:
        if self.lambdas == ():
            raise InputError("lambdas is empty; give at least one penalty, or None for the default grid")
        given = len(self.lambdas or ())
        if self.method == "ridge" and self.selector == "fixed" and given != 1:
            raise InputError(f"lambda_selection='fixed' needs exactly one value in lambdas; got {given}")
        if self.method == "glmnet" and not self.cv_glmnet and given > 1:
            raise InputError(f"glmnet takes one value in lambdas, or several with cv_glmnet=True; got {given}")
