"""Plots in the user's units. Each draws on `ax`, or else in a new pyplot figure, and returns its Axes."""

from nextbest.plot.checks import interaction, residuals
from nextbest.plot.gallery import Plot, figures
from nextbest.plot.limits import window
from nextbest.plot.models import calibration, correlations, importance, importances, ranking
from nextbest.plot.results import curves, pareto, progress, spending, vector
from nextbest.plot.slices import acquisition, slice_1d, slice_2d
from nextbest.plot.triangle import triangle

__all__ = [
    "Plot",
    "acquisition",
    "calibration",
    "correlations",
    "curves",
    "figures",
    "importance",
    "importances",
    "interaction",
    "pareto",
    "progress",
    "ranking",
    "residuals",
    "slice_1d",
    "slice_2d",
    "spending",
    "triangle",
    "vector",
    "window",
]
