"""Learning where experiments fail, as one more constraint."""

from typing import Any

import numpy as np

from nextbest.acquisition.belief import Quantity
from nextbest.acquisition.outcome import Outcome
from nextbest.gp import BFGS, GP, Gaussian, Learnt, LogNormal, Matern
from nextbest.gp.parts import flat
from nextbest.history import History
from nextbest.numerics.arrays import Array
from nextbest.strategy.views import UnitView

# The key of this model among the outcomes, whose names are any text but this.
SUCCESS = "\0success"
# Between a success and a failure, a point must lie this near the success. Trials then creep up on an
# edge with about one failure in four, where halving the gap would fail every other time.
CAUTION = 0.8
# Successes far from every failure say little about where failures are.
MOST_SUCCESSES = 400


def outcomes_of(history: History) -> tuple[Array, Array]:
    """The ids of the trials that gave something that the goal reads, and of those that gave nothing."""
    measured = [history.measured(name).ids for name in history.needed]
    useful = np.unique(np.concatenate(measured)) if measured else history.ids("done")
    if len(useful) == len(history.done):
        return useful, history.ids("failed")
    return useful, np.setdiff1d(history.ids("done", "failed"), useful)


def success_model(
    history: History, succeeded: Array, failed: Array, memory: Any
) -> tuple[Outcome, Quantity, Any]:
    """A regression on 1 for success and 0 for failure, the margin to keep above 0, and its memory.

    Failures that strike at random become its noise, and so steer nothing.
    """
    view = UnitView(history.space.features)
    succeeded, failed = succeeded[-MOST_SUCCESSES:], failed[-MOST_SUCCESSES:]
    x = view(history.points[np.concatenate([succeeded, failed])])
    labels = np.repeat([1.0, 0.0], [len(succeeded), len(failed)])
    count = view.features.groups.max() + 1
    model = GP(
        kernel=Matern(
            0.5,
            lengthscales=Learnt(np.full(count, 1.0), (0.02, 100.0), LogNormal(count**0.5, 1.5)),
            scale=Learnt(0.4, (1e-3, 2.0), LogNormal(0.3, 1.5)),
            groups=tuple(view.features.groups.tolist()),
        ),
        likelihood=Gaussian(Learnt(0.1, (1e-3, 1.0), LogNormal(0.1, 2.0))),
        optimizer=BFGS(),
    )
    posterior = model.fit(x, labels, start=memory)
    usual = float(np.median(posterior.latent.means(x[: len(succeeded)])))
    margin = Quantity.straight(SUCCESS, offset=-CAUTION * usual)
    return Outcome(posterior, view), margin, flat(*posterior.hyperparameters.values()).tolist()
