"""The multi-task Gaussian process, and how it is fitted."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nextbest.errors import ModelError
from nextbest.gp.fitting import Process, require_part
from nextbest.gp.inputs import checked_count
from nextbest.gp.likelihoods import Gaussian
from nextbest.gp.means import ZeroMean
from nextbest.gp.multitask.cells import CellSolution, mostly_irregular
from nextbest.gp.multitask.copies import Copies, members, task_means
from nextbest.gp.multitask.inference import Solution
from nextbest.gp.multitask.learning import fitted_to
from nextbest.gp.multitask.posterior import MultiTaskPosterior
from nextbest.gp.multitask.table import Table
from nextbest.gp.optimizers import LBFGS, Optimizer
from nextbest.gp.parts import Fixed, Hyperparameter, Learnt, Scales, flat, summed_like
from nextbest.numerics.arrays import Array
from nextbest.numerics.threads import threads_for

# The default optimiser, and what replaces it in a refit, which has only a few more points to absorb.
FIT, REFIT = LBFGS(evaluations=120), LBFGS(evaluations=15)


@dataclass(frozen=True)
class MultiTaskGP(Process):
    """T outputs, each a mean plus a learnt mixture of `rank` independent components, plus its own noise.

    The rank is chosen from the data unless you give it, or give `loadings` (rank, T). With `shared=True`
    the components share one kernel: that is intrinsic coregionalisation. With `shared=False` each learns
    its own copy of the kernel, which predicts better, and is the default while that is cheap.
    """

    rank: int | None = None
    likelihood: Gaussian = field(default_factory=Gaussian, kw_only=True)
    shared: bool | None = field(default=None, kw_only=True)
    loadings: Hyperparameter = field(default=None, kw_only=True)
    optimizer: Optimizer = field(default=FIT, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_part("likelihood", self.likelihood, Gaussian, " For a known sd, use Gaussian(Fixed(sd)).")
        if self.rank is not None:
            checked_count("rank", self.rank)

    def fit(self, x: Any, y: Any, noise: Any = None, *, start: Any = None) -> MultiTaskPosterior:
        """Learn from x: (n, d) and y: (n, T), NaN where missing, and condition on the data.

        `noise` holds known standard deviations, (n, T), (T,) or one for all, NaN where unknown. `start` is
        an earlier fit's `hyperparameters`, of any rank.
        """
        table = Table.of(self.placed(x), y, noise, centred=not isinstance(self.mean, ZeroMean))
        with threads_for(table.x.shape[0]):
            fitted = fitted_to(self, table, start, REFIT if self.optimizer == FIT else self.optimizer)
            return fitted.conditioned(table, not isinstance(self.likelihood.noise, Fixed))

    def conditioned(self, table: Table, noise_was_learnt: bool) -> MultiTaskPosterior:
        """The posterior at this model's values, which must be plain numbers."""
        residuals = table.residuals(task_means(self.mean, table.x)[0])
        variances, _ = table.variances(self.likelihood)
        solution = Solution.of(members(self.kernel), self.loadings, table.x, residuals, variances)
        return MultiTaskPosterior(self, table, solution, noise_was_learnt)

    def loss(self, table: Table) -> tuple[float, Array]:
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
        Process(mean, members(self.kernel)[0]).check(x)
