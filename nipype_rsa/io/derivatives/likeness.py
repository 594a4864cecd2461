"""Which analyses may go into one group, or be compared with each other."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from nipype_rsa._version import __version__
from nipype_rsa.core.errors import InputError, blame, first_few, repeated
from nipype_rsa.core.options.metrics import GAINS, METRICS
from nipype_rsa.io.derivatives.keys import Described
from nipype_rsa.io.derivatives.provenance import ESTIMATED_WITH, same_regions
from nipype_rsa.io.derivatives.stored import read_sidecar
from nipype_rsa.io.images.atlases import ATLAS_FORMATS

# These change no score.
_KEEPING = ("return_predictions", "return_rdm_vectors", "max_retained_mb")
# These follow from each participant's own trials, unless the user set them.
_AUTOMATIC = ("permutation_scheme", "n_folds")
_OF_THE_TRIALS = ("folds", "n_folds", "n_trials", "gap_volumes", "stimuli_repeat", "rdm_centered_runs", "model_pairs")
# These follow from the features as well.
_OF_THE_DESIGN = ("draws_id", "permutation_scheme", "n_features", "variance_inflation", "models_follow_order")
# What may differ between two feature sets that are compared.
_OF_THE_SET = ("features", "similarity", "similarity_k", "feature_standardize", "control", "joint")
# Settings that format 1 lacks, as they were in effect.
_UNRECORDED = {"alignment_draws": 0, "rdm_centering": "none"}
Analysed = TypeVar("Analysed", bound=Described)
_RUN_AGAIN = "Run the participant level again for everyone"


def check_alike(members: Sequence[Described]) -> None:
    """Refuse a participant who is there twice, analyses that differ, and maps that do not line up."""
    first = members[0]
    with blame(first.key.title):
        identities = [one.subject or one.metadata.get("Estimates") or one.owner for one in members]
        if twice := repeated(identities):
            owners = dict.fromkeys(one.owner for one, own in zip(members, identities, strict=True) if own in twice)
            raise InputError(f"these participants are given twice: {first_few(owners)}")
        if not first.key.atlas and first.key.is_native:
            raise InputError(f"its maps are in each participant's own space, {first.key.space}; use a template space")
        chosen = _chosen_by_user(members)
        for other in members[1:]:
            if other.key != first.key:
                raise InputError(
                    f"the files of {other.owner} are of another analysis: {', '.join(filter(None, other.key))}"
                )
            differences = [
                f"{name} is " + " but ".join(f"{_setting(one, name)} for {one.owner}" for one in (first, other))
                for name in _different_settings(first, other)
                if name in chosen or name not in (*_OF_THE_TRIALS, *_OF_THE_DESIGN)
            ]
            differences += _different_trial_models(first, other)
            if differences:
                raise InputError(f"participants were analysed with different settings: {'; '.join(differences)}")
            if not first.key.atlas:
                _check_same_maps(first, other)
        _check_same_files(members)
        _check_same_names(members)
        if first.key.is_native and _share_an_atlas(members):
            raise InputError(
                f"one atlas file was used in every participant's own space, {first.key.space}; each needs their own"
            )


def check_same_clock(members: Sequence[Described], runs: Sequence[Described]) -> None:
    """Refuse participants whose first volumes were timed otherwise by another version, given the runs of them all."""
    subjects, scope = {one.subject for one in members}, members[0].key.scope
    starts: dict[str, dict[float, str]] = {}
    for run in (run for run in runs if run.subject in subjects and run.key.scope == scope):
        starts.setdefault(run.metadata["PackageVersion"], {})[run.metadata["StartTime"]] = run.owner
    if len(starts) > 1 and not set.intersection(*map(set, starts.values())):
        found = [f"{start:g} s for {owner}" for own in starts.values() for start, owner in list(own.items())[:1]]
        raise InputError(f"different versions of nipype_rsa took StartTime to be {' and '.join(found)}. {_RUN_AGAIN}")


def check_paired(members: Sequence[Described], baseline: Sequence[Described]) -> None:
    """Refuse two feature sets that cannot be compared participant by participant."""
    first, other = members[0], baseline[0]
    if list(map(_identity, members)) != list(map(_identity, baseline)):
        raise InputError("each feature set, or baseline, must have the same participants, in the same order")
    if first.key.kind != "feature" or not first.key.same_but_for_model(other.key):
        raise InputError("only feature RSA of the same regions can be compared")
    if cause := why_not_comparable(members, baseline):
        advice = ". Analyse them in one call, which gives all the same folds" if "folds" in cause else ""
        raise InputError(f"the feature sets cannot be compared, as {cause}{advice}")


def comparable_sets(sets: Sequence[list[Analysed]]) -> list[list[list[Analysed]]]:
    """Feature sets, each as its participants' analyses, in classes of those that can be compared."""
    classes: list[list[list[Analysed]]] = []
    for members in sets:
        if fitting := next((own for own in classes if not any(why_not_comparable(one, members) for one in own)), None):
            fitting.append(members)
        else:
            classes.append([members])
    return classes


def have_one_baseline(sets: Sequence[Described]) -> bool:
    """Whether one participant's gains are all over the same controls, so that they can be compared."""
    baselines = {one.metadata.get("Controls") for one in sets}
    return len(baselines) == 1 and None not in baselines and not any("joint" in one.settings for one in sets)


def why_not_comparable(members: Sequence[Described], baseline: Sequence[Described]) -> str | None:
    """What keeps two feature sets from being compared, given each participant's analysis of each."""
    by_identity = {_identity(one): one for one in baseline}
    shared = [(one, by_identity[_identity(one)]) for one in members if _identity(one) in by_identity]
    if len(shared) < min(2, len(members)):
        return "too few participants have both"
    for first, second in shared:
        if differing := list(_differences(first, second)):
            whose = f" for {first.owner}" if len(members) > 1 else ""
            return f"they differ in {', '.join(differing)}{whose}"
    return None


def rdms_fit(rdm_file: Path, member: Described) -> bool:
    """Whether these are the RDMs that an analysis compared, so that they give its noise ceilings."""
    rdms = read_sidecar(rdm_file)
    settings = {name: value for name, value in rdms["Settings"].items() if name != "random_seed"}
    return settings.items() <= member.settings.items() and not list(_differences_in_data(rdms, member.metadata))


def has_ceilings(member: Described) -> bool:
    is_plain = member.settings.get("rsa_method") != "regression" and "control" not in member.settings
    return member.key.kind == "standard" and bool(member.key.atlas) and is_plain


def shared_settings(members: Sequence[Described]) -> dict[str, Any]:
    """The settings that hold for every member."""
    settings = members[0].settings.items()
    return {name: value for name, value in settings if all(one.settings.get(name) == value for one in members)}


def differing_sources(members: Sequence[Described]) -> list[str]:
    """Of nodes' own files, whose settings do not say which features and atlas were used."""
    sources = [set(one.metadata["Sources"]) for one in members if not one.key.task] or [set()]
    return sorted(set.union(*sources) - set.intersection(*sources))


def _chosen_by_user(members: Sequence[Described]) -> set[str]:
    """The automatic settings that were set for some member, and so must be the same for all."""
    chosen = {name for one in members for name in one.metadata.get("Chosen", ()) if name in _AUTOMATIC}
    if any(one.settings.get("permutation_scheme") == "predictions" for one in members):
        chosen.add("permutation_scheme")
    if len({one.metadata.get("PackageVersion", __version__) for one in members}) > 1:
        # With the same trials or the same file, only a choice or the version itself can make these differ.
        if len({one.settings.get("n_trials") for one in members}) == 1:
            chosen.add("n_folds")
        if _is_one_file(members[0].settings.get("features")):
            chosen.add("n_features")
    return chosen


def _different_trial_models(first: Described, other: Described) -> list[str]:
    """Of results from Python, where both know theirs."""
    own, rival = (one.metadata.get(ESTIMATED_WITH, {}) for one in (first, other))
    names = [name for name in own if name in rival and own[name] != rival[name]]
    return [f"{name} is {own[name]} for {first.owner} but {rival[name]} for {other.owner}" for name in names]


def _is_one_file(setting: str | None) -> bool:
    return "sha256" in (setting or "")


def _share_an_atlas(members: Sequence[Described]) -> bool:
    first, second = (set(one.metadata.get("Checksums", ())) for one in members[:2])
    images = [place for place in first & second if place.startswith("atlas: ") and place.endswith(ATLAS_FORMATS)]
    return bool(images) or _is_one_file(members[0].settings.get("atlas"))


def _check_same_names(members: Sequence[Described]) -> None:
    """Regions are matched by name, so one atlas must have given everyone the same."""
    first = members[0]
    n_unnamed = {sum(source.startswith("atlas[") for source in one.metadata["Sources"]) for one in members}
    if len(n_unnamed) > 1 and any("atlas[0]" in one.metadata["Sources"] for one in members):
        raise InputError("the participants' lists of masks differ in length; give the masks as a dict by name")
    if not _is_one_file(first.settings.get("atlas")):
        return
    for other in members[1:]:
        names = pd.concat([first.scores["name"], other.scores["name"]], axis=1, join="inner", keys=["own", "other"])
        for region, own, rival in names[names["own"] != names["other"]].itertuples():
            raise InputError(f"region {region} is {own} for {first.owner} but {rival} for {other.owner}. {_RUN_AGAIN}")


def _check_same_maps(first: Described, other: Described) -> None:
    for one, rival in ((first, other), (other, first)):
        if missing := sorted(name for name in set(rival.columns) - set(one.columns) if _is_always_mapped(name)):
            raise InputError(
                f"{one.owner} lacks the map of {first_few(missing)}, which {rival.owner} has; run it again"
            )
    grid, other_grid = first.places.grid, other.places.grid
    assert grid and other_grid
    if not grid.matches(other_grid):
        raise InputError(
            f"the maps of {first.owner} are on {grid.describe()}, and those of {other.owner} on {other_grid.describe()}"
        )


def _is_always_mapped(column: str) -> bool:
    """Reliability is measured only for those whose stimuli repeat, and a saved searchlight keeps no diagnostics."""
    return column in (*METRICS, *GAINS) or column.startswith(("p_", "pfwe_", "baseline_"))


def _check_same_files(members: Sequence[Described]) -> None:
    seen: dict[str, tuple[str, Described]] = {}
    for one in members:
        for place, checksum in one.metadata.get("Checksums", {}).items():
            first_checksum, first = seen.setdefault(place, (checksum, one))
            if checksum != first_checksum:
                raise InputError(
                    f"{first.owner} and {one.owner} were analysed with different versions of a shared input ({place}). "
                    + _RUN_AGAIN
                )


def _differences(first: Described, second: Described) -> Iterator[str]:
    """Between one participant's analyses of two feature sets."""
    yield from (name for name in _different_settings(first, second) if name not in (*_OF_THE_SET, *_OF_THE_DESIGN))
    yield from _differences_in_data(first.metadata, second.metadata)


def _differences_in_data(first: dict[str, Any], second: dict[str, Any]) -> Iterator[str]:
    """Between two sidecars of one participant. What either does not record is no difference."""
    if _runs_behind(first) != _runs_behind(second):
        yield "their runs"
    elif "Estimates" in first and "Estimates" in second and first["Estimates"] != second["Estimates"]:
        yield "their trial estimates"
    if not same_regions(first, second):
        yield "the files of their regions"
    elif "Regions" in first and "Regions" in second and first["Regions"] != second["Regions"]:
        yield "their regions"


def _runs_behind(metadata: dict[str, Any]) -> list[str]:
    return [source for source in metadata["Sources"] if source.startswith("bids:")]


def _identity(member: Described) -> str | None:
    return member.subject or member.metadata.get("Patterns")


def _different_settings(first: Described, second: Described) -> list[str]:
    names = sorted({*first.settings, *second.settings} - set(_KEEPING))
    return [name for name in names if _setting(first, name) != _setting(second, name)]


def _setting(member: Described, name: str) -> Any:
    return member.settings.get(name, _UNRECORDED.get(name))
