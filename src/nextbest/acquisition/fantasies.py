"""Fantasies: joint draws that fix the outcomes at some points, and forecast any one more."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nextbest.acquisition.belief import Belief, Direct, Quantity
from nextbest.acquisition.outcome import for_fantasies
from nextbest.gp import Posterior
from nextbest.numerics.arrays import Array, Rng
from nextbest.numerics.special import base_samples, log_cdf, log_excess, log_smooth_excess, log_smooth_step
from nextbest.search import Score

# A sampled objective is blurred by this share of its usual size: enough to leave a slope, and no more.
OBJECTIVE_BLUR = 1e-6
# A sampled constraint is blurred by this share of its own standard deviation, which turns its steps into a
# slope.
CONSTRAINT_BLUR = 0.1


class Forecast(NamedTuple):
    """A quantity at m points in s fantasies: a bell of `spread` about `location`, each (s, m) or (1, m).

    A direct quantity's bell is its normal posterior, and it has a `pullback` from gradients with
    respect to the two. Any other is one draw in each fantasy, with a narrow, fat-tailed bell.
    """

    location: Array
    spread: Array
    pullback: Callable[[Array, Array], Array] | None = None

    def log_excess(self, levels: Array) -> tuple[Array, Array, Array]:
        """log E[max(value − level, 0)] as (s, m, l) for levels (s, l), and its two derivatives."""
        z, spread = self._standardised(levels)
        value, slope = (log_excess if self.pullback else log_smooth_excess)(z)
        return value + np.log(spread), slope / spread, (1 - z * slope) / spread

    def log_chance(self, levels: Array) -> tuple[Array, Array, Array]:
        """log P(value > level), likewise."""
        z, spread = self._standardised(levels)
        value, slope = (log_cdf if self.pullback else log_smooth_step)(z)
        return value, slope / spread, -z * slope / spread

    def moments(self) -> tuple[Array, Array]:
        """The mean and the standard deviation (m,) over all fantasies."""
        if len(self.location) == 1:
            return self.location[0], self.spread[0]
        return self.location.mean(axis=0), np.sqrt(self.location.var(axis=0) + (self.spread**2).mean(axis=0))

    def through_moments(self, by_mean: Array, by_std: Array) -> tuple[Array, Array]:
        """Gradients by the location and the spread, from those (m,) by the two `moments`."""
        mean, std = self.moments()
        by_location = (by_mean + by_std * (self.location - mean) / std) / len(self.location)
        return by_location, by_std * self.spread / std / len(self.spread)

    def _standardised(self, levels: Array) -> tuple[Array, Array]:
        spread = self.spread[:, :, None]
        return (self.location[:, :, None] - levels[:, None, :]) / spread, spread


# Forecasts → values (m,), and what gives their gradients with respect to each forecast's location and spread.
Reduction = Callable[[Sequence[Forecast]], tuple[Array, Callable[[], Sequence[tuple[Array, Array]]]]]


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
        size = len(baseline)
        varied = bool(size) and not believe
        self.count = belief.members * (-(-count // belief.members) if varied or belief.sampled else 1)
        channels = [belief.outcomes[name].posterior.channels for name in belief.sampled]
        edges = np.cumsum([0, *channels, *[1] * len(belief.direct)])
        normals = np.zeros((self.count, size + 1, edges[-1]))
        if (
            varied or belief.sampled
        ):  # the new point's normals matter most, so they take the most even columns
            drawn = normals[:, ::-1][:, 0 if channels else 1 : None if varied else 1]
            drawn[:] = base_samples(self.count, drawn[0].size, rng, quasi=quasi).reshape(drawn.shape)
        blocks = iter(np.split(normals, edges[1:-1], axis=2))

        sampled = {}
        for name in belief.sampled:
            outcome = belief.outcomes[name]
            sampled[name] = outcome.worlds(baseline, outcome.exploration * next(blocks))
        self._draws = {name: draw for name, (_, draw) in sampled.items()}
        self._direct: dict[Quantity, Callable[[Array], Forecast]] = {}
        self.values: list[Array] = []
        for quantity in belief.quantities:
            if direct := belief.direct.get(quantity):
                rows = None if varied or direct.outcome.members > 1 else 1
                values, self._direct[quantity] = fantasise(direct, baseline, next(blocks)[:rows, :-1, 0])
            else:
                values = quantity.compute(
                    {name: at for name, (at, _) in sampled.items()}, baseline, belief.parameters
                )
            self.values.append(values)

    def forecasts(self, points: Array) -> list[Forecast]:
        """Each quantity at points (m, P)."""
        belief = self.belief
        draws = {name: draw(points) for name, draw in self._draws.items()}
        found = []
        for index, quantity in enumerate(belief.quantities):
            if quantity in self._direct:
                found.append(self._direct[quantity](points))
                continue
            size = belief.standing.spreads[index]
            values = quantity.compute(draws, points, belief.parameters)
            values = np.clip(values, -1e12 * size, 1e12 * size) if not np.isfinite(values).all() else values
            blur = CONSTRAINT_BLUR * values.std(axis=0) if index >= len(belief.objectives) else 0 * values[0]
            found.append(Forecast(values, (blur + OBJECTIVE_BLUR * size)[None]))
        return found

    def score(self, reduce: Reduction, *, width: int = 1, tolerance: float) -> Score:
        """The score that `reduce` makes of the forecasts, with its exact gradient if all are direct."""
        belief = self.belief

        def linearise(points: Array) -> tuple[Array, Callable[[], Array]]:
            forecasts = self.forecasts(points)
            values, slopes = reduce(forecasts)
            return values, lambda: pulled_back(forecasts, slopes())

        outputs = sum(int(np.prod(belief.outcomes[name].shape)) for name in belief.sampled)
        width = max(self.count * (width + outputs), belief.members * len(belief.tried))
        exact = len(belief.direct) == len(belief.quantities) and belief.smooth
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


def pulled_back(forecasts: Sequence[Forecast], slopes: Sequence[tuple[Array, Array]]) -> Array:
    """The gradient with respect to the points, from those with respect to direct forecasts."""
    first, *rest = (
        forecast.pullback(*slope)
        for forecast, slope in zip(forecasts, slopes, strict=True)
        if forecast.pullback
    )
    return sum(rest, first)
