"""Numbers that describe the choices of a category, and their reduction to a few coordinates."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from nextbest.numerics.arrays import Array
from nextbest.space.scalars import Choice, is_number, shown
from nextbest.space.tables import is_frame, read_columns
from nextbest.support.errors import InvalidInput, did_you_mean

Descriptors: TypeAlias = tuple[tuple[float, ...], ...]

# Later components are mostly the noise of hundreds of near-copies, and each costs time in the model.
MAX_COMPONENTS = 8
EXPLAINED_VARIANCE = 0.95
# A column that varies by less than this share of its size differs only by rounding.
ROUNDING = 1e-12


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


def principal_components(descriptors: Descriptors) -> Array:
    """(choices, few) coordinates, scaled so that the mean squared distance between two choices is 1."""
    table = np.array(descriptors)
    table /= np.abs(table).max(axis=0)
    standard = (table - table.mean(axis=0)) / table.std(axis=0)
    directions, sizes, _ = np.linalg.svd(standard, full_matrices=False)
    explained = np.cumsum(sizes**2) / np.sum(sizes**2)
    needed = int(np.searchsorted(explained, EXPLAINED_VARIANCE)) + 1
    # A short list of descriptors was chosen by hand, so even its faint directions are meant.
    kept = min(MAX_COMPONENTS, len(table) - 1, needed if table.shape[1] > MAX_COMPONENTS else len(sizes))
    return unit_apart(directions[:, :kept] * sizes[:kept])


def unit_apart(scores: Array) -> Array:
    """Coordinates (choices, few), centred, with a mean squared distance of 1 between two choices."""
    centred: Array = scores - scores.mean(axis=0)
    return centred / float(np.sqrt(2 * scores.var(axis=0, ddof=1).sum()))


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
