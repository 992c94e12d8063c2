"""How a check compares and fails. Its finite differences share no code with those of `numerics`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nextbest.gp.parts import Part, flat
from nextbest.numerics.arrays import Array
from nextbest.support.errors import NextbestError


class CheckFailed(NextbestError, AssertionError):
    """A kernel, mean, model or acquisition breaks a rule that nextbest relies on."""


def require(holds: object, rule: str) -> None:
    """Fail with the `rule` unless it `holds`."""
    if not holds:
        raise CheckFailed(rule)


def require_close(actual: Any, expected: Any, rule: str, tolerance: float = 1e-9) -> None:
    """Fail unless the shapes agree, and the values do to `tolerance` times 1 + the largest expected."""
    shape = np.shape(expected)
    require(np.shape(actual) == shape, f"{rule} Its shape is {np.shape(actual)}, not {shape}.")
    error = np.abs(np.subtract(actual, expected)).max(initial=0)
    allowed = tolerance * (1 + np.abs(expected).max(initial=0))
    require(error <= allowed, f"{rule} It is off by {error:.3g}, where {allowed:.3g} is allowed.")


def differenced(function: Callable[[Array], Any], point: Any, step: float = 1e-6) -> Array:
    """The gradient of a function from an array to a number, by central differences."""
    point = np.asarray(point, dtype=float)
    moves = step * np.eye(point.size).reshape(point.size, *point.shape)
    slopes = [(function(point + move) - function(point - move)) / (2 * step) for move in moves]
    return np.reshape(slopes, point.shape)


def check_gradient(
    function: Callable[[Any], Any], at: Any, gradient: Any, *, tolerance: float = 1e-6, step: float = 1e-6
) -> None:
    """Check the `gradient` of a scalar `function` against central differences.

    `at` is an array; or a kernel, mean or model with plain values, and then the gradient is one flat
    vector in the order of its hyperparameters.
    """
    if not isinstance(at, Part):
        rule = "The gradient by the inputs must match finite differences."
        require_close(gradient, differenced(function, at, step), rule, tolerance)
        return

    def slopes(path: str, value: Any) -> Array:
        return differenced(
            lambda moved: function(at.with_hyperparameter(path, moved if moved.ndim else float(moved))),
            value,
            step,
        )

    values = at.hyperparameters()
    rule = f"The gradient by {', '.join(values)} must match finite differences."
    require_close(gradient, flat([], *(slopes(*each) for each in values.items())), rule, tolerance)
