"""Kernels that depend only on the distance between points, measured in lengthscales."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from nextbest.gp.inputs import check_one_or_each
from nextbest.gp.kernels.base import Differentiated, RandomFeatures, default_scale
from nextbest.gp.parts import (
    Differentiable,
    Fixed,
    Hyperparameter,
    Learnt,
    Linearised,
    Scales,
    ShapeParameter,
    WithPullback,
    differenced_hyperparameters,
    flat,
    hyperparameter_names,
    unmarked,
)
from nextbest.gp.priors import LogNormal
from nextbest.numerics.arrays import Array, Rng, fetched, like, namespace
from nextbest.numerics.differentiate import central
from nextbest.numerics.linalg import squared_distances
from nextbest.support.errors import InvalidInput

# Typical distances grow with √d, so the prior lengthscale does too (Hvarfner et al. 2024).
LENGTHSCALE_PER_ROOT_DIMENSION = 0.3
# The shape of the gamma that Matérn frequencies are drawn by: one in twenty is then 30 times the usual.
HEAVY_TAIL = 0.4


def default_lengthscales(span: Array) -> Learnt:
    """Lengthscales for inputs that each range over `span`."""
    typical = LENGTHSCALE_PER_ROOT_DIMENSION * math.sqrt(len(span)) * span
    return Learnt(typical, (1e-4 * span, 1e4 * span), LogNormal(typical, 1.25))


@dataclass(frozen=True)
class Stationary(Differentiated):
    """scale² · profile(‖(a − b) / lengthscales‖²). Your own needs only `profile`, with profile(0) = 1.

    `lengthscales` is one number for all inputs or, by default, one for each. With `groups`, which
    numbers the columns from 0, the columns of a group share theirs. `scale` is a standard deviation.
    """

    lengthscales: Hyperparameter = field(default=None, kw_only=True)
    scale: Hyperparameter = field(default=None, kw_only=True)
    groups: tuple[int, ...] | None = field(default=None, kw_only=True, repr=False)

    array_methods = (*Differentiated.array_methods, "profile", "slope")
    constant_variance = True

    def profile(self, squared_distance: Array) -> Array:
        """The correlation at each squared distance."""
        raise NotImplementedError(f"{type(self).__name__} needs a profile(self, squared_distance) method.")

    def slope(self, squared_distance: Array, correlation: Array) -> Array:
        """The derivative of the profile, whose value is given: by finite differences, unless overridden."""
        size = squared_distance + 1e-8
        return central(lambda t: self.profile(size * (1 + 10 * t))) / (10 * size)

    def frequency_scales(self, count: int, rng: Rng) -> tuple[Array, Array] | None:
        """Draws s with weights, so that s times a standard normal has the profile's spectrum, if known."""
        return None

    def defaults(self, scales: Scales) -> Mapping[str, Learnt | Fixed]:
        span = scales.span
        if self.groups is not None:
            if len(self.groups) != len(span):
                raise InvalidInput(f"groups has {len(self.groups)} entries, but x has {len(span)} columns.")
            if set(self.groups) != set(range(len(set(self.groups)))):
                raise InvalidInput(f"groups must be numbered from 0 without a gap, not {self.groups}.")
            span = np.bincount(self.groups, span) / np.bincount(self.groups)
        check_one_or_each(f"{type(self).__name__}.lengthscales", self.lengthscales, len(span))
        if np.ndim(scale := unmarked(self.scale)):
            raise InvalidInput(f"{type(self).__name__}.scale must be one number, not {scale!r}.")
        return {"lengthscales": default_lengthscales(span), "scale": default_scale(scales.spread)}

    def linearise(self, a: Array, b: Array) -> Linearised:
        xp = namespace(a)
        lengths, variance = like(self._column_lengths(), a), self.scale**2
        origin = b[:1, :]  # distances lose precision far from the origin
        a, b = (a - origin) / lengths, (b - origin) / lengths
        distances = squared_distances(a, b)
        correlation = self.profile(distances)

        def by_hyperparameters(gradient: Array) -> Array:
            # Σᵢⱼ wᵢⱼ (aᵢ − bⱼ)² for each column, without the n × m × d differences.
            weights = gradient * self.slope(distances, correlation)
            spread = xp.sum(weights, axis=1) @ (a * a) + xp.sum(weights, axis=0) @ (b * b)
            spread -= 2 * xp.vecdot(a.T, (weights @ b).T)
            by_scale = 2 * self.scale * xp.sum(xp.vecdot(gradient, correlation))
            by_lengths, by_scale = fetched(spread / lengths, by_scale)
            own = flat(self._pooled(by_lengths * (-2 * variance)), by_scale)
            if len(hyperparameter_names(self)) == 2:
                return own
            shape = differenced_hyperparameters(self, lambda k: k.profile(distances), gradient, skip=2)
            return flat(own, variance * shape)

        def by_inputs(gradient: Array) -> Array:
            weights = gradient * self.slope(distances, correlation)
            pulled: Array = (xp.sum(weights, axis=1)[:, None] * a - weights @ b) * (2 * variance / lengths)
            return pulled

        return Linearised(variance * correlation, by_hyperparameters, by_inputs)

    def diagonal(self, x: Array) -> Array:
        origin = namespace(x).zeros(1, dtype=x.dtype, device=x.device)
        variances: Array = 0 * x[:, 0] + self.scale**2 * self.profile(origin)
        return variances

    def random_features(self, dimension: int, count: int, rng: Rng) -> RandomFeatures:
        drawn = self.frequency_scales(count, rng)
        if drawn is None:
            return super().random_features(dimension, count, rng)
        sizes, weights = drawn
        frequencies = (
            rng.standard_normal((dimension, count)) * sizes / np.reshape(self._column_lengths(), (-1, 1))
        )
        phases = rng.uniform(0, 2 * math.pi, count)
        amplitudes = self.scale * np.sqrt(2 * weights)

        def linearise(x: Array) -> WithPullback:
            xp, sizes, rates = namespace(x), like(amplitudes, x), like(frequencies, x)
            angles = x @ rates + like(phases, x)
            return sizes * xp.cos(angles), lambda by: (by * xp.sin(angles)) @ (-sizes * rates).T

        return Differentiable(linearise)

    def _column_lengths(self) -> Hyperparameter:
        if self.groups is None or isinstance(self.lengthscales, float):
            return self.lengthscales
        return np.take(self.lengthscales, self.groups)

    def _pooled(self, by_column: Array) -> Array:
        if isinstance(self.lengthscales, float):
            return np.array([by_column.sum()])
        return by_column if self.groups is None else np.bincount(self.groups, by_column)


@dataclass(frozen=True)
class RBF(Stationary):
    """exp(−r² / 2): functions that are smooth to every order."""

    def profile(self, squared_distance: Array) -> Array:
        correlation: Array = namespace(squared_distance).exp(-0.5 * squared_distance)
        return correlation

    def slope(self, squared_distance: Array, correlation: Array) -> Array:
        return -0.5 * correlation

    def frequency_scales(self, count: int, rng: Rng) -> tuple[Array, Array]:
        return np.ones(count), np.ones(count)


@dataclass(frozen=True)
class Matern(Stationary):
    """Functions with no derivative (nu = 0.5), one (1.5) or two (2.5)."""

    nu: ShapeParameter = 2.5

    def __post_init__(self) -> None:
        if self.nu not in (0.5, 1.5, 2.5):
            raise InvalidInput(f"Matern's nu must be 0.5, 1.5 or 2.5, not {self.nu!r}. RBF is the limit.")

    def profile(self, squared_distance: Array) -> Array:
        xp = namespace(squared_distance)
        r = xp.sqrt(2 * self.nu * squared_distance)
        correlation: Array = xp.exp(-r)
        if self.nu > 1:
            r += 1.0
            if self.nu > 2:
                r += 5 / 3 * squared_distance
            correlation *= r
        return correlation

    def slope(self, squared_distance: Array, correlation: Array) -> Array:
        xp = namespace(squared_distance)
        r = xp.sqrt(2 * self.nu * squared_distance)
        if self.nu < 1:
            factor, divisor = -0.5, xp.where(r > 0, r, xp.full_like(r, math.inf))
        elif self.nu < 2:
            factor, divisor = -1.5, 1 + r
        else:  # −5/6 (1 + r) e⁻ʳ, with e⁻ʳ taken from the correlation
            r += 1.0
            factor, divisor = r, -1.2 * r
            divisor -= 2 * squared_distance
        slope: Array = factor * correlation
        slope /= divisor
        return slope

    def frequency_scales(self, count: int, rng: Rng) -> tuple[Array, Array]:
        # Gamma(ν) precisions make the frequencies Student-t. What data leave unknown lies in that tail,
        # so they are drawn from a gamma with a heavier one, and weighted.
        precisions = rng.gamma(HEAVY_TAIL, 1 / HEAVY_TAIL, count) + 1e-30

        def log_density(shape: float) -> Array:
            return np.asarray(shape * (np.log(shape * precisions) - precisions) - math.lgamma(shape))

        return 1 / np.sqrt(precisions), np.exp(log_density(self.nu) - log_density(HEAVY_TAIL))


@dataclass(frozen=True)
class RationalQuadratic(Stationary):
    """A mixture of RBF kernels over many lengthscales; tends to RBF as `alpha` grows."""

    alpha: Hyperparameter = None

    def defaults(self, scales: Scales) -> Mapping[str, Learnt | Fixed]:
        return {**super().defaults(scales), "alpha": Learnt(2.0, (1e-2, 1e4), LogNormal(2.0, 2.0))}

    def profile(self, squared_distance: Array) -> Array:
        correlation: Array = (1 + squared_distance / (2 * self.alpha)) ** -self.alpha
        return correlation

    def slope(self, squared_distance: Array, correlation: Array) -> Array:
        slope: Array = -correlation / (2 + squared_distance / self.alpha)
        return slope

    def frequency_scales(self, count: int, rng: Rng) -> tuple[Array, Array]:
        return np.sqrt(rng.gamma(self.alpha, 1 / self.alpha, count)), np.ones(count)
