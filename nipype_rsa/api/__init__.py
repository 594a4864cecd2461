"""Whole analyses: images and tables in, results out. The nodes and the command call these."""
