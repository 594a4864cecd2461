"""Rows, their features, and the splits that hold them out."""
