"""The factorisations that the Array API lacks, through LAPACK where the arrays are NumPy's.

LAPACK is column-major, so it is handed transposes: our lower triangles are its upper ones, uncopied.
"""

import math
import sys
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from nextbest.numerics.arrays import Array, namespace

# Squared distances are shrunk by their own rounding error, so that equal points are exactly 0 apart.
_SHRINK = 1 - 8 * sys.float_info.epsilon


def squared_distances(a: Array, b: Array) -> Array:
    """‖aᵢ − bⱼ‖² for a: (n, d) and b: (m, d), both centred near the origin. Returns (n, m)."""
    xp = namespace(a)
    distances: Array = (-2.0 * a) @ b.T
    distances += (_SHRINK * xp.vecdot(a, a))[:, None]
    distances += _SHRINK * xp.vecdot(b, b)
    if xp is np:
        return np.maximum(distances, 0.0, out=distances)
    clipped: Array = xp.clip(distances, 0.0, None)
    return clipped


def along_a_slant(x: Array) -> Array:
    """(n,) each of x: (n, D) projected on a slanting line, where only equal rows are likely to meet."""
    return np.asarray(x @ np.sqrt(np.arange(x.shape[1]) + np.pi))


def diagonal(matrix: Array) -> Array:
    """The diagonal of a square matrix."""
    return matrix.diagonal() if type(matrix) is np.ndarray else namespace(matrix).linalg.diagonal(matrix)


def add_to_diagonal(matrix: Array, amounts: Any) -> None:
    """Add a number, or one for each row, to the diagonal in place. This and the next two take stacks too."""
    if isinstance(matrix, np.ndarray):
        np.einsum("...ii->...i", matrix)[...] += amounts
    else:
        matrix += _identity(matrix) * (amounts[..., None] if getattr(amounts, "ndim", 0) else amounts)


def cholesky(matrix: Array) -> Array | None:
    """The lower factor L, or None unless `matrix` is positive definite. Reads and spends its lower half."""
    if isinstance(matrix, np.ndarray):
        matrix = np.ascontiguousarray(matrix, dtype=float)  # which LAPACK overwrites, and does not copy
        for each in _stack(matrix):
            upper, failed = lapack.dpotrf(each.T, lower=0, clean=1, overwrite_a=1)
            if failed or (upper.size and not math.isfinite(upper[-1, -1])):
                return None
        return matrix
    xp = namespace(matrix)
    if matrix.ndim > 2:
        factors = [cholesky(each) for each in xp.unstack(matrix)]
        return None if any(each is None for each in factors) else xp.stack(factors)
    symmetric = xp.tril(matrix) + xp.tril(matrix, k=-1).T
    factor: Array
    if hasattr(xp.linalg, "cholesky_ex"):  # PyTorch's form that does not wait to check for failure
        factor, failed = xp.linalg.cholesky_ex(symmetric)
        return factor if (failed == 0) & xp.isfinite(xp.linalg.trace(factor)) else None
    try:
        factor = xp.linalg.cholesky(symmetric)
    except np.linalg.LinAlgError:
        return None
    return factor if xp.isfinite(xp.linalg.trace(factor)) else None


def eigh(matrix: Array) -> tuple[Array, Array]:
    """The eigenvalues, none below 0, and the eigenvectors of a covariance. It fails as NumPy's does."""
    xp = namespace(matrix)
    try:
        values, vectors = xp.linalg.eigh(matrix)
    except getattr(xp.linalg, "LinAlgError", np.linalg.LinAlgError) as error:
        raise np.linalg.LinAlgError(str(error)) from error
    return xp.clip(values, 0.0, None), vectors


def pivots(covariance: Array, tolerance: float) -> Array:
    """The rows of a NumPy `covariance` in the order of a pivoted Cholesky factorisation.

    Each has the most variance given those before it. The list ends where that falls to `tolerance`.
    """
    if covariance.diagonal().max() <= tolerance:  # LAPACK would take the first row regardless
        return np.zeros(0, dtype=int)
    _, order, rank, _ = lapack.dpstrf(covariance.T, tol=tolerance, lower=0)
    rows: Array = order[:rank] - 1
    return rows


def solve_from_factor(factor: Array, right: Array) -> Array:
    """(L Lᵀ)⁻¹ `right`, for right: (n,) or (n, k); or in NumPy, for a stack of each."""
    solution: Array
    if isinstance(factor, np.ndarray) and factor.ndim > 2:
        solution = np.array([lapack.dpotrs(each.T, own)[0] for each, own in zip(factor, right, strict=True)])
    elif isinstance(factor, np.ndarray):
        solution, _ = lapack.dpotrs(factor.T, right, lower=0)
    else:
        columns = right if right.ndim == 2 else right[:, None]
        solved = _solve_triangular(factor.T, _solve_triangular(factor, columns, upper=False), upper=True)
        solution = solved if right.ndim == 2 else solved[:, 0]
    return solution


def inverse_root(factor: Array) -> Array:
    """R = L⁻ᵀ, so that (L Lᵀ)⁻¹ = R Rᵀ."""
    if isinstance(factor, np.ndarray):
        inverse = np.array(factor, dtype=float, order="C")
        for each in _stack(inverse):
            lapack.dtrtri(each.T, lower=0, overwrite_c=1)
        return inverse.mT
    if factor.ndim > 2:
        xp = namespace(factor)
        return xp.stack([inverse_root(each) for each in xp.unstack(factor)])
    return _solve_triangular(factor, _identity(factor), upper=False).T


def times_triangle(rows: Array, upper: Array, *, transposed: bool) -> Array:
    """`rows` times an `upper` triangle or its transpose, which takes half the time of any other matrix."""
    if type(upper) is not np.ndarray or upper.ndim > 2 or not (rows.size and upper.flags.f_contiguous):
        return rows @ (upper.mT if transposed else upper)
    product: Array = blas.dtrmm(1.0, upper, rows.T, trans_a=not transposed).T
    return product


def inverse_less_outer(factor: Array, vector: Array) -> Array:
    """The lower triangle of (L Lᵀ)⁻¹ − v vᵀ, with zeros above it. Spends `factor`."""
    lower: Array
    if isinstance(factor, np.ndarray):
        upper, _ = lapack.dpotri(factor.T, lower=0, overwrite_c=1)
        lower = blas.dsyr(-1.0, vector, lower=0, a=upper, overwrite_a=1).T
    else:
        root = inverse_root(factor)
        lower = namespace(factor).tril(root @ root.T - vector[:, None] * vector)
    return lower


def symmetric_root(covariance: Array) -> Array:
    """A matrix A with A Aᵀ = `covariance`, which may be singular."""
    xp = namespace(covariance)
    factor = cholesky(xp.asarray(covariance, copy=True))
    if factor is not None:
        return factor
    values, vectors = eigh(covariance)
    root: Array = vectors * xp.sqrt(values)
    return root


def _stack(matrices: Array) -> Array:
    return matrices if matrices.ndim > 2 else matrices[None]


def _identity(matrix: Any) -> Any:
    return namespace(matrix).eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device)


def _solve_triangular(triangle: Any, right: Any, *, upper: bool) -> Array:
    linalg = namespace(triangle).linalg
    solution: Array = (
        linalg.solve_triangular(triangle, right, upper=upper)
        if hasattr(linalg, "solve_triangular")
        else linalg.solve(triangle, right)
    )
    return solution
