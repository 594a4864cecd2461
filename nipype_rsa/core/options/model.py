"""The options of a feature-RSA model: those of every method, and those of each estimator."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from nipype_rsa.core.errors import InputError
from nipype_rsa.core.options.declaration import Options, option
from nipype_rsa.core.options.estimators import (
    METHOD_OPTIONS,
    ComponentOptions,
    ElasticNetOptions,
    EstimatorOptions,
    RidgeOptions,
    Tuning,
)

#: Second names of options, as flags and in Python.
ALIASES = {"save_predictions": "return_predictions", "save_rdm_vectors": "return_rdm_vectors"}
_STUDY_CHOICES: dict[str, Any] = {"method": "ridge", "constant_features": "drop", "score_on": "standardized"}
#: Where a study's model differs from `FeatureModel()`, under each method. A switch that a study turns off is not
#: listed, as its default depends on the selector and its flag must keep both forms.
STUDY_DEFAULTS = _STUDY_CHOICES | {
    name: value for own in METHOD_OPTIONS.values() for name, value in own.study_tuning({}, True).items() if value
}


@dataclass(frozen=True)
class _FittingOptions(Options):
    method: str = option(str, "pls", "The estimator.", choices=tuple(METHOD_OPTIONS))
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
        str,
        "centered",
        "Score in the training rows' z units; in those, whitened by their correlations between voxels; about their "
        "mean pattern; or as the patterns are.",
        choices=("standardized", "whitened", "centered", "raw"),
    )
    rdm_centering: str = option(
        str,
        "none",
        "For rdm_correlation: take each test fold's own mean pattern from its predictions and its observations "
        "(items), and then double-centre their distances (double).",
        choices=("none", "items", "double"),
    )


@dataclass(frozen=True)
class KeepingOptions(Options):
    """What a result holds beside its scores. These change no score."""

    return_predictions: bool = option(bool, False, "Keep the out-of-fold predictions and observations.")
    return_rdm_vectors: bool = option(bool, False, "Keep the predicted and observed RDMs.")
    max_retained_mb: float = option(float, 1024.0, "The most memory that kept results may take, in MB.", low=0)

    @property
    def spans_regions(self) -> bool:
        """Whether a result has arrays over all regions, which a share of the regions cannot give."""
        return self.return_predictions or self.return_rdm_vectors


@dataclass(frozen=True, repr=False)
class FeatureModel(KeepingOptions, ElasticNetOptions, RidgeOptions, ComponentOptions, _FittingOptions):
    """How features predict patterns, how that is tuned, and how it is scored. Immutable."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._refuse_foreign(self.changed())
        self.tuning()

    @classmethod
    def for_study(cls, given: dict[str, Any], can_tune_by_block: bool = True) -> "FeatureModel":
        """The model of `analyze` and the command: ridge, tuned by block and scored in z units.

        It drops constant features. ``given`` has any options that are to differ from that.
        """
        declared = cls.options()
        if unknown := set(given) - set(declared):
            raise InputError(f"unknown model options: {', '.join(sorted(unknown))}")
        chosen = _STUDY_CHOICES | {name: declared[name].checked(name, value) for name, value in given.items()}
        tuning = METHOD_OPTIONS[chosen["method"]].study_tuning(chosen, can_tune_by_block)
        model = cls(**(tuning | chosen))
        model._refuse_foreign(given)
        return model

    @classmethod
    def for_gains(cls, given: dict[str, Any], can_tune_by_block: bool) -> "FeatureModel":
        """The model that banded ridge fits: a study's if that is ridge, or else one that scores as it does."""
        if given.get("method", "ridge") != "ridge":
            given = _FittingOptions.among(given) | {"method": "ridge"}
        return cls.for_study(given, can_tune_by_block)

    @cached_property
    def estimator_options(self) -> EstimatorOptions:
        """Those of its method alone."""
        own = METHOD_OPTIONS[self.method]
        return own(**{name: getattr(self, name) for name in own.options()})

    def tuning(self) -> Tuning:
        """The selector, its objective, and whether the one-SE rule applies."""
        return self.estimator_options.tuning()

    def settings(self) -> dict[str, Any]:
        fitting, keeping = ({name: getattr(self, name) for name in group.options()} for group in _OF_EVERY_METHOD)
        return fitting | self.estimator_options.settings() | keeping

    def __repr__(self) -> str:
        shown = {"method": self.method} | self.changed()
        return f"FeatureModel({', '.join(f'{name}={value!r}' for name, value in shown.items())})"

    def _refuse_foreign(self, names: Iterable[str]) -> None:
        own = METHOD_OPTIONS[self.method].options()
        for name in names:
            owners = [method for method, options in METHOD_OPTIONS.items() if name in options.options()]
            if owners and name not in own:
                raise InputError(
                    f"{name} is an option of {' or '.join(owners)}, but the method is {self.method}, "
                    f"whose options are {', '.join(own)}"
                )


_OF_EVERY_METHOD = _FittingOptions, KeepingOptions
