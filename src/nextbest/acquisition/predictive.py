"""One outcome's model as an acquisition sees it: jointly normal over points."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nextbest.acquisition.outcome import Outcome, for_fantasies
from nextbest.gp.groups import blocks
from nextbest.gp.latent import Latent, jittered_cholesky
from nextbest.numerics.arrays import Array, Rng, like, to_numpy
from nextbest.numerics.special import base_samples
from nextbest.search.score import Score
from nextbest.support.errors import InvalidInput

# A gain of 2% in a score that is a logarithm is not worth more search.
LOG_TOLERANCE = 2e-2

# Values (m,), and what gives their gradients by the three arguments of a `Formula`.
FormulaResult = tuple[Array, Callable[[], tuple[Array, Array, Array]]]
# It takes means (w, m), variances (w, m) and covariances with the anchors (w, m, a).
Formula = Callable[[Array, Array, Array], FormulaResult]


@dataclass(frozen=True, eq=False)
class Predictive:
    """An even mixture of w Gaussian processes on points (m, P), in the units that the model works in.

    The first axis of every array has the w fantasies: the members of the model, or fantasies of them.
    `noise` (w, 1) is the variance of a new measurement.
    """

    noise: Array
    _outcome: Outcome
    _latent: Latent
    _sign: float

    def moments(self, points: Array) -> tuple[Array, Array]:
        """The means and the variances of the true values, each (w, m)."""
        mean, variance = self._latent.marginals(self._outcome.transform(points))
        return self._sign * mean, variance

    def covariance(self, a: Array, b: Array) -> Array:
        """(w, m, n) between points a: (m, P) and b: (n, P)."""
        each = self._latent.covariance(self._outcome.transform(a), self._outcome.transform(b))
        each = each.reshape(self._latent.members, len(a), len(b))
        return np.broadcast_to(for_fantasies(each, len(self.noise)), (len(self.noise), len(a), len(b)))

    def joint(self, batches: Array) -> tuple[Array, Array]:
        """The means (w, m, q) and the covariances (w, m, q, q) within each of `batches` (m, q, P)."""
        count, size, _ = batches.shape
        means, each, _ = blocks(self._latent, self._outcome.transform(np.concatenate(batches)), size)
        each = np.broadcast_to(for_fantasies(each, len(self.noise)), (len(self.noise), count, size, size))
        return self._sign * means.reshape(-1, count, size), each

    def sample(self, points: Array, count: int, rng: Rng) -> Array:
        """Joint draws (w, count, m) of the true values."""
        mean, covariance = self.moments(points)[0], self.covariance(points, points)
        factor = jittered_cholesky(covariance.copy, 0.0, self._prior(points))
        return mean[:, None] + rng.standard_normal((len(mean), count, len(points))) @ factor.mT

    def fantasise(self, points: Array, count: int, rng: Rng) -> tuple[Array, Self]:
        """`count` fantasised measurements (w · count, b) at points (b, P), and the model after each."""
        return self._fantasised(points, base_samples(len(self.noise) * count, len(points), rng))

    def given(self, points: Array) -> Self:
        """The model once points (b, P) are measured and turn out as predicted, which only narrows it."""
        return self._fantasised(points, np.zeros((len(self.noise), len(points))))[1] if len(points) else self

    def measured(self, values: Array) -> Array:
        """Modelled `values` (w, ...) in the outcome's own units and direction."""
        return self._outcome.warp.inverse(self._sign * values)

    def score(self, anchors: Array, formula: Formula, tolerance: float = LOG_TOLERANCE) -> Score:
        """The score, with its exact gradient, that `formula` makes of a point's covariance with `anchors`."""
        transform, members, sign = self._outcome.transform, self._latent.members, self._sign
        if len(self.noise) > members:
            raise InvalidInput("score needs a model with no fantasies. Use given(points) for pending points.")
        unit = float(self._prior(anchors).max()) ** 0.5 or 1.0
        latent = self._latent.towards(transform(anchors), unit)

        def linearise(points: Array) -> tuple[Array, Callable[[], Array]]:
            means, variances, pullback = latent.moments(transform(points))
            means = means.reshape(members, -1, len(points))
            variance = variances.reshape(members, -1, len(points))[:, 0]
            values, slopes = formula(sign * means[:, 0], variance, unit * (means[:, 1:] - means[:, :1]).mT)

            def gradient() -> Array:
                by_mean, by_variance, by_cross = slopes()
                by_first = sign * by_mean - unit * by_cross.sum(axis=2)
                by_means = np.concatenate([by_first[:, None], unit * by_cross.mT], axis=1)
                by_variances = np.zeros(variances.shape)
                by_variances.reshape(members, -1, len(points))[:, 0] = by_variance
                return transform.pullback(points, pullback(np.concatenate(by_means), by_variances))

            return values, gradient

        width = members * (1 + self._latent.support.shape[0]) + 8 * len(anchors)
        score = Score.with_gradient(linearise, width=width, tolerance=tolerance)
        return score if self._outcome.smooth else replace(score, linearise=None, smooth=False)

    def _prior(self, points: Array) -> Array:
        inputs = like(self._outcome.transform(points), self._latent.support)
        return np.asarray(np.atleast_2d(to_numpy(self._latent.kernel.diagonal(inputs))).max(axis=0))

    def _fantasised(self, points: Array, normals: Array) -> tuple[Array, Self]:
        latent, count = self._latent, len(normals) // len(self.noise)
        repeater = np.eye(latent.weights.shape[-1]).repeat(count, axis=1)
        latent = replace(latent, weights=latent.weights @ like(repeater, latent.root))
        noise = self.noise[:: len(self.noise) // latent.members]
        values, latent = latent.fantasise(
            self._outcome.transform(points), normals, noise if latent.members > 1 else noise[0]
        )
        return self._sign * values, replace(self, noise=self.noise.repeat(count, axis=0), _latent=latent)
