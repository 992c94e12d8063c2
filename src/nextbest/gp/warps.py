"""Output warps: monotone maps that bring results nearer to what a Gaussian process expects."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr, ndtri

from nextbest.gp.observations import Observations
from nextbest.gp.parts import Fixed, Hyperparameter, Learnt, Part, Scales, ShapeParameter
from nextbest.gp.priors import Normal
from nextbest.numerics.arrays import Array
from nextbest.support.errors import InvalidInput

# The prior of a warp's strength. Good results need spreading out somewhat more often than bad ones.
STRENGTH = Normal(0.7, 2.1)
# A strength within this of 0 is none at all, so that results which need no warp have a fair chance of none.
DEAD_ZONE = 0.8
# A stronger warp would only spread out rounding error.
STRONGEST = 15.0
# The worst few results count only as limits if they lie this many times further out than all the rest.
OUTLYING = 1e4
# This many equal results at different settings show a plateau, which at the bad end is a floor.
TIED = 3
# Gauss–Hermite nodes take the mean and the spread of a normal back through a warp.
QUADRATURE_NODES = 11
# The end of a mixture's interval is sought between those of its components, with this many bisections.
BISECTIONS = 10


class Warp:
    """A monotone map from measured values to modelled ones. This one leaves them as they are.

    Arrays have a first axis of fantasies. Each hyperparameter sample may have its own warp, and then a first
    axis of 1 becomes one of samples.
    """

    @property
    def orientation(self) -> float:
        """1 if it increases, and −1 if it decreases."""
        return 1.0

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the greatest value that can be measured."""
        return -np.inf, np.inf

    def forward(self, values: Array) -> Array:
        """Measured values to modelled ones."""
        return values

    def inverse(self, values: Array) -> Array:
        """Modelled values to measured ones."""
        return values

    def of_sample(self, index: int) -> "Warp":
        """The warp of one hyperparameter sample."""
        return self

    def log_stretch(self, values: Array) -> Array:
        """The log of its slope at modelled `values` (samples, n), less that at an average result."""
        return 0 * values

    def threshold(self, values: Array) -> Array:
        """The modelled values, noise included, at which a reading passes `values`."""
        return self.forward(values)

    def reading(self, values: Array) -> Array:
        """What is read for modelled values that include their noise."""
        return self.inverse(values)

    def moments(self, mean: Array, std: Array) -> tuple[Array, Array]:
        """The measured mean and sd (m, ...) of an even mixture of modelled normals (k, m, ...)."""
        if type(self) is Warp and len(mean) == 1:
            return mean[0], std[0]
        nodes, weights = np.polynomial.hermite_e.hermegauss(QUADRATURE_NODES)
        weights /= weights.sum()
        # Offsets from a median, scaled before squaring, keep every digit whatever the results' level and
        # size.
        median = self.inverse(mean)[0]
        offsets = self.inverse(mean[..., None] + std[..., None] * nodes) - median[..., None]
        shift = (offsets @ weights).mean(axis=0)
        size = np.abs(offsets).max(axis=(0, -1)) + 1e-300
        squares = ((offsets - shift[..., None]) / size[..., None]) ** 2
        return np.clip(median + shift, *self.limits), size * np.sqrt((squares @ weights).mean(axis=0))

    def interval(self, mean: Array, std_at: Callable[[float], Array], level: float) -> tuple[Array, Array]:
        """The measured ends of that mixture's central interval of probability `level`.

        The sd may differ between the ends, so `std_at` gives it at some number of sds from the mean.
        """
        return self._end(mean, std_at, 0.5 + level / 2, -1), self._end(mean, std_at, 0.5 + level / 2, 1)

    def _end(self, mean: Array, std_at: Callable[[float], Array], share: float, side: int) -> Array:
        direction = side * self.orientation
        std = std_at(deviates := direction * ndtri(share))
        ends = side * self.inverse(mean + deviates * std)
        inner, outer = side * ends.min(axis=0), side * ends.max(axis=0)
        for _ in range(BISECTIONS if len(ends) > 1 else 0):
            middle = (inner + outer) / 2
            enough = ndtr(direction * (self.forward(middle[None]) - mean) / std).mean(axis=0) >= share
            inner, outer = np.where(enough, inner, middle), np.where(enough, middle, outer)
        return np.asarray(outer)


IDENTITY = Warp()


@dataclass(frozen=True, eq=False)
class Clipped(Warp):
    """Values as they are, kept within `bounds`."""

    bounds: tuple[float, float]

    @property
    def limits(self) -> tuple[float, float]:
        return self.bounds

    def inverse(self, values: Array) -> Array:
        return np.clip(values, *self.bounds)


class ProbitLink(Warp):
    """The chance of passing, which happens when the modelled value plus noise of unit size is above 0."""

    @property
    def limits(self) -> tuple[float, float]:
        return 0.0, 1.0

    def forward(self, values: Array) -> Array:
        return np.asarray(ndtri(np.clip(values, 1e-12, 1 - 1e-12)))

    def inverse(self, values: Array) -> Array:
        return np.asarray(ndtr(values))

    def threshold(self, values: Array) -> Array:
        return np.zeros_like(values)

    def reading(self, values: Array) -> Array:
        return (values > 0).astype(float)


@dataclass(frozen=True, eq=False)
class LogWarp(Warp):
    """(−log(1 + c · depth) / c − `centre`) / `spread`, where the depth is 0 at `best` and 1 at `worst`.

    A positive `curvature` c spreads the good results out, and a negative one the bad. Beyond both ends it
    goes on straight. The last three arrays are (samples, 1). Its inverse keeps within `bounds`.
    """

    worst: float
    best: float
    bounds: tuple[float, float]
    curvature: Array
    centre: Array
    spread: Array

    def standardising(self, depths: Array, strength: Array) -> "LogWarp":
        """With the curvature exp(`strength`) − 1, and the centre and spread of results at `depths` (n,)."""
        curvature = np.expm1(strength) + 1e-100  # No curvature at all would divide 0 by 0.
        logs = _logarithm(depths, curvature)
        centre = np.add.reduce(logs, axis=1, keepdims=True) / len(depths)
        logs -= centre
        spread = np.sqrt(np.vecdot(logs, logs) / len(depths))[:, None]
        return LogWarp(self.worst, self.best, self.bounds, curvature, centre, spread + (spread == 0))

    def of_sample(self, index: int) -> Self:
        row = [index % len(self.curvature)]
        return replace(self, curvature=self.curvature[row], centre=self.centre[row], spread=self.spread[row])

    @property
    def orientation(self) -> float:
        return 1.0 if self.best > self.worst else -1.0

    @property
    def limits(self) -> tuple[float, float]:
        return self.bounds

    def depth(self, values: Array) -> Array:
        """How far `values` lie from the best towards the worst."""
        return (values - self.best) / (self.worst - self.best)

    def at(self, depths: Array) -> Array:
        """The modelled values (samples, n) of `depths` between 0 and 1."""
        return np.asarray((_logarithm(depths, self.curvature) - self.centre) / self.spread)

    def slopes(self, depths: Array) -> Array:
        """The derivatives of those by the measured values."""
        return np.asarray(1 / (1 + self.curvature * depths) / self.spread / (self.best - self.worst))

    def log_stretch(self, values: Array) -> Array:
        # The slope is proportional to 1 / (1 + c · depth), whose logarithm is linear in the modelled value.
        drop = np.minimum(np.maximum(-(self.centre + self.spread * values), 0), self._slopes_beyond[0])
        return np.asarray(-self.curvature * (drop + self.centre))

    def forward(self, values: Array) -> Array:
        depth, (_, before, after) = self.depth(self._by_sample(values)), self._slopes_beyond
        inside = np.minimum(np.maximum(depth, 0), 1)
        beyond = (depth - inside) * np.where(depth < 0, before, after)
        return self._by_fantasy(self.at(inside) - beyond / self.spread, values)

    def inverse(self, values: Array) -> Array:
        drop = -(self.centre + self.spread * self._by_sample(values))
        (chord, before, after) = self._slopes_beyond
        inside = np.minimum(np.maximum(drop, 0), chord)
        depth = np.expm1(self.curvature * inside) / self.curvature
        depth += (drop - inside) / np.where(drop < 0, before, after)
        measured = np.maximum(self.best + depth * (self.worst - self.best), self.bounds[0])
        return self._by_fantasy(np.minimum(measured, self.bounds[1]), values)

    @cached_property
    def _slopes_beyond(self) -> tuple[Array, Array, Array]:
        """The slope of the chord between the ends, and the slopes beyond the best and beyond the worst.

        Past an end that is squeezed, the tangent would promise yields of 200%, so the chord goes on instead.
        """
        chord = -_logarithm(1.0, self.curvature)
        return chord, np.maximum(chord, 1), np.maximum(chord, 1 / (1 + self.curvature))

    def _by_sample(self, values: Array) -> Array:
        rows = min(len(values), len(self.curvature))
        return values.reshape(rows, values.size // rows)

    def _by_fantasy(self, mapped: Array, values: Array) -> Array:
        return mapped.reshape(max(len(values), len(self.curvature)), *values.shape[1:])


def _logarithm(depth: Array | float, curvature: Array) -> Array:
    return np.asarray(np.log1p(curvature * depth) / -curvature)


class Warped(NamedTuple):
    """The readings (k, N) under k warps, or under one for all, and the log of the warp's slope at each.

    `log_stretch` is that less its value at an average result. `log_jacobian` (k,) is what the warp adds to
    the log density of the readings.
    """

    values: Array
    log_slopes: Array
    log_stretch: Array
    log_jacobian: Array


@dataclass(frozen=True, eq=False)
class Warping:
    """Observations as a model takes them, for each value of a warp. This base class has no warp."""

    data: Observations

    @cached_property
    def log_volume(self) -> float:
        """What makes a log density of the readings the same in any units, if it is added to that."""
        return 0.0

    @property
    def sign(self) -> float:
        """1 if high results are the good ones, and −1 if low ones are."""
        return 1.0

    @cached_property
    def censoring(self) -> Array:
        """(N,) 1 or −1 where a modelled reading is known only to be above or below its value."""
        return self.data.padded(self.sign * self.data.censoring)

    def rows(self, rows: Array) -> Self:
        """Of only some of the points."""
        return replace(self, data=self.data.rows(rows))

    def warp(self, values: Array) -> Warp:
        """The warps for k sets of flat hyperparameters (k, q)."""
        return IDENTITY

    def under(self, warp: Warp) -> Warped:
        """The readings under a `warp` that was made for these points, or for some of them."""
        readings = np.concatenate([self.data.y, self.data.derivatives.slopes])[None]
        return Warped(readings, 0 * readings, 0 * readings, np.zeros(1))

    def linearise(self, values: Array) -> tuple[Warped, Warped | None]:
        """The readings under the warps for `values`, and their derivatives by a learnt strength."""
        return self._constant, None

    @cached_property
    def _constant(self) -> Warped:
        return self.under(self.warp(np.zeros((1, 1))))


@dataclass(frozen=True, eq=False)
class _LogWarping(Warping):
    ends: LogWarp
    may_curve: bool

    @property
    def sign(self) -> float:
        return self.ends.orientation

    @cached_property
    def log_volume(self) -> float:
        return float(self._is_exact.sum() * np.log(abs(self.ends.worst - self.ends.best)))

    def warp(self, values: Array) -> LogWarp:
        strength = values if self.may_curve else np.zeros((1, 1))
        beyond = np.minimum(np.maximum(np.abs(strength) - DEAD_ZONE, 0), STRONGEST)
        return self.ends.standardising(self._depths[0], np.copysign(beyond, strength))

    def under(self, warp: Warp) -> Warped:
        """A result's slope is taken between its neighbours in value.

        The tangent at the best result would reward any curvature, however strong.
        """
        assert isinstance(warp, LogWarp)
        count, data = len(self.data.y), self.data
        modelled = warp.at(self._depths.ravel())
        values, rises = modelled[:, :count], modelled[:, count:-count] - modelled[:, -count:]
        log_slopes = np.log(rises + 1e-13) - self._log_widths
        log_stretch = warp.log_stretch(values)
        if data.has_derivatives:
            rows, _, slopes = data.derivatives
            values = np.hstack([values, warp.slopes(self._depths[0, rows]) * slopes])
            log_slopes, log_stretch = log_slopes[:, data.owners], log_stretch[:, data.owners]
        return Warped(values, log_slopes, log_stretch, log_slopes @ self._is_exact)

    def linearise(self, values: Array) -> tuple[Warped, Warped | None]:
        if not self.may_curve:
            return self._constant, None
        count, step = len(values), 1e-6
        both = self.under(self.warp(np.concatenate([values, values + step])))
        slopes = [(each[count:] - each[:count]) / step for each in both]
        return Warped(*[each[:count] for each in both]), Warped(*slopes)

    @cached_property
    def _depths(self) -> Array:
        """(3, n) of each result, and of the next better and the next worse one."""
        depths = self.ends.depth(self.data.y)
        ordered = np.sort(depths)
        ranks = [ordered.searchsorted(depths) - 1, ordered.searchsorted(depths, "right")]
        return np.concatenate([depths[None], ordered.take(ranks, mode="clip")])

    @cached_property
    def _log_widths(self) -> Array:
        gaps = self._depths[2] - self._depths[1] + 1e-13
        return np.asarray(np.log(gaps) + np.log(abs(self.ends.worst - self.ends.best)))

    @cached_property
    def _is_exact(self) -> Array:
        return np.where(self.censoring, 0.0, 1.0)


@dataclass(frozen=True)
class OutputWarp(Part):
    """Standardises the outputs, after a logarithm that can spread out either end of their range.

    Its `strength` is learnt. A positive one spreads out the good results, which are the high ones if `sign`
    is 1 and the low ones if it is −1. With `Fixed(0)` the outputs are only standardised. Predictions keep
    within `limits`. Three kinds of result count only as limits: those at the `limits`, a floor of equal worst
    results, and a few that are worse than the rest by orders of magnitude.
    """

    strength: Hyperparameter = None
    sign: ShapeParameter = 1
    limits: tuple[float, float] = (-np.inf, np.inf)

    def __post_init__(self) -> None:
        if self.sign not in (1, -1):
            raise InvalidInput(f"sign must be 1 if high results are good, or else −1; not {self.sign!r}.")

    def defaults(self, scales: Scales) -> Mapping[str, Learnt | Fixed]:
        return {"strength": Learnt(STRENGTH.mean, prior=STRENGTH, positive=False)}

    def of(self, data: Observations) -> Warping:
        """The warping of these observations."""
        sign, bounds = self.sign, list(self.limits)
        values, censoring = data.y, censored_at(self.limits, data.y, data.censoring)
        best = float(values[(sign * values).argmax()])
        gaps = sign * (best - values)
        worst_third = np.sort(gaps)[len(gaps) * 2 // 3 :]
        if len(
            jumps := np.flatnonzero((worst_third[1:] / OUTLYING > worst_third[:-1]) & (worst_third[:-1] > 0))
        ):
            is_outlying = gaps > (limit := worst_third[jumps[0]])
            values = np.where(is_outlying, best - sign * limit, values)
            censoring = np.where(is_outlying, -sign, censoring)
        worst = float(values[(sign * values).argmin()])
        floor = (values == worst) & (censoring == 0)
        if worst == best:
            worst, censoring = best - sign * 0.1 * (abs(best) or 1.0), np.zeros(len(values))
        elif is_plateau(data.x[floor]):
            censoring, bounds[int(sign < 0)] = np.where(floor, -sign, censoring), worst
        is_off = isinstance(self.strength, Fixed) and not self.strength.value
        ends = LogWarp(worst, best, (bounds[0], bounds[1]), *np.ones((3, 1, 1)))
        may_curve = not is_off and len(set(values.tolist())) > 2
        return _LogWarping(replace(data, y=values, censoring=censoring), ends, may_curve)


def likely_strength(warping: Warping) -> float | None:
    """A first guess, if there is one to learn: that which takes the median result to the middle."""
    if not (isinstance(warping, _LogWarping) and warping.may_curve):
        return None
    middle = np.clip(np.median(warping.ends.depth(warping.data.y)), 0.05, 0.95)
    return float(2 * np.log(1 / middle - 1) + np.copysign(DEAD_ZONE, 0.5 - middle))


def censored_at(limits: tuple[float, float], values: Array, censoring: Array) -> Array:
    """`censoring`, in which the `values` that have reached the `limits` are limits too."""
    return np.where(censoring, censoring, 1 * (values >= limits[1]) - (values <= limits[0]))


def is_plateau(points: Array) -> bool:
    """Whether `points` (n, P), whose results are equal, are too many different ones for a coincidence."""
    return len(points) >= TIED and len(np.unique(points, axis=0)) >= TIED
