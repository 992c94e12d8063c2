"""Values by their order alone."""

import numpy as np
from scipy.special import ndtri

from nextbest.numerics.arrays import Array


def normal_scores(values: Array) -> Array:
    """(n,) standard normal quantiles in the order of `values`, so that no scale matters. Ties share one."""
    _, levels, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray(ndtri((np.cumsum(counts) - counts / 2) / len(values))[levels])


def rank_correlation(first: Array, second: Array) -> float:
    """The correlation of the normal scores of two (n,), or 0 if either is constant."""
    a, b = (scores - scores.mean() for scores in map(normal_scores, (first, second)))
    return float(a @ b / max(np.sqrt((a @ a) * (b @ b)), 1e-9))
