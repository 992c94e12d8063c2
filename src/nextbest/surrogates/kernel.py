"""The automatic model's kernel: a joint part, a rough part, and a sum of simple effects."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar, cast

import numpy as np

from nextbest.gp import Matern
from nextbest.gp.kernels.base import Kernel, RandomFeatures
from nextbest.gp.parts import Differentiable, Linearised, WithPullback, linearised
from nextbest.numerics.arrays import Array, Rng, like, namespace, to_numpy

# The rough part is detail finer than any search will map. Unlike noise, it is the same when a setting is
# repeated.
ROUGH_LENGTHSCALE = 0.005
# Products of two numbers follow a tilted valley. Beyond this many numbers, they are too many to learn.
MOST_PAIRED = 20

Kept = TypeVar("Kept")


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
        a, b, bowl = x @ left, x @ right, (x * x) @ numeric

        def pullback(gradient: Array) -> Any:
            by_products = (gradient[..., end:] * b) @ left.T + (gradient[..., end:] * a) @ right.T
            return gradient[..., 1:2] * (2 * x * numeric.T) + gradient[..., 2:end] + by_products

        return xp.concat([xp.ones_like(bowl), bowl - len(self.numbers) / 12, x, a * b], axis=1), pullback

    @cached_property
    def _maps(self) -> tuple[Array, ...]:
        left, right = (1.0 * (np.arange(len(self.numeric))[:, None] == each) for each in self.pairs)
        return left, right, np.array(self.numeric, dtype=float)[:, None]


class Terms(NamedTuple):
    """The two stationary parts (..., m, n), and the first's derivative by its squared distance."""

    joint: Array
    rough: Array
    slope: Callable[[], Array]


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
    # A search meets the same support, and each set of points three times, so the latest are kept.
    _seen: dict[str, tuple[Array, Any]] = field(default_factory=dict, init=False, repr=False)

    def mapped(self, function: Callable[[Array], Array]) -> Self:
        """With `function` applied to each array: to take a member, or to move it to a device."""
        arrays = {name: function(getattr(self, name)) for name in ("precisions", "joint", "rough", "effects")}
        return replace(self, **arrays)  # type: ignore[arg-type]

    def __call__(self, a: Array, b: Array) -> Array:
        return self.linearise(a, b).value

    def linearise(self, a: Array, b: Array) -> Linearised:
        xp, (effects, pullback) = namespace(a), self._effects(a)
        weighted, by_joint, by_rough = self._towards(b)
        terms = self.terms(a, b)

        def by_inputs(gradient: Array) -> Any:
            by_powers, by_effects, width = (
                (gradient * terms.slope()) @ by_joint.mT,
                gradient @ weighted.mT,
                a.shape[1],
            )
            by_distances = gradient * terms.rough
            if gradient.ndim > 2:
                by_powers, by_effects, by_distances = (
                    xp.sum(each, axis=0) for each in (by_powers, by_effects, by_distances)
                )
            by_powers -= by_distances @ by_rough.mT
            return 2 * a * by_powers[:, :width] + by_powers[:, width:-1] + pullback(by_effects)

        value = effects @ weighted
        value += terms.joint
        value += terms.rough
        return Linearised(value, lambda gradient: np.empty(0), by_inputs)

    def terms(self, a: Array, b: Array) -> Terms:
        """The stationary parts between a: (m, D) and b: (n, D)."""
        xp, (_, by_joint, by_rough) = namespace(a), self._towards(b)
        powers = xp.concat([a * a, a, xp.ones_like(a[:, :1])], axis=1)
        joint, slope = matern(powers @ by_joint, self.joint[..., None])
        rough = self.rough[..., None] * xp.exp(-_clipped(powers @ by_rough, 100.0))
        return Terms(joint, rough, slope)

    def diagonal(self, x: Array) -> Array:
        variances: Array = self.effects @ (self._effects(x)[0] ** 2).T + (self.joint + self.rough)
        return variances

    def half_variance_slopes(self, x: Array) -> Array:
        effects, pullback = self._effects(x)
        return pullback(self.effects[..., None, :] * effects)

    def random_features(self, dimension: int, count: int, rng: Rng) -> RandomFeatures:
        """Without the rough part, in which a path's highest point would be a fluke."""
        own = self.mapped(to_numpy)
        joint = Matern(lengthscales=np.sqrt(5 / own.precisions), scale=float(own.joint[0]) ** 0.5)
        smooth = joint.random_features(dimension, count, rng)
        weights = np.sqrt(own.effects)[:, None] * rng.standard_normal((len(own.effects), count))

        def linearise(x: Array) -> WithPullback:
            (waves, by_waves), (effects, by_effects) = linearised(smooth, x), self._effects(x)
            mixing = like(weights, x)
            return waves + effects @ mixing, lambda by: by_waves(by) + by_effects(by @ mixing.T)

        return Differentiable(linearise)

    def _effects(self, x: Array) -> tuple[Array, Callable[[Array], Array]]:
        return self._remembered("effects", x, self.basis)

    def _towards(self, b: Array) -> tuple[Array, Array, Array]:
        """What φ(a) multiplies to give the effects' part, and (a², a, 1) to give each squared distance."""

        def prepare(b: Array) -> tuple[Array, Array, Array]:
            xp = namespace(b)

            def distances(precisions: Array) -> Any:
                scaled = precisions[..., None] * b.T
                lengths = xp.sum(scaled * b.T, axis=-2, keepdims=True)
                return xp.concat(
                    [xp.broadcast_to(precisions[..., None], scaled.shape), -2 * scaled, lengths], axis=-2
                )

            short = like(np.full(b.shape[1], 0.5 / ROUGH_LENGTHSCALE**2), b)
            return (
                self.effects[..., None] * self._effects(b)[0].T,
                distances(self.precisions),
                distances(short),
            )

        return self._remembered("support", b, prepare)

    def _remembered(self, slot: str, x: Array, compute: Callable[[Array], Kept]) -> Kept:
        seen = self._seen.get(slot)
        if seen is None or seen[0] is not x:
            seen = self._seen[slot] = x, compute(x)
        return cast(Kept, seen[1])


def matern(squared: Array, variance: Array) -> tuple[Array, Callable[[], Array]]:
    """variance · (1 + r + r²/3) e⁻ʳ, and its derivative by r²."""
    xp = namespace(squared)
    squared = _clipped(squared, 1e4)
    r = xp.sqrt(squared)
    decay = xp.exp(-r)
    r += 1.0
    squared /= 3
    squared += r
    squared *= decay
    return variance * squared, lambda: (-variance / 6) * (r * decay)


def _clipped(squared: Array, cap: float) -> Array:
    """Squared distances, in place if possible. The `cap` keeps exponentials from slow, subnormal numbers."""
    return (
        squared.clip(0.0, cap, out=squared)
        if type(squared) is np.ndarray
        else namespace(squared).clip(squared, 0.0, cap)
    )
