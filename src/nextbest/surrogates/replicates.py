"""Settings so close together that any difference between their results is noise."""

import numpy as np

from nextbest.numerics.arrays import Array
from nextbest.numerics.linalg import along_a_slant, squared_distances

# A distance between features, where each range is 1 long.
TWIN = 1e-3
# Between twins as close as this, not even fine ripples make a difference.
CLOSE_TWIN = 5e-5


def has_twin(x: Array, others: Array) -> Array:
    """(m,) whether each of x: (m, D) has one among `others` (n, D)."""
    return np.asarray((squared_distances(x, others) < TWIN**2).any(axis=1))


def twin_differences(x: Array, values: Array, within: float) -> Array:
    """How much `values` (n, ...) differ between rows of x: (n, D) that are `within` this distance."""
    order = np.argsort(along_a_slant(x))
    twins = np.square(np.diff(x[order], axis=0)).sum(axis=1) < within**2
    return np.asarray(np.abs(np.diff(values[order], axis=0))[twins])
