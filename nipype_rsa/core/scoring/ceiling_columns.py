"""A ceiling's columns in a table of scores."""

import numpy as np

from nipype_rsa.core.options.metrics import COMPARED_METRICS
from nipype_rsa.core.scoring.ceilings import share_of_ceiling


def ceiling_columns(metric: str, score: np.ndarray, ceiling: np.ndarray) -> dict[str, np.ndarray]:
    columns = {f"ceiling_{metric}": ceiling}
    if metric in COMPARED_METRICS:
        columns[f"ceiling_share_{metric}"] = share_of_ceiling(metric, score, ceiling)
    return columns
