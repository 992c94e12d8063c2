"""A category from a file that has a row of numbers for each choice."""

import logging
from dataclasses import replace
from pathlib import Path

from nextbest.sheets import Layout
from nextbest.sheets.cells import as_text, positions, unescape
from nextbest.sheets.columns import Column
from nextbest.sheets.tables import Table, read_table
from nextbest.sheets.values import BadCell, Fault, read_descriptor, refuse_cells
from nextbest.space import Categorical
from nextbest.studyfile.schema import ParameterKeys
from nextbest.support.errors import InvalidInput, did_you_mean


def described(given: ParameterKeys, name: str, path: Path, layout: Layout) -> Categorical:
    """The parameter `name`. Unless `given` lists its choices, every row that has a label is one."""
    heading = given.descriptors_column or name
    table = read_table(path, [heading], layout, given.choices or ())
    for note in table.notes:
        logging.getLogger("nextbest").warning("%s", note)
    labels = table.column(heading)
    names = [unescape(as_text(cell)) for cell in labels.cells]
    choices = list(given.choices or filter(None, names))
    if not choices:
        raise InvalidInput(f"{path} has no values under {labels.name!r}. Name a choice in each row.")
    places = [_position(choice, names, path, labels.name) for choice in choices]
    columns = [column for column in table.columns if _is_meant_as_numbers(column) and column is not labels]
    rows = _numbers(table, columns, places)
    for choice, row in zip(choices, rows, strict=True):
        if all(number is None for number in row):
            raise InvalidInput(f"{path} has no numbers for {choice!r}. Fill them in, or delete that row.")
    return Categorical(choices, descriptors=rows, when=given.when)


def _is_meant_as_numbers(column: Column) -> bool:
    """A column of cells such as (0.5), 0.5- or <5 is refused, and not passed over as text."""
    bare = [as_text(cell).strip("()<>≤≥~- ") for cell in column.cells]
    return column.is_numeric or replace(column, cells=[*bare]).is_numeric


def _position(choice: object, names: list[str], path: Path, heading: str) -> int:
    matches = positions(choice, names)
    if len(matches) != 1:
        advice = "Keep one." if matches else did_you_mean(choice, names)
        raise InvalidInput(f"{path} has {len(matches)} rows for {choice!r} under {heading!r}. {advice}")
    return matches[0]


def _numbers(table: Table, columns: list[Column], places: list[int]) -> list[list[float | None]]:
    rows, faults = [], []
    for position in places:
        row = []
        for column in columns:
            cell = column.cells[position]
            try:
                row.append(read_descriptor(column, cell))
            except BadCell as error:
                faults.append(Fault(table.row_numbers[position], column, cell, str(error)))
        rows.append(row)
    refuse_cells(table, faults)
    return rows
