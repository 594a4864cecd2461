"""From parsed flags to what the workflow factories take."""

from argparse import Namespace
from dataclasses import fields
from pathlib import Path
from typing import Any

from nipype_rsa.core.errors import InputError
from nipype_rsa.io.files import read_json
from nipype_rsa.io.names import check_distinct, default_name
from nipype_rsa.workflows.study import NAMED_FILES, OPTION_GROUPS, Study


def study_of(arguments: Namespace, queued: bool) -> Study:
    choices = {item.name: getattr(arguments, item.name) for item in fields(Study) if item.name in arguments}
    choices |= {role: _named_files(choices[role]) for role in NAMED_FILES}
    if len(choices["atlases"]) == len(choices["atlas_labels"]) == 1:
        choices["atlas_labels"] = dict(zip(choices["atlases"], choices["atlas_labels"].values(), strict=True))
    filters = _filters(arguments.bids_filter_file) if arguments.bids_filter_file else {}
    return Study(**choices, bids_filters=filters, options=_options(arguments), queued=queued)


def group_choices(arguments: Namespace) -> dict[str, Any]:
    names = "participant_label", "task", "space", "group_test", "compare", "mesh"
    return {name: getattr(arguments, name) for name in names if name in arguments}


def ignored_by_group(arguments: Namespace) -> list[str]:
    """What was given that only the participant level takes."""
    return [*(name for name in (*NAMED_FILES, "searchlight") if getattr(arguments, name)), *_options(arguments)]


def _options(arguments: Namespace) -> dict[str, Any]:
    return {name: value for group in OPTION_GROUPS for name, value in group.among(vars(arguments)).items()}


def _named_files(specs: list[str]) -> dict[str, str]:
    """Each is ``[NAME=]FILE``."""
    names, paths = [], []
    for spec in specs:
        name, equals, path = spec.partition("=")
        is_named = equals and "/" not in name and not Path(spec).exists()
        names.append(name if is_named else default_name(spec))
        paths.append(path if is_named else spec)
    check_distinct(names)
    return dict(zip(names, paths, strict=True))


def _filters(path: Path) -> dict[str, Any]:
    if not isinstance(filters := read_json(path).get("bold"), dict):
        raise InputError(f'{path}: it must have the filters under "bold", as in {{"bold": {{"session": "01"}}}}')
    return filters
