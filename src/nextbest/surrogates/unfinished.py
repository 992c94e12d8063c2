"""What trials that lack an outcome say of it: by their learning curves, or by a cheap stand-in."""

import numpy as np

from nextbest.history import History
from nextbest.history.kinds import limits_of
from nextbest.history.records import Measurements
from nextbest.numerics.arrays import Array
from nextbest.surrogates.curves import Curves

# Much of a forecast's uncertainty is shared by all of them, and does not blur their order. This share does.
OWN_SHARE = 0.3
# A stand-in is used once this many trials have both outcomes, if it explains this share of the variance.
FEWEST_PAIRS, LEAST_EXPLAINED = 4, 0.2


def with_forecasts(history: History, name: str, *, hopeful: bool) -> Measurements:
    """The measurements of `name`, and forecasts with their error bars for the trials that lack it.

    A stand-in's line may bend beyond the values that were paired, so only the `hopeful` follow it there.
    """
    measured, goal = history.measured(name), history.goal
    parts = [_stand_in_forecasts(history, name, hopeful)] if name in goal.stand_ins else []
    if (
        goal.steps
        and name in goal.plain_names
        and len(ids := unfinished(history))
        and (curves := Curves.of(history))
    ):
        trials = [history.trials[number] for number in ids]
        values, deviations = curves.finals(trials)
        usable = curves.can_judge(trials) | (len(measured.ids) < 2)
        parts.append((ids, np.where(usable, values, np.nan), OWN_SHARE * deviations))
    for ids, values, deviations in parts:
        rows = np.isfinite(values)
        more = ids, np.clip(values, *limits_of(goal.kinds, name)), deviations, 0 * ids
        measured = Measurements(*(np.append(old, new[rows]) for old, new in zip(measured, more, strict=True)))
    return measured


def unfinished(history: History) -> Array:
    """The ids of the stopped trials whose setting no other trial has gone on with."""
    ids = history.ids("stopped")
    others = {point.tobytes() for point in history.points[history.ids("done", "failed", "pending")]}
    return ids[[history.points[number].tobytes() not in others for number in ids]]


def _stand_in_forecasts(history: History, name: str, hopeful: bool) -> tuple[Array, Array, Array]:
    """The ids (n,) that have only the stand-in for `name`, and a fitted line's forecasts and sds there."""
    dear, cheap = history.measured(name), history.measured(history.goal.stand_ins[name])
    paired = np.isin(cheap.ids, dear.ids)
    x, y, count = cheap.values[paired], dear.values[np.isin(dear.ids, cheap.ids)], paired.sum()
    if count >= FEWEST_PAIRS and x.ndim == y.ndim == 1 and np.ptp(x) and np.ptp(y):
        rows = ~paired & (hopeful | (cheap.values >= x.min()) & (cheap.values <= x.max()))
        offsets, correlation = (cheap.values[rows] - x.mean()) / x.std(), np.corrcoef(x, y)[0, 1]
        if 1 - (1 - correlation**2) * (count - 1) / (count - 2) >= LEAST_EXPLAINED:
            variances = max(1 - correlation**2, 1e-12) * (count + 1 + offsets**2) / (count - 2)
            return cheap.ids[rows], y.mean() + y.std() * correlation * offsets, y.std() * np.sqrt(variances)
    return cheap.ids[:0], np.empty(0), np.empty(0)
