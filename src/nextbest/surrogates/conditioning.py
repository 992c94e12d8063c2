"""The automatic model's posterior, given the results that its members learnt from, or given more."""

from collections.abc import Callable

import numpy as np

from nextbest import gp
from nextbest.gp import Posterior, ZeroMean
from nextbest.gp.gram import lower_gram
from nextbest.gp.latent import Latent, jittered_cholesky
from nextbest.gp.propagation import Cavity, Readings, Sites
from nextbest.numerics.arrays import Array, in_chunks, like, to_device
from nextbest.numerics.linalg import inverse_root
from nextbest.surrogates.kernel import AutomaticKernel

# Past this many results an exact posterior costs more than a sparse one.
SPARSE_FROM = 1100

NO_MEAN = ZeroMean(0.0)


def placed(learnt: Latent, device: str | None) -> Posterior:
    """The `learnt` process as it is, on `device`."""
    assert isinstance(learnt.kernel, AutomaticKernel)
    x = to_device(learnt.support, device)
    kernel = learnt.kernel.mapped(put := _putting(x, len(learnt.root)))
    latent = Latent(NO_MEAN, kernel, x, put(learnt.weights), put(learnt.root), triangular=True)
    return Posterior(kernel, x, latent, np.nan)


def conditioned(
    kernel: AutomaticKernel, x: Array, sites: Sites, blocks: Array | None, shift: Array, device: str | None
) -> Posterior:
    """Given `sites` at x: (n, D). Those in one of the `blocks` share an offset of variance `shift`."""
    (y, variances), sparse = sites, len(x) >= SPARSE_FROM
    if sparse and blocks is not None:
        y = y - _block_offsets(kernel, x, y[0], variances[0], blocks)
    put = _putting(x := to_device(x, device), len(y))
    kernel, y, variances = kernel.mapped(put), put(y), put(variances)
    if sparse:
        return gp.SparseGP(NO_MEAN, kernel).conditioned(x, y, variances)

    def covariance() -> Array:
        gram = lower_gram(kernel, x)[0]
        return gram if blocks is None else gram + put(shift[..., None] * (blocks == blocks[:, None]))

    root = inverse_root(jittered_cholesky(covariance, variances, kernel.diagonal(x)))
    latent = Latent(NO_MEAN, kernel, x, root @ (root.mT @ y[..., None]), root, triangular=True)
    return Posterior(kernel, x, latent, np.nan)


def extended(learnt: Latent, x: Array, rows: Array, readings: Readings, known: Sites, noise: Array) -> Sites:
    """Sites for all results: `known` at the `rows` that were `learnt` from, and else from its forecast."""

    def predicted(some: Array) -> Array:
        return np.array([each.reshape(len(noise), -1) for each in learnt.moments(some)[:2]]).T

    sites = readings.first_sites()
    if len(limits := np.setdiff1d(np.flatnonzero(readings.censoring), rows)):
        mean, variance = in_chunks(predicted, x[limits], learnt.root[..., 0].size).T
        others = Readings(readings.values[:, limits], readings.censoring[limits])
        matched, _ = others.matched(Cavity(mean, variance + noise[:, limits]), others.first_sites())
        sites.location[:, limits], sites.variance[:, limits] = matched
    sites.location[:, rows], sites.variance[:, rows] = known
    return sites


def _putting(beside: Array, members: int) -> Callable[[Array], Array]:
    """What puts an array of `members` on the device of another. One member alone needs no axis."""
    return lambda each: like(each[0] if members == 1 else each, beside)


def _block_offsets(kernel: AutomaticKernel, x: Array, y: Array, variances: Array, blocks: Array) -> Array:
    """(n,) the mean residual of each result's block, by backfitting, where one covariance is too large."""
    model, offsets = gp.SparseGP(NO_MEAN, kernel.mapped(lambda each: each[0])), np.zeros(len(x))
    for vagueness in (10.0, 1.0, 0.1, 0.01):  # Vague fits leave the offsets in the residuals.
        residuals = y - model.conditioned(x, y - offsets, variances + vagueness).latent.means(x)[0]
        offsets = (np.bincount(blocks, residuals) / np.maximum(np.bincount(blocks), 1))[blocks]
    return offsets
