"""Learning a multi-task model's hyperparameters: the loss over its cells, the warm start and the search."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from nextbest.gp.fitting import Loss, Optimizer, marginal_likelihood
from nextbest.gp.inputs import checked_start
from nextbest.gp.kernels.base import Kernel
from nextbest.gp.latent import jittered_cholesky
from nextbest.gp.layout import Layout
from nextbest.gp.multitask.inference import irregular
from nextbest.gp.multitask.structure import Structure, evenly
from nextbest.gp.parts import Scales, flat, unmarked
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


class Values(NamedTuple):
    """All hyperparameters in order: `loadings` (K, T), `kernels` with a row for each, and the rest flat."""

    loadings: Array
    mean: Array
    kernels: Array
    noise: Array

    def parsed(self, start: Any, *, shared: bool) -> Self | None:
        """`start` split like these, with the rank that its length implies. None if there is no such rank."""
        if isinstance(named := unmarked(start), dict) and np.ndim(named.get("loadings", ())) == 2:
            return self._from_named(named, shared=shared)
        values = checked_start(start)
        tasks, mean, kernel, noise = (part.shape[-1] for part in self)
        rank, spare = divmod(len(values) - mean - noise - kernel * shared, tasks + kernel * (not shared))
        if spare or not 1 <= rank <= tasks or not np.isfinite(values).all():
            return None
        loadings, means, kernels, noises = np.split(values, [rank * tasks, rank * tasks + mean, -noise])
        kernels = kernels.reshape(1 if shared else rank, kernel)
        return type(self)(loadings.reshape(rank, tasks), means, kernels, noises)

    def _from_named(self, start: dict[str, Any], *, shared: bool) -> Self | None:
        """It may hold the loadings of only some tasks, `evenly` spaced, and neither mean nor noise."""
        loadings, mean, kernels, noise = (
            checked_start({path: value for path, value in start.items() if path.startswith(part)})
            for part in ("loadings", "mean", "kernel", "likelihood")
        )
        (rank, width), size = np.shape(start["loadings"]), self.kernels.shape[1]
        mean, noise = (new if len(new) else own for new, own in ((mean, self.mean), (noise, self.noise)))
        fits = (len(mean), len(noise)) == (len(self.mean), len(self.noise)) and len(kernels) in (
            size,
            rank * size,
        )
        if not (
            fits
            and 0 < max(rank, width) <= self.loadings.shape[1]
            and np.isfinite(checked_start(start)).all()
        ):
            return None
        kernels = kernels.reshape(1 if len(kernels) == size else rank, size)[: 1 if shared else rank]
        return type(self)(loadings.reshape(rank, width), mean, kernels, noise)

    def carried(
        self, earlier: Self, structure: Structure, scales: Scales, *, constant: bool
    ) -> tuple[Structure, Self]:
        """Earlier values, brought into line with these values' components. The mean may be `constant`."""
        columns = evenly(self.loadings.shape[1], earlier.loadings.shape[1])
        structure, loadings, kept = structure.carry(earlier.loadings / np.take(scales.spread, columns))
        kernels = self.kernels.copy()
        kernels[: len(kept)] = earlier.kernels[kept if len(earlier.kernels) > 1 else 0]
        mean = earlier.mean
        if constant and len(mean) > 1:
            mean = scales.centre + scales.spread * structure.within((mean - scales.centre) / scales.spread)
        noise = earlier.noise if len(earlier.loadings) == len(loadings) else self.noise
        return structure, type(self)(loadings * scales.spread, mean, kernels, noise)


@dataclass(frozen=True, eq=False)
class Preconditioned:
    """An optimiser that moves vectors over the tasks along their principal `directions`, by `steps`.

    Nearly noise-free tasks punish any other move so hard that none would be accepted. `positions` (r, T)
    index those vectors, which have no bounds. They start at `origin`, even in a random restart.
    """

    optimizer: Optimizer
    positions: Array
    origin: Array
    steps: Array
    directions: Array

    @classmethod
    def of(
        cls, optimizer: Optimizer, structure: Structure, loadings: Array, means: Layout[Any], mean: Array
    ) -> Optimizer:
        """For a raw vector that begins with the raw `loadings`, and then the `mean` values task by task."""
        rank, tasks = loadings.shape
        each = len(means.low) // tasks if np.isinf([means.low, means.high]).all() else 0
        by_task = loadings.size + np.arange(tasks * each).reshape(tasks, each)
        positions = np.concatenate([np.arange(loadings.size).reshape(rank, tasks), by_task.T])
        steps = np.concatenate([structure.steps[:rank], np.tile(structure.sizes, (each, 1))])
        origin = flat(loadings, means.raw_of(mean))[positions]
        return cls(optimizer, positions, origin, steps, structure.directions)

    def __call__(self, loss: Loss, start: Array, low: Array, high: Array) -> Array:
        start = start.copy()
        start[self.positions] = self.origin

        def raw(moved: Array) -> Array:
            return start + self._scaled(moved - start)

        def moved_loss(moved: Array) -> tuple[float, Array]:
            value, gradient = loss(raw(moved))
            return value, self._scaled(gradient)

        return raw(self.optimizer(moved_loss, start, low, high))

    def _scaled(self, vector: Array) -> Array:
        vector = vector.copy()
        vector[self.positions] = (vector[self.positions] @ self.directions.T * self.steps) @ self.directions
        return vector
