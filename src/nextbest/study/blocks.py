"""Putting a trial in a block: the day, plate or operator whose results share an offset."""

from datetime import date
from typing import Any

import numpy as np

from nextbest.history import Trial
from nextbest.history.events import Blocked
from nextbest.history.records import Block
from nextbest.space.scalars import is_number, shown
from nextbest.study.session import Session
from nextbest.support.errors import InvalidInput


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
