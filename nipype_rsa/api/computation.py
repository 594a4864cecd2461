"""Recipes applied to one participant's data: all at once, or in shares that are joined."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import h5py

from nipype_rsa.api.data import Data
from nipype_rsa.api.panel import KEPT_BYTES
from nipype_rsa.api.recipe import Recipe
from nipype_rsa.api.result import AnalysisResult
from nipype_rsa.core.errors import InputError, first_few
from nipype_rsa.core.inference.p_values import with_inference
from nipype_rsa.core.inference.packing import pack
from nipype_rsa.core.numeric.workers import Workers
from nipype_rsa.core.options.model import KeepingOptions
from nipype_rsa.core.results import Result
from nipype_rsa.io.derivatives import hdf5
from nipype_rsa.io.derivatives.parts import join_parts, save_part
from nipype_rsa.io.files import digest
from nipype_rsa.io.images.atlases import RegionChoice
from nipype_rsa.io.patterns.store import PatternStore


class Share(NamedTuple):
    """Share ``number`` of ``n_shares`` of the regions, with the draws from ``first`` up to ``stop``."""

    number: int
    n_shares: int
    first: int
    stop: int

    def check(self, recipe: Recipe, choice: RegionChoice) -> None:
        n_draws, keeping = recipe.test.n_permutations, KeepingOptions.of(recipe.options)
        if not (0 <= self.number < self.n_shares and 0 <= self.first <= self.stop <= n_draws):
            raise InputError(f"the part {tuple(self)} is not a share of the regions and of {n_draws:,} draws")
        if self.n_shares > 1 and keeping.spans_regions and choice.radius is None:
            raise InputError("to keep predictions or RDM vectors, split the work by draws and not by regions")


def results_of(
    recipes: Mapping[str, Recipe], data: Data, workers: Workers, shares: Sequence[str] = ()
) -> Iterator[tuple[str, AnalysisResult]]:
    """Each recipe's result, by name, as it is done: computed, or joined from the files of its shares."""
    for number, (name, computation) in enumerate(_checked(recipes, data, workers)):
        yield name, computation.join(shares, number) if shares else computation.run()


def save_share(recipes: Mapping[str, Recipe], data: Data, workers: Workers, share: Share, path: Path) -> None:
    with hdf5.created(path, "Part") as file:
        for number, (_, computation) in enumerate(_checked(recipes, data, workers)):
            computation.save_share(share, file.create_group(str(number)))


def _checked(recipes: Mapping[str, Recipe], data: Data, workers: Workers) -> Iterator[tuple[str, "Computation"]]:
    """All are checked before the first is given. Those that would take much memory meanwhile are made again."""
    waiting: dict[str, Computation] = {}
    free_bytes = KEPT_BYTES
    for name, recipe in recipes.items():
        computation = Computation(recipe, data, workers)
        if (free_bytes := free_bytes - computation.prepared.nbytes) >= 0 or not waiting:
            waiting[name] = computation
    for name, recipe in recipes.items():
        yield name, waiting.pop(name) if name in waiting else Computation(recipe, data, workers)


class Computation:
    """Making one checks all that can be checked without reading the patterns."""

    def __init__(self, recipe: Recipe, data: Data, workers: Workers) -> None:
        self.recipe, self.data, self.workers = recipe, data, workers
        self.trials = data.trials(recipe.stimulus_column, recipe.id_name())
        self.prepared = recipe.prepare(self.trials, data.places)
        self.prepared.analysis.check(data.regions)
        self.n_draws = recipe.test.n_permutations

    def run(self) -> AnalysisResult:
        observed = self.prepared.observe(self._patterns, self.data.regions, range(self.n_draws), self.workers)
        return self._completed(observed)

    def save_share(self, share: Share, part: h5py.Group) -> None:
        """The share with the first draw has the observed result too."""
        share.check(self.recipe, self.data.choice)
        regions, draws = self.data.regions, range(share.first, share.stop)
        if share.n_shares > 1:
            regions = regions.part(share.number, share.n_shares)
        if share.first:
            observed, null = None, self.prepared.analysis.null(self._patterns, regions, draws, self.workers)
        else:
            observed = self.prepared.observe(self._patterns, regions, draws, self.workers)
            null = observed.null or {}
        save_part(part, self._identity(), regions.ids, draws, observed, null)

    def join(self, paths: Sequence[str], number: int) -> AnalysisResult:
        """``number`` is its place among the analyses of each file."""
        regions, scratch = self.data.regions.ids, self.workers.scratch
        return self._completed(join_parts(paths, number, self._identity(), regions, self.n_draws, scratch))

    @cached_property
    def _patterns(self) -> PatternStore:
        return self.data.patterns_of(self.trials)

    def _completed(self, result: Result) -> AnalysisResult:
        data, prepared = self.data, self.prepared
        if not result.scores["n_voxels"].any():
            self._refuse_empty_trials()
        if result.null:
            result.scores = with_inference(result.scores, result.null)
        # Here and not on saving, so that a group test gets the same numbers from memory as from disk.
        pack(result)
        result.settings |= prepared.own_settings | data.settings()
        result.notes = data.notes(self.trials) + prepared.notes + result.notes
        result.stimuli = prepared.stimuli
        metadata = self.recipe.metadata(data.choice) | self._patterns.digests() | data.metadata()
        completed = AnalysisResult.of(result, data.places, metadata, self.recipe.test)
        prepared.complete(completed, self._patterns, data.regions)
        return completed

    def _refuse_empty_trials(self) -> None:
        """One map without data leaves no usable voxel in any region."""
        if 0 < len(empty := self._patterns.empty_trials()) < len(self.trials):
            raise InputError(
                f"{self.trials.source}: the patterns of these rows, counted from 0, are NaN: "
                f"{first_few(self.trials.table.index[empty])}. Leave them out, or give them n/a as their stimulus"
            )

    def _identity(self) -> str:
        """The same for all shares of one analysis."""
        files = list(self.recipe.metadata(self.data.choice)["Checksums"].values())
        settings, tested = self.prepared.settings(), self.prepared.analysis.tested
        return digest(self._patterns.digests(), files, settings, tested, self.data.choice.radius)
