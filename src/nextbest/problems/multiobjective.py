"""Test problems with several objectives, all minimised, whose Pareto fronts are known.

ZDT is from Zitzler, Deb and Thiele (2000), and DTLZ from Deb, Thiele, Laumanns and Zitzler (2002).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from nextbest.numerics.arrays import Array
from nextbest.numerics.counts import checked_count
from nextbest.problems.problem import ArrayFunction, as_points, box

# The customary reference point lies this far beyond the front's worst value, 1, in each objective.
REFERENCE = 1.1
# Enough points along a ZDT front to integrate the area above it to within 1e-5.
FRONT_POINTS = 200_001


@dataclass(frozen=True, eq=False)
class MultiObjectiveProblem:
    """`function` maps (..., d) to (..., m). `hypervolume` is the Pareto front's, from `reference`."""

    name: str
    function: ArrayFunction = field(repr=False)
    bounds: Array = field(repr=False)
    reference: Array
    hypervolume: float

    @property
    def dimension(self) -> int:
        return len(self.bounds)

    def __call__(self, x: ArrayLike) -> Array:
        """The objectives (..., m) at points (..., d)."""
        return self.function(as_points(x, self.dimension, self.name))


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
    return MultiObjectiveProblem(name, function, box(0, 1, dimension, least=2), np.full(2, REFERENCE), area)


def dtlz2(dimension: int, objectives: int = 2) -> MultiObjectiveProblem:
    """The front is the positive part of the unit sphere, reached when the last inputs are 0.5."""
    checked_count("objectives", objectives, least=2)

    def function(x: Array) -> Array:
        angles = x[..., : objectives - 1] * np.pi / 2
        radius = 1 + np.sum((x[..., objectives - 1 :] - 0.5) ** 2, axis=-1, keepdims=True)
        cosines = np.cumulative_prod(np.cos(angles), axis=-1, include_initial=True)
        sines = np.concatenate([np.sin(angles), np.ones_like(radius)], axis=-1)
        return radius * (cosines * sines)[..., ::-1]

    bounds = box(0, 1, dimension, least=objectives)
    ball = math.pi ** (objectives / 2) / math.gamma(objectives / 2 + 1)
    hypervolume = REFERENCE**objectives - ball / 2**objectives
    return MultiObjectiveProblem("dtlz2", function, bounds, np.full(objectives, REFERENCE), hypervolume)
