"""Representational analysis of fMRI: does a region encode a feature space well enough to predict held-out patterns?

Feature RSA is Bradley Buchsbaum's method, from the R package rMVPA.
"""

import os
from importlib import import_module
from typing import Any

from nipype_rsa._version import __version__

# Nipype asks a server for its newest version unless these are set before it is imported.
os.environ.setdefault("NIPYPE_NO_ET", "1")
os.environ.setdefault("NO_ET", "1")

# Imported on first use, so that the command line starts without NumPy.
_HOMES = {
    "AnalysisWarning": "core.errors",
    "InputError": "core.errors",
    "FeatureDesign": "core.design",
    "FeatureModel": "core.model",
    "Regions": "core.regions",
    "feature_rsa": "core.feature_rsa",
    "permutation_test": "core.feature_rsa",
    "RDMs": "core.rdm.rdms",
    "compute_rdms": "core.rdm.rdms",
    "model_rdm": "core.rdm.models",
    "compare_rdms": "core.rdm.rsa",
    "standard_rsa": "core.rdm.rsa",
    "vector_rsa": "core.rdm.rsa",
    "rdm_connectivity": "core.rdm.connectivity",
    "noise_ceiling": "core.rdm.ceiling",
    "load_null": "io.hdf5",
    "load_predictions": "io.hdf5",
    "load_rdm_vectors": "io.hdf5",
    "load_rdms": "io.hdf5",
    "load_result": "io.results",
    "save": "io.hdf5",
}

__all__ = ["__version__"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
