"""A process's average over groups of inputs. That is a linear function of it, and so again a process."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nextbest.gp.kernels.base import Kernel, WithVariance
from nextbest.gp.latent import Latent, whole_groups
from nextbest.gp.means import Mean
from nextbest.gp.parts import Linearised
from nextbest.numerics.arrays import Array, like, namespace


def group_means(latent: Latent, size: int) -> Latent:
    """The process on rows (m, size · d), each of which holds `size` inputs of `latent` side by side.

    It gives means and variances, and cannot be conditioned further.
    """
    return replace(latent, mean=_MeanOfGroups(latent.mean, size), kernel=_KernelOfGroups(latent.kernel, size))


def _apart(groups: Array, size: int) -> Array:
    rows: Array = namespace(groups).reshape(groups, (groups.shape[0] * size, groups.shape[1] // size))
    return rows


@dataclass(frozen=True)
class _MeanOfGroups(Mean):
    mean: Mean
    members: int

    def __call__(self, x: Array) -> Array:
        return self.linearise(x).value

    def linearise(self, x: Array) -> Linearised:
        xp, size = namespace(x), self.members
        inner = self.mean.linearise(_apart(x, size))
        values = xp.mean(xp.reshape(inner.value, (*inner.value.shape[:-1], x.shape[0], size)), axis=-1)
        return inner._replace(
            value=values,
            by_inputs=lambda by: xp.reshape(inner.by_inputs(xp.repeat(by / size, size, axis=-1)), x.shape),
        )


@dataclass(frozen=True)
class _KernelOfGroups(Kernel):
    """Between groups and single inputs."""

    kernel: Kernel
    members: int

    def __call__(self, a: Array, b: Array) -> Array:
        xp, each = namespace(a), self.kernel(_apart(a, self.members), b)
        shape = *each.shape[:-2], a.shape[0], self.members, b.shape[0]
        means: Array = xp.mean(xp.reshape(each, shape), axis=-2)
        return means

    def linearise_with_variance(self, a: Array, b: Array) -> WithVariance:
        xp, chunks = namespace(a), whole_groups(a.shape[0], self.members)
        parts = [self._of_few(a[rows, :], b) for rows in chunks]

        def by_inputs(by_value: Array, by_variance: Array) -> Any:
            pairs = zip(parts, chunks, strict=True)
            return xp.concat(
                [each.by_inputs(by_value[..., at, :], by_variance[..., at]) for each, at in pairs]
            )

        values, variances, _ = zip(*parts, strict=True)
        return WithVariance(xp.concat(values, axis=-2), xp.concat(variances, axis=-1), by_inputs)

    def _of_few(self, a: Array, b: Array) -> WithVariance:
        """With A the matrix that averages inputs x, the covariances are A k(x, b) and A k(x, x) Aᵀ."""
        xp, x, count = namespace(a), _apart(a, self.members), b.shape[0]
        averaging = like(np.eye(a.shape[0]).repeat(self.members, axis=1) / self.members, a)
        whole = self.kernel.linearise_with_variance(x, xp.concat([b, x]))
        means = averaging @ whole.value

        def by_inputs(by_value: Array, by_variance: Array) -> Any:
            by_means = xp.concat([by_value, 2 * by_variance[..., None] * averaging], axis=-1)
            return xp.reshape(whole.by_inputs(averaging.T @ by_means, 0 * whole.variance), a.shape)

        return WithVariance(means[..., :count], xp.vecdot(means[..., count:], averaging), by_inputs)
