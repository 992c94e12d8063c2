"""The form that every single-output posterior takes, whatever inference produced it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nextbest.gp.kernels.base import Kernel
from nextbest.gp.means import Mean
from nextbest.numerics.arrays import Array, fetched, in_chunks, like, namespace, summed, to_numpy
from nextbest.numerics.linalg import add_to_diagonal, cholesky, inverse_root, times_triangle
from nextbest.support.errors import ModelError

# A posterior variance is a difference, so below this share of the prior's it is only rounding error.
VARIANCE_FLOOR = 1e-15
# Shares of the prior variance added to a diagonal, in turn, until it factorises.
JITTERS = (0.0, 1e-13, 1e-11, 1e-9, 1e-7, 1e-5)
# While fitting, noise is at least this share of the prior variance: rounding error in K is near it.
FITTING_JITTER = 1e-13


class Moments(NamedTuple):
    """Means (s, m) in each of s fantasies, and variances: (m,), or (s, m) in a mixture. All NumPy.

    `pullback` takes gradients with respect to the two and gives one with respect to the inputs, (m, d).
    """

    mean: Array
    variance: Array
    pullback: Callable[[Array, Array], Array]


@dataclass(frozen=True, eq=False)
class Latent:
    """A process with mean m(x) + k(x, Z) A and covariance k(x, x′) − k(x, Z) R Rᵀ k(Z, x′).

    Z is `support` (n, d) and R is `root` (n, r). A is `weights` (n, s): one column, until `fantasise`
    makes one for each fantasy. After exact inference, R is upper `triangular`.

    In an even mixture of such processes, R, A and the kernel's values have a first axis of `members`.
    Each member then has an equal run of consecutive fantasies.
    """

    mean: Mean
    kernel: Kernel
    support: Array
    weights: Array
    root: Array
    triangular: bool = False

    @cached_property
    def members(self) -> int:
        """The number of processes in the mixture."""
        return self.root.shape[0] if self.root.ndim > 2 else 1

    def moments(self, x: Array) -> Moments:
        """The mean and variance at x: (m, d), with their pullback."""
        xp, x, mixed = namespace(self.support), like(x, self.support), self.members > 1
        cross, prior, by_inputs = self.kernel.linearise_with_variance(x, self.support)
        trend, explained = self.mean.linearise(x), self.times_root(cross)
        variance = xp.maximum(prior - xp.vecdot(explained, explained), VARIANCE_FLOOR * prior + 1e-300)

        def pullback(by_mean: Array, by_variance: Array) -> Array:
            by_trend = np.add.reduce(self._by_member(by_mean), 1) if trend.value.ndim > 1 else summed(by_mean)
            gradient = trend.by_inputs(like(by_trend, x))
            if mixed:
                by_mean = self._by_member(by_mean)
                by_variance = np.add.reduce(self._by_member(by_variance), 1)
            by_mean, by_variance = like(by_mean, x), like(by_variance, x)
            by_explained = 2 * by_variance[..., None] * explained
            by_cross = (self.weights @ by_mean).mT - self.times_root(by_explained, transposed=True)
            return to_numpy(gradient + by_inputs(by_cross, by_variance))

        means, variances = fetched(trend.value + (cross @ self.weights).mT, variance)
        if mixed:
            means, variances = _by_fantasy(means), variances.repeat(means.shape[1], axis=0)
        return Moments(means, variances, pullback)

    def marginals(self, x: Array) -> tuple[Array, Array]:
        """The means (s, m) and the variances (s, m) at any number of points, a few at a time."""

        def rows(chunk: Array) -> Array:
            return np.array(np.broadcast_arrays(*self.moments(chunk)[:2])).T

        width = self.members * (self.support.shape[0] + self.weights.shape[-1])
        mean, variance = in_chunks(rows, like(x, self.support), width).T
        return mean, variance

    def means(self, x: Array) -> Array:
        """The means (s, m) alone, which cost O(n) for each point where the variance costs O(n²)."""

        def rows(chunk: Array) -> Array:
            return _by_fantasy(
                to_numpy(self.mean(chunk) + (self.kernel(chunk, self.support) @ self.weights).mT)
            ).T

        return in_chunks(rows, like(x, self.support), self.members * self.support.shape[0]).T

    def covariance(self, a: Array, b: Array) -> Array:
        """Each member's covariance between a: (m, d) and b: (k, d), as a NumPy array (m, k)."""
        same, a, b = a is b, like(a, self.support), like(b, self.support)
        left = self.times_root(self.kernel(a, self.support))
        right = left if same else self.times_root(self.kernel(b, self.support))
        return to_numpy(self.kernel(a, b) - left @ right.mT)

    def fantasise(self, x: Array, normals: Array, noise: Array | float = 0.0) -> tuple[Array, "Latent"]:
        """Draw values (s, b) at x: (b, d) from `normals` (s, b), and condition on each draw.

        `noise` is the variance with which the values are taken to be measured.
        """
        surprises = like(self._by_member(normals).mT, self.support)
        if not len(x):
            spread = like(np.ones(len(normals) // self.members), self.support)
            return normals, replace(self, weights=self.weights * spread) if self.members > 1 else self
        batch = self._batch(x, noise)
        values = self._by_member(batch.means) + to_numpy(batch.factor @ surprises).mT
        return _by_fantasy(values), self._extended(batch, surprises)

    def observe(self, x: Array, y: Array, noise: Array) -> "Latent":
        """Condition on values y: (b,) measured at x: (b, d) with variances `noise`, in O(n² b)."""
        batch = self._batch(x, noise)
        residuals = like(self._by_member(to_numpy(y) - batch.means), self.support)
        return self._extended(batch, (residuals @ batch.root).mT)

    def towards(self, anchors: Array, unit: float) -> "Latent":
        """With one more fantasy for each of `anchors` (a, d), whose mean adds its covariance over `unit`.

        `moments` then gives those covariances and their pullback too. There must be one fantasy in each
        member.
        """
        anchors, size = like(anchors, self.support), len(anchors)
        explained = self.kernel(anchors, self.support) @ self.root
        root = like(np.tile(np.eye(size) / unit, (*self.root.shape[:-2], 1, 1)), anchors)
        batch = _Batch(namespace(root).concat([self.support, anchors]), np.empty(0), explained, root, root)
        extended = self._extended(batch, like(np.eye(size, size + 1, 1), root))
        return replace(extended, root=extended.root[..., : self.root.shape[-1]], triangular=False)

    def times_root(self, rows: Array, *, transposed: bool = False) -> Array:
        """`rows` (..., m, n) times R, or times Rᵀ."""
        if self.triangular:
            return times_triangle(rows, self.root, transposed=transposed)
        return rows @ (self.root.mT if transposed else self.root)

    def _by_member(self, fantasies: Array) -> Array:
        members = self.members
        return (
            fantasies.reshape(members, len(fantasies) // members, fantasies.shape[1])
            if members > 1
            else fantasies
        )

    def _batch(self, x: Array, noise: Array | float) -> "_Batch":
        xp, x, count = namespace(self.support), like(x, self.support), self.support.shape[0]
        whole = self.kernel(x, support := xp.concat([self.support, x]))
        cross, prior = whole[..., :count], whole[..., count:]
        explained, size = self.times_root(cross), xp.max(prior, axis=(-2, -1))[..., None]
        factor = jittered_cholesky(
            lambda: prior - explained @ explained.mT, like(noise, x) + JITTERS[1] * size, size
        )
        means = _by_fantasy(to_numpy(self.mean(x) + (cross @ self.weights).mT))
        return _Batch(support, means, explained, factor, inverse_root(factor))

    def _extended(self, batch: "_Batch", surprises: Array) -> "Latent":
        """Add the batch's rows to the Cholesky factor: that is, its columns to the root."""
        xp = namespace(self.support)
        columns = xp.concat([self.root @ (batch.explained.mT @ -batch.root), batch.root], axis=-2)

        (*members, size, rank), added = self.root.shape, batch.root.shape[-1]
        root = xp.zeros((*members, rank + added, size + added), dtype=columns.dtype, device=columns.device).mT
        root[..., :size, :rank], root[..., rank:] = self.root, columns
        blank = like(np.zeros((*members, added, self.weights.shape[-1])), columns)
        weights = xp.concat([self.weights, blank], axis=-2) + columns @ surprises
        return Latent(self.mean, self.kernel, batch.support, weights, root, self.triangular)


class _Batch(NamedTuple):
    """The `support` with new points at its end; their means, what the old support explains of them, and the
    factor and root of what it does not.
    """

    support: Array
    means: Array
    explained: Array
    factor: Array
    root: Array


def _by_fantasy(values: Array) -> Array:
    return values.reshape(math.prod(values.shape[:-1]), values.shape[-1])


def jittered_cholesky(build: Callable[[], Array], noise: Array | float, size: Array | float) -> Array:
    """The factor of `build()` plus `noise` on its diagonal, plus as little of `size` as it takes."""
    for jitter in JITTERS:
        matrix = build()
        add_to_diagonal(matrix, noise + jitter * size if jitter else noise)
        if (factor := cholesky(matrix)) is not None:
            return factor
    raise ModelError(
        "The covariance matrix is not positive definite, even with jitter. "
        "Check that the kernel is a valid covariance function and gives finite values."
    )
