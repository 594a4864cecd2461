"""Options of the steps around the model: trial estimates, folds, permutation tests and RDMs."""

from collections.abc import Sequence
from dataclasses import dataclass

from nipype_rsa.core.errors import InputError
from nipype_rsa.core.limits import LIMITS
from nipype_rsa.core.options.declaration import Options, option
from nipype_rsa.core.options.metrics import MAIN_METRICS, METRICS

MOTION = ("trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z")
SCHEMES = ("auto", "free", "within", "circular", "stretches", "predictions")
#: These need neither repeats nor runs.
PLAIN_DISTANCES = ("correlation", "cosine", "euclidean")
DISTANCES = (*PLAIN_DISTANCES, "mahalanobis", "crossnobis")
VECTOR_COMPARISONS = ("spearman", "pearson", "tau-a", "cosine")
COMPARISONS = (*VECTOR_COMPARISONS, "whitened-cosine", "whitened-pearson", "regression")


@dataclass(frozen=True)
class TrialModel(Options):
    """How each trial's response is estimated from a run."""

    trial_model: str = option(
        str, "lss", "One model for each trial (lss), or one for all trials (lsa).", choices=("lss", "lsa")
    )
    hrf: str = option(str, "glover", "The haemodynamic response.", choices=("glover", "spm"))
    noise_model: str = option(str, "ar1", "The temporal noise model.", choices=("ar1", "ols"))
    high_pass: float = option(float, 128.0, "The cut-off of the cosine drift, in seconds; 0 for none.", low=0)
    confounds: tuple[str, ...] = option(
        str,
        MOTION,
        "Confound columns or patterns (a_comp_cor_0[0-4]); or one of nilearn's strategies: simple, scrubbing, "
        "compcor; or none.",
        many=True,
    )
    fd_threshold: float | None = option(
        float, None, "Censor volumes whose framewise displacement is above this, in mm.", low=0
    )
    signal_scaling: str = option(
        str, "percent", "Percent of each voxel's mean, or the image's own units.", choices=("percent", "none")
    )
    start_time: float | None = option(
        float,
        None,
        "The time of the first volume on the events' clock, in seconds, in place of the sidecar's StartTime.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if 0 < self.high_pass < 1:
            raise InputError(f"high_pass is in seconds: for {self.high_pass:g} Hz, give {1 / self.high_pass:.0f}")


@dataclass(frozen=True)
class FoldOptions(Options):
    """How trials become the rows and folds of feature RSA."""

    run_normalization: str = option(
        str,
        "center",
        "Remove each voxel's mean over a run's trials before feature RSA, z-score it, or neither.",
        choices=("center", "zscore", "none"),
    )
    cv: str = option(
        str,
        "auto",
        "Hold out runs, or stimuli. auto holds out runs with their stimuli, or stimuli if that leaves too little.",
        choices=("auto", "run", "stimulus"),
    )
    n_folds: int | None = option(int, None, "Group the runs or stimuli into this many folds.", low=2)


@dataclass(frozen=True)
class PermutationOptions(Options):
    """How the null distribution is drawn."""

    n_permutations: int = option(
        int, 0, "The number of draws that repeat the whole analysis.", low=0, high=LIMITS["permutations"]
    )
    permutation_scheme: str = option(
        str, "auto", "Which stimuli may be exchanged. auto follows the trial order.", choices=SCHEMES
    )
    permutation_metrics: Sequence[str] = option(
        str, MAIN_METRICS, "The feature-RSA metrics to test. Fewer are faster.", choices=tuple(METRICS), many=True
    )
    random_seed: int = option(int, 0, "The seed of the draws and of stimulus folds.", low=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.permutation_metrics:
            raise InputError(f"no metric to test; choose from {', '.join(METRICS)}")
        object.__setattr__(self, "permutation_metrics", tuple(dict.fromkeys(self.permutation_metrics)))


@dataclass(frozen=True)
class AlignmentOptions(Options):
    """The test of feature RSA that needs no fit."""

    alignment_draws: int = option(
        int, 1000, "The draws of the alignment test; 0 for no test.", low=0, high=LIMITS["permutations"]
    )


@dataclass(frozen=True)
class GainOptions(Options):
    """What several feature sets add to each other."""

    joint: bool = option(bool, False, "Also fit one model of all feature sets, and test each one's gain over the rest.")


@dataclass(frozen=True)
class RDMOptions(Options):
    """How neural RDMs are made."""

    rdm_metric: str | None = option(
        str,
        None,
        "The distance between conditions. The default is crossnobis when every condition is in two or more runs, "
        "else correlation without same-run pairs.",
        choices=DISTANCES,
    )
    rdm_noise: str | None = option(
        str,
        None,
        "The noise normalisation of crossnobis and mahalanobis. The default is diagonal, if trials repeat enough.",
        choices=("diagonal", "shrinkage", "none"),
    )


@dataclass(frozen=True)
class ComparisonOptions(Options):
    """How neural RDMs are compared with models."""

    rsa_method: str = option(str, "spearman", "How RDMs are compared.", choices=COMPARISONS)
    feature_distance: str | None = option(
        str, None, "Make a model RDM from each feature set, with this distance.", choices=PLAIN_DISTANCES
    )


@dataclass(frozen=True)
class GroupOptions(Options):
    """How participants are combined."""

    group_test: str = option(
        str,
        "both",
        "Test over both stimuli and participants, or over participants alone, which holds for these stimuli only.",
        choices=("both", "participants"),
    )


def score_columns(models: Sequence[str], rsa_method: str) -> list[str]:
    """The columns of classical RSA's scores, with the tested ones first."""
    prefixes = ("semipartial_", "beta_") if rsa_method == "regression" else ("",)
    return [prefix + name for prefix in prefixes for name in models]
