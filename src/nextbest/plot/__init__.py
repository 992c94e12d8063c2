"""Plots in the user's units. Each draws on `ax`, or else in a new pyplot figure, and returns its Axes."""

from nextbest.plot.gallery import Plot, figures
from nextbest.plot.models import calibration, correlations, ranking
from nextbest.plot.results import pareto, progress, vector
from nextbest.plot.sensitivity import importance, importances
from nextbest.plot.slices import acquisition, slice_1d, slice_2d
from nextbest.plot.spending import curves, spending

__all__ = [
    "Plot",
    "acquisition",
    "calibration",
    "correlations",
    "curves",
    "figures",
    "importance",
    "importances",
    "pareto",
    "progress",
    "ranking",
    "slice_1d",
    "slice_2d",
    "spending",
    "vector",
]
