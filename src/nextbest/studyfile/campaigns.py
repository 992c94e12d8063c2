"""A related campaign from a sheet, whose columns and choices need only overlap with the study's."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nextbest.sheets import Layout
from nextbest.sheets.cells import Cell, positions
from nextbest.sheets.columns import Column
from nextbest.sheets.experiments import read_column, text_choices
from nextbest.sheets.tables import read_table
from nextbest.sheets.values import (
    BadCell,
    Fault,
    read_descriptor,
    refuse_cells,
    result_reader,
    setting_reader,
)
from nextbest.space import Parameter, Space
from nextbest.space.parameters import Range

if TYPE_CHECKING:
    import pandas as pd


def read_campaign(path: Path, space: Space, outcomes: Sequence[str], layout: Layout) -> "pd.DataFrame":
    """The sheet's parameters and `outcomes`, of which it needs the first. Other columns are left blank."""
    import pandas as pd

    table = read_table(path, outcomes[:1], layout, text_choices(space))
    columns: dict[str, list[Any]] = {}
    for name in (name for name in (*space.names, *outcomes) if positions(name, table.header)):
        column = table.column(name)
        columns[name] = read_column(table, column, _reader(column, space.parameters, name), name in outcomes)
    faults = [value for values in columns.values() for value in values if isinstance(value, Fault)]
    refuse_cells(table, faults)
    for note in table.notes:
        logging.getLogger("nextbest").warning("%s", note)
    return pd.DataFrame({name: [None] * len(table.rows) for name in table.header} | columns, dtype=object)


def _reader(column: Column, parameters: Mapping[str, Parameter], name: str) -> Callable[[Cell], Any]:
    if name not in parameters:
        return result_reader(column)
    if isinstance(parameters[name], Range):
        return partial(read_descriptor, column)
    read = setting_reader(column, parameters[name], keep_outside=True)

    def choice(cell: Cell) -> Any:
        try:
            return read(cell)
        except BadCell:  # one that the study does not have; a number may lie between its levels
            if column.is_numeric and column.doubt(cell):
                raise
            return column.number(cell)

    return choice
