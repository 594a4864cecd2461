"""Reports, as a workflow of their own so that they are made even after a failure."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from nipype import Workflow

from nipype_rsa.interfaces.publish import Publish
from nipype_rsa.interfaces.report import Report
from nipype_rsa.io.files import digest, state
from nipype_rsa.workflows.nodes import CheckedNode, local_node, node_name, top_workflow
from nipype_rsa.workflows.study import for_subject


def init_reports_wf(
    output_dir: str | Path,
    failures: Mapping[str, Sequence[str]],
    *,
    command: str = "",
    mesh: str | Path | None = None,
    name: str = "reports_wf",
) -> Workflow:
    """A report for each participant in ``failures``, which lists what failed for them. "" stands for the group."""
    output_dir = Path(output_dir).absolute()
    workflow = top_workflow(name, output_dir)
    for subject, messages in failures.items():
        folders = [output_dir / f"sub-{subject}"] if subject else [output_dir / "group", *output_dir.glob("sub-*/")]
        files = sorted(state(path) for folder in folders for path in folder.rglob("[!.]*.*") if path.is_file())
        interface = Report(output_dir=str(output_dir), subject=subject, command=command, failures=list(messages))
        interface.inputs.contents = digest(files)
        if mesh and for_subject(mesh, subject).exists():
            interface.inputs.mesh = for_subject(mesh, subject).absolute()
        label = report_label(subject)
        publish = local_node(Publish(output_dir=str(output_dir)), f"publish_{label}")
        workflow.connect(CheckedNode(interface, f"report_{label}", mem_gb=0.8), "out_files", publish, "in_files")
    return workflow


def report_label(subject: str) -> str:
    """How the names of a report's nodes end."""
    return node_name(f"sub_{subject}" if subject else "group")
