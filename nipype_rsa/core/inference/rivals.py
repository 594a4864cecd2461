"""Which of several models scores best: each pair's difference, and each region's best with those that tie with it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from nipype_rsa.core.inference.cohort import Cohort
from nipype_rsa.core.inference.contrasts import Contrast, Family, Tested, beyond_chance
from nipype_rsa.core.inference.group_statistics import Draws
from nipype_rsa.core.inference.p_values import ALPHA, Enhance, moments, region_blocks
from nipype_rsa.core.inference.two_factor import Agreement, stimulus_factor
from nipype_rsa.core.labels import N_STIMULUS_GROUPS
from nipype_rsa.core.options.pairs import Pair
from nipype_rsa.core.results import Result

#: The influence that is held in memory at once, in float32 values.
LOADED_VALUES = 2**25


class Rival(NamedTuple):
    """One model's (n_regions, n_participants) scores, and by participant their influence, which may stay on disk."""

    scores: np.ndarray
    influence: dict[int, Draws]
    #: The `two_factor.stimulus_factor` of its differences from others.
    factor: float
    #: Once it is loaded: everyone's influence, (n_participants, n_regions, n_groups), with NaN for those who lack it.
    stacked: np.ndarray | None = None

    @classmethod
    def of(cls, cohort: Cohort, results: Mapping[int, Result], column: str, measure: str, centred: bool) -> "Rival":
        """``results`` are of some of the cohort's members, by their place. ``centred`` takes off the draws' mean."""
        scores, influence = np.full((len(cohort.regions), len(cohort.members)), np.nan), {}
        for place, result in results.items():
            rows, own = cohort.rows_among(place, result.scores.index), result.scores[column].to_numpy()
            if centred and result.null:
                draws = result.null[column]
                own = own - np.concatenate([moments(draws[block])[0] for block in region_blocks(*draws.shape)])
            scores[rows >= 0, place] = own[rows[rows >= 0]]
            if column in (stored := result.influence or {}):
                influence[place] = Draws(stored[column], rows)
        return cls(scores, influence, stimulus_factor((result.settings for result in results.values()), measure))

    def loaded(self, block: slice) -> "Rival":
        """These of its regions, in memory."""
        scores = self.scores[block]
        stacked = np.full((*scores.T.shape, N_STIMULUS_GROUPS), np.nan, np.float32)
        for place, own in self.influence.items():
            stacked[place] = own.read(block)
        return Rival(scores, {}, self.factor, stacked)

    def influence_less(self, other: "Rival") -> Iterable[np.ndarray]:
        if self.stacked is not None and other.stacked is not None:
            return [self.stacked - other.stacked]
        both = (place for place in self.influence if place in other.influence)
        return (self.influence[place].read() - other.influence[place].read() for place in both)


class Profile(NamedTuple):
    """A row for each region, and a column for each model."""

    means: np.ndarray
    #: The column of the highest mean, or -1.
    best: np.ndarray
    #: Whether a model is the best, or cannot be told from it.
    is_tied: np.ndarray


@dataclass(frozen=True)
class Rivals:
    """Models by name, on one measure."""

    models: Mapping[str, Rival]
    over_stimuli: bool
    seed: int
    #: If it is given, a model that scores below it is tested as if it scored that.
    chance: float | None = None

    def described(self, pairs: Sequence[Pair]) -> dict[str, np.ndarray]:
        """The (n_pairs, n_regions) mean differences, under "", and their intervals."""
        models = self._in_memory()
        return _stacked([self._contrast(models, pair).described() for pair in pairs])

    def tested(self, pairs: Sequence[Pair], enhance: Enhance | None = None) -> dict[str, np.ndarray]:
        """The same with two-sided p-values, corrected over the regions and the pairs."""
        models, family, described, parts = self._in_memory(), Family(self.seed, True, enhance), [], []
        for contrast in (self._contrast(models, pair) for pair in pairs):
            described.append(contrast.described())
            parts.append(family.add(contrast))
        return _stacked(described) | family.all_p_values(parts)

    def n_participants(self, pair: Pair) -> np.ndarray:
        return np.count_nonzero(~np.isnan(self.models[pair[0]].scores - self.models[pair[1]].scores), axis=1)

    def untested_profile(self) -> Profile:
        """All models tie. The means are of the participants who have every model, wherever there are any."""
        scores = [model.scores for model in self.models.values()]
        lacks_one = np.isnan(sum(scores))
        lacks_one[lacks_one.all(axis=1)] = False
        means = np.column_stack([moments(np.where(lacks_one, np.nan, own))[0] for own in scores])
        best = np.where(np.isnan(means).all(axis=1), -1, np.nan_to_num(means, nan=-np.inf).argmax(axis=1))
        return Profile(means, best, ~np.isnan(means))

    def profile(self) -> Profile:
        """The best is known only from the data, so ties are corrected over the regions and all pairs."""
        names, family, profile = list(self.models), Family(self.seed, True), self.untested_profile()
        behind_best: list[tuple[np.ndarray, int, Tested]] = []
        for start in range(0, len(profile.best), self._block_size):
            block = slice(start, start + self._block_size)
            models = {name: model.loaded(block) for name, model in self.models.items()}
            for first, second in combinations(range(len(names)), 2):
                tested = family.add(self._contrast(models, (names[first], names[second])))
                for leader, other, is_ahead in ((first, second, tested.t > 0), (second, first, tested.t < 0)):
                    rows = np.flatnonzero((profile.best[block] == leader) & is_ahead)
                    behind_best.append((start + rows, other, Tested(*(values[..., rows] for values in tested))))
        for rows, other, tested in behind_best:
            profile.is_tied[rows[family.p_values(tested)["pfwe_"] <= ALPHA], other] = False
        return profile

    @property
    def _block_size(self) -> int:
        n_participants = next(iter(self.models.values())).scores.shape[1]
        return 1 + LOADED_VALUES // (N_STIMULUS_GROUPS * n_participants * len(self.models))

    def _in_memory(self) -> Mapping[str, Rival]:
        """If they fit, each file is read once, and not once for each of its pairs."""
        if len(next(iter(self.models.values())).scores) > self._block_size:
            return self.models
        return {name: model.loaded(slice(None)) for name, model in self.models.items()}

    def _contrast(self, models: Mapping[str, Rival], pair: Pair) -> Contrast:
        first, second = models[pair[0]], models[pair[1]]
        agreement = Agreement.of(first.influence_less(second)) if self.over_stimuli else None
        differences = first.scores - second.scores
        tested = None if self.chance is None else beyond_chance(differences, second.scores, self.chance)
        return Contrast(differences, agreement, max(first.factor, second.factor), tested)


def _stacked(parts: Sequence[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {prefix: np.array([part[prefix] for part in parts]) for prefix in parts[0]}
