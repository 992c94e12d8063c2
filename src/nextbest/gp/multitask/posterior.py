"""The posterior of a multi-task model, which mixes that of its components.

Theirs is the sum of two independent parts. One is the posterior that a table of regular cells would give, in
which components are independent. The other is the uncertainty that M irregular cells add, which they share.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from nextbest.gp.inputs import checked_inputs
from nextbest.gp.latent import JITTERS, VARIANCE_FLOOR, jittered_cholesky
from nextbest.gp.multitask.copies import members, task_means
from nextbest.gp.multitask.inference import Solution
from nextbest.gp.multitask.structure import MAX_RANK, evenly
from nextbest.gp.multitask.table import TaskTable
from nextbest.gp.posterior import Prediction, describe, prior_paths
from nextbest.numerics.arrays import Array, Seed, fetched, in_chunks, like, namespace, returned, to_numpy
from nextbest.numerics.linalg import inverse_root, symmetric_root
from nextbest.numerics.threads import threads_for
from nextbest.support.scalars import checked_count

# A stored warm start keeps this many loadings, where there are over twice as many.
SKETCHED = 400


class _Components(NamedTuple):
    """K components at m points: `mean` and regular `variance` (K, m), in NumPy.

    `irregular_root` (K, m, M) is a root of the covariance that irregular cells add.
    `explained` (K, m, n) is their covariance with the whitened table, on its device.
    """

    x: Array
    mean: Array
    variance: Array
    irregular_root: Array
    explained: Array


@dataclass(frozen=True, eq=False, repr=False)
class MultiTaskPosterior:
    """An immutable fitted `MultiTaskGP`. `model` holds the fitted hyperparameters.

    Its covariances are multiplied by `widening`, which allows for the error in the loadings.
    """

    model: Any  # a `MultiTaskGP`, whose module imports this one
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
        return {path: copy(value) for path, value in self.model.hyperparameters().items()}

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
        variances = self._prior_variances(self.x).mean(axis=1)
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
            components = self._components(rows)
            root = np.tensordot(components.irregular_root, self._loadings, (0, 0))
            variance = components.variance.T @ self._loadings**2 + np.sum(root**2, axis=1) + extra
            return np.stack([self._tasks(rows, components.mean.T), variance], axis=1)

        with threads_for(self.x.shape[0]):
            both = in_chunks(moments, points, self.channels * self.x.shape[0])
            joint = returned(self._covariance(points, extra), x) if covariance else None
        return Prediction(returned(both[:, 0], x), returned(both[:, 1], x), joint)

    def condition(self, x: Any, y: Any, noise: Any = None) -> "MultiTaskPosterior":
        """This posterior with more rows y: (b, T), NaN where missing, and the same hyperparameters."""
        table = self.table.extended(checked_inputs(x, self.x.shape[1]), y, noise)
        with threads_for(table.x.shape[0]):
            posterior = self.model.conditioned(table.within_reach(), self.noise_was_learnt, self.widening)
        return cast(MultiTaskPosterior, posterior)

    def sample(self, x: Any, count: int = 1, *, seed: Seed = None) -> Array:
        """`count` joint draws of the noise-free tasks at x: (m, d). Returns (count, m, T)."""
        points, count = checked_inputs(x, self.x.shape[1]), checked_count("count", count)
        rng = np.random.default_rng(seed)
        with threads_for(max(self.x.shape[0], len(points))):
            components = self._components(points)
            roots = np.array([symmetric_root(matrix) for matrix in self._regular(components, components)])
            regular = roots @ rng.standard_normal((self.channels, len(points), count))
            root = components.irregular_root
            draws = components.mean[..., None] + regular + root @ rng.standard_normal((root.shape[2], count))
        return returned(self._tasks(points, draws.T), x)

    def paths(self, count: int = 1, *, seed: Seed = None, features: int = 1024) -> Callable[[Any], Array]:
        """`count` whole random functions, as one function from x: (m, d) to (count, m, T)."""
        xp, rng, count = namespace(self.x), np.random.default_rng(seed), checked_count("count", count)
        (size, dimension), rank, wider = self.x.shape, self.channels, self.widening**0.5
        kernels, factors = members(self.model.kernel), self.solution.factors
        priors = [
            prior_paths(each, dimension, count * rank // len(kernels), features, rng) for each in kernels
        ]

        def prior(x: Array) -> Any:
            """Draws (m, K, count) of the components."""
            return wider * xp.reshape(xp.concat([path(x) for path in priors], axis=1), (-1, rank, count))

        # Each is a draw from the prior plus an exact update (Wilson et al. 2020).
        with threads_for(size):
            signal = factors.gains * xp.permute_dims(in_chunks(prior, self.x, features), (1, 2, 0))
            drawn = factors.whiten(signal + like(wider * rng.standard_normal((rank, count, size)), signal))
            irregular = wider * rng.standard_normal((count, self._whitened.shape[1] - 1))
            observed = like(np.column_stack([np.ones(count), irregular]), signal) @ self._whitened
            weights = factors.gains * factors.weigh(observed - drawn)

        def components(rows: Array) -> Array:
            rows = like(rows, self.x)
            drawn, update = fetched(prior(rows), self._prior(rows, self.x) @ weights.mT)
            return drawn.transpose(0, 2, 1) + update.transpose(1, 2, 0)

        def values(x: Any) -> Array:
            points = checked_inputs(x, dimension)
            draws = in_chunks(components, points, max(features, size))
            return returned(self._tasks(points, draws.transpose(1, 0, 2)), x)

        return values

    def worlds(self, baseline: Array, normals: Array) -> tuple[Array, Callable[[Array], Array]]:
        """Joint draws (S, b, T) at `baseline` (b, d), from the first b of `normals` (S, b + 1, channels).

        Also a function from x: (m, d) to (S, m, T), which draws each row by itself, jointly with the
        baseline, from the last normals. It is smooth in x. All arrays are NumPy's.
        """
        known, (count, _, rank) = self._components(baseline), normals.shape
        # The components fall into independent groups: each alone, or all together if cells are irregular.
        size = rank if known.irregular_root.shape[2] else 1
        groups = rank // size
        grouped = normals.reshape(count, -1, groups, size).transpose(2, 1, 3, 0)
        past = grouped[:, :-1].reshape(groups, -1, count)
        last = np.ascontiguousarray(grouped[:, -1:])
        factors = roots = self._grouped(known, known)
        if len(baseline):
            level = self._prior_variances(known.x).max()
            factors = np.array([jittered_cholesky(own.copy, JITTERS[1] * level, level) for own in factors])
            roots = np.array([inverse_root(factor) for factor in factors])

        def tasks(x: Array, mean: Array, deviations: Array) -> Array:
            by_point = deviations.reshape(groups, len(x), size, count).transpose(3, 1, 0, 2)
            return self._tasks(x, by_point.reshape(count, len(x), rank) + mean.T)

        def draw(x: Array) -> Array:
            moments = self._components(x)
            loads = self._grouped(moments, known) @ roots
            by_point = loads.reshape(groups, len(x), size, past.shape[1])
            if size == 1:
                rest = moments.variance - np.vecdot(loads, loads)
                own = np.sqrt(np.maximum(rest, 0.0))[..., None, None] * last
            else:
                root = moments.irregular_root.transpose(1, 0, 2)
                rest = moments.variance.T[..., None] * np.eye(rank) + root @ root.mT - by_point @ by_point.mT
                values, vectors = np.linalg.eigh(rest)  # the symmetric root is smooth, even if singular
                own = (vectors * np.sqrt(np.maximum(values, 0.0))[..., None, :]) @ vectors.mT @ last
            return tasks(x, moments.mean, (loads @ past).reshape(own.shape) + own)

        return tasks(baseline, known.mean, factors @ past), draw

    def leave_one_out(self) -> Prediction:
        """Each row of measurements, noise included, as predicted from the other rows. NaN where missing."""
        errors, variances = self.solution.row_errors()
        variances = np.where(self.table.missing, np.nan, variances)
        return Prediction(like(self.y - errors, self.x), like(variances, self.x))

    @property
    def _loadings(self) -> Array:
        return self.solution.projection.loadings

    @property
    def _whitened(self) -> Array:
        return self.solution.whitened[: self.channels, ...]

    def _prior(self, a: Array, b: Array) -> Array:
        """The prior covariance (a, b) under each kernel."""
        kernels = members(self.model.kernel)
        stacked: Array = namespace(a).stack([kernel.linearise(a, b).value for kernel in kernels])
        return stacked

    def _prior_variances(self, x: Array) -> Array:
        return np.array(fetched(*(kernel.diagonal(x) for kernel in members(self.model.kernel))))

    def _components(self, x: Array) -> _Components:
        """The components at each of x: (m, d)."""
        x, xp, factors = like(x, self.x), namespace(self.x), self.solution.factors
        explained = factors.whiten(self._prior(x, self.x)) * factors.gains
        fitted, known = fetched(explained @ self._whitened.mT, xp.vecdot(explained, explained))
        prior = self._prior_variances(x)
        variance = self.widening * np.maximum(prior - known, VARIANCE_FLOOR * prior)
        return _Components(x, fitted[..., 0], variance, self.widening**0.5 * fitted[..., 1:], explained)

    def _regular(self, a: _Components, b: _Components) -> Array:
        """The regular part of each component's covariance between two sets of points, (K, a, b)."""
        if not b.x.shape[0]:
            return np.zeros((*a.mean.shape, 0))
        return self.widening * to_numpy(self._prior(a.x, b.x) - a.explained @ b.explained.mT)

    def _grouped(self, a: _Components, b: _Components) -> Array:
        """The covariance in each of G groups of c components, (G, a c, b c), with a point's side by side."""
        regular = self._regular(a, b)
        if not a.irregular_root.shape[2]:
            return regular
        rank, rows, columns = regular.shape
        joint = np.tensordot(a.irregular_root, b.irregular_root, (2, 2)).transpose(1, 0, 3, 2)
        joint[:, np.arange(rank), :, np.arange(rank)] += regular
        return joint.reshape(1, rows * rank, columns * rank)

    def _covariance(self, x: Array, noise: Array | float) -> Array:
        """(m, T, m, T) between the tasks at x: (m, d), with `noise` (T,) added to the variances."""
        components, loadings = self._components(x), self._loadings
        root = np.einsum("kic,kt->itc", components.irregular_root, loadings)
        regular = self._regular(components, components)
        joint: Array = np.einsum("kij,ks,kt->isjt", regular, loadings, loadings, optimize=True)
        joint += np.tensordot(root, root, (2, 2))
        np.einsum("itit->it", joint)[...] += noise
        return joint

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
