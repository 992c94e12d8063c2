"""Standard normal base samples for Monte Carlo estimates."""

from functools import lru_cache

import numpy as np
from scipy.special import ndtri

from nextbest.numerics.arrays import Array, Rng

_BITS = 30
# Sobol points are no more even than random ones this far into the sequence's dimensions.
_EVEN_DIMENSIONS = 64


def base_samples(count: int, dimension: int, rng: Rng, *, quasi: bool = True) -> Array:
    """(count, dimension) standard normals. With `quasi`, the leading columns are evenly spread."""
    even = min(dimension, _EVEN_DIMENSIONS) if quasi else 0
    normals = rng.standard_normal((count, dimension))
    if even:
        shifted = _sobol_digits(count)[:, :even] ^ rng.integers(0, 2**_BITS, even)
        normals[:, :even] = ndtri((shifted + 0.5) / 2**_BITS)
    return normals


@lru_cache(maxsize=8)
def _sobol_digits(count: int) -> Array:
    """One scrambled net for all callers; a random digital shift of it is again a net, and costs nothing."""
    from scipy.stats import qmc

    points = qmc.Sobol(_EVEN_DIMENSIONS, bits=_BITS, seed=0).random_base2(max(count - 1, 1).bit_length())
    digits: Array = (points[:count] * 2**_BITS).astype(np.int64)
    return digits
