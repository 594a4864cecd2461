"""The RDMs of many regions."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import squareform

from nipype_rsa.core.errors import InputError, count, first_few
from nipype_rsa.core.labels import Labels, as_labels, find_region
from nipype_rsa.core.limits import check_limit
from nipype_rsa.core.numeric.pairs import all_pairs, n_pairs
from nipype_rsa.core.numeric.workers import Workers
from nipype_rsa.core.options.steps import RDMOptions
from nipype_rsa.core.rdm.crossnobis import RunCells
from nipype_rsa.core.rdm.distances import Distances, can_estimate_noise
from nipype_rsa.core.regions.chunks import as_patterns
from nipype_rsa.core.regions.column_sets import Regions

# The mean of a run with fewer conditions is mostly their own patterns.
_MIN_TO_CENTRE = 4


@dataclass(frozen=True, eq=False, repr=False)
class RDMs:
    """``vectors`` is (n_regions, n_pairs), in ``pdist`` order over ``conditions``; NaN where there is no distance."""

    vectors: np.ndarray
    conditions: np.ndarray
    regions: np.ndarray
    metric: str
    settings: dict[str, Any] = field(default_factory=dict)
    #: If known: each region's usable and dropped voxels, and each trial's condition and block, as codes.
    n_voxels: np.ndarray | None = None
    n_dropped_voxels: np.ndarray | None = None
    trial_conditions: np.ndarray | None = None
    trial_blocks: np.ndarray | None = None
    region_names: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.vectors.shape != (expected := (len(self.regions), n_pairs(len(self.conditions)))):
            raise InputError(f"for these regions and conditions, vectors must be {expected}; got {self.vectors.shape}")

    def matrix(self, region: Any) -> pd.DataFrame:
        """The square RDM of the region with this ID or name, labelled by condition."""
        vector = self.vectors[find_region(region, self.regions, self.region_names)]
        return pd.DataFrame(squareform(vector, checks=False), self.conditions, self.conditions)

    def to_rsatoolbox(self) -> Any:
        """As ``rsatoolbox.rdm.RDMs``, with the descriptors ``region`` and ``condition``."""
        import rsatoolbox

        return rsatoolbox.rdm.RDMs(
            self.vectors.copy(),
            dissimilarity_measure=self.metric,
            rdm_descriptors={"region": self.regions.tolist()},
            pattern_descriptors={"condition": self.conditions.tolist()},
        )

    @classmethod
    def from_rsatoolbox(cls, rdms: Any, condition: str | None = None, region: str = "region") -> "RDMs":
        """From ``rsatoolbox.rdm.RDMs``. Name the pattern descriptor that labels conditions if there are several."""
        named = [name for name in rdms.pattern_descriptors if name != "index"] or ["index"]
        condition = condition or ("condition" if "condition" in named else named[0] if len(named) == 1 else None)
        if condition is None or condition not in rdms.pattern_descriptors:
            raise InputError(f"say which pattern descriptor labels the conditions: one of {first_few(named)}")
        labels = as_labels(rdms.pattern_descriptors[condition], rdms.n_cond, condition)
        if labels.n_distinct < rdms.n_cond:
            raise InputError(f"the pattern descriptor {condition} repeats a label")
        first, second = labels.first_rows[all_pairs(rdms.n_cond)]
        regions = np.asarray(rdms.rdm_descriptors.get(region, rdms.rdm_descriptors["index"]))
        return cls(
            rdms.get_matrices()[:, first, second], labels.names, regions, rdms.dissimilarity_measure or "unknown"
        )

    def __repr__(self) -> str:
        return (
            f"<RDMs: {self.metric}, {count(len(self.regions), 'region')}, {count(len(self.conditions), 'condition')}>"
        )


def compute_rdms(
    patterns: Any,
    conditions: Any,
    regions: Regions | None = None,
    metric: str = "correlation",
    blocks: Any = None,
    *,
    noise: Any = None,
    exclude_same_block: bool = False,
    n_jobs: int = 1,
    progress: bool = True,
) -> RDMs:
    """The distances between the conditions' mean patterns in each region.

    Parameters
    ----------
    patterns : (n_trials, n_voxels) array
    conditions, blocks : (n_trials,) labels
        Crossnobis needs the blocks.
    metric : {"correlation", "cosine", "euclidean", "mahalanobis", "crossnobis"}
        The last three are squared, and divided by the number of voxels.
    noise : None, "diagonal", "shrinkage" or (n_voxels, n_voxels) precision
        For mahalanobis and crossnobis. Estimates come from the trials' residuals about their conditions' means;
        for crossnobis, without the held-out block.
    exclude_same_block : bool
        Give NaN for a pair if one condition is in a single block and the other is in it too.
    """
    labels, runs = trial_labels(conditions, blocks)
    distances = Distances(labels, runs, metric, noise, exclude_same_block)
    return build_rdms(patterns, distances, regions, Workers(n_jobs, progress))


def trial_labels(conditions: Any, blocks: Any) -> tuple[Labels, Labels | None]:
    labels = as_labels(conditions, len(conditions), "conditions")
    return labels, None if blocks is None else as_labels(blocks, len(conditions), "blocks")


def check_rdm_size(distances: Distances, regions: Regions) -> None:
    distances.check(regions)
    advice = "Use fewer regions at a time, or standard RSA, which keeps no RDMs"
    check_limit("distances in all regions' RDMs", len(regions) * distances.n_pairs, advice)


def build_rdms(patterns: Any, distances: Distances, regions: Regions | None, workers: Workers) -> RDMs:
    patterns, regions = as_patterns(patterns, distances.n_trials, regions)
    check_rdm_size(distances, regions)
    vectors = np.full((len(regions), distances.n_pairs), np.nan)
    n_voxels = distances.each_batch(vectors.__setitem__, patterns, regions, workers, "RDMs")
    conditions, blocks = distances.conditions, distances.blocks
    known = n_voxels, regions.sizes - n_voxels, conditions.codes, blocks.codes if blocks else None
    return RDMs(vectors, conditions.names, regions.ids, distances.metric, distances.settings(), *known)


def study_distances(conditions: Labels, runs: Labels, options: RDMOptions) -> Distances:
    """The workflow's distances: crossnobis if the design allows it, else correlation without same-run pairs."""
    check_limit("conditions in an RDM", conditions.n_distinct)
    metric = options.rdm_metric
    if metric is None:
        n_runs = np.bincount(np.unique(conditions.codes * runs.n_distinct + runs.codes) // runs.n_distinct)
        # Stimuli that repeat in scattered runs seldom share two runs, which leaves nearly no distance.
        crossed = conditions.n_distinct > 1 and n_runs.min() >= 2 and RunCells(conditions, runs).defined.mean() >= 0.1
        metric = "crossnobis" if crossed else "correlation"
    noise = options.rdm_noise
    if noise is None and metric in ("mahalanobis", "crossnobis"):
        noise = "diagonal" if can_estimate_noise(conditions, runs if metric == "crossnobis" else None) else None
    # A mean of more trials is nearer to the response that all share, and so to every other mean.
    is_uneven = not options.rdm_metric and metric == "correlation" and bool(np.ptp(np.bincount(conditions.codes)))
    centre = is_uneven and min(len(set(conditions.codes[trials])) for trials in runs.rows()) >= _MIN_TO_CENTRE
    return Distances(conditions, runs, metric, None if noise == "none" else noise, runs.n_distinct > 1, centre)
