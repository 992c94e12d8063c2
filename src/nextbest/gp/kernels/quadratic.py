"""A kernel whose functions are quadratics."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nextbest.gp.kernels.base import Differentiated, RandomFeatures
from nextbest.gp.parts import (
    Differentiable,
    Fixed,
    Hyperparameter,
    Learnt,
    Linearised,
    Scales,
    WithPullback,
    flat,
)
from nextbest.gp.priors import LogNormal
from nextbest.numerics.arrays import Array, Rng, like, namespace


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
