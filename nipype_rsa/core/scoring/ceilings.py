"""Noise ceilings: what each stimulus's true pattern would score in place of its prediction."""

from typing import Any

import numpy as np

from nipype_rsa.core.design.feature_design import Design
from nipype_rsa.core.numeric.workers import Workers
from nipype_rsa.core.options.metrics import MAIN_METRICS, METRICS
from nipype_rsa.core.options.model import FeatureModel
from nipype_rsa.core.regions.chunks import Chunk, load_chunk
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.core.scoring import true_scores
from nipype_rsa.core.scoring.calibration import Calibration
from nipype_rsa.core.scoring.half_products import HalfProducts, half_products
from nipype_rsa.core.scoring.repeats import Repeats
from nipype_rsa.core.scoring.scales import max_entries
from nipype_rsa.core.scoring.true_scores import Geometry

CEILING_METRICS = (*MAIN_METRICS, "voxel_correlation", "mse", "r_squared")
SHARE_METRICS = (*MAIN_METRICS, "r_squared")
_LEAST_MARGIN = 0.05
_N_LEVELS = 4
_CHUNK_VALUES, _CHUNK_ENTRIES = 2**21, 2**19


def noise_ceilings(
    patterns: Any, design: Design, model: FeatureModel, regions: Regions, workers: Workers
) -> dict[str, np.ndarray]:
    """Each region's ceiling for each of `CEILING_METRICS`, or nothing if too few stimuli repeat."""
    if (repeats := Repeats.of(design, model.score_on)) is None:
        return {}
    calibration = Calibration.of(repeats)
    ceilings = {name: np.full(len(regions), np.nan) for name in CEILING_METRICS}

    def measure(positions: np.ndarray) -> None:
        chunk = load_chunk(patterns, regions, positions, [repeats.halves.trials])
        if len(chunk.regions):
            with np.errstate(invalid="ignore", divide="ignore"):
                for name, values in _of_chunk(chunk, repeats, calibration, model).items():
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
    if (repeats := Repeats.of(design, model.score_on)) is None:
        return 0.0
    n_pairs = sum(len(pairs.strata) for panel in repeats.panels for pairs in panel.sets)
    return n_pairs * (4e-10 * len(regions.columns) + 5e-9 * len(regions))


def ceiling_bytes(design: Design, model: FeatureModel, regions: Regions) -> int:
    """About the most memory that one chunk of `noise_ceilings` takes."""
    if Repeats.of(design, model.score_on) is None:
        return 0
    n_trials = len(design.rows.trials.runs.codes)
    return 64 * max(_CHUNK_VALUES, n_trials * int(regions.sizes.max()))


def _shrunk(estimate: np.ndarray, error: np.ndarray, prior: Any, prior_sd: Any) -> np.ndarray:
    return prior + (estimate - prior) / (1 + (error / prior_sd) ** 2)


def _of_chunk(chunk: Chunk, repeats: Repeats, calibration: Calibration, model: FeatureModel) -> dict[str, np.ndarray]:
    design, regions = repeats.design, chunk.regions
    rows = design.rows.from_trials(chunk.values)
    halves: HalfProducts = half_products(repeats, design.rows.normalized(chunk.values), rows, regions, model.score_on)
    signal, noise = calibration.variances(halves.ab, halves.dd)
    unit, unit_noise = calibration.signal, calibration.noise
    noise = np.maximum(noise, 1e-12 * np.abs(signal))
    sign, shared = np.sign(signal), signal * unit.halves.ab[0]
    levels = np.array([part.mean() for part in np.array_split(np.sort(unit_noise.variances), _N_LEVELS)])
    likeness = (unit.between / unit.variances.mean() - calibration.same_rivals) / (1 - calibration.same_rivals)
    if repeats.by_fold:
        extra = (halves.between - signal * unit.halves.between - noise * unit_noise.halves.between) / shared
        likeness = np.clip(likeness + extra, -1, 1)
    floor = 1 / (regions.sizes - 1)
    noise_spread = halves.noise_spread / halves.dd**2
    spread = _shrunk(halves.signal_spread / shared**2, halves.spread_error / shared**2, 0.1, 0.15)
    size = np.abs(shared) * halves.dd
    overlap = _shrunk(
        halves.overlap / (shared * halves.dd),
        halves.overlap_error / size,
        floor,
        np.maximum(noise_spread, floor) - floor / 2,
    )
    baseline = tilt = whole_baseline = np.zeros(len(regions))
    geometry = Geometry(
        np.abs(signal) * unit.variances.mean(),
        levels[:, None] * noise,
        baseline,
        tilt,
        likeness,
        unit_noise.between / unit_noise.variances.mean(),
        np.clip(spread, floor, 1),
        np.clip(overlap, floor / 4, 0.5),
        noise_spread,
    )
    whole_signal, whole_noise = calibration.variances(halves.whole_ab, halves.whole_dd)
    whole_signal, whole_noise = whole_signal * unit.variances.mean() + whole_baseline, whole_noise * levels.mean()
    explained = whole_signal / (whole_signal + whole_noise)
    others = 1 - calibration.same_rivals
    rdm = true_scores.rdm_correlation(
        geometry, halves.levelled_spread / shared**2, halves.spread_error / shared**2, floor, calibration.same_pairs
    )
    return {
        "pattern_correlation": sign * true_scores.correlation(geometry),
        "pattern_discrimination": sign * others * true_scores.discrimination(geometry),
        "pattern_rank_percentile": 0.5 + sign * others * (true_scores.rank_percentile(geometry) - 0.5),
        "rdm_correlation": sign * rdm,
        "voxel_correlation": np.sign(explained) * np.sqrt(np.abs(explained)),
        "mse": whole_noise / regions.sizes,
        "r_squared": explained,
    }
