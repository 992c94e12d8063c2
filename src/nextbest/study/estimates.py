"""What the models say about outcomes, in the user's units."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nextbest.acquisition.outcome import Outcome, Warp
from nextbest.errors import InvalidInput, did_you_mean
from nextbest.gp.posterior import interval_width
from nextbest.history import Trial
from nextbest.numerics.arrays import Array, in_chunks
from nextbest.numerics.normals import base_samples
from nextbest.numerics.threads import threads_for
from nextbest.strategy.models import Models
from nextbest.strategy.utility import UTILITY

# A computed objective has no closed form, so it is estimated from this many draws of the outcomes.
DRAWS = 512
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(33)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()


@dataclass(frozen=True, eq=False)
class Estimate:
    """The `mean` of an outcome at each setting, and `std`, the doubt about its true value there."""

    mean: Any
    std: Any
    _interval: Callable[[float, bool], tuple[Any, Any]] = field(repr=False)

    def interval(self, level: float = 0.9, *, noise: bool = True) -> tuple[Any, Any]:
        """The lower and upper ends of where a new measurement falls; or the true value, with `noise=False`."""
        interval_width(level)
        return self._interval(level, noise)

    def __getitem__(self, index: Any) -> "Estimate":
        """The estimate at some of the settings."""

        def interval(level: float, noise: bool) -> tuple[Any, Any]:
            low, high = self._interval(level, noise)
            return low[index], high[index]

        return Estimate(self.mean[index], self.std[index], interval)


@dataclass(frozen=True, eq=False)
class Validation:
    """The `observed` results of `trials`, each beside what is `predicted` for it from all the others."""

    trials: tuple[Trial, ...]
    observed: Array
    predicted: Estimate

    @property
    def r_squared(self) -> float:
        """The share of the results' variance that is predicted: 1 is perfect, and 0 no better than a guess."""
        total = np.nansum((self.observed - np.nanmean(self.observed, axis=0)) ** 2)
        return float(1 - np.nansum((self.observed - self.predicted.mean) ** 2) / total) if total else 0.0


class ByName(Mapping[str, Any]):
    """Values that are worked out when they are first read, so that unread outcomes are never modelled."""

    def __init__(self, names: tuple[str, ...], compute: Callable[[str], Any]) -> None:
        self._names, self._compute = names, compute
        self._known: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._names:
            raise _UnknownName(f"There is no outcome {name!r}. {did_you_mean(name, self._names)}")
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


class _UnknownName(InvalidInput, KeyError):
    __str__ = InvalidInput.__str__


def estimable(models: Models) -> tuple[str, ...]:
    """The names that have estimates: the objectives or the utility first, then the measured outcomes."""
    history, goal = models.history, models.history.goal
    measured = [name for name in history.outcome_names if len(history.measured(name).ids)]
    computed = [each.name for each in goal.objectives if each.of is not None or each.name in measured]
    return tuple(
        dict.fromkeys([*computed, *([UTILITY] if goal.preference and history.comparisons else []), *measured])
    )


def estimate(models: Models, name: str, points: Array) -> Estimate:
    """The outcome, objective or utility called `name` at points (m, P)."""
    history = models.history
    with threads_for(len(history.trials)):
        if name in history.outcome_names or history.goal.subjective:
            outcome = models.outcome(name)
            prediction = outcome.posterior.predict(outcome.view(points))
            return warped(outcome, prediction.mean, prediction.variance)
        return _computed(models, name, points)


def warped(outcome: Outcome, mean: Array, variance: Array) -> Estimate:
    """The estimate of an outcome whose modelled value has this `mean` and `variance`."""
    warp = outcome.warp
    std, noisy_std = (
        outcome.shaped(np.sqrt(variance + extra), 1) for extra in (0, outcome.posterior.noise_variance)
    )
    mean = outcome.shaped(mean, 1)

    def interval(level: float, noise: bool) -> tuple[Array, Array]:
        half = warp.orientation * interval_width(level) * (noisy_std if noise else std)
        return warp.inverse(mean - half), warp.inverse(mean + half)

    if type(warp) is Warp:
        return Estimate(mean, std, interval)
    median = warp.inverse(mean)
    shifts = warp.inverse(mean[..., None] + std[..., None] * _NODES) - median[..., None]
    shift = shifts @ _WEIGHTS
    return Estimate(median + shift, np.sqrt((shifts - shift[..., None]) ** 2 @ _WEIGHTS), interval)


def _computed(models: Models, name: str, points: Array) -> Estimate:
    history, rng = models.history, np.random.default_rng(0)
    names = [objective.name for objective in history.goal.objectives] or [UTILITY]
    sign = history.goal.objectives[names.index(name)].sign if history.goal.objectives else 1
    quantity = models.objectives[names.index(name)]
    outcomes = {each: models.outcome(each) for each in quantity.reads if each in history.outcome_names}
    normals = base_samples(DRAWS, sum(each.posterior.channels for each in outcomes.values()), rng)
    blocks = np.split(
        normals[:, None, :], np.cumsum([each.posterior.channels for each in outcomes.values()]), axis=2
    )
    samplers = {
        each: outcome.worlds(points[:0], block)[1]
        for (each, outcome), block in zip(outcomes.items(), blocks, strict=False)
    }
    errors = {
        each: np.reshape(outcome.posterior.noise_variance, outcome.shape) ** 0.5
        * rng.standard_normal((DRAWS, 1, *outcome.shape))
        for each, outcome in outcomes.items()
    }
    width = DRAWS * sum(errors[each][0].size for each in outcomes)

    def summary(summarise: Callable[[Array], Any], noise: bool) -> Any:
        def chunk(some: Array) -> Array:
            draws = {each: sample(some) for each, sample in samplers.items()}
            for each, outcome in outcomes.items() if noise else ():
                draws[each] = outcome.warp.inverse(outcome.warp.forward(draws[each]) + errors[each])
            values = sign * quantity.compute(draws, some, history.space.columns)
            return np.transpose(summarise(np.ma.masked_invalid(values)))

        return tuple(in_chunks(chunk, points, width).T)

    def interval(level: float, noise: bool) -> Any:
        return summary(
            lambda values: np.nanquantile(values.filled(np.nan), [0.5 - level / 2, 0.5 + level / 2], axis=0),
            noise,
        )

    return Estimate(
        *summary(
            lambda values: [values.mean(axis=0).filled(np.nan), values.std(axis=0).filled(np.nan)], False
        ),
        interval,
    )
