"""Which outcome a plot shows, and its measured values."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from nextbest import InvalidInput, NotReady, Space, Study, Trial
from nextbest.advice.forecasts import stated_outcomes
from nextbest.history.goals import Goal, Objective
from nextbest.history.kinds import SIDES, limits_of
from nextbest.history.trials import credited, outcome_names
from nextbest.numerics.arrays import Array
from nextbest.support.errors import did_you_mean

Setting: TypeAlias = Mapping[str, Any]

UTILITY = "utility"


def done(study: Study, fixed: Setting | None = None) -> list[Trial]:
    """The trials that have a result, in the context `fixed`."""
    return [trial for trial in study.trials if trial.state == "done" and trial.is_within(fixed)]


def shapes(study: Study) -> dict[str, tuple[int, ...]]:
    """The shape of each outcome that has a value: first the utility, the objectives and what they read."""
    trials, found = done(study), {}
    for name in dict.fromkeys([*outcome_names(trials, study.goal), *study.goal.computed]):
        told = (trial.outcomes.get(name, np.nan) for trial in trials)
        if (value := next((each for each in told if np.isfinite(each).any()), None)) is not None:
            found[name] = np.shape(value)
    wanted = [
        *(objective.name for objective in study.goal.objectives),
        *stated_outcomes(study.goal, study.space.names),
    ]
    leading = {name: found[name] for name in wanted if name in found}
    return ({UTILITY: ()} if study.comparisons else {}) | leading | found


def scalar(study: Study, name: str | None) -> str:
    """`name`, if that outcome is one number; by default the first that is."""
    return chosen(name, [each for each, shape in shapes(study).items() if not shape], "numeric outcome")


def chosen(name: str | None, known: Sequence[str], kind: str) -> str:
    """`name`, which must be among the `known` ones of its `kind`; by default the first."""
    if not known:
        raise NotReady(f"The study has no {kind} to plot yet. Tell a result, or answer a question, first.")
    if name is not None and name not in known:
        raise InvalidInput(f"There is no {kind} {name!r} to plot. {did_you_mean(name, known)}")
    return known[0] if name is None else name


def values(trials: Sequence[Trial], name: str) -> Array:
    """(n,) the outcome `name` of each trial, NaN where it is missing."""
    return np.array([trial.outcomes.get(name, np.nan) for trial in trials], dtype=float)


def censoring(trials: Sequence[Trial], name: str) -> Array:
    """(n,) 1 where the truth is above the value, -1 where it is below, and otherwise 0."""
    return np.array([SIDES[each.censored[name]].sign if name in each.censored else 0 for each in trials])


def limits(study: Study, name: str) -> tuple[float, float]:
    """The least and the greatest value that the outcome can have."""
    return limits_of(study.goal.kinds, name)


def colormap(study: Study, name: str) -> str:
    """For the outcome's predictions. Better is brighter, whichever the direction."""
    is_minimised = any(each.name == name and each.sign < 0 for each in study.goal.objectives)
    return "viridis_r" if is_minimised else "viridis"


def constrained_space(study: Study) -> Space:
    """With every constraint on parameters, but not limited to the study's candidates."""
    known = study.goal.known_constraints(study.space.names)
    return Space(study.space.parameters, [*study.space.constraints, *known])


def varies(study: Study, name: str) -> bool:
    """Whether the results have more than one value of an outcome."""
    known = np.concatenate([np.ravel(trial.outcomes.get(name, np.nan)) for trial in done(study)])
    return bool(np.nanmin(known) < np.nanmax(known))


def best_so_far(goal: Goal, objective: Objective, trials: Sequence[Trial]) -> Array:
    """(n,) the best value of the trials that count, up to each one. It is NaN until there is one."""
    credits = np.array([credited(goal, objective, each) if each.counts else np.nan for each in trials])
    gains = np.where(np.isfinite(credits), objective.sign * credits, np.nan)
    return objective.sign * np.fmax.accumulate(gains)
