"""From models, which may work in other units, to estimates in the user's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nextbest.acquisition.belief import Parameters, Quantity
from nextbest.acquisition.outcome import Outcome, Warp
from nextbest.advice.estimates import ByName, Estimate
from nextbest.gp.posterior import interval_width
from nextbest.history.rows import encoded, is_setting
from nextbest.numerics.arrays import Array, in_chunks, to_numpy
from nextbest.numerics.normals import base_samples
from nextbest.numerics.threads import threads_for
from nextbest.strategy.models import Models
from nextbest.strategy.utility import UTILITY

# A computed objective has no closed form, so it is estimated from this many draws of the outcomes.
DRAWS = 512
# Gauss–Hermite nodes take a normal's mean and spread back through a warp.
QUADRATURE_NODES = 33


def measured_names(models: Models) -> tuple[str, ...]:
    """The outcomes that have a measurement, with the objectives among them first."""
    history = models.history
    names = dict.fromkeys([*history.goal.plain_names, *history.outcome_names])
    return tuple(name for name in names if len(history.measured(name).ids))


def estimable_names(models: Models) -> tuple[str, ...]:
    """The names that have estimates: the objectives or the utility first, then the other outcomes."""
    goal, measured = models.history.goal, measured_names(models)
    aims = [each.name for each in goal.objectives if each.name in goal.computed or each.name in measured]
    return tuple(dict.fromkeys([*aims, *([UTILITY] if models.history.comparisons else []), *measured]))


def estimates(models: Models, rows: Any) -> Mapping[str, Estimate]:
    """Estimates by name at settings in any of the forms that users give them in."""
    points = encoded(models.history.space, rows, models.history.trials)
    index = 0 if is_setting(rows) else slice(None)
    return ByName(estimable_names(models), lambda name: estimate(models, name, points)[index])


def estimate(models: Models, name: str, points: Array) -> Estimate:
    """The outcome, objective or utility called `name` at points (m, P)."""
    history = models.history
    with threads_for(len(history.trials)):
        if name in history.outcome_names or history.goal.subjective:
            return estimate_outcome(models.outcome(name), points)
        return _Computed.of(models, name).estimate(points)


def estimate_outcome(outcome: Outcome, points: Array) -> Estimate:
    """A modelled outcome at points (m, P)."""
    prediction = outcome.posterior.predict(outcome.view(points))
    return unwarped(outcome, to_numpy(prediction.mean), to_numpy(prediction.variance))


def unwarped(outcome: Outcome, mean: Array, variance: Array) -> Estimate:
    """The estimate of an outcome whose modelled value has this `mean` and `variance`."""
    warp = outcome.warp
    mean, std = outcome.shaped(mean, 1), outcome.overconfidence * outcome.shaped(np.sqrt(variance), 1)
    noisy_variance = variance + outcome.posterior.noise_variance
    noisy_std = outcome.overconfidence * outcome.shaped(np.sqrt(noisy_variance), 1)

    def interval(level: float, noise: bool) -> tuple[Array, Array]:
        half = warp.orientation * interval_width(level) * (noisy_std if noise else std)
        return warp.inverse(mean - half), warp.inverse(mean + half)

    if type(warp) is Warp:
        return Estimate(mean, std, interval)
    nodes, weights = np.polynomial.hermite_e.hermegauss(QUADRATURE_NODES)
    weights /= weights.sum()
    # Offsets from the median, and hypot, keep every digit whatever the results' level and size.
    median = warp.inverse(mean)
    offsets = warp.inverse(mean[..., None] + std[..., None] * nodes) - median[..., None]
    shift = offsets @ weights
    spread = np.hypot.reduce((offsets - shift[..., None]) * np.sqrt(weights), axis=-1)
    return Estimate(median + shift, spread, interval)


@dataclass(frozen=True, eq=False)
class _Computed:
    """`sign` times a `quantity`, by sampling. `errors` (s, 1, ...) are draws of each outcome's noise."""

    quantity: Quantity
    sign: int
    parameters: Parameters
    outcomes: Mapping[str, Outcome]
    samplers: Mapping[str, Callable[[Array], Array]]
    errors: Mapping[str, Array]

    @classmethod
    def of(cls, models: Models, name: str) -> "_Computed":
        space, objectives = models.history.space, models.history.goal.objectives
        rng = np.random.default_rng(0)
        index = [each.name for each in objectives].index(name) if objectives else 0
        quantity = models.objectives[index]
        outcomes = {each: models.outcome(each) for each in quantity.reads if each not in space.parameters}
        normals = base_samples(DRAWS, sum(each.posterior.channels for each in outcomes.values()), rng)
        samplers, errors = {}, {}
        for each, outcome in outcomes.items():
            own, normals = np.split(normals, [outcome.posterior.channels], axis=1)
            widened = outcome.overconfidence * own[:, None, :]
            _, samplers[each] = outcome.worlds(np.empty((0, space.dimension)), widened)
            noise = np.sqrt(np.reshape(outcome.posterior.noise_variance, outcome.shape))
            errors[each] = noise * rng.standard_normal((DRAWS, 1, *outcome.shape))
        sign = objectives[index].sign if objectives else 1
        return cls(quantity, sign, space.columns, outcomes, samplers, errors)

    def estimate(self, points: Array) -> Estimate:
        def moments(draws: Array) -> Any:
            return np.nanmean(draws, axis=0), np.nanstd(draws, axis=0)

        def interval(level: float, noise: bool) -> tuple[Array, Array]:
            ends = [0.5 - level / 2, 0.5 + level / 2]
            return self._pair(lambda draws: np.nanquantile(draws, ends, axis=0), points, noise=noise)

        mean, std = self._pair(moments, points, noise=False)
        return Estimate(mean, std, interval)

    def _pair(self, summarise: Callable[[Array], Any], points: Array, *, noise: bool) -> tuple[Array, Array]:
        """Two statistics (m,) of the draws at each point; NaN where no draw has a value."""

        def rows(some: Array) -> Array:
            draws = self._draws(some, noise=noise)
            defined, pairs = ~np.isnan(draws).all(axis=0), np.full((len(some), 2), np.nan)
            if defined.any():
                pairs[defined] = np.transpose(summarise(draws[:, defined]))
            return pairs

        first, second = in_chunks(rows, points, sum(each.size for each in self.errors.values())).T
        return first, second

    def _draws(self, points: Array, *, noise: bool) -> Array:
        """The quantity (s, m) at points (m, P), NaN where it is undefined."""
        draws = {name: sample(points) for name, sample in self.samplers.items()}
        if noise:
            for name, outcome in self.outcomes.items():
                draws[name] = outcome.warp.inverse(outcome.warp.forward(draws[name]) + self.errors[name])
        values = self.quantity.compute(draws, points, self.parameters)
        return np.where(np.isfinite(values), self.sign * values, np.nan)
