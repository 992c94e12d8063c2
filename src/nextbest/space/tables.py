"""Users' tables of candidates and descriptors: DataFrames, mappings of columns, or sequences of rows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from nextbest.numerics.arrays import Array
from nextbest.support.errors import InvalidInput, did_you_mean
from nextbest.support.scalars import Choice, is_number, shown

Descriptors: TypeAlias = tuple[tuple[float, ...], ...]

# A column that varies by less than this share of its size differs only by rounding.
ROUNDING = 1e-12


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


def read_descriptors(table: Any, choices: Sequence[Choice]) -> Descriptors:
    """One row for each choice. Text and constant columns go; a blank becomes its column's mean."""
    labels = list(table.index) if is_frame(table) else []
    if isinstance(table, Mapping) and any(choice in table for choice in choices):
        labels, table = list(table), list(table.values())
    columns = list(read_columns(table, "descriptors").values())
    rows = _matching_rows(choices, labels, columns)
    usable = [numbers for cells in columns if (numbers := _informative(cells[rows])) is not None]
    if not usable:
        raise InvalidInput(
            "descriptors has no column of numbers that differ between the choices. "
            "Convert its columns to numbers, or leave descriptors out."
        )
    return tuple(map(tuple, np.column_stack(usable).tolist()))


def _matching_rows(choices: Sequence[Choice], labels: list[Any], columns: list[Array]) -> list[int]:
    """By the labels, or else by a column of text that names the choices, or else by position."""
    texts = [cells.tolist() for cells in columns if len(cells) and isinstance(cells[0], str)]
    for names in (labels, *texts):
        counts, rows = Counter(names), {name: row for row, name in enumerate(names)}
        if all(counts[choice] == 1 for choice in choices):
            return [rows[choice] for choice in choices]
    counts = Counter(labels)
    if any(isinstance(choice, str) and choice in counts for choice in choices):
        choice = next(choice for choice in choices if counts[choice] != 1)
        advice = "Keep one." if choice in labels else did_you_mean(choice, labels)
        raise InvalidInput(f"descriptors has {labels.count(choice)} rows for {shown(choice)}. {advice}")
    if (count := len(columns[0]) if columns else 0) != len(choices):
        raise InvalidInput(
            f"descriptors has {count} rows for {len(choices)} choices. "
            "Give one row for each choice in order, or label the rows with the choices."
        )
    return list(range(count))


def _informative(cells: Array) -> Array | None:
    if not all(cell is None or is_number(cell) or isinstance(cell, bool) for cell in cells.tolist()):
        return None
    numbers = cells.astype(float)
    known = numbers[np.isfinite(numbers)]
    if not len(known) or np.ptp(known) <= ROUNDING * np.abs(known).max():
        return None
    return np.where(np.isfinite(numbers), numbers, known.mean())
