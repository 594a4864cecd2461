"""Figures, and the HTML reports made of them."""

from nipype_rsa.reports.figures import plot_null, plot_rdms, plot_scores, plot_tuning

__all__ = ["plot_null", "plot_rdms", "plot_scores", "plot_tuning"]
