"""Experiments kept in a CSV file or a workbook."""

from nextbest.sheets.experiments import Experiment, Sheet, read_sheet
from nextbest.sheets.grids import Layout

__all__ = ["Experiment", "Layout", "Sheet", "read_sheet"]
