"""The loss from the covariance matrix of the measured cells: the quicker way when most are irregular."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from nextbest.gp.kernels.base import Kernel
from nextbest.gp.latent import jittered_cholesky
from nextbest.gp.multitask.inference import irregular
from nextbest.gp.objectives import marginal_likelihood
from nextbest.numerics.arrays import Array, like, taken, to_numpy
from nextbest.numerics.linalg import diagonal

# About where correcting for the irregular cells comes to cost more than factoring the measured ones.
IRREGULAR_SHARE = 1 / 3


def mostly_irregular(variances: Array) -> bool:
    """Whether a table with noise `variances` (n, T) is better solved cell by cell."""
    return bool(irregular(variances).mean() > IRREGULAR_SHARE)


@dataclass(frozen=True, eq=False)
class CellSolution:
    """The `loss` and `gradients` of a `Solution` whose components share a kernel."""

    loss: float
    gradients: tuple[Array, Array, Array, Array]

    @classmethod
    def of(
        cls, kernels: Sequence[Kernel], loadings: Array, x: Array, residuals: Array, variances: Array
    ) -> Self:
        """As `Solution.of`."""
        measured = np.isfinite(variances)
        rows, tasks = np.nonzero(measured)
        inputs, cells = taken(x, rows), like(loadings.T[tasks], x)
        gram, mixing = kernels[0].linearise(inputs, inputs), cells @ cells.T
        # In units of each cell's prior sd, so that jitter suits tasks of every size.
        units = (diagonal(gram.value) * diagonal(mixing) + like(variances[measured], x)) ** -0.5
        scaling = units[:, None] * units
        noise = like(variances[measured], x) * units**2
        factor = jittered_cholesky(lambda: gram.value * mixing * scaling, noise, 1.0)
        loss, by_matrix, by_cells = marginal_likelihood(factor, like(residuals[measured], x) * units)

        by_matrix *= scaling
        by_mixing = by_matrix * gram.value
        by_loadings = to_numpy((by_mixing + by_mixing.T) @ cells).T @ np.eye(loadings.shape[1])[tasks]
        by_residuals, by_variances = np.zeros((2, *variances.shape))
        by_residuals[measured] = to_numpy(by_cells * units)
        by_variances[measured] = to_numpy(diagonal(by_matrix))
        by_kernel = gram.by_hyperparameters(by_matrix * mixing)
        loss -= float(np.log(to_numpy(units)).sum())
        return cls(loss, (by_loadings, by_residuals, by_kernel, by_variances))
