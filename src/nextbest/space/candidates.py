"""A table of the only points that exist. It may have millions of rows, so it is read by column or chunk."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from nextbest.numerics.arrays import CHUNK_ENTRIES, Array, in_chunks
from nextbest.space.coding import Coding
from nextbest.space.features import Features, squared_distances
from nextbest.space.tables import read_columns
from nextbest.support.errors import InvalidInput, did_you_mean
from nextbest.support.scalars import is_number, shown

# A value this many steps from a level is on it, even if the table was stored in single precision.
TABLE_ON_STEP = 1e-4
# A fixed number matches a table's to this relative error, which allows for single precision.
TABLE_MATCH = 1e-7

logger = logging.getLogger("nextbest")


class CandidateTable:
    """The distinct rows that fit the parameters, as exact `amounts` and as `points`, each (N, P)."""

    def __init__(self, candidates: Any, coding: Coding) -> None:
        self._coding = coding
        amounts = _read(candidates, coding)
        keys = in_chunks(lambda rows: _fingerprints(coding.axes.points(rows)), amounts)
        self._keys, first = np.unique(keys, return_index=True)
        kept = np.zeros(len(keys), dtype=bool)
        kept[first] = True
        self._rows = (np.cumsum(kept) - 1)[first]
        self.amounts = amounts = amounts if kept.all() else amounts[kept]
        self.points: Array = coding.axes.points(amounts)
        self.amounts.flags.writeable = self.points.flags.writeable = False

    def to_json(self) -> dict[str, list[Any]]:
        """Columns of plain values, with None where a parameter is inactive."""
        columns = self._coding.plain(self.amounts)
        for row, column in np.argwhere(~self._coding.active(self.amounts)).tolist():
            columns[self._coding.names[column]][row] = None
        return columns

    def find(self, points: Array) -> Array:
        """(m,) the row that each point is, or -1."""
        places = np.searchsorted(self._keys, _fingerprints(points))
        rows = self._rows[np.minimum(places, len(self._keys) - 1)]
        return np.where((self.points[rows] == points).all(axis=1), rows, -1)

    def rows_within(self, least: Array, most: Array) -> Array:
        """The numbers of the rows whose active amounts lie from `least` to `most`, (P,)."""
        axes, size = self._coding.axes, np.maximum(-least, most)
        margin = np.where(axes.stepped, TABLE_ON_STEP * axes.step, TABLE_MATCH * size)

        def inside(amounts: Array) -> Array:
            between = (amounts >= least - margin) & (amounts <= most + margin)
            return np.asarray((between | ~self._coding.active(amounts)).all(axis=1))

        return np.flatnonzero(in_chunks(inside, self.amounts))

    def nearest(self, points: Array, rows: Array, features: Features) -> Array:
        """(m,) for each of (m, P) points, the one of `rows` whose `features` are nearest."""
        targets, least, found = features(points), np.full(len(points), np.inf), np.zeros(len(points), int)
        size = max(CHUNK_ENTRIES // max(targets.shape), 1)
        for start in range(0, len(rows), size):
            some = rows[start : start + size]
            distances = squared_distances(targets, features(self.points[some]))
            nearer = distances.min(axis=1) < least
            found[nearer] = some[distances.argmin(axis=1)[nearer]]
            least = np.minimum(least, distances.min(axis=1))
        return found

    def exact(self, points: Array, otherwise: Array) -> Array:
        """(m, P) the table's own amounts for points that are its rows."""
        rows = self.find(points)
        return np.where(rows[:, None] >= 0, self.amounts[rows], otherwise)


def _fingerprints(points: Array) -> Array:
    """(m,) hashes of 64 bits, mixed as in SplitMix64. Two of a million rows collide once in 4e7 tables."""
    keys = np.zeros(len(points), dtype=np.uint64)
    for bits in (points + 0.0).view(np.uint64).T:
        keys = keys + bits + 0x9E3779B97F4A7C15
        keys = (keys ^ (keys >> 30)) * 0xBF58476D1CE4E5B9
        keys = (keys ^ (keys >> 27)) * 0x94D049BB133111EB
        keys ^= keys >> 31
    return keys


def _read(candidates: Any, coding: Coding) -> Array:
    columns = _parameter_columns(candidates, coding)
    axes = coding.axes
    amounts = np.empty((len(columns[coding.names[0]]), len(coding.names)))
    for column, (name, parameter) in enumerate(coding.parameters.items()):
        cells = columns[name]
        if parameter.options:
            amounts[:, column] = parameter.exact_amounts(_choices(cells, name))
        else:
            amounts[:, column] = cells if cells.dtype.kind in "fiu" else parameter.amounts(cells.tolist())
    active = in_chunks(lambda rows: coding.active(np.where(np.isnan(rows), axes.latent, rows)), amounts)
    np.copyto(amounts, axes.latent, where=~active)
    # A row with an unknown choice is left out below, whatever else it lacks.
    blank = np.isnan(amounts)
    for row, column in np.argwhere(blank & ~blank[:, axes.listed].any(axis=1, keepdims=True))[:1]:
        name = coding.names[column]
        raise InvalidInput(
            f"Row {row} of candidates has {shown(columns[name][row])} for {shown(name)}, "
            "which is not a number. Fill it in, or drop the row."
        )

    def in_range(rows: Array) -> Array:
        with np.errstate(invalid="ignore"):
            on_step = np.abs(axes.snap(rows) - rows) <= TABLE_ON_STEP * axes.step
        return np.asarray(on_step & (rows >= axes.low) & (axes.listed | (rows <= axes.end)))

    usable = in_chunks(in_range, amounts)
    if usable.all():
        return amounts
    kept = usable.all(axis=1)
    row = kept.argmin()
    name = coding.names[(blank[row] & axes.listed).argmax() if blank[row].any() else usable[row].argmin()]
    example = f"row {row} has {shown(columns[name][row])} for {shown(name)}, a {coding.parameters[name]}"
    if not kept.any():
        raise InvalidInput(f"No row of candidates fits the parameters: {example}. Widen them to match.")
    logger.warning("%d candidates do not fit the parameters and are left out: %s", (~kept).sum(), example)
    return amounts[kept]


def _parameter_columns(candidates: Any, coding: Coding) -> Mapping[str, Array]:
    columns = read_columns(candidates, "candidates")
    if not (count := len(next(iter(columns.values()), ()))):
        raise InvalidInput("candidates has no rows. Give at least one, or leave candidates out.")
    if list(columns) == list(range(len(coding.names))):
        return dict(zip(coding.names, columns.values(), strict=True))
    for name in coding.names:
        if name not in columns and name not in coding.conditions:
            raise InvalidInput(f"candidates has no column {shown(name)}. {did_you_mean(name, columns)}")
    return {name: columns[name] if name in columns else np.full(count, None) for name in coding.names}


def _choices(cells: Array, name: str) -> list[Any]:
    values: list[Any] = cells.tolist()
    for value in {type(value): value for value in values}.values():
        if not (value is None or is_number(value) or isinstance(value, str | bool | np.bool_ | tuple | list)):
            raise InvalidInput(f"candidates has {shown(value)} for {shown(name)}, which cannot be a choice.")
    return values
