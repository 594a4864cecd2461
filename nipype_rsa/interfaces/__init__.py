"""Nipype nodes. They take and give files, and need no BIDS tree."""

from nipype_rsa.interfaces.comparison import CompareModels
from nipype_rsa.interfaces.feature_rsa import FitFeatureRSA, FitFeatureSets, PermutationTest
from nipype_rsa.interfaces.group_test import GroupTest
from nipype_rsa.interfaces.patterns import GatherPatterns
from nipype_rsa.interfaces.rdms import BuildRDM, CompareRDM
from nipype_rsa.interfaces.trials import CleanTimeSeries, EstimateTrials

__all__ = [
    "BuildRDM",
    "CleanTimeSeries",
    "CompareModels",
    "CompareRDM",
    "EstimateTrials",
    "FitFeatureRSA",
    "FitFeatureSets",
    "GatherPatterns",
    "GroupTest",
    "PermutationTest",
]
