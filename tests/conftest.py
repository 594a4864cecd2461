import os
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def real_data():
    """Real studies, under other people's licences, which a plain clone lacks."""
    if not (folder := os.environ.get("NIPYPE_RSA_TEST_DATA")):
        pytest.skip("NIPYPE_RSA_TEST_DATA is not set")
    return Path(folder)
