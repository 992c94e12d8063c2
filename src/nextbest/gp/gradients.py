"""A `GP` that is told gradients, each as the rise over a tiny step. So any kernel and mean will do."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from nextbest.gp.approximate import ApproximatePosterior
from nextbest.gp.gram import lower_gram
from nextbest.gp.latent import Latent, jittered_cholesky
from nextbest.gp.objectives import marginal_likelihood
from nextbest.gp.parts import Scales, flat
from nextbest.numerics.arrays import Array, like, to_numpy
from nextbest.numerics.linalg import add_to_diagonal, cholesky, diagonal, inverse_root, solve_from_factor

# The step, as a share of an input's range. A longer one bends with the function, and a shorter one is lost
# in rounding, against which the diagonal gets `JITTER` of the prior variance.
STEP, JITTER = 1e-4, 2e-15


@dataclass(frozen=True, eq=False)
class Steps:
    """Points x with values y and `known` noise; then the `support`, which adds a step for each derivative.

    A step's end has the `values` that the derivative implies. It shares the error of its point,
    whose row is in `owners`. A derivative times its input's range is taken to be as noisy as a value.
    """

    x: Array
    y: Array
    known: Array
    support: Array
    values: Array
    owners: Array
    lengths: Array

    @classmethod
    def of(cls, x: Array, y: Array, known: Array, gradients: Array) -> Self:
        """From NumPy `gradients` (n, d), NaN where unknown."""
        points, heights, (rows, columns) = to_numpy(x), to_numpy(y), np.nonzero(~np.isnan(gradients))
        ends, each = points[rows], np.arange(len(rows))
        ends[each, columns] += STEP * Scales.of(x).span[columns]
        lengths = (ends - points[rows])[each, columns]
        values = np.concatenate([heights, heights[rows] + lengths * gradients[rows, columns]])
        owners = np.concatenate([np.arange(len(points)), rows])
        return cls(
            x, y, to_numpy(known), like(np.vstack([points, ends]), x), like(values, x), owners, lengths
        )

    def loss(self, model: Any) -> tuple[float, Array]:
        """Minus the log evidence at a `GP`'s values, and its gradient."""
        trend, (matrix, by_kernel) = (
            model.mean.linearise(self.support),
            lower_gram(model.kernel, self.support),
        )
        if (factor := cholesky(self._noisy(matrix, model))) is None:
            return math.inf, np.empty(0)
        loss, by_matrix, by_residuals = marginal_likelihood(factor, self.values - trend.value)
        rows, columns, shares = self._pairs
        applies = model.likelihood.shares(self.known)[1][self.owners[rows]]
        by_noise = 2 * model.likelihood.noise * to_numpy(by_matrix)[rows, columns] @ (applies * shares)
        add_to_diagonal(by_matrix, JITTER * diagonal(by_matrix))
        slopes = flat(trend.by_hyperparameters(-by_residuals), by_kernel(by_matrix), by_noise)
        return loss - float(np.log(self.lengths).sum()), slopes

    def conditioned(self, model: Any) -> ApproximatePosterior:
        """The posterior at a `GP`'s values, which must be plain numbers."""
        support, residuals = self.support, self.values - model.mean(self.support)
        size = float(to_numpy(model.kernel.diagonal(support)).max())
        factor = jittered_cholesky(
            lambda: self._noisy(lower_gram(model.kernel, support)[0], model), 0.0, size
        )
        weights, root = solve_from_factor(factor, residuals), inverse_root(factor)
        latent = Latent(model.mean, model.kernel, support, weights[:, None], root)
        evidence = float(np.log(self.lengths).sum()) - marginal_likelihood(factor, residuals)[0]
        noise = float(np.median(model.noise_variances(self.known)))
        return ApproximatePosterior(model, self.x, latent, evidence, self.y, None, noise)

    @cached_property
    def _pairs(self) -> tuple[Array, Array, Array]:
        """The rows and columns of the lower triangle that share an error, and the share of its variance."""
        rows, columns = np.nonzero(np.tril(self.owners[:, None] == self.owners))
        return rows, columns, 1 + STEP**2 * ((rows == columns) & (rows >= len(self.known)))

    def _noisy(self, matrix: Array, model: Any) -> Array:
        (rows, columns, shares), noise = self._pairs, np.zeros(matrix.shape)
        noise[rows, columns] = model.noise_variances(self.known)[self.owners[rows]] * shares
        add_to_diagonal(matrix, JITTER * diagonal(matrix))
        matrix += like(noise, matrix)
        return matrix
