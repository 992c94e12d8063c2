"""Exact inference on a table of outputs, without the covariance matrix of all its cells.

Each task has a base level of noise. If every cell has it, a projection and one factor for each component
whiten the table. A cell with more noise, or a missing one with infinite noise, is *irregular*: by
Woodbury's identity, it removes all or part of one direction from the whitened table.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from nextbest.gp.kernels.base import Kernel
from nextbest.gp.multitask.factors import Factors, SeparateFactors, SharedFactors
from nextbest.gp.multitask.projection import Projection, rotated, unmixed
from nextbest.numerics.arrays import Array, fetched, like, namespace, to_numpy
from nextbest.numerics.linalg import diagonal
from nextbest.numerics.special import LOG_SQRT_2PI
from nextbest.support.errors import InvalidInput

# Irregular cells times all cells: several arrays of this size are held at once, about 1 GB in all.
MAX_CORRECTION = 16_000_000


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
