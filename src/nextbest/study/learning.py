"""Reading a related campaign, and the event that stores it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nextbest.history import Goal, History
from nextbest.history.events import CampaignAdded
from nextbest.history.kinds import Censored, reading_in
from nextbest.history.ledger import Ledger
from nextbest.history.records import Campaign
from nextbest.history.rows import records_of
from nextbest.history.trials import require_room
from nextbest.space.tables import is_frame
from nextbest.support.errors import InvalidInput
from nextbest.support.scalars import choice, is_number, shown

# Rows in these states, as `to_frame` writes them, may hold numbers that are not results.
UNFINISHED = ("pending", "stopped", "failed", "cancelled")
# Each campaign is one more input of the model, and is fitted again in each process.
MAX_CAMPAIGNS = 500


def learn_from(ledger: Ledger, old: Any, name: str | None) -> None:
    """Record the campaign `old`, a study's History or a DataFrame, unless it is stored already."""
    space, goal = ledger.space, ledger.goal
    goal.require_measurements(
        "A study of preferences has no measured outcome to learn about from a campaign."
    )
    if not (name is None or (isinstance(name, str) and name)):
        raise InvalidInput(f"A campaign's name must be text, not {shown(name)}.")
    rows = _rows(old, goal)
    require_room(len(rows))
    given = [each for each in dict.fromkeys(key for row in rows for key in row) if isinstance(each, str)]
    wanted = [each for each in goal.stated_names if each not in space.parameters]
    if goal.functions:
        wanted = [each for each in given if each not in space.parameters]
    columns = {each: [_setting(row.get(each), each) for row in rows] for each in space.names if each in given}
    columns |= {
        each: [_result(row.get(each), each, goal) for row in rows] for each in wanted if each in given
    }
    campaign = Campaign(name or f"campaign {len(ledger.campaigns) + 1}", columns)
    if not rows:
        raise InvalidInput("The campaign has no results to learn from.")
    if not campaign.shares(space).any():
        raise InvalidInput(
            f"The campaign has nothing in common with this study: it varies none of the parameters "
            f"{shown(list(space.names))} over values that they can take. Its columns are {shown(given)}. "
            "Rename its columns, or its choices, to match."
        )
    if not any(len(campaign.results(each)) for each in wanted):
        raise InvalidInput(
            f"The campaign has no results that differ for {shown(wanted)}, which the goal reads. "
            f"Its columns are {shown(given)}. Rename the one that holds its results."
        )
    if any(each.columns == columns and name in (None, each.name) for each in ledger.campaigns.values()):
        return
    if len(ledger.campaigns) >= MAX_CAMPAIGNS and name not in ledger.campaigns:
        raise InvalidInput(
            f"A study learns from at most {MAX_CAMPAIGNS} campaigns. Give only those that are most like it, "
            "or join some that are alike in one table."
        )
    unused = campaign.name
    while name is None and unused in ledger.campaigns:
        unused += "+"
    ledger.record(CampaignAdded(unused, columns))


def _rows(old: Any, goal: Goal) -> Sequence[Mapping[Any, Any]]:
    """The finished experiments. A study's one objective stands in for ours, if it has no such outcome."""
    if is_frame(old):
        return [row for row in records_of(old) if row.get("state") not in UNFINISHED]
    if not isinstance(old, History):
        raise InvalidInput(f"learn_from takes a Study or a DataFrame, not {shown(old)}.")
    rows = [{**trial.params, **trial.outcomes} for trial in old.done]
    if len(goal.objectives) == len(old.goal.objectives) == 1:
        (ours,), (theirs,), (formula,) = goal.objectives, old.goal.objectives, goal.formulas
        if formula.line and formula.names and formula.names[0] not in old.outcome_names:
            sign = math.copysign(1, ours.sign * theirs.sign * formula.line[0])
            return [row | {formula.names[0]: sign * row.get(theirs.name, math.nan)} for row in rows]
    return rows


def _setting(cell: Any, name: str) -> Any:
    return None if cell is None else choice(cell, f"Each value of {shown(name)} in the campaign")


def _result(cell: Any, name: str, goal: Goal) -> float | None:
    """A number. A limit counts as its value, while vectors and other text count as blanks."""
    if isinstance(cell, str):
        try:
            cell = float(cell)
        except ValueError:
            cell = reading_in(cell, goal.kinds.get(name))
    if isinstance(cell, Censored):
        cell = cell.limit
    usable = (is_number(cell) or isinstance(cell, bool | np.bool_)) and math.isfinite(cell)
    return float(cell) if usable else None
