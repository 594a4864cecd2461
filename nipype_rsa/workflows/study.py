"""What a user asks for at the participant level."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nipype_rsa.core.errors import InputError
from nipype_rsa.core.options.declaration import Options, flag_of
from nipype_rsa.core.options.model import FeatureModel, KeepingOptions
from nipype_rsa.core.options.pairs import checked_pairs
from nipype_rsa.core.options.steps import (
    PLAIN_DISTANCES,
    AlignmentOptions,
    ComparisonOptions,
    FoldOptions,
    GainOptions,
    PermutationOptions,
    RDMOptions,
    TrialModel,
)
from nipype_rsa.io.names import as_label, check_distinct, labelled_pairs

OPTION_GROUPS: tuple[type[Options], ...] = (
    TrialModel,
    FoldOptions,
    FeatureModel,
    PermutationOptions,
    AlignmentOptions,
    GainOptions,
    RDMOptions,
    ComparisonOptions,
)
#: The fields of a study that hold files by name.
NAMED_FILES = ("features", "similarity", "model_rdms", "control", "atlases", "atlas_labels")


@dataclass(kw_only=True)
class Study:
    """The arguments of `init_feature_rsa_wf`. Each is the flag of the same name.

    Attributes
    ----------
    features, similarity, model_rdms, control, atlases, atlas_labels : dict
        Files by name. ``{subject}`` may stand in a path.
    options : dict
        Any options of the trial model, folds, feature model, permutations and RDMs, such as ``{"method": "pls"}``.
    queued : bool
        Shape the work for a cluster: fewer and longer jobs, with the trivial steps left in the main process.
    """

    bids_dir: Path
    output_dir: Path
    fmriprep_dir: Path | None = None
    estimates_dir: Path | None = None
    participant_label: Sequence[str] = ()
    task: str | None = None
    space: str | None = None
    bids_filters: Mapping[str, Any] = field(default_factory=dict)
    features: Mapping[str, str | Path] = field(default_factory=dict)
    similarity: Mapping[str, str | Path] = field(default_factory=dict)
    similarity_k: int = 0
    model_rdms: Mapping[str, str | Path] = field(default_factory=dict)
    control: Mapping[str, str | Path] = field(default_factory=dict)
    compare: Sequence[Any] = ()
    atlases: Mapping[str, str | Path] = field(default_factory=dict)
    atlas_labels: Mapping[str, str | Path] = field(default_factory=dict)
    searchlight: float | None = None
    mesh: str | Path | None = None
    stimulus_column: Sequence[str] = ()
    select: Sequence[str] = ()
    time_series: bool = False
    lags: Sequence[float] = ()
    vector_rsa: bool = False
    allow_pickle: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)
    omp_nthreads: int = 1
    queued: bool = False

    def __post_init__(self) -> None:
        for name in ("bids_dir", "output_dir", "fmriprep_dir", "estimates_dir", "mesh"):
            if getattr(self, name) is not None:
                setattr(self, name, _absolute(getattr(self, name)))
        for name in ("participant_label", "stimulus_column", "select"):
            setattr(self, name, [value] if isinstance(value := getattr(self, name), str) else list(value))
        self.participant_label = list(dict.fromkeys(label.removeprefix("sub-") for label in self.participant_label))
        made_into_rdms = [*self.features] if self.options.get("feature_distance") else []
        for names in ([*self.features, *self.similarity], [*self.model_rdms, *made_into_rdms]):
            check_distinct([*names, *self.control])
        check_distinct(list(self.atlases))
        for name in NAMED_FILES:
            setattr(self, name, {as_label(key): _absolute(path) for key, path in getattr(self, name).items()})
        self.compare = checked_pairs(labelled_pairs(self.compare), self.feature_sets)
        if unknown := set(self.options) - {name for group in OPTION_GROUPS for name in group.options()}:
            raise InputError(f"unknown options: {', '.join(sorted(unknown))}")
        for group in OPTION_GROUPS:
            if group is FeatureModel:
                FeatureModel.for_study(group.among(self.options))
            else:
                group.of(self.options)
        if contradictions := list(self._contradictions()):
            raise InputError("; ".join(contradictions))

    @property
    def feature_sets(self) -> list[str]:
        return [*self.features, *self.similarity]

    @property
    def compares_rdms(self) -> bool:
        return bool(self.model_rdms or (self.features and self.options.get("feature_distance")))

    @property
    def trial_model(self) -> TrialModel:
        return TrialModel.of(self.options)

    def inputs_of(self, node: Any) -> dict[str, Any]:
        """An option reaches every kind of node that has an input of its name."""
        names = node.input_spec.class_trait_names()
        return {name: value for name, value in self.options.items() if name in names and value is not None}

    def _contradictions(self) -> Iterator[str]:
        options, needs_models = self.options, "needs --model-rdm, or --features with --feature-distance"
        if not (self.features or self.similarity or self.model_rdms):
            yield "there is nothing to analyse: give --features, --similarity or --model-rdm"
        if options.get("joint") and len(self.feature_sets) < 2:
            yield "--joint needs two or more feature sets; for one set beside a --control, leave it out"
        if self.vector_rsa and not self.compares_rdms:
            yield f"--vector-rsa {needs_models}"
        if "rsa_method" in options and not self.compares_rdms:
            yield f"--rsa-method {needs_models}"
        if options.get("rdm_noise", "none") != "none" and options.get("rdm_metric") in PLAIN_DISTANCES:
            yield f"--rdm-noise is for crossnobis and mahalanobis, not {options['rdm_metric']}"
        if not set(self.atlas_labels) <= set(self.atlases):
            yield "--atlas-labels names an atlas that --atlas does not"
        if self.similarity_k and not self.similarity:
            yield "--similarity-k needs --similarity"
        if self.lags and not self.time_series:
            yield "--lags needs --time-series"
        if self.time_series and (self.similarity or self.compares_rdms or self.estimates_dir):
            yield "--time-series takes --features only, and no imported estimates"
        if self.estimates_dir and (of_trials := TrialModel.among(options)):
            yield f"{', '.join(map(flag_of, of_trials))} cannot apply to imported estimates"
        if KeepingOptions.of(options).spans_regions and self.searchlight is not None and not self.atlases:
            yield "predictions and RDM vectors are saved for atlases, not searchlights"


def for_subject(path: str | Path, subject: str) -> Path:
    """Fill in ``{subject}``, which is the label without ``sub-``."""
    return Path(str(path).replace("{subject}", subject))


def _absolute(path: str | Path) -> Path:
    return Path(os.path.normpath(Path(path).expanduser().absolute()))
