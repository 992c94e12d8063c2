"""A process on groups of inputs: jointly within each group, and as the mean of a group's measured values."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from nextbest.gp.latent import Latent, Moments
from nextbest.gp.warps import Warp
from nextbest.numerics.arrays import Array, like, namespace, summed, to_numpy

# Pairs across groups are worked out and dropped, so only about this many rows go together.
GROUPED_ROWS = 80
# A warp is differentiated over this distance in modelled units.
WARP_STEP = 1e-3


class Blocks(NamedTuple):
    """The `means` (s, m · size) in m groups, and the `covariances` (members, m, size, size) within each.

    With one fantasy in each member, `pullback` takes gradients by the two, and gives one by the inputs. That
    by the covariances must be symmetric.
    """

    means: Array
    covariances: Array
    pullback: Callable[[Array, Array], Array]


def blocks(latent: Latent, x: Array, size: int) -> Blocks:
    """At x: (m · size, d), whose consecutive rows form the groups."""
    x, count, step = like(x, latent.support), x.shape[0] // size, max(GROUPED_ROWS // size, 1)
    chunks = [(start, min(start + step, count)) for start in range(0, count, step)]
    parts = [_few_blocks(latent, x[start * size : stop * size, :], size) for start, stop in chunks]

    def pullback(by_means: Array, by_covariances: Array) -> Array:
        pairs = zip(parts, chunks, strict=True)
        return np.vstack(
            [
                each.pullback(by_means[:, a * size : b * size], by_covariances[:, a:b])
                for each, (a, b) in pairs
            ]
        )

    means, covariances, _ = zip(*parts, strict=True)
    return Blocks(np.hstack(means), np.concatenate(covariances, axis=1), pullback)


def _few_blocks(latent: Latent, x: Array, size: int) -> Blocks:
    xp, rows, known = namespace(x), x.shape[0], latent.support.shape[0]
    whole = latent.kernel.linearise_with_variance(x, xp.concat([latent.support, x]))
    trend, cross, shape = latent.mean.linearise(x), whole.value[..., :known], (-1, *(rows // size, size) * 2)
    explained = latent.times_root(cross)
    covariance = whole.value[..., known:] - explained @ explained.mT

    def pullback(by_means: Array, by_covariances: Array) -> Array:
        by_covariance = np.zeros(covariance.shape)
        np.einsum("kmimj->kmij", by_covariance.reshape(shape))[...] = 2 * by_covariances
        by_prior, by_rows = like(by_covariance, x), like(by_means.reshape(*covariance.shape[:-1], 1), x)
        by_cross = by_rows @ latent.weights.mT - latent.times_root(by_prior @ explained, transposed=True)
        by_kernel = whole.by_inputs(xp.concat([by_cross, by_prior], axis=-1), 0 * whole.variance)
        by_trend = by_means if trend.value.ndim > 1 else summed(by_means)
        return to_numpy(by_kernel + trend.by_inputs(like(by_trend, x)))

    means = to_numpy(trend.value + (cross @ latent.weights).mT).reshape(-1, rows)
    return Blocks(means, np.einsum("kmimj->kmij", to_numpy(covariance).reshape(shape)), pullback)


@dataclass(frozen=True, eq=False, kw_only=True)
class GroupMeans(Latent):
    """The mean over a group of the measured values, which `warp` maps back to the process's units.

    A row (`size` · d,) holds the group's inputs side by side. The mean is normal to first order in each
    value's error, which is the delta method, and exact under a straight warp. In measured units it would be
    far from normal where results are terrible, and would promise great gains there. It cannot be conditioned,
    so its fantasies are only so many `copies` of each member.
    """

    size: int
    warp: Warp
    copies: int = 1

    @classmethod
    def of(cls, latent: Latent, size: int, warp: Warp) -> Self:
        """From a `latent` that has one fantasy in each member."""
        arrays = latent.support, latent.weights, latent.root
        return cls(latent.mean, latent.kernel, *arrays, latent.triangular, size=size, warp=warp)

    def fantasise(self, x: Array, normals: Array, noise: Array | float = 0.0) -> tuple[Array, Latent]:
        assert not len(x)
        return normals, replace(self, copies=len(normals) // self.members) if self.members > 1 else self

    def means(self, x: Array) -> Array:
        values = self.warp.inverse(super().means(x.reshape(len(x) * self.size, -1)))
        return self.warp.forward(values.reshape(self.members, len(x), self.size).mean(axis=2))

    def moments(self, x: Array) -> Moments:
        x, shape = to_numpy(x), (self.members, len(x), self.size)
        means, covariances, by_inputs = blocks(self, x.reshape(len(x) * self.size, -1), self.size)
        values, slopes, bends = (each.reshape(shape) / self.size for each in self._expansion(means))
        mean = self.warp.forward(values.sum(axis=2))
        _, slope, bend = (each[..., None] for each in self._expansion(mean))
        slope = slope + (slope == 0)  # At a bound of the outcome, all the slopes are 0.
        weights = slopes / slope
        with_mean = np.vecdot(covariances, weights[:, :, None])
        variance = np.maximum(np.vecdot(with_mean, weights), 1e-200)

        def pullback(by_mean: Array, by_variance: Array) -> Array:
            by_mean, by_variance = (
                each.reshape(self.members, -1, len(x), 1).sum(axis=1) for each in (by_mean, by_variance)
            )
            through_weights = (with_mean * bends - variance[..., None] * bend * weights) / slope
            by_means = by_mean * weights + 2 * by_variance * through_weights
            by_covariances = (by_variance * weights)[..., None] * weights[:, :, None]
            return by_inputs(by_means.reshape(self.members, -1), by_covariances).reshape(x.shape)

        variances = variance.repeat(self.copies, axis=0) if self.members > 1 else variance[0]
        return Moments(mean.repeat(self.copies, axis=0), variances, pullback)

    def _expansion(self, means: Array) -> tuple[Array, Array, Array]:
        """The measured values at modelled `means` (members, n), and their first two derivatives."""
        low, middle, high = (self.warp.inverse(means + step) for step in (-WARP_STEP, 0, WARP_STEP))
        return middle, (high - low) / (2 * WARP_STEP), (high - 2 * middle + low) / WARP_STEP**2
