"""Noise ceilings: what each stimulus's true pattern would score in place of its prediction."""

from typing import Any

import numpy as np

from nipype_rsa.core.design.feature_design import Design
from nipype_rsa.core.numeric.workers import Workers
from nipype_rsa.core.options.metrics import MAIN_METRICS, METRICS
from nipype_rsa.core.options.model import FeatureModel
from nipype_rsa.core.regions.chunks import Chunk, load_chunk
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.core.scoring.repeats import true_scores
from nipype_rsa.core.scoring.repeats.calibration import Calibration
from nipype_rsa.core.scoring.repeats.geometry import geometry, rdm_geometry
from nipype_rsa.core.scoring.repeats.layout import Layout
from nipype_rsa.core.scoring.repeats.products import Scaler, half_products, row_products
from nipype_rsa.core.scoring.scales import max_entries

CEILING_METRICS = (*MAIN_METRICS, "voxel_correlation", "mse", "r_squared")
SHARED_METRICS = (*MAIN_METRICS, "r_squared")
_LEAST_MARGIN = 0.05
_CHUNK_VALUES, _CHUNK_ENTRIES = 2**21, 2**19


def noise_ceilings(
    patterns: Any, design: Design, model: FeatureModel, regions: Regions, workers: Workers
) -> dict[str, np.ndarray]:
    """Each region's ceiling for each of `CEILING_METRICS`, or nothing if too few stimuli repeat."""
    if (layout := Layout.of(design, model.score_on)) is None:
        return {}
    calibration = Calibration.of(layout)
    ceilings = {name: np.full(len(regions), np.nan) for name in CEILING_METRICS}

    def measure(positions: np.ndarray) -> None:
        chunk = load_chunk(patterns, regions, positions, [layout.halves.trials])
        if len(chunk.regions):
            with np.errstate(invalid="ignore", divide="ignore"):
                for name, values in _of_chunk(chunk, layout, calibration, model.score_on).items():
                    ceilings[name][chunk.positions] = values

    n_trials = len(design.rows.trials.runs.codes)
    most = max_entries(model.score_on, n_trials, _CHUNK_ENTRIES)
    workers.run(measure, regions.chunks(1 + _CHUNK_VALUES // n_trials, most), "Noise ceilings")
    return ceilings


def share_of_ceiling(metric: str, score: np.ndarray, ceiling: np.ndarray) -> np.ndarray:
    """How far a score has come from chance towards its ceiling. NaN where the ceiling is too near chance."""
    chance = METRICS[metric].chance or 0.0
    margin = np.asarray(ceiling, dtype=np.float64) - chance
    return (score - chance) / np.where(margin >= _LEAST_MARGIN, margin, np.nan)


def ceiling_seconds(design: Design, model: FeatureModel, regions: Regions) -> float:
    """About how long `noise_ceilings` takes on one core."""
    if (layout := Layout.of(design, model.score_on)) is None:
        return 0.0
    n_pairs = sum(len(dealings) * panel.work for dealings, panels in layout.comparisons for panel in panels)
    return n_pairs * (4e-10 * len(regions.columns) + 5e-9 * len(regions))


def ceiling_bytes(design: Design, model: FeatureModel, regions: Regions) -> int:
    """About the most memory that one chunk of `noise_ceilings` takes."""
    if Layout.of(design, model.score_on) is None:
        return 0
    n_trials = len(design.rows.trials.runs.codes)
    return 64 * max(_CHUNK_VALUES, n_trials * int(regions.sizes.max()))


def _of_chunk(chunk: Chunk, layout: Layout, units: Calibration, score_on: str) -> dict[str, np.ndarray]:
    rows, sizes = layout.design.rows, chunk.regions.sizes
    normalized = layout.normalized(chunk.values)
    is_same = not layout.averaged and rows.normalization != "none"
    scaler = Scaler(normalized if is_same else rows.from_trials(chunk.values), chunk.regions, score_on)
    products = half_products(layout, normalized, scaler), row_products(layout, scaler)
    shape = geometry(layout, units, *products, scaler)
    pairs = rdm_geometry(layout, units, *products, shape, sizes)
    return {
        "pattern_correlation": true_scores.pattern_correlation(shape),
        "pattern_discrimination": true_scores.pattern_discrimination(shape, units.same_rivals),
        "pattern_rank_percentile": true_scores.pattern_rank_percentile(shape, units.same_rivals),
        "rdm_correlation": true_scores.rdm_correlation(shape, pairs, units.same_pairs),
        "voxel_correlation": true_scores.voxel_correlation(shape),
        "mse": shape.whole_noise / sizes,
        "r_squared": true_scores.r_squared(shape),
    }
