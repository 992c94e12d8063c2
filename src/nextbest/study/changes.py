"""Which changes a study accepts, and the events that record them.

Each function that changes a ledger is called within a transaction.
"""

import hashlib
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from datetime import date
from typing import Any, TypeAlias

import numpy as np

from nextbest.history import Comparison, Goal, Trial, events
from nextbest.history.ledger import Ledger, stored_values
from nextbest.history.rows import checked_setting
from nextbest.history.trials import (
    ENDED,
    YOUR_OWN,
    Block,
    in_place_of,
    named_values,
    require_room,
    same_setting,
)
from nextbest.space import Space
from nextbest.study.compatibility import additions
from nextbest.study.results import Result, is_failure, merged, require_usable
from nextbest.support.errors import InvalidInput, NotReady
from nextbest.support.scalars import checked_count, is_number, shown

# A trial, its id, or its parameters.
Which: TypeAlias = Trial | int | Mapping[str, Any]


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


def trial_for(ledger: Ledger, which: Which, among: Iterable[int]) -> Trial:
    """The trial that `which` means. Parameters that match none of the ids `among` make a new one."""
    return _record(ledger, in_place_of(find(ledger, which, among), ledger.trials))


def add(ledger: Ledger, params: Mapping[str, Any], *, by_hand: bool) -> Trial:
    """See `Study.add`."""
    trial = trial_for(ledger, ledger.space.check(params), among=())
    if not (by_hand or ledger.goal.subjective):
        ledger.record(events.Queued(trial.id))
    return trial


def tell(ledger: Ledger, which: Which, result: Result, *, correct: bool = False) -> Trial:
    """Give a trial a result, or fill the gaps in the one that it has. Returns it as it then stands."""
    if result.blank:
        return end(ledger, which, events.Failed, events.NO_NUMBER, correct=correct, duration=result.duration)
    trial = subject(ledger, which, correct=correct)
    before, result = _result_of(ledger, trial), timed(ledger, trial, result)
    if trial.state == "stopped" and not correct:
        raise InvalidInput(
            f"Trial {trial.id} was stopped at step {trial.curve.last_step}, and needs no result. "
            "If it ran to its end after all, pass correct=True."
        )
    # A trial that failed for lack of a number, but has other outcomes, may get that number later.
    is_partial = trial.state == "done" or (trial.lacks_number and not before.blank)
    if is_partial:
        result = merged(trial, before, result, correct=correct)
        known = replace(before, duration=None if result.duration is None else trial.duration)
        if _told(ledger, trial, result) == _told(ledger, trial, known):
            return trial
    if is_failure(ledger, trial, result):
        error = trial.error if trial.state == "failed" else events.NO_NUMBER
        return _record(ledger, trial, _told(ledger, trial, result), events.Failed(trial.id, error))
    if trial.state == "failed" and not (correct or is_partial):
        raise InvalidInput(
            f"Trial {trial.id} has failed ({trial.error}). To give it a result, pass correct=True."
        )
    require_usable(ledger, trial, result)
    return _record(ledger, trial, _told(ledger, trial, result))


def end(
    ledger: Ledger,
    which: Which,
    ending: type[events.Failed | events.Cancelled | events.Stopped],
    error: str | None,
    *,
    correct: bool = False,
    keeping: Result | None = None,
    duration: float | None = None,
) -> Trial:
    """Fail, stop or cancel a trial, `keeping` a result that does not count. Returns it as it then stands."""
    trial = subject(ledger, which, correct=correct)
    if trial.state == ending.name and not (correct and (keeping or error != trial.error)):
        return trial
    if trial.state in ENDED and not correct:
        holds = "already has a result" if trial.state == "done" else f"has failed ({trial.error})"
        holds = "was stopped" if trial.state == "stopped" else holds
        raise InvalidInput(f"Trial {trial.id} {holds}. To mark it {ending.name}, pass correct=True.")
    kept = [_told(ledger, trial, keeping)] if keeping else []
    duration = timed(ledger, trial, Result({}, duration=duration)).duration
    return _record(ledger, trial, *kept, ending(trial.id, error, duration))


def correct_setting(ledger: Ledger, which: Which, params: Mapping[str, Any]) -> Trial:
    """Put a trial with these `params` in the place of another, with all that the other was told."""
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
    new = _record(ledger, Trial(len(ledger.trials), params))
    if old.id in ledger.waiting:
        ledger.record(events.Queued(new.id))
    ledger.record(events.Cancelled(old.id, events.REPLACED.format(new.id)), events.Replaced(old.id, new.id))
    new = place(ledger, new, old.block, correct=True)
    if old.state == "pending":
        return new
    if old.state == "done":
        return tell(ledger, new, result)
    ending = events.Failed if old.state == "failed" else events.Cancelled
    return end(
        ledger, new, ending, old.error, keeping=None if result.blank else result, duration=old.duration
    )


def timed(ledger: Ledger, trial: Trial, result: Result) -> Result:
    """`result`, with the time since its trial was asked for, if that was kept and it has no duration."""
    if result.duration is None and trial.state == "pending" and trial.id in ledger.asked_at:
        return replace(result, duration=max(time.time() - ledger.asked_at[trial.id], 0.0))
    return result


def rescore(ledger: Ledger) -> None:
    """Store what the goal's functions now give for each result, in place of what they gave before."""
    for trial in ledger.history.done if ledger.goal.functions else ():
        told = _told(ledger, trial, _result_of(ledger, trial))
        if told.scores != ledger.scores.get(trial.id):
            ledger.record(told)


def _record(ledger: Ledger, trial: Trial, *changes: events.LogEvent) -> Trial:
    """Record the `changes` to a trial, which is added first if it is new."""
    if trial.id == len(ledger.trials):
        require_room(trial.id + 1)
        ledger.record(events.Added([{"params": trial.params, "reason": YOUR_OWN}]))
    ledger.record(*changes)
    return ledger.trials[trial.id]


def _result_of(ledger: Ledger, trial: Trial) -> Result:
    return Result(ledger.measured_in(trial), trial.noise, trial.notes)


def _told(ledger: Ledger, trial: Trial, result: Result) -> events.Told:
    values = named_values(ledger.space, trial.params, result.outcomes)
    scores = stored_values({name: formula.value(values) for name, formula in ledger.goal.functions.items()})
    outcomes, noise = stored_values(result.outcomes), stored_values(result.noise)
    return events.Told(trial.id, outcomes, noise, result.notes, scores, result.censored, result.duration)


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


def place(ledger: Ledger, trial: Trial, block: Block | None, *, correct: bool) -> Trial:
    """Put a trial in `block`, if that is given. Returns it as it then stands."""
    if block is None or (trial.block is not None and str(block) == str(trial.block)):
        return trial
    if trial.block is not None and not correct:
        raise InvalidInput(
            f"Trial {trial.id} is in block {trial.block!r}, not {block!r}. To move it, pass correct=True."
        )
    return _record(ledger, trial, events.Blocked(trial.id, block))


def change_space(ledger: Ledger, space: Space, earlier: Mapping[str, Any]) -> None:
    """See `Study.change_space`."""
    space.check(earlier, partial=True)
    for name in earlier.keys() & ledger.space.parameters.keys():
        raise InvalidInput(f"earlier= is for new parameters, but the trials have their own {name!r}.")
    added = additions(ledger.space, space, ledger.trials, earlier)
    ledger.goal.check_against(space)
    ledger.callables |= space.callables
    ledger.record(*added, events.SpaceChanged(space))


def require_preference(goal: Goal) -> None:
    """Refuse what only a study of preferences can do."""
    if goal.preference is None:
        raise InvalidInput(
            "This study has an objective, not preferences. Use tell, or Study(space, Preference())."
        )


def compare(ledger: Ledger, options: Sequence[Which], *, tie: bool) -> None:
    """Record that the first option is better than the others, or as good in a `tie`."""
    require_preference(ledger.goal)
    if len(options) < 2:
        raise InvalidInput("A comparison needs at least two options, but over= is empty.")
    winner, *losers = _option_ids(ledger, options)
    ledger.record(events.Compared(winner, losers, tie))


def skip(ledger: Ledger, options: Sequence[Which]) -> None:
    """See `Study.skip`."""
    require_preference(ledger.goal)
    if not (ids := _option_ids(ledger, options or ledger.question or ())):
        raise NotReady("There is no open question to skip. Ask one first.")
    ledger.record(events.Skipped(ids))


def undo(ledger: Ledger) -> Comparison | None:
    """See `Study.undo`."""
    require_preference(ledger.goal)
    if skipped := ledger.skipped[-1]:
        offer = events.Offered(list(skipped[-1]))
        if not ledger.question:  # An offer takes back a skip only if it replaces an open question.
            ledger.record(offer)
        ledger.record(offer)
        return None
    if not ledger.comparisons:
        raise NotReady("There is no answer to take back.")
    last = ledger.comparisons[-1]
    ledger.record(events.Undone())
    return last


def retract(ledger: Ledger, answer: int) -> Comparison:
    """See `Study.retract`."""
    if not ledger.comparisons:
        raise NotReady("There is no answer to take back.")
    answer = checked_count("The answer's place", answer, least=0, most=len(ledger.comparisons) - 1)
    retracted = ledger.comparisons[answer]
    ledger.record(events.Retracted(answer))
    return retracted


def _option_ids(ledger: Ledger, options: Sequence[Which]) -> list[int]:
    """The ids of options that can be compared. Settings that are new become trials."""
    from nextbest.advice.preferences import require_comparable

    everything = range(len(ledger.trials))
    trials = [trial_for(ledger, option, everything) for option in options]
    seen = set()
    for trial in trials:
        require_comparable(trial, ledger.goal)
        # A person who compares settings cannot tell two trials of one setting apart.
        identity = repr(trial.params) if ledger.goal.subjective else trial.id
        if identity in seen:
            raise InvalidInput(
                f"{dict(trial.params)} is given twice, but an option cannot be compared with itself."
            )
        seen.add(identity)
    return [trial.id for trial in trials]


def once(ledger: Ledger, key: str, change: Callable[[], Any], request: str) -> Any:
    """What `change()` answered the first time that `key` was given."""
    if not (isinstance(key, str) and key and isinstance(request, str)):
        raise InvalidInput(f"The key and the request must be text, not {shown(key)} and {shown(request)}.")
    digest = hashlib.sha256(request.encode(errors="surrogatepass")).hexdigest()
    if key not in ledger.receipts:
        answer = events.json_copy(change(), "The change must return plain JSON data, so it was not made")
        ledger.record(events.Receipt(key, digest, answer))
    if ledger.receipts[key].request != digest:
        raise InvalidInput(f"The idempotency key {shown(key)} was used for another request. Use a new one.")
    return deepcopy(ledger.receipts[key].answer)
