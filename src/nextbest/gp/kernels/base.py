"""What a kernel is, and how kernels combine."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from nextbest.gp.parts import (
    Differentiable,
    Fixed,
    Hyperparameter,
    Learnt,
    Linearised,
    Part,
    Scales,
    WithPullback,
    differenced_hyperparameters,
    differenced_inputs,
    flat,
    hyperparameter_names,
    linearised,
)
from nextbest.gp.priors import LogNormal
from nextbest.numerics.arrays import CHUNK_ENTRIES, Array, Rng, in_chunks, like, namespace, taken, to_numpy
from nextbest.numerics.differentiate import jacobian
from nextbest.numerics.linalg import diagonal
from nextbest.support.errors import InvalidInput, ModelError

# x: (m, d) → (m, count): independent random functions, each with mean zero and the kernel's covariance.
RandomFeatures: TypeAlias = Callable[[Array], Array]
TILE_ROWS = 160


class WithVariance(NamedTuple):
    """Covariances (m, n), the variances (m,) of their first points, and the pullback from both to those."""

    value: Array
    variance: Array
    by_inputs: Callable[[Array, Array], Array]


class Gram(NamedTuple):
    """The covariance matrices K (k, n, n) of the training inputs, under k sets of P hyperparameters θ.

    `pullback(W)` gives Σᵢⱼ Wᵢⱼ ∂Kᵢⱼ/∂θ, as (k, P). `by_rows(W)` sums over j alone, which gives (k, n, P),
    and its W may have one row that serves for all.
    """

    value: Array
    by_rows: Callable[[Array], Array]
    pullback: Callable[[Array], Array]

    @classmethod
    def from_rows(cls, value: Array, by_rows: Callable[[Array], Array]) -> "Gram":
        """With the pullback that `by_rows` implies."""
        return cls(value, by_rows, lambda weights: np.add.reduce(by_rows(weights), axis=1))


class NoSpectrum(ModelError):
    """Whole functions cannot be drawn from this kernel."""


@dataclass(frozen=True)
class Kernel(Part):
    """A covariance function. Your own needs only `__call__`; its float fields are learnt and positive.

    Kernels add and multiply. A number times a kernel scales its covariance.
    """

    array_methods: ClassVar[tuple[str, ...]] = (
        "__call__",
        "linearise",
        "diagonal",
        "half_variance_slopes",
        "random_features",
    )
    # Whether a study gives it a category's descriptors as they are, in place of their principal components.
    reads_descriptors: ClassVar[bool] = False

    def __call__(self, a: Array, b: Array) -> Array:
        """The covariance between a: (n, d) and b: (m, d), as a new array (n, m)."""
        raise NotImplementedError(f"{type(self).__name__} needs a __call__(self, a, b) method.")

    def linearise(self, a: Array, b: Array) -> Linearised:
        """The covariance with its pullbacks: by finite differences, unless overridden."""
        return Linearised(
            self(a, b),
            lambda gradient: differenced_hyperparameters(self, lambda kernel: kernel(a, b), gradient),
            lambda gradient: differenced_inputs(lambda moved: self(moved, b), a, gradient, b),
        )

    def linearise_with_variance(self, a: Array, b: Array) -> WithVariance:
        """All that a prediction at `a` needs. Override it only if the two have work to share."""
        cross = self.linearise(a, b)

        def by_inputs(by_value: Array, by_variance: Array) -> Array:
            gradient = cross.by_inputs(by_value)
            if self.constant_variance:
                return gradient
            whole: Array = gradient + 2 * by_variance[:, None] * self.half_variance_slopes(a)
            return whole

        return WithVariance(cross.value, self.diagonal(a), by_inputs)

    def diagonal(self, x: Array) -> Array:
        """The variance at each of x: (n, d). Returns (n,)."""
        return in_chunks(lambda rows: diagonal(self(rows, rows)), x, CHUNK_ENTRIES)

    @property
    def constant_variance(self) -> bool:
        """Whether the variance is known to be the same everywhere, which saves its gradient."""
        return False

    def half_variance_slopes(self, x: Array) -> Array:
        """The gradient (n, d) of k(a, b) with respect to a, at a = b = x: half that of the variance."""
        return self.linearise(x, x).by_inputs(like(np.eye(x.shape[0]), x))

    def random_features(self, dimension: int, count: int, rng: Rng) -> RandomFeatures:
        """`count` random functions with this covariance. Their sum over √count is nearly Gaussian."""
        raise NoSpectrum(
            f"Whole functions cannot be drawn from {type(self).__name__}, whose spectrum is not known. "
            "Use posterior.sample(x, count) for joint draws at given points."
        )

    def grams(self, x: Array) -> Callable[[Array], Gram]:
        """The function from k sets of flat hyperparameters (k, P) to the `Gram` of NumPy inputs x: (n, d).

        This and `stacked` serve averages over hyperparameters. Override them only to do all k sets at once.
        """

        def gram(values: Array) -> Gram:
            each = [self.with_values(own).linearise(x, x) for own in values]

            def rows(weights: Array, own: Array) -> Array:
                return jacobian(lambda moved: np.vecdot(weights, self.with_values(moved)(x, x)), own)

            return Gram(
                np.array([one.value for one in each]),
                lambda weights: np.array([*map(rows, weights, values)]),
                lambda weights: np.array(
                    [one.by_hyperparameters(w) for one, w in zip(each, weights, strict=True)]
                ),
            )

        return gram

    def stacked(self, values: Array, beside: Array) -> "Kernel":
        """This kernel at flat hyperparameters (k, P), for the device of `beside`.

        Its values then have a first axis of k. Given just (P,), they have none.
        """
        return self.with_values(values) if values.ndim == 1 else _Stack(tuple(map(self.with_values, values)))

    def on(self, columns: int | str | Sequence[int] | Sequence[str]) -> "Kernel":
        """This kernel, reading only the given input columns; or in a study, the named parameters."""
        return Subset(self, tuple(np.atleast_1d(columns).tolist()))

    def __add__(self, other: "Kernel | float") -> "Kernel":
        return Sum(self, _as_kernel(other))

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        return Product(self, _as_kernel(other))

    __radd__ = __add__
    __rmul__ = __mul__


@dataclass(frozen=True)
class Differentiated(Kernel):
    """A kernel that is defined by `linearise`, gradients and all."""

    def __call__(self, a: Array, b: Array) -> Array:
        _require_plain_values(self)
        return self.linearise(a, b).value


@dataclass(frozen=True, eq=False)
class Stacked(Kernel):
    """A kernel at fixed hyperparameters, whose values may have a first axis for several sets of them.

    It is defined by `linearise_with_variance`, whose pullback sums over that axis.
    """

    def __call__(self, a: Array, b: Array) -> Array:
        return self.linearise_with_variance(a, b).value

    def linearise(self, a: Array, b: Array) -> Linearised:
        value, variance, pullback = self.linearise_with_variance(a, b)
        return Linearised(value, lambda _: np.empty(0), lambda gradient: pullback(gradient, 0 * variance))


@dataclass(frozen=True, eq=False)
class _Stack(Stacked):
    kernels: tuple[Kernel, ...]

    def linearise_with_variance(self, a: Array, b: Array) -> WithVariance:
        xp, each = namespace(a), [kernel.linearise_with_variance(a, b) for kernel in self.kernels]

        def pullback(by_value: Array, by_variance: Array) -> Any:
            return sum(one.by_inputs(by_value[k, ...], by_variance[k, ...]) for k, one in enumerate(each))

        values, variances, _ = zip(*each, strict=True)
        return WithVariance(xp.stack(values), xp.stack(variances), pullback)

    def diagonal(self, x: Array) -> Array:
        variances: Array = namespace(x).stack([kernel.diagonal(x) for kernel in self.kernels])
        return variances


@dataclass(frozen=True)
class Batched(Kernel):
    """A kernel that is defined by `grams` and `stacked`."""

    def __call__(self, a: Array, b: Array) -> Array:
        return self._alone(a)(a, b)

    def linearise(self, a: Array, b: Array) -> Linearised:
        def by_hyperparameters(gradient: Array) -> Array:
            if a is not b:
                return differenced_hyperparameters(self, lambda kernel: kernel(a, b), gradient)
            gram = self.grams(to_numpy(a))(self.flat_values()[None])
            return np.asarray(gram.pullback(to_numpy(gradient)[None])[0])

        return self._alone(a).linearise(a, b)._replace(by_hyperparameters=by_hyperparameters)

    def linearise_with_variance(self, a: Array, b: Array) -> WithVariance:
        return self._alone(a).linearise_with_variance(a, b)

    def diagonal(self, x: Array) -> Array:
        return self._alone(x).diagonal(x)

    def random_features(self, dimension: int, count: int, rng: Rng) -> RandomFeatures:
        return self._alone(np.empty(0)).random_features(dimension, count, rng)

    def _alone(self, beside: Array) -> Kernel:
        _require_plain_values(self)
        return self.stacked(self.flat_values(), beside)


def _require_plain_values(kernel: Kernel) -> None:
    for path, value in kernel.hyperparameters().items():
        if value is None or isinstance(value, Fixed | Learnt):
            raise InvalidInput(
                f"{type(kernel).__name__} has no plain value for {path}, so it cannot be called yet. "
                "Give each hyperparameter a number, or call a fitted one: posterior.model.kernel."
            )


def default_scale(spread: float) -> Learnt:
    """The sd of a function whose values spread by about `spread`."""
    return Learnt(spread, (1e-4 * spread, 1e4 * spread), LogNormal(spread, 2.0))


@dataclass(frozen=True)
class Constant(Differentiated):
    """scale² everywhere. Multiply a kernel of your own by `Constant()` to learn its scale."""

    scale: Hyperparameter = None

    constant_variance = True

    def defaults(self, scales: Scales) -> Mapping[str, Learnt | Fixed]:
        return {"scale": default_scale(scales.spread)}

    def linearise(self, a: Array, b: Array) -> Linearised:
        xp = namespace(a)
        return Linearised(
            xp.full((a.shape[0], b.shape[0]), self.scale**2, dtype=a.dtype, device=a.device),
            lambda gradient: flat(2 * self.scale * xp.sum(gradient)),
            lambda _: xp.zeros_like(a),
        )

    def random_features(self, dimension: int, count: int, rng: Rng) -> RandomFeatures:
        levels = self.scale * rng.choice([-1.0, 1.0], count)
        return Differentiable(lambda x: (0 * x[:, :1] + like(levels, x), lambda _: 0 * x))


@dataclass(frozen=True)
class _Pair(Differentiated):
    left: Kernel
    right: Kernel

    def combine(self, left: Array, right: Array) -> Array:
        raise NotImplementedError

    def shares(self, gradient: Array, left: Array, right: Array) -> tuple[Array, Array]:
        """The pullback of `combine`."""
        raise NotImplementedError

    def linearise(self, a: Array, b: Array) -> Linearised:
        left, right = self.left.linearise(a, b), self.right.linearise(a, b)

        def by_hyperparameters(gradient: Array) -> Array:
            to_left, to_right = self.shares(gradient, left.value, right.value)
            return flat(left.by_hyperparameters(to_left), right.by_hyperparameters(to_right))

        def by_inputs(gradient: Array) -> Array:
            to_left, to_right = self.shares(gradient, left.value, right.value)
            return left.by_inputs(to_left) + right.by_inputs(to_right)

        return Linearised(self.combine(left.value, right.value), by_hyperparameters, by_inputs)

    def diagonal(self, x: Array) -> Array:
        return self.combine(self.left.diagonal(x), self.right.diagonal(x))

    @property
    def constant_variance(self) -> bool:
        return self.left.constant_variance and self.right.constant_variance

    def random_features(self, dimension: int, count: int, rng: Rng) -> RandomFeatures:
        both = [kernel.random_features(dimension, count, rng) for kernel in (self.left, self.right)]

        def linearise(x: Array) -> WithPullback:
            (left, by_left), (right, by_right) = (linearised(features, x) for features in both)

            def pullback(gradient: Array) -> Array:
                to_left, to_right = self.shares(gradient, left, right)
                return by_left(to_left) + by_right(to_right)

            return self.combine(left, right), pullback

        return Differentiable(linearise)


@dataclass(frozen=True)
class Sum(_Pair):
    """left + right."""

    def combine(self, left: Array, right: Array) -> Array:
        return left + right

    def shares(self, gradient: Array, left: Array, right: Array) -> tuple[Array, Array]:
        return gradient, gradient

    def half_variance_slopes(self, x: Array) -> Array:
        varying = (kernel for kernel in (self.left, self.right) if not kernel.constant_variance)
        return sum((kernel.half_variance_slopes(x) for kernel in varying), 0 * x)


@dataclass(frozen=True)
class Product(_Pair):
    """left × right."""

    def scales_for(self, child: int, scales: Scales) -> Scales:
        # One factor carries the outputs' units: the left, unless it has no scale to carry them in.
        carrier = 0 if any(path.endswith("scale") for path in self.left.hyperparameters()) else 1
        return scales if child == carrier else replace(scales, spread=1.0)

    def combine(self, left: Array, right: Array) -> Array:
        return left * right

    def shares(self, gradient: Array, left: Array, right: Array) -> tuple[Array, Array]:
        return gradient * right, gradient * left


@dataclass(frozen=True)
class Transformed(Differentiated):
    """A `kernel` of inputs that have been through a transform, which may have hyperparameters of its own."""

    kernel: Kernel

    def _transform(self, x: Array) -> Linearised:
        raise NotImplementedError

    def linearise(self, a: Array, b: Array) -> Linearised:
        left, right = self._transform(a), self._transform(b)
        inner = self.kernel.linearise(left.value, right.value)

        def by_hyperparameters(gradient: Array) -> Array:
            if not hyperparameter_names(self):
                return inner.by_hyperparameters(gradient)
            to_right = self.kernel.linearise(right.value, left.value).by_inputs(gradient.T)
            own = left.by_hyperparameters(inner.by_inputs(gradient)) + right.by_hyperparameters(to_right)
            return flat(own, inner.by_hyperparameters(gradient))

        return Linearised(inner.value, by_hyperparameters, lambda by: left.by_inputs(inner.by_inputs(by)))

    def diagonal(self, x: Array) -> Array:
        return self.kernel.diagonal(self._transform(x).value)

    @property
    def constant_variance(self) -> bool:
        return self.kernel.constant_variance

    def random_features(self, dimension: int, count: int, rng: Rng) -> RandomFeatures:
        inner_dimension = self._transform(np.empty((0, dimension))).value.shape[1]
        inner = self.kernel.random_features(inner_dimension, count, rng)

        def linearise(x: Array) -> WithPullback:
            transformed = self._transform(x)
            values, pullback = linearised(inner, transformed.value)
            return values, lambda gradient: transformed.by_inputs(pullback(gradient))

        return Differentiable(linearise)


@dataclass(frozen=True)
class Subset(Transformed):
    """A kernel that reads only some input columns."""

    columns: tuple[Any, ...]

    def scales_for(self, child: int, scales: Scales) -> Scales:
        dimension = len(scales.span)
        if not self.columns or not all(isinstance(c, int) and 0 <= c < dimension for c in self.columns):
            raise InvalidInput(
                f"A kernel reads the columns {list(self.columns)}, but x has columns 0 to {dimension - 1}."
                + " Only a study knows names." * any(isinstance(each, str) for each in self.columns)
            )
        return replace(scales, low=scales.low[list(self.columns)], span=scales.span[list(self.columns)])

    def _transform(self, x: Array) -> Linearised:
        columns = np.array(self.columns)

        def by_inputs(gradient: Array) -> Array:
            return gradient @ like(columns[:, None] == np.arange(x.shape[1]), x)

        return Linearised(taken(x.T, columns).T, lambda _: np.empty(0), by_inputs)


def _as_kernel(other: Kernel | float) -> Kernel:
    if isinstance(other, Kernel):
        return other
    if not isinstance(other, int | float) or not other > 0:
        raise InvalidInput(f"A kernel combines with a kernel or a positive number, not with {other!r}.")
    return Constant(Fixed(math.sqrt(other)))


def lower_gram(kernel: Kernel, x: Array) -> tuple[Array, Callable[[Array], Array]]:
    """k(x, x) for x: (n, d), valid in its lower triangle only, and its pullback to the hyperparameters.

    The pullback takes W: (n, n), zero above the diagonal, and gives the gradient of Σᵢⱼ Wᵢⱼ kᵢⱼ.
    """
    size = x.shape[0]
    if size <= TILE_ROWS or not isinstance(x, np.ndarray):  # a GPU does best with one large call
        whole = kernel.linearise(x, x)
        return whole.value, whole.by_hyperparameters

    edges = np.linspace(0, size, -(-size // TILE_ROWS) + 1).astype(int)
    blocks = [slice(start, stop) for start, stop in pairwise(edges)]
    matrix = np.zeros((*kernel.diagonal(x[:1]).shape[:-1], size, size))  # a mixture has one for each member
    pullbacks = []
    for index, columns in enumerate(blocks):
        support = x[columns]  # the same object for a whole strip, so that a kernel may prepare it once
        for rows in blocks[index:]:
            matrix[..., rows, columns], pullback, _ = kernel.linearise(x[rows], support)
            pullbacks.append((rows, columns, pullback))

    def by_hyperparameters(weights: Array) -> Array:
        gradient: Array = np.sum([pull(weights[rows, columns]) for rows, columns, pull in pullbacks], axis=0)
        return gradient

    return matrix, by_hyperparameters
