"""Laplace's approximation to the posterior of the differences in utility (Chu and Ghahramani 2005).

The prior covariance of the coordinates is L Lᵀ, so the differences are z = offset + A L v, where v is
standard normal. Nothing inverts L, which is why duplicate items and repeated comparisons are harmless.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nextbest.gp.latent import JITTERS, jittered_cholesky
from nextbest.gp.preference.comparisons import Comparisons, Coordinates
from nextbest.gp.preference.likelihoods import AnswerLikelihood, Expansion
from nextbest.numerics.arrays import Array, like, to_numpy
from nextbest.numerics.linalg import (
    add_to_diagonal,
    cholesky,
    diagonal,
    inverse_root,
    solve_from_factor,
    symmetric_root,
)

# Newton's method ends with a step that gains less than this many nats; its square is what then remains.
NEWTON_TOLERANCE = 1e-5
NEWTON_STEPS = 100
# A step that loses is halved at most this often.
HALVINGS = 30


class _Point(NamedTuple):
    """A value of v, with its differences, their likelihood, and the log posterior up to a constant."""

    whitened: Array
    differences: Array
    likelihood: Expansion
    log_posterior: float


@dataclass(frozen=True, eq=False)
class Laplace:
    """The approximation for a prior with `trend` (n,) and `covariance` (n, n) at the compared items.

    `guess` (k,) holds differences from which to seek the mode.
    """

    likelihood: AnswerLikelihood
    comparisons: Comparisons
    coordinates: Coordinates
    trend: Array
    covariance: Array
    guess: Array

    @cached_property
    def mode(self) -> _Point:
        """The most probable point, by Newton's method with a line search."""
        near = self.likelihood.expansion(self.guess, self.comparisons.wins)
        pull = self._pulled(near.slope + near.precision * (self.guess - self._offset))
        point = self._at(self._solved(self._safe_factor(near), pull))
        for _ in range(NEWTON_STEPS):
            uphill = self._pulled(point.likelihood.slope) - point.whitened
            step = self._solved(self._factor(point.likelihood), uphill)
            if step @ uphill < 2 * NEWTON_TOLERANCE:
                return self._at(point.whitened + step)
            trials = (self._at(point.whitened + 0.5**halvings * step) for halvings in range(HALVINGS))
            better = next((trial for trial in trials if trial.log_posterior > point.log_posterior), None)
            if better is None:
                break
            point = better
        return point

    @property
    def evidence(self) -> float:
        """The log probability of the answers."""
        return self.mode.log_posterior - float(np.log(to_numpy(diagonal(self._precision_factor))).sum())

    @property
    def variances(self) -> Array:
        """The posterior variance of each difference, (k,)."""
        return self.coordinates.variances(self._posterior_covariance)

    def gradients(self) -> tuple[Array, Array, Array]:
        """The evidence's gradient by the trend, by the covariance and by the likelihood's hyperparameters.

        The mode moves with each of them, and moves the determinant (Rasmussen and Williams 5.5.1).
        """
        coordinates, at_mode = self.coordinates, self.mode.likelihood
        change, by_precision = at_mode.sensitivities(), -0.5 * self.variances
        by_mode = by_precision * change.precision_by_z
        by_slope = self._pushed(self._solved(self._factor(at_mode), self._pulled(by_mode)))
        weights = self.comparisons.totals(at_mode.slope)
        through_mode = self.comparisons.totals(by_mode - at_mode.curvature * by_slope)

        # With Λ = Aᵀ W A and Σ the posterior covariance, the log determinant's gradient is Λ − Λ Σ Λ.
        shortfall = coordinates.weighted(at_mode.precision, self._posterior_covariance).T
        add_to_diagonal(shortfall, -1.0)
        by_determinant = coordinates.weighted(0.5 * at_mode.precision, shortfall)
        by_covariance = coordinates.lifted(coordinates.lifted(by_determinant).T)
        by_covariance += like((0.5 * weights + through_mode)[:, None] * weights, by_covariance)
        by_likelihood = change.value.sum(axis=1) + change.precision @ by_precision + change.slope @ by_slope
        return like(weights + through_mode, by_covariance), by_covariance, by_likelihood

    def weights_and_root(self) -> tuple[Array, Array]:
        """The posterior in the terms of a `Latent` on the items: weights (n, 1) and a root (n, r)."""
        at_mode, prior = self.mode.likelihood, self._prior_root
        precision = self.coordinates.weighted(at_mode.precision, like(np.eye(prior.shape[0]), prior))
        half = symmetric_root(precision)
        seen = half.T @ prior
        root = half @ inverse_root(jittered_cholesky(lambda: seen @ seen.T, 1.0, 1.0))
        return like(self.comparisons.totals(at_mode.slope)[:, None], prior), self.coordinates.lifted(root)

    @cached_property
    def _offset(self) -> Array:
        return self.comparisons.differences(to_numpy(self.trend))

    @cached_property
    def _prior_root(self) -> Array:
        """L."""
        size = float(to_numpy(diagonal(self.covariance)).max()) or 1.0
        return jittered_cholesky(lambda: self.coordinates.reduced(self.covariance), JITTERS[1] * size, size)

    @cached_property
    def _precision_factor(self) -> Array:
        return self._safe_factor(self.mode.likelihood)

    @cached_property
    def _posterior_covariance(self) -> Array:
        root = self._prior_root @ inverse_root(self._precision_factor)
        covariance: Array = root @ root.T
        return covariance

    def _at(self, whitened: Array) -> _Point:
        differences = self._offset + self._pushed(whitened)
        likelihood = self.likelihood.expansion(differences, self.comparisons.wins)
        return _Point(whitened, differences, likelihood, likelihood.value - 0.5 * float(whitened @ whitened))

    def _factor(self, likelihood: Expansion) -> Array:
        """The factor of the log posterior's curvature in v, or of its precision if that is indefinite."""
        matrix = self._information(likelihood.curvature)
        add_to_diagonal(matrix, 1.0)
        factor = cholesky(matrix)
        return self._safe_factor(likelihood) if factor is None else factor

    def _safe_factor(self, likelihood: Expansion) -> Array:
        return jittered_cholesky(lambda: self._information(likelihood.precision), 1.0, 1.0)

    def _information(self, weights: Array) -> Array:
        """(A L)ᵀ diag(`weights`) A L."""
        return self._prior_root.T @ self.coordinates.weighted(weights, self._prior_root)

    def _pushed(self, whitened: Array) -> Array:
        """A L `whitened`."""
        return self.coordinates.differences(to_numpy(self._prior_root @ like(whitened, self.covariance)))

    def _pulled(self, values: Array) -> Array:
        """(A L)ᵀ `values`."""
        return to_numpy(like(self.coordinates.totals(values), self.covariance) @ self._prior_root)

    def _solved(self, factor: Array, right: Array) -> Array:
        return to_numpy(solve_from_factor(factor, like(right, factor)))
