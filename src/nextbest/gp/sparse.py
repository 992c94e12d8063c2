"""Inference for one output through a few inducing points, at a cost linear in the number of points.

The approximation is FITC (Snelson and Ghahramani 2006): what the inducing points cannot explain of a training
point counts as extra noise there. So the best points, being inducing, are honoured as by a `GP`. The other
inducing points get the extra noise of a typical point, or on noise-free data they alone would decide the fit.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from nextbest.gp.exact import GP
from nextbest.gp.fitting import BFGS, Process, require_gaussian
from nextbest.gp.inputs import checked_noise, checked_outputs
from nextbest.gp.kernels.base import Kernel
from nextbest.gp.latent import FITTING_JITTER, VARIANCE_FLOOR, Latent, jittered_cholesky
from nextbest.gp.likelihoods import Gaussian
from nextbest.gp.parts import Scales
from nextbest.gp.posterior import MeasuredPosterior, Prediction
from nextbest.numerics.arrays import Array, in_chunks, like, namespace, taken, to_numpy
from nextbest.numerics.linalg import diagonal, inverse_root, pivots, symmetric_root
from nextbest.numerics.special import LOG_SQRT_2PI
from nextbest.numerics.threads import threads_for
from nextbest.support.scalars import checked_count

# The share of the inducing points that is kept for the highest outputs, where a maximiser needs detail.
BEST_SHARE = 0.25
# Candidates for each inducing point. More would cost their cube, and favour the edges of the data.
CANDIDATES = 2
# A point is redundant if the chosen ones leave less than this share of the prior variance at it.
REDUNDANT = 1e-12
# Choosing them holds a few matrices of one and a half times as many rows, which are then 0.3 GB each.
MAX_INDUCING = 4_000
# Hyperparameters are learnt exactly from this many points, or from as many as are inducing.
LEARNING_POINTS = 700
# It replaces the default optimiser on a sample, whose luck matters more than the last tenth of a nat.
SAMPLE_OPTIMIZER = BFGS(tolerance=0.1)
# Enough rows for matrix products to run at full speed, and few enough to stay near the cache.
BLOCK_ROWS = 256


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


@dataclass(frozen=True)
class SparseGP(Process):
    """A `GP` for many points, summarised at up to `inducing` of them.

    These are dense where y is high, and cover the rest of the data. With no more points than that, the
    result is that of `GP`.
    """

    likelihood: Gaussian = field(default_factory=Gaussian)
    inducing: int = 400

    def __post_init__(self) -> None:
        super().__post_init__()
        require_gaussian(self.likelihood)
        checked_count("inducing", self.inducing, most=MAX_INDUCING)

    def fit(self, x: Any, y: Any, noise: Any = None, *, start: Any = None) -> "SparsePosterior":
        """Learn the hyperparameters from a sample of x: (n, d) and y: (n,), and condition on all of them.

        `noise` and `start` are as for `GP.fit`.
        """
        x = self.placed(x)
        y = checked_outputs(y, x)
        known = checked_noise(noise, (x.shape[0],))
        rows = learning_rows(x, max(LEARNING_POINTS, self.inducing))
        exact = GP(
            **{each.name: getattr(self, each.name) for each in fields(self) if each.name != "inducing"}
        )
        if len(rows) < x.shape[0] and self.optimizer == Process.optimizer:
            exact = replace(exact, optimizer=SAMPLE_OPTIMIZER)
        learnt = exact.fit(taken(x, rows), taken(y, rows), known[rows], start=start).model
        with threads_for(self.inducing):
            model = self.changed(dict(learnt.children()))
            return model.conditioned(x, y, learnt.noise_variances(like(known, x)))

    def conditioned(self, x: Array, y: Array, variances: Array) -> "SparsePosterior":
        """The posterior at this model's values: a linear regression on features Φ, with noise D."""
        xp = namespace(x)
        basis = Basis.of(self.kernel, x, y, self.inducing)
        count, residuals = basis.support.shape[0], y - self.mean(x)
        # The residuals ride along as a last column, so one product gives Φᵀ D⁻¹ Φ, Φᵀ D⁻¹ r and rᵀ D⁻¹ r.
        moments, volume = like(np.zeros((count + 1, count + 1)), x), 0.0
        for rows, features, noise in basis.blocks(x, variances):
            scaled = xp.concat([features, residuals[rows, None]], axis=1) * noise[:, None] ** -0.5
            moments += scaled.T @ scaled
            volume += xp.sum(xp.log(noise))
        precision = moments[:count, :count]
        factor = jittered_cholesky(lambda: xp.asarray(precision, copy=True), 1.0, float(xp.max(precision)))
        weight_root = inverse_root(factor)
        fitted = moments[count, :count] @ weight_root

        misfit = float(moments[count, count] - xp.vecdot(fitted, fitted))
        volume = float(volume + 2 * xp.sum(xp.log(diagonal(factor))))
        evidence = -0.5 * (misfit + volume) - x.shape[0] * LOG_SQRT_2PI
        weights = basis.root @ (weight_root @ fitted[:, None])
        root = basis.root @ symmetric_root(like(np.eye(count), x) - weight_root @ weight_root.T)
        latent = Latent(self.mean, self.kernel, basis.support, weights, root)
        return SparsePosterior(self, x, latent, evidence, y, variances, basis, weight_root)


@dataclass(frozen=True, eq=False)
class Basis:
    """Features k(x, `support`) `root`, whose weights have a white prior, for one set of training points.

    `padding` (n,) is the extra noise of the inducing points that are only there to cover the data.
    """

    kernel: Kernel
    support: Array
    root: Array
    padding: Array

    @classmethod
    def of(cls, kernel: Kernel, x: Array, y: Array, count: int) -> Self:
        """At most `count` features for the data."""
        xp = namespace(x)
        best, cover = inducing_rows(kernel, x, y, count)
        support = taken(x, np.concatenate([best, cover]))
        size = float(xp.max(kernel.diagonal(support)))
        root = inverse_root(jittered_cholesky(lambda: kernel(support, support), 0.0, size))
        basis = cls(kernel, support, root, np.zeros(x.shape[0]))
        _, typical = basis.features(taken(x, learning_rows(x, BLOCK_ROWS)))
        covering = np.isin(np.arange(x.shape[0]), cover)
        return replace(basis, padding=like(covering * float(xp.mean(typical)), x))

    def features(self, x: Array) -> tuple[Array, Array]:
        """The features (rows, m) at x, and the prior variance (rows,) that they leave unexplained."""
        xp, prior = namespace(x), self.kernel.diagonal(x)
        features = self.kernel(x, self.support) @ self.root
        return features, xp.maximum(prior - xp.vecdot(features, features), FITTING_JITTER * prior)

    def blocks(self, x: Array, variances: Array) -> Iterator[tuple[slice, Array, Array]]:
        """Successive rows of the training inputs, their features, and their `variances` made up to D."""
        for first in range(0, x.shape[0], BLOCK_ROWS):
            rows = slice(first, min(first + BLOCK_ROWS, x.shape[0]))
            features, unexplained = self.features(x[rows, :])
            yield rows, features, variances[rows] + unexplained + self.padding[rows]


@dataclass(frozen=True, eq=False, repr=False)
class SparsePosterior(MeasuredPosterior):
    """A `SparseGP` conditioned on outputs `y`, which were measured with `variances`.

    The inducing points are `latent.support`. `weight_root` is a root of the feature weights' covariance.
    """

    model: SparseGP
    basis: Basis
    weight_root: Array

    def leave_one_out(self) -> Prediction:
        """Each training measurement, noise included, as predicted from all the others."""
        xp = namespace(self.x)
        errors, variances = self.y - self.predict(self.x).mean, xp.empty_like(self.y)
        with threads_for(self.model.inducing):
            for rows, features, noise in self.basis.blocks(self.x, self.variances):
                spread = features @ self.weight_root
                leverage = xp.clip(xp.vecdot(spread, spread) / noise, None, 1 - VARIANCE_FLOOR)
                errors[rows] /= 1 - leverage
                variances[rows] = noise / (1 - leverage)
        return Prediction(self.y - errors, variances)
