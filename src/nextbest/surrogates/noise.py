"""How the noise varies over the space, from how far each result lies from its prediction by the others."""

from collections.abc import Callable

import numpy as np

from nextbest.numerics.arrays import Array, in_chunks
from nextbest.numerics.linalg import squared_distances

# Misses are pooled over about this share of a range, along with this many imagined ones of the usual size.
BANDWIDTH, PRIOR_MISSES = 0.1, 1.0
# Noise is taken to vary only if that predicts the misses better by this many nats.
CONVINCING = 4.0


def noise_factor(x: Array, groups: Array, squares: Array) -> Callable[[Array], Array]:
    """A function from inputs (m, D) to how many times its usual variance the noise has there.

    `squares` (n,) are the squared, standardised misses at x: (n, D). They are smoothed along the one group
    of columns, or else all of them, that foretells them best.
    """
    squares = squares / (squares.mean() or 1.0)

    def smoothed(columns: Array, at: Array, own: float = 0.0) -> Array:
        weights = np.exp(-squared_distances(at[:, columns], x[:, columns]) / (2 * BANDWIDTH**2))
        weights -= own * np.eye(*weights.shape)
        return np.asarray((PRIOR_MISSES + weights @ squares) / (PRIOR_MISSES + weights.sum(axis=1)))

    def gain(columns: Array) -> float:
        factors = smoothed(columns, x, own=1.0)
        return float(np.sum(squares - squares / factors - np.log(factors)) / 2)

    best = max([groups >= 0, *(groups == group for group in np.unique(groups))], key=gain)
    if gain(best) < CONVINCING:
        return lambda at: np.ones(len(at))
    return lambda at: in_chunks(lambda some: smoothed(best, some), at, len(x))
