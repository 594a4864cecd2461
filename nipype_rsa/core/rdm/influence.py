"""How far each group of conditions moves the scores of classical RSA.

It is half the derivative of a score by the weight of the group's conditions, as a pair belongs half to each of its two.
Ranks are held fixed, and tau-a borrows from Spearman's correlation.
"""

import numpy as np

from nipype_rsa.core.labels import N_STIMULUS_GROUPS
from nipype_rsa.core.numeric.compiled import kernel
from nipype_rsa.core.rdm.comparison import Comparison


def of_scores(comparison: Comparison, neural: np.ndarray, models: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(n_regions, n_models, n_groups), given both sides as the comparison prepared them, and each condition's group."""
    _, first, second, starts = comparison.entries
    if comparison.method.startswith("whitened"):
        # These are plain cosines of the doubly centred inner products, whose diagonal has an entry for each condition.
        neural, models = comparison.with_diagonal(comparison.whiten(neural)), comparison.with_diagonal(models)
        diagonal = np.arange(neural.shape[1] - len(first))
        first, second, starts = np.append(first, diagonal), np.append(second, diagonal), np.array([0, neural.shape[1]])
    is_tau = comparison.method == "tau-a"
    return np.stack([_influence(neural, neural, one, first, second, starts, groups, is_tau) for one in models], axis=1)


def of_regression(
    comparison: Comparison, raw: np.ndarray, neural: np.ndarray, given: np.ndarray, n_models: int, groups: np.ndarray
) -> np.ndarray:
    """(n_regions, 2 × n_models, n_groups): of each semipartial correlation, and then of each slope.

    The models are the first of the ``given`` regressors.
    """
    _, first, second, starts = comparison.entries
    standard = comparison.neural(given)
    unmixing = np.linalg.pinv(standard.T)
    residuals = neural - (neural @ unmixing.T) @ standard
    semipartials, slopes = [], []
    for row, spread in zip(unmixing[:n_models], given[:n_models].std(axis=1), strict=True):
        length = np.linalg.norm(row)
        unique = row / length
        unexplained_by_others = residuals + np.outer(neural @ unique, unique)
        semipartials.append(_influence(unexplained_by_others, neural, unique, first, second, starts, groups, False))
        in_standard_units = length * _influence(residuals, neural, unique, first, second, starts, groups, False)
        slopes.append(in_standard_units * raw.std(axis=1, keepdims=True) / spread)
    return np.stack(semipartials + slopes, axis=1)


@kernel
def _influence(
    matched: np.ndarray,
    neural: np.ndarray,
    model: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    starts: np.ndarray,
    groups: np.ndarray,
    is_tau: bool,
) -> np.ndarray:
    """Of the mean over segments of matched·model / (|neural| |model|), where the model varies."""
    influence = np.zeros((len(neural), N_STIMULUS_GROUPS))
    for region in range(len(neural)):
        by_condition, n_segments_of = np.zeros(len(groups)), np.zeros(len(groups))
        total = 0.0
        for segment in range(len(starts) - 1):
            start, stop = starts[segment], starts[segment + 1]
            x, a, b = matched[region, start:stop], neural[region, start:stop], model[start:stop]
            if np.isnan(b[0]):
                continue
            xb = aa = bb = 0.0
            for i in range(len(b)):
                xb += x[i] * b[i]
                aa += a[i] * a[i]
                bb += b[i] * b[i]
            # Tau-a is about 8/n³ times the product of centred ranks: two thirds of rho, and less with ties.
            scale = 8.0 / float(len(b)) ** 3 if is_tau else 1 / np.sqrt(aa * bb)
            score = scale * xb
            per_aa, per_bb = score / (2 * aa), score / (2 * bb)
            for i in range(len(b)):
                share = scale * x[i] * b[i] - per_aa * a[i] * a[i] - per_bb * b[i] * b[i]
                by_condition[first[start + i]] += share
                by_condition[second[start + i]] += share
            # In vector RSA a segment is a trial, whose score also counts against the mean of all.
            by_condition[first[start]] += score
            n_segments_of[first[start]] += 1
            total += score
        n_segments = n_segments_of.sum()
        by_condition -= n_segments_of * total / n_segments
        for condition in range(len(groups)):
            influence[region, groups[condition]] += by_condition[condition] / (2 * n_segments)
        if np.isnan(total):
            influence[region] = np.nan
    return influence
