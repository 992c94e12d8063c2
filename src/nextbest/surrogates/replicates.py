"""Settings so close together that any difference between their results is noise."""

import numpy as np

from nextbest.numerics.arrays import Array
from nextbest.numerics.linalg import squared_distances

# A distance between features, where each range is 1 long.
TWIN = 1e-3


def has_twin(x: Array, others: Array) -> Array:
    """(m,) whether each of x: (m, D) has one among `others` (n, D)."""
    return np.asarray((squared_distances(x, others) < TWIN**2).any(axis=1))


def twin_differences(x: Array, values: Array) -> Array:
    """How much `values` (n, ...) differ between twins of x: (n, D). A slanting line sorts them together."""
    order = np.argsort(x @ np.sqrt(np.arange(x.shape[1]) + np.pi))
    twins = np.square(np.diff(x[order], axis=0)).sum(axis=1) < TWIN**2
    return np.asarray(np.abs(np.diff(values[order], axis=0))[twins])
