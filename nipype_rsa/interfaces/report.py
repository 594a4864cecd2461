"""The node that makes a report."""

from pathlib import Path
from typing import Any

from nipype.interfaces.base import traits

from nipype_rsa.interfaces.base import Files, Interface
from nipype_rsa.interfaces.inputs import InFile, Inputs


class ReportInputs(Inputs):
    output_dir = traits.Str(mandatory=True, hash_files=False)
    subject = traits.Str(hash_files=False, desc="a participant; without one, the group")
    contents = traits.Str(hash_files=False, desc="a digest of the derivatives that it reads, for the cache")
    command = traits.Str(hash_files=False, desc="the command that made them")
    failures = traits.List(traits.Str(), hash_files=False, desc="what failed")
    mesh = InFile(desc="either hemisphere's mesh, to draw surfaces")


class Report(Interface):
    """One self-contained HTML page, from derivatives alone."""

    input_spec = ReportInputs
    output_spec = Files

    def work(self, folder: Path) -> dict[str, Any]:
        from nipype_rsa.reports.pages import group_report, participant_report

        output_dir, subject, mesh = Path(self.inputs.output_dir), self.get("subject"), self.get("mesh")
        context = self.get("command", ""), self.get("failures", ()), mesh and Path(mesh)
        path = folder / (f"sub-{subject}.html" if subject else "group.html")
        page = participant_report(output_dir, subject, *context) if subject else group_report(output_dir, *context)
        path.write_text(page, encoding="utf-8")
        return {"out_files": [str(path)]}
