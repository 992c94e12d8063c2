"""Learning a multi-task model's hyperparameters: where they start, their prior and the search."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nextbest.gp.fitting import Loss, Optimizer, check_outputs
from nextbest.gp.inputs import check_one_or_each, checked_start, numbers, require_finite
from nextbest.gp.layout import Layout
from nextbest.gp.means import ZeroMean
from nextbest.gp.multitask.copies import Copies, for_each_task, members
from nextbest.gp.multitask.inference import mostly_irregular
from nextbest.gp.multitask.structure import Structure, evenly
from nextbest.gp.multitask.table import TaskTable
from nextbest.gp.parts import Fixed, Learnt, flat, unmarked
from nextbest.numerics.arrays import Array
from nextbest.support.errors import InvalidInput

if TYPE_CHECKING:
    from nextbest.gp.multitask.model import MultiTaskGP

# Components get kernels of their own while rank × n², the size of their matrices, is within these limits:
# one on the time of each step of learning, and one on the memory of the posterior, about 0.5 GB.
SEPARATE_LEARNING, SEPARATE_POSTERIOR = 1.3e6, 8e6
# The prior sd of a loading in `Structure.steps`, times rank²: many components would overfit if free.
LOADING_FREEDOM = 8.0


class Values(NamedTuple):
    """All hyperparameters in order: `loadings` (K, T), `kernels` with a row for each, and the rest flat."""

    loadings: Array
    mean: Array
    kernels: Array
    noise: Array


class Learner:
    """Fits `model` to a `table`, of which it learns from so many `sampled` rows.

    It gives the model the parts that the table needs, and finds the `first` values to start from.
    """

    def __init__(self, model: "MultiTaskGP", table: TaskTable, sampled: int) -> None:
        scales, (size, tasks) = table.scales, table.y.shape
        mean, kernel = for_each_task(model.mean, tasks), members(model.kernel)[0]
        means, kernels = Layout(mean, scales), Layout(kernel, model.scales_for(1, scales))
        first_kernel = kernels.bind(kernels.start)
        check_outputs(ZeroMean(0.0), first_kernel, table.x)

        given = None if model.loadings is None else _checked_loadings(model.loadings, tasks)
        wanted = (model.rank and min(model.rank, tasks)) if given is None else len(given)
        structure = Structure.of(table.standardised, wanted, first_kernel, table.x)
        rank, loadings = len(structure.loadings), structure.loadings * scales.spread
        if given is not None:
            structure, loadings = structure.carry(given / scales.spread)[0], given

        likelihood = model.likelihood
        if likelihood.noise is None and rank < tasks:
            likelihood = replace(likelihood, noise=structure.leftover * scales.spread)
        noises = Layout(likelihood, scales)
        first_likelihood = noises.bind(noises.start)
        check_one_or_each("Gaussian.noise", first_likelihood.noise, tasks, "task")
        check_one_or_each("The mean's value", getattr(means.bind(means.start), "value", 0.0), tasks, "task")

        costly = rank * sampled**2 > SEPARATE_LEARNING or rank * size**2 > SEPARATE_POSTERIOR
        costly |= mostly_irregular(table.variances(first_likelihood)[0])
        shared = (costly or not len(kernels.start)) if model.shared is None else model.shared
        copies = kernel if shared else Copies((kernel,) * rank)
        parts = {"mean": mean, "kernel": copies, "likelihood": likelihood}
        if not isinstance(model.loadings, Fixed):
            parts["loadings"] = Learnt(loadings, positive=False, unit=np.atleast_2d(scales.spread))
        self.model = model.changed(parts)
        own = np.tile(kernels.first_values, (1 if shared else rank, 1))
        self.first = Values(loadings, means.first_values, own, noises.first_values)
        self._table, self._structure, self._means, self._shared = table, structure, means, shared

    def parsed(self, start: Any) -> Values | None:
        """An earlier fit's hyperparameters, of any rank; or None if they do not suit this model.

        Named ones may hold the loadings of only some tasks, `evenly` spaced, and neither mean nor noise.
        The rank of flat ones follows from their number.
        """
        values, named, shared = checked_start(start), unmarked(start), self._shared
        tasks, means, each, noises = (part.shape[-1] for part in self.first)
        if isinstance(named, dict) and np.ndim(named.get("loadings", ())) == 2:
            loadings, mean, kernels, noise = (
                checked_start({path: value for path, value in named.items() if path.startswith(part)})
                for part in ("loadings", "mean", "kernel", "likelihood")
            )
            rank, width = np.shape(named["loadings"])
            mean, noise = mean if len(mean) else self.first.mean, noise if len(noise) else self.first.noise
            fits = (len(mean), len(noise)) == (means, noises) and len(kernels) in (each, rank * each)
        else:
            rank, spare = divmod(len(values) - means - noises - each * shared, tasks + each * (not shared))
            loadings, mean, kernels, noise = np.split(values, [rank * tasks, rank * tasks + means, -noises])
            width, fits = tasks, not spare
        if not (fits and 1 <= rank <= tasks and width <= tasks and np.isfinite(values).all()):
            return None
        kernels = kernels.reshape(1 if len(kernels) == each else rank, each)[: 1 if shared else rank]
        return Values(loadings.reshape(rank, width), mean, kernels, noise)

    def fit(self, rows: TaskTable, optimizer: Optimizer | None, earlier: Values | None) -> "MultiTaskGP":
        """The model that `optimizer` finds for `rows` from any `earlier` values. None keeps those."""
        structure, values = self._carried(earlier) if earlier else (self._structure, self.first)
        scales, rank, fixed = rows.scales, len(values.loadings), isinstance(self.model.loadings, Fixed)
        # The loadings have a normal prior about the principal components.
        precisions = (self.model.priors and not fixed) * (rank**2 / LOADING_FREEDOM / structure.steps) ** 2

        def loss(model: "MultiTaskGP") -> tuple[float, Array]:
            value, gradient = model.loss(rows)
            stray = (model.loadings / scales.spread - structure.loadings) @ structure.directions.T
            if np.isfinite(value):
                gradient[: stray.size] += flat(precisions * stray @ structure.directions / scales.spread)
            return value - rows.unit_loss + 0.5 * float(np.sum(precisions * stray**2)), gradient

        if optimizer is None:
            return self.model.optimised(loss, self._table.x, scales, Fixed(flat(*values)))
        free = values.loadings[: 0 if fixed else rank] / scales.spread
        optimizer = self._preconditioned(optimizer, structure, free, values.mean)
        moving = self.model.changed({"optimizer": optimizer})
        fitted = moving.optimised(loss, self._table.x, scales, flat(*values))
        return fitted.changed({"optimizer": self.model.optimizer})

    def _carried(self, earlier: Values) -> tuple[Structure, Values]:
        """`earlier` values brought into line with this table's components, and those turned to match."""
        first, scales = self.first, self._table.scales
        columns = evenly(first.loadings.shape[1], earlier.loadings.shape[1])
        structure, loadings, kept = self._structure.carry(earlier.loadings / np.take(scales.spread, columns))
        kernels = first.kernels.copy()
        kernels[: len(kept)] = earlier.kernels[kept if len(earlier.kernels) > 1 else 0]
        mean = earlier.mean
        if len(mean) > 1 and not isinstance(self.model.mean, Copies):
            mean = scales.centre + scales.spread * structure.within((mean - scales.centre) / scales.spread)
        noise = earlier.noise if len(earlier.loadings) == len(loadings) else first.noise
        return structure, Values(loadings * scales.spread, mean, kernels, noise)

    def _preconditioned(
        self, optimizer: Optimizer, structure: Structure, loadings: Array, mean: Array
    ) -> Optimizer:
        """`optimizer`, but it moves vectors over the tasks along their principal directions, by `steps`.

        Nearly noise-free tasks punish any other move so hard that none would be accepted. The vectors are the
        raw `loadings`, and the `mean` if it has no bounds. They start there even in a random restart.
        """
        (rank, tasks), means, directions = loadings.shape, self._means, structure.directions
        # The raw vector begins with the loadings, and goes on with the mean's values task by task.
        each = len(means.low) // tasks if np.isinf([means.low, means.high]).all() else 0
        by_task = loadings.size + np.arange(tasks * each).reshape(tasks, each)
        positions = np.concatenate([np.arange(loadings.size).reshape(rank, tasks), by_task.T])
        steps = np.concatenate([structure.steps[:rank], np.tile(structure.sizes, (each, 1))])

        def scaled(vector: Array) -> Array:
            vector = vector.copy()
            vector[positions] = (vector[positions] @ directions.T * steps) @ directions
            return vector

        def optimise(loss: Loss, start: Array, low: Array, high: Array) -> Array:
            start = start.copy()
            start[positions] = flat(loadings, means.raw_of(mean))[positions]

            def moved_loss(moved: Array) -> tuple[float, Array]:
                value, gradient = loss(start + scaled(moved - start))
                return value, scaled(gradient)

            return start + scaled(optimizer(moved_loss, start, low, high) - start)

        return optimise


def _checked_loadings(given: Any, tasks: int) -> Array:
    loadings = numbers("loadings", unmarked(given))
    shape = loadings.shape
    if len(shape) != 2 or not 1 <= shape[0] <= shape[1] == tasks:
        raise InvalidInput(f"loadings must have shape (rank, {tasks}), with rank ≤ {tasks}, not {shape}.")
    require_finite("loadings", loadings)
    return loadings
