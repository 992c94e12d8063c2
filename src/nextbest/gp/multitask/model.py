"""The multi-task Gaussian process, and how it is fitted."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from nextbest.gp.exact import GP
from nextbest.gp.fitting import LBFGS, Loss, Optimizer, Process, check_outputs, require_gaussian
from nextbest.gp.inputs import check_one_or_each, checked_start, numbers, require_finite
from nextbest.gp.kernels.base import Kernel
from nextbest.gp.layout import Layout
from nextbest.gp.likelihoods import Gaussian
from nextbest.gp.means import ZeroMean
from nextbest.gp.multitask.copies import Copies, for_each_task, members, task_means
from nextbest.gp.multitask.inference import Solution, mostly_irregular, table_loss
from nextbest.gp.multitask.posterior import MultiTaskPosterior
from nextbest.gp.multitask.structure import MOST_IMPUTED, Structure, evenly
from nextbest.gp.multitask.table import TaskTable
from nextbest.gp.parts import Fixed, Hyperparameter, Learnt, Scales, flat, summed_like, unmarked
from nextbest.gp.sparse import learning_rows
from nextbest.numerics.arrays import Array, taken, to_numpy
from nextbest.numerics.threads import threads_for
from nextbest.support.errors import InvalidInput, ModelError
from nextbest.support.scalars import checked_count

# The default optimiser, and what replaces it in a refit that has only a few more points, or fewer components.
FIT, REFIT, SHRINK = LBFGS(evaluations=120), LBFGS(evaluations=15), LBFGS(evaluations=40)
# A table with more rows has its hyperparameters learnt from a sample of this many. Its first fit begins on
# a smaller sample still, and takes the expensive steps only for as long as they gain much.
LEARNING_POINTS, FIRST_POINTS = 400, 120
BEGIN, FINISH = LBFGS(evaluations=80), LBFGS(evaluations=60, tolerance=2e-5)
# Components get kernels of their own while rank × n², the size of their matrices, is within these limits:
# one on the time of each step of learning, and one on the memory of the posterior, about 0.5 GB.
SEPARATE_LEARNING, SEPARATE_POSTERIOR = 1.3e6, 8e6
# The prior sd of a loading in `Structure.steps`, times rank²: many components would overfit if free.
LOADING_FREEDOM = 8.0
# Sharing is tested on left-out rows, for this many tasks. That misses how tasks fill each other's gaps, so it
# is tested only if at most this share of the cells is missing.
TESTED_TASKS, FEW_MISSING = 12, 0.1
# A correlation of left-out errors that unrelated tasks rarely reach.
RELATED = 0.75
# Error in the loadings adds at most this many times the variance that the components have.
MOST_WIDENING = 4.0


@dataclass(frozen=True)
class MultiTaskGP(Process):
    """T outputs, each a mean plus a learnt mixture of `rank` independent components, plus its own noise.

    The rank is chosen from the data unless you give it, or give `loadings` (rank, T). With `shared=True`
    the components share one kernel: that is intrinsic coregionalisation. With `shared=False` each learns
    its own copy of the kernel, which predicts better, and is the default while that is cheap. Left to
    itself, it gives each task a component of its own if they seem unrelated.
    """

    rank: int | None = None
    likelihood: Gaussian = field(default_factory=Gaussian, kw_only=True)
    shared: bool | None = field(default=None, kw_only=True)
    loadings: Hyperparameter = field(default=None, kw_only=True)
    optimizer: Optimizer = field(default=FIT, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_gaussian(self.likelihood)
        if self.rank is not None:
            checked_count("rank", self.rank)

    def fit(self, x: Any, y: Any, noise: Any = None, *, start: Any = None) -> MultiTaskPosterior:
        """Learn from x: (n, d) and y: (n, T), NaN where missing, and condition on the data.

        `noise` holds known standard deviations, (n, T), (T,) or one for all, NaN where unknown. `start` is
        an earlier fit's `hyperparameters`, of any rank.
        """
        table = TaskTable.of(self.placed(x), y, noise, centred=not isinstance(self.mean, ZeroMean))
        table = table.within_reach()
        size, tasks = table.y.shape
        # It may give each task a component of its own, if the user has left that open and it can be tested.
        is_open = self.rank is None and self.loadings is None and not self.shared and tasks > 1
        may_part = is_open and tasks * size**2 <= SEPARATE_LEARNING and table.missing.mean() <= FEW_MISSING
        apart = self.changed({"loadings": Fixed(np.diag(table.scales.spread)), "shared": False})

        def fitted(model: MultiTaskGP) -> MultiTaskPosterior:
            noise_was_learnt = not isinstance(self.likelihood.noise, Fixed)
            return model._learnt(table, start).conditioned(table, noise_was_learnt)

        with threads_for(size):
            if may_part and _is_apart(start, tasks):
                return fitted(apart)
            posterior = fitted(self)
            if may_part and start is None and not _are_related(posterior, members(self.kernel)[0]):
                return fitted(apart)
            return posterior if isinstance(self.loadings, Fixed) else _widened(posterior)

    def conditioned(
        self, table: TaskTable, noise_was_learnt: bool, widening: float = 1.0
    ) -> MultiTaskPosterior:
        """The posterior at this model's values, which must be plain numbers."""
        residuals = table.residuals(task_means(self.mean, table.x)[0])
        variances, _ = table.variances(self.likelihood)
        solution = Solution(members(self.kernel), self.loadings, table.x, residuals, variances)
        return MultiTaskPosterior(self, table, solution, noise_was_learnt, widening)

    def loss(self, table: TaskTable) -> tuple[float, Array]:
        """Minus the log probability of the table at this model's values, and its flat gradient."""
        trend, by_mean = task_means(self.mean, table.x)
        kernels, noise = members(self.kernel), self.likelihood.noise
        variances, applies = table.variances(self.likelihood)
        try:
            loss, *gradients = table_loss(kernels, self.loadings, table.x, table.residuals(trend), variances)
        except (ModelError, np.linalg.LinAlgError):
            return math.inf, np.empty(0)
        by_loadings, by_residuals, by_kernels, by_variances = gradients
        by_noise = 2 * noise * summed_like(noise, (by_variances * applies).sum(axis=0))
        return loss, flat(by_loadings, by_mean(-by_residuals), by_kernels, by_noise)

    def defaults(self, scales: Scales) -> Mapping[str, Learnt | Fixed]:
        return {"loadings": Learnt(positive=False)}

    def scales_for(self, child: int, scales: Scales) -> Scales:
        # The loadings carry the outputs' units, so kernels see none.
        return replace(scales, centre=0.0, spread=1.0) if child == 1 else scales

    def check(self, x: Array) -> None:
        mean = members(self.mean)[0] if isinstance(self.mean, Copies) else ZeroMean(0.0)
        check_outputs(mean, members(self.kernel)[0], x)

    def _learnt(self, table: TaskTable, start: Any) -> "MultiTaskGP":
        """This model with its most probable values."""
        if start is None and isinstance(self.kernel, Copies):  # a fitted model starts from its own values
            start = self.hyperparameters()
        sample = _sample(table, LEARNING_POINTS)
        learner = Learner(self, table, len(sample.y))
        earlier = learner.parsed(start)
        rank, earlier_rank = len(learner.first.loadings), len(earlier.loadings) if earlier else 0
        if isinstance(start, Fixed) and rank == earlier_rank:
            return learner.fit(sample, None, earlier)
        if self.optimizer == FIT and rank <= earlier_rank:
            return learner.fit(sample, REFIT if rank == earlier_rank else SHRINK, earlier)
        if self.optimizer == FIT and sample is not table:
            rough = learner.fit(_sample(sample, FIRST_POINTS), BEGIN, earlier)
            return learner.fit(sample, FINISH, learner.parsed(rough.hyperparameters()))
        return learner.fit(sample, self.optimizer, earlier)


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

    def __init__(self, model: MultiTaskGP, table: TaskTable, sampled: int) -> None:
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

    def fit(self, rows: TaskTable, optimizer: Optimizer | None, earlier: Values | None) -> MultiTaskGP:
        """The model that `optimizer` finds for `rows` from any `earlier` values. None keeps those."""
        structure, values = self._carried(earlier) if earlier else (self._structure, self.first)
        scales, rank, fixed = rows.scales, len(values.loadings), isinstance(self.model.loadings, Fixed)
        # The loadings have a normal prior about the principal components.
        precisions = (self.model.priors and not fixed) * (rank**2 / LOADING_FREEDOM / structure.steps) ** 2

        def loss(model: MultiTaskGP) -> tuple[float, Array]:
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


def _sample(table: TaskTable, count: int) -> TaskTable:
    """`count` rows to learn from; or all, if some task needs every cell that it has."""
    few_gaps = table.missing.mean(axis=0).max() <= MOST_IMPUTED
    return table.rows(learning_rows(table.x, count)) if few_gaps and len(table.y) > count else table


def _is_apart(start: Any, tasks: int) -> bool:
    """Whether an earlier fit gave each task a component of its own."""
    start = unmarked(start)
    loadings = start.get("loadings", ()) if isinstance(start, dict) else checked_start(start)[: tasks**2]
    kept = evenly(tasks, np.size(loadings) // tasks)
    return bool(len(kept)) and np.array_equal(np.ravel(loadings) != 0, np.eye(tasks)[:, kept].ravel())


def _are_related(posterior: MultiTaskPosterior, kernel: Kernel) -> bool:
    """Whether sharing predicts left-out rows clearly better than a `GP` for each task, on some of the tasks.

    So are tasks whose own GPs err together: apart, a sum or a difference of them would get a wrong range.
    """
    table, size = posterior.table, len(posterior.y)
    outputs, known = table.standardised, table.known / table.scales.spread
    tested = evenly(outputs.shape[1], min(outputs.shape[1], TESTED_TASKS))
    # The two that are most alike go first, since they usually settle it.
    columns = np.nan_to_num(outputs[:, tested])
    tested = tested[np.argsort(-np.abs(columns.T @ columns * (1 - np.eye(len(tested)))).max(axis=0))]
    alone = np.zeros((size, len(tested)))
    for column, task in enumerate(tested):
        rows = np.flatnonzero(~table.missing[:, task])
        own = GP(kernel=kernel).fit(taken(table.x, rows), outputs[rows, task], known[rows, task])
        alone[rows, column] = to_numpy(own.leave_one_out().mean) - outputs[rows, task]
        units = alone / (np.linalg.norm(alone, axis=0) + 1e-300)
        if (np.abs(units[:, column] @ units[:, :column]) > RELATED).any():
            return True
    errors = (posterior.solution.row_errors()[0] / table.scales.spread)[:, tested]
    # The loadings have seen the left-out rows, and each component has spent a degree of freedom on them.
    together = np.sum(errors**2, where=~table.missing[:, tested])
    return bool(together <= (1 - posterior.channels / size) * np.sum(alone**2))


def _widened(posterior: MultiTaskPosterior) -> MultiTaskPosterior:
    """With the variance that a regression of each task on the components would add at a left-out row.

    It is then scaled up for the degrees of freedom that a component's kernel has spent, and for drawn cells.
    """
    (size, tasks), rank, spread = posterior.y.shape, posterior.channels, posterior.table.scales.spread
    if rank == tasks:
        return posterior
    noise = np.sum(posterior.noise_variance / spread**2)
    total = np.nanmean(to_numpy(posterior.leave_one_out().variance), axis=0) @ spread**-2
    added = noise * (rank + 1) / max(size - rank - 2, 1)
    spent = flat([], *members(posterior.model.kernel)[0].hyperparameters().values()).size
    widening = (1 + added / max(total - noise, added / MOST_WIDENING)) * (1 + spent / size)
    return replace(posterior, widening=widening / (1 - posterior.table.drawn))
