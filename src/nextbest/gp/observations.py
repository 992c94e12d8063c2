"""Training data, in which each reading is of a linear function of f: a value or a derivative."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from nextbest.gp.inputs import (
    LARGEST,
    checked_censoring,
    checked_gradients,
    checked_inputs,
    checked_noise,
    checked_outputs,
)
from nextbest.gp.parts import Scales
from nextbest.numerics.arrays import Array
from nextbest.numerics.linalg import add_to_diagonal

# A derivative is taken as the rise over this share of a range, so any kernel and mean will do. A longer step
# would bend with the function, and a shorter one be lost in rounding.
STEP = 1e-4
# That rise is a difference of covariances, whose rounding error is about this share of the prior variance.
ROUNDING = 2e-15


class Derivatives(NamedTuple):
    """The `slopes` (r,) of f at some `rows` (r,) of x, along `directions` (r, d) about as long as a range."""

    rows: Array
    directions: Array
    slopes: Array

    @classmethod
    def of(cls, gradients: Any, x: Array) -> "Derivatives":
        """From `gradients` (n, d) that are NaN where unknown, or None."""
        if isinstance(gradients, Derivatives):
            return gradients
        if gradients is None:
            return cls(np.empty(0, dtype=int), x[:0], np.empty(0))
        gradients, span = checked_gradients(gradients, x), Scales.of(x).span
        rows, columns = np.nonzero(~np.isnan(gradients))
        return cls(rows, np.diag(span)[columns], gradients[rows, columns] * span[columns])


@dataclass(frozen=True, eq=False)
class Observations:
    """Values y (n,) at x: (n, d), with their known `noise` or NaN and their `censoring`; and `derivatives`.

    These make N = n + r *readings*, L f(Z), of the function at the `support` Z. The values come first. A
    derivative is taken to be as noisy as the value at its point.
    """

    x: Array
    y: Array
    noise: Array
    censoring: Array
    derivatives: Derivatives

    @classmethod
    def of(
        cls,
        x: Any,
        y: Any,
        noise: Any = None,
        censoring: Any = None,
        gradients: Any = None,
        largest: float = LARGEST,
    ) -> Self:
        """From the arguments of `fit`, which are checked and brought to NumPy."""
        x = checked_inputs(x)
        y, noise = checked_outputs(y, x, largest), checked_noise(noise, (len(x),))
        return cls(x, y, noise, checked_censoring(censoring, len(x)), Derivatives.of(gradients, x))

    def rows(self, rows: Array) -> Self:
        """The points at these `rows`, in that order, with their derivatives."""
        derivatives = self.derivatives
        if self.has_derivatives:
            places = np.full(len(self.x), -1)
            places[rows] = np.arange(len(rows))
            kept = np.flatnonzero(places[derivatives.rows] >= 0)
            derivatives = Derivatives(places[derivatives.rows], *derivatives[1:])
            derivatives = Derivatives(*(each[kept] for each in derivatives))
        columns = {name: getattr(self, name)[rows] for name in ("x", "y", "noise", "censoring")}
        return replace(self, **columns, derivatives=derivatives)

    @property
    def has_derivatives(self) -> bool:
        return bool(len(self.derivatives.rows))

    @cached_property
    def owners(self) -> Array:
        """(N,) the row of x that each reading belongs to."""
        return np.concatenate([np.arange(len(self.x)), self.derivatives.rows])

    @cached_property
    def support(self) -> Array:
        """(N, d) the points, and then the end of each derivative's step."""
        rows, directions, _ = self.derivatives
        return np.concatenate([self.x, self.x[rows] + STEP * directions]) if self.has_derivatives else self.x

    def padded(self, of_values: Array) -> Array:
        """(N,) from (n,), with 0 for each derivative."""
        return np.concatenate([of_values, np.zeros(len(self.derivatives.rows))])

    def read(self, values: Array) -> Array:
        """L `values`, for (..., N, q) at the support."""
        return self._operator @ values if self.has_derivatives else values

    def to_support(self, weights: Array) -> Array:
        """Lᵀ `weights`, for (..., N, q) of the readings."""
        return self._operator.T @ weights if self.has_derivatives else weights

    def covariance(self, gram: Array) -> Array:
        """L K Lᵀ, the covariance of the readings. It may overwrite the `gram` (k, N, N) of the support."""
        if self.has_derivatives:
            add_to_diagonal(gram, ROUNDING * gram.diagonal(0, -2, -1))
        return self.read(self.read(gram).mT) if self.has_derivatives else gram

    @cached_property
    def _operator(self) -> Array:
        operator, ends = np.eye(len(self.owners)), np.arange(len(self.x), len(self.owners))
        operator[ends, ends], operator[ends, self.derivatives.rows] = 1 / STEP, -1 / STEP
        return operator
