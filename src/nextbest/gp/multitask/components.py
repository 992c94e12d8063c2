"""The posterior of the components.

It is the sum of two independent parts. One is the posterior that a table of regular cells would give, in
which components are independent. The other is the uncertainty that M irregular cells add, which they share.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nextbest.gp.kernels.base import Kernel
from nextbest.gp.latent import JITTERS, VARIANCE_FLOOR, jittered_cholesky
from nextbest.gp.multitask.inference import Solution
from nextbest.gp.posterior import prior_paths
from nextbest.numerics.arrays import Array, Rng, fetched, in_chunks, like, namespace, to_numpy
from nextbest.numerics.linalg import inverse_root, symmetric_root


class ComponentMoments(NamedTuple):
    """K components at m points: `mean` and regular `variance` (K, m), in NumPy.

    `irregular_root` (K, m, M) is a root of the covariance that irregular cells add.
    `explained` (K, m, n) is their covariance with the whitened table, on its device.
    """

    x: Array
    mean: Array
    variance: Array
    irregular_root: Array
    explained: Array


@dataclass(frozen=True, eq=False)
class Components:
    """Components with one kernel each, or one for all, conditioned on a table at the inputs `support`.

    Their posterior covariance is multiplied by `widening`.
    """

    kernels: Sequence[Kernel]
    support: Array
    solution: Solution
    widening: float = 1.0

    def prior_variances(self, x: Array) -> Array:
        """The prior variances at x: (m, d), with a row for each kernel."""
        return np.array(fetched(*(kernel.diagonal(x) for kernel in self.kernels)))

    def at(self, x: Array) -> ComponentMoments:
        """The components at each of x: (m, d)."""
        x, xp = like(x, self.support), namespace(self.support)
        explained = self.solution.factors.whiten(self._prior(x, self.support)) * self._gains
        fitted, known = fetched(explained @ self._whitened.mT, xp.vecdot(explained, explained))
        prior = self.prior_variances(x)
        variance = self.widening * np.maximum(prior - known, VARIANCE_FLOOR * prior)
        return ComponentMoments(x, fitted[..., 0], variance, self.widening**0.5 * fitted[..., 1:], explained)

    def covariance(self, x: Array, loadings: Array) -> Array:
        """(m, T, m, T) between the tasks that `loadings` (K, T) mix, at x: (m, d)."""
        moments = self.at(x)
        root = np.einsum("kic,kt->itc", moments.irregular_root, loadings)
        regular = np.einsum(
            "kij,ks,kt->isjt", self._regular(moments, moments), loadings, loadings, optimize=True
        )
        return np.asarray(regular + np.tensordot(root, root, (2, 2)))

    def sample(self, x: Array, count: int, rng: Rng) -> Array:
        """`count` joint draws at x: (m, d). Returns (count, m, K)."""
        moments = self.at(x)
        roots = np.array([symmetric_root(matrix) for matrix in self._regular(moments, moments)])
        draws = roots @ rng.standard_normal((*moments.mean.shape, count))
        draws += moments.mean[..., None] + moments.irregular_root @ rng.standard_normal(
            (moments.irregular_root.shape[2], count)
        )
        joint: Array = draws.T
        return joint

    def paths(self, count: int, features: int, rng: Rng) -> Callable[[Array], Array]:
        """`count` whole random functions, as one from x: (m, d) to (m, count, K) (Wilson et al. 2020)."""
        xp, (size, dimension) = namespace(self.support), self.support.shape
        factors, (rank, columns, _) = self.solution.factors, self._whitened.shape
        each = count * rank // len(self.kernels)
        priors = [prior_paths(kernel, dimension, each, features, rng) for kernel in self.kernels]

        wider = self.widening**0.5

        def prior(x: Array) -> Array:
            joined = xp.concat([path(x) for path in priors], axis=1)
            draws: Array = wider * xp.reshape(joined, (-1, rank, count))
            return draws

        signal = self._gains * xp.permute_dims(in_chunks(prior, self.support, features), (1, 2, 0))
        drawn = factors.whiten(signal + like(wider * rng.standard_normal((rank, count, size)), signal))
        mixture = np.column_stack([np.ones(count), wider * rng.standard_normal((count, columns - 1))])
        weights = self._gains * factors.weigh(like(mixture, signal) @ self._whitened - drawn)

        def values(x: Array) -> Array:
            x = like(x, self.support)
            drawn, update = fetched(prior(x), self._prior(x, self.support) @ weights.mT)
            return drawn.transpose(0, 2, 1) + update.transpose(1, 2, 0)

        return values

    def worlds(self, baseline: Array, normals: Array) -> tuple[Array, Callable[[Array], Array]]:
        """`MultiTaskPosterior.worlds` for the components.

        They fall into G independent groups of c: each alone, or all together if cells are irregular.
        """
        known, (count, _, rank) = self.at(baseline), normals.shape
        size = rank if known.irregular_root.shape[2] else 1
        grouped = normals.reshape(count, -1, rank // size, size).transpose(2, 1, 3, 0)
        past = grouped[:, :-1].reshape(rank // size, -1, count)
        last = np.ascontiguousarray(grouped[:, -1:])
        factors = roots = self._grouped(known, known)
        if len(baseline):
            level = self.prior_variances(known.x).max()
            factors = np.array([jittered_cholesky(own.copy, JITTERS[1] * level, level) for own in factors])
            roots = np.array([inverse_root(factor) for factor in factors])

        def ungrouped(mean: Array, deviations: Array) -> Array:
            by_point = deviations.reshape(rank // size, mean.shape[1], size, count).transpose(3, 1, 0, 2)
            return by_point.reshape(count, mean.shape[1], rank) + mean.T

        def draw(x: Array) -> Array:
            moments = self.at(x)
            loads = self._grouped(moments, known) @ roots
            by_point = loads.reshape(rank // size, len(x), size, past.shape[1])
            if size == 1:
                rest = moments.variance - np.vecdot(loads, loads)
                own = np.sqrt(np.maximum(rest, 0.0))[..., None, None] * last
            else:
                root = moments.irregular_root.transpose(1, 0, 2)
                rest = moments.variance.T[..., None] * np.eye(rank) + root @ root.mT - by_point @ by_point.mT
                values, vectors = np.linalg.eigh(rest)  # the symmetric root is smooth, even if singular
                own = (vectors * np.sqrt(np.maximum(values, 0.0))[..., None, :]) @ vectors.mT @ last
            return ungrouped(moments.mean, (loads @ past).reshape(own.shape) + own)

        return ungrouped(known.mean, factors @ past), draw

    @property
    def _gains(self) -> Array:
        return like(self.solution.projection.gains[:, None, None], self.support)

    @property
    def _whitened(self) -> Array:
        return self.solution.whitened[: len(self.solution.projection.gains), ...]

    def _prior(self, a: Array, b: Array) -> Array:
        stacked: Array = namespace(a).stack([kernel.linearise(a, b).value for kernel in self.kernels])
        return stacked

    def _regular(self, a: ComponentMoments, b: ComponentMoments) -> Array:
        """The regular part of each component's covariance between two sets of points, (K, a, b)."""
        if not b.x.shape[0]:
            return np.zeros((*a.mean.shape, 0))
        return self.widening * to_numpy(self._prior(a.x, b.x) - a.explained @ b.explained.mT)

    def _grouped(self, a: ComponentMoments, b: ComponentMoments) -> Array:
        """The covariance within each group, (G, a c, b c), with the components of a point side by side."""
        regular = self._regular(a, b)
        if not a.irregular_root.shape[2]:
            return regular
        rank, rows, columns = regular.shape
        joint = np.tensordot(a.irregular_root, b.irregular_root, (2, 2)).transpose(1, 0, 3, 2)
        joint[:, np.arange(rank), :, np.arange(rank)] += regular
        return joint.reshape(1, rows * rank, columns * rank)
