"""Which changes a study accepts, and the events that record them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from nextbest.advice.preferences import require_comparable
from nextbest.errors import InvalidInput
from nextbest.history import Trial
from nextbest.history.events import Added, Cancelled, Failed, Told
from nextbest.history.ledger import Ledger, stored
from nextbest.history.records import is_blank, same_values
from nextbest.space.scalars import shown
from nextbest.study.results import Result
from nextbest.study.session import Session

# A trial, its id, or its parameters.
Which: TypeAlias = Trial | int | Mapping[str, Any]

# Every trial is held in memory, and read again whenever a stored study is opened.
MAX_TRIALS = 100_000
YOUR_OWN = "your own"


def trial_for(session: Session, which: Which, among: Iterable[int]) -> Trial:
    """The trial that `which` means. Parameters that match none of the ids `among` make a new one."""
    with session.transaction() as ledger:
        if isinstance(found := find(ledger, which, among), Trial):
            return found
        require_room(len(ledger.trials) + 1)
        session.record(Added([{"params": found, "reason": YOUR_OWN}]))
        return ledger.trials[-1]


def tell(session: Session, which: Which, result: Result, *, correct: bool = False) -> Trial:
    """Give a trial a result, or fill the gaps in the one that it has. Returns it as it then stands."""
    if result.blank:
        return end(session, which, Failed, "the result was NaN or infinite", correct=correct)
    with session.transaction() as ledger:
        trial = trial_for(session, which, ledger.pending)
        if trial.state == "failed" and not correct:
            raise InvalidInput(
                f"Trial {trial.id} has failed ({trial.error}). To give it a result, pass correct=True."
            )
        for name, value in result.outcomes.items():
            _require_usual_shape(ledger, trial, name, value)
        outcomes, noise = result.outcomes, result.noise
        if trial.state == "done":
            before = {
                name: value for name, value in trial.outcomes.items() if name not in ledger.goal.computed
            }
            if correct:
                still_fits = (name for name in trial.noise if _keeps_shape(before[name], outcomes.get(name)))
                outcomes, noise = before | outcomes, {name: trial.noise[name] for name in still_fits} | noise
            else:
                outcomes = _filled(trial, "result", before, outcomes)
                noise = _filled(trial, "noise", trial.noise, noise)
            if same_values(outcomes, before) and same_values(noise, trial.noise):
                return trial
        session.record(Told(trial.id, _stored(outcomes), _stored(noise)))
        return ledger.trials[trial.id]


def end(
    session: Session,
    which: Which,
    ending: type[Failed | Cancelled],
    error: str | None,
    *,
    correct: bool = False,
) -> Trial:
    """Fail or cancel a trial. Returns it as it then stands."""
    with session.transaction() as ledger:
        trial = trial_for(
            session, which, range(len(ledger.trials)) if ledger.goal.subjective else ledger.pending
        )
        if trial.state == "done" and not correct:
            raise InvalidInput(
                f"Trial {trial.id} already has a result. To mark it {ending.type}, pass correct=True."
            )
        if trial.state != ending.type:
            session.record(ending(trial.id, error))
        return ledger.trials[trial.id]


def options_for(session: Session, options: Sequence[Which]) -> list[int]:
    """The ids of options that can be compared. Settings that are new become trials."""
    with session.transaction() as ledger:
        everything = range(len(ledger.trials))
        trials = [trial_for(session, option, everything) for option in options]
        seen: set[Any] = set()
        for trial in trials:
            require_comparable(trial, ledger.goal)
            identity = repr(trial.params) if ledger.goal.subjective else trial.id
            if identity in seen:
                raise InvalidInput(
                    f"{dict(trial.params)} is given twice, but an option cannot be compared with itself."
                )
            seen.add(identity)
        return [trial.id for trial in trials]


def _require_usual_shape(ledger: Ledger, trial: Trial, name: str, value: Any) -> None:
    """Refuse another shape than other trials have, which the only result so far may still change."""
    if is_blank(value) or (usual := ledger.shapes.get(name, np.shape(value))) == np.shape(value):
        return
    others = (each for each in ledger.trials if each.state == "done" and each.id != trial.id)
    if any(not is_blank(each.outcomes.get(name, np.nan)) for each in others):
        raise InvalidInput(
            f"The outcome {name!r} of trial {trial.id} has shape {np.shape(value)}, but earlier results "
            f"have {usual}. Fill in NaN for what is missing, and tell it again."
        )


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
