"""How much better a setting is than a baseline, from fresh runs of both.

The results of a search flatter its pick, which was chosen for them. Fresh runs, in pairs, do not.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from nextbest.history import Goal, Objective, Trial
from nextbest.history.events import Added, NewTrial, Queued
from nextbest.history.ledger import Ledger
from nextbest.history.trials import require_room, same_setting
from nextbest.space import Space
from nextbest.space.scenarios import Scenarios, worst_share
from nextbest.support.errors import InvalidInput
from nextbest.support.formatting import count, format_roughly

# By default there are at least this many rounds, each of which runs both settings in every case.
FEWEST_ROUNDS = 4
# With few cases there are more rounds, to make this many pairs of runs.
FEWEST_PAIRS = 12
# A round has about this many points of a numeric range of cases, or of tolerances.
SPREAD_POINTS = 4
# A gain is claimed if it is above 0 with this confidence. The margin is then that of a 90% range.
CONFIDENCE = 0.95
REASONS = "a fresh run of the recommendation", "a fresh run of the baseline"


@dataclass(frozen=True)
class Gain:
    """By how much `params` beat the baseline in the objective called `name`, in these fresh `trials`.

    The `gain` is in the objective's units, and is within `margin` of the truth 9 times in 10. `baseline` is
    the baseline's own value. All three are NaN if there is a `problem`, such as a run that failed.
    """

    params: Mapping[str, Any]
    name: str
    trials: tuple[Trial, ...]
    gain: float = math.nan
    margin: float = math.nan
    baseline: float = math.nan
    problem: str = ""

    @property
    def is_shown(self) -> bool:
        """Whether chance is unlikely to explain the gain."""
        return self.gain > self.margin

    def __str__(self) -> str:
        if self.problem:
            return f"No gain over the baseline was shown: {self.problem}."
        size = f"{format_roughly(abs(self.gain))} ± {format_roughly(self.margin)}"
        # A share of a baseline that may be 0 means nothing.
        if abs(self.baseline) > self.margin:
            share, margin = (100 * abs(each / self.baseline) for each in (self.gain, self.margin))
            places = int(share < 10 or margin < 1)
            size = f"{share:.{places}f}% ± {math.ceil(margin * 10**places) / 10**places:.{places}f}"
        found = f"{size} {'worse' if self.gain < 0 else 'better'} than the baseline in {self.name}"
        found += f", from {count(len(self.trials), 'fresh run')}."
        return found if self.is_shown else f"No gain over the baseline was shown: it was {found}"


def checked_baseline(
    baseline: Any, space: Space, goal: Goal, fixed: Mapping[str, Any] | None
) -> dict[str, Any]:
    """The baseline as a whole setting, without a case."""
    if len(goal.objectives) != 1:
        raise InvalidInput("A gain over a baseline is in one objective, so the study needs just one.")
    given = space.check(baseline, partial=True)
    for name in given.keys() & goal.across:
        raise InvalidInput(f"The baseline is run in every case, so it takes no value for {name!r}.")
    cases = Scenarios.of(space, goal.across, {})
    try:
        whole = space.check(
            {**(cases.case(0) if cases else {}), **space.full_fidelity, **(fixed or {}), **given}
        )
    except InvalidInput as error:
        raise InvalidInput(f"The baseline is incomplete. {error}") from error
    return {name: value for name, value in whole.items() if name not in goal.across or name in (fixed or {})}


def runs_of(setting: Mapping[str, Any], space: Space, goal: Goal) -> list[dict[str, Any]]:
    """One round: `setting` in each of the cases that it leaves open, with errors within the tolerances."""
    across = [name for name in goal.across if name not in setting]
    if not (scenarios := Scenarios.of(space, across, goal.tolerances, SPREAD_POINTS)):
        return [dict(setting)]
    (point,) = space.encode([{**scenarios.case(0), **setting}])
    runs = scenarios(point[None])
    return [
        {
            name: setting[name] if name in setting and run[column] == point[column] else value
            for name, value in space.decode(run).items()
            for column in [space.names.index(name)]
        }
        for run in runs
    ]


def queue_pairs(
    ledger: Ledger, settings: Sequence[Mapping[str, Any]], rounds: int | None
) -> list[list[list[int]]]:
    """Queue both `settings` in random order within each pair. Returns their ids as (rounds, cases, 2)."""
    if same_setting(ledger.space, *settings):
        return []
    pairs = list(zip(*(runs_of(each, ledger.space, ledger.goal) for each in settings), strict=True))
    rounds, first = rounds or max(FEWEST_ROUNDS, math.ceil(FEWEST_PAIRS / len(pairs))), len(ledger.trials)
    require_room(first + 2 * rounds * len(pairs))
    rng, ids = np.random.default_rng([ledger.seed, first]), np.empty((rounds, len(pairs), 2), dtype=int)
    for round_, case in np.ndindex(rounds, len(pairs)):
        for side in rng.permutation(2):
            entry: NewTrial = {"params": pairs[case][side], "reason": REASONS[side]}
            if ledger.goal.steps:
                entry["steps"] = ledger.goal.steps
            ids[round_, case, side] = number = len(ledger.trials)
            ledger.record(Added([entry]), Queued(number))
    return list(ids.tolist())


def gain_in(trials: Sequence[Trial], ids: Any, params: Mapping[str, Any], objective: Objective) -> Gain:
    """By a paired t-test of the rounds, whose trials have these `ids` (rounds, cases, 2)."""
    name, fresh = objective.name, tuple(trials[number] for number in np.ravel(ids).astype(int))
    if not fresh:
        return Gain(params, name, fresh, problem="the search found nothing better")
    values = [each.outcomes.get(name, math.nan) if each.state == "done" else math.nan for each in fresh]
    if lacking := np.isnan(values).sum():
        return Gain(params, name, fresh, problem=f"{count(lacking, 'fresh run')} gave no result")
    if broken := sum(not each.feasible for each in fresh[::2]):
        return Gain(params, name, fresh, problem=f"the setting broke a limit in {count(broken, 'fresh run')}")
    ours, theirs = worst_share(objective.sign * np.reshape(values, np.shape(ids)).mT, objective.share).T
    gains = ours - theirs
    margin = stdtrit(len(gains) - 1, CONFIDENCE) * gains.std(ddof=1) / math.sqrt(len(gains))
    return Gain(
        params, name, fresh, float(gains.mean()), float(margin), objective.sign * float(theirs.mean())
    )
