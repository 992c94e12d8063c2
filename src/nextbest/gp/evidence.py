"""The evidence (the log marginal likelihood) of k sets of hyperparameters at once, for any kind of reading.

The readings have the covariance C = L K Lᵀ + noise, and residuals r from the prior mean. Expectation
propagation turns those that are not normal into sites, which count as further noise. With α = C⁻¹ r, the
gradient by a hyperparameter is (αᵀ C′ α − tr C⁻¹ C′) / 2 − αᵀ r′.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from nextbest.gp.fitting import SingleOutput
from nextbest.gp.kernels.base import Gram
from nextbest.gp.layout import Layout
from nextbest.gp.likelihoods import Bernoulli, Likelihood, Noise, NoiseModel, NormalNoise
from nextbest.gp.observations import Observations
from nextbest.gp.parts import Scales
from nextbest.gp.propagation import Approximation, Matching, Readings, Sites, given, propagate
from nextbest.gp.quadrature import Integrated, Link, explanations, is_location
from nextbest.gp.warps import Warped, Warping
from nextbest.numerics.arrays import Array
from nextbest.numerics.differentiate import jacobian
from nextbest.numerics.linalg import add_to_diagonal
from nextbest.support.errors import InvalidInput

# Noise is at least this share of the prior variance, or rounding error would spoil the posterior covariance.
JITTER = 1e-11


class Sweeps(NamedTuple):
    """The most sweeps of propagation from no sites, and from those of similar hyperparameters.

    They end once no value would move by `settled` standard deviations.
    """

    cold: int
    warm: int
    settled: float


class Explained(NamedTuple):
    """The values of f that explain the readings (n,) best, and moderate `guesses` that do nearly as well."""

    peaks: Array
    guesses: Array


def explained(model: SingleOutput, data: Observations) -> Explained | None:
    """None if the likelihood puts f in the readings' own units. Poisson's, for one, does not."""
    if isinstance(model.likelihood, NormalNoise):
        return None
    if data.has_derivatives:
        raise InvalidInput("gradients need a Gaussian likelihood.")
    layout = Layout(model.likelihood, Scales.of(data.x, data.y))
    found = Explained(*explanations(layout.bind(layout.start), data.y))
    return None if is_location(data.y, found.peaks) else found


class Modelled(NamedTuple):
    """The readings under k sets of hyperparameters: their prior mean `trend` (k, N), their `residuals`
    from that, their noise and their likelihood.

    There is no `matching` if they are all plain values with normal noise.
    """

    trend: Array
    residuals: Array
    noise: Noise
    matching: Matching | None


class Evaluation(NamedTuple):
    """The evidence (k,) of k sets of P hyperparameters, and its `gradient` (k, P) if that was asked for.

    The curvature is about `curvature`ᵀ `curvature`, from that (k, N, P). The sites lie at `offsets` (k, N)
    from the residuals, and have `variances`. `root` (k, N, N) is one of C⁻¹, and `weights` (k, N) are α.
    """

    evidence: Array
    offsets: Array
    variances: Array
    root: Array
    weights: Array
    gradient: Array | None = None
    curvature: Array | None = None


@dataclass(frozen=True, eq=False)
class Evidence:
    """That of the observations in `warping`, whose modelled values have about this `spread`.

    The `model` has plain values, which only give the hyperparameters' shapes. Flat hyperparameters are the
    model's, followed by the warp's. `fixed_mean` says that all sets have the model's own mean.
    """

    model: SingleOutput
    warping: Warping
    spread: float
    sweeps: Sweeps
    explained: Explained | None = None
    fixed_mean: bool = False

    def at(self, values: Array, near: Sites | None = None, derivatives: int = 0) -> Evaluation:
        """At flat hyperparameters (k, P), starting from the offsets and variances of sites `near` them.

        One of `derivatives` gives the gradient, and two give the curvature as well.
        """
        of_mean, of_kernel, _, of_warp = self.split(values)
        warped, by_strength = self.warping.linearise(of_warp)
        gram, (_, residuals, noise, matching) = self._grams(of_kernel), self.modelled(values, warped)
        covariance = self.data.covariance(gram.value)
        add_to_diagonal(covariance, noise.variances + JITTER * covariance.diagonal(0, 1, 2))
        if matching is None:
            fit = given(covariance, Sites(residuals, np.zeros(residuals.shape)))
        elif near:
            sites = Sites(residuals + near.location, near.variance.copy())
            fit = propagate(covariance, matching, sites, self.sweeps.warm, self.sweeps.settled)
        else:
            fit = propagate(
                covariance, matching, matching.first_sites(), self.sweeps.cold, self.sweeps.settled
            )
        offsets = fit.sites.location - residuals
        found = Evaluation(
            fit.evidence + warped.log_jacobian, offsets, fit.sites.variance, fit.root, fit.weights
        )
        if not derivatives:
            return found

        alpha, inverse = fit.weights[..., None], fit.root @ fit.root.mT
        pulls = alpha * alpha.mT - inverse
        by_log_sd = (pulls.diagonal(0, 1, 2) * noise.variances)[:, None, :]
        # Each part gives its gradient (k, q), and C′ α / √2 − r′ (k, N, q) for the curvature.
        pushes = 2**0.5 * noise.variances[..., None] * alpha
        parts = [
            self._by_mean(of_mean, alpha),
            self._by_kernel(gram, alpha, pulls, derivatives),
            ((by_log_sd @ noise.by_values)[:, 0], pushes * noise.by_values),
            (0 * of_warp, np.zeros((*residuals.shape, of_warp.shape[1]))),
        ]
        if by_strength:
            by_noise = (noise.by_slope * by_strength.log_slopes + noise.by_stretch * by_strength.log_stretch)[
                ..., None
            ]
            by_residuals = by_strength.values[..., None]
            gradient = (
                by_strength.log_jacobian[:, None] + (by_log_sd @ by_noise - alpha.mT @ by_residuals)[:, 0]
            )
            parts[3] = gradient, pushes * by_noise - by_residuals
        if isinstance(matching, Integrated):
            parts[2] = self._by_likelihood(matching, fit)
        gradients, shifts = zip(*parts, strict=True)
        # The average information αᵀ C′ C⁻¹ C′ α / 2 (Gilmour et al. 1995) is a curvature that costs no more.
        curvature = fit.root.mT @ np.concatenate(shifts, axis=2) if derivatives > 1 else None
        return found._replace(gradient=np.concatenate(gradients, axis=1), curvature=curvature)

    def rows(self, rows: Array) -> "Evidence":
        """That of only some of the points."""
        found = self.explained and Explained(*(each[rows] for each in self.explained))
        return replace(self, warping=self.warping.rows(rows), explained=found)

    def modelled(self, values: Array, warped: Warped, *, outliers: bool = True) -> Modelled:
        """The `warped` readings under flat hyperparameters (k, P). Some may be `outliers`, or else none."""
        (of_mean, _, of_likelihood, _), likelihood = self.split(values), self.model.likelihood
        blank, censoring = np.zeros((len(values), len(self.data.owners))), self.warping.censoring
        trend = blank + (self._own_trend if self.fixed_mean else np.array([*map(self._trend, of_mean)]))
        if isinstance(likelihood, Likelihood):
            y = peaks = guesses = blank + warped.values
            if self.explained:
                peaks, guesses = (blank + each for each in self.explained)
            first = Sites(guesses - trend, blank + 0.3 * self.spread**2)
            each = [likelihood.with_values(own) for own in of_likelihood]
            noise = Noise(blank, np.zeros((*blank.shape, 0)), blank)
            return Modelled(
                trend, guesses - trend, noise, Integrated(each, y, peaks, censoring, trend, first)
            )
        residuals, noise = warped.values - trend, self._noise(of_likelihood, warped)
        densities = self._outlier_densities if outliers else 0 * censoring
        matching = (
            Readings(residuals, censoring, densities, self.spread)
            if censoring.any() or densities.any()
            else None
        )
        return Modelled(trend, residuals, noise, matching)

    def typical_noise(self, noise: Array, site_variances: Array) -> Array:
        """(k, 1) the variance of normal noise that would be as informative as a typical reading."""
        if self.has_normal_noise:
            count = len(self.data.y)
            return np.sort(noise[:, :count])[:, [count // 2]]
        if isinstance(self.model.likelihood, Bernoulli):
            return np.ones((len(noise), 1))
        is_limit = np.abs(self.data.censoring)
        return np.asarray(
            1 / np.mean(1 / site_variances[:, is_limit == is_limit.min()], axis=1, keepdims=True)
        )

    def link(self, values: Array) -> Link | None:
        """From the readings' units to the function's at flat hyperparameters (P,), if the two differ."""
        if not (self.explained and isinstance(self.model.likelihood, Likelihood)):
            return None
        likelihood = self.model.likelihood.with_values(self.split(values)[2])
        (peaks, guesses) = self.explained
        return Link.of(likelihood, self.data.y, peaks, Scales.of(self.data.x, guesses))

    def split(self, values: Array) -> tuple[Array, Array, Array, Array]:
        """The hyperparameters (..., q) of the mean, the kernel, the likelihood and the warp."""
        first, second, third = self._ends
        return values[..., :first], values[..., first:second], values[..., second:third], values[..., third:]

    @property
    def data(self) -> Observations:
        """The observations, as the warp has censored them."""
        return self.warping.data

    @property
    def has_normal_noise(self) -> bool:
        """Whether a reading that is neither a limit nor an outlier needs no site."""
        return isinstance(self.model.likelihood, NormalNoise)

    def _by_mean(self, values: Array, alpha: Array) -> tuple[Array, Array]:
        if self.fixed_mean:
            return 0 * values, np.zeros((*alpha.shape[:2], values.shape[1]))
        slopes = np.array([jacobian(self._trend, own) for own in values])
        return (alpha.mT @ slopes)[:, 0], slopes

    def _by_kernel(self, gram: Gram, alpha: Array, pulls: Array, derivatives: int) -> tuple[Array, Array]:
        data = self.data
        gradient = 0.5 * gram.pullback(data.to_support(data.to_support(pulls).mT))
        if derivatives < 2:
            return gradient, alpha
        return gradient, data.read(gram.by_rows(0.5**0.5 * data.to_support(alpha).mT))

    def _by_likelihood(self, matching: Integrated, fit: Approximation) -> tuple[Array, Array]:
        """The curvature is the scores' sum of squares, so they are divided by the root that `at` applies."""
        scores = matching.scores(fit.cavity, fit.sites)
        return scores.sum(axis=1), np.linalg.solve(fit.root.mT, scores)

    def _trend(self, values: Array) -> Array:
        return self.data.read(self.model.mean.with_values(values)(self.data.support)[:, None])[:, 0]

    @cached_property
    def _own_trend(self) -> Array:
        return self.data.read(self.model.mean(self.data.support)[:, None])[:, 0]

    @cached_property
    def _ends(self) -> list[int]:
        return list(accumulate(part.size for _, part in self.model.children()))

    @cached_property
    def _grams(self) -> Callable[[Array], Gram]:
        return self.model.kernel.grams(self.data.support)

    @cached_property
    def _noise(self) -> NoiseModel:
        assert isinstance(self.model.likelihood, NormalNoise)
        return self.model.likelihood.noise_model(self.data)

    @cached_property
    def _outlier_densities(self) -> Array:
        assert isinstance(self.model.likelihood, NormalNoise)
        return self.data.padded(self.model.likelihood.outlier_densities(self.data))
