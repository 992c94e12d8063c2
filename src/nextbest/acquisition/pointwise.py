"""Acquisitions that are a formula in the objective's mean and standard deviation at a point."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nextbest.acquisition.base import Acquisition, good_points
from nextbest.acquisition.belief import Belief
from nextbest.acquisition.fantasies import ZERO, Fantasies, Forecast, Scored
from nextbest.acquisition.improvement import SAMPLED_FANTASIES
from nextbest.numerics.arrays import Array, Rng
from nextbest.numerics.differentiate import central
from nextbest.numerics.special import log_cdf
from nextbest.search.score import Score
from nextbest.support.errors import InvalidInput
from nextbest.support.scalars import checked_count

Formula = Callable[[Array, Array], Array]

# Random points, beside the good ones, that show how a score and the objective range over the region.
SURVEY_POINTS = 64
# A gain of this share of that range is not worth more search.
TOLERANCE = 1e-4


@dataclass(frozen=True)
class Pointwise(Acquisition):
    """An acquisition that scores a point by its mean and standard deviation. A subclass needs only `value`.

    Pending points are assumed to turn out as predicted.
    """

    serves_scenarios = True

    def value(self, mean: Array, std: Array, best: float) -> Array:
        """The score from the objective's `mean` and `std` (m,) and its `best` value so far, all maximised."""
        raise NotImplementedError(f"{type(self).__name__} needs a value(self, mean, std, best) method.")

    def formula(self, fantasies: Fantasies, best: float, rng: Rng) -> Formula:
        """The score as a function of the mean and the standard deviation alone."""
        return lambda mean, std: self.value(mean, std, best)

    def score(self, belief: Belief, pending: Array, rng: Rng) -> Score:
        belief = belief.scalarised(rng)
        standing = belief.standing
        fantasies = Fantasies(belief, pending, SAMPLED_FANTASIES, rng, believe=True)
        best_pending = fantasies.values[0].mean(axis=0).max(initial=-np.inf)
        best = max(standing.objectives[standing.order[0], 0], best_pending)
        formula = self.formula(fantasies, float(best), rng)
        survey = _checked(formula, *_survey(fantasies, SURVEY_POINTS, rng))
        # An infeasible experiment is worth a little less than the worst feasible one.
        size = float(np.ptp(survey)) or 1.0
        floor = survey.min() - 0.1 * size

        def combine(forecasts: list[Forecast]) -> Scored:
            mean, std = forecasts[0].moments()
            worth = formula(mean, std)
            margins = [margin.beyond() for margin in forecasts[1:]]
            chances = np.exp(sum((log for log, _ in margins), ZERO))
            chance = chances.mean(axis=0)

            def gradient() -> Array:
                step = np.maximum(std, 1e-6 * standing.spreads[0])
                by_mean = central(lambda t: formula(mean + t * step, std)) / step
                by_std = central(lambda t: formula(mean, std * (1 + t))) / std
                by_logs = (worth - floor) * chances / len(chances)
                by_objective = forecasts[0].through_moments(chance * by_mean, chance * by_std)
                return sum((pullback(by_logs) for _, pullback in margins), by_objective)

            return (floor + (worth - floor) * chance if margins else worth), gradient

        return fantasies.score(combine, tolerance=TOLERANCE * size)


@dataclass(frozen=True)
class Custom(Pointwise):
    """A plain function `function(mean, std, best)` as an acquisition."""

    function: Callable[[Array, Array, float], Array]

    def value(self, mean: Array, std: Array, best: float) -> Array:
        return self.function(mean, std, best)


@dataclass(frozen=True)
class UCB(Pointwise):
    """The upper confidence bound, mean + √`beta` · std."""

    beta: float = 2.0

    def __post_init__(self) -> None:
        if not isinstance(self.beta, int | float | np.number) or not 0 <= self.beta < math.inf:
            raise InvalidInput(f"UCB's beta must be a number of at least 0, not {self.beta!r}.")

    def value(self, mean: Array, std: Array, best: float) -> Array:
        return mean + math.sqrt(self.beta) * std


@dataclass(frozen=True)
class Uncertainty(Pointwise):
    """The standard deviation alone, to learn the whole function rather than its optimum."""

    def value(self, mean: Array, std: Array, best: float) -> Array:
        return std


@dataclass(frozen=True)
class MaxValueEntropy(Pointwise):
    """What a result would tell about the height of the optimum (Wang and Jegelka 2017).

    `samples` heights are drawn from the largest of independent forecasts at `candidates` points.
    """

    samples: int = 16
    candidates: int = 512

    def __post_init__(self) -> None:
        checked_count("samples", self.samples)
        checked_count("candidates", self.candidates)

    def formula(self, fantasies: Fantasies, best: float, rng: Rng) -> Formula:
        means, stds = _survey(fantasies, self.candidates, rng)
        heights = (means + stds * rng.standard_normal((self.samples, len(means)))).max(axis=1)
        # A height at the incumbent's would make measuring the incumbent again look informative.
        heights = np.maximum(heights, best + max(5 * stds[0], 1e-4 * fantasies.belief.standing.spreads[0]))

        def information(mean: Array, std: Array) -> Array:
            gap = (heights[:, None] - mean) / std
            log_below, hazard = log_cdf(gap)
            return np.asarray((0.5 * gap * hazard - log_below).mean(axis=0))

        return information


def survey_points(belief: Belief, count: int, rng: Rng) -> Array:
    """The good points, best first, and about `count` more from all over the region."""
    return np.concatenate([good_points(belief), belief.cover(count, rng)])


def _survey(fantasies: Fantasies, count: int, rng: Rng) -> tuple[Array, Array]:
    """The objective's means and standard deviations at `survey_points`."""
    return fantasies.forecasts(survey_points(fantasies.belief, count, rng))[0].moments()


def _checked(formula: Formula, mean: Array, std: Array) -> Array:
    """The formula's finite values, once it has shown the right shape."""
    values = np.asarray(formula(mean, std))
    if values.shape != mean.shape or not np.isfinite(values).any():
        raise InvalidInput(
            f"An acquisition must give one finite score for each mean, shape {mean.shape}; "
            f"it gave shape {values.shape}, with {np.isfinite(values).sum()} finite."
        )
    finite: Array = values[np.isfinite(values)]
    return finite
