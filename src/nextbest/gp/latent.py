"""The form that every single-output posterior takes, whatever inference produced it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nextbest.errors import ModelError
from nextbest.gp.kernels.base import Kernel
from nextbest.gp.means import Mean
from nextbest.numerics.arrays import Array, fetched, in_chunks, like, namespace, to_numpy
from nextbest.numerics.linalg import add_to_diagonal, cholesky, inverse_root

# A posterior variance is a difference, so below this share of the prior's it is only rounding error.
VARIANCE_FLOOR = 1e-15
# Shares of the prior variance added to a diagonal, in turn, until it factorises.
JITTERS = (0.0, 1e-13, 1e-11, 1e-9, 1e-7, 1e-5)


class Moments(NamedTuple):
    """Means (s, m) in each of s imagined worlds, and the variance (m,) that they share. All NumPy.

    `pullback` takes gradients with respect to the two and gives one with respect to the inputs, (m, d).
    """

    mean: Array
    variance: Array
    pullback: Callable[[Array, Array], Array]


@dataclass(frozen=True, eq=False)
class Latent:
    """A process with mean m(x) + k(x, Z) A and covariance k(x, x′) − k(x, Z) R Rᵀ k(Z, x′).

    Z is `support` (n, d) and R is `root` (n, r). A is `weights` (n, s): one column, until `imagine`
    makes one for each imagined world.
    """

    mean: Mean
    kernel: Kernel
    support: Array
    weights: Array
    root: Array

    def moments(self, x: Array) -> Moments:
        """The mean and variance at x: (m, d), with their pullback."""
        xp = namespace(self.support)
        x = like(x, self.support)
        trend, cross = self.mean.linearise(x), self.kernel.linearise(x, self.support)
        explained = cross.value @ self.root
        prior = self.kernel.diagonal(x)
        variance = xp.maximum(prior - xp.vecdot(explained, explained), VARIANCE_FLOOR * prior + 1e-300)

        def pullback(by_mean: Array, by_variance: Array) -> Array:
            by_mean, by_variance = like(by_mean, x), like(2 * by_variance, x)
            by_cross = (self.weights @ by_mean).T - (by_variance[:, None] * explained) @ self.root.T
            gradient = cross.by_inputs(by_cross) + trend.by_inputs(xp.sum(by_mean, axis=0))
            if not self.kernel.constant_variance:
                gradient += by_variance[:, None] * self.kernel.half_variance_slopes(x)
            return to_numpy(gradient)

        means, variances = fetched(trend.value + (cross.value @ self.weights).T, variance)
        return Moments(means, variances, pullback)

    def means(self, x: Array) -> Array:
        """The means (s, m) alone, which cost O(n) for each point where the variance costs O(n²)."""

        def rows(chunk: Array) -> Array:
            return to_numpy(self.mean(chunk)[:, None] + self.kernel(chunk, self.support) @ self.weights)

        return in_chunks(rows, like(x, self.support), self.support.shape[0]).T

    def covariance(self, a: Array, b: Array) -> Array:
        """The covariance between a: (m, d) and b: (k, d), as a NumPy array (m, k)."""
        a, b = like(a, self.support), like(b, self.support)
        left, right = (self.kernel(x, self.support) @ self.root for x in (a, b))
        return to_numpy(self.kernel(a, b) - left @ right.T)

    def imagine(self, x: Array, normals: Array, noise: Array | float = 0.0) -> tuple[Array, "Latent"]:
        """Draw values (s, b) at x: (b, d) from `normals` (s, b), and condition on each draw.

        `noise` is the variance with which the values are taken to be measured.
        """
        if not len(x):
            return normals, self
        batch = self._batch(x, noise)
        surprises = like(normals.T, self.support)
        values = self.means(x) + to_numpy(batch.factor @ surprises).T
        return values, self._extended(batch, surprises)

    def observe(self, x: Array, y: Array, noise: Array) -> "Latent":
        """Condition on values y: (b,) measured at x: (b, d) with variances `noise`, in O(n² b)."""
        batch = self._batch(x, noise)
        residuals = like(to_numpy(y) - self.means(x), self.support)
        return self._extended(batch, (residuals @ batch.root).T)

    def _batch(self, x: Array, noise: Array | float) -> "_Batch":
        x = like(x, self.support)
        explained = self.kernel(x, self.support) @ self.root
        prior = self.kernel(x, x)
        size = float(namespace(x).max(prior))
        factor = jittered_cholesky(
            lambda: prior - explained @ explained.T, like(noise + JITTERS[1] * size, x), size
        )
        return _Batch(x, explained, factor, inverse_root(factor))

    def _extended(self, batch: "_Batch", surprises: Array) -> "Latent":
        """Add the batch's rows to the Cholesky factor: that is, its columns to the root."""
        xp = namespace(self.support)
        columns = xp.concat([-self.root @ (batch.explained.T @ batch.root), batch.root])

        (size, rank), added = self.root.shape, batch.x.shape[0]
        root = xp.zeros((size + added, rank + added), dtype=columns.dtype, device=columns.device)
        root[:size, :rank], root[:, rank:] = self.root, columns
        weights = xp.concat([self.weights, like(np.zeros((added, self.weights.shape[1])), columns)])
        support = xp.concat([self.support, batch.x])
        return Latent(self.mean, self.kernel, support, weights + columns @ surprises, root)


class _Batch(NamedTuple):
    """New points, what the support explains of them, and the factor and root of what it does not."""

    x: Array
    explained: Array
    factor: Array
    root: Array


def jittered_cholesky(build: Callable[[], Array], noise: Array | float, size: float) -> Array:
    """The factor of `build()` plus `noise` on its diagonal, plus as little of `size` as it takes."""
    for jitter in JITTERS:
        matrix = build()
        add_to_diagonal(matrix, noise + jitter * size)
        if (factor := cholesky(matrix)) is not None:
            return factor
    raise ModelError(
        "The covariance matrix is not positive definite, even with jitter. "
        "Check that the kernel is a valid covariance function and gives finite values."
    )
