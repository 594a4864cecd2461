"""The penalties that banded ridge tries. Each set takes one from its own grid of plain ridge, or is left out.

So adding a set opens no penalty to the others that they did not have, and the set can help only by what it predicts.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from nipype_rsa.core.encoding.estimators.ridge import STEPS_PER_DECADE

# In steps of the default grid: n·λ over a set's total variance, for the set that weighs most. At its best this is the
# ratio of noise to that set's signal. Where it is small, the error hardly changes with it.
_SMALL_SCALES = np.array([-12, -8, -4, -2, 0, 2])
_LARGE_SCALES = np.arange(3, 37)
# From one level of a set's weight to the next.
_LEVEL_STEPS = 4
# In a model of more sets than this, not every combination is tried.
_MAX_COMBINED = 8


class Mixture(NamedTuple):
    """Candidates that share a decomposition: each set's penalty is one of the ``lambdas`` over its weight."""

    sets: tuple[int, ...]
    weights: tuple[float, ...]
    lambdas: np.ndarray
    #: Where they are among all candidates.
    numbers: slice


class _Candidate(NamedTuple):
    """The sets that are in, and the place of each one's penalty in its descending grid."""

    sets: tuple[int, ...]
    places: tuple[int, ...]


class Candidates:
    """Those of several models, each listed once.

    ``grids`` are descending, and ``variances`` are each set's total. Without ``tuned``, a model has one candidate.
    """

    def __init__(
        self,
        grids: Sequence[np.ndarray],
        variances: Sequence[float],
        n_rows: int,
        models: Sequence[Sequence[int]],
        tuned: bool,
    ) -> None:
        self._grids, self._variances, self._n_rows = grids, np.array(variances), n_rows
        with_sets = cache(self._with_sets)
        by_model = [
            [candidate for sets, n_levels in _combinations(model) for candidate in with_sets(sets, n_levels)]
            if tuned
            else [_Candidate(model, (0,) * len(model))]
            for model in (tuple(sorted(model)) for model in models)
        ]
        groups = self._by_weights(list(dict.fromkeys(candidate for own in by_model for candidate in own)))
        numbers = {candidate: number for number, candidate in enumerate(one for group in groups for one in group)}
        #: (n_candidates, n_sets), with inf for a set that is left out.
        self.penalties = np.full((len(numbers), len(grids)), np.inf)
        for candidate, number in numbers.items():
            self.penalties[number, candidate.sets] = self._penalties(candidate)
        self.mixtures = [self._mixture(group[0].sets, numbers[group[0]], len(group)) for group in groups]
        #: Of each candidate: the place of its mixture, and its lambda there.
        self.mixture_of = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        self.lambdas = np.concatenate([mixture.lambdas for mixture in self.mixtures])
        #: The numbers of each model's candidates: those with the fewest sets first, and then the most penalised.
        self.of_models = [np.array([numbers[one] for one in sorted(own, key=_complexity)]) for own in by_model]

    def __len__(self) -> int:
        return len(self.penalties)

    def _with_sets(self, sets: tuple[int, ...], n_levels: int) -> list[_Candidate]:
        """The candidates that have all of these sets, and no other."""
        grids = [self._grids[index] for index in sets]
        if len(sets) == 1:
            return [_Candidate(sets, (place,)) for place in range(len(grids[0]))]
        variances = self._variances[list(sets)]
        steps = _steps(len(sets), n_levels)
        wanted = 10 ** ((steps + np.round(STEPS_PER_DECADE * np.log10(variances / self._n_rows))) / STEPS_PER_DECADE)
        # Past its grid a set is as good as left out, unless the grid ends too soon for the set's units.
        ceilings = np.maximum([1.001 * grid[0] for grid in grids], variances / 2)
        wanted = wanted[(wanted <= ceilings).all(axis=1)]
        places = [np.abs(np.log(own[:, None] / grid)).argmin(axis=1) for own, grid in zip(wanted.T, grids, strict=True)]
        return [_Candidate(sets, own) for own in sorted(set(map(tuple, np.transpose(places).tolist())))]

    def _penalties(self, candidate: _Candidate) -> list[float]:
        return [self._grids[index][place] for index, place in zip(*candidate, strict=True)]

    def _by_weights(self, candidates: Sequence[_Candidate]) -> list[list[_Candidate]]:
        groups: dict[tuple[tuple[int, ...], tuple[str, ...]], list[_Candidate]] = {}
        for candidate in candidates:
            first, *others = self._penalties(candidate)
            groups.setdefault((candidate.sets, tuple(f"{other / first:.11e}" for other in others)), []).append(
                candidate
            )
        return list(groups.values())

    def _mixture(self, sets: tuple[int, ...], first: int, size: int) -> Mixture:
        numbers = slice(first, first + size)
        penalties = self.penalties[numbers][:, sets]
        return Mixture(sets, tuple(penalties[0, 0] / penalties[0]), penalties[:, 0].copy(), numbers)


def _combinations(model: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], int]]:
    """The sets that a model tries together, and how many levels their weights have."""
    n = len(model)
    for size in range(1, n + 1) if n <= _MAX_COMBINED else (1, 2, n - 1, n):
        n_levels = 6 - size if n <= 4 else 2 if n == 5 else 1
        for sets in combinations(model, size):
            yield sets, n_levels


def _steps(n_sets: int, n_levels: int) -> np.ndarray:
    """(n_candidates, n_sets): n·λ over each set's total variance, in steps of the default grid."""
    steps = []
    for levels in product(range(n_levels), repeat=n_sets):
        if min(levels) == 0:
            # Unequal weights try every second small scale, as their neighbours try those between.
            small = _SMALL_SCALES[sum(levels) % 2 :: 2] if any(levels) else _SMALL_SCALES
            scales = np.append(small, _LARGE_SCALES)
            steps.append(scales[:, None] + _LEVEL_STEPS * np.array(levels))
    return np.concatenate(steps)


def _complexity(candidate: _Candidate) -> tuple[int, int]:
    return len(candidate.sets), sum(candidate.places)
