"""A model's hyperparameters as the flat, bounded vector that an optimiser moves."""

import dataclasses
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from nextbest.gp.parts import Fixed, Learnt, Part, Scales, hyperparameter_names
from nextbest.gp.priors import LogNormal, Normal, Prior, skewed, unskewed
from nextbest.numerics.arrays import Array, to_numpy
from nextbest.numerics.differentiate import partial_derivative
from nextbest.support.errors import InvalidInput

Model = TypeVar("Model", bound=Part)

# Without stated bounds, a positive value stays within this factor of its start.
DEFAULT_RANGE = 1e6
# A skewed prior has an upper end. The value stays below this many standard deviations, which is just short of
# it.
HIGHEST_Z = 10.0


class _Placement(NamedTuple):
    """One hyperparameter, with one element in each array for each number that it holds."""

    value: Array
    free: Any
    positive: Any
    unit: Any = 1.0
    low: Any = -np.inf
    high: Any = np.inf
    # A prior that is normal in raw coordinates, but for its skew. Without one, the sd is NaN.
    prior_centre: Any = 0.0
    prior_sd: Any = np.nan
    prior_skew: Any = 0.0


class Whitened(NamedTuple):
    """The flat `values` (k, P) at whitened vectors z: (k, p), and the `slopes` (k, p) of the free ones by z.

    `log_prior` (k,) is the density of z, up to a constant, and `gradient` (k, p) is its derivative.
    """

    values: Array
    slopes: Array
    log_prior: Array
    gradient: Array


class Layout(Generic[Model]):
    """Maps between a model and its raw vector: logs of positive values, and others over their unit.

    Without `priors`, only those that the user gave count, and not the parts' defaults. `names` are the
    fields that the entries of the raw vector belong to.
    """

    def __init__(self, model: Model, scales: Scales, *, priors: bool = True) -> None:
        self._uses_default_priors = priors
        self._placements: list[_Placement] = []
        self._other_priors: list[tuple[slice, Prior]] = []
        self._fields: list[str] = []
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
        self.free = np.flatnonzero(table[1])
        self.names = np.array(self._fields, dtype=str)[self.free]
        _, _, positive, self._unit, low, high, centre, sd, skew = table[:, self.free]
        self._positive, self._is_normal = positive > 0, ~np.isnan(sd)
        self._sd, self._skew = np.where(self._is_normal, sd, 1.0), skew
        self.low, self.high = self._raw(low), self._raw(high)
        ceiling = np.where(skew > 0, centre + sd * skewed(np.array(HIGHEST_Z), self._skew), np.inf)
        self.high = np.minimum(self.high, ceiling)
        self.start = self.raw_of(self._values)
        self._centre = np.where(self._is_normal, centre, self.start)

    @property
    def first_values(self) -> Array:
        """The flat values of all hyperparameters at the start."""
        return self.values_at(self.start)

    def raw_of(self, values: Array) -> Array:
        """The raw vector, within bounds, for the flat values of all hyperparameters."""
        return np.minimum(np.maximum(self._raw(values[self.free]), self.low), self.high)

    def values_at(self, raw: Array) -> Array:
        """The flat values (..., P) of all hyperparameters, fixed ones included, for raw vectors (..., p)."""
        values = np.empty((*raw.shape[:-1], self._size))
        values[...] = self._values
        values[..., self.free] = np.exp(raw, where=self._positive, out=raw * self._unit)
        return values

    def bind(self, raw: Array) -> Model:
        """The model with plain values in place of every mark."""
        return self.with_values(self.values_at(raw))

    def with_values(self, values: Array) -> Model:
        """The same, from the flat values of all hyperparameters."""
        model: Model = self._build(values)
        return model

    def objective(
        self, loss: Callable[[Model], tuple[float, Array]]
    ) -> Callable[[Array], tuple[float, Array]]:
        """A bound model's loss and flat gradient, less the log prior, as a function of the raw vector."""

        def evaluate(raw: Array) -> tuple[float, Array]:
            values = self.values_at(raw)
            value, gradient = loss(self._build(values))
            if not np.isfinite(value):
                return np.inf, np.zeros_like(raw)
            penalty, slope = self.penalty(raw)
            return value + penalty, gradient[self.free] * self._slopes(values) + slope

        return evaluate

    def penalty(self, raw: Array) -> tuple[float, Array]:
        """Minus the log prior density of the raw vector, up to a constant, and its gradient."""
        z = self.whitened(raw) * self._is_normal
        value = float(z @ (0.5 * z - self._skew))
        slope = (z - self._skew) * np.exp(self._skew * z) / self._sd
        if self._other_priors:
            density, by_raw = self._other_log_density(raw)
            return value - density, slope - by_raw
        return value, slope

    def whitened(self, raw: Array) -> Array:
        """The raw vector in coordinates z, in which each normal prior is a standard normal."""
        return unskewed((raw - self._centre) / self._sd, self._skew)

    def at(self, z: Array) -> "Whitened":
        """The hyperparameters and their prior at k whitened vectors z: (k, p)."""
        offsets = skewed(z, self._skew)
        unbounded = self._centre + self._sd * offsets
        raw = np.minimum(np.maximum(unbounded, self.low), self.high)
        by_z = self._sd * (1 - self._skew * offsets) * (raw == unbounded)
        values, gradient = self.values_at(raw), -z * self._is_normal
        log_prior = 0.5 * np.vecdot(z, gradient)
        if self._other_priors:
            densities, by_raw = map(np.array, zip(*map(self._other_log_density, raw), strict=True))
            log_prior, gradient = log_prior + densities, gradient + by_raw * by_z
        return Whitened(values, by_z * self._slopes(values), log_prior, gradient)

    def _slopes(self, values: Array) -> Array:
        """The derivative of each free value by its raw one."""
        return np.where(self._positive, values[..., self.free], self._unit)

    def _other_log_density(self, raw: Array) -> tuple[float, Array]:
        """That of the raw vector under the priors that are plain functions, and its gradient."""
        total, gradient = 0.0, np.zeros(len(raw))
        for where, prior in self._other_priors:
            rows = np.flatnonzero((where.start <= self.free) & (self.free < where.stop))

            def density(
                moved: Array, where: slice = where, prior: Prior = prior, rows: Array = rows
            ) -> Array:
                jacobian = moved[rows] @ self._positive[rows]
                return np.asarray(np.sum(prior(self.values_at(moved)[where])) + jacobian)

            total += float(density(raw))
            gradient[rows] = [partial_derivative(density, raw, row) for row in rows.tolist()]
        return total, gradient

    def _raw(self, values: Array) -> Array:
        return np.log(np.maximum(values, 1e-300), where=self._positive, out=values / self._unit)

    def _compile(self, part: Part, scales: Scales) -> Callable[[Array], Any]:
        """Register the part's hyperparameters, and return what rebuilds it from their flat values."""
        defaults = part.defaults(scales)
        part = part.for_data(scales)
        readers = {}
        for name in hyperparameter_names(part):
            label, default = f"{type(part).__name__}.{name}", defaults.get(name)
            if isinstance(default, Learnt) and not self._uses_default_priors:
                default = dataclasses.replace(default, prior=None)
            readers[name] = self._register(label, getattr(part, name), default)
            self._fields += [name] * (self._size - len(self._fields))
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
            case LogNormal(median, log_sd, skew) if positive:
                return placement._replace(prior_centre=np.log(median), prior_sd=log_sd, prior_skew=skew)
            case Normal(mean, sd) if not positive:
                return placement._replace(prior_centre=np.divide(mean, unit), prior_sd=np.divide(sd, unit))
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
        prior = LogNormal(
            float(np.exp(np.mean(np.log(prior.median)))),
            float(np.mean(prior.log_sd)),
            float(np.mean(prior.skew)),
        )
    elif isinstance(prior, Normal):
        prior = Normal(float(np.mean(prior.mean)), float(np.max(prior.sd)))
    bounds = default.bounds and (np.min(default.bounds[0]), np.max(default.bounds[1]))
    return Learnt(
        None, bounds, prior, default.positive, None if default.unit is None else np.max(default.unit)
    )
