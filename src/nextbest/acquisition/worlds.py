"""Imagined worlds: each fixes the outcomes at a baseline of points, and forecasts any one more."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nextbest.acquisition.belief import Belief, Direct, Quantity
from nextbest.gp import Posterior
from nextbest.numerics.arrays import Array, Rng
from nextbest.numerics.normals import base_samples
from nextbest.numerics.special import log_cdf, log_excess, log_smooth_excess, log_smooth_step
from nextbest.search import Score

# A sampled objective is blurred by this share of its usual size: enough to leave a slope, and no more.
OBJECTIVE_BLUR = 1e-6
# A sampled constraint is blurred by this share of its own doubt, which turns its steps into a slope.
CONSTRAINT_BLUR = 0.1


class Forecast(NamedTuple):
    """A quantity at m points in s worlds: a bell of width `spread` (m,) about `location` (s, m).

    A direct quantity's bell is its normal posterior, and it has a `pullback` from gradients with
    respect to the two. Any other is one draw in each world, with a narrow, fat-tailed bell.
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
        """The mean and the standard deviation (m,) over all worlds."""
        if len(self.location) == 1:
            return self.location[0], self.spread
        return self.location.mean(axis=0), np.sqrt(self.location.var(axis=0) + self.spread**2)

    def _standardised(self, levels: Array) -> tuple[Array, Array]:
        spread = self.spread[:, None]
        return (self.location[:, :, None] - levels[:, None, :]) / spread, spread


# Forecasts → values (m,), and what gives their gradients with respect to each forecast's location and spread.
Reduction = Callable[[Sequence[Forecast]], tuple[Array, Callable[[], Sequence[tuple[Array, Array]]]]]


class Worlds:
    """`count` joint draws at `baseline` (b, P). With `believe`, the baseline takes its typical values.

    `values` holds each quantity at the baseline, (s, b). Worlds that cannot differ are kept as one.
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
        self.count = count if varied or belief.sampled else 1
        channels = [belief.outcomes[name].posterior.channels for name in belief.sampled]
        edges = np.cumsum([0, *channels, *[1] * len(belief.direct)])
        normals = np.zeros((self.count, size + 1, edges[-1]))
        if self.count > 1:  # the new point's normals matter most, so they take the most even columns
            drawn = normals[:, ::-1][:, 0 if channels else 1 : None if varied else 1]
            drawn[:] = base_samples(count, drawn[0].size, rng, quasi=quasi).reshape(drawn.shape)
        blocks = iter(np.split(normals, edges[1:-1], axis=2))

        sampled = {}
        for name in belief.sampled:
            outcome = belief.outcomes[name]
            sampled[name] = outcome.worlds(baseline, outcome.widening * next(blocks))
        self._draws = {name: draw for name, (_, draw) in sampled.items()}
        self._direct: dict[Quantity, Callable[[Array], Forecast]] = {}
        self.values: list[Array] = []
        for quantity in belief.quantities:
            if direct := belief.direct.get(quantity):
                values, self._direct[quantity] = imagine(
                    direct, baseline, next(blocks)[: None if varied else 1, :-1, 0]
                )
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
            found.append(Forecast(values, blur + OBJECTIVE_BLUR * size))
        return found

    def score(self, reduce: Reduction, *, width: int = 1, tolerance: float) -> Score:
        """The score that `reduce` makes of the forecasts, with its exact gradient if all are direct."""
        belief = self.belief

        def linearise(points: Array) -> tuple[Array, Callable[[], Array]]:
            forecasts = self.forecasts(points)
            values, slopes = reduce(forecasts)
            return values, lambda: pulled_back(forecasts, slopes())

        outputs = sum(int(np.prod(belief.outcomes[name].shape)) for name in belief.sampled)
        width = max(self.count * (width + outputs), len(belief.tried))
        exact = len(belief.direct) == len(belief.quantities) and belief.smooth
        return Score(
            lambda points: linearise(points)[0], linearise if exact else None, belief.smooth, width, tolerance
        )


def imagine(direct: Direct, baseline: Array, normals: Array) -> tuple[Array, Callable[[Array], Forecast]]:
    """A direct quantity's values (s, b) at the baseline, from `normals` (s, b); and its forecast then."""
    (outcome, sign, offset), view = direct, direct.outcome.view
    assert isinstance(outcome.posterior, Posterior)
    widening = outcome.widening
    values, latent = outcome.posterior.latent.imagine(view(baseline), sign * widening * normals)

    def forecast(points: Array) -> Forecast:
        mean, variance, pullback = latent.moments(view(points))
        std = np.sqrt(variance)

        def pull(by_location: Array, by_spread: Array) -> Array:
            if len(by_location) > len(mean):
                by_location = by_location.sum(axis=0, keepdims=True)
            return view.pullback(points, pullback(sign * by_location, by_spread * (0.5 * widening) / std))

        return Forecast(sign * mean - offset, widening * std, pull)

    return sign * values - offset, forecast


def pulled_back(forecasts: Sequence[Forecast], slopes: Sequence[tuple[Array, Array]]) -> Array:
    """The gradient with respect to the points, from those with respect to direct forecasts."""
    first, *rest = (
        forecast.pullback(*slope)
        for forecast, slope in zip(forecasts, slopes, strict=True)
        if forecast.pullback
    )
    return sum(rest, first)
