"""Work on many rows with bounded memory."""

from collections.abc import Callable

import numpy as np

from nextbest.numerics.arrays import Array

# Numbers handled at a time: few enough to stay in the cache.
CHUNK_CELLS = 100_000


def by_chunk(function: Callable[[Array], Array], rows: Array, width: int | None = None) -> Array:
    """`function(rows)`, with temporaries of `width` numbers a row made for only some rows at a time."""
    size = max(CHUNK_CELLS // (width or rows.shape[1]), 1)
    first = function(rows[:size])
    result = np.empty((len(rows), *first.shape[1:]), dtype=first.dtype)
    result[:size] = first
    for start in range(size, len(rows), size):
        result[start : start + size] = function(rows[start : start + size])
    return result
