"""Exact inference for one output with Gaussian noise."""

import math
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from nextbest.gp.approximate import ApproximateFit
from nextbest.gp.fitting import FitCriterion, SingleOutput, marginal_likelihood, require_gaussian
from nextbest.gp.inputs import checked_inputs, checked_noise, checked_outputs
from nextbest.gp.kernels.base import lower_gram
from nextbest.gp.latent import FITTING_JITTER, Latent, jittered_cholesky
from nextbest.gp.likelihoods import Gaussian
from nextbest.gp.observations import Observations
from nextbest.gp.parts import flat
from nextbest.gp.posterior import MeasuredPosterior, Prediction
from nextbest.numerics.arrays import Array, Rng, like, namespace, to_numpy
from nextbest.numerics.linalg import add_to_diagonal, cholesky, diagonal, inverse_root, solve_from_factor
from nextbest.numerics.special import LOG_SQRT_2PI
from nextbest.numerics.threads import threads_for
from nextbest.support.errors import InvalidInput

# Beyond this, fitting needs several matrices of over 3 GB each.
MAX_POINTS = 20_000


@dataclass(frozen=True)
class GP(SingleOutput):
    """A Gaussian process for one output: by default a constant mean, Matérn 5/2 and learnt noise.

    `objective` is what fitting minimises: `marginal_likelihood` or `leave_one_out`. With a `likelihood`
    other than `Gaussian`, or with censored readings, it is always the first, and inference is approximate.
    """

    objective: FitCriterion = field(default=marginal_likelihood, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not callable(self.objective):
            raise InvalidInput(f"objective must be callable, such as leave_one_out, not {self.objective!r}.")

    def fit(
        self,
        x: Any,
        y: Any,
        noise: Any = None,
        *,
        start: Any = None,
        censoring: Any = None,
        gradients: Any = None,
    ) -> Any:
        """Learn the hyperparameters from x: (n, d) and y: (n,), and condition on the data.

        `noise` holds known standard deviations, (n,) or one for all, NaN where unknown; only `Gaussian`
        reads them. `start` is an earlier fit's `hyperparameters`, which `Fixed(...)` keeps without learning.
        `censoring` (n,) is 1 where the reading is known only to be above y, −1 where it is below, and
        otherwise 0. `gradients` (n, d) are the derivatives of y by x, NaN where unknown.
        """
        x = self.placed(x)
        data = Observations.of(x, y, noise, censoring, gradients)
        if (size := len(data.owners)) > MAX_POINTS:
            hint = "Use SparseGP." if gradients is None else "Each derivative counts as one, so give fewer."
            raise InvalidInput(f"GP takes at most {MAX_POINTS:,} points, not {size:,}. {hint}")
        with threads_for(size):
            if data.has_derivatives or data.censoring.any() or not isinstance(self.likelihood, Gaussian):
                fit = ApproximateFit(self, data)
                return fit.posterior(self.optimised(fit.loss, x, fit.scales, start), x)
            y, known = like(data.y, x), like(data.noise, x)
            shares = self.likelihood.shares(known)
            fitted = self.optimised(lambda model: model.loss(x, y, *shares), x, self.scales(x, y), start)
            return fitted.conditioned(x, y, known)

    @property
    def gaussian(self) -> Gaussian:
        """The likelihood, where only normal noise will do."""
        require_gaussian(self.likelihood)
        return cast(Gaussian, self.likelihood)

    def check(self, x: Array) -> None:
        super().check(x)
        if isinstance(self.likelihood, Gaussian) and np.ndim(self.likelihood.noise):
            raise InvalidInput("Gaussian.noise must be one number. Give one for each point as fit(noise=).")

    def loss(self, x: Array, y: Array, known_variance: Array, applies: Array) -> tuple[float, Array]:
        """The objective at this model's values, and its gradient. The last two are `Gaussian.shares`."""
        trend = self.mean.linearise(x)
        matrix, by_kernel = lower_gram(self.kernel, x)
        noise = self.gaussian.noise
        add_to_diagonal(matrix, known_variance + noise**2 * applies + FITTING_JITTER * diagonal(matrix))
        factor = cholesky(matrix)
        if factor is None:
            return math.inf, np.empty(0)
        loss, by_matrix, by_residuals = self.objective(factor, y - trend.value)
        by_diagonal = diagonal(by_matrix)
        by_noise = 2 * noise * namespace(x).vecdot(by_diagonal, applies)
        add_to_diagonal(by_matrix, FITTING_JITTER * by_diagonal)
        return loss, flat(trend.by_hyperparameters(-by_residuals), by_kernel(by_matrix), by_noise)

    def conditioned(self, x: Array, y: Array, known: Array) -> "ExactPosterior":
        """The posterior at this model's values, which must be plain numbers, for checked data."""
        xp = namespace(x)
        variances = self.noise_variances(known)
        prior = self.kernel.diagonal(x)
        factor = jittered_cholesky(
            lambda: lower_gram(self.kernel, x)[0], variances + FITTING_JITTER * prior, float(xp.max(prior))
        )
        residuals = y - self.mean(x)
        weights = solve_from_factor(factor, residuals)
        latent = Latent(self.mean, self.kernel, x, weights[:, None], inverse_root(factor), triangular=True)
        return ExactPosterior(self, x, latent, _evidence(latent, residuals), y, variances)

    def noise_variances(self, known: Array) -> Array:
        """The noise variance of points with `known` standard deviations, NaN where unknown."""
        known_variance, applies = self.gaussian.shares(known)
        variances: Array = known_variance + self.gaussian.noise**2 * applies
        return variances


@dataclass(frozen=True, eq=False, repr=False)
class ExactPosterior(MeasuredPosterior):
    """A `GP` conditioned on outputs `y`, which were measured with `variances`."""

    model: GP

    def leave_one_out(self) -> Prediction:
        """Each training measurement, noise included, as predicted from all the others."""
        root = self.latent.root
        variance = 1 / namespace(root).vecdot(root, root)
        return Prediction(self.y - self.latent.weights[:, 0] * variance, variance)

    def condition(self, x: Any, y: Any, noise: Any = None) -> "ExactPosterior":
        """This posterior with more points, and the same hyperparameters. It extends the factorisation."""
        xp = namespace(self.x)
        x = like(checked_inputs(x, self.x.shape[1]), self.x)
        y = checked_outputs(y, x)
        variances = self.model.noise_variances(like(checked_noise(noise, (x.shape[0],)), x))
        with threads_for(self.x.shape[0]):
            latent = self.latent.observe(x, y, variances)
        y = xp.concat([self.y, y])
        evidence = _evidence(latent, y - self.model.mean(latent.support))
        return ExactPosterior(
            self.model, latent.support, latent, evidence, y, xp.concat([self.variances, variances])
        )

    def __repr__(self) -> str:
        noises = np.sqrt(to_numpy(self.variances))
        if np.allclose(noises, self.model.gaussian.noise, atol=0):
            return super().__repr__()
        used = f"  With what is known, the points' noise is {noises.min():.4g} to {noises.max():.4g}."
        return f"{super().__repr__()}\n{used}"

    def _whitened_noise(self, count: int, rng: Rng) -> Array:
        normals = like(rng.standard_normal((self.x.shape[0], count)), self.x)
        return self.latent.root.T @ (self.variances[:, None] ** 0.5 * normals)


def _evidence(latent: Latent, residuals: Array) -> float:
    xp = namespace(residuals)
    fit = xp.sum(xp.log(diagonal(latent.root))) - 0.5 * xp.vecdot(latent.weights[:, 0], residuals)
    return float(fit - residuals.shape[0] * LOG_SQRT_2PI)
