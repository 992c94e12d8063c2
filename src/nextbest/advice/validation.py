"""How well a model predicts results that it has not seen."""

import math
from dataclasses import dataclass, replace

import numpy as np

from nextbest.advice.estimates import Estimate
from nextbest.advice.predicting import estimate, unwarped
from nextbest.history import Trial
from nextbest.numerics.arrays import Array, to_numpy
from nextbest.strategy.models import Models

FOLDS = 10
# Hyperparameters that were fitted to every result flatter a small study: a dozen results of pure noise
# then look predictable half of the time. Beyond this many, leaving one out at a time is fair, and quick.
REFIT_UP_TO = 100


@dataclass(frozen=True, eq=False)
class Validation:
    """The `observed` results of `trials`, each beside what a model `predicted` without it.

    A prediction is NaN if no other trial has that outcome.
    """

    trials: tuple[Trial, ...]
    observed: Array
    predicted: Estimate

    @property
    def r_squared(self) -> float:
        """The share of the results' variance that is predicted: 1 is perfect, 0 no better than a guess."""
        errors = self.observed - self.predicted.mean
        scored = ~np.isnan(errors)
        total = math.hypot(*(self.observed - np.nanmean(self.observed, axis=0))[scored])
        return 1 - (math.hypot(*errors[scored]) / total) ** 2 if total else 0.0


def validation(models: Models, name: str) -> Validation:
    """Cross-validate the model of the measured outcome `name`."""
    ids, values, *_ = models.history.measured(name)
    predicted = _each_left_out(models, name) if len(ids) > REFIT_UP_TO else None
    if predicted is None:
        folds = [np.arange(first, len(ids), FOLDS) for first in range(min(FOLDS, len(ids)))]
        predicted = Estimate.joined([_refitted(models, name, rows) for rows in folds])
        predicted = predicted[np.argsort(np.concatenate(folds))]
    return Validation(tuple(models.history.trials[number] for number in ids), values, predicted)


def _each_left_out(models: Models, name: str) -> Estimate | None:
    """The model's own leave-one-out predictions, if it has them for every result."""
    outcome, ids = models.outcome(name), models.history.measured(name).ids
    if not hasattr(outcome.posterior, "leave_one_out") or outcome.posterior.x.shape[0] != len(ids):
        return None
    left_out = outcome.posterior.leave_one_out()
    variance = np.maximum(to_numpy(left_out.variance) - outcome.posterior.noise_variance, 0)
    return unwarped(outcome, to_numpy(left_out.mean), variance)


def _refitted(models: Models, name: str, rows: Array) -> Estimate:
    """The estimate at these `rows` of the outcome's measurements, by a fresh model of the other trials."""
    history = models.history
    ids, values, *_ = history.measured(name)
    if np.isnan(np.delete(values, rows, axis=0)).all(axis=0).any():
        unknown = np.full_like(values[rows], np.nan)
        return Estimate(unknown, unknown, lambda level, noise: (unknown, unknown))
    trials = list(history.trials)
    for number in ids[rows]:
        trials[number] = replace(trials[number], outcomes=dict.fromkeys(trials[number].outcomes, math.nan))
    blind = Models(replace(history, trials=tuple(trials), memory={}), models.settings, models.context)
    return estimate(blind, name, history.points[ids[rows]])
