"""The scale of each parameter: between amounts and points, and onto the steps."""

import math
import sys
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from nextbest.numerics.arrays import Array
from nextbest.space.scalars import LARGEST_INTEGER

# An amount within this many steps of a level is that level, with a rounding error.
ON_STEP = 1e-9
# On a log scale with 0, an amount within this share of the floor is the floor.
ON_FLOOR = 1e-12
# Steps such as 1/3 are recognised up to this denominator; others are read as the decimals they print as.
SIMPLE_FRACTION = 10_000
# Where a log scale has 0 too, that lies this share of the positions below the rest.
ZERO_GAP = 0.1
# Higher powers of ten are not exact in floating point.
LARGEST_POWER_OF_TEN = 10**22
# The exponential of anything greater overflows.
LARGEST_LOG = math.log(sys.float_info.max)


class Axis(NamedTuple):
    """The scale of one parameter, in amounts. Positions 0 and 1 are at `low` and `end`.

    If it is `stepped`, level k is (first + k * stride) / denominator, and level `last` is `top`. A `listed`
    axis holds the indices of a list of values, and a `categorical` one is a list with no order.
    On a log scale with 0, nothing lies between 0 and the `floor`, and 0 takes the position of `zero_proxy`.
    """

    low: float
    end: float
    top: float
    last: float = math.inf
    log: bool = False
    stepped: bool = False
    listed: bool = False
    categorical: bool = False
    periodic: bool = False
    first: float = 0.0
    stride: float = 1.0
    denominator: float = 1.0
    floor: float = -math.inf
    zero_proxy: float = -math.inf

    def with_zero(self) -> "Axis":
        """This log scale, with exactly 0 below it."""
        proxy = self.low * (self.low / self.end) ** (ZERO_GAP / (1 - ZERO_GAP))
        return self._replace(low=0, floor=self.low, zero_proxy=max(proxy, math.ulp(0)))

    def with_step(self, size: float) -> "Axis":
        """This scale, with only the levels low, low + size, and so on."""
        first, step = _fraction(self.low), _fraction(size)
        steps = (_fraction(self.end) - first) / step
        last = math.floor(steps + Fraction(ON_STEP))
        if self.periodic and abs(steps - last) <= ON_STEP:
            last -= 1  # the level at the end is the first one again
        top = self.end if abs(steps - last) <= ON_STEP else float(first + last * step)
        # One division of exact integers rounds correctly, so 7 / 10 prints as 0.7 where 7 * 0.1 does not.
        denominator = math.lcm(first.denominator, step.denominator)
        if denominator > LARGEST_POWER_OF_TEN or denominator * max(-self.low, self.end) > LARGEST_INTEGER:
            denominator = 1
        return self._replace(
            top=top,
            last=last,
            stepped=True,
            first=float(first * denominator),
            stride=float(step * denominator),
            denominator=denominator,
        )

    @property
    def extent(self) -> tuple[float, float]:
        """The amount at position 0 and the distance to position 1, as base-10 logarithms on a log scale."""
        if not self.log:
            return self.low, self.end - self.low
        start, end = np.log([max(self.low, self.zero_proxy), self.end])
        return start / math.log(10), (end - start) / math.log(10)


def _fraction(number: float) -> Fraction:
    simple = Fraction(number).limit_denominator(SIMPLE_FRACTION)
    return simple if float(simple) == number else Fraction(repr(number))


class Axes:
    """The scale of each column. Attributes are (P,); methods take and return (..., P)."""

    def __init__(self, axes: Sequence[Axis]) -> None:
        fields = dict(zip(Axis._fields, np.array(axes, dtype=float).T.copy(), strict=True))
        self.low: Array = fields["low"]
        self.end: Array = fields["end"]
        self.top: Array = fields["top"]
        self.floor: Array = fields["floor"]
        self.gapped: Array = self.floor > 0
        self.log: Array = fields["log"].astype(bool)
        self.stepped: Array = fields["stepped"].astype(bool)
        self.categorical: Array = fields["categorical"].astype(bool)
        self.listed: Array = fields["listed"].astype(bool)
        self.periodic: Array = fields["periodic"].astype(bool)
        self._first, self._stride, self._last = fields["first"], fields["stride"], fields["last"]
        self._denominator, self._zero_proxy = fields["denominator"], fields["zero_proxy"]
        self.step: Array = np.where(self.stepped, self._stride / self._denominator, 0.0)
        self.has_steps, self.has_gaps = bool(self.stepped.any()), bool(self.gapped.any())
        self._logs = np.flatnonzero(self.log)
        self.origin: Array = self._logged(self.low)
        self.span: Array = self._logged(self.end) - self.origin
        # What an inactive parameter holds when nothing else says.
        self.latent: Array = self.final(np.where(self.categorical, 0.0, 0.5))

    def points(self, amounts: Array) -> Array:
        points = self._logged(amounts)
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
        middle = np.sqrt(np.abs(self.floor)) * np.sqrt(np.abs(self._zero_proxy))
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

    def _logged(self, amounts: Array) -> Array:
        logged = np.array(amounts, dtype=float)
        if len(self._logs):
            logged[..., self._logs] = np.log(
                np.maximum(logged[..., self._logs], self._zero_proxy[self._logs])
            )
        return logged


def clip(values: Array, low: Array | float, high: Array | float) -> Array:
    """As `np.clip` without its overhead, and NaN becomes `low`."""
    return np.fmin(np.fmax(values, low), high)
