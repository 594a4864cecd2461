"""Comparisons that a failed analysis cannot pass. NumPy's and pandas' own take NaN to equal NaN."""

import numpy as np
import pandas as pd

from nipype_rsa.core.options.metrics import METRICS


def assert_close(found, expected, rtol=1e-7, atol=0.0, n_undefined=0, err_msg=""):
    """Equal within the tolerances, with exactly ``n_undefined`` values NaN on both sides, and never all of them."""
    found, expected = np.asarray(found, dtype=float), np.asarray(expected, dtype=float)
    assert found.size > n_undefined, f"nothing to compare {err_msg}"
    assert np.count_nonzero(~np.isfinite(found)) == n_undefined, f"undefined values in {found} {err_msg}"
    np.testing.assert_allclose(found, expected, rtol=rtol, atol=atol, err_msg=err_msg)


def assert_equal(found, expected):
    assert_close(found, expected, rtol=0)


def assert_same_scores(first, second, atol):
    """Two tables of feature RSA, in which every region has every score. Their region IDs may differ."""
    for table in (first, second):
        assert set(table["status"]) == {"ok"}
        assert np.isfinite(table[list(METRICS)].to_numpy()).all()
    pd.testing.assert_frame_equal(first.reset_index(drop=True), second.reset_index(drop=True), rtol=0, atol=atol)
