"""A trial's reports, as a mapping that takes one more without copying those before."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

from nextbest.numerics.arrays import Array


class Curve(Mapping[int, float]):
    """Values by step, in order. It never changes: it is the first entries of lists that later ones share."""

    def __init__(self, steps: list[int] | None = None, values: list[float] | None = None) -> None:
        self._steps, self._values = steps or [], values or []
        self._size = len(self._steps)

    def with_report(self, step: int, value: float) -> "Curve":
        """With `value` at `step`, in place of any that was there."""
        steps, values, row = self._steps, self._values, self._row(step)
        if not row == self._size == len(steps):
            steps, values = steps[: self._size], values[: self._size]
        end = row + (step in self)
        steps[row:end], values[row:end] = [step], [value]
        return Curve(steps, values)

    def at(self, steps: tuple[float, ...]) -> Array:
        """At `steps`, by straight lines between the reports, and NaN beyond the last."""
        ends = {row - back for row in map(self._row, steps) for back in (0, 1)}
        near = [(self._steps[row], self._values[row]) for row in sorted(ends) if 0 <= row < self._size]
        known, values = zip(*(near or [(0, 0.0)]), strict=True)
        return np.asarray(np.interp(steps, known, values, right=np.nan))

    def __getitem__(self, step: int) -> float:
        if (row := self._row(step)) == self._size or self._steps[row] != step:
            raise KeyError(step)
        return self._values[row]

    def __iter__(self) -> Iterator[int]:
        return islice(self._steps, self._size)

    def __reversed__(self) -> Iterator[int]:
        return (self._steps[row] for row in reversed(range(self._size)))

    def __len__(self) -> int:
        return self._size

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return Curve, (self._steps[: self._size], self._values[: self._size])

    def _row(self, step: float) -> int:
        return bisect_left(self._steps, step, hi=self._size)
