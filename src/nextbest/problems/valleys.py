"""Test functions of any dimension with one main basin: round, narrow, curved, kinked or stepped.

Those on [−5, 5] follow the BBOB suite (Hansen et al. 2009), without its oscillations and skews.
"""

import numpy as np

from nextbest.numerics.arrays import Array
from nextbest.problems.problem import Problem, box


def sphere(dimension: int) -> Problem:
    """Σ xᵢ²."""
    return Problem("sphere", lambda x: np.sum(x**2, axis=-1), box(-5, 5, dimension), np.zeros(dimension))


def ellipsoid(dimension: int) -> Problem:
    """A quadratic whose curvatures rise evenly in the logarithm, from 1 to a million."""
    bounds = box(-5, 5, dimension)
    curvatures = np.logspace(0, 6, dimension)
    return Problem("ellipsoid", lambda x: x**2 @ curvatures, bounds, np.zeros(dimension))


def bent_cigar(dimension: int) -> Problem:
    """A quadratic that is a million times flatter along its first input than along the others."""

    def function(x: Array) -> Array:
        return x[..., 0] ** 2 + 1e6 * np.sum(x[..., 1:] ** 2, axis=-1)

    return Problem("bent_cigar", function, box(-5, 5, dimension, least=2), np.zeros(dimension))


def different_powers(dimension: int) -> Problem:
    """√Σ |xᵢ|^pᵢ with powers from 2 to 6: ever worse conditioned towards the minimum."""

    def function(x: Array) -> Array:
        return np.sqrt(np.sum(np.abs(x) ** np.linspace(2, 6, dimension), axis=-1))

    return Problem("different_powers", function, box(-5, 5, dimension), np.zeros(dimension))


def sharp_ridge(dimension: int) -> Problem:
    """A gentle parabola along the first input, at the bottom of a steep crease."""

    def function(x: Array) -> Array:
        return x[..., 0] ** 2 + 100 * np.sqrt(np.sum(x[..., 1:] ** 2, axis=-1))

    return Problem("sharp_ridge", function, box(-5, 5, dimension, least=2), np.zeros(dimension))


def step_ellipsoid(dimension: int) -> Problem:
    """A quadratic of rounded inputs, so all plateaus: a unit wide, and a tenth near the minimum."""

    def function(x: Array) -> Array:
        rounded = np.where(np.abs(x) > 0.5, np.round(x), np.round(x, 1))
        return rounded**2 @ np.logspace(0, 2, dimension)

    return Problem("step_ellipsoid", function, box(-5, 5, dimension), np.zeros(dimension))


def attractive_sector(dimension: int) -> Problem:
    """A bowl that is a hundred times narrower on the positive side of each input."""

    def function(x: Array) -> Array:
        return np.sum(np.where(x > 0, 100 * x, x) ** 2, axis=-1) ** 0.9

    return Problem("attractive_sector", function, box(-5, 5, dimension), np.zeros(dimension))


def rosenbrock(dimension: int) -> Problem:
    """A narrow curved valley, on De Jong's box of ±2.048."""

    def function(x: Array) -> Array:
        return np.sum(100 * (x[..., 1:] - x[..., :-1] ** 2) ** 2 + (1 - x[..., :-1]) ** 2, axis=-1)

    return Problem("rosenbrock", function, box(-2.048, 2.048, dimension, least=2), np.ones(dimension))


def zakharov(dimension: int) -> Problem:
    """A sphere plus a steep quartic across one oblique direction."""

    def function(x: Array) -> Array:
        across = x @ np.arange(1, dimension + 1) / 2
        return np.sum(x**2, axis=-1) + across**2 + across**4

    return Problem("zakharov", function, box(-5, 10, dimension), np.zeros(dimension))


def dixon_price(dimension: int) -> Problem:
    """A chain of curved valleys, each input tied to the one before."""

    def function(x: Array) -> Array:
        return (x[..., 0] - 1) ** 2 + (2 * x[..., 1:] ** 2 - x[..., :-1]) ** 2 @ np.arange(2, dimension + 1)

    bounds = box(-10, 10, dimension)
    return Problem("dixon_price", function, bounds, 2 ** (0.5 ** np.arange(dimension) - 1))


def powell(dimension: int) -> Problem:
    """Groups of four inputs, with a singular Hessian at the minimum. Inputs left over are idle."""

    def function(x: Array) -> Array:
        a, b, c, d = (x[..., first : dimension - dimension % 4 : 4] for first in range(4))
        return np.sum((a + 10 * b) ** 2 + 5 * (c - d) ** 2 + (b - 2 * c) ** 4 + 10 * (a - d) ** 4, axis=-1)

    return Problem("powell", function, box(-4, 5, dimension, least=4), np.zeros(dimension))


def trid(dimension: int) -> Problem:
    """A quadratic that couples each input to its neighbours."""

    def function(x: Array) -> Array:
        return np.sum((x - 1) ** 2, axis=-1) - np.sum(x[..., 1:] * x[..., :-1], axis=-1)

    bounds = box(-1, 1, dimension, least=2) * dimension**2
    position = np.arange(1.0, dimension + 1)
    return Problem("trid", function, bounds, position * position[::-1])
