"""Tests of differences between scores, such as gains, which hold for new stimuli and need no draws.

A difference is tested by t, with the variance of `two_factor`. Family-wise p-values compare that t with the largest of
all tests under sign flips: of the participants, and of the groups of stimuli. The larger of the two p-values counts.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtr

from nipype_rsa.core.inference import two_factor
from nipype_rsa.core.inference.group_statistics import MAX_FLIPS, describe, flipped_signs
from nipype_rsa.core.inference.p_values import Enhance, false_discovery, moments, region_blocks
from nipype_rsa.core.inference.two_factor import Agreement, Variance
from nipype_rsa.core.numeric.scaling import unit_rows
from nipype_rsa.core.options.metrics import METRICS

#: Of each factor, when both are flipped.
N_FLIPS = 1024
# Two scores that are this close are the same but for rounding.
_LEAST_ERROR = 1e-6
_TIED = 1 - 1e-5


class Contrast(NamedTuple):
    """Differences, (n_regions, n_participants), and their influence. Without that, the stimuli count as fixed."""

    values: np.ndarray
    agreement: Agreement | None
    #: The `two_factor.stimulus_factor`.
    factor: float
    #: What is tested in place of the mean difference, if anything: see `beyond_chance`.
    tested: np.ndarray | None = None

    @property
    def mean(self) -> np.ndarray:
        return moments(self.values)[0]

    def variance(self) -> Variance:
        if self.agreement is None:
            return two_factor.over_participants(self.values)
        # A group is in 2/G of the pairs, and so pulls the mean that its influence is measured from towards itself.
        n_groups = np.maximum(self.agreement.n_groups, 3)
        factor = self.factor * (n_groups / (n_groups - 2)) ** 2
        if self.values.shape[1] == 1:
            return two_factor.over_stimuli(self.agreement, factor)
        variance, freedom = two_factor.over_both(self.values, self.agreement, factor)
        # A few participants may have the very same rank, but cannot vary less than their stimuli make them.
        too_little = (
            two_factor.of_interaction(self.values, self.agreement) - two_factor.over_participants(self.values)[0]
        )
        return Variance(variance + np.maximum(too_little, 0), freedom)

    def described(self) -> dict[str, np.ndarray]:
        return describe(self.values, self.variance())

    def terms(self) -> list[np.ndarray]:
        """The terms of each region's sum, by participant and by group of stimuli; 0 where there is none."""
        values = np.nan_to_num(self.values)
        terms = [values] if values.shape[1] > 1 else []
        if self.agreement is not None:
            total, n_groups = self.agreement.total, np.maximum(self.agreement.n_groups, 1)
            terms.append(total + (total != 0) * (values.sum(axis=1) / n_groups)[:, None])
        return terms


class Tested(NamedTuple):
    """Some tests of a `Family`. The last axis of each array has the tests."""

    t: np.ndarray
    freedom: np.ndarray
    #: A row for each factor: t on the scale of its flips.
    heights: np.ndarray
    #: Of sign flips, where the stimuli count as fixed; else NaN.
    p_of_flips: np.ndarray


class Family:
    """Tests that are corrected together. They are added a part at a time, so that not all need be in memory.

    With ``enhance``, each part must be a whole map.
    """

    def __init__(self, seed: int, two_sided: bool, enhance: Enhance | None = None) -> None:
        self._seed, self._enhance = seed, enhance
        self._sides = (1, -1) if two_sided else (1,)
        self._signs: list[np.ndarray] = []
        self._largest: list[np.ndarray] = []
        self._n_tests = 0

    def add(self, contrast: Contrast) -> Tested:
        factors, (variance, freedom) = contrast.terms(), contrast.variance()
        is_fixed = contrast.agreement is None
        mean = contrast.mean if is_fixed or contrast.tested is None else contrast.tested
        t = mean / np.sqrt(variance + _LEAST_ERROR**2)
        if not self._signs:
            n_flips = MAX_FLIPS if is_fixed else N_FLIPS
            self._signs = [flipped_signs(terms.shape[1], self._seed, n_flips).astype(np.float32) for terms in factors]
            self._largest = [np.full(signs.shape[1], -np.inf) for signs in self._signs]
        self._n_tests += int(np.count_nonzero(~np.isnan(t)))
        heights, p_of_flips = np.empty((len(factors), len(t))), np.full(len(t), np.nan)
        for terms, signs, largest, own in zip(factors, self._signs, self._largest, heights, strict=True):
            # Flips give Σx/√Σx², which is this function of the t of n terms.
            n, unit = np.maximum(np.count_nonzero(terms, axis=1), 2), unit_rows(terms).astype(np.float32)
            height = t * np.sqrt(n / (n - 1 + t**2))
            own[:] = self._enhanced(height)
            np.fmax(largest, self._largest_flips(unit * ~np.isnan(t)[:, None], signs), out=largest)
            if is_fixed:
                p_of_flips = self._p_of_flips(unit, signs)
        return Tested(t, freedom, heights, p_of_flips)

    def p_values(self, tested: Tested) -> dict[str, np.ndarray]:
        """``p_`` and ``pfwe_`` of any of its tests, once all have been added."""
        of_t = len(self._sides) * stdtr(tested.freedom, -self._size(tested.t))
        p = np.where(np.isnan(tested.p_of_flips) | np.isnan(tested.t), of_t, tested.p_of_flips)
        family_wise = np.zeros(p.shape)
        for largest, heights in zip(self._largest, tested.heights, strict=True):
            n_below = np.searchsorted(np.sort(largest), np.nan_to_num(heights) * _TIED)
            family_wise = np.maximum(family_wise, 1 - n_below / (1 + len(largest)))
        if not self._enhance:
            # Few participants allow few flips. Bonferroni's bound then asks less, and holds as well.
            family_wise = np.clip(family_wise, p, p * self._n_tests)
        return {"p_": p, "pfwe_": np.where(np.isnan(p), np.nan, family_wise)}

    def all_p_values(self, parts: list[Tested]) -> dict[str, np.ndarray]:
        """The same with ``pfdr_``, given all its parts: (n_parts, n_regions)."""
        found = self.p_values(Tested(*(np.stack(arrays, axis=-2) for arrays in zip(*parts, strict=True))))
        return found | {"pfdr_": false_discovery(found["p_"].ravel()).reshape(len(parts), -1)}

    def _size(self, values: np.ndarray) -> np.ndarray:
        return np.abs(values) if len(self._sides) == 2 else values

    def _enhanced(self, heights: np.ndarray) -> np.ndarray:
        if not self._enhance:
            return self._size(heights)
        return np.max([self._enhance(side * heights) for side in self._sides], axis=0)

    def _largest_flips(self, unit: np.ndarray, signs: np.ndarray) -> np.ndarray:
        if self._enhance:
            maps = (one for some in region_blocks(signs.shape[1], len(unit)) for one in signs[:, some].T @ unit.T)
            return np.array([self._enhanced(one.astype(np.float64)).max() for one in maps])
        blocks = region_blocks(len(unit), signs.shape[1])
        return np.max([self._size(unit[block] @ signs).max(axis=0) for block in blocks], axis=0)

    def _p_of_flips(self, unit: np.ndarray, signs: np.ndarray) -> np.ndarray:
        n_as_large = [
            (self._size(unit[block] @ signs) >= self._size(unit[block].sum(axis=1, keepdims=True)) - 1e-5).sum(axis=1)
            for block in region_blocks(len(unit), signs.shape[1])
        ]
        return (1 + np.concatenate(n_as_large)) / (1 + signs.shape[1])


def beyond_chance(differences: np.ndarray, of_second: np.ndarray, chance: float) -> np.ndarray:
    """The mean of first minus second, given the second's scores, with a mean below chance counted as chance.

    Features that predict nothing fall short of chance by more or less, and that makes neither of two the better.
    """
    second = moments(np.where(np.isnan(differences), np.nan, of_second))[0]
    return np.maximum(second + moments(differences)[0], chance) - np.maximum(second, chance)


def gain_contrast(
    name: str, scores: Callable[[str], np.ndarray], agreement: Agreement | None, settings: Iterable[Mapping[str, Any]]
) -> Contrast:
    """``scores`` gives the (n_regions, n_participants) values of a column."""
    metric = name.removeprefix("gain_")
    tested = beyond_chance(scores(name), scores(f"baseline_{metric}"), METRICS[metric].chance or 0.0)
    return Contrast(scores(name), agreement, two_factor.stimulus_factor(settings, name), tested)


def above_zero(contrast: Contrast, seed: int, enhance: Enhance | None = None) -> dict[str, np.ndarray]:
    """One-sided ``p_``, ``pfwe_`` and ``pfdr_`` of each region."""
    family = Family(seed, two_sided=False, enhance=enhance)
    return {prefix: values[0] for prefix, values in family.all_p_values([family.add(contrast)]).items()}
