"""Test functions with one objective and no constraints.

First come those of a fixed dimension, on their usual boxes (Dixon and Szegő 1978, and later). Then come those
of any dimension: with many local minima, and with one main basin. Of the last, those on [−5, 5] follow the
BBOB suite (Hansen et al. 2009), without its oscillations and skews.
"""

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
