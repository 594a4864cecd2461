"""Workflow factories. They take explicit arguments and read no global settings."""

from nipype_rsa.workflows.group import init_group_wf
from nipype_rsa.workflows.participant import init_feature_rsa_wf, init_participant_wf
from nipype_rsa.workflows.plan import plan_study
from nipype_rsa.workflows.reports import init_reports_wf
from nipype_rsa.workflows.shares import init_analysis_wf
from nipype_rsa.workflows.study import Study

__all__ = [
    "Study",
    "init_analysis_wf",
    "init_feature_rsa_wf",
    "init_group_wf",
    "init_participant_wf",
    "init_reports_wf",
    "plan_study",
]
