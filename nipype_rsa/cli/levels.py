"""The two levels of the BIDS app."""

import sys
from argparse import Namespace
from dataclasses import fields
from pathlib import Path
from typing import Any

from nipype_rsa.cli import summary
from nipype_rsa.cli.parser import build_parser, named_files
from nipype_rsa.cli.runner import Runner
from nipype_rsa.core.errors import InputError
from nipype_rsa.core.workers import blas_threads
from nipype_rsa.io.derivatives import check_ours, check_writable
from nipype_rsa.io.files import read_json
from nipype_rsa.workflows.group import init_group_wf
from nipype_rsa.workflows.participant import init_study_wf, participant_wf_name
from nipype_rsa.workflows.plan import plan_study
from nipype_rsa.workflows.reports import init_reports_wf
from nipype_rsa.workflows.study import OPTION_GROUPS, Study, check_distinct

_NAMED = ("features", "similarity", "model_rdms", "atlases", "atlas_labels")


def participant(arguments: Namespace, command: str) -> int:
    runner = Runner(arguments, command)
    study = _study(arguments, queued=runner.plugin_name == "SLURM")
    with blas_threads(1):
        plans = plan_study(study)
    check_writable(runner.work_dir, "work directory", study.bids_dir, list(plans[0].links.values())[1:])
    ready = [plan for plan in plans if not plan.problems]
    failures = {plan.subject: list(plan.problems) for plan in plans}
    if arguments.dry_run:
        print("\n".join(line for plan in ready for line in summary.plan_lines(plan)))
    elif ready:
        if len(ready) < len(plans):
            print(
                (
                    f"Going on without {len(plans) - len(ready)} of {len(plans)} participants, whose problems are "
                    "listed at the end."
                ),
                file=sys.stderr,
            )
        subjects = {participant_wf_name(plan): plan.subject for plan in ready}
        with runner.session([f"sub-{subject}" for subject in failures]):
            for where, message in runner.run(init_study_wf(study, ready), "Analysing"):
                failures[subjects[where.split(".")[1]]].append(message)
            for where, message in runner.run(
                init_reports_wf(study.output_dir, failures, command=command, mesh=study.mesh), "Reports", local=True
            ):
                failures.setdefault(where.rpartition("_sub_")[2], []).append(message)
            runner.say(
                summary.participant_lines(study.output_dir, [plan for plan in ready if not failures[plan.subject]])
            )
            runner.say(
                summary.closing_lines(study.output_dir, [f"sub-{plan.subject}.html" for plan in ready], runner.work_dir)
            )
            for line in summary.failure_lines(failures):
                runner.log.error(line)
    print("\n".join(summary.failure_lines(failures)), file=sys.stderr, end="\n" * any(failures.values()))
    return int(any(failures.values()))


def group(arguments: Namespace, command: str) -> int:
    runner, output_dir = Runner(arguments, command), arguments.output_dir.absolute()
    check_ours(output_dir)
    check_writable(runner.work_dir, "work directory", arguments.bids_dir, [])
    defaults = build_parser().parse_args(["", "", "group"])
    ignored = [
        name
        for name in (*_NAMED, "searchlight", *_options(arguments))
        if getattr(arguments, name) != getattr(defaults, name, None)
    ]
    if ignored:
        print(
            f"The group level tests all results in {arguments.output_dir}, and ignores: {', '.join(ignored)}.",
            file=sys.stderr,
        )
    choices = {
        name: getattr(arguments, name)
        for name in ("participant_label", "task", "space", "group_test", "mesh")
        if name in arguments
    }
    workflow = init_group_wf(output_dir, **choices)
    if arguments.dry_run:
        print("\n".join(f"Would run {name}" for name in workflow.list_node_names() if not name.startswith("publish_")))
        return 0
    with runner.session(["group"]):
        failures = [message for _, message in runner.run(workflow, "Group")]
        reports = init_reports_wf(output_dir, {"": failures}, command=command, mesh=arguments.mesh)
        failures += [message for _, message in runner.run(reports, "Report", local=True)]
        runner.say(summary.group_lines(output_dir))
        runner.say(summary.closing_lines(output_dir, ["group.html"], runner.work_dir))
    print("".join(f"nipype-rsa: error: {message}\n" for message in failures), file=sys.stderr, end="")
    return int(bool(failures))


def _options(arguments: Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for group in OPTION_GROUPS for name in group.options() if name in arguments}


def _study(arguments: Namespace, queued: bool) -> Study:
    choices = {item.name: getattr(arguments, item.name) for item in fields(Study) if item.name in arguments}
    for role in _NAMED:
        pairs = named_files(choices[role])
        check_distinct([name for name, _ in pairs])
        choices[role] = dict(pairs)
    if len(choices["atlases"]) == len(choices["atlas_labels"]) == 1:
        choices["atlas_labels"] = dict(zip(choices["atlases"], choices["atlas_labels"].values(), strict=True))
    return Study(
        **choices, bids_filters=_filters(arguments.bids_filter_file), options=_options(arguments), queued=queued
    )


def _filters(path: Path | None) -> dict[str, Any]:
    if path is None:
        return {}
    if not isinstance(filters := read_json(path).get("bold"), dict):
        raise InputError(f'{path}: it must have the filters under "bold", as in {{"bold": {{"session": "01"}}}}')
    return filters
