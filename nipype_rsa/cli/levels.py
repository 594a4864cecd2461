"""The two levels of the BIDS app. Each returns the exit status."""

import sys
from argparse import Namespace
from collections.abc import Iterable

from nipype_rsa.cli import summary
from nipype_rsa.cli.choices import group_choices, ignored_by_group, study_of
from nipype_rsa.cli.runner import Runner
from nipype_rsa.io.derivatives.dataset import check_ours, check_writable
from nipype_rsa.io.derivatives.publishing import mark_unfinished
from nipype_rsa.workflows.group import init_group_wf, supersede_failed
from nipype_rsa.workflows.jobs import asked_analyses
from nipype_rsa.workflows.participant import init_study_wf, participant_wf_name
from nipype_rsa.workflows.plan import ParticipantPlan, plan_study
from nipype_rsa.workflows.reports import init_reports_wf, report_label
from nipype_rsa.workflows.study import Study


def participant(arguments: Namespace, command: str) -> int:
    runner = Runner(arguments, command)
    study = study_of(arguments, queued=runner.plugin_name == "SLURM")
    plans = plan_study(study, progress=True)
    check_writable(runner.work_dir, "work directory", plans[0].links)
    ready = [plan for plan in plans if not plan.problems]
    failures = {plan.subject: list(plan.problems) for plan in plans}
    for plan in plans:
        if plan.problems and not arguments.dry_run:
            mark_unfinished(study.output_dir, plan.subject, asked_analyses(study, plan.task, plan.space))
    forecast = list(summary.forecast_lines(ready, runner.n_cores))
    if arguments.dry_run:
        print("\n".join([*(line for plan in ready for line in summary.plan_lines(plan)), *forecast]))
    elif ready:
        if n_bad := len(plans) - len(ready):
            _warn([f"Going on without {n_bad} of {len(plans)} participants, whose problems are listed at the end."])
        with runner.session([f"sub-{subject}" for subject in failures]):
            runner.say(forecast)
            _analyse(runner, study, ready, failures)
    _warn(summary.failure_lines(failures))
    return int(any(failures.values()))


def group(arguments: Namespace, command: str) -> int:
    runner = Runner(arguments, command)
    output_dir = runner.output_dir
    check_ours(output_dir)
    check_writable(runner.work_dir, "work directory", {"raw": arguments.bids_dir})
    if ignored := ignored_by_group(arguments):
        _warn([f"The group level tests all results in {arguments.output_dir}, and ignores: {', '.join(ignored)}."])
    workflow = init_group_wf(output_dir, bids_dir=arguments.bids_dir, **group_choices(arguments))
    if arguments.dry_run:
        print("\n".join(f"Would run {name}" for name in workflow.list_node_names() if not name.startswith("publish_")))
        return 0
    with runner.session(["group"]):
        failed = runner.run(workflow, "Group")
        supersede_failed(workflow, [failure.node.name for failure in failed])
        failures = [failure.cause for failure in failed]
        reports = init_reports_wf(output_dir, {"": failures}, command=command, mesh=arguments.mesh)
        failures += [failure.cause for failure in runner.run(reports, "Report", local=True)]
        runner.say(summary.group_lines(output_dir))
        runner.say(summary.closing_lines(output_dir, ["group.html"], runner.work_dir))
    _warn(f"nipype-rsa: error: {message}" for message in failures)
    return int(bool(failures))


def _analyse(runner: Runner, study: Study, plans: list[ParticipantPlan], failures: dict[str, list[str]]) -> None:
    """Run, report and summarise, adding to each participant's ``failures``."""
    subject_of = {participant_wf_name(plan): plan.subject for plan in plans}
    for failure in runner.run(init_study_wf(study, plans), "Analysing"):
        failures[subject_of[failure.node.fullname.split(".")[1]]].append(failure.cause)
    subject_of = {report_label(subject): subject for subject in failures}
    reports = init_reports_wf(study.output_dir, failures, command=runner.command, mesh=study.mesh)
    for failure in runner.run(reports, "Reports", local=True):
        failures[subject_of[failure.node.name.partition("_")[2]]].append(failure.cause)
    if finished := [plan for plan in plans if not failures[plan.subject]]:
        runner.say(summary.participant_lines(study.output_dir, finished))
        pages = [f"sub-{plan.subject}.html" for plan in plans]
        runner.say(summary.closing_lines(study.output_dir, pages, runner.work_dir))
    for line in summary.failure_lines(failures):
        runner.log.error(line)


def _warn(lines: Iterable[str]) -> None:
    for line in lines:
        print(line, file=sys.stderr)
