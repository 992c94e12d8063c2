"""Finite differences, so that nobody who brings their own code has to write a gradient."""

from collections.abc import Callable

import numpy as np

from nextbest.numerics.arrays import Array

# Relative steps near the cube root and the square root of the rounding error of a model's output.
CENTRAL_STEP = 1e-5
FORWARD_STEP = 1e-6


def central(function: Callable[[float], Array]) -> Array:
    """The derivative at 0 of a function of one number, whose natural unit is about 1."""
    slope: Array = (function(CENTRAL_STEP) - function(-CENTRAL_STEP)) / (2 * CENTRAL_STEP)
    return slope


def partial_derivative(function: Callable[[Array], Array], at: Array, index: int, unit: float = 1.0) -> Array:
    """The derivative of a function of a vector by the entry at `index`, whose natural size is `unit`."""
    step = unit * (np.arange(len(at)) == index)
    return central(lambda t: function(at + t * step)) / unit


def jacobian(function: Callable[[Array], Array], at: Array) -> Array:
    """The derivatives (..., P) of a function by each entry of `at` (P,), with steps relative to its size."""
    slopes = [partial_derivative(function, at, index, abs(value) or 1.0) for index, value in enumerate(at)]
    return np.stack(slopes, axis=-1) if slopes else np.empty((*np.shape(function(at)), 0))


def values_and_gradients(
    function: Callable[[Array], Array], points: Array, steps: Array
) -> tuple[Array, Array]:
    """A row-wise function and its gradient at points: (m, d), from one stacked call.

    `steps` is (m, d), and signed. Columns whose steps are all 0 are skipped, and get a gradient of 0.
    """
    count, dimension = points.shape
    columns = np.flatnonzero(steps.any(axis=0))
    stacked = np.repeat(points[None], len(columns) + 1, axis=0)
    stacked[np.arange(1, len(columns) + 1), :, columns] += steps[:, columns].T
    values = function(stacked.reshape(-1, dimension)).reshape(-1, count)
    gradients = np.zeros_like(points)
    with np.errstate(invalid="ignore"):
        gradients[:, columns] = (values[1:] - values[0]).T / steps[:, columns]
    return values[0], np.where(np.isfinite(gradients), gradients, 0.0)
