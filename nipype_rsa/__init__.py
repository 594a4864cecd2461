"""Representational analysis of fMRI: does a region encode a feature space well enough to predict held-out patterns?

Feature RSA is Bradley Buchsbaum's method, from the R package rMVPA.
"""

import os

import lazy_loader

# Nipype asks a server for its newest version unless these are set before it is imported.
os.environ.setdefault("NIPYPE_NO_ET", "1")
os.environ.setdefault("NO_ET", "1")

# The public names are in __init__.pyi, where editors see them. Each is imported on first use, so that the command line
# starts without NumPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
