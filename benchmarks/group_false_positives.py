"""The group test's false positives, its power, and how often its intervals cover the true value.

    python benchmarks/group_false_positives.py [--studies 1000] [--only WORDS]

docs/group.md describes the studies. To save time, ten null studies and two with an effect share their features and
trial orders, and are analysed side by side in voxels of their own. Each has its own patterns, noise and group test.
"""

import argparse
import warnings
from dataclasses import dataclass, field, replace

import nibabel as nib
import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import gamma

import nipype_rsa as nr

SEED = 2027
N_NULL, N_REAL = 10, 2
N_STUDIES = N_NULL + N_REAL
N_FEATURES, N_LATENT, T_R = 4, 3, 2.0
#: A study has four regions of ten voxels, or a block of voxels for its searchlights.
N_REGIONS, REGION_SIZE, BLOCK = 4, 10, (4, 4, 4)
METRICS = "pattern_correlation", "pattern_discrimination", "pattern_rank_percentile", "rdm_correlation"


@dataclass(frozen=True)
class Design:
    n_participants: int = 8
    n_stimuli: int = 48
    n_runs: int = 4
    #: How often each stimulus is shown, to the first participant, the second and so on in turn.
    showings: tuple = (1,)
    own_orders: bool = False
    own_stimuli: bool = False
    #: The trials that a participant loses, and how many participants do.
    n_lost: int = 0
    n_losers: int = 99
    #: The least and the most lag-1 autocorrelation of the features, and seconds between trials.
    autocorrelation: tuple = (0.0, 0.0)
    gaps: tuple = (1.5, 2.5)
    effect: float = 0.7
    kind: str = "feature"
    options: dict = field(default_factory=dict)
    tested: tuple = ("alignment",)
    #: The share of ``--studies`` to run.
    share: float = 1.0


def refitted(design, **options):
    return replace(design, options={"n_permutations": 19, "alignment_draws": 0} | options, tested=METRICS, share=0.3)


SLOW, TIED = (8.0, 10.0), (0.15, 0.4)
DESIGNS = {
    "One order for all": Design(),
    "One order; one participant loses a stimulus": Design(n_lost=1, n_losers=1, share=0.3),
    "One order; each loses a stimulus": Design(n_lost=1),
    "One order; each loses a fifth of the trials": Design(n_lost=10),
    "An order each": Design(own_orders=True),
    "An order each; trials 8 to 10 s apart": Design(own_orders=True, gaps=SLOW, share=0.3),
    "Mixed schemes": Design(own_orders=True, showings=(1, 2), options={"cv": "stimulus"}),
    "No stimuli in common": Design(own_stimuli=True, share=0.3),
    "12 see one run of 60 in one order; autocorrelated features": Design(12, 60, 1, autocorrelation=TIED),
    "The same, and each loses a stimulus": Design(12, 60, 1, autocorrelation=TIED, n_lost=1),
    "Searchlight with TFCE; each loses a stimulus": Design(n_lost=1, kind="searchlight"),
    "Standard RSA; each loses a stimulus": Design(n_lost=1, kind="standard", tested=("model",)),
    "Standard RSA; 8 conditions, each loses one": Design(
        n_stimuli=8, showings=(4,), own_orders=True, n_lost=1, kind="standard", tested=("model",), share=0.3
    ),
    "Refitted; each loses a stimulus": refitted(Design(n_lost=1)),
    "Refitted; an order each, 8 to 10 s apart": refitted(Design(own_orders=True, gaps=SLOW)),
    "Refitted; `predictions` scheme": refitted(Design(), permutation_scheme="predictions"),
}


def estimates(rng, evoked, gaps):
    """LSS estimates of one run, with AR(1) noise. The rows of ``evoked`` are in the order shown."""
    onsets = 4 + np.cumsum(rng.uniform(*gaps, len(evoked)))
    delays = np.maximum(np.arange(0, onsets[-1] + 20, T_R)[:, None] - onsets, 0)
    own = (6 * delays**5 / gamma(6) - delays**15 / gamma(16)) * np.exp(-delays)
    bold = own @ evoked + lfilter([1], [1, -0.4], rng.standard_normal((len(own), evoked.shape[1])), axis=0)
    models = np.stack([own.T, own.sum(axis=1) - own.T, np.ones_like(own.T)], axis=2)
    return np.linalg.pinv(models)[:, 0] @ bold


def stimuli(rng, design, n_voxels):
    """Features, and patterns that are unrelated to them: half from a few latent dimensions, half of full rank."""
    n, lag_1 = design.n_stimuli, rng.uniform(*design.autocorrelation)
    features = lfilter([np.sqrt(1 - lag_1**2)], [1, -lag_1], rng.standard_normal((n, N_FEATURES)), axis=0)
    # All searchlights of a study have the same latent dimensions, so that an accidental fit is a wide one.
    width = n_voxels // N_STUDIES if design.kind == "searchlight" else REGION_SIZE
    latent = rng.standard_normal((n_voxels // width, n, N_LATENT))
    patterns = np.hstack(latent @ rng.standard_normal((len(latent), N_LATENT, width))) / np.sqrt(N_LATENT)
    return features, patterns + rng.standard_normal(patterns.shape)


def participants(design, batch):
    """Each one's result, with every study of the batch side by side."""
    rng = np.random.default_rng([SEED, batch])
    size = np.prod(BLOCK) if design.kind == "searchlight" else N_REGIONS * REGION_SIZE
    # The population's weights are the same in every study, so that there is one true value to cover.
    weights = np.tile(np.random.default_rng(SEED).standard_normal((N_FEATURES, size)), N_STUDIES)
    strength = np.repeat(np.arange(N_STUDIES) >= N_NULL, size) * design.effect / np.sqrt(2 * N_FEATURES)
    n_sets = design.n_participants if design.own_stimuli else 1
    features, patterns = map(
        np.vstack, zip(*(stimuli(rng, design, size * N_STUDIES) for _ in range(n_sets)), strict=True)
    )
    table = pd.DataFrame(features, pd.Index([f"s{batch}x{k}" for k in range(len(features))], name="stimulus"))
    for number in range(design.n_participants):
        evoked = patterns + features @ (strength * (weights + rng.standard_normal(weights.shape)))
        own = np.arange(design.n_stimuli) + design.n_stimuli * (number % n_sets)
        n_showings = design.showings[number % len(design.showings)]
        order = np.concatenate([rng.permutation(own) if design.own_orders else own for _ in range(n_showings)])
        runs = np.split(order, design.n_runs)
        scanned = np.vstack([estimates(rng, evoked[shown], design.gaps) for shown in runs])
        trials = pd.DataFrame({"stimulus": table.index[order], "run": np.arange(len(order)) // len(runs[0])})
        kept = ~np.isin(order, rng.choice(own, design.n_lost * (number < design.n_losers), replace=False))
        yield analysed(design, scanned[kept], trials[kept], table, batch)


def analysed(design, patterns, trials, features, seed):
    options = {"random_seed": seed, "progress": False}
    atlas = 1 + np.arange(patterns.shape[1]) // REGION_SIZE
    if design.kind == "standard":
        options |= {"n_permutations": 99} | design.options
        return nr.analyze_rdms(patterns, trials, None, atlas, features={"model": features}, **options)
    options |= {"alignment_draws": 99} | design.options
    if design.kind == "feature":
        return nr.analyze(patterns, trials, features, atlas, **options)
    # An empty slice keeps each study's block from the next.
    mask = np.tile(np.pad(np.ones(BLOCK, np.uint8), ((0, 1), (0, 0), (0, 0))), (N_STUDIES, 1, 1))
    volumes = np.zeros((*mask.shape, len(patterns)))
    volumes[mask > 0] = patterns.T
    image, mask = (nib.Nifti1Image(values, np.diag([3, 3, 3, 1])) for values in (volumes, mask))
    return nr.analyze(image, trials, features, searchlight=3.1, mask=mask, **options)


def one_study(result, study, tested):
    """Intervals are checked only where there is an effect, so a null study keeps just the tested scores."""
    scores = result.scores.filter(["name", *tested]) if study < N_NULL else result.scores
    rows = np.split(np.arange(len(result.scores)), N_STUDIES)[study]
    null, influence = ({name: own[rows] for name, own in part.items()} for part in (result.null, result.influence))
    return replace(result, scores=scores.iloc[rows], null=null, influence=influence)


def simulate(design, n_studies):
    """The groups' tables by study and region: without an effect, the same by sign flips alone, and with an effect."""
    null, flips, real = [], [], []
    for batch in range(-(-n_studies // N_NULL)):
        results = list(participants(design, batch))
        for study in range(N_STUDIES):
            group = [one_study(result, study, design.tested) for result in results]
            (null if study < N_NULL else real).append(nr.group_test(group).scores.reset_index(drop=True))
        # The control is uncorrected, so one call serves all studies.
        scores = nr.group_test(results, group_test="participants").scores
        flips += [
            scores.iloc[rows].reset_index(drop=True) for rows in np.split(np.arange(len(scores)), N_STUDIES)[:N_NULL]
        ]
    return [pd.concat(dict(enumerate(tables)), names=["study", "region"]) for tables in (null, flips, real)]


def rates(tables, column):
    """Uncorrected rates are over all regions, and corrected ones are of studies with any finding."""
    null, flips, real = tables
    assert null[f"p_{column}"].notna().all()
    return {
        "Uncorrected": (null[f"p_{column}"] <= 0.05).mean(),
        "FWE": (null[f"pfwe_{column}"].groupby("study").min() <= 0.05).mean(),
        "FDR": (null[f"pfdr_{column}"].groupby("study").min() <= 0.05).mean(),
        "Sign flips alone": (flips[f"p_{column}"] <= 0.05).mean(),
        "Power": (real[f"pfwe_{column}"] <= 0.05).mean(),
        "Coverage": coverage(real, column),
    }


def coverage(real, column):
    """Of each region's mean over all studies, which stands in for its true value."""
    true = real[column].groupby("region").transform("mean")
    return true.between(real[f"ci_low_{column}"], real[f"ci_high_{column}"]).mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--studies", type=int, default=1000)
    parser.add_argument("--only", default="", help="the designs with these words in their names")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(
        "| Study | Score | Studies | Uncorrected | FWE | FDR | Sign flips alone | Power | Coverage | Least coverage |"
    )
    print("|---" * 10 + "|")
    for name, design in DESIGNS.items():
        if arguments.only in name:
            tables = simulate(design, n_studies := round(design.share * arguments.studies))
            measures = [column.removeprefix("ci_low_") for column in tables[2].filter(like="ci_low_")]
            least, worst = min((coverage(tables[2], measure), measure) for measure in measures)
            for column in design.tested:
                cells = " | ".join(f"{1000 * rate:.0f}" for rate in (*rates(tables, column).values(), least))
                print(f"| {name} | `{column}` | {n_studies:,} | {cells}, `{worst}` |", flush=True)
