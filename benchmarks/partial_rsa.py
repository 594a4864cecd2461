"""How often partial RSA finds a model in regions that only the control drives, and how often where the model acts too.

    python -m benchmarks.partial_rsa [--studies 1000] [--only WORDS]

It prints the table of docs/classical.md. A study counts if any region has a family-wise p ≤ 0.05. Trial estimates are
LSS of autocorrelated noise. The control drives all four regions, from weakly to strongly, and the even ones also hold
a real pattern for each stimulus, which a group shares.
"""

import argparse
import warnings
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.spatial.distance import pdist, squareform
from scipy.stats import rankdata, zscore

import nipype_rsa as nr
from benchmarks.null_designs import ATLAS, HAS_PATTERNS, N_REGIONS, autocorrelated, coded, run_timing

SEED = 2028
CORRELATION, EFFECT, N_RUNS, N_DRAWS = 0.7, 1.0, 4, 19
DRIVE = np.array([0.5, 1.0, 2.0, 4.0])[ATLAS - 1]


@dataclass(frozen=True)
class Design:
    n_stimuli: int = 40
    n_features: int = 8
    #: How the model's features come from the control's: each "noisy", "mixed" at random, or "joined" by others.
    relation: str = "noisy"
    #: Of the model and the control, as scipy names it.
    distance: str = "sqeuclidean"
    #: The control is a category, of this many.
    n_categories: int = 0
    #: Above 0, every run has one order, along which features have this autocorrelation.
    rho: float = 0.0
    each_once: bool = False
    #: The pairs that the model lacks: "scattered", or "across" five categories that the regions also code.
    missing: str = ""
    has_control: bool = True
    n_participants: int = 1
    #: A group has this many different sets of orders.
    n_teams: int = 1
    options: dict = field(default_factory=dict)


def features_of(rng, design):
    """The control's and the model's, whose RDMs correlate at `CORRELATION`."""
    n, width = design.n_stimuli, design.n_categories or design.n_features
    # Wide features have a few strong dimensions and many weak ones, as embeddings do.
    sizes = np.arange(1, width + 1) ** (-0.5 * (width > 20))
    control, own = (autocorrelated(rng, (n, width), design.rho) * sizes / np.sqrt(np.mean(sizes**2)) for _ in range(2))
    if design.n_categories:
        control = np.sqrt(width) * np.eye(width)[rng.permutation(n) % width]
    if not design.has_control:
        return control, own
    shared = control @ rng.standard_normal((width, width)) / np.sqrt(width) if design.relation == "mixed" else control

    def model(weight):
        return np.hstack([shared, weight * own]) if design.relation == "joined" else shared + weight * own

    def excess(weight):
        return np.corrcoef(pdist(model(weight), design.distance), pdist(control, design.distance))[0, 1] - CORRELATION

    if not excess(0.1) > 0 > excess(10):
        return features_of(rng, design)
    features = model(brentq(excess, 0.1, 10, xtol=1e-3))
    return control, features / np.sqrt(np.mean(features**2))


def scanned(rng, design, evoked):
    """One set of orders, with a column for each of these (n_stimuli, n_voxels) responses."""
    stimuli, patterns, trials = np.arange(design.n_stimuli), [], []
    orders = [stimuli if design.rho else rng.permutation(stimuli) for _ in range(N_RUNS)]
    for run, shown in enumerate(orders[0].reshape(N_RUNS, -1) if design.each_once else orders):
        onsets, responses, weights = run_timing(len(shown), int(rng.integers(20)))
        noise = autocorrelated(rng, (len(responses), evoked.shape[1]), 0.4) * rng.uniform(0.7, 1.4)
        patterns.append(weights @ (responses @ evoked[shown] + noise))
        trials.append(pd.DataFrame({"stimulus": shown, "run": run, "onset": onsets}))
    return np.vstack(patterns), pd.concat(trials, ignore_index=True)


def participants_of(result, n):
    """Those who saw one order were analysed together, as further regions."""
    ids = result.scores.index[:N_REGIONS]
    for rows in np.arange(n * N_REGIONS).reshape(n, -1):
        yield replace(
            result,
            scores=result.scores.iloc[rows].set_axis(ids).assign(name=result.scores["name"].iloc[:N_REGIONS]),
            null={name: np.asarray(draws[:])[rows] for name, draws in result.null.items()},
            influence={name: np.asarray(values[:])[rows] for name, values in result.influence.items()},
            metadata=result.metadata | {"Estimates": None},
        )


def is_significant(design, number, effect=0.0, plainly=False):
    """``plainly`` tests the partial correlation by relabelling the whole model, which is known to be wrong."""
    rng, n = np.random.default_rng([SEED, number]), design.n_stimuli
    control, features = features_of(rng, design)
    model, real = pdist(features, design.distance), rng.standard_normal((n, 8))
    if design.missing == "across":
        category = rng.permutation(n) % 5
        model[pdist(category[:, None]) > 0], real = np.nan, real + 2 * rng.standard_normal((5, 8))[category]
    elif design.missing:
        model[rng.random(len(model)) < 0.3] = np.nan
    tables = {"model": pd.DataFrame(squareform(model, checks=False))}
    controls = {"control": pd.DataFrame(squareform(pdist(control, design.distance)))} if design.has_control else {}

    def evoked():
        driven = DRIVE * coded(rng, control, 1.0) + (ATLAS == 2) * coded(rng, features, effect)
        return driven + HAS_PATTERNS * coded(rng, real, 0.7) + rng.standard_normal(len(ATLAS))

    members, size = [], design.n_participants // design.n_teams
    atlas = np.concatenate([ATLAS + N_REGIONS * one for one in range(size)])
    for _ in range(design.n_teams):
        patterns, trials = scanned(rng, design, np.hstack([evoked() for _ in range(size)]))
        if plainly:
            return is_plainly_significant(rng, patterns, trials, model, squareform(controls["control"]))
        options = {"n_permutations": N_DRAWS, "random_seed": number, "progress": False} | design.options
        result = nr.analyze_rdms(patterns, trials, tables, atlas, control=controls, **options)
        members += participants_of(result, size) if design.n_participants > 1 else [result]
    scores = (nr.group_test(members) if len(members) > 1 else members[0]).scores
    p = scores.filter(regex="^pfwe_.*model$").to_numpy()
    assert p.shape == (N_REGIONS, 1) and not np.isnan(p).any()
    return bool((p[1] if effect else p).min() <= 0.05)


def is_plainly_significant(rng, patterns, trials, model, control):
    rdms = nr.compute_rdms(patterns, trials["stimulus"], nr.Regions.from_labels(ATLAS), "crossnobis", trials["run"])
    square, control = squareform(model), zscore(rankdata(control))
    orders = [np.arange(len(square)), *(rng.permutation(len(square)) for _ in range(N_DRAWS))]
    models = [squareform(square[np.ix_(order, order)]) for order in orders]
    ranks = [zscore(rankdata(side, axis=1), axis=1) for side in (rdms.vectors, models)]
    neural, drawn = (zscore(side - np.outer(side @ control / len(control), control), axis=1) for side in ranks)
    return zscore(neural @ drawn.T, axis=1).max(axis=0).argmax() == 0


_CORRELATION = {"rdm_metric": "correlation"}
DESIGNS = {
    "A control of 8 features": Design(),
    "A control of 1 feature": Design(n_features=1),
    "A control of 2 features; neural correlation distances": Design(n_features=2, options=_CORRELATION),
    "The same, by Pearson": Design(n_features=2, options=_CORRELATION | {"rsa_method": "pearson"}),
    "A control of 200 features": Design(n_features=200),
    "A control of 4 categories": Design(n_categories=4),
    "The model's features are random mixtures of the control's": Design(relation="mixed"),
    "The model has the control's features and others": Design(relation="joined"),
    "Model and control by correlation distance": Design(distance="correlation"),
    "Model and control by unsquared distance; regression": Design(
        distance="euclidean", options={"rsa_method": "regression"}
    ),
    "12 stimuli": Design(n_stimuli=12, n_features=4),
    "60 stimuli, each shown once": Design(n_stimuli=60, each_once=True),
    "One order in every run, with autocorrelated features": Design(rho=0.4),
    "Vector RSA of 24 stimuli": Design(n_stimuli=24, options={"vector": True}),
    "The model lacks 30% of its pairs": Design(missing="scattered"),
    "Group of 8, a control of 8 features": Design(n_participants=8),
    "Group of 8, a control of 2 features; neural correlation distances": Design(
        n_features=2, n_participants=8, options=_CORRELATION
    ),
    "Group of 8, a control of 200 features": Design(n_features=200, n_participants=8),
    "Group of 8 in two teams, 60 stimuli shown once": Design(n_stimuli=60, each_once=True, n_participants=8, n_teams=2),
    "No control; the model lacks 30% of its pairs": Design(missing="scattered", has_control=False),
    "No control; the model has only pairs within categories": Design(missing="across", has_control=False),
}
PLAINLY = "A control of 8 features", "A control of 1 feature"


def count_significant(design, n_studies, **how):
    return sum(is_significant(design, number, **how) for number in range(n_studies))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--studies", type=int, default=1000, help="null studies; power is from a tenth as many")
    parser.add_argument("--only", nargs="+", default=[""], help="the designs whose names hold any of these words")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    chosen, n = [name for name in DESIGNS if any(words in name for words in arguments.only)], arguments.studies
    print("| Design | Null studies significant | Power |\n|---|---|---|")
    for name in chosen:
        null, found = count_significant(DESIGNS[name], n), count_significant(DESIGNS[name], n // 10, effect=EFFECT)
        print(f"| {name} | {null} of {n:,} | {found / (n // 10):.0%} |", flush=True)
    for name in (name for name in chosen if name in PLAINLY):
        null = count_significant(DESIGNS[name], n, plainly=True)
        print(f"| {name}, relabelling the whole model (not offered) | {null} of {n:,} | |", flush=True)
