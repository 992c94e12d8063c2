"""The wells of a plate, and maps of what goes in them."""

from collections.abc import Sequence

WELL = "Well"
# The rows and the columns of a plate, by its number of wells.
PLATES = {24: (4, 6), 96: (8, 12), 384: (16, 24)}
ROW_LETTERS = "ABCDEFGHIJKLMNOP"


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
