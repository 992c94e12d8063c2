"""Exact inference on a table of outputs, without the covariance matrix of all its cells.

Each task has a base level of noise. If every cell has it, a projection and one factor for each component
whiten the table. A cell with more noise, or a missing one with infinite noise, is *irregular*: by Woodbury's
identity, it removes all or part of one direction from the whitened table.

`Projection` is the change of basis among tasks that makes the components independent, each with white noise.
With loadings H: (K, T) and noise covariance N, it is a matrix W: (T, T) with Wᵀ N W = I and H W =
[diag(gains), 0]. The first K columns of y W each hold one component, and the rest only noise.

`Factors` are the covariances Cₖ = gainₖ² Kₖ + I of K components at n points, factored as Cₖ⁻¹ = Rₖ Rₖᵀ.
Vectors come c at a time for each component, as arrays (K, c, n), on the device of the inputs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from nextbest.gp.kernels.base import Kernel
from nextbest.gp.latent import jittered_cholesky
from nextbest.gp.parts import flat
from nextbest.numerics.arrays import Array, fetched, like, namespace, to_numpy
from nextbest.numerics.linalg import diagonal, eigh, inverse_root
from nextbest.numerics.special import LOG_SQRT_2PI
from nextbest.support.errors import InvalidInput

# Irregular cells times all cells: several arrays of this size are held at once, about 1 GB in all.
MAX_CORRECTION = 16_000_000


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


class SharedFactors:
    """One kernel, whose eigendecomposition K = Q S Qᵀ gives every Rₖ = Q (gainₖ² S + I)^−½."""

    def __init__(self, kernels: Sequence[Kernel], x: Array, gains: Array) -> None:
        xp = namespace(x)
        self._gram = kernels[0].linearise(x, x)
        values, self._vectors = eigh(self._gram.value)
        self._powers = like(gains**2, x)
        self._inverses = 1 / (self._powers[:, None] * values + 1)
        self._roots = xp.sqrt(self._inverses)[:, None, :]
        self.log_determinant = -float(xp.sum(xp.log(self._inverses)))
        self.precisions: Array = self._inverses @ (self._vectors**2).T  # the diagonals of Cₖ⁻¹, (K, n)
        self.traces: Array = self._inverses @ values  # of Cₖ⁻¹ Kₖ, (K,)

    def whiten(self, vectors: Array) -> Array:
        """Rₖᵀ v. A single set of vectors, (1, c, n), serves every component."""
        whitened: Array = _times(vectors, self._vectors) * self._roots
        return whitened

    def weigh(self, whitened: Array) -> Array:
        """Rₖ v."""
        return _times(whitened * self._roots, self._vectors.T)

    def spread(self, weights: Array) -> Array:
        """Kₖ v."""
        return _times(weights, self._gram.value)

    def by_hyperparameters(self, weights: Array) -> Array:
        """The kernel's gradient, given that the one with respect to Cₖ is ½ (Cₖ⁻¹ − Σ v vᵀ)."""
        xp = namespace(weights)
        rows = xp.reshape(weights * xp.sqrt(self._powers)[:, None, None], (-1, weights.shape[2]))
        root = self._vectors * xp.sqrt(self._powers @ self._inverses)
        return 0.5 * self._gram.by_hyperparameters(root @ root.T - rows.T @ rows)


class SeparateFactors:
    """A kernel and a Cholesky factor for each component. The methods are those of `SharedFactors`."""

    def __init__(self, kernels: Sequence[Kernel], x: Array, gains: Array) -> None:
        xp = namespace(x)
        self._grams = [kernel.linearise(x, x) for kernel in kernels]
        self._powers = (gains**2).tolist()
        self._roots = xp.stack([_root(g.value, p) for g, p in zip(self._grams, self._powers, strict=True)])
        self.log_determinant = -2 * float(xp.sum(xp.log(xp.linalg.diagonal(self._roots))))
        self.precisions: Array = xp.vecdot(self._roots, self._roots)

    @property
    def traces(self) -> Array:
        """Of Cₖ⁻¹ Kₖ."""
        xp = namespace(self._roots)
        traces: Array = xp.sum(xp.vecdot(self._inverses, self._matrices), axis=1)
        return traces

    @cached_property
    def _matrices(self) -> Any:
        return namespace(self._roots).stack([gram.value for gram in self._grams])

    @cached_property
    def _inverses(self) -> Any:
        return self._roots @ self._roots.mT

    def whiten(self, vectors: Array) -> Array:
        whitened: Array = vectors @ self._roots
        return whitened

    def weigh(self, whitened: Array) -> Array:
        weights: Array = whitened @ self._roots.mT
        return weights

    def spread(self, weights: Array) -> Array:
        values: Array = weights @ self._matrices
        return values

    def by_hyperparameters(self, weights: Array) -> Array:
        by_matrices = self._inverses - weights.mT @ weights
        pulled = [gram.by_hyperparameters(by_matrices[k, ...]) for k, gram in enumerate(self._grams)]
        return flat(0.5 * np.array(self._powers)[:, None] * pulled)


Factors: TypeAlias = SharedFactors | SeparateFactors


def _times(vectors: Array, matrix: Array) -> Array:
    """`vectors @ matrix` as one large product, which reads the matrix once."""
    xp = namespace(matrix)
    product: Array = xp.reshape(xp.reshape(vectors, (-1, matrix.shape[0])) @ matrix, vectors.shape)
    return product


def _root(matrix: Array, power: float) -> Array:
    return inverse_root(jittered_cholesky(lambda: power * matrix, 1.0, power * float(matrix[0, 0])))


@dataclass(frozen=True, eq=False)
class Solution:
    """Residuals (n, T) solved against their covariance.

    `whitened` is (T, 1 + M, n): the whitened residuals, then the M directions that irregular cells remove.
    `loss` is minus the log probability of the residuals.
    """

    projection: Projection
    factors: Factors
    whitened: Array
    variances: Array
    loss: float

    @classmethod
    def of(
        cls, kernels: Sequence[Kernel], loadings: Array, x: Array, residuals: Array, variances: Array
    ) -> Self:
        """Solve NumPy `residuals` (n, T) with noise `variances` (n, T), which are infinite where missing."""
        xp, base, shared = namespace(x), variances.min(axis=0), len(kernels) == 1
        projection = (rotated if shared else unmixed)(loadings, base)
        factors = (SharedFactors if shared else SeparateFactors)(kernels, x, projection.gains)
        rows, tasks = np.nonzero(irregular(variances))

        vectors = np.zeros((len(base), 1 + len(rows), x.shape[0]))
        vectors[:, 0] = (residuals @ projection.matrix).T
        vectors[:, 1 + np.arange(len(rows)), rows] = projection.matrix[tasks].T
        whitened = _on_components(factors.whiten, like(vectors, x), len(loadings))
        if len(rows):
            whitened, misfit = _corrected(whitened, variances[rows, tasks] - base[tasks])
        else:
            misfit = float(xp.sum(whitened * whitened))
        volume = factors.log_determinant + x.shape[0] * projection.noise_log_determinant
        loss = 0.5 * (misfit + volume) + int(np.isfinite(variances).sum()) * LOG_SQRT_2PI
        return cls(projection, factors, whitened, variances, loss)

    def weights(self) -> Array:
        """`whitened` times the factors, (T, 1 + M, n). The first is the precision times the residuals."""
        return _on_components(self.factors.weigh, self.whitened, len(self.projection.gains))

    def precisions(self) -> Array:
        """The diagonal (T, n) of the projected precision matrix, before irregular cells reduce it. NumPy."""
        precisions = np.ones(self.variances.T.shape)
        precisions[: len(self.projection.gains)] = to_numpy(self.factors.precisions)
        return precisions

    @property
    def gradients(self) -> tuple[Array, Array, Array, Array]:
        """The gradients of `loss` with respect to the loadings, residuals, kernels and variances. NumPy."""
        weights, precisions = self.weights(), self.precisions()
        xp, matrix, gains = namespace(weights), self.projection.matrix, self.projection.gains
        rank, (tasks, _, size) = len(gains), weights.shape
        rows = xp.reshape(weights, (tasks, -1))
        signals = xp.reshape(self.factors.spread(weights[:rank, ...]), (rank, -1))

        cells = xp.reshape(like(matrix, rows) @ rows, (tasks, -1, size))
        traces, cross, outer, squares, by_residuals = fetched(
            self.factors.traces,
            signals @ rows.T,
            rows @ rows.T,
            xp.sum(cells * cells, axis=1),
            cells[:, 0, :],
        )
        by_loadings, by_base = self.projection.pullback(
            gains[:, None] * (traces[:, None] * np.eye(rank, tasks) - cross),
            0.5 * (np.diag(precisions.sum(axis=1)) - outer),
        )
        by_variances = 0.5 * (matrix**2 @ precisions - squares).T
        by_variances[self.variances.argmin(axis=0), np.arange(tasks)] += by_base
        by_kernels = self.factors.by_hyperparameters(weights[:rank, ...])
        return by_loadings, by_residuals.T, by_kernels, by_variances

    def noise_shift(self) -> Array:
        """How much more noise variance (T,) the projection gives each task than its base level."""
        shift: Array = np.sum(self._unprojection() ** 2, axis=0) - self.variances.min(axis=0)
        return shift

    def _unprojection(self) -> Array:
        units = np.sqrt(self.variances.min(axis=0))
        inverse: Array = np.linalg.inv(units[:, None] * self.projection.matrix) * units
        return inverse

    def row_errors(self) -> tuple[Array, Array]:
        """The errors (n, T) of predicting each row from the others, and their variances. NumPy."""
        weights, precisions, matrix = to_numpy(self.weights()), self.precisions(), self.projection.matrix
        if weights.shape[1] == 1:
            inverse = self._unprojection()
            return (weights[:, 0] / precisions).T @ inverse, (1 / precisions).T @ inverse**2
        errors, variances = np.zeros((2, *self.variances.shape))
        for row, measured in enumerate(np.isfinite(self.variances)):
            units = np.sqrt(self.variances[row, measured])
            scaled = units[:, None] * matrix[measured]
            cells = scaled @ weights[:, :, row]
            precision = (scaled * precisions[:, row]) @ scaled.T - cells[:, 1:] @ cells[:, 1:].T
            covariance = np.linalg.inv(precision)
            errors[row, measured] = units * (covariance @ cells[:, 0])
            variances[row, measured] = units**2 * covariance.diagonal()
        return errors, variances


def _on_components(operation: Callable[[Array], Array], vectors: Array, rank: int) -> Array:
    """Apply a factor to the components. The other projections are white noise, whose factor is I."""
    joined: Array = namespace(vectors).concat([operation(vectors[:rank, ...]), vectors[rank:, ...]])
    return joined


def _corrected(whitened: Array, extra: Array) -> tuple[Array, float]:
    """Allow for `extra` (M,) variance in the irregular cells. Also gives what that adds to twice the loss.

    The cells' extra errors are unknowns in a least-squares problem, solved by QR because the normal
    equations would square a condition number that nearly noise-free data make large.
    """
    xp, (tasks, count, size) = namespace(whitened), whitened.shape
    columns = xp.reshape(xp.permute_dims(whitened, (0, 2, 1)), (tasks * size, count))
    measured = np.isfinite(extra)
    ridge = np.eye(count)[1:][measured] / np.sqrt(extra[measured, None])
    system = xp.concat([columns, like(ridge, columns)])
    directions, triangle = xp.linalg.qr(system[:, 1:])
    directions *= xp.sign(diagonal(triangle))  # so that a seed gives the same draws on every device
    rest = system[:, :1] - directions @ (directions.T @ system[:, :1])
    volume = 2 * float(xp.sum(xp.log(xp.abs(diagonal(triangle))))) + np.log(extra[measured]).sum()
    columns = xp.concat([rest, directions], axis=1)[: tasks * size, :]
    corrected = xp.permute_dims(xp.reshape(columns, (tasks, size, count)), (0, 2, 1))
    return corrected, float(xp.sum(rest * rest)) + volume


def irregular(variances: Array) -> Array:
    """Which of the cells with noise `variances` (n, T) are irregular. Refuses too many."""
    above: Array = variances > variances.min(axis=0)
    count, cells = int(above.sum()), above.size
    if count * cells > MAX_CORRECTION:
        raise InvalidInput(
            f"{count:,} of y's {cells:,} cells are missing, or noisier than the rest of their column. "
            f"At this size MultiTaskGP takes at most {MAX_CORRECTION // cells:,}. Drop the emptiest rows or "
            "columns, give one noise for each column, or fit a GP to each column."
        )
    return above
