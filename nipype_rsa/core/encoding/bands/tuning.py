"""The loss of every candidate of banded ridge, within each outer fold's training rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from nipype_rsa.core.design.splitter import InnerSplit
from nipype_rsa.core.encoding.bands.candidates import Candidates, Mixture
from nipype_rsa.core.encoding.bands.grams import RegionGrams
from nipype_rsa.core.encoding.bands.spectra import MixedTraining, TrainedSets, ZScores
from nipype_rsa.core.encoding.bands.workload import Workload
from nipype_rsa.core.encoding.estimators.ridge import RidgeFit, gcv_losses
from nipype_rsa.core.encoding.feature_table import MEMO_BYTES, FeatureTable
from nipype_rsa.core.encoding.selection import best_candidate
from nipype_rsa.core.numeric.memo import Memo
from nipype_rsa.core.regions.chunks import Chunk


class Tuner:
    """One pass over a chunk serves all the models."""

    def __init__(self, tables: Sequence[FeatureTable], candidates: Candidates, selector: str) -> None:
        self._tables, self._candidates, self._selector = tables, candidates, selector
        self._splitter = tables[0].design.splitter
        self._inner_spectra, self._outer_spectra = Memo(MEMO_BYTES), Memo(MEMO_BYTES)

    def outer_sets(self, train: np.ndarray) -> TrainedSets:
        """The sets on an outer fold's training rows."""
        return TrainedSets(self._tables, train, self._outer_spectra)

    def choose(self, chunk: Chunk, workload: Workload) -> np.ndarray:
        """The numbers of the best candidates: (n_models, n_folds, n_regions)."""
        losses = np.zeros((len(self._splitter.folds), len(chunk.regions), len(self._candidates)))
        if self._selector == "blocked":
            self._add_blocked(losses, chunk, workload)
        elif self._selector == "gcv":
            self._add_gcv(losses, chunk)
        models = self._candidates.of_models
        return np.array([[own[best_candidate(fold.take(own, axis=1))] for fold in losses] for own in models])

    def _add_gcv(self, losses: np.ndarray, chunk: Chunk) -> None:
        for own, fold in zip(losses, self._splitter.folds, strict=True):
            sets, z_scores = self.outer_sets(fold.train), ZScores(chunk.values, fold.train)
            for mixture in self._candidates.mixtures:
                training = MixedTraining(z_scores, sets.spectrum(mixture))
                own[:, mixture.numbers] = gcv_losses(training, chunk.regions, mixture.lambdas)

    def _add_blocked(self, losses: np.ndarray, chunk: Chunk, workload: Workload) -> None:
        splits, numbers = self._splitter.inner_splits, np.arange(len(self._candidates))
        for split in splits:
            for mixtures, errors in self._squared_errors(split, chunk, workload):
                columns = np.concatenate([numbers[mixture.numbers] for mixture in mixtures])
                for (fold, test), own in zip(split.segments, errors, strict=True):
                    losses[fold][:, columns] += own / len(test)
        n_segments = np.bincount([fold for split in splits for fold, _ in split.segments])
        losses /= np.outer(n_segments, chunk.regions.sizes)[:, :, None]

    def _squared_errors(
        self, split: InnerSplit, chunk: Chunk, workload: Workload
    ) -> Iterator[tuple[Sequence[Mixture], list[np.ndarray]]]:
        """Some mixtures at a time, with their (n_regions, n_candidates) errors on each of the split's segments."""
        sets, z_scores = TrainedSets(self._tables, split.train, self._inner_spectra), ZScores(chunk.values, split.train)
        tests = [test for _, test in split.segments]
        for mixture in workload.by_voxel:
            fit = RidgeFit(MixedTraining(z_scores, sets.spectrum(mixture)), chunk.regions)
            yield [mixture], [fit.squared_errors(test, mixture.lambdas) for test in tests]
            # Here and below, nothing large is held while the next is made.
            del fit
        for form, stacks in workload.by_gram.items():
            grams = RegionGrams(sets, z_scores, chunk.regions, tests, form)
            for mixtures in stacks:
                yield mixtures, grams.squared_errors(mixtures)
            del grams
