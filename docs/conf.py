"""Sphinx settings. The tutorial's figures and the workflow graph are made as the manual is built."""

import contextlib
import runpy
import shutil
import tempfile
from pathlib import Path

from nipype_rsa import __version__
from nipype_rsa.io.example import write_example
from nipype_rsa.workflows import init_feature_rsa_wf

project, release = "nipype_rsa", __version__
html_theme = "furo"
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.graphviz",
    "sphinx.ext.napoleon",
    "sphinxarg.ext",
]
exclude_patterns = ["_build", "_generated"]
myst_heading_anchors = 3
autodoc_typehints = "none"
graphviz_output_format = "svg"

(generated := Path(__file__).absolute().with_name("_generated")).mkdir(exist_ok=True)
with tempfile.TemporaryDirectory() as folder:
    study = write_example(Path(folder, "pictures"))
    with contextlib.chdir(folder):
        runpy.run_path(str(generated.parent / "tutorial.py"))
    for figure in Path(folder).glob("*.png"):
        shutil.copy(figure, generated)
    features, two_runs = {"semantic": study / "code/features/semantic.tsv"}, {"run": [1, 2]}
    workflow = init_feature_rsa_wf(
        study, Path(folder, "out"), participant_label="01", features=features, bids_filters=two_runs
    )
    workflow.write_hierarchical_dotfile(generated / "workflow.dot", simple_form=True)
