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
    """Runs again unless its outputs are all in its own folder, and keeps their sidecars.

    A work directory that was copied or moved names the outputs in the original, which may have changed since.
    """

    def __init__(self, interface: Any, name: str, **options: Any) -> None:
        super().__init__(interface, name, **options)
        self.config = {"execution": {"remove_unnecessary_outputs": False, "create_report": False}}

    def is_cached(self, rm_outdated: bool = False) -> tuple[bool, bool]:
        cached, updated = super().is_cached(rm_outdated)
        return (False, False) if updated and not self._holds_its_outputs() else (cached, updated)

    def _holds_its_outputs(self) -> bool:
        folder = Path(self.output_dir())
        try:
            outputs = load_resultfile(folder / f"result_{self.name}.pklz", resolve=False).outputs.get()
        except Exception:
            return False
        paths = [path for path in map(Path, strings_in(outputs)) if path.is_absolute()]
        return all(path.is_relative_to(folder) and path.exists() for path in paths)
