"""Standard normal base samples for Monte Carlo estimates."""

from functools import lru_cache

import numpy as np
from scipy.special import ndtri

from nextbest.numerics.arrays import Array, Rng

# Further into the Halton sequence's dimensions, a few hundred points are no more even than random ones.
_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53)


def base_samples(count: int, dimension: int, rng: Rng, *, quasi: bool = True) -> Array:
    """(count, dimension) standard normals. With `quasi`, the leading columns are evenly spread."""
    normals = rng.standard_normal((count, dimension))
    if quasi:
        even = min(dimension, len(_PRIMES))
        strata = (_halton_ranks(count)[:, :even] + rng.integers(0, count, even)) % count
        normals[:, :even] = ndtri((strata + 0.5) / count)
    return normals


@lru_cache(maxsize=8)
def _halton_ranks(count: int) -> Array:
    """Scrambled Halton points as ranks in each column. `scipy.stats` takes longer to import than we run."""
    rng = np.random.default_rng(0)
    places = np.arange(max(count - 1, 1).bit_length())
    columns = []
    for base in _PRIMES:
        digits = np.arange(count)[:, None] // float(base) ** places % base
        columns.append(rng.permutation(base)[digits.astype(int)] @ float(base) ** -places)
    return np.argsort(np.argsort(columns, axis=1), axis=1).T
