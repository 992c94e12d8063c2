"""How well a model predicts results that it has not seen."""

import math
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from nextbest.advice.estimates import Estimate
from nextbest.advice.predicting import estimate
from nextbest.history import Trial
from nextbest.numerics.arrays import Array
from nextbest.surrogates.models import Models

FOLDS = 10
# Hyperparameters that were fitted to every result flatter a small study: a dozen results of pure noise
# then look predictable half of the time. Beyond this many, a fold can start from them, which is quick.
COLD_UP_TO = 100
# If more than this share of the settings lie far outside the space, it was narrowed, and they are no slips.
RARE = 0.2


@dataclass(frozen=True, eq=False)
class Validation:
    """The `observed` results of `trials`, each beside what a model `predicted` without it.

    A prediction is NaN if no other trial has that outcome. `censoring` is 1 where the truth is above what
    was observed, -1 where it is below, and otherwise 0. The offsets of blocks are taken out of `observed`.
    `suspect` marks likely slips: a reading that the model discounts, or a rare setting far outside the space.
    """

    trials: tuple[Trial, ...]
    observed: Array
    predicted: Estimate
    censoring: Array
    suspect: Array | bool = False

    @property
    def errors(self) -> Array:
        """The error of each prediction. A reading that is a limit is missed only on its wrong side."""
        return self._misses(self.predicted.mean)

    @property
    def r_squared(self) -> float:
        """The share of the results' variance that is predicted: 1 is perfect, 0 no better than a guess.

        Of a pass/fail outcome, this is the Brier skill score.
        """
        scored = ~np.isnan(self.errors)
        total = math.hypot(*self._misses(np.nanmean(self.observed, axis=0))[scored])
        return 1 - (math.hypot(*self.errors[scored]) / total) ** 2 if total else 0.0

    def inside(self, level: float) -> Array:
        """Whether each reading is in its predicted range; or, if it is only a limit, may be."""
        low, high = self.predicted.interval(level)
        return np.asarray((self._misses(low) >= 0) & (self._misses(high) <= 0))

    def _misses(self, guess: Array) -> Array:
        errors = self.observed - guess
        return np.where((self.censoring * errors.T).T < 0, 0.0, errors)


# Each costs ten fits, and verdicts, cautions and plots all want the same ones.
_KNOWN: WeakKeyDictionary[Models, dict[str, Validation]] = WeakKeyDictionary()


def validation(models: Models, name: str) -> Validation:
    """Cross-validate the model of the measured outcome `name`, with whole settings held out together."""
    known = _KNOWN.setdefault(models, {})
    if name not in known:
        known[name] = _cross_validated(models, name)
    return known[name]


def _cross_validated(models: Models, name: str) -> Validation:
    ids, values, _, censoring = models.history.measured(name)
    points, outliers = models.history.points[ids], models.outcome(name).outliers
    far = ((np.abs(points - 0.5) > 1.5) & ~models.history.space.coding.axes.categorical).any(axis=1)
    suspect = np.isin(ids, outliers) | (far & (far.mean() <= RARE))
    fold_of = _setting_numbers(points) % FOLDS
    folds = [np.flatnonzero(fold_of == fold) for fold in np.unique(fold_of)]
    parts, offsets = zip(*(_refitted(models, name, rows) for rows in folds), strict=True)
    order, trials = np.argsort(np.concatenate(folds)), tuple(models.history.trials[number] for number in ids)
    return Validation(
        trials, values - np.concatenate(offsets)[order], Estimate.joined(parts)[order], censoring, suspect
    )


def _setting_numbers(points: Array) -> Array:
    """(n,) a number for each setting, whatever the order of the points.

    Replicates share one. So do the measurements of one recipe along a series, such as at several ages, if
    the recipes are otherwise scattered: one of them would give the others away.
    """

    def numbered(columns: Array) -> Array:
        return np.unique(columns, axis=0, return_inverse=True)[1].ravel()

    numbers = numbered(points)
    levels = np.array([len(np.unique(column)) for column in points.T], dtype=float)
    for column in np.flatnonzero(levels <= len(points) / 2) if points.shape[1] > 2 else ():
        recipes = numbered(np.delete(points, column, axis=1))
        count, grid = recipes.max() + 1, np.log(np.delete(levels, column)).sum()
        if FOLDS <= count <= 0.8 * (numbers.max() + 1) and np.log(FOLDS * count) < grid:
            numbers = recipes
    # Settings are numbered in sorted order, which must not line the folds up with a factor's levels.
    return np.random.default_rng(0).permutation(numbers.max() + 1)[numbers]


def _refitted(models: Models, name: str, rows: Array) -> tuple[Estimate, Array]:
    """The estimate at these `rows` of the measurements, and their blocks' offsets, from the other trials."""
    history = models.history
    ids, values = history.measured(name)[:2]
    if np.isnan(np.delete(values, rows, axis=0)).all(axis=0).any():
        unknown = np.full_like(values[rows], np.nan)
        return Estimate(unknown, unknown, lambda level, noise: (unknown, unknown)), np.zeros_like(unknown)
    trials = list(history.trials)
    for number in ids[rows]:
        trials[number] = replace(trials[number], outcomes=dict.fromkeys(trials[number].outcomes, math.nan))
    choice = replace(models.choice, automatic=replace(models.choice.automatic, members=4))
    warm = models.warm if len(ids) > COLD_UP_TO else None
    blind = type(models)(replace(history, trials=tuple(trials)), choice, models.context, warm)
    return estimate(blind, name, history.points[ids[rows]]), blind.offsets(name, ids[rows])
