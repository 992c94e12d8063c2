"""How far to trust the model, in words."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import bdtr

from nextbest.advice.forecasts import LEVEL
from nextbest.advice.validation import Validation
from nextbest.numerics.arrays import Array
from nextbest.support.formatting import count, format_chance, format_roughly

# Fewer results than this can look predictable, or not, by chance.
FEWEST_RESULTS = 8
# Below this, the model's errors are within a tenth of those of guessing the average.
GUESS_R_SQUARED = 0.2
GOOD_R_SQUARED, GOOD_BRIER_SKILL, GOOD_AGREEMENT = 0.7, 0.4, 0.7
# Chances beat a guess once they make what happened e to this power times as likely as the guess does.
# Arbitrary answers reach it about one time in twelve.
EVIDENCE = 3.0
# Ranges are too narrow if they hold under this share of the results, and right ones would rarely do so.
LEAST_COVERAGE, BY_CHANCE = 0.75, 0.01
# A few values are wild if they lie this many times further out than all the rest.
WILD_GAP, WILD_SHARE = 100, 0.4
# A run that has converged has a gap too, so the spread of this many first results counts as ordinary.
FIRST_RESULTS = 5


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
    tame = without_wild(validation)
    size, inside, r_squared = np.isfinite(tame.observed).sum(), tame.inside(LEVEL).sum(), tame.r_squared
    errors = tame.errors[~np.isnan(tame.errors)]
    error = math.hypot(*errors) / math.sqrt(max(len(errors), 1))
    figures = (
        f"Results that it was not shown are missed by about {format_roughly(error)} (R² {r_squared:z.2f}), "
        f"and {inside:,} of {size:,} lie in their {LEVEL:.0%} range."
    )
    if limits := int(np.count_nonzero(tame.censoring)):
        figures += f" With {count(limits, 'limit')} among them, only a forecast on the wrong side is a miss."
    if wild := int(np.isfinite(validation.observed).sum() - size):
        figures += f" That leaves out {count(wild, 'result')} far beyond all others."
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


def without_wild(validation: Validation) -> Validation:
    """With wild and suspect results as missing: one of them must not hide how well others are predicted."""
    observed = validation.observed
    if observed.ndim > 1:  # the elements of a vector may each have a scale of their own
        return validation
    return replace(validation, observed=np.where(is_wild(observed) | validation.suspect, np.nan, observed))


def is_wild(values: Array) -> Array:
    """(n,) bool: of `values` in trial order, the few beyond a wide gap, such as one loss of 1e30."""
    known = values[np.isfinite(values)]
    if not len(known):
        return np.zeros(len(values), dtype=bool)
    centre, first = np.median(known), known[:FIRST_RESULTS]
    ordinary = np.median(np.abs(first - np.median(first)))
    outer = np.maximum(np.sort(np.abs(known - centre)), ordinary)[-1 - int(WILD_SHARE * len(known)) :]
    before_gap = outer[:-1][(outer[:-1] > 0) & (outer[1:] / WILD_GAP > outer[:-1])]
    return np.asarray(np.abs(values - centre) > before_gap.min(initial=np.inf))
