"""The variance of a group mean over new participants and new stimuli, from a table of participants × stimulus groups.

It takes scores and their influence as they are, so the differences of two analyses' will do as well.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from nipype_rsa.core.inference.p_values import moments

#: A stimulus moves a score by up to twice its influence, as it is in each of its pairs whole, and is trained on too.
STIMULUS_FACTOR = 4
# The same for differences, by simulation. In the matching metrics, an extreme stimulus counts for no more than another.
_OF_DIFFERENCES = {
    "pattern_rank_percentile": 2,
    "pattern_correlation": 2.5,
    "pattern_discrimination": 2.5,
    "r_squared": 3,
}


class Agreement(NamedTuple):
    """For each region, sums over some (n_regions, n_groups) arrays of influence: of them, and of their lengths."""

    total: np.ndarray
    lengths: np.ndarray
    squared_lengths: np.ndarray

    @classmethod
    def of(cls, influences: Iterable[np.ndarray]) -> "Agreement":
        """They are read one at a time, or a stack at a time. NaN counts as 0."""
        total = lengths = squared_lengths = np.zeros(())
        for influence in influences:
            own = np.where(np.isnan(influence), 0, influence).astype(np.float64).reshape(-1, *influence.shape[-2:])
            squares = np.einsum("prg,prg->pr", own, own)
            total, lengths = total + own.sum(axis=0), lengths + np.sqrt(squares).sum(axis=0)
            squared_lengths = squared_lengths + squares.sum(axis=0)
        return cls(total, lengths, squared_lengths)

    @property
    def n_groups(self) -> np.ndarray:
        """Those that are not empty."""
        return np.count_nonzero(self.total, axis=1)

    @property
    def products(self) -> np.ndarray:
        """The sum of the inner products of every ordered pair of the arrays."""
        return np.einsum("rg,rg->r", self.total, self.total) - self.squared_lengths

    @property
    def correlation(self) -> np.ndarray:
        """`products` as a share of the most that they could be; 1 where there are too few groups to tell."""
        most = self.lengths**2 - self.squared_lengths
        known = (most > 0) & (self.n_groups > 2)
        return np.where(known, self.products / np.where(known, most, 1), 1).clip(0, 1)


class Variance(NamedTuple):
    """Of each region's group mean, with its degrees of freedom."""

    value: np.ndarray
    freedom: np.ndarray


def stimulus_factor(settings: Iterable[Mapping[str, Any]], difference_of: str = "") -> float:
    """What takes the variance of influence to that of a score, or of a difference, given its analyses' settings."""
    inflation = max(own.get("variance_inflation", 1) for own in settings)
    return inflation * _OF_DIFFERENCES.get(difference_of.removeprefix("gain_"), STIMULUS_FACTOR)


def over_participants(scores: np.ndarray) -> Variance:
    """With the stimuli held fixed. Scores are (n_regions, n_participants)."""
    n = np.count_nonzero(~np.isnan(scores), axis=1)
    return Variance(moments(scores)[1] ** 2 / np.maximum(n, 1), np.maximum(n - 1, 1))


def over_stimuli(agreement: Agreement, factor: float | np.ndarray) -> Variance:
    """Of one participant's score, whose noise is in its influence too."""
    freedom = np.maximum(agreement.n_groups - 1, 1)
    return Variance(factor * agreement.squared_lengths * (freedom + 1) / freedom, freedom)


def over_both(scores: np.ndarray, agreement: Agreement, factor: float | np.ndarray = STIMULUS_FACTOR) -> Variance:
    """Adds the covariance of two participants' scores, which averaging does not shrink, given everyone's influence."""
    (variance, freedom), n_groups = over_participants(scores), agreement.n_groups
    # Influence sums to 0, which takes one degree of freedom. There is none if all stimuli score alike, as at ceiling.
    group_freedom = np.where(n_groups > 1, n_groups - 1, freedom)
    covariance = agreement.products / (freedom * (freedom + 1)) * n_groups / group_freedom
    return Variance(variance + factor * np.maximum(covariance, 0), np.minimum(freedom, group_freedom))


def of_interaction(scores: np.ndarray, agreement: Agreement) -> np.ndarray:
    """The variance of the group mean that comes from each participant's own response to each group of stimuli."""
    n, n_groups = np.maximum(np.count_nonzero(~np.isnan(scores), axis=1), 2), np.maximum(agreement.n_groups, 2)
    return (agreement.squared_lengths - agreement.products / (n - 1)) / n**2 * n_groups / (n_groups - 1)
