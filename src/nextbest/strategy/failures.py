"""Learning where experiments fail, as one more constraint."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from nextbest.acquisition.belief import Quantity
from nextbest.acquisition.outcome import Outcome
from nextbest.gp import BFGS, GP, ConstantMean, Fixed, Gaussian, Learnt, LogNormal, Matern
from nextbest.gp.latent import Latent
from nextbest.gp.optimizers import Loss
from nextbest.gp.parts import flat
from nextbest.history import History
from nextbest.numerics.arrays import Array
from nextbest.strategy.selection import RELEARN_GROWTH
from nextbest.strategy.views import UnitView

# The key of this model among the outcomes, whose names are any text but this.
SUCCESS = "\0success"
# A point must be expected to succeed this often, relative to the places where trials usually do. Trials
# then creep up on an edge with about one failure in five, where halving the gap would fail every other time.
CAUTION = 0.85
# The share of the regression's own doubt that is kept, to leave the search a slope.
DOUBT = 0.05
# The latest this many successes, and as many failures, are learnt from.
MOST_TRIALS = 200


def outcomes_of(history: History) -> tuple[Array, Array]:
    """The ids of the trials that gave something that the goal reads, and of those that gave nothing."""
    measured = [history.measured(name).ids for name in history.needed]
    useful = np.unique(np.concatenate(measured)) if measured else history.ids("done")
    if len(useful) == len(history.done):
        return useful, history.ids("failed")
    return useful, np.setdiff1d(history.ids("done", "failed"), useful)


def success_model(
    history: History, succeeded: Array, failed: Array, memory: Any
) -> tuple[Outcome, Quantity, dict[str, Any]]:
    """A regression on 1 for success and 0 for failure, the margin to keep above 0, and the next memory.

    Failures that strike at random become its noise, and so steer nothing. Where nothing was tried, it
    expects success.
    """
    view, count = UnitView(history.space.features), len(succeeded) + len(failed)
    memory = dict(memory) if isinstance(memory, Mapping) else {}
    stale = memory.get("failed") != len(failed) or count >= RELEARN_GROWTH * memory["learnt"]
    if stale:
        memory.update(failed=len(failed), learnt=count)
    succeeded, failed = succeeded[-MOST_TRIALS:], failed[-MOST_TRIALS:]
    x = view(history.points[np.concatenate([succeeded, failed])])
    labels = np.repeat([1.0, 0.0], [len(succeeded), len(failed)])
    groups = view.features.groups
    typical = np.full(groups.max() + 1, (groups.max() + 1) ** 0.5)
    kernel = Matern(
        0.5,
        lengthscales=Learnt(typical, (0.05, 100.0), LogNormal(typical, 1.5)),
        scale=Learnt(0.3, (1e-2, 2.0), LogNormal(0.2, 1.5)),
        groups=tuple(groups.tolist()),
    )
    noise = Gaussian(Learnt(0.25, (0.05, 1.0), LogNormal(0.25, 0.7)))
    model = GP(
        ConstantMean(Fixed(1.0)), kernel, noise, optimizer=BFGS(tolerance=0.1) if stale else _unchanged
    )
    posterior = model.fit(x, labels, start=memory.get("values"))
    memory["values"] = flat(*posterior.hyperparameters.values()).tolist()
    usual = min(float(posterior.latent.means(x[: len(succeeded)]).max()), 1.0)
    firm = replace(posterior, latent=_firmer(posterior.latent))
    return Outcome(firm, view), Quantity.straight(SUCCESS, offset=-CAUTION * usual), memory


def _unchanged(loss: Loss, start: Array, low: Array, high: Array) -> Array:
    return start


def _firmer(latent: Latent) -> Latent:
    """The same mean with less doubt. No gain is measured where trials fail, so any doubt lures them back."""
    kernel = latent.kernel.with_hyperparameter("scale", DOUBT * latent.kernel.hyperparameters()["scale"])
    return replace(latent, kernel=kernel, weights=latent.weights / DOUBT**2, root=latent.root / DOUBT)
