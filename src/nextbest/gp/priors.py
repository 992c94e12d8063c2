"""Priors on hyperparameters. Any function from a hyperparameter to its log density is one too.

For an array, it may give a density for each entry, or one joint density.

A positive hyperparameter is fitted on the log scale, where its density carries the Jacobian. The
most probable value is then the same in any units.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import TypeAlias

import numpy as np

from nextbest.numerics.arrays import Array
from nextbest.numerics.special import LOG_SQRT_2PI
from nextbest.support.errors import InvalidInput

Prior: TypeAlias = Callable[[Array], Array]

# This stands for no skew, at which the formula would divide 0 by 0.
LEAST_SKEW = 1e-12
# The log median, log sd and skew of the default model's priors. `benchmarks/real/priors.py` learns them.
USUAL: dict[str, list[float]] = json.loads(files(__package__).joinpath("priors.json").read_bytes())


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
    """The density of a value whose logarithm is normal, with mean log(`median`) and sd `log_sd`.

    A `skew` above 0 lengthens the lower tail and ends the upper one, for a size that may turn out to be nil
    but not enormous. For a standard normal z, the logarithm is then
    log(median) + log_sd · (1 − exp(−skew · z)) / skew.
    """

    median: float | Array
    log_sd: float | Array
    skew: float | Array = 0.0

    def __post_init__(self) -> None:
        _require_positive(self, self.median, self.log_sd, np.add(self.skew, LEAST_SKEW))

    def __call__(self, value: Array) -> Array:
        skew = np.asarray(self.skew)
        with np.errstate(invalid="ignore", divide="ignore"):
            z = unskewed(np.log(value / self.median) / self.log_sd, skew)
            densities = Normal(0.0, 1.0)(z) + skew * z - np.log(self.log_sd * value)
        return np.where(np.isfinite(z), densities, -np.inf)


def skewed(z: Array, skew: Array) -> Array:
    """(1 − exp(−skew · z)) / skew, which tends to z as the skew goes to 0."""
    rate = -np.maximum(skew, LEAST_SKEW)
    return np.asarray(np.expm1(rate * z) / rate)


def unskewed(values: Array, skew: Array) -> Array:
    """The inverse of `skewed`."""
    rate = -np.maximum(skew, LEAST_SKEW)
    return np.asarray(np.log1p(rate * values) / rate)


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


def usual_prior(names: str | Sequence[str], unit: float = 1.0) -> LogNormal:
    """The default model's prior for the hyperparameter with this name, or for an array of several."""
    rows = USUAL[names] if isinstance(names, str) else np.reshape([USUAL[each] for each in names], (-1, 3)).T
    log_median, log_sd, skew = rows
    return LogNormal(unit * np.exp(log_median), log_sd, skew)
