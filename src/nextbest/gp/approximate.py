"""A `GP` whose readings are not normal, or are only limits, by expectation propagation."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nextbest.gp.latent import FITTING_JITTER, Latent
from nextbest.gp.layout import Layout
from nextbest.gp.likelihoods import Bernoulli, Gaussian, Likelihood
from nextbest.gp.parts import Scales, flat
from nextbest.gp.posterior import Posterior
from nextbest.gp.propagation import Approximation, Readings, Sites, propagate
from nextbest.gp.quadrature import Integrated, Link, explanations
from nextbest.numerics.arrays import Array, like, returned, to_numpy
from nextbest.numerics.linalg import add_to_diagonal
from nextbest.support.errors import ModelError

# The gradient of the evidence holds only where the sites have settled, so they settle closely.
SWEEPS, SETTLED = 60, 1e-3


class Propagation:
    """Readings y (n,) at x, with their `known` noise and `censoring`; and the best sites met so far."""

    def __init__(
        self, likelihood: Gaussian | Likelihood, x: Array, y: Array, known: Array, censoring: Array
    ) -> None:
        self.x, self.y, self.known, self.censoring = x, to_numpy(y), to_numpy(known), censoring
        self.peaks = self.guesses = self.y
        if isinstance(likelihood, Likelihood):
            layout = Layout(likelihood, Scales.of(x, y))
            self.peaks, self.guesses = explanations(layout.bind(layout.start), self.y)
        vague = np.abs(censoring) if isinstance(likelihood, Gaussian) else np.ones(len(self.y))
        self._sites = Sites(self.guesses[None], 0.3 * Scales.of(x, self.guesses).spread ** 2 * vague[None])
        self._lowest = math.inf

    def loss(self, model: Any) -> tuple[float, Array]:
        """Minus the log evidence at a `GP`'s values, and its gradient: that of normal noise at the sites."""
        trend, gram = model.mean.linearise(self.x), model.kernel.linearise(self.x, self.x)
        try:
            found, readings = self._propagated(model, to_numpy(trend.value), to_numpy(gram.value))
        except ModelError:
            return math.inf, np.empty(0)
        root, weights = found.root[0], found.weights[0]
        by_matrix = 0.5 * (root @ root.T - np.outer(weights, weights))
        if isinstance(readings, Integrated):
            own = -readings.by_hyperparameters(found.cavity, found.sites)
        else:
            own = 2 * model.likelihood.noise * by_matrix.diagonal() @ model.likelihood.shares(self.known)[1]
        by_mean = trend.by_hyperparameters(like(-weights, self.x))
        return -float(found.evidence[0]), flat(by_mean, gram.by_hyperparameters(like(by_matrix, self.x)), own)

    def conditioned(self, model: Any) -> "ApproximatePosterior":
        """The posterior at a `GP`'s values, which must be plain numbers."""
        x, likelihood = self.x, model.likelihood
        found, _ = self._propagated(model, to_numpy(model.mean(x)), to_numpy(model.kernel(x, x)))
        latent = Latent(model.mean, model.kernel, x, like(found.weights.T, x), like(found.root[0], x))
        if isinstance(likelihood, Gaussian):
            link, noise = None, np.median(model.noise_variances(self.known))
        else:
            link = Link.of(likelihood, self.y, self.peaks, Scales.of(x, self.guesses))
            exact = found.sites.variance[0, np.abs(self.censoring) == np.abs(self.censoring).min()]
            noise = 1.0 if isinstance(likelihood, Bernoulli) else 1 / np.mean(1 / exact)
        return ApproximatePosterior(model, x, latent, float(found.evidence[0]), self.y, link, float(noise))

    def _propagated(
        self, model: Any, trend: Array, gram: Array
    ) -> tuple[Approximation, Readings | Integrated]:
        covariance, readings = gram.copy(), self._readings(model.likelihood, trend)
        add_to_diagonal(covariance, FITTING_JITTER * gram.diagonal())
        if isinstance(readings, Readings):
            add_to_diagonal(covariance, model.noise_variances(self.known))
        start = Sites(self._sites.location - trend, self._sites.variance)
        found = propagate(covariance[None], readings, start, SWEEPS, SETTLED)
        if -found.evidence[0] < self._lowest:
            self._lowest = -found.evidence[0]
            self._sites = Sites(found.sites.location + trend, found.sites.variance)
        return found, readings

    def _readings(self, likelihood: Gaussian | Likelihood, trend: Array) -> Readings | Integrated:
        if isinstance(likelihood, Gaussian):
            return Readings((self.y - trend)[None], self.censoring)
        return Integrated(likelihood, self.y, self.peaks, self.censoring, trend)


@dataclass(frozen=True, eq=False, repr=False)
class ApproximatePosterior(Posterior):
    """A normal approximation to the function behind the readings `y`. `expected` is in their units."""

    y: Array
    link: Link | None
    typical_noise: float

    @property
    def noise_variance(self) -> float:
        """The variance of normal noise that would be as informative as a typical reading."""
        return self.typical_noise

    def expected(self, x: Any) -> Array:
        """The expected reading (m,) at x: (m, d), such as a chance or a rate."""
        prediction = self.predict(x)
        if self.link is None:
            return prediction.mean
        nodes, weights = np.polynomial.hermite_e.hermegauss(41)
        values = to_numpy(prediction.mean)[:, None] + to_numpy(prediction.std)[:, None] * nodes
        return returned(self.link.reading(values) @ weights / weights.sum(), x)
