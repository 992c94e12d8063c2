"""The default model's kernel: a quadratic response surface, a smooth part and a rough part."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from typing import Any, Self

import numpy as np

from nextbest.gp.kernels.base import Batched, Gram, Kernel, RandomFeatures, Stacked, WithVariance
from nextbest.gp.kernels.stationary import Matern
from nextbest.gp.parts import (
    Differentiable,
    Fixed,
    Hyperparameter,
    Learnt,
    Scales,
    WithPullback,
    from_prior,
    linearised,
    unmarked,
)
from nextbest.gp.priors import usual_prior
from nextbest.numerics.arrays import Array, Rng, like, namespace, summed, to_numpy
from nextbest.numerics.linalg import squared_distances
from nextbest.support.errors import InvalidInput

# The rough part is detail finer than any search will map. Unlike noise, it is the same in a replicate.
ROUGH_LENGTHSCALE = 0.005
ROUGH_RATE = 0.5 / ROUGH_LENGTHSCALE**2
# Products of two numbers can follow a tilted valley. With more numbers than this, they are too many to learn.
MOST_PAIRED = 20
# The logarithm of each standard deviation stays in this range, in which the covariance can be factorised.
SMALLEST, LARGEST = -16.0, 8.0

_SHARED = ("detail", "choice_detail", "smooth", "rough", "bowl", "slope", "choice", "square", "product")


@dataclass(frozen=True)
class ResponseSurface(Batched):
    """A sum of three parts: Matérn 5/2, a quadratic with random coefficients, and very short-range detail.

    Each input has a `relevance`, which scales both its inverse lengthscale and its coefficients, so an input
    that matters in one part is expected to matter in all. The other hyperparameters are shared factors:

    - `detail`, `choice_detail`: of the inverse lengthscales of numbers and of categories.
    - `smooth`, `rough`: the standard deviations of the Matérn part and of the short-range part.
    - `slope`, `choice`, `square`, `product`, `bowl`: those of the quadratic's coefficients. The bowl is the
      squared distance from the middle of the inputs' box.
    - `scale`: of the whole. It is held at the spread of the outputs.

    Columns with the same number in `groups` share a relevance. Those that are not `numeric` encode
    categories, and are not multiplied. The last groups may be predictions of the output, whose slopes have
    the standard deviations in `weights`.
    """

    relevance: Hyperparameter = None
    weights: Hyperparameter = None
    detail: Hyperparameter = None
    choice_detail: Hyperparameter = None
    smooth: Hyperparameter = None
    rough: Hyperparameter = None
    bowl: Hyperparameter = None
    slope: Hyperparameter = None
    choice: Hyperparameter = None
    square: Hyperparameter = None
    product: Hyperparameter = None
    scale: Hyperparameter = None
    groups: tuple[int, ...] | None = field(default=None, repr=False)
    numeric: tuple[bool, ...] | None = field(default=None, repr=False)
    _scales: Scales | None = field(default=None, repr=False, compare=False)

    def defaults(self, scales: Scales) -> Mapping[str, Learnt | Fixed]:
        groups, numeric = self._columns(len(scales.span))
        names = ["relevance" if each else "choice_relevance" for each in np.bincount(groups, numeric)]
        if unmarked(self.relevance) is not None and np.shape(unmarked(self.relevance)) != (len(names),):
            raise InvalidInput(f"ResponseSurface.relevance must be {len(names)} numbers, one for each input.")
        return {
            "relevance": from_prior(usual_prior(names)),
            "weights": Fixed(np.empty(0)),
            "scale": Fixed(scales.spread),
            **{name: from_prior(usual_prior(name)) for name in _SHARED},
        }

    def for_data(self, scales: Scales) -> Self:
        return self.changed({"_scales": scales})

    def grams(self, x: Array) -> Callable[[Array], Gram]:
        table, x = self._table, self._box.standardised(x)
        width, effects = x.shape[1], table.basis(x)[0]
        powers = np.concatenate([x * x, x, effects[:, :1]], axis=1)
        roughness = _roughness(squared_distances(x, x))

        def gram(values: Array) -> Gram:
            sizes = table.sizes(values)
            precisions, smooth, rough, of_effects = table.split(sizes)
            matern, slope = matern52(powers @ _to_distances(x, precisions), smooth[..., None])
            slope = cache(slope)
            by_values = 2 * sizes[..., None] * table.powers / (values + (values == 0))[:, None, :]
            covariance = (effects * of_effects[:, None, :]) @ effects.T
            covariance += matern
            covariance += rough[..., None] * roughness

            def by_rows(weights: Array) -> Array:
                by_sizes = np.empty((len(sizes), len(x), sizes.shape[1]))
                # This is Σⱼ Wᵢⱼ Sᵢⱼ (xᵢ − xⱼ)² for each column, without forming the n × n × D differences.
                sums = (weights * slope()) @ powers
                by_sizes[..., :width] = x * (x * sums[..., -1:] - 2 * sums[..., width:-1]) + sums[..., :width]
                by_sizes[..., width] = np.vecdot(weights, matern) / smooth
                by_sizes[..., width + 1] = np.vecdot(weights, roughness)
                by_sizes[..., width + 2 :] = effects * (weights @ effects)
                return np.asarray(by_sizes @ by_values)

            return Gram.from_rows(covariance, by_rows)

        return gram

    def stacked(self, values: Array, beside: Array) -> "FittedSurface":
        table = self._table
        sizes = (like(each, beside) for each in table.split(table.sizes(values)))
        return FittedSurface(table.basis, self._box.beside(beside), *sizes)

    @property
    def _table(self) -> "_Sizes":
        assert self._scales
        return _sizes_for(*self._columns(len(self._scales.span)), np.size(self.weights))

    @property
    def _box(self) -> "Box":
        assert self._scales
        return Box(self._scales.middle, self._scales.span)

    def _columns(self, width: int) -> tuple[tuple[int, ...], tuple[bool, ...]]:
        groups, numeric = self.groups or tuple(range(width)), self.numeric or (True,) * width
        if not len(groups) == len(numeric) == width:
            raise InvalidInput(f"groups and numeric need one entry for each of the {width} columns of x.")
        return groups, numeric


@dataclass(frozen=True, eq=False)
class Box:
    """The `middle` (D,) and the `span` (D,) of the inputs."""

    middle: Array
    span: Array

    def standardised(self, x: Array) -> Array:
        """Inputs (m, D) that are centred on 0 and about 1 wide."""
        centred: Array = (x - self.middle) / self.span
        return centred

    def beside(self, array: Array) -> "Box":
        """On the device of `array`."""
        return Box(like(self.middle, array), like(self.span, array))


@dataclass(frozen=True)
class Basis:
    """The terms of a quadratic in standardised inputs, of which some are `numeric`.

    In order: a constant, the bowl, each input, and the products of two numbers, squares included.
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
        pairs = np.triu_indices(count) if count <= MOST_PAIRED else np.diag_indices(count)
        return self.numbers[np.array(pairs)]

    def __call__(self, x: Array) -> tuple[Array, Callable[[Array], Array]]:
        """The terms (m, F) at x: (m, D), and the pullback of gradients (..., m, F)."""
        xp, end = namespace(x), 2 + x.shape[1]
        left, right, numeric = self._selectors if xp is np else (like(each, x) for each in self._selectors)
        a, b = x @ left, x @ right
        # The mean of x² over a unit range is 1/12, so the bowl is centred.
        bowl = (x * x) @ numeric - len(self.numbers) / 12

        def pullback(gradient: Array) -> Any:
            by_products = (gradient[..., end:] * b) @ left.T + (gradient[..., end:] * a) @ right.T
            return gradient[..., 1:2] * (2 * x * numeric.T) + gradient[..., 2:end] + by_products

        return xp.concat([bowl**0, bowl, x, a * b], axis=1), pullback

    @cached_property
    def _selectors(self) -> tuple[Array, ...]:
        left, right = (1.0 * (np.arange(len(self.numeric))[:, None] == each) for each in self.pairs)
        return left, right, np.array(self.numeric, dtype=float)[:, None]


class _Sizes:
    """Maps the hyperparameters to S sizes: D inverse lengthscales, and the sds of two parts and F terms.

    Each size is a product of hyperparameters, with the exponents in `powers` (S, P).
    """

    def __init__(self, groups: tuple[int, ...], numeric: tuple[bool, ...], predictions: int) -> None:
        self.basis, count = Basis(numeric), max(groups) + 1
        one_hot = np.eye(count + predictions + len(_SHARED) + 1)
        shared = dict(zip((*_SHARED, "scale"), one_hot[count + predictions :], strict=True))
        group, is_number, (left, right) = np.array(groups), np.array(numeric)[:, None], self.basis.pairs
        relevance, is_prediction = one_hot[group], group >= count - predictions

        inverse_lengthscales = relevance + np.where(is_number, shared["detail"], shared["choice_detail"])
        linear = relevance + np.where(is_number, shared["slope"], shared["choice"])
        linear[is_prediction] = one_hot[group[is_prediction] + predictions]
        paired = (relevance[left] + relevance[right]) / 2
        paired += np.where((left == right)[:, None], shared["square"], shared["product"])
        constant = 0 * shared["scale"]
        deviations = np.vstack([shared["smooth"], shared["rough"], constant, shared["bowl"], linear, paired])
        self.powers = np.vstack([inverse_lengthscales, deviations + shared["scale"]])

        # The more inputs there are, the less each one matters. Matérn 5/2 measures distance times √5.
        share = -0.5 * math.log(count - predictions)
        times_shared = np.concatenate([[0, 0, 0, 1], ~is_prediction, 1 + (left != right)])
        self._offsets = np.append(np.full(len(groups), share + 0.5 * math.log(5)), share * times_shared)

    def sizes(self, values: Array) -> Array:
        """The squares (..., S) of the sizes, for flat hyperparameters (..., P)."""
        logs = np.log(np.maximum(values, 1e-300))
        relative = logs[..., :-1] @ self.powers[:, :-1].T + self._offsets
        clipped = np.minimum(np.maximum(relative, SMALLEST), LARGEST)
        return np.asarray(np.exp(2 * (clipped + logs[..., -1:] * self.powers[:, -1])))

    def split(self, sizes: Array) -> tuple[Array, Array, Array, Array]:
        """The arrays of a `FittedSurface`."""
        end = len(self.basis.numeric)
        return (
            sizes[..., :end],
            sizes[..., end : end + 1],
            sizes[..., end + 1 : end + 2],
            sizes[..., end + 2 :],
        )


_sizes_for = lru_cache(maxsize=16)(_Sizes)


@dataclass(frozen=True, eq=False)
class FittedSurface(Stacked):
    """smooth · Matérn(a, b) + rough · RBF(a, b) + Σ terms · φ(a) φ(b), with the φ of `basis`.

    `precisions` (..., D) are 5 / lengthscale², and `smooth`, `rough` (..., 1) and `terms` (..., F) are
    variances.
    """

    basis: Basis
    box: Box
    precisions: Array
    smooth: Array
    rough: Array
    terms: Array
    # A search meets the same training inputs at every step, so what was prepared for the latest is kept.
    _prepared: list[tuple[Array, ...]] = field(default_factory=list, init=False, repr=False)

    def linearise_with_variance(self, a: Array, b: Array) -> WithVariance:
        xp, width, a = namespace(a), a.shape[1], self.box.standardised(a)
        (effects, by_effects), (_, weighted, to_smooth, to_rough) = self.basis(a), self._prepare(b)
        powers = xp.concat([a * a, a, effects[:, :1]], axis=1)
        smooth, slope = matern52(powers @ to_smooth, self.smooth[..., None])
        rough = self.rough[..., None] * _roughness(powers @ to_rough)

        def pullback(by_value: Array, by_variance: Array) -> Any:
            by_powers = (by_value * slope()) @ to_smooth.mT - (by_value * rough) @ (ROUGH_RATE * to_rough.mT)
            by_terms = by_value @ weighted.mT
            by_terms += by_variance[..., None] * effects * (2 * self.terms[..., None, :])
            if by_value.ndim > 2:
                by_powers, by_terms = summed(by_powers), summed(by_terms)
            return (
                2 * a * by_powers[:, :width] + by_powers[:, width:-1] + by_effects(by_terms)
            ) / self.box.span

        value = effects @ weighted
        value += smooth
        value += rough
        return WithVariance(value, self._variances(effects), pullback)

    def diagonal(self, x: Array) -> Array:
        return self._variances(self.basis(self.box.standardised(x))[0])

    def random_features(self, dimension: int, count: int, rng: Rng) -> RandomFeatures:
        """They leave out the rough part, in which a path's highest point would be a fluke."""
        matern: Kernel = Matern(lengthscales=self.lengthscales, scale=float(to_numpy(self.smooth)[0]) ** 0.5)
        smooth = matern.random_features(dimension, count, rng)
        coefficients = np.sqrt(to_numpy(self.terms))[:, None] * rng.standard_normal((len(self.terms), count))

        def linearise(x: Array) -> WithPullback:
            box, mixing = self.box.beside(x), like(coefficients, x)
            (waves, by_waves), (effects, by_effects) = linearised(smooth, x), self.basis(box.standardised(x))
            return waves + effects @ mixing, lambda by: by_waves(by) + by_effects(by @ mixing.T) / box.span

        return Differentiable(linearise)

    @property
    def lengthscales(self) -> Array:
        """(D,) those of the smooth part, as a geometric mean over the sets of hyperparameters."""
        logs = 0.5 * np.log(5 / np.atleast_2d(to_numpy(self.precisions)))
        return np.asarray(to_numpy(self.box.span) * np.exp(logs.mean(axis=0)))

    def _variances(self, effects: Array) -> Array:
        variances: Array = self.terms @ (effects * effects).T + (self.smooth + self.rough)
        return variances

    def _prepare(self, b: Array) -> tuple[Array, ...]:
        """`b`, and what φ(a) and (a², a, 1) multiply to give the quadratic part and the two distances."""
        if not (kept := self._prepared[:1]) or kept[0][0] is not b:
            x, ones = self.box.standardised(b), like(np.ones(b.shape[1]), b)
            weighted = self.terms[..., None] * self.basis(x)[0].T
            self._prepared[:] = kept = [
                (b, weighted, _to_distances(x, self.precisions), _to_distances(x, ones))
            ]
        return kept[0]


def matern52(squared: Array, variance: Array) -> tuple[Array, Callable[[], Array]]:
    """variance · (1 + r + r²/3) e⁻ʳ, and its derivative by r². It overwrites the `squared` distances r²."""
    xp = namespace(squared)
    squared = _clipped(squared, 1e4)
    r = xp.sqrt(squared)
    decay = xp.exp(-r)
    r += 1.0
    squared *= 1 / 3
    squared += r
    squared *= decay
    return variance * squared, lambda: (-variance / 6) * (r * decay)


def _to_distances(b: Array, precisions: Array) -> Array:
    """(..., 2D + 1, n), which (a², a, 1) multiplies to give Σ `precisions` (a − b)² for each of b: (n, D)."""
    width, precisions = b.shape[1], precisions[..., None]
    shape = (*precisions.shape[:-2], 2 * width + 1, b.shape[0])
    factors: Array = namespace(b).empty(shape, dtype=b.dtype, device=b.device)
    factors[..., :width, :], factors[..., width:-1, :] = precisions, -2 * precisions * b.T
    factors[..., -1:, :] = precisions.mT @ (b * b).T
    return factors


def _roughness(squared: Array) -> Array:
    """The rough part's correlation. It overwrites the `squared` distances."""
    squared = _clipped(squared, 100.0 / ROUGH_RATE)
    squared *= -ROUGH_RATE
    correlations: Array = namespace(squared).exp(squared)
    return correlations


def _clipped(squared: Array, cap: float) -> Array:
    """Squared distances, in place if possible. The `cap` keeps exponentials from slow, subnormal numbers."""
    if type(squared) is np.ndarray:
        return squared.clip(0.0, cap, out=squared)
    clipped: Array = namespace(squared).clip(squared, 0.0, cap)
    return clipped
