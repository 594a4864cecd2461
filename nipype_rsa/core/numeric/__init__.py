"""Compiled kernels and other small tools of array mathematics."""
