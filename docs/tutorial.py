"""The tutorial's Python example. Building the manual runs it, in a folder that holds the example study."""

from pathlib import Path

import pandas as pd

from nipype_rsa import analyze, estimate_trials, group_test

study = Path("pictures")
features = pd.read_csv(study / "code/features/semantic.tsv", sep="\t", index_col="stimulus")
atlas = next(study.glob("code/atlas/*.nii.gz"))

results = []
for participant in sorted(study.glob("sub-*")):
    preprocessed = study / "derivatives/fmriprep" / participant.name / "func"
    patterns, trials = estimate_trials(
        bold=sorted(preprocessed.glob("*_bold.nii.gz")),
        events=sorted(participant.glob("func/*_events.tsv")),
        mask=sorted(preprocessed.glob("*_mask.nii.gz")),
        confounds_file=sorted(preprocessed.glob("*_timeseries.tsv")),
    )
    results.append(analyze(patterns, trials, features, atlas))

group = group_test(results)
print(group)
group.plot().savefig("scores.png")
group.plot_brain().savefig("brain.png")
group.to_img("pattern_rank_percentile").to_filename("rank.nii.gz")
