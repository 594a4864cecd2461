"""The estimators. Each public module here is one ``method``, and gives its `Estimator` as ``ESTIMATOR``.

They are listed without being imported, so that the command line starts without NumPy.
"""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nipype_rsa.core.estimators._base import Estimator

METHODS = tuple(module.name for module in iter_modules(__path__) if not module.name.startswith("_"))


@cache
def estimator_of(method: str) -> type["Estimator"]:
    return import_module(f"{__name__}.{method}").ESTIMATOR
