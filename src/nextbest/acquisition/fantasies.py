"""Fantasies: joint draws that fix the outcomes at some points, and forecast any one more."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from nextbest.acquisition.belief import Belief, Direct, Quantity
from nextbest.acquisition.outcome import for_fantasies
from nextbest.gp import Posterior
from nextbest.gp.parts import WithPullback
from nextbest.numerics import special
from nextbest.numerics.arrays import Array, Rng
from nextbest.search.score import Score

# A sampled objective is blurred by this share of its usual size: enough to leave a slope, and no more.
OBJECTIVE_BLUR = 1e-6
# A sampled constraint is blurred by this share of its own standard deviation, which turns its steps into a
# slope.
CONSTRAINT_BLUR = 0.1
# The level (1, 1) above which a constraint holds.
ZERO = np.zeros((1, 1))

# `Forecast.log_excess` or `Forecast.log_chance`.
Tail = Callable[["Forecast", Array], tuple[Array, Array, Array]]
# Values (m,), and a function that gives their gradients (m, P) if they are wanted.
Scored = tuple[Array, Callable[[], Array]]
# It makes a score of the forecasts of all quantities.
Reduction = Callable[[list["Forecast"]], Scored]


class Forecast(NamedTuple):
    """A quantity at m points in s fantasies, with a `location` and a `spread`, each (s, m) or (1, m).

    A direct quantity is normal. Any other is one draw in each fantasy, blurred by a narrow distribution with
    fat tails. If the belief is `differentiable`, `pullback` takes gradients by the two back to the points.
    """

    location: Array
    spread: Array
    pullback: Callable[[Array, Array], Array]
    is_normal: bool = True

    def log_excess(self, levels: Array) -> tuple[Array, Array, Array]:
        """log E[max(value − level, 0)] as (s, m, l) for levels (s, l), and its two derivatives."""
        z, spread = self._standardised(levels)
        value, slope = (special.log_excess if self.is_normal else special.log_smooth_excess)(z)
        return value + np.log(spread), slope / spread, (1 - z * slope) / spread

    def log_chance(self, levels: Array) -> tuple[Array, Array, Array]:
        """log P(value > level), likewise."""
        z, spread = self._standardised(levels)
        value, slope = (special.log_cdf if self.is_normal else special.log_smooth_step)(z)
        return value, slope / spread, -z * slope / spread

    def beyond(self, levels: Array = ZERO, tail: Tail = log_chance) -> WithPullback:
        """The `tail` (s, m) beyond `levels` (s, 1): by default, the log chance that a constraint holds."""
        value, by_location, by_spread = tail(self, levels)
        return value[..., 0], lambda by: self.pullback(by * by_location[..., 0], by * by_spread[..., 0])

    def moments(self) -> tuple[Array, Array]:
        """The mean and the standard deviation (m,) over all fantasies."""
        if len(self.location) == 1:
            return self.location[0], self.spread[0]
        return self.location.mean(axis=0), np.sqrt(self.location.var(axis=0) + (self.spread**2).mean(axis=0))

    def through_moments(self, by_mean: Array, by_std: Array) -> Array:
        """The gradient by the points, from those (m,) by the two `moments`."""
        mean, std = self.moments()
        by_location = (by_mean + by_std * (self.location - mean) / std) / len(self.location)
        return self.pullback(by_location, by_std * self.spread / std / len(self.spread))

    def _standardised(self, levels: Array) -> tuple[Array, Array]:
        spread = self.spread[:, :, None]
        return (self.location[:, :, None] - levels[:, None, :]) / spread, spread


def log_mean_product(factors: Sequence[WithPullback]) -> Scored:
    """The log of a product's mean over the fantasies, from the logarithms (s, m) of its `factors`."""
    logs = reduce(np.add, (log for log, _ in factors))
    total, shares = special.log_sum_exp(logs) if len(logs) > 1 else (logs[0], np.ones((1, 1)))
    return total - math.log(len(logs)), lambda: reduce(np.add, (pullback(shares) for _, pullback in factors))


class Fantasies:
    """`count` joint draws at `baseline` (b, P). With `believe`, the baseline takes its typical values.

    `values` holds each quantity at the baseline, (s, b). Fantasies that cannot differ are kept as one.
    """

    def __init__(
        self,
        belief: Belief,
        baseline: Array,
        count: int,
        rng: Rng,
        *,
        quasi: bool = True,
        believe: bool = False,
    ) -> None:
        self.belief = belief
        varied = len(baseline) > 0 and not believe
        self.count = belief.members * (math.ceil(count / belief.members) if varied or belief.sampled else 1)

        # The normals have a row for each point of the baseline and for one more, and a block of columns for
        # each sampled outcome and direct quantity. Only a sampled outcome is drawn at that last point. Its
        # normals matter most, so the rows are filled backwards, which gives it the most even ones.
        channels = [belief.outcomes[name].channels for name in belief.sampled]
        channels += [1] * len(belief.direct)
        normals = np.zeros((self.count, len(baseline) + 1, sum(channels)))
        rows = np.flatnonzero([varied] * len(baseline) + [bool(belief.sampled)])[::-1]
        if len(rows):
            drawn = special.base_samples(self.count, len(rows) * sum(channels), rng, quasi=quasi)
            normals[:, rows] = drawn.reshape(self.count, len(rows), sum(channels))
        blocks = iter(np.split(normals, np.cumsum(channels[:-1], dtype=int), axis=2))

        at_baseline, self._draws, self._normals = {}, {}, {}
        for name in belief.sampled:
            block = belief.outcomes[name].exploration * next(blocks)
            at_baseline[name], self._draws[name] = belief.outcomes[name].worlds(baseline, block)
            self._normals[name] = block[:, -1]
        self._direct: dict[Quantity, Callable[[Array], Forecast]] = {}
        self.values: list[Array] = []
        for quantity in belief.quantities:
            if direct := belief.direct.get(quantity):
                distinct = self.count if varied or direct.outcome.members > 1 else 1
                values, self._direct[quantity] = fantasise(direct, baseline, next(blocks)[:distinct, :-1, 0])
            else:
                values = belief.compute(quantity, at_baseline, baseline)
            self.values.append(values)

    def forecasts(self, points: Array) -> list[Forecast]:
        """Each quantity at points (m, P)."""
        draws = {name: draw(points) for name, draw in self._draws.items() if not self.belief.differentiable}
        return [
            self._direct[each](points) if each in self._direct else self._sampled(index, draws, points)
            for index, each in enumerate(self.belief.quantities)
        ]

    def _sampled(self, index: int, draws: Mapping[Any, Array], points: Array) -> Forecast:
        belief = self.belief
        quantity, size = belief.quantities[index], belief.standing.spreads[index]
        if belief.differentiable:
            values, pullback = belief.linearised(quantity, self._normals, points)
        else:
            values = belief.compute(quantity, draws, points)
        values = np.clip(values, -1e12 * size, 1e12 * size) if not np.isfinite(values).all() else values
        share = CONSTRAINT_BLUR * (index >= len(belief.objectives))
        std = values.std(axis=0) if share else 0 * values[0]

        def pull(by_location: Array, by_spread: Array) -> Array:
            by_std = share * by_spread.sum(axis=0) / np.maximum(len(values) * std, 1e-300)
            return np.asarray(pullback(by_location + by_std * (values - values.mean(axis=0))))

        return Forecast(values, (share * std + OBJECTIVE_BLUR * size)[None], pull, is_normal=False)

    def score(self, combine: Reduction, *, width: int = 1, tolerance: float) -> Score:
        """The score that `combine` makes of the forecasts, with its exact gradient if there is one."""
        belief = self.belief

        def linearise(points: Array) -> Scored:
            return combine(self.forecasts(points))

        outputs = sum(math.prod(belief.outcomes[name].shape) for name in belief.sampled)
        width = max(self.count * (width + outputs), belief.members * len(belief.tried))
        exact = belief.differentiable and belief.smooth
        return Score(
            lambda points: linearise(points)[0], linearise if exact else None, belief.smooth, width, tolerance
        )


def fantasise(direct: Direct, baseline: Array, normals: Array) -> tuple[Array, Callable[[Array], Forecast]]:
    """A direct quantity's values (s, b) at the baseline, from `normals` (s, b); and its forecast then."""
    outcome, sign, offset = direct.outcome, direct.sign, for_fantasies(direct.offset, len(normals))
    assert isinstance(outcome.posterior, Posterior)
    transform, exploration = outcome.transform, outcome.exploration
    values, latent = outcome.posterior.latent.fantasise(transform(baseline), sign * exploration * normals)

    def forecast(points: Array) -> Forecast:
        mean, variance, pullback = latent.moments(transform(points))
        std = np.sqrt(variance)

        def pull(by_location: Array, by_spread: Array) -> Array:
            if len(by_location) > len(mean):
                by_location = by_location.sum(axis=0, keepdims=True)
            by_variance = (by_spread if std.ndim > 1 else by_spread.sum(axis=0)) * (0.5 * exploration) / std
            return transform.pullback(points, pullback(sign * by_location, by_variance))

        return Forecast(sign * mean - offset, exploration * np.atleast_2d(std), pull)

    return sign * values - offset, forecast
