"""The state that a log of events adds up to. The events' format is in docs/storage.md."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from nextbest.history.goals import Goal
from nextbest.history.records import NOTHING, Comparison, Frozen, History, Trial
from nextbest.space import Space

Event: TypeAlias = dict[str, Any]


class Ledger:
    """Folds events into trials and comparisons. Applying one costs the same however many came before."""

    def __init__(self, space: Space, goal: Goal, seed: int, callables: Mapping[str, Any]) -> None:
        self.space, self.goal, self.seed, self.callables = space, goal, seed, dict(callables)
        self.trials: list[Trial] = []
        self.pending: dict[int, None] = {}
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.comparisons: list[Comparison] = []
        self.question: tuple[int, ...] | None = None
        self._passed_over: tuple[int, ...] = ()
        self._context: tuple[str, ...] = ()
        self._memory: Mapping[str, Any] = {}
        self._points = np.empty((0, space.dimension))
        self._history: History | None = None
        self._computed = [
            (objective.name, formula)
            for objective, formula in zip(goal.objectives, goal.formulas, strict=True)
            if objective.of is not None
        ]

    @property
    def history(self) -> History:
        """A snapshot, which stays the same object until the next event."""
        if self._history is None:
            if fresh := [trial.params for trial in self.trials[len(self._points) :]]:
                self._points = np.concatenate([self._points, self.space.encode(fresh)])
            self._history = History(
                self.space,
                self.goal,
                self.seed,
                tuple(self.trials),
                self._points,
                tuple(self.comparisons),
                self._passed_over,
                self._context,
                self._memory,
            )
        return self._history

    def apply(self, event: Event) -> None:
        """Take one more event into account."""
        self._history = None
        match event["type"]:
            case "asked":
                self._add(event["trials"])
                self._memory, self._context = event["memory"], tuple(event["context"])
            case "added":
                self._add(event["trials"])
            case "told":
                self._tell(event["trial"], event["outcomes"], event.get("noise"))
            case "failed" | "cancelled" as state:
                self._settle(event["trial"], state=state, error=event["error"], feasible=False)
            case "offered":
                self.question = tuple(event["options"])
                self._passed_over += self.question
            case "skipped":
                self.question = None
                self._passed_over += tuple(event["options"])
            case "compared":
                self._compare(Comparison(event["winner"], tuple(event["losers"]), event["tie"]))
            case "undone":
                undone = self.comparisons.pop()
                self.question = self._passed_over = tuple(sorted((undone.winner, *undone.losers)))
            case "space":
                self.use(Space.from_json(event["space"], self.callables))

    def use(self, space: Space) -> None:
        """Encode the trials afresh, in another space."""
        self.space, self._points, self._history = space, np.empty((0, space.dimension)), None

    def _add(self, entries: list[dict[str, Any]]) -> None:
        for entry in entries:
            self.pending[len(self.trials)] = None
            self.trials.append(Trial(len(self.trials), Frozen(entry["params"]), reason=entry["reason"]))

    def _tell(self, number: int, stored: Mapping[str, Any], noise: Mapping[str, Any] | None) -> None:
        outcomes = {name: revived(value) for name, value in stored.items()}
        for name, value in outcomes.items():
            if name not in self.shapes and not np.isnan(value).all():
                self.shapes[name] = np.shape(value)
        feasible = True
        if self._computed or self.goal.constraints:
            values = {**self.trials[number].params, **outcomes}
            outcomes |= {name: formula.value(values) for name, formula in self._computed}
            feasible = all(verdict.value(values) == 1 for verdict in self.goal.verdicts)
        sds = Frozen({name: revived(value) for name, value in noise.items()}) if noise else NOTHING
        self._settle(
            number, state="done", outcomes=Frozen(outcomes), noise=sds, error=None, feasible=feasible
        )

    def _settle(self, number: int, **changes: Any) -> None:
        self.pending.pop(number, None)
        self.trials[number] = replace(self.trials[number], **changes)

    def _compare(self, comparison: Comparison) -> None:
        self.comparisons.append(comparison)
        self.question, self._passed_over = None, ()
        if self.goal.subjective:
            for number in (comparison.winner, *comparison.losers):
                self._settle(number, state="done", feasible=True)


def stored(value: Any) -> Any:
    """A number or an array as JSON, in which NaN is null."""
    if np.ndim(value):
        return np.where(np.isnan(value), None, value).tolist()  # type: ignore[call-overload]
    return None if math.isnan(value) else float(value)


def revived(value: Any) -> Any:
    """The number or the read-only array that `stored` wrote."""
    if not isinstance(value, list):
        return math.nan if value is None else value
    array = np.array(value, dtype=float)
    array.flags.writeable = False
    return array
