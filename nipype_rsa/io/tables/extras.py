"""Libraries that only some file formats need."""

from importlib import import_module
from types import ModuleType

from nipype_rsa.core.errors import InputError


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(f"reading this format needs an extra: pip install 'nipype_rsa[{extra}]'") from None
