"""What a study answers with when it is asked to predict, in the user's units."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np

from nextbest.acquisition.belief import Parameters, Quantity
from nextbest.acquisition.outcome import Outcome, for_fantasies
from nextbest.acquisition.robust import InUse
from nextbest.gp.posterior import interval_width
from nextbest.gp.warps import ProbitLink
from nextbest.history.rows import encoded, is_setting, settings_in
from nextbest.numerics.arrays import Array, in_chunks
from nextbest.numerics.special import base_samples
from nextbest.space.scenarios import Scenarios, worst_share
from nextbest.support.errors import InvalidInput, did_you_mean
from nextbest.support.formatting import format_list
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
    """Estimates by name at settings in any of the forms that users give them in, run exactly as set."""
    points, cases = points_and_cases(models, rows)
    scenarios, index = Scenarios.of(models.history.space, cases, {}), 0 if is_setting(rows) else slice(None)
    return ByName(estimable_names(models), lambda name: estimate(models, name, points, scenarios)[index])


def estimates_in_use(models: Models, points: Array, index: Any = slice(None)) -> Mapping[str, Estimate]:
    """Those at `points[index]`, over the study's cases and tolerances."""
    return ByName(
        estimable_names(models), lambda name: estimate(models, name, points, models.scenarios)[index]
    )


def points_and_cases(models: Models, rows: Any) -> tuple[Array, tuple[str, ...]]:
    """The points (m, P) of users' settings, and the names of the cases that they leave open."""
    history, settings = models.history, settings_in(models.history.space, rows)
    given = [getattr(each, "params", each) for each in settings if is_setting(each)]
    cases, *others = {tuple(name for name in models.across if name not in each) for each in given} or [()]
    if others:
        raise InvalidInput(f"Give {format_list(models.across)} in all of the settings, or in none.")
    if cases and models.scenarios and len(given) == len(settings):
        settings = [{**models.scenarios.case(0), **each} for each in given]
    return encoded(history.space, settings, history.trials), cases


def estimate(models: Models, name: str, points: Array, scenarios: Scenarios | None = None) -> Estimate:
    """The outcome, objective or utility called `name` at points (m, P).

    With `scenarios`, the truth is its mean over those, or an objective's worst share. A new measurement is
    that of a run in one of them at random.
    """
    with models.threads():
        if _is_modelled(models, name) and not scenarios:
            return _allowing_for_rounding(estimate_outcome(models.outcome(name), points), models, name)
        quantity, sign = quantity_of(models, name)
        is_chance = _is_modelled(models, name) and isinstance(models.outcome(name).warp, ProbitLink)
        return _sampled(Sampler(models, [quantity], scenarios), sign, points, is_chance)


def plug_in(models: Models, quantity: Quantity) -> Callable[[Array], Array]:
    """From points (m, P) to what each member of the model predicts of `quantity`, (m, k)."""
    space = models.history.space
    outcomes = {name: models.outcome(name) for name in quantity.reads if name not in space.parameters}
    count = max((each.members for each in outcomes.values()), default=1)

    def predicted(points: Array) -> Array:
        means = {name: each.warp.inverse(each.means(points)) for name, each in outcomes.items()}
        values = quantity.compute(
            {name: for_fantasies(means[name], count) for name in means}, points, space.columns
        )
        return np.where(np.isfinite(values), values, np.nan).T

    return lambda points: in_chunks(predicted, points, count * len(models.history.trials))


def quantity_of(models: Models, name: str) -> tuple[Quantity, int]:
    """The outcome, objective or utility called `name`, as a quantity and the sign to multiply it by."""
    for index, objective in enumerate(models.history.goal.objectives):
        if objective.name == name:
            return models.objectives[index], objective.sign
    if not _is_modelled(models, name):
        return models.objectives[0], 1
    return _Vector.straight(name) if models.outcome(name).shape else models.reading(name), 1


def _is_modelled(models: Models, name: str) -> bool:
    return name in models.history.outcome_names or name in models.needed


def estimate_outcome(outcome: Outcome, points: Array) -> Estimate:
    """A modelled outcome at points (m, P)."""
    warp, (mean, variance) = outcome.warp, outcome.moments(points)
    std, is_chance = np.sqrt(variance), isinstance(warp, ProbitLink)

    def interval(level: float, noise: bool) -> tuple[Array, Array]:
        # A pass or a fail has no range that is of any use, so it is always that of the chance.
        if noise and not is_chance:
            return warp.interval(mean, partial(outcome.reading_stds, points, mean, variance), level)
        return warp.interval(mean, lambda _: std, level)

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


class _Vector(Quantity):
    """An outcome that is an array, whose draws keep their trailing axes."""

    def compute(self, draws: Mapping[str, Array], points: Array, parameters: Parameters) -> Array:
        return draws[self.reads[0]]


class Sampler:
    """Draws of `quantities` at points, each point on its own and all with the same random numbers.

    With `scenarios`, a true value is the quantity's worst share of those, and new readings are of them all.
    """

    def __init__(
        self, models: Models, quantities: Sequence[Quantity], scenarios: Scenarios | None = None
    ) -> None:
        self._space, self._quantities, self._scenarios = models.history.space, quantities, scenarios
        read = dict.fromkeys(name for quantity in quantities for name in quantity.reads)
        self._outcomes = {name: models.outcome(name) for name in read if name not in self._space.parameters}

    def summarised(self, summary: Callable[..., Array], points: Array, *, noise: bool) -> Array:
        """`summary` (m, ...) of the quantities' draws (s, m). With `noise`, they are new readings."""
        scenarios, outcomes, rng = self._scenarios, self._outcomes, np.random.default_rng(0)
        size = len(scenarios or [0])
        if scenarios and not noise:
            outcomes = {name: InUse.of(each, scenarios) for name, each in outcomes.items()}
        channels = [each.channels for each in outcomes.values()]
        blocks = np.split(base_samples(DRAWS, sum(channels), rng), np.cumsum(channels, dtype=int), axis=1)
        samplers = {
            name: each.sampler(own) for (name, each), own in zip(outcomes.items(), blocks, strict=False)
        }
        errors = {name: rng.standard_normal((DRAWS, 1, *each.shape)) for name, each in outcomes.items()}

        def drawn(name: Any, some: Array, runs: Array) -> Array:
            if not noise:
                return outcomes[name].warp.inverse(samplers[name](some))
            truths = samplers[name](runs)
            stds = outcomes[name].reading_stds(runs, truths, 0.0, errors[name])
            return outcomes[name].warp.reading(truths + stds * errors[name])

        def of_settings(quantity: Quantity, values: Array) -> Array:
            values = values.reshape(len(values), -1, size, *values.shape[2:])
            if noise:
                return np.concatenate(np.moveaxis(values, 2, 0))
            return worst_share(np.moveaxis(values, 2, -1), quantity.worst)

        def rows(some: Array) -> Array:
            runs = scenarios(some) if scenarios else some
            draws = {name: drawn(name, some, runs) for name in outcomes}
            columns = self._space.columns
            return summary(
                *(of_settings(each, each.compute(draws, runs, columns)) for each in self._quantities)
            )

        return in_chunks(rows, points, size * sum(each.size for each in errors.values()))


def _sampled(sampler: Sampler, sign: int, points: Array, is_chance: bool) -> Estimate:
    """`sign` times the sampler's one quantity; NaN where no draw has a value."""

    def pair(statistics: Callable[[Array], Any], *, noise: bool) -> tuple[Array, Array]:
        def summary(draws: Array) -> Array:
            draws = np.where(np.isfinite(draws), sign * draws, np.nan)
            defined, pairs = ~np.isnan(draws).all(axis=0), np.full((*draws.shape[1:], 2), np.nan)
            if defined.any():
                pairs[defined] = np.transpose(statistics(draws[:, defined]))
            return pairs

        pairs = sampler.summarised(summary, points, noise=noise)
        return pairs[..., 0], pairs[..., 1]

    def interval(level: float, noise: bool) -> tuple[Array, Array]:
        shares = [0.5 - level / 2, 0.5 + level / 2]
        return pair(lambda draws: np.nanquantile(draws, shares, axis=0), noise=noise and not is_chance)

    moments = pair(lambda draws: (np.nanmean(draws, axis=0), np.nanstd(draws, axis=0)), noise=False)
    return Estimate(*moments, interval, is_chance)
