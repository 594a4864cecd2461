"""Noise ceilings against what the true patterns score, in simulated participants.

    python -m benchmarks.ceilings [--data-sets 4] [--only WORDS]

It prints the tables of docs/ceilings.md.
"""

import argparse
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.stats import spearmanr

import nipype_rsa as nr
from benchmarks.null_designs import T_R, autocorrelated, run_timing
from tests.core import slow

SEED = 2027
N_REGIONS = 25
METRICS = [
    "pattern_correlation",
    "pattern_discrimination",
    "pattern_rank_percentile",
    "rdm_correlation",
    "voxel_correlation",
    "mse",
    "r_squared",
]
CHANCE = np.array([0, 0, 0.5, 0, 0, np.nan, 0])
#: The sd of the true patterns over that of one trial's noise.
SIGNALS = {"None": 0.0, "Weak": 0.2, "Moderate": 0.4, "Strong": 1.2}


def in_every_run(n_stimuli, n_runs, n_each=1):
    return lambda rng: [rng.permutation(n_stimuli * n_each) % n_stimuli for _ in range(n_runs)]


def in_some_runs(repeats, n_runs):
    def orders(rng):
        runs = [rng.choice(n_runs, n, replace=False) for n in repeats]
        return [rng.permutation(np.flatnonzero([run in own for own in runs])) for run in range(n_runs)]

    return orders


def in_one_run_each(n_stimuli, n_runs, n_each):
    return lambda rng: [
        run * n_stimuli + order for run, order in enumerate(in_every_run(n_stimuli, n_runs, n_each)(rng))
    ]


def film(n_volumes, n_runs):
    return lambda rng: [np.arange(n_volumes)] * n_runs


@dataclass
class Case:
    """``orders`` gives the stimuli of each run. ``kind`` is ``trials``, ``lss`` or ``film``."""

    orders: Callable
    options: dict = field(default_factory=dict)
    kind: str = "trials"
    n_voxels: int = 60

    def simulate(self, rng, signal, n_dimensions, n_regions=N_REGIONS):
        """The patterns, the true ones and the trials. With 0 dimensions, the true patterns have as many as they can.

        Noise is smooth over voxels, and voxels differ in their variance and have an offset in each run.
        """
        orders, n_columns = self.orders(rng), n_regions * self.n_voxels
        shown = np.concatenate(orders)
        true = signal * np.hstack([self._patterns(rng, shown.max() + 1, n_dimensions) for _ in range(n_regions)])
        runs = [self._run(rng, true[order]) for order in orders]
        patterns = np.vstack([values + rng.normal(0, 0.5, n_columns) for values, _ in runs])
        numbers = np.repeat(np.arange(len(orders)), list(map(len, orders)))
        trials = pd.DataFrame({"stimulus": shown, "run": numbers, "onset": np.concatenate([own for _, own in runs])})
        sds = rng.uniform(0.5, 2, n_columns)
        return patterns * sds + rng.normal(0, 2, n_columns), true[shown] * sds, trials

    def _patterns(self, rng, n_stimuli, n_dimensions):
        factors = autocorrelated(rng, (n_stimuli, n_dimensions or self.n_voxels), 0.7 * (self.kind == "film"))
        return factors @ rng.normal(0, n_dimensions**-0.5, (n_dimensions, self.n_voxels)) if n_dimensions else factors

    def _run(self, rng, true):
        def noise(n, rho):
            smooth = autocorrelated(rng, (true.shape[1], n + 50), 0.5).T
            return lfilter([np.sqrt(1 - rho**2)], [1, -rho], smooth, axis=0)[50:]

        if self.kind != "lss":
            return true + noise(len(true), 0.4 * (self.kind == "film")), 4.0 * np.arange(len(true))
        onsets, responses, weights = run_timing(len(true), int(rng.integers(3)))
        mixing, errors = weights @ responses, weights @ noise(len(responses), 0.4)
        return mixing @ true / np.diag(mixing).mean() + errors / errors.std() * rng.uniform(0.7, 1.4), onsets


FORTY, SCATTERED = in_every_run(40, 4), in_some_runs([2] * 200, 10)
CASES = {
    "120 stimuli, twice": Case(in_every_run(120, 2)),
    "The same, 20 voxels": Case(in_every_run(120, 2), n_voxels=20),
    "40 stimuli, 4 times": Case(FORTY),
    "The same, 500 voxels": Case(FORTY, n_voxels=500),
    "24 stimuli, 12 times": Case(in_every_run(24, 12)),
    "12 stimuli, 8 times: pair folds": Case(in_every_run(12, 8)),
    "60 stimuli, 1 to 6 times": Case(in_some_runs(np.arange(60) % 6 + 1, 6)),
    "Run folds: 200 stimuli, twice": Case(SCATTERED),
    "Run folds: 30 of 200 repeat": Case(in_some_runs([4] * 30 + [1] * 170, 6)),
    "`--cv run`: 16 stimuli, 3 times in each of 4 runs": Case(in_every_run(16, 4, 3), {"cv": "run"}),
    "LSS: 40 stimuli, 4 times": Case(FORTY, kind="lss"),
    "LSS: run folds": Case(SCATTERED, kind="lss"),
    "LSS: 3 times within one run": Case(in_one_run_each(20, 4, 3), kind="lss"),
    "A film of 300 volumes, twice": Case(film(300, 2), kind="film"),
    "`whitened`": Case(FORTY, {"score_on": "whitened"}),
    "`whitened`, `--cv run`": Case(FORTY, {"score_on": "whitened", "cv": "run"}),
    "`centered`": Case(FORTY, {"score_on": "centered"}),
    "`raw`, runs not centred": Case(FORTY, {"score_on": "raw", "run_normalization": "none"}),
    "`--rdm-centering double`": Case(FORTY, {"rdm_centering": "double"}),
}


def true_scores(rows, true_rows, folds, score_on="standardized", centering="none", strata=None):
    """`METRICS` of one region, with the true patterns about their training mean in place of the predictions."""
    predicted, observed = [], []
    for train, test in folds:
        true = (true_rows[test] - true_rows[train].mean(axis=0)) / rows[train].std(axis=0, ddof=1)
        predicted.append(slow.on_scale(true, rows[train], score_on))
        observed.append(slow.on_scale(slow.z_score(rows, train)[test], rows[train], score_on))
    scores = np.array(slow.metrics(predicted, observed)[: len(METRICS)])
    distances = [np.concatenate([slow.fold_rdm(fold, centering) for fold in side]) for side in (predicted, observed)]
    distances = pd.DataFrame(np.transpose(distances))
    if strata is not None:
        distances = (distances - distances.groupby(strata).transform("mean"))[strata >= 0]
    scores[METRICS.index("rdm_correlation")] = spearmanr(distances.round(12))[0]
    return scores


def _analyze(case, patterns, trials, rng):
    atlas = 1 + np.arange(patterns.shape[1]) // case.n_voxels
    options = {"atlas": atlas, "progress": False, "alignment_draws": 0, "return_predictions": True} | case.options
    features = pd.DataFrame(rng.standard_normal((trials["stimulus"].max() + 1, 2)))
    if case.kind != "film":
        return nr.analyze(patterns, trials, features.rename_axis("stimulus"), **options)
    runs = [100 + patterns[own.index] for _, own in trials.groupby("run")]
    features.insert(0, "time", T_R * features.index)
    return nr.analyze_time_series(runs, features, repetition_time=T_R, start_time=0, signal_scaling="none", **options)


def _rows(result):
    """The rows that were scored. Pair folds test each several times."""
    return result.predictions.observed[np.unique(result.predictions.trials, return_index=True)[1]]


def _folds(result, trials):
    kept, settings = result.predictions, result.settings
    rows = np.unique(kept.trials)
    units = trials["stimulus"].to_numpy() if settings["cv"] == "run" and settings["hold_out_stimuli"] else rows
    for name in np.unique(kept.folds):
        test = kept.trials[kept.folds == name]
        is_far = np.abs(rows[:, None] - test).min(axis=1) > settings.get("gap_volumes", 0)
        yield rows[is_far & ~np.isin(units, units[test])], test


def errors(case, signal, n_dimensions, n_data_sets):
    """(n_regions of all data sets, n_metrics): each ceiling less the true score. Those of ``mse`` are relative."""
    found = []
    for number in range(n_data_sets):
        rng = np.random.default_rng([SEED, number])
        patterns, true, trials = case.simulate(rng, signal, n_dimensions)
        result = _analyze(case, patterns, trials, rng)
        ceilings = result.scores[[f"ceiling_{name}" for name in METRICS]].to_numpy()
        if not signal:
            # Under raw scores, the mean pattern is signal too.
            found.append(ceilings - (np.nan if case.options.get("score_on") == "raw" else CHANCE))
            continue
        scoring = list(_folds(result, trials)), result.settings["score_on"], result.settings["rdm_centering"]
        sides = (np.hsplit(_rows(own), N_REGIONS) for own in (result, _analyze(case, true, trials, rng)))
        scores = np.array([true_scores(*region, *scoring) for region in zip(*sides, strict=True)])
        if case.kind == "film":
            # Its strata are not public. The tests check this ceiling.
            scores[:, METRICS.index("rdm_correlation")] = np.nan
        found.append((ceilings - scores) / np.where(np.array(METRICS) == "mse", scores, 1))
    return np.vstack(found)


def summarize(names, n_data_sets):
    """For each case, signal and number of dimensions, the mean and the sd of each metric's errors."""
    kinds = [(level, n) for level, signal in SIGNALS.items() for n in ((3, 0) if signal else (0,))]
    tables = {
        (name, level, n): pd.DataFrame(errors(CASES[name], SIGNALS[level], n, n_data_sets), columns=METRICS)
        for name in names
        for level, n in kinds
    }
    grouped = pd.concat(tables, names=["Design", "Signal", "dimensions"]).groupby(level=[0, 1, 2], sort=False)
    return grouped.mean(), grouped.std()


def print_table(means, sds, by):
    """In each cell, the mean error that is furthest from 0, and the median sd."""
    print(f"\n| {by} | {' | '.join(f'`{name}`' for name in METRICS)} |\n" + "|---" * (1 + len(METRICS)) + "|")
    for name, own in means.groupby(by, sort=False):
        worst, spread = own.max().where(own.max() > -own.min(), own.min()), sds.loc[own.index].median()
        cells = ["" if np.isnan(mean) else f"{mean:+.3f} ({sd:.2f})" for mean, sd in zip(worst, spread, strict=True)]
        print(f"| {name} | {' | '.join(cells)} |")


def print_tables(means, sds):
    print_table(means, sds, "Signal")
    print_table(means.query("Signal in ['Moderate', 'Strong']"), sds, "Design")
    print("\nWithin 0.03:", (means.abs() <= 0.03).groupby("Signal", sort=False).sum().sum(axis=1).to_dict())
    print("Of:", means.groupby("Signal", sort=False).count().sum(axis=1).to_dict())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data-sets", type=int, default=4)
    parser.add_argument("--only", nargs="+", default=[""], help="the designs whose names hold any of these words")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print_tables(*summarize([name for name in CASES if any(w in name for w in arguments.only)], arguments.data_sets))
