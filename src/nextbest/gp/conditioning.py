"""The posterior given all points, under hyperparameter samples that may have been learnt from only some."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nextbest.gp.evidence import JITTER, Evidence, Modelled
from nextbest.gp.kernels.base import Kernel, lower_gram
from nextbest.gp.latent import Latent, jittered_cholesky
from nextbest.gp.means import Mean, ZeroMean
from nextbest.gp.observations import Observations
from nextbest.gp.propagation import Cavity, Sites
from nextbest.gp.sampling import Samples
from nextbest.gp.warps import Warp, Warped
from nextbest.numerics.arrays import Array, like, summed, to_numpy
from nextbest.numerics.linalg import along_a_slant, inverse_root

# From this many points on, an exact posterior costs more than a sparse one, which takes no derivatives.
SPARSE_FROM = 1100

NO_MEAN = ZeroMean(0.0)


def sorting_keys(x: Array) -> Array:
    """(n,) a number between 0 and 1 for each of x: (n, d). It is as good as random."""
    return np.asarray(np.sin(1e3 * along_a_slant(x)) / 2 + 0.5)


@dataclass(frozen=True, eq=False)
class Conditioning:
    """The `samples` that were `learnt` from some `rows` of the `whole` data.

    The data were put in this `order`, which is that of their `keys`. The samples may have been `restarted`.
    """

    whole: Evidence
    learnt: Evidence
    rows: Array
    order: Array
    keys: Array
    samples: Samples
    restarted: bool

    def latent(self, beside: Array) -> Latent:
        """The posterior given all the readings, on the device of `beside`."""
        data = self.whole.data
        if self.learnt is self.whole:
            return self._learnt_latent(beside)
        mean, kernel = self.parts(self.samples.values, beside)
        y, variances = (like(_unstacked(each), beside) for each in self.measurements)
        if (count := len(data.x)) >= SPARSE_FROM:
            from nextbest.gp.sparse import SparseGP

            x = like(data.x, beside)
            variances = variances[:count] + JITTER * kernel.diagonal(x)
            return replace(SparseGP(NO_MEAN, kernel).conditioned(x, y[:count], variances).latent, mean=mean)
        support = like(data.support, beside)

        def covariance() -> Array:
            if data.has_derivatives:
                return like(data.covariance(to_numpy(kernel(support, support))), beside)
            return lower_gram(kernel, support)[0]

        prior = kernel.diagonal(support)
        root = inverse_root(jittered_cholesky(covariance, variances + JITTER * prior, prior))
        weights, root = _on_support(data, root @ (root.mT @ y[..., None]), root)
        return Latent(mean, kernel, support, weights, root, triangular=True)

    def parts(self, values: Array, beside: Array) -> tuple[Mean, Kernel]:
        """The mean and the kernel at flat hyperparameters (k, P)."""
        model, (of_mean, of_kernel, _, _) = self.whole.model, self.whole.split(_unstacked(values))
        mean = model.mean if self.whole.fixed_mean else model.mean.stacked(of_mean)
        return mean, model.kernel.stacked(of_kernel, beside)

    @cached_property
    def warp(self) -> Warp:
        """The samples' warps."""
        return self.learnt.warping.warp(self.whole.split(self.samples.values)[3])

    @cached_property
    def warped(self) -> Warped:
        """All the readings under those."""
        return self.whole.warping.under(self.warp)

    @cached_property
    def modelled(self) -> Modelled:
        """All the readings. Only those that the samples were learnt from were tested for outliers."""
        return self.whole.modelled(self.samples.values, self.warped, outliers=False)

    @cached_property
    def sites(self) -> Sites:
        """Those of all the readings: as they were learnt, or else matched once to the learnt posterior."""
        (_, residuals, noise, matching), samples, data = self.modelled, self.samples, self.whole.data
        if self.learnt is self.whole:
            return Sites(residuals + samples.offsets, samples.variances)
        sites = Sites(residuals.copy(), np.zeros(residuals.shape))
        if matching:
            first = matching.first_sites()
            mean = np.zeros(residuals.shape)
            variance = np.ones(residuals.shape)
            others = np.setdiff1d(np.flatnonzero(first.variance[0]), self.rows)
            latent = replace(self._learnt_latent(data.x), mean=NO_MEAN)
            mean[:, others], variance[:, others] = latent.marginals(data.x[others])
            sites = Sites(*np.array(matching.matched(Cavity(mean, variance + noise.variances), first)[0]))
        learnt = np.flatnonzero(np.isin(data.owners, self.rows))
        sites.location[:, learnt] = residuals[:, learnt] + samples.offsets
        sites.variance[:, learnt] = samples.variances
        return sites

    @property
    def measurements(self) -> Sites:
        """The sites with the noise added: normal measurements that say the same as the readings."""
        return Sites(self.sites.location, self.sites.variance + self.modelled.noise.variances)

    @cached_property
    def outliers(self) -> Array:
        """The rows of the given data that most of the samples set aside."""
        if not (self.whole.has_normal_noise and self.samples.variances.any()):
            return np.empty(0, dtype=int)
        is_set_aside = (self.sites.variance > 0) & (self.whole.warping.censoring == 0)
        return np.asarray(self.order[np.flatnonzero(summed(is_set_aside) > len(is_set_aside) / 2)])

    def known_means(self, x: Array, latent: Latent) -> Array | None:
        """The means (k, m) at x: (m, d) if all of them are training inputs, where exact inference has them.

        With measurements y of variances D, (K + D) α = y, so the means K α are y − D α.
        """
        data = self.whole.data
        if len(data.x) >= SPARSE_FROM or data.has_derivatives:
            return None
        rows = self.keys[:-1].searchsorted(sorting_keys(x) - 1e-10)
        if not (data.x[rows] == x).all():
            return None
        (y, variances), weights = self.measurements, to_numpy(latent.weights)[..., 0]
        return np.asarray((self.modelled.trend + y - variances * weights)[:, rows])

    def _learnt_latent(self, beside: Array) -> Latent:
        data, samples = self.learnt.data, self.samples
        arrays = _on_support(data, samples.weights[..., None], samples.root)
        weights, root = (like(_unstacked(each), beside) for each in arrays)
        return Latent(*self.parts(samples.values, beside), like(data.support, beside), weights, root, True)


def _on_support(data: Observations, *of_readings: Array) -> list[Array]:
    """Weights or roots over the readings, as those over the support."""
    if not data.has_derivatives:
        return list(of_readings)
    return [like(data.to_support(to_numpy(each)), each) for each in of_readings]


def _unstacked(stack: Array) -> Array:
    """One sample alone needs no first axis, and is quicker without."""
    return stack[0] if len(stack) == 1 else stack
