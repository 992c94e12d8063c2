"""The covariance matrix of the training inputs, built and differentiated in cache-sized tiles."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from nextbest.gp.kernels.base import Kernel
from nextbest.numerics.arrays import Array

TILE_ROWS = 160


def lower_gram(kernel: Kernel, x: Array) -> tuple[Array, Callable[[Array], Array]]:
    """k(x, x) for x: (n, d), valid in its lower triangle only, and its pullback to the hyperparameters.

    The pullback takes W: (n, n), zero above the diagonal, and gives the gradient of Σᵢⱼ Wᵢⱼ kᵢⱼ.
    """
    size = x.shape[0]
    if size <= TILE_ROWS or not isinstance(x, np.ndarray):  # a GPU does best with one large call
        whole = kernel.linearise(x, x)
        return whole.value, whole.by_hyperparameters

    edges = np.linspace(0, size, -(-size // TILE_ROWS) + 1).astype(int)
    blocks = [slice(start, stop) for start, stop in pairwise(edges)]
    matrix = np.zeros((*kernel.diagonal(x[:1]).shape[:-1], size, size))  # a mixture has one for each member
    pullbacks = []
    for index, columns in enumerate(blocks):
        support = x[columns]  # the same object for a whole strip, so that a kernel may prepare it once
        for rows in blocks[index:]:
            matrix[..., rows, columns], pullback, _ = kernel.linearise(x[rows], support)
            pullbacks.append((rows, columns, pullback))

    def by_hyperparameters(weights: Array) -> Array:
        gradient: Array = np.sum([pull(weights[rows, columns]) for rows, columns, pull in pullbacks], axis=0)
        return gradient

    return matrix, by_hyperparameters
