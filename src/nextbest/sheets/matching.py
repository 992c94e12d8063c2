"""Which trial of a study each row of a sheet stands for. A row has no id, so its cells must tell."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nextbest.history.kinds import Censored, limits_only, sides_of
from nextbest.history.records import FILE_ROUNDING, Trial, is_blank, same_setting
from nextbest.space import Space


@dataclass(frozen=True)
class Experiment:
    """One row. Its `state` is that of a Trial, and its `outcomes` are those that hold a number or a limit.

    It has a `worksheet` if several are pooled.
    """

    row: int
    params: dict[str, Any]
    outcomes: dict[str, float | Censored]
    state: str
    worksheet: str | None = None
    block: str | None = None

    @property
    def place(self) -> int | str:
        """Its row, after its worksheet if it has one, as in "May!7"."""
        return f"{self.worksheet}!{self.row}" if self.worksheet else self.row


Fit = Callable[[Trial, Experiment], bool]


class News(NamedTuple):
    """A row that no trial records in full, and the `trial` that it completes, or changes."""

    experiment: Experiment
    trial: Trial | None = None
    is_change: bool = False


def news_in(
    experiments: Sequence[Experiment], trials: Sequence[Trial], space: Space, *, may_be_changed: bool
) -> list[News]:
    """The rows that the `trials` lack. Each trial stands for one row at most."""
    if not trials:
        return [News(each) for each in experiments]
    unclaimed = _Unclaimed(trials, space)
    rest = [each for each in experiments if not unclaimed.claim(each, _records)]
    completed = {at: trial for at, each in enumerate(rest) if (trial := unclaimed.claim(each, _is_part_of))}
    ended = [at for at, each in enumerate(rest) if at not in completed and each.state != "pending"]
    changed = _changed({at: rest[at] for at in ended}, unclaimed) if may_be_changed else {}
    news = []
    for at, each in enumerate(rest):
        trial = completed.get(at) or changed.get(at) or unclaimed.claim(each, _is_pending)
        news.append(News(each, trial, at in changed))
    return news


class _Unclaimed:
    """The trials that no row stands for yet. `claimed` has the others."""

    def __init__(self, trials: Sequence[Trial], space: Space) -> None:
        self.trials, self._space, self.claimed = trials, space, dict[int, Trial]()
        values = (value for each in trials for value in each.params.values())
        self._numbers = sorted(value for value in values if isinstance(value, float))
        # Settings that may be the same share a list, so that a long sheet is not compared with every trial.
        self._near = defaultdict(list)
        for trial in trials:
            self._near[self.key(trial.params)].append(trial)

    def key(self, params: Mapping[str, Any]) -> frozenset[tuple[str, Any]]:
        """A number stands for its place among those of the trials, which its rounding does not change."""
        return frozenset(
            (name, bisect_left(self._numbers, value - FILE_ROUNDING * abs(value)))
            if isinstance(value, float)
            else (name, value)
            for name, value in params.items()
        )

    def find(self, row: Experiment, fits: Fit) -> Iterator[Trial]:
        """Those at the row's setting that fit."""
        near = (each for each in self._near[self.key(row.params)] if fits(each, row))
        return (each for each in near if same_setting(self._space, each.params, row.params))

    def claim(self, row: Experiment, fits: Fit) -> Trial | None:
        """The first of those, which no other row can then have."""
        trial = next(self.find(row, fits), None)
        return trial and self.take(trial)

    def take(self, trial: Trial) -> Trial:
        self._near[self.key(trial.params)].remove(trial)
        self.claimed[trial.id] = trial
        return trial


def _changed(rows: Mapping[int, Experiment], unclaimed: _Unclaimed) -> dict[int, Trial]:
    """For those of the `rows` that were probably told with other contents, the trials that they became.

    A new result at a tried setting may as well be a replicate from another sheet. It is taken for a change
    if this sheet shows signs of having been told: some of its rows are known, or nothing else is in the
    sheet or in the study.
    """
    known = sorted(unclaimed.claimed)
    has_known_results = any(each.state != "pending" for each in unclaimed.claimed.values())

    def distance(trial: Trial) -> int:
        """The rows of one sheet are told together, so their trials lie close together."""
        return max(known[0] - trial.id, trial.id - known[-1], 0) if known else 0

    def nearest(row: Experiment, fits: Fit) -> Trial | None:
        return min(unclaimed.find(row, fits), key=distance, default=None)

    def is_suspect(row: Experiment) -> bool:
        """Whether its setting has a trial that ended, and no pending one that is more likely meant."""
        ended, pending = nearest(row, _has_ended), nearest(row, _is_pending)
        if ended and pending:
            return bool(known) and distance(ended) <= distance(pending)
        return ended is not None

    suspects = [at for at, row in rows.items() if is_suspect(row)]
    finished = [each for each in unclaimed.trials if each.state in ("done", "failed")]
    if not (has_known_results or len(suspects) in (len(rows), len(finished))):
        return {}
    changed = {}
    for at in suspects:
        if trial := nearest(rows[at], _has_ended):
            changed[at] = unclaimed.take(trial)
    # A corrected setting leaves a trial among the sheet's own, with the same results and no row.
    orphans = [each for each in finished if each.id not in unclaimed.claimed and distance(each) <= 1]
    for at, row in rows.items() if has_known_results and orphans else ():
        if at in changed or not row.outcomes or nearest(row, _is_pending):
            continue
        if trial := next((each for each in orphans if _differs_in_one_setting(each, row)), None):
            orphans.remove(trial)
            changed[at] = unclaimed.take(trial)
    return changed


def _differs_in_one_setting(trial: Trial, row: Experiment) -> bool:
    differences = sum(trial.params.get(name) != value for name, value in row.params.items())
    return differences == 1 and _records(trial, row)


def _is_pending(trial: Trial, row: Experiment) -> bool:
    return trial.state == "pending"


def _has_ended(trial: Trial, row: Experiment) -> bool:
    return trial.state in ("done", "failed")


def _records(trial: Trial, row: Experiment) -> bool:
    is_in_block = row.state != "done" or row.block is None or row.block == str(trial.block)
    return trial.state == row.state and is_in_block and _has_readings(trial, row.outcomes)


def _is_part_of(trial: Trial, row: Experiment) -> bool:
    """Whether the row has only gained something since it was told, such as a second result or its block."""
    both = {
        name: value
        for name, value in row.outcomes.items()
        if not is_blank(trial.outcomes.get(name, math.nan))
    }
    is_in_block = trial.block is None or row.block in (None, str(trial.block))
    return trial.state == row.state == "done" and is_in_block and bool(both) and _has_readings(trial, both)


def _has_readings(trial: Trial, readings: Mapping[str, Any]) -> bool:
    sides = sides_of(readings)
    return all(
        np.isclose(trial.outcomes.get(name, math.nan), value, FILE_ROUNDING, atol=0).all()
        and trial.censored.get(name) == sides.get(name)
        for name, value in limits_only(readings).items()
    )
