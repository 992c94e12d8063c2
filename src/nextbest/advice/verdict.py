"""How far to trust the model, in words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nextbest.advice.validation import Validation
from nextbest.numerics.arrays import Array
from nextbest.spelling import count

# Fewer results than this can look predictable, or not, by chance.
FEWEST_RESULTS = 8
# Below this, the model's errors are within a tenth of those of guessing the average.
GUESS_R_SQUARED = 0.2
GOOD_R_SQUARED = 0.7
LEVEL = 0.9
# A few values are wild if they lie this many times further out than all the rest.
WILD_GAP, WILD_SHARE = 100, 0.4
# A run that has converged has a gap too, so the spread of this many first results counts as ordinary.
FIRST_RESULTS = 5


@dataclass(frozen=True)
class Verdict:
    """`text` is a few sentences; `is_useful` is False where the model is not known to beat a guess."""

    is_useful: bool
    text: str


def verdicts(validations: Mapping[str, Validation], names: Sequence[str] | None = None) -> dict[str, Verdict]:
    """For each measured outcome, or those in `names`: how well the model predicts unseen results."""
    return {name: judge(validations[name]) for name in (validations if names is None else names)}


def judge(validation: Validation) -> Verdict:
    """The verdict on one outcome's model."""
    if (size := len(validation.observed)) < FEWEST_RESULTS:
        return Verdict(False, f"Too few results ({size}) to tell whether the model is better than a guess.")
    measured = np.isfinite(validation.observed).sum()
    validation = without_wild(validation)
    observed, r_squared = validation.observed, validation.r_squared
    if np.nanmin(observed) == np.nanmax(observed):
        return Verdict(False, "All results are the same, so the model is no better than a guess.")
    error = np.sqrt(np.nanmean((observed - validation.predicted.mean) ** 2))
    low, high = validation.predicted.interval(LEVEL)
    inside = np.sum((low <= observed) & (observed <= high))
    figures = (
        f"Results that it was not shown are missed by about {error:.3g} (R² {r_squared:.2f}), "
        f"and {inside} of {np.isfinite(observed).sum()} lie in their {LEVEL:.0%} range."
    )
    if wild := int(measured - np.isfinite(observed).sum()):
        figures += f" That leaves out {count(wild, 'result')} far beyond all others."
    if not r_squared > GUESS_R_SQUARED:
        return Verdict(False, f"The model is no better than a guess so far. {figures}")
    skill = "predicts unseen results well" if r_squared >= GOOD_R_SQUARED else "gives only a rough guide"
    return Verdict(True, f"The model {skill}. {figures}")


def without_wild(validation: Validation) -> Validation:
    """With wild results as missing: one diverged run must not hide how well all others are predicted."""
    observed = validation.observed
    if observed.ndim > 1:  # the elements of a vector may each have a scale of their own
        return validation
    return replace(validation, observed=np.where(is_wild(observed), np.nan, observed))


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
