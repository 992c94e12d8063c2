"""The one improvement engine, always in log space.

In each fantasy, the gain is the part of a forecast that lies beyond what the baseline reached:
above the incumbent for one objective, or in the undominated boxes for several. Constraints and the
risk of failure weight it. Noise and pending points only add points to the baseline.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from nextbest.acquisition.base import Acquisition
from nextbest.acquisition.belief import Belief
from nextbest.acquisition.boxes import INFINITY, Boxes, undominated
from nextbest.acquisition.fantasies import Fantasies, Forecast, Scored, Tail, log_mean_product
from nextbest.acquisition.outcome import for_fantasies
from nextbest.gp.parts import WithPullback
from nextbest.numerics.arrays import Array, Rng
from nextbest.numerics.special import log_sum_exp
from nextbest.search.score import Score
from nextbest.support.errors import InvalidInput
from nextbest.support.scalars import checked_count

# Beyond this many objectives the boxes are too many, and each suggestion aims at a random part of the front.
MOST_OBJECTIVES_FOR_HYPERVOLUME = 4
# Under noise, this many of the best tried points could each be the true incumbent.
CONTENDERS = 12
# The fantasies of one objective by default. Several get half as many, since each needs its own boxes.
SAMPLED_FANTASIES = 128
# Fewer will do where each is integrated in closed form.
DIRECT_FANTASIES = 16
# Starts for the search are chosen on this few, where each fantasy costs a call of the user's function.
SCREENING_FANTASIES = 16
# A gain of 6% in the expected improvement is not worth more search.
LOG_TOLERANCE = 6e-2
# The log of a gain too small to matter.
HOPELESS = -20.0


@dataclass(frozen=True)
class EI(Acquisition):
    """The log of the expected improvement in the objective, or in the hypervolume of several.

    Where it has no closed form, it is an average over `samples` draws from the model. The draws are
    quasi-random, or independent with `quasi=False`.

    A batch is chosen greedily, each point given those before it. With `joint=True`, each is then optimised
    again given all the others, which raises the expected improvement of the whole batch (qEI).
    """

    samples: int | None = None
    quasi: bool = True
    joint: bool = field(default=False, kw_only=True)

    per_cost = True
    serves_scenarios = True

    def __post_init__(self) -> None:
        if self.samples is not None:
            checked_count("samples", self.samples)

    @property
    def is_joint(self) -> bool:
        return self.joint

    def score(self, belief: Belief, pending: Array, rng: Rng) -> Score:
        return self._improvement(belief, pending, rng, Forecast.log_excess, belief.margin)

    def _improvement(self, belief: Belief, pending: Array, rng: Rng, tail: Tail, margin: float) -> Score:
        if len(belief.objectives) > MOST_OBJECTIVES_FOR_HYPERVOLUME:
            belief = belief.scalarised(rng)
        standing, objectives = belief.standing, len(belief.objectives)
        uncertain = min(max(CONTENDERS, standing.front), 4 * CONTENDERS) if belief.noisy else 0
        contenders = standing.order[:uncertain]
        baseline, settled = np.concatenate([pending, belief.tried[contenders]]), standing.feasible.copy()
        settled[contenders] = False

        def over(count: int) -> Score:
            fantasies = Fantasies(belief, baseline, count, rng, quasi=self.quasi)
            reached = _reached(fantasies, standing.by_member[:, settled], len(pending))
            reached = reached + margin * standing.spreads[:objectives]
            return improvement_score(fantasies, reached, standing.reference, tail)

        usual = SAMPLED_FANTASIES if belief.sampled else DIRECT_FANTASIES
        count = self.samples or (usual if objectives == 1 else usual // 2)
        if belief.sampled and count > 2 * SCREENING_FANTASIES:
            return replace(over(count), rough=over(SCREENING_FANTASIES))
        return over(count)


@dataclass(frozen=True)
class PI(EI):
    """The log of the probability of improving by `margin` standard deviations of the results so far."""

    margin: float = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.margin, int | float) or not 0 <= self.margin < math.inf:
            raise InvalidInput(f"PI's margin must be a number of at least 0, not {self.margin!r}.")

    def score(self, belief: Belief, pending: Array, rng: Rng) -> Score:
        return self._improvement(belief, pending, rng, Forecast.log_chance, self.margin)


def improvement_score(fantasies: Fantasies, reached: Array, reference: Array, tail: Tail) -> Score:
    """The log of the mean weighted gain beyond the objectives `reached` (s, n, M) and `reference` (M,)."""
    objectives = len(reference)
    if objectives == 1:
        width, incumbents = 1, reached.max(axis=1, initial=reference[0])
    else:
        boxes = undominated(reached, reference)
        width = boxes.real.shape[1]

    def combine(forecasts: list[Forecast]) -> Scored:
        gain = forecasts[0].beyond(incumbents, tail) if objectives == 1 else _within(forecasts, tail, boxes)
        if fantasies.belief.risks:
            gain = _never_hopeless(*gain)
        return log_mean_product([gain, *(margin.beyond() for margin in forecasts[objectives:])])

    return fantasies.score(combine, width=width, tolerance=LOG_TOLERANCE)


def _reached(fantasies: Fantasies, settled: Array, pending: int) -> Array:
    """The objectives (s, n, M) of the `settled` points and the baseline; −inf where it is infeasible."""
    belief = fantasies.belief
    objectives, risks = len(belief.objectives), len(belief.objectives + belief.constraints)
    # Several objectives are not warped, so the members agree on them, and one front serves all.
    settled = (
        for_fantasies(settled.max(axis=1, keepdims=True, initial=-np.inf), fantasies.count)
        if objectives == 1
        else settled.mean(axis=0, keepdims=True)
    )
    if not fantasies.values[0].size:
        return settled
    values = np.stack(np.broadcast_arrays(*fantasies.values), axis=-1)
    feasible = np.asarray((values[..., objectives:risks] >= 0).all(axis=-1))
    feasible[:, :pending] &= (values[:, :pending, risks:] >= 0).all(axis=-1)
    drawn = np.where(feasible[..., None], values[..., :objectives], -np.inf)
    count = max(len(drawn), len(settled))
    return np.concatenate(
        [np.broadcast_to(each, (count, *each.shape[1:])) for each in (drawn, settled)], axis=1
    )


def _never_hopeless(logs: Array, pullback: Callable[[Array], Array]) -> WithPullback:
    """A gain that falls only slowly below `HOPELESS`, so that a safe, dull point can beat a sure failure."""
    depth = np.maximum(HOPELESS - logs, 0)
    return np.maximum(logs, HOPELESS) - np.log1p(depth), lambda gradient: pullback(gradient / (1 + depth))


def _within(forecasts: Sequence[Forecast], tail: Tail, boxes: Boxes) -> WithPullback:
    """Σ over boxes of Π over objectives of tail(lower) − tail(upper), since objectives are independent."""

    def side(forecast: Forecast, levels: Array, lower: Array, upper: Array) -> WithPullback:
        """log(tail(lower) − tail(upper)) of one objective, (s, B, m)."""
        logs, *slopes = (table.mT for table in tail(forecast, levels))  # each (s, L, m)
        rows = np.arange(len(logs))[:, None]
        from_lower = logs[rows, lower]
        # tail(upper) / tail(lower), which is 0 for an open box and kept below 1 for one without width.
        ratio = np.exp(np.minimum(logs[rows, upper] - from_lower, -1e-14))
        ratio *= (upper != INFINITY)[:, :, None]

        def pullback(gradient: Array) -> Array:
            weights = gradient / (1 - ratio)
            by_box = (weights * (slope[rows, lower] - ratio * slope[rows, upper]) for slope in slopes)
            return forecast.pullback(*(each.sum(axis=1) for each in by_box))

        return from_lower + np.log1p(-ratio), pullback

    sides = list(map(side, forecasts, boxes.levels, boxes.lower, boxes.upper))
    padding = np.where(boxes.real, 0.0, -np.inf)[:, :, None]
    total, shares = log_sum_exp(sum((log for log, _ in sides), padding), axis=1)
    return total, lambda by: reduce(np.add, (pullback(by[:, None] * shares) for _, pullback in sides))
