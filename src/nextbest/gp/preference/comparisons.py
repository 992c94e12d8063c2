"""Who was compared with whom, as a matrix from utilities to their differences."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from nextbest.gp.inputs import numbers
from nextbest.numerics.arrays import Array, like, taken, to_numpy
from nextbest.numerics.linalg import add_to_diagonal, diagonal
from nextbest.support.errors import InvalidInput


@dataclass(frozen=True, eq=False)
class Comparisons:
    """k answers about n items, which are the `rows` of x that take part in any.

    `first` and `second` (k,) number the items. The leading `wins` answers favour the first; the rest are
    ties. D is the (k, n) matrix that takes utilities to differences, first minus second.
    """

    rows: Array
    first: Array
    second: Array
    wins: int

    @classmethod
    def of(cls, pairs: Any, ties: Any, count: int) -> Self:
        """Check a user's `pairs` and `ties` of row numbers into `count` rows."""
        pairs, ties = _checked_pairs("pairs", pairs, count), _checked_pairs("ties", ties, count)
        return cls._between(np.concatenate([pairs, ties]), len(pairs))

    @classmethod
    def _between(cls, both: Array, wins: int) -> Self:
        rows = np.flatnonzero(np.bincount(both.ravel()))
        first, second = np.searchsorted(rows, both.T)
        return cls(rows, first, second, wins)

    def thinned(self, count: int) -> Self:
        """`count` of the answers, evenly spaced; or all, if they or their items are no more than that."""
        if min(len(self), len(self.rows)) <= count:
            return self
        kept = np.linspace(0, len(self) - 1, count).round().astype(int)
        both = self.rows[np.column_stack([self.first, self.second])]
        return self._between(both[kept], int(np.sum(kept < self.wins)))

    def __len__(self) -> int:
        return len(self.first)

    def times(self, utilities: Array) -> Array:
        """D `utilities`, for a vector or a matrix."""
        differences: Array = taken(utilities, self.first) - taken(utilities, self.second)
        return differences

    def transposed_times(self, values: Array) -> Array:
        """Dᵀ `values`, for a NumPy vector or a matrix."""
        if values.ndim == 2:
            return like(self._dense.T, values) @ values
        count = len(self.rows)
        return np.bincount(self.first, values, count) - np.bincount(self.second, values, count)

    def weighted(self, weights: Array, matrix: Array) -> Array:
        """Dᵀ diag(`weights`) D `matrix`."""
        count = len(self.rows)
        links = np.bincount(self.first * count + self.second, -weights, count * count).reshape(count, count)
        laplacian = links + links.T
        add_to_diagonal(laplacian, -laplacian.sum(axis=1))
        return like(laplacian, matrix) @ matrix

    def variances(self, covariance: Array) -> Array:
        """The diagonal of D `covariance` Dᵀ, in NumPy."""
        first, second, matrix = self.first, self.second, to_numpy(covariance)
        variances: Array = matrix[first, first] + matrix[second, second] - 2 * matrix[first, second]
        return variances

    @cached_property
    def _dense(self) -> Array:
        return self.times(np.eye(len(self.rows)))


class Identity:
    """The identity matrix, with the products of `Comparisons`."""

    def times(self, values: Array) -> Array:
        return values

    transposed_times = times

    def weighted(self, weights: Array, matrix: Array) -> Array:
        return like(weights[:, None], matrix) * matrix

    def variances(self, covariance: Array) -> Array:
        return to_numpy(diagonal(covariance))


def _checked_pairs(name: str, pairs: Any, count: int) -> Array:
    array = numbers(name, () if pairs is None else pairs)
    if array.shape in ((0,), (0, 2)):
        return np.empty((0, 2), dtype=int)
    if array.ndim != 2 or array.shape[1] != 2:
        raise InvalidInput(
            f"{name} must have shape (k, 2), two row numbers of x for each comparison, not {array.shape}. "
            "For a single comparison use [[i, j]]."
        )
    valid = (array >= 0) & (array < count) & (array == np.floor(array))
    if not valid.all():
        row, column = np.argwhere(~valid)[0]
        raise InvalidInput(
            f"{name}[{row}] holds {array[row, column]:g}, which is not a row number of x. "
            f"Use whole numbers from 0 to {count - 1}."
        )
    if (same := np.flatnonzero(array[:, 0] == array[:, 1])).size:
        raise InvalidInput(
            f"{name}[{same[0]}] compares row {array[same[0], 0]:g} with itself, which says nothing about "
            "its utility. Remove that comparison."
        )
    return array.astype(int)
