"""A trial's reports, as a mapping that takes one more without copying those before."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from nextbest.history.kinds import Censored
from nextbest.numerics.arrays import Array


class Report(NamedTuple):
    """What was told after one step: the objective's `value`, and all `readings` and `notes` by name."""

    value: float | Censored
    readings: Mapping[str, Any]
    notes: Mapping[str, str]

    @property
    def number(self) -> float:
        """The objective's value, or its limit."""
        return self.value.limit if isinstance(self.value, Censored) else self.value


class Curve(Mapping[int, Any]):
    """The objective's readings by step, in order.

    It never changes: it is the first entries of lists that later curves share.
    """

    def __init__(self, steps: list[int] | None = None, reports: list[Report] | None = None) -> None:
        self._steps, self._reports = steps or [], reports or []
        self._size = len(self._steps)

    @property
    def last_step(self) -> int:
        """The highest step that was reported, or 0."""
        return self._steps[self._size - 1] if self._size else 0

    def latest_by(self, step: float) -> int:
        """The highest step that was reported, of those up to `step`; or 0."""
        row = bisect_right(self._steps, step, hi=self._size)
        return self._steps[row - 1] if row else 0

    def report(self, step: int) -> Report:
        """All that was told at `step`."""
        if (row := self._row(step)) == self._size or self._steps[row] != step:
            raise KeyError(step)
        return self._reports[row]

    def numbers(self) -> dict[int, float]:
        """The curve as it is drawn, with its limit in place of each `Above` and `Below`."""
        return {step: report.number for step, report in zip(self, self._reports, strict=False)}

    def with_report(self, step: int, report: Report) -> "Curve":
        """With `report` at `step`, in place of any that was there."""
        steps, reports, row = self._steps, self._reports, self._row(step)
        if not row == self._size == len(steps):
            steps, reports = steps[: self._size], reports[: self._size]
        end = row + (step in self)
        steps[row:end], reports[row:end] = [step], [report]
        return Curve(steps, reports)

    def at(self, steps: tuple[float, ...]) -> Array:
        """At `steps`, by straight lines between the reports, and NaN beyond the last."""
        ends = {row - back for row in map(self._row, steps) for back in (0, 1)}
        rows = [row for row in sorted(ends) if 0 <= row < self._size]
        near = [(self._steps[row], self._reports[row].number) for row in rows]
        known, values = zip(*(near or [(0, 0.0)]), strict=True)
        return np.asarray(np.interp(steps, known, values, right=np.nan))

    def __getitem__(self, step: int) -> Any:
        return self.report(step).value

    def __iter__(self) -> Iterator[int]:
        return islice(self._steps, self._size)

    def __reversed__(self) -> Iterator[int]:
        return (self._steps[row] for row in reversed(range(self._size)))

    def __len__(self) -> int:
        return self._size

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return Curve, (self._steps[: self._size], self._reports[: self._size])

    def _row(self, step: float) -> int:
        return bisect_left(self._steps, step, hi=self._size)
