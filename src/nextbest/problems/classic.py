"""Test functions of a fixed dimension, on their usual boxes (Dixon and Szegő 1978, and later)."""

import numpy as np

from nextbest.numerics.arrays import Array
from nextbest.problems.problem import Problem, box


def forrester() -> Problem:
    """(6x − 2)² sin(12x − 4) on [0, 1]: a deep valley and a shallow one. It is flat beyond its box."""

    def function(x: Array) -> Array:
        inside = np.clip(x[..., 0], 0, 1)
        return (6 * inside - 2) ** 2 * np.sin(12 * inside - 4)

    return Problem("forrester", function, box(0, 1, 1), np.array([0.757248758]))


def branin() -> Problem:
    """Two inputs; smooth, with three equal minima of 0.397887."""

    def function(x: Array) -> Array:
        a, b = np.unstack(x, axis=-1)
        valley = b - 5.1 / (4 * np.pi**2) * a**2 + 5 / np.pi * a - 6
        return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10

    return Problem("branin", function, np.array([[-5.0, 10], [0, 15]]), np.array([np.pi, 2.275]))


def six_hump_camel() -> Problem:
    """Two inputs; six minima within steep walls, of which two reach −1.031628."""

    def function(x: Array) -> Array:
        a, b = np.unstack(x, axis=-1)
        return (4 - 2.1 * a**2 + a**4 / 3) * a**2 + a * b + (4 * b**2 - 4) * b**2

    minimizer = np.array([0.08984201, -0.71265640])
    return Problem("six_hump_camel", function, np.array([[-3.0, 3], [-2, 2]]), minimizer)


def goldstein_price() -> Problem:
    """Two inputs; values from 3 to a million."""

    def function(x: Array) -> Array:
        a, b = np.unstack(x, axis=-1)
        first = 1 + (a + b + 1) ** 2 * (19 - 14 * a + 3 * a**2 - 14 * b + 6 * a * b + 3 * b**2)
        second = 30 + (2 * a - 3 * b) ** 2 * (18 - 32 * a + 12 * a**2 + 48 * b - 36 * a * b + 27 * b**2)
        return first * second

    return Problem("goldstein_price", function, box(-2, 2, 2), np.array([0.0, -1.0]))


def beale() -> Problem:
    """Two inputs; flat curved valleys between sharp peaks in the corners."""

    def function(x: Array) -> Array:
        a, b = x[..., :1], x[..., 1:]
        return np.sum(([1.5, 2.25, 2.625] - a + a * b ** np.arange(1, 4)) ** 2, axis=-1)

    return Problem("beale", function, box(-4.5, 4.5, 2), np.array([3.0, 0.5]))


def hartmann3() -> Problem:
    """Three inputs; four Gaussian wells, the deepest reaching −3.86278."""
    sharpness = [[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]]
    centres = [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]]
    minimizer = [0.11458888, 0.55564889, 0.85254698]
    return _hartmann(np.array(sharpness), np.array(centres) / 1e4, np.array(minimizer))


def hartmann6() -> Problem:
    """Six inputs; four Gaussian wells, the deepest reaching −3.32237 and a wide rival −3.20316."""
    sharpness = [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
    centres = [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
    minimizer = [0.20168952, 0.15001069, 0.47687398, 0.27533243, 0.31165162, 0.65730054]
    return _hartmann(np.array(sharpness), np.array(centres) / 1e4, np.array(minimizer))


def _hartmann(sharpness: Array, centres: Array, minimizer: Array) -> Problem:
    depths = np.array([1.0, 1.2, 3.0, 3.2])

    def function(x: Array) -> Array:
        return -np.exp(-np.sum(sharpness * (x[..., None, :] - centres) ** 2, axis=-1)) @ depths

    return Problem(f"hartmann{len(minimizer)}", function, box(0, 1, len(minimizer)), minimizer)


def shekel() -> Problem:
    """Four inputs; ten narrow holes in a plain, the deepest reaching −10.5364."""
    centres = np.array([[4, 1, 8, 6, 3, 2, 5, 8, 6, 7], [4, 1, 8, 6, 7, 9, 3, 1, 2, 3.6]] * 2).T
    widths = np.array([1, 2, 2, 4, 4, 6, 3, 7, 5, 5]) / 10

    def function(x: Array) -> Array:
        return -np.sum(1 / (np.sum((x[..., None, :] - centres) ** 2, axis=-1) + widths), axis=-1)

    return Problem("shekel", function, box(0, 10, 4), np.array([4.00074687, 3.99950948] * 2))
