"""What a fitted multi-task model can tell you."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from nextbest.gp.inputs import checked_count, checked_inputs
from nextbest.gp.multitask.components import Components
from nextbest.gp.multitask.copies import members, task_means
from nextbest.gp.multitask.inference import Solution
from nextbest.gp.multitask.table import Table
from nextbest.gp.posterior import Prediction, describe
from nextbest.numerics.arrays import Array, Seed, in_chunks, like, returned
from nextbest.numerics.threads import threads_for

if TYPE_CHECKING:
    from nextbest.gp.multitask.model import MultiTaskGP


@dataclass(frozen=True, eq=False, repr=False)
class MultiTaskPosterior:
    """An immutable fitted `MultiTaskGP`. `model` holds the fitted hyperparameters."""

    model: "MultiTaskGP"
    table: Table
    solution: Solution
    noise_was_learnt: bool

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

    def predict(self, x: Any, *, noise: bool = False) -> Prediction:
        """Each task at x: (m, d), or a new measurement of it if `noise` is set. The arrays are (m, T)."""
        points = checked_inputs(x, self.x.shape[1])
        extra = self.noise_variance if noise else 0.0

        def moments(rows: Array) -> Array:
            seen = self._components.at(rows)
            doubt = np.tensordot(seen.doubt, self._loadings, (0, 0))
            variance = seen.variance.T @ self._loadings**2 + np.sum(doubt**2, axis=1) + extra
            return np.stack([self._tasks(rows, seen.mean.T), variance], axis=1)

        with threads_for(self.x.shape[0]):
            both = in_chunks(moments, points, self.channels * self.x.shape[0])
        return Prediction(returned(both[:, 0], x), returned(both[:, 1], x))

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
        return Components(members(self.model.kernel), self.x, self.solution)

    def _tasks(self, x: Array, components: Array) -> Array:
        """The tasks (..., m, T) at x: (m, d), given the components (..., m, K) there."""
        mixed = components.reshape(-1, self.channels) @ self._loadings
        tasks: Array = mixed.reshape(*components.shape[:-1], self._loadings.shape[1])
        tasks += task_means(self.model.mean, like(x, self.x))[0]
        return tasks

    def __reduce__(self) -> tuple[Any, ...]:
        # The solution holds closures, which do not pickle, so it is worked out again.
        return self.model.conditioned, (self.table, self.noise_was_learnt)

    def __repr__(self) -> str:
        description = describe(self.model, tuple(self.x.shape), self.log_marginal_likelihood)
        kernel = type(members(self.model.kernel)[0]).__name__
        mean = type(members(self.model.mean)[0]).__name__
        title = f"MultiTaskGP({mean}, {kernel}, rank={self.channels}) for {self.y.shape[1]} tasks"
        return title + description.partition(")")[2]
