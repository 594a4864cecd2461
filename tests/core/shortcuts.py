"""Noting which shortcuts an analysis takes."""

from collections import Counter
from contextlib import contextmanager

import pytest

from nipype_rsa.core.encoding import basis, engine, feature_table
from nipype_rsa.core.encoding.cells import CellSums
from nipype_rsa.core.encoding.estimators import glmnet, pca, pls, ridge, ridge_loo, spectral


def _always(arguments, result):
    return True


#: For each shortcut, a function that it goes through, and whether a call with these arguments and result took it.
SHORTCUTS = {
    "decomposition": (feature_table, "decompose", _always),
    "compact basis": (feature_table, "decompose", lambda _, found: found.coordinates is None),
    "careful svd": (basis, "_careful_svd", _always),
    "sums over blocks": (CellSums, "products", _always),
    "voxels read once": (engine, "load_chunk", lambda _, chunk: len(chunk.values) < len(chunk.regions.columns)),
    "voxels predicted once": (spectral, "_predict", lambda _, found: len(found[0]) < len(found[1])),
    "spectral errors": (spectral, "_error_terms", _always),
    "spectral errors by gram": (spectral, "_error_terms", lambda arguments, _: not arguments[-1]),
    "tied eigenvalues": (ridge, "_partial_fractions", lambda _, found: found[2]),
    "ridge gcv": (ridge.Ridge, "_gcv", _always),
    "ridge loo": (ridge, "select_by_loo", _always),
    "ridge loo by gram": (ridge_loo._RowErrors, "totals_by_gram", _always),
    "pca loo": (pca.PCA, "loo_errors", _always),
    "pls components": (pls, "_fit_regions", _always),
    "pls errors": (pls, "_errors", _always),
    "pls loo": (pls, "_loo_errors", _always),
    "glmnet path": (glmnet, "path_errors", _always),
    "glmnet on residuals": (glmnet, "solve", lambda arguments, _: not arguments[2]),
}


@contextmanager
def shortcuts_taken():
    """Count each shortcut that is taken within the block."""
    taken = Counter()

    def watched(name, function, took_it):
        def call(*arguments):
            result = function(*arguments)
            if took_it(arguments, result):
                taken[name] += 1
            return result

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name, (owner, attribute, took_it) in SHORTCUTS.items():
            patch.setattr(owner, attribute, watched(name, getattr(owner, attribute), took_it))
        yield taken
