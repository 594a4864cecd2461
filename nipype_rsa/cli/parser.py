"""The command line's flags. Imports nothing heavy, so that --help is instant."""

import argparse
import difflib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from nipype_rsa._version import __version__
from nipype_rsa.core.options.declaration import Option, Options, flag_of
from nipype_rsa.core.options.model import ALIASES, STUDY_DEFAULTS, FeatureModel
from nipype_rsa.core.options.steps import (
    AlignmentOptions,
    ComparisonOptions,
    FoldOptions,
    GainOptions,
    GroupOptions,
    PermutationOptions,
    RDMOptions,
    TrialModel,
)

_ALIASES = {name: [flag_of(alias)] for alias, name in ALIASES.items()}
_METAVARS = {"start_time": "SECONDS"}
_PLUGINS = ("MultiProc", "SLURM", "Linear")
# Longer lists of choices go into the help, and not beside the flag.
_MOST_CHOICE_LETTERS = 45


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """The usage is too long to print above every mistake."""
        if "--sbatch-args" in message:
            message += ". Join it to its text with =, as in --sbatch-args='--time=60'"
        elif unknown := re.match(r"unrecognized arguments:.*? (--[\w-]+)", message):
            near = difflib.get_close_matches(unknown[1], self._option_string_actions, 1)
            message += f". Did you mean {near[0]}?" if near else ""
        self.exit(2, f"{self.prog}: error: {message}\nSee {self.prog} --help.\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="nipype-rsa",
        usage="%(prog)s BIDS_DIR OUTPUT_DIR {participant,group} [options]",
        description="Does a region encode these features well enough to predict held-out patterns? "
        "Feature RSA (after rMVPA) and classical RSA, from fMRIPrep's outputs.",
        allow_abbrev=False,
    )
    parser.add_argument("bids_dir", type=Path, help="The raw BIDS dataset, for its events.")
    parser.add_argument("output_dir", type=Path, help="Where the derivatives and reports go.")
    parser.add_argument(
        "level", choices=("participant", "group"), help="The group level reads the participants' results."
    )
    parser.add_argument("--version", action="version", version=f"nipype-rsa {__version__}")
    parser.add_argument(
        "--dry-run", action="store_true", help="Check everything, show what would be done, and write nothing."
    )

    _add_data_flags(parser.add_argument_group("Choosing data").add_argument)
    models = parser.add_argument_group("Models and regions", "Each FILE may hold {subject}, the label without sub-.")
    _add_model_flags(models.add_argument)
    _add_options(models, GainOptions)
    _add_options(parser.add_argument_group("Trial estimates"), TrialModel)
    _add_options(parser.add_argument_group("Folds"), FoldOptions)
    _add_options(parser.add_argument_group("Feature RSA"), FeatureModel, STUDY_DEFAULTS)
    tests = parser.add_argument_group("Tests")
    _add_options(tests, AlignmentOptions)
    _add_options(tests, PermutationOptions)
    group = parser.add_argument_group("RDMs and classical RSA")
    _add_options(group, RDMOptions)
    _add_options(group, ComparisonOptions)
    group.add_argument("--vector-rsa", action="store_true", help="Add vector RSA with the same model RDMs.")
    _add_options(parser.add_argument_group("Group level"), GroupOptions)
    _add_running_flags(parser.add_argument_group("Running").add_argument)
    return parser


def _add_data_flags(add: Callable[..., Any]) -> None:
    add("--fmriprep-dir", type=Path, metavar="DIR", help="Default: BIDS_DIR/derivatives/fmriprep.")
    add("--estimates-dir", type=Path, metavar="DIR", help="Trial estimates to use in place of our trial model.")
    add("--allow-pickle", action="store_true", help="Load GLMsingle's .npy files, which can run code.")
    add("--participant-label", "--participant_label", **_many("LABEL"), help="With or without sub-. Default: all.")
    add("--task", help="Needed if there are several.")
    add("--space", help="Needed if there are several: T1w, MNI152NLin6Asym:res-2, fsaverage5, fsLR.")
    add(
        "--bids-filter-file",
        type=Path,
        metavar="FILE",
        help='As in fMRIPrep: {"bold": {"session": "01", "run": [1, 2]}}.',
    )
    add(
        "--stimulus-column",
        **_many("COLUMN"),
        help=(
            "The events columns that name the stimulus. Default: the one named like the feature table's first "
            "column, else stim_file, else trial_type."
        ),
    )
    add("--select", **_many("RULE"), help="Which events are trials: COLUMN=VALUE[,VALUE] or COLUMN!=VALUE.")


def _add_model_flags(add: Callable[..., Any]) -> None:
    add(
        "--features",
        **_many("[NAME=]FILE"),
        help="A row of features for each stimulus: a text table, or an array file such as .npz.",
    )
    add("--similarity", **_many("[NAME=]FILE"), help="A square table of similarities, labelled by stimulus.")
    add(
        "--similarity-k",
        type=int,
        default=0,
        metavar="N",
        help="The dimensions to keep of those. Default: eigenvalues above 1.",
    )
    add("--model-rdm", dest="model_rdms", **_many("[NAME=]FILE"), help="A square table of distances, for standard RSA.")
    add(
        "--control",
        **_many("[NAME=]FILE"),
        help="What the features must predict beyond, or partial correlations leave out: features, or a square table.",
    )
    add(
        "--compare",
        **_many("A:B"),
        help="The pairs of models to test against each other, at either level. Default: all.",
    )
    add(
        "--atlas",
        dest="atlases",
        **_many("[NAME=]FILE"),
        help="A label image, or a folder or quoted pattern of masks. Default: the brain mask.",
    )
    add("--atlas-labels", **_many("[NAME=]FILE"), help="An atlas's lookup table. Default: the table beside it.")
    add("--searchlight", type=float, metavar="RADIUS_MM", help="Add a searchlight.")
    add(
        "--mesh",
        metavar="FILE",
        help="Either hemisphere's midthickness surface, for surface searchlights, TFCE and figures.",
    )
    add(
        "--time-series",
        action="store_true",
        help="A film or story: features are sampled in time, and volumes are rows.",
    )
    add("--lags", type=float, **_many("SECONDS"), help="Delay time-series features by these lags, in place of the HRF.")


def _add_running_flags(add: Callable[..., Any]) -> None:
    add("--plugin", type=_plugin, choices=_PLUGINS, help="Default: MultiProc.")
    add(
        "--nprocs",
        "--n_cpus",
        type=_positive,
        metavar="N",
        help="Cores for all nodes together. Default: all that are allowed.",
    )
    add("--omp-nthreads", type=_positive, default=1, metavar="N", help="Cores for each node. Default: 1.")
    add(
        "--mem-mb",
        "--mem_mb",
        type=_positive,
        metavar="MB",
        help="Memory for all nodes together. Default: 90%% of what is allowed.",
    )
    add("--sbatch-args", metavar="TEXT", help="For every SLURM job: --sbatch-args='--partition=short --time=60'.")
    add("--use-plugin", type=Path, metavar="FILE", help="A YAML file with plugin and plugin_args, as in fMRIPrep.")
    add("-w", "--work-dir", type=Path, metavar="DIR", help="The cache. Default: OUTPUT_DIR/.work.")


def _add_options(group: Any, options: type[Options], defaults: dict[str, Any] | None = None) -> None:
    """A flag for each option. One that is not given is absent from the arguments."""
    for name, option in options.options().items():
        default = (defaults or {}).get(name, option.default)
        flags = *_ALIASES.get(name, ()), flag_of(name)
        settings = _flag_settings(option, default) | ({"metavar": _METAVARS[name]} if name in _METAVARS else {})
        group.add_argument(*flags, dest=name, default=argparse.SUPPRESS, **settings)


def _flag_settings(option: Option, default: Any) -> dict[str, Any]:
    text = option.described(default)
    if option.kind is bool:
        return {"help": text, "action": "store_true" if default is False else argparse.BooleanOptionalAction}
    settings: dict[str, Any] = {"help": text, "type": option.kind, "choices": option.choices or None}
    if option.many:
        settings["nargs"] = "+"
    if not option.choices:
        settings["metavar"] = {int: "N", float: "X", str: "NAME"}[option.kind]
    elif len("".join(option.choices)) > _MOST_CHOICE_LETTERS:
        settings |= {"metavar": "NAME", "help": f"{text} Choices: {', '.join(option.choices)}."}
    return settings


def _many(metavar: str) -> dict[str, Any]:
    return {"nargs": "+", "action": "extend", "default": [], "metavar": metavar}


def _plugin(text: str) -> str:
    return next((name for name in _PLUGINS if name.casefold() == text.casefold()), text)


def _positive(text: str) -> int:
    if not text.isdigit() or not int(text):
        raise argparse.ArgumentTypeError(f"must be a positive whole number; got {text!r}")
    return int(text)
