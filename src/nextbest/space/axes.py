"""Between points and amounts, and onto the steps, for all parameters at once."""

import math
import sys
from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from nextbest.numerics.arrays import Array
from nextbest.space.parameters import Categorical, Options, Parameter, Real
from nextbest.space.scalars import LARGEST_INTEGER

# An amount within this many steps of a level is that level, blurred by rounding.
ON_STEP = 1e-9
# As is one within this share of the floor of a log scale with 0.
ON_FLOOR = 1e-12
# Steps such as 1/3 are recognised up to this denominator; others are read as the decimals they print as.
SIMPLE_FRACTION = 10_000
# Where a log scale has 0 too, that lies this share of the positions below the rest.
ZERO_GAP = 0.1
LARGEST_LOG = math.log(sys.float_info.max)


class _Axis(NamedTuple):
    """Positions span `low` to `end`. Level k is (first + k * stride) / denominator; the `last` is `top`.

    On a log scale with 0, nothing lies between that and the `floor`, and 0 takes the position of `stand_in`.
    """

    low: float
    end: float
    top: float
    last: float
    log: bool = False
    stepped: bool = True
    first: float = 0.0
    stride: float = 1.0
    denominator: float = 1.0
    floor: float = -math.inf
    stand_in: float = -math.inf


def _fraction(number: float) -> Fraction:
    simple = Fraction(number).limit_denominator(SIMPLE_FRACTION)
    return simple if float(simple) == number else Fraction(repr(number))


def _axis(parameter: Parameter) -> _Axis:
    if isinstance(parameter, Options):
        last = len(parameter.options) - 1
        return _Axis(0, 1 if isinstance(parameter, Categorical) else max(last, 1), last, last)
    low, high, log = parameter.low, parameter.high, parameter.log
    if parameter.zero:
        stand_in = max(low * (low / high) ** (ZERO_GAP / (1 - ZERO_GAP)), math.ulp(0))
        return _Axis(0, high, high, math.inf, log, stepped=False, floor=low, stand_in=stand_in)
    if parameter.step is None:
        return _Axis(low, high, high, math.inf, log, stepped=False)
    first, step = _fraction(low), _fraction(parameter.step)
    steps = (_fraction(high) - first) / step
    last = math.floor(steps + Fraction(ON_STEP))
    if parameter.periodic and abs(steps - last) <= ON_STEP:
        last -= 1  # the level at `high` is the first one again
    top = high if abs(steps - last) <= ON_STEP else float(first + last * step)
    # One division of exact integers rounds correctly, so 7 / 10 prints as 0.7 where 7 * 0.1 does not.
    denominator = math.lcm(first.denominator, step.denominator)
    if denominator > 10**22 or denominator * max(-low, high) > LARGEST_INTEGER:
        denominator = 1
    numerators = float(first * denominator), float(step * denominator)
    return _Axis(low, high, top, last, log, True, *numerators, denominator)


class Axes:
    """The scale of each column. Attributes are (P,); methods take and return (..., P)."""

    def __init__(self, parameters: Iterable[Parameter]) -> None:
        parameters = list(parameters)
        table = np.array([_axis(parameter) for parameter in parameters], dtype=float).T.copy()
        self.low: Array = table[0]
        self.end: Array = table[1]
        self.top: Array = table[2]
        self._last, log, stepped, self._first, self._stride, self._denominator, floor, self._stand_in = table[
            3:
        ]
        self.floor: Array = floor
        self.gapped: Array = floor > 0
        self.log: Array = log.astype(bool)
        self.stepped: Array = stepped.astype(bool)
        self.step: Array = np.where(self.stepped, self._stride / self._denominator, 0.0)
        self.categorical: Array = np.array([isinstance(each, Categorical) for each in parameters])
        self.listed: Array = np.array([isinstance(each, Options) for each in parameters])
        self.periodic: Array = np.array([isinstance(each, Real) and each.periodic for each in parameters])
        self.has_steps, self.has_gaps = bool(self.stepped.any()), bool(self.gapped.any())
        self._logs = np.flatnonzero(self.log)
        self.origin: Array = self._warped(self.low)
        self.span: Array = self._warped(self.end) - self.origin
        # What an inactive parameter holds when nothing else says.
        self.latent: Array = self.final(np.where(self.categorical, 0.0, 0.5))

    def points(self, amounts: Array) -> Array:
        points = self._warped(amounts)
        points -= self.origin
        points /= self.span
        return points

    def amounts(self, points: Array) -> Array:
        """Neither clipped nor snapped; exact at both ends."""
        amounts: Array = self.origin + points * self.span
        if len(self._logs):
            amounts[..., self._logs] = np.exp(np.minimum(amounts[..., self._logs], LARGEST_LOG))
        return np.where(points == 1, self.end, np.where(points == 0, self.low, amounts))

    def levels(self, amounts: Array) -> Array:
        """How many steps above the lowest level; not rounded, and meaningless without a step."""
        levels: Array = (amounts * self._denominator - self._first) / self._stride
        return levels

    def at(self, levels: Array) -> Array:
        amounts: Array = (self._first + levels * self._stride) / self._denominator
        return np.where(levels == self._last, self.top, amounts)

    def snap(self, amounts: Array) -> Array:
        """The nearest levels, within bounds or not."""
        amounts = self.off_gaps(amounts)
        if not self.has_steps:
            return amounts
        return np.where(self.stepped, self.at(np.rint(self.levels(amounts))), amounts)

    def off_gaps(self, amounts: Array) -> Array:
        """What lies between 0 and the rest of a log scale goes to the nearer in position."""
        if not self.has_gaps:
            return amounts
        middle = np.sqrt(np.abs(self.floor)) * np.sqrt(np.abs(self._stand_in))
        return np.where(
            amounts < self.floor * (1 + ON_FLOOR), np.where(amounts < middle, 0.0, self.floor), amounts
        )

    def tidy(self, points: Array) -> Array:
        """Amounts that are exact where the point is on a step, and left between steps otherwise."""
        amounts = self.amounts(points)
        snapped = self.snap(amounts)
        return np.where(np.abs(snapped - amounts) <= ON_STEP * self.step, snapped, amounts)

    def final(self, points: Array) -> Array:
        """The amounts that would be suggested: on the step and within bounds."""
        return clip(self.snap(self.amounts(points)), self.low, self.top)

    def _warped(self, amounts: Array) -> Array:
        warped = np.array(amounts, dtype=float)
        if len(self._logs):
            warped[..., self._logs] = np.log(np.maximum(warped[..., self._logs], self._stand_in[self._logs]))
        return warped


def clip(values: Array, low: Array | float, high: Array | float) -> Array:
    """As `np.clip` without its overhead, and NaN becomes `low`."""
    return np.fmin(np.fmax(values, low), high)
