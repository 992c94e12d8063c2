"""The change of basis among tasks that makes the components independent, each with white noise.

With loadings H: (K, T) and noise covariance N, it is a matrix W: (T, T) with Wᵀ N W = I and
H W = [diag(gains), 0]. The first K columns of y W each hold one component, and the rest only noise.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nextbest.numerics.arrays import Array


class Projection(NamedTuple):
    """`matrix` is W, and `loadings` are those of the components that it separates. All NumPy.

    `pullback` takes gradients with respect to H W and Wᵀ N W. It gives one for the original loadings, and
    one for the noise variances through the part of N that is not simply their diagonal matrix.
    """

    matrix: Array
    loadings: Array
    gains: Array
    noise_log_determinant: float
    pullback: Callable[[Array, Array], tuple[Array, Array | float]]


def rotated(loadings: Array, variances: Array) -> Projection:
    """For components that share a kernel, and so can be rotated until independent noise stays independent."""
    std = np.sqrt(variances)
    rotation, gains, directions = np.linalg.svd(loadings / std)
    matrix = (directions / std).T
    return Projection(
        matrix,
        rotation.T @ loadings,
        gains,
        float(np.log(variances).sum()),
        lambda by_loadings, _: (rotation @ by_loadings @ matrix.T, 0.0),
    )


def unmixed(loadings: Array, variances: Array) -> Projection:
    """For components with kernels of their own, which are recovered by weighted least squares.

    Noise D leaves errors of covariance Σ = (H D⁻¹ Hᵀ)⁻¹ in them. The model takes these as uncorrelated,
    so its noise is N = D − Hᵀ offdiag(Σ) H, which is D where the weighted loadings are orthogonal.
    """
    rank, std = len(loadings), np.sqrt(variances)
    rotation, sizes, directions = np.linalg.svd(loadings / std)
    root = rotation / sizes
    errors = root @ root.T
    gains = errors.diagonal() ** -0.5
    matrix = (np.concatenate([gains[:, None] * root @ directions[:rank], directions[rank:]]) / std).T
    off_diagonal = 1 - np.eye(rank)

    def pullback(by_loadings: Array, by_noise: Array) -> tuple[Array, Array]:
        loaded = gains[:, None] * by_noise[:rank]
        by_inverse = errors @ (off_diagonal * loaded[:, :rank] * gains) @ errors
        weighted = loadings / variances
        direct = (by_loadings - 2 * (off_diagonal * errors) @ loaded) @ matrix.T
        pulled = by_inverse @ weighted
        return direct + 2 * pulled, -np.vecdot(weighted.T, pulled.T)

    log_determinant = np.log(variances).sum() + 2 * np.log(sizes / gains).sum()
    return Projection(matrix, loadings, gains, float(log_determinant), pullback)
