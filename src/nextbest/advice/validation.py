"""How well a model predicts results that it has not seen, in figures and in words."""

import math
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import bdtr

from nextbest.advice.estimates import Estimate, estimate
from nextbest.advice.forecasts import LEVEL
from nextbest.history import Trial
from nextbest.numerics.arrays import Array
from nextbest.support.formatting import count, format_chance, format_roughly
from nextbest.surrogates.models import Models

FOLDS = 10
# No further fold is held out once so many results have been predicted: they say all that more would.
ENOUGH_PREDICTED = 1_000
# Hyperparameters that were fitted to every result flatter a small study: a dozen results of pure noise
# then look predictable half of the time. Beyond this many, a fold can start from them, which is quick.
COLD_UP_TO = 100
# If more than this share of the settings lie far outside the space, it was narrowed, and they are no slips.
RARE = 0.2
# Fewer results than this can look predictable, or not, by chance.
FEWEST_RESULTS = 8
# Below this, the model's errors are within a tenth of those of guessing the average.
GUESS_R_SQUARED = 0.2
GOOD_R_SQUARED, GOOD_BRIER_SKILL, GOOD_AGREEMENT = 0.7, 0.4, 0.7
# Chances beat a guess once they make what happened e to this power times as likely as the guess does.
# Arbitrary answers reach it about one time in ten.
EVIDENCE = 3.0
# Ranges are too narrow if they hold under this share of the results, and right ones would rarely do so.
LEAST_COVERAGE, BY_CHANCE = 0.75, 0.01
# A few values are extreme if they lie this many times further out than all the rest.
EXTREME_GAP, EXTREME_SHARE = 100, 0.4
# A run that has converged has a gap too, so the spread of this many first results counts as ordinary.
FIRST_RESULTS = 5


@dataclass(frozen=True, eq=False)
class Validation:
    """The `observed` results of `trials`, each beside what a model `predicted` without it.

    Of over 1,000 results, it has a random 1,000 or so, or a tenth if that is more.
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
    folds = folds[: 1 + np.searchsorted(np.cumsum([*map(len, folds)]), ENOUGH_PREDICTED)]
    parts, offsets = zip(*(_refitted(models, name, rows) for rows in folds), strict=True)
    order = np.argsort(held := np.concatenate(folds))
    rows = held[order]
    trials = tuple(models.history.trials[number] for number in ids[rows])
    observed = values[rows] - np.concatenate(offsets)[order]
    return Validation(trials, observed, Estimate.joined(parts)[order], censoring[rows], suspect[rows])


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


@dataclass(frozen=True)
class Verdict:
    """A `finding` and the `figures` behind it. It `is_useful` if the model is known to beat a guess.

    It `is_overconfident` if its ranges hold clearly fewer results than they should.
    """

    is_useful: bool
    finding: str
    figures: str = ""
    remedy: str = "Go by the results themselves for now, and run more experiments."
    is_overconfident: bool = False

    @property
    def text(self) -> str:
        """The finding and the figures."""
        return f"{self.finding} {self.figures}".strip()


def judge(validation: Validation) -> Verdict:
    """The verdict on one outcome's model."""
    if (size := len(validation.observed)) < FEWEST_RESULTS:
        return Verdict(False, f"Too few results ({size}) to tell whether the model is better than a guess.")
    if np.nanmin(validation.observed) == np.nanmax(validation.observed):
        return Verdict(False, "All results are the same, so the model is no better than a guess.")
    return _of_chances(validation) if validation.predicted.is_chance else _of_numbers(validation)


def judge_answers(agreement: Array) -> Verdict:
    """The verdict on a learnt utility, from the chance (k,) that it gave each choice without seeing it."""
    if (size := len(agreement)) < FEWEST_RESULTS:
        finding = f"Too few choices ({size}) to tell whether they follow a pattern."
        return Verdict(False, finding, remedy="Answer more questions.")
    figures = (
        f"From all the other answers, each choice is given a chance of {format_chance(agreement.mean())} on "
        "average, where a guess gives 50%."
    )
    if not np.log(2 * agreement).sum() > EVIDENCE:
        finding = "The answers do not yet show a pattern that chance could not explain."
        return Verdict(
            False, finding, figures, "Answer more questions. Where you cannot choose, call it a tie."
        )
    return _graded("answers", True, agreement.mean() > GOOD_AGREEMENT, figures)


def _of_numbers(validation: Validation) -> Verdict:
    usual = without_outliers(validation)
    size, inside, r_squared = np.isfinite(usual.observed).sum(), usual.inside(LEVEL).sum(), usual.r_squared
    errors = usual.errors[~np.isnan(usual.errors)]
    error = math.hypot(*errors) / math.sqrt(max(len(errors), 1))
    figures = (
        f"Results that it was not shown are missed by about {format_roughly(error)} (R² {r_squared:z.2f}), "
        f"and {inside:,} of {size:,} lie in their {LEVEL:.0%} range."
    )
    if limits := int(np.count_nonzero(usual.censoring)):
        figures += f" With {count(limits, 'limit')} among them, only a forecast on the wrong side is a miss."
    if extreme := int(np.isfinite(validation.observed).sum() - size):
        figures += f" That leaves out {count(extreme, 'result')} that may be in error."
    verdict = _graded("results", r_squared > GUESS_R_SQUARED, r_squared >= GOOD_R_SQUARED, figures)
    narrow = inside < LEAST_COVERAGE * size and bdtr(inside, size, LEVEL) < BY_CHANCE
    return replace(verdict, is_overconfident=bool(narrow))


def _of_chances(validation: Validation) -> Verdict:
    """By the log score, since even the true chances leave most of the variance of passes and fails."""
    passed, chance = validation.observed == 1, validation.predicted.mean
    gain = np.where(passed, chance / passed.mean(), (1 - chance) / (1 - passed.mean()))
    figures = (
        f"Unseen passes were given a chance of {format_chance(chance[passed].mean())} on average, and unseen "
        f"fails {format_chance(chance[~passed].mean())} (Brier skill {validation.r_squared:z.2f})."
    )
    evidence = np.log(np.maximum(gain, 1e-12)).sum()
    return _graded("results", evidence > EVIDENCE, validation.r_squared >= GOOD_BRIER_SKILL, figures)


def _graded(things: str, useful: bool, good: bool, figures: str) -> Verdict:
    if not useful:
        return Verdict(False, "The model is no better than a guess so far.", figures)
    skill = f"predicts unseen {things} well" if good else "gives only a rough guide"
    return Verdict(True, f"The model {skill}.", figures)


def without_outliers(validation: Validation) -> Validation:
    """Without extreme and suspect results, one of which could hide how well the others are predicted."""
    observed = validation.observed
    if observed.ndim > 1:  # the elements of a vector may each have a scale of their own
        return validation
    return replace(validation, observed=np.where(is_extreme(observed) | validation.suspect, np.nan, observed))


def is_extreme(values: Array) -> Array:
    """(n,) bool: of `values` in trial order, the few beyond a wide gap, such as one loss of 1e30."""
    known = values[np.isfinite(values)]
    if not len(known):
        return np.zeros(len(values), dtype=bool)
    centre, first = np.median(known), known[:FIRST_RESULTS]
    ordinary = np.median(np.abs(first - np.median(first)))
    outer = np.maximum(np.sort(np.abs(known - centre)), ordinary)[-1 - int(EXTREME_SHARE * len(known)) :]
    before_gap = outer[:-1][(outer[:-1] > 0) & (outer[1:] / EXTREME_GAP > outer[:-1])]
    return np.asarray(np.abs(values - centre) > before_gap.min(initial=np.inf))
