"""Users' tables, as columns: DataFrames, mappings of columns, or sequences of rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nextbest.numerics.arrays import Array
from nextbest.space.scalars import shown
from nextbest.support.errors import InvalidInput


def is_frame(table: object) -> bool:
    """Whether `table` is a DataFrame, without importing pandas."""
    return hasattr(table, "columns") and hasattr(table, "iloc")


def require_unique_columns(frame: Any, what: str) -> None:
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise InvalidInput(f"{what} has two columns called {shown(repeated)}. Keep one.")


def read_columns(table: Any, what: str) -> dict[Any, Array]:
    """Each column by its heading, or by its number where rows are plain sequences. Blanks are NaN or None."""
    if is_frame(table):
        require_unique_columns(table, what)
        return {heading: _column(cells, what) for heading, cells in table.items()}
    if isinstance(table, np.ndarray) and table.ndim == 2:
        return dict(enumerate(table.T))
    if not isinstance(table, Mapping):
        table = _transposed(_column(table, what), what)
    columns = {
        heading: _column(cells, f"Column {shown(heading)} of {what}") for heading, cells in table.items()
    }
    if len(lengths := {len(cells) for cells in columns.values()}) > 1:
        raise InvalidInput(f"The columns of {what} must be equally long, not {shown(sorted(lengths))}.")
    return columns


def _is_sequence(cells: object) -> bool:
    return getattr(cells, "ndim", 0) == 1 or (isinstance(cells, Sequence) and not isinstance(cells, str))


def _column(cells: Any, what: str) -> Array:
    if not _is_sequence(cells):
        raise InvalidInput(f"{what} must be a list or a table, not {shown(cells)}.")
    if isinstance(cells, Sequence):
        return np.fromiter(cells, object, len(cells))
    if hasattr(cells, "iloc") and cells.dtype.kind not in "fiu":
        return np.asarray(cells.astype(object).to_numpy(na_value=None))
    return np.asarray(cells)


def _transposed(rows: Array, what: str) -> Mapping[Any, Any]:
    if all(isinstance(row, Mapping) for row in rows):
        headings = dict.fromkeys(heading for row in rows for heading in row)
        return {heading: [row.get(heading) for row in rows] for heading in headings}
    if not all(map(_is_sequence, rows)):
        return {0: rows}
    if len(lengths := set(map(len, rows))) > 1:
        raise InvalidInput(f"The rows of {what} must be equally long, not {shown(sorted(lengths))}.")
    return dict(enumerate(zip(*rows, strict=True)))
