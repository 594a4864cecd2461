"""Which model is best in each region, and how each pair differs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nipype_rsa.api.arguments import optional_source
from nipype_rsa.api.contest import Contest
from nipype_rsa.api.members import Member, member_of
from nipype_rsa.api.result import AnalysisResult, save_files
from nipype_rsa.core.errors import InputError, count, first_few, warn_of
from nipype_rsa.core.options.pairs import Pair, checked_pairs, default_pairs, pairs_with_results
from nipype_rsa.core.options.steps import GroupOptions
from nipype_rsa.core.results import Result
from nipype_rsa.io.derivatives.outputs import Outputs
from nipype_rsa.io.derivatives.profiles import ModelProfile
from nipype_rsa.io.derivatives.result_files import write_atlas
from nipype_rsa.io.images.places import Places
from nipype_rsa.io.names import as_label, check_distinct

if TYPE_CHECKING:
    from nipype_rsa.reports.style import Figure


@dataclass(eq=False, repr=False)
class Comparison:
    """What `compare_models` returns.

    Attributes
    ----------
    differences : DataFrame
        Of an atlas: a row for each pair and region, with each difference, its interval and its p-values.
    pairs : dict
        By (first, second), the same as an `AnalysisResult`, which has images and figures: for up to four models, or
        for the pairs in ``compare``.
    metadata, warnings
        As those of an `AnalysisResult`.
    """

    differences: pd.DataFrame | None
    pairs: dict[Pair, AnalysisResult]
    metadata: dict[str, Any]
    warnings: list[str]
    _profile: ModelProfile
    _places: Places

    @classmethod
    def of(cls, contest: Contest, compare: Any = ()) -> "Comparison":
        with_results = pairs_with_results(contest.names, checked_pairs(compare, contest.names))
        places = contest.line_up.places
        tested = with_results or (default_pairs(contest.names) if places.are_listed else [])
        columns, regions = contest.differences(tested) if tested else {}, contest.line_up.cohort.regions
        pairs = contest.results(tested, columns) if with_results else {}
        table = _long_table(tested, regions, columns).assign(holds_for=contest.holds_for) if places.are_listed else None
        profile = ModelProfile.of(contest.profile(), contest.names, regions, contest.lead)
        metadata = contest.metadata("profile") | {"Settings": contest.settings(len(tested))}
        return cls(table, pairs, metadata, contest.notes(), profile, places)

    @property
    def profile(self) -> pd.DataFrame:
        """A row for each region: its ``best_model``, the ``tied_models`` that are not clearly worse, and all scores."""
        return self._profile.table()

    def to_img(self, model: str | None = None, mesh: Any = None) -> Any:
        """The place of each region's best model, from 1; or, for one model, 1 where it is best or tied, and else 0."""
        maps = self._profile.numbers()
        if model is not None and f"tied_{model}" not in maps:
            raise InputError(f"there is no model {model!r}; there are {first_few(self._profile.models, 12)}")
        return self._places.to_image(maps["best" if model is None else f"tied_{model}"], optional_source(mesh, "mesh"))

    def plot(self, most: int = 30) -> "Figure":
        """The best regions' scores under each model, with the best model and those that tie with it marked."""
        from nipype_rsa.reports.figures import plot_profile

        return plot_profile(self._profile, self._places, most)

    def save(self, folder: str | Path) -> list[Path]:
        """Write its derivative files. If the folder has another result, that is moved to its ``logs/superseded``."""
        return save_files(folder, self.write)

    def write(self, folder: Path, with_atlas: bool = True) -> dict[str, Any]:
        """Write into an empty folder. Returns the paths, by the names of a node's outputs."""
        check_distinct(self._profile.models)
        outputs = Outputs(folder, self.metadata | self._profile.metadata() | {"Warnings": self.warnings})
        written = self._profile.write(outputs, self._places)
        if self.differences is not None:
            table = self.differences.rename(columns={"region": "index"})
            written["differences"] = outputs.table("desc-comparisons_metrics.tsv", table)
        if with_atlas:
            write_atlas(outputs, self._places)
        for pair, result in self.pairs.items():
            # Classical models may be named after feature sets, whose files must not be taken for theirs.
            kind = f"desc-{result.key.kind.split()[0]}_" if result.key.kind != "comparison" else ""
            prefix = f"contrast-{'Minus'.join(map(as_label, pair))}_{kind}"
            outputs.files += result.write(folder, with_atlas=False, prefix=prefix)["out_files"]
        return written | {"out_files": outputs.files}

    def __repr__(self) -> str:
        profile = self._profile
        title = f"<Comparison: {count(len(profile.models), 'model')}, {count(len(profile.means), self._places.noun)}>"
        table = profile.table(profile.best_first(12)).to_string(max_cols=9, float_format="{:.3g}".format)
        verdict = profile.verdict(self._places.noun, self.metadata["HoldsFor"])
        return "\n".join([title, verdict, table, *self.warnings])


def compare_models(
    results: Any, compare: Any = None, *, group_test: str = GroupOptions.group_test, mesh: Any = None
) -> Comparison:
    """Test feature sets, or the models of classical RSA, against each other, in a way that holds for new stimuli.

    Parameters
    ----------
    results
        What `analyze` returned for a dict of feature sets, or `analyze_rdms` for several models. For a group, a list of
        those, or a dict by participant. A path that `load_result` takes may stand for any result.
    compare : list of (first, second), or of "first:second"
        The pairs to test; by default all. P-values are corrected over the regions and these pairs.
    group_test, mesh
        As in `group_test`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> sets = {name: pd.DataFrame(rng.normal(size=(80, 3))).rename_axis("stimulus") for name in ("shape", "size")}
    >>> trials = pd.DataFrame({"stimulus": np.arange(80), "run": np.repeat([1, 2, 3, 4], 20)})
    >>> patterns = sets["size"].to_numpy() @ rng.normal(size=(3, 20)) + rng.normal(size=(80, 20))
    >>> compare_models(analyze(patterns, trials, sets)).profile[["best_model", "tied_models"]].values.tolist()
    [['size', '']]
    """
    contest = Contest(_participants(results), GroupOptions(group_test), optional_source(mesh, "mesh"))
    comparison = Comparison.of(contest, compare)
    warn_of(comparison.warnings, stacklevel=2)
    return comparison


def by_model(members: Sequence[Member]) -> dict[str, Member]:
    """Of one participant: the results of feature sets, or one of classical RSA, by the names of their models."""
    if len(members) == 1 and "models" in members[0].settings:
        return dict.fromkeys(members[0].settings["models"], members[0])
    return {one.key.model: one for one in members}


def _participants(results: Any) -> list[dict[str, Member]]:
    if isinstance(results, Result | str) or not isinstance(results, Iterable):
        return [by_model([member_of(results, "results")])]
    is_dict = isinstance(results, Mapping)
    given = dict(results if is_dict else enumerate(results))
    if is_dict and given and all(isinstance(own, list | tuple) for own in given.values()):
        raise InputError("results must have a dict of feature sets for each participant, not a list for each set")
    found: dict[str, Any] = {}
    for place, own in given.items():
        owner = f"results[{place!r}]"
        is_several = isinstance(own, Mapping)
        found[str(place)] = (
            {str(name): member_of(one, owner) for name, one in own.items()} if is_several else member_of(own, owner)
        )
    if all(not isinstance(own, dict) and own.key.kind == "feature" for own in found.values()):
        if not is_dict:
            raise InputError(
                "results must hold dicts of feature sets by name, as analyze returns for a dict of features"
            )
        return [found]
    return [own if isinstance(own, dict) else by_model([own]) for own in found.values()]


def _long_table(pairs: Sequence[Pair], regions: pd.DataFrame, columns: Mapping[str, np.ndarray]) -> pd.DataFrame:
    models = pd.DataFrame(np.repeat(pairs, len(regions), axis=0), columns=["first_model", "second_model"])
    places = pd.concat([regions] * len(pairs)).reset_index()
    return pd.concat([models, places, pd.DataFrame({name: own.ravel() for name, own in columns.items()})], axis=1)
