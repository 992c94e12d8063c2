"""Asking and telling."""

import copy
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, cast, overload

import numpy as np

from nextbest.errors import InvalidInput, SpaceExhausted, did_you_mean
from nextbest.history import Goal, History, Trial
from nextbest.history.ledger import Event as Record
from nextbest.history.ledger import Ledger
from nextbest.numerics.threads import threads_for
from nextbest.search.exclusion import MATERIALLY_DIFFERENT, SAME_POINT, nearest
from nextbest.space import Region, Space
from nextbest.strategy import Request, Strategy, Suggestion
from nextbest.strategy.models import Models
from nextbest.strategy.settings import Settings
from nextbest.study import results
from nextbest.study.events import Callback, Event
from nextbest.study.journal import Journal, require_same_parameters
from nextbest.study.results import Which
from nextbest.study.rows import BOOKKEEPING, is_frame, settings_of

if TYPE_CHECKING:
    from nextbest.study.study import Study

MAX_BATCH = 1_000
# An ask that others keep overtaking settles, after this many searches, for any point that is new.
PATIENT_SEARCHES = 8

_NOT_GIVEN: Any = object()


class Loop:
    """The part of `Study` that asks and tells."""

    def __init__(
        self, journal: Journal, settings: Settings, strategy: Strategy, callbacks: Sequence[Callback]
    ) -> None:
        self._journal, self._settings, self._strategy, self._callbacks = (
            journal,
            settings,
            strategy,
            callbacks,
        )
        self._obeying: tuple[Space, Space] | None = None
        self._stopping = False

    @property
    def space(self) -> Space:
        """Where suggestions come from."""
        return self._journal.ledger.space

    @property
    def goal(self) -> Goal:
        """The objectives or the preference, and the outcome constraints."""
        return self._journal.ledger.goal

    @property
    def trials(self) -> tuple[Trial, ...]:
        """Every trial, in the order of their ids."""
        return tuple(self._journal.ledger.trials)

    @overload
    def ask(self, count: None = None, *, fixed: Mapping[str, Any] | None = None) -> Trial: ...
    @overload
    def ask(
        self, count: int, *, fixed: Mapping[str, Any] | None = None, shared: Iterable[str] = ()
    ) -> list[Trial]: ...
    def ask(
        self, count: int | None = None, *, fixed: Mapping[str, Any] | None = None, shared: Iterable[str] = ()
    ) -> Trial | list[Trial]:
        """The next trial, or a list of `count` to run together. They are pending until told.

        `fixed` holds parameters that are not ours to choose. The `shared` ones take one value across the
        batch. A finite space that has fewer than `count` points left gives those.
        """
        if count is not None and (
            isinstance(count, bool) or not isinstance(count, int | np.integer) or not 1 <= count <= MAX_BATCH
        ):
            raise InvalidInput(f"ask takes a whole number of trials from 1 to {MAX_BATCH:,}, not {count!r}.")
        trials = self._ask(
            1 if count is None else int(count), fixed, (shared,) if isinstance(shared, str) else tuple(shared)
        )
        return trials[0] if count is None else trials

    def tell(self, trial: Any, result: Any = _NOT_GIVEN, *, noise: Any = None, correct: bool = False) -> Any:
        """Record a `result`: a number, or outcomes by name. Returns the trial as it now stands.

        `trial` is a Trial, its id, or a mapping of parameters, which completes an equal pending trial or
        adds one. `noise` is a known standard deviation. NaN or infinity means missing, or in every
        outcome, failure. Changing a result needs `correct=True`.

        A DataFrame of parameters and outcomes, given alone, tells all of its rows or none.
        """
        if is_frame(trial) and result is _NOT_GIVEN:
            return self._tell_frame(trial)
        if result is _NOT_GIVEN:
            raise InvalidInput("tell needs a result: study.tell(trial, 0.31).")
        ledger = self._journal.ledger
        outcomes, deviations = results.parsed(result, noise, ledger.space, ledger.goal)
        first = not ledger.shapes
        told = self._change(
            trial, lambda ledger, found: results.told(ledger, found, outcomes, deviations, correct=correct)
        )
        if told.state == "done":
            results.review(told, ledger.space, ledger.goal, first=first)
        return told

    def fail(self, trial: Which, error: object = "failed", *, correct: bool = False) -> Trial:
        """Record that a trial ran and gave no result. Suggestions steer away from where that happens."""
        return self._change(
            trial, lambda _, found: results.ended(found, "failed", str(error), correct=correct)
        )

    def cancel(self, trial: Which, why: object = None, *, correct: bool = False) -> Trial:
        """Record that a trial never ran, or should not count. It teaches the model nothing."""
        error = None if why is None else str(why)
        return self._change(
            trial, lambda _, found: results.ended(found, "cancelled", error, correct=correct), quiet=True
        )

    def add(self, params: Mapping[str, Any]) -> Trial:
        """Add a pending trial of your own."""
        event = results.added(self.space.check(params))
        with self._journal.lock:
            return self._journal.commit(lambda _: [event]).trials[-1]

    def change_space(self, space: Space | Mapping[str, Any]) -> None:
        """Change bounds, steps, choices or constraints. Every trial still informs the model."""
        changed = space if isinstance(space, Space) else Space(space)

        def decide(ledger: Ledger) -> list[Record]:
            require_same_parameters(ledger.space.to_json(), changed, ledger.trials)
            ledger.callables |= changed.callables
            return [{"type": "space", "space": changed.to_json()}]

        self._journal.commit(decide)

    def stop(self) -> None:
        """Make `run` return once the trials under way have ended."""
        self._stopping = True

    def _ask(
        self, count: int, fixed: Mapping[str, Any] | None, shared: tuple[str, ...], **notes: Any
    ) -> list[Trial]:
        """Search outside any lock, then commit, unless others have just taken the same points."""
        for search in range(10 * PATIENT_SEARCHES):
            request = self._request(self._journal.history, count, fixed, shared)
            with threads_for(len(request.history.trials)):
                suggestions = [_checked(each, request) for each in self._strategy(request)]
            if not suggestions:
                raise SpaceExhausted("The strategy has nothing more to suggest.")
            berth = MATERIALLY_DIFFERENT if search < PATIENT_SEARCHES else SAME_POINT
            ids: list[int] = []
            ledger = self._journal.commit(
                lambda ledger: _asked(ledger, request, suggestions, berth, ids, notes)
            )  # noqa: B023
            if ids:
                trials = [ledger.trials[number] for number in ids]
                for trial, suggestion in zip(trials, suggestions, strict=True):
                    self._notify("ask", trial, suggestion)
                return trials
        raise SpaceExhausted("Other workers took every point that was found, time after time.")

    def _request(
        self, history: History, count: int, fixed: Mapping[str, Any] | None, shared: tuple[str, ...]
    ) -> Request:
        for name in shared:
            if name not in history.space.parameters:
                raise InvalidInput(
                    f"shared names {name!r}, which is no parameter. {did_you_mean(name, history.space.names)}"
                )
        region = self._region(history, fixed)
        rng = np.random.default_rng(
            [history.seed, len(history.trials), len(history.comparisons), len(history.passed_over)]
        )
        pending = history.points[history.ids() if history.goal.subjective else history.ids("pending")]
        models = Models(history, self._settings, tuple(region.fixed), rng)
        memory = copy.deepcopy(history.memory.get("strategy", {}))
        return Request(history, count, region, shared, pending, rng, self._settings, models, memory)

    def _region(self, history: History, fixed: Mapping[str, Any] | None) -> Region:
        """The feasible region, which also obeys those of the goal's constraints that read only parameters."""
        space = history.space
        if self._obeying is None or self._obeying[0] is not space:
            known = history.goal.known_constraints(space.names)
            self._obeying = (
                space,
                Space(space.parameters, [*space.constraints, *known], space.candidates) if known else space,
            )
        return self._obeying[1].region(fixed)

    def _change(
        self, which: Which, decide: Callable[[Ledger, Trial], list[Record]], *, quiet: bool = False
    ) -> Trial:
        """Commit the events that `decide` makes for one trial, and return the trial afterwards."""
        number, changed = 0, False

        def events(ledger: Ledger) -> list[Record]:
            nonlocal number, changed
            trial, adding = results.found_or_added(ledger, which)
            decided = decide(ledger, trial)
            number, changed = trial.id, bool(decided)
            return adding + decided

        trial = self._journal.commit(events).trials[number]
        if changed and not quiet:
            self._notify("tell", trial)
        return trial

    def _tell_frame(self, frame: Any) -> list[Trial]:
        ledger = self._journal.ledger
        space, goal = ledger.space, ledger.goal
        skipped = {
            *space.names,
            *BOOKKEEPING,
            *(each.name for each in goal.objectives if each.of is not None),
        }
        wanted = {name for formula in goal.all_formulas for name in formula.names or ()} - set(space.names)
        names = [
            name
            for name in frame.columns
            if name in wanted or (name not in skipped and results.numeric(frame[name]))
        ]
        rows = []
        for label, row in zip(frame.index, frame.to_dict("records"), strict=True):
            try:
                rows.append(
                    (
                        space.check(settings_of(row, space)),
                        results.parsed({name: row[name] for name in names}, None, space, goal)[0],
                        row.get("state"),
                    )
                )
            except InvalidInput as error:
                raise InvalidInput(f"Row {label}: {error} No row was told.") from None
        for name in wanted - set(names):
            raise InvalidInput(
                f"The table has no column {name!r}. {did_you_mean(name, frame.columns)} No row was told."
            )
        ids: list[int] = []
        ledger = self._journal.commit(lambda ledger: results.told_together(ledger, rows, ids))
        trials = [ledger.trials[number] for number in ids]
        for trial in trials:
            self._notify("tell", trial)
        return trials

    def _notify(
        self, kind: Literal["ask", "tell"], trial: Trial, suggestion: Suggestion | None = None
    ) -> None:
        for callback in self._callbacks:
            answer = callback(cast("Study", self), Event(kind, trial, self.space, suggestion))
            if isinstance(answer, bool | np.bool_) and answer:
                self.stop()


def _checked(answer: Suggestion | Mapping[str, Any], request: Request) -> Suggestion:
    return answer if isinstance(answer, Suggestion) else Suggestion(request.history.space.check(answer))


def _asked(
    ledger: Ledger,
    request: Request,
    suggestions: list[Suggestion],
    berth: float,
    ids: list[int],
    notes: Mapping[str, Any],
) -> list[Record]:
    """The events of an ask, whose trial numbers go in `ids`; or none, if it was overtaken."""
    space, subjective = ledger.space, ledger.goal.subjective
    if space is not request.history.space:
        return []
    if not subjective and (overtaking := ledger.trials[len(request.history.trials) :]):
        theirs, ours = (
            space.features(space.encode([each.params for each in some])) for some in (overtaking, suggestions)
        )
        if any(nearest(row, theirs) <= berth for row in ours):
            return []
    entries: list[dict[str, Any]] = []
    for suggestion in suggestions:
        # An option that a person has met before is the same trial again.
        known = (
            results.find(ledger, suggestion.params, among=range(len(ledger.trials))) if subjective else None
        )
        ids.append(known.id if isinstance(known, Trial) else len(ledger.trials) + len(entries))
        if not isinstance(known, Trial):
            entries.append({"params": dict(suggestion.params), "reason": suggestion.reason})
    memory = {"models": request.models.memory, "strategy": _as_json(request.memory)}
    events = [
        {"type": "asked", "trials": entries, "context": list(request.region.fixed), "memory": memory, **notes}
    ]
    return [*events, {"type": "offered", "options": list(ids)}] if subjective else events


def _as_json(memory: Mapping[str, Any]) -> Any:
    try:
        return json.loads(json.dumps(memory, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"A strategy's memory must hold only JSON: {error}.") from error
