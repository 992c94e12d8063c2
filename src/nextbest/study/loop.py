"""Asking and telling."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, cast, overload

import numpy as np

from nextbest.errors import InvalidInput, SpaceExhausted
from nextbest.history import Goal, History, Trial
from nextbest.history.ledger import Event as Record
from nextbest.history.ledger import Ledger
from nextbest.space import Region, Space
from nextbest.space.scalars import shown, whole
from nextbest.space.tables import is_frame
from nextbest.strategy import Strategy, Suggestion
from nextbest.strategy.settings import Settings
from nextbest.study.asking import request_for, shared_names, suggestions_of
from nextbest.study.changes import Draft, Which
from nextbest.study.edits import require_same_parameters
from nextbest.study.events import Callback, Event
from nextbest.study.frames import record_rows, rows_of
from nextbest.study.journal import Journal
from nextbest.study.landing import ATTEMPTS, Claim, unclaimed
from nextbest.study.results import Result
from nextbest.study.review import review

if TYPE_CHECKING:
    from nextbest.study.study import Study

MAX_BATCH = 1_000

_NOT_GIVEN: Any = object()


class Loop:
    """The part of `Study` that asks and tells."""

    def __init__(
        self, journal: Journal, settings: Settings, strategy: Strategy, callbacks: Sequence[Callback]
    ) -> None:
        self._journal = journal
        self._settings = settings
        self._strategy = strategy
        self._callbacks = callbacks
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
        size = 1 if count is None else whole(count, "The number of trials to ask for")
        if not 1 <= size <= MAX_BATCH:
            raise InvalidInput(f"ask takes from 1 to {MAX_BATCH:,} trials at a time, not {shown(count)}.")
        trials = self._ask(size, fixed, shared_names(shared))
        return trials[0] if count is None else trials

    def tell(self, trial: Any, result: Any = _NOT_GIVEN, *, noise: Any = None, correct: bool = False) -> Any:
        """Record a `result`: a number, or outcomes by name. Returns the trial as it now stands.

        `trial` is a Trial, its id, or a mapping of parameters, which completes an equal pending trial or
        adds one. `noise` is a known standard deviation. NaN or infinity means missing, or in every
        outcome, failure. Changing a result needs `correct=True`.

        A DataFrame of parameters and outcomes, given alone, tells all of its rows or none. Rows that came
        from this study's `to_frame` go to their own trials.
        """
        ledger = self._journal.ledger
        space, goal, familiar = ledger.space, ledger.goal, set(ledger.shapes)
        if result is not _NOT_GIVEN:
            if isinstance(trial, list | tuple) or is_frame(trial):
                raise InvalidInput(
                    "tell takes one Trial, id or mapping of parameters, and its result. For several, call it "
                    "for each, or give it one DataFrame that has the results among its columns."
                )
            told = Result.of(result, noise, space, goal)
            done = self._change(trial, lambda draft, found: draft.tell(found, told, correct=correct))
            review([done], space, goal, familiar)
            return done
        if not is_frame(trial):
            raise InvalidInput("tell needs a result, as in study.tell(trial, 0.31); or a DataFrame alone.")
        rows, before = rows_of(trial, noise, space, goal), set(ledger.trials)
        trials = self._commit(partial(record_rows, rows=rows, correct=correct))
        news = [each for each in trials if each.state in ("done", "failed") and each not in before]
        for each in news:
            self._notify("tell", each)
        review(news, space, goal, familiar)
        return trials

    def fail(self, trial: Which, error: object = "failed", *, correct: bool = False) -> Trial:
        """Record that a trial ran and gave no result. Suggestions steer away from where that happens."""
        reason = str(error)
        return self._change(trial, lambda draft, found: draft.end(found, "failed", reason, correct=correct))

    def cancel(self, trial: Which, why: object = None, *, correct: bool = False) -> Trial:
        """Record that a trial never ran, or should not count. It teaches the model nothing."""
        error = None if why is None else str(why)
        return self._change(trial, lambda draft, found: draft.end(found, "cancelled", error, correct=correct))

    def add(self, params: Mapping[str, Any]) -> Trial:
        """Add a pending trial of your own. In a preference study, a setting that is known keeps its trial."""

        def write(draft: Draft) -> list[int]:
            among = range(len(draft.ledger.trials) if draft.ledger.goal.subjective else 0)
            return [draft.trial(draft.ledger.space.check(params), among).id]

        return self._commit(write)[0]

    def change_space(self, space: Space | Mapping[str, Any]) -> None:
        """Change bounds, steps, choices or constraints. Every trial still informs the model."""
        changed = space if isinstance(space, Space) else Space(space)

        def decide(ledger: Ledger) -> list[Record]:
            require_same_parameters(ledger.space, changed, ledger.trials)
            ledger.goal.check_against(changed)
            ledger.callables |= changed.callables
            return [{"type": "space", "space": changed}]

        self._journal.commit(decide)

    def stop(self) -> None:
        """Make `run` return once the trials under way have ended."""
        self._stopping = True

    def _ask(
        self, count: int, fixed: Mapping[str, Any] | None, shared: tuple[str, ...], claim: Claim = unclaimed
    ) -> list[Trial]:
        """Search outside any lock, then commit, unless others have just taken the same points."""
        for attempt in ATTEMPTS:
            history = attempt.varied(self._journal.history)
            region = self._region(history, fixed)
            request = request_for(history, count + attempt.spares, region, shared, self._settings)
            suggestions = suggestions_of(self._strategy, request)
            if landed := attempt.land(self._journal, request, suggestions, claim):
                for trial, suggestion in landed:
                    self._notify("ask", trial, suggestion)
                return [trial for trial, _ in landed]
        raise SpaceExhausted("Other workers took every point that was found, time after time.")

    def _region(self, history: History, fixed: Mapping[str, Any] | None) -> Region:
        """The feasible region, which also obeys those of the goal's constraints that read only parameters."""
        space = obeying = history.space
        if self._obeying is None or self._obeying[0] is not space:
            if known := history.goal.known_constraints(space.names):
                obeying = Space(space.parameters, [*space.constraints, *known], space.candidates)
            self._obeying = space, obeying
        return self._obeying[1].region(fixed)

    def _commit(self, write: Callable[[Draft], list[int]]) -> list[Trial]:
        """Commit what `write` puts in a draft. Returns the trials whose ids it gives, as they then stand."""
        ids: list[int] = []

        def decide(ledger: Ledger) -> list[Record]:
            draft = Draft(ledger)
            ids[:] = write(draft)
            return draft.events

        with self._journal.lock:
            trials = self._journal.commit(decide).trials
            return [trials[number] for number in ids]

    def _change(self, which: Which, change: Callable[[Draft, Trial], bool]) -> Trial:
        """Commit a `change` to one trial, which says whether it is news, and return the trial afterwards."""
        news = False

        def write(draft: Draft) -> list[int]:
            nonlocal news
            ledger = draft.ledger
            trial = draft.trial(
                which, range(len(ledger.trials)) if ledger.goal.subjective else ledger.pending
            )
            news = change(draft, trial)
            return [trial.id]

        (trial,) = self._commit(write)
        if news and trial.state != "cancelled":
            self._notify("tell", trial)
        return trial

    def _notify(
        self, kind: Literal["ask", "tell"], trial: Trial, suggestion: Suggestion | None = None
    ) -> None:
        for callback in self._callbacks:
            answer = callback(cast("Study", self), Event(kind, trial, self.space, suggestion))
            if isinstance(answer, bool | np.bool_) and answer:
                self.stop()
