"""The search for a multi-task model's hyperparameters: where it starts, and the coordinates it moves in."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nextbest.errors import InvalidInput
from nextbest.gp.gram import check_kernel
from nextbest.gp.inducing import learning_rows
from nextbest.gp.inputs import checked_start, numbers, require_finite
from nextbest.gp.layout import Layout
from nextbest.gp.multitask.cells import mostly_irregular
from nextbest.gp.multitask.copies import Copies, for_each_task, members
from nextbest.gp.multitask.structure import Structure
from nextbest.gp.multitask.table import Table
from nextbest.gp.optimizers import Loss, Optimizer
from nextbest.gp.parts import Fixed, Learnt, Scales, flat
from nextbest.numerics.arrays import Array

if TYPE_CHECKING:
    from nextbest.gp.multitask.model import MultiTaskGP

# A complete table with more rows has its hyperparameters learnt from a sample of this many.
LEARNING_POINTS = 400
# Components get kernels of their own while rank × n², the size of their matrices, is within these limits:
# one on the time of each step of learning, and one on the memory of the posterior, about 0.5 GB.
SEPARATE_LEARNING, SEPARATE_POSTERIOR = 1.3e6, 8e6
# The prior sd of a loading in `Structure.steps`, times rank²: many components would overfit if free.
LOADING_FREEDOM = 8.0


def fitted_to(model: "MultiTaskGP", table: Table, start: Any, refit: Optimizer) -> "MultiTaskGP":
    """`model` with its most probable values. `refit` optimises if `start` leaves little to learn."""
    scales, fixed = table.scales, isinstance(model.loadings, Fixed)
    if start is None and isinstance(model.kernel, Copies):  # a fitted model starts from its own values
        start = model.hyperparameters()
    sample = table if table.missing.any() else table.rows(learning_rows(table.x, LEARNING_POINTS))
    unfitted, structure, values, means = _laid_out(model, table, len(sample.y))
    rank, optimizer = len(values.loadings), model.optimizer
    if (earlier := _parsed(start, values, shared=not isinstance(unfitted.kernel, Copies))) is not None:
        constant = not isinstance(unfitted.mean, Copies)
        structure, values = _carried(earlier, values, structure, scales, constant=constant)
        optimizer = refit if rank <= len(earlier.loadings) else optimizer

    free = values.loadings[: 0 if fixed else rank] / scales.spread
    optimizer = _Preconditioned.of(optimizer, structure, free, means, values.mean)
    precisions = (model.priors and not fixed) * (rank**2 / LOADING_FREEDOM / structure.steps) ** 2

    def loss(model: "MultiTaskGP") -> tuple[float, Array]:
        value, gradient = model.loss(sample)
        stray = (model.loadings / scales.spread - structure.loadings) @ structure.directions.T
        if np.isfinite(value):
            gradient[: stray.size] += flat(precisions * stray @ structure.directions / scales.spread)
        return value - sample.unit_loss + 0.5 * float(np.sum(precisions * stray**2)), gradient

    fitted = unfitted.changed({"optimizer": optimizer}).optimised(loss, table.x, scales, flat(*values))
    return fitted.changed({"optimizer": model.optimizer})


def _laid_out(
    model: "MultiTaskGP", table: Table, sampled: int
) -> tuple["MultiTaskGP", Structure, "_Values", Layout[Any]]:
    """`model` with all the parts that the table calls for, its structure, first values and means' layout."""
    scales, (size, tasks) = table.scales, table.y.shape
    mean, kernel = for_each_task(model.mean, tasks), members(model.kernel)[0]
    means, kernels = Layout(mean, scales), Layout(kernel, model.scales_for(1, scales))
    first_kernel = kernels.bind(kernels.start)
    check_kernel(first_kernel, table.x)

    structure = Structure.of(table.standardised, _rank(model, tasks), first_kernel, table.x)
    rank, first_loadings = len(structure.loadings), structure.loadings * scales.spread
    if model.loadings is not None:
        first_loadings = _given(model.loadings)
        structure = structure.carry(first_loadings / scales.spread)[0]
    likelihood = model.likelihood
    if likelihood.noise is None and rank < tasks:
        likelihood = replace(likelihood, noise=structure.leftover * scales.spread)
    noises = Layout(likelihood, scales)
    first_likelihood = noises.bind(noises.start)
    _check_one_or_each("Gaussian.noise", first_likelihood.noise, tasks)
    _check_one_or_each("The mean's value", getattr(means.bind(means.start), "value", 0.0), tasks)

    costly = rank * sampled**2 > SEPARATE_LEARNING or rank * size**2 > SEPARATE_POSTERIOR
    costly |= mostly_irregular(table.variances(first_likelihood)[0])
    shared = costly or not len(kernels.start) if model.shared is None else model.shared
    own = np.tile(_first_values(kernels), (1 if shared else rank, 1))
    parts = {"mean": mean, "kernel": kernel if shared else Copies((kernel,) * rank), "likelihood": likelihood}
    if not isinstance(model.loadings, Fixed):
        parts["loadings"] = Learnt(first_loadings, positive=False, unit=np.atleast_2d(scales.spread))
    values = _Values(first_loadings, _first_values(means), own, _first_values(noises))
    return model.changed(parts), structure, values, means


class _Values(NamedTuple):
    """All hyperparameters in order: `loadings` (K, T), `kernels` with a row for each, and the rest flat."""

    loadings: Array
    mean: Array
    kernels: Array
    noise: Array


def _first_values(layout: Layout[Any]) -> Array:
    return layout.values_at(layout.start)


def _check_one_or_each(name: str, value: Any, tasks: int) -> None:
    if np.shape(value) not in ((), (tasks,)):
        raise InvalidInput(f"{name} must be one number or {tasks}, one for each task, not {value!r}.")


def _given(loadings: Any) -> Array:
    return numbers("loadings", loadings.value if isinstance(loadings, Fixed | Learnt) else loadings)


def _rank(model: "MultiTaskGP", tasks: int) -> int | None:
    """The rank that the user asked for, outright or through the loadings."""
    if model.loadings is None:
        return model.rank and min(model.rank, tasks)
    shape = _given(model.loadings).shape
    if len(shape) != 2 or not 1 <= shape[0] <= shape[1] == tasks:
        raise InvalidInput(f"loadings must have shape (rank, {tasks}), with rank ≤ {tasks}, not {shape}.")
    require_finite("loadings", _given(model.loadings))
    return int(shape[0])


def _parsed(start: Any, fresh: _Values, *, shared: bool) -> _Values | None:
    """`start` split like `fresh`, with the rank that its length implies. None if there is no such rank."""
    values = checked_start(start)
    tasks, mean, kernel, noise = (part.shape[-1] for part in fresh)
    rank, spare = divmod(len(values) - mean - noise - kernel * shared, tasks + kernel * (not shared))
    if spare or not 1 <= rank <= tasks or not np.isfinite(values).all():
        return None
    loadings, means, kernels, noises = np.split(values, [rank * tasks, rank * tasks + mean, -noise])
    kernels = kernels.reshape(1 if shared else rank, kernel)
    return _Values(loadings.reshape(rank, tasks), means, kernels, noises)


def _carried(
    earlier: _Values, fresh: _Values, structure: Structure, scales: Scales, *, constant: bool
) -> tuple[Structure, _Values]:
    """Earlier values, brought into line with the present components. `constant` is about the mean."""
    structure, loadings, kept = structure.carry(earlier.loadings / scales.spread)
    kernels = fresh.kernels.copy()
    kernels[: len(kept)] = earlier.kernels[kept if len(earlier.kernels) > 1 else 0]
    mean = earlier.mean
    if constant and len(mean) > 1:
        mean = scales.centre + scales.spread * structure.within((mean - scales.centre) / scales.spread)
    noise = earlier.noise if len(earlier.loadings) == len(loadings) else fresh.noise
    return structure, _Values(loadings * scales.spread, mean, kernels, noise)


@dataclass(frozen=True, eq=False)
class _Preconditioned:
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
