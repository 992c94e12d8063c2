"""Test problems with constraints, whose least feasible values are known."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from nextbest.numerics.arrays import Array
from nextbest.problems.problem import ArrayFunction, as_points, box


@dataclass(frozen=True, eq=False)
class ConstrainedProblem:
    """`function` maps (..., d) to (...) and `limits` to (..., k), all of which must be at most 0."""

    name: str
    function: ArrayFunction = field(repr=False)
    limits: ArrayFunction = field(repr=False)
    bounds: Array = field(repr=False)
    minimizer: Array = field(repr=False)

    @property
    def dimension(self) -> int:
        return len(self.bounds)

    @property
    def optimum(self) -> float:
        """The least feasible value."""
        return float(self.function(self.minimizer))

    def __call__(self, x: ArrayLike) -> Array:
        """The objective (...) at points (..., d), feasible or not."""
        return self.function(as_points(x, self.dimension, self.name))

    def constraints(self, x: ArrayLike) -> Array:
        """The constraints (..., k) at points (..., d). A point is feasible if none is above 0."""
        return self.limits(as_points(x, self.dimension, self.name))

    def regret(self, x: ArrayLike) -> Array:
        """How far points (..., d) lie above the optimum, as (...); infinite where they are infeasible."""
        feasible = np.all(self.constraints(x) <= 0, axis=-1)
        return np.where(feasible, np.maximum(self(x) - self.optimum, 0.0), np.inf)


def gramacy() -> ConstrainedProblem:
    """A plane under a wavy and a round constraint; the optimum is 0.599788 (Gramacy et al. 2016)."""

    def limits(x: Array) -> Array:
        a, b = np.unstack(x, axis=-1)
        wave = 1.5 - a - 2 * b - np.sin(2 * np.pi * (a**2 - 2 * b)) / 2
        return np.stack([wave, a**2 + b**2 - 1.5], axis=-1)

    minimizer = np.array([0.195122688, 0.404665365])
    return ConstrainedProblem("gramacy", lambda x: np.sum(x, axis=-1), limits, box(0, 1, 2), minimizer)


def gardner() -> ConstrainedProblem:
    """Two small feasible islands, 2% of the box; the optimum is 0.253236 (Gardner et al. 2014)."""

    def function(x: Array) -> Array:
        return np.sin(x[..., 0]) + x[..., 1]

    def limits(x: Array) -> Array:
        return np.sin(x[..., :1]) * np.sin(x[..., 1:]) + 0.95

    # Rounded towards the feasible side of (3π/2, arcsin 0.95).
    return ConstrainedProblem("gardner", function, limits, box(0, 6, 2), np.array([1.5 * np.pi, 1.253235898]))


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
