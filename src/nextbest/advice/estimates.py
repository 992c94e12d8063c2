"""What a study answers with when it is asked to predict, in the user's units."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from nextbest.acquisition.belief import Quantity
from nextbest.acquisition.outcome import Outcome, for_fantasies
from nextbest.gp.posterior import interval_width
from nextbest.gp.warps import ProbitLink
from nextbest.history.rows import encoded, is_setting
from nextbest.numerics.arrays import Array, in_chunks
from nextbest.numerics.special import base_samples
from nextbest.numerics.threads import threads_for
from nextbest.support.errors import InvalidInput, did_you_mean
from nextbest.surrogates.choice import UTILITY
from nextbest.surrogates.datasets import rounding_step
from nextbest.surrogates.models import Models

Value = TypeVar("Value")
# What has no closed form, such as a computed objective, is estimated from this many draws of the outcomes.
DRAWS = 512


@dataclass(frozen=True, eq=False)
class Estimate:
    """The `mean` of an outcome at each setting, and `std`, the uncertainty of its true value there.

    For a pass/fail outcome, `is_chance` is true, and the mean and ranges describe the chance of passing.
    """

    mean: Any
    std: Any
    _interval: Callable[[float, bool], tuple[Any, Any]] = field(repr=False)
    is_chance: bool = field(default=False, repr=False)

    @classmethod
    def joined(cls, parts: Sequence["Estimate"]) -> "Estimate":
        """The estimates at several lists of settings, end to end."""

        def interval(level: float, noise: bool) -> tuple[Any, Any]:
            lows, highs = zip(*(part._interval(level, noise) for part in parts), strict=True)
            return np.concatenate(lows), np.concatenate(highs)

        means, stds = [part.mean for part in parts], [part.std for part in parts]
        return cls(
            np.concatenate(means), np.concatenate(stds), interval, any(part.is_chance for part in parts)
        )

    @property
    def variance(self) -> Any:
        """The square of `std`."""
        return self.std**2

    def interval(self, level: float = 0.9, *, noise: bool = True) -> tuple[Any, Any]:
        """The low and high ends of the range for a new measurement; with `noise=False`, for the truth."""
        interval_width(level)  # refuses what is no probability
        return self._interval(level, noise)

    def __getitem__(self, index: Any) -> "Estimate":
        """The estimate at some of the settings."""

        def at(values: Any) -> Any:
            chosen = values[index]
            return chosen if chosen.ndim else float(chosen)

        def interval(level: float, noise: bool) -> tuple[Any, Any]:
            low, high = self._interval(level, noise)
            return at(low), at(high)

        return Estimate(at(self.mean), at(self.std), interval, self.is_chance)


class ByName(Mapping[str, Value]):
    """Values that are worked out when they are first read, so that unread outcomes are never modelled."""

    def __init__(self, names: tuple[str, ...], compute: Callable[[str], Value]) -> None:
        self._names, self._compute = names, compute
        self._known: dict[str, Value] = {}

    def __getitem__(self, name: str) -> Value:
        if name not in self._names:
            raise _UnknownName(f"There is no result for {name!r}. {did_you_mean(name, self._names)}")
        if name not in self._known:
            self._known[name] = self._compute(name)
        return self._known[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (list(self.items()),)


class _UnknownName(InvalidInput, KeyError):
    __str__ = InvalidInput.__str__  # a KeyError would show its message in quotes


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
    with threads_for(len(models.history.trials)):
        if _is_modelled(models, name):
            return _allowing_for_rounding(estimate_outcome(models.outcome(name), points), models, name)
        quantity, sign = quantity_of(models, name)
        return _sampled(Sampler(models, [quantity]), sign, points)


def quantity_of(models: Models, name: str) -> tuple[Quantity, int]:
    """The outcome, objective or utility called `name`, as a quantity and the sign to multiply it by."""
    objectives = models.history.goal.objectives
    if _is_modelled(models, name):
        return Quantity.straight(name), 1
    index = [each.name for each in objectives].index(name) if objectives else 0
    return models.objectives[index], objectives[index].sign if objectives else 1


def _is_modelled(models: Models, name: str) -> bool:
    return name in models.history.outcome_names or name in models.needed


def estimate_outcome(outcome: Outcome, points: Array) -> Estimate:
    """A modelled outcome at points (m, P)."""
    warp, (mean, variance) = outcome.warp, outcome.moments(points)
    std, is_chance = np.sqrt(variance), isinstance(warp, ProbitLink)

    def interval(level: float, noise: bool) -> tuple[Array, Array]:
        # A pass or a fail has no range that is of any use, so it is always that of the chance.
        noisy = noise and not is_chance
        spread = np.sqrt(variance + outcome.noise_variance(points)) if noisy else std
        return warp.interval(mean, spread, level)

    return Estimate(*warp.moments(mean, std), interval, is_chance)


def _allowing_for_rounding(found: Estimate, models: Models, name: str) -> Estimate:
    """The error of a rounded reading is the same in every repeat, so a model takes it for the truth."""
    if found.is_chance or not (step := rounding_step(models.history.measured(name).values)):
        return found
    rounding, limits = step / math.sqrt(12), models.outcome(name).warp.limits

    def interval(level: float, noise: bool) -> tuple[Array, Array]:
        low, high = found.interval(level, noise=noise)
        widening = np.hypot((high - low) / 2, level * step / 2) - (high - low) / 2
        return np.maximum(low - widening, limits[0]), np.minimum(high + widening, limits[1])

    return Estimate(found.mean, np.hypot(found.std, rounding), interval)


class Sampler:
    """Draws of `quantities` at points, each point on its own and all with the same random numbers."""

    def __init__(self, models: Models, quantities: Sequence[Quantity]) -> None:
        self._space, self._quantities = models.history.space, quantities
        read = dict.fromkeys(name for quantity in quantities for name in quantity.reads)
        self._outcomes = {name: models.outcome(name) for name in read if name not in self._space.parameters}
        rng = np.random.default_rng(0)
        channels = [each.posterior.channels for each in self._outcomes.values()]
        blocks = np.split(base_samples(DRAWS, sum(channels), rng), np.cumsum(channels, dtype=int), axis=1)
        self._draws, self._errors = {}, {}
        for (name, outcome), normals in zip(self._outcomes.items(), blocks, strict=False):
            nowhere = outcome.transform(np.empty((0, self._space.dimension)))
            self._draws[name] = outcome.posterior.worlds(nowhere, normals[:, None, :])[1]
            self._errors[name] = rng.standard_normal((DRAWS, 1, *outcome.shape))

    def summarised(self, summary: Callable[..., Array], points: Array, *, noise: bool) -> Array:
        """`summary` (m, ...) of the quantities' draws (s, m). With `noise`, they are new readings."""

        def rows(some: Array) -> Array:
            draws = {name: self._drawn(name, some, noise) for name in self._outcomes}
            return summary(*(each.compute(draws, some, self._space.columns) for each in self._quantities))

        return in_chunks(rows, points, sum(each.size for each in self._errors.values()))

    def _drawn(self, name: Any, points: Array, noise: bool) -> Array:
        outcome = self._outcomes[name]
        truth = outcome.shaped(self._draws[name](outcome.transform(points)))
        if not noise:
            return outcome.warp.inverse(truth)
        sds = for_fantasies(np.sqrt(outcome.noise_variance(points)), DRAWS)
        return outcome.warp.reading(truth + sds * self._errors[name])


def _sampled(sampler: Sampler, sign: int, points: Array) -> Estimate:
    """`sign` times the sampler's one quantity; NaN where no draw has a value."""

    def pair(statistics: Callable[[Array], Any], *, noise: bool) -> tuple[Array, Array]:
        def summary(draws: Array) -> Array:
            draws = np.where(np.isfinite(draws), sign * draws, np.nan)
            defined, pairs = ~np.isnan(draws).all(axis=0), np.full((draws.shape[1], 2), np.nan)
            if defined.any():
                pairs[defined] = np.transpose(statistics(draws[:, defined]))
            return pairs

        first, second = sampler.summarised(summary, points, noise=noise).T
        return first, second

    def interval(level: float, noise: bool) -> tuple[Array, Array]:
        return pair(
            lambda draws: np.nanquantile(draws, [0.5 - level / 2, 0.5 + level / 2], axis=0), noise=noise
        )

    return Estimate(
        *pair(lambda draws: (np.nanmean(draws, axis=0), np.nanstd(draws, axis=0)), noise=False), interval
    )
