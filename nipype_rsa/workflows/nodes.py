"""What our workflows are made of."""

import re
from pathlib import Path
from typing import Any

from nipype import Node, Workflow
from nipype.pipeline.engine.utils import load_resultfile

from nipype_rsa.interfaces.inputs import strings_in


def top_workflow(name: str, output_dir: Path) -> Workflow:
    """A workflow whose crash files are text, under ``logs``."""
    workflow = Workflow(name)
    workflow.config["execution"] = {
        "crashfile_format": "txt",
        "crashdump_dir": str(output_dir / "logs"),
        "create_report": False,
    }
    return workflow


def node_name(text: str) -> str:
    return re.sub(r"\W", "_", text)


def those_set(**inputs: Any) -> dict[str, Any]:
    """Without the empty ones, which a node's inputs must leave undefined."""
    return {name: value for name, value in inputs.items() if value}


def local_node(interface: Any, name: str) -> "CheckedNode":
    """A step too small to be worth a worker or a job."""
    return CheckedNode(interface, name, run_without_submitting=True)


class CheckedNode(Node):
    """Runs again if one of its outputs has been deleted, and keeps the sidecars of those that it has."""

    def __init__(self, interface: Any, name: str, **options: Any) -> None:
        super().__init__(interface, name, **options)
        self.config = {"execution": {"remove_unnecessary_outputs": False, "create_report": False}}

    def is_cached(self, rm_outdated: bool = False) -> tuple[bool, bool]:
        cached, updated = super().is_cached(rm_outdated)
        return (False, False) if updated and not self._outputs_exist() else (cached, updated)

    def _outputs_exist(self) -> bool:
        try:
            outputs = load_resultfile(Path(self.output_dir(), f"result_{self.name}.pklz"), resolve=False).outputs.get()
        except Exception:
            return False
        return all(Path(path).exists() for path in strings_in(outputs) if Path(path).is_absolute())
