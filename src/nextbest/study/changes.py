"""Which changes a study accepts, and the events that record them."""

import hashlib
import json
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import Any, TypeAlias

import numpy as np

from nextbest.history import Trial
from nextbest.history.events import (
    NO_NUMBER,
    REPLACED,
    Added,
    Blocked,
    Cancelled,
    Failed,
    LogEvent,
    Queued,
    Receipt,
    Replaced,
    Stopped,
    Told,
)
from nextbest.history.ledger import Ledger, stored
from nextbest.history.rows import checked_setting
from nextbest.history.trials import (
    ENDED,
    Block,
    in_place_of,
    is_blank,
    named_values,
    require_room,
    same_setting,
)
from nextbest.space.scalars import is_number, shown
from nextbest.study.results import Result, is_failure, require_usable
from nextbest.study.session import Session
from nextbest.support.errors import InvalidInput

# A trial, its id, or its parameters.
Which: TypeAlias = Trial | int | Mapping[str, Any]

# The reason that is shown for a trial which was not suggested.
YOUR_OWN = "your own"


def trial_for(session: Session, which: Which, among: Iterable[int]) -> Trial:
    """The trial that `which` means. Parameters that match none of the ids `among` make a new one."""
    with session.transaction() as ledger:
        return _record(session, in_place_of(find(ledger, which, among), ledger.trials))


def tell(session: Session, which: Which, result: Result, *, correct: bool = False) -> Trial:
    """Give a trial a result, or fill the gaps in the one that it has. Returns it as it then stands."""
    if result.blank:
        return end(session, which, Failed, NO_NUMBER, correct=correct, duration=result.duration)
    with session.transaction() as ledger:
        trial = subject(ledger, which, correct=correct)
        before, duration = _result_of(ledger, trial), timed(ledger, trial, result).duration
        if trial.state == "stopped" and not correct:
            raise InvalidInput(
                f"Trial {trial.id} was stopped at step {trial.curve.last_step}, and needs no result. "
                "If it ran to its end after all, pass correct=True."
            )
        # A trial that failed for lack of a number, but has other outcomes, may get that number later.
        is_partial = trial.state == "done" or (trial.lacks_number and not before.blank)
        if is_partial:
            result = merged(trial, before, result, correct=correct)
            has_same_time = duration in (None, trial.duration)
            if has_same_time and _told(ledger, trial, result) == _told(ledger, trial, before):
                return trial
        result = replace(result, duration=duration)
        if is_failure(ledger, trial, result):
            error = trial.error if trial.state == "failed" else NO_NUMBER
            return _record(session, trial, _told(ledger, trial, result), Failed(trial.id, error))
        if trial.state == "failed" and not (correct or is_partial):
            raise InvalidInput(
                f"Trial {trial.id} has failed ({trial.error}). To give it a result, pass correct=True."
            )
        require_usable(ledger, trial, result)
        return _record(session, trial, _told(ledger, trial, result))


def end(
    session: Session,
    which: Which,
    ending: type[Failed | Cancelled | Stopped],
    error: str | None,
    *,
    correct: bool = False,
    keeping: Result | None = None,
    duration: float | None = None,
) -> Trial:
    """Fail, stop or cancel a trial, `keeping` a result that does not count. Returns it as it then stands."""
    with session.transaction() as ledger:
        trial = subject(ledger, which, correct=correct)
        if trial.state == ending.name and not (correct and (keeping or error != trial.error)):
            return trial
        if trial.state in ENDED and not correct:
            holds = "already has a result" if trial.state == "done" else f"has failed ({trial.error})"
            holds = "was stopped" if trial.state == "stopped" else holds
            raise InvalidInput(f"Trial {trial.id} {holds}. To mark it {ending.name}, pass correct=True.")
        kept = [_told(ledger, trial, keeping)] if keeping else []
        duration = timed(ledger, trial, Result({}, duration=duration)).duration
        return _record(session, trial, *kept, ending(trial.id, error, duration))


def correct_setting(session: Session, which: Which, params: Mapping[str, Any]) -> Trial:
    """Put a trial with these `params` in the place of another, with all that the other was told."""
    with session.transaction() as ledger:
        old = subject(ledger, which, correct=True)
        params = checked_setting(ledger.space, params, [old])
        if old.id == len(ledger.trials):
            raise InvalidInput(f"No trial has the setting {shown(old.params)}, so none can be replaced.")
        remedy = "at its settings, so it can only be withdrawn."
        ledger.goal.require_measurements(f"Trial {old.id} is an option that was put to a person {remedy}")
        if old.curve:
            raise InvalidInput(f"Trial {old.id} has reported steps {remedy}")
        if same_setting(ledger.space, params, old.params):
            return old
        result = replace(_result_of(ledger, old), duration=old.duration)
        new, was_waiting = _record(session, Trial(len(ledger.trials), params)), old.id in ledger.waiting
        session.record(Cancelled(old.id, REPLACED.format(new.id)), Replaced(old.id, new.id))
        if old.block is not None:
            session.record(Blocked(new.id, old.block))
        if old.state == "done":
            return tell(session, new, result)
        if old.state == "pending":
            return _record(session, new, *[Queued(new.id)] * was_waiting)
        ending, kept = Failed if old.state == "failed" else Cancelled, None if result.blank else result
        return end(session, new, ending, old.error, keeping=kept, duration=old.duration)


def merged(trial: Trial, before: Result, told: Result, *, correct: bool) -> Result:
    """What a trial holds once `told` is added to what it held `before`."""
    return _corrected(before, told) if correct else _completed(trial, before, told)


def timed(ledger: Ledger, trial: Trial, result: Result) -> Result:
    """`result`, with the time since its trial was asked for, if that was kept and it has no duration."""
    if result.duration is None and trial.state == "pending" and trial.id in ledger.asked_at:
        return replace(result, duration=max(time.time() - ledger.asked_at[trial.id], 0.0))
    return result


def rescore(session: Session) -> None:
    """Store what the goal's functions now give for each result, in place of what they gave before."""
    with session.transaction() as ledger:
        for trial in ledger.history.done if ledger.goal.functions else ():
            told = _told(ledger, trial, _result_of(ledger, trial))
            if told.scores != ledger.scores.get(trial.id):
                session.record(told)


def options_for(session: Session, options: Sequence[Which]) -> list[int]:
    """The ids of options that can be compared. Settings that are new become trials."""
    from nextbest.advice.preferences import require_comparable

    with session.transaction() as ledger:
        everything = range(len(ledger.trials))
        trials = [trial_for(session, option, everything) for option in options]
        for index, trial in enumerate(trials):
            require_comparable(trial, ledger.goal)
            if any(ledger.is_same_option(trial, other) for other in trials[:index]):
                raise InvalidInput(
                    f"{dict(trial.params)} is given twice, but an option cannot be compared with itself."
                )
        return [trial.id for trial in trials]


def find(ledger: Ledger, which: Which, among: Iterable[int]) -> Trial:
    """The trial that `which` means. For parameters that match none of the ids `among`, it has the next id."""
    trials = ledger.trials
    if (params := _setting(ledger, which)) is not None:
        return ledger.trial_at(params, among)
    number = which.id if isinstance(which, Trial) else which
    if isinstance(number, bool) or not isinstance(number, int | np.integer):
        raise InvalidInput(f"Give one Trial, its id or a mapping of parameters, not {shown(which)}.")
    if not 0 <= number < len(trials):
        raise InvalidInput(
            f"There is no trial {number} in this study, which has {len(trials)}. "
            "For an experiment of your own, give its parameters."
        )
    # It may have been read before a parameter was added.
    if isinstance(which, Trial) and not which.params.items() <= trials[number].params.items():
        raise InvalidInput(
            f"Trial {number} has other parameters in this study, so this one belongs to another. "
            "Give trial.params instead."
        )
    return trials[number]


def to_correct(ledger: Ledger, params: Mapping[str, Any], among: Iterable[int]) -> Trial | None:
    """Of the ids `among`, the one that has ended at this setting, if there is one."""
    ended = (ledger.trials[each] for each in among if ledger.trials[each].state in ENDED)
    matches = [trial for trial in ended if same_setting(ledger.space, trial.params, params)]
    if len(matches) > 1:
        raise InvalidInput(
            f"Trials {', '.join(str(trial.id) for trial in matches)} all have the setting {shown(params)}. "
            "Give the id of the one to correct."
        )
    return matches[0] if matches else None


def _setting(ledger: Ledger, which: Which) -> dict[str, Any] | None:
    """The checked parameters, if `which` gives those. A recommendation stands for its own."""
    if isinstance(which, Trial) or not isinstance(setting := getattr(which, "params", which), Mapping):
        return None
    return checked_setting(ledger.space, setting, ledger.trials)


def subject(ledger: Ledger, which: Which, *, correct: bool) -> Trial:
    """The trial that a result or an ending is meant for."""
    params = _setting(ledger, which) if correct else None
    ended = None if params is None else to_correct(ledger, params, range(len(ledger.trials)))
    return ended or in_place_of(find(ledger, which, ledger.pending), ledger.trials)


def _record(session: Session, trial: Trial, *events: LogEvent) -> Trial:
    """Record the `events` of a trial, which is added first if it is new."""
    with session.transaction() as ledger:
        if trial.id == len(ledger.trials):
            require_room(trial.id + 1)
            session.record(Added([{"params": trial.params, "reason": YOUR_OWN}]))
        session.record(*events)
        return ledger.trials[trial.id]


def _result_of(ledger: Ledger, trial: Trial) -> Result:
    return Result.holding(ledger.measured_in(trial), trial.noise, trial.notes)


def _told(ledger: Ledger, trial: Trial, result: Result) -> Told:
    values = named_values(ledger.space, trial.params, result.outcomes)
    scores = {name: formula.value(values) for name, formula in ledger.goal.functions.items()}
    return Told(
        trial.id,
        _stored(result.outcomes),
        _stored(result.noise),
        result.notes,
        _stored(scores),
        result.censored,
        result.duration,
    )


def _corrected(before: Result, told: Result) -> Result:
    """The result `before`, with whatever is now `told` in place of what it had."""
    outcomes = {
        name: value for name, value in before.outcomes.items() if name not in told.notes
    } | told.outcomes
    notes = {name: text for name, text in before.notes.items() if name not in told.outcomes} | told.notes
    noise = {
        name: deviation
        for name, deviation in before.noise.items()
        if name in outcomes and np.shape(outcomes[name]) == np.shape(before.outcomes[name])
    }
    censored = {
        name: side for name, side in before.censored.items() if name not in told.outcomes | told.notes
    }
    return Result(outcomes, noise | told.noise, notes, censored | told.censored)


def _completed(trial: Trial, before: Result, told: Result) -> Result:
    """The result `before`, with its gaps filled from what is now `told`, which must not contradict it."""
    for name, new in told.outcomes.items():
        is_given_twice = not (is_blank(new) or is_blank(before.outcomes.get(name, np.nan)))
        if is_given_twice and before.censored.get(name) != told.censored.get(name):
            raise _contradiction(trial, "result", name, before.readings[name], told.readings[name])
    return Result(
        _filled(trial, "result", before.outcomes, told.outcomes),
        _filled(trial, "noise", before.noise, told.noise),
        _filled(trial, "note", before.notes, told.notes),
        before.censored | told.censored,
    )


def _filled(trial: Trial, what: str, before: Mapping[str, Any], told: Mapping[str, Any]) -> dict[str, Any]:
    filled = dict(before)
    for name, new in told.items():
        old = before.get(name, np.nan)
        if isinstance(old, str):
            agrees = old == new
        elif is_blank(old):
            agrees, filled[name] = True, new
        else:
            agrees = is_blank(new) or (np.shape(old) == np.shape(new) and not np.any(np.abs(old - new) > 0))
            filled[name] = np.fmax(old, new) if agrees and not is_blank(new) else old
        if not agrees:
            raise _contradiction(trial, what, name, old, new)
    return filled


def _contradiction(trial: Trial, what: str, name: str, old: Any, new: Any) -> InvalidInput:
    return InvalidInput(
        f"Trial {trial.id} already has the {what} {shown(old)} for {name!r}, not {shown(new)}. "
        "To replace it, pass correct=True."
    )


def _stored(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: stored(value) for name, value in values.items()}


def checked_block(given: Any) -> Block | None:
    """A block's name as it is stored. What is blank or NaN is none."""
    given = given.item() if isinstance(given, np.generic) and given.dtype.kind != "M" else given
    if given is None or given != given:
        return None
    if isinstance(given, str | date | np.datetime64):
        return str(given).strip().removesuffix(" 00:00:00") or None
    if is_number(given) and not isinstance(given, bool) and given % 1 == 0:
        return int(given)
    raise InvalidInput(f"A block is named by text, a whole number or a date, not {shown(given)}.")


def place(session: Session, trial: Trial, block: Block | None, *, correct: bool) -> Trial:
    """Put a trial in `block`, if that is given. Returns it as it then stands."""
    if block is None or (trial.block is not None and str(block) == str(trial.block)):
        return trial
    if trial.block is not None and not correct:
        raise InvalidInput(
            f"Trial {trial.id} is in block {trial.block!r}, not {block!r}. To move it, pass correct=True."
        )
    with session.transaction() as ledger:
        session.record(Blocked(trial.id, block))
        return ledger.trials[trial.id]


def once(session: Session, key: str, change: Callable[[], Any], request: str) -> Any:
    """What `change()` answered the first time that `key` was given."""
    if not (isinstance(key, str) and key and isinstance(request, str)):
        raise InvalidInput(f"The key and the request must be text, not {shown(key)} and {shown(request)}.")
    digest = hashlib.sha256(request.encode(errors="surrogatepass")).hexdigest()
    with session.transaction() as ledger:
        if key not in ledger.receipts:
            session.record(Receipt(key, digest, _copied(change())))
        receipt = ledger.receipts[key]
    if receipt.request != digest:
        raise InvalidInput(f"The idempotency key {shown(key)} was used for another request. Use a new one.")
    return _copied(receipt.answer)


def _copied(answer: Any) -> Any:
    """The answer as it comes back from a storage."""
    try:
        return json.loads(json.dumps(answer, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"The change must return plain JSON data, so it was not made: {error}.") from error
