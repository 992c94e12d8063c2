"""Who was compared with whom, and the two sets of coordinates that inference can work in."""

from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np

from nextbest.gp.inputs import numbers
from nextbest.numerics.arrays import Array, like, namespace, taken, to_numpy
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

    def differences(self, utilities: Array) -> Array:
        """D `utilities`: (n,) → (k,)."""
        return utilities[self.first] - utilities[self.second]

    def totals(self, values: Array) -> Array:
        """Dᵀ `values`: (k,) → (n,)."""
        count = len(self.rows)
        return np.bincount(self.first, values, count) - np.bincount(self.second, values, count)

    def coordinates(self, reference: Array) -> "Coordinates":
        """The smaller set of coordinates, with its matrices on the device of `reference`."""
        if len(self) > len(self.rows):
            return ByItem(self)
        identity = np.eye(len(self.rows))
        return ByComparison(self, like(identity[self.first] - identity[self.second], reference))


# Both kinds split D into A P: P takes n utilities to r coordinates, and A takes those to k differences.
# Vectors are NumPy's; matrices stay on their device.


@dataclass(frozen=True, eq=False)
class ByComparison:
    """One coordinate for each comparison: P = D, which is `incidence`, and A = I."""

    comparisons: Comparisons
    incidence: Array

    def reduced(self, matrix: Array) -> Array:
        """P `matrix` Pᵀ, as a new array."""
        first, second = self.comparisons.first, self.comparisons.second
        half = (taken(matrix, first) - taken(matrix, second)).T
        product: Array = taken(half, first) - taken(half, second)
        return product

    def lifted(self, matrix: Array) -> Array:
        """Pᵀ `matrix`."""
        return self.incidence.T @ matrix

    def differences(self, vector: Array) -> Array:
        """A `vector`."""
        return vector

    def totals(self, values: Array) -> Array:
        """Aᵀ `values`."""
        return values

    def weighted(self, weights: Array, matrix: Array) -> Array:
        """Aᵀ diag(`weights`) A `matrix`."""
        return like(weights[:, None], matrix) * matrix

    def variances(self, covariance: Array) -> Array:
        """The diagonal of A `covariance` Aᵀ."""
        return to_numpy(diagonal(covariance))


@dataclass(frozen=True, eq=False)
class ByItem:
    """One coordinate for each item: P = I and A = D, which is never built."""

    comparisons: Comparisons

    def reduced(self, matrix: Array) -> Array:
        copy: Array = namespace(matrix).asarray(matrix, copy=True)
        return copy

    def lifted(self, matrix: Array) -> Array:
        return matrix

    def differences(self, vector: Array) -> Array:
        return self.comparisons.differences(vector)

    def totals(self, values: Array) -> Array:
        return self.comparisons.totals(values)

    def weighted(self, weights: Array, matrix: Array) -> Array:
        count = matrix.shape[0]
        cells = self.comparisons.first * count + self.comparisons.second
        links = np.bincount(cells, -weights, count * count).reshape(count, count)
        laplacian = links + links.T
        add_to_diagonal(laplacian, -laplacian.sum(axis=1))
        return like(laplacian, matrix) @ matrix

    def variances(self, covariance: Array) -> Array:
        first, second, matrix = self.comparisons.first, self.comparisons.second, to_numpy(covariance)
        variances: Array = matrix[first, first] + matrix[second, second] - 2 * matrix[first, second]
        return variances


Coordinates: TypeAlias = ByComparison | ByItem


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
