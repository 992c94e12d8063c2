"""Prior mean functions."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nextbest.gp.parts import (
    Fixed,
    Hyperparameter,
    Learnt,
    Linearised,
    Part,
    Scales,
    differenced_hyperparameters,
    differenced_inputs,
    flat,
    hyperparameter_names,
)
from nextbest.gp.priors import Normal
from nextbest.numerics.arrays import Array, like, namespace


@dataclass(frozen=True)
class Mean(Part):
    """A prior mean. Your own needs only `__call__`; its unmarked float fields are learnt, of any sign."""

    array_methods = ("__call__", "linearise")

    def defaults(self, scales: Scales) -> Mapping[str, Learnt | Fixed]:
        starts = {name: getattr(self, name) for name in hyperparameter_names(self)}
        return {
            name: Learnt(positive=False, unit=np.where(start, np.abs(start), scales.spread))
            for name, start in starts.items()
            if isinstance(start, int | float | np.ndarray)
        }

    def __call__(self, x: Array) -> Array:
        """The mean at x: (n, d). Returns (n,)."""
        raise NotImplementedError(f"{type(self).__name__} needs a __call__(self, x) method.")

    def linearise(self, x: Array) -> Linearised:
        """The mean with its pullbacks: by finite differences, unless overridden."""
        return Linearised(
            self(x),
            lambda gradient: differenced_hyperparameters(self, lambda mean: mean(x), gradient),
            lambda gradient: differenced_inputs(self, x, gradient, x),
        )

    def stacked(self, values: Array) -> "Mean":
        """This mean at k sets of flat hyperparameters (k, P). Its values are (k, 1, n) if they differ."""
        if values.ndim == 2 and (values != values[0]).any():
            return _Stack(tuple(map(self.with_values, values)))
        return self.with_values(np.atleast_2d(values)[0])


@dataclass(frozen=True, eq=False)
class _Stack(Mean):
    means: tuple[Mean, ...]

    def __call__(self, x: Array) -> Array:
        return self.linearise(x).value

    def linearise(self, x: Array) -> Linearised:
        each = [mean.linearise(x) for mean in self.means]
        return Linearised(
            namespace(x).stack([one.value for one in each])[:, None, :],
            lambda _: np.empty(0),
            lambda gradient: sum((one.by_inputs(gradient[k, :]) for k, one in enumerate(each)), 0 * x),
        )


@dataclass(frozen=True)
class ConstantMean(Mean):
    """The same `value` everywhere."""

    value: Hyperparameter = None

    def defaults(self, scales: Scales) -> Mapping[str, Learnt | Fixed]:
        prior = Normal(scales.centre, 10 * scales.spread)
        return {"value": Learnt(scales.centre, prior=prior, positive=False, unit=scales.spread)}

    def __call__(self, x: Array) -> Array:
        constant: Array = namespace(x).full(x.shape[0], self.value, dtype=x.dtype, device=x.device)
        return constant

    def linearise(self, x: Array) -> Linearised:
        xp = namespace(x)
        return Linearised(self(x), lambda gradient: flat(xp.sum(gradient)), lambda _: 0 * x)


@dataclass(frozen=True)
class ZeroMean(ConstantMean):
    """Zero everywhere."""

    def defaults(self, scales: Scales) -> Mapping[str, Learnt | Fixed]:
        return {"value": Fixed(0.0)}


@dataclass(frozen=True)
class LinearMean(Mean):
    """value + (x − centre) · slopes. The centre is held at the middle of the data unless you give one."""

    value: Hyperparameter = None
    slopes: Hyperparameter = None
    centre: Hyperparameter = None

    def defaults(self, scales: Scales) -> Mapping[str, Learnt | Fixed]:
        unit = scales.spread / scales.span
        return {
            **ConstantMean().defaults(scales),
            "slopes": Learnt(0 * unit, prior=Normal(0.0, 30 * unit), positive=False, unit=unit),
            "centre": Fixed(scales.middle),
        }

    def __call__(self, x: Array) -> Array:
        trend = (x - like(self.centre, x)) * like(self.slopes, x)
        values: Array = self.value + namespace(x).sum(trend, axis=1)
        return values
