"""Permutation draws, p-values and the group level."""
