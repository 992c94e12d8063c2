"""What the front ends tell a user: forecasts, the leading trials, what to use and what to compare."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from nextbest import Study, Trial
from nextbest.advice.verdict import LEVEL, verdicts
from nextbest.errors import NotReady
from nextbest.front.messages import record
from nextbest.history.leaders import leaders as measured_leaders

RANGE_LEGEND = (
    f"In brackets: the range in which a result falls {LEVEL:.0%} of the time, if the model is right."
)


class Forecast(NamedTuple):
    """The expected result, and the range of a new measurement."""

    mean: float
    low: float
    high: float


def measured_outcomes(study: Study) -> list[str]:
    """The outcomes that the goal is known to read."""
    goal = study.goal
    return [name for name in goal.stated_names if name not in (*study.space.names, *goal.computed)]


def has_functions(study: Study) -> bool:
    """Whether the goal has a function of the user's, which may read any outcome."""
    return any(formula.names is None for formula in study.goal.all_formulas)


def forecasts(study: Study, settings: Sequence[Mapping[str, Any]]) -> dict[str, list[Forecast]]:
    """A forecast for each setting, by every objective and outcome of the goal that has results so far."""
    try:
        estimates = study.predict(list(settings))
    except NotReady:
        return {}
    needed = measured_outcomes(study)
    measured = {name for trial in study.trials for name in trial.outcomes if name in estimates}
    # A computed objective cannot be estimated until all that it reads has been measured.
    computed = [each.name for each in study.goal.objectives] if measured.issuperset(needed) else []
    chosen = {name: estimates[name] for name in (*computed, *needed) if name in measured}
    return {
        name: [Forecast(*row) for row in np.column_stack([estimate.mean, *estimate.interval(LEVEL)]).tolist()]
        for name, estimate in chosen.items()
        if np.ndim(estimate.mean) == 1
    }


def best_record(study: Study, fixed: Mapping[str, Any] | None) -> dict[str, Any]:
    """What to use and why, what to expect of it, the best trials, and how far to trust the model."""
    advice = study.recommend(fixed)
    known = [name for name in measured_outcomes(study) if name in advice.mean]
    judged = verdicts(study.cross_validate(), None if has_functions(study) else known)
    return {
        "params": advice.params,
        "reason": advice.reason,
        "tried": any(trial.state == "done" and trial.params == advice.params for trial in study.trials),
        "predicted": {name: each[0]._asdict() for name, each in forecasts(study, [advice.params]).items()},
        "best": [record(trial) for trial in leaders(study, fixed)],
        "model": {name: vars(verdict) for name, verdict in judged.items()},
    }


def open_question(study: Study, fixed: Mapping[str, Any] | None, shared: Sequence[str]) -> list[Trial]:
    """The two options that await an answer in this context; failing that, two new ones."""
    waiting = study.question or []
    if not study.goal.subjective:
        return waiting or study.ask_comparison()
    if len(waiting) == 2 and all(trial.is_within(fixed) for trial in waiting):
        return waiting
    return study.ask(2, fixed=fixed, shared=shared)


def leaders(study: Study, fixed: Mapping[str, Any] | None) -> list[Trial]:
    """The best trial or the trade-off front, of those in the context; or the favourite option."""
    if study.goal.preference:
        return ranked_within(study, fixed)[:1]
    front = measured_leaders(study.goal, (trial for trial in study.trials if trial.is_within(fixed)))
    return front if len(study.goal.objectives) > 1 else front[:1]


def ranked_within(study: Study, fixed: Mapping[str, Any] | None) -> list[Trial]:
    """The compared options of this context, the best liked first."""
    return [ranked.trial for ranked in study.ranking() if ranked.trial.is_within(fixed)]


def chances(study: Study, ranked: Sequence[Trial]) -> list[tuple[Trial, str]]:
    """Each option with its chance of being better than the first, as a percentage."""
    return [
        (trial, f"{study.probability(trial, over=ranked[0]):.0%}" if place else "")
        for place, trial in enumerate(ranked)
    ]
