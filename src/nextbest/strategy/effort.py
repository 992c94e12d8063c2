"""Choosing how much effort a trial gets: how many steps, or which fidelity."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nextbest.acquisition.outcome import Outcome
from nextbest.gp import Posterior
from nextbest.history import History, Trial
from nextbest.history.costs import charges, fidelity_share, is_known, whole_cost
from nextbest.numerics.arrays import Array, to_numpy
from nextbest.numerics.linalg import squared_distances
from nextbest.space import Space
from nextbest.strategy.design import designing
from nextbest.strategy.request import Request, Suggestion
from nextbest.strategy.steps import Step, require_steps
from nextbest.strategy.stopping import CurveForecast, is_within_limits
from nextbest.support.errors import NoFeasiblePoint, SpaceExhausted
from nextbest.surrogates.datasets import FIRST_SHARE, STEP, rungs_of, shortfall
from nextbest.surrogates.transforms import WithSources

# The opening has this many cheap trials. If it cannot afford them, they are not cheap enough for one.
OPENING = 6
# It has this many more for each parameter, as far as it can afford.
OPENING_PER_PARAMETER = 2
# It may cost as much as this many whole trials.
OPENING_COST = 1.5
# Cheap trials get these shares of the effort.
CHEAP_SHARES = (FIRST_SHARE, 0.25)
# A cheap trial cannot itself be the answer, and an old one explores nothing. So either must tell this many
# times as much for its cost.
ADVANTAGE = 3.0
# A new setting with this chance of a new best is run in full, since a cheap trial would only be a delay.
LIKELY_BEST = 0.3
# Running a stopped trial again explores nothing new, so that takes a higher chance.
WORTH_FINISHING = 0.5


class Level(NamedTuple):
    """An amount of effort: values for the `fidelities` that are lowered, or a number of `steps`."""

    fidelities: dict[str, Any]
    steps: int | None = None


@dataclass(frozen=True)
class ChooseEffort(Step[Any]):
    """Takes the point that `step` proposes, and chooses its fidelity or its number of steps.

    It picks the effort that tells the most about the full result for the cost. One full trial comes first,
    and then several cheap ones. After that, cheap trials get at most half of the spending. A stopped trial
    that shows promise is run again in full as a new trial. There may be no time for that unless the run ends
    by its cost, so only then are short runs planned.

    In a resumable study, stopped trials compete with the new point, and cost only the steps that they lack.
    """

    step: Step[Any]

    def __post_init__(self) -> None:
        require_steps(self.step)

    def propose(self, request: Request, state: Any) -> tuple[Suggestion | None, Any]:
        levels, resumable = _levels(request), request.history.goal.resumable
        may_open = bool(levels) and (request.ends_by_cost or bool(request.fidelities))
        may_plan = may_open or (bool(levels) and resumable)
        if may_open and _is_opening(request, levels[0]):
            try:
                region = request.history.allowed.region({**request.region.fixed, **levels[0].fidelities})
                suggestion, state = self.step.resume(replace(request, region=region), state)
                return suggestion and replace(suggestion, steps=suggestion.steps or levels[0].steps), state
            except (SpaceExhausted, NoFeasiblePoint):
                pass
        if (may_plan or resumable) and (again := _to_finish(request, WORTH_FINISHING)):
            return again, state
        try:
            suggestion, after = self.step.resume(request, state)
        except SpaceExhausted:
            if again := _to_finish(request, 0.0):
                return again, state
            raise
        if not (suggestion and levels and request.history.done):
            return suggestion, after
        point = request.history.space.encode([suggestion.params])
        # Only whole trials can show that cheap ones mislead, or that the rule for stopping does.
        if not _may_be_cheap(request) or _is_disputed(request.history, point):
            levels, suggestion = [], replace(suggestion, steps=request.history.goal.steps)
        if designing(request) or not (levels or resumable):
            return suggestion, after
        (chance,) = request.models.chances_of_best(request.region, point)
        if chance >= LIKELY_BEST:
            return replace(suggestion, steps=request.history.goal.steps), after
        if not may_plan:
            return suggestion, after
        suggestion, worth = _best_effort(request, suggestion, [] if suggestion.steps else levels)
        if resumable and (old := _most_hopeful(request)):
            again, old_worth = _best_effort(request, _continued(request.history, old[0]), levels, old[0])
            if old[1] * old_worth > ADVANTAGE * chance * worth:
                return again, state
        return suggestion, after


def _levels(request: Request) -> list[Level]:
    """The cheap amounts of effort, least first. Several fidelities are lowered together."""
    goal, names = request.history.goal, request.fidelities
    if names:
        shares = (share ** (1 / len(names)) for share in CHEAP_SHARES)
        return [
            Level({name: _lowered(request.history.space, name, each) for name in names}) for each in shares
        ]
    # A rule of the user's own decides alone how long trials run.
    if not (goal.steps and goal.plain_names and isinstance(request.settings.stopping, CurveForecast)):
        return []
    first = int(rungs_of(goal.steps)[0])
    return [Level({}, max(round(share * goal.steps), first)) for share in CHEAP_SHARES]


def _lowered(space: Space, name: str, share: float) -> Any:
    """The value of a fidelity that is about this `share` of the way from its lowest to its highest."""
    parameter, full = space.parameters[name], space.full_fidelity
    if parameter.options:
        lower = parameter.options[:-1] or parameter.options
        return min(lower, key=lambda each: abs(math.log(fidelity_share(space, {name: each}) / share)))
    way = share * (full[name] - parameter.bounds[0])
    way = round(way / parameter.step) * parameter.step if parameter.step else way
    return parameter.admit(parameter.bounds[0] + way, name)


def _share(request: Request, level: Level) -> float:
    """Its share of the effort of a whole trial."""
    history = request.history
    steps = level.steps / history.goal.steps if level.steps and history.goal.steps else 1.0
    return steps * fidelity_share(history.space, level.fidelities)


def _is_opening(request: Request, level: Level) -> bool:
    """Whether the next trial belongs to the opening, which a budget must leave room to follow up."""
    history, share = request.history, _share(request, level)
    if costs := [trial.cost for trial in history.done if trial.cheap and trial.cost]:
        share = float(np.median(costs)) / whole_cost(history.goal, history.space, history.trials)
    size = min(OPENING + OPENING_PER_PARAMETER * history.space.dimension, OPENING_COST / share)
    count = len(history.ids("done", "stopped")) + len(request.pending)
    return size >= OPENING and 0 < count <= size and request.affords > 1 + share * (1 + request.position)


def _may_be_cheap(request: Request) -> bool:
    trials = request.history.trials
    signs = [1 if trial.cheap or trial.state == "stopped" else -1 for trial in trials]
    return bool(np.dot(signs, charges(trials)) < 0) and request.affords > 1.5


def _is_disputed(history: History, point: Array) -> bool:
    """Whether the rule stopped the trial nearest to `point` (1, P), where the model still wants to go."""
    ids, features = history.ids("done", "stopped"), history.space.features
    nearest = history.trials[ids[squared_distances(features(history.points[ids]), features(point)).argmin()]]
    return nearest.state == "stopped" and not nearest.planned_steps


def _best_effort(
    request: Request, suggestion: Suggestion, cheap: list[Level], begun: Trial | None = None
) -> tuple[Suggestion, float]:
    """With the effort that settles most for its cost, and how much. A `begun` trial has paid a part."""
    history, models, reached = request.history, request.models, begun.curve.last_step if begun else 0
    levels = [Level({}), *(each for each in cheap if not begun or (each.steps or 0) > reached)]
    space = history.space
    settings = [{**suggestion.params, **level.fidelities} for level in levels]
    points = space.encode(settings)
    costs = np.array([_share(request, level) for level in levels]) - reached / (history.goal.steps or 1)
    if request.fidelities and models.log_cost:
        costs = np.exp(models.log_cost(points)) * (1 if is_known(history.goal, space) else costs)
    steps = history.goal.steps
    sources = {STEP: shortfall(np.array([each.steps or steps for each in levels]), steps)} if steps else {}
    settled = np.min([_settled(models.outcome(name), points, sources) for name in models.needed], axis=0)
    worth = settled / costs
    worth[1:] /= ADVANTAGE
    for row in np.argsort(-worth)[: (worth > worth[0]).sum()]:
        point, reason = points[[row]], f"{suggestion.reason}, cheaply at first"
        if begun or _is_allowed(request, point):
            return replace(suggestion, params=settings[row], reason=reason, steps=levels[row].steps), worth[
                row
            ]
    return suggestion, worth[0]


def _is_allowed(request: Request, point: Array) -> bool:
    """Constraints or candidates may rule a lower fidelity out, or it may have been tried."""
    space = request.history.allowed
    is_listed = space.table is None or space.table.find(point)[0] >= 0
    holds = space.rules.hold(space.coding.axes.tidy(point))[0]
    return bool(is_listed and holds) and request.exclusion.first_allowed(point) is not None


def _settled(outcome: Outcome, points: Array, sources: dict[str, Array]) -> Array:
    """(m,) the share of the variance at the first of `points` that a reading at each would remove."""
    if not (outcome.normal and isinstance(outcome.posterior, Posterior)):
        return np.zeros(len(points))
    if isinstance(outcome.transform, WithSources):
        x = outcome.transform.at(points, sources)
    elif any(each.any() for each in sources.values()):
        return np.zeros(len(points))
    else:
        x = outcome.transform(points)
    noise = outcome.posterior.noise_variances(x)
    covariance = to_numpy(outcome.posterior.latent.covariance(x, x)).reshape(-1, len(x), len(x))
    variances = np.maximum(np.einsum("kii->ki", covariance), 1e-300)
    shares = covariance[:, 0] ** 2 / variances[:, :1] / (variances + noise)
    return np.asarray(shares.mean(axis=0))


def _to_finish(request: Request, least: float) -> Suggestion | None:
    """The most hopeful stopped trial in full, if its chance is at least `least`."""
    found = _most_hopeful(request)
    return _continued(request.history, found[0]) if found and found[1] >= least else None


def _most_hopeful(request: Request) -> tuple[Trial, float] | None:
    """The stopped trial most likely to be a new best, and that chance. They are finished one at a time.

    Until two have finished, the model cannot tell how a curve goes on. It is then the one that got furthest,
    and did best there.
    """
    history, ids = request.history, _unfinished(request.history)
    ids = ids[request.models.inside(request.region, ids)]
    under_way = (history.trials[number].planned_steps for number in history.ids("pending"))
    if not len(ids) or request.position or history.goal.steps in under_way:
        return None
    trials = [history.trials[number] for number in ids]
    chances = (
        request.models.chances_of_best(request.region, history.points[ids]) if history.done else np.ones(1)
    )
    best = trials[chances.argmax()] if len(history.done) > 1 else max(trials, key=partial(_standing, history))
    return best, float(chances.max())


def _standing(history: History, trial: Trial) -> tuple[bool, int, float]:
    step, sign = trial.curve.last_step, history.goal.objectives[0].sign
    return is_within_limits(trial, history), step, sign * trial.curve.report(step).number


def _continued(history: History, trial: Trial) -> Suggestion:
    resumes = trial.id if history.goal.resumable else None
    return Suggestion(trial.params, f"trial {trial.id} in full", steps=history.goal.steps, resumes=resumes)


def _unfinished(history: History) -> Array:
    """The ids of the stopped trials whose setting no other trial has gone on with."""
    ids = history.ids("stopped")
    others = {point.tobytes() for point in history.points[history.ids("done", "failed", "pending")]}
    return ids[[history.points[number].tobytes() not in others for number in ids]]
