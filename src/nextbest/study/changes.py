"""Which changes a study accepts, and the events that record them."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeAlias

import numpy as np

from nextbest.errors import InvalidInput
from nextbest.history import Trial
from nextbest.history.ledger import Event, Ledger, stored
from nextbest.history.records import is_blank, same_values
from nextbest.space.scalars import shown
from nextbest.study.results import Result

# A trial, its id, or its parameters.
Which: TypeAlias = Trial | int | Mapping[str, Any]

# Every trial is held in memory, and read again whenever a stored study is opened.
MAX_TRIALS = 100_000
YOUR_OWN = "your own"


class Draft:
    """The events of one change, drawn up against the latest `ledger`. They are committed all or none."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self._added: list[Trial] = []
        self._events: list[Event] = []
        self._shapes = dict(ledger.shapes)

    @property
    def events(self) -> list[Event]:
        """Everything to commit, beginning with the user's own new trials."""
        entries = [{"params": dict(trial.params), "reason": trial.reason} for trial in self._added]
        return [{"type": "added", "trials": entries}, *self._events] if entries else self._events

    def record(self, event: Event) -> None:
        """Add an event as it is."""
        self._events.append(event)

    def trial(self, which: Which, among: Iterable[int]) -> Trial:
        """The trial that `which` means. Parameters that match none of the ids `among` make a new one."""
        found = find(self.ledger, which, among)
        return found if isinstance(found, Trial) else self.add(found)

    def add(self, params: Mapping[str, Any]) -> Trial:
        """A new pending trial, with parameters that have been checked."""
        number = len(self.ledger.trials) + len(self._added)
        require_room(number + 1)
        self._added.append(Trial(number, params, reason=YOUR_OWN))
        return self._added[-1]

    def tell(self, trial: Trial, result: Result, *, correct: bool = False) -> bool:
        """Give `trial` a result, or fill the gaps in the one that it has. Returns whether that is news."""
        if result.blank:
            return self.end(trial, "failed", "the result was NaN or infinite", correct=correct)
        if trial.state == "failed" and not correct:
            raise InvalidInput(
                f"Trial {trial.id} has failed ({trial.error}). To give it a result, pass correct=True."
            )
        for name, value in result.outcomes.items():
            self._require_usual_shape(trial, name, value)
        outcomes, noise = result.outcomes, result.noise
        if trial.state == "done":
            computed = self.ledger.goal.computed
            before = {name: value for name, value in trial.outcomes.items() if name not in computed}
            if correct:
                still_fits = (name for name in trial.noise if _keeps_shape(before[name], outcomes.get(name)))
                outcomes, noise = before | outcomes, {name: trial.noise[name] for name in still_fits} | noise
            else:
                outcomes = _filled(trial, "result", before, outcomes)
                noise = _filled(trial, "noise", trial.noise, noise)
            if same_values(outcomes, before) and same_values(noise, trial.noise):
                return False
        event = {"type": "told", "trial": trial.id, "outcomes": _stored(outcomes)}
        self.record(event | {"noise": _stored(noise)} if noise else event)
        return True

    def end(
        self, trial: Trial, state: Literal["failed", "cancelled"], error: str | None, *, correct: bool = False
    ) -> bool:
        """Fail or cancel `trial`. Returns whether that is news."""
        if trial.state == state:
            return False
        if trial.state == "done" and not correct:
            raise InvalidInput(
                f"Trial {trial.id} already has a result. To mark it {state}, pass correct=True."
            )
        self.record({"type": state, "trial": trial.id, "error": error})
        return True

    def _require_usual_shape(self, trial: Trial, name: str, value: Any) -> None:
        """Refuse another shape than other trials have, which the only result so far may still change."""
        if is_blank(value):
            return
        usual = self._shapes.setdefault(name, np.shape(value))
        if usual == np.shape(value):
            return
        others = (each for each in self.ledger.trials if each.state == "done" and each.id != trial.id)
        if self._events or any(not is_blank(each.outcomes.get(name, np.nan)) for each in others):
            raise InvalidInput(
                f"The outcome {name!r} of trial {trial.id} has shape {np.shape(value)}, but earlier results "
                f"have {usual}. Fill in NaN for what is missing, and tell it again."
            )
        self._shapes[name] = np.shape(value)


def find(ledger: Ledger, which: Which, among: Iterable[int]) -> Trial | dict[str, Any]:
    """The trial that `which` means; or, for parameters that match none of the ids `among`, those checked."""
    trials = ledger.trials
    # A recommendation stands for its parameters.
    if not isinstance(which, Trial) and isinstance(setting := getattr(which, "params", which), Mapping):
        params = ledger.space.check(setting)
        return next((trials[each] for each in among if _same_setting(trials[each].params, params)), params)
    number = which.id if isinstance(which, Trial) else which
    if isinstance(number, bool) or not isinstance(number, int | np.integer):
        raise InvalidInput(f"Give one Trial, its id or a mapping of parameters, not {shown(which)}.")
    if not 0 <= number < len(trials):
        raise InvalidInput(
            f"There is no trial {number} in this study, which has {len(trials)}. "
            "For an experiment of your own, give its parameters."
        )
    if isinstance(which, Trial) and which.params != trials[number].params:
        raise InvalidInput(
            f"Trial {number} has other parameters in this study, so this one belongs to another. "
            "Give trial.params instead."
        )
    return trials[number]


def require_room(count: int) -> None:
    """Refuse a study of `count` trials if that is too many."""
    if count > MAX_TRIALS:
        raise InvalidInput(
            f"That makes {count:,} trials, but a study holds at most {MAX_TRIALS:,}. "
            "Start another from the results that matter most."
        )


def _filled(trial: Trial, what: str, before: Mapping[str, Any], told: Mapping[str, Any]) -> dict[str, Any]:
    """The values `before`, with their gaps filled from those now `told`, which must not contradict them."""
    filled = dict(before)
    for name, new in told.items():
        old = before.get(name, np.nan)
        if is_blank(old):
            filled[name] = new
        elif not is_blank(new):
            if np.shape(old) != np.shape(new) or np.any(np.abs(old - new) > 0):
                raise InvalidInput(
                    f"Trial {trial.id} already has the {what} {shown(old)} for {name!r}, not {shown(new)}. "
                    "To replace it, pass correct=True."
                )
            filled[name] = np.fmax(old, new)
    return filled


def _keeps_shape(old: Any, new: Any) -> bool:
    return new is None or np.shape(old) == np.shape(new)


def _stored(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: stored(value) for name, value in values.items()}


def _same_setting(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    """Python holds True equal to 1, but they are different choices."""
    return first == second and all(
        isinstance(first[name], bool) == isinstance(second[name], bool) for name in first
    )
