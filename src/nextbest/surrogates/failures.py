"""Learning where experiments fail, as one more constraint."""

from dataclasses import replace

import numpy as np

from nextbest.acquisition.belief import Quantity
from nextbest.acquisition.outcome import Outcome
from nextbest.gp.warps import IDENTITY, ProbitLink
from nextbest.history import History
from nextbest.numerics.arrays import Array
from nextbest.surrogates.base import Dataset, Derived

# A point must be expected to succeed this often, relative to the places where trials usually do. Trials
# then creep up on an edge with about one failure in five, where halving the gap would fail every other time.
CAUTION = 0.85
# No gain is measured where trials fail, so any uncertainty would lure them back. This share leaves a slope.
EXPLORATION = 0.02
# The usual chance of success is judged from at most this many of the points that succeeded.
SAMPLE = 64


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
