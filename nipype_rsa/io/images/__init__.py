"""Volumes and surfaces, their masks, and atlases."""
