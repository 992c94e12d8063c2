"""Test functions with known optima. All are minimised."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from nextbest.numerics.arrays import Array, to_numpy
from nextbest.support.scalars import checked_count
from nextbest.support.errors import InvalidInput

__all__ = [
    "ConstrainedProblem",
    "MultiObjectiveProblem",
    "Problem",
    "ackley",
    "attractive_sector",
    "beale",
    "bent_cigar",
    "branin",
    "different_powers",
    "dixon_price",
    "dtlz2",
    "ellipsoid",
    "forrester",
    "gardner",
    "goldstein_price",
    "gramacy",
    "griewank",
    "hartmann3",
    "hartmann6",
    "levy",
    "michalewicz",
    "powell",
    "rastrigin",
    "rosenbrock",
    "sharp_ridge",
    "shekel",
    "six_hump_camel",
    "sphere",
    "step_ellipsoid",
    "styblinski_tang",
    "tension_spring",
    "trid",
    "zakharov",
    "zdt1",
    "zdt2",
    "zdt3",
]

ArrayFunction = Callable[[Array], Array]

# A shifted minimiser keeps this share of the width from each face: optimisers find faces too easily.
MARGIN = 0.05
# Each variant has a random stream of its own, so that an optimiser given the same seed learns nothing of it.
SHIFT_STREAM = 1
ROTATION_STREAM = 2
EMBEDDING_STREAM = 3
NOISE_STREAM = 4
# The customary reference point lies this far beyond the front's worst value, 1, in each objective.
REFERENCE = 1.1
# Enough points along a ZDT front to integrate the area above it to within 1e-5.
FRONT_POINTS = 200_001


@dataclass(eq=False)
class GaussianNoise:
    """Fresh noise for each call. Each `run` of a comparison draws from a stream of its own."""

    sd: float
    seed: int
    run: int | None = None

    def __post_init__(self) -> None:
        runs = () if self.run is None else (1 + self.run,)  # NumPy ignores a 0 at the end of a seed.
        self._generator = _stream(self.seed, NOISE_STREAM, *runs)

    def __call__(self, values: Array) -> Array:
        return self._generator.normal(0, self.sd, np.shape(values))


class _OnBox:
    """What every kind of problem has: a name, and the (d, 2) bounds of its inputs."""

    name: str
    bounds: Array

    @property
    def dimension(self) -> int:
        return len(self.bounds)

    def _points(self, x: ArrayLike) -> Array:
        """`x` as floats of shape (..., d)."""
        try:
            points = to_numpy(x)
        except (TypeError, ValueError) as error:
            raise InvalidInput(f"{self.name} takes an array of numbers, not {x!r}.") from error
        if points.shape[-1:] != (self.dimension,):
            raise InvalidInput(
                f"{self.name} takes points of shape (..., {self.dimension}), not {points.shape}. "
                "Put the inputs last."
            )
        return points


@dataclass(frozen=True, eq=False)
class Problem(_OnBox):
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
    def optimum(self) -> float:
        """The least value, free of noise."""
        return float(self.function(self.minimizer))

    def __call__(self, x: ArrayLike) -> Array:
        """The values (...) at points (..., d). They are exact unless the problem came from `noisy`."""
        values = self.function(self._points(x))
        return values if self.noise is None else values + self.noise(values)

    def regret(self, x: ArrayLike) -> Array:
        """How far the noise-free values at points (..., d) lie above the optimum, as (...)."""
        return np.maximum(self.function(self._points(x)) - self.optimum, 0.0)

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
        bounds, minimizer = _cube(0, 1, dimension), np.full(dimension, 0.5)
        bounds[active], minimizer[active] = self.bounds, self.minimizer
        return replace(
            self, function=lambda x: self.function(x[..., active]), bounds=bounds, minimizer=minimizer
        )

    def noisy(self, sd: float, seed: int) -> Self:
        """The problem with fresh Gaussian noise in every call. `optimum` and `regret` stay exact."""
        if not 0 <= sd < np.inf:
            raise InvalidInput(f"sd={sd!r} is not a standard deviation. Use a finite number, 0 or more.")
        return replace(self, noise=GaussianNoise(sd, seed))


@dataclass(frozen=True, eq=False)
class ConstrainedProblem(_OnBox):
    """`function` maps (..., d) to (...) and `limits` to (..., k), all of which must be at most 0."""

    name: str
    function: ArrayFunction = field(repr=False)
    limits: ArrayFunction = field(repr=False)
    bounds: Array = field(repr=False)
    minimizer: Array = field(repr=False)

    @property
    def optimum(self) -> float:
        """The least feasible value."""
        return float(self.function(self.minimizer))

    def __call__(self, x: ArrayLike) -> Array:
        """The objective (...) at points (..., d), feasible or not."""
        return self.function(self._points(x))

    def constraints(self, x: ArrayLike) -> Array:
        """The constraints (..., k) at points (..., d). A point is feasible if none is above 0."""
        return self.limits(self._points(x))

    def regret(self, x: ArrayLike) -> Array:
        """How far points (..., d) lie above the optimum, as (...); infinite where they are infeasible."""
        feasible = np.all(self.constraints(x) <= 0, axis=-1)
        return np.where(feasible, np.maximum(self(x) - self.optimum, 0.0), np.inf)


@dataclass(frozen=True, eq=False)
class MultiObjectiveProblem(_OnBox):
    """`function` maps (..., d) to (..., m). `hypervolume` is the Pareto front's, from `reference`."""

    name: str
    function: ArrayFunction = field(repr=False)
    bounds: Array = field(repr=False)
    reference: Array
    hypervolume: float

    def __call__(self, x: ArrayLike) -> Array:
        """The objectives (..., m) at points (..., d)."""
        return self.function(self._points(x))


def _cube(low: float, high: float, dimension: int, *, least: int = 1) -> Array:
    """The bounds (d, 2) of a cube, for a function that needs at least `least` inputs."""
    checked_count("dimension", dimension, least)
    return np.tile([float(low), float(high)], (dimension, 1))


def _stream(seed: int, *stream: int) -> np.random.Generator:
    checked_count("seed", seed, least=0)
    return np.random.default_rng([seed, *stream])


# Functions of a fixed dimension, on their usual boxes (Dixon and Szegő 1978, and later).


def forrester() -> Problem:
    """(6x − 2)² sin(12x − 4) on [0, 1]: a deep valley and a shallow one. It is flat beyond its box."""

    def function(x: Array) -> Array:
        inside = np.clip(x[..., 0], 0, 1)
        return (6 * inside - 2) ** 2 * np.sin(12 * inside - 4)

    return Problem("forrester", function, _cube(0, 1, 1), np.array([0.757248758]))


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

    return Problem("goldstein_price", function, _cube(-2, 2, 2), np.array([0.0, -1.0]))


def beale() -> Problem:
    """Two inputs; flat curved valleys between sharp peaks in the corners."""

    def function(x: Array) -> Array:
        a, b = x[..., :1], x[..., 1:]
        return np.sum(([1.5, 2.25, 2.625] - a + a * b ** np.arange(1, 4)) ** 2, axis=-1)

    return Problem("beale", function, _cube(-4.5, 4.5, 2), np.array([3.0, 0.5]))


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

    return Problem(f"hartmann{len(minimizer)}", function, _cube(0, 1, len(minimizer)), minimizer)


def shekel() -> Problem:
    """Four inputs; ten narrow holes in a plain, the deepest reaching −10.5364."""
    centres = np.array([[4, 1, 8, 6, 3, 2, 5, 8, 6, 7], [4, 1, 8, 6, 7, 9, 3, 1, 2, 3.6]] * 2).T
    widths = np.array([1, 2, 2, 4, 4, 6, 3, 7, 5, 5]) / 10

    def function(x: Array) -> Array:
        return -np.sum(1 / (np.sum((x[..., None, :] - centres) ** 2, axis=-1) + widths), axis=-1)

    return Problem("shekel", function, _cube(0, 10, 4), np.array([4.00074687, 3.99950948] * 2))


# Functions of any dimension, with many local minima.


def ackley(dimension: int) -> Problem:
    """A narrow funnel in a rippled plain."""

    def function(x: Array) -> Array:
        funnel = -20 * np.expm1(-0.2 * np.sqrt(np.mean(x**2, axis=-1)))
        return funnel + (np.e - np.exp(np.mean(np.cos(2 * np.pi * x), axis=-1)))

    return Problem("ackley", function, _cube(-32.768, 32.768, dimension), np.zeros(dimension))


def rastrigin(dimension: int) -> Problem:
    """A bowl with a deep dent near each point of the integer grid."""

    def function(x: Array) -> Array:
        return np.sum(x**2 + 10 * (1 - np.cos(2 * np.pi * x)), axis=-1)

    return Problem("rastrigin", function, _cube(-5.12, 5.12, dimension), np.zeros(dimension))


def griewank(dimension: int) -> Problem:
    """A wide bowl whose fine ripples matter only near the bottom."""

    def function(x: Array) -> Array:
        ripples = np.prod(np.cos(x / np.sqrt(np.arange(1, dimension + 1))), axis=-1)
        return np.sum(x**2, axis=-1) / 4000 + 1 - ripples

    return Problem("griewank", function, _cube(-600, 600, dimension), np.zeros(dimension))


def levy(dimension: int) -> Problem:
    """Waves that grow with the distance from the minimum."""

    def function(x: Array) -> Array:
        w = 1 + (x - 1) / 4
        rest, last = w[..., :-1], w[..., -1]
        waves = np.sum((rest - 1) ** 2 * (1 + 10 * np.sin(np.pi * rest + 1) ** 2), axis=-1)
        return np.sin(np.pi * w[..., 0]) ** 2 + waves + (last - 1) ** 2 * (1 + np.sin(2 * np.pi * last) ** 2)

    return Problem("levy", function, _cube(-10, 10, dimension), np.ones(dimension))


def styblinski_tang(dimension: int) -> Problem:
    """Two valleys along each input, the deeper reaching −39.16617."""

    def function(x: Array) -> Array:
        return np.sum(x**4 - 16 * x**2 + 5 * x, axis=-1) / 2

    return Problem("styblinski_tang", function, _cube(-5, 5, dimension), np.full(dimension, -2.903534028))


def michalewicz(dimension: int) -> Problem:
    """Steep grooves in a plain; input i has i of them. It is flat beyond its box."""
    bounds = _cube(0, np.pi, dimension)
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


# Functions of any dimension, with one main basin. Those on [−5, 5] follow the BBOB suite (Hansen et al.
# 2009), without its oscillations and skews.


def sphere(dimension: int) -> Problem:
    """Σ xᵢ²."""
    return Problem("sphere", lambda x: np.sum(x**2, axis=-1), _cube(-5, 5, dimension), np.zeros(dimension))


def ellipsoid(dimension: int) -> Problem:
    """A quadratic whose curvatures rise evenly in the logarithm, from 1 to a million."""
    bounds = _cube(-5, 5, dimension)
    curvatures = np.logspace(0, 6, dimension)
    return Problem("ellipsoid", lambda x: x**2 @ curvatures, bounds, np.zeros(dimension))


def bent_cigar(dimension: int) -> Problem:
    """A quadratic that is a million times flatter along its first input than along the others."""

    def function(x: Array) -> Array:
        return x[..., 0] ** 2 + 1e6 * np.sum(x[..., 1:] ** 2, axis=-1)

    return Problem("bent_cigar", function, _cube(-5, 5, dimension, least=2), np.zeros(dimension))


def different_powers(dimension: int) -> Problem:
    """√Σ |xᵢ|^pᵢ with powers from 2 to 6: ever worse conditioned towards the minimum."""

    def function(x: Array) -> Array:
        return np.sqrt(np.sum(np.abs(x) ** np.linspace(2, 6, dimension), axis=-1))

    return Problem("different_powers", function, _cube(-5, 5, dimension), np.zeros(dimension))


def sharp_ridge(dimension: int) -> Problem:
    """A gentle parabola along the first input, at the bottom of a steep crease."""

    def function(x: Array) -> Array:
        return x[..., 0] ** 2 + 100 * np.sqrt(np.sum(x[..., 1:] ** 2, axis=-1))

    return Problem("sharp_ridge", function, _cube(-5, 5, dimension, least=2), np.zeros(dimension))


def step_ellipsoid(dimension: int) -> Problem:
    """A quadratic of rounded inputs, so all plateaus: a unit wide, and a tenth near the minimum."""

    def function(x: Array) -> Array:
        rounded = np.where(np.abs(x) > 0.5, np.round(x), np.round(x, 1))
        return rounded**2 @ np.logspace(0, 2, dimension)

    return Problem("step_ellipsoid", function, _cube(-5, 5, dimension), np.zeros(dimension))


def attractive_sector(dimension: int) -> Problem:
    """A bowl that is a hundred times narrower on the positive side of each input."""

    def function(x: Array) -> Array:
        return np.sum(np.where(x > 0, 100 * x, x) ** 2, axis=-1) ** 0.9

    return Problem("attractive_sector", function, _cube(-5, 5, dimension), np.zeros(dimension))


def rosenbrock(dimension: int) -> Problem:
    """A narrow curved valley, on De Jong's box of ±2.048."""

    def function(x: Array) -> Array:
        return np.sum(100 * (x[..., 1:] - x[..., :-1] ** 2) ** 2 + (1 - x[..., :-1]) ** 2, axis=-1)

    return Problem("rosenbrock", function, _cube(-2.048, 2.048, dimension, least=2), np.ones(dimension))


def zakharov(dimension: int) -> Problem:
    """A sphere plus a steep quartic across one oblique direction."""

    def function(x: Array) -> Array:
        across = x @ np.arange(1, dimension + 1) / 2
        return np.sum(x**2, axis=-1) + across**2 + across**4

    return Problem("zakharov", function, _cube(-5, 10, dimension), np.zeros(dimension))


def dixon_price(dimension: int) -> Problem:
    """A chain of curved valleys, each input tied to the one before."""

    def function(x: Array) -> Array:
        return (x[..., 0] - 1) ** 2 + (2 * x[..., 1:] ** 2 - x[..., :-1]) ** 2 @ np.arange(2, dimension + 1)

    bounds = _cube(-10, 10, dimension)
    return Problem("dixon_price", function, bounds, 2 ** (0.5 ** np.arange(dimension) - 1))


def powell(dimension: int) -> Problem:
    """Groups of four inputs, with a singular Hessian at the minimum. Inputs left over are idle."""

    def function(x: Array) -> Array:
        a, b, c, d = (x[..., first : dimension - dimension % 4 : 4] for first in range(4))
        return np.sum((a + 10 * b) ** 2 + 5 * (c - d) ** 2 + (b - 2 * c) ** 4 + 10 * (a - d) ** 4, axis=-1)

    return Problem("powell", function, _cube(-4, 5, dimension, least=4), np.zeros(dimension))


def trid(dimension: int) -> Problem:
    """A quadratic that couples each input to its neighbours."""

    def function(x: Array) -> Array:
        return np.sum((x - 1) ** 2, axis=-1) - np.sum(x[..., 1:] * x[..., :-1], axis=-1)

    bounds = _cube(-1, 1, dimension, least=2) * dimension**2
    position = np.arange(1.0, dimension + 1)
    return Problem("trid", function, bounds, position * position[::-1])


# Problems with constraints.


def gramacy() -> ConstrainedProblem:
    """A plane under a wavy and a round constraint; the optimum is 0.599788 (Gramacy et al. 2016)."""

    def limits(x: Array) -> Array:
        a, b = np.unstack(x, axis=-1)
        wave = 1.5 - a - 2 * b - np.sin(2 * np.pi * (a**2 - 2 * b)) / 2
        return np.stack([wave, a**2 + b**2 - 1.5], axis=-1)

    minimizer = np.array([0.195122688, 0.404665365])
    return ConstrainedProblem("gramacy", lambda x: np.sum(x, axis=-1), limits, _cube(0, 1, 2), minimizer)


def gardner() -> ConstrainedProblem:
    """Two small feasible islands, 2% of the box; the optimum is 0.253236 (Gardner et al. 2014)."""

    def function(x: Array) -> Array:
        return np.sin(x[..., 0]) + x[..., 1]

    def limits(x: Array) -> Array:
        return np.sin(x[..., :1]) * np.sin(x[..., 1:]) + 0.95

    # Rounded towards the feasible side of (3π/2, arcsin 0.95).
    return ConstrainedProblem(
        "gardner", function, limits, _cube(0, 6, 2), np.array([1.5 * np.pi, 1.253235898])
    )


def tension_spring() -> ConstrainedProblem:
    """The lightest coil spring by wire diameter, coil diameter and turns: 0.0126652 (Arora 1989).

    The four constraints are on deflection, shear stress, surge frequency and outer diameter.
    """

    def function(x: Array) -> Array:
        wire, coil, turns = np.unstack(x, axis=-1)
        return (turns + 2) * coil * wire**2

    def limits(x: Array) -> Array:
        wire, coil, turns = np.unstack(x, axis=-1)
        deflection = 1 - coil**3 * turns / (71785 * wire**4)
        shear = (4 * coil**2 - wire * coil) / (12566 * wire**3 * (coil - wire)) + 1 / (5108 * wire**2) - 1
        surge = 1 - 140.45 * wire / (coil**2 * turns)
        return np.stack([deflection, shear, surge, (wire + coil) / 1.5 - 1], axis=-1)

    # The wire stops at 0.2, not the usual 2: a wire as thick as its coil is a pole of the shear stress.
    bounds = np.array([[0.05, 0.2], [0.25, 1.3], [2, 15]])
    minimizer = np.array([0.051689061, 0.356717736, 11.2889661])
    return ConstrainedProblem("tension_spring", function, limits, bounds, minimizer)


# Problems with several objectives. ZDT is from Zitzler, Deb and Thiele (2000), and DTLZ from Deb, Thiele,
# Laumanns and Zitzler (2002).


def zdt1(dimension: int) -> MultiObjectiveProblem:
    """Two objectives with a convex front."""
    return _zdt("zdt1", dimension, lambda first, ratio: 1 - np.sqrt(ratio))


def zdt2(dimension: int) -> MultiObjectiveProblem:
    """Two objectives with a concave front."""
    return _zdt("zdt2", dimension, lambda first, ratio: 1 - ratio**2)


def zdt3(dimension: int) -> MultiObjectiveProblem:
    """Two objectives with a front in five pieces."""

    def shape(first: Array, ratio: Array) -> Array:
        return 1 - np.sqrt(ratio) - ratio * np.sin(10 * np.pi * first)

    return _zdt("zdt3", dimension, shape)


def _zdt(name: str, dimension: int, shape: Callable[[Array, Array], Array]) -> MultiObjectiveProblem:
    """The objectives are f = x₀ and g · shape(f, f / g), where g is 1 when the other inputs are 0."""

    def function(x: Array) -> Array:
        first, g = x[..., 0], 1 + 9 * np.mean(x[..., 1:], axis=-1)
        return np.stack([first, g * shape(first, first / g)], axis=-1)

    first = np.linspace(0, 1, FRONT_POINTS)
    heights = REFERENCE - np.minimum.accumulate(shape(first, first))
    area = float(np.trapezoid(heights, first) + (REFERENCE - 1) * heights[-1])
    return MultiObjectiveProblem(name, function, _cube(0, 1, dimension, least=2), np.full(2, REFERENCE), area)


def dtlz2(dimension: int, objectives: int = 2) -> MultiObjectiveProblem:
    """The front is the positive part of the unit sphere, reached when the last inputs are 0.5."""
    checked_count("objectives", objectives, least=2)

    def function(x: Array) -> Array:
        angles = x[..., : objectives - 1] * np.pi / 2
        radius = 1 + np.sum((x[..., objectives - 1 :] - 0.5) ** 2, axis=-1, keepdims=True)
        cosines = np.cumulative_prod(np.cos(angles), axis=-1, include_initial=True)
        sines = np.concatenate([np.sin(angles), np.ones_like(radius)], axis=-1)
        return radius * (cosines * sines)[..., ::-1]

    bounds = _cube(0, 1, dimension, least=objectives)
    ball = math.pi ** (objectives / 2) / math.gamma(objectives / 2 + 1)
    hypervolume = REFERENCE**objectives - ball / 2**objectives
    return MultiObjectiveProblem("dtlz2", function, bounds, np.full(objectives, REFERENCE), hypervolume)
