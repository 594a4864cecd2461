"""A small version of benchmarks/false_positives.py."""

import pytest

from benchmarks import group_false_positives
from benchmarks.false_positives import NULLS, OTHERS, count_significant

CASES = [name for name in NULLS if "independent" not in name]


@pytest.mark.parametrize("name", CASES)
def test_default_test_holds_its_level(name):
    counts, _ = count_significant(*NULLS[name], n_data_sets=20)
    # At 5%, six or more of 20 has a chance of 3 in 10,000.
    assert counts.max() <= 5


def test_weak_effect_is_found():
    counts, _ = count_significant(*OTHERS["Power: features explain 8% of the variance"], n_data_sets=10)
    assert counts[0, 1] >= 5


def test_group_test_holds_its_level_when_participants_share_patterns():
    counts = group_false_positives.count_significant(shared=1.0, own_order=True, n_studies=8)
    # At 5%, four or more of 8 has a chance of 4 in 10,000.
    assert counts[:, 0].max() <= 3
