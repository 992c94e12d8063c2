"""Experiments kept in a CSV file or a workbook."""

from nextbest.sheets.experiments import Sheet, read_sheet
from nextbest.sheets.grids import Layout
from nextbest.sheets.matching import Experiment

__all__ = ["Experiment", "Layout", "Sheet", "read_sheet"]
