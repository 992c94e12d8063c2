"""A batch as it goes to the bench: with the columns that follow from its settings, and on a plate."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from nextbest.sheets.experiments import Sheet
from nextbest.sheets.roles import derived_columns
from nextbest.sheets.tables import pooled

WELL = "Well"
# The rows and the columns of a plate, by its number of wells.
PLATES = {24: (4, 6), 96: (8, 12), 384: (16, 24)}
ROW_LETTERS = "ABCDEFGHIJKLMNOP"


def derived_values(
    sheet: Sheet, names: Sequence[str], settings: Sequence[Mapping[str, Any]]
) -> list[dict[str, Any]]:
    """For each of the `settings` of the parameters `names`, the other columns that can be filled in."""
    table = pooled(sheet.tables)
    columns = {name: table.column(name) for name in names}
    rules = derived_columns(table, list(columns.values()), [table.column(name) for name in sheet.outcomes])
    if sheet.block:  # New rows belong to a new block, even if there has been only one so far.
        rules.pop(table.column(sheet.block).name, None)
    derived = []
    for setting in settings:
        row = {columns[name].name: value for name, value in setting.items()}
        for name, rule in rules.items():
            with suppress(KeyError, ZeroDivisionError, TypeError):  # as for a choice that the sheet lacks
                row[name] = rule.compute(row)
        derived.append({name: row[name] for name in table.header if name in rules and name in row})
    return derived


def wells(plate: int) -> list[str]:
    """A1, A2 and so on, row by row."""
    rows, columns = PLATES[plate]
    return [f"{letter}{number + 1}" for letter in ROW_LETTERS[:rows] for number in range(columns)]


def well_map(plate: int, corner: str, values: Sequence[object]) -> list[list[object]]:
    """The plate as seen from above, with `values` in the order of `wells`."""
    rows, columns = PLATES[plate]
    filled = [*values, *[None] * (plate - len(values))]
    grid = [[ROW_LETTERS[row], *filled[row * columns : (row + 1) * columns]] for row in range(rows)]
    return [[corner, *range(1, columns + 1)], *grid]
