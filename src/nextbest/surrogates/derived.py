"""Outcomes that no user names: whether a trial fails, whether it meets all limits, and what it costs."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit

from nextbest.acquisition.belief import Quantity
from nextbest.acquisition.outcome import Outcome
from nextbest.gp.warps import IDENTITY, ProbitLink
from nextbest.history import History
from nextbest.history.costs import fidelity_share, is_known, step_share
from nextbest.history.trials import named_values
from nextbest.numerics.arrays import Array
from nextbest.numerics.differentiate import FORWARD_STEP, values_and_gradients
from nextbest.search.score import Score
from nextbest.surrogates.base import Dataset, Derived

# A point must be expected to succeed this often, relative to the places where trials usually do. Trials
# then creep up on an edge with about one failure in five, where halving the gap would fail every other time.
CAUTION = 0.85
# No gain is measured where trials fail, so any uncertainty would lure them back. This share leaves a slope.
EXPLORATION = 0.02
# The usual chance of success is judged from at most this many of the points that succeeded.
SAMPLE = 64
# Points (m, P) → the logarithms (m,) of their costs.
LogCost = Callable[[Array], Array]


def successes(history: History) -> Dataset:
    """For each trial that has ended, 1 if it gave something that the goal reads, and 0 if not."""
    ids = history.ids("done", "failed")
    passed = np.zeros(len(history.trials))
    for each in [history.measured(name).ids for name in history.needed] or [history.ids("done")]:
        passed[each] = 1
    points, unknown = history.points[ids], np.full(len(ids), np.nan)
    return Dataset("success", history.space, ids, points, passed[ids], unknown, 0 * ids, binary=True)


def as_risk(success: Outcome, succeeded: Array) -> tuple[Outcome, Quantity]:
    """The model of `success` as a search takes it, and the margin to keep above 0.

    The margin is relative to the points that `succeeded`, so failures that strike at random steer nothing.
    """
    mean, variance = success.moments(succeeded[:: 1 + len(succeeded) // SAMPLE])
    spread = np.sqrt(1 + variance)
    chances = np.sort(ProbitLink().inverse(mean / spread).mean(axis=0))
    level = float(ProbitLink().forward(CAUTION * chances[len(chances) * 9 // 10]) * spread.mean())
    return replace(success, warp=IDENTITY, exploration=EXPLORATION), Quantity.straight(
        Derived.SUCCESS, offset=-level
    )


def soft_chance(history: History, limits: Sequence[Quantity]) -> Quantity:
    """The objective of a goal that has only `limits`: a smooth form of whether they all hold.

    Each margin is measured against how near the results come to its limit, so no unit matters.
    """
    results = [named_values(history.space, trial.params, trial.outcomes) for trial in history.done]
    widths = []
    for margin in history.goal.measured_margins(history.space.names):
        gaps = [gap for each in results if (gap := abs(margin.value(each))) > 0]
        widths.append(np.quantile(gaps or [1.0], 0.25) / 2)

    def function(values: Mapping[str, Array]) -> Any:
        return math.prod(
            expit(each.function(values) / width) for each, width in zip(limits, widths, strict=True)
        )

    return Quantity(tuple(dict.fromkeys(name for each in limits for name in each.reads)), function)


def cost_weight(log_cost: LogCost) -> Score:
    """What a cost adds to a log score, which is then the gain for each unit of cost."""

    def values(points: Array) -> Array:
        return -log_cost(points)

    def linearise(points: Array) -> tuple[Array, Callable[[], Array]]:
        weights, slopes = values_and_gradients(
            values, points, np.where(points > 0.5, -FORWARD_STEP, FORWARD_STEP)
        )
        return weights, lambda: slopes

    return Score(values, linearise)


def log_costs(history: History) -> Dataset:
    """Of each ended trial with a known cost, scaled to all of its steps and to full fidelity."""
    goal, space = history.goal, history.space
    # A crash is cheap, which is no reason to go there.
    ids = history.ids("done", "stopped")
    trials = [history.trials[number] for number in ids]
    shares = [step_share(goal, trial) * fidelity_share(space, trial.params) for trial in trials]
    values = np.log(np.array([trial.cost for trial in trials], dtype=float) / shares)
    data = Dataset(
        "cost", space, ids, history.points[ids], values, np.full(len(ids), np.nan), 0 * ids, sign=-1
    )
    return data.rows(np.isfinite(values))


def log_cost(history: History, fitted: Callable[[Derived], Outcome]) -> LogCost | None:
    """From the goal's expression or from a model, but for `fidelity_share`. None if all cost the same."""
    formula, space = history.goal.cost_formula, history.space
    if formula is None:
        return None
    if is_known(history.goal, space):

        def known(points: Array) -> Array:
            with np.errstate(all="ignore"):
                costs = np.asarray(formula.function(space.columns(points, formula.names)), dtype=float)
            # Where an expression is undefined, as between two integers, nothing is a bargain.
            return np.log(np.where(costs > 0, costs, np.inf)) + np.zeros(len(points))

        return known
    if len(np.unique(log_costs(history).values)) < 2:
        return None
    outcome = fitted(Derived.COST)
    return lambda points: outcome.warp.inverse(outcome.means(points)).mean(axis=0)
