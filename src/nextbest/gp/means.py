"""Prior mean functions."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nextbest.gp.inputs import check_one_or_each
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
    summed_like,
)
from nextbest.gp.priors import LogNormal, Normal
from nextbest.numerics.arrays import Array, like, namespace

# A dome starts as a small part of the utility, and grows only if the answers bear it out.
DOME_SHARE = 0.3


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


@dataclass(frozen=True)
class DomeMean(Mean):
    """A mean that falls away from the centre, as −height ‖(x − centre) / span‖².

    It suits preferences, where too much or too little of anything is seldom liked best. The centre and the
    span are held at those of the items. A linear part in the kernel can move the top.
    """

    height: Hyperparameter = None
    centre: Hyperparameter = None
    span: Hyperparameter = None

    def defaults(self, scales: Scales) -> Mapping[str, Learnt | Fixed]:
        dimension = len(scales.span)
        check_one_or_each("DomeMean.centre", self.centre, dimension)
        check_one_or_each("DomeMean.span", self.span, dimension)
        height = DOME_SHARE * scales.spread / math.sqrt(dimension / 180)  # the sd of ‖u‖² over a unit cube
        return {
            "height": Learnt(height, prior=LogNormal(height, 1.5)),
            "centre": Fixed(scales.middle),
            "span": Fixed(scales.span),
        }

    def __call__(self, x: Array) -> Array:
        return self.linearise(x).value

    def linearise(self, x: Array) -> Linearised:
        xp, span = namespace(x), like(self.span, x)
        offsets = (x - like(self.centre, x)) / span
        depth, slopes = xp.vecdot(offsets, offsets), offsets * (-2 * self.height / span)

        def by_hyperparameters(gradient: Array) -> Array:
            by_centre = summed_like(self.centre, -gradient @ slopes)
            by_span = summed_like(self.span, -gradient @ (slopes * offsets))
            return flat(-gradient @ depth, by_centre, by_span)

        values = -self.height * depth
        return Linearised(values, by_hyperparameters, lambda gradient: gradient[:, None] * slopes)
