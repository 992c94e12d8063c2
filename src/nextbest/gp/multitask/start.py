"""Where the search for a multi-task model's hyperparameters starts, and the coordinates that it moves in."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nextbest.gp.multitask.structure import nearest_rotation
from nextbest.gp.optimizers import Loss, Optimizer
from nextbest.gp.parts import flat
from nextbest.numerics.arrays import Array


class Earlier(NamedTuple):
    """An earlier fit's values: `loadings` (K, T), and `kernels` with a row for each kernel."""

    loadings: Array
    mean: Array
    kernels: Array
    noise: Array


def parsed(start: Any, tasks: int, mean: int, kernel: int, noise: int, *, shared: bool) -> Earlier | None:
    """Split `start`, whose rank follows from its length, given how many values each other part holds."""
    if start is None:
        return None
    values = flat(*start.values()) if isinstance(start, dict) else flat(start)
    rank, spare = divmod(len(values) - mean - noise - kernel * shared, tasks + kernel * (not shared))
    if spare or not 1 <= rank <= tasks or not np.isfinite(values).all():
        return None
    loadings, means, kernels, noises = np.split(
        values, [rank * tasks, rank * tasks + mean, len(values) - noise]
    )
    return Earlier(
        loadings.reshape(rank, tasks), means, kernels.reshape(1 if shared else rank, kernel), noises
    )


def carried(earlier: Array, axes: Array) -> tuple[Array, Array, Array]:
    """Whitened `earlier` loadings, moved into the span of today's `axes` (K, T), dropping or adding some.

    Returns the K loadings, the axes turned to lie nearest to them, and which earlier rows were kept.
    """
    coordinates = earlier @ axes.T
    kept = np.sort(np.argsort(-np.linalg.norm(coordinates, axis=1))[: len(axes)])
    fresh = np.linalg.svd(coordinates[kept]).Vh[len(kept) :]
    coordinates = np.concatenate([coordinates[kept], fresh])
    return coordinates @ axes, nearest_rotation(coordinates) @ axes, kept


@dataclass(frozen=True, eq=False)
class Preconditioned:
    """An optimiser that moves vectors over the tasks along the tasks' correlations.

    Nearly noise-free tasks punish any other move so hard that no step would be accepted. `positions`
    (r, T) index those vectors, which have no bounds, and `root` (T, T) is a root of the correlations.
    """

    optimizer: Optimizer
    positions: Array
    root: Array

    def __call__(self, loss: Loss, start: Array, low: Array, high: Array) -> Array:
        def raw(moved: Array) -> Array:
            return start + self._correlated(moved - start)

        def moved_loss(moved: Array) -> tuple[float, Array]:
            value, gradient = loss(raw(moved))
            return value, self._correlated(gradient)

        return raw(self.optimizer(moved_loss, start, low, high))

    def _correlated(self, vector: Array) -> Array:
        vector = vector.copy()
        vector[self.positions] = vector[self.positions] @ self.root
        return vector
