"""Test functions of any dimension with many local minima."""

import numpy as np

from nextbest.numerics.arrays import Array
from nextbest.problems.problem import Problem, box


def ackley(dimension: int) -> Problem:
    """A narrow funnel in a rippled plain."""

    def function(x: Array) -> Array:
        funnel = -20 * np.expm1(-0.2 * np.sqrt(np.mean(x**2, axis=-1)))
        return funnel + (np.e - np.exp(np.mean(np.cos(2 * np.pi * x), axis=-1)))

    return Problem("ackley", function, box(-32.768, 32.768, dimension), np.zeros(dimension))


def rastrigin(dimension: int) -> Problem:
    """A bowl with a deep dent near each point of the integer grid."""

    def function(x: Array) -> Array:
        return np.sum(x**2 + 10 * (1 - np.cos(2 * np.pi * x)), axis=-1)

    return Problem("rastrigin", function, box(-5.12, 5.12, dimension), np.zeros(dimension))


def griewank(dimension: int) -> Problem:
    """A wide bowl whose fine ripples matter only near the bottom."""

    def function(x: Array) -> Array:
        ripples = np.prod(np.cos(x / np.sqrt(np.arange(1, dimension + 1))), axis=-1)
        return np.sum(x**2, axis=-1) / 4000 + 1 - ripples

    return Problem("griewank", function, box(-600, 600, dimension), np.zeros(dimension))


def levy(dimension: int) -> Problem:
    """Waves that grow with the distance from the minimum."""

    def function(x: Array) -> Array:
        w = 1 + (x - 1) / 4
        rest, last = w[..., :-1], w[..., -1]
        waves = np.sum((rest - 1) ** 2 * (1 + 10 * np.sin(np.pi * rest + 1) ** 2), axis=-1)
        return np.sin(np.pi * w[..., 0]) ** 2 + waves + (last - 1) ** 2 * (1 + np.sin(2 * np.pi * last) ** 2)

    return Problem("levy", function, box(-10, 10, dimension), np.ones(dimension))


def styblinski_tang(dimension: int) -> Problem:
    """Two valleys along each input, the deeper reaching −39.16617."""

    def function(x: Array) -> Array:
        return np.sum(x**4 - 16 * x**2 + 5 * x, axis=-1) / 2

    return Problem("styblinski_tang", function, box(-5, 5, dimension), np.full(dimension, -2.903534028))


def michalewicz(dimension: int) -> Problem:
    """Steep grooves in a plain; input i has i of them. It is flat beyond its box."""
    bounds = box(0, np.pi, dimension)
    orders = np.arange(1, dimension + 1)

    def grooves(x: Array) -> Array:
        inside = np.clip(x, 0, np.pi)
        return -np.sin(inside) * np.sin(orders * inside**2 / np.pi) ** 20

    # Each input's deepest groove is one of those beside π/2, where the first factor peaks. Zoom in on it.
    best, reach = np.full(dimension, np.pi / 2), np.pi / 2 / orders
    for _ in range(3):
        grid = best + reach * np.linspace(-1, 1, 2001)[:, None]
        best, reach = grid[grooves(grid).argmin(axis=0), orders - 1], reach / 1000
    return Problem("michalewicz", lambda x: np.sum(grooves(x), axis=-1), bounds, best)
