"""The null distribution of a group mean over new stimuli, when the participants' draws are not all alike.

Participants who saw the same stimuli share whatever accidental fit a feature set has to them. The draws of a team, who
all relabel alike, share it too. Between teams they do not, so their mean varies too little, and `widen` adds the rest.
"""

import numpy as np
from scipy.special import ndtri, stdtr

from nipype_rsa.core.inference.group_statistics import Pool
from nipype_rsa.core.inference.p_values import moments, region_blocks
from nipype_rsa.core.inference.two_factor import Agreement, Variance

# That of a squared normal: one feature against patterns of one dimension.
_MOST_SKEWNESS = np.sqrt(8)


def variance_across_teams(pool: Pool, agreement: Agreement) -> Variance:
    """What the draws' variance would be if all were shared, given each team's summed influence.

    The draws give each team's variance, and the influence only how far teams correlate. So no factor is needed that
    depends on the score, and a real effect cannot take the variance past that of a single participant.
    """
    apart, together = (pool.team_sds**2).sum(axis=1), pool.team_sds.sum(axis=1) ** 2
    correlation = agreement.correlation
    # Satterthwaite's. Only the correlation is uncertain: less so near 1, and to less effect if one team is most.
    uncertain = (1 - apart / np.where(together > 0, together, np.nan)) * (1 - correlation) ** 2
    freedom = np.maximum(agreement.n_groups - 1, 1) / np.fmax(uncertain, 1e-9)
    return Variance(apart + correlation * (together - apart), freedom)


def widen(pool: Pool, observed: np.ndarray, variance: Variance, agreement: Agreement, seed: int) -> np.ndarray:
    """Give the pooled draws this variance, in place, and return the group means to test against them.

    What is added weighs the groups of stimuli at random, and so is alike in regions where the same stimuli matter. It
    is normal, and what it stands for has longer tails. So the means are drawn in to where they are as rare.
    """
    weights = np.random.default_rng([seed, 1]).standard_normal((agreement.total.shape[1], pool.draws.shape[1]))
    centre, spread, added = np.empty((3, len(observed)))
    for block in region_blocks(*pool.draws.shape):
        centre[block], sd = moments(np.asarray(pool.draws[block], np.float64))
        added[block] = np.sqrt(np.fmax(variance.value[block] - sd**2, 0))
        spread[block] = np.hypot(sd, added[block])
        pool.draws[block] += added[block, None] * _standardized(agreement.total[block] @ weights)
    unit = np.where(spread > 0, spread, np.inf)
    t = (observed - centre) / unit
    # Noise has many dimensions, which makes a participant's draws less skewed than the part that is shared.
    shared_skewness = np.sign(t) * pool.skewness / np.sqrt(np.maximum(agreement.correlation, 0.01))
    skewness = shared_skewness.clip(0, _MOST_SKEWNESS) * (added / unit) ** 3
    return observed - spread * (t - np.sign(t) * _as_normal(np.abs(t), skewness, variance.freedom))


def _as_normal(t: np.ndarray, skewness: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """The z that is as rare as a positive t, by Wilson and Hilferty's cube root and then by Student's distribution."""
    skewness = np.maximum(skewness, 1e-6)
    symmetric = np.minimum(6 / skewness * (np.cbrt(1 + skewness * t / 2) - 1) + skewness / 6, t)
    return np.minimum(-ndtri(stdtr(freedom, -symmetric)), symmetric)


def _standardized(values: np.ndarray) -> np.ndarray:
    mean, sd = moments(values)
    return (values - mean[:, None]) / np.where(sd > 0, sd, 1)[:, None]
