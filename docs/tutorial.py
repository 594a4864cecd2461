"""The tutorial's Python example. Building the manual runs it."""

import numpy as np

from nipype_rsa import FeatureDesign, FeatureModel, Regions, permutation_test
from nipype_rsa.reports import plot_null, plot_scores

rng = np.random.default_rng(0)
features, runs = rng.standard_normal((120, 8)), np.repeat([1, 2, 3, 4], 30)
patterns = rng.standard_normal((120, 90))
patterns[:, :30] += features @ rng.normal(0, 0.15, (8, 30))

design = FeatureDesign(features, blocks=runs)
model = FeatureModel(method="ridge", lambda_selection="blocked")
regions = Regions.from_labels(np.repeat([1, 2, 3], 30))
result = permutation_test(patterns, design, model, regions, n_permutations=199)

print(result.scores[["pattern_rank_percentile", "pfwe_pattern_rank_percentile"]])
plot_scores(result).savefig("scores.png")
plot_null(result).savefig("null.png")
