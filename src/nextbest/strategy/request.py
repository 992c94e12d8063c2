"""What a strategy is asked, and what it answers."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self, TypeAlias

import numpy as np

from nextbest.acquisition import EI, Acquisition, BatchAcquisition, Custom
from nextbest.acquisition.base import good_points
from nextbest.acquisition.belief import Belief
from nextbest.acquisition.robust import RobustBelief
from nextbest.history import History
from nextbest.history.trials import ENDED
from nextbest.numerics.arrays import Array, Rng
from nextbest.search.batches import beside, best_batch, best_by_sweeps
from nextbest.search.exclusion import Exclusion
from nextbest.search.maximiser import Search, best_point
from nextbest.search.score import Score
from nextbest.space import Design, Region
from nextbest.strategy.guesses import guess_weight
from nextbest.strategy.scenarios import Runs, with_best_expected
from nextbest.strategy.stopping import CurveForecast, Stopping
from nextbest.support.errors import InvalidInput, SpaceExhausted
from nextbest.surrogates.derived import cost_weight
from nextbest.surrogates.models import Models

# Each further point of a batch adds less, so past this many the search shrinks, down to this share.
SEARCHED_IN_FULL, LEAST_EFFORT = 10, 0.1
# Under noise, or where small gains do not count, close settings teach the same. They then keep this share
# of an even spacing apart.
MINIMUM_SPACING = 0.15
# The next result will change the score by far more than its tolerance, so a study settles for this many.
LENIENCE = 3.0
# Fantasising is O(n³). So many of the latest pending points are used, and the rest only kept at a distance.
MOST_FANTASISED = 128
# A score over scenarios is expensive, so only this many of a listing get it, and at most this many starts.
SCENARIO_FINALISTS, SCENARIO_RESTARTS = 32, 2
FIRST_DESIGN = "first design"
# A point is promising if it is expected to beat this share of the results so far, in some objective.
PROMISING_ABOVE = 0.75


@dataclass(frozen=True)
class Settings:
    """What `Study`'s keywords said about the search."""

    acquisition: Acquisition | None
    design: Design
    search: Search
    repeats: bool
    stopping: Stopping = CurveForecast()  # noqa: RUF009

    @classmethod
    def of(
        cls, acquisition: Any, initial: Any, search: Any, repeats: bool, stopping: Stopping | None = None
    ) -> Self:
        """Settings from the forms that users give them in."""
        design, stopping = _design(initial), stopping or CurveForecast()
        return cls(as_acquisition(acquisition), design, Search.of(search), bool(repeats), stopping)


def as_acquisition(acquisition: Any) -> Acquisition | None:
    """What a user gave as an acquisition."""
    if isinstance(acquisition, Acquisition | None):
        return acquisition
    if isinstance(acquisition, type) or not callable(acquisition):
        raise InvalidInput(
            "acquisition must be an instance such as EI() or UCB(beta=2), or a function (mean, std, best); "
            f"not {acquisition!r}."
        )
    return Custom(acquisition)


def _design(initial: Any) -> Design:
    match initial:
        case Design():
            return initial
        case str(kind):
            return Design(kind=kind)
        case (str(kind), size) | (size, str(kind)):
            return Design(size, kind)
        case _:
            return Design(initial)


@dataclass(frozen=True, eq=False)
class Suggestion:
    """A setting to try and why; and the `belief` and the `score` behind it, if a model chose it.

    With `steps`, the trial runs just that many, whatever they show. It `resumes` the stopped trial with that
    id, in place of making a new one.
    """

    params: Mapping[str, Any]
    reason: str = "your strategy"
    belief: Belief | None = field(default=None, repr=False)
    score: Score | None = field(default=None, repr=False)
    steps: int | None = None
    resumes: int | None = field(default=None, kw_only=True)
    _rescore: Score | None = field(default=None, repr=False)
    # The point that the score chose, if the trial is one of its scenarios.
    _aim: Array | None = field(default=None, repr=False)


@dataclass(frozen=True, eq=False)
class Request:
    """A call for `count` new points in `region`, all with the same values of the `shared` parameters.

    `pending` (b, P) are being tried already. `models` fits on demand. What a strategy puts in `memory`
    must be JSON; it is stored with the ask, and is there at the next. Draw randomness from `rng` alone.
    Within `one_at_a_time`, `position` is the number of points already in the batch, and `planned` are
    those that a joint search has found for the rest of it. `fruitless` steps have seen no gain left.

    `region` holds each fidelity at its highest, and `fidelities` are those that may be lowered. What is
    left of a run's budget `affords` about so many whole trials. It `ends_by_cost` if it has no other limit.
    """

    history: History
    count: int
    region: Region
    shared: tuple[str, ...]
    pending: Array
    rng: Rng
    settings: Settings
    models: Models
    memory: dict[str, Any]
    position: int = 0
    planned: list[Array] = field(default_factory=list)
    fruitless: list[object] = field(default_factory=list, kw_only=True)
    fidelities: tuple[str, ...] = ()
    affords: float = math.inf
    ends_by_cost: bool = False

    @property
    def exclusion(self) -> Exclusion:
        """The points not to suggest."""
        history = self.history
        spent = history.ids("failed") if self.settings.repeats else history.ids(*ENDED)
        return Exclusion(history.space.features, history.points[spent], self.pending, self.settings.repeats)

    @property
    def next_id(self) -> int:
        """The id that the trial now being chosen will have, unless another process is quicker."""
        return len(self.history.trials) + self.position

    def has_ended(self, number: int) -> bool:
        """Whether the trial with this id exists, and is no longer pending."""
        trials = self.history.trials
        return number < len(trials) and trials[number].state != "pending"

    def one_at_a_time(self, choose: Callable[["Request"], Suggestion]) -> list[Suggestion]:
        """Build the batch greedily: each point is pending for the next. A finite space may cut it short."""
        space, request = self.history.space, self
        batch: list[Suggestion] = []
        held: dict[str, Any] = {}
        while len(batch) < self.count:
            try:
                chosen = choose(request)
            except SpaceExhausted:
                if not batch:
                    raise
                break
            batch.append(replace(chosen, score=chosen._rescore) if chosen._rescore else chosen)
            if len(batch) < self.count:
                params = batch[-1].params
                held |= {name: params[name] for name in self.shared if name in params}
                request = replace(
                    request,
                    position=len(batch),
                    region=self.region.space.region({**self.region.fixed, **held}) if held else self.region,
                    pending=np.concatenate([request.pending, space.encode([params])]),
                )
        return batch

    def best_by(self, acquisition: Acquisition, belief: Belief, region: Region | None = None) -> Suggestion:
        """The new point that `acquisition` scores highest, in `region` if that narrows the request's."""
        # Pending points beyond a narrowed region cannot inform a model that is only valid inside it.
        pending = self.pending if region is None else self.pending[region.contains(self.pending)]
        if isinstance(belief, RobustBelief):
            return self._best_run(acquisition, belief.given(pending[-MOST_FANTASISED:]), region)
        scoring = partial(_score, acquisition, belief, pending[-MOST_FANTASISED:].copy(), self.models)
        rescore = (
            _made_when_called(scoring, deepcopy(self.rng)) if self.position >= SEARCHED_IN_FULL else None
        )
        score, region = scoring(self.rng), region or self.region
        exclusion = self.exclusion
        if len(pending) and (belief.noisy or belief.margin):
            spacing = (len(pending) + 1) ** (-1 / max(region.relaxed.sum(), 1))
            exclusion = replace(
                exclusion, min_distance=max(MINIMUM_SPACING * spacing, exclusion.min_distance)
            )
        how = region, self.rng, self._search, good_points(belief), exclusion
        if isinstance(acquisition, BatchAcquisition) or acquisition.is_joint:
            if not (self.planned and region.contains(np.array(self.planned)).all()):
                self.planned[:] = self._together(acquisition, belief, pending, how)
            point = self.planned.pop(0)
        else:
            point = best_point(replace(score, tolerance=LENIENCE * score.tolerance), *how)
        reason = reason_for(point, belief, self.history)
        return Suggestion(self.region.decode(point), reason, belief, score, _rescore=rescore)

    def _together(
        self, acquisition: Acquisition, belief: Belief, pending: Array, how: tuple[Any, ...]
    ) -> Array:
        """The rest of the batch, optimised jointly."""
        size = self.count - self.position
        if isinstance(acquisition, BatchAcquisition):
            return best_batch(beside(acquisition.batch_score(belief, self.rng), pending), size, *how)

        def given(others: Array) -> Score:
            fantasised = np.concatenate([pending, others])[-MOST_FANTASISED:]
            return _score(acquisition, belief, fantasised, self.models, self.rng)

        return best_by_sweeps(given, size, *how)

    def _best_run(
        self, acquisition: Acquisition, belief: RobustBelief, narrowed: Region | None
    ) -> Suggestion:
        """The setting that `acquisition` scores highest, in the scenario that tells most about it."""
        acquisition.require_scenarios()
        models, rng, region = self.models, self.rng, self.models.settings_region(self.region)
        region = region.within(narrowed.low, narrowed.high) if narrowed else region
        runs = Runs.within(self.region, self.exclusion, models)
        search = replace(self._search, restarts=min(self._search.restarts, SCENARIO_RESTARTS))
        belief = with_best_expected(belief, region, rng, search)
        score, rough = (
            _score(acquisition, each, self.pending[:0], models, rng) for each in (belief, belief.central)
        )
        quick = replace(
            score, tolerance=LENIENCE * score.tolerance, rough=rough, finalists=SCENARIO_FINALISTS
        )
        point = best_point(quick, region, rng, search, good_points(belief), runs)
        point = runs.or_begun(point, score, belief)
        run = runs.most_informative(point, belief, models, rng)
        return Suggestion(
            self.region.decode(run), reason_for(point, belief, self.history), belief, score, _aim=point[None]
        )

    @property
    def _search(self) -> Search:
        effort = (SEARCHED_IN_FULL / max(self.position, SEARCHED_IN_FULL)) ** 2
        return self.settings.search.scaled(max(effort, LEAST_EFFORT))


def _score(acquisition: Acquisition, belief: Belief, pending: Array, models: Models, rng: Rng) -> Score:
    return sum(log_weights(acquisition, models), acquisition.score(belief, pending, rng))


def log_weights(acquisition: Acquisition, models: Models) -> Iterator[Score]:
    """What the study's cost and the user's guess add to the score of `acquisition`."""
    if acquisition.per_cost and (log_cost := models.log_cost):
        yield cost_weight(log_cost)
    if isinstance(acquisition, EI) and (weight := guess_weight(models.history)):
        yield weight


def _made_when_called(scoring: Callable[[Rng], Score], rng: Rng) -> Score:
    """A score holds a matrix over all the points before it, so a large batch keeps only how to make each."""
    return Score(lambda points: scoring(deepcopy(rng))(points))


# A strategy may answer with plain mappings of parameters.
Strategy: TypeAlias = Callable[[Request], Sequence[Suggestion | Mapping[str, Any]]]


def reason_for(point: Array, belief: Belief, history: History) -> str:
    """Whether a model's choice is promising, exploring or seeking feasibility, and if it extrapolates."""
    standing = belief.standing
    if standing.feasible.any():
        results = standing.objectives[standing.feasible]
        expected = belief.typical(point[None])[0, : results.shape[1]]
        reason = "promising" if ((results <= expected).mean(axis=0) >= PROMISING_ABOVE).any() else "exploring"
    else:
        reason = "seeking feasibility"
    return f"{reason}, outside all that was tried" if history.beyond_tried(point) else reason
