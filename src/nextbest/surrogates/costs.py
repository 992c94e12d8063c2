"""What a whole trial at any point is expected to cost."""

from collections.abc import Callable

import numpy as np

from nextbest.acquisition.outcome import Outcome
from nextbest.history import History
from nextbest.history.costs import fidelity_share, is_known, step_share
from nextbest.numerics.arrays import Array
from nextbest.numerics.differentiate import FORWARD_STEP, values_and_gradients
from nextbest.search import Score
from nextbest.surrogates.base import Dataset, Derived

# Points (m, P) → the logarithms (m,) of their costs.
LogCost = Callable[[Array], Array]

# Improvement is divided by this power of the cost.
EXPONENT = 1.0


def cost_weight(log_cost: LogCost) -> Score:
    """What a cost adds to a log score."""

    def values(points: Array) -> Array:
        return -EXPONENT * log_cost(points)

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
