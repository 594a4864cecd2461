"""One participant's analysis in Python, with the options, defaults and numbers of the command."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias, overload

import pandas as pd

from nipype_rsa.api.arguments import (
    checked_options,
    data_of,
    named_sources,
    pattern_input,
    region_choice,
    texts,
)
from nipype_rsa.api.computation import Computation, results_of
from nipype_rsa.api.data import Data
from nipype_rsa.api.estimation import cleaned_patterns, film_volumes, open_runs, run_notes
from nipype_rsa.api.feature_recipes import feature_recipes
from nipype_rsa.api.rdm_recipes import RSARecipe
from nipype_rsa.api.recipe import Recipe
from nipype_rsa.api.result import AnalysisResult
from nipype_rsa.core.errors import InputError, warn_of
from nipype_rsa.core.numeric.workers import Workers
from nipype_rsa.core.options.declaration import Option
from nipype_rsa.core.options.model import FeatureModel, KeepingOptions
from nipype_rsa.core.options.steps import (
    AlignmentOptions,
    ComparisonOptions,
    FoldOptions,
    GainOptions,
    PermutationOptions,
    RDMOptions,
    TrialModel,
)
from nipype_rsa.io.sources import Source, as_source

_FEATURE_OPTIONS = FoldOptions, FeatureModel, PermutationOptions, AlignmentOptions, GainOptions
TableLike: TypeAlias = pd.DataFrame | str | Path


@overload
def analyze(
    patterns: Any,
    trials: Any,
    features: TableLike | None = None,
    atlas: Any = None,
    searchlight: float | None = None,
    mask: Any = None,
    **options: Any,
) -> AnalysisResult: ...
@overload
def analyze(
    patterns: Any,
    trials: Any,
    features: Mapping[str, TableLike],
    atlas: Any = None,
    searchlight: float | None = None,
    mask: Any = None,
    **options: Any,
) -> dict[str, AnalysisResult]: ...
def analyze(
    patterns: Any,
    trials: Any,
    features: Any = None,
    atlas: Any = None,
    searchlight: float | None = None,
    mask: Any = None,
    *,
    control: Any = None,
    atlas_labels: Any = None,
    mesh: Any = None,
    similarity: Any = None,
    similarity_k: int = 0,
    stimulus_column: str | Sequence[str] | None = None,
    select: str | Sequence[str] | None = None,
    n_jobs: int = 1,
    progress: bool = True,
    **options: Any,
) -> AnalysisResult | dict[str, AnalysisResult]:
    """Feature RSA of one participant's trials: automatic folds, ridge and the alignment test, as the command does it.

    Parameters
    ----------
    patterns : (n_trials, n_voxels) array, 4D image, SurfaceImage or path
        Or a list of those, one for each run.
    trials : DataFrame or path
        A row for each pattern, in the order shown, with ``stimulus``, ``run`` and any other columns. Or a list with a
        table for each run.
    features : DataFrame indexed by stimulus, or path
        A dict of those, by name, gives a dict of results, which `compare_models` takes.
    atlas : label image or path, nilearn atlas or labels masker, dict of masks, `Regions`, or an integer for each column
        0 is no region. With neither atlas nor searchlight, the whole mask is one region.
    searchlight : float
        The radius in mm, in place of an atlas.
    mask : image, masker or path
        By default, wherever the patterns hold data. With an array, it says where the columns are, in the order of
        nilearn's maskers.
    control : DataFrame indexed by stimulus, or path
        What the features must predict beyond; or a dict of several, by name. The scores then have ``gain_`` columns.
    atlas_labels : DataFrame, dict, list or path
        The regions' names; by default the atlas's own, or the lookup table beside it.
    mesh : nilearn mesh or path
        For a searchlight on the surface; by default that of a SurfaceImage.
    similarity, similarity_k
        A square table labelled by stimulus, in place of the features, and the dimensions to keep of it.
    stimulus_column, select
        The trial columns that name the stimulus, and rules such as ``"correct=1"`` for which rows are trials.
    n_jobs : int
        Cores to use; -1 for all.
    progress : bool
        Show a progress bar once the work has taken two seconds.
    **options
        Named as the flags are, such as ``n_permutations=1000``, ``method="pls"`` or ``joint=True``.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> features = pd.DataFrame(rng.normal(size=(40, 3)), index=[f"word{k}" for k in range(40)])
    >>> trials = pd.DataFrame({"stimulus": features.index, "run": np.repeat([1, 2, 3, 4], 10)})
    >>> patterns = features.to_numpy() @ rng.normal(size=(3, 20)) + rng.normal(size=(40, 20))
    >>> result = analyze(patterns, trials, features, alignment_draws=99)
    >>> print(result["brain"]["p_alignment"])
    0.01
    """
    options = checked_options(options, *_FEATURE_OPTIONS)
    choice = region_choice(atlas, atlas_labels, searchlight, mesh)
    data = data_of(pattern_input(patterns, trials, mask), choice, atlas, select)
    if features is not None and similarity is not None:
        raise InputError("give features or similarity, not both")
    models = _by_name(features, "features"), _by_name(similarity, "similarity"), _controls(control)
    columns = texts(stimulus_column, "stimulus_column")
    recipes = feature_recipes(options, *models, similarity_k=similarity_k, stimulus_column=columns)
    return _results(recipes, data, Workers(n_jobs, progress))


@overload
def analyze_time_series(
    bold: Any,
    features: TableLike,
    atlas: Any = None,
    searchlight: float | None = None,
    mask: Any = None,
    **options: Any,
) -> AnalysisResult: ...
@overload
def analyze_time_series(
    bold: Any,
    features: Mapping[str, TableLike],
    atlas: Any = None,
    searchlight: float | None = None,
    mask: Any = None,
    **options: Any,
) -> dict[str, AnalysisResult]: ...
def analyze_time_series(
    bold: Any,
    features: Any,
    atlas: Any = None,
    searchlight: float | None = None,
    mask: Any = None,
    *,
    control: Any = None,
    events: Any = None,
    film: str | Sequence[str] | None = None,
    confounds_file: Any = None,
    repetition_time: float | None = None,
    lags: Sequence[float] | None = None,
    atlas_labels: Any = None,
    mesh: Any = None,
    stimulus_column: str | Sequence[str] | None = None,
    select: str | Sequence[str] | None = None,
    n_jobs: int = 1,
    progress: bool = True,
    **options: Any,
) -> AnalysisResult | dict[str, AnalysisResult]:
    """Feature RSA of films or stories: each run is cleaned, and its volumes are predicted from delayed features.

    Parameters
    ----------
    bold : 4D image, SurfaceImage, path or (n_volumes, n_voxels) array
        Or a list of those, one for each run.
    features : DataFrame or path
        A row for each sample: the film if there are several, ``time`` in seconds, and the features. A dict of those,
        by name, gives a dict of results.
    events, film
        For each run, a table of which film plays when, or else the film that the whole run shows. Neither is needed if
        the features are of one film, or are listed by run.
    lags : list of float
        Delays in seconds, in place of the HRF.

    Notes
    -----
    Other arguments are those of `estimate_trials` and `analyze`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> features = pd.DataFrame({"time": np.arange(600), "loudness": rng.normal(size=600)})
    >>> bold = rng.normal(100, 1, size=(300, 20))
    >>> analyze_time_series(bold, features, repetition_time=2, start_time=0).settings["folds"]
    '5 contiguous blocks, 15 volumes apart from their training sets'
    """
    options = checked_options(options, TrialModel, *_FEATURE_OPTIONS, without=("trial_model", "noise_model"))
    models, controls, workers = _by_name(features, "features"), _controls(control), Workers(n_jobs, progress)
    choice, runs = (
        region_choice(atlas, atlas_labels, searchlight, mesh),
        open_runs(bold, mask, confounds_file, repetition_time, options),
    )
    if len(times := {run.t_r for run in runs}) > 1:
        raise InputError(f"the runs of a time series must have one TR; they have {sorted(times)}")
    sources = [*models.values(), *controls.values()]
    selection = texts(stimulus_column, "stimulus_column"), texts(select, "select")
    showings = film_volumes(runs, sources, events, texts(film, "film"), *selection)
    delays = Option(float, None, "", many=True).checked("lags", lags) or ()
    recipes = feature_recipes(options, models, {}, controls, repetition_time=runs[0].t_r, lags=delays)
    data = data_of(cleaned_patterns(runs, showings), choice, atlas)
    return _results(recipes, data, workers, lambda: run_notes(runs))


def analyze_rdms(
    patterns: Any,
    trials: Any,
    model_rdms: Mapping[str, TableLike] | None = None,
    atlas: Any = None,
    searchlight: float | None = None,
    mask: Any = None,
    *,
    features: Mapping[str, TableLike] | None = None,
    control: Any = None,
    vector: bool = False,
    atlas_labels: Any = None,
    mesh: Any = None,
    stimulus_column: str | Sequence[str] | None = None,
    select: str | Sequence[str] | None = None,
    n_jobs: int = 1,
    progress: bool = True,
    **options: Any,
) -> AnalysisResult:
    """Standard RSA of one participant's trials, or with ``vector`` vector RSA, as the command does it.

    Parameters
    ----------
    model_rdms : dict of DataFrame or path
        Square tables of distances, labelled by stimulus.
    features : dict of DataFrame or path
        Feature sets to make model RDMs from, by ``feature_distance``.
    control : DataFrame or path
        A model RDM or a feature set, or a dict of those by name. The scores are then partial correlations.
    **options
        Such as ``rdm_metric="crossnobis"``, ``rsa_method="tau-a"`` or ``n_permutations=1000``.

    Notes
    -----
    Other arguments are those of `analyze`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> shapes = pd.DataFrame(rng.normal(size=(8, 5)), index=list("abcdefgh"))
    >>> trials = pd.DataFrame({"stimulus": list("abcdefgh") * 4, "run": np.repeat([1, 2, 3, 4], 8)})
    >>> result = analyze_rdms(rng.normal(size=(32, 20)), trials, {"shape": model_rdm(shapes)})
    >>> result.measures, result.settings["rdm_metric"]
    (['shape'], 'crossnobis')
    """
    groups = RDMOptions, ComparisonOptions, PermutationOptions
    recipe = RSARecipe(
        options=checked_options(options, *groups, without=["permutation_metrics"]),
        stimulus_column=texts(stimulus_column, "stimulus_column"),
        model_rdms=named_sources(model_rdms, "model_rdms"),
        features=named_sources(features, "features"),
        control=_controls(control),
        vector=vector,
    )
    choice = region_choice(atlas, atlas_labels, searchlight, mesh)
    data = data_of(pattern_input(patterns, trials, mask), choice, atlas, select)
    return Computation(recipe, data, Workers(n_jobs, progress)).run().warned()


def _by_name(models: Any, role: str, name: str = "") -> dict[str, Source]:
    """One that is not in a dict gets this name."""
    if models is None or (isinstance(models, Mapping) and models):
        return named_sources(models, role)
    return {name: as_source(models, role)}


def _controls(control: Any) -> dict[str, Source]:
    return {} if isinstance(control, Mapping) and not control else _by_name(control, "control", "control")


def _results(recipes: Mapping[str, Recipe], data: Data, workers: Workers, notes: Callable[[], list[str]] = list) -> Any:
    """``notes`` gives what was noticed in making the patterns."""
    if not data.places.are_listed and any(KeepingOptions.of(one.options).spans_regions for one in recipes.values()):
        raise InputError("predictions and RDM vectors are kept for atlases, not searchlights")
    results = dict(results_of(recipes, data, workers))
    for name, result in results.items():
        result.notes = notes() + result.notes
        result.metadata["Model"] = name or None
    warn_of(dict.fromkeys(message for result in results.values() for message in result.warnings), stacklevel=3)
    return results[""] if list(results) == [""] else results
