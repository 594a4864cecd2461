"""Following a workflow as it runs."""

from pathlib import Path
from typing import Any

from nipype import Workflow

from nipype_rsa.core.numeric.workers import progress_bar
from nipype_rsa.interfaces.publish import BeginParticipant, Publish


class Progress:
    """A bar of finished steps, and the ``messages`` of those that wrote results, each with what it is about."""

    def __init__(self, workflow: Workflow, label: str) -> None:
        n_steps = sum(not name.endswith(("inputnode", "outputnode")) for name in workflow.list_node_names())
        self._bar = progress_bar(None, label, n_steps)
        self._ended: set[str] = set()
        self.messages: dict[str, list[str]] = {}

    def note_status(self, node: Any, status: str) -> None:
        if status == "start" or node.fullname in self._ended:
            return
        self._ended.add(node.fullname)
        self._bar.update()
        if status == "end" and isinstance(node.interface, Publish | BeginParticipant):
            about = Path(node.interface.get("prefix") or f"sub-{node.interface.get('subject')}").name
            for message in node.result.outputs.messages:
                self.messages.setdefault(message, []).append(about)

    def note_waiting(self, activity: str) -> None:
        self._bar.set_postfix_str(activity, refresh=activity != (self._bar.postfix or ""))
        self._bar.update(0)

    def close(self) -> None:
        self._bar.close()
