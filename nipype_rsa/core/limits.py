"""Stated limits. Input past one is refused before anything large is allocated."""

import math
from collections.abc import Sequence

from nipype_rsa.core.errors import InputError

LIMITS = {
    "trials": 200_000,
    "features": 10_000_000,
    "feature sets in banded ridge": 32,
    "values in the feature matrix": 2_000_000_000,
    "rows of a similarity matrix": 20_000,
    "within-fold pairs of trials": 500_000_000,
    "conditions in an RDM": 30_000,
    "distances in all regions' RDMs": 500_000_000,
    "run means of conditions in one region": 500_000_000,
    "scores of single trials": 200_000_000,
    "regions in a connectivity matrix": 20_000,
    "voxels in all regions together": 1_000_000_000,
    "voxels in a volume": 150_000_000,
    "vertices in a hemisphere": 2_000_000,
    "maps in an image": 200_000,
    "permutations": 1_000_000,
    "stimuli times alignment draws": 500_000_000,
    "stimuli that a draw may exchange": 30_000,
}


def check_limit(what: str, size: int, advice: str = "") -> None:
    """Refuse a size past its limit."""
    if size > LIMITS[what]:
        raise InputError(f"too many {what}: {size:,}, where the limit is {LIMITS[what]:,}. {advice}".strip())


def check_matrix_limits(shape: Sequence[int]) -> None:
    """Refuse features of this shape, with stimuli on the first axis, if they are past a limit."""
    check_limit("features", math.prod(shape[1:]))
    check_limit("values in the feature matrix", math.prod(shape))
