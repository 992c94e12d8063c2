"""Laplace's approximation to the posterior of the differences in utility (Chu and Ghahramani 2005).

The matrix D of the comparisons is split into A P, of which one is the identity. So the coordinates P f are
the differences or the items' utilities, whichever are fewer.

The prior covariance of the coordinates is L Lᵀ, so the differences are z = offset + A L v, where v is
standard normal. Nothing inverts L, which is why duplicate items and repeated comparisons are harmless.
"""

from typing import NamedTuple

import numpy as np

from nextbest.gp.latent import JITTERS, jittered_cholesky
from nextbest.gp.preference.comparisons import Comparisons, Identity
from nextbest.gp.preference.likelihoods import AnswerLikelihood, Expansion
from nextbest.numerics.arrays import Array, like, namespace, to_numpy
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


class Laplace:
    """The approximation for a prior with `trend` (n,) and `covariance` (n, n) at the compared items.

    Its `mode` is sought from the differences `guess` (k,). `evidence` is the log probability of the answers,
    and `variances` (k,) are the posterior ones of the differences.
    """

    def __init__(
        self,
        likelihood: AnswerLikelihood,
        comparisons: Comparisons,
        trend: Array,
        covariance: Array,
        guess: Array,
    ) -> None:
        self.likelihood, self.comparisons = likelihood, comparisons
        by_item = len(comparisons) > len(comparisons.rows)
        self._to_coordinates = Identity() if by_item else comparisons  # P
        self._to_differences = comparisons if by_item else Identity()  # A
        self._offset = comparisons.times(to_numpy(trend))

        def prior() -> Array:
            reduced = self._to_coordinates.times(self._to_coordinates.times(covariance).T)
            copy: Array = namespace(reduced).asarray(reduced, copy=True)
            return copy

        size = float(to_numpy(diagonal(covariance)).max()) or 1.0
        self._prior_root = jittered_cholesky(prior, JITTERS[1] * size, size)  # L
        self.mode = self._most_probable(guess)
        factor = self._safe_factor(self.mode.likelihood)
        self.evidence = self.mode.log_posterior - float(np.log(to_numpy(diagonal(factor))).sum())
        root = self._prior_root @ inverse_root(factor)
        self._posterior_covariance = root @ root.T
        self.variances = self._to_differences.variances(self._posterior_covariance)

    def gradients(self) -> tuple[Array, Array, Array]:
        """The evidence's gradient by the trend, by the covariance and by the likelihood's hyperparameters.

        The mode moves with each of them, and moves the determinant (Rasmussen and Williams 5.5.1).
        """
        weighted, lifted = self._to_differences.weighted, self._to_coordinates.transposed_times
        at_mode = self.mode.likelihood
        change, by_precision = at_mode.sensitivities(), -0.5 * self.variances
        by_mode = by_precision * change.precision_by_z
        by_slope = self._pushed(self._solved(self._factor(at_mode), self._pulled(by_mode)))
        weights = self.comparisons.transposed_times(at_mode.slope)
        through_mode = self.comparisons.transposed_times(by_mode - at_mode.curvature * by_slope)

        # With Λ = Aᵀ W A and Σ the posterior covariance, the log determinant's gradient is Λ − Λ Σ Λ.
        shortfall = weighted(at_mode.precision, self._posterior_covariance).T
        add_to_diagonal(shortfall, -1.0)
        by_determinant = weighted(0.5 * at_mode.precision, shortfall)
        by_covariance = lifted(lifted(by_determinant).T)
        by_covariance += like((0.5 * weights + through_mode)[:, None] * weights, by_covariance)
        by_likelihood = change.value.sum(axis=1) + change.precision @ by_precision + change.slope @ by_slope
        return like(weights + through_mode, by_covariance), by_covariance, by_likelihood

    def weights_and_root(self) -> tuple[Array, Array]:
        """The posterior in the terms of a `Latent` on the items: weights (n, 1) and a root (n, r)."""
        at_mode, prior = self.mode.likelihood, self._prior_root
        precision = self._to_differences.weighted(at_mode.precision, like(np.eye(prior.shape[0]), prior))
        half = symmetric_root(precision)
        seen = half.T @ prior
        root = half @ inverse_root(jittered_cholesky(lambda: seen @ seen.T, 1.0, 1.0))
        weights = like(self.comparisons.transposed_times(at_mode.slope)[:, None], prior)
        return weights, self._to_coordinates.transposed_times(root)

    def cavities(self) -> tuple[Array, Array]:
        """The means and variances (wins,) of the differences, each with its own answer divided out."""
        at_mode, wins, variances = (
            self.mode.likelihood,
            self.comparisons.wins,
            np.maximum(self.variances, 0.0),
        )
        variances = variances / np.maximum(1 - variances * at_mode.precision, 1e-12)
        means = self.mode.differences - variances * at_mode.slope
        return means[:wins], variances[:wins]

    def _most_probable(self, guess: Array) -> _Point:
        """By Newton's method with a line search."""
        near = self.likelihood.expansion(guess, self.comparisons.wins)
        pull = self._pulled(near.slope + near.precision * (guess - self._offset))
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
        return self._prior_root.T @ self._to_differences.weighted(weights, self._prior_root)

    def _pushed(self, whitened: Array) -> Array:
        """A L `whitened`."""
        return self._to_differences.times(to_numpy(self._prior_root @ like(whitened, self._prior_root)))

    def _pulled(self, values: Array) -> Array:
        """(A L)ᵀ `values`."""
        totals = self._to_differences.transposed_times(values)
        return to_numpy(like(totals, self._prior_root) @ self._prior_root)

    def _solved(self, factor: Array, right: Array) -> Array:
        return to_numpy(solve_from_factor(factor, like(right, factor)))
