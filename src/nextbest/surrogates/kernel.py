"""The automatic model's kernel: a joint part, a rough part, and a sum of simple effects."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from nextbest.gp import Matern
from nextbest.gp.kernels.base import Kernel, RandomFeatures, WithVariance
from nextbest.gp.parts import Differentiable, Linearised, WithPullback, linearised
from nextbest.numerics.arrays import Array, Rng, like, namespace, summed, to_numpy

# The rough part is detail finer than any search will map. Unlike noise, it is the same when a setting is
# repeated.
ROUGH_LENGTHSCALE = 0.005
ROUGH_RATE = 0.5 / ROUGH_LENGTHSCALE**2
# Products of two numbers follow a tilted valley. Beyond this many numbers, they are too many to learn.
MOST_PAIRED = 20


@dataclass(frozen=True)
class Basis:
    """The simple effects of inputs that are centred on 0 and about 1 wide, of which some are `numeric`.

    In order: a constant, a round bowl, each input, and the products of two numbers, squares too.
    """

    numeric: tuple[bool, ...]

    @cached_property
    def numbers(self) -> Array:
        """The numeric columns."""
        return np.flatnonzero(self.numeric)

    @cached_property
    def pairs(self) -> Array:
        """(2, products) the columns that are multiplied."""
        count = len(self.numbers)
        return self.numbers[
            np.array(np.triu_indices(count) if count <= MOST_PAIRED else np.diag_indices(count))
        ]

    def __call__(self, x: Array) -> tuple[Array, Callable[[Array], Array]]:
        """The effects (m, F) at x: (m, D), and the pullback of gradients (..., m, F)."""
        xp, end = namespace(x), 2 + x.shape[1]
        left, right, numeric = self._maps if xp is np else (like(each, x) for each in self._maps)
        a, b, bowl = x @ left, x @ right, (x * x) @ numeric - len(self.numbers) / 12

        def pullback(gradient: Array) -> Any:
            by_products = (gradient[..., end:] * b) @ left.T + (gradient[..., end:] * a) @ right.T
            return gradient[..., 1:2] * (2 * x * numeric.T) + gradient[..., 2:end] + by_products

        return xp.concat([bowl**0, bowl, x, a * b], axis=1), pullback

    @cached_property
    def _maps(self) -> tuple[Array, ...]:
        left, right = (1.0 * (np.arange(len(self.numeric))[:, None] == each) for each in self.pairs)
        return left, right, np.array(self.numeric, dtype=float)[:, None]


@dataclass(frozen=True, eq=False)
class AutomaticKernel(Kernel):
    """joint · Matérn(lengthscales) + rough · RBF(a very short one) + Σ effects · φ(a) φ(b) over `basis`.

    `precisions` (..., D) are 5 / lengthscale², and `joint`, `rough` (..., 1) and `effects` (..., F) are
    variances. With a first axis of members, it gives a covariance for each.
    """

    basis: Basis
    precisions: Array
    joint: Array
    rough: Array
    effects: Array
    # A search meets the same support at every step, so what was prepared for the latest is kept.
    _prepared: list[tuple[Array, ...]] = field(default_factory=list, init=False, repr=False)

    def mapped(self, function: Callable[[Array], Array]) -> "AutomaticKernel":
        """With `function` applied to each array: to take a member, or to move it to a device."""
        return AutomaticKernel(
            self.basis, *map(function, (self.precisions, self.joint, self.rough, self.effects))
        )

    def __call__(self, a: Array, b: Array) -> Array:
        return self.linearise_with_variance(a, b).value

    def linearise(self, a: Array, b: Array) -> Linearised:
        value, variance, pullback = self.linearise_with_variance(a, b)
        return Linearised(value, lambda _: np.empty(0), lambda gradient: pullback(gradient, 0 * variance))

    def linearise_with_variance(self, a: Array, b: Array) -> WithVariance:
        xp, width = namespace(a), a.shape[1]
        (effects, by_effects), (_, weighted, to_joint, to_rough) = self.basis(a), self._towards(b)
        powers = xp.concat([a * a, a, effects[:, :1]], axis=1)
        joint, slope = matern(powers @ to_joint, self.joint[..., None])
        rough = self.rough[..., None] * roughness(powers @ to_rough)

        def pullback(by_value: Array, by_variance: Array) -> Any:
            by_powers = (by_value * slope()) @ to_joint.mT - (by_value * rough) @ (ROUGH_RATE * to_rough.mT)
            through = by_value @ weighted.mT + by_variance[..., None] * effects * (
                2 * self.effects[..., None, :]
            )
            if by_value.ndim > 2:
                by_powers, through = summed(by_powers), summed(through)
            return 2 * a * by_powers[:, :width] + by_powers[:, width:-1] + by_effects(through)

        value = effects @ weighted
        value += joint
        value += rough
        return WithVariance(value, self._variances(effects), pullback)

    def diagonal(self, x: Array) -> Array:
        return self._variances(self.basis(x)[0])

    def random_features(self, dimension: int, count: int, rng: Rng) -> RandomFeatures:
        """Without the rough part, in which a path's highest point would be a fluke."""
        own = self.mapped(to_numpy)
        joint = Matern(lengthscales=np.sqrt(5 / own.precisions), scale=float(own.joint[0]) ** 0.5)
        smooth = joint.random_features(dimension, count, rng)
        weights = np.sqrt(own.effects)[:, None] * rng.standard_normal((len(own.effects), count))

        def linearise(x: Array) -> WithPullback:
            (waves, by_waves), (effects, by_effects) = linearised(smooth, x), self.basis(x)
            mixing = like(weights, x)
            return waves + effects @ mixing, lambda by: by_waves(by) + by_effects(by @ mixing.T)

        return Differentiable(linearise)

    def _variances(self, effects: Array) -> Array:
        variances: Array = self.effects @ (effects * effects).T + (self.joint + self.rough)
        return variances

    def _towards(self, b: Array) -> tuple[Array, ...]:
        """`b`; what φ(a) multiplies to give the effects' part; and (a², a, 1), to give each distance."""
        if not (kept := self._prepared[:1]) or kept[0][0] is not b:
            weighted, plain = self.effects[..., None] * self.basis(b)[0].T, like(np.ones(b.shape[1]), b)
            self._prepared[:] = kept = [
                (b, weighted, squared_from(b, self.precisions), squared_from(b, plain))
            ]
        return kept[0]


def squared_from(b: Array, precisions: Array) -> Array:
    """(..., 2D + 1, n), which (a², a, 1) multiplies to give Σ `precisions` (a − b)² for each of b: (n, D)."""
    width, precisions = b.shape[1], precisions[..., None]
    shape = (*precisions.shape[:-2], 2 * width + 1, b.shape[0])
    factors: Array = namespace(b).empty(shape, dtype=b.dtype, device=b.device)
    factors[..., :width, :], factors[..., width:-1, :] = precisions, -2 * precisions * b.T
    factors[..., -1:, :] = precisions.mT @ (b * b).T
    return factors


def roughness(squared: Array) -> Array:
    """The rough part's correlation. Like `matern`, it spends the squared distances."""
    squared = _clipped(squared, 100.0 / ROUGH_RATE)
    squared *= -ROUGH_RATE
    correlations: Array = namespace(squared).exp(squared)
    return correlations


def matern(squared: Array, variance: Array) -> tuple[Array, Callable[[], Array]]:
    """variance · (1 + r + r²/3) e⁻ʳ, and its derivative by r²."""
    xp = namespace(squared)
    squared = _clipped(squared, 1e4)
    r = xp.sqrt(squared)
    decay = xp.exp(-r)
    r += 1.0
    squared *= 1 / 3
    squared += r
    squared *= decay
    return variance * squared, lambda: (-variance / 6) * (r * decay)


def _clipped(squared: Array, cap: float) -> Array:
    """Squared distances, in place if possible. The `cap` keeps exponentials from slow, subnormal numbers."""
    if type(squared) is np.ndarray:
        return squared.clip(0.0, cap, out=squared)
    clipped: Array = namespace(squared).clip(squared, 0.0, cap)
    return clipped
