"""A function to minimise whose answer is known, and its shifted, rotated, embedded and noisy variants."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from nextbest.numerics.arrays import Array, to_numpy
from nextbest.numerics.counts import checked_count
from nextbest.support.errors import InvalidInput

ArrayFunction = Callable[[Array], Array]

# A shifted minimiser keeps this share of the width from each face: optimisers find faces too easily.
MARGIN = 0.05
# Each variant has a random stream of its own, so that an optimiser given the same seed learns nothing of it.
SHIFT_STREAM = 1
ROTATION_STREAM = 2
EMBEDDING_STREAM = 3
NOISE_STREAM = 4


@dataclass(frozen=True, eq=False)
class Problem:
    """A function to minimise over a box, with one of its minimisers.

    `function` maps (..., d) to (...), `bounds` is (d, 2) and `minimizer` is (d,). Shifts and rotations bring
    points from beyond the box into it, so `function` must not fall below its optimum out there either.
    """

    name: str
    function: ArrayFunction = field(repr=False)
    bounds: Array = field(repr=False)
    minimizer: Array = field(repr=False)
    noise: ArrayFunction | None = field(default=None, repr=False)

    @property
    def dimension(self) -> int:
        return len(self.bounds)

    @property
    def optimum(self) -> float:
        """The least value, free of noise."""
        return float(self.function(self.minimizer))

    def __call__(self, x: ArrayLike) -> Array:
        """The values (...) at points (..., d). They are exact unless the problem came from `noisy`."""
        values = self.function(as_points(x, self.dimension, self.name))
        return values if self.noise is None else values + self.noise(values)

    def regret(self, x: ArrayLike) -> Array:
        """How far the noise-free values at points (..., d) lie above the optimum, as (...)."""
        return np.maximum(self.function(as_points(x, self.dimension, self.name)) - self.optimum, 0.0)

    def shifted(self, seed: int, reach: float = 0.4) -> Self:
        """The function moved along each input by a random part, at most `reach`, of the box's width."""
        if not MARGIN <= reach <= 1:
            raise InvalidInput(f"reach={reach!r} is a share of the box's width: use {MARGIN} to 1.")
        low, high = self.bounds.T
        width = high - low
        target = _stream(seed, SHIFT_STREAM).uniform(
            np.maximum(self.minimizer - reach * width, low + MARGIN * width),
            np.minimum(self.minimizer + reach * width, high - MARGIN * width),
        )
        return replace(self, function=lambda x: self.function(x - target + self.minimizer), minimizer=target)

    def rotated(self, seed: int) -> Self:
        """The function turned at random about its minimiser, in coordinates where the box is a cube."""
        q, r = np.linalg.qr(_stream(seed, ROTATION_STREAM).standard_normal((self.dimension, self.dimension)))
        width = np.ptp(self.bounds, axis=1)
        # The signs of r's diagonal make q uniform over the orthogonal matrices (Mezzadri 2007).
        turn = q * np.sign(np.diag(r)) * width / width[:, None]
        return replace(self, function=lambda x: self.function((x - self.minimizer) @ turn + self.minimizer))

    def embedded(self, dimension: int, seed: int = 0) -> Self:
        """The function's inputs placed at random among idle ones on [0, 1], `dimension` in all."""
        checked_count("dimension", dimension, least=self.dimension)
        active = _stream(seed, EMBEDDING_STREAM).permutation(dimension)[: self.dimension]
        bounds, minimizer = box(0, 1, dimension), np.full(dimension, 0.5)
        bounds[active], minimizer[active] = self.bounds, self.minimizer
        return replace(
            self, function=lambda x: self.function(x[..., active]), bounds=bounds, minimizer=minimizer
        )

    def noisy(self, sd: float, seed: int) -> Self:
        """The problem with fresh Gaussian noise in every call. `optimum` and `regret` stay exact."""
        if not 0 <= sd < np.inf:
            raise InvalidInput(f"sd={sd!r} is not a standard deviation. Use a finite number, 0 or more.")
        generator = _stream(seed, NOISE_STREAM)
        return replace(self, noise=lambda values: generator.normal(0, sd, np.shape(values)))


def box(low: float, high: float, dimension: int, *, least: int = 1) -> Array:
    """The bounds (d, 2) of a cube, for a function that needs at least `least` inputs."""
    checked_count("dimension", dimension, least)
    return np.tile([float(low), float(high)], (dimension, 1))


def as_points(x: ArrayLike, dimension: int, name: str) -> Array:
    """`x` as floats of shape (..., dimension), for the problem called `name`."""
    try:
        points = to_numpy(x)
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"{name} takes an array of numbers, not {x!r}.") from error
    if points.shape[-1:] != (dimension,):
        raise InvalidInput(
            f"{name} takes points of shape (..., {dimension}), not {points.shape}. Put the inputs last."
        )
    return points


def _stream(seed: int, stream: int) -> np.random.Generator:
    checked_count("seed", seed, least=0)
    return np.random.default_rng([seed, stream])
