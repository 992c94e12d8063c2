"""Exact inference on a table of outputs, without the covariance matrix of all its cells.

Each task has a base level of noise. If every cell has it, a projection and one factor for each component
whiten the table. A cell with more noise, or a missing one with infinite noise, is *irregular*: by Woodbury's
identity, it removes all or part of one direction from the whitened table.

`Projection` is the change of basis among tasks that makes the components independent, each with white noise.
With loadings H: (K, T) and noise covariance N, it is a matrix W: (T, T) with Wᵀ N W = I and H W =
[diag(gains), 0]. The first K columns of y W each hold one component, and the rest only noise.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nextbest.gp.fitting import marginal_likelihood
from nextbest.gp.kernels.base import Kernel
from nextbest.gp.latent import jittered_cholesky
from nextbest.gp.parts import flat
from nextbest.numerics.arrays import Array, fetched, like, namespace, taken, to_numpy
from nextbest.numerics.linalg import diagonal, eigh, inverse_root
from nextbest.numerics.special import LOG_SQRT_2PI
from nextbest.support.errors import InvalidInput

# Irregular cells times all cells: several arrays of this size are held at once, about 1 GB in all.
MAX_CORRECTION = 16_000_000
# About where correcting for the irregular cells comes to cost more than factoring the measured ones.
IRREGULAR_SHARE = 1 / 3
# A component with less gain than this explains nothing but rounding error.
LEAST_GAIN = 1e-6

# Minus the log probability of a table, and its gradients by the loadings, residuals, kernels and variances.
TableLoss = tuple[float, Array, Array, Array, Array]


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


class Factors:
    """The covariances Cₖ = gainₖ² Kₖ + I of K components at n points, factored as Cₖ⁻¹ = Rₖ Rₖᵀ.

    Rₖ is a basis of the component's kernel with its columns scaled. A shared kernel K = Q S Qᵀ gives every
    Rₖ = Q (gainₖ² S + I)^−½. Any other has a Cholesky factor, which needs no scaling.
    Vectors come c at a time for each component, as arrays (K, c, n), on the device of the inputs.
    """

    def __init__(self, kernels: Sequence[Kernel], x: Array, gains: Array) -> None:
        xp = namespace(x)
        self._grams = [kernel.linearise(x, x) for kernel in kernels]
        self.gains = like(gains[:, None, None], x)
        if len(kernels) == 1:
            values, vectors = eigh(self._grams[0].value)
            self._bases, self._scales = vectors[None, ...], (self.gains**2 * values + 1) ** -0.5
            diagonals = self._scales
        else:
            pairs = zip(self._grams, gains.tolist(), strict=True)
            self._bases = xp.stack([_root(gram.value, gain**2) for gram, gain in pairs])
            diagonals = xp.linalg.diagonal(self._bases)
            self._scales = xp.ones_like(diagonals)[:, None, :]
        self.log_determinant = -2 * float(xp.sum(xp.log(diagonals)))

    def precisions(self) -> Array:
        """The diagonals (K, n) of Cₖ⁻¹."""
        return self._times(self._scales**2, (self._bases**2).mT)[:, 0, :]

    def whiten(self, vectors: Array) -> Array:
        """Rₖᵀ v. With a shared kernel, a single set of vectors (1, c, n) serves every component."""
        whitened: Array = self._times(vectors, self._bases) * self._scales
        return whitened

    def weigh(self, whitened: Array) -> Array:
        """Rₖ v."""
        return self._times(whitened * self._scales, self._bases.mT)

    def spread(self, weights: Array) -> Array:
        """Kₖ v."""
        xp, vectors = namespace(weights), self._by_kernel(weights)
        products = [vectors[k, ...] @ gram.value for k, gram in enumerate(self._grams)]
        values: Array = xp.reshape(xp.concat(products), weights.shape)
        return values

    def by_hyperparameters(self, weights: Array) -> Array:
        """The kernels' gradient, given that the one with respect to Cₖ is ½ (Cₖ⁻¹ − Σ v vᵀ)."""
        xp = namespace(weights)
        rows, scales = self._by_kernel(self.gains * weights), self._by_kernel(self.gains * self._scales)
        roots = self._bases * xp.sqrt(xp.vecdot(scales.mT, scales.mT))[:, None, :]
        by_matrices = roots @ roots.mT
        by_matrices -= rows.mT @ rows
        pulled = [gram.by_hyperparameters(by_matrices[k, ...]) for k, gram in enumerate(self._grams)]
        return 0.5 * flat(*pulled)

    def _by_kernel(self, vectors: Array) -> Array:
        """With one matrix for all components that share a kernel, so that a product reads that once."""
        joined: Array = namespace(vectors).reshape(vectors, (len(self._grams), -1, vectors.shape[2]))
        return joined

    def _times(self, vectors: Array, matrices: Array) -> Array:
        product: Array = namespace(vectors).reshape(self._by_kernel(vectors) @ matrices, vectors.shape)
        return product


def _root(matrix: Array, power: float) -> Array:
    return inverse_root(jittered_cholesky(lambda: power * matrix, 1.0, power * float(matrix[0, 0])))


class Solution:
    """NumPy `residuals` (n, T) solved against their covariance. Missing cells have infinite `variances`.

    `whitened` is (T, 1 + M, n): the whitened residuals, then the M directions that irregular cells remove.
    `loss` is minus the log probability of the residuals.
    """

    def __init__(
        self, kernels: Sequence[Kernel], loadings: Array, x: Array, residuals: Array, variances: Array
    ) -> None:
        self.variances, base = variances, variances.min(axis=0)
        self.projection = (rotated if len(kernels) == 1 else unmixed)(loadings, base)
        self.factors = Factors(kernels, x, self.projection.gains)
        rows, tasks = np.nonzero(irregular(variances))

        vectors = np.zeros((len(base), 1 + len(rows), x.shape[0]))
        vectors[:, 0] = (residuals @ self.projection.matrix).T
        vectors[:, 1 + np.arange(len(rows)), rows] = self.projection.matrix[tasks].T
        self.whitened = _on_components(self.factors.whiten, like(vectors, x), len(loadings))
        if len(rows):
            self.whitened, misfit = _corrected(self.whitened, variances[rows, tasks] - base[tasks])
        else:
            misfit = float(namespace(x).sum(self.whitened**2))
        volume = self.factors.log_determinant + x.shape[0] * self.projection.noise_log_determinant
        self.loss: float = 0.5 * (misfit + volume) + int(np.isfinite(variances).sum()) * LOG_SQRT_2PI

    def weights(self) -> Array:
        """`whitened` times the factors, (T, 1 + M, n). The first is the precision times the residuals."""
        return _on_components(self.factors.weigh, self.whitened, len(self.projection.gains))

    def precisions(self) -> Array:
        """The diagonal (T, n) of the projected precision matrix, before irregular cells reduce it. NumPy."""
        precisions = np.ones(self.variances.T.shape)
        precisions[: len(self.projection.gains)] = to_numpy(self.factors.precisions())
        return precisions

    def gradients(self) -> tuple[Array, Array, Array, Array]:
        """Those of `loss`, as in a `TableLoss`. NumPy."""
        weights, precisions = self.weights(), self.precisions()
        xp, matrix, gains = namespace(weights), self.projection.matrix, self.projection.gains
        rank, (tasks, _, size) = len(gains), weights.shape
        rows = xp.reshape(weights, (tasks, -1))
        signals = xp.reshape(self.factors.spread(weights[:rank, ...]), (rank, -1))

        cells = xp.reshape(like(matrix, rows) @ rows, (tasks, -1, size))
        cross, outer, squares, by_residuals = fetched(
            signals @ rows.T, rows @ rows.T, xp.sum(cells * cells, axis=1), cells[:, 0, :]
        )
        # ½ log |Cₖ| changes with its gain by gain · tr(Cₖ⁻¹ Kₖ), which is (n − tr Cₖ⁻¹) / gain.
        traces = precisions.sum(axis=1)
        by_gains = (size - traces[:rank]) / np.maximum(gains, LEAST_GAIN)
        by_loadings, by_base = self.projection.pullback(
            by_gains[:, None] * np.eye(rank, tasks) - gains[:, None] * cross, 0.5 * (np.diag(traces) - outer)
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


def table_loss(
    kernels: Sequence[Kernel], loadings: Array, x: Array, residuals: Array, variances: Array
) -> TableLoss:
    """That of a `Solution`; or the same from the covariance of the measured cells, where that is quicker."""
    if len(kernels) > 1 or not mostly_irregular(variances):
        solution = Solution(kernels, loadings, x, residuals, variances)
        return solution.loss, *solution.gradients()

    measured = np.isfinite(variances)
    rows, tasks = np.nonzero(measured)
    inputs, cells = taken(x, rows), like(loadings.T[tasks], x)
    gram, mixing = kernels[0].linearise(inputs, inputs), cells @ cells.T
    # In units of each cell's prior sd, so that jitter suits tasks of every size.
    noise = like(variances[measured], x)
    units = (diagonal(gram.value) * diagonal(mixing) + noise) ** -0.5
    scaling = units[:, None] * units
    factor = jittered_cholesky(lambda: gram.value * mixing * scaling, noise * units**2, 1.0)
    loss, by_matrix, by_cells = marginal_likelihood(factor, like(residuals[measured], x) * units)

    by_matrix *= scaling
    by_mixing = by_matrix * gram.value
    by_loadings = to_numpy((by_mixing + by_mixing.T) @ cells).T @ np.eye(loadings.shape[1])[tasks]
    by_residuals, by_variances = np.zeros((2, *variances.shape))
    by_residuals[measured] = to_numpy(by_cells * units)
    by_variances[measured] = to_numpy(diagonal(by_matrix))
    by_kernel = gram.by_hyperparameters(by_matrix * mixing)
    loss -= float(np.log(to_numpy(units)).sum())
    return loss, by_loadings, by_residuals, by_kernel, by_variances


def mostly_irregular(variances: Array) -> bool:
    """Whether a table with noise `variances` (n, T) is better solved cell by cell."""
    return bool(irregular(variances).mean() > IRREGULAR_SHARE)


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
