"""A model's hyperparameters as the flat, bounded vector that an optimiser moves."""

import dataclasses
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from nextbest.gp.parts import Fixed, Learnt, Part, Scales, hyperparameter_names
from nextbest.gp.priors import LogNormal, Normal, Prior
from nextbest.numerics.arrays import Array, to_numpy
from nextbest.numerics.differentiate import central
from nextbest.support.errors import InvalidInput

Model = TypeVar("Model", bound=Part)

# Without stated bounds, a positive value stays within this factor of its start.
DEFAULT_RANGE = 1e6


class _Placement(NamedTuple):
    """One hyperparameter, with one element in each array for each number that it holds."""

    value: Array
    free: Any
    positive: Any
    unit: Any = 1.0
    low: Any = -np.inf
    high: Any = np.inf
    prior_centre: Any = 0.0  # a prior that is normal in raw coordinates
    prior_precision: Any = 0.0


class Layout(Generic[Model]):
    """Maps between a model and its raw vector: logs of positive values, and others over their unit."""

    def __init__(self, model: Model, scales: Scales) -> None:
        self._placements: list[_Placement] = []
        self._other_priors: list[tuple[slice, Prior]] = []
        self._size = 0
        self._build = self._compile(model, scales)
        table = np.empty((len(_Placement._fields), self._size))
        position = 0
        for placement in self._placements:
            shaped = table[:, position : (position := position + placement.value.size)]
            for row, field in enumerate(placement):
                shaped[row] = (
                    np.broadcast_to(field, placement.value.shape).ravel() if np.ndim(field) > 1 else field
                )
        self._values = table[0]
        self._free = np.flatnonzero(table[1])
        _, _, positive, self._unit, low, high, self._prior_centre, self._prior_precision = table[
            :, self._free
        ]
        self._positive = positive > 0
        self.low, self.high = self._raw(low), self._raw(high)
        self.start = self.raw_of(self._values)

    @property
    def first_values(self) -> Array:
        """The flat values of all hyperparameters at the start."""
        return self.values_at(self.start)

    def raw_of(self, values: Array) -> Array:
        """The raw vector, within bounds, for the flat values of all hyperparameters."""
        return np.minimum(np.maximum(self._raw(values[self._free]), self.low), self.high)

    def values_at(self, raw: Array) -> Array:
        """The flat values of all hyperparameters, fixed ones included."""
        values: Array = self._values.copy()
        values[self._free] = np.exp(raw, where=self._positive, out=raw * self._unit)
        return values

    def bind(self, raw: Array) -> Model:
        """The model with plain values in place of every mark."""
        model: Model = self._build(self.values_at(raw))
        return model

    def objective(
        self, loss: Callable[[Model], tuple[float, Array]], *, priors: bool = True
    ) -> Callable[[Array], tuple[float, Array]]:
        """A loss of a bound model, with its flat gradient, as a function of the raw vector."""

        def evaluate(raw: Array) -> tuple[float, Array]:
            values = self.values_at(raw)
            value, gradient = loss(self._build(values))
            if not np.isfinite(value):
                return np.inf, np.zeros_like(raw)
            gradient = gradient[self._free] * np.where(self._positive, values[self._free], self._unit)
            if not priors:
                return value, gradient
            penalty, slope = self.penalty(raw)
            return value + penalty, gradient + slope

        return evaluate

    def penalty(self, raw: Array) -> tuple[float, Array]:
        """Minus the log prior density of the raw vector, up to a constant, and its gradient."""
        slope = self._prior_precision * (raw - self._prior_centre)
        value = 0.5 * float(slope @ (raw - self._prior_centre))
        if self._other_priors:
            value -= float(self._other_log_densities(raw).sum())
            slope -= central(lambda t: self._other_log_densities(raw + t))
        return value, slope

    def _other_log_densities(self, raw: Array) -> Array:
        values = self.values_at(raw)
        densities, jacobians = np.zeros(self._size), np.zeros(self._size)
        jacobians[self._free] = raw * self._positive
        for where, prior in self._other_priors:
            densities[where] = prior(values[where]) + jacobians[where]
        return densities[self._free]

    def _raw(self, values: Array) -> Array:
        return np.log(np.maximum(values, 1e-300), where=self._positive, out=values / self._unit)

    def _compile(self, part: Part, scales: Scales) -> Callable[[Array], Any]:
        """Register the part's hyperparameters, and return what rebuilds it from their flat values."""
        defaults = part.defaults(scales)
        readers = {
            name: self._register(f"{type(part).__name__}.{name}", getattr(part, name), defaults.get(name))
            for name in hyperparameter_names(part)
        }
        for index, (name, child) in enumerate(part.children()):
            readers[name] = self._compile(child, part.scales_for(index, scales))
        return lambda values: part.changed({name: read(values) for name, read in readers.items()})

    def _register(self, name: str, given: Any, default: Learnt | Fixed | None) -> Callable[[Array], Any]:
        mark = _merged(given, default)
        try:
            value = to_numpy(mark.value)
        except (TypeError, ValueError):
            value = np.array(np.nan)
        if not np.isfinite(value).all():
            raise InvalidInput(f"{name} needs a finite number or an array of them, not {mark.value!r}.")
        positive = not (isinstance(default, Learnt) and default.positive is False)
        if isinstance(mark, Fixed) and isinstance(default, Learnt) and positive and (value < 0).any():
            raise InvalidInput(f"{name} cannot be negative, but is {mark.value!r}.")
        where = slice(self._size, self._size + value.size)
        self._size = where.stop
        self._placements.append(
            _Placement(value, False, False)
            if isinstance(mark, Fixed)
            else self._learnt(name, mark, value, where)
        )
        if value.ndim == 0:
            return lambda values: float(values[where.start])
        return lambda values: values[where].reshape(value.shape)

    def _learnt(self, name: str, mark: Learnt, value: Array, where: slice) -> _Placement:
        positive = mark.positive is not False
        if positive and (value <= 0).any():
            raise InvalidInput(
                f"{name} is learnt as a positive number, but starts at {mark.value!r}. "
                "Mark it with Learnt(..., positive=False), or with Fixed(...)."
            )
        unit = 1.0 if positive or mark.unit is None else mark.unit
        widest = (value / DEFAULT_RANGE, value * DEFAULT_RANGE) if positive else (-np.inf, np.inf)
        low, high = mark.bounds or widest
        if not np.less_equal(low, high).all() or (positive and np.less_equal(high, 0).any()):
            raise InvalidInput(f"{name} has no value within its bounds {mark.bounds}. Give (low, high).")
        placement = _Placement(value, True, positive, unit, low, high)
        match mark.prior:
            case LogNormal(median, log_sd) if positive:
                return placement._replace(prior_centre=np.log(median), prior_precision=1 / np.square(log_sd))
            case Normal(mean, sd) if not positive:
                return placement._replace(
                    prior_centre=np.divide(mean, unit), prior_precision=np.divide(unit, sd) ** 2
                )
            case prior if prior is not None:
                self._other_priors.append((where, prior))
        return placement


def _merged(given: Any, default: Learnt | Fixed | None) -> Learnt | Fixed:
    """What the user gave, completed from the part's default."""
    if given is None:
        return default or Learnt()
    if isinstance(given, Fixed):
        return given
    mark = given if isinstance(given, Learnt) else Learnt(given)
    if default is None:
        return mark
    if isinstance(default, Fixed):
        if mark is not given:  # a plain value for what is not learnt by default
            return Fixed(given)
        default = Learnt(default.value)
    if mark.value is not None and np.shape(mark.value) != np.shape(default.value):
        default = _shared(default)
    return dataclasses.replace(
        default, **{key: value for key, value in vars(mark).items() if value is not None}
    )


def _shared(default: Learnt) -> Learnt:
    """A default for each input, reduced to one that serves a single shared value."""
    prior = default.prior
    if isinstance(prior, LogNormal):
        prior = LogNormal(float(np.exp(np.mean(np.log(prior.median)))), float(np.mean(prior.log_sd)))
    elif isinstance(prior, Normal):
        prior = Normal(float(np.mean(prior.mean)), float(np.max(prior.sd)))
    bounds = default.bounds and (np.min(default.bounds[0]), np.max(default.bounds[1]))
    return Learnt(
        None, bounds, prior, default.positive, None if default.unit is None else np.max(default.unit)
    )
