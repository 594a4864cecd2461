"""How far the features are tied to the order of trials and to the runs."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nipype_rsa.core.design.schedule import Schedule
from nipype_rsa.core.inference.moves import shuffle_within
from nipype_rsa.core.inference.p_values import moments, region_blocks
from nipype_rsa.core.inference.relabelling import log_arrangements
from nipype_rsa.core.numeric.compiled import kernel
from nipype_rsa.core.numeric.scaling import unit_rows

#: In standard deviations over relabellings.
TIED = 2.6
CLEARLY_TIED = 4.0
_N_RELABELLINGS = 400
_ENOUGH_RELABELLINGS = np.log(100)
_FEW_CUTS = 8
_FARTHEST_LAG = 30


class Similarity(NamedTuple):
    """The similarity of stimuli a and b is ``left[a] @ right[b]``."""

    left: np.ndarray
    right: np.ndarray

    @classmethod
    def of_matrix(cls, matrix: np.ndarray) -> "Similarity":
        return cls(np.ascontiguousarray(matrix), np.eye(len(matrix)))

    @classmethod
    def of_features(cls, centred: np.ndarray) -> "Similarity":
        """The cosines between rows."""
        unit = np.ascontiguousarray(unit_rows(centred))
        return cls.of_matrix(unit @ unit.T) if unit.shape[1] > len(unit) else cls(unit, unit)

    def of_pairs(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        parts = np.array_split(np.stack([first, second]), 1 + len(first) // 1024, axis=1)
        return np.concatenate([np.einsum("ij,ij->i", self.left[a], self.right[b]) for a, b in parts])


class Ties(NamedTuple):
    """How unusual the similarity of neighbouring trials is, and that of trials in one run, in standard deviations."""

    order: float
    run: float


def measure_ties(similarities: Sequence[Similarity], schedule: Schedule) -> Ties:
    """Compare the design with its relabellings. Of several models, the most tied one counts."""
    starts = np.append(0, np.cumsum(np.bincount(schedule.runs)))
    strata = schedule.run_sets
    keys = np.random.default_rng(0).random((_N_RELABELLINGS, len(strata)))
    keys[0] = np.arange(len(strata)) / len(strata)
    free = shuffle_within(np.zeros_like(strata), keys)
    use_within = strata.any() and log_arrangements(strata, np.arange(len(strata))) >= _ENOUGH_RELABELLINGS
    orders, runs = [], []
    for similarity in similarities:
        shown = *similarity, schedule.stimuli[schedule.in_time_order], starts
        neighbours, same_run = _total_similarities(*shown, free)
        if use_within:
            neighbours = _total_similarities(*shown, shuffle_within(strata, keys))[0]
        orders.append(_standard_score(neighbours))
        runs.append(_standard_score(same_run))
    return Ties(max(orders, key=abs), max(runs, key=abs))


def variance_inflation(
    cosines: Callable[[np.ndarray, np.ndarray], np.ndarray], schedule: Schedule, least_tie: float = TIED
) -> float:
    """How many times more a score varies over such stimuli than over independent ones, if neighbours are alike.

    ``cosines`` gives those between the centred features of pairs of stimuli. A trial's part in a score is a product of
    its features with each other, and with noise that neighbours share. So its autocorrelation lies between that of the
    features and the square of that.
    """
    stimuli, runs, total = schedule.stimuli[schedule.in_time_order], schedule.runs[schedule.in_time_order], 0.0
    for lag in range(1, min(_FARTHEST_LAG, len(stimuli) // 4)):
        counts = (runs[:-lag] == runs[lag:]) & (stimuli[:-lag] != stimuli[lag:])
        pairs, times = np.unique(
            np.sort([stimuli[:-lag], stimuli[lag:]], axis=0)[:, counts], axis=1, return_counts=True
        )
        alike = times * cosines(*pairs)
        if alike.sum() <= (least_tie * np.linalg.norm(alike) if lag == 1 else 0):
            break
        total += (alike.sum() / len(stimuli)) ** 1.5
    return round(1 + 2 * float(total), 2)


def inflation_setting(inflation: float) -> dict[str, Any]:
    return {"variance_inflation": inflation} if inflation > 1 else {}


def cosines_of_distances(distances: np.ndarray) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """Those that a square matrix of distances implies. A missing pair has 0."""
    least, blocks = min(np.nanmin(distances), 0), region_blocks(*distances.shape)
    row_means = np.concatenate([moments((distances[block] - least) ** 2)[0] for block in blocks])
    squared_lengths = np.fmax(row_means - np.nanmean(row_means) / 2, np.finfo(float).tiny ** 0.5)

    def cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        products = (squared_lengths[first] + squared_lengths[second] - (distances[first, second] - least) ** 2) / 2
        return np.nan_to_num(products / np.sqrt(squared_lengths[first] * squared_lengths[second])).clip(-1, 1)

    return cosines


def weakest_links(sequences: list[np.ndarray], similarities: Sequence[Similarity]) -> list[np.ndarray] | None:
    """If neighbours are alike, the places where they are least so: the third of each sequence that is best to cut."""
    rng = np.random.default_rng(0)
    before, after = (np.concatenate([own[part] for own in sequences]) for part in (slice(-1), slice(1, None)))
    first, second = np.concatenate([[rng.permutation(own), own] for own in sequences for _ in range(5)], axis=1)
    strengths = np.zeros(len(before))
    for similarity in similarities if len(before) else ():
        by_chance = similarity.of_pairs(first[first != second], second[first != second])
        links = (similarity.of_pairs(before, after) - by_chance.mean()) / (by_chance.std() + 1e-12)
        if abs(links.sum()) > TIED * np.sqrt(len(links)):
            strengths += links * links.mean()
    if not strengths.any():
        return None
    by_sequence = np.split(strengths, np.cumsum([len(own) - 1 for own in sequences])[:-1])
    weakest = (np.argsort(own, kind="stable")[: max(_FEW_CUTS, len(own) // 3) - 1] for own in by_sequence)
    return [np.append(0, 1 + np.sort(links)) for links in weakest]


def _standard_score(totals: np.ndarray) -> float:
    """The first value against the others; 0 if relabelling changes nothing but rounding."""
    spread = totals[1:].std(ddof=1)
    return float((totals[0] - totals[1:].mean()) / spread) if spread > 1e-9 * np.abs(totals).max() + 1e-12 else 0.0


@kernel
def _total_similarities(
    left: np.ndarray, right: np.ndarray, stimuli: np.ndarray, starts: np.ndarray, relabellings: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each relabelling, the summed similarity of neighbouring trials, and of all trials within runs."""
    neighbours, same_run = np.zeros(len(relabellings)), np.zeros(len(relabellings))
    width = left.shape[1]
    for draw, labels in enumerate(relabellings):
        for run in range(len(starts) - 1):
            left_sum, right_sum = np.zeros(width), np.zeros(width)
            total = 0.0
            for trial in range(starts[run], starts[run + 1]):
                a, b = left[labels[stimuli[trial]]], right[labels[stimuli[trial]]]
                before, weight = right[labels[stimuli[max(trial - 1, 0)]]], 1.0 * (trial > starts[run])
                for k in range(width):
                    left_sum[k] += a[k]
                    right_sum[k] += b[k]
                    total += weight * a[k] * before[k]
            neighbours[draw] += total
            for k in range(width):
                same_run[draw] += left_sum[k] * right_sum[k]
    return neighbours, same_run
