"""Scales for the charts that the page draws itself, so that their points can be picked."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from matplotlib.ticker import MaxNLocator

from nextbest.spelling import spell


class Scale(NamedTuple):
    """An axis called `name`, from its first tick to its last."""

    name: str
    ticks: list[float]

    @classmethod
    def of(cls, name: str, values: Iterable[float]) -> Self:
        finite = [each for each in values if np.isfinite(each)] or [0.0]
        locator = MaxNLocator(4, steps=[1, 2, 5, 10])
        return cls(
            name, list(map(float, locator.tick_values(*locator.nonsingular(min(finite), max(finite)))))
        )

    def __call__(self, value: float) -> float:
        """Where `value` lies, as a percentage of the axis."""
        return round(100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 2)

    @property
    def marks(self) -> list[tuple[float, str]]:
        """Each tick's place and text."""
        return [(self(tick), spell(tick + 0.0)) for tick in self.ticks]
