"""How well sets of hyperparameters explain an outcome's results, and draws from their posterior."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nextbest.gp.propagation import Approximation, Readings, Sites, propagate
from nextbest.numerics.arrays import Array
from nextbest.numerics.linalg import add_to_diagonal, squared_distances
from nextbest.surrogates.kernel import AutomaticKernel
from nextbest.surrogates.priors import Prior
from nextbest.surrogates.targets import Targets, Warped

# The density of a mistaken reading, in standard deviations of the results: three in 1,000, over a range of
# ten.
MISTAKES = 3e-4
# With fewer results, nothing is known well enough to contradict one.
FEWEST_TO_CONTRADICT = 10
# Neighbours must be within this share of the inputs' range, and the reading beyond this share of the
# results'.
CLOSE = 0.2
# Noise is at least this share of the prior variance, or rounding error would spoil the posterior covariance.
JITTER = 1e-11
SWEEPS = 4
# No step moves a hyperparameter by more than this many of its prior's standard deviations.
LONGEST_STEP = 1.0
# Steps end when no member expects to gain this many nats.
TOLERANCE = 0.3
# A member whose peak has this many nats less mass than the best is stuck.
STUCK = 4.0


class Point(NamedTuple):
    """Members at z: (k, p), with their log posterior, its gradient and its curvature.

    The sites lie at `offsets` from the results. `misses` are the standardised leave-one-out errors.
    """

    z: Array
    height: Array
    gradient: Array
    curvature: Array
    offsets: Array
    variances: Array
    misses: Array


@dataclass(frozen=True, eq=False)
class Evidence:
    """`targets` at inputs x: (n, D), under `prior`, and with the prior mean `trend` (n,)."""

    prior: Prior
    x: Array
    targets: Targets
    trend: Array | float = 0.0

    def draws(self, start: Array, normals: Array, steps: int) -> Point:
        """Nearly draws from the posterior, after up to `steps` of Newton's method from `start`.

        Each climbs the posterior, tilted by its own fixed `normals` (k, p) times a root of the curvature. For
        a normal posterior that gives an exact draw (Papandreou and Yuille 2010), and zeros give the mode. The
        draws move smoothly as results come in, so a step or two from the last ones is enough.
        """
        here, lengths = self.at(start, climbing=steps > 0), np.ones((len(start), 1))
        for left in range(steps, 0, -1):
            if left in ((steps + 1) // 2, (steps + 3) // 4) and len(start) > 1:
                here = _rescued(here, normals)
            tilt = (np.linalg.cholesky(here.curvature) @ normals[..., None])[..., 0]
            step = np.linalg.solve(here.curvature, (here.gradient + tilt)[..., None])[..., 0]
            step *= lengths / np.maximum(np.abs(step).max(axis=1, keepdims=True) / LONGEST_STEP, 1)
            if (np.vecdot(step, here.gradient + tilt) < 2 * TOLERANCE).all():
                break
            there = self.at(here.z + step, here, climbing=left > 1)
            gained = there.height + np.vecdot(tilt, step) > here.height
            lengths = np.where(gained[:, None], np.minimum(1.5 * lengths, 1), lengths / 3)
            here = Point(*(np.where(gained, new.T, old.T).T for new, old in zip(there, here, strict=True)))
        return here

    def at(self, z: Array, near: Point | None = None, *, climbing: bool = True) -> Point:
        """The members z: (k, p), from the sites of a point `near` them. Only `climbing` needs derivatives."""
        values, slopes = self.prior.values(z)
        kernel, warped = self.prior.kernel(values), self.targets.warped(values @ self.prior.bend)
        noise = self.prior.variances(values, self._noise_weights, warped.log_noise)
        terms, effects = kernel.terms(self.x, self.x), self._effects
        covariance = (effects * kernel.effects[:, None, :]) @ effects.T
        parts = [(terms.joint, self.prior.joint), (terms.rough, self.prior.rough)]
        if self.targets.blocks is not None:
            parts.append(
                (self.targets.shared(self.prior.variances(values, self.prior.block[None])), self.prior.block)
            )
        for part, _ in parts:
            covariance += part
        add_to_diagonal(covariance, noise + JITTER * covariance.diagonal(0, 1, 2))

        residuals = warped.values - self.trend
        readings = Readings(residuals, self.targets.censoring, self._mistakes)
        sites = readings.first_sites() if near is None else Sites(residuals + near.offsets, near.variances)
        fit = propagate(covariance, readings, sites, SWEEPS)
        height = fit.evidence + warped.jacobian - 0.5 * np.vecdot(z, z)
        misses = np.where(self.targets.censoring, 1.0, fit.weights / np.sqrt(np.vecdot(fit.root, fit.root)))
        gradient, curvature = -z, np.zeros((*z.shape, z.shape[1]))
        if climbing:
            # With C the covariance and α its weights, the gradient is (αᵀ C′ α − tr C⁻¹ C′) / 2. The average
            # information αᵀ C′ C⁻¹ C′ α / 2 (Gilmour et al. 1995) is a curvature that costs no more.
            pushes, traces = self._derivatives(kernel, terms.slope(), parts, noise, warped, fit)
            by_bend = warped.jacobian_by_bend - np.vecdot(fit.weights, warped.values_by_bend)
            by_values = (
                0.5 * ((fit.weights[:, None, :] @ pushes)[:, 0] - traces) + by_bend[:, None] * self.prior.bend
            )
            shifts = 0.5**0.5 * pushes - warped.values_by_bend[..., None] * self.prior.bend
            whitened = (fit.root.mT @ shifts) * slopes[:, None, :]
            gradient, curvature = by_values * slopes - z, whitened.mT @ whitened
            add_to_diagonal(curvature, 1.0 + 1e-12 * curvature.diagonal(0, 1, 2))
        return Point(
            z, height, gradient, curvature, fit.sites.location - residuals, fit.sites.variance, misses
        )

    def _derivatives(
        self,
        kernel: AutomaticKernel,
        slope: Array,
        parts: list[tuple[Array, Array]],
        noise: Array,
        warped: Warped,
        fit: Approximation,
    ) -> tuple[Array, Array]:
        """C′ α (k, n, p) and tr C⁻¹ C′ (k, p), for the derivative C′ by each hyperparameter.

        `slope` is the joint part's. `parts` are the terms of C that only have a size, each with its weights.
        """
        prior, x, effects, width = self.prior, self.x, self._effects, self.x.shape[1]
        alpha, inverse = fit.weights[..., None], fit.root @ fit.root.mT

        # Σⱼ Sᵢⱼ (xᵢ − xⱼ)² αⱼ for each column, without the n × n × D differences.
        sums = slope @ (self._powers * alpha)
        spread = x * x * sums[..., -1:] - 2 * x * sums[..., width:-1] + sums[..., :width]
        sums = (inverse * slope) @ self._powers[:, width:]
        traced = 2 * (x * (x * sums[..., -1:] - sums[..., :-1])).sum(axis=1)
        pushes = (spread * kernel.precisions[:, None, :]) @ prior.relevances
        traces = (traced * kernel.precisions) @ prior.relevances

        pushes += effects @ ((kernel.effects[..., None] * (effects.T @ alpha)) * prior.effects)
        traces += (kernel.effects * ((inverse @ effects) * effects).sum(axis=1)) @ prior.effects

        for part, weights in parts:
            pushes += (part @ alpha) * weights
            traces += np.vecdot(inverse, part).sum(axis=1, keepdims=True) * weights

        weights = self._noise_weights + warped.log_noise_by_bend[..., None] * prior.bend
        pushes += noise[..., None] * alpha * weights
        traces += ((noise * inverse.diagonal(0, 1, 2))[:, None, :] @ weights)[:, 0]
        return 2 * pushes, 2 * traces

    @cached_property
    def _mistakes(self) -> Array:
        """(n,) the density of a mistake, for each reading that its two close neighbours contradict.

        Any other may be a narrow peak or a cliff, which are too dear to overlook.
        """
        values = self.targets.values
        if len(values) < FEWEST_TO_CONTRADICT or self.targets.blocks is not None:
            return np.zeros(len(values))
        distances = squared_distances(self.x, self.x) + np.eye(len(values))
        nearest = np.argpartition(distances, 1)[:, :2]
        witness = (np.take_along_axis(distances, nearest, 1) < CLOSE**2) & (
            self.targets.censoring[nearest] == 0
        )
        apart = np.abs(values[nearest] - values[:, None]).min(axis=1) > 2 * np.ptp(
            values[nearest], axis=1
        ) + CLOSE * np.ptp(values)
        return np.asarray(MISTAKES * (witness.all(axis=1) & apart))

    @cached_property
    def _effects(self) -> Array:
        return self.prior.basis(self.x)[0]

    @cached_property
    def _powers(self) -> Array:
        return np.hstack([self.x * self.x, self.x, np.ones((len(self.x), 1))])

    @cached_property
    def _noise_weights(self) -> Array:
        return self.prior.noise(self.targets.told)


def _rescued(point: Point, normals: Array) -> Point:
    """With the members that are stuck on a lesser peak moved to where the others are.

    A peak's mass is Laplace's: a draw lies half its squared normals below the top.
    """
    mass = point.height + 0.5 * (np.vecdot(normals, normals) - np.linalg.slogdet(point.curvature)[1])
    stuck, rows = mass < mass.max() - STUCK, np.arange(len(mass))
    rows[stuck] = np.resize(rows[~stuck], stuck.sum())
    return Point(*(each[rows] for each in point))
