"""The multi-task Gaussian process, how it is fitted, and its posterior."""

import math
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from nextbest.gp.exact import GP
from nextbest.gp.fitting import LBFGS, Optimizer, Process, check_outputs, require_gaussian
from nextbest.gp.inputs import check_one_or_each, checked_inputs, checked_start, numbers, require_finite
from nextbest.gp.kernels.base import Kernel
from nextbest.gp.layout import Layout
from nextbest.gp.likelihoods import Gaussian
from nextbest.gp.means import ZeroMean
from nextbest.gp.multitask.components import Components
from nextbest.gp.multitask.copies import Copies, for_each_task, members, task_means
from nextbest.gp.multitask.inference import Solution
from nextbest.gp.multitask.learning import CellSolution, Preconditioned, Values, mostly_irregular
from nextbest.gp.multitask.structure import MAX_RANK, MOST_IMPUTED, Structure, evenly
from nextbest.gp.multitask.table import TaskTable
from nextbest.gp.parts import Fixed, Hyperparameter, Learnt, Scales, flat, summed_like, unmarked
from nextbest.gp.posterior import Prediction, describe
from nextbest.gp.sparse import learning_rows
from nextbest.numerics.arrays import Array, Seed, in_chunks, like, returned, taken, to_numpy
from nextbest.numerics.counts import checked_count
from nextbest.numerics.threads import threads_for
from nextbest.support.errors import InvalidInput, ModelError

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
# A stored warm start keeps this many loadings, where there are over twice as many.
SKETCHED = 400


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

    def fit(self, x: Any, y: Any, noise: Any = None, *, start: Any = None) -> "MultiTaskPosterior":
        """Learn from x: (n, d) and y: (n, T), NaN where missing, and condition on the data.

        `noise` holds known standard deviations, (n, T), (T,) or one for all, NaN where unknown. `start` is
        an earlier fit's `hyperparameters`, of any rank.
        """
        table = TaskTable.of(self.placed(x), y, noise, centred=not isinstance(self.mean, ZeroMean))
        size, tasks = (table := table.within_reach()).y.shape

        def fitted(model: MultiTaskGP) -> MultiTaskPosterior:
            return model._learnt(table, start).conditioned(
                table, not isinstance(self.likelihood.noise, Fixed)
            )

        apart = self.changed({"loadings": Fixed(np.diag(table.scales.spread)), "shared": False})
        free = self.rank is None and self.loadings is None and not self.shared and tasks > 1
        free = free and tasks * size**2 <= SEPARATE_LEARNING and table.missing.mean() <= FEW_MISSING
        with threads_for(size):
            if free and _is_apart(start, tasks):
                return fitted(apart)
            posterior = fitted(self)
            if free and start is None and not _are_related(posterior, members(self.kernel)[0]):
                return fitted(apart)
            return posterior if isinstance(self.loadings, Fixed) else _widened(posterior)

    def conditioned(
        self, table: TaskTable, noise_was_learnt: bool, widening: float = 1.0
    ) -> "MultiTaskPosterior":
        """The posterior at this model's values, which must be plain numbers."""
        residuals = table.residuals(task_means(self.mean, table.x)[0])
        variances, _ = table.variances(self.likelihood)
        solution = Solution.of(members(self.kernel), self.loadings, table.x, residuals, variances)
        return MultiTaskPosterior(self, table, solution, noise_was_learnt, widening)

    def loss(self, table: TaskTable) -> tuple[float, Array]:
        """Minus the log probability of the table at this model's values, and its flat gradient."""
        trend, by_mean = task_means(self.mean, table.x)
        kernels, noise = members(self.kernel), self.likelihood.noise
        variances, applies = table.variances(self.likelihood)
        solver = CellSolution if len(kernels) == 1 and mostly_irregular(variances) else Solution
        try:
            solution = solver.of(kernels, self.loadings, table.x, table.residuals(trend), variances)
        except (ModelError, np.linalg.LinAlgError):
            return math.inf, np.empty(0)
        by_loadings, by_residuals, by_kernels, by_variances = solution.gradients
        by_noise = 2 * noise * summed_like(noise, (by_variances * applies).sum(axis=0))
        return solution.loss, flat(by_loadings, by_mean(-by_residuals), by_kernels, by_noise)

    def defaults(self, scales: Scales) -> Mapping[str, Learnt | Fixed]:
        return {"loadings": Learnt(positive=False)}

    def scales_for(self, child: int, scales: Scales) -> Scales:
        # The loadings carry the outputs' units, so kernels see none.
        return replace(scales, centre=0.0, spread=1.0) if child == 1 else scales

    def check(self, x: Array) -> None:
        mean = members(self.mean)[0] if isinstance(self.mean, Copies) else ZeroMean(0.0)
        check_outputs(mean, members(self.kernel)[0], x)

    def _learnt(self, table: TaskTable, start: Any) -> Self:
        """This model with its most probable values."""
        scales, fixed = table.scales, isinstance(self.loadings, Fixed)
        if start is None and isinstance(self.kernel, Copies):  # a fitted model starts from its own values
            start = self.hyperparameters()
        sample = _sample(table, LEARNING_POINTS)
        unfitted, structure, values, means = self._laid_out(table, len(sample.y))
        rank, stages = len(values.loadings), [(sample, self.optimizer)]
        if self.optimizer == FIT and sample is not table:
            stages = [(_sample(sample, FIRST_POINTS), BEGIN), (sample, FINISH)]
        shared, constant = (not isinstance(part, Copies) for part in (unfitted.kernel, unfitted.mean))
        if (earlier := values.parsed(start, shared=shared)) is not None:
            structure, values = values.carried(earlier, structure, scales, constant=constant)
            if self.optimizer == FIT and rank <= len(earlier.loadings):
                stages = [(sample, REFIT if rank == len(earlier.loadings) else SHRINK)]
        kept = isinstance(start, Fixed) and earlier is not None and rank == len(earlier.loadings)
        precisions = (self.priors and not fixed) * (rank**2 / LOADING_FREEDOM / structure.steps) ** 2

        def loss(rows: TaskTable, model: Self) -> tuple[float, Array]:
            value, gradient = model.loss(rows)
            stray = (model.loadings / scales.spread - structure.loadings) @ structure.directions.T
            if np.isfinite(value):
                gradient[: stray.size] += flat(precisions * stray @ structure.directions / scales.spread)
            return value - rows.unit_loss + 0.5 * float(np.sum(precisions * stray**2)), gradient

        for rows, optimizer in stages:
            free = values.loadings[: 0 if fixed else rank] / scales.spread
            moving = unfitted.changed(
                {"optimizer": Preconditioned.of(optimizer, structure, free, means, values.mean)}
            )
            start = Fixed(flat(*values)) if kept else flat(*values)
            fitted = moving.optimised(partial(loss, rows), table.x, scales, start)
            if rows is not sample and (rough := values.parsed(fitted.hyperparameters(), shared=shared)):
                structure, values = values.carried(rough, structure, scales, constant=constant)
        return fitted.changed({"optimizer": self.optimizer})

    def _laid_out(self, table: TaskTable, sampled: int) -> tuple[Self, Structure, Values, Layout[Any]]:
        """This model with the parts that the table needs; its structure, first values and means' layout."""
        scales, (size, tasks) = table.scales, table.y.shape
        mean, kernel = for_each_task(self.mean, tasks), members(self.kernel)[0]
        means, kernels = Layout(mean, scales), Layout(kernel, self.scales_for(1, scales))
        first_kernel = kernels.bind(kernels.start)
        check_outputs(ZeroMean(0.0), first_kernel, table.x)

        structure = Structure.of(table.standardised, self._rank(tasks), first_kernel, table.x)
        rank, first_loadings = len(structure.loadings), structure.loadings * scales.spread
        if self.loadings is not None:
            first_loadings = numbers("loadings", unmarked(self.loadings))
            structure = structure.carry(first_loadings / scales.spread)[0]
        likelihood = self.likelihood
        if likelihood.noise is None and rank < tasks:
            likelihood = replace(likelihood, noise=structure.leftover * scales.spread)
        noises = Layout(likelihood, scales)
        first_likelihood = noises.bind(noises.start)
        check_one_or_each("Gaussian.noise", first_likelihood.noise, tasks, "task")
        check_one_or_each("The mean's value", getattr(means.bind(means.start), "value", 0.0), tasks, "task")

        costly = rank * sampled**2 > SEPARATE_LEARNING or rank * size**2 > SEPARATE_POSTERIOR
        costly |= mostly_irregular(table.variances(first_likelihood)[0])
        shared = costly or not len(kernels.start) if self.shared is None else self.shared
        own = np.tile(kernels.first_values, (1 if shared else rank, 1))
        parts = {
            "mean": mean,
            "kernel": kernel if shared else Copies((kernel,) * rank),
            "likelihood": likelihood,
        }
        if not isinstance(self.loadings, Fixed):
            parts["loadings"] = Learnt(first_loadings, positive=False, unit=np.atleast_2d(scales.spread))
        values = Values(first_loadings, means.first_values, own, noises.first_values)
        return self.changed(parts), structure, values, means

    def _rank(self, tasks: int) -> int | None:
        """The rank that the user asked for, outright or through the loadings."""
        if self.loadings is None:
            return self.rank and min(self.rank, tasks)
        given = numbers("loadings", unmarked(self.loadings))
        shape = given.shape
        if len(shape) != 2 or not 1 <= shape[0] <= shape[1] == tasks:
            raise InvalidInput(f"loadings must have shape (rank, {tasks}), with rank ≤ {tasks}, not {shape}.")
        require_finite("loadings", given)
        return int(shape[0])


@dataclass(frozen=True, eq=False, repr=False)
class MultiTaskPosterior:
    """An immutable fitted `MultiTaskGP`. `model` holds the fitted hyperparameters.

    Its covariances are multiplied by `widening`, which allows for the error in the loadings.
    """

    model: MultiTaskGP
    table: TaskTable
    solution: Solution
    noise_was_learnt: bool
    widening: float = 1.0

    @property
    def x(self) -> Array:
        """The training inputs, (n, d)."""
        return self.table.x

    @property
    def y(self) -> Array:
        """The training outputs, (n, T), NaN where missing."""
        return self.table.y

    @property
    def hyperparameters(self) -> dict[str, Any]:
        """The hyperparameters by dotted path, such as "likelihood.noise", in the data's units."""
        return deepcopy(self.model.hyperparameters())

    @property
    def warm_start(self) -> dict[str, Any]:
        """What a study stores with each ask. The data give wide loadings back from a few of their columns."""
        values, (rank, tasks) = self.hyperparameters, self._loadings.shape
        if rank * tasks > 2 * SKETCHED:
            values["loadings"] = values["loadings"][:, evenly(tasks, max(SKETCHED // rank, 1))]
            if tasks > MAX_RANK and rank < tasks:
                return {path: value for path, value in values.items() if path.startswith(("load", "kernel"))}
        return values

    @property
    def log_marginal_likelihood(self) -> float:
        """The log probability of the observed cells."""
        return -self.solution.loss

    @property
    def noise_variance(self) -> Array:
        """The variance (T,) of a new measurement of each task: that of a typical training cell."""
        variances, applies = self.table.variances(self.model.likelihood)
        typical: Array = np.nanmedian(np.where(self.table.missing, np.nan, variances), axis=0)
        typical += self.noise_was_learnt * applies.any(axis=0) * self.solution.noise_shift()
        return typical

    @property
    def channels(self) -> int:
        """The number of components, which is how many standard normals `worlds` needs for each point."""
        return len(self._loadings)

    @property
    def task_covariance(self) -> Array:
        """The prior covariance (T, T) between the noise-free tasks, averaged over the training inputs."""
        variances = self._components.prior_variances(self.x).mean(axis=1)
        covariance: Array = (self._loadings.T * variances) @ self._loadings
        return covariance

    @property
    def task_correlations(self) -> Array:
        """`task_covariance` as correlations. A task that does not vary is correlated with no other."""
        covariance = self.task_covariance
        std = np.sqrt(covariance.diagonal())
        std = np.where(np.nan_to_num(self.table.standardised).any(axis=0) & (std > 0), std, np.inf)
        correlations: Array = np.clip(covariance / std / std[:, None], -1, 1)
        np.fill_diagonal(correlations, 1.0)
        return correlations

    def predict(self, x: Any, *, noise: bool = False, covariance: bool = False) -> Prediction:
        """Each task at x: (m, d), or a new measurement of it if `noise` is set.

        Means and variances are (m, T). The `covariance` between all of them is (m, T, m, T).
        """
        points = checked_inputs(x, self.x.shape[1])
        extra = self.noise_variance if noise else 0.0

        def moments(rows: Array) -> Array:
            components = self._components.at(rows)
            root = np.tensordot(components.irregular_root, self._loadings, (0, 0))
            variance = components.variance.T @ self._loadings**2 + np.sum(root**2, axis=1) + extra
            return np.stack([self._tasks(rows, components.mean.T), variance], axis=1)

        with threads_for(self.x.shape[0]):
            both = in_chunks(moments, points, self.channels * self.x.shape[0])
            joint = None
            if covariance:
                joint = self._components.covariance(points, self._loadings)
                np.einsum("itit->it", joint)[...] += extra
                joint = returned(joint, x)
        return Prediction(returned(both[:, 0], x), returned(both[:, 1], x), joint)

    def condition(self, x: Any, y: Any, noise: Any = None) -> "MultiTaskPosterior":
        """This posterior with more rows y: (b, T), NaN where missing, and the same hyperparameters."""
        table = self.table.extended(checked_inputs(x, self.x.shape[1]), y, noise)
        with threads_for(table.x.shape[0]):
            return self.model.conditioned(table.within_reach(), self.noise_was_learnt, self.widening)

    def sample(self, x: Any, count: int = 1, *, seed: Seed = None) -> Array:
        """`count` joint draws of the noise-free tasks at x: (m, d). Returns (count, m, T)."""
        points = checked_inputs(x, self.x.shape[1])
        with threads_for(max(self.x.shape[0], len(points))):
            draws = self._components.sample(
                points, checked_count("count", count), np.random.default_rng(seed)
            )
        return returned(self._tasks(points, draws), x)

    def paths(self, count: int = 1, *, seed: Seed = None, features: int = 1024) -> Callable[[Any], Array]:
        """`count` whole random functions, as one function from x: (m, d) to (count, m, T)."""
        (size, dimension), count = self.x.shape, checked_count("count", count)
        with threads_for(size):
            paths = self._components.paths(count, features, np.random.default_rng(seed))

        def values(x: Any) -> Array:
            points = checked_inputs(x, dimension)
            draws = in_chunks(paths, points, max(features, size))
            return returned(self._tasks(points, draws.transpose(1, 0, 2)), x)

        return values

    def worlds(self, baseline: Array, normals: Array) -> tuple[Array, Callable[[Array], Array]]:
        """Joint draws (S, b, T) at `baseline` (b, d), from the first b of `normals` (S, b + 1, channels).

        Also a function from x: (m, d) to (S, m, T), which draws each row by itself, jointly with the
        baseline, from the last normals. It is smooth in x. All arrays are NumPy's.
        """
        values, draw = self._components.worlds(baseline, normals)
        return self._tasks(baseline, values), lambda x: self._tasks(x, draw(x))

    def leave_one_out(self) -> Prediction:
        """Each row of measurements, noise included, as predicted from the other rows. NaN where missing."""
        errors, variances = self.solution.row_errors()
        variances = np.where(self.table.missing, np.nan, variances)
        return Prediction(like(self.y - errors, self.x), like(variances, self.x))

    @property
    def _loadings(self) -> Array:
        return self.solution.projection.loadings

    @property
    def _components(self) -> Components:
        return Components(members(self.model.kernel), self.x, self.solution, self.widening)

    def _tasks(self, x: Array, components: Array) -> Array:
        """The tasks (..., m, T) at x: (m, d), given the components (..., m, K) there."""
        mixed = components.reshape(-1, self.channels) @ self._loadings
        tasks: Array = mixed.reshape(*components.shape[:-1], self._loadings.shape[1])
        tasks += task_means(self.model.mean, like(x, self.x))[0]
        return tasks

    def __reduce__(self) -> tuple[Any, ...]:
        # The solution holds closures, which do not pickle, so it is worked out again.
        return self.model.conditioned, (self.table, self.noise_was_learnt, self.widening)

    def __repr__(self) -> str:
        description = describe(self.model, tuple(self.x.shape), self.log_marginal_likelihood)
        kernel = type(members(self.model.kernel)[0]).__name__
        mean = type(members(self.model.mean)[0]).__name__
        title = f"MultiTaskGP({mean}, {kernel}, rank={self.channels}) for {self.y.shape[1]} tasks"
        return title + description.partition(")")[2]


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
