"""False positives and power of comparisons and of gains, for a group and for one participant.

    python -m benchmarks.difference_false_positives [--studies 1000] [--only WORDS]

docs/comparing.md describes the studies. To save time, five null studies and one with an effect share their features and
trial order, and they and their participants are analysed side by side in voxels of their own.
"""

import argparse
import warnings
from dataclasses import dataclass, replace

import nibabel as nib
import numpy as np
import pandas as pd

import nipype_rsa as nr
from benchmarks.null_designs import T_R, autocorrelated, film_responses, run_timing

SEED = 2028
N_NULL, N_STUDIES, N_LATENT = 5, 6, 4
METRICS = "pattern_rank_percentile", "pattern_correlation", "pattern_discrimination", "rdm_correlation", "r_squared"


@dataclass(frozen=True)
class Design:
    #: "unrelated" or "equal" sets; or "control", where a control drives the regions and the features follow it.
    null: str
    n_sets: int = 2
    #: Of each set, or of the control.
    width: int = N_LATENT
    #: How many of a control's columns drive the regions; by default all.
    n_driving: int = 0
    heavy_tailed: bool = False
    autocorrelation: float = 0.0
    #: Whether only the first set, or the control, is autocorrelated.
    first_only: bool = False
    #: "trials", "film", "searchlight" or "classical".
    kind: str = "trials"
    #: Of classical RSA.
    rsa_method: str = "spearman"
    n_permutations: int = 0
    n_stimuli: int = 80
    n_runs: int = 4
    n_showings: int = 1
    n_participants: int = 10
    n_regions: int = 4
    region_size: int = 12
    strength: float = 0.5
    effect: float = 1.2
    #: The share of ``--studies`` to run.
    share: float = 1.0

    @property
    def n_voxels(self):
        """Of one participant."""
        return 27 if self.kind == "searchlight" else self.n_regions * self.region_size


FILM = {"kind": "film", "n_stimuli": 900, "n_runs": 1, "autocorrelation": 0.7, "share": 0.3}
TIED = {"n_runs": 1, "autocorrelation": 0.7, "first_only": True, "n_participants": 20, "share": 0.3}
CLASSICAL_DRAWS = {"kind": "classical", "n_permutations": 99}
DESIGNS = {
    "Two unrelated sets": Design("unrelated"),
    "Unrelated; one run, one set autocorrelated": Design("unrelated", **TIED),
    "Unrelated; two participants, 100 regions": Design("unrelated", n_participants=2, n_regions=100, share=0.3),
    "Two equally good sets": Design("equal"),
    "Equally good, 200 features each": Design("equal", width=200),
    "Equally good, 200 features, heavy-tailed": Design("equal", width=200, heavy_tailed=True),
    "Equally good; 24 stimuli in every run": Design("equal", n_stimuli=24, n_showings=4, share=0.3),
    "Equally good; 12 stimuli in every run": Design("equal", n_stimuli=12, n_showings=4, share=0.3),
    "Equally good; autocorrelated features": Design("equal", autocorrelation=0.3, share=0.3),
    "Equally good; one run, strongly autocorrelated features": Design(
        "equal", n_runs=1, autocorrelation=0.7, share=0.3
    ),
    "Six equally good sets": Design("equal", n_sets=6, share=0.3),
    "Equally good; a film": Design("equal", **FILM),
    "Equally good; searchlights with TFCE": Design("equal", kind="searchlight", n_participants=8, share=0.3),
    "Equally good models of standard RSA": Design("equal", kind="classical", n_stimuli=24, n_showings=4),
    "Equally good models; one order, autocorrelated": Design("equal", kind="classical", autocorrelation=0.6, share=0.3),
    "Unrelated models, with draws; one run, one autocorrelated": Design("unrelated", **CLASSICAL_DRAWS, **TIED),
    "Unrelated models, with draws; cosines": Design("unrelated", rsa_method="cosine", share=0.3, **CLASSICAL_DRAWS),
    "A narrow control": Design("control"),
    "A control of 200 features": Design("control", width=200),
    "One of a control's 12 features drives": Design("control", width=12, n_driving=1, share=0.3),
    "One of a control's 200 features drives": Design("control", width=200, n_driving=1, share=0.3),
    "Four of a control's 200 features drive": Design("control", width=200, n_driving=4, share=0.3),
    "An autocorrelated control; one run": Design("control", **TIED),
    "A control; searchlights with TFCE": Design("control", kind="searchlight", n_participants=8, share=0.3),
    "A control; a film": Design("control", **FILM),
}


def latent(rng, design, width, is_first=True):
    values = autocorrelated(
        rng, (design.n_stimuli, width), design.autocorrelation * (is_first or not design.first_only)
    )
    # Student's t with 3 degrees of freedom: some stimuli are extreme in all their features.
    return values / np.sqrt(rng.chisquare(3, (len(values), 1))) if design.heavy_tailed else values


def models(rng, design):
    """The feature sets, the control, what drives regions under the null, and what a real effect adds."""
    if design.null == "control":
        control, own = latent(rng, design, design.width), latent(rng, design, N_LATENT, False)
        driving = control[:, : design.n_driving or None]
        mixing = rng.standard_normal((driving.shape[1], N_LATENT))
        features = 0.7 * driving @ (mixing / np.linalg.norm(mixing, axis=0)) + np.sqrt(0.51) * own
        return {"set0": features}, control, [driving], own
    codes = [latent(rng, design, N_LATENT, number == 0) for number in range(design.n_sets)]
    mixing = rng.standard_normal((N_LATENT, design.width)) / np.sqrt(N_LATENT)
    sets = codes if design.width == N_LATENT else [own @ mixing + latent(rng, design, design.width) for own in codes]
    return {f"set{k}": own for k, own in enumerate(sets)}, None, codes if design.null == "equal" else [], codes[0]


def evoked(rng, design, drivers, added):
    """(n_stimuli, n_studies, n_participants, n_voxels). Half of the variance of the weights is each participant's."""

    def weights(width):
        shared, own = (rng.standard_normal((width, N_STUDIES, n, design.n_voxels)) for n in (1, design.n_participants))
        return (shared + own) / np.sqrt(2 * width)

    # Each stimulus also has a pattern of its own, which everyone shares: half of few dimensions, half of full rank.
    total = np.tensordot(rng.standard_normal((design.n_stimuli, 3)), weights(3), 1)
    total += rng.standard_normal((design.n_stimuli, N_STUDIES, 1, design.n_voxels))
    total *= 0.5
    common = weights(drivers[0].shape[1]) if drivers else None
    for number, driver in enumerate(drivers):
        # Equal sets have the same weights, each in other voxels of a region.
        by_region = common.reshape(*common.shape[:3], -1, 1 if design.kind == "searchlight" else design.region_size)
        total += design.strength * np.tensordot(driver, np.roll(by_region, number, -1).reshape(common.shape), 1)
    effect = design.effect / 2 if design.null != "equal" else design.effect
    total[:, N_NULL:] += effect * np.tensordot(added, weights(N_LATENT)[:, N_NULL:], 1)
    return total.reshape(design.n_stimuli, -1)


def scanned(rng, design, responses):
    """LSS estimates of autocorrelated noise, with trials 1.5 to 2.5 s apart; and their table."""
    order = np.concatenate([rng.permutation(design.n_stimuli) for _ in range(design.n_showings)])
    runs, patterns = np.split(np.arange(len(order)) if design.autocorrelation else order, design.n_runs), []
    for shown in runs:
        _, by_trial, estimator = run_timing(len(shown), int(rng.integers(20)))
        noise = autocorrelated(rng, (len(by_trial), responses.shape[1]), 0.4)
        patterns.append(estimator @ (by_trial @ responses[shown] + noise))
    numbers = np.repeat(range(len(runs)), len(runs[0]))
    return np.vstack(patterns), pd.DataFrame({"stimulus": np.concatenate(runs), "run": numbers})


def analysed(design, batch):
    """By model, one result of all the batch's studies and participants."""
    rng = np.random.default_rng([SEED, batch])
    sets, control, drivers, added = models(rng, design)
    responses = evoked(rng, design, drivers, added)

    def table(values):
        frame = pd.DataFrame(values).add_prefix("f")
        return frame.reset_index(names="time") if design.kind == "film" else frame.rename_axis("stimulus")

    features = {name: table(values) for name, values in sets.items()}
    options = {"atlas": 1 + np.arange(responses.shape[1]) // design.region_size, "progress": False}
    if design.kind == "classical":
        inputs = scanned(rng, design, responses)
        options |= {"rsa_method": design.rsa_method, "n_permutations": design.n_permutations, "random_seed": batch}
        return {"": nr.analyze_rdms(*inputs, features=features, feature_distance="euclidean", **options)}
    options |= {"control": None if control is None else table(control), "alignment_draws": 0, "random_seed": batch}
    if design.kind == "film":
        bold = film_responses(design.n_stimuli) @ responses
        bold += 100 + 2 * autocorrelated(rng, bold.shape, 0.4)
        return nr.analyze_time_series(bold, features, repetition_time=T_R, start_time=0, **options)
    patterns, trials = scanned(rng, design, responses)
    if design.kind == "searchlight":
        # An empty slice keeps each block of 3 × 3 × 3 voxels from the next.
        mask = np.tile(np.pad(np.ones((3, 3, 3), np.uint8), ((0, 1), (0, 0), (0, 0))), (patterns.shape[1] // 27, 1, 1))
        options |= {"atlas": None, "searchlight": 3.1, "mask": nib.Nifti1Image(mask, np.diag([3, 3, 3, 1]))}
    return nr.analyze(patterns, trials, features, **options)


def one_participant(result, design, study, number):
    """Their regions of a result, under the IDs of the first."""
    n = len(result.scores) // (N_STUDIES * design.n_participants)
    rows = (study * design.n_participants + number) * n + np.arange(n)
    scores = result.scores.iloc[rows].set_axis(result.scores.index[:n])
    scores = scores.assign(name=result.scores["name"]) if "name" in scores else scores
    influence, null = (
        {name: own[rows] for name, own in (part or {}).items()} for part in (result.influence, result.null)
    )
    return replace(result, scores=scores, influence=influence, null=null, subject=str(number))


def tables(design, participants):
    """Of the group; of an invalid test, which is sign flips alone; and of the group's first participant."""
    if design.null == "control":
        results = [own["set0"] for own in participants]
        alone = results[0].scores
        # It was corrected over the regions of the whole batch. This is Bonferroni's correction for its own.
        alone = alone.assign(**{f"pfwe_gain_{name}": alone[f"p_gain_{name}"] * len(alone) for name in METRICS})
        group, flips = (nr.group_test(results, group_test=how).scores for how in ("both", "participants"))
        # Here the invalid test is of the features' own rank, as if there were no control.
        flips = flips.assign(**{f"pfwe_gain_{name}": flips[f"pfwe_{METRICS[0]}"] for name in METRICS})
        return [group, flips, alone]
    participants = [own.get("", own) for own in participants]
    calls = (participants, "both"), (participants, "participants"), (participants[0], "both")
    comparisons = [nr.compare_models(results, group_test=how) for results, how in calls]
    return [one.pairs["set0", "set1"].scores if one.differences is None else one.differences for one in comparisons]


def simulate(design, n_studies):
    """The three `tables` of each null study, and of each with an effect."""
    null, real = [], []
    for batch in range(-(-n_studies // N_NULL)):
        results = analysed(design, batch)
        for study in range(N_STUDIES):
            participants = [
                {name: one_participant(result, design, study, number) for name, result in results.items()}
                for number in range(design.n_participants)
            ]
            (null if study < N_NULL else real).append(tables(design, participants))
    return null, real


def rates(design, null, real):
    """By measure: the null studies with any finding in each of the three tables, and the real effects found."""
    found = {}
    for name in [design.rsa_method] if design.kind == "classical" else METRICS:
        column = f"gain_{name}" if design.null == "control" else name
        assert all(table[f"p_{column}"].notna().all() for study in null for table in study)
        group, flips, alone = np.mean([[(own[f"pfwe_{column}"] <= 0.05).any() for own in one] for one in null], axis=0)
        of_first = [[own[own["first_model"] == "set0"] if "first_model" in own else own for own in one] for one in real]
        power = np.mean([[(own[f"pfwe_{column}"] <= 0.05).mean() for own in one] for one in of_first], axis=0)
        uncorrected = np.mean([(one[0][f"p_{column}"] <= 0.05).mean() for one in null])
        found[name] = {"group": group, "uncorrected": uncorrected, "flips": flips, "power": power[0]}
        found[name] |= {"alone": alone, "power alone": power[2]}
    return pd.DataFrame(found).T


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--studies", type=int, default=1000)
    parser.add_argument("--only", default="", help="the designs with these words in their names")
    parser.add_argument("--each-metric", action="store_true", help="also print the rates of each metric")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| Study | Studies | Group | Uncorrected | Invalid test | Power | One participant | Their power |")
    print("|---" * 8 + "|")
    for name, design in DESIGNS.items():
        if arguments.only in name:
            found = 1000 * rates(design, *simulate(design, n_studies := round(design.share * arguments.studies)))
            lead, most = found.iloc[0].map("{:.0f}".format), found.max().map(" ({:.0f})".format)
            cells = lead + most.where(most.index.isin(["group", "uncorrected", "alone"]), "")
            print(f"| {name} | {n_studies:,} | {' | '.join(cells)} |", flush=True)
            if arguments.each_metric:
                print(found.round().to_string(), flush=True)
