"""Priors on hyperparameters. Any function from a value to its log density is one too.

A positive hyperparameter is fitted on the log scale, where its density carries the Jacobian. The
most probable value is then the same in any units.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from nextbest.numerics.arrays import Array
from nextbest.numerics.special import LOG_SQRT_2PI
from nextbest.support.errors import InvalidInput

Prior: TypeAlias = Callable[[Array], Array]


@dataclass(frozen=True)
class Normal:
    """A normal density."""

    mean: float | Array
    sd: float | Array

    def __post_init__(self) -> None:
        _require_positive(self, self.sd)

    def __call__(self, value: Array) -> Array:
        return np.asarray(-0.5 * ((value - self.mean) / self.sd) ** 2 - np.log(self.sd) - LOG_SQRT_2PI)


@dataclass(frozen=True)
class LogNormal:
    """The density of a value whose logarithm is normal, with mean log(`median`) and sd `log_sd`."""

    median: float | Array
    log_sd: float | Array

    def __post_init__(self) -> None:
        _require_positive(self, self.median, self.log_sd)

    def __call__(self, value: Array) -> Array:
        return np.asarray(Normal(np.log(self.median), self.log_sd)(np.log(value)) - np.log(value))


@dataclass(frozen=True)
class Gamma:
    """A gamma density with mean `shape` / `rate`, up to a constant."""

    shape: float
    rate: float

    def __post_init__(self) -> None:
        _require_positive(self, self.shape, self.rate)

    def __call__(self, value: Array) -> Array:
        return np.asarray((self.shape - 1) * np.log(value) - self.rate * value)


def _require_positive(prior: object, *values: float | Array) -> None:
    if not all(np.greater(value, 0).all() for value in values):
        raise InvalidInput(f"{prior} is not a distribution: its scales must be positive.")
