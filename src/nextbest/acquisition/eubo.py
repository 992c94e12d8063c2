"""The expected utility of the best option (Lin et al. 2022), for choosing what to compare."""

from dataclasses import dataclass

import numpy as np

from nextbest.acquisition.base import Acquisition
from nextbest.acquisition.belief import Belief
from nextbest.acquisition.fantasies import Fantasies, Forecast, Scored, fantasise, log_mean_product
from nextbest.acquisition.improvement import LOG_TOLERANCE, improvement_score
from nextbest.acquisition.pointwise import UCB
from nextbest.numerics.arrays import Array, Rng
from nextbest.search.score import Score
from nextbest.support.errors import InvalidInput
from nextbest.support.scalars import checked_count


@dataclass(frozen=True)
class EUBO(Acquisition):
    """The expected utility of the best option: the log of what a point adds to that of the pending ones.

    It is exact for a pair, and averages over `samples` draws for more. The first option is the one with the
    highest mean.
    """

    samples: int = 64

    def __post_init__(self) -> None:
        checked_count("samples", self.samples)

    def score(self, belief: Belief, pending: Array, rng: Rng) -> Score:
        if len(belief.quantities) > 1 or belief.sampled:
            raise InvalidInput("EUBO compares options by one utility. For this goal, use EI().")
        if not len(pending):
            return UCB(beta=0.0).score(belief, pending, rng)
        if len(pending) == 1:
            return _against_one(belief, pending)
        fantasies = Fantasies(belief, pending, self.samples, rng)
        reached = fantasies.values[0][:, :, None]
        return improvement_score(fantasies, reached, np.array([-np.inf]), Forecast.log_excess)


def _against_one(belief: Belief, rival: Array) -> Score:
    """log E[max(f(x) − f(rival), 0)]. The difference is normal, so two fantasies one sd apart give it."""
    values, forecast_at = fantasise(belief.direct[belief.objectives[0]], rival, np.array([[0.0], [1.0]]))

    def linearise(points: Array) -> Scored:
        forecast = forecast_at(points)
        lead, shifted = (forecast.location - values)[:, None]
        std = np.hypot(forecast.spread[:1], shifted - lead)

        def pullback(by_lead: Array, by_std: Array) -> Array:
            by_shift = by_std * (shifted - lead) / std
            by_location = np.concatenate([by_lead - by_shift, by_shift])
            return forecast.pullback(by_location, by_std * forecast.spread / std)

        return log_mean_product([Forecast(lead, std, pullback).beyond(tail=Forecast.log_excess)])

    return Score.with_gradient(linearise, width=len(belief.tried), tolerance=LOG_TOLERANCE)
