"""The benchmarks use the package as its users do, and the simulations among them still run."""

import ast
import importlib
import re
from pathlib import Path

import pytest

from benchmarks import false_positives

SCRIPTS = sorted(Path(false_positives.__file__).parent.glob("*.py"))
MODULES = "nipype_rsa", "nipype_rsa.interfaces", "nipype_rsa.reports", "nipype_rsa.workflows"
PUBLIC = {f"{module}.{name}" for module in MODULES for name in importlib.import_module(module).__all__}
# The example study is written by running its module.
PUBLIC |= {*MODULES, "nipype_rsa.io.example"}


def private_names(source):
    """Those of the package that this code imports or looks up, or has in its strings for another process to run."""
    tree, names, bound = ast.parse(source), set(), {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            bound |= {alias.asname or alias.name: prefix + alias.name for alias in node.names}
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            names.update(re.findall(r"\bnipype_rsa(?:\.\w+)+", node.value))
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and bound.get(owner := ast.unparse(node.value)) in MODULES:
            names.add(f"{bound[owner]}.{node.attr}")
    return {name for name in names | set(bound.values()) if name.startswith("nipype_rsa")} - PUBLIC


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.name)
def test_only_public_names_are_used(script):
    assert private_names(script.read_text(encoding="utf-8")) == set()


@pytest.mark.parametrize(
    "source",
    [
        "from nipype_rsa.core.trials import glm",
        "from nipype_rsa import core",
        "from nipype_rsa.workflows import shares",
        "import nipype_rsa.io.files",
        "import nipype_rsa as nr; nr.core.trials",
        "from nipype_rsa import interfaces; interfaces.base",
        "JOB = 'from nipype_rsa.plugins.job import main'",
    ],
)
def test_a_private_name_is_noticed(source):
    assert len(private_names(source)) == 1
