"""A methods paragraph, from the settings that were used."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from nipype_rsa._version import __version__
from nipype_rsa.core.encoding.estimators import ESTIMATORS
from nipype_rsa.core.inference.group_level import GENERAL, THESE_STIMULI
from nipype_rsa.core.options.metrics import MAIN_CEILING, MAIN_GAIN
from nipype_rsa.core.options.model import FeatureModel
from nipype_rsa.io.derivatives.findings import controls_in_words
from nipype_rsa.io.derivatives.stored import Stored

REFERENCES = {
    "Gorgolewski et al., 2011": (
        "Nipype: a flexible, lightweight and extensible neuroimaging data processing framework in Python. Frontiers "
        "in Neuroinformatics 5:13."
    ),
    "Mumford et al., 2012": (
        "Deconvolving BOLD activation in event-related designs for multivoxel pattern classification analyses. "
        "NeuroImage 59:2636–2643."
    ),
    "Buchsbaum, rMVPA": "rMVPA: multivoxel pattern analysis in R. github.com/bbuchsbaum/rMVPA.",
    "Kriegeskorte et al., 2008": (
        "Representational similarity analysis: connecting the branches of systems neuroscience. Frontiers in Systems "
        "Neuroscience 2:4."
    ),
    "Walther et al., 2016": (
        "Reliability of dissimilarity measures for multi-voxel pattern analysis. NeuroImage 137:188–200."
    ),
    "Nichols and Holmes, 2002": (
        "Nonparametric permutation tests for functional neuroimaging: a primer with examples. Human Brain Mapping "
        "15:1–25."
    ),
    "Dupré la Tour et al., 2022": "Feature-space selection with banded ridge regression. NeuroImage 264:119728.",
    "Smith and Nichols, 2009": "Threshold-free cluster enhancement. NeuroImage 44:83–98.",
}
_TWO_FACTOR = (
    "Differences between scores were tested by t, with a variance over 20 groups of stimuli, and in a group over "
    "participants too. Family-wise p-values came from the largest t under sign flips of each of those factors."
)
_SELECTORS = {
    "blocked": "tuned by leaving out one training block at a time",
    "loo": "tuned by leaving out one training row at a time",
    "gcv": "tuned by generalised cross-validation",
    "pve": "with components chosen by the feature variance that they explain",
    "max": "with the most components allowed",
    "fixed": "with a fixed penalty",
}
_SCORED = {
    "raw": "as they were",
    "centered": "about the training mean",
    "standardized": "in the z units of the training set",
    "whitened": "in the z units of the training set, after whitening by its shrunk correlation matrix",
}
_RDM_CENTRING = {
    "items": "each test fold's mean pattern was removed",
    "double": "each test fold's mean pattern was removed, and its distances were double-centred",
}
_SCHEMES = {
    "free": "exchanged all stimuli",
    "within": "exchanged stimuli that were shown alike",
    "circular": "rotated the order of each run",
    "stretches": "rotated the order of the stimuli and reversed one stretch of it",
    "blocks": "exchanged whole blocks of stimuli",
    "clips": "exchanged whole clips, or rotated those of unusual length",
    "matched": "exchanged stimuli while keeping the similarity of neighbouring trials' features",
    "predictions": "shuffled the predictions within test folds, without refitting",
}


def methods(
    analyses: Sequence[Stored], profiles: Sequence[Stored], members: Sequence[Stored] = ()
) -> tuple[str, dict[str, str]]:
    """The paragraph and its references. For a group, ``members`` are the participants' analyses."""
    sentences = [f"Analyses used nipype_rsa {__version__}, built on Nipype (Gorgolewski et al., 2011) and nilearn."]
    names = list(dict.fromkeys(one.key.model for one in analyses if one.key.kind == "feature"))
    sets = f"the {names[0]} features" if len(names) == 1 else f"each of the feature sets {', '.join(names)}"
    for step in (_patterns, partial(_analysis, sets=sets), _permutations, _gains):
        sentences += [sentence for one in members or analyses for sentence in step(one)]
    sentences += [sentence for one in analyses if members for sentence in _group(one)]
    sentences += [sentence for one in profiles for sentence in _comparisons(one)]
    text = " ".join(dict.fromkeys(sentences))
    return text, {name: source for name, source in REFERENCES.items() if name in text}


def _patterns(one: Stored) -> Iterator[str]:
    settings = one.settings
    if "confounds" not in settings:
        yield f"Trial estimates were {'made with GLMsingle' if settings['trial_model'] == 'GLMsingle' else 'imported'}."
        return
    drift = f", a cosine drift ({settings['high_pass']:g} s cut-off)" if settings["high_pass"] else ""
    nuisance = f"confounds ({', '.join(settings['confounds'])}){drift} and a constant"
    if "trial_model" in settings:
        how = {
            "lss": "a separate model for each trial (LSS; Mumford et al., 2012)",
            "lsa": "one model of all trials (LSA)",
        }
        noise = "AR(1)" if settings["noise_model"] == "ar1" else "white"
        yield (
            f"Responses were estimated by {how[settings['trial_model']]}, with the {settings['hrf']} HRF, {noise} "
            f"noise, other events, {nuisance}."
        )
    else:
        yield f"Time series were cleaned of {nuisance}."
    limit = settings["fd_threshold"]
    scrubbed = f" and those with framewise displacement above {limit:g} mm" if limit else ""
    units = "were in percent signal change and " if settings["signal_scaling"] == "percent" else ""
    yield f"Data {units}were not smoothed; non-steady-state volumes{scrubbed} were censored."


def _analysis(one: Stored, sets: str) -> Iterator[str]:
    key, settings = one.key, one.settings
    where = (
        f"each region of {key.atlas}" if key.atlas else f"searchlights of radius {settings['searchlight_radius']:g} mm"
    )
    if key.kind != "feature":
        what = "each trial's distances to the trials of other runs" if key.kind == "vector" else "RDMs"
        noise = f", {settings['rdm_noise']} noise normalisation" if settings["rdm_noise"] != "none" else ""
        noise += ", after centring each run" if settings.get("rdm_centered_runs") else ""
        source = "; Walther et al., 2016" if settings["rdm_metric"] == "crossnobis" else ""
        yield (
            f"In {where}, {what} ({settings['rdm_metric']} distance{noise}{source}) were compared with the models "
            f"{', '.join(settings['models'])} by {settings['rsa_method']} (Kriegeskorte et al., 2008)."
        )
        if control := settings.get("control"):
            yield f"The RDMs of {', '.join(control)} were partialled out."
        return
    yield f"In {where}, held-out patterns were predicted from {sets}."
    normalised = {"center": "centred within runs", "zscore": "z-scored within runs", "none": "not normalised by run"}
    yield (
        f"Feature RSA (Buchsbaum, rMVPA) used {_estimator(settings)}. Patterns were "
        f"{normalised[settings['run_normalization']]}, and scored {_SCORED[settings['score_on']]}."
    )
    if centring := _RDM_CENTRING.get(settings.get("rdm_centering", "")):
        yield f"For RDM correlations, {centring}."
    yield f"Cross-validation used {settings['folds'].split(', as ')[0]}."
    if delay := settings.get("delay"):
        treated = f"convolved with the {delay} HRF" if isinstance(delay, str) else f"delayed by {delay} s"
        yield f"Features were {treated}."


def _estimator(settings: dict[str, Any]) -> str:
    model = FeatureModel(**FeatureModel.among(settings))
    tuning = model.tuning()
    text = f"{ESTIMATORS[model.method].title}, {_SELECTORS[tuning.selector]}"
    if tuning.objective != "mse":
        text += f" to maximise {tuning.objective.replace('_', ' ')}"
    return f"{text}, with the one-standard-error rule" if tuning.one_se else text


def _permutations(one: Stored) -> Iterator[str]:
    settings = one.settings
    scheme, seed = settings.get("permutation_scheme", ""), settings["random_seed"]
    if n_aligned := settings.get("alignment_draws"):
        how = "relabelled the stimuli" if scheme == "predictions" else _SCHEMES[scheme]
        yield (
            "The main test was of alignment: over pairs of different stimuli, from different runs or far apart in "
            "time, the correlation of the similarity of whitened patterns with that of the features, weighted towards "
            "their leading or their weak directions, whichever gave more."
        )
        yield f"Its null distribution came from {n_aligned:,} draws (seed {seed}) that {how}."
    if n := settings["n_permutations"]:
        is_feature = one.key.kind == "feature"
        refit = " and repeated all fitting and tuning" if is_feature and scheme != "predictions" else ""
        what = "Null distributions of the metrics" if is_feature else "Null distributions"
        yield f"{what} came from {n:,} draws (seed {seed}) that {_SCHEMES[scheme]}{refit}."
    if n or n_aligned:
        yield "Family-wise p-values used the largest z over regions (Nichols and Holmes, 2002)."


def _gains(one: Stored) -> Iterator[str]:
    if MAIN_CEILING in one.columns:
        yield "Noise ceilings, the scores that the true patterns would get, were estimated from repeated stimuli."
    if MAIN_GAIN not in one.columns:
        return
    yield (
        f"A feature set's gain was the held-out score of banded ridge (Dupré la Tour et al., 2022) with that set, less "
        f"that of {controls_in_words(one.settings)} alone, each model tuned for itself. Gains were tested one-sided."
    )
    yield _TWO_FACTOR


def _comparisons(one: Stored) -> Iterator[str]:
    corrected = "corrected over the regions and the pairs of models"
    if one.metadata["HoldsFor"] == THESE_STIMULI:
        yield f"Models were compared by two-sided sign flips of their paired differences, {corrected}."
    elif one.metadata["HoldsFor"]:
        yield f"Models were compared by two-sided tests of their differences, {corrected}."
        yield _TWO_FACTOR


def _group(one: Stored) -> Iterator[str]:
    if not one.metadata["HoldsFor"]:
        return
    if one.settings["group_test"] == "both":
        yield (
            "The group p-value was the larger of two one-sided tests, each corrected on its own: the group mean "
            "against the group means of the draws, and sign flips of each participant's score minus their null mean."
        )
        if "draws_id" not in one.settings and one.metadata["HoldsFor"] == GENERAL:
            yield (
                "Where participants' draws differed, their group means were widened by the covariance between "
                "participants, estimated from the influence of 20 groups of stimuli."
            )
    else:
        yield "Group p-values came from one-sided sign flips over participants, and hold for these stimuli only."
    if one.settings["tfce"]:
        yield "Group maps were corrected with threshold-free cluster enhancement (Smith and Nichols, 2009)."
