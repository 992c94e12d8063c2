"""Kernels that are not stationary: of trends, categories, tasks, fingerprints and warped inputs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from nextbest.gp.inputs import check_one_or_each
from nextbest.gp.kernels.base import Differentiated, Kernel, RandomFeatures, Transformed, default_scale
from nextbest.gp.kernels.stationary import RBF
from nextbest.gp.parts import (
    Differentiable,
    Fixed,
    Hyperparameter,
    Learnt,
    Linearised,
    Scales,
    WithPullback,
    flat,
    summed_like,
)
from nextbest.gp.priors import LogNormal, Normal
from nextbest.numerics.arrays import Array, Rng, like, namespace


@dataclass(frozen=True)
class Linear(Differentiated):
    """scale² (a − centre) · (b − centre) / lengthscales²: planes through the centre.

    The centre is held at 0 and the lengthscales at 1 unless you give them, so the slopes have sd `scale`.
    """

    scale: Hyperparameter = None
    centre: Hyperparameter = None
    lengthscales: Hyperparameter = None

    def defaults(self, scales: Scales) -> Mapping[str, Learnt | Fixed]:
        check_one_or_each("Linear.centre", self.centre, len(scales.span))
        check_one_or_each("Linear.lengthscales", self.lengthscales, len(scales.span))
        reach = float(np.linalg.norm(np.abs(scales.low) + scales.span))
        return {
            "scale": default_scale(scales.spread / reach),
            "centre": Fixed(0.0),
            "lengthscales": Fixed(1.0),
        }

    def linearise(self, a: Array, b: Array) -> Linearised:
        xp, lengths, variance = namespace(a), like(self.lengthscales, a), self.scale**2
        a, b = self._scaled(a), self._scaled(b)

        def by_hyperparameters(gradient: Array) -> Array:
            to_a = gradient @ b
            products = xp.vecdot(a.T, to_a.T)
            by_centre = xp.sum(to_a, axis=0) + xp.sum(gradient, axis=1) @ a
            return flat(
                2 * self.scale * xp.sum(products),
                summed_like(self.centre, by_centre * (-variance / lengths)),
                summed_like(self.lengthscales, products * (-2 * variance / lengths)),
            )

        return Linearised(
            (variance * a) @ b.T, by_hyperparameters, lambda gradient: gradient @ b * (variance / lengths)
        )

    def diagonal(self, x: Array) -> Array:
        scaled = self._scaled(x)
        variance: Array = self.scale**2 * namespace(x).vecdot(scaled, scaled)
        return variance

    def random_features(self, dimension: int, count: int, rng: Rng) -> RandomFeatures:
        slopes = self.scale * rng.standard_normal((dimension, count))
        by_inputs = slopes.T / self.lengthscales
        return Differentiable(
            lambda x: (self._scaled(x) @ like(slopes, x), lambda by: by @ like(by_inputs, x))
        )

    def _scaled(self, x: Array) -> Array:
        scaled: Array = (x - like(self.centre, x)) / like(self.lengthscales, x)
        return scaled


@dataclass(frozen=True)
class Periodic(Kernel):
    """scale² exp(−2 Σ sin²(π (a − b) / period) / lengthscales²): an RBF kernel on circles."""

    period: Hyperparameter = None
    lengthscales: Hyperparameter = None
    scale: Hyperparameter = None

    constant_variance = True

    def defaults(self, scales: Scales) -> Mapping[str, Learnt | Fixed]:
        span = scales.span
        check_one_or_each("Periodic.period", self.period, len(span))
        check_one_or_each("Periodic.lengthscales", self.lengthscales, len(span))
        return {
            "period": Learnt(span / 2, (1e-4 * span, 1e2 * span), LogNormal(span / 2, 3.0)),
            "lengthscales": Learnt(np.ones(len(span)), (1e-2, 1e3), LogNormal(1.0, 1.25)),
            "scale": default_scale(scales.spread),
        }

    def __call__(self, a: Array, b: Array) -> Array:
        return RBF(lengthscales=1.0, scale=self.scale)(self._on_circles(a), self._on_circles(b))

    def random_features(self, dimension: int, count: int, rng: Rng) -> RandomFeatures:
        features = RBF(lengthscales=1.0, scale=self.scale).random_features(2 * dimension, count, rng)
        return lambda x: features(self._on_circles(x))

    def _on_circles(self, x: Array) -> Array:
        xp = namespace(x)
        angles, radii = 2 * math.pi * x / like(self.period, x), 1 / like(self.lengthscales, x)
        points: Array = xp.concat([radii * xp.cos(angles), radii * xp.sin(angles)], axis=1)
        return points


@dataclass(frozen=True)
class Categorical(Kernel):
    """scale² exp(−Σ [a ≠ b] / lengthscales), for columns whose numbers are only labels."""

    lengthscales: Hyperparameter = None
    scale: Hyperparameter = None

    constant_variance = True

    def defaults(self, scales: Scales) -> Mapping[str, Learnt | Fixed]:
        count = len(scales.span)
        check_one_or_each("Categorical.lengthscales", self.lengthscales, count)
        return {
            "lengthscales": Learnt(np.full(count, float(count)), (1e-2, 1e4), LogNormal(count, 1.25)),
            "scale": default_scale(scales.spread),
        }

    def __call__(self, a: Array, b: Array) -> Array:
        xp = namespace(a)
        lengths = np.broadcast_to(self.lengthscales, a.shape[1]).tolist()
        distance = sum(xp.astype(a[:, j, None] != b[:, j], a.dtype) / size for j, size in enumerate(lengths))
        covariance: Array = self.scale**2 * xp.exp(-distance)
        return covariance

    def linearise(self, a: Array, b: Array) -> Linearised:
        return super().linearise(a, b)._replace(by_inputs=lambda _: namespace(a).zeros_like(a))


@dataclass(frozen=True)
class Tanimoto(Differentiated):
    """scale² a·b / (‖a‖² + ‖b‖² − a·b): for fingerprints, the share of their bits that both have.

    In a study it reads a parameter's descriptors as they were given.
    """

    scale: Hyperparameter = None

    reads_descriptors = True
    constant_variance = True

    def defaults(self, scales: Scales) -> Mapping[str, Learnt | Fixed]:
        return {"scale": default_scale(scales.spread)}

    def linearise(self, a: Array, b: Array) -> Linearised:
        xp, tiny = namespace(a), 1e-100  # which makes two empty fingerprints alike
        both = a @ b.T + tiny
        either = xp.vecdot(a, a)[:, None] + xp.vecdot(b, b) + 2 * tiny - both
        similarity = both / either

        def by_inputs(gradient: Array) -> Array:
            weights = self.scale**2 * gradient / either
            pulled: Array = (weights * (1 + similarity)) @ b - 2 * xp.vecdot(weights, similarity)[:, None] * a
            return pulled

        return Linearised(
            self.scale**2 * similarity,
            lambda gradient: flat(2 * self.scale * xp.sum(gradient * similarity)),
            by_inputs,
        )

    def diagonal(self, x: Array) -> Array:
        variances: Array = 0 * x[:, 0] + self.scale**2
        return variances


@dataclass(frozen=True)
class Tasks(Differentiated):
    """A learnt covariance F Fᵀ between tasks, for columns that are one-hot. `factor` is F, and square.

    It starts from, and is drawn towards, tasks of equal variance that are all strongly correlated.
    """

    factor: Hyperparameter = None

    def defaults(self, scales: Scales) -> Mapping[str, Learnt | Fixed]:
        count = len(scales.span)
        values, vectors = np.linalg.eigh(0.75 + 0.25 * np.eye(count))
        factor = scales.spread * (vectors * np.sqrt(values)) @ vectors.T
        prior = Normal(factor, 0.5 * scales.spread / math.sqrt(count))
        return {"factor": Learnt(factor, prior=prior, positive=False, unit=scales.spread)}

    def linearise(self, a: Array, b: Array) -> Linearised:
        factor = like(self.factor, a)
        left, right = a @ factor, b @ factor
        return Linearised(
            left @ right.T,
            lambda gradient: flat(a.T @ (gradient @ right) + b.T @ (gradient.T @ left)),
            lambda gradient: gradient @ right @ factor.T,
        )

    def diagonal(self, x: Array) -> Array:
        loadings = x @ like(self.factor, x)
        variance: Array = namespace(x).vecdot(loadings, loadings)
        return variance

    def random_features(self, dimension: int, count: int, rng: Rng) -> RandomFeatures:
        levels = self.factor @ rng.standard_normal((dimension, count))
        return lambda x: x @ like(levels, x)


@dataclass(frozen=True)
class Quadratic(Differentiated):
    """Quadratics about the origin, for inputs of about unit size.

    The four `scales` are the sds of their slopes, of a round bowl ‖x‖², of each square xᵢ², and of each
    product xᵢ xⱼ. Learning them apart lets a simple trend be found from few points.
    """

    scales: Hyperparameter = None

    def defaults(self, scales: Scales) -> Mapping[str, Learnt | Fixed]:
        size = np.full(4, scales.spread)
        return {"scales": Learnt(size, (1e-7 * size, 1e4 * size), LogNormal(size, 3.0))}

    def linearise(self, a: Array, b: Array) -> Linearised:
        xp = namespace(a)
        slope, bowl, square, product = (self.scales**2).tolist()
        inner, squares = a @ b.T, b * b
        curved = square * squares + bowl * xp.sum(squares, axis=1, keepdims=True)

        def by_hyperparameters(gradient: Array) -> Array:
            weighted, pooled = gradient * inner, (a * a).T @ (gradient @ squares)
            sums = [xp.sum(weighted), xp.sum(pooled), xp.linalg.trace(pooled), xp.sum(weighted * inner)]
            by_scales: Array = 2 * self.scales * flat(*sums)
            return by_scales

        def by_inputs(gradient: Array) -> Array:
            pulled: Array = (gradient * (slope + 2 * product * inner)) @ b + 2 * a * (gradient @ curved)
            return pulled

        return Linearised(
            inner * (slope + product * inner) + (a * a) @ curved.T, by_hyperparameters, by_inputs
        )

    def diagonal(self, x: Array) -> Array:
        xp = namespace(x)
        slope, bowl, square, product = (self.scales**2).tolist()
        length = xp.vecdot(x, x)
        variance: Array = length * (slope + (bowl + product) * length) + square * xp.vecdot(x * x, x * x)
        return variance

    def half_variance_slopes(self, x: Array) -> Array:
        slope, bowl, square, product = (self.scales**2).tolist()
        length = namespace(x).vecdot(x, x)[:, None]
        slopes: Array = x * (slope + 2 * (bowl + product) * length + 2 * square * x * x)
        return slopes

    def random_features(self, dimension: int, count: int, rng: Rng) -> RandomFeatures:
        slope, bowl, square, product = self.scales
        slopes, squares, left, right = rng.standard_normal((4, dimension, count))
        linear, curved = slope * slopes, square * squares + bowl * rng.standard_normal(count)
        weights = linear, curved, product * left, right

        def linearise(x: Array) -> WithPullback:
            linear, curved, left, right = (like(each, x) for each in weights)
            a, b = x @ left, x @ right
            return (
                x @ linear + (x * x) @ curved + a * b,
                lambda by: by @ linear.T + 2 * x * (by @ curved.T) + (by * b) @ left.T + (by * a) @ right.T,
            )

        return Differentiable(linearise)


@dataclass(frozen=True)
class InputWarped(Transformed):
    """`kernel` on inputs bent by w(u) = u + (√(u² + ¹⁄₁₆) − ¼) tanh(bends), with u = (x − centre) / span.

    The map is increasing on the whole line, so it extrapolates. A bend of 0 leaves an input alone; a
    positive one shortens lengthscales at its high end and lengthens them at its low end. The inner
    kernel's lengthscales are in spans.
    """

    bends: Hyperparameter = None
    centre: Hyperparameter = None
    span: Hyperparameter = None

    def defaults(self, scales: Scales) -> Mapping[str, Learnt | Fixed]:
        return {
            "bends": Learnt(0 * scales.span, (-4.0, 4.0), Normal(0.0, 1.0), positive=False),
            "centre": Fixed(scales.middle),
            "span": Fixed(scales.span),
        }

    def scales_for(self, child: int, scales: Scales) -> Scales:
        return replace(scales, low=np.full_like(scales.low, -0.5), span=np.ones_like(scales.span))

    def _transform(self, x: Array) -> Linearised:
        xp, span, strength = namespace(x), like(self.span, x), like(np.tanh(self.bends), x)
        u = (x - like(self.centre, x)) / span
        radius = xp.sqrt(u * u + 0.0625)

        def by_inputs(gradient: Array) -> Array:
            pulled: Array = gradient * (1 + strength * u / radius) / span
            return pulled

        def by_hyperparameters(gradient: Array) -> Array:
            by_x = by_inputs(gradient)
            return flat(
                summed_like(self.bends, xp.sum(gradient * (radius - 0.25), axis=0) * (1 - strength**2)),
                summed_like(self.centre, -xp.sum(by_x, axis=0)),
                summed_like(self.span, -xp.sum(by_x * u, axis=0)),
            )

        return Linearised(u + (radius - 0.25) * strength, by_hyperparameters, by_inputs)
