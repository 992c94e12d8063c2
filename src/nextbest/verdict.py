"""How far to trust the model, in words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from nextbest.study import Study
    from nextbest.study.validation import Validation

# Fewer results than this can look predictable, or not, by chance.
FEWEST_RESULTS = 8
# Below this, the model's errors are within a tenth of those of guessing the average.
GUESS_R_SQUARED = 0.2
GOOD_R_SQUARED = 0.7
LEVEL = 0.9


@dataclass(frozen=True)
class Verdict:
    """`text` is one or two sentences; `is_useful` is False where the model is not known to beat a guess."""

    is_useful: bool
    text: str


def verdicts(study: "Study", names: Sequence[str] | None = None) -> dict[str, Verdict]:
    """For each measured outcome, or those in `names`: how well the model predicts unseen results."""
    validations = study.cross_validate()
    return {name: _judge(validations[name]) for name in (validations if names is None else names)}


def _judge(validation: "Validation") -> Verdict:
    observed, r_squared = validation.observed, validation.r_squared
    count = len(observed)
    if count < FEWEST_RESULTS:
        return Verdict(False, f"Too few results ({count}) to tell whether the model is better than a guess.")
    if np.nanmin(observed) == np.nanmax(observed):
        return Verdict(False, "All results are the same, so the model is no better than a guess.")
    error = np.sqrt(np.nanmean((observed - validation.predicted.mean) ** 2))
    low, high = validation.predicted.interval(LEVEL)
    inside = np.sum((low <= observed) & (observed <= high))
    figures = (
        f"Results that it was not shown are missed by about {error:.3g} (R² {r_squared:.2f}), "
        f"and {inside} of {np.isfinite(observed).sum()} lie in their {LEVEL:.0%} range."
    )
    if not r_squared > GUESS_R_SQUARED:
        return Verdict(False, f"The model is no better than a guess so far. {figures}")
    skill = "predicts unseen results well" if r_squared >= GOOD_R_SQUARED else "gives only a rough guide"
    return Verdict(True, f"The model {skill}. {figures}")
