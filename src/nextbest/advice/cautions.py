"""What to bear in mind about a recommendation, in the sentences that every front end shows."""

from collections.abc import Iterator, Sequence

import numpy as np

from nextbest.advice.validation import validation
from nextbest.advice.verdict import judge
from nextbest.history import Trial
from nextbest.numerics.arrays import Array
from nextbest.spelling import spell_cell
from nextbest.surrogates.models import Models

# A chance of meeting the limits below this is worth a warning.
SAFE = 0.9


def cautions(
    models: Models, point: Array, trials: Sequence[Trial], chance_feasible: float
) -> tuple[str, ...]:
    """For the recommended `point`, at which `trials` were run."""
    return (*_of_setting(models, point, trials, chance_feasible), *_of_models(models))


def _of_setting(models: Models, point: Array, trials: Sequence[Trial], chance: float) -> Iterator[str]:
    history = models.history
    if not trials and (beyond := history.beyond_tried(point)):
        yield f"It lies outside all that was tried in {', '.join(beyond)}, so confirm it with a run."
    if chance < SAFE:
        aim = "meets every limit and does not fail" if history.goal.constraints else "does not fail"
        yield f"The chance that a new run there {aim} is only {chance:.0%}."


def _of_models(models: Models) -> Iterator[str]:
    history = models.history
    for name in history.needed:
        if not len(history.measured(name).ids):
            continue
        outcome = models.outcome(name)
        for number in np.sort(outcome.outliers):
            reading = spell_cell(history.trials[number].outcomes[name])
            yield (
                f"The {name} of trial {number}, {reading}, is discounted, because the results around it "
                "contradict it. Check it or repeat it."
            )
        if not (verdict := judge(validation(models, name))).is_useful:
            yield f"{name}: {verdict.text}"
