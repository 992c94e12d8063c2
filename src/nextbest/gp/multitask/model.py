"""The multi-task Gaussian process, and how it is fitted."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from nextbest.errors import InvalidInput, ModelError
from nextbest.gp.fitting import Process, require_part
from nextbest.gp.inputs import checked_count
from nextbest.gp.layout import Layout
from nextbest.gp.likelihoods import Gaussian
from nextbest.gp.means import ZeroMean
from nextbest.gp.multitask.copies import Copies, for_each_task, members, summed_like, task_means
from nextbest.gp.multitask.inference import Solution
from nextbest.gp.multitask.posterior import MultiTaskPosterior
from nextbest.gp.multitask.start import Preconditioned, carried, parsed
from nextbest.gp.multitask.structure import Structure
from nextbest.gp.multitask.table import Table
from nextbest.gp.optimizers import LBFGS, Optimizer
from nextbest.gp.parts import Fixed, Hyperparameter, Learnt, Part, Scales, flat
from nextbest.numerics.arrays import Array
from nextbest.numerics.threads import threads_for

# Components get kernels of their own while rank × n³, the cost of factoring them all, is at most this.
SEPARATE_WORK = 2e8
# The prior sd of a whitened loading, times the rank: many components must stay near their axes.
LOADING_FREEDOM = 2.0
# The default optimiser, and what replaces it in a refit, which has only a few more points to absorb.
FIT, REFIT = LBFGS(evaluations=100, tolerance=1e-5), LBFGS(evaluations=15, tolerance=1e-5)


@dataclass(frozen=True)
class MultiTaskGP(Process):
    """T outputs, each a mean plus a learnt mixture of `rank` independent components, plus its own noise.

    The rank is chosen from the data unless you give it, or give `loadings` (rank, T). With `shared=True`
    the components share one kernel: that is intrinsic coregionalisation. With `shared=False` each learns
    its own copy of the kernel, which predicts better and is the default until it becomes slow.
    """

    rank: int | None = None
    likelihood: Gaussian = field(default_factory=Gaussian, kw_only=True)
    shared: bool | None = field(default=None, kw_only=True)
    loadings: Hyperparameter = field(default=None, kw_only=True)
    optimizer: Optimizer = field(default=FIT, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_part("likelihood", self.likelihood, Gaussian)
        if self.rank is not None:
            checked_count("rank", self.rank)

    def fit(self, x: Any, y: Any, noise: Any = None, *, start: Any = None) -> MultiTaskPosterior:
        """Learn from x: (n, d) and y: (n, T), NaN where missing, and condition on the data.

        `noise` holds known standard deviations, (n, T), (T,) or one for all, NaN where unknown. `start` is
        an earlier fit's `hyperparameters`, of any rank.
        """
        table = Table.of(self.placed(x), y, noise, centred=not isinstance(self.mean, ZeroMean))
        with threads_for(table.x.shape[0]):
            fitted = self._fitted(table, start)
            return MultiTaskPosterior(fitted, table, fitted.solved(table)[0])

    def solved(self, table: Table) -> tuple[Solution, Callable[[], Array]]:
        """The table solved at this model's values, and a function for the flat gradient of its loss."""
        trend, by_mean = task_means(self.mean, table.x)
        noise = self.likelihood.noise
        variances, applies = table.variances(self.likelihood)
        residuals = np.where(table.missing, 0.0, table.y - trend)
        solution = Solution.of(members(self.kernel), self.loadings, table.x, residuals, variances)

        def gradient() -> Array:
            by_loadings, by_residuals, by_kernels, by_variances = solution.gradients()
            by_noise = 2 * noise * summed_like(noise, by_variances * applies)
            return flat(by_loadings, by_mean(-by_residuals), by_kernels, by_noise)

        return solution, gradient

    def defaults(self, scales: Scales) -> Mapping[str, Learnt | Fixed]:
        return {"loadings": Learnt(positive=False)}

    def scales_for(self, child: int, scales: Scales) -> Scales:
        # The loadings carry the outputs' units, so kernels see none.
        return replace(scales, centre=0.0, spread=1.0) if child == 1 else scales

    def check(self, x: Array) -> None:
        mean = members(self.mean)[0] if isinstance(self.mean, Copies) else ZeroMean(0.0)
        Process(mean, members(self.kernel)[0]).check(x)

    def _fitted(self, table: Table, start: Any) -> Self:
        x, scales, tasks = table.x, table.scales, table.y.shape[1]
        mean, kernel = for_each_task(self.mean, tasks), members(self.kernel)[0]
        for name, part in ("mean", mean), ("likelihood", self.likelihood):
            _check_one_or_each(name, part, tasks)
        means, kernels = Layout(mean, scales), Layout(kernel, self.scales_for(1, scales))
        first_kernel = kernels.bind(kernels.start)
        Process(ZeroMean(0.0), first_kernel).check(x)
        structure = Structure.of(table.standardised, self._rank(tasks), first_kernel, x)
        axes, rank = structure.axes, len(structure.axes)
        shared = rank * x.shape[0] ** 3 > SEPARATE_WORK if self.shared is None else self.shared
        colour, whiten = structure.root * scales.spread, (structure.inverse / scales.spread).T

        likelihood = self.likelihood
        if likelihood.noise is None and rank < tasks:
            likelihood = replace(likelihood, noise=structure.leftover * scales.spread)
        noises = Layout(likelihood, scales)
        sizes = [len(layout.values_at(layout.start)) for layout in (means, kernels, noises)]
        earlier = parsed(start, tasks, *sizes, shared=shared)
        if earlier is not None and (rank < tasks or len(earlier.loadings) == rank):
            loadings, turned, kept = carried(earlier.loadings @ whiten, axes)
            own = np.tile(kernels.values_at(kernels.start), (1 if shared else rank, 1))
            own[: len(kept)] = earlier.kernels[0 if shared else kept]
            levels = earlier.mean
            if levels.shape == (tasks,) and not isinstance(mean, Copies):
                levels = scales.centre + (levels - scales.centre) @ whiten @ axes.T @ axes @ colour
            noise = earlier.noise if rank == len(earlier.loadings) else noises.values_at(noises.start)
            start = flat(loadings @ colour, levels, own, noise)
            axes = turned if rank < tasks else axes
        else:
            start = None

        given = self.loadings
        value = axes @ colour if given is None else given
        loadings = (
            given if isinstance(given, Fixed) else Learnt(value, positive=False, unit=scales.spread[None])
        )
        learnt = 0 if isinstance(given, Fixed) else rank
        positions = np.arange(learnt * tasks).reshape(learnt, tasks)
        if len(means.low) % tasks == 0 and np.isinf([means.low, means.high]).all():
            block = learnt * tasks + np.arange(len(means.low)).reshape(tasks, -1).T
            positions = np.concatenate([positions, block])
        optimizer = REFIT if start is not None and self.optimizer is FIT else self.optimizer
        model = self.changed(
            {
                "mean": mean,
                "kernel": kernel if shared else Copies((kernel,) * rank),
                "likelihood": likelihood,
                "loadings": loadings,
                "optimizer": Preconditioned(optimizer, positions, structure.root),
            }
        )
        precision = (rank / LOADING_FREEDOM) ** 2 * self.priors

        def loss(model: Self) -> tuple[float, Array]:
            try:
                solution, gradient = model.solved(table)
            except (ModelError, np.linalg.LinAlgError):
                return math.inf, np.empty(0)
            stray = model.loadings @ whiten - axes
            slope = gradient()
            slope[: stray.size] += precision * flat(stray @ whiten.T)
            return solution.loss - table.unit_loss + 0.5 * precision * float(np.sum(stray**2)), slope

        return model.optimised(loss, x, scales, start).changed({"optimizer": self.optimizer})

    def _rank(self, tasks: int) -> int | None:
        """The rank that the user asked for, outright or through the loadings."""
        if self.loadings is None:
            return self.rank and min(self.rank, tasks)
        shape = np.shape(self.loadings.value if isinstance(self.loadings, Fixed) else self.loadings)
        if len(shape) != 2 or not 1 <= shape[0] <= shape[1] == tasks:
            raise InvalidInput(f"loadings must have shape (rank, {tasks}), with rank ≤ {tasks}, not {shape}.")
        return shape[0]


def _check_one_or_each(name: str, part: Part, tasks: int) -> None:
    pass
