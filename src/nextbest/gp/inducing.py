"""Which rows of a large data set stand for all of it. The choices are deterministic, and made in NumPy."""

import numpy as np

from nextbest.gp.kernels.base import Kernel
from nextbest.gp.latent import jittered_cholesky
from nextbest.gp.parts import Scales
from nextbest.numerics.arrays import Array, in_chunks, like, to_numpy
from nextbest.numerics.linalg import inverse_root, pivots

# The share of the inducing points that is kept for the highest outputs, where a maximiser needs detail.
BEST_SHARE = 0.25
# Candidates for each inducing point. More would cost their cube, and favour the edges of the data.
CANDIDATES = 2
# A point is redundant if the chosen ones leave less than this share of the prior variance at it.
REDUNDANT = 1e-12


def learning_rows(x: Array, count: int) -> Array:
    """At most `count` rows of x: (n, d) to learn hyperparameters from.

    Half of the weight goes by distance from the centre (Bachem et al. 2018), so that a dense cluster
    shows the noise and the points around it still show the lengthscales.
    """
    x = to_numpy(x)
    offsets = (x - x.mean(axis=0)) / Scales.of(x).span
    distances = np.vecdot(offsets, offsets)
    return np.sort(_weighted_sample(distances + distances.mean(), count))


def inducing_rows(kernel: Kernel, x: Array, y: Array, count: int) -> tuple[Array, Array]:
    """At most `count` rows of x: (n, d) in all: some among the highest y, and some to cover the rest."""
    inputs, prior = to_numpy(x), to_numpy(kernel.diagonal(x))
    size = float(prior.max())

    def covariance(a: Array, b: Array) -> Array:
        return to_numpy(kernel(like(a, x), like(b, x)))

    kept = max(int(BEST_SHARE * count), 1)
    highest = np.lexsort([-to_numpy(y), prior <= REDUNDANT * size])[: CANDIDATES * kept]
    best = highest[pivots(covariance(inputs[highest], inputs[highest]), REDUNDANT * size)[:kept]]
    if len(best) == count:
        return best, best[:0]
    root = inverse_root(jittered_cholesky(lambda: covariance(inputs[best], inputs[best]), 0.0, size))

    def features(rows: Array) -> Array:
        return covariance(rows, inputs[best]) @ root

    left = prior - in_chunks(lambda rows: np.sum(features(rows) ** 2, axis=1), inputs, len(best))
    candidates = _weighted_sample(left, CANDIDATES * (count - len(best)))
    pool, explained = inputs[candidates], features(inputs[candidates])
    others = pivots(covariance(pool, pool) - explained @ explained.T, REDUNDANT * size)
    return best, candidates[others[: count - len(best)]]


def _weighted_sample(weights: Array, count: int) -> Array:
    """Distinct rows, drawn in proportion to `weights`. A row keeps its lot when more rows are appended."""
    lots = np.random.default_rng(0).exponential(size=len(weights))
    return np.argsort(-weights / lots, kind="stable")[:count]
