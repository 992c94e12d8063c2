"""The chance that a run meets every limit and does not fail."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from nextbest.advice.estimates import Sampler, estimate_outcome
from nextbest.gp.noise import REPLICATE
from nextbest.numerics.arrays import Array
from nextbest.numerics.linalg import squared_distances
from nextbest.space.scenarios import Scenarios
from nextbest.surrogates.base import Derived
from nextbest.surrogates.models import Models

# A run within this share of each range says as much about a setting as one of its own.
NEAR = 0.02
# A stated chance is integrated over this many points of the tolerances, which resolves a share of 1%.
FINE_QUADRATURE = 256


def chance_in_use(models: Models, point: Array, cases: Sequence[str]) -> float:
    """At `point` (P,), over the study's tolerances and the `cases` with these names."""
    history = models.history
    with models.threads():
        scenarios = Scenarios.of(history.space, cases, history.goal.tolerances, FINE_QUADRATURE)
        return float(chances_feasible(models, point[None], scenarios)[0])


def chances_feasible(models: Models, points: Array, scenarios: Scenarios | None) -> Array:
    """(m,) for a new run at each of `points`, in one of the `scenarios` at random."""
    within, succeeds = modelled_chances(models, points, scenarios)
    if models.limits:
        # Whatever the model makes of a run that broke a limit, the next may do the same.
        near, broken = track_record(models, scenarios(points) if scenarios else points)
        within = np.minimum(within, (1 - broken.sum(axis=1) / (near.sum(axis=1) + 1)).reshape(within.shape))
    return np.asarray((within * succeeds).mean(axis=1))


def modelled_chances(models: Models, points: Array, scenarios: Scenarios | None) -> tuple[Array, Array]:
    """(m, K) each, for a run in each scenario: that it meets every constraint, and that it does not fail."""
    runs = scenarios(points) if scenarios else points
    within = succeeds = np.ones(len(runs))
    if models.limits:
        within = Sampler(models, models.limits).summarised(
            lambda *margins: (reduce(np.minimum, margins) >= 0).mean(axis=0), runs, noise=True
        )
    if models.has_failures:
        succeeds = estimate_outcome(models.outcome(Derived.SUCCESS), runs).mean
    return within.reshape(len(points), -1), succeeds.reshape(len(points), -1)


def track_record(models: Models, points: Array) -> tuple[Array, Array]:
    """(m, trials) each: the complete runs near each of `points`, and those that broke a limit there.

    A neighbour may lie beyond a limit for good reason, so it counts only if the model has discounted it.
    """
    history, features = models.history, models.history.space.features
    is_run, is_discounted = np.zeros((2, len(history.trials)), dtype=bool)
    measured = (history.measured(name).ids for name in history.needed)
    is_run[reduce(np.intersect1d, measured, history.runs("done"))] = True
    is_discounted[discounted(models)] = True
    distances = squared_distances(features(points), features(history.points))
    near, is_same = is_run & (distances < NEAR**2), distances < REPLICATE**2
    return near, near & (is_same | is_discounted) & [not each.feasible for each in history.trials]


def discounted(models: Models) -> list[int]:
    """The ids of the trials with a reading that the models set aside as an outlier."""
    return [number for name in models.needed for number in models.outcome(name).outliers]
