import sys

import pytest

from benchmarks import memory


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_nodes_stay_within_their_estimates(tmp_path):
    peaks = memory.small(tmp_path)
    assert len(peaks) == 5
    assert {kind: sizes for kind, sizes in peaks.items() if not sizes[1] / 3 < sizes[0] < sizes[1]} == {}
