"""Noise ceilings: what each stimulus's true pattern would score in place of its prediction."""

from typing import Any

import numpy as np

from nipype_rsa.core.design.feature_design import Design
from nipype_rsa.core.numeric.workers import Workers
from nipype_rsa.core.options.metrics import COMPARED_METRICS, MAIN_METRICS, METRICS
from nipype_rsa.core.options.model import FeatureModel
from nipype_rsa.core.regions.chunks import Chunk, load_chunk
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.core.scoring.repeats import true_scores
from nipype_rsa.core.scoring.repeats.calibration import N_PROBES, Calibration
from nipype_rsa.core.scoring.repeats.geometry import geometry, rdm_geometry
from nipype_rsa.core.scoring.repeats.layout import Layout
from nipype_rsa.core.scoring.repeats.products import Scaler, half_products, row_products
from nipype_rsa.core.scoring.scales import max_entries

#: ``mean_voxelwise_temporal_cor`` has none: it would take the root of each voxel's own estimate, which is too noisy.
CEILING_METRICS = (*MAIN_METRICS, "voxel_correlation", "mse", "r_squared")
# A ceiling that is nearer chance than this has no share.
_LEAST_MARGIN = 0.05
# In float64 values. A chunk is held about `_N_COPIES` times over.
_CHUNK_VALUES, _CHUNK_ENTRIES, _N_COPIES = 2**21, 2**18, 12


def noise_ceilings(
    patterns: Any, design: Design, model: FeatureModel, regions: Regions, workers: Workers
) -> dict[str, np.ndarray]:
    """Each region's ceiling for each of `CEILING_METRICS`, or nothing if too few stimuli repeat.

    A ceiling is NaN where its score is. The design's features are not used.
    """
    if (layout := Layout.of(design, model.score_on)) is None:
        return {}
    ceilings = {name: np.full(len(regions), np.nan) for name in CEILING_METRICS}
    with np.errstate(invalid="ignore", divide="ignore"):
        units = Calibration.of(layout)

    def measure(positions: np.ndarray) -> None:
        chunk = load_chunk(patterns, regions, positions, [layout.halves.trials])
        if len(chunk.regions):
            with np.errstate(invalid="ignore", divide="ignore"):
                for name, values in _of_chunk(chunk, layout, units, model.score_on).items():
                    ceilings[name][chunk.positions] = values

    workers.run(measure, regions.chunks(*_chunk_limits(design, model, regions, workers.n_cores)), "Noise ceilings")
    if model.rdm_centering != "none" and max(len(fold.test) for fold in design.folds) < 3:
        ceilings["rdm_correlation"][:] = np.nan
    return ceilings


def ceiling_columns(metric: str, score: np.ndarray, ceiling: np.ndarray, score_on: str) -> dict[str, np.ndarray]:
    """For a table of scores. A share needs a level of chance, which raw scores lack."""
    columns = {f"ceiling_{metric}": ceiling}
    if metric in COMPARED_METRICS and score_on != "raw":
        columns[f"ceiling_share_{metric}"] = share_of_ceiling(metric, score, ceiling)
    return columns


def share_of_ceiling(metric: str, score: np.ndarray, ceiling: np.ndarray) -> np.ndarray:
    """How far a score has come from chance towards its ceiling, unclipped. NaN where the ceiling is too near chance."""
    chance = METRICS[metric].chance or 0.0
    margin = np.asarray(ceiling, dtype=np.float64) - chance
    return (score - chance) / np.where(margin >= _LEAST_MARGIN, margin, np.nan)


def ceiling_seconds(design: Design, model: FeatureModel, regions: Regions) -> float:
    """About how long `noise_ceilings` takes on one core."""
    if (layout := Layout.of(design, model.score_on)) is None:
        return 0.0
    of_halves = [panel for dealings, panels in layout.comparisons for panel in panels * len(dealings)]
    n_pairs = sum(panel.work for panel in of_halves) + sum(panel.work for panel in layout.row_panels) / 4
    n_entries, n_trials = len(regions.columns), len(design.rows.trials.runs.codes)
    seconds = n_pairs * (2.5e-10 * n_entries + 5e-9 * len(regions))
    seconds += 7e-8 * n_trials * min(n_entries, 3 * regions.n_columns)
    if model.score_on == "whitened":
        sides = np.minimum(regions.sizes, design.n_rows).astype(np.float64)
        seconds += 2e-9 * len(design.folds) * (sides**2 * (regions.sizes + design.n_rows / 5)).sum()
    return seconds


def ceiling_bytes(design: Design, model: FeatureModel, regions: Regions) -> int:
    """About the most memory that one chunk of `noise_ceilings` takes."""
    if Layout.of(design, model.score_on) is None:
        return 0
    n_voxels, n_entries = _chunk_limits(design, model, regions)
    held = n_entries if model.score_on == "whitened" else min(n_voxels, n_entries, regions.n_columns)
    return 8 * _N_COPIES * len(design.rows.trials.runs.codes) * max(held, int(regions.sizes.max()), 2 * N_PROBES)


def _chunk_limits(design: Design, model: FeatureModel, regions: Regions, n_cores: int = 1) -> tuple[int, int]:
    """The most voxels and entries."""
    n_trials, n_entries = len(design.rows.trials.runs.codes), min(_CHUNK_ENTRIES, 1 + len(regions.columns) // n_cores)
    return 1 + _CHUNK_VALUES // n_trials, max_entries(model.score_on, n_trials, n_entries)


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
