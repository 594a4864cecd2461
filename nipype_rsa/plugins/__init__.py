"""Nipype's plugins with their faults mended. Pass an instance to ``Workflow.run(plugin=...)``."""

from nipype_rsa.plugins.local import LinearPlugin, MultiProcPlugin
from nipype_rsa.plugins.slurm import SLURMPlugin

__all__ = ["LinearPlugin", "MultiProcPlugin", "SLURMPlugin"]
