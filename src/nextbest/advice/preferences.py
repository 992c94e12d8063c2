"""What a learnt utility says about the options that were tried."""

from typing import NamedTuple

import numpy as np

from nextbest.history import Goal, Trial
from nextbest.support.errors import InvalidInput
from nextbest.surrogates.preferences import DISAGREES_BELOW, PreferenceModels, complete


class Ranked(NamedTuple):
    """A trial with the `mean` and `std` of its utility, relative to the average of those ranked."""

    trial: Trial
    mean: float
    std: float


class Disagreement(NamedTuple):
    """An answer, and its `probability` given all the others."""

    winner: Trial
    loser: Trial
    probability: float


def comparable(trial: Trial, goal: Goal) -> bool:
    """Whether there is something to compare: the setting itself, or else every one of the outcomes."""
    outcomes = goal.preference and goal.preference.outcomes
    return not outcomes or (trial.state == "done" and complete(trial.outcomes, outcomes))


def require_comparable(trial: Trial, goal: Goal) -> None:
    """Refuse a trial that is not `comparable`."""
    if not comparable(trial, goal):
        raise InvalidInput(
            f"{dict(trial.params)} has no complete result to compare. Tell its outcomes first."
        )


def ranking(models: PreferenceModels) -> list[Ranked]:
    """The done trials that have a utility, best first."""
    trials = [trial for trial in models.history.done if comparable(trial, models.history.goal)]
    joint = models.utility.predict(models.utility_inputs(trials), covariance=True)
    # Comparisons say nothing of the utility's level, so its uncertainty is left out.
    variances = joint.variance - 2 * joint.covariance.mean(axis=1) + joint.covariance.mean()
    means, stds = joint.mean - joint.mean.mean(), np.sqrt(np.maximum(variances, 0))
    return sorted(map(Ranked, trials, means.tolist(), stds.tolist()), key=lambda each: -each.mean)


def probability(models: PreferenceModels, first: Trial, second: Trial) -> float:
    """The probability that `first` has the higher utility."""
    for trial in (first, second):
        require_comparable(trial, models.history.goal)
    inputs = models.utility_inputs([first, second])
    return float(models.utility.probability(inputs[:1], inputs[1:])[0])


def disagreements(models: PreferenceModels) -> list[Disagreement]:
    """The pairs whose answer is unlikely given all the others, the least likely first."""
    trials, goal = models.history.trials, models.history.goal
    pairs = [
        (trials[answer.winner], trials[loser])
        for answer in models.history.comparisons
        for loser in answer.losers
        if not answer.tie and comparable(trials[answer.winner], goal) and comparable(trials[loser], goal)
    ]
    chances = models.utility.agreement().tolist() if pairs else []
    judged = (Disagreement(*pair, chance) for pair, chance in zip(pairs, chances, strict=True))
    unlikely = (each for each in judged if each.probability < DISAGREES_BELOW)
    return sorted(unlikely, key=lambda each: each.probability)
