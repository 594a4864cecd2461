"""Every estimator and selector against values from an independent implementation: see reference/README.md."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from nipype_rsa import FeatureDesign, FeatureModel, feature_rsa
from tests.core.comparing import assert_close

REFERENCE = Path(__file__).parents[1] / "reference"
ENTRIES = [
    pytest.param(case, entry, id=f"{case}-{number}-{entry['options']['method']}")
    for case in ("unequal-blocks", "wide-features", "similarity")
    for number, entry in enumerate(json.loads((REFERENCE / case / "expected.json").read_text()))
]


@cache
def table(case, name):
    return np.loadtxt(REFERENCE / case / f"{name}.tsv", skiprows=1)


@pytest.mark.parametrize(("case", "entry"), ENTRIES)
def test_matches_reference(case, entry):
    options = dict(entry["options"])
    if case == "similarity":
        design = FeatureDesign.from_similarity(table(case, "similarity"), table(case, "blocks"), options.pop("k", 0))
    else:
        design = FeatureDesign(table(case, "features"), blocks=table(case, "blocks"))
    result = feature_rsa(table(case, "patterns"), design, FeatureModel(**options))
    for name, expected in entry["selected"].items():
        assert_close(result.folds[name], expected, rtol=1e-8, err_msg=name)
    for name, expected in entry["metrics"].items():
        found = result.scores[name].item()
        if expected is None:
            assert np.isnan(found), name
        else:
            assert_close(found, expected, rtol=0, atol=entry["atol"], err_msg=name)
